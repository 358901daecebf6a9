//! Readers of variables' values. Each ignores case and surrounding spaces, and on failure says what it
//! expected. They depend on nothing else in the adapter, so that they can be fuzzed.

use std::path::PathBuf;

use ur_sys::*;

pub type Parsed<T> = Result<T, &'static str>;

fn keyword(text: &str) -> String {
    text.trim().to_ascii_lowercase()
}

/// A number in decimal or hexadecimal, or a word for on (1) or off (0). -1 sets every bit.
pub fn bits(text: &str) -> Parsed<u64> {
    match keyword(text).as_str() {
        "true" | "t" | "on" | "yes" | "y" => Ok(1),
        "false" | "f" | "off" | "no" | "n" => Ok(0),
        number => {
            let value = number
                .strip_prefix("0x")
                .map_or_else(|| number.parse(), |digits| i64::from_str_radix(digits, 16));
            value.map(|value| value as u64).map_err(|_| "a number")
        }
    }
}

pub fn flag(text: &str) -> Parsed<bool> {
    bits(text).map(|bits| bits != 0).map_err(|_| "1 or 0")
}

/// A flag as Intel's legacy adapter reads it, where anything but these words means off.
pub fn legacy_flag(text: &str) -> bool {
    matches!(text.to_ascii_lowercase().as_str(), "1" | "t" | "true" | "y" | "yes")
}

/// Which thread appends a queue's commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Submit {
    #[default]
    Direct,
    Pipelined,
}

pub fn submit(text: &str) -> Parsed<Submit> {
    match keyword(text).as_str() {
        "direct" => Ok(Submit::Direct),
        "pipelined" => Ok(Submit::Pipelined),
        _ => Err("direct or pipelined"),
    }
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
    match keyword(text).as_str() {
        "debug" => Ok(UR_LOGGER_LEVEL_DEBUG),
        "info" => Ok(UR_LOGGER_LEVEL_INFO),
        "warning" | "warn" => Ok(UR_LOGGER_LEVEL_WARN),
        "error" => Ok(UR_LOGGER_LEVEL_ERROR),
        "quiet" => Ok(UR_LOGGER_LEVEL_QUIET),
        _ => Err("a level of debug, info, warning, error or quiet"),
    }
}

fn output(text: &str) -> Parsed<Output> {
    let (kind, path) = text.split_once(',').unwrap_or((text, ""));
    match (keyword(kind).as_str(), path.trim().trim_matches(['\'', '"'])) {
        ("stderr", "") => Ok(Output::Stderr),
        ("stdout", "") => Ok(Output::Stdout),
        ("file", path) if !path.is_empty() => Ok(Output::File(path.into())),
        _ => Err("an output of stderr, stdout or file,PATH"),
    }
}

/// Settings such as `level:debug;flush:warning;output:file,PATH`, or a level alone.
pub fn log(text: &str) -> Parsed<Log> {
    let mut log = Log::default();
    for setting in text.split(';').filter(|setting| !setting.trim().is_empty()) {
        let (key, value) = setting.split_once(':').unwrap_or(("level", setting));
        match keyword(key).as_str() {
            "level" => log.level = level(value)?,
            // Every line is flushed, which satisfies any level.
            "flush" => _ = level(value)?,
            "output" => log.output = output(value)?,
            "fileline" => log.file_and_line = flag(value)?,
            _ => return Err("the keys level, flush, output or fileline"),
        }
    }
    Ok(log)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_read_as_people_type_them() {
        assert_eq!(["1", " TRUE ", "On", "yes", "2", "-1"].map(flag), [Ok(true); 6]);
        assert_eq!(["0", "False", " off", "NO", "0x0"].map(flag), [Ok(false); 5]);
        assert_eq!(["maybe", "1 1", "0x"].map(flag), [Err("1 or 0"); 3]);
    }

    #[test]
    fn bits_may_be_hexadecimal_or_negative() {
        assert_eq!(["6", "0X10", "-1", "on"].map(bits), [Ok(6), Ok(16), Ok(u64::MAX), Ok(1)]);
    }

    #[test]
    fn log_settings_keep_the_case_of_a_path() {
        let output = Output::File("/Logs/a:b,c".into());
        assert_eq!(
            log(" Level: INFO; flush:warning; output:File,'/Logs/a:b,c'; fileline:1;"),
            Ok(Log { level: UR_LOGGER_LEVEL_INFO, output, file_and_line: true })
        );
        assert_eq!(log("debug").map(|log| log.level), Ok(UR_LOGGER_LEVEL_DEBUG));
        assert!(["level:loud", "colour:red", "output:file", "flush:"].map(log).iter().all(Result::is_err));
    }
}
