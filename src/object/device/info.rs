//! The answers of `urDeviceGetInfo`, by subject. Each subject passes what it does not know to the next.

use level_zero::sys::*;
use level_zero::{MemoryBank, Sysman, Version};
use ur_sys::*;

use super::{Device, features};
use crate::abi::{self, Handle, Release, Reply, unknown_query, unsupported_query};
use crate::error::Result;
use crate::object::Platform;
use crate::object::flags::QueueFlags;

const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;
/// A sub-buffer may begin at any byte.
const BASE_ALIGNMENT_BITS: u32 = 8;
/// Level Zero sets no limit. This is what clients are used to.
const MAX_CONSTANT_ARGUMENTS: u32 = 64;

#[inline]
pub fn answer(device: &Handle<Device>, name: ur_device_info_t, reply: Reply) -> Result<()> {
    // SYCL asks for this at every launch of a range that has no group size.
    if name == UR_DEVICE_INFO_MAX_WORK_GROUPS_3D {
        return reply.value::<[usize; 3]>(device.native.max_group_counts().map(|count| count as usize));
    }
    answer_by_subject(device, name, reply)
}

#[inline(never)]
fn answer_by_subject(device: &Handle<Device>, name: ur_device_info_t, reply: Reply) -> Result<()> {
    let name = renumber(name, abi::release());
    match features::supported(device, name)? {
        Some(supported) => reply.flag(supported),
        None if name == ur_layout::ZEAL_DEVICE_INFO_FAST_PATHS => reply.string(features::fast_paths(device)),
        // Clients take only this code to mean that an optional query has no answer.
        None => identity(device, name, reply).map_err(|error| match error.native_code() {
            ZE_RESULT_ERROR_UNSUPPORTED_FEATURE | ZE_RESULT_ERROR_UNINITIALIZED => unsupported_query(name),
            _ => error,
        }),
    }
}

/// A query's number in 2026.2, which put `MAX_WORK_GROUPS` before the Xe queries.
fn renumber(name: ur_device_info_t, release: Release) -> ur_device_info_t {
    let moved = UR_DEVICE_INFO_MAX_WORK_GROUPS..=UR_DEVICE_INFO_MAX_LANES_PER_HW_THREAD;
    name + u32::from(release < Release::V2026_2 && moved.contains(&name))
}

/// The UR flags of those Level Zero flags that are set.
fn convert(flags: u32, pairs: &[(u32, u32)]) -> u32 {
    pairs.iter().filter(|(native, _)| flags & native != 0).fold(0, |all, (_, flag)| all | flag)
}

fn identity(device: &Handle<Device>, name: ur_device_info_t, reply: Reply) -> Result<()> {
    let (native, properties) = (device.native, &device.native.properties);
    let luid = || native.luid()?.ok_or_else(|| unsupported_query(name));
    match name {
        UR_DEVICE_INFO_TYPE => reply.value::<ur_device_type_t>(device.kind()),
        UR_DEVICE_INFO_NAME => reply.string(native.name()),
        UR_DEVICE_INFO_VENDOR => reply.string(Platform::VENDOR),
        UR_DEVICE_INFO_VENDOR_ID => reply.value::<u32>(properties.vendorId),
        UR_DEVICE_INFO_DEVICE_ID => reply.value::<u32>(properties.deviceId),
        UR_DEVICE_INFO_UUID => reply.array::<u8>(&properties.uuid.id),
        UR_DEVICE_INFO_LUID => reply.array::<u8>(&luid()?.luid.id),
        UR_DEVICE_INFO_NODE_MASK => reply.value::<u32>(luid()?.nodeMask),
        UR_DEVICE_INFO_PCI_ADDRESS => {
            let ze_pci_address_ext_t { domain, bus, device, function } = native.pci()?.address;
            reply.string(format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}"))
        }
        UR_DEVICE_INFO_IP_VERSION => reply.value::<u32>(native.ip_version),
        UR_DEVICE_INFO_VERSION => reply.string(device.version().to_string()),
        UR_DEVICE_INFO_DRIVER_VERSION | UR_DEVICE_INFO_BACKEND_RUNTIME_VERSION => {
            reply.string(native.driver.version())
        }
        UR_DEVICE_INFO_PROFILE => reply.string(Platform::PROFILE),
        UR_DEVICE_INFO_EXTENSIONS => reply.string(extensions(device)?),
        UR_DEVICE_INFO_PLATFORM => reply.value::<ur_platform_handle_t>(device.platform.raw()),
        UR_DEVICE_INFO_REFERENCE_COUNT => reply.value::<u32>(device.reference_count()),
        UR_DEVICE_INFO_IS_INTEGRATED_GPU | UR_DEVICE_INFO_HOST_UNIFIED_MEMORY => {
            reply.flag(native.is_integrated())
        }
        UR_DEVICE_INFO_AVAILABLE
        | UR_DEVICE_INFO_ENDIAN_LITTLE
        | UR_DEVICE_INFO_PREFERRED_INTEROP_USER_SYNC => reply.flag(true),
        _ => hierarchy(device, name, reply),
    }
}

