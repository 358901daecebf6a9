//! The driver calls that append each command but a launch.

use std::ptr;

use level_zero_sys::*;

use super::List;
use crate::{Address, Command, Event, EventRef, ImageCopy, Operation, Ownership, Region, Result};

/// What a command waits for, and what it signals.
#[derive(Clone, Copy, Default)]
pub struct Sync<'a> {
    pub waits: &'a [EventRef<'a>],
    pub signal: Option<EventRef<'a>>,
}

impl Sync<'_> {
    /// The three arguments that end most appends.
    #[inline(always)]
    pub(super) fn raw(self) -> (ze_event_handle_t, u32, *mut ze_event_handle_t) {
        let waits =
            if self.waits.is_empty() { ptr::null_mut() } else { self.waits.as_ptr().cast_mut().cast() };
        (self.signal.map_or(ptr::null_mut(), |event| event.0), self.waits.len() as u32, waits)
    }
}

fn may_be_offloaded(operation: &Operation) -> bool {
    use Operation::{Copy, CopyRegion, Fill, Image};
    matches!(operation, Copy { .. } | CopyRegion { .. } | Fill { .. } | Image(_))
}

impl List {
    #[inline(always)]
    pub fn append(&mut self, command: Command<'_>, sync: Sync<'_>) -> Result<()> {
        match command {
            Command::Launch(launch) => self.append_launch(launch, sync),
            Command::Operation(Operation::Barrier) => self.append_barrier(sync),
            Command::Operation(operation) if self.offloads_unsafely() && may_be_offloaded(operation) => {
                self.append_without_offload(operation, sync)
            }
            Command::Operation(&Operation::Copy { to, from, size }) => self.append_copy(to, from, size, sync),
            Command::Operation(Operation::Fill { to, pattern, size }) => {
                self.append_fill(*to, pattern, *size, sync)
            }
            Command::Operation(Operation::Execute(recorded)) => self.append_list(recorded, sync),
            Command::Operation(operation) => self.append_operation(operation, sync.waits, sync.signal),
        }
    }

    #[inline(always)]
    fn append_barrier(&mut self, sync: Sync<'_>) -> Result<()> {
        let (signal, count, waits) = sync.raw();
        // SAFETY: `&mut` keeps other calls off the list, and `sync` borrows its events.
        unsafe {
            match sync.signal {
                Some(_) => call!(self.api, zeCommandListAppendBarrier(self.raw(), signal, count, waits)),
                None if count > 0 => {
                    call!(self.api, zeCommandListAppendWaitOnEvents(self.raw(), count, waits))
                }
                None => Ok(()),
            }
        }
    }

    #[inline(always)]
    fn append_copy(&mut self, to: Address, from: Address, size: usize, sync: Sync<'_>) -> Result<()> {
        let ((signal, count, waits), to, from) = (sync.raw(), to.pointer(), from.pointer());
        // SAFETY: `sync` borrows its events, and the context's contract covers both ranges.
        unsafe {
            call!(self.api, zeCommandListAppendMemoryCopy(self.raw(), to, from, size, signal, count, waits))
        }
    }

    #[inline(always)]
    fn append_fill(&mut self, to: Address, pattern: &[u8], size: usize, sync: Sync<'_>) -> Result<()> {
        let ((signal, count, waits), list, to) = (sync.raw(), self.raw(), to.pointer());
        let (bytes, length) = (pattern.as_ptr().cast(), pattern.len());
        // SAFETY: as for a copy.
        unsafe {
            call!(
                self.api,
                zeCommandListAppendMemoryFill(list, to, bytes, length, size, signal, count, waits)
            )
        }
    }

    #[inline(always)]
    fn append_list(&mut self, recorded: &List, sync: Sync<'_>) -> Result<()> {
        self.check_computes()?;
        assert!(recorded.is_closed, "only a closed regular list can be executed");
        let ((signal, count, waits), list, mut lists) = (sync.raw(), self.raw(), recorded.raw());
        // SAFETY: as for a copy.
        unsafe {
            call!(
                self.api,
                zeCommandListImmediateAppendCommandListsExp(list, 1, &mut lists, signal, count, waits)
            )
        }
    }

