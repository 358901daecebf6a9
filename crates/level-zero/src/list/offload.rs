//! Giving up copy offload where it can deadlock Intel's driver.
//!
//! On a discrete device with one copy engine, the driver takes that engine's lock inside the lock of shared memory, to
//! migrate some. An offloaded copy or fill takes the two the other way round, even if it is on device memory, once its list
//! has had a kernel with indirect access. No call tells which kernels those are. A page fault starts a migration on a
//! thread that is in no call of ours, so no lock of ours could keep the two apart.
//!
//! A separate list for copies would not do either. Each submission takes a third lock inside its engine's, and a kernel's
//! submission holds that one while it migrates. Programs with no shared memory are safe.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use level_zero_sys::*;

use crate::{Device, Event, ImmediateOptions, List, Result};

static HAS_SHARED_MEMORY: AtomicBool = AtomicBool::new(false);

/// From now on, new lists do without the offload that could deadlock.
pub fn expect_shared_memory() {
    HAS_SHARED_MEMORY.store(true, SeqCst);
}

/// Whether the process has ever allocated shared memory through us.
pub fn has_shared_memory() -> bool {
    HAS_SHARED_MEMORY.load(SeqCst)
}

/// A list that was replaced. It is kept because the events that it signalled read its counter.
pub(super) struct Replaced {
    list: List,
    _end: Event,
    is_idle: bool,
}

impl Replaced {
    /// Has the driver print the output of its kernels, which have run.
    #[cold]
    pub(super) fn print_output(&mut self) -> Result<()> {
        self.is_idle = self.is_idle || self.list.is_idle()?;
        Ok(())
    }
}

impl Device {
    pub(super) fn offload_can_deadlock(&self) -> bool {
        let only_copies = self
            .groups
            .iter()
            .filter(|group| group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE == 0);
        HAS_SHARED_MEMORY.load(SeqCst)
            && !self.is_integrated()
            && only_copies.map(|group| group.numQueues).sum::<u32>() == 1
    }
}

impl List {
    /// Whether it offloads copies, and no longer should.
    #[inline]
    pub fn offloads_unsafely(&self) -> bool {
        HAS_SHARED_MEMORY.load(SeqCst) && self.offloading.is_some() && self.device.offload_can_deadlock()
    }

    /// Continues in a new native list without offload, which first waits for the commands appended so far.
    #[cold]
    pub fn stop_offloading(&mut self) -> Result<()> {
        let Some(options) = self.offloading else { return Ok(()) };
        let options = ImmediateOptions { copy_offload: false, ..options };
        let (mut list, end) =
            (Self::immediate(&self.context, self.device, options)?, Event::between_devices(&self.context)?);
        let is_idle = self.is_idle()?;
        if !is_idle {
            self.append_signal(&end)?;
            if let Err(error) = list.append_wait(&end) {
                self.replaced.push(Replaced { list, _end: end, is_idle: true });
                return Err(error);
            }
        }
        std::mem::swap(&mut self.raw, &mut list.raw);
        self.offloading = None;
        self.replaced.push(Replaced { list, _end: end, is_idle });
        Ok(())
    }
}
