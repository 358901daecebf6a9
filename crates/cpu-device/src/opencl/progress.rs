//! Shows on a terminal that a long build is under way, so that it does not look like a hang.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::native::Unit;
use crate::spirv;

/// A shorter build shows nothing.
const DELAY: Duration = Duration::from_secs(2);
const REFRESH: Duration = Duration::from_secs(1);

pub fn during<T>(units: &[Unit], build: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return build();
    }
    let (building, ended) = mpsc::channel();
    thread::scope(|scope| {
        // If no thread can be started, the build only goes unannounced.
        let _ = thread::Builder::new()
            .name("zeal-cpu-build".into())
            .spawn_scoped(scope, move || show(units, &ended));
        let _building = building;
        build()
    })
}

/// Rewrites one line until the channel closes, and then erases it.
fn show(units: &[Unit], ended: &Receiver<()>) {
    let start = Instant::now();
    let outlasts = |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
    if !outlasts(DELAY) {
        return;
    }
    let count: usize =
        units.iter().flat_map(|unit| spirv::parse(&unit.spirv)).map(|found| found.kernels.len()).sum();
    let kernels = if count == 1 { "1 kernel".into() } else { format!("{count} kernels") };
    let write = |text: String| _ = io::stderr().write_all(text.as_bytes());
    loop {
        let line = format!("zeal-cpu: compiling {kernels} for the CPU, {} s", start.elapsed().as_secs());
        write(format!("\r{line}"));
        if !outlasts(REFRESH) {
            return write(format!("\r{}\r", " ".repeat(line.len())));
        }
    }
}
