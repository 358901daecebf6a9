//! A lane: one in-order command list, whose commands are the points of a [`Timeline`].
//!
//! [`Lane`] is what threads share. All that changes is in [`LaneState`], behind its lock: `append` is the path of a
//! command, `barrier` acts on what elision decides, and `progress` learns which commands have run.

mod append;
mod barrier;
mod finish;
mod progress;
mod state;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use event_pool::{Event, Provider, Sender, Timeline};
use level_zero::sys::ze_command_list_handle_t;
use level_zero::{Device, List, Result};

pub(crate) use self::state::{ActiveLanes, LaneOptions, LaneState};
use crate::append_lock::AppendLock;
use crate::host_task::LaneTasks;
use crate::primitives::RankedGuard;
use crate::retained::RetainedEvents;
use crate::submit::{Direct, Submitter};

pub(crate) struct Lane {
    pub timeline: Arc<Timeline>,
    /// Whether others append to the list too. The state has a copy for those who hold the lock.
    shared: AtomicBool,
    elide: bool,
    state: AppendLock<LaneState>,
    pub retained: Arc<RetainedEvents>,
    pub host_tasks: Arc<LaneTasks>,
}

impl Lane {
    pub fn new(
        provider: &Arc<Provider>,
        device: &'static Device,
        list: List,
        options: LaneOptions,
    ) -> Arc<Self> {
        let (timeline, retained) = (Arc::new(Timeline::new(device)), Arc::default());
        let direct = Direct::new(list, options.adopted, &retained, provider);
        let submitter = Submitter::new(direct, &options.submit, &timeline, provider);
        let (shared, elide) = (options.adopted.into(), options.elide);
        let state =
            AppendLock::new(|flag| LaneState::new(submitter, &timeline, provider, &retained, flag, options));
        let lane = Arc::new(Self { timeline, shared, elide, state, retained, host_tasks: Arc::default() });
        lane.timeline.set_sender(Arc::downgrade(&lane) as Weak<dyn Sender>);
        lane
    }