    #[inline(never)]
    fn append_operation(
        &mut self,
        operation: &Operation,
        waits: &[EventRef<'_>],
        signal: Option<EventRef<'_>>,
    ) -> Result<()> {
        let sync = Sync { waits, signal };
        let (api, list) = (self.api, self.raw());
        let (signal, count, waits) = sync.raw();
        // SAFETY: `&mut` keeps other calls off the list, `sync` borrows its events, and the context's
        // contract covers the memory.
        unsafe {
            match *operation {
                Operation::Barrier => self.append_barrier(sync),
                Operation::Copy { to, from, size } => self.append_copy(to, from, size, sync),
                Operation::CopyRegion { to, from, extent: [width, height, depth] } => {
                    let region = ze_copy_region_t { width, height, depth, ..Default::default() };
                    call!(
                        api,
                        zeCommandListAppendMemoryCopyRegion(
                            list,
                            to.start.pointer(),
                            &region,
                            to.row_pitch,
                            to.slice_pitch,
                            from.start.pointer(),
                            &region,
                            from.row_pitch,
                            from.slice_pitch,
                            signal,
                            count,
                            waits,
                        )
                    )
                }
                Operation::Fill { to, ref pattern, size } => self.append_fill(to, pattern, size, sync),
                Operation::Prefetch { start, size } => self.append_between(sync, |_| {
                    call!(api, zeCommandListAppendMemoryPrefetch(list, start.pointer(), size))
                }),
                Operation::Advise { start, size, advice } => {
                    let device = self.device.raw();
                    self.append_between(sync, |_| {
                        call!(api, zeCommandListAppendMemAdvise(list, device, start.pointer(), size, advice))
                    })
                }
                Operation::Image(ref copy) if self.cannot_copy(copy) => {
                    self.append_without_offload(operation, sync)
                }
                Operation::Image(ref copy) => self.append_image_copy(copy, sync),
                Operation::Late(ref append) => self.append_between(sync, &**append),
                Operation::Execute(ref recorded) => self.append_list(recorded, sync),
            }
        }
    }

    /// Puts a native command that takes no events between its waits and its signal.
    fn append_between(&mut self, sync: Sync<'_>, append: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.append_barrier(Sync { signal: None, ..sync })?;
        append(self)?;
        self.append_barrier(Sync { waits: &[], ..sync })
    }

    /// For a list that cannot be replaced by one without offload, or need not be.
    #[cold]
    #[inline(never)]
    fn append_without_offload(&mut self, operation: &Operation, sync: Sync<'_>) -> Result<()> {
        self.append_between(sync, |list| list.append_on(list.device, operation))
    }

    /// Intel's driver may give an image's copy to a copy engine, and then fails it if the image has three channels.
    /// A list of somebody else's may offload its copies too.
    fn cannot_copy(&self, copy: &ImageCopy) -> bool {
        let has_three_channels = match copy {
            ImageCopy::Read { from: part, .. } | ImageCopy::Write { to: part, .. } => {
                part.image.has_three_channels
            }
            ImageCopy::Between { to, from } => to.image.has_three_channels || from.image.has_three_channels,
        };
        has_three_channels && (self.offloading.is_some() || self.ownership == Ownership::Borrowed)
    }

    fn append_image_copy(&mut self, copy: &ImageCopy, sync: Sync<'_>) -> Result<()> {
        let (signal, count, waits) = sync.raw();
        macro_rules! append {
            ($function:ident($($argument:expr),*)) => {
                // SAFETY: `&mut` keeps other calls off the list, `copy` holds its images, `sync` borrows
                // its events, and the context's contract covers the memory.
                unsafe { call!(self.api, $function(self.raw(), $($argument,)* signal, count, waits)) }
            };
        }
        match copy {
            ImageCopy::Read { to: Region { start, row_pitch: 0, slice_pitch: 0 }, from } => {
                append!(zeCommandListAppendImageCopyToMemory(start.pointer(), from.image.raw(), &from.region))
            }
            ImageCopy::Read { to, from } => append!(zeCommandListAppendImageCopyToMemoryExt(
                to.start.pointer(),
                from.image.raw(),
                &from.region,
                to.row_pitch,
                to.slice_pitch
            )),
            ImageCopy::Write { to, from: Region { start, row_pitch: 0, slice_pitch: 0 } } => {
                append!(zeCommandListAppendImageCopyFromMemory(to.image.raw(), start.pointer(), &to.region))
            }
            ImageCopy::Write { to, from } => append!(zeCommandListAppendImageCopyFromMemoryExt(
                to.image.raw(),
                from.start.pointer(),
                &to.region,
                from.row_pitch,
                from.slice_pitch
            )),
            ImageCopy::Between { to, from } => append!(zeCommandListAppendImageCopyRegion(
                to.image.raw(),
                from.image.raw(),
                &to.region,
                &from.region
            )),
        }
    }

    pub fn append_signal(&mut self, event: &Event) -> Result<()> {
        self.append(Command::BARRIER, Sync { waits: &[], signal: Some(event.borrow()) })
    }

    /// Has to follow a fill or a copy that signals the pool event `signal`, on an in-order list.
    ///
    /// On a GPU that needs cache flushes, Intel's driver may not advance the list's counter for such a command. The list
    /// then seems idle at once, and its next command seems complete when this one is. A barrier that has a wait puts the
    /// counter right.
    pub fn recount_after(&mut self, signal: &Event) -> Result<()> {
        if self.device.needs_cache_flush() { self.append_wait(signal) } else { Ok(()) }
    }

    pub fn append_wait(&mut self, event: &Event) -> Result<()> {
        self.append(Command::BARRIER, Sync { waits: &[event.borrow()], signal: None })
    }

    /// Has the device reset a pool event.
    pub fn append_reset(&mut self, event: &Event) -> Result<()> {
        // SAFETY: both are alive, and `&mut` keeps other calls off the list.
        unsafe { call!(self.api, zeCommandListAppendEventReset(self.raw(), event.raw())) }
    }

    /// Makes later commands wait for all earlier ones, on a list that is not in order.
    pub fn append_full_barrier(&mut self) -> Result<()> {
        // SAFETY: the list is alive, and `&mut` keeps other calls out.
        unsafe {
            call!(self.api, zeCommandListAppendBarrier(self.raw(), ptr::null_mut(), 0, ptr::null_mut()))
        }
    }
}
