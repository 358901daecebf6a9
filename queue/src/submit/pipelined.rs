//! Pipelined submission: the caller copies each command into a ring, and a worker makes the driver calls.
//!
//! A command that the driver rejects has no caller left to tell. Its error is kept on the timeline for the
//! next wait, and a barrier takes its place, so that its waits hold and its event is still signalled.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use event_pool::{Event, Timeline};
use level_zero::{Command, Error, Operation, OwnedCommand, OwnedLaunch, PackedArguments, Result, exit};
use smallvec::SmallVec;

use super::batched::Batched;
use super::ring::Ring;
use super::{Direct, Entry, Submit, WaitList};

/// Submitting a regular list costs the driver about as much as this many launches save by being in one.
const BACKLOG_WORTH_A_BATCH: usize = 6;
/// How long the worker looks for more work before it sleeps: several launches of a busy caller.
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
            let entry = Entry { point: slot.point, command, waits: &waits, signal, flag: None };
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

pub(crate) struct Pipelined {
    ring: Arc<Ring<Slot, Consumer>>,
    worker: Option<JoinHandle<()>>,
}

impl Pipelined {
    pub fn new(batched: Batched, timeline: &Arc<Timeline>) -> Result<Self> {
        let ring = Arc::new(Ring::new(Consumer { batched, batching: false, timeline: timeline.clone() }));
        let shared = ring.clone();
        Ok(Self {
            ring,
            worker: Some(threading::spawn("zeal-submit", move || work(&shared)).map_err(Error::no_thread)?),
        })
    }
}

impl Submit for Pipelined {
    /// A caller that finds the ring full does the worker's job for a while.
    fn append(&mut self, entry: Entry<'_>) -> Result<()> {
        let fill = |slot: &mut Slot| {
            slot.point = entry.point;
            slot.set_command(entry.command);
            slot.waits.extend(entry.waits.iter().copied().cloned());
            slot.signal = entry.signal.cloned();
        };
        while !self.ring.push(fill) {
            self.with_direct(&mut |_| Ok(()))?;
        }
        Ok(())
    }

    fn with_direct(&mut self, work: &mut dyn FnMut(&mut Direct) -> Result<()>) -> Result<()> {
        self.ring.drain(Consumer::consume)?.consumer.batched.with_direct(work)
    }

    fn trim(&mut self) -> Result<()> {
        self.ring.front().consumer.batched.trim()
    }
}

fn work(ring: &Ring<Slot, Consumer>) {
    while ring.wait_for_work() {
        let sent = exit::background(|| {
            ring.drain(Consumer::consume).and_then(|mut front| front.consumer.batched.send().map(drop))
        });
        if let Err(error) = sent {
            // What was not sent is still in line, and the next wait tries it again. Until then, or until
            // the device is back, trying here would only spin.
            ring.front().consumer.timeline.fail(error);
            thread::sleep(LINGER * 100);
        }
        let idle_since = Instant::now();
        while !ring.has_work() && idle_since.elapsed() < LINGER {
            thread::yield_now();
        }
    }
}

impl Drop for Pipelined {
    fn drop(&mut self) {
        self.ring.close();
        exit::resume();
        // Joined, so that the lists are destroyed here and now, and not after the process has begun to exit.
        if let Some(worker) = self.worker.take() {
            let _ = worker.join();
        }
    }
}
