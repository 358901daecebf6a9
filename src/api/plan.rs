//! Checks the arguments of the memory commands and plans their steps, for queues and command buffers alike.
//!
//! Every function here is unsafe on the same terms: its arguments are an entry point's own, and the memory
//! that they name stays valid until the steps have run.

use std::ffi::c_void;

use level_zero::sys::*;
use level_zero::{Address, MemoryKind, Operation};
use ur_sys::*;

use super::argument::{address, array, check_flags};
use crate::abi::Object;
use crate::error::{Result, ensure};
use crate::object::transfer::{self, Extent, Planner, Rect, offset_of, span_of};
use crate::object::{Mem, Steps, Target};

/// UR's advice that Level Zero also has. The specification lets the rest be ignored.
const ADVICE: [(ur_usm_advice_flags_t, ze_memory_advice_t); 10] = [
    (UR_USM_ADVICE_FLAG_SET_READ_MOSTLY, ZE_MEMORY_ADVICE_SET_READ_MOSTLY),
    (UR_USM_ADVICE_FLAG_CLEAR_READ_MOSTLY, ZE_MEMORY_ADVICE_CLEAR_READ_MOSTLY),
    (UR_USM_ADVICE_FLAG_SET_PREFERRED_LOCATION, ZE_MEMORY_ADVICE_SET_PREFERRED_LOCATION),
    (UR_USM_ADVICE_FLAG_CLEAR_PREFERRED_LOCATION, ZE_MEMORY_ADVICE_CLEAR_PREFERRED_LOCATION),
    (UR_USM_ADVICE_FLAG_SET_NON_ATOMIC_MOSTLY, ZE_MEMORY_ADVICE_SET_NON_ATOMIC_MOSTLY),
    (UR_USM_ADVICE_FLAG_CLEAR_NON_ATOMIC_MOSTLY, ZE_MEMORY_ADVICE_CLEAR_NON_ATOMIC_MOSTLY),
    (UR_USM_ADVICE_FLAG_BIAS_CACHED, ZE_MEMORY_ADVICE_BIAS_CACHED),
    (UR_USM_ADVICE_FLAG_BIAS_UNCACHED, ZE_MEMORY_ADVICE_BIAS_UNCACHED),
    (UR_USM_ADVICE_FLAG_SET_PREFERRED_LOCATION_HOST, ZE_MEMORY_ADVICE_SET_SYSTEM_MEMORY_PREFERRED_LOCATION),
    (
        UR_USM_ADVICE_FLAG_CLEAR_PREFERRED_LOCATION_HOST,
        ZE_MEMORY_ADVICE_CLEAR_SYSTEM_MEMORY_PREFERRED_LOCATION,
    ),
];

/// The ends of a copy. It is the hottest of them all, so it alone does not look up the size of its allocations.
#[inline(always)]
pub unsafe fn copy_ends(pDst: *mut c_void, pSrc: *const c_void, size: usize) -> Result<(Address, Address)> {
    // SAFETY: the module's terms.
    let ends = unsafe { (address(pDst, "pDst")?, address(pSrc, "pSrc")?) };
    ensure!((1..=isize::MAX as usize).contains(&size), INVALID_SIZE, "size cannot be {}", { size });
    Ok(ends)
}

pub unsafe fn usm_copy(on: Target<'_>, pDst: *mut c_void, pSrc: *const c_void, size: usize) -> Result<Steps> {
    // SAFETY: the module's terms.
    let (to, from) = unsafe { copy_ends(pDst, pSrc, size) }?;
    on.planner().copy(to, from, size)
}

/// The pattern of a fill of `size` bytes.
pub unsafe fn pattern<'a>(pPattern: *const c_void, patternSize: usize, size: usize) -> Result<&'a [u8]> {
    // SAFETY: the module's terms.
    unsafe { address(pPattern, "pPattern") }?;
    ensure!(
        patternSize > 0 && (1..=isize::MAX as usize).contains(&size) && size.is_multiple_of(patternSize),
        INVALID_SIZE,
        "a pattern of patternSize {patternSize} cannot fill a size of {size}"
    );
    // SAFETY: the module's terms.
    unsafe { array(pPattern.cast(), patternSize, "pPattern") }
}

