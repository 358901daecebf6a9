//! What an append leaves behind: something to do, what to wait for first, and what to raise afterwards.

use std::ffi::c_void;
use std::sync::Arc;

use level_zero_sys::*;
use smallvec::SmallVec;

use super::event::{Event, Stamps};
use super::kernel::Launch;
use super::memory::Allocation;
use super::usage::Usage;
use super::{host_cache, residency};
use crate::clock;
use crate::config::CONFIG;
use crate::counters::{self, Tally, Work};
use crate::profile::Release;
use crate::schedule::{Order, Point, Task};

/// One side of a copy of rows: the address of the first byte, and the steps to the next row and slice.
#[derive(Clone, Copy)]
pub struct Rows {
    pub start: usize,
    pub pitch: usize,
    pub slice_pitch: usize,
}

impl Rows {
    pub fn single(start: usize) -> Self {
        Self { start, pitch: 0, slice_pitch: 0 }
    }

    /// The bytes from the first to the last that a copy of `extent` touches.
    pub fn span(&self, [width, height, depth]: [usize; 3]) -> usize {
        let steps = |count: usize, pitch: usize| count.saturating_sub(1).saturating_mul(pitch);
        steps(depth, self.slice_pitch).saturating_add(steps(height, self.pitch)).saturating_add(width)
    }

    fn row(&self, y: usize, z: usize) -> *mut u8 {
        (self.start + z * self.slice_pitch + y * self.pitch) as *mut u8
    }
}

#[derive(Clone, Default)]
pub enum Action {
    #[default]
    Nothing,
    /// Work that no-op mode counts in place of doing it.
    Skip(Tally),
    Launch(Launch),
    /// The extent is bytes in a row, rows and slices.
    Copy {
        to: Rows,
        from: Rows,
        extent: [usize; 3],
    },
    /// A copy whose source was read when it was appended.
    Upload {
        to: usize,
        bytes: Vec<u8>,
    },
    Fill {
        to: usize,
        size: usize,
        pattern: SmallVec<[u8; 16]>,
    },
    Call {
        function: unsafe extern "C" fn(*mut c_void),
        data: usize,
    },
    Reset(Arc<Event>),
    WriteClock {
        to: usize,
    },
    /// The timestamps of events, each with the address that gets them.
    WriteStamps(Vec<(Arc<Stamps>, usize)>),
}

#[derive(Clone)]
pub struct Command {
    pub action: Action,
    pub order: Order,
    /// Whether it ends by flushing the GPU's cache, on a GPU that needs that.
    pub flushes: bool,
    /// Whether its append returns only when it has finished.
    pub blocks: bool,
    /// The root device that runs it.
    pub card: u32,
    pub waits: SmallVec<[Point; 1]>,
    /// Raised when it has finished.
    pub marks: SmallVec<[Point; 1]>,
    /// The pool event that it signals, which has to be unsignalled each time the command is submitted.
    pub pool_event: Option<Arc<Event>>,
    /// Where to note when it starts, and when it ends. They differ where several commands share an event.
    pub stamps: [Option<Arc<Stamps>>; 2],
    /// The allocations that it reads or writes, unless it is a launch.
    pub operands: SmallVec<[Arc<Allocation>; 2]>,
    /// What must not be destroyed while it is pending, besides its operands and what a launch uses.
    pub uses: SmallVec<[Arc<Usage>; 2]>,
}

impl Command {
    pub fn new(card: u32, order: Order) -> Self {
        Self {
            action: Action::Nothing,
            order,
            flushes: false,
            blocks: false,
            card,
            waits: SmallVec::new(),
            marks: SmallVec::new(),
            pool_event: None,
            stamps: [None, None],
            operands: SmallVec::new(),
            uses: SmallVec::new(),
        }
    }

    pub fn launch(&self) -> Option<&Launch> {
        if let Action::Launch(launch) = &self.action { Some(launch) } else { None }
    }

    pub fn usages(&self) -> impl Iterator<Item = &Arc<Usage>> {
        let operands = self.operands.iter().map(|allocation| &allocation.usage);
        self.uses.iter().chain(operands).chain(self.launch().into_iter().flat_map(Launch::usages))
    }

    /// The allocations that its operands or its pointer arguments name.
    pub fn allocations(&self) -> impl Iterator<Item = &Arc<Allocation>> {
        let arguments = self.launch().into_iter().flat_map(Launch::pointers);
        self.operands.iter().chain(arguments.map(|(_, allocation)| allocation))
    }

