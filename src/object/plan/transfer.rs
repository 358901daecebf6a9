//! Plans copies: linear or rectangular, and staged through the host where devices cannot reach each other.

use level_zero::{Address, Device, MemoryKind, Operation, Place, Region};
use ur_sys::{ur_rect_offset_t, ur_rect_region_t};

use super::Steps;
use crate::error::{Result, error};
use crate::object::usm::peers;
use crate::object::{Target, Usm};

/// A long staged copy goes in pieces of this size, each of which takes milliseconds.
const STAGING_SIZE: usize = 32 << 20;

/// Bytes, rows and slices.
pub type Extent = [usize; 3];

pub fn point(origin: ur_rect_offset_t) -> Extent {
    [origin.x, origin.y, origin.z].map(|length| length as usize)
}

pub fn extent(region: ur_rect_region_t) -> Extent {
    [region.width, region.height, region.depth].map(|length| length as usize)
}

/// One side of a rectangular copy.
#[derive(Clone, Copy)]
pub struct Rect {
    pub start: Address,
    /// From row to row, and from slice to slice.
    pub pitches: [usize; 2],
}

/// The offset of a point from the start of memory that has these pitches.
pub fn offset_of([x, y, z]: Extent, [row, slice]: [usize; 2]) -> Result<usize> {
    let offset = (|| y.checked_mul(row)?.checked_add(z.checked_mul(slice)?)?.checked_add(x))();
    offset.filter(|&offset| offset <= isize::MAX as usize).ok_or_else(|| {
        error!(INVALID_SIZE, "the region overflows with a row pitch of {row} and a slice pitch of {slice}")
    })
}

/// The distance from the first byte of a region to just after its last.
pub fn span_of(extent: Extent, pitches: [usize; 2]) -> Result<usize> {
    let [width, height, depth] = extent;
    if extent.contains(&0) { Ok(0) } else { offset_of([width, height - 1, depth - 1], pitches) }
}

impl Rect {
    /// Rows at `pitch`, and no slices.
    pub fn rows(start: Address, pitch: usize) -> Self {
        Self { start, pitches: [pitch, 0] }
    }

    pub fn packed(start: Address, [width, height, _]: Extent) -> Self {
        Self { start, pitches: [width, width * height] }
    }

    /// The part that begins at `index` along the rows (axis 1) or the slices (axis 2).
    pub fn skip(self, axis: usize, index: usize) -> Self {
        Self { start: self.start.offset(index * self.pitches[axis - 1]), ..self }
    }

    fn is_packed(self, [width, height, depth]: Extent) -> bool {
        (height == 1 || self.pitches[0] == width) && (depth == 1 || self.pitches[1] == width * height)
    }

    /// The driver's description, if every offset in the region has 32 bits.
    fn region(self, [width, height, depth]: Extent) -> Option<Region> {
        let row_pitch = u32::try_from(if height == 1 { width } else { self.pitches[0] }).ok()?;
        let rows = row_pitch.checked_mul(height.try_into().ok()?)?;
        let slice_pitch = if depth == 1 { rows } else { self.pitches[1].try_into().ok()? };
        slice_pitch.checked_mul(depth.try_into().ok()?)?;
        Some(Region { start: self.start, row_pitch, slice_pitch })
    }
}

/// Describes a copy that one device can make. What is too large for one command is halved.
pub fn split(to: Rect, from: Rect, extent: Extent, push: &mut impl FnMut(Operation)) {
    if extent.contains(&0) {
        return;
    }
    if to.is_packed(extent) && from.is_packed(extent) {
        return push(Operation::Copy { to: to.start, from: from.start, size: extent.iter().product() });
    }
    if let (Some(to), Some(from)) = (to.region(extent), from.region(extent)) {
        return push(Operation::CopyRegion { to, from, extent: extent.map(|length| length as u32) });
    }
    let axis = if extent[2] > 1 { 2 } else { 1 };
    let (mut first, mut second, half) = (extent, extent, extent[axis] / 2);
    (first[axis], second[axis]) = (half, extent[axis] - half);
    split(to, from, first, push);
    split(to.skip(axis, half), from.skip(axis, half), second, push);
}

