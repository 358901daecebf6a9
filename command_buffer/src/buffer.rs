//! A command buffer: its life from recording to replay, and updates.
//!
//! A replay is one append of a list, unless no list can express it: the driver cannot append lists, or the
//! recording has a host task, a step that is decided late, or an event to wait for or to signal. Then it is
//! [walked](crate::walk).
//!
//! An in-order buffer's commands go to its first list as they come. Any other is recorded when it is
//! finalized, because only then is it known which commands need an event.
//!
//! A buffer is *pinned* once its list has something that cannot be recorded again, or is known outside. It
//! then has that one list, in order.

use std::{mem, slice};

use event_pool::Event;
use level_zero::sys::ze_command_list_handle_t;
use level_zero::{Command, Device, Operation, OwnedCommand};
use parking_lot::{Mutex, MutexGuard};
use queue::{Engine, Queue, Signal, Submission};
use smallvec::SmallVec;

use crate::instance::{Format, Instance, wait_for};
use crate::recording::{Edges, Promise};
use crate::ring::{Ring, Turn};
use crate::walk::walk;
use crate::{Action, Entry, Error, Recording, Result, Span, SyncPoint, order};

const NEEDS_A_QUEUE: Error = Error::Unsupported(
    "a native command or handle cannot share a buffer with events on commands or copies between devices",
);
const CANNOT_CHANGE: Error = Error::Unsupported(
    "the driver cannot make this update in place, and a buffer with a native command or handle cannot be \
     recorded again",
);

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub in_order: bool,
    pub updatable: bool,
}

/// What a node is to become.
pub struct Change {
    pub point: SyncPoint,
    pub action: Action,
    pub prologue: Vec<Operation>,
    /// As [`Extras::mutable`](crate::Extras::mutable).
    pub mutable: bool,
}

/// How an [update](CommandBuffer::update) ended.
#[must_use]
pub enum Outcome {
    Made,
    /// Nothing was changed, because the buffer is pinned and its list is in flight.
    Postponed(Replay),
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
    state: Mutex<State>,
    in_order: bool,
    engine: Engine,
}

struct State {
    // Before the recording, so that lists go before the kernels in them.
    ring: Ring,
    recording: Recording,
    /// The recording's prologues, joined when it is finalized or updated.
    prologue: Vec<Operation>,
    finalized: bool,
    /// The end of the last replay, which the next one follows.
    last: Option<Event>,
}

