//! Fails a chosen call with a chosen error, or stalls it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use level_zero_sys::*;
use parking_lot::{Condvar, Mutex};

use crate::Result;
use crate::function::Function;

pub struct Fault {
    /// Only calls of this function count; if there is none, all do but those that release something.
    pub function: Option<Function>,
    /// 1 for the next call.
    pub nth: u64,
    pub error: ze_result_t,
}

static FAULT: Mutex<Option<Fault>> = Mutex::new(None);
/// Whether there is a fault to come or the device is lost: all that a call looks at otherwise.
static ARMED: AtomicBool = AtomicBool::new(false);
static LOST: AtomicBool = AtomicBool::new(false);

/// The function whose next call is to stall, and whether a call has.
static STALL: Mutex<(Option<Function>, bool)> = Mutex::new((None, false));
static RESUMED: Condvar = Condvar::new();

/// Keeps the next call of `function` from going on until this is called again. It disarms any fault.
pub fn stall(function: Option<Function>) {
    arm(None);
    *STALL.lock() = (function, false);
    ARMED.store(function.is_some(), SeqCst);
    RESUMED.notify_all();
}

pub fn is_stalled() -> bool {
    STALL.lock().1
}

/// Replaces any earlier fault, and brings a lost device back.
pub fn arm(fault: Option<Fault>) {
    let mut slot = FAULT.lock();
    LOST.store(false, SeqCst);
    ARMED.store(fault.is_some(), SeqCst);
    *slot = fault;
}

pub fn is_pending() -> bool {
    FAULT.lock().is_some()
}

pub fn device_is_lost() -> bool {
    LOST.load(SeqCst)
}

/// Calls `on_loss` if this is the call that loses the device.
#[inline]
pub fn check(function: Function, on_loss: impl FnOnce()) -> Result {
    if ARMED.load(SeqCst) { count_down(function, on_loss) } else { Ok(()) }
}

#[cold]
#[inline(never)]
fn count_down(function: Function, on_loss: impl FnOnce()) -> Result {
    let mut stall = STALL.lock();
    if stall.0.take_if(|wanted| *wanted == function).is_some() {
        stall.1 = true;
        RESUMED.wait_while(&mut stall, |stall| stall.1);
    }
    drop(stall);
    if device_is_lost() {
        return if releases(function) { Ok(()) } else { Err(ZE_RESULT_ERROR_DEVICE_LOST) };
    }
    let mut slot = FAULT.lock();
    let due = slot.take_if(|fault| {
        fault.nth -= u64::from(fault.function.map_or(!releases(function), |only| only == function));
        fault.nth == 0
    });
    let Some(Fault { error, .. }) = due else { return Ok(()) };
    let lost = error == ZE_RESULT_ERROR_DEVICE_LOST;
    LOST.store(lost, SeqCst);
    ARMED.store(lost, SeqCst);
    drop(slot);
    if lost {
        on_loss();
    }
    Err(error)
}

/// A program must be able to clean up after its device is lost.
fn releases(function: Function) -> bool {
    ["Destroy", "Free", "Release", "Unmap", "CloseIpc", "PutIpc"]
        .iter()
        .any(|verb| function.name().contains(verb))
}
