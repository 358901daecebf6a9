//! The adapter's own log, which goes where `UR_LOG_LEVEL_ZERO` says and to the client's callback.

use std::ffi::{CStr, CString};
use std::fmt::Arguments;
use std::fs::File;
use std::io::{self, Write};
use std::panic::Location;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use ur_sys::*;

use crate::config::parse::{Log, Output};
use crate::error::warn;

pub type Callback = Arc<dyn Fn(ur_logger_level_t, &CStr) + Send + Sync>;

struct Sink {
    settings: &'static Log,
    writer: Mutex<Box<dyn Write + Send>>,
}

static SINK: OnceLock<Sink> = OnceLock::new();
static CALLBACK: Mutex<Option<Callback>> = Mutex::new(None);
static CALLBACK_LEVEL: AtomicU32 = AtomicU32::new(UR_LOGGER_LEVEL_QUIET);

/// Logs a format string at `DEBUG`, `INFO`, `WARN` or `ERROR`. Its arguments are evaluated only if somebody listens.
macro_rules! log {
    ($level:ident, $($message:tt)+) => {{
        let level = pastey::paste!(ur_sys::[<UR_LOGGER_LEVEL_ $level>]);
        if $crate::log::wanted(level) {
            $crate::log::write(level, format_args!($($message)+));
        }
    }};
}

pub(crate) use log;

pub fn start(settings: &'static Log) {
    if settings.level == UR_LOGGER_LEVEL_QUIET {
        return;
    }
    let writer: Box<dyn Write + Send> = match &settings.output {
        Output::Stderr => Box::new(io::stderr()),
        Output::Stdout => Box::new(io::stdout()),
        // Appending lets the ranks of a job, and Intel's legacy adapter, share the file.
        Output::File(path) => match File::options().create(true).append(true).open(path) {
            Ok(file) => Box::new(file),
            Err(error) => {
                warn(&format!(
                    "logging to stderr, because UR_LOG_LEVEL_ZERO's file {path:?} cannot be opened: {error}"
                ));
                Box::new(io::stderr())
            }
        },
    };
    SINK.get_or_init(|| Sink { settings, writer: Mutex::new(writer) });
}

pub fn set_callback(callback: Option<Callback>) {
    *CALLBACK.lock() = callback;
}

pub fn set_callback_level(level: ur_logger_level_t) {
    CALLBACK_LEVEL.store(level, Relaxed);
}

fn sink(level: ur_logger_level_t) -> Option<&'static Sink> {
    SINK.get().filter(|sink| level >= sink.settings.level)
}

fn callback_wants(level: ur_logger_level_t) -> bool {
    level >= CALLBACK_LEVEL.load(Relaxed)
}

#[inline]
pub fn wanted(level: ur_logger_level_t) -> bool {
    sink(level).is_some() || callback_wants(level)
}

#[cold]
#[track_caller]
pub fn write(level: ur_logger_level_t, message: Arguments<'_>) {
    let name = ["DEBUG", "INFO", "WARNING", "ERROR"][level as usize];
    // Messages quote the caller's names and the compiler's output, which must not pass for lines of their own.
    let mut line = format!("<LEVEL_ZERO>[{name}]: ");
    for character in message.to_string().chars() {
        if character.is_control() { line.extend(character.escape_default()) } else { line.push(character) }
    }
    if let Some(sink) = sink(level) {
        let place =
            if sink.settings.file_and_line { format!(" <{}>", Location::caller()) } else { String::new() };
        let _ = sink.writer.lock().write_all(format!("{line}{place}\n").as_bytes());
    }
    // The callback may call the adapter, so it runs with no lock held.
    let callback = CALLBACK.lock().clone();
    if let Some(callback) = callback.filter(|_| callback_wants(level)) {
        callback(level, &CString::new(line + "\n").unwrap_or_default());
    }
}
