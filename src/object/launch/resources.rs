//! Whether the device has the resources for a launch: local memory, and room for all groups of a cooperative one.

use level_zero::{Kernel, Launch};

use crate::error::{Result, ensure};

const KIB: usize = 1 << 10;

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
fn check_cooperative(&Launch { kernel, geometry, arguments, .. }: &Launch) -> Result<()> {
    let groups: u128 = geometry.groups.iter().map(|&count| u128::from(count)).product();
    let most = kernel.max_cooperative_groups(geometry.group_size, Some(arguments))?;
    ensure!(
        groups <= most.into(),
        OUT_OF_RESOURCES,
        "a cooperative launch has {groups} groups: {most} can run at once"
    );
    Ok(())
}

/// How many groups can run at once if each also takes `local_bytes` of local memory. A launch of that many is
/// accepted. `kernel` has never had an argument, since the driver would count the last local ones.
pub fn max_cooperative_groups(kernel: &Kernel, group_size: [u32; 3], local_bytes: usize) -> Result<u32> {
    let items = group_size.iter().fold(1u32, |items, &size| items.saturating_mul(size));
    ensure!(
        (1..=kernel.max_group_size).contains(&items),
        INVALID_WORK_GROUP_SIZE,
        "pLocalWorkSize is {group_size:?}, but a group of hKernel has 1 to {} items",
        kernel.max_group_size
    );
    let count = kernel.max_cooperative_groups(group_size, None)?;
    if local_bytes == 0 {
        return Ok(count);
    }
    // The driver cannot be asked, because the caller does not say which argument takes the memory.
    let available = kernel.device.compute.maxSharedLocalMemory as usize;
    let own = kernel.properties.localMemSize as usize;
    if local_bytes.saturating_add(own) > available {
        return Ok(0);
    }
    let per_group = round_local_memory(local_bytes.next_multiple_of(KIB) + own);
    let by_memory = usable_cores(kernel)? * available as f64 / per_group as f64;
    // The driver allows one group of any size that fits.
    Ok(count.min(by_memory as u32).max(1))
}

/// At least what Intel's driver gives a group that asks for `bytes`: a power of two, or from 24 KiB on also three
/// quarters of one.
fn round_local_memory(bytes: usize) -> usize {
    let power = bytes.next_power_of_two();
    let three_quarters = power / 4 * 3;
    if three_quarters >= bytes.max(24 * KIB) { three_quarters } else { power }
}

/// At most the number of cores that a cooperative launch gets. On a GPU with several compute engines that is a
/// part of them, which the driver shows only in how many small groups it allows.
fn usable_cores(kernel: &Kernel) -> Result<f64> {
    // Smaller groups would run out of barriers before they run out of hardware threads.
    const THREADS: u32 = 4;
    let (device, width) = (&kernel.device.properties, kernel.properties.maxSubgroupSize.max(1));
    let size = kernel.required_group_size().unwrap_or([(THREADS * width).min(kernel.max_group_size), 1, 1]);
    let threads = size.iter().product::<u32>().div_ceil(width);
    let groups = kernel.max_cooperative_groups(size, None)?;
    // One group is allowed however few threads there are, so it proves nothing.
    let running = if groups > 1 { groups * threads } else { 0 };
    Ok(f64::from(running) / f64::from(device.numEUsPerSubslice * device.numThreadsPerEU))
}
