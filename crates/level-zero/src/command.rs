//! The one description of a command, and the one function that appends it to a list.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use level_zero_sys::*;
use smallvec::SmallVec;

use crate::{EventRef, ImageCopy, Launch, List, OwnedLaunch, Result};

/// Memory that a command may touch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(usize);

impl Address {
    /// # Safety
    /// Every range that a command names through the result stays valid until that command has run.
    #[inline]
    pub unsafe fn new(pointer: *const c_void) -> Self {
        Self(pointer.expose_provenance())
    }

    #[inline]
    #[must_use]
    pub fn offset(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    /// How far it lies after `start`.
    #[inline]
    pub fn distance_from(self, start: Self) -> usize {
        self.0.wrapping_sub(start.0)
    }

    /// `alignment` is a power of two.
    #[inline]
    pub fn is_aligned(self, alignment: usize) -> bool {
        self.0 & (alignment - 1) == 0
    }

    #[inline]
    pub fn pointer(self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.0)
    }
}

/// One side of a rectangular copy. `start` is the first byte copied.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    pub start: Address,
    pub row_pitch: u32,
    pub slice_pitch: u32,
}

/// Any command but a launch. It owns its description, and maps to one native command.
#[derive(Clone)]
pub enum Operation {
    /// Only waits and signals. On a list that is not in order, a signal with no waits follows all
    /// earlier commands.
    Barrier,
    Copy {
        to: Address,
        from: Address,
        size: usize,
    },
    /// `extent` is bytes, rows and slices.
    CopyRegion {
        to: Region,
        from: Region,
        extent: [u32; 3],
    },
    /// The pattern's length is a power of two that the engine accepts, and divides `to` and `size`.
    Fill {
        to: Address,
        pattern: SmallVec<[u8; 16]>,
        size: usize,
    },
    Prefetch {
        start: Address,
        size: usize,
    },
    Advise {
        start: Address,
        size: usize,
        advice: ze_memory_advice_t,
    },
    /// Runs a closed regular list, which must not be pending already.
    Execute(Arc<List>),
    Image(Box<ImageCopy>),
    /// Decides what to append only when it is appended, to an immediate list. It may append any number
    /// of native commands.
    Late(Arc<Appender>),
}

pub type Appender = dyn Fn(&mut List) -> Result<()> + Send + std::marker::Sync;

impl From<ImageCopy> for Operation {
    fn from(copy: ImageCopy) -> Self {
        Self::Image(Box::new(copy))
    }
}

/// A command, borrowed from whoever submits it.
#[derive(Clone, Copy)]
pub enum Command<'a> {
    Launch(&'a Launch<'a>),
    Operation(&'a Operation),
}

/// A command that is kept to be appended later.
#[derive(Clone)]
pub enum OwnedCommand {
    Launch(OwnedLaunch),
    Operation(Operation),
}

impl Command<'_> {
    pub const BARRIER: Command<'static> = Command::Operation(&Operation::Barrier);

    pub fn is_barrier(self) -> bool {
        matches!(self, Self::Operation(Operation::Barrier))
    }

    /// Whether a regular list can hold it.
    pub fn is_recordable(self) -> bool {
        !matches!(self, Self::Operation(Operation::Execute(_) | Operation::Late(_)))
    }

    #[inline(always)]
    pub fn to_owned(self) -> OwnedCommand {
        match self {
            Self::Launch(launch) => OwnedCommand::Launch(launch.into()),
            Self::Operation(operation) => OwnedCommand::Operation(operation.clone()),
        }
    }
}

impl OwnedCommand {
    /// Lends the command to `use_it`.
    pub fn lend<R>(&self, use_it: impl FnOnce(Command<'_>) -> R) -> R {
        match self {
            Self::Launch(launch) => use_it(Command::Launch(&launch.borrow())),
            Self::Operation(operation) => use_it(Command::Operation(operation)),
        }
    }
}

/// What a command waits for, and what it signals.
#[derive(Clone, Copy, Default)]
pub struct Sync<'a> {
    pub waits: &'a [EventRef<'a>],
    pub signal: Option<EventRef<'a>>,
}

impl Sync<'_> {
    /// The three arguments that end most appends.
    #[inline(always)]
    pub(crate) fn raw(self) -> (ze_event_handle_t, u32, *mut ze_event_handle_t) {
        let waits =
            if self.waits.is_empty() { ptr::null_mut() } else { self.waits.as_ptr().cast_mut().cast() };
        (self.signal.map_or(ptr::null_mut(), |event| event.0), self.waits.len() as u32, waits)
    }
}

impl List {
    #[inline(always)]
    pub fn append(&mut self, command: Command<'_>, sync: Sync<'_>) -> Result<()> {
        match command {
            Command::Launch(launch) => self.append_launch(launch, sync),
            Command::Operation(Operation::Barrier) => self.append_barrier(sync),
            Command::Operation(&Operation::Copy { to, from, size }) => self.append_copy(to, from, size, sync),
            Command::Operation(Operation::Fill { to, pattern, size }) => {
                self.append_fill(*to, pattern, *size, sync)
            }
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
        // SAFETY: as for a barrier, and whoever made each `Address` vouched for the memory.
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
        // SAFETY: `&mut` keeps other calls off the list, `sync` borrows its events, and whoever made
        // each `Address` vouched for the memory.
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
                Operation::Image(ref copy) => self.append_image_copy(copy, sync),
                Operation::Late(ref append) => self.append_between(sync, &**append),
                Operation::Execute(ref recorded) => {
                    self.check_computes()?;
                    let mut lists = recorded.raw();
                    call!(
                        api,
                        zeCommandListImmediateAppendCommandListsExp(
                            list, 1, &mut lists, signal, count, waits
                        )
                    )
                }
            }
        }
    }

    /// For the native commands that take no events.
    fn append_between(&mut self, sync: Sync<'_>, append: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.append_barrier(Sync { signal: None, ..sync })?;
        append(self)?;
        self.append_barrier(Sync { waits: &[], ..sync })
    }
}
