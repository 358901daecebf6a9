//! Starts callgrind and reads its profiles.

use std::fs;
use std::path::PathBuf;

use test_support::artifacts;

/// A folder for the profiles of one process.
pub struct Profiles(PathBuf);

/// The instructions of one thread, up to one dump.
pub struct Part {
    /// What the program called the dump, if it asked for it.
    pub label: Option<String>,
    pub instructions: f64,
    /// Those of the instruments: this program's own code, and the CPU device with all that it calls.
    pub in_instruments: f64,
    pub on_main_thread: bool,
    pub in_adapter: bool,
}

impl Profiles {
    pub fn new(name: &str) -> Self {
        Self(artifacts::empty_scratch(&format!("bench/{name}")))
    }

    /// The words that run a program under callgrind.
    pub fn tool(&self, options: &[&str]) -> Vec<String> {
        let output =
            format!("--callgrind-out-file={}/profile", self.0.display().to_string().replace('%', "%%"));
        // Without fair scheduling, a thread that polls can starve the one that it waits for.
        let words =
            ["valgrind", "--tool=callgrind", "--quiet", "--fair-sched=yes", "--compress-strings=no", &output];
        words.iter().chain(options).map(|&word| word.to_owned()).collect()
    }

    pub fn parts(&self) -> Vec<Part> {
        let files = fs::read_dir(&self.0).expect("the folder was just made");
        files
            .filter_map(|file| Part::parse(&String::from_utf8_lossy(&fs::read(file.ok()?.path()).ok()?)))
            .collect()
    }
}

impl Part {
    fn parse(profile: &str) -> Option<Self> {
        let field = |name| profile.lines().find_map(|line| line.strip_prefix(name));
        Some(Self {
            label: field("desc: Trigger: Client Request: ").map(str::to_owned),
            instructions: field("totals: ")?.trim().parse().ok()?,
            in_instruments: in_instruments(profile),
            on_main_thread: field("thread: ").is_none_or(|thread| thread == "1"),
            in_adapter: profile.contains("libur_adapter_level_zero"),
        })
    }
}

/// A profile lists costs under the object (`ob=`) that spent them. The cost after a `calls=` line is
/// instead all that a call took, into the object that `cob=` named, or else into the same one.
fn in_instruments(profile: &str) -> f64 {
    let is_device = |object: &str| object.ends_with("libzeal_cpu.so");
    let this_program = artifacts::this_program();
    let (mut object, mut callee, mut is_call, mut total) = ("", None, false, 0.0);
    for line in profile.lines() {
        match line.split_once('=') {
            Some(("ob", name)) => object = name,
            Some(("cob", name)) => callee = Some(name),
            Some(("calls", _)) => is_call = true,
            None if line.starts_with(|first: char| first.is_ascii_digit() || "+-*".contains(first)) => {
                let counts = match std::mem::take(&mut is_call) {
                    true => callee.take().is_some_and(is_device) && !is_device(object),
                    false => this_program.as_os_str() == object,
                };
                if counts && let Some((_, cost)) = line.rsplit_once(' ') {
                    total += cost.parse::<f64>().expect("a cost is a number");
                }
            }
            _ => {}
        }
    }
    total
}
