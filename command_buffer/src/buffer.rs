//! A command buffer: its life from recording to replay, and updates.
//!
//! A replay is one append of a list. The commands are submitted [one by one](crate::one_by_one) instead if the
//! driver cannot append lists, or the recording has a host task, a step that is decided late, or an event.
//!
//! An in-order buffer's commands go to its first list as they come. Any other is recorded when it is
//! finalized, because only then is it known which commands need an event.
//!
//! A list is *permanent* once it has something that cannot be recorded again, or is known outside. It is then
//! the buffer's only list, and in order.

use std::time::{Duration, Instant};
use std::{mem, slice};

use event_pool::{Event, WaitMode};
use level_zero::sys::ze_command_list_handle_t;
use level_zero::{Command, Device, Operation, OwnedCommand};
use queue::{Engine, Queue, Signal, Submission};
use smallvec::SmallVec;
use threading::{Mutex, MutexGuard, rank};

use crate::copies::{Copies, NextList};
use crate::one_by_one;
use crate::recorded_list::{ListOptions, RecordedList, wait_for};
use crate::recording::{CommandEvent, Edges};
use crate::{Action, Entry, Error, Recording, Result, Span, SyncPoint, reduction};

const NEEDS_A_QUEUE: Error = Error::Unsupported(
    "a native command or handle cannot share a buffer with events on commands or copies between devices",
);
const CANNOT_CHANGE: Error = Error::Unsupported(
    "the driver cannot make this update in place, and a buffer with a native command or handle cannot be \
     recorded again",
);

/// How long a replay waits for one of the buffer's lists. The replays in flight may be waiting for the caller, so
/// after that it submits the commands one by one.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long further replays wait for that same list, for each of their commands. This slows a host that is only far
/// ahead of its device, and would otherwise fill memory with commands.
const PATIENCE_PER_COMMAND: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub in_order: bool,
    pub updatable: bool,
}

/// What a node is to become.
#[derive(Default)]
pub struct Change {
    pub point: SyncPoint,
    pub action: Action,
    pub prologue: Vec<Operation>,
    /// As [`Extras::mutable`](crate::Extras::mutable).
    pub mutable: bool,
    /// Whether the launch has ever pointed to memory that the program can free unseen. To patch a pointer, Intel's
    /// driver reads its old allocation, so a list is recorded again where it can be.
    pub replaced_unseen_memory: bool,
}

/// How an [update](CommandBuffer::update) ended.
#[must_use]
pub enum Outcome {
    Made,
    /// Nothing was changed, because the buffer's permanent list is in flight.
    InFlight(Replay),
}

/// A replay that was in flight.
pub struct Replay(Event);

impl Replay {
    pub fn wait(self) -> Result<()> {
        Ok(wait_for(&self.0)?)
    }
}

/// Dropping it waits for its replays.
pub struct CommandBuffer {
    state: Mutex<State, rank::CommandBuffer>,
    in_order: bool,
    engine: Engine,
}

struct State {
    // Declared first, so that the lists are dropped before the kernels in them.
    lists: Copies,
    recording: Recording,
    /// The recording's prologues, joined when it is finalized or updated.
    prologue: Vec<Operation>,
    finalized: bool,
    /// The end of the last replay, which the next one follows.
    last: Option<Event>,
    /// The timeline and point of the last replay that outlasted a wait for its list.
    overdue: Option<(u64, u64)>,
}

impl CommandBuffer {
    pub fn new(engine: &Engine, device: &'static Device, options: Options) -> Self {
        let mutable = options.updatable && device.capabilities.mutable_lists.is_ok();
        let lists = Copies::new(ListOptions { device, in_order: true, mutable });
        let (recording, prologue) = Default::default();
        let state = State { lists, recording, prologue, finalized: false, last: None, overdue: None };
        Self { state: Mutex::new(state), in_order: options.in_order, engine: engine.clone() }
    }

    /// A finalized buffer of commands that were [captured](crate::Capture).
    pub fn instantiate(engine: &Engine, device: &'static Device, recording: Recording) -> Result<Self> {
        let buffer = Self::new(engine, device, Options::default());
        buffer.state.lock().recording = recording;
        buffer.finalize().map(|()| buffer)
    }