fn extensions(device: &Device) -> Result<String> {
    let has = device.native.module_limits()?.flags;
    let optional = [
        (has & ZE_DEVICE_MODULE_FLAG_FP16 != 0, "cl_khr_fp16 "),
        (has & ZE_DEVICE_MODULE_FLAG_FP64 != 0, "cl_khr_fp64 "),
        (
            has & ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS != 0,
            "cl_khr_int64_base_atomics cl_khr_int64_extended_atomics ",
        ),
        (device.native.image_limits()?.maxImageDims3D > 0, "cl_khr_3d_image_writes "),
        (device.converts_bfloat16(), "cl_intel_bfloat16_conversions "),
    ];
    Ok(optional
        .iter()
        .filter(|(present, _)| *present)
        .fold(Platform::EXTENSIONS.to_owned(), |all, (_, name)| all + name))
}

fn hierarchy(device: &Handle<Device>, name: ur_device_info_t, reply: Reply) -> Result<()> {
    let handle = |device: Option<&Handle<Device>>| device.map(Handle::raw).unwrap_or_default();
    match name {
        UR_DEVICE_INFO_PARENT_DEVICE => reply.value::<ur_device_handle_t>(handle(device.parent)),
        UR_DEVICE_INFO_COMPOSITE_DEVICE => reply.value::<ur_device_handle_t>(handle(device.composite())),
        UR_DEVICE_INFO_COMPONENT_DEVICES => reply.handles(&device.components()),
        UR_DEVICE_INFO_SUPPORTED_PARTITIONS => reply.array::<ur_device_partition_t>(device.partitions()),
        UR_DEVICE_INFO_PARTITION_MAX_SUB_DEVICES => reply.value::<u32>(device.children().len() as u32),
        UR_DEVICE_INFO_PARTITION_AFFINITY_DOMAIN => {
            let domains =
                UR_DEVICE_AFFINITY_DOMAIN_FLAG_NUMA | UR_DEVICE_AFFINITY_DOMAIN_FLAG_NEXT_PARTITIONABLE;
            let splits = device.partitions().contains(&UR_DEVICE_PARTITION_BY_AFFINITY_DOMAIN);
            reply.value::<ur_device_affinity_domain_flags_t>(if splits { domains } else { 0 })
        }
        UR_DEVICE_INFO_PARTITION_TYPE => {
            let (type_, affinity_domain) = match device.engine {
                Some(_) => (UR_DEVICE_PARTITION_BY_CSLICE, 0),
                None => (UR_DEVICE_PARTITION_BY_AFFINITY_DOMAIN, UR_DEVICE_AFFINITY_DOMAIN_FLAG_NUMA),
            };
            let value = ur_device_partition_value_t { affinity_domain };
            reply.array(device.parent.map(|_| ur_device_partition_property_t { type_, value }).as_slice())
        }
        // A build for a card runs on its tiles.
        UR_DEVICE_INFO_BUILD_ON_SUBDEVICE => reply.flag(false),
        _ => hardware(device, name, reply),
    }
}

