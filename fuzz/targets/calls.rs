//! Sequences of valid UR calls, judged by their data and by the CPU device's referee.
#![no_main]

use test_support::Fixture;

#[macro_use]
#[allow(dead_code, unused_macros, reason = "the tests use the rest")]
#[path = "../../tests/ur/commands.rs"]
mod commands;
#[path = "../../tests/ur/reliability/script.rs"]
mod script;

/// All scripts share a context, whose caches stay well below this.
const MOST_CACHED: u64 = 1000;

thread_local!(static FIXTURE: &'static Fixture = Box::leak(Box::new(Fixture::new())));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let t = FIXTURE.with(|fixture| *fixture);
    script::run(t, t, &[], bytes);
    assert_eq!(t.control.counter("violations"), 0);
    for kind in ["live:command_list", "live:event_pool"] {
        assert!(t.control.counter(kind) < MOST_CACHED, "{kind} keeps growing");
    }
});
