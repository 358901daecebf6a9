//! Pipelined submission: the caller copies each command into a ring, and a worker makes the driver calls.
//!
//! A command that the driver rejects has no caller left to tell. Its error is kept on the timeline for the
//! next wait, and a barrier takes its place, so that its waits hold and its event is still signalled.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use event_pool::{Event, Timeline};
use level_zero::sys::ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
use level_zero::{Command, Error, Operation, OwnedCommand, OwnedLaunch, PackedArguments, Result, exit};
use smallvec::SmallVec;

use crate::batch::Batcher;
use crate::ring::Ring;
use crate::route::append;
use crate::waits::WaitList;

/// Submitting a regular list costs the driver about as much as this many launches save by being in one.
const BACKLOG_WORTH_A_BATCH: usize = 6;
/// How long the worker looks for more work before it sleeps: several launches of a busy caller.
const LINGER: Duration = Duration::from_micros(50);

#[derive(Default)]
struct Entry {
    point: u64,
    /// `None` is a barrier.
    command: Option<OwnedCommand>,
    waits: SmallVec<[Event; 2]>,
    signal: Option<Event>,
    /// The memory of the last launch in this slot, for the next.
    spare: PackedArguments,
}

impl Entry {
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

struct Port {
    batcher: Batcher,
    batching: bool,
    timeline: Arc<Timeline>,
}

impl Port {
    fn consume(&mut self, entry: &mut Entry, behind: usize) -> Result<()> {
        self.batching |=
            behind >= BACKLOG_WORTH_A_BATCH && self.timeline.device.capabilities.immediate_append.is_ok();
        if let Some(rejection) = self.append(entry)? {
            self.timeline.fail(rejection);
            entry.drop_command();
            self.append(entry)?.map_or(Ok(()), Err)?;
        }
        entry.drop_command();
        entry.waits.clear();
        entry.signal = None;
        self.batching &= behind > 0;
        Ok(())
    }

    /// Gives the driver's rejection of the command itself, if any. Other failures are worth another try.
    fn append(&mut self, entry: &Entry) -> Result<Option<Error>> {
        let (waits, signal): (WaitList<'_>, _) = (entry.waits.iter().collect(), entry.signal.as_ref());
        let command = entry.command.as_ref().unwrap_or(&OwnedCommand::Operation(Operation::Barrier));
        if self.batching {
            self.batcher.make_room()?;
            return Ok(command
                .lend(|command| self.batcher.record(entry.point, command, &waits, signal))
                .err());
        }
        let list = self.batcher.send()?;
        signal.inspect(|event| event.note_submitted());
        let result = command.lend(|command| append(list, command, &waits, signal));
        Ok(result.map(|()| self.timeline.note_sent(entry.point)).err())
    }
}

pub(crate) struct Pipeline {
    ring: Arc<Ring<Entry, Port>>,
    worker: Option<JoinHandle<()>>,
}

impl Pipeline {
    pub fn new(batcher: Batcher, timeline: &Arc<Timeline>) -> Result<Self> {
        let ring = Arc::new(Ring::new(Port { batcher, batching: false, timeline: timeline.clone() }));
        let shared = ring.clone();
        let worker = thread::Builder::new().name("zeal-submit".into()).spawn(move || work(&shared));
        let worker =
            worker.map_err(|_| Error::new(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, &"starting a thread"))?;
        Ok(Self { ring, worker: Some(worker) })
    }

    /// A caller that finds the ring full does the worker's job for a while.
    pub fn push(
        &self,
        point: u64,
        command: Command<'_>,
        waits: &[&Event],
        signal: Option<&Event>,
    ) -> Result<()> {
        let fill = |entry: &mut Entry| {
            entry.point = point;
            entry.set_command(command);
            entry.waits.extend(waits.iter().copied().cloned());
            entry.signal = signal.cloned();
        };
        while !self.ring.push(fill) {
            self.drained(|_| Ok(()))?;
        }
        Ok(())
    }

    /// Sends everything on this thread, then lends the batcher.
    pub fn drained<R>(&self, then: impl FnOnce(&mut Batcher) -> Result<R>) -> Result<R> {
        let mut front = self.ring.drain(Port::consume)?;
        front.consumer.batcher.send()?;
        then(&mut front.consumer.batcher)
    }
}

fn work(ring: &Ring<Entry, Port>) {
    while ring.wait_for_work() {
        let sent = exit::background(|| {
            ring.drain(Port::consume).and_then(|mut front| front.consumer.batcher.send().map(drop))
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

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.ring.close();
        exit::resume();
        // Joined, so that the lists are destroyed here and now, and not after the process has begun to exit.
        if let Some(worker) = self.worker.take() {
            let _ = worker.join();
        }
    }
}