impl CommandBuffer {
    pub fn new(engine: &Engine, device: &'static Device, options: Options) -> Self {
        let mutable = options.updatable && device.capabilities.mutable_lists.is_ok();
        let ring = Ring::new(Format { device, in_order: true, mutable });
        let state = State {
            ring,
            recording: Recording::default(),
            prologue: Vec::new(),
            finalized: false,
            last: None,
        };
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
            self.pin(state)?;
        }
        let pinned = state.ring.is_pinned();
        if pinned && (!entry.is_recordable() || entry.has_events()) {
            return Err(NEEDS_A_QUEUE);
        }
        let span = state.recording.push(entry, edges);
        if !state.has_lists() {
            state.ring.discard();
        } else if self.in_order || pinned {
            let recorded = state.ring.extend(self.engine.events(), &state.recording.nodes, span.first);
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
            self.pin(state)?;
        }
        append();
        self.append(Entry::new(Action::BARRIER), after)
    }

    /// Gives out the list, which is in order, and open until the buffer is finalized.
    pub fn export(&self) -> Result<ze_command_list_handle_t> {
        self.pin(&mut self.state.lock()).map(|instance| instance.list.raw())
    }

    fn pin<'a>(&self, state: &'a mut State) -> Result<&'a mut Instance> {
        if !state.ring.is_pinned() {
            let format = Format { in_order: true, ..state.ring.format };
            format.device.capabilities.immediate_append.map_err(Error::Unsupported)?;
            if state.recording.unrecordable || state.recording.has_events() {
                return Err(NEEDS_A_QUEUE);
            }
            let mut instance = Instance::record(self.engine.events(), format, &state.recording.nodes)?;
            if state.finalized {
                instance.close()?;
            }
            self.engine.retire(mem::replace(&mut state.ring, Ring::pin(format, instance)));
        }
        Ok(state.ring.pinned().expect("it was just pinned"))
    }

    /// Makes the first list ready. After a failure the buffer is still open.
    pub fn finalize(&self) -> Result<()> {
        let state = &mut *self.open()?;
        if !self.in_order && !state.ring.is_pinned() {
            state.ring.format.in_order =
                order::reduce(state.recording.nodes.iter_mut().map(|node| &mut node.after));
        }
        if state.has_lists() {
            state.ring.close(self.engine.events(), &state.recording.nodes)?;
        }
        state.prologue = state.recording.prologue();
        state.finalized = true;
        Ok(())
    }

    /// Submits the commands to a queue of the buffer's device, behind `waits` and the buffer's earlier
    /// replays. `signal` asks for an event. It waits on the host only if every copy is in flight, or to
    /// reset the events of its commands.
    #[inline]
    pub fn replay(&self, queue: &Queue, waits: &[Event], signal: Signal<'_>) -> Result<Event> {
        loop {
            let mut guard = self.finalized()?;
            let state = &mut *guard;
            if !state.has_lists() || state.recording.has_events() {
                return self.walk(guard, queue, waits, signal);
            }
            let instance = match state.ring.next(self.engine.events(), &state.recording.nodes)? {
                Turn::Ready(instance) => instance,
                Turn::Wait(event) => {
                    drop(guard);
                    wait_for(&event)?;
                    continue;
                }
            };
            let command = Command::Operation(&Operation::Execute(instance.list.clone()));
            let submit = |waits: &[Event]| {
                queue.submit(&Submission { waits, steps: &state.prologue, command, signal })
            };
            let event = behind(state.last.as_ref(), waits, submit)?.expect("an event was asked for");
            (instance.done, state.last) = (Some(event.clone()), Some(event.clone()));
            return Ok(event);
        }
    }

    #[inline(never)]
    fn walk(
        &self,
        mut state: MutexGuard<'_, State>,
        queue: &Queue,
        waits: &[Event],
        signal: Signal<'_>,
    ) -> Result<Event> {
        self.renew_promises(&mut state)?;
        let State { recording, prologue, last, .. } = &mut *state;
        let earlier = last.clone();
        Ok(behind(earlier.as_ref(), waits, |waits| walk(recording, queue, (waits, prologue), signal, last))?)
    }

    /// Resets the events of commands, once the last replay and all that waits for them have run.
    fn renew_promises(&self, state: &mut MutexGuard<'_, State>) -> Result<()> {
        loop {
            let spent = state.recording.signals.values().filter(|promise| promise.spent);
            let spent: Vec<_> = spent.map(|promise| promise.event.clone()).collect();
            if spent.is_empty() {
                return Ok(());
            }
            let last = state.last.clone();
            MutexGuard::unlocked(state, || {
                last.iter().try_for_each(wait_for)?;
                self.engine.wait_for_users(&spent)
            })?;
            // Another thread may have replayed meanwhile.
            if state.last.as_ref().map(Event::as_raw) == last.as_ref().map(Event::as_raw) {
                for promise in state.recording.signals.values_mut().filter(|promise| promise.spent) {
                    promise.event.native().reset()?;
                    promise.spent = false;
                }
            }
        }
    }

    /// Makes all of `changes`, to distinct nodes, for later replays, or none of them. It never waits.
    pub fn update(&self, changes: &mut [Change]) -> Result<Outcome> {
        let state = &mut *self.finalized()?;
        if let Some(instance) = state.ring.pinned() {
            if !changes.iter().all(|change| instance.can_become(change.point, &change.action, change.mutable))
            {
                return Err(CANNOT_CHANGE);
            }
            if let Some(event) = instance.pending()? {
                return Ok(Outcome::Postponed(Replay(event.clone())));
            }
        }
        state.exchange(changes);
        // Whoever has a pinned list may run it without us.
        if let Some(instance) = state.ring.pinned()
            && let Err(error) = instance.mutate(&state.recording.nodes)
        {
            state.exchange(changes);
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
    /// pending for the next replay: whoever holds that one still counts on it.
    pub fn next_signal(&self, point: SyncPoint, event: Event) -> Result<Event> {
        self.with_events(|recording| match recording.signals.get(&point) {
            Some(promise) if !promise.spent => promise.event.clone(),
            _ => {
                recording.signals.insert(point, Promise { event: event.clone(), spent: false });
                event
            }
        })
    }

    fn with_events<R>(&self, change: impl FnOnce(&mut Recording) -> R) -> Result<R> {
        let mut state = self.finalized()?;
        if state.ring.is_pinned() { Err(NEEDS_A_QUEUE) } else { Ok(change(&mut state.recording)) }
    }
}

#[inline(always)]
fn at_most_one(edge: Option<SyncPoint>) -> Edges {
    Edges::from_buf_and_len([edge.unwrap_or(0); 4], usize::from(edge.is_some()))
}

/// Calls `submit` with `waits`, and with `last` too unless that is known to be complete.
#[inline(always)]
fn behind<R>(last: Option<&Event>, waits: &[Event], submit: impl FnOnce(&[Event]) -> R) -> R {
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
        let (recording, device) = (&self.recording, self.ring.format.device);
        self.ring.is_pinned()
            || !(recording.unrecordable
                || recording.is_empty()
                || device.capabilities.immediate_append.is_err())
    }

    /// Swaps each change with what its node has, so that a second call undoes the first.
    fn exchange(&mut self, changes: &mut [Change]) {
        let recording = &mut self.recording;
        let mut prologues_changed = false;
        for Change { point, action, prologue, mutable } in changes {
            let node = &mut recording.nodes[*point as usize];
            mem::swap(&mut node.action, action);
            mem::swap(&mut node.mutable, mutable);
            if !(prologue.is_empty() && recording.prologues.is_empty()) {
                mem::swap(recording.prologues.entry(*point).or_default(), prologue);
                prologues_changed = true;
            }
            self.ring.note_update(*point);
        }
        if prologues_changed {
            self.prologue = recording.prologue();
        }
    }
}

impl Drop for CommandBuffer {
    fn drop(&mut self) {
        let state = self.state.get_mut();
        // Nobody could be told of a failure, and retiring makes that safe.
        let _ = state.last.as_ref().map(wait_for);
        let empty = Ring::new(state.ring.format);
        let remains = (mem::replace(&mut state.ring, empty), mem::take(&mut state.recording));
        self.engine.retire(remains);
    }
}
