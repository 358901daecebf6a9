//! When Intel's driver moves shared memory to a discrete GPU.
//!
//! The driver does it inside the call that submits work. It copies an allocation first and protects its pages
//! afterwards, so what another thread writes in between is lost. A program knows that of its own calls. It
//! cannot know when a thread of the adapter's submits, so such a thread must never cause a migration.
//!
//! Kernels here run on the program's own pages, and the device cannot see the host touch them. It therefore
//! takes every shared allocation to be back on the host at each submission, as it may be.

use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use level_zero_sys::*;

use super::command::Command;
use super::memory::{self, Allocation};
use crate::config::CONFIG;
use crate::counters;
use crate::referee::Rule;

/// Counts what a submission migrates. `indirect` holds the flags of the lists that are submitted.
pub fn migrate(commands: &[Arc<Command>], indirect: ze_kernel_indirect_access_flags_t) {
    if !CONFIG.profile.migrates || CONFIG.noop {
        return;
    }
    let shared = memory::SHARED.read();
    if shared.is_empty() {
        return;
    }
    let moved = if indirect & ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED != 0 {
        shared.len()
    } else {
        let named: Vec<_> =
            commands.iter().flat_map(|command| command.allocations()).map(|it| it.id).collect();
        let moves = |it: &&Arc<Allocation>| it.resident.load(Relaxed) != 0 || named.contains(&it.id);
        shared.values().filter(moves).count()
    };
    counters::MIGRATIONS.add(moved as u64);
    if moved != 0
        && let Some(thread) = adapters_thread()
    {
        Rule::MigrationThread.report(format_args!(
            "the thread {thread} migrates shared memory, which loses what the program writes to it meanwhile"
        ));
    }
}

/// The calling thread's name, if the adapter started it.
fn adapters_thread() -> Option<String> {
    let mut name = [0u8; 16];
    // SAFETY: a thread's name takes at most 16 bytes with its terminator, and the other calls cannot fail.
    let is_main = unsafe {
        libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
        libc::gettid() == libc::getpid()
    };
    let name = CStr::from_bytes_until_nul(&name).ok()?.to_str().ok()?;
    // The main thread is named after the program, and this driver's threads run the program's host functions.
    (name.starts_with("zeal-") && !name.starts_with("zeal-cpu") && !is_main).then(|| name.to_owned())
}