/// The start and the pattern of a fill.
#[inline(always)]
pub unsafe fn fill_parts<'a>(
    planner: Planner<'_>,
    (pMem, name): (*mut c_void, &str),
    pPattern: *const c_void,
    patternSize: usize,
    size: usize,
) -> Result<(Address, &'a [u8])> {
    // SAFETY: the module's terms.
    let (to, pattern) = unsafe { (address(pMem, name)?, pattern(pPattern, patternSize, size)?) };
    planner.usm.check_range(to, size, name).map(|()| (to, pattern))
}

pub unsafe fn usm_fill(
    planner: Planner<'_>,
    (pMem, name): (*mut c_void, &str),
    pPattern: *const c_void,
    patternSize: usize,
    size: usize,
) -> Result<Steps> {
    // SAFETY: the module's terms.
    let (to, pattern) = unsafe { fill_parts(planner, (pMem, name), pPattern, patternSize, size) }?;
    let mut steps = Steps::default();
    planner.fill(to, pattern, size, &mut steps).map(|()| steps)
}

/// The start of a range that a hint is about, if the driver can migrate it.
unsafe fn hinted(
    on: Target<'_>,
    (pMem, name): (*const c_void, &str),
    size: usize,
) -> Result<Option<Address>> {
    // SAFETY: the module's terms.
    let start = unsafe { address(pMem, name) }?;
    ensure!(size > 0, INVALID_SIZE, "size is 0");
    on.context.usm.check_range(start, size, name)?;
    let migrates = match on.context.usm.place_of(start)? {
        Some(place) => place.kind == MemoryKind::Shared,
        None => on.device.native.memory_access()?.sharedSystemAllocCapabilities != 0,
    };
    Ok(migrates.then_some(start))
}

pub unsafe fn usm_prefetch(
    on: Target<'_>,
    (pMem, name): (*const c_void, &str),
    size: usize,
    flags: ur_usm_migration_flags_t,
) -> Result<Steps> {
    check_flags(flags, UR_USM_MIGRATION_FLAGS_MASK, "flags")?;
    // SAFETY: the module's terms.
    let start = unsafe { hinted(on, (pMem, name), size) }?;
    // Level Zero prefetches only to a device.
    let start = start.filter(|_| flags & UR_USM_MIGRATION_FLAG_DEVICE_TO_HOST == 0);
    Ok(start.map(|start| Steps::one(Operation::Prefetch { start, size })).unwrap_or_default())
}

pub unsafe fn usm_advise(
    on: Target<'_>,
    (pMem, name): (*const c_void, &str),
    size: usize,
    advice: ur_usm_advice_flags_t,
) -> Result<Steps> {
    check_flags(advice, UR_USM_ADVICE_FLAGS_MASK, "advice")?;
    let mut steps = Steps::default();
    // SAFETY: the module's terms.
    if let Some(start) = unsafe { hinted(on, (pMem, name), size) }? {
        on.context.usm.forbid_reuse(start);
        let given = ADVICE.into_iter().filter(|(flag, _)| advice & flag != 0);
        given.for_each(|(_, advice)| steps.push(Operation::Advise { start, size, advice }));
    }
    Ok(steps)
}

