//! What devices say about themselves.

use super::prelude::*;
use crate::object::command::Command;
use crate::object::device::{
    COMPUTE_ORDINAL, COPY_ORDINAL, EUS_PER_SUBSLICE, MAX_GROUP_SIZE, ROOTS, SUBSLICES_PER_SLICE,
    THREADS_PER_EU, are_peers,
};
use crate::object::host_cache;
use crate::object::image::{MAX_LAYERS, MAX_SIDE, MAX_SIDE_3D};
use crate::object::kernel::MAX_ARGUMENTS_SIZE;
use crate::{clock, schedule};

/// SYCL hides a Level Zero device of any other vendor.
const INTEL: u32 = 0x8086;
/// Those that the OpenCL CPU runtime and Intel's GPUs have in common.
const SUB_GROUP_SIZES: [u32; 3] = [8, 16, 32];

pub fn zeDeviceGet(_: Handle<Driver>, count: &mut u32, out: Array<ze_device_handle_t>) -> Result {
    out.fill(count, &ROOTS, |place, device| *place = device.raw())
}

pub fn zeDeviceGetSubDevices(
    device: Handle<Device>,
    count: &mut u32,
    out: Array<ze_device_handle_t>,
) -> Result {
    out.fill(count, device.tiles(), |place, tile| *place = tile.raw())
}

pub fn zeDeviceGetRootDevice(device: Handle<Device>, root: &mut ze_device_handle_t) -> Result {
    give(root, device.tile.map_or(std::ptr::null_mut(), |_| device.root().raw()))
}

pub fn zeDeviceGetProperties(device: Handle<Device>, out: &mut ze_device_properties_t) -> Result {
    let profile = CONFIG.profile;
    let flag = |set: bool, flag| if set { flag } else { 0 };
    *out = ze_device_properties_t {
        type_: profile.device_type,
        vendorId: INTEL,
        deviceId: profile.device_id,
        flags: flag(profile.integrated, ZE_DEVICE_PROPERTY_FLAG_INTEGRATED)
            | flag(device.tile.is_some(), ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE),
        subdeviceId: device.tile.unwrap_or(0),
        coreClockRate: 2000,
        maxMemAllocSize: profile.allocation_limit.min(device.memory()),
        maxHardwareContexts: 65536,
        maxCommandQueuePriority: 0,
        numThreadsPerEU: THREADS_PER_EU,
        physicalEUSimdWidth: 16,
        numEUsPerSubslice: EUS_PER_SUBSLICE,
        numSubslicesPerSlice: SUBSLICES_PER_SLICE,
        numSlices: device.tiles().len().max(1) as u32,
        timerResolution: match out.stype {
            ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2 => clock::frequency(),
            _ => (clock::NANOSECONDS_PER_SECOND / clock::frequency()).max(1),
        },
        timestampValidBits: profile.global_timestamp_bits,
        kernelTimestampValidBits: profile.kernel_timestamp_bits,
        uuid: ze_device_uuid_t { id: device.uuid() },
        ..*out
    };
    copy_text(&mut out.name, &format!("zeal CPU device ({} profile)", profile.name));
    if !profile.old {
        extend_properties(&device, Chain::of(out), out.numSlices);
    }
    Ok(())
}

fn extend_properties(device: &Device, chain: Chain, slices: u32) {
    chain.answer(|ip: &mut ze_device_ip_version_ext_t| ip.ipVersion = CONFIG.profile.ip_version);
    chain.answer(|eus: &mut ze_eu_count_ext_t| {
        eus.numTotalEUs = slices * SUBSLICES_PER_SLICE * EUS_PER_SUBSLICE
    });
    chain.answer(|usable: &mut ze_device_usablemem_size_ext_properties_t| {
        usable.currUsableMemSize = device.card.free_memory().min(device.memory());
    });
    chain.answer(|events: &mut ze_device_event_properties_t| {
        events.flags = ZE_DEVICE_EVENT_PROPERTIES_FLAG_COUNTER_BASED_IPC;
    });
    chain.answer(|mutable: &mut ze_mutable_command_list_exp_properties_t| {
        mutable.mutableCommandListFlags = 0;
        mutable.mutableCommandFlags = CONFIG.profile.mutations;
    });
}

