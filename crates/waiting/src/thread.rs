//! Waits of the calling thread, on the real clock.

use std::cell::RefCell;
use std::ptr;
use std::time::{Duration, Instant};

use crate::experience::{Experience, LastWait, Work};
use crate::policy::{FIRST_TIMEOUT, Mode, Pause, Policy};

thread_local! {
    /// It has no destructor, so it still works while the thread exits. It is never borrowed during a pause, because a
    /// signal handler may wait too, by calling `exit`.
    static EXPERIENCE: RefCell<Experience> = const { RefCell::new(Experience::NONE) };
}

/// Calls `is_over` until it returns true. Its argument is how long it may spin this time, which can be zero. The caller
/// has already spun for [`FIRST_TIMEOUT`].
pub fn until<E>(
    mode: Mode,
    work: Work,
    mut is_over: impl FnMut(Duration) -> Result<bool, E>,
) -> Result<(), E> {
    let mut wait = Wait::begin(mode, work);
    while !is_over(wait.pause(sleep))? {}
    wait.end();
    Ok(())
}

/// The calling thread's last wait on `lane`, of those that outlasted [`FIRST_TIMEOUT`]. It reads no clock.
pub fn last_wait(lane: u64) -> Option<LastWait> {
    EXPERIENCE.with(|experience| experience.try_borrow().ok()?.last_wait(lane))
}

/// Sleeps for `length`, or until a signal has been handled. Unlike the C library's sleeps, it is not a point at which
/// `pthread_cancel` unwinds the thread.
pub fn sleep(length: Duration) {
    let length = libc::timespec { tv_sec: length.as_secs() as _, tv_nsec: length.subsec_nanos().into() };
    let rest = ptr::null_mut::<libc::timespec>();
    // SAFETY: the length is a local, and the output may be null.
    unsafe { libc::syscall(libc::SYS_clock_nanosleep, libc::CLOCK_MONOTONIC, 0, &raw const length, rest) };
}

/// The parts of [`until`], for a caller that has its own loop. A wait that is dropped teaches nothing.
pub struct Wait {
    work: Work,
    start: Instant,
    policy: Policy,
}

impl Wait {
    pub fn begin(mode: Mode, work: Work) -> Self {
        let policy = EXPERIENCE.with(|experience| match experience.try_borrow() {
            Ok(experience) => experience.begin(mode, work),
            Err(_) => Experience::NONE.begin(mode, work),
        });
        Self { work, start: Instant::now(), policy }
    }

    pub fn waited(&self) -> Duration {
        FIRST_TIMEOUT + self.start.elapsed()
    }

    /// To be called when the work has been found pending. It may call `sleep`, which may return early. The result is
    /// how long the next question may spin.
    pub fn pause(&mut self, sleep: impl FnOnce(Duration)) -> Duration {
        let waited = self.waited();
        match self.policy.next(waited) {
            Pause::Spin(timeout) => timeout,
            Pause::Sleep(length) => {
                sleep(length);
                self.policy.note_sleep(length, self.waited() - waited);
                Duration::ZERO
            }
        }
    }

    /// To be called when the work has been found over.
    pub fn end(self) {
        EXPERIENCE.with(|experience| {
            if let Ok(mut experience) = experience.try_borrow_mut() {
                experience.end(self.work, &self.policy, self.waited());
            }
        });
    }
}
