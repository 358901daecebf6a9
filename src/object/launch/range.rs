//! A launch's range, checked against the kernel and the device and turned into groups.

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
            let split = split_any(self.global, self.local, self.offset, kernel)?;
            return Ok(split.map(|split| *geometry = split).is_some());
        };
        let offset = self.offset.map_or(0, |offset| offset[0]);
        Ok(split_axis(geometry, 0, [global, local, offset], kernel)?
            && check_group(kernel, local, geometry).map(|()| true)?)
    }
}

#[inline(never)]
fn split_any(
    global: &[usize],
    local: Option<&[usize]>,
    offset: Option<&[usize]>,
    kernel: &Kernel,
) -> Result<Option<Geometry>> {
    let suggested;
    let local = match local {
        Some(local) => local,
        None => {
            suggested = suggest_group_size(kernel, global)?;
            &suggested[..]
        }
    };
    let (mut geometry, mut items) = (Geometry::ONE_ITEM, 1);
    for (axis, (&global, &local)) in (0..3).zip(global.iter().zip(local)) {
        if !split_axis(&mut geometry, axis, [global, local, offset.map_or(0, |offset| offset[axis])], kernel)?
        {
            return Ok(None);
        }
        items *= local;
    }
    check_group(kernel, items, &geometry).map(|()| Some(geometry))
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
#[inline(never)]
pub fn suggest_group_size(kernel: &Kernel, global: &[usize]) -> Result<[usize; 3]> {
    let global: [usize; 3] = std::array::from_fn(|axis| global.get(axis).map_or(1, |&length| length.max(1)));
    let size = match (kernel.required_group_size(), global.map(u32::try_from)) {
        (Some(required), _) => required,
        (None, [Ok(x), Ok(y), Ok(z)]) => kernel.suggest_group_size([x, y, z])?,
        // The driver cannot be asked about more than 32 bits.
        _ => {
            let mut room = kernel.max_group_size;
            std::array::from_fn(|axis| {
                let most = room.min(kernel.device.max_group_sizes()[axis]);
                let length =
                    (1..=most).rfind(|&length| global[axis].is_multiple_of(length as usize)).unwrap_or(1);
                room /= length;
                length
            })
        }
    };
    Ok(size.map(|length| length as usize))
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
        let pad = |sizes: &[usize]| std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(0));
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