    /// Whether it has no events to look after.
    pub fn is_bare(&self) -> bool {
        self.waits.is_empty() && self.marks.is_empty() && matches!(self.stamps, [None, None])
    }

    /// See [`Profile::miscounts_flushes`](crate::profile::Profile::miscounts_flushes).
    pub fn is_miscounted(&self) -> bool {
        self.flushes
            && CONFIG.profile.miscounts_flushes
            && CONFIG.release == Release::V26_27
            && matches!(self.action, Action::Copy { .. } | Action::Fill { .. })
    }

    pub fn is_launch(&self) -> bool {
        matches!(self.action, Action::Launch(_))
            || matches!(self.action, Action::Skip(tally) if tally == Work::Kernel.tally())
    }
}

impl Task for Command {
    fn order(&self) -> Order {
        self.order
    }

    fn waits(&self) -> &[Point] {
        &self.waits
    }

    fn marks(&self) -> &[Point] {
        &self.marks
    }

    fn acquire(&self) {
        self.usages().for_each(|usage| usage.acquire());
        if let Action::Reset(event) = &self.action {
            event.expect_reset();
        }
        if let Some(event) = &self.pool_event {
            event.expect_signal();
        }
    }

    fn release(&self) {
        self.usages().for_each(|usage| usage.release());
    }

    fn is_trivial(&self) -> bool {
        !self.is_work() || matches!(self.action, Action::Skip(_))
    }

    fn is_work(&self) -> bool {
        use Action::*;
        matches!(self.action, Skip(_) | Launch(_) | Copy { .. } | Upload { .. } | Fill { .. } | Call { .. })
    }

    fn execute(&self) {
        if let Some(launch) = self.launch() {
            // SAFETY: it runs next.
            unsafe { residency::check_running(launch, self.card) };
        }
        let [start, end] = &self.stamps;
        start.iter().for_each(|stamps| stamps.start());
        // SAFETY: whoever appended the command promised that its addresses stay valid until it finishes.
        let perform = || unsafe { self.action.perform() };
        match self.action {
            Action::Nothing | Action::Reset(_) => perform(),
            Action::Call { .. } => {
                host_cache::flush();
                perform();
            }
            _ => host_cache::around(self.launch().filter(|_| !self.flushes), perform),
        }
        if self.flushes {
            host_cache::flush();
        }
        end.iter().for_each(|stamps| stamps.end());
    }
}

impl Action {
    /// # Safety
    /// The addresses in it are valid.
    unsafe fn perform(&self) {
        match self {
            Self::Nothing => {}
            Self::Skip(tally) => counters::add_executed(tally),
            Self::Launch(launch) => {
                // SAFETY: by this function's contract.
                unsafe { launch.run() };
                Work::Kernel.counter().add(1);
            }
            &Self::Copy { to, from, extent: [width, height, depth] } => {
                for (y, z) in (0..depth).flat_map(|z| (0..height).map(move |y| (y, z))).filter(|_| width != 0)
                {
                    // SAFETY: by this function's contract.
                    unsafe { to.row(y, z).copy_from(from.row(y, z), width) };
                }
                Work::Copy.counter().add(1);
            }
            Self::Upload { to, bytes } => {
                // SAFETY: by this function's contract.
                unsafe { (*to as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
                Work::Copy.counter().add(1);
            }
            Self::Fill { to, size, pattern } => {
                // SAFETY: by this function's contract.
                repeat(unsafe { std::slice::from_raw_parts_mut(*to as *mut u8, *size) }, pattern);
                Work::Fill.counter().add(1);
            }
            // SAFETY: by this function's contract.
            Self::Call { function, data } => unsafe { function(*data as *mut c_void) },
            Self::Reset(event) => event.cell().into_iter().for_each(|cell| cell.set(0)),
            // SAFETY: by this function's contract.
            Self::WriteClock { to } => unsafe {
                (*to as *mut u64).write_unaligned(clock::as_global(clock::ticks()));
            },
            Self::WriteStamps(places) => {
                for (stamps, to) in places {
                    // SAFETY: by this function's contract.
                    unsafe { (*to as *mut ze_kernel_timestamp_result_t).write_unaligned(stamps.get()) };
                }
            }
        }
    }
}

/// Fills by doubling, which is as fast for a pattern of one byte as for a long one.
fn repeat(bytes: &mut [u8], pattern: &[u8]) {
    let mut filled = pattern.len().min(bytes.len());
    bytes[..filled].copy_from_slice(&pattern[..filled]);
    while filled < bytes.len() {
        let more = filled.min(bytes.len() - filled);
        bytes.copy_within(..more, filled);
        filled += more;
    }
}
