//! The command's own output.

use std::io::{self, Write};

use crate::error::{Error, Result};

pub fn print(text: &[u8]) -> Result<()> {
    let mut stdout = io::stdout();
    stdout.write_all(text).and_then(|()| stdout.flush()).map_err(|cause| {
        Error::new(format!("cannot write the output: {cause}"), "Check where standard output goes.")
    })
}
