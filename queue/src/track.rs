//! A lane's commands in flight: numbering them, learning which have run, and letting go of their events.
//!
//! A command without an event leaves no trace on the host. When progress matters, a *marker* is appended:
//! a signal of an ordinary event, which on an in-order list often submits nothing.

use std::collections::VecDeque;
use std::sync::Arc;

use event_pool::{Event, EventPool, Provider, Timeline};
use level_zero::{Command, EventRef, List, Operation, Result, Sync};

use crate::route::{Route, append};
use crate::{Mode, Observer, Signal};

/// Commands between two looks at the device's progress, each of which may cost a query and a marker.
pub(crate) const CHECK_INTERVAL: u64 = 64;
/// Commands between two tries at synchronising the list, which lets the driver free its temporaries.
const SYNCHRONIZE_INTERVAL: u64 = 16 * CHECK_INTERVAL;
/// The capacity that the ring of held events keeps after a burst.
const HELD_CAPACITY: usize = 1024;

/// Whether others append to the list too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    Private,
    Exported,
    /// Made elsewhere, and perhaps not in order.
    Adopted,
}

pub(crate) struct Track {
    pub timeline: Arc<Timeline>,
    pub route: Route,
    pub sharing: Sharing,
    pub observer: Option<&'static dyn Observer>,
    pub events: EventPool,
    timed_events: EventPool,
    pub joins: EventPool,
    counter_based: bool,
    /// Events that must outlive the command at their point.
    held: VecDeque<(u64, Event)>,
    held_at_last_check: usize,
    /// The one marker that is being polled.
    marker: Option<Event>,
    /// Serves as the next marker for as long as nothing follows it.
    early_marker: Option<Event>,
    /// The last point when the list was last found idle.
    synchronized: u64,
    next_synchronize: u64,
}

#[inline]
fn is_late(command: Command<'_>) -> bool {
    matches!(command, Command::Operation(Operation::Late(_)))
}

impl Track {
    pub fn new(
        list: List,
        mode: Mode,
        sharing: Sharing,
        timeline: &Arc<Timeline>,
        provider: &Arc<Provider>,
        observer: Option<&'static dyn Observer>,
    ) -> Result<Self> {
        // A counter-based event in a regular list would be tied to a counter that restarts with the list,
        // and a list that is not in order cannot signal one at all.
        let counter_based = mode == Mode::Direct
            && sharing == Sharing::Private
            && timeline.device.capabilities.counter_events.is_ok();
        Ok(Self {
            timeline: timeline.clone(),
            route: Route::new(list, mode, timeline, provider)?,
            sharing,
            observer,
            events: EventPool::new(provider, timeline, counter_based, false),
            timed_events: EventPool::new(provider, timeline, counter_based, true),
            joins: EventPool::of_joins(provider, timeline, counter_based),
            counter_based,
            held: VecDeque::new(),
            held_at_last_check: 0,
            marker: None,
            early_marker: None,
            synchronized: 0,
            next_synchronize: SYNCHRONIZE_INTERVAL,
        })
    }

    /// Whether a command with no waits needs nothing but an append and a number.
    pub fn is_plain(&self) -> bool {
        self.counter_based && self.observer.is_none()
    }