fn hardware(device: &Handle<Device>, name: ur_device_info_t, reply: Reply) -> Result<()> {
    let (native, properties) = (device.native, &device.native.properties);
    let xe = || native.xe_topology()?.ok_or_else(|| unsupported_query(name));
    match name {
        UR_DEVICE_INFO_MAX_COMPUTE_UNITS => reply.value::<u32>(device.execution_units()),
        UR_DEVICE_INFO_NUM_COMPUTE_UNITS => reply.value::<u32>(native.cores()),
        UR_DEVICE_INFO_MAX_CLOCK_FREQUENCY => reply.value::<u32>(properties.coreClockRate),
        UR_DEVICE_INFO_PROFILING_TIMER_RESOLUTION => {
            reply.value::<usize>((NANOSECONDS_PER_SECOND / properties.timerResolution.max(1)).max(1) as usize)
        }
        UR_DEVICE_INFO_GPU_EU_COUNT => {
            let exact = native.eu_count()?.map(|count| count.numTotalEUs).filter(|&count| count > 0);
            reply.value::<u32>(exact.unwrap_or(native.cores() * properties.numEUsPerSubslice))
        }
        UR_DEVICE_INFO_GPU_EU_SIMD_WIDTH => reply.value::<u32>(properties.physicalEUSimdWidth),
        UR_DEVICE_INFO_GPU_EU_SLICES => reply.value::<u32>(properties.numSlices),
        UR_DEVICE_INFO_GPU_SUBSLICES_PER_SLICE => reply.value::<u32>(properties.numSubslicesPerSlice),
        UR_DEVICE_INFO_GPU_EU_COUNT_PER_SUBSLICE => reply.value::<u32>(properties.numEUsPerSubslice),
        UR_DEVICE_INFO_GPU_HW_THREADS_PER_EU => reply.value::<u32>(properties.numThreadsPerEU),
        UR_DEVICE_INFO_XE_STACK_COUNT => reply.value::<u32>(xe()?.numXeStacks),
        UR_DEVICE_INFO_XE_REGIONS_PER_STACK => reply.value::<u32>(xe()?.numXeRegionsPerStack),
        UR_DEVICE_INFO_XE_CLUSTERS_PER_REGION => reply.value::<u32>(xe()?.numXeClustersPerRegion),
        UR_DEVICE_INFO_XE_CORES_PER_CLUSTER => reply.value::<u32>(xe()?.numXeCorePerCluster),
        UR_DEVICE_INFO_EUS_PER_XE_CORE => reply.value::<u32>(xe()?.numExecutionEnginesPerXeCore),
        UR_DEVICE_INFO_MAX_LANES_PER_HW_THREAD => reply.value::<u32>(xe()?.maxNumLanesPerHwThread),
        _ => launches(device, name, reply),
    }
}

