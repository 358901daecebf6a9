//! Appending to the immediate list, where every command ends.

use std::sync::Arc;

use event_pool::{Event, Provider};
use level_zero::sys::ze_command_list_handle_t;
use level_zero::{Command, List, Result};

use smallvec::SmallVec;

use super::entry::{Entry, WaitList, Waits};
use crate::retained::RetainedEvents;

pub(crate) struct Direct {
    pub list: List,
    /// An adopted list may not be in order, so each of its commands is put behind a barrier.
    adopted: bool,
    exported: bool,
    /// A complete event, for the copies that need any wait. It is after the list, so that it is destroyed after it.
    complete_event: Option<Event>,
    retained: Arc<RetainedEvents>,
    provider: Arc<Provider>,
}

impl Direct {
    pub fn new(list: List, adopted: bool, retained: &Arc<RetainedEvents>, provider: &Arc<Provider>) -> Self {
        Self {
            list,
            adopted,
            exported: false,
            complete_event: None,
            retained: retained.clone(),
            provider: provider.clone(),
        }
    }

    #[inline(always)]
    pub fn append(&mut self, entry: &Entry<'_>) -> Result<()> {
        if entry.waits.needs_any || entry.waits.events.iter().any(|event| event.has_stand_in()) {
            self.append_with_other_waits(&Entry { ..*entry })
        } else {
            self.append_as_given(entry)
        }
    }

    #[inline(never)]
    fn append_with_other_waits(&mut self, entry: &Entry<'_>) -> Result<()> {
        let mut events = self.resolve(entry.waits.events.iter().copied(), entry.point);
        if events.is_empty() {
            events.push(match &self.complete_event {
                Some(event) => event.clone(),
                None => self.complete_event.insert(self.provider.signalled()?).clone(),
            });
        }
        let events: WaitList<'_> = events.iter().collect();
        self.append_as_given(&Entry { waits: Waits::on(&events), ..*entry })
    }

    /// The events that the command at `point` has to be given in place of `waits`. It keeps the lists that signal them from
    /// running again until that command has run.
    pub fn resolve<'a>(&self, waits: impl Iterator<Item = &'a Event>, point: u64) -> SmallVec<[Event; 4]> {
        let retain = |event: &Event| {
            if event.must_be_held_by_waiters() {
                self.retained.add(point, event);
            }
        };
        waits.map(|event| event.stand_in().inspect(retain).unwrap_or_else(|| event.clone())).collect()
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
