//! Drops the edges of a graph that other edges imply, in time linear in its size.
//!
//! Knowing every ancestor of every node would take quadratic time. Each node knows which of the 128 nodes
//! before it are ancestors, and a floor below which all nodes are. An implied edge that this does not reveal
//! is kept, which costs one wait on the device.

use crate::SyncPoint;
use crate::recording::Edges;

#[derive(Clone, Copy, Default)]
struct Ancestors {
    /// Every point below this one.
    floor: SyncPoint,
    /// Bit `n` stands for the node `n + 1` places back.
    recent: u128,
}

fn shifted(bits: u128, places: u32) -> u128 {
    bits.checked_shl(places).unwrap_or(0)
}

impl Ancestors {
    fn has(self, own: SyncPoint, earlier: SyncPoint) -> bool {
        earlier < self.floor || self.recent & shifted(1, own - earlier - 1) != 0
    }

    fn add(&mut self, own: SyncPoint, parent: SyncPoint, theirs: Self) {
        self.recent |= shifted(theirs.recent << 1 | 1, own - parent - 1);
        self.floor = self.floor.max(theirs.floor + u32::from(theirs.floor == parent));
        if let Some(unused) = u128::BITS.checked_sub(own - self.floor) {
            self.floor += shifted(self.recent, unused).leading_ones();
        }
    }
}

/// Takes each node's edges in turn. Says whether every node follows the one before it.
pub(crate) fn reduce<'a>(graph: impl ExactSizeIterator<Item = &'a mut Edges>) -> bool {
    let (mut known, mut is_chain) = (Vec::<Ancestors>::with_capacity(graph.len()), true);
    for (own, edges) in (0..).zip(graph) {
        let mut ancestors = Ancestors::default();
        if let [parent] = edges[..] {
            ancestors.add(own, parent, known[parent as usize]);
        } else {
            // Only a later parent can imply an earlier one.
            edges.sort_unstable_by(|a, b| b.cmp(a));
            edges.dedup();
            edges.retain(|&mut parent| {
                let needed = !ancestors.has(own, parent);
                ancestors.add(own, parent, known[parent as usize]);
                needed
            });
        }
        is_chain &= ancestors.floor == own;
        known.push(ancestors);
    }
    is_chain
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn reduced(graph: &[Vec<u32>]) -> (Vec<Vec<u32>>, bool) {
        let mut graph: Vec<Edges> = graph.iter().map(|edges| edges[..].into()).collect();
        let is_chain = reduce(graph.iter_mut());
        (graph.iter().map(|edges| edges.to_vec()).collect(), is_chain)
    }

    fn ancestors(graph: &[Vec<u32>]) -> Vec<BTreeSet<u32>> {
        graph.iter().fold(Vec::new(), |mut all: Vec<BTreeSet<u32>>, edges| {
            all.push(edges.iter().flat_map(|&p| all[p as usize].iter().copied().chain([p])).collect());
            all
        })
    }

    #[test]
    fn a_diamond_keeps_its_sides_and_loses_its_diagonal() {
        let graph = [vec![], vec![0], vec![0, 0], vec![0, 1, 2]];
        assert_eq!(reduced(&graph), (vec![vec![], vec![0], vec![0], vec![2, 1]], false));
    }

    #[test]
    fn a_long_chain_with_shortcuts_is_a_chain() {
        let graph: Vec<_> = (0..1000).map(|n| if n == 0 { vec![] } else { vec![0, n / 2, n - 1] }).collect();
        let (graph, is_chain) = reduced(&graph);
        assert!(is_chain && graph.iter().all(|edges| edges.len() <= 1));
    }

    #[test]
    fn no_order_is_lost_however_far_edges_reach() {
        for stride in [1, 7, 127, 128, 129, 251] {
            let edges =
                |n: u32| [stride, 2 * stride, 3 + n % 5, n * n % 300 + 1].map(|back| n.checked_sub(back));
            let graph: Vec<Vec<_>> = (0..300).map(|n| edges(n).into_iter().flatten().collect()).collect();
            assert_eq!(ancestors(&reduced(&graph).0), ancestors(&graph), "stride {stride}");
        }
    }
}