    #[inline(always)]
    fn open(&self) -> Result<MutexGuard<'_, State>> {
        Some(self.state.lock()).filter(|state| !state.finalized).ok_or(Error::Finalized)
    }

    #[inline(always)]
    fn finalized(&self) -> Result<MutexGuard<'_, State>> {
        Some(self.state.lock()).filter(|state| state.finalized).ok_or(Error::NotFinalized)
    }

    /// After a failure the recording is as it was.
    #[inline]
    pub fn append(&self, entry: Entry, after: &[SyncPoint]) -> Result<Span> {
        let state = &mut *self.open()?;
        let edges = self.edges(state, after)?;
        // Such a launch takes arguments from its native kernel, which may not have them later.
        let borrows_arguments = matches!(
            &entry.action,
            Action::Command(OwnedCommand::Launch(launch)) if !launch.arguments.is_complete()
        );
        if borrows_arguments {
            self.make_permanent(state)?;
        }
        let permanent = state.lists.has_permanent();
        if permanent && (!entry.is_recordable() || entry.has_events()) {
            return Err(NEEDS_A_QUEUE);
        }
        let span = state.recording.push(entry, edges);
        if !state.has_lists() {
            state.lists.discard();
        } else if self.in_order || permanent {
            let recorded = state.lists.extend(self.engine.events(), &state.recording.nodes, span.first);
            recorded.inspect_err(|_| state.recording.pop(span))?;
        }
        Ok(span)
    }

    #[inline]
    fn edges(&self, state: &State, after: &[SyncPoint]) -> Result<Edges> {
        let end = state.recording.end();
        match after.iter().find(|&&point| point >= end) {
            Some(&unknown) => Err(Error::UnknownSyncPoint(unknown)),
            None if self.in_order => Ok(at_most_one(end.checked_sub(1))),
            None if after.len() > 1 => Ok(Edges::from_slice(after)),
            None => Ok(at_most_one(after.first().copied())),
        }
    }

    /// Lets `append` put commands on the [native list](Self::export).
    pub fn append_native(&self, after: &[SyncPoint], append: impl FnOnce()) -> Result<Span> {
        {
            let state = &mut *self.open()?;
            self.edges(state, after)?;
            self.make_permanent(state)?;
        }
        append();
        self.append(Entry::new(Action::BARRIER), after)
    }

    /// Gives out the list, which is in order, and open until the buffer is finalized.
    pub fn export(&self) -> Result<ze_command_list_handle_t> {
        self.make_permanent(&mut self.state.lock()).map(|recorded| recorded.list.raw())
    }

    fn make_permanent<'a>(&self, state: &'a mut State) -> Result<&'a RecordedList> {
        if !state.lists.has_permanent() {
            let options = ListOptions { in_order: true, ..state.lists.options };
            options.device.capabilities.immediate_append.map_err(Error::Unsupported)?;
            if state.recording.unrecordable || state.recording.has_events() {
                return Err(NEEDS_A_QUEUE);
            }
            let mut recorded = RecordedList::record(self.engine.events(), options, &state.recording.nodes)?;
            if state.finalized {
                recorded.close()?;
            }
            self.engine.retire(mem::replace(&mut state.lists, Copies::with_permanent(options, recorded)));
        }
        Ok(state.lists.permanent().expect("it was just made"))
    }

    /// Makes the first list ready. After a failure the buffer is still open.
    pub fn finalize(&self) -> Result<()> {
        let state = &mut *self.open()?;
        if !self.in_order && !state.lists.has_permanent() {
            state.lists.options.in_order =
                reduction::reduce(state.recording.nodes.iter_mut().map(|node| &mut node.after));
        }
        if state.has_lists() {
            state.lists.close(self.engine.events(), &state.recording.nodes)?;
        }
        state.prologue = state.recording.prologue();
        state.finalized = true;
        Ok(())
    }

    /// Submits the commands to a queue of the buffer's device, behind `waits` and the buffer's earlier
    /// replays. `signal` asks for an event. It waits on the host for a while if every list is in flight, and to
    /// reset the events of its commands.
    #[inline]
    pub fn replay(&self, queue: &Queue, waits: &[Event], signal: Signal<'_>) -> Result<Event> {
        loop {
            let mut guard = self.finalized()?;
            let state = &mut *guard;
            if !state.has_lists() || state.recording.has_events() {
                return self.replay_one_by_one(guard, queue, waits, signal);
            }
            let (recorded, index) = match state.lists.next(self.engine.events(), &state.recording.nodes)? {
                NextList::Ready(recorded, index) => (recorded, index),
                NextList::Wait(event) => {
                    if wait_for_list(&mut guard, &event)? || guard.lists.has_permanent() {
                        continue;
                    }
                    return self.replay_one_by_one(guard, queue, waits, signal);
                }
            };
            let command = Command::Operation(&Operation::Execute(recorded.list.clone()));
            let event = after_last_replay(
                state.last.as_ref(),
                waits,
                #[inline(always)]
                |waits| queue.submit(&Submission { waits, steps: &state.prologue, command, signal }),
            )?
            .expect("an event was asked for");
            state.lists.note_submitted(index, event.clone());
            state.last = Some(event.clone());
            return Ok(event);
        }
    }

    #[inline(never)]
    fn replay_one_by_one(
        &self,
        mut state: MutexGuard<'_, State>,
        queue: &Queue,
        waits: &[Event],
        signal: Signal<'_>,
    ) -> Result<Event> {
        self.reset_command_events(&mut state)?;
        let State { recording, prologue, last, .. } = &mut *state;
        let earlier = last.clone();
        Ok(after_last_replay(earlier.as_ref(), waits, |waits| {
            one_by_one::submit(recording, queue, (waits, prologue), signal, last)
        })?)
    }

    /// Resets the events of commands, once the last replay and all that waits for them have run.
    fn reset_command_events(&self, state: &mut MutexGuard<'_, State>) -> Result<()> {
        loop {
            let used = state.recording.signals.values().filter(|signal| signal.needs_reset);
            let used: Vec<_> = used.map(|signal| signal.event.clone()).collect();
            if used.is_empty() {
                return Ok(());
            }
            let last = state.last.clone();
            MutexGuard::unlocked(state, || {
                last.iter().try_for_each(wait_for)?;
                self.engine.wait_for_users(&used)
            })?;
            // Another thread may have replayed meanwhile.
            if state.last.as_ref().map(Event::as_raw) == last.as_ref().map(Event::as_raw) {
                for signal in state.recording.signals.values_mut().filter(|signal| signal.needs_reset) {
                    signal.event.native().reset()?;
                    signal.needs_reset = false;
                }
            }
        }
    }

    /// Makes all of `changes`, to distinct nodes, for later replays, or none of them. It never waits.
    pub fn update(&self, changes: &mut [Change]) -> Result<Outcome> {
        let state = &mut *self.finalized()?;
        if let Some(recorded) = state.lists.permanent() {
            if !changes.iter().all(|change| recorded.can_become(change.point, &change.action, change.mutable))
            {
                return Err(CANNOT_CHANGE);
            }
            if let Some(Err(event)) = state.lists.idle_permanent()? {
                return Ok(Outcome::InFlight(Replay(event.clone())));
            }
        } else {
            changes.iter_mut().for_each(|change| change.mutable &= !change.replaced_unseen_memory);
        }
        state.swap_changes(changes);
        // The program may execute an exported list itself, so this cannot wait for the next replay.
        if let Ok(Some(Ok(recorded))) = state.lists.idle_permanent()
            && let Err(error) = recorded.mutate(&state.recording.nodes, true)
        {
            state.swap_changes(changes);
            return Err(error.into());
        }
        // A prologue owns the events of the migrations that it has appended.
        for old in changes.iter_mut().filter(|old| !old.prologue.is_empty()) {
            self.engine.retire(mem::take(&mut old.prologue));
        }
        Ok(Outcome::Made)
    }

    /// Makes the command that begins at `point` wait for `waits` instead, in later replays.
    pub fn update_waits(&self, point: SyncPoint, waits: Vec<Event>) -> Result<()> {
        self.with_events(|recording| _ = recording.waits.insert(point, waits))
    }

    /// Gives the event that later replays signal at `point`. That is `event`, unless there is one that is
    /// pending for the next replay: the program may be waiting for that one.
    pub fn next_signal(&self, point: SyncPoint, event: Event) -> Result<Event> {
        self.with_events(|recording| match recording.signals.get(&point) {
            Some(signal) if !signal.needs_reset => signal.event.clone(),
            _ => {
                recording.signals.insert(point, CommandEvent { event: event.clone(), needs_reset: false });
                event
            }
        })
    }

    fn with_events<R>(&self, change: impl FnOnce(&mut Recording) -> R) -> Result<R> {
        let mut state = self.finalized()?;
        if state.lists.has_permanent() { Err(NEEDS_A_QUEUE) } else { Ok(change(&mut state.recording)) }
    }
}

