//! What a comparison found, as JSON and as people read it.

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use serde_json::{Value, json};

use super::figure::{Figure, Sample, Verdict};
use super::output::Agreement;
use super::side::file_name;
use crate::arguments::Device;
use crate::replay::Replay;
use crate::value;

/// A line of the program's is cut to this many characters.
const QUOTE_WIDTH: usize = 200;
const REASONS_SHOWN: usize = 2;

/// Every run has succeeded.
pub struct Report {
    pub device: Device,
    /// The files that the program used: Intel's, then zeal's.
    pub adapters: [PathBuf; 2],
    pub wall_time: Figure,
    pub cpu_time: Figure,
    pub peak_memory: Figure,
    /// With its regular expression.
    pub metric: Option<(String, Figure)>,
    pub output: Agreement,
    /// The lines of standard error that read as errors.
    pub errors: Agreement,
    pub replay: Replay,
}

impl Report {
    fn runs(&self) -> usize {
        self.wall_time.zeal.0.len()
    }

    pub fn differs(&self) -> bool {
        self.output.difference.is_some() || self.errors.difference.is_some()
    }

    fn advice(&self) -> &'static str {
        let metric = self.metric.as_ref().map(|(_, figure)| figure.verdict());
        match (self.wall_time.verdict(), self.cpu_time.verdict()) {
            _ if self.differs() => "Keep Intel's adapter until the difference in output is explained.",
            _ if self.device == Device::Cpu => {
                "These times are the CPU device's and tell nothing about a GPU: compare again on one."
            }
            (Verdict::Lower, _) => "zeal is faster for this program: start it with `zeal run --`.",
            (Verdict::Higher, _) => {
                "zeal is slower for this program: keep Intel's adapter, and please report it."
            }
            _ if metric.is_some_and(|verdict| verdict != Verdict::NotShown) => {
                "Go by your metric: it differs, though the time of the whole run does not."
            }
            (_, Verdict::Lower) => {
                "zeal is not shown to be faster for this program, but it takes less CPU time."
            }
            _ if self.replay.share() < 0.5 && !self.replay.reasons.is_empty() => {
                "Few launches were replayed, which is where zeal saves most time: see the reasons above."
            }
            _ => {
                "Try more --runs or a longer run. `zeal run --stats` shows whether launches are what takes the time."
            }
        }
    }

    pub fn to_json(&self) -> Value {
        let [intel, zeal] = self.adapters.each_ref().map(|file| file.to_string_lossy());
        let metric = self.metric.as_ref().map(|(pattern, figure)| {
            let mut metric = figure.to_json();
            metric["pattern"] = pattern.as_str().into();
            metric
        });
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "device": value::name(&self.device),
            "runs": self.runs(),
            "adapters": { "intel": intel, "zeal": zeal },
            "wall_seconds": self.wall_time.to_json(),
            "cpu_seconds": self.cpu_time.to_json(),
            "peak_memory_bytes": self.peak_memory.to_json(),
            "metric": metric,
            "exit_status": { "agreed": true, "code": 0 },
            "output": agreement_to_json(&self.output),
            "errors": agreement_to_json(&self.errors),
            "replay": self.replay.to_json(),
            "waiting": self.replay.waiting.to_json(),
            "advice": self.advice(),
            "error": null,
        })
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let device = if self.device == Device::Cpu { "the CPU device" } else { "the GPU" };
        let version = env!("CARGO_PKG_VERSION");
        let intel = file_name(&self.adapters[0]);
        writeln!(f, "{} runs each of Intel's {intel} and zeal {version}, on {device}", self.runs())?;
        for (name, figure) in [("Wall time", &self.wall_time), ("CPU time", &self.cpu_time)] {
            let unit = if figure.intel.mean() < 1.0 { Unit(1e-3, 1, " ms") } else { Unit(1.0, 3, " s") };
            write_figure(f, name, figure, unit)?;
        }
        write_figure(f, "Peak memory", &self.peak_memory, Unit(f64::from(1 << 20), 1, " MiB"))?;
        if let Some((pattern, figure)) = &self.metric {
            // Four significant digits, or more.
            let decimals = (3.0 - figure.intel.mean().abs().log10().floor()).clamp(0.0, 9.0) as usize;
            write_figure(f, &format!("Metric '{pattern}'"), figure, Unit(1.0, decimals, ""))?;
        }

        writeln!(f, "\nExit status  agreed (0)")?;
        write_agreement(f, "Output", &self.output)?;
        write_agreement(f, "Errors", &self.errors)?;
        writeln!(f, "Waits        {}", self.replay.waiting)?;
        writeln!(f, "Replayed     {}", self.replay)?;
        for (reason, count) in self.replay.reasons.iter().take(REASONS_SHOWN) {
            writeln!(f, "{count:>11}  not, where {reason}")?;
        }
        writeln!(f, "\n{}", self.advice())
    }
}

