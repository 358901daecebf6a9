//! A launch's range, checked against the kernel and the device and turned into groups.

use std::num::NonZeroU32;

use level_zero::{Geometry, Kernel};

use crate::error::{Error, Result, ensure, error};

/// Each slice has one to three items, and all have as many.
#[derive(Clone, Copy)]
pub struct Range<'a> {
    pub global: &'a [usize],
    pub local: Option<&'a [usize]>,
    pub offset: Option<&'a [usize]>,
}

impl Range<'_> {
    /// Writes the range into `geometry`, which starts as one item. False if there are no work-items.
    #[inline(always)]
    pub fn split_into_groups(self, kernel: &Kernel, geometry: &mut Geometry) -> Result<bool> {
        // Most launches have one dimension and a group size, and then need no loop.
        let (&[global], Some(&[local])) = (self.global, self.local) else {
            if self.local.is_none()
                && self.offset.is_none()
                && split_as_suggested(self.global, kernel, geometry)
            {
                return Ok(true);
            }
            let split = split_any(self.global, self.local, self.offset, kernel)?;
            return Ok(split.map(|split| *geometry = split).is_some());
        };
        let offset = self.offset.map_or(0, |offset| offset[0]);
        Ok(split_axis(geometry, 0, [global, local, offset], kernel)?
            && check_group(kernel, local, geometry).map(|()| true)?)
    }
}

/// The driver's own suggestion is within the limits of a group, which spares most checks. False if the range needs
/// the general way, if only for its error.
#[inline(never)]
fn split_as_suggested(global: &[usize], kernel: &Kernel, geometry: &mut Geometry) -> bool {
    let [x, y, z] = pad(global, 1);
    if x.wrapping_sub(1) | y.wrapping_sub(1) | z.wrapping_sub(1) > i32::MAX as usize
        || kernel.required_group_size().is_some()
    {
        return false;
    }
    let (dimensions, global) = (global.len(), [x as u32, y as u32, z as u32]);
    let Ok(size) = kernel.suggest_group_size(global) else { return false };
    for axis in 0..dimensions.min(3) {
        let Some(length) = NonZeroU32::new(size[axis]) else { return false };
        (geometry.groups[axis], geometry.group_size[axis]) = (global[axis] / length, length.get());
        if global[axis] % length != 0 || geometry.groups[axis] > kernel.device.max_group_counts()[axis] {
            return false;
        }
    }
    true
}

#[inline(never)]
fn split_any(
    global: &[usize],
    local: Option<&[usize]>,
    offset: Option<&[usize]>,
    kernel: &Kernel,
) -> Result<Option<Geometry>> {
    let (mut geometry, mut items) = (Geometry::ONE_ITEM, 1);
    let local = local.map_or_else(|| suggest_group_size(kernel, global), |local| Ok(pad(local, 1)))?;
    let offset = offset.map_or([0; 3], |offset| pad(offset, 0));
    for (axis, &global) in (0..3).zip(global) {
        if !split_axis(&mut geometry, axis, [global, local[axis], offset[axis]], kernel)? {
            return Ok(None);
        }
        items *= local[axis];
    }
    check_group(kernel, items, &geometry).map(|()| Some(geometry))
}

/// Three sizes, of which those that are missing are `filler`.
#[inline(always)]
fn pad(sizes: &[usize], filler: usize) -> [usize; 3] {
    let size = |axis| sizes.get(axis).copied().unwrap_or(filler);
    [size(0), size(1), size(2)]
}

/// False if the axis has no work-items.
#[inline(always)]
fn split_axis(
    geometry: &mut Geometry,
    axis: usize,
    [global, local, offset]: [usize; 3],
    kernel: &Kernel,
) -> Result<bool> {
    if global == 0 {
        return Ok(false);
    }
    let (most_items, most_groups) =
        (kernel.device.max_group_sizes()[axis], kernel.device.max_group_counts()[axis]);
    if !(1..=most_items as usize).contains(&local) || global % local != 0 {
        return Err(bad_group_size(axis, global, local, most_items));
    }
    if global / local > most_groups as usize {
        return Err(too_many_groups(axis, most_groups));
    }
    (geometry.groups[axis], geometry.group_size[axis]) = ((global / local) as u32, local as u32);
    geometry.offset[axis] =
        offset.try_into().map_err(|_| error!(INVALID_VALUE, "pGlobalWorkOffset is above 32 bits"))?;
    Ok(true)
}

