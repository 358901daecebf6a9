//! Appending to the immediate list, in which every way of submitting ends.

use std::sync::Arc;

use event_pool::{Event, Provider};
use level_zero::sys::ze_command_list_handle_t;
use level_zero::{Command, List, Result};

use super::{Entry, Submit, Waits};

pub(crate) struct Direct {
    pub list: List,
    /// An adopted list may not be in order, so each of its commands is put behind a barrier.
    adopted: bool,
    exported: bool,
    /// A complete event, for the copies that need any wait. It is after the list, so that it is destroyed after it.
    complete_event: Option<Event>,
    provider: Arc<Provider>,
}

impl Direct {
    pub fn new(list: List, adopted: bool, provider: &Arc<Provider>) -> Self {
        Self { list, adopted, exported: false, complete_event: None, provider: provider.clone() }
    }

    #[inline(always)]
    pub fn append(&mut self, entry: &Entry<'_>) -> Result<()> {
        if entry.waits.needs_any {
            self.append_with_any_wait(&Entry { ..*entry })
        } else {
            self.append_as_given(entry)
        }
    }

    #[inline(never)]
    fn append_with_any_wait(&mut self, entry: &Entry<'_>) -> Result<()> {
        let event = match &self.complete_event {
            Some(event) => event.clone(),
            None => {
                let native = self.provider.native(false)?;
                native.signal()?;
                self.complete_event.insert(self.provider.foreign(native)).clone()
            }
        };
        self.append_as_given(&Entry { waits: Waits { events: &[&event], needs_any: false }, ..*entry })
    }

    #[inline(always)]
    fn append_as_given(&mut self, entry: &Entry<'_>) -> Result<()> {
        if self.adopted {
            self.list.append_full_barrier()?;
        }
        if matches!(entry.command, Command::Operation(_)) && !entry.command.is_barrier() {
            self.make_offload_safe()?;
        }
        match entry.flag {
            Some(flag) => flag.during(
                #[inline(always)]
                || entry.append_to(&mut self.list),
            ),
            None => entry.append_to(&mut self.list),
        }
    }

    /// Gives up copy offload once it is [not safe](List::offloads_unsafely), unless the list is known outside.
    #[inline(always)]
    pub fn make_offload_safe(&mut self) -> Result<()> {
        if self.list.offloads_unsafely() && !self.exported { self.list.stop_offloading() } else { Ok(()) }
    }

    pub fn export(&mut self) -> Result<ze_command_list_handle_t> {
        self.make_offload_safe()?;
        self.exported = true;
        Ok(self.list.raw())
    }
}

impl Submit for Direct {
    #[inline(always)]
    fn append(&mut self, entry: &Entry<'_>) -> Result<()> {
        Direct::append(self, entry)
    }

    fn with_direct(&mut self, work: &mut dyn FnMut(&mut Direct) -> Result<()>) -> Result<()> {
        work(self)
    }

    fn bypass(&mut self, _point: u64, _is_barrier: bool) -> Option<&mut Direct> {
        Some(self)
    }

    fn note_idle(&mut self, _routine: bool) -> Result<()> {
        Ok(())
    }
}
