//! A queue: the engine's, with the properties that it was made with.

use std::sync::atomic::{
    AtomicBool, AtomicU64,
    Ordering::{Acquire, Relaxed},
};

use event_pool::{Event, WaitMode};
use level_zero::sys::ze_command_queue_group_properties_t;
use level_zero::{List, Priority};
use queue::{Mode, QueueOptions, Signal};
use ur_sys::*;

use super::flags::QueueFlags;
use super::plan::Planner;
use super::usm::peers;
use super::{Context, Device, Target};
use crate::abi::{Handle, Object, Ref};
use crate::config;
use crate::error::{Result, ensure};

pub struct Queue {
    // Fields are dropped in order, and the lanes have to go back to the engine before the context goes.
    pub lanes: queue::Queue,
    pub context: Ref<Context>,
    pub device: &'static Handle<Device>,
    pub flags: QueueFlags,
    /// Whether every command has run when its call returns.
    pub blocking: bool,
    /// Whether, when it last looked, the queue was in a capture or its device had never been given work. One flag
    /// stands for both, so that the usual command tests only one.
    pub(super) takes_slow_path: AtomicBool,
    /// The longest pattern that its engine fills with.
    longest_pattern: usize,
    id: u64,
}

impl Object for Queue {
    type Opaque = ur_queue_handle_t_;
    const WAITS_WHEN_DROPPED: bool = true;
}

fn options(flags: QueueFlags, engine: Option<u32>) -> Result<QueueOptions> {
    let config = config::get();
    ensure!(
        !flags.contains(QueueFlags::LOW_PRIORITY | QueueFlags::HIGH_PRIORITY),
        INVALID_QUEUE_PROPERTIES,
        "pProperties asks for both low and high priority"
    );
    ensure!(
        !flags.contains(QueueFlags::BATCHED | QueueFlags::IMMEDIATE),
        INVALID_QUEUE_PROPERTIES,
        "pProperties asks for both batched and immediate submission"
    );
    let mode = if flags.contains(QueueFlags::BATCHED) || config.force_batched {
        Mode::Batched
    } else {
        Mode::Immediate
    };
    let priority = match () {
        () if flags.contains(QueueFlags::LOW_PRIORITY) => Priority::Low,
        () if flags.contains(QueueFlags::HIGH_PRIORITY) => Priority::High,
        () => Priority::Normal,
    };
    let out_of_order = flags.contains(QueueFlags::OUT_OF_ORDER);
    Ok(QueueOptions { out_of_order, mode, priority, engine, copy_offload: true })
}

impl Queue {
    /// `index` picks one of the device's compute engines.
    pub fn new(
        on @ Target { context, device }: Target,
        flags: QueueFlags,
        index: Option<u32>,
    ) -> Result<Ref<Self>> {
        let engines = if device.engine.is_some() { 1 } else { device.native.compute_group.numQueues };
        ensure!(index.unwrap_or(0) < engines, INVALID_VALUE, "computeIndex is not below {engines}");
        let lanes =
            queue::Queue::new(&context.engine, device.native, options(flags, device.engine.or(index))?)?;
        Ok(Self::assemble(lanes, on, flags, &device.native.compute_group))
    }

    /// A queue on the caller's `list`, which runs on an engine of `group`.
    pub fn adopt(
        on: Target,
        flags: QueueFlags,
        list: List,
        group: &ze_command_queue_group_properties_t,
    ) -> Result<Ref<Self>> {
        // The caller may append to the list too.
        peers::prepare_for_work(on.device.native)?;
        let lanes = queue::Queue::adopt(&on.context.engine, on.device.native, list)?;
        Ok(Self::assemble(lanes, on, flags, group))
    }

    fn assemble(
        lanes: queue::Queue,
        Target { context, device }: Target<'_>,
        flags: QueueFlags,
        group: &ze_command_queue_group_properties_t,
    ) -> Ref<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let (blocking, id) = (config::get().block_commands, NEXT_ID.fetch_add(1, Relaxed));
        Ref::new(Self {
            lanes,
            context: context.to_ref(),
            device,
            flags,
            blocking,
            takes_slow_path: (!peers::is_ready_for_work(device.native)).into(),
            longest_pattern: group.maxMemoryFillPatternSize,
            id,
        })
    }

    #[inline(always)]
    pub fn takes_slow_path(&self) -> bool {
        self.takes_slow_path.load(Acquire)
    }

    /// To be called before a command that touches memory, unless the queue does not [take the slow
    /// path](Self::takes_slow_path).
    #[inline(always)]
    pub fn prepare_for_work(&self) -> Result<()> {
        if self.takes_slow_path() { peers::prepare_for_work(self.device.native) } else { Ok(()) }
    }

    #[inline]
    pub fn target(&self) -> Target<'_> {
        Target { context: &self.context, device: self.device }
    }

    #[inline]
    pub fn planner(&self) -> Planner<'_> {
        Planner { longest_pattern: self.longest_pattern, ..self.target().planner() }
    }

    /// Never used for another queue.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn is_in_order(&self) -> bool {
        !self.flags.contains(QueueFlags::OUT_OF_ORDER)
    }

    /// The id, if each command follows all earlier ones.
    pub fn in_order_id(&self) -> Option<u64> {
        self.is_in_order().then_some(self.id)
    }

    #[inline]
    fn wait_mode(&self) -> WaitMode {
        WaitMode::low_power_if(self.flags.contains(QueueFlags::LOW_POWER))
    }

    /// What a command signals, if an event is `wanted`.
    #[inline]
    pub fn signal(&self, wanted: bool) -> Signal<'static> {
        match wanted {
            false => Signal::Nothing,
            true if self.flags.contains(QueueFlags::PROFILING) => Signal::TimedEvent,
            true => Signal::Event,
        }
    }

    #[inline]
    pub fn finish(&self) -> Result<()> {
        self.check_not_capturing("it cannot be waited for")?;
        self.lanes.finish(self.wait_mode())?;
        self.context.usm.reclaim();
        Ok(())
    }

    /// Waits for a command that was just submitted with `event`.
    #[inline(never)]
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        event.wait_in(self.wait_mode())?;
        self.context.usm.reclaim();
        Ok(())
    }
}
