//! Times contenders that are all alive and take turns.
//!
//! A ratio is taken within each turn, so a machine whose speed drifts slows both of its sides.

use crate::contender::Contender;
use crate::failure;
use crate::figure::{Figure, Quantity, Run};
use crate::server::{Process, Server};
use crate::statistics::{Ratio, median};

/// Requests for `harness.cpp`, a line each.
pub struct Heat {
    pub scenario: String,
    /// Made once in each process.
    pub opening: String,
    /// Made in each turn. The answer to the last is the turn's result.
    pub turn: String,
    /// In each set of processes.
    pub turns: u32,
    /// What the numbers of a result are. Of several with the same quantity, that with the worst ratio is kept.
    pub quantities: Vec<Quantity>,
}

pub struct Race<'a> {
    pub process: Process,
    /// What each process runs under.
    pub tool: &'a [String],
    pub runs: &'a [Run],
    /// Where a process lies in memory moves its times by a few percent for as long as it lives, so several sets
    /// of processes tell more than many turns.
    pub sets: u32,
}

/// The result of each of a contender's turns.
type Results = Vec<Vec<f64>>;

impl Race<'_> {
    pub fn run(&self, heats: &[Heat]) -> Vec<Figure> {
        let Some(first) = heats.first().filter(|_| !self.runs.is_empty()) else { return Vec::new() };
        let subject = format!("the times from {} on", first.scenario);
        eprintln!("measuring {subject}");
        failure::contain(&subject, || self.take_turns(heats))
    }

    fn take_turns(&self, heats: &[Heat]) -> Vec<Figure> {
        let mut results = vec![vec![Results::new(); self.runs.len()]; heats.len()];
        for set in 0..self.sets {
            let mut servers: Vec<_> =
                self.runs.iter().map(|&run| self.process.start(run, self.tool, &[])).collect();
            for (heat, results) in heats.iter().zip(&mut results) {
                servers.iter_mut().for_each(|server| _ = server.ask(&heat.opening));
                for turn in 0..heat.turns {
                    let mut order: Vec<_> = servers.iter_mut().zip(results.iter_mut()).collect();
                    // Each contender comes as often before another as after it.
                    if (turn + set) % 2 == 1 {
                        order.reverse();
                    }
                    order.into_iter().for_each(|(server, results)| results.push(server.ask(&heat.turn)));
                }
            }
            servers.into_iter().for_each(Server::finish);
        }
        heats.iter().zip(&results).flat_map(|(heat, results)| self.figures(heat, results)).collect()
    }

    fn figures(&self, heat: &Heat, results: &[Results]) -> Vec<Figure> {
        let v2 = self.runs.iter().position(|run| run.contender == Contender::V2);
        let times =
            |run: usize, place: usize| results[run].iter().map(|result| result[place]).collect::<Vec<_>>();
        let figure = |run: usize, place: usize| {
            let ratio =
                v2.filter(|&v2| v2 != run).map(|v2| Ratio::of_pairs(&times(run, place), &times(v2, place)));
            Figure {
                ratio,
                ..self.runs[run].figure(&heat.scenario, heat.quantities[place], median(&times(run, place)))
            }
        };
        let badness = |figure: &Figure| figure.ratio.map_or(0.0, |ratio| ratio.median);
        let mut figures = Vec::new();
        for run in 0..self.runs.len() {
            let mut all: Vec<_> = (0..heat.quantities.len()).map(|place| figure(run, place)).collect();
            all.sort_by(|a, b| a.quantity.cmp(&b.quantity).then(badness(b).total_cmp(&badness(a))));
            all.dedup_by_key(|figure| figure.quantity);
            figures.extend(all);
        }
        figures
    }
}
