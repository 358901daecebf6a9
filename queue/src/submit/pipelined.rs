//! Pipelined submission: the caller copies each command into a ring, and a worker makes the driver calls.
//!
//! A command that the driver rejects has no caller left to tell. Its error is kept on the timeline for the
//! next wait, and a barrier takes its place, so that its waits hold and its event is still signalled.

use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use event_pool::{Event, Timeline};
use level_zero::{Command, Error, Operation, OwnedCommand, OwnedLaunch, PackedArguments, Result, exit};
use smallvec::SmallVec;

use super::batched::Batched;
use super::ring::Ring;
use super::{Direct, Entry, Submit, WaitList, Waits};
use crate::elision::copies;
use crate::workers;

/// Submitting a regular list costs the driver about as much as this many launches save by being in one.
const BACKLOG_WORTH_A_BATCH: usize = 6;
/// A run of fewer commands than this costs more in the ring than it saves. A run ends when the caller needs the ring
/// drained, or waits for another lane: it then appends to that lane itself, and the two threads would fight over the
/// driver's locks.
const RUN_WORTH_A_WORKER: usize = 8;
/// After such a run, the caller appends this many commands itself. The number doubles while runs stay short.
const DIRECT_STRETCH: RangeInclusive<usize> = 32..=4096;
/// How long the worker looks for more work before it leaves: several launches of a busy caller.
const LINGER: Duration = Duration::from_micros(50);

/// A copy of an [`Entry`].
#[derive(Default)]
struct Slot {
    point: u64,
    /// `None` is a barrier.
    command: Option<OwnedCommand>,
    waits: SmallVec<[Event; 2]>,
    signal: Option<Event>,
    /// The memory of the last launch in this slot, for the next.
    spare: PackedArguments,
}

impl Slot {
    fn set_command(&mut self, command: Command<'_>) {
        self.command = Some(match command {
            Command::Launch(launch) => {
                let mut arguments = std::mem::take(&mut self.spare);
                arguments.assign(launch.arguments);
                let (geometry, cooperative) = (*launch.geometry, launch.cooperative);
                OwnedCommand::Launch(OwnedLaunch {
                    kernel: launch.kernel.clone(),
                    arguments,
                    geometry,
                    cooperative,
                })
            }
            Command::Operation(operation) => OwnedCommand::Operation(operation.clone()),
        });
    }

    fn drop_command(&mut self) {
        if let Some(OwnedCommand::Launch(launch)) = self.command.take() {
            self.spare = launch.arguments;
        }
    }
}

/// Takes commands out of the ring, on the worker or on a thread that cannot wait for it.
struct Consumer {
    batched: Batched,
    batching: bool,
    timeline: Arc<Timeline>,
}

impl Consumer {
    fn consume(&mut self, slot: &mut Slot, behind: usize) -> Result<()> {
        self.batching |=
            behind >= BACKLOG_WORTH_A_BATCH && self.timeline.device.capabilities.immediate_append.is_ok();
        if let Some(rejection) = self.append(slot)? {
            self.timeline.fail(rejection);
            slot.drop_command();
            self.append(slot)?.map_or(Ok(()), Err)?;
        }
        slot.drop_command();
        slot.waits.clear();
        slot.signal = None;
        self.batching &= behind > 0;
        Ok(())
    }