/// Checks a group, which has `items` work-items, against the kernel's own limits.
#[inline(always)]
fn check_group(kernel: &Kernel, items: usize, geometry: &Geometry) -> Result<()> {
    if items <= kernel.max_group_size as usize && kernel.required_group_size().is_none() {
        return Ok(());
    }
    let [x, y, z] = geometry.group_size;
    check_group_size(kernel, x, y, z)
}

#[cold]
#[inline(never)]
fn bad_group_size(axis: usize, global: usize, local: usize, most: u32) -> Error {
    error!(
        INVALID_WORK_GROUP_SIZE,
        "pLocalWorkSize[{axis}] is {local}: it must divide {global} and be at most {most}"
    )
}

#[cold]
#[inline(never)]
fn too_many_groups(axis: usize, most: u32) -> Error {
    error!(INVALID_VALUE, "pGlobalWorkSize[{axis}] makes more groups than the device's {most}")
}

/// The driver cannot be left to check this: it refuses a forbidden size once, and accepts it the second time.
#[inline(never)]
fn check_group_size(kernel: &Kernel, x: u32, y: u32, z: u32) -> Result<()> {
    let size = [x, y, z];
    if let Some(required) = kernel.required_group_size() {
        ensure!(
            size == required,
            INVALID_WORK_GROUP_SIZE,
            "pLocalWorkSize is {size:?}: the kernel requires {required:?}"
        );
    }
    let (items, most) =
        (size.iter().map(|&length| u64::from(length)).product::<u64>(), kernel.max_group_size);
    ensure!(
        items <= most.into(),
        INVALID_WORK_GROUP_SIZE,
        "pLocalWorkSize has {items} items: the kernel allows {most}"
    );
    Ok(())
}

/// A group size that divides `global`, unless the kernel requires one that does not.
#[inline]
pub fn suggest_group_size(kernel: &Kernel, global: &[usize]) -> Result<[usize; 3]> {
    let global @ [x, y, z] = pad(global, 1).map(|length| length.max(1));
    let size = match kernel.required_group_size() {
        Some(required) => required,
        None if x | y | z <= u32::MAX as usize => {
            kernel.suggest_group_size([x as u32, y as u32, z as u32])?
        }
        None => divide_huge_range(kernel, global),
    };
    Ok(size.map(|length| length as usize))
}

/// The driver cannot be asked about more than 32 bits.
#[cold]
fn divide_huge_range(kernel: &Kernel, global: [usize; 3]) -> [u32; 3] {
    let mut room = kernel.max_group_size;
    std::array::from_fn(|axis| {
        let most = room.min(kernel.device.max_group_sizes()[axis]);
        let length = (1..=most).rfind(|&length| global[axis].is_multiple_of(length as usize)).unwrap_or(1);
        room /= length;
        length
    })
}

/// A [`Range`] that outlives its call.
#[derive(Clone, Copy)]
pub struct OwnedRange {
    dimensions: usize,
    global: [usize; 3],
    local: Option<[usize; 3]>,
    offset: Option<[usize; 3]>,
}

impl From<Range<'_>> for OwnedRange {
    fn from(Range { global, local, offset }: Range<'_>) -> Self {
        let pad = |sizes| pad(sizes, 0);
        Self { dimensions: global.len(), global: pad(global), local: local.map(pad), offset: offset.map(pad) }
    }
}

impl OwnedRange {
    pub fn borrow(&self) -> Range<'_> {
        Range {
            global: &self.global[..self.dimensions],
            local: self.local.as_ref().map(|sizes| &sizes[..self.dimensions]),
            offset: self.offset.as_ref().map(|sizes| &sizes[..self.dimensions]),
        }
    }
}
