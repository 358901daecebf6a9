//! The functions through which a test steers and observes the device.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::Ordering::Relaxed;

use crate::counters::{self, Counter, Work};
use crate::faults::{self, Fault};
use crate::ffi::{Kind, LIVE};
use crate::function::Function;
use crate::object::device::{self, Device};
use crate::object::{host_cache, memory};
use crate::{referee, schedule};

const UNKNOWN: u64 = u64::MAX;

/// # Safety
/// `name` is null or a C string that outlives the result.
unsafe fn text<'a>(name: *const c_char) -> Option<&'a str> {
    // SAFETY: by this function's contract.
    (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_str().unwrap_or_default())
}

/// While the device is held, no command starts.
#[unsafe(no_mangle)]
extern "C" fn zeal_cpu_hold(held: c_int) {
    schedule::hold(held != 0);
}

/// The calls so far of one function, or of all if `function` is null.
#[unsafe(no_mangle)]
unsafe extern "C" fn zeal_cpu_calls(function: *const c_char) -> u64 {
    // SAFETY: the caller passes null or a C string.
    match unsafe { text(function) } {
        None => counters::CALLS.iter().map(Counter::get).sum(),
        Some(name) => Function::named(name).map_or(UNKNOWN, |known| counters::CALLS[known as usize].get()),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn zeal_cpu_counter(name: *const c_char) -> u64 {
    // SAFETY: the caller passes null or a C string.
    unsafe { text(name) }.and_then(counter).unwrap_or(UNKNOWN)
}

fn counter(name: &str) -> Option<u64> {
    let root =
        |index: &str| -> Option<&Device> { device::ROOTS.get(index.parse::<usize>().ok()?).map(|d| &**d) };
    Some(match name.split_once(':') {
        Some(("violation", rule)) => referee::count(rule)?,
        Some(("live", "allocation")) => memory::live_allocations(),
        Some(("live", kind)) => LIVE[Kind::named(kind)? as usize].load(Relaxed),
        Some(("residency", index)) => root(index)?.card.residency_calls.load(Relaxed),
        Some(("peer_bytes", index)) => memory::peer_bytes(root(index)?.card.index),
        Some(_) => return None,
        None => match name {
            "kernels" => Work::Kernel.counter().get(),
            "copies" => Work::Copy.counter().get(),
            "fills" => Work::Fill.counter().get(),
            "wait_events" => counters::WAIT_EVENTS.get(),
            "staged_copies" => counters::STAGED_COPIES.get(),
            "migrations" => counters::MIGRATIONS.get(),
            "flushes" => counters::FLUSHES.get(),
            "unflushed_bytes" => host_cache::hidden_bytes(),
            "blocked_queries" => counters::BLOCKED_QUERIES.get(),
            "unprinted" => counters::UNPRINTED.load(Relaxed),
            "pending" => schedule::pending(),
            "violations" => referee::total(),
            "init_flags" => counters::INIT_FLAGS.load(Relaxed).into(),
            "last_launch_indirect_flags" => counters::LAST_INDIRECT_FLAGS.load(Relaxed).into(),
            "live_bytes" => memory::live_bytes(),
            "stalled" => faults::is_stalled().into(),
            "fault_pending" => faults::is_pending().into(),
            _ => return None,
        },
    })
}

/// Makes the `nth` call from now return `error`. 0 for either disarms.
#[unsafe(no_mangle)]
unsafe extern "C" fn zeal_cpu_fail(function: *const c_char, nth: u64, error: u32) {
    // SAFETY: the caller passes null or a C string.
    let name = unsafe { text(function) };
    let function = name.and_then(Function::named);
    if let (Some(name), None) = (name, function) {
        return crate::say(format_args!("zeal_cpu_fail: there is no function {name:?}"));
    }
    faults::arm((nth != 0 && error != 0).then_some(Fault { function, nth, error }));
}

/// Stalls the next call of `function` on its caller's thread. Null lets it go on.
#[unsafe(no_mangle)]
unsafe extern "C" fn zeal_cpu_stall(function: *const c_char) {
    // SAFETY: the caller passes null or a C string.
    faults::stall(unsafe { text(function) }.and_then(Function::named));
}
