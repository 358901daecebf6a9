//! One line on a terminal that says what is under way.

use std::io::{self, IsTerminal, Write};

/// The line is erased when this is dropped.
pub struct Progress(());

impl Progress {
    pub fn show(text: &str) -> Self {
        replace_line(text);
        Self(())
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        replace_line("");
    }
}

fn replace_line(text: &str) {
    if io::stderr().is_terminal() {
        _ = write!(io::stderr(), "\r\x1b[K{text}");
    }
}
