//! The times of a timed event.
//!
//! Submitting reads only the host's clock. The device's is read when someone asks, and each answer is
//! kept, so that asking again gives the same one and queued <= submitted <= started <= ended.

use level_zero::{Device, Result};
use threading::{Mutex, rank};

use crate::clock::{Reading, period, unwrap};
use crate::{Clock, Event, host_nanoseconds};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// The engine got the command.
    Queued,
    /// The driver got it.
    Submitted,
    Started,
    Ended,
}

pub(crate) struct Timing {
    clock: &'static Clock,
    times: Mutex<Times, rank::EventTimes>,
}

/// Arrays are indexed by [`Moment`].
#[derive(Default)]
struct Times {
    host: [u64; 2],
    /// An earlier event, whose command was the first step of this one's.
    first_step: Option<Event>,
    answers: [Option<u64>; 4],
    /// The event is timed for an observer, and its owner did not ask for that.
    concealed: bool,
}

impl Timing {
    pub fn new(device: &'static Device) -> Self {
        Self { clock: Clock::of(device), times: Mutex::default() }
    }

    /// The ticks at which a complete command started and ended, with all its steps.
    fn span(&self, event: &Event, times: &Times, reading: Reading) -> Result<[i128; 2]> {
        let [start, end] = event.ticks()?;
        let start = times.first_step.as_ref().map_or(Ok(start), |first| first.ticks().map(|t| t[0]))?;
        Ok(self.unwrap([start, end], times, reading))
    }

    fn unwrap(&self, [start, end]: [u64; 2], times: &Times, reading: Reading) -> [i128; 2] {
        let properties = &self.clock.device.properties;
        let period = period(properties.kernelTimestampValidBits.min(properties.timestampValidBits));
        // The submission's tick is an estimate, so the command may seem to start a little before it.
        let start =
            unwrap(start, period, reading.ticks_at(times.host[Moment::Submitted as usize]) - period / 8);
        [start, unwrap(end, period, start)]
    }
}

impl Times {
    /// Sets the queued and submitted times, to no later than the start.
    fn answer_host(&mut self, reading: Reading) {
        let started = self.answers[Moment::Started as usize].unwrap_or(u64::MAX);
        for (answer, host) in self.answers.iter_mut().zip(self.host) {
            *answer = Some(reading.nanoseconds(reading.ticks_at(host)).min(started));
        }
    }

    /// Sets the start and the end. Both move by the same amount if the start would precede an earlier answer.
    fn answer_device(&mut self, [start, end]: [u64; 2]) {
        let shift = self.answers.iter().flatten().max().map_or(0, |earlier| earlier.saturating_sub(start));
        self.answers[Moment::Started as usize..].copy_from_slice(&[Some(start + shift), Some(end + shift)]);
    }
}

impl Event {
    pub fn is_timed(&self) -> bool {
        self.0.timing.is_some()
    }

    fn with_times(&self, change: impl FnOnce(&mut Times)) {
        if let Some(timing) = &self.0.timing {
            change(&mut timing.times.lock());
        }
    }

    pub(crate) fn note_queued(&self) {
        self.with_times(|times| *times = Times { host: [host_nanoseconds(); 2], ..Times::default() });
    }

    /// Records that a command which was held back goes to the driver now.
    pub fn note_submitted(&self) {
        self.with_times(|times| times.host[Moment::Submitted as usize] = host_nanoseconds());
    }

    /// Makes this event's times begin with those of `first`, a timed event that completes before it.
    pub fn begin_with(&self, first: Self) {
        let mut host = [0; 2];
        first.with_times(|times| host = times.host);
        self.with_times(|times| {
            *times = Times { host, first_step: Some(first), concealed: times.concealed, ..Times::default() }
        });
    }

    /// Makes [`time`](Self::time) answer as for an event that is not timed, until the event is recycled.
    pub fn conceal_times(&self) {
        self.with_times(|times| times.concealed = true);
    }

    /// When the command that signals a timed event started and ended, on the host's clock and without
    /// earlier steps. It is `None` until then. Asking sends nothing, and the answer is not remembered.
    pub fn peek_times(&self) -> Result<Option<[u64; 2]>> {
        let Some(timing) = self.0.timing.as_ref().filter(|_| self.is_sent()) else { return Ok(None) };
        if !self.native().is_signalled()? {
            return Ok(None);
        }
        let (ticks, reading) = (self.ticks()?, timing.clock.recent()?);
        let times = timing.times.lock();
        let [start, end] = timing.unwrap(ticks, &times, reading).map(|ticks| reading.host_at(ticks));
        let shift = times.host[Moment::Submitted as usize].saturating_sub(start);
        Ok(Some([start + shift, end + shift]))
    }

    /// A moment in nanoseconds of the device's [`Clock`], or `None` if the event is not timed. Asking for
    /// the start or the end waits for the command.
    pub fn time(&self, moment: Moment) -> Result<Option<u64>> {
        let timing = self
            .0
            .timing
            .as_ref()
            .filter(|timing| !self.was_never_signalled() && !timing.times.lock().concealed);
        let Some(timing) = timing else { return Ok(None) };
        if matches!(moment, Moment::Started | Moment::Ended) {
            self.wait()?;
        }
        let complete = self.has_run()?;
        let mut times = timing.times.lock();
        if times.answers[moment as usize].is_none() {
            let reading = timing.clock.recent()?;
            if complete && times.answers[Moment::Started as usize].is_none() {
                let span = timing.span(self, &times, reading)?;
                times.answer_device(span.map(|ticks| reading.nanoseconds(ticks)));
            }
            if times.answers[Moment::Queued as usize].is_none() {
                times.answer_host(reading);
            }
        }
        Ok(times.answers[moment as usize])
    }
}
