//! Plans reads, writes, copies and fills of buffers.

use level_zero::{Address, Operation};

use super::transfer::{Extent, Planner, Rect, offset_of, span_of, split};
use super::{Steps, check_pattern};
use crate::error::{Result, ensure};
use crate::object::{Mem, Target};

/// One side of a copy that involves a buffer.
#[derive(Clone, Copy)]
pub enum Side<'a> {
    Buffer(&'a Mem),
    Host(Address),
}

/// One side of a rectangular copy, its origin, and its row and slice pitches. A pitch of 0 means packed.
type RectSide<'a> = (Side<'a>, Extent, [usize; 2]);

impl Side<'_> {
    /// Where the device finds `size` bytes at `offset`, once `steps` have run.
    fn locate(
        self,
        on: Target,
        offset: usize,
        size: usize,
        writes: bool,
        steps: &mut Steps,
    ) -> Result<Address> {
        let mem = match self {
            Self::Host(start) => return Ok(start.offset(offset)),
            Self::Buffer(mem) => mem,
        };
        let buffer = mem.buffer(&mem.context)?;
        if *mem.context != *on.context {
            mem.context.check(on.device)?;
            buffer.keep_for(steps);
        }
        buffer.on(&mem.context, on.device.native, offset, size, writes, steps)
    }
}

/// A read, write or copy of a buffer. Each side has its offset.
pub fn buffer_copy(on: Target, to: (Side, usize), from: (Side, usize), size: usize) -> Result<Steps> {
    let mut steps = Steps::default();
    let from = from.0.locate(on, from.1, size, false, &mut steps)?;
    let to = to.0.locate(on, to.1, size, true, &mut steps)?;
    if size > 0 {
        steps.push(Operation::Copy { to, from, size });
    }
    Ok(steps)
}

pub fn buffer_copy_rect(on: Target, to: RectSide, from: RectSide, extent: Extent) -> Result<Steps> {
    ensure!(!extent.contains(&0), INVALID_SIZE, "region {extent:?} is empty");
    let mut steps = Steps::default();
    let mut locate = |(side, origin, [row, slice]): RectSide, writes| {
        let row = if row == 0 { extent[0] } else { row };
        let rows = offset_of([0, extent[1], 0], [row, 0])?;
        let slice = if slice == 0 { rows } else { slice };
        ensure!(
            row >= extent[0] && slice >= rows && slice.is_multiple_of(row),
            INVALID_SIZE,
            "a row pitch of {row} and a slice pitch of {slice} do not suit the region {extent:?}"
        );
        let pitches = [row, slice];
        let (offset, span) = (offset_of(origin, pitches)?, span_of(extent, pitches)?);
        Ok(Rect { start: side.locate(on, offset, span, writes, &mut steps)?, pitches })
    };
    let (from, to) = (locate(from, false)?, locate(to, true)?);
    split(to, from, extent, &mut |operation| steps.push(operation));
    Ok(steps)
}

pub fn buffer_fill(
    on: Target,
    planner: Planner,
    buffer: &Mem,
    pattern: &[u8],
    offset: usize,
    size: usize,
) -> Result<Steps> {
    check_pattern(pattern, size)?;
    let mut steps = Steps::default();
    let to = Side::Buffer(buffer).locate(on, offset, size, true, &mut steps)?;
    planner.fill(to, pattern, size, steps)
}
