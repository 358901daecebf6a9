//! The runs that a lane has learnt. Each path from the root is a run, and runs that begin alike share their beginning.

use std::ops::{Index, IndexMut};

use level_zero::{Command, Operation};
use rustc_hash::{FxHashMap, FxHashSet};

use super::lists::Recording;
use super::pattern::Pattern;
use super::rules::Allocations;

/// Twenty times the launches of a small language model's token.
const MAX_NODES: usize = 16_384;
/// For the arguments of all nodes together.
const MAX_BYTES: usize = 8 << 20;
/// As many as fit a hash table of 32,768 slots. When more commands have been seen, all are forgotten.
const MAX_SEEN: usize = 28_000;
/// A pause or a kept event can be chance. After this many in a row at one node, segments end there.
const BREAKS_THAT_END_SEGMENTS: u8 = 2;
/// A launch that is new may still be a fixed part of another run. After this many in one place, it is not.
const VARIANTS_THAT_SETTLE_IT: u8 = 8;

pub(super) type NodeId = u32;
pub(super) const ROOT: NodeId = 0;
/// A time since the beginning of a path that no segment is allowed to span.
const OUT_OF_REACH: u64 = u64::MAX;

pub(super) struct Node {
    pub pattern: Pattern,
    /// The child that followed last time. It is the root if there is none.
    pub expected: NodeId,
    /// Nanoseconds that the program took from the path's first command to this one, when it was learnt.
    pub elapsed: u64,
    /// The least `elapsed` of any child, or [`OUT_OF_REACH`] if segments end here.
    pub next_elapsed: u64,
    /// The generation of the memory map in which the command last passed the rules.
    pub checked_in: u64,
    /// The generation from which it has named the same allocations. Lists from before then are stale.
    pub unchanged_since: u64,
    allocations: Allocations,
    /// Whether the launch is another each time. The pattern is then that of the latest.
    pub varies: bool,
    /// How many new launches have taken its place, if it varies.
    variants: u8,
    pub depth: u32,
    /// How many of the path's launches vary, up to here.
    pub varying: u32,
    /// The first node of its path.
    first: NodeId,
    /// On the first node of a path: the greatest depth below it.
    longest_path: u32,
    pub breaks: u8,
    /// Whether a segment has ended here before.
    pub has_ended_segment: bool,
    /// The lists of the path from the root to here.
    pub recording: Option<Box<Recording>>,
}

impl Node {
    fn new(pattern: Pattern, elapsed: u64, depth: u32, first: NodeId) -> Self {
        Self {
            pattern,
            expected: ROOT,
            elapsed,
            next_elapsed: OUT_OF_REACH,
            checked_in: 0,
            unchanged_since: 0,
            allocations: Allocations::default(),
            varies: false,
            variants: 0,
            depth,
            varying: 0,
            first,
            longest_path: depth,
            breaks: 0,
            has_ended_segment: false,
            recording: None,
        }
    }

    pub fn ends_segments(&self) -> bool {
        self.breaks >= BREAKS_THAT_END_SEGMENTS
    }
}

pub(super) struct Tree {
    nodes: Vec<Node>,
    /// By parent and hash.
    children: FxHashMap<(NodeId, u64), NodeId>,
    seen: FxHashSet<u64>,
    bytes: usize,
}

impl Tree {
    pub fn new() -> Self {
        let root = Node::new(Pattern::Operation(Operation::Barrier), 0, 0, ROOT);
        Self { nodes: vec![root], children: FxHashMap::default(), seen: FxHashSet::default(), bytes: 0 }
    }

    /// Remembers a command's hash, and says whether it was known.
    #[inline(always)]
    pub fn note_seen(&mut self, hash: u64) -> bool {
        if self.seen.len() == MAX_SEEN {
            self.seen.clear();
        }
        !self.seen.insert(hash)
    }

