//! What the card says about itself: an Arc B580 with one tile.

use std::slice;

use crate::uapi::*;
use crate::{Errno, clock};

pub const ADDRESS_BITS: u64 = 48;
pub const DEVICE_PAGE: u64 = 64 << 10;
const HOST_PAGE: u64 = 4 << 10;
const MEMORY_SIZE: u64 = 12 << 30;
const PCI_DEVICE_ID: u64 = 0xe20b;
const IP_VERSION: (u16, u16) = (20, 1);
const HIGHEST_QUEUE_PRIORITY: u64 = 2;
const SLICES: u32 = 5;
const XE_CORES: u32 = 20;
const UNITS_PER_CORE: u32 = 8;
const L3_BANKS: u32 = 24;

/// The firmware's table of limits, whose keys are those of the kernel's `intel_hwconfig` list.
const LIMITS: [(Limit, u32); 11] = [
    (Limit::Slices, SLICES),
    (Limit::DualSubslices, XE_CORES),
    (Limit::UnitsPerDualSubslice, UNITS_PER_CORE),
    (Limit::MemoryChannels, 12),
    (Limit::MemoryType, GDDR6),
    (Limit::ThreadsPerUnit, 8),
    (Limit::RenderEngines, 1),
    (Limit::ComputeEngines, 2),
    (Limit::ContextStateMegabytes, 64),
    (Limit::L3BankKilobytes, 256),
    (Limit::LocalMemoryKilobytes, 128),
];
const GDDR6: u32 = 4;

#[derive(Clone, Copy)]
enum Limit {
    Slices = 1,
    DualSubslices = 2,
    UnitsPerDualSubslice = 3,
    MemoryChannels = 10,
    MemoryType = 11,
    ThreadsPerUnit = 15,
    RenderEngines = 23,
    ComputeEngines = 24,
    ContextStateMegabytes = 62,
    L3BankKilobytes = 64,
    LocalMemoryKilobytes = 65,
}

/// The reply to a `DRM_XE_DEVICE_QUERY_*`.
pub fn describe(query: u32) -> Result<Vec<u8>, Errno> {
    Ok(match query {
        DRM_XE_DEVICE_QUERY_CONFIG => {
            let flags = DRM_XE_QUERY_CONFIG_FLAG_HAS_VRAM.into();
            counted(&[PCI_DEVICE_ID, flags, DEVICE_PAGE, ADDRESS_BITS, HIGHEST_QUEUE_PRIORITY])
        }
        // Each entry is a key, a length in words and a value.
        DRM_XE_DEVICE_QUERY_HWCONFIG => bytes(&LIMITS.map(|(key, value)| [key as u32, 1, value])),
        DRM_XE_DEVICE_QUERY_GT_LIST => counted(&[drm_xe_gt {
            reference_clock: clock::TICKS_PER_SECOND,
            near_mem_regions: 1 << DRM_XE_MEM_REGION_CLASS_VRAM,
            far_mem_regions: 1 << DRM_XE_MEM_REGION_CLASS_SYSMEM,
            ip_ver_major: IP_VERSION.0,
            ip_ver_minor: IP_VERSION.1,
            ..Default::default()
        }]),
        DRM_XE_DEVICE_QUERY_ENGINES => counted(&[
            engine(DRM_XE_ENGINE_CLASS_RENDER, 0),
            engine(DRM_XE_ENGINE_CLASS_COPY, 0),
            engine(DRM_XE_ENGINE_CLASS_COMPUTE, 0),
            engine(DRM_XE_ENGINE_CLASS_COMPUTE, 1),
        ]),
        DRM_XE_DEVICE_QUERY_MEM_REGIONS => counted(&[
            region(DRM_XE_MEM_REGION_CLASS_SYSMEM, HOST_PAGE),
            region(DRM_XE_MEM_REGION_CLASS_VRAM, DEVICE_PAGE),
        ]),
        DRM_XE_DEVICE_QUERY_GT_TOPOLOGY => bytes(&[
            Topology::new(DRM_XE_TOPO_DSS_GEOMETRY, XE_CORES),
            Topology::new(DRM_XE_TOPO_DSS_COMPUTE, XE_CORES),
            Topology::new(DRM_XE_TOPO_L3_BANK, L3_BANKS),
            Topology::new(DRM_XE_TOPO_SIMD16_EU_PER_DSS, UNITS_PER_CORE),
        ]),
        DRM_XE_DEVICE_QUERY_ENGINE_CYCLES => {
            let now = clock::nanoseconds();
            bytes(&[drm_xe_query_engine_cycles {
                width: u64::BITS,
                engine_cycles: clock::ticks_at(now),
                cpu_timestamp: now,
                ..Default::default()
            }])
        }
        _ => return Err(libc::EINVAL),
    })
}

fn engine(class: u32, instance: u16) -> drm_xe_engine {
    let instance = drm_xe_engine_class_instance {
        engine_class: class as u16,
        engine_instance: instance,
        gt_id: 0,
        pad: 0,
    };
    drm_xe_engine { instance, ..Default::default() }
}

fn region(class: drm_xe_memory_class, page: u64) -> drm_xe_mem_region {
    drm_xe_mem_region {
        mem_class: class as u16,
        instance: class as u16,
        min_page_size: page as u32,
        total_size: MEMORY_SIZE,
        cpu_visible_size: MEMORY_SIZE,
        ..Default::default()
    }
}

/// `drm_xe_query_topology_mask`, with a mask of one word.
#[repr(C)]
struct Topology {
    gt_id: u16,
    kind: u16,
    mask_bytes: u32,
    mask: u64,
}

impl Topology {
    fn new(kind: u32, present: u32) -> Self {
        Self { gt_id: 0, kind: kind as u16, mask_bytes: u64::BITS / 8, mask: (1 << present) - 1 }
    }
}

/// A 32-bit count, 32 bits of padding, and the items.
fn counted<T>(items: &[T]) -> Vec<u8> {
    [bytes(&[items.len() as u32, 0]), bytes(items)].concat()
}

fn bytes<T>(items: &[T]) -> Vec<u8> {
    // SAFETY: this file passes only integers and kernel structures, which spell out their padding.
    unsafe { slice::from_raw_parts(items.as_ptr().cast(), size_of_val(items)) }.to_vec()
}
