//! The flags that objects keep or act on. Each type accepts every bit that the specification defines, and
//! names those that mean something here.

use bitflags::{Flags, bitflags};
use ur_sys::*;

use crate::error::{Result, check_flags};

bitflags! {
    #[derive(Clone, Copy)]
    pub struct QueueFlags: ur_queue_flags_t {
        const OUT_OF_ORDER = UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE;
        const PROFILING = UR_QUEUE_FLAG_PROFILING_ENABLE;
        const LOW_PRIORITY = UR_QUEUE_FLAG_PRIORITY_LOW;
        const HIGH_PRIORITY = UR_QUEUE_FLAG_PRIORITY_HIGH;
        const BATCHED = UR_QUEUE_FLAG_SUBMISSION_BATCHED;
        const IMMEDIATE = UR_QUEUE_FLAG_SUBMISSION_IMMEDIATE;
        const LOW_POWER = UR_QUEUE_FLAG_LOW_POWER_EVENTS_SUPPORT_EXP;
        const _ = !UR_QUEUE_FLAGS_MASK;
    }

    #[derive(Clone, Copy, PartialEq)]
    pub struct MemFlags: ur_mem_flags_t {
        const READ_WRITE = UR_MEM_FLAG_READ_WRITE;
        const WRITE_ONLY = UR_MEM_FLAG_WRITE_ONLY;
        const READ_ONLY = UR_MEM_FLAG_READ_ONLY;
        const USE_HOST_POINTER = UR_MEM_FLAG_USE_HOST_POINTER;
        const COPY_HOST_POINTER = UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER;
        /// What kernels may do with the memory.
        const ACCESS = Self::READ_WRITE.bits() | Self::WRITE_ONLY.bits() | Self::READ_ONLY.bits();
        const _ = !UR_MEM_FLAGS_MASK;
    }

    #[derive(Clone, Copy, PartialEq)]
    pub struct MapFlags: ur_map_flags_t {
        const READ = UR_MAP_FLAG_READ;
        const INVALIDATE = UR_MAP_FLAG_WRITE_INVALIDATE_REGION;
        const _ = !UR_MAP_FLAGS_MASK;
    }
}

/// The flags in the argument `name`, which must have no unknown bit.
pub fn read<F: Flags<Bits = u32>>(bits: u32, name: &str) -> Result<F> {
    check_flags(bits, !F::all().bits(), name).map(|()| F::from_bits_retain(bits))
}