    /// The shortest path of a [plain](Self::is_plain) lane. No wait may need holding.
    #[inline(always)]
    pub fn append_plain(
        &mut self,
        command: Command<'_>,
        waits: &[EventRef<'_>],
        with_event: bool,
    ) -> Result<Option<Event>> {
        let Route::Direct(list) = &mut self.route else { unreachable!("a plain lane is direct") };
        let event = if with_event { Some(self.events.take_counter_based()?) } else { None };
        let signal = event.as_ref().map(|event| event.native().borrow());
        self.timeline.watch(list.append(command, Sync { waits, signal }))?;
        let point = self.timeline.advance();
        Ok(event.inspect(|event| event.assign(point)))
    }

    /// The first point from `next_check` on at which a [check](Self::check) would have something to do.
    pub fn next_business(&self, next_check: u64) -> u64 {
        if self.held.is_empty() { self.next_synchronize.max(next_check) } else { next_check }
    }

    #[inline]
    pub fn event_for(&mut self, signal: Signal<'_>, command: Command<'_>) -> Result<Option<Event>> {
        Ok(match signal {
            Signal::Nothing => None,
            Signal::Event if self.must_time(command) => Some(self.concealed_event()?),
            Signal::Event => Some(self.take_event(false)?),
            Signal::TimedEvent => Some(self.take_event(true)?),
            Signal::Reusable(event) => Some(event.clone()),
        })
    }

    #[inline(always)]
    pub fn take_event(&mut self, timed: bool) -> Result<Event> {
        let pool = if timed { &mut self.timed_events } else { &mut self.events };
        let Some(observer) = self.observer else { return pool.take() };
        let made = pool.made();
        pool.take().inspect(|_| observer.took_event(pool.made() == made))
    }

    /// A barrier is not timed for the observer, as that would make it a submission.
    #[inline]
    fn must_time(&self, command: Command<'_>) -> bool {
        self.observer.is_some_and(|observer| !command.is_barrier() && observer.wants_times(&self.timeline))
    }

    #[cold]
    fn concealed_event(&mut self) -> Result<Event> {
        self.take_event(true).inspect(Event::conceal_times)
    }

    /// Makes `command` the next point. One that fails may have appended its waits, or some of its parts.
    #[inline(always)]
    pub fn append(&mut self, command: Command<'_>, waits: &[&Event], signal: Option<&Event>) -> Result<()> {
        if self.is_plain()
            && !waits.iter().any(|event| event.must_be_held_by_waiters())
            && !signal.is_some_and(Event::must_be_held)
            && let Route::Direct(list) = &mut self.route
        {
            self.timeline
                .watch(append(list, command, waits, signal))
                .inspect_err(|_| self.cover_parts(command))?;
            let point = self.timeline.advance();
            signal.inspect(|event| event.assign(point));
            return Ok(());
        }
        match self.observer {
            None => self.append_unobserved(command, waits, signal),
            Some(observer) => self.append_observed(observer, command, waits, signal),
        }
    }

    #[cold]
    fn append_observed(
        &mut self,
        observer: &dyn Observer,
        command: Command<'_>,
        waits: &[&Event],
        signal: Option<&Event>,
    ) -> Result<()> {
        let own =
            (signal.is_none() && self.must_time(command)).then(|| self.concealed_event()).transpose()?;
        let signal = signal.or(own.as_ref());
        self.append_unobserved(command, waits, signal)?;
        observer.appended(&self.timeline, command, waits, signal);
        Ok(())
    }

    fn append_unobserved(
        &mut self,
        command: Command<'_>,
        waits: &[&Event],
        signal: Option<&Event>,
    ) -> Result<()> {
        let point = self.timeline.submitted() + 1;
        let foreign = || waits.iter().copied().chain(signal).any(|event| event.timeline().is_none());
        // Intel's driver may have moved such an event's timestamps out of its pool, where a regular list looks.
        let timed_in_pool = || waits.iter().any(|event| event.is_timed() && event.must_be_held());
        let may_be_held_back = self.sharing == Sharing::Private
            && match self.route {
                Route::Direct(_) => !is_late(command),
                _ => command.is_recordable() && !foreign() && !timed_in_pool(),
            };
        let appended = if may_be_held_back {
            self.route.append(point, command, waits, signal)
        } else {
            self.append_now(point, command, waits, signal)
        };
        for &event in waits.iter().filter(|event| event.must_be_held_by_waiters()) {
            self.held.push_back((point, event.clone()));
        }
        if let Some(event) = signal.filter(|event| event.must_be_held()) {
            // Intel's driver follows a kernel with the list's own wait for its event, which a reset would
            // make endless.
            let outlasts = !command.is_barrier() && event.timeline().is_some();
            self.held.push_back((point + u64::from(outlasts), event.clone()));
        }
        self.timeline.watch(appended)?;
        self.timeline.advance();
        signal.inspect(|event| event.assign(point));
        Ok(())
    }

    #[inline(never)]
    fn append_now(
        &mut self,
        point: u64,
        command: Command<'_>,
        waits: &[&Event],
        signal: Option<&Event>,
    ) -> Result<()> {
        let unordered = self.sharing == Sharing::Adopted;
        let appended = self.route.with_list(|list| {
            if unordered {
                list.append_full_barrier()?;
            }
            Ok(append(list, command, waits, signal))
        })?;
        appended.inspect(|()| self.timeline.note_sent(point)).inspect_err(|_| self.cover_parts(command))
    }

    /// Gives a point to a command that may have failed half way, so that a fence covers what it appended.
    #[cold]
    fn cover_parts(&self, command: Command<'_>) {
        if is_late(command) {
            self.timeline.note_sent(self.timeline.advance());
        }
    }

    /// Keeps `event` until the last command so far has run.
    pub fn hold(&mut self, event: &Event) {
        self.held.push_back((self.timeline.submitted(), event.clone()));
    }

    /// Appends a marker behind everything, and sends it.
    pub fn mark(&mut self) -> Result<Event> {
        let marker = self.append_marker()?;
        self.send().map(|()| marker)
    }

    /// Sends now the marker that a wait for the commands so far would send later.
    pub fn mark_early(&mut self) -> Result<()> {
        if self.sharing == Sharing::Private && !self.timeline.is_known_complete(self.timeline.submitted()) {
            self.early_marker = Some(self.mark()?);
        }
        Ok(())
    }

    fn append_marker(&mut self) -> Result<Event> {
        if let Some(early) = &self.early_marker
            && early.point() == self.timeline.submitted()
            && self.sharing == Sharing::Private
        {
            return Ok(early.clone());
        }
        let marker = self.take_event(false)?;
        self.append(Command::BARRIER, &[], Some(&marker)).map(|()| marker)
    }

    #[inline]
    fn is_sent(&self) -> bool {
        self.timeline.is_sent(self.timeline.submitted())
    }

    #[inline(always)]
    pub fn send(&mut self) -> Result<()> {
        if self.is_sent() {
            return Ok(());
        }
        self.timeline.watch(self.route.with_list(|_| Ok(())))
    }

    /// Whether nothing was appended since the list was last found idle.
    #[inline]
    pub fn is_synchronized(&self) -> bool {
        self.synchronized == self.timeline.submitted() && self.sharing == Sharing::Private
    }

    /// Asks the driver whether the list is idle, and if so lets go of everything.
    pub fn synchronize(&mut self) -> Result<bool> {
        // The list of a closed lane may be one that its owner has destroyed.
        if self.timeline.is_known_complete(Timeline::END) {
            return Ok(true);
        }
        let point = self.timeline.submitted();
        self.next_synchronize = point + SYNCHRONIZE_INTERVAL;
        if !self.timeline.watch(self.route.with_list(List::is_idle))? {
            return Ok(false);
        }
        self.timeline.note_synchronized(point);
        self.synchronized = point;
        self.marker = None;
        if !self.held.is_empty() {
            self.held.clear();
            self.held.shrink_to(HELD_CAPACITY);
            self.held_at_last_check = 0;
        }
        self.route.trim().map(|()| true)
    }

    /// Whether `point` has run. If that cannot be told, it leaves a marker so that a later call can.
    pub fn poll(&mut self, point: u64) -> Result<bool> {
        if !self.timeline.is_sent(point) || !self.poll_marker()? {
            return Ok(self.timeline.is_known_complete(point));
        }
        let passed = self.timeline.is_known_complete(point) || (self.is_sent() && self.synchronize()?);
        if !passed {
            self.marker = Some(self.append_marker()?);
            if self.timeline.is_sent(self.timeline.submitted() - 1) {
                self.send()?;
            }
        }
        Ok(self.timeline.is_known_complete(point))
    }

    /// The last point whose command may still use a [held](Event::must_be_held) event that is `wanted`.
    pub fn last_use(&self, wanted: impl Fn(&Event) -> bool) -> Option<u64> {
        self.held.iter().rfind(|(_, event)| wanted(event)).map(|&(point, _)| point)
    }

    /// Stops holding `event` if the commands that use it have run.
    pub fn let_go_of(&mut self, event: &Event) {
        let is_it = |held: &Event| held.as_raw() == event.as_raw();
        let Some(point) = self.last_use(is_it) else { return };
        // A failure leaves it held, and the queue's next wait meets the failure again.
        if self.timeline.is_known_complete(point) || self.poll(point) == Ok(true) {
            self.held.retain(|(_, held)| !is_it(held));
        }
    }

    /// Whether no marker is pending.
    fn poll_marker(&mut self) -> Result<bool> {
        if let Some(marker) = self.marker.as_ref().filter(|marker| !marker.is_known_complete()) {
            if !marker.is_sent() || !self.timeline.watch(marker.native().is_signalled())? {
                return Ok(false);
            }
            self.timeline.note_complete(marker.point());
        }
        self.marker = None;
        Ok(true)
    }

    /// The periodic look at the device. It makes at most one query and one marker, and retires somewhat
    /// more than was added since the last one, so that a backlog shrinks without any one call paying for it.
    pub fn check(&mut self) -> Result<()> {
        if self.timeline.submitted() >= self.next_synchronize && self.is_sent() {
            self.synchronize()?;
        } else if !self.held.is_empty() && self.poll_marker()? {
            self.marker = Some(self.append_marker()?);
        }
        let budget = 4 * (self.held.len().saturating_sub(self.held_at_last_check) + CHECK_INTERVAL as usize);
        let over =
            self.held.iter().take(budget).take_while(|(point, _)| self.timeline.is_known_complete(*point));
        let over = over.count();
        self.held.drain(..over);
        self.held_at_last_check = self.held.len();
        Ok(())
    }
}

impl Drop for Track {
    fn drop(&mut self) {
        self.observer.inspect(|observer| observer.closed(&self.timeline));
    }
}
