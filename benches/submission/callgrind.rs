//! Starts callgrind and reads its profiles.

use std::arch::asm;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, thread};

use test_support::artifacts;

/// A folder for the profiles of one process.
pub struct Profiles(PathBuf);

impl Profiles {
    pub fn new(name: &str) -> Self {
        Self(artifacts::empty_scratch(&format!("bench/{name}")))
    }

    /// The words that run a program under callgrind.
    pub fn tool(&self, options: &[&str]) -> Vec<String> {
        let output =
            format!("--callgrind-out-file={}/profile", self.0.display().to_string().replace('%', "%%"));
        // Without fair scheduling, a thread that polls can starve the one that it waits for.
        let words = [
            "valgrind",
            "--tool=callgrind",
            "--quiet",
            "--fair-sched=yes",
            "--compress-strings=no",
            "--instr-atstart=no",
            &output,
        ];
        words.iter().chain(options).map(|&word| word.to_owned()).collect()
    }

    /// The instructions of a process that asked for no dump, without those that the instruments took: this
    /// program's own code, and the CPU device with all that it calls.
    pub fn without_instruments(&self) -> f64 {
        let (profile, this_program) = (read(&self.0.join("profile")), artifacts::this_program());
        let is_device = |object: &str| object.ends_with("libzeal_cpu.so");
        let in_instruments = sum(&profile, |object, callee| match callee {
            Some(callee) => is_device(callee) && !is_device(object),
            None => this_program.as_os_str() == object,
        });
        total(&profile) - in_instruments
    }

    /// Names each dump's file by the label that the program gave it, and gives the instructions of each.
    pub fn name_dumps(&self) -> BTreeMap<String, Cost> {
        let files = fs::read_dir(&self.0).expect("the folder was just made");
        let paths: Vec<_> = files.map(|file| file.expect("the folder can be read").path()).collect();
        let name = |path: PathBuf| {
            let profile = read(&path);
            let label = field(&profile, "desc: Trigger: Client Request: ")?;
            fs::rename(&path, self.0.join(label)).expect("target/ is writable");
            Some((label.to_owned(), Cost::of(&profile)))
        };
        paths.into_iter().filter_map(name).collect()
    }
}

/// The instructions of a program on Intel's driver.
pub struct Cost {
    pub without_mock: f64,
    /// Those inside the UR loader's calls to the adapter.
    pub below_loader: f64,
}

impl Cost {
    fn of(profile: &str) -> Self {
        let in_mock = sum(profile, |object, callee| callee.is_none() && object.ends_with("libmock_xe.so"));
        let in_adapter = sum(profile, |object, callee| {
            object.contains("libur_loader") && callee.is_some_and(|callee| callee.contains("libur_adapter"))
        });
        Self { without_mock: total(profile) - in_mock, below_loader: in_adapter }
    }
}

/// Makes the client request `CALLGRIND_START_INSTRUMENTATION`, before which valgrind runs a program much faster.
pub fn start_instrumentation() {
    let request: [u64; 6] = [0x4354_0004, 0, 0, 0, 0, 0];
    // SAFETY: the rotations add up to two whole turns, so this does nothing. Valgrind knows the sequence,
    // reads the request at rax and answers in rdx.
    unsafe {
        asm!("rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx", in("rax") &request, out("rdx") _);
    }
}

fn read(profile: &Path) -> String {
    String::from_utf8_lossy(&fs::read(profile).expect("callgrind leaves a profile")).into_owned()
}

fn field<'a>(profile: &'a str, name: &str) -> Option<&'a str> {
    profile.lines().find_map(|line| line.strip_prefix(name))
}

fn total(profile: &str) -> f64 {
    field(profile, "totals: ").and_then(|total| total.trim().parse().ok()).expect("a profile has a total")
}

/// Adds up the costs for which `counts(object, callee)` holds. With no callee, a cost is the object's own. With
/// one, it is all that a call from the object into the callee took.
///
/// A profile lists costs under the object (`ob=`) that spent them. The cost after a `calls=` line is that of a call,
/// into the object that `cob=` named, or else into the same one.
fn sum(profile: &str, counts: impl Fn(&str, Option<&str>) -> bool) -> f64 {
    let (mut object, mut callee, mut is_call, mut total) = ("", None, false, 0.0);
    for line in profile.lines() {
        match line.split_once('=') {
            Some(("ob", name)) => object = name,
            Some(("cob", name)) => callee = Some(name),
            Some(("calls", _)) => is_call = true,
            None if line.starts_with(|first: char| first.is_ascii_digit() || "+-*".contains(first)) => {
                let callee = std::mem::take(&mut is_call).then(|| callee.take().unwrap_or(object));
                if counts(object, callee)
                    && let Some((_, cost)) = line.rsplit_once(' ')
                {
                    total += cost.parse::<f64>().expect("a cost is a number");
                }
            }
            _ => {}
        }
    }
    total
}

/// Instruction counts do not depend on what else the machine does, so they use all its cores. The results are in
/// the order of the jobs.
pub fn in_parallel<T: Send, R: Send>(jobs: Vec<T>, work: impl Fn(T) -> Vec<R> + Sync) -> Vec<R> {
    let jobs = Mutex::new(jobs.into_iter().enumerate());
    let next = || jobs.lock().expect("taking a job cannot panic").next();
    let results: BTreeMap<_, _> = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let drain = || std::iter::from_fn(next).map(|(place, job)| (place, work(job))).collect::<Vec<_>>();
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(drain)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("a measurement failed")).collect()
    });
    results.into_values().flatten().collect()
}
