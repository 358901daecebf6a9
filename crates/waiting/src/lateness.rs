//! How late a thread's sleeps end. That depends on its timer slack, on the core's idle states and on the load.

use std::time::Duration;

/// Linux's usual timer slack of 50 µs, and the time to wake a core.
const USUAL: Duration = Duration::from_micros(80);
/// One tick of a kernel that has no precise timers. Sleeps are later than this only if the machine is overloaded, and
/// spinning does not help then.
const LARGEST: Duration = Duration::from_millis(4);

/// An estimate that is above most recent sleeps' lateness, because it rises faster than it falls.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lateness(Duration);

impl Lateness {
    pub const USUAL: Self = Self(USUAL);

    pub fn get(self) -> Duration {
        self.0
    }

    pub fn note_sleep(&mut self, late: Duration) {
        if late > self.0 {
            // One sleep that was very late, because the thread was preempted, says little about the next.
            self.0 = LARGEST.min(self.0 + (late - self.0).min(self.0.max(USUAL)) / 4);
        } else {
            self.0 -= (self.0 - late) / 8;
        }
    }

    /// A high estimate stops waits from sleeping, so no sleep would ever correct it. Such waits lower it instead.
    pub fn note_long_wait_without_sleep(&mut self) {
        self.0 -= self.0.saturating_sub(USUAL) / 256;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(sleeps: impl IntoIterator<Item = u64>) -> Lateness {
        let mut lateness = Lateness::USUAL;
        sleeps.into_iter().for_each(|late| lateness.note_sleep(Duration::from_micros(late)));
        lateness
    }

    #[test]
    fn it_follows_the_machine_but_not_one_outlier() {
        assert_eq!(after([5; 100]).get().as_micros(), 5);
        assert_eq!(after([1000; 100]).get().as_micros(), 999);
        assert_eq!(after([50_000]).get().as_micros(), 100);
        assert_eq!(after([50_000; 100]).get(), LARGEST);
    }

    #[test]
    fn a_high_estimate_does_not_last_for_ever() {
        let mut lateness = after([3000; 100]);
        (0..1500).for_each(|_| lateness.note_long_wait_without_sleep());
        assert!(lateness.get() < Duration::from_micros(90));
    }
}
