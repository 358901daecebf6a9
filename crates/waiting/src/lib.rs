//! Waits that sleep, and still end on time.
//!
//! A wait asks again and again whether its work is over. This crate decides what happens between two questions, and
//! knows nothing of GPUs. Take a program whose every step waits 5 ms:
//!
//! - Its first three waits have no forecast. The first spins for 2 ms and the others for 300 µs. Each then sleeps for a
//!   small share of the time that it has waited so far.
//! - Later ones expect 5 ms. They sleep until just before that, with a few questions on the way, and then spin.
//! - If the work is not over soon after that, they go on as the first ones did.
//!
//! `policy.rs` has these rules, `history.rs` makes the forecast, and `lateness.rs` learns how late sleeps end. None of
//! them reads a clock. `thread.rs` joins them to the real one, and keeps what each thread has learnt.
//!
//! ```
//! use std::time::{Duration, Instant};
//! use waiting::{Mode, Work};
//!
//! let end = Instant::now() + Duration::from_millis(2);
//! let work = Work { lane: 1, point: 10 };
//! waiting::until(Mode::Auto, work, |_timeout| Ok::<_, ()>(Instant::now() >= end)).unwrap();
//! assert_eq!(waiting::last_wait(1).unwrap().point, 10);
//! ```

mod experience;
mod history;
mod lateness;
mod policy;
mod recent;
#[cfg(test)]
mod simulation;
mod thread;

pub use experience::{LastWait, Work};
pub use policy::{FIRST_TIMEOUT, Mode};
pub use thread::{Wait, last_wait, sleep, until};