pub fn zeDeviceGetComputeProperties(_: Handle<Device>, out: &mut ze_device_compute_properties_t) -> Result {
    out.maxTotalGroupSize = MAX_GROUP_SIZE;
    [out.maxGroupSizeX, out.maxGroupSizeY, out.maxGroupSizeZ] = [MAX_GROUP_SIZE; 3];
    [out.maxGroupCountX, out.maxGroupCountY, out.maxGroupCountZ] = [u32::MAX; 3];
    out.maxSharedLocalMemory = CONFIG.profile.local_memory;
    out.numSubGroupSizes = SUB_GROUP_SIZES.len() as u32;
    out.subGroupSizes = std::array::from_fn(|index| SUB_GROUP_SIZES.get(index).copied().unwrap_or(0));
    Ok(())
}

pub fn zeDeviceGetModuleProperties(_: Handle<Device>, out: &mut ze_device_module_properties_t) -> Result {
    let ieee = ZE_DEVICE_FP_FLAG_DENORM
        | ZE_DEVICE_FP_FLAG_INF_NAN
        | ZE_DEVICE_FP_FLAG_ROUND_TO_NEAREST
        | ZE_DEVICE_FP_FLAG_ROUND_TO_ZERO
        | ZE_DEVICE_FP_FLAG_ROUND_TO_INF
        | ZE_DEVICE_FP_FLAG_FMA;
    out.spirvVersionSupported = make_version(1, 4);
    out.flags = ZE_DEVICE_MODULE_FLAG_FP16 | ZE_DEVICE_MODULE_FLAG_FP64 | ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS;
    [out.fp16flags, out.fp32flags, out.fp64flags] = [ieee; 3];
    out.maxArgumentsSize = MAX_ARGUMENTS_SIZE;
    out.printfBufferSize = 1 << 20;
    out.nativeKernelSupported.id = *b"zeal-cpu binary\0";
    Chain::of(out).answer(|atomics: &mut ze_float_atomic_ext_properties_t| {
        let all = ZE_DEVICE_FP_ATOMIC_EXT_FLAG_GLOBAL_LOAD_STORE
            | ZE_DEVICE_FP_ATOMIC_EXT_FLAG_GLOBAL_ADD
            | ZE_DEVICE_FP_ATOMIC_EXT_FLAG_GLOBAL_MIN_MAX
            | ZE_DEVICE_FP_ATOMIC_EXT_FLAG_LOCAL_LOAD_STORE
            | ZE_DEVICE_FP_ATOMIC_EXT_FLAG_LOCAL_ADD
            | ZE_DEVICE_FP_ATOMIC_EXT_FLAG_LOCAL_MIN_MAX;
        [atomics.fp16Flags, atomics.fp32Flags, atomics.fp64Flags] = [0, all, all];
    });
    Ok(())
}

pub fn zeDeviceGetCommandQueueGroupProperties(
    device: Handle<Device>,
    count: &mut u32,
    out: Array<ze_command_queue_group_properties_t>,
) -> Result {
    let copy = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
    let compute = copy
        | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE
        | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COOPERATIVE_KERNELS;
    let groups =
        [(COMPUTE_ORDINAL, compute, usize::MAX), (COPY_ORDINAL, copy, CONFIG.profile.copy_engine_pattern)];
    out.fill(count, &groups, |place, &(ordinal, flags, pattern)| {
        place.flags = flags;
        place.maxMemoryFillPatternSize = pattern;
        place.numQueues = device.engines(ordinal);
    })
}

pub fn zeDeviceGetMemoryProperties(
    device: Handle<Device>,
    count: &mut u32,
    out: Array<ze_device_memory_properties_t>,
) -> Result {
    out.fill(count, &[device.memory()], |place, &size| {
        (place.flags, place.maxClockRate, place.maxBusWidth, place.totalSize) = (0, 2400, 64, size);
        copy_text(&mut place.name, "DDR");
        Chain::of(place).answer(|more: &mut ze_device_memory_ext_properties_t| {
            (more.type_, more.physicalSize) = (ZE_DEVICE_MEMORY_EXT_TYPE_DDR, size);
            (more.readBandwidth, more.writeBandwidth, more.bandwidthUnit) = (0, 0, ZE_BANDWIDTH_UNIT_UNKNOWN);
        });
    })
}