    /// Gives the driver's rejection of the command itself, if any. Other failures are worth another try.
    fn append(&mut self, slot: &Slot) -> Result<Option<Error>> {
        let (waits, signal): (WaitList<'_>, _) = (slot.waits.iter().collect(), slot.signal.as_ref());
        let command = slot.command.as_ref().unwrap_or(&OwnedCommand::Operation(Operation::Barrier));
        command.lend(|command| {
            let entry = &Entry {
                point: slot.point,
                command,
                waits: Waits { events: &waits, needs_any: false },
                signal,
                flag: None,
            };
            if self.batching {
                self.batched.make_room()?;
                return Ok(self.batched.record(entry).err());
            }
            let direct = self.batched.send()?;
            signal.inspect(|event| event.note_submitted());
            Ok(direct.append(entry).map(|()| self.timeline.note_sent(slot.point)).err())
        })
    }
}

/// The consumer is taken out when the lane ends.
type CommandRing = Ring<Slot, Option<Consumer>>;

/// Sends all that is in the ring on this thread, and then lends the immediate list.
fn drain(ring: &CommandRing, work: &mut dyn FnMut(&mut Direct) -> Result<()>) -> Result<()> {
    let mut front =
        ring.drain(|consumer, slot, behind| consumer.as_mut().map_or(Ok(()), |it| it.consume(slot, behind)))?;
    front.consumer.as_mut().map_or(Ok(()), |consumer| consumer.batched.with_direct(work))
}

pub(crate) struct Pipelined {
    ring: Arc<CommandRing>,
    timeline: Arc<Timeline>,
    /// Commands pushed since the caller last had to drain the ring.
    run: usize,
    direct_left: usize,
    next_stretch: usize,
}

impl Pipelined {
    pub fn new(batched: Batched, timeline: &Arc<Timeline>) -> Result<Self> {
        workers::start()?;
        let ring =
            Arc::new(Ring::new(Some(Consumer { batched, batching: false, timeline: timeline.clone() })));
        Ok(Self {
            ring,
            timeline: timeline.clone(),
            run: 0,
            direct_left: 0,
            next_stretch: *DIRECT_STRETCH.start(),
        })
    }

    fn end_run(&mut self) {
        match std::mem::take(&mut self.run) {
            0 => {}
            1..RUN_WORTH_A_WORKER => {
                self.direct_left = self.next_stretch;
                self.next_stretch = (2 * self.next_stretch).min(*DIRECT_STRETCH.end());
            }
            _ => self.next_stretch = *DIRECT_STRETCH.start(),
        }
    }
}

impl Submit for Pipelined {
    fn append(&mut self, entry: &Entry<'_>) -> Result<()> {
        if !entry.waits.events.is_empty() {
            self.end_run();
        }
        let has_counter_event = entry.signal.is_some_and(|event| !event.must_be_held());
        // The driver may read a copy's source during the append, or block there, and the caller has to be the one
        // who sees that.
        if self.is_direct_for_now() || has_counter_event || copies::is_copy(entry.command) {
            self.direct_left = self.direct_left.saturating_sub(1);
            self.with_direct(&mut |direct| direct.append(entry))?;
            self.timeline.note_sent(entry.point);
            return Ok(());
        }
        let fill = |slot: &mut Slot| {
            slot.point = entry.point;
            slot.set_command(entry.command);
            slot.waits.extend(entry.waits.events.iter().copied().cloned());
            slot.signal = entry.signal.cloned();
        };
        // A caller that finds the ring full does the worker's job for a while.
        while !self.ring.push(fill, || call_worker(self.ring.clone())) {
            drain(&self.ring, &mut |_| Ok(()))?;
        }
        self.run += 1;
        Ok(())
    }

    fn with_direct(&mut self, work: &mut dyn FnMut(&mut Direct) -> Result<()>) -> Result<()> {
        self.end_run();
        drain(&self.ring, work)
    }

    fn is_direct_for_now(&self) -> bool {
        self.direct_left > 0
    }

    fn note_idle(&mut self, routine: bool) -> Result<()> {
        self.ring.front().consumer.as_mut().map_or(Ok(()), |consumer| consumer.batched.note_idle(routine))
    }
}

fn call_worker(ring: Arc<CommandRing>) {
    workers::post(move || work(ring));
}

fn work(ring: Arc<CommandRing>) {
    loop {
        if let Err(error) = exit::background(|| drain(&ring, &mut |_| Ok(()))) {
            // What was not sent is still in line, and the next wait tries it again. Until then, or until the device
            // is back, trying here would only spin.
            ring.front().consumer.as_ref().inspect(|consumer| consumer.timeline.fail(error));
            thread::sleep(LINGER * 100);
        }
        let (idle_since, others_wait) = (Instant::now(), workers::has_waiting_jobs());
        while !others_wait && !ring.has_work() && idle_since.elapsed() < LINGER {
            thread::yield_now();
        }
        if ring.try_leave() {
            return;
        }
        if others_wait {
            return call_worker(ring);
        }
    }
}

impl Drop for Pipelined {
    /// The lists and events are destroyed here and now, though a worker may have the ring until after exit has begun.
    fn drop(&mut self) {
        drop(self.ring.front().consumer.take());
        let Ok(_front) = self.ring.drain(|_, slot, _| {
            *slot = Slot::default();
            Ok::<_, Infallible>(())
        });
    }
}
