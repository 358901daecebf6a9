//! A lane's immediate list, where any thread that sends held commands can reach it.
//!
//! A recorded list may hold commands of several lanes, but is submitted on only one of them, its *carrier*. The
//! immediate lists of the others know nothing of it. So each of those lanes keeps the event of its last command in the
//! recorded list, and puts whatever comes next behind that event.

use std::sync::{Arc, Weak};
use std::time::Duration;

use event_pool::{Event, EventPool, Provider, Timeline};
use level_zero::{Command, ImmediateOptions, Result};
use threading::{Mutex, MutexGuard, rank};

use super::direct::Direct;
use super::entry::{Entry, WaitList, Waits};
use super::order::Progress;

pub(super) struct ImmediateList {
    pub timeline: Arc<Timeline>,
    pub provider: Arc<Provider>,
    options: ImmediateOptions,
    /// Never contended for long by a thread that sends: a lane with held commands is not inside the driver.
    state: Mutex<Appender, rank::ImmediateList>,
}

pub(super) struct Appender {
    pub direct: Direct,
    /// The lane's last command, if another lane carried it.
    carried: Option<Event>,
    /// The lane whose idle query prints what that command printed.
    carrier: Weak<ImmediateList>,
    pub events: EventPool,
}

/// Tells apart the contexts that are alive.
#[inline]
pub(super) fn context_id(provider: &Arc<Provider>) -> usize {
    Arc::as_ptr(provider).addr()
}

impl ImmediateList {
    pub fn new(
        direct: Direct,
        options: ImmediateOptions,
        timeline: &Arc<Timeline>,
        provider: &Arc<Provider>,
    ) -> Self {
        let events = EventPool::new(provider, timeline, true, false);
        let state = Mutex::new(Appender { direct, carried: None, carrier: Weak::new(), events });
        Self { timeline: timeline.clone(), provider: provider.clone(), options, state }
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, Appender> {
        self.state.lock()
    }

    /// Whether one recorded list can hold commands of both.
    pub fn can_share_lists_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.provider, &other.provider) && self.options == other.options
    }

    /// Asks the driver whether `point` has run, unless the list is in use.
    pub fn poll(&self, point: u64) -> bool {
        let has_it = point <= self.timeline.submitted() && self.timeline.is_sent(point);
        let is_idle = |mut list: MutexGuard<'_, Appender>| list.is_idle_within(Duration::ZERO) == Ok(true);
        has_it && self.state.try_lock().is_some_and(is_idle)
    }
}

impl Progress for Arc<ImmediateList> {
    #[inline]
    fn id(&self) -> u64 {
        self.timeline.id
    }

    #[inline]
    fn is_complete(&self, point: u64) -> bool {
        self.timeline.is_known_complete(point)
    }
}

impl Appender {
    #[inline]
    pub fn append(&mut self, entry: &Entry<'_>) -> Result<()> {
        if self.carried.is_some() { self.append_behind_carried(entry) } else { self.direct.append(entry) }
    }

    #[inline(never)]
    fn append_behind_carried(&mut self, entry: &Entry<'_>) -> Result<()> {
        let carried = self.carried.take().filter(|event| !event.is_known_complete());
        let appended = match &carried {
            // A wait that is appended now would stand behind later work of the carrier's.
            Some(event) if entry.is_marker() => {
                entry.signal.inspect(|signal| signal.set_stand_in(event.clone()));
                self.carried = carried;
                return Ok(());
            }
            _ => {
                let events: WaitList<'_> = entry.waits.events.iter().copied().chain(&carried).collect();
                self.direct.append(&Entry { waits: Waits { events: &events, ..entry.waits }, ..*entry })
            }
        };
        appended.inspect_err(|_| self.carried = carried)
    }

    /// Notes that `carrier` has submitted this lane's commands up to `last`.
    pub fn note_carried(&mut self, last: Event, carrier: &Arc<ImmediateList>) {
        (self.carried, self.carrier) = (Some(last), Arc::downgrade(carrier));
    }

    pub fn last_carried(&self) -> Option<Event> {
        self.carried.clone().filter(|event| !event.is_known_complete())
    }

    /// Forgets a carried command that the next one follows in any case.
    pub fn forget_carried(&mut self) {
        self.carried = None;
    }

    /// An event that is complete once all that the lane has sent is.
    pub fn last_event(&mut self, point: u64) -> Result<Event> {
        let event = self.events.take()?;
        event.assign(point);
        let marker =
            Entry { point, command: Command::BARRIER, waits: Waits::NONE, signal: Some(&event), flag: None };
        self.append(&marker).map(|()| event)
    }

    /// Makes the native list follow a carried command, for those who see only that list.
    pub fn catch_up(&mut self, point: u64) -> Result<()> {
        let Some(carried) = &self.carried else { return Ok(()) };
        let events = [carried];
        let waits = Waits::on(&events);
        self.direct.append(&Entry { point, command: Command::BARRIER, waits, signal: None, flag: None })?;
        self.carried = None;
        Ok(())
    }

    /// Whether all that the lane has sent has run, after a wait of up to `timeout`.
    #[inline]
    pub fn is_idle_within(&mut self, timeout: Duration) -> Result<bool> {
        if self.carrier.strong_count() > 0 || self.carried.is_some() {
            if self.carried.as_ref().map(|event| event.native().is_signalled()).transpose()? == Some(false) {
                return Ok(false);
            }
            self.carried = None;
            if let Some(carrier) = std::mem::take(&mut self.carrier).upgrade()
                && let Some(mut carrier) = carrier.state.try_lock()
            {
                carrier.direct.list.is_idle()?;
            }
        }
        self.direct.list.is_idle_within(timeout)
    }
}
