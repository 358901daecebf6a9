//! The kinds of device and driver that the CPU device can pass for.

use level_zero_sys::*;

const GIB: u64 = 1 << 30;
const KIB: u32 = 1 << 10;

pub struct Profile {
    pub name: &'static str,
    pub device_type: ze_device_type_t,
    pub device_id: u32,
    pub ip_version: u32,
    pub integrated: bool,
    /// Sub-devices of each device; 0 if it has none.
    pub tiles: u32,
    pub compute_engines: u32,
    pub memory: u64,
    /// The largest allocation without the relaxed-limits descriptor.
    pub allocation_limit: u64,
    pub local_memory: u32,
    pub copy_engine_pattern: usize,
    pub global_timestamp_bits: u32,
    pub kernel_timestamp_bits: u32,
    pub mutations: ze_mutable_command_exp_flags_t,
    /// Whether the driver [moves shared memory](crate::object::migration) between the host and the device.
    pub migrates: bool,
    /// Whether the driver passes copies of pageable memory through a staging buffer.
    pub stages_copies: bool,
    /// Whether a kernel's writes to host memory stay in the GPU's cache until it is flushed.
    pub needs_flush: bool,
    /// Whether driver 26.27 fails to count a fill or a copy that flushes, so that its in-order list seems idle.
    pub miscounts_flushes: bool,
    /// A driver of API 1.7, from before counter-based events and nearly every extension.
    pub old: bool,
}

pub const BATTLEMAGE: Profile = Profile {
    name: "battlemage",
    device_type: ZE_DEVICE_TYPE_GPU,
    device_id: 0xe20b,
    ip_version: 0x0500_4000,
    integrated: false,
    tiles: 0,
    compute_engines: 1,
    memory: 12 * GIB,
    allocation_limit: 4 * GIB,
    local_memory: 128 * KIB,
    copy_engine_pattern: 1,
    global_timestamp_bits: 64,
    kernel_timestamp_bits: 64,
    mutations: 0x7f,
    migrates: true,
    stages_copies: true,
    needs_flush: false,
    miscounts_flushes: false,
    old: false,
};

const MAX: Profile = Profile {
    name: "max",
    device_id: 0x0bd5,
    ip_version: 0x030f_0007,
    tiles: 2,
    compute_engines: 4,
    memory: 16 * GIB,
    global_timestamp_bits: 36,
    kernel_timestamp_bits: 32,
    stages_copies: false,
    ..BATTLEMAGE
};

const ARC: Profile = Profile {
    name: "arc",
    device_id: 0x56a0,
    ip_version: 0x030d_c008,
    tiles: 0,
    compute_engines: 1,
    local_memory: 64 * KIB,
    copy_engine_pattern: 16,
    mutations: 0x3e,
    needs_flush: true,
    ..MAX
};

const INTEGRATED: Profile = Profile {
    name: "integrated",
    device_id: 0x64a0,
    ip_version: 0x0501_0004,
    integrated: true,
    migrates: false,
    needs_flush: true,
    miscounts_flushes: true,
    ..BATTLEMAGE
};

const OLD: Profile = Profile { name: "old", mutations: 0, old: true, ..ARC };

/// The sanitizer layer keeps its shadow memory on the host for a device of this type.
const CPU: Profile = Profile {
    name: "cpu",
    device_type: ZE_DEVICE_TYPE_CPU,
    migrates: false,
    stages_copies: false,
    ..BATTLEMAGE
};

pub const ALL: [&Profile; 6] = [&BATTLEMAGE, &MAX, &ARC, &INTEGRATED, &OLD, &CPU];

impl Profile {
    pub fn api_version(&self) -> ze_api_version_t {
        if self.old { ZE_API_VERSION_1_7 } else { ZE_API_VERSION_1_15 }
    }
}

/// Releases of Intel's driver that differ in when they flush the GPU's cache.
#[derive(Clone, Copy, PartialEq)]
pub enum Release {
    /// Before 25.31. A kernel flushes if its counter-based event has host scope. A barrier that an in-order
    /// list skips does not, and neither does a wait for its event.
    V25_22,
    /// As before, but a wait for the event of a skipped barrier flushes.
    V25_31,
    /// From 26.01. A wait for a counter-based event flushes, and so does a barrier that signals one with
    /// host scope. The kernel that signals it does not, and neither does a query.
    V26_27,
}

impl Release {
    pub const ALL: [(&str, Self); 3] =
        [("25.22", Self::V25_22), ("25.31", Self::V25_31), ("26.27", Self::V26_27)];

    /// Major, minor and build, as the driver reports them.
    pub fn version(self, profile: &Profile) -> [u32; 3] {
        match self {
            _ if profile.old => [1, 3, 27642],
            Self::V25_22 => [1, 6, 33944],
            Self::V25_31 => [1, 6, 34666],
            Self::V26_27 => [1, 15, 39122],
        }
    }
}
