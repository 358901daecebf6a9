//! A launch's range, checked against the kernel and the device and turned into groups.

use level_zero::{ArgumentsRef, Geometry, Kernel};

use crate::error::{Result, ensure, error};

/// Each slice has one to three items, and all have as many.
#[derive(Clone, Copy)]
pub struct Range<'a> {
    pub global: &'a [usize],
    pub local: Option<&'a [usize]>,
    pub offset: Option<&'a [usize]>,
}

fn max_group_size(kernel: &Kernel) -> [u32; 3] {
    let limits = &kernel.device.compute;
    [limits.maxGroupSizeX, limits.maxGroupSizeY, limits.maxGroupSizeZ]
}

fn max_group_count(kernel: &Kernel) -> [u32; 3] {
    let limits = &kernel.device.compute;
    [limits.maxGroupCountX, limits.maxGroupCountY, limits.maxGroupCountZ]
}

impl Range<'_> {
    /// `None` if there are no work-items. SYCL allows that, and the launch then only keeps its place.
    #[inline(always)]
    pub fn geometry(self, kernel: &Kernel) -> Result<Option<Geometry>> {
        let suggested;
        let local = match self.local {
            Some(local) => local,
            None => {
                suggested = suggest_group_size(kernel, self.global)?;
                &suggested[..]
            }
        };
        let mut geometry = Geometry { groups: [1; 3], group_size: [1; 3], offset: [0; 3] };
        let mut items = 1;
        for (axis, (&global, &local)) in (0..3).zip(self.global.iter().zip(local)) {
            if global == 0 {
                return Ok(None);
            }
            ensure!(
                (1..=max_group_size(kernel)[axis] as usize).contains(&local) && global % local == 0,
                INVALID_WORK_GROUP_SIZE,
                "pLocalWorkSize[{}] is {}: it must divide {} and be at most {}",
                { axis },
                { local },
                { global },
                max_group_size(kernel)[axis]
            );
            ensure!(
                global / local <= max_group_count(kernel)[axis] as usize,
                INVALID_VALUE,
                "pGlobalWorkSize[{}] makes more groups than the device's {}",
                { axis },
                max_group_count(kernel)[axis]
            );
            (geometry.groups[axis], geometry.group_size[axis]) = ((global / local) as u32, local as u32);
            items *= local;
        }
        if items > kernel.max_group_size as usize || kernel.required_group_size().is_some() {
            check_group(kernel, geometry.group_size)?;
        }
        for (to, &offset) in geometry.offset.iter_mut().zip(self.offset.unwrap_or_default()) {
            *to =
                offset.try_into().map_err(|_| error!(INVALID_VALUE, "pGlobalWorkOffset is above 32 bits"))?;
        }
        Ok(Some(geometry))
    }
}

/// The driver accepts a size that the kernel forbids if it is asked twice.
#[inline(never)]
fn check_group(kernel: &Kernel, size: [u32; 3]) -> Result<()> {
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
                let most = room.min(max_group_size(kernel)[axis]);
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
pub fn check_resources(
    kernel: &Kernel,
    geometry: &Geometry,
    (arguments, local_bytes): (ArgumentsRef<'_>, usize),
    cooperative: bool,
) -> Result<()> {
    if local_bytes > kernel.spare_local_bytes {
        check_local_memory(kernel, arguments, local_bytes)?;
    }
    if cooperative { check_residency(kernel, *geometry) } else { Ok(()) }
}

/// Near the limit, only the driver knows how much the arguments take.
#[cold]
fn check_local_memory(kernel: &Kernel, arguments: ArgumentsRef<'_>, asked: usize) -> Result<()> {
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