    /// The child of `parent` that `command` matches, which is expected from now on.
    #[inline(always)]
    pub fn child(&mut self, parent: NodeId, hash: u64, command: Command<'_>) -> Option<NodeId> {
        let child = *self
            .children
            .get(&(parent, hash))
            .filter(|&&child| !self[child].varies && self[child].pattern.matches(command))?;
        self[parent].expected = child;
        Some(child)
    }

    /// The child of `parent` that varies, and can become `command`. One that is known to vary also takes a command that
    /// has been seen, as when a program counts its steps from zero again.
    pub fn varying_child(&mut self, parent: NodeId, command: Command<'_>, is_new: bool) -> Option<NodeId> {
        let child = *self.children.get(&(parent, Pattern::hash_of_kernel(command)))?;
        let node = &mut self[child];
        if !(node.varies && node.pattern.can_become(command)) {
            return None;
        }
        node.variants = node.variants.saturating_add(is_new.into());
        (is_new || node.variants >= VARIANTS_THAT_SETTLE_IT).then_some(child)
    }

    /// The greatest depth of the paths that begin as this node's does.
    pub fn longest_path(&self, node: NodeId) -> u32 {
        self[self[node].first].longest_path
    }

    pub fn is_empty(&self) -> bool {
        self.seen.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.nodes.len() >= MAX_NODES || self.bytes >= MAX_BYTES
    }

    /// Adds a command that comes `gap` nanoseconds after `parent`. With no gap, no segment can ever reach it. With no
    /// hash, it is a launch that varies.
    pub fn add(
        &mut self,
        parent: NodeId,
        hash: Option<u64>,
        command: Command<'_>,
        gap: Option<u64>,
    ) -> Option<NodeId> {
        if self.is_full() {
            return None;
        }
        let (node, depth) = (self.nodes.len() as NodeId, self[parent].depth + 1);
        let elapsed = gap.map_or(OUT_OF_REACH, |gap| self[parent].elapsed.saturating_add(gap));
        let first = if parent == ROOT { node } else { self[parent].first };
        let (varies, varying) = (hash.is_none(), self[parent].varying + u32::from(hash.is_none()));
        self.nodes.push(Node { varies, varying, ..Node::new(Pattern::of(command), elapsed, depth, first) });
        self.bytes += Pattern::bytes(command);
        self.children.insert((parent, hash.unwrap_or_else(|| Pattern::hash_of_kernel(command))), node);
        if !varies {
            self[parent].expected = node;
        }
        self[parent].next_elapsed = self[parent].next_elapsed.min(elapsed);
        self[first].longest_path = self[first].longest_path.max(depth);
        Some(node)
    }

    /// Notes that the command passed the rules in this `generation` of the memory map.
    pub fn note_memory(&mut self, node: NodeId, (allocations, generation): (Allocations, u64)) {
        let node = &mut self[node];
        if std::mem::replace(&mut node.allocations, allocations) != allocations {
            node.unchanged_since = generation;
        }
        node.checked_in = generation;
    }

    /// Notes that the program paused after the command, or kept its event.
    pub fn note_break(&mut self, node: NodeId) {
        let node = &mut self[node];
        node.breaks = node.breaks.saturating_add(1);
        if node.ends_segments() {
            node.next_elapsed = OUT_OF_REACH;
        }
    }

    /// Makes segments end before a launch that the driver will not patch.
    pub fn refuse(&mut self, node: NodeId) {
        self[node].elapsed = OUT_OF_REACH;
    }

    /// Forgets everything, and gives the recordings, whose lists may be in flight.
    pub fn clear(&mut self) -> impl Iterator<Item = Recording> + use<> {
        std::mem::replace(self, Self::new())
            .nodes
            .into_iter()
            .filter_map(|node| node.recording.map(|boxed| *boxed))
    }
}

impl Index<NodeId> for Tree {
    type Output = Node;

    #[inline(always)]
    fn index(&self, node: NodeId) -> &Node {
        &self.nodes[node as usize]
    }
}

impl IndexMut<NodeId> for Tree {
    #[inline(always)]
    fn index_mut(&mut self, node: NodeId) -> &mut Node {
        &mut self.nodes[node as usize]
    }
}
