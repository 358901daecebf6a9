//! Command lists, immediate and regular, and the command queues that run regular ones.

mod digest;
mod mutable;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use level_zero_sys::*;
use parking_lot::{Mutex, MutexGuard};

use super::device::{COPY_ORDINAL, Context, Device};
use super::event::{Event, Kind, Lease};
use super::usage::Usage;
use super::{host_cache, migration, object, residency};
use crate::config::{CONFIG, Defect};
use crate::counters::{self, Work};
use crate::ffi::{Array, Handle};
use crate::object::command::{Action, Command};
use crate::referee::Rule;
use crate::schedule::{self, Cell, Order, Point, Stream};
use crate::{INVALID, Result};

/// The event arguments that end nearly every append.
pub struct Events {
    pub signal: Option<Handle<Event>>,
    count: u32,
    waits: Array<ze_event_handle_t>,
}

impl Events {
    #[inline]
    pub fn new(signal: Option<Handle<Event>>, count: u32, waits: Array<ze_event_handle_t>) -> Self {
        if count != 0 {
            counters::WAIT_EVENTS.add(count.into());
        }
        Self { signal, count, waits }
    }

    #[inline]
    pub fn only(signal: Option<Handle<Event>>) -> Self {
        Self { signal, count: 0, waits: Array::NULL }
    }

    #[inline]
    fn has_waits(&self) -> bool {
        self.count != 0
    }

    #[inline]
    fn waits(&self) -> Result<impl Iterator<Item = Result<Handle<Event>>>> {
        Ok(self.waits.read(self.count as usize)?.iter().map(|&raw| Handle::check(raw)))
    }

    fn are_settled(&self, card: u32) -> Result<bool> {
        self.waits()?.try_fold(true, |settled, event| Ok(settled && event?.is_settled(card)))
    }

    fn is_empty(&self) -> bool {
        self.signal.is_none() && !self.has_waits()
    }
}

/// Where commands run: one engine of a device.
pub struct Engine {
    /// The context, and its handle.
    pub context: (Weak<Context>, usize),
    pub device: &'static Handle<Device>,
    pub card: u32,
    pub ordinal: u32,
}

impl Engine {
    fn expect_context(&self, noun: &str) {
        if self.context.0.strong_count() == 0 {
            Rule::DestroyedTooEarly.report(format_args!("a context was destroyed before {noun}"));
        }
    }
}

/// A command queue, or the queue inside an immediate list.
pub struct Queue {
    pub engine: Engine,
    pub index: u32,
    pub flags: ze_command_queue_flags_t,
    pub mode: ze_command_queue_mode_t,
    pub priority: ze_command_queue_priority_t,
    pub stream: Stream,
    /// Launches in the lists that it executed, whose `printf` output Intel's driver would still hold.
    pub unprinted: AtomicU64,
    /// Whether the driver [has not counted](crate::profile::Profile::miscounts_flushes) its last command.
    pub seems_idle: AtomicBool,
}
object!(Queue, _ze_command_queue_handle_t, CommandQueue);

impl Queue {
    #[inline]
    pub fn synchronize(&self, timeout: u64) -> Result {
        if self.seems_idle.load(SeqCst) {
            return Ok(());
        }
        let unprinted = self.unprinted.load(SeqCst);
        host_cache::flushing(|| {
            if self.stream.is_idle() { Ok(()) } else { schedule::wait(&self.stream.end(), timeout) }
        })?;
        if unprinted != 0 && self.unprinted.compare_exchange(unprinted, 0, SeqCst, SeqCst).is_ok() {
            counters::UNPRINTED.fetch_sub(unprinted, SeqCst);
        }
        Ok(())
    }

    /// Ends a call that submitted work up to `end`. A synchronous queue waits for it.
    pub fn settle(&self, end: &Point) -> Result {
        if self.mode != ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS {
            return Ok(());
        }
        host_cache::flushing(|| schedule::wait(end, u64::MAX))
    }

    fn submit(&self, commands: impl AsRef<[Arc<Command>]> + IntoIterator<Item = Arc<Command>>) -> Point {
        residency::check_submitted(commands.as_ref());
        self.seems_idle.store(false, SeqCst);
        host_cache::note_submission(commands.as_ref().iter().filter(|command| command.flushes).count());
        schedule::submit(&self.stream, commands)
    }

