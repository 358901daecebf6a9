//! Whether the device has the resources for a launch: local memory, and room for all groups of a cooperative one.

use level_zero::{Kernel, Launch};

use crate::error::{Result, ensure};

/// `local_bytes` is the local memory that the arguments ask for.
#[inline(always)]
pub fn check_resources(launch: &Launch, local_bytes: usize) -> Result<()> {
    if local_bytes > launch.kernel.spare_local_bytes {
        check_local_memory(launch, local_bytes)?;
    }
    if launch.cooperative { check_cooperative(launch) } else { Ok(()) }
}

/// Near the limit, only the driver knows how much the arguments take.
#[cold]
fn check_local_memory(&Launch { kernel, arguments, .. }: &Launch, asked: usize) -> Result<()> {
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
fn check_cooperative(&Launch { kernel, geometry, .. }: &Launch) -> Result<()> {
    let groups: u128 = geometry.groups.iter().map(|&count| u128::from(count)).product();
    let most = kernel.max_cooperative_groups(geometry.group_size)?;
    ensure!(
        groups <= most.into(),
        OUT_OF_RESOURCES,
        "a cooperative launch has {groups} groups: {most} can run at once"
    );
    Ok(())
}

/// How many groups can run at once if each also takes `local_bytes` of local memory.
pub fn max_cooperative_groups(kernel: &Kernel, group_size: [u32; 3], local_bytes: usize) -> Result<u32> {
    let items = group_size.iter().fold(1u32, |items, &size| items.saturating_mul(size));
    ensure!(
        (1..=kernel.max_group_size).contains(&items),
        INVALID_WORK_GROUP_SIZE,
        "pLocalWorkSize is {group_size:?}, but a group of hKernel has 1 to {} items",
        kernel.max_group_size
    );
    let count = kernel.max_cooperative_groups(group_size)?;
    if local_bytes == 0 {
        return Ok(count);
    }
    // The driver knows nothing of memory that is only given at the launch.
    let per_group = local_bytes.saturating_add(kernel.properties.localMemSize as usize);
    let per_core = kernel.device.compute.maxSharedLocalMemory as usize / per_group;
    Ok(count.min((per_core as u32).saturating_mul(kernel.device.cores())))
}