    #[inline(always)]
    pub fn lock(&self) -> RankedGuard<'_, LaneState> {
        self.state.lock()
    }

    /// Whether `event` can go in this lane's wait lists as it is: the command that signals it is on this device, and reaches
    /// the driver before any that this lane takes now.
    #[inline(always)]
    pub fn can_wait_for(&self, event: &Event) -> bool {
        let own = &*self.timeline;
        match event.timeline() {
            Some(timeline) if std::ptr::eq(timeline, own) && self.elide => true,
            Some(timeline) => timeline.device == own.device && timeline.is_ahead_on_device(event.point()),
            None => event.device().is_none_or(|device| device == own.device),
        }
    }

    /// Sends what the lane holds back, and the marker that a later wait for its work would need.
    pub fn send_with_marker(&self) -> Result<()> {
        self.state.lock_unless_appending().map_or(Ok(()), |mut state| state.send_with_marker())
    }

    /// Puts a flush marker behind all that the program has an event for, if the device needs one.
    pub fn flush_cache_for_all_events(&self) -> Result<()> {
        if !self.timeline.device.needs_cache_flush() {
            return Ok(());
        }
        let Some(mut state) = self.state.lock_unless_appending() else { return Ok(()) };
        state.signal_barrier_event()?;
        state.send_flush_marker()
    }

    /// Sends as [`send_with_marker`](Self::send_with_marker) does, and has `park` take the lane's last point, unless
    /// the lane is in use or its list is shared. The lane's next command makes it active again.
    pub fn try_park(&self, park: impl FnOnce(u64)) -> Result<()> {
        if let Some(mut state) = self.state.try_lock().filter(|state| state.is_active() && !state.shared) {
            state.send_with_marker()?;
            state.deactivate();
            park(self.timeline.submitted());
        }
        Ok(())
    }

    /// A marker, unless `point` is known to have run: the lane may then be [closed](Self::close).
    pub fn mark_unless_complete(&self, point: u64) -> Result<Option<Event>> {
        let mut state = self.lock();
        (!self.timeline.is_known_complete(point)).then(|| state.mark()).transpose()
    }

    /// Records that all its work has run and no more will come, so that nobody touches the list again.
    pub fn close(&self) {
        let mut state = self.lock();
        state.submitter.close();
        self.timeline.note_synchronized(Timeline::END);
    }

    #[inline(always)]
    pub fn is_idle(&self) -> Result<bool> {
        let idle = self.lock().is_idle()?;
        if !idle {
            event_pool::count_wait();
            self.timeline.note_pending()?;
        }
        self.timeline.check().map(|()| idle)
    }

    /// The same for the program's own question, which sends held commands only if it is repeated.
    #[inline(always)]
    pub fn answer_whether_idle(&self) -> Result<bool> {
        if self.timeline.is_holding() && self.lock().is_first_question() {
            return self.timeline.check().map(|()| false);
        }
        self.is_idle()
    }

    /// Whether `point` has run, as far as can be told without waiting for the lock.
    pub fn poll(&self, point: u64) -> Result<bool> {
        self.state.try_lock().map_or(Ok(false), |mut state| state.poll(point))
    }

    /// Stops retaining `event` if the commands that use it have run.
    pub fn release_event(&self, event: &Event) {
        let is_it = |retained: &Event| retained.as_raw() == event.as_raw();
        let Some(point) = self.retained.last_use(is_it) else { return };
        // A failure leaves it retained, and the queue's next wait meets the failure again.
        let has_run =
            || self.state.lock_unless_appending().is_some_and(|mut state| state.poll(point) == Ok(true));
        if self.timeline.is_known_complete(point) || has_run() {
            self.retained.remove(is_it);
        }
    }

    /// The last point, if the device may not have reached it.
    #[inline]
    pub fn busy_point(&self) -> Option<u64> {
        let point = if self.is_shared() { self.point_for_unseen_work() } else { self.timeline.submitted() };
        (!self.timeline.is_known_complete(point)).then_some(point)
    }

    /// Gives a point to whatever others have appended to the list.
    #[cold]
    fn point_for_unseen_work(&self) -> u64 {
        // Whoever has the lock may be blocked in the driver, behind the very host task that asks. The next point
        // will do then, because polling or waiting for it appends a marker there.
        self.state.try_lock().map_or_else(|| self.timeline.submitted() + 1, |_state| self.timeline.advance())
    }

    #[inline]
    pub fn is_shared(&self) -> bool {
        self.shared.load(Relaxed)
    }

    /// Sends what is held, and gives up copy offload if it is not safe. A lane that is appending does that before its
    /// next copy.
    pub fn prepare_for_shared_memory(&self) -> Result<()> {
        let Some(mut state) = self.state.lock_unless_appending() else { return Ok(()) };
        self.timeline.watch(state.submitter.with_direct(Direct::make_offload_safe))
    }

    /// Gives out the native list. From now on nothing is folded or held back.
    pub fn export(&self) -> Result<ze_command_list_handle_t> {
        let mut state = self.lock();
        state.prepare()?;
        state.send()?;
        let list = state.submitter.export()?;
        state.shared = true;
        self.shared.store(true, Relaxed);
        Ok(list)
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        self.host_tasks.wait();
    }
}

impl Sender for Lane {
    fn send(&self) -> Result<()> {
        self.state.lock_unless_appending().map_or(Ok(()), |mut state| state.send())
    }

    fn print_output(&self) -> Result<()> {
        self.state.lock_unless_appending().map_or(Ok(()), |mut state| state.query_idle_if_last())
    }

    fn send_flush_marker(&self) -> Result<()> {
        self.state.lock_unless_appending().map_or(Ok(()), |mut state| state.send_flush_marker())
    }
}
