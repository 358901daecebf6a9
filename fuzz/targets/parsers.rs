//! The parser that `ZEAL_FUZZ` names.
#![no_main]

use std::sync::LazyLock;

#[path = "../parsers.rs"]
mod parsers;

static CHECK: LazyLock<parsers::Check> = LazyLock::new(|| {
    let wanted = std::env::var("ZEAL_FUZZ").expect("fuzz/run sets ZEAL_FUZZ");
    parsers::CHECKS.into_iter().find(|check| check.0 == wanted).expect("ZEAL_FUZZ names a parser")
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| CHECK.1(bytes));
