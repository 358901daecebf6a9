//! Keeps our threads, and releases that come very late, out of a driver that is being torn down.
//!
//! A process exits in two stages. First come the static destructors, those of the driver and its layers
//! among them, and our threads *pause*. A later destructor may still wait for their work, so any driver call
//! lets them go on. Then the libraries are finalised, and from our turn on no call reaches the driver.

mod activity;

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};
use std::{process, thread};

use level_zero_sys::zel_loader_teardown_callback_t;

use self::activity::{Activity, Calls, Stage};
use crate::api::Api;

/// How long an exit waits for a call that may itself be waiting for the device. Such a call cannot be cancelled, and
/// the device may be waiting for a host task or an event that the exiting program will never finish.
const BLOCKED_CALL_LIMIT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

static ACTIVITY: LazyLock<Activity> = LazyLock::new(Activity::default);

thread_local! {
    /// Whether this thread is inside [`bounded`]. It must not wait for itself if a signal handler exits there.
    static IS_IN_BOUNDED: Cell<bool> = const { Cell::new(false) };
}

#[used]
#[cfg_attr(not(loom), unsafe(link_section = ".fini_array"))]
static CLOSE: zel_loader_teardown_callback_t = Some(close);

/// The process that started the driver, which a forked child is not.
static OWNER: AtomicU32 = AtomicU32::new(0);
static CALLS_BEFORE_PAUSE: OnceLock<fn()> = OnceLock::new();
static LAST_CALLS: OnceLock<fn()> = OnceLock::new();

/// To be called once the driver has started, so that its own exit handlers run after ours.
pub(crate) fn install_handlers(api: &Api) {
    OWNER.store(process::id(), SeqCst);
    let (mut unregister, mut index) = (None, 0);
    // SAFETY: both handlers are plain functions of a library that is never unloaded, and the outputs are locals.
    unsafe {
        libc::atexit(pause);
        // A loader that the program had before us is finalised before us. An old one does not tell.
        let _ = call!(api, zelRegisterTeardownCallback(CLOSE, &mut unregister, &mut index));
    }
}

/// Runs `calls` just before the driver becomes unusable. Only the first function given counts.
pub fn before_closing(calls: fn()) {
    LAST_CALLS.get_or_init(|| calls);
}

/// Runs `calls` when the process begins to exit, while our threads still run. Only the first function given counts.
pub fn before_pausing(calls: fn()) {
    CALLS_BEFORE_PAUSE.get_or_init(|| calls);
}

extern "C" fn pause() {
    if !is_closed() {
        CALLS_BEFORE_PAUSE.get().filter(|_| !is_forked()).inspect(|calls| calls());
        stop_threads();
        ACTIVITY.set(Stage::Paused);
    }
}

extern "C" fn close() {
    if !is_closed() {
        stop_threads();
        LAST_CALLS.get().filter(|_| !is_forked()).inspect(|calls| calls());
        ACTIVITY.set(Stage::Closed);
    }
}

fn is_forked() -> bool {
    OWNER.load(SeqCst) != process::id()
}

fn stop_threads() {
    crate::api::divert_calls();
    ACTIVITY.set(Stage::Pausing);
    let (start, own) = (Instant::now(), u64::from(IS_IN_BOUNDED.get()));
    let must_wait = || {
        ACTIVITY.count(Calls::Bounded) > own
            || (ACTIVITY.count(Calls::MayBlock) > 0 && start.elapsed() < BLOCKED_CALL_LIMIT)
    };
    // A forked child has its parent's counts, and none of its threads.
    while !is_forked() && must_wait() {
        thread::sleep(POLL_INTERVAL);
    }
}

/// Lets paused threads go on. A thread that waits for one without calling the driver has to do this.
pub fn resume() {
    ACTIVITY.resume();
}

/// Whether every driver call now fails.
pub fn is_closed() -> bool {
    ACTIVITY.is_closed()
}

/// Runs driver calls of one of our own threads, which holds no lock. They may wait for the device, as an append or a
/// free can, so an exit waits for them only for a limited time.
pub fn background<R>(calls: impl FnOnce() -> R) -> R {
    let _inside = Inside::enter(Calls::MayBlock);
    calls()
}

/// As [`background`], for calls that never wait for the device. An exit waits for them however long they take.
pub fn bounded<R>(calls: impl FnOnce() -> R) -> R {
    let _inside = Inside::enter(Calls::Bounded);
    calls()
}

/// Counts the thread as inside the driver, until it returns or panics.
struct Inside(Calls);

impl Inside {
    fn enter(calls: Calls) -> Self {
        while !ACTIVITY.try_enter(calls) {
            thread::sleep(POLL_INTERVAL);
        }
        IS_IN_BOUNDED.set(matches!(calls, Calls::Bounded));
        Self(calls)
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        IS_IN_BOUNDED.set(false);
        ACTIVITY.leave(self.0);
    }
}
