//! A queue: the engine's, with the properties that it was made with.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use event_pool::{Event, WaitMode};
use level_zero::sys::ze_command_queue_group_properties_t;
use level_zero::{ForeignList, List, Priority};
use queue::{Mode, QueueOptions, Signal};
use ur_sys::*;

use super::transfer::Planner;
use super::{Context, Device, Target};
use crate::abi::{Handle, Object, Ref};
use crate::config::{self, Submit};
use crate::error::{Result, ensure};

pub struct Queue {
    // Before the context, so that the lanes go back to an engine that is still whole.
    pub lanes: queue::Queue,
    pub context: Ref<Context>,
    pub device: &'static Handle<Device>,
    pub flags: ur_queue_flags_t,
    /// Whether every command has run when its call returns.
    pub blocking: bool,
    /// False unless the queue is in a capture, or was when it last looked.
    pub(super) may_be_capturing: AtomicBool,
    /// The longest pattern that its engine fills with.
    longest_pattern: usize,
    id: u64,
}

impl Object for Queue {
    type Opaque = ur_queue_handle_t_;
    const ARGUMENT: &'static str = "hQueue";
    const WAITS_WHEN_DROPPED: bool = true;
}

fn options(flags: ur_queue_flags_t, engine: Option<u32>) -> Result<QueueOptions> {
    let (has, config) = (|wanted| flags & wanted == wanted, config::get());
    ensure!(
        !has(UR_QUEUE_FLAG_PRIORITY_LOW | UR_QUEUE_FLAG_PRIORITY_HIGH),
        INVALID_QUEUE_PROPERTIES,
        "pProperties asks for both low and high priority"
    );
    ensure!(
        !has(UR_QUEUE_FLAG_SUBMISSION_BATCHED | UR_QUEUE_FLAG_SUBMISSION_IMMEDIATE),
        INVALID_QUEUE_PROPERTIES,
        "pProperties asks for both batched and immediate submission"
    );
    let mode = match config.submit {
        _ if has(UR_QUEUE_FLAG_SUBMISSION_BATCHED) || config.force_batched => Mode::Batched,
        Submit::Pipelined => Mode::Pipelined,
        Submit::Direct => Mode::Direct,
    };
    let priority = match () {
        () if has(UR_QUEUE_FLAG_PRIORITY_LOW) => Priority::Low,
        () if has(UR_QUEUE_FLAG_PRIORITY_HIGH) => Priority::High,
        () => Priority::Normal,
    };
    let out_of_order = has(UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    Ok(QueueOptions { out_of_order, mode, priority, engine, copy_offload: true })
}

impl Queue {
    /// `index` picks one of the device's compute engines.
    pub fn new(
        context: &Handle<Context>,
        device: &'static Handle<Device>,
        flags: ur_queue_flags_t,
        index: Option<u32>,
    ) -> Result<Ref<Self>> {
        context.check(device)?;
        let engines = if device.engine.is_some() { 1 } else { device.native.compute_group.numQueues };
        ensure!(index.unwrap_or(0) < engines, INVALID_VALUE, "computeIndex is not below {engines}");
        let lanes =
            queue::Queue::new(&context.engine, device.native, options(flags, device.engine.or(index))?)?;
        Ok(Self::assemble(lanes, Target { context, device }, flags, &device.native.compute_group))
    }

    /// `take` wraps the caller's list, once nothing else can fail.
    pub fn adopt(
        on @ Target { context, device }: Target<'_>,
        flags: ur_queue_flags_t,
        list: &ForeignList,
        take: impl FnOnce() -> List,
    ) -> Result<Ref<Self>> {
        context.check(device)?;
        let lanes = queue::Queue::adopt(&context.engine, device.native, take())?;
        Ok(Self::assemble(lanes, on, flags, list.group(device.native)))
    }

    fn assemble(
        lanes: queue::Queue,
        Target { context, device }: Target<'_>,
        flags: ur_queue_flags_t,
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
            may_be_capturing: false.into(),
            longest_pattern: group.maxMemoryFillPatternSize,
            id,
        })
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
        self.flags & UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0
    }

    #[inline]
    pub fn is_low_power(&self) -> bool {
        self.flags & UR_QUEUE_FLAG_LOW_POWER_EVENTS_SUPPORT_EXP != 0
    }

    /// What a command signals, if an event is `wanted`.
    #[inline]
    pub fn signal(&self, wanted: bool) -> Signal<'static> {
        match wanted {
            false => Signal::Nothing,
            true if self.flags & UR_QUEUE_FLAG_PROFILING_ENABLE != 0 => Signal::TimedEvent,
            true => Signal::Event,
        }
    }

    #[inline]
    pub fn finish(&self) -> Result<()> {
        self.check_not_capturing("it cannot be waited for")?;
        Ok(self.lanes.finish(WaitMode::low_power_if(self.is_low_power()))?)
    }

    /// Waits for a command that was just submitted with `event`.
    #[inline(never)]
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        Ok(event.wait_in(WaitMode::low_power_if(self.is_low_power()))?)
    }
}