fn launches(device: &Handle<Device>, name: ur_device_info_t, reply: Reply) -> Result<()> {
    let (native, compute) = (device.native, &device.native.compute);
    let widen = |sizes: [u32; 3]| sizes.map(|size| size as usize);
    match name {
        UR_DEVICE_INFO_MAX_WORK_ITEM_DIMENSIONS => reply.value::<u32>(3),
        UR_DEVICE_INFO_MAX_WORK_ITEM_SIZES => reply.array::<usize>(&widen(native.max_group_sizes())),
        UR_DEVICE_INFO_MAX_WORK_GROUP_SIZE => reply.value::<usize>(compute.maxTotalGroupSize as usize),
        UR_DEVICE_INFO_MAX_WORK_GROUPS => {
            reply.value::<usize>(widen(native.max_group_counts()).into_iter().fold(1, usize::saturating_mul))
        }
        UR_DEVICE_INFO_SUB_GROUP_SIZES_INTEL => reply.array::<u32>(native.sub_group_sizes()),
        UR_DEVICE_INFO_MAX_NUM_SUB_GROUPS => {
            let smallest = native.sub_group_sizes().iter().min();
            reply.value::<u32>(
                smallest.and_then(|&size| compute.maxTotalGroupSize.checked_div(size)).unwrap_or(0),
            )
        }
        UR_DEVICE_INFO_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS => reply.flag(false),
        UR_DEVICE_INFO_MAX_PARAMETER_SIZE => {
            reply.value::<usize>(native.module_limits()?.maxArgumentsSize as usize)
        }
        UR_DEVICE_INFO_MAX_CONSTANT_ARGS => reply.value::<u32>(MAX_CONSTANT_ARGUMENTS),
        UR_DEVICE_INFO_EXECUTION_CAPABILITIES => {
            reply.value::<ur_device_exec_capability_flags_t>(UR_DEVICE_EXEC_CAPABILITY_FLAG_KERNEL)
        }
        UR_DEVICE_INFO_KERNEL_LAUNCH_CAPABILITIES => {
            reply.value::<ur_kernel_launch_properties_flags_t>(features::launch_properties(device))
        }
        UR_DEVICE_INFO_COMMAND_BUFFER_UPDATE_CAPABILITIES_EXP => {
            reply
                .value::<ur_device_command_buffer_update_capability_flags_t>(features::COMMAND_BUFFER_UPDATES)
        }
        UR_DEVICE_INFO_QUEUE_PROPERTIES | UR_DEVICE_INFO_QUEUE_ON_HOST_PROPERTIES => {
            reply.value::<ur_queue_flags_t>((QueueFlags::OUT_OF_ORDER | QueueFlags::PROFILING).bits())
        }
        UR_DEVICE_INFO_QUEUE_ON_DEVICE_PROPERTIES => reply.value::<ur_queue_flags_t>(0),
        UR_DEVICE_INFO_MAX_COMPUTE_QUEUE_INDICES => {
            reply.value::<u32>(device.engine.map_or(native.compute_group.numQueues, |_| 1))
        }
        _ => language(device, name, reply),
    }
}

/// The first build of Intel's driver whose compiler can read the sub-group clock.
const FIRST_DRIVER_WITH_CLOCK: Version = Version([1, 6, 34666]);