pub fn zeDeviceGetMemoryAccessProperties(
    _: Handle<Device>,
    out: &mut ze_device_memory_access_properties_t,
) -> Result {
    let access = ZE_MEMORY_ACCESS_CAP_FLAG_RW | ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC;
    out.hostAllocCapabilities = access;
    out.deviceAllocCapabilities = access;
    out.sharedSingleDeviceAllocCapabilities = access;
    out.sharedCrossDeviceAllocCapabilities = if CONFIG.peer_access { access } else { 0 };
    out.sharedSystemAllocCapabilities = 0;
    Ok(())
}

pub fn zeDeviceGetCacheProperties(
    _: Handle<Device>,
    count: &mut u32,
    out: Array<ze_device_cache_properties_t>,
) -> Result {
    out.fill(count, &[1 << 20], |place, &size| {
        (place.flags, place.cacheSize) = (0, size);
        Chain::of(place).answer(|line: &mut ze_device_cache_line_size_ext_t| line.cacheLineSize = 64);
    })
}

pub fn zeDeviceGetImageProperties(_: Handle<Device>, out: &mut ze_device_image_properties_t) -> Result {
    [out.maxImageDims1D, out.maxImageDims2D, out.maxImageDims3D] = [MAX_SIDE, MAX_SIDE, MAX_SIDE_3D];
    (out.maxImageBufferSize, out.maxImageArraySlices) = (0, MAX_LAYERS);
    (out.maxSamplers, out.maxReadImageArgs, out.maxWriteImageArgs) = (16, 128, 128);
    Ok(())
}

pub fn zeDeviceGetExternalMemoryProperties(
    _: Handle<Device>,
    out: &mut ze_device_external_memory_properties_t,
) -> Result {
    [out.memoryAllocationImportTypes, out.memoryAllocationExportTypes] = [super::memory::EXTERNAL_TYPES; 2];
    [out.imageImportTypes, out.imageExportTypes] = [0; 2];
    Ok(())
}

pub fn zeDeviceGetP2PProperties(
    device: Handle<Device>,
    peer: Handle<Device>,
    out: &mut ze_device_p2p_properties_t,
) -> Result {
    let all = ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS | ZE_DEVICE_P2P_PROPERTY_FLAG_ATOMICS;
    give(&mut out.flags, if are_peers(device.card.index, peer.card.index) { all } else { 0 })
}

pub fn zeDeviceCanAccessPeer(device: Handle<Device>, peer: Handle<Device>, can: &mut ze_bool_t) -> Result {
    give(can, are_peers(device.card.index, peer.card.index).into())
}

/// A lost device fails the call before it gets here.
pub fn zeDeviceGetStatus(_: Handle<Device>) -> Result {
    Ok(())
}

pub fn zeDeviceGetGlobalTimestamps(_: Handle<Device>, host: &mut u64, device: &mut u64) -> Result {
    let (nanoseconds, ticks) = clock::now();
    (*host, *device) = (nanoseconds, clock::as_global(ticks));
    Ok(())
}

pub fn zeDevicePciGetPropertiesExt(device: Handle<Device>, out: &mut ze_pci_ext_properties_t) -> Result {
    out.address = ze_pci_address_ext_t { domain: 0, bus: device.card.index + 1, device: 0, function: 0 };
    // -1 stands for "unknown".
    out.maxSpeed = ze_pci_speed_ext_t { genVersion: -1, width: -1, maxBandwidth: -1 };
    Ok(())
}

pub fn zeDeviceGetVectorWidthPropertiesExt(
    _: Handle<Device>,
    count: &mut u32,
    out: Array<ze_device_vector_width_properties_ext_t>,
) -> Result {
    out.fill(count, &[16], |place, &bytes| {
        place.vector_width_size = bytes;
        [place.preferred_vector_width_char, place.native_vector_width_char] = [bytes; 2];
        [place.preferred_vector_width_short, place.native_vector_width_short] = [bytes / 2; 2];
        [place.preferred_vector_width_half, place.native_vector_width_half] = [bytes / 2; 2];
        [place.preferred_vector_width_int, place.native_vector_width_int] = [bytes / 4; 2];
        [place.preferred_vector_width_long, place.native_vector_width_long] = [1; 2];
        [place.preferred_vector_width_float, place.native_vector_width_float] = [1; 2];
        [place.preferred_vector_width_double, place.native_vector_width_double] = [1; 2];
    })
}

pub fn zeDeviceSynchronize(device: Handle<Device>) -> Result {
    let ends = schedule::ends_of(|command: &Command| command.card == device.card.index);
    host_cache::flushing(|| ends.iter().try_for_each(|end| schedule::wait(end, u64::MAX)))
}
