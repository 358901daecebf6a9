//! Waits for and signals of external semaphores, which only immediate lists take.

use std::collections::VecDeque;
use std::ptr;

use level_zero_sys::*;

use super::List;
use super::other_device::wait_and_reset;
use crate::descriptor::Descriptor;
use crate::{Event, Result, Semaphore};

#[derive(Default)]
pub(super) struct SemaphoreWaits {
    /// Lets a wait follow the commands before it.
    drain: Option<Event>,
    /// The import that each wait was given, oldest first, with an event that is signalled behind that wait.
    imports: VecDeque<(Event, Semaphore)>,
}

impl List {
    fn semaphore_waits(&mut self) -> &mut SemaphoreWaits {
        self.semaphore_waits.get_or_insert_default()
    }

    pub fn append_semaphore_wait(&mut self, semaphore: &Semaphore, value: u64) -> Result<()> {
        // Intel's driver lets only the first wait on an import wait. Later ones pass at once.
        let import = semaphore.import_again()?;
        let passed = self.end_passed_waits()?.map_or_else(|| Event::between_devices(&self.context), Ok)?;
        // From 26.01, the driver advances the list's counter for this wait while the command before it may still
        // run. The next command would overlap that one, which would then set the counter back.
        self.append_drain()?;
        let mut wait = ze_external_semaphore_wait_params_ext_t { value, ..Descriptor::new() };
        let (list, mut raw, none) = (self.raw(), import.raw(), ptr::null_mut());
        // SAFETY: both arrays are locals of one item, and `&mut` keeps other calls off the list.
        unsafe {
            call!(
                self.api,
                zeCommandListAppendWaitExternalSemaphoreExt(
                    list,
                    1,
                    &mut raw,
                    &mut wait,
                    none,
                    0,
                    none.cast()
                )
            )
        }?;
        let appended = self.append_signal(&passed);
        self.semaphore_waits().imports.push_back((passed, import));
        appended
    }

    /// Releases the imports of the waits that have passed, and gives the event of one for use again.
    fn end_passed_waits(&mut self) -> Result<Option<Event>> {
        let (imports, mut spare) = (&mut self.semaphore_waits().imports, None);
        while let Some((passed, _)) = imports.front()
            && passed.is_signalled()?
        {
            spare = imports.pop_front().map(|(event, _)| event);
        }
        spare.map(|event| event.reset().map(|()| event)).transpose()
    }

    /// Keeps the engine from going on until the list's commands so far have run.
    fn append_drain(&mut self) -> Result<()> {
        let event =
            self.semaphore_waits().drain.take().map_or_else(|| Event::between_devices(&self.context), Ok)?;
        let appended = self.append_signal(&event).and_then(|()| wait_and_reset(self, &event));
        self.semaphore_waits().drain = Some(event);
        appended
    }

    pub fn append_semaphore_signal(&mut self, semaphore: &Semaphore, value: u64) -> Result<()> {
        let mut signal = ze_external_semaphore_signal_params_ext_t { value, ..Descriptor::new() };
        let (list, mut raw, none) = (self.raw(), semaphore.raw(), ptr::null_mut());
        // SAFETY: both arrays are locals of one item, and `&mut` keeps other calls off the list.
        unsafe {
            call!(
                self.api,
                zeCommandListAppendSignalExternalSemaphoreExt(
                    list,
                    1,
                    &mut raw,
                    &mut signal,
                    none,
                    0,
                    none.cast()
                )
            )
        }
    }
}
