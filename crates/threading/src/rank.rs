//! The order in which locks are taken.
//!
//! A thread that holds a lock may wait only for locks further down the table. `try_lock` never waits, so it is
//! allowed in any order. Two locks of one rank are held together only if the row says `by_address`, and then the
//! one at the lower address is taken first.
//!
//! The order follows a call on its way down: the adapter's objects, then command buffers, queues, events and the
//! driver's objects. Locks under which nothing else is called come last, so that any code can take them. Mind that
//! dropping a value can take a lock too.

/// A row of the table.
pub trait Rank {
    const INDEX: usize;
    const BY_ADDRESS: bool;
}

macro_rules! ranks {
    (@by_address) => { false };
    (@by_address by_address) => { true };
    ($($(#[$doc:meta])+ $name:ident $(: $mode:ident)?,)*) => {
        enum Index { $($name),* }

        #[cfg(debug_assertions)]
        pub(crate) const NAMES: &[&str] = &[$(stringify!($name)),*];

        $(
            $(#[$doc])+
            pub enum $name {}

            impl Rank for $name {
                const INDEX: usize = Index::$name as usize;
                const BY_ADDRESS: bool = ranks!(@by_address $($mode)?);
            }
        )*
    };
}

ranks! {
    // The adapter's objects. They are locked while a command is built, and may submit work or allocate.

    /// The state of the loader's calls to the table getters.
    Handshake,
    /// The graph captures in progress. A captured command is recorded under it.
    Captures,
    /// A graph's recorded commands.
    Graph,
    /// The launches of a command buffer that can be updated.
    RecordedLaunches,
    /// The objects that a command buffer or a graph keeps alive.
    Uses,
    /// A program's binaries and modules.
    Program,
    /// Held while the copy of a memory object on one more device is made, which allocates.
    NewReplica,
    /// The native samplers of a sampler, one for each device that has used it.
    Samplers,
    /// A context's pools for each device.
    DevicePools,

    // The engine. A replay goes through a queue, and a queue through one lane at a time.

    /// A command buffer's recording and its lists.
    CommandBuffer,
    /// An out-of-order queue's choice of lanes.
    Schedule,
    /// A context's lists that pass events between devices.
    CrossDevice,
    /// A context's idle lanes.
    LaneCache,
    /// The list of all contexts.
    Contexts,

    /// What a context destroys once its work has completed.
    Retired,
    /// One lane, locked for each append.
    Lane,
    /// The commands that are held for a device.
    Holder,
    /// A device's recorded lists.
    Executor,
    /// A lane's immediate list, if other threads may send its held commands.
    ImmediateList,
    /// The list of a context's lanes, which a lane joins when it takes a command.
    Lanes,
    /// The host tasks that the polling thread has not picked up.
    HostTasks,
    /// The events that lanes wait for until their host tasks have run.
    UnfinishedHostTasks,

    // What an append uses while its lane is locked.

    /// The events that a lane keeps until their commands have run.
    RetainedEvents,
    /// The events of the earlier runs of a recorded migration.
    MigrationRuns,
    /// Which devices have an up-to-date copy of each part of a memory object.
    Replicas,

    // Memory. Whoever drops the last reference to a buffer comes here, even under a lane's lock.

    /// Freed memory that work in flight may still use.
    Quarantine,
    /// Which devices have enabled access to each other.
    PeerLinks,
    /// A context's allocations and free blocks.
    Heap,
    /// A context's virtual mappings, and the process's imports of host memory.
    Mappings,
    /// The map of all allocations, which stays locked while a list is recorded, patched or submitted.
    MemoryMap,
    /// One native handle of a kernel, locked for the append of a launch. A launch that can be updated locks several.
    KernelHandle: by_address,

    // Events. The trace is told of commands under the engine's locks, and asks their events for times.

    /// The commands that the trace has not seen complete.
    Trace,
    /// The callbacks that the callback thread has not picked up.
    Callbacks,
    /// The events that a join stands for.
    JoinParts,
    /// The times of a timed event.
    EventTimes,
    /// The list of device clocks.
    Clocks,
    /// The last reading of a device's clock.
    Clock,
    /// The native event pool whose slots are being handed out.
    NativeEventPool,

    // The driver's objects.

    /// Held while modules are linked.
    Linking,
    /// For a lock under which at most the driver is called, and no other lock but those below is taken.
    Leaf,
    /// The event that answers for another. Any code may ask an event for its native one.
    StandIn,
    /// The log's file and callback. Any code may log.
    Log,
}