/// Waits with no lock held for `replay`, whose list is wanted. False if it took too long.
#[cold]
fn wait_for_list(state: &mut MutexGuard<'_, State>, replay: &Event) -> Result<bool> {
    let Some(timeline) = replay.timeline().filter(|_| !state.lists.has_permanent()) else {
        MutexGuard::unlocked(state, || wait_for(replay))?;
        return Ok(true);
    };
    let place = Some((timeline.id, replay.point()));
    let patience =
        if state.overdue == place { PATIENCE_PER_COMMAND * state.recording.end() } else { PATIENCE };
    let (deadline, mut is_complete) = (Instant::now() + patience, false);
    MutexGuard::unlocked(state, || {
        replay.flush()?;
        WaitMode::Configured.wait_until(timeline, replay.point(), |_| {
            is_complete = replay.is_signalled()?;
            Ok(is_complete || Instant::now() > deadline)
        })
    })?;
    if !is_complete {
        state.overdue = place;
    }
    Ok(is_complete)
}

#[inline(always)]
fn at_most_one(edge: Option<SyncPoint>) -> Edges {
    Edges::from_buf_and_len([edge.unwrap_or(0); 4], usize::from(edge.is_some()))
}

/// Calls `submit` with `waits`, plus the last replay unless that is known to be complete.
#[inline(always)]
fn after_last_replay<R>(last: Option<&Event>, waits: &[Event], submit: impl FnOnce(&[Event]) -> R) -> R {
    let joined: SmallVec<[Event; 4]>;
    submit(match last.filter(|last| !last.is_known_complete()) {
        None => waits,
        Some(last) if waits.is_empty() => slice::from_ref(last),
        Some(last) => {
            joined = [last].into_iter().chain(waits).cloned().collect();
            &joined
        }
    })
}