/// What a kernel may use.
fn language(device: &Handle<Device>, name: ur_device_info_t, reply: Reply) -> Result<()> {
    let native = device.native;
    match name {
        UR_DEVICE_INFO_COMPILER_AVAILABLE | UR_DEVICE_INFO_LINKER_AVAILABLE => reply.flag(true),
        UR_DEVICE_INFO_IL_VERSION => {
            let version = native.module_limits()?.spirvVersionSupported;
            reply.string(format!("SPIR-V_{}.{} ", version >> 16, version & 0xffff))
        }
        UR_DEVICE_INFO_BUILT_IN_KERNELS => reply.string(""),
        UR_DEVICE_INFO_ADDRESS_BITS => reply.value::<u32>(u64::BITS),
        UR_DEVICE_INFO_PRINTF_BUFFER_SIZE => {
            reply.value::<usize>(native.module_limits()?.printfBufferSize as usize)
        }
        UR_DEVICE_INFO_USE_NATIVE_ASSERT => reply.flag(true),
        UR_DEVICE_INFO_HALF_FP_CONFIG => {
            reply.value::<u32>(floating_point(native.module_limits()?.fp16flags))
        }
        UR_DEVICE_INFO_SINGLE_FP_CONFIG => {
            reply.value::<u32>(floating_point(native.module_limits()?.fp32flags))
        }
        UR_DEVICE_INFO_DOUBLE_FP_CONFIG => {
            reply.value::<u32>(floating_point(native.module_limits()?.fp64flags))
        }
        UR_DEVICE_INFO_ATOMIC_64 => {
            reply.flag(native.module_limits()?.flags & ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS != 0)
        }
        // Every order and every scope.
        UR_DEVICE_INFO_ATOMIC_MEMORY_ORDER_CAPABILITIES | UR_DEVICE_INFO_ATOMIC_FENCE_ORDER_CAPABILITIES => {
            reply.value::<u32>(!UR_MEMORY_ORDER_CAPABILITY_FLAGS_MASK)
        }
        UR_DEVICE_INFO_ATOMIC_MEMORY_SCOPE_CAPABILITIES | UR_DEVICE_INFO_ATOMIC_FENCE_SCOPE_CAPABILITIES => {
            reply.value::<u32>(!UR_MEMORY_SCOPE_CAPABILITY_FLAGS_MASK)
        }
        UR_DEVICE_INFO_BFLOAT16_CONVERSIONS_NATIVE => reply.flag(device.converts_bfloat16()),
        UR_DEVICE_INFO_ESIMD_SUPPORT => reply.flag(native.is_intel_gpu()),
        UR_DEVICE_INFO_CLOCK_SUB_GROUP_SUPPORT_EXP => reply.flag(
            native.is_intel_gpu() && Version::read(&native.driver.version()) >= FIRST_DRIVER_WITH_CLOCK,
        ),
        UR_DEVICE_INFO_CLOCK_WORK_GROUP_SUPPORT_EXP | UR_DEVICE_INFO_CLOCK_DEVICE_SUPPORT_EXP => {
            reply.flag(false)
        }
        UR_DEVICE_INFO_2D_BLOCK_ARRAY_CAPABILITIES_EXP => reply.value::<u32>(convert(
            native.block_arrays()?.map_or(0, |arrays| arrays.flags),
            &[
                (ZE_INTEL_DEVICE_EXP_FLAG_2D_BLOCK_LOAD, UR_EXP_DEVICE_2D_BLOCK_ARRAY_CAPABILITY_FLAG_LOAD),
                (ZE_INTEL_DEVICE_EXP_FLAG_2D_BLOCK_STORE, UR_EXP_DEVICE_2D_BLOCK_ARRAY_CAPABILITY_FLAG_STORE),
            ],
        )),
        UR_DEVICE_INFO_PREFERRED_VECTOR_WIDTH_LONG_LONG => {
            language(device, UR_DEVICE_INFO_PREFERRED_VECTOR_WIDTH_LONG, reply)
        }
        UR_DEVICE_INFO_NATIVE_VECTOR_WIDTH_LONG_LONG => {
            language(device, UR_DEVICE_INFO_NATIVE_VECTOR_WIDTH_LONG, reply)
        }
        UR_DEVICE_INFO_PREFERRED_VECTOR_WIDTH_CHAR..=UR_DEVICE_INFO_NATIVE_VECTOR_WIDTH_HALF => reply
            .value::<u32>(
                vector_widths(native)?.as_flattened()
                    [(name - UR_DEVICE_INFO_PREFERRED_VECTOR_WIDTH_CHAR) as usize],
            ),
        _ => memory(device, name, reply),
    }
}

fn floating_point(flags: ze_device_fp_flags_t) -> ur_device_fp_capability_flags_t {
    convert(
        flags,
        &[
            (ZE_DEVICE_FP_FLAG_DENORM, UR_DEVICE_FP_CAPABILITY_FLAG_DENORM),
            (ZE_DEVICE_FP_FLAG_INF_NAN, UR_DEVICE_FP_CAPABILITY_FLAG_INF_NAN),
            (ZE_DEVICE_FP_FLAG_ROUND_TO_NEAREST, UR_DEVICE_FP_CAPABILITY_FLAG_ROUND_TO_NEAREST),
            (ZE_DEVICE_FP_FLAG_ROUND_TO_ZERO, UR_DEVICE_FP_CAPABILITY_FLAG_ROUND_TO_ZERO),
            (ZE_DEVICE_FP_FLAG_ROUND_TO_INF, UR_DEVICE_FP_CAPABILITY_FLAG_ROUND_TO_INF),
            (ZE_DEVICE_FP_FLAG_FMA, UR_DEVICE_FP_CAPABILITY_FLAG_FMA),
            (
                ZE_DEVICE_FP_FLAG_ROUNDED_DIVIDE_SQRT,
                UR_DEVICE_FP_CAPABILITY_FLAG_CORRECTLY_ROUNDED_DIVIDE_SQRT,
            ),
            (ZE_DEVICE_FP_FLAG_SOFT_FLOAT, UR_DEVICE_FP_CAPABILITY_FLAG_SOFT_FLOAT),
        ],
    )
}