/// One side of a copy that involves a buffer, and the name of its argument.
#[derive(Clone, Copy)]
pub enum Side {
    Buffer(ur_mem_handle_t, &'static str),
    Host(*const c_void, &'static str),
}

impl Side {
    /// Where the device finds `size` bytes at `offset`, once `steps` have run.
    unsafe fn locate(
        self,
        on: Target<'_>,
        offset: usize,
        size: usize,
        writes: bool,
        steps: &mut Steps,
    ) -> Result<Address> {
        // SAFETY: the module's terms.
        unsafe {
            match self {
                Self::Host(pointer, name) => Ok(address(pointer, name)?.offset(offset)),
                Self::Buffer(handle, name) => {
                    let mem = Mem::borrow_as(handle, name)?;
                    let buffer = mem.buffer(&mem.context)?;
                    if *mem.context != *on.context {
                        mem.context.check(on.device)?;
                        buffer.lend(steps);
                    }
                    buffer.on(&mem.context, on.device.native, offset, size, writes, steps)
                }
            }
        }
    }
}

/// A read, write or copy of a buffer. Each side has its offset.
pub unsafe fn buffer_copy(
    on: Target<'_>,
    to: (Side, usize),
    from: (Side, usize),
    size: usize,
) -> Result<Steps> {
    let mut steps = Steps::default();
    // SAFETY: the module's terms.
    let (from, to) = unsafe {
        (from.0.locate(on, from.1, size, false, &mut steps)?, to.0.locate(on, to.1, size, true, &mut steps)?)
    };
    if size > 0 {
        steps.push(Operation::Copy { to, from, size });
    }
    Ok(steps)
}

/// One side of a rectangular copy. A pitch of 0 means packed.
pub struct RectSide {
    pub side: Side,
    pub origin: ur_rect_offset_t,
    pub row_pitch: usize,
    pub slice_pitch: usize,
}

pub fn point(origin: ur_rect_offset_t) -> Extent {
    [origin.x, origin.y, origin.z].map(|length| length as usize)
}

pub fn extent(region: ur_rect_region_t) -> Extent {
    [region.width, region.height, region.depth].map(|length| length as usize)
}

impl RectSide {
    pub fn new(side: Side, origin: ur_rect_offset_t, row_pitch: usize, slice_pitch: usize) -> Self {
        Self { side, origin, row_pitch, slice_pitch }
    }

    unsafe fn locate(&self, on: Target<'_>, extent: Extent, writes: bool, steps: &mut Steps) -> Result<Rect> {
        let row = if self.row_pitch == 0 { extent[0] } else { self.row_pitch };
        let rows = offset_of([0, extent[1], 0], [row, 0])?;
        let slice = if self.slice_pitch == 0 { rows } else { self.slice_pitch };
        ensure!(
            row >= extent[0] && slice >= rows && slice.is_multiple_of(row),
            INVALID_SIZE,
            "a row pitch of {row} and a slice pitch of {slice} do not suit the region {extent:?}"
        );
        let pitches = [row, slice];
        let (offset, span) = (offset_of(point(self.origin), pitches)?, span_of(extent, pitches)?);
        // SAFETY: the module's terms.
        Ok(Rect { start: unsafe { self.side.locate(on, offset, span, writes, steps) }?, pitches })
    }
}

pub unsafe fn buffer_copy_rect(
    on: Target<'_>,
    to: RectSide,
    from: RectSide,
    region: ur_rect_region_t,
) -> Result<Steps> {
    let (extent, mut steps) = (extent(region), Steps::default());
    ensure!(!extent.contains(&0), INVALID_SIZE, "region {extent:?} is empty");
    // SAFETY: the module's terms.
    let (from, to) =
        unsafe { (from.locate(on, extent, false, &mut steps)?, to.locate(on, extent, true, &mut steps)?) };
    transfer::split(to, from, extent, &mut |operation| steps.push(operation));
    Ok(steps)
}

pub unsafe fn buffer_fill(
    on: Target<'_>,
    planner: Planner<'_>,
    hBuffer: ur_mem_handle_t,
    pPattern: *const c_void,
    patternSize: usize,
    offset: usize,
    size: usize,
) -> Result<Steps> {
    let mut steps = Steps::default();
    // SAFETY: the module's terms.
    let (pattern, to) = unsafe {
        (
            pattern(pPattern, patternSize, size)?,
            Side::Buffer(hBuffer, "hBuffer").locate(on, offset, size, true, &mut steps)?,
        )
    };
    planner.fill(to, pattern, size, &mut steps).map(|()| steps)
}