impl State {
    #[inline]
    fn has_lists(&self) -> bool {
        let (recording, device) = (&self.recording, self.lists.options.device);
        self.lists.has_permanent()
            || !(recording.unrecordable
                || recording.is_empty()
                || device.capabilities.immediate_append.is_err())
    }

    /// Swaps each change with what its node has, so that a second call undoes the first.
    fn swap_changes(&mut self, changes: &mut [Change]) {
        let recording = &mut self.recording;
        let mut prologues_changed = false;
        for Change { point, action, prologue, mutable, .. } in changes {
            let node = &mut recording.nodes[*point as usize];
            mem::swap(&mut node.action, action);
            mem::swap(&mut node.mutable, mutable);
            if !(prologue.is_empty() && recording.prologues.is_empty()) {
                mem::swap(recording.prologues.entry(*point).or_default(), prologue);
                prologues_changed = true;
            }
            self.lists.note_update(*point);
        }
        if prologues_changed {
            self.prologue = recording.prologue();
        }
    }
}

impl Drop for CommandBuffer {
    fn drop(&mut self) {
        let state = self.state.get_mut();
        // If the wait fails, retiring still keeps the lists until the device is done with them.
        if state.last.as_ref().is_none_or(|last| wait_for(last).is_ok()) {
            // The nodes hold kernels, whose borrowed module the program may destroy next.
            state.recording.nodes.clear();
        }
        let empty = Copies::new(state.lists.options);
        let remains = (mem::replace(&mut state.lists, empty), mem::take(&mut state.recording));
        self.engine.retire(remains);
    }
}
