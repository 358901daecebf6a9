//! How many of a program's launches zeal replayed, from the adapter's statistics.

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
}

impl Replay {
    /// Adds up the processes that wrote to `file`.
    pub fn read(file: &Scratch) -> Result<Self> {
        let (mut sum, mut reasons) = (Self::default(), BTreeMap::new());
        let count = |value: &Value| value.as_u64().unwrap_or(0);
        for stats in file.lines()?.filter_map(|line| line.parse::<Value>().ok()) {
            sum.launches += count(&stats["launches"]);
            sum.replayed += count(&stats["launches_replayed"]);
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
