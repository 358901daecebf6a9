//! Runs a frozen GPU on the host's own threads, so that it has finished each submission before the driver returns.
//!
//! That is a GPU that keeps up with any host, however the threads are scheduled and however much valgrind slows
//! them. A benchmark then measures the host's work and no waiting.
//!
//! Intel's driver submits by changing a word that an engine waits on, or by an `ioctl`. It holds a mutex while it
//! does so. The GPU catches up when that mutex is released, and also whenever the driver polls in a wait.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::card::Card;
use crate::{clock, fault};

static IS_ON: AtomicBool = AtomicBool::new(false);
static HAS_SEEN_IOCTL: AtomicBool = AtomicBool::new(false);
/// The words that engines wait on, up to the first null. The driver keeps a ring on only a few engines.
static DOORBELLS: [Doorbell; 16] =
    [const { Doorbell { word: AtomicPtr::new(null_mut()), seen: AtomicU32::new(0) } }; 16];

thread_local!(static TIME_AS_GPU: Cell<Duration> = const { Cell::new(Duration::ZERO) });

struct Doorbell {
    word: AtomicPtr<AtomicU32>,
    /// Its value when the GPU last caught up.
    seen: AtomicU32,
}

/// Freezes the GPU's own thread and has the host's threads do its work, or undoes that. Kernels must take no time.
#[unsafe(no_mangle)]
pub extern "C" fn mock_xe_lockstep(on: c_int) {
    Card::hold(on != 0);
    if on != 0 {
        mock_xe_catch_up();
    }
    IS_ON.store(on != 0, Relaxed);
}

/// Has the calling thread do all that the GPU can do now. Callgrind leaves this function out by its name.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn mock_xe_catch_up() {
    let start = Instant::now();
    HAS_SEEN_IOCTL.store(false, Relaxed);
    let mut card = Card::lock();
    card.catch_up();
    let mut words = card.awaited_words();
    for doorbell in &DOORBELLS {
        let (word, seen) = words.next().map_or((null(), 0), |(word, seen)| (std::ptr::from_ref(word), seen));
        doorbell.seen.store(seen, Relaxed);
        doorbell.word.store(word.cast_mut(), Relaxed);
    }
    if words.next().is_some() {
        fault(format_args!("more than {} engines wait at once", DOORBELLS.len()));
    }
    TIME_AS_GPU.set(TIME_AS_GPU.get() + start.elapsed());
}

/// The nanoseconds that the calling thread has spent on the GPU's work.
#[unsafe(no_mangle)]
pub extern "C" fn mock_xe_time_as_gpu() -> u64 {
    TIME_AS_GPU.get().as_nanos() as u64
}

/// Any request may submit work, or unmap a word that an engine waited on.
pub fn note_ioctl() {
    HAS_SEEN_IOCTL.store(true, Relaxed);
}

/// Stands in for the C library's `pthread_mutex_unlock`.
///
/// # Safety
/// As for `pthread_mutex_unlock`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pthread_mutex_unlock(mutex: *mut libc::pthread_mutex_t) -> c_int {
    type Unlock = unsafe extern "C" fn(*mut libc::pthread_mutex_t) -> c_int;
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    if REAL.load(Relaxed).is_null() {
        // SAFETY: the name is a C string.
        REAL.store(unsafe { libc::dlsym(libc::RTLD_NEXT, c"pthread_mutex_unlock".as_ptr()) }, Relaxed);
    }
    keep_up();
    // SAFETY: the C library's function has this type, and the caller's request is passed on unchanged.
    unsafe { std::mem::transmute::<*mut c_void, Unlock>(REAL.load(Relaxed))(mutex) }
}

/// Stands in for the C library's `sched_yield`, which the driver calls between polls.
#[unsafe(no_mangle)]
pub extern "C" fn sched_yield() -> c_int {
    keep_up();
    // SAFETY: takes no argument.
    unsafe { libc::syscall(libc::SYS_sched_yield) as c_int }
}

/// Stands in for C++'s `std::chrono::system_clock::now`. A wait with no time limit calls only this, to see
/// when it should look for a hang.
#[unsafe(export_name = "_ZNSt6chrono3_V212system_clock3nowEv")]
pub extern "C" fn system_clock_now() -> i64 {
    keep_up();
    clock::read(libc::CLOCK_REALTIME) as i64
}

fn keep_up() {
    if IS_ON.load(Relaxed) && has_new_work() {
        mock_xe_catch_up();
    }
}

/// Takes no lock, because the driver releases a dozen mutexes in each launch.
fn has_new_work() -> bool {
    let has_rung = |doorbell: &Doorbell| {
        // SAFETY: a word stays mapped while an engine waits on it, and only an `ioctl` ends that.
        let word = unsafe { doorbell.word.load(Relaxed).as_ref() }?;
        Some(word.load(Relaxed) != doorbell.seen.load(Relaxed))
    };
    HAS_SEEN_IOCTL.load(Relaxed) || DOORBELLS.iter().map_while(has_rung).any(|has_rung| has_rung)
}
