//! A launch's range, checked against the kernel and the device and turned into groups.

use level_zero::{Geometry, Kernel, Launch};

use crate::error::{Error, Result, ensure, error};

/// Each slice has one to three items, and all have as many.
#[derive(Clone, Copy)]
pub struct Range<'a> {
    pub global: &'a [usize],
    pub local: Option<&'a [usize]>,
    pub offset: Option<&'a [usize]>,
}

impl Range<'_> {
    /// `None` if there are no work-items. SYCL allows that, and the launch then only keeps its place.
    #[inline(always)]
    pub fn geometry(self, kernel: &Kernel) -> Result<Option<Geometry>> {
        let mut geometry = Geometry::ONE_ITEM;
        Ok(self.widen(&mut geometry, kernel)?.then_some(geometry))
    }

    /// The same in place, on a geometry of one item.
    #[inline(always)]
    pub fn widen(self, geometry: &mut Geometry, kernel: &Kernel) -> Result<bool> {
        let (&[global], Some(&[local])) = (self.global, self.local) else {
            let wider = widen_any(self.global, self.local, self.offset, kernel)?;
            return Ok(wider.map(|wider| *geometry = wider).is_some());
        };
        let offset = self.offset.map_or(0, |offset| offset[0]);
        Ok(widen_axis(geometry, 0, [global, local, offset], kernel)?
            && allows(kernel, local, geometry).map(|()| true)?)
    }
}

#[inline(never)]
fn widen_any(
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
        if !widen_axis(&mut geometry, axis, [global, local, offset.map_or(0, |offset| offset[axis])], kernel)?
        {
            return Ok(None);
        }
        items *= local;
    }
    allows(kernel, items, &geometry).map(|()| Some(geometry))
}

/// False if the axis has no work-items.
#[inline(always)]
fn widen_axis(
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
fn allows(kernel: &Kernel, items: usize, geometry: &Geometry) -> Result<()> {
    if items <= kernel.max_group_size as usize && kernel.required_group_size().is_none() {
        return Ok(());
    }
    let [x, y, z] = geometry.group_size;
    check_group(kernel, x, y, z)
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

/// The driver accepts a size that the kernel forbids if it is asked twice.
#[inline(never)]
fn check_group(kernel: &Kernel, x: u32, y: u32, z: u32) -> Result<()> {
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

/// Too much local memory, or a cooperative launch that cannot all be resident, would be rejected by the
/// driver in a way that breaks the list.
#[inline(always)]
pub fn check_resources(launch: &Launch<'_>, local_bytes: usize) -> Result<()> {
    check_local_memory(launch, local_bytes)?;
    if launch.cooperative { check_residency(launch.kernel, *launch.geometry) } else { Ok(()) }
}

/// All of [`check_resources`] that a launch which is not cooperative needs.
#[inline(always)]
pub fn check_local_memory(launch: &Launch<'_>, asked: usize) -> Result<()> {
    if asked > launch.kernel.spare_local_bytes { ask_about_local_memory(launch, asked) } else { Ok(()) }
}

/// Near the limit, only the driver knows how much the arguments take.
#[cold]
fn ask_about_local_memory(&Launch { kernel, arguments, .. }: &Launch<'_>, asked: usize) -> Result<()> {
    let most = kernel.device.compute.maxSharedLocalMemory as usize;
    let mut needed = asked.saturating_add(kernel.properties.localMemSize as usize);
    if asked <= most {
        needed = kernel.local_bytes_with(arguments)?;
    }
    ensure!(
        needed <= most,
        OUT_OF_RESOURCES,
        "the arguments ask for {asked} bytes of local memory: that makes {needed} in all, and the device has {most}"
    );
    Ok(())
}

#[cold]
fn check_residency(kernel: &Kernel, geometry: Geometry) -> Result<()> {
    let groups: u128 = geometry.groups.iter().map(|&count| u128::from(count)).product();
    let most = kernel.max_cooperative_groups(geometry.group_size)?;
    ensure!(
        groups <= most.into(),
        OUT_OF_RESOURCES,
        "a cooperative launch has {groups} groups: {most} can run at once"
    );
    Ok(())
}
