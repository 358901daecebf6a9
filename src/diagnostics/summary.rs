//! The statistics, as text for `ZEAL_STATS` and as JSON for `ZEAL_STATS_JSON`.

use std::cmp::Reverse;
use std::process;
use std::time::Duration;

use serde_json::{Value, json};
use trace::rank::Rank;

use super::kernels::{self, Kernel};
use super::limit::Limit;
use super::reasons;
use super::stats::{BUFFERS, Counter, POOL_HITS, POOL_MISSES, START, Stats, Timer};
use super::ways::{Ender, Subject};

/// How many kernels, and how many reasons, the text lists.
const LISTED: usize = 5;
/// Names of templates run to thousands of characters. A longer one loses its middle.
const NAME_WIDTH: usize = 100;

impl Stats {
    pub fn to_text(&self) -> String {
        let time = |name, timer: &Timer, calls| {
            row(name, milliseconds(timer.time()), &format!("{} {calls}", timer.calls.get()))
        };
        let commands = [
            (&self.launches, "launches"),
            (&self.copies, "copies"),
            (&self.fills, "fills"),
            (&self.replays, "replays"),
            (&self.other_commands, "other"),
        ];
        let (appends, other) = (self.appends.calls.get(), self.other_driver_calls());
        let waits = [
            (&self.waits_on_same_lane, "on the same lane"),
            (&self.waits_known_complete, "known complete"),
            (&self.waits_implied, "implied"),
        ];
        let rows = [
            row("time in all", milliseconds(START.elapsed()), "since zeal started"),
            time("time compiling", &self.builds, "builds"),
            time("time submitting", &self.appends, "appends"),
            time("time waiting", &self.host_waits, "waits"),
            row("  of it on a core", milliseconds(self.wait_cpu_time()), ""),
            time("time allocating", &self.allocations, "calls"),
            self.limit_row(),
            total("commands", &commands),
            self.replay_rows(),
            row("bytes copied", size(&self.bytes_copied), &format!("{} filled", size(&self.bytes_filled))),
            row("pool hits", POOL_HITS.get(), &format!("{} misses", POOL_MISSES.get())),
            row("driver calls", appends + other, &format!("{appends} appends, {other} other")),
            row("driver queries", self.queries.get(), "polls, waits and properties"),
            row("barriers elided", self.barriers_elided.get(), &format!("{} sent", self.barriers_sent.get())),
            total("waits elided", &waits),
            row("waits folded", self.waits_folded.get(), &format!("{} sent in all", self.waits_sent.get())),
            row("events recycled", self.events_recycled.get(), &format!("{} made", self.events_made.get())),
            kernel_rows(kernels::all()),
        ];
        let rank = Rank::get().map(|rank| format!(" (rank {})", rank.number)).unwrap_or_default();
        format!("statistics of process {}{rank}{}", process::id(), rows.concat())
    }

    fn limit(&self) -> Limit {
        self.pace.lock().limit(self.polls.get())
    }

    fn wait_cpu_time(&self) -> Duration {
        Duration::from_nanos(self.wait_cpu_nanoseconds.get())
    }

    fn limit_row(&self) -> String {
        let pace = *self.pace.lock();
        let behind = format!(
            "it was behind for {:.0}% of {}",
            100.0 * pace.device_share(),
            milliseconds(pace.length())
        );
        let (limit, evidence) = match self.limit() {
            Limit::Device => ("the device", behind),
            Limit::Host => ("the host", behind.replacen("it", "the device", 1)),
            Limit::RoundTrips => {
                ("the waits", "most are short, so the host and the device take turns".into())
            }
            Limit::Unknown => ("unknown", "the program polls, or submitted nothing".into()),
        };
        row("limited by", limit, &evidence)
    }

    fn other_driver_calls(&self) -> u64 {
        self.builds.calls.get() + self.allocations.calls.get() + self.remaining_driver_calls.get()
    }

    fn replay_rows(&self) -> String {
        let (ways, launches) = (self.ways.lock().clone(), self.launches.get());
        let (replayed, reasons, enders) = (ways.replayed(), ways.alone(), ways.enders());
        let share = format!("{:.1}%", 100.0 * replayed as f64 / launches.max(1) as f64);
        let alone = launches.saturating_sub(replayed + ways.recorded);
        let is_off = alone == launches && launches > 0 && reasons.is_empty();
        let mut text = [
            row(
                "launches replayed",
                share,
                &format!("{replayed} of {launches}, {} of them patched", ways.patched),
            ),
            row("launches recorded", ways.recorded, "in new lists"),
            row(
                "launches alone",
                alone,
                if is_off { "replay is off: see ZEAL_SUBMIT and `zeal info`" } else { "" },
            ),
        ]
        .concat();
        text.extend(
            reasons.iter().take(LISTED).map(|(reason, count)| item(count, &format!("where {reason}"))),
        );
        if !enders.is_empty() {
            text += "\n  runs were ended by";
        }
        for Ender { subject, obstacles, count } in enders.into_iter().take(LISTED) {
            text += &item(count, &shortened(&name_of(subject)));
            text.extend(
                reasons::clauses(obstacles).into_iter().map(|clause| item("", &format!("  {clause}"))),
            );
        }
        // Where the device is the limit, more replay would gain nothing.
        if self.limit() != Limit::Device {
            text.extend(
                ways.remedies(BUFFERS.get() > 0).into_iter().map(|remedy| format!("\n  Try: {remedy}")),
            );
        }
        text
    }

