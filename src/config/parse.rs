//! The syntax of the adapter's own variables. It depends on nothing else in the adapter, so that it can be fuzzed.

use std::path::PathBuf;

use setting::{Parsed, choice, flag};
use ur_sys::*;

/// A flag as Intel's legacy adapter reads it, where anything but these words means off.
pub fn legacy_flag(text: &str) -> bool {
    matches!(text.to_ascii_lowercase().as_str(), "1" | "t" | "true" | "y" | "yes")
}

/// Whether commands may be held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Submit {
    #[default]
    Auto,
    Direct,
}

pub fn submit(text: &str) -> Parsed<Submit> {
    choice(text, [("auto", Submit::Auto), ("direct", Submit::Direct)])
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Output {
    #[default]
    Stderr,
    Stdout,
    File(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Log {
    pub level: ur_logger_level_t,
    pub output: Output,
    pub file_and_line: bool,
}

impl Default for Log {
    fn default() -> Self {
        Self { level: UR_LOGGER_LEVEL_QUIET, output: Output::Stderr, file_and_line: false }
    }
}

fn level(text: &str) -> Parsed<ur_logger_level_t> {
    let levels = [
        ("debug", UR_LOGGER_LEVEL_DEBUG),
        ("info", UR_LOGGER_LEVEL_INFO),
        ("warning", UR_LOGGER_LEVEL_WARN),
        ("warn", UR_LOGGER_LEVEL_WARN),
        ("error", UR_LOGGER_LEVEL_ERROR),
        ("quiet", UR_LOGGER_LEVEL_QUIET),
    ];
    if flag(text) == Ok(false) {
        return Ok(UR_LOGGER_LEVEL_QUIET);
    }
    choice(text, levels).map_err(|_| "a level of debug, info, warning, error or quiet".into())
}

fn output(text: &str) -> Parsed<Output> {
    let (kind, path) = text.split_once(',').unwrap_or((text, ""));
    match (kind.trim().to_ascii_lowercase().as_str(), path.trim().trim_matches(['\'', '"'])) {
        ("stderr", "") => Ok(Output::Stderr),
        ("stdout", "") => Ok(Output::Stdout),
        ("file", path) if !path.is_empty() => Ok(Output::File(path.into())),
        _ => Err("an output of stderr, stdout or file,PATH".into()),
    }
}

/// Settings such as `level:debug;flush:warning;output:file,PATH`, or a level alone.
pub fn log(text: &str) -> Parsed<Log> {
    let mut log = Log::default();
    for setting in text.split(';').filter(|setting| !setting.trim().is_empty()) {
        let (key, value) = setting.split_once(':').unwrap_or(("level", setting));
        match key.trim().to_ascii_lowercase().as_str() {
            "level" => log.level = level(value)?,
            // Every line is flushed, which satisfies any level.
            "flush" => _ = level(value)?,
            "output" => log.output = output(value)?,
            "fileline" => log.file_and_line = flag(value)?,
            _ => return Err("the keys level, flush, output or fileline".into()),
        }
    }
    Ok(log)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log_settings_keep_the_case_of_a_path() {
        let output = Output::File("/Logs/a:b,c".into());
        assert_eq!(
            log(" Level: INFO; flush:warning; output:File,'/Logs/a:b,c'; fileline:1;"),
            Ok(Log { level: UR_LOGGER_LEVEL_INFO, output, file_and_line: true })
        );
        assert_eq!(log("debug").map(|log| log.level), Ok(UR_LOGGER_LEVEL_DEBUG));
        assert_eq!(log(" Off"), Ok(Log::default()));
        assert!(["level:loud", "colour:red", "output:file", "flush:"].map(log).iter().all(Result::is_err));
    }
}