/// Plans the work of a queue on `device`.
#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub usm: &'a Usm,
    pub device: &'static Device,
    /// The longest pattern that the engine which will run the work can fill with.
    pub longest_pattern: usize,
}

impl<'a> Planner<'a> {
    #[inline]
    fn for_compute(usm: &'a Usm, device: &'static Device) -> Self {
        Self { usm, device, longest_pattern: device.compute_group.maxMemoryFillPatternSize }
    }
}

impl<'a> Target<'a> {
    #[inline]
    pub fn planner(self) -> Planner<'a> {
        Planner::for_compute(&self.context.usm, self.device.native)
    }
}

impl Usm {
    /// A copy that belongs to no queue, and has run when this returns.
    pub fn copy_now(&self, to: Address, from: Address, size: usize) -> Result<()> {
        let planner = Planner::for_compute(self, self.roots()[0]);
        let device = planner.owner(to)?.or(planner.owner(from)?).unwrap_or(planner.device);
        self.run_now(device, Planner::for_compute(self, device).copy(to, from, size)?)
    }
}

impl Planner<'_> {
    /// The one operation of a copy, if no other device can be involved.
    #[inline(always)]
    pub fn single_copy(self, to: Address, from: Address, size: usize) -> Option<Operation> {
        if self.usm.roots().len() == 1 && size > 0 { Some(Operation::Copy { to, from, size }) } else { None }
    }

    pub fn copy(self, to: Address, from: Address, size: usize) -> Result<Steps> {
        match self.single_copy(to, from, size) {
            Some(copy) => Ok(Steps::one(copy)),
            None => self.copy_rect(Rect::rows(to, 0), Rect::rows(from, 0), [size, 1, 1]),
        }
    }

    /// A copy between any two places in the context. Both spans have been checked for overflow.
    pub fn copy_rect(self, to: Rect, from: Rect, extent: Extent) -> Result<Steps> {
        let mut steps = Steps::default();
        if extent.contains(&0) {
            return Ok(steps);
        }
        let owners = [self.owner(to.start)?, self.owner(from.start)?];
        for device in [Some(self.device), owners[0], owners[1]].into_iter().flatten() {
            if reaches(device, owners[0])? && reaches(device, owners[1])? {
                if owners.iter().flatten().any(|owner| owner.root() != device.root()) {
                    peers::prepare_for_work(device)?;
                }
                self.copy_on(device, to, from, extent, &mut steps);
                return Ok(steps);
            }
        }
        let [writer, reader] = owners.map(|owner| owner.unwrap_or(self.device));
        let size: usize = extent.iter().product();
        let linear = to.is_packed(extent) && from.is_packed(extent);
        let piece = if linear { size.min(STAGING_SIZE) } else { size };
        let staging = self.usm.block(Place::HOST, piece)?;
        for done in (0..size).step_by(piece) {
            let extent = if linear { [piece.min(size - done), 1, 1] } else { extent };
            let [to, from] = [to, from].map(|rect| Rect { start: rect.start.offset(done), ..rect });
            let host = Rect::packed(staging.start(), extent);
            self.copy_on(reader, host, from, extent, &mut steps);
            self.copy_on(writer, to, host, extent, &mut steps);
        }
        steps.keep(staging);
        Ok(steps)
    }

    /// The device that holds `address`. None for host memory, and in a context of one device.
    fn owner(self, address: Address) -> Result<Option<&'static Device>> {
        if self.usm.roots().len() == 1 {
            return Ok(None);
        }
        let place = self.usm.place_of(address)?.filter(|place| place.kind != MemoryKind::Host);
        Ok(place.and_then(|place| place.device))
    }

    fn copy_on(self, device: &'static Device, to: Rect, from: Rect, extent: Extent, steps: &mut Steps) {
        split(to, from, extent, &mut |operation| {
            if device.root() == self.device.root() {
                steps.push(operation);
            } else {
                steps.push_late(move |list| list.append_on(device, &operation));
            }
        });
    }
}

fn reaches(device: &'static Device, owner: Option<&'static Device>) -> Result<bool> {
    Ok(owner.map_or(Ok(true), |owner| device.can_access(owner))?)
}