fn agreement_to_json(agreement: &Agreement) -> Value {
    let difference = agreement.difference.as_ref();
    json!({
        "agreed": agreement.agreed(),
        "lines_compared": agreement.steady,
        "lines_partly_compared": agreement.partly,
        "lines_varying": agreement.partly + agreement.varying,
        "difference": difference.map(|at| json!({ "line": at.line, "intel": at.intel, "zeal": at.zeal })),
    })
}

fn write_agreement(f: &mut Formatter<'_>, name: &str, agreement: &Agreement) -> fmt::Result {
    let Agreement { steady, partly, varying, difference } = agreement;
    write!(f, "{name:<13}")?;
    if let Some(at) = difference {
        let quote = |line: &Option<String>| match line {
            Some(line) => format!("{:?}", line.chars().take(QUOTE_WIDTH).collect::<String>()),
            None => "(no such line)".into(),
        };
        return writeln!(
            f,
            "DIFFERS at line {}\n  Intel  {}\n  zeal   {}",
            at.line,
            quote(&at.intel),
            quote(&at.zeal)
        );
    }
    let mention =
        |count: usize, words| if count == 0 { String::new() } else { format!("; {count} more {words}") };
    match (agreement.agreed(), varying) {
        (None, 0) => writeln!(f, "none to compare"),
        (None, _) => {
            writeln!(f, "NOT COMPARED: all {varying} lines are times, or vary under Intel's adapter too")
        }
        (Some(_), _) => {
            let partly = mention(*partly, "in the numbers that are not times and do not vary");
            writeln!(f, "agreed ({steady} lines{partly}{})", mention(*varying, "vary and were not compared"))
        }
    }
}

/// Its size, how many decimals are shown, and its name.
#[derive(Clone, Copy)]
struct Unit(f64, usize, &'static str);

fn write_figure(f: &mut Formatter<'_>, name: &str, figure: &Figure, unit: Unit) -> fmt::Result {
    let verdict = match figure.verdict() {
        Verdict::NotShown => Verdict::NotShown.words().into(),
        shown => format!("{} with zeal", shown.words()),
    };
    let ratio = figure.ratio().map_or_else(String::new, |(ratio, [least, most])| {
        format!(", {ratio:.2} of Intel's (95% interval {least:.2} to {most:.2})")
    });
    writeln!(f, "\n{name}: {verdict}{ratio}")?;
    writeln!(f, "  Intel  {}\n  zeal   {}", spread(&figure.intel, unit), spread(&figure.zeal, unit))
}

fn spread(sample: &Sample, Unit(size, decimals, name): Unit) -> String {
    let [min, max] = sample.range();
    let [mean, deviation, min, max] = [sample.mean(), sample.deviation(), min, max]
        .map(|value| format!("{:.decimals$}{name}", value / size));
    format!("{mean:>11} ± {deviation:<11} {min} … {max}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_follows_the_wall_time_on_a_gpu_only() {
        let figure = |zeal| Figure { intel: Sample(vec![2.0; 2]), zeal: Sample(vec![zeal; 2]) };
        for (device, wall, cpu, words) in [
            (Device::Gpu, 1.0, 3.0, "zeal is faster"),
            (Device::Gpu, 3.0, 1.0, "zeal is slower"),
            (Device::Gpu, 2.0, 1.0, "less CPU time"),
            (Device::Gpu, 2.0, 2.0, "more --runs"),
            (Device::Cpu, 1.0, 1.0, "nothing about a GPU"),
        ] {
            let report = Report {
                device,
                adapters: Default::default(),
                wall_time: figure(wall),
                cpu_time: figure(cpu),
                peak_memory: figure(2.0),
                metric: None,
                output: Agreement::default(),
                errors: Agreement::default(),
                replay: Replay::default(),
            };
            let text = report.to_string();
            assert!(text.lines().last().unwrap().contains(words), "{text}");
            assert!(text.contains("Peak memory: no difference shown, 1.00 of"), "{text}");
        }
    }
}
