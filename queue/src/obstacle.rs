//! Why a command goes to the driver by itself, and not in a recorded list.

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Obstacles: u32 {
        // What the guard finds in a command.

        /// It is no launch, fill or plain copy: a prefetch, a copy of rows or of an image, a graph or a host task.
        const OPERATION = 1 << 0;
        /// It waits for or signals an event that the host, another process or another device controls.
        const FOREIGN_EVENT = 1 << 1;
        const COOPERATIVE = 1 << 2;
        /// Some of its arguments are set on the native kernel, or that kernel can have no twin.
        const NATIVE_KERNEL = 1 << 3;
        const IMAGE = 1 << 4;
        /// It can reach shared memory, which the driver migrates at the moment of submission.
        const SHARED_MEMORY = 1 << 5;
        /// It copies to or from memory that is not USM, or that is on another device.
        const PAGEABLE_COPY = 1 << 6;
        /// It moves so much host memory that a copy engine should do it.
        const LARGE_COPY = 1 << 7;

        // What the guard finds around it.

        /// Its queue's native list is known outside.
        const NATIVE_QUEUE = 1 << 8;
        /// A tool traces Level Zero, and has to see every launch.
        const TRACED = 1 << 9;
        /// Its thread has a real-time policy, and could keep the alarm's thread from running.
        const REAL_TIME = 1 << 10;
        /// It can overlap with work of another queue, which a list would end.
        const OVERLAP = 1 << 11;

        // What the planner and the cache decide.

        /// It is the first or the last command between two waits.
        const EDGE = 1 << 12;
        /// Too few commands that can be held come in a row.
        const SHORT = 1 << 13;
        /// Too little has been saved so far to pay for a list.
        const LEARNING = 1 << 14;
        /// Holding was tried, and the device finished no sooner.
        const NO_GAIN = 1 << 15;
        /// Every list that it could use is in flight or taken.
        const NO_LIST = 1 << 16;
        /// The driver or the system refused a call.
        const FAILURE = 1 << 17;
    }
}

impl Obstacles {
    /// These if `condition` holds, and otherwise none.
    #[inline]
    pub(crate) fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::empty() }
    }
}
