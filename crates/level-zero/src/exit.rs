//! Keeps our threads, and releases that come very late, out of a driver that is being torn down.
//!
//! A process exits in two stages. First come the static destructors, those of the driver and its layers
//! among them, and our threads *pause*. A later destructor may still wait for their work, so any driver call
//! lets them go on. Then the libraries are finalised, and from our turn on no call reaches the driver.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};
use std::{process, thread};

use level_zero_sys::zel_loader_teardown_callback_t;

use crate::api::Api;

/// How long an exit waits for a thread that is stuck in the driver, or that a fork left behind.
const PATIENCE: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(1);

const RUNNING: u8 = 0;
const PAUSING: u8 = 1;
const PAUSED: u8 = 2;
const CLOSED: u8 = 3;

static STAGE: AtomicU8 = AtomicU8::new(RUNNING);
/// Threads that are inside [`background`].
static BUSY: AtomicUsize = AtomicUsize::new(0);

#[used]
#[unsafe(link_section = ".fini_array")]
static CLOSE: zel_loader_teardown_callback_t = Some(close);

/// The process that started the driver, which a forked child is not.
static OWNER: AtomicU32 = AtomicU32::new(0);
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

/// Has `calls` made just before the driver is out of reach. Only the first function given counts.
pub fn before_closing(calls: fn()) {
    LAST_CALLS.get_or_init(|| calls);
}

extern "C" fn pause() {
    if !is_closed() {
        stop_threads();
        STAGE.store(PAUSED, SeqCst);
    }
}

extern "C" fn close() {
    if !is_closed() {
        stop_threads();
        LAST_CALLS.get().filter(|_| OWNER.load(SeqCst) == process::id()).inspect(|calls| calls());
        STAGE.store(CLOSED, SeqCst);
    }
}

fn stop_threads() {
    crate::api::divert_calls();
    STAGE.store(PAUSING, SeqCst);
    let start = Instant::now();
    while BUSY.load(SeqCst) > 0 && start.elapsed() < PATIENCE {
        thread::sleep(PAUSE);
    }
}

/// Lets paused threads go on. A thread that waits for one without calling the driver has to do this.
pub fn resume() {
    let _ = STAGE.compare_exchange(PAUSED, RUNNING, SeqCst, SeqCst);
}

/// Whether every driver call now fails.
pub fn is_closed() -> bool {
    STAGE.load(SeqCst) == CLOSED
}

/// Runs driver calls of one of our own threads, which holds no lock.
pub fn background<R>(calls: impl FnOnce() -> R) -> R {
    loop {
        BUSY.fetch_add(1, SeqCst);
        if !matches!(STAGE.load(SeqCst), PAUSING | PAUSED) {
            let result = calls();
            BUSY.fetch_sub(1, SeqCst);
            return result;
        }
        BUSY.fetch_sub(1, SeqCst);
        thread::sleep(PAUSE);
    }
}