    /// Intel's driver makes the thread that destroys a busy queue wait, for ever if the work is blocked.
    pub fn destroy(&self, noun: &str) {
        self.engine.expect_context(noun);
        if !self.stream.is_idle() && schedule::is_working(&self.stream) {
            Rule::ListInUse.report(format_args!("{noun} was destroyed with work pending"));
        }
        self.seems_idle.store(false, SeqCst);
        // A lost device has nothing left to wait for.
        let _ = self.synchronize(u64::MAX);
    }

    /// Submits regular lists between two commands that carry the submission's waits and signals.
    pub fn execute(
        &self,
        lists: &[ze_command_list_handle_t],
        first: Command,
        mut last: Command,
    ) -> Result<Point> {
        let lists = lists.iter().map(|&raw| Handle::<List>::check(raw)).collect::<Result<Vec<_>>>()?;
        let mut commands = vec![Arc::new(first)];
        let (mut counters, mut indirect) = (Vec::new(), 0);
        for list in &lists {
            let mut recording = list.submittable(&self.engine)?;
            if last.uses.iter().any(|usage| Arc::ptr_eq(usage, &list.usage)) || list.usage.is_pending() {
                Rule::ListResubmitted.report("a regular list was submitted while it is pending");
            }
            last.uses.push(list.usage.clone());
            if commands.len() > 1 {
                commands.push(Arc::new(Command::new(self.engine.card, Order::STRICT)));
            }
            commands.extend_from_slice(recording.runnable());
            indirect |= recording.indirect;
            counters.push(recording.counter.clone());
            if CONFIG.has(Defect::Replays) && !std::mem::replace(&mut recording.was_executed, true) {
                recording.lose_last_launch();
            }
        }
        counters.iter().for_each(|counter| counter.set(0));
        last.flushes = host_cache::exists();
        commands.push(Arc::new(last));
        let launches = commands.iter().filter_map(|command| command.launch());
        let printing = launches.filter(|launch| launch.kernel.signature.effects.prints).count() as u64;
        migration::migrate(&commands, indirect);
        let end = self.submit(commands);
        if printing != 0 {
            counters::UNPRINTED.fetch_add(printing, SeqCst);
            self.unprinted.fetch_add(printing, SeqCst);
        }
        Ok(end)
    }
}

#[derive(Default)]
struct Recording {
    commands: Vec<Arc<Command>>,
    mutables: Vec<mutable::Mutable>,
    closed: bool,
    was_executed: bool,
    /// The indirect-access flags that its kernels had when they were appended. An immediate list keeps them
    /// too, and applies them to every later command.
    indirect: ze_kernel_indirect_access_flags_t,
    /// Runs in place of the commands, in no-op mode.
    digest: Option<Arc<Command>>,
    /// What its counter-based events refer to. Each submission sets it back to 0.
    counter: Arc<Cell>,
}

impl Recording {
    fn runnable(&self) -> &[Arc<Command>] {
        self.digest.as_ref().map_or(&self.commands, std::slice::from_ref)
    }

    fn lose_last_launch(&mut self) {
        if let Some(command) = self.commands.iter_mut().rfind(|command| command.is_launch()) {
            Arc::make_mut(command).action = Action::Nothing;
        }
    }
}

pub enum Mode {
    Immediate(Queue),
    Regular { engine: Engine, flags: ze_command_list_flags_t, mutable: bool },
}

pub struct List {
    pub mode: Mode,
    in_order: bool,
    /// Holds no commands in an immediate list, where its lock shows two threads that append at once.
    recording: Mutex<Recording>,
    usage: Arc<Usage>,
    lease: Arc<Lease>,
}
object!(List, _ze_command_list_handle_t, CommandList);

impl List {
    pub fn new(mode: Mode) -> Self {
        let in_order = match &mode {
            Mode::Immediate(queue) => queue.flags & ZE_COMMAND_QUEUE_FLAG_IN_ORDER != 0,
            Mode::Regular { flags, .. } => flags & ZE_COMMAND_LIST_FLAG_IN_ORDER != 0,
        };
        Self {
            mode,
            in_order,
            recording: Mutex::default(),
            usage: Usage::new(Rule::ListInUse, "a regular list"),
            lease: Lease::new(),
        }
    }