/// The preferred and then the native widths of char, short, int, long, float, double and half, which is the
/// order of their queries.
fn vector_widths(native: &level_zero::Device) -> Result<[[u32; 7]; 2]> {
    // What Intel's GPUs had before their driver could say.
    const USUAL: [u32; 7] = [16, 8, 4, 1, 1, 1, 8];
    let mut widths = native.vector_widths()?.map_or([USUAL; 2], |w| {
        [
            [
                w.preferred_vector_width_char,
                w.preferred_vector_width_short,
                w.preferred_vector_width_int,
                w.preferred_vector_width_long,
                w.preferred_vector_width_float,
                w.preferred_vector_width_double,
                w.preferred_vector_width_half,
            ],
            [
                w.native_vector_width_char,
                w.native_vector_width_short,
                w.native_vector_width_int,
                w.native_vector_width_long,
                w.native_vector_width_float,
                w.native_vector_width_double,
                w.native_vector_width_half,
            ],
        ]
    });
    // A type that the device lacks has width 0.
    let has = native.module_limits()?.flags;
    for [.., double, half] in &mut widths {
        *double = if has & ZE_DEVICE_MODULE_FLAG_FP64 == 0 { 0 } else { (*double).max(1) };
        *half = if has & ZE_DEVICE_MODULE_FLAG_FP16 == 0 { 0 } else { *half };
    }
    Ok(widths)
}

fn memory(device: &Handle<Device>, name: ur_device_info_t, reply: Reply) -> Result<()> {
    let native = device.native;
    let slowest = |of: fn(&MemoryBank) -> u32| {
        native.memory_banks().map(|banks| banks.iter().map(of).min().unwrap_or(0))
    };
    match name {
        UR_DEVICE_INFO_GLOBAL_MEM_SIZE => reply.value::<u64>(native.memory_size()?),
        UR_DEVICE_INFO_GLOBAL_MEM_FREE => {
            reply.value::<u64>(device.free_memory()?.ok_or_else(|| unsupported_query(name))?)
        }
        UR_DEVICE_INFO_MAX_MEM_ALLOC_SIZE => reply.value::<u64>(device.max_allocation()?),
        UR_DEVICE_INFO_MAX_CONSTANT_BUFFER_SIZE => {
            reply.value::<u64>(native.image_limits()?.maxImageBufferSize)
        }
        UR_DEVICE_INFO_MEM_BASE_ADDR_ALIGN => reply.value::<u32>(BASE_ALIGNMENT_BITS),
        UR_DEVICE_INFO_MEMORY_CLOCK_RATE => reply.value::<u32>(slowest(|bank| bank.clock_megahertz)?),
        UR_DEVICE_INFO_MEMORY_BUS_WIDTH => reply.value::<u32>(slowest(|bank| bank.bus_bits)?),
        UR_DEVICE_INFO_MAX_MEMORY_BANDWIDTH => reply
            .value::<u64>(native.memory_banks()?.iter().map(|bank| bank.bytes_per_second).max().unwrap_or(0)),
        UR_DEVICE_INFO_ERROR_CORRECTION_SUPPORT => {
            reply.flag(native.properties.flags & ZE_DEVICE_PROPERTY_FLAG_ECC != 0)
        }
        UR_DEVICE_INFO_GLOBAL_MEM_CACHE_TYPE => {
            reply.value::<ur_device_mem_cache_type_t>(UR_DEVICE_MEM_CACHE_TYPE_READ_WRITE_CACHE)
        }
        UR_DEVICE_INFO_GLOBAL_MEM_CACHE_SIZE => reply.value::<u64>(native.cache()?.bytes as u64),
        UR_DEVICE_INFO_GLOBAL_MEM_CACHELINE_SIZE => {
            reply.value::<u32>(native.cache()?.line_bytes.max(1) as u32)
        }
        UR_DEVICE_INFO_LOCAL_MEM_TYPE => {
            reply.value::<ur_device_local_mem_type_t>(UR_DEVICE_LOCAL_MEM_TYPE_LOCAL)
        }
        UR_DEVICE_INFO_LOCAL_MEM_SIZE => reply.value::<u64>(native.compute.maxSharedLocalMemory.into()),
        UR_DEVICE_INFO_USM_HOST_SUPPORT => {
            reply.value::<u32>(access(native.memory_access()?.hostAllocCapabilities))
        }
        UR_DEVICE_INFO_USM_DEVICE_SUPPORT => {
            reply.value::<u32>(access(native.memory_access()?.deviceAllocCapabilities))
        }
        UR_DEVICE_INFO_USM_SINGLE_SHARED_SUPPORT => {
            reply.value::<u32>(access(native.memory_access()?.sharedSingleDeviceAllocCapabilities))
        }
        UR_DEVICE_INFO_USM_CROSS_SHARED_SUPPORT => {
            reply.value::<u32>(access(native.memory_access()?.sharedCrossDeviceAllocCapabilities))
        }
        UR_DEVICE_INFO_USM_SYSTEM_SHARED_SUPPORT => {
            reply.value::<u32>(access(native.memory_access()?.sharedSystemAllocCapabilities))
        }
        _ => images(device, name, reply),
    }
}

