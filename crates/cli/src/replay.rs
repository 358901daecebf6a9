//! How many of a program's launches zeal replayed, and what its waits cost, from the adapter's statistics.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Value, json};

use crate::error::Result;
use crate::scratch::Scratch;

/// Names a file to which each process adds its statistics, as a line of JSON.
pub const VARIABLE: &str = "ZEAL_STATS_JSON";

#[derive(Default)]
pub struct Replay {
    pub launches: u64,
    pub replayed: u64,
    /// Why the rest were not, and for how many launches. The leading reason comes first.
    pub reasons: Vec<(String, u64)>,
    pub waiting: Waiting,
}

/// The time that the program's threads spent in waits for the device, and the CPU time that they took there.
#[derive(Default)]
pub struct Waiting {
    seconds: f64,
    cpu_seconds: f64,
}

impl Waiting {
    pub fn to_json(&self) -> Value {
        json!({ "seconds": self.seconds, "cpu_seconds": self.cpu_seconds })
    }
}

impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [waited, busy] = [self.seconds, self.cpu_seconds].map(|seconds| seconds * 1e3);
        write!(f, "{waited:.1} ms under zeal, of which {:.1} ms left the core free", (waited - busy).max(0.0))
    }
}

impl Replay {
    /// Adds up the processes that wrote to `file`.
    pub fn read(file: &Scratch) -> Result<Self> {
        let (mut sum, mut reasons) = (Self::default(), BTreeMap::new());
        let count = |value: &Value| value.as_u64().unwrap_or(0);
        for stats in file.lines()?.filter_map(|line| line.parse::<Value>().ok()) {
            sum.launches += count(&stats["launches"]);
            sum.replayed += count(&stats["launches_replayed"]);
            sum.waiting.seconds += stats["waiting"]["seconds"].as_f64().unwrap_or(0.0);
            sum.waiting.cpu_seconds += stats["waiting"]["cpu_seconds"].as_f64().unwrap_or(0.0);
            for (reason, launches) in stats["not_replayed"].as_object().into_iter().flatten() {
                *reasons.entry(reason.clone()).or_default() += count(launches);
            }
        }
        sum.reasons = reasons.into_iter().collect();
        sum.reasons.sort_by_key(|&(_, launches)| Reverse(launches));
        Ok(sum)
    }

    pub fn share(&self) -> f64 {
        self.replayed as f64 / self.launches.max(1) as f64
    }

    pub fn to_json(&self) -> Value {
        let reasons =
            self.reasons.iter().map(|(reason, count)| json!({ "reason": reason, "launches": count }));
        json!({
            "launches": self.launches,
            "replayed": self.replayed,
            "share": self.share(),
            "not_replayed": reasons.collect::<Value>(),
        })
    }
}

impl fmt::Display for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.launches == 0 {
            return f.write_str("no launch was counted");
        }
        write!(f, "{:.1}% of {} launches", 100.0 * self.share(), self.launches)
    }
}
