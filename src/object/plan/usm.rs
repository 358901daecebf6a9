//! Checks ranges of USM, and plans hints about them. An address comes with the name of its argument.

use level_zero::sys::*;
use level_zero::{Address, MemoryKind, Operation};
use ur_sys::*;

use super::transfer::{Planner, Rect, span_of};
use super::{Steps, check_pattern};
use crate::error::{Result, check_flags, ensure};
use crate::object::Target;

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

/// A copy is the most frequent of these commands, so it alone does not look up the size of its allocations.
#[inline(always)]
pub fn check_copy(size: usize) -> Result<()> {
    ensure!((1..=isize::MAX as usize).contains(&size), INVALID_SIZE, "size cannot be {}", { size });
    Ok(())
}

#[inline(always)]
pub fn check_fill(planner: Planner, (to, name): (Address, &str), pattern: &[u8], size: usize) -> Result<()> {
    check_pattern(pattern, size)?;
    planner.usm.check_range(to, size, name)
}

/// Checks `height` rows of `width` bytes.
pub fn rows(
    on: Target,
    (start, name): (Address, &str),
    pitch: usize,
    [width, height]: [usize; 2],
) -> Result<Rect> {
    let rect = Rect::rows(start, pitch);
    ensure!(height > 0, INVALID_SIZE, "height is 0");
    ensure!(pitch >= width.max(1), INVALID_SIZE, "{name} has a pitch of {pitch} for a width of {width}");
    on.context.usm.check_range(start, span_of([width, height, 1], rect.pitches)?, name).map(|()| rect)
}

/// Checks the range that a hint is about, and says whether the driver can migrate it.
fn migrates(on: Target, (start, name): (Address, &str), size: usize) -> Result<bool> {
    ensure!(size > 0, INVALID_SIZE, "size is 0");
    on.context.usm.check_range(start, size, name)?;
    Ok(match on.context.usm.place_of(start)? {
        Some(place) => place.kind == MemoryKind::Shared,
        None => on.device.native.memory_access()?.sharedSystemAllocCapabilities != 0,
    })
}

pub fn prefetch(
    on: Target,
    memory @ (start, _): (Address, &str),
    size: usize,
    flags: ur_usm_migration_flags_t,
) -> Result<Steps> {
    check_flags(flags, UR_USM_MIGRATION_FLAGS_MASK, "flags")?;
    // Level Zero prefetches only to a device.
    let possible = migrates(on, memory, size)? && flags & UR_USM_MIGRATION_FLAG_DEVICE_TO_HOST == 0;
    Ok(if possible { Steps::one(Operation::Prefetch { start, size }) } else { Steps::default() })
}

pub fn advise(
    on: Target,
    memory @ (start, _): (Address, &str),
    size: usize,
    advice: ur_usm_advice_flags_t,
) -> Result<Steps> {
    check_flags(advice, UR_USM_ADVICE_FLAGS_MASK, "advice")?;
    let mut steps = Steps::default();
    if migrates(on, memory, size)? {
        on.context.usm.forbid_reuse(start);
        let given = ADVICE.into_iter().filter(|(flag, _)| advice & flag != 0);
        given.for_each(|(_, advice)| steps.push(Operation::Advise { start, size, advice }));
    }
    Ok(steps)
}