fn access(flags: ze_memory_access_cap_flags_t) -> ur_device_usm_access_capability_flags_t {
    convert(
        flags,
        &[
            (ZE_MEMORY_ACCESS_CAP_FLAG_RW, UR_DEVICE_USM_ACCESS_CAPABILITY_FLAG_ACCESS),
            (ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC, UR_DEVICE_USM_ACCESS_CAPABILITY_FLAG_ATOMIC_ACCESS),
            (ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT, UR_DEVICE_USM_ACCESS_CAPABILITY_FLAG_CONCURRENT_ACCESS),
            (
                ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT_ATOMIC,
                UR_DEVICE_USM_ACCESS_CAPABILITY_FLAG_ATOMIC_CONCURRENT_ACCESS,
            ),
        ],
    )
}

fn images(device: &Handle<Device>, name: ur_device_info_t, reply: Reply) -> Result<()> {
    let (limits, linear) = (|| device.native.image_limits(), || device.native.linear_images());
    match name {
        UR_DEVICE_INFO_MAX_READ_IMAGE_ARGS => reply.value::<u32>(limits()?.maxReadImageArgs),
        UR_DEVICE_INFO_MAX_WRITE_IMAGE_ARGS => reply.value::<u32>(limits()?.maxWriteImageArgs),
        UR_DEVICE_INFO_MAX_READ_WRITE_IMAGE_ARGS => reply.value::<u32>(0),
        UR_DEVICE_INFO_MAX_SAMPLERS => reply.value::<u32>(limits()?.maxSamplers),
        UR_DEVICE_INFO_IMAGE2D_MAX_WIDTH | UR_DEVICE_INFO_IMAGE2D_MAX_HEIGHT => {
            reply.value::<usize>(limits()?.maxImageDims2D as usize)
        }
        UR_DEVICE_INFO_IMAGE3D_MAX_WIDTH
        | UR_DEVICE_INFO_IMAGE3D_MAX_HEIGHT
        | UR_DEVICE_INFO_IMAGE3D_MAX_DEPTH => reply.value::<usize>(limits()?.maxImageDims3D as usize),
        UR_DEVICE_INFO_IMAGE_MAX_BUFFER_SIZE => reply.value::<usize>(limits()?.maxImageBufferSize as usize),
        UR_DEVICE_INFO_IMAGE_MAX_ARRAY_SIZE => reply.value::<usize>(limits()?.maxImageArraySlices as usize),
        UR_DEVICE_INFO_IMAGE_PITCH_ALIGN_EXP => reply.value::<u32>(linear()?.pitch_alignment as u32),
        UR_DEVICE_INFO_MAX_IMAGE_LINEAR_WIDTH_EXP => reply.value::<usize>(linear()?.max_width),
        UR_DEVICE_INFO_MAX_IMAGE_LINEAR_HEIGHT_EXP => reply.value::<usize>(linear()?.max_height),
        UR_DEVICE_INFO_MAX_IMAGE_LINEAR_PITCH_EXP => reply.value::<usize>(linear()?.max_pitch),
        _ => sensors(device, name, reply),
    }
}

