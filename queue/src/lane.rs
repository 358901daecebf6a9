//! A lane: one in-order list, and the barriers that it has not had to send.
//!
//! A barrier whose waits are all needless sends nothing, or one signal if an event is wanted. The waits
//! that remain are *folded*: kept, and put in the wait list of the next command, where they cost the driver
//! a twentieth of a call of their own. Such a barrier's event is *deferred*. If the caller has let go of it
//! by the next command, it is never signalled; otherwise it is signalled first, so that later work cannot
//! delay it. Anything that could observe a barrier sends it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use event_pool::{Event, Sender, Timeline, WaitMode};
use level_zero::sys::ze_command_list_handle_t;
use level_zero::{Command, Device, EventRef, Launch, List, Operation, Result};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::engine::Shared;
use crate::host_task::HostWorker;
use crate::postponed::Postponed;
use crate::track::{CHECK_INTERVAL, Sharing, Track};
use crate::waits::{Awaited, WaitList, merge};
use crate::{Elision, Mode, Signal, Submission};

/// An append takes microseconds. One that takes this long may be waiting for the very thread that wants the lane.
const LONGEST_APPEND: Duration = Duration::from_millis(2);

pub(crate) type Submit<'a> = dyn FnMut(&Submission<'_>) -> Result<Option<Event>> + 'a;

pub(crate) struct Lane {
    pub timeline: Arc<Timeline>,
    /// Whether others append to the list, for those who do not lock the lane.
    shared: AtomicBool,
    elide: bool,
    state: Mutex<State>,
    pub host_worker: Arc<HostWorker>,
}

struct State {
    /// Until the timeline reaches this point, a command with no waits may take the short path. It is 0
    /// while anything is folded or deferred.
    plain_until: u64,
    next_check: u64,
    elide: bool,
    track: Track,
    awaited: Awaited,
    folded: SmallVec<[Event; 4]>,
    deferred: Option<Event>,
    postponed: Postponed,
}

impl Lane {
    pub fn new(
        engine: &Shared,
        device: &'static Device,
        list: List,
        mode: Mode,
        sharing: Sharing,
    ) -> Result<Arc<Self>> {
        let (timeline, elide) = (Arc::new(Timeline::new(device)), engine.options.elide);
        let track = Track::new(list, mode, sharing, &timeline, &engine.provider, engine.options.observer)?;
        let (awaited, folded) = Default::default();
        let state = State {
            plain_until: 0,
            next_check: CHECK_INTERVAL,
            elide,
            track,
            awaited,
            folded,
            deferred: None,
            postponed: Postponed::default(),
        };
        let lane = Arc::new(Self {
            timeline,
            shared: AtomicBool::new(sharing != Sharing::Private),
            elide,
            state: Mutex::new(state),
            host_worker: Arc::default(),
        });
        lane.timeline.set_sender(Arc::downgrade(&lane) as Weak<dyn Sender>);
        Ok(lane)
    }

    /// Takes a submission whose waits this lane [can reach](Self::can_reach).
    #[inline(always)]
    pub fn submit(&self, submission: &Submission<'_>) -> Result<Option<Event>> {
        let timeline = &*self.timeline;
        let mut state = self.state.lock();
        if timeline.submitted() < state.plain_until
            && submission.steps.is_empty()
            && self.owns(submission.waits)
            && let Signal::Nothing | Signal::Event = submission.signal
        {
            return state.track.append_plain(submission.command, &[], submission.signal.is_wanted());
        }
        let Submission { waits, steps, command, signal } = *submission;
        state.submit(waits, steps, command, signal)
    }