    #[inline]
    pub fn engine(&self) -> &Engine {
        match &self.mode {
            Mode::Immediate(Queue { engine, .. }) | Mode::Regular { engine, .. } => engine,
        }
    }

    #[inline]
    pub fn queue(&self) -> Result<&Queue> {
        match &self.mode {
            Mode::Immediate(queue) => Ok(queue),
            Mode::Regular { .. } => Err(INVALID),
        }
    }

    #[inline]
    pub fn is_copy_only(&self) -> bool {
        self.engine().ordinal == COPY_ORDINAL
    }

    fn recording(&self) -> MutexGuard<'_, Recording> {
        Rule::ListShared.alone(&self.recording)
    }

    pub fn close(&self) -> Result {
        let mut recording = self.recording();
        recording.check_mutations()?;
        recording.closed = self.queue().is_err();
        if CONFIG.noop && recording.digest.is_none() {
            recording.digest = digest::digest(&recording.commands);
        }
        Ok(())
    }

    pub fn reset(&self) {
        self.usage.expect_idle("reset");
        *self.recording() = Recording::default();
    }

    pub fn destroy(&self) {
        match &self.mode {
            Mode::Immediate(queue) => queue.destroy("an immediate list"),
            Mode::Regular { engine, .. } => {
                engine.expect_context("a regular list");
                self.usage.destroy();
            }
        }
    }

    fn submittable(&self, engine: &Engine) -> Result<MutexGuard<'_, Recording>> {
        let own = self.engine();
        if self.queue().is_ok() || (own.card, own.ordinal) != (engine.card, engine.ordinal) {
            let detail = "a list was submitted that is immediate, or was made for another device or engine";
            return Rule::WrongEngine.refuse(ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE, detail);
        }
        let recording = self.recording();
        if !recording.closed {
            return Rule::ListNotClosed.refuse(INVALID, "a regular list was submitted without being closed");
        }
        recording
            .runnable()
            .iter()
            .flat_map(|command| command.usages())
            .try_for_each(|usage| usage.expect_alive())?;
        Ok(recording)
    }

    /// Appends a kernel, a copy or a fill. No-op mode only counts it, and never calls `describe`.
    #[inline]
    pub fn append_work(
        &self,
        work: Work,
        events: Events,
        describe: impl FnOnce(&mut Command) -> Result,
    ) -> Result {
        if self.completes_instantly(&events)? {
            work.counter().add(1);
            Ok(())
        } else if CONFIG.noop {
            self.skip(work, &events)
        } else {
            self.append(Order::FREE, &events, describe)
        }
    }

    /// Appends a command that does nothing but wait and signal.
    #[inline]
    pub fn append_marker(&self, order: Order, events: Events) -> Result {
        if self.completes_instantly(&events)? { Ok(()) } else { self.append(order, &events, |_| Ok(())) }
    }

    /// Completes a command in no-op mode with no lock and no allocation, so that benchmarks measure the caller.
    /// If it returns true, the event has been signalled.
    #[inline(always)]
    fn completes_instantly(&self, events: &Events) -> Result<bool> {
        let Mode::Immediate(Queue { engine, .. }) = &self.mode else { return Ok(false) };
        if !schedule::is_instant() {
            return Ok(false);
        }
        if events.has_waits() && !events.are_settled(engine.card)? {
            return Ok(false);
        }
        Ok(events.signal.as_ref().is_none_or(|event| event.signal_instantly(engine.card, self.in_order)))
    }

    /// Skipped work with no events joins the command before it, so that a long recording replays at once.
    #[inline(never)]
    fn skip(&self, work: Work, events: &Events) -> Result {
        if events.is_empty()
            && let recording @ Recording { closed: false, .. } = &mut *self.recording()
            && !recording.expects_mutable()
            && let Some(Command { action: Action::Skip(tally), marks, .. }) =
                recording.commands.last_mut().and_then(Arc::get_mut)
            && marks.is_empty()
        {
            tally[work as usize] += 1;
            recording.digest = None;
            return Ok(());
        }
        self.append(Order::FREE, events, |command| {
            command.action = Action::Skip(work.tally());
            Ok(())
        })
    }

    /// `order` is what holds for the command even in an out-of-order list.
    #[inline(never)]
    pub fn append(
        &self,
        order: Order,
        events: &Events,
        describe: impl FnOnce(&mut Command) -> Result,
    ) -> Result {
        let mut recording = self.recording();
        if recording.closed {
            return Rule::ListClosed.refuse(INVALID, "a command was appended to a closed list");
        }
        recording.digest = None;
        let mut command = self.command(order);
        describe(&mut command)?;
        command.usages().try_for_each(|usage| usage.expect_alive())?;
        self.add_waits(&mut command, events)?;
        self.add_signal(&mut command, events)?;
        recording.indirect |= command.launch().map_or(0, |launch| launch.kernel.indirect_access.load(SeqCst));
        let Mode::Immediate(queue) = &self.mode else {
            let place = recording.counter.at(recording.commands.len() as u64 + 1);
            if self.bind(events, &place) {
                command.marks.push(place);
            }
            let is_launch = command.is_launch();
            recording.commands.push(Arc::new(command));
            return if is_launch { recording.claim_id(events) } else { Ok(()) };
        };
        // Like Intel's driver, an in-order list submits nothing for a barrier that adds nothing.
        let is_redundant = self.in_order
            && matches!(command.action, Action::Nothing)
            && command.is_bare()
            && !command.flushes;
        let (blocks, is_miscounted) = (command.blocks, self.in_order && command.is_miscounted());
        let end = if is_redundant {
            queue.stream.end()
        } else {
            let commands = [Arc::new(command)];
            if !matches!(commands[0].action, Action::Call { .. }) {
                migration::migrate(&commands, recording.indirect);
            }
            queue.submit(commands)
        };
        queue.seems_idle.fetch_or(is_miscounted, SeqCst);
        self.bind(events, &end);
        if blocks {
            host_cache::flushing(|| schedule::wait(&end, u64::MAX))?;
        }
        drop(recording);
        queue.settle(&end)
    }

    /// Intel's driver advances an in-order list's counter for a launch that it then rejects. Nothing ever
    /// writes that value, so no later command runs.
    pub fn hang(&self) {
        let mut never = self.command(Order::STRICT);
        never.waits.push(Arc::<Cell>::default().at(1));
        match &self.mode {
            _ if !self.in_order => {}
            Mode::Immediate(queue) => _ = queue.submit([Arc::new(never)]),
            Mode::Regular { .. } => self.recording().commands.push(Arc::new(never)),
        }
    }

    pub fn append_lists(&self, lists: &[ze_command_list_handle_t], events: &Events) -> Result {
        let queue = self.queue()?;
        let alone = self.recording();
        let (mut first, mut last) = (self.command(Order::BEFORE), self.command(Order::STRICT));
        self.add_waits(&mut first, events)?;
        self.add_signal(&mut last, events)?;
        first.stamps[0] = last.stamps[0].take();
        let end = queue.execute(lists, first, last)?;
        self.bind(events, &end);
        drop(alone);
        queue.settle(&end)
    }

    fn command(&self, order: Order) -> Command {
        Command::new(self.engine().card, if self.in_order { Order::STRICT } else { order })
    }

    fn add_waits(&self, command: &mut Command, events: &Events) -> Result {
        if CONFIG.has(Defect::Waits) {
            return Ok(());
        }
        events.waits()?.try_for_each(|event| event?.add_wait(command, self.queue().is_ok()))
    }

    fn add_signal(&self, command: &mut Command, events: &Events) -> Result {
        let add =
            |event: &Handle<Event>| event.share().add_signal(command, self.queue().is_ok(), self.in_order);
        events.signal.as_ref().map_or(Ok(()), add)
    }

    /// Points the signal event at `point` if it is counter-based, and says whether it is.
    fn bind(&self, events: &Events, point: &Point) -> bool {
        let Some(Event { kind: Kind::Counter(counter), .. }) = events.signal.as_deref() else { return false };
        counter.bind(point.clone(), &self.lease, self.engine().card);
        true
    }
}