fn sensors(device: &Device, name: ur_device_info_t, reply: Reply) -> Result<()> {
    fn read<T>(
        device: &Device,
        name: ur_device_info_t,
        sensor: fn(&Sysman) -> level_zero::Result<Option<T>>,
    ) -> Result<T> {
        device.sysman().as_ref().map_or(Ok(None), sensor)?.ok_or_else(|| unsupported_query(name))
    }
    match name {
        UR_DEVICE_INFO_FAN_SPEED => reply.value::<i32>(read(device, name, Sysman::fan_speed)?),
        UR_DEVICE_INFO_MIN_POWER_LIMIT => reply.value::<i32>(read(device, name, Sysman::power_limits)?[0]),
        UR_DEVICE_INFO_MAX_POWER_LIMIT => reply.value::<i32>(read(device, name, Sysman::power_limits)?[1]),
        UR_DEVICE_INFO_CURRENT_CLOCK_THROTTLE_REASONS => {
            reply.value::<u32>(throttling(read(device, name, Sysman::throttle_reasons)?))
        }
        ..=UR_DEVICE_INFO_ENQUEUE_HOST_TASK_SUPPORT_EXP => Err(unsupported_query(name)),
        _ => Err(unknown_query(name)),
    }
}

fn throttling(reasons: zes_freq_throttle_reason_flags_t) -> ur_device_throttle_reasons_flags_t {
    let named = [
        (ZES_FREQ_THROTTLE_REASON_FLAG_AVE_PWR_CAP, UR_DEVICE_THROTTLE_REASONS_FLAG_POWER_CAP),
        (ZES_FREQ_THROTTLE_REASON_FLAG_BURST_PWR_CAP, UR_DEVICE_THROTTLE_REASONS_FLAG_POWER_CAP),
        (ZES_FREQ_THROTTLE_REASON_FLAG_POWER, UR_DEVICE_THROTTLE_REASONS_FLAG_POWER_CAP),
        (ZES_FREQ_THROTTLE_REASON_FLAG_CURRENT_LIMIT, UR_DEVICE_THROTTLE_REASONS_FLAG_CURRENT_LIMIT),
        (ZES_FREQ_THROTTLE_REASON_FLAG_THERMAL_LIMIT, UR_DEVICE_THROTTLE_REASONS_FLAG_THERMAL_LIMIT),
        (ZES_FREQ_THROTTLE_REASON_FLAG_THERMAL, UR_DEVICE_THROTTLE_REASONS_FLAG_THERMAL_LIMIT),
        (ZES_FREQ_THROTTLE_REASON_FLAG_PSU_ALERT, UR_DEVICE_THROTTLE_REASONS_FLAG_PSU_ALERT),
        (ZES_FREQ_THROTTLE_REASON_FLAG_SW_RANGE, UR_DEVICE_THROTTLE_REASONS_FLAG_SW_RANGE),
        (ZES_FREQ_THROTTLE_REASON_FLAG_HW_RANGE, UR_DEVICE_THROTTLE_REASONS_FLAG_HW_RANGE),
    ];
    let others = named.iter().fold(u32::MAX, |others, (reason, _)| others & !reason);
    convert(reasons, &named) | convert(reasons, &[(others, UR_DEVICE_THROTTLE_REASONS_FLAG_OTHER)])
}