    pub fn to_json(&self) -> Value {
        let time =
            |timer: &Timer| json!({ "seconds": timer.time().as_secs_f64(), "calls": timer.calls.get() });
        let kernel = |kernel: Kernel| {
            let seconds = (kernel.timed > 0).then_some(kernel.device_time.as_secs_f64());
            json!({ "name": kernel.name, "launches": kernel.launches, "timed": kernel.timed, "device_seconds": seconds })
        };
        let ways = self.ways.lock().clone();
        let ender = |Ender { subject, obstacles, count }| json!({ "name": name_of(subject), "count": count, "obstacles": reasons::clauses(obstacles) });
        let mut waiting = time(&self.host_waits);
        waiting["cpu_seconds"] = self.wait_cpu_time().as_secs_f64().into();
        let limit = match self.limit() {
            Limit::Device => Some("device"),
            Limit::Host => Some("host"),
            Limit::RoundTrips => Some("waits"),
            Limit::Unknown => None,
        };
        let device_share = self.pace.lock().device_share();
        json!({
            "process": process::id(),
            "rank": Rank::get().map(|rank| rank.number),
            "seconds": START.elapsed().as_secs_f64(),
            "compiling": time(&self.builds),
            "submitting": time(&self.appends),
            "waiting": waiting,
            "limited_by": limit,
            "device_behind_share": device_share,
            "allocating": time(&self.allocations),
            "launches": self.launches.get(),
            "launches_replayed": ways.replayed(),
            "launches_patched": ways.patched,
            "launches_recorded": ways.recorded,
            "not_replayed": ways.not_replayed().collect::<Value>(),
            "runs_ended_by": ways.enders().into_iter().map(ender).collect::<Value>(),
            "remedies": ways.remedies(BUFFERS.get() > 0),
            "copies": self.copies.get(),
            "bytes_copied": self.bytes_copied.get(),
            "fills": self.fills.get(),
            "bytes_filled": self.bytes_filled.get(),
            "pool_hits": POOL_HITS.get(),
            "pool_misses": POOL_MISSES.get(),
            "kernels": kernels::all().into_iter().map(kernel).collect::<Value>(),
        })
    }
}

fn name_of(subject: Subject) -> String {
    match subject {
        Subject::Kernel(number) => kernels::name(number),
        Subject::SmallCopy => "small copy".into(),
        Subject::Operation(name) => name.into(),
    }
}

fn kernel_rows(mut kernels: Vec<Kernel>) -> String {
    if kernels.is_empty() {
        return String::new();
    }
    kernels.sort_by_key(|kernel| Reverse(kernel.launches));
    let mut text = format!("\n  most launches, of {} kernels", kernels.len());
    text.extend(kernels.iter().take(LISTED).map(|kernel| item(kernel.launches, &shortened(&kernel.name))));

    kernels.retain(|kernel| kernel.timed > 0);
    kernels.sort_by_key(|kernel| Reverse(kernel.device_time));
    text +=
        if kernels.is_empty() { "\n  for device times, add --trace FILE" } else { "\n  most device time" };
    text.extend(kernels.iter().take(LISTED).map(|kernel| {
        item(
            milliseconds(kernel.device_time),
            &format!("{} ({} timed)", shortened(&kernel.name), kernel.timed),
        )
    }));
    text
}

/// A name that fits on its line, and cannot begin another.
fn shortened(name: &str) -> String {
    let mut name: Vec<_> = name.chars().map(|c| if c.is_control() { '?' } else { c }).collect();
    if name.len() > NAME_WIDTH {
        name.splice(NAME_WIDTH / 2..=name.len() - NAME_WIDTH / 2, ['…']);
    }
    String::from_iter(name)
}

fn milliseconds(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1e3)
}

fn size(bytes: &Counter) -> String {
    bytesize::ByteSize(bytes.get()).to_string()
}

fn row(name: &str, figure: impl ToString, details: &str) -> String {
    let line = format!("\n  {name:<18}{:>10}", figure.to_string());
    if details.is_empty() { line } else { format!("{line}  ({details})") }
}

/// A line of a list under a row.
fn item(figure: impl ToString, text: &str) -> String {
    format!("\n  {:>12}  {text}", figure.to_string())
}

/// The row of a sum, with those of its parts that are not 0.
fn total(name: &str, parts: &[(&Counter, &str)]) -> String {
    let parts = parts.iter().map(|(counter, kind)| (counter.get(), kind)).filter(|part| part.0 > 0);
    let (counts, details): (Vec<_>, Vec<_>) =
        parts.map(|(count, kind)| (count, format!("{count} {kind}"))).unzip();
    row(name, counts.iter().sum::<u64>(), &details.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_keeps_both_ends_and_stays_on_one_line() {
        let name = shortened(&format!("first\n{}last", "é".repeat(NAME_WIDTH)));
        assert!(name.starts_with("first?é") && name.ends_with("élast"), "{name}");
        assert_eq!(name.chars().count(), NAME_WIDTH);
    }
}
