//! What went wrong, and what to try.

use std::ffi::c_int;
use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub struct Error {
    pub problem: String,
    pub advice: String,
    status: Option<c_int>,
}

impl Error {
    pub fn new(problem: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { problem: problem.into(), advice: advice.into(), status: None }
    }

    pub fn with_status(self, status: c_int) -> Self {
        Self { status: Some(status), ..self }
    }

    pub fn bad_trace(file: &Path, cause: &io::Error) -> Self {
        Self::new(
            format!("cannot write the timeline {file:?}: {cause}"),
            "Give --trace a new file, or an earlier timeline, in a folder that you can write.",
        )
    }

    pub fn to_json(&self) -> Value {
        json!({ "problem": self.problem, "advice": self.advice })
    }

    /// Prints the error, and gives the exit status if it has one of its own.
    pub fn report(&self) -> Option<c_int> {
        note(&format!("{}\n{}", self.problem, self.advice));
        self.status
    }
}

/// Tells the user something on stderr, which may be closed.
pub fn note(text: &str) {
    _ = io::stderr().write_all(format!("zeal: {}\n", text.replace('\n', "\n  ")).as_bytes());
}