    /// A launch that waits for nothing and signals nothing. With no event, its result stays in registers.
    #[inline(always)]
    pub fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        let (timeline, command) = (&*self.timeline, Command::Launch(launch));
        let mut state = self.state.lock();
        if timeline.submitted() < state.plain_until {
            return state.track.append_plain(command, &[], false).map(drop);
        }
        state.submit(&[], &[], command, Signal::Nothing).map(drop)
    }

    /// The short path for a submission whose only waits are `gate`, if it can be taken. The gate has at most
    /// one event of each timeline, and comes to each lane once, so there is nothing to merge or remember.
    #[inline(always)]
    pub fn submit_behind(
        &self,
        gate: &[Event],
        submission: &Submission<'_>,
    ) -> Option<Result<Option<Event>>> {
        let timeline = &*self.timeline;
        let mut natives = SmallVec::<[EventRef<'_>; 8]>::new();
        for event in gate.iter().filter(|event| !event.is_on(timeline) && !event.is_known_complete()) {
            if event.must_be_held_by_waiters() || !event.is_sent() || event.device() != Some(timeline.device)
            {
                return None;
            }
            natives.push(event.native().borrow());
        }
        let mut state = self.state.lock();
        let plain = timeline.submitted() < state.plain_until
            && submission.steps.is_empty()
            && matches!(submission.signal, Signal::Nothing | Signal::Event);
        plain.then(|| state.track.append_plain(submission.command, &natives, submission.signal.is_wanted()))
    }

    #[inline(always)]
    fn owns(&self, waits: &[Event]) -> bool {
        waits.iter().all(|event| event.is_on(&self.timeline))
    }

    /// The short path of a [`barrier`](Self::barrier), if it can be taken.
    #[inline(always)]
    pub fn plain_barrier(&self, waits: &[Event], signal: Signal<'_>) -> Option<Result<Option<Event>>> {
        let timeline = &*self.timeline;
        let mut state = self.owns(waits).then(|| self.state.lock())?;
        match signal {
            _ if timeline.submitted() >= state.plain_until => None,
            Signal::Nothing => Some(Ok(None)),
            Signal::Event => Some(state.track.append_plain(Command::BARRIER, &[], true)),
            _ => None,
        }
    }

    /// Whether `event` can be put in this lane's wait lists as it is: the driver has the command that
    /// signals it, on this device.
    #[inline]
    pub fn can_reach(&self, event: &Event) -> bool {
        (self.elide && event.is_on(&self.timeline))
            || (event.is_sent() && event.device().is_none_or(|device| device == self.timeline.device))
    }

    /// Whether this lane [can reach](Self::can_reach) `event`, which is not foreign either.
    #[inline]
    pub fn is_ready_for(&self, event: &Event) -> bool {
        event.timeline().is_some() && self.can_reach(event)
    }

    /// Sends all that a wait for the work so far would send, unless the lane's user is blocked in the driver.
    pub fn send_ahead(&self) -> Result<()> {
        let Some(mut state) = self.state.try_lock_for(LONGEST_APPEND) else { return Ok(()) };
        if state.holds_barriers() {
            state.send_barriers()?;
        }
        state.track.mark_early()?;
        state.track.send()
    }

    /// Makes later commands wait for `waits`, which this lane [can reach](Self::can_reach).
    #[inline(always)]
    pub fn barrier(&self, waits: &[Event], signal: Signal<'_>) -> Result<Option<Event>> {
        self.state.lock().barrier(waits, signal, true)
    }

    /// Joins in a [`barrier`](Self::barrier) that another lane of the queue took.
    pub fn follow(&self, waits: &[Event]) -> Result<()> {
        self.state.lock().barrier(waits, Signal::Nothing, false).map(drop)
    }

    /// An event for `waits`, which this lane [can reach](Self::can_reach), that is [sent](crate::postponed) only
    /// if the device needs it. The lane must take no commands.
    pub fn postpone(&self, waits: &[Event]) -> Result<Event> {
        let mut state = self.state.lock();
        while state.postponed.forget_oldest() {
            state.note(Elision::Barrier, None);
        }
        if state.postponed.is_full() {
            state.send_oldest_postponed()?;
        }
        let event = state.track.joins.take()?;
        event.assign(Timeline::UNASSIGNED);
        event.stand_for(waits);
        state.postponed.0.push_back(event.clone());
        Ok(event)
    }

    /// Lends a way to submit, and lets no other thread's command come between.
    pub fn together<R>(&self, work: impl FnOnce(&mut Submit<'_>) -> R) -> R {
        let mut state = self.state.lock();
        work(&mut |&Submission { waits, steps, command, signal }| state.submit(waits, steps, command, signal))
    }

    /// An event behind all that was submitted. Folded waits stay folded.
    pub fn mark(&self) -> Result<Event> {
        self.state.lock().track.mark()
    }

    /// A [marker](Self::mark), unless `point` is known to have run: the lane may then be [closed](Self::close).
    pub fn mark_behind(&self, point: u64) -> Result<Option<Event>> {
        let mut state = self.state.lock();
        (!self.timeline.is_known_complete(point)).then(|| state.track.mark()).transpose()
    }

    /// Says that all its work has run and no more will come. Those who still have the lane leave its list alone.
    pub fn close(&self) {
        let _state = self.state.lock();
        self.timeline.note_synchronized(Timeline::END);
    }

    #[inline]
    pub fn finish(&self, mode: WaitMode) -> Result<()> {
        let marker = {
            let mut state = self.state.lock();
            if state.is_idle()? {
                return self.timeline.check();
            }
            state.track.mark()?
        };
        self.finish_at(&marker, mode)
    }

    /// Waiting on the list itself would need its lock, and so keep out the thread whose work ends the wait.
    #[inline(never)]
    fn finish_at(&self, marker: &Event, mode: WaitMode) -> Result<()> {
        marker.wait_in(mode)?;
        // A list may count as idle a moment after its last event does. Once others have appended, it may
        // never be, and the device's output is left to a later call.
        while !self.state.lock().track.synchronize()?
            && self.timeline.submitted() == marker.point()
            && !self.is_shared()
        {
            thread::yield_now();
        }
        Ok(())
    }

    #[inline(always)]
    pub fn is_idle(&self) -> Result<bool> {
        let idle = self.state.lock().is_idle()?;
        if !idle {
            self.timeline.note_pending()?;
        }
        self.timeline.check().map(|()| idle)
    }

    /// Whether `point` has run, as far as can be told without waiting for the lock.
    pub fn poll(&self, point: u64) -> Result<bool> {
        self.state.try_lock().map_or(Ok(false), |mut state| state.track.poll(point))
    }

    /// As [`Track::last_use`].
    pub fn last_use(&self, wanted: impl Fn(&Event) -> bool) -> Option<u64> {
        self.state.lock().track.last_use(wanted)
    }

    /// As [`Track::let_go_of`], unless the lane's user is blocked in the driver.
    pub fn let_go_of(&self, event: &Event) {
        if let Some(mut state) = self.state.try_lock_for(LONGEST_APPEND) {
            state.track.let_go_of(event);
        }
    }

    /// The last point, if the device may not have reached it.
    #[inline]
    pub fn busy_point(&self) -> Option<u64> {
        let point = if self.is_shared() { self.point_for_unseen_work() } else { self.timeline.submitted() };
        (!self.timeline.is_known_complete(point)).then_some(point)
    }

    #[cold]
    fn point_for_unseen_work(&self) -> u64 {
        // Whoever has the lock may be blocked in the driver, behind the very host task that asks. The next
        // point does as well: polling or waiting for it brings it about.
        self.state.try_lock().map_or_else(|| self.timeline.submitted() + 1, |_state| self.timeline.advance())
    }

    #[inline]
    pub fn is_shared(&self) -> bool {
        self.shared.load(Relaxed)
    }

    /// Gives up copy offload if that is [not safe](List::offloads_unsafely), and the list is not known outside.
    /// False if the lane's user is blocked in the driver.
    pub fn make_offload_safe(&self) -> Result<bool> {
        let Some(mut state) = self.state.try_lock_for(LONGEST_APPEND) else { return Ok(false) };
        if !self.is_shared() {
            let stop =
                |list: &mut List| if list.offloads_unsafely() { list.stop_offloading() } else { Ok(()) };
            self.timeline.watch(state.track.route.with_list(stop))?;
        }
        Ok(true)
    }

    /// Gives out the native list. From now on nothing is folded or held back.
    pub fn export(&self) -> Result<ze_command_list_handle_t> {
        let mut state = self.state.lock();
        state.send()?;
        let list = state.track.route.with_list(|list| Ok(list.raw()))?;
        if state.track.sharing == Sharing::Private {
            state.track.sharing = Sharing::Exported;
        }
        self.timeline.note_sent(Timeline::END);
        self.shared.store(true, Relaxed);
        Ok(list)
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        self.host_worker.close();
    }
}

impl Sender for Lane {
    fn send(&self) -> Result<()> {
        self.state.lock().send()
    }
}

impl State {
    fn note(&self, elision: Elision, wait: Option<&Event>) {
        if let Some(observer) = self.track.observer {
            observer.elided(&self.track.timeline, elision, wait);
        }
    }

    /// To be called when nothing is folded or deferred.
    fn allow_plain(&mut self) {
        self.plain_until =
            if self.elide && self.track.is_plain() { self.track.next_business(self.next_check) } else { 0 };
    }

    /// Takes a [`Submission`] in parts, so that the short path need not build one in memory.
    #[inline(never)]
    fn submit(
        &mut self,
        waits: &[Event],
        steps: &[Operation],
        command: Command<'_>,
        signal: Signal<'_>,
    ) -> Result<Option<Event>> {
        self.settle_deferred()?;
        self.check_if_due()?;
        if waits.is_empty()
            && steps.is_empty()
            && let Some(result) = self.take_over(command, signal)
        {
            return result;
        }
        let event = self.track.event_for(signal, command)?;
        match steps {
            [] => self.append(command, waits, event.as_ref())?,
            [first, rest @ ..] => self.append_steps(waits, (first, rest), command, event.as_ref())?,
        }
        if let Signal::Reusable(event) = signal {
            event.note_reused();
        }
        Ok(event)
    }

    /// The short path for the command after a hand-off, which folded one wait, if it can be taken.
    #[inline(always)]
    fn take_over(&mut self, command: Command<'_>, signal: Signal<'_>) -> Option<Result<Option<Event>>> {
        let ([wait], Signal::Nothing | Signal::Event) = (&self.folded[..], signal) else { return None };
        if !self.track.is_plain() || wait.must_be_held_by_waiters() || wait.is_known_complete() {
            return None;
        }
        let result = self.track.append_plain(command, &[wait.native().borrow()], signal.is_wanted());
        Some(result.inspect(|_| {
            self.folded.pop().inspect(|wait| self.awaited.remember(wait));
            self.allow_plain();
        }))
    }

    #[inline(never)]
    fn append_steps(
        &mut self,
        waits: &[Event],
        (first, rest): (&Operation, &[Operation]),
        command: Command<'_>,
        signal: Option<&Event>,
    ) -> Result<()> {
        let timed = signal.filter(|event| event.is_timed());
        let start = timed.map(|_| self.track.take_event(true)).transpose()?;
        self.append(Command::Operation(first), waits, start.as_ref())?;
        rest.iter().try_for_each(|step| self.track.append(Command::Operation(step), &[], None))?;
        self.track.append(command, &[], signal)?;
        if let Some((event, start)) = timed.zip(start) {
            event.begin_with(start);
        }
        Ok(())
    }

    /// Appends a command with the waits that it needs, folded ones included. Those stay if it fails.
    #[inline(always)]
    fn append(&mut self, command: Command<'_>, waits: &[Event], signal: Option<&Event>) -> Result<()> {
        if self.folded.is_empty() && waits.is_empty() {
            self.track.append(command, &[], signal)?;
        } else {
            self.append_with_waits(command, waits, signal)?;
        }
        self.allow_plain();
        Ok(())
    }

    #[inline(never)]
    fn append_with_waits(
        &mut self,
        command: Command<'_>,
        waits: &[Event],
        signal: Option<&Event>,
    ) -> Result<()> {
        let mut needed = WaitList::new();
        for event in &self.folded {
            if !event.is_known_complete() {
                needed.push(event);
            }
        }
        for event in waits.iter().filter(|event| !event.is_blank()) {
            if !self.elide {
                needed.push(event);
            } else if let Some(excuse) = self.awaited.excuse(&self.track.timeline, event) {
                self.note(excuse, Some(event));
            } else if !merge(&mut needed, event) {
                self.note(Elision::WaitImplied, Some(event));
            }
        }
        self.track.append(command, &needed, signal)?;
        if self.elide {
            needed.iter().for_each(|event| self.awaited.remember(event));
        } else {
            // A wait that is known complete may be on a list that is gone, whose counter only the event keeps.
            needed.iter().for_each(|event| self.track.hold(event));
        }
        drop(needed);
        self.folded.clear();
        Ok(())
    }

    /// Deals with the deferred event before anything is put behind its barrier.
    #[inline(always)]
    fn settle_deferred(&mut self) -> Result<()> {
        let Some(event) = self.deferred.take() else { return Ok(()) };
        if event.reference_count() == 1 {
            self.note(Elision::Barrier, None);
            return Ok(());
        }
        self.signal_deferred(event)
    }

    #[inline(never)]
    fn signal_deferred(&mut self, event: Event) -> Result<()> {
        event.note_submitted();
        self.append(Command::BARRIER, &[], Some(&event)).inspect_err(|_| self.deferred = Some(event.clone()))
    }

    /// `asked` is false for a barrier of the engine's own, whose elision saves the caller nothing.
    #[inline(always)]
    fn barrier(&mut self, waits: &[Event], signal: Signal<'_>, asked: bool) -> Result<Option<Event>> {
        let needless = |event| self.awaited.excuse(&self.track.timeline, event).is_some();
        let may_fold = self.track.sharing == Sharing::Private;
        let foldable = |event: &Event| may_fold && event.timeline().is_some();
        if !self.elide
            || matches!(signal, Signal::TimedEvent | Signal::Reusable(_))
            || !waits.iter().all(|event| foldable(event) || needless(event))
        {
            return self.submit(waits, &[], Command::BARRIER, signal);
        }
        let wanted = signal.is_wanted();
        if self.deferred.is_some() && (wanted || !waits.iter().all(needless)) {
            self.settle_deferred()?;
        }
        // The event comes first, so that nothing is folded if there is none to be had.
        let event = wanted.then(|| self.track.take_event(false)).transpose()?;
        self.fold(waits);
        match event {
            Some(event) if !self.folded.is_empty() => {
                event.assign(Timeline::UNASSIGNED);
                self.deferred = Some(event.clone());
                return Ok(Some(event));
            }
            Some(ref event) => {
                self.check_if_due()?;
                self.track.append(Command::BARRIER, &[], Some(event))?;
            }
            None => {}
        }
        if self.folded.is_empty() {
            self.allow_plain();
        }
        if asked {
            self.note(Elision::Barrier, None);
        }
        Ok(event)
    }

    fn fold(&mut self, waits: &[Event]) {
        for event in waits {
            let elision = self.awaited.excuse(&self.track.timeline, event).unwrap_or_else(|| {
                self.plain_until = 0;
                if merge(&mut self.folded, event.clone()) {
                    Elision::WaitFolded
                } else {
                    Elision::WaitImplied
                }
            });
            self.note(elision, Some(event));
        }
    }

    #[inline(always)]
    fn check_if_due(&mut self) -> Result<()> {
        if self.track.timeline.submitted() >= self.next_check {
            self.next_check = self.track.timeline.submitted() + CHECK_INTERVAL;
            self.track.check()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn holds_barriers(&self) -> bool {
        !(self.folded.is_empty() && self.postponed.is_empty())
    }

    #[inline(always)]
    fn send(&mut self) -> Result<()> {
        if self.holds_barriers() {
            self.send_barriers()?;
        }
        self.track.send()
    }

    #[inline(never)]
    fn send_barriers(&mut self) -> Result<()> {
        self.settle_deferred()?;
        if !self.folded.is_empty() {
            self.append(Command::BARRIER, &[], None)?;
        }
        while !self.postponed.is_empty() {
            self.send_oldest_postponed()?;
        }
        Ok(())
    }

    fn send_oldest_postponed(&mut self) -> Result<()> {
        if self.postponed.forget_oldest() {
            self.note(Elision::Barrier, None);
            return Ok(());
        }
        self.check_if_due()?;
        let Some(join) = self.postponed.0.front().cloned() else { return Ok(()) };
        self.append(Command::BARRIER, &join.parts(), Some(&join))?;
        self.postponed.0.pop_front();
        Ok(())
    }

    #[inline(always)]
    fn is_idle(&mut self) -> Result<bool> {
        self.send()?;
        Ok((self.elide && self.track.is_synchronized()) || self.track.synchronize()?)
    }
}
