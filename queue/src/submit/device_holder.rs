//! The one holder of each device.
//!
//! The lanes of a device can share a hardware ring, whatever their context. So all their commands pass through one holder,
//! and a command that does not join its segment sends that first. Commands thus reach the device in the order of the calls.

use std::sync::{Arc, OnceLock};

use event_pool::Provider;
use level_zero::{Device, Result};
use threading::{Mutex, rank};

use super::alarm::{Alarm, Overdue};
use super::holder::Holder;
use super::immediate::context_id;
use super::resources::Resources;
use crate::observer::Observer;

/// It lives as long as the process, as its device does.
pub(super) struct DeviceHolder {
    device: &'static Device,
    pub holder: Mutex<Holder, rank::Holder>,
    pub resources: Arc<Resources>,
    next: OnceLock<&'static DeviceHolder>,
}

/// A linked list, so that it can be walked with no lock.
static FIRST: OnceLock<&'static DeviceHolder> = OnceLock::new();

fn all() -> impl Iterator<Item = &'static DeviceHolder> {
    std::iter::successors(FIRST.get().copied(), |one| one.next.get().copied())
}

impl DeviceHolder {
    /// `bound` and `observer` count only in the first call for a device.
    pub fn of(device: &'static Device, bound: u64, observer: Option<&'static dyn Observer>) -> &'static Self {
        let mut link = &FIRST;
        loop {
            let one = *link.get_or_init(|| Self::new(device, bound, observer));
            if one.device == device {
                return one;
            }
            link = &one.next;
        }
    }

    fn new(device: &'static Device, bound: u64, observer: Option<&'static dyn Observer>) -> &'static Self {
        let (alarm, resources) = (Alarm::new(), Arc::new(Resources::new(device)));
        let holder = Mutex::new(Holder::new(&resources, Some((alarm.clone(), bound)), observer));
        let one = Box::leak(Box::new(Self { device, holder, resources, next: OnceLock::new() }));
        alarm.set_target(one);
        one
    }
}

impl Overdue for DeviceHolder {
    fn send(&self, now: u64) {
        self.holder.lock().send_overdue(now);
    }

    fn try_send(&self) -> bool {
        self.holder.try_lock().map(|mut holder| holder.send_overdue(u64::MAX)).is_some()
    }
}

/// Sends what could otherwise migrate new shared memory. To be called when that has been
/// [counted](level_zero::SharedMemory::count), and before the program has it.
pub(crate) fn prepare_for_shared_memory() -> Result<()> {
    let mut migrating = all().filter(|one| one.device.capabilities.migrates_shared_memory);
    migrating.try_for_each(|one| one.holder.lock().send_all())
}

/// Destroys the recorded lists of a context whose lanes are all closed.
pub(crate) fn forget_context(provider: &Arc<Provider>) {
    for one in all() {
        one.holder.lock().budgets.remove(context_id(provider));
        let retired = one.resources.executor.lock().retire(provider);
        drop(retired);
    }
}
