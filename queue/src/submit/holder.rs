//! Holding commands and sending them: the one place where the decisions of the other modules meet.

use std::collections::VecDeque;
use std::sync::Arc;

use event_pool::{Timeline, host_nanoseconds, wait_count};
use level_zero::{Command, Error, Kernel, Result};
use smallvec::SmallVec;

use super::alarm::Alarm;
use super::budget::{Budget, Budgets};
use super::cut::{self, Cutter, Pace};
use super::entry::{Entry, Waits};
use super::executor::{self, Prefix};
use super::guard::Guard;
use super::immediate::{ImmediateList, context_id};
use super::key::Code;
use super::order::{Order, Position, Wait};
use super::planner::{Action, Planner, Sent};
use super::resources::Resources;
use super::segment::{Segment, code_of};
use crate::list_pool::Submitted;
use crate::observer::Observer;
use crate::obstacle::Obstacles;

/// Submitting a list costs the host about as much as a launch, and recording one twice that.
const SHORTEST_LIST: usize = 3;
/// A segment is sent once this many commands in a row offer no place for a list to end.
const LONGEST_OVERLAP: usize = cut::LONGEST / 4;
/// More arguments than this would not fit the memory that the driver gives a list.
const MAX_ARGUMENT_BYTES: usize = 256 << 10;
/// A lane that the program has left alone for this many commands is asked whether it is idle.
const POLL_INTERVAL: u64 = 32;
/// A held command that the driver keeps refusing is given up once callers have been told this often, so that it cannot block
/// the device for ever.
const MAX_REPORTED_REFUSALS: u32 = 4;
/// After this many the alarm leaves the command to the program's next call.
const MAX_REFUSALS: u32 = 64;

/// What became of a command.
pub(super) enum Outcome {
    Held,
    /// The caller appends it. `is_sampled` asks for the time that this takes.
    Direct {
        obstacles: Obstacles,
        is_sampled: bool,
    },
}

/// Why a segment is sent.
#[derive(Clone, Copy)]
enum End<'a> {
    /// The next command, on this lane, follows all of it.
    Before(&'a Arc<ImmediateList>),
    /// The program needs it, or makes a command that could overlap with it.
    Needed,
    /// It has been held for too long, or has too many markers. No caller will hear of a failure.
    Overdue,
}

/// A list that has not been seen complete.
struct PendingList {
    submitted: Submitted,
    due: u64,
    /// The last point of each lane in it but its carrier.
    other_lanes: SmallVec<[(Arc<Timeline>, u64); 2]>,
}

/// How far sending the segment has come.
#[derive(Default)]
struct Attempt {
    sent: usize,
    refusals: u32,
    reported: u32,
}

pub(super) struct Holder {
    segment: Segment,
    began: u64,
    /// Whether it began while [shared memory could migrate](Guard::can_migrate).
    must_be_list: bool,
    /// Whether the alarm sent the one before it, in the same burst.
    follows_pause: bool,
    attempt: Attempt,
    order: Order<Arc<ImmediateList>>,
    pub planner: Planner,
    has_timed_launch: bool,
    cutter: Cutter,
    pace: Pace,
    pub budgets: Budgets,
    burst: u64,
    /// When the burst began.
    wait_count: u64,
    pending: VecDeque<PendingList>,
    /// A batched queue has none.
    alarm: Option<Arc<Alarm>>,
    resources: Arc<Resources>,
    observer: Option<&'static dyn Observer>,
}

fn waits_of<'a>(entry: &Entry<'a>) -> impl Iterator<Item = Wait> + Clone + use<'a> {
    entry.waits.events.iter().filter_map(|event| Some((event.timeline()?.id, event.point())))
}

impl Holder {
    /// With no alarm, it serves one batched lane, and holds all that it can until that is needed.
    pub fn new(
        resources: &Arc<Resources>,
        alarm: Option<(Arc<Alarm>, u64)>,
        observer: Option<&'static dyn Observer>,
    ) -> Self {
        let planner = alarm.as_ref().map_or_else(Planner::batching, |&(_, bound)| Planner::new(bound));
        Self {
            segment: Segment::default(),
            began: 0,
            must_be_list: false,
            follows_pause: false,
            attempt: Attempt::default(),
            order: Order::new(),
            has_timed_launch: false,
            cutter: Cutter::new(alarm.is_none()),
            pace: Pace::new(planner.alarm_period()),
            budgets: Budgets::new(planner.tolerance()),
            planner,
            burst: 0,
            wait_count: 0,
            pending: VecDeque::new(),
            alarm: alarm.map(|(alarm, _)| alarm),
            resources: resources.clone(),
            observer,
        }
    }

    fn is_batching(&self) -> bool {
        self.alarm.is_none()
    }

    /// Whether the planner is [dormant](Planner::is_dormant), and the command at `point` can go directly with no further look.
    #[inline]
    pub fn lets_pass(&mut self, lane: &Arc<ImmediateList>, point: u64) -> bool {
        let passes = self.planner.is_dormant() && self.observer.is_none() && self.order.extend(lane, point);
        if passes {
            self.planner.next_command(false);
            self.budgets.current.note_direct();
        }
        passes
    }

    /// Holds the command, or sends what has to come before it. `barred` is what its lane has against holding. After a
    /// failure it has not taken the command, and has lost no earlier one.
    #[inline(always)]
    pub fn offer(
        &mut self,
        lane: &Arc<ImmediateList>,
        entry: &Entry<'_>,
        barred: Obstacles,
    ) -> Result<Outcome> {
        if self.attempt.refusals > 0 {
            self.send(End::Needed)?;
        }
        // On a lane that is barred, a marker also stands for work that the holder has not seen.
        if entry.is_marker() && barred.is_empty() {
            return Ok(self.offer_marker(lane, entry));
        }
        let position = self.position(lane, entry);
        let (code, is_work) = (code_of(entry, None), !entry.command.is_barrier());
        if position == Position::Idle {
            self.begin_burst(lane, code);
        }
        let mut obstacles =
            barred | Obstacles::OVERLAP.when(position == Position::Beside && self.segment.is_empty());
        if !is_work {
            obstacles |= Obstacles::SHORT.when(self.segment.is_empty() && !self.is_batching());
        } else if let Action::Direct(reasons) =
            self.planner.next_command(self.budgets.current.allows_holding())
        {
            // No list can end before a command that overlaps. If the burst ends there after all, its wait sends it.
            let waits_for_join =
                reasons == Obstacles::EDGE && position == Position::Beside && !self.segment.is_empty();
            obstacles |= reasons.when(!waits_for_join);
        }
        let guard = self.guard(lane);
        if obstacles.is_empty() {
            obstacles = match guard.check(entry) {
                Ok(kernel) => self.hold(lane, entry, kernel, position)?,
                Err(obstacles) => obstacles,
            };
        } else if self.observer.is_some() {
            obstacles |= guard.obstacles(&Entry { ..*entry });
        }
        if !obstacles.is_empty() {
            self.send_before(lane, position, barred)?;
            self.cutter.note_end();
            self.budgets.current.note_direct();
            if self.planner.wants_time() {
                self.planner.note_time(host_nanoseconds());
            }
        }
        self.order.add(lane, entry.point, position, waits_of(entry));
        if obstacles.is_empty() {
            return Ok(Outcome::Held);
        }
        let is_sampled = self.planner.wants_sample() && self.is_fair_sample(lane, &Entry { ..*entry });
        Ok(Outcome::Direct { obstacles, is_sampled })
    }

    /// Whether the time of appending a command says what holding saves. Fills and copies count only in a program that has
    /// shown no launch, since some cost much less than one.
    #[inline(never)]
    fn is_fair_sample(&mut self, lane: &ImmediateList, entry: &Entry<'_>) -> bool {
        let is_launch = matches!(entry.command, Command::Launch(_));
        self.has_timed_launch |= is_launch;
        is_launch
            || !(self.has_timed_launch || entry.command.is_barrier())
                && self.guard(lane).obstacles(entry).is_empty()
    }

    #[inline]
    fn guard<'a>(&self, lane: &'a ImmediateList) -> Guard<'a> {
        Guard {
            context: &lane.provider.context,
            device: lane.timeline.device,
            is_batching: self.is_batching(),
        }
    }

    /// A marker gives the device nothing, so it stays with its lane's last command wherever that is.
    #[inline(never)]
    fn offer_marker(&mut self, lane: &Arc<ImmediateList>, entry: &Entry<'_>) -> Outcome {
        if self.segment.index_of(lane).is_none() {
            return Outcome::Direct { obstacles: Obstacles::empty(), is_sampled: false };
        }
        self.segment.push(lane, entry, (Code::MARKER, None), false);
        if self.segment.len() > 4 * cut::LONGEST {
            // The marker has been taken. After a failure it stays held, and the next call reports that.
            let _ = self.send(End::Overdue);
        }
        Outcome::Held
    }

    #[inline(always)]
    fn position(&mut self, lane: &Arc<ImmediateList>, entry: &Entry<'_>) -> Position {
        let position = self.order.position(lane, waits_of(entry));
        if position == Position::Beside && self.segment.is_empty() {
            self.order.poll_old_tails(POLL_INTERVAL, |lane, point| lane.poll(point));
        }
        position
    }

    #[inline(never)]
    fn begin_burst(&mut self, lane: &ImmediateList, first: Code) {
        self.budgets.switch_to(context_id(&lane.provider));
        let last_lane = self.order.last_lane();
        let idle_since = || last_lane.map_or(0, |lane| lane.timeline.last_progress_time());
        let has_waited = std::mem::replace(&mut self.wait_count, wait_count()) != self.wait_count;
        self.planner.begin_burst(first.hash(), has_waited, idle_since);
        self.cutter.note_wait();
        (self.burst, self.follows_pause) = (self.burst + 1, false);
        while let Some(list) = self.pending.pop_front() {
            list.note_complete();
        }
    }

    /// Adds a command that the guard has passed to the segment, or to the next one. Gives what stands in the way of that.
    #[inline(always)]
    fn hold(
        &mut self,
        lane: &Arc<ImmediateList>,
        entry: &Entry<'_>,
        kernel: Option<&Arc<Kernel>>,
        position: Position,
    ) -> Result<Obstacles> {
        let (code, follows_all) = (code_of(entry, kernel), position != Position::Beside);
        let is_cut = self.cutter.cuts_before(code.hash(), follows_all && !self.planner.is_near_end());
        let mut entry = *entry;
        if is_cut || !self.can_join(lane, &entry) || (!follows_all && self.order.has_pending_gate()) {
            // If the segment goes as a list on this lane, the command stands behind that list, and so behind all earlier
            // work of the device. Its waits are then of no use.
            if self.send_before(lane, position, Obstacles::empty())? && !self.is_batching() {
                entry.waits = Waits::NONE;
            }
            let obstacles =
                if follows_all { self.begin_segment(lane, &Entry { ..entry }) } else { Obstacles::OVERLAP };
            if !obstacles.is_empty() {
                return Ok(obstacles);
            }
        }
        self.segment.push(lane, &entry, (code, kernel), follows_all);
        Ok(Obstacles::empty())
    }

    #[inline(always)]
    fn can_join(&self, lane: &Arc<ImmediateList>, entry: &Entry<'_>) -> bool {
        let segment = &self.segment;
        let Some(first) = segment.lanes.first() else { return false };
        // A batch does not know of other lanes' work, so only its first command can wait for that.
        let has_unknown_wait = || entry.waits.events.iter().any(|event| !event.is_on(&lane.timeline));
        (Arc::ptr_eq(first, lane) || (!self.must_be_list && first.can_share_lists_with(lane)))
            && segment.len() - segment.last_boundary() <= LONGEST_OVERLAP
            && segment.keys.bytes() <= MAX_ARGUMENT_BYTES
            && !(self.is_batching() && has_unknown_wait())
    }

    #[inline(never)]
    fn begin_segment(&mut self, lane: &ImmediateList, first: &Entry<'_>) -> Obstacles {
        let guard = self.guard(lane);
        let mut obstacles = guard.check_surroundings(first.command);
        self.must_be_list = guard.can_migrate();
        obstacles |=
            Obstacles::NO_LIST.when(self.must_be_list && !self.resources.executor.lock().has_spare_list());
        if !obstacles.is_empty() {
            self.planner.note_obstacle(obstacles);
            return obstacles;
        }
        // The look around may just have found shared memory.
        if self.must_be_list
            && let obstacles = guard.obstacles(first)
            && !obstacles.is_empty()
        {
            return obstacles;
        }
        self.began = host_nanoseconds();
        self.planner.note_time(self.began);
        let period = self.planner.alarm_period();
        Obstacles::FAILURE
            .when(self.alarm.as_ref().is_some_and(|alarm| !alarm.set(self.began + period, period)))
    }

    /// Sends the segment ahead of a command on `lane`. Says whether it went as a list on that lane.
    #[inline]
    fn send_before(
        &mut self,
        lane: &Arc<ImmediateList>,
        position: Position,
        barred: Obstacles,
    ) -> Result<bool> {
        let Some(first) = self.segment.lanes.first() else { return Ok(false) };
        let can_carry = position != Position::Beside && barred.is_empty() && first.can_share_lists_with(lane);
        let is_list = self.send(if can_carry { End::Before(lane) } else { End::Needed })?;
        Ok(is_list && can_carry)
    }

    /// Sends the segment if it has a command of `lane`.
    #[inline]
    pub fn send_lane(&mut self, lane: &Arc<ImmediateList>) -> Result<()> {
        if self.segment.index_of(lane).is_some() { self.send_all() } else { Ok(()) }
    }

    pub fn send_all(&mut self) -> Result<()> {
        if !self.segment.is_empty() {
            self.send(End::Needed)?;
            self.cutter.note_end();
        }
        Ok(())
    }

    /// Sends the segment if it has been held for too long by `now`. The cutter does not hear of this, so that the rest of the
    /// step is cut as always. After a failure the commands stay held.
    pub fn send_overdue(&mut self, now: u64) {
        if self.alarm.as_ref().is_some_and(|alarm| alarm.is_due(now)) {
            if self.send(End::Overdue).is_ok() {
                self.planner.note_pause(host_nanoseconds());
            } else if self.attempt.refusals >= MAX_REFUSALS {
                self.alarm.as_ref().inspect(|alarm| alarm.clear());
            }
        }
    }

    /// Says whether a list was sent. After a failure, the commands that were not sent are still held.
    #[inline(never)]
    fn send(&mut self, end: End<'_>) -> Result<bool> {
        let (began, commands) = (host_nanoseconds(), self.segment.len());
        let may_be_list = self.attempt.sent == 0 && (self.attempt.refusals == 0 || self.must_be_list);
        let list = if may_be_list { self.send_list(end) } else { Err(Obstacles::FAILURE) };
        let obstacles = match list {
            Err(obstacles) => obstacles,
            Ok(_) if (self.attempt.sent + 1..commands).all(|it| self.segment.is_marker(it)) => {
                Obstacles::EDGE
            }
            Ok(_) => Obstacles::OVERLAP,
        };
        if list.is_err() && self.must_be_list && matches!(end, End::Overdue) {
            // A list comes free in time, so the alarm never gives up waiting for one.
            let refusals = &mut self.attempt.refusals;
            *refusals = if obstacles == Obstacles::FAILURE { *refusals + 1 } else { 1 };
            return Err(Error::new(
                level_zero::sys::ZE_RESULT_NOT_READY,
                &"finding a list for held commands",
            ));
        }
        self.send_one_by_one(end, obstacles)?;
        self.alarm.as_ref().inspect(|alarm| alarm.clear());
        self.segment.clear();
        (self.attempt, self.follows_pause) = (Attempt::default(), matches!(end, End::Overdue));

        let ended = host_nanoseconds();
        if commands > SHORTEST_LIST || matches!(end, End::Overdue) {
            self.cutter.set_limit(self.pace.note_segment(commands, began - self.began));
        }
        self.poll_lists(ended);
        let is_investment =
            list.as_ref().map_or(obstacles == Obstacles::LEARNING, |(_, is_investment)| *is_investment);
        let due = self.planner.note_sent(Sent { commands, times: (began, ended), is_investment });
        Ok(list.map(|(list, _)| self.pending.push_back(PendingList { due, ..list })).is_ok())
    }

    /// Sends as much of the segment as one list can hold. Also says whether that list was an investment.
    fn send_list(&mut self, end: End<'_>) -> std::result::Result<(PendingList, bool), Obstacles> {
        let segment = &self.segment;
        let whole = |carrier: &'_ Arc<ImmediateList>| {
            (segment.len(), carrier.clone(), carrier.timeline.submitted() + 1)
        };
        let (count, carrier, next_point) = match (end, segment.last_boundary()) {
            (End::Before(lane), _) => whole(lane),
            _ if self.must_be_list || self.is_batching() => {
                (segment.len(), segment.lanes[0].clone(), segment.commands[segment.len() - 1].point + 1)
            }
            // What comes next is not known. It may be a kernel of another queue that the last one here waits for, and could
            // not start behind the stall at the end of a list.
            (_, boundary) => (boundary, segment.lane_of(boundary).clone(), segment.commands[boundary].point),
        };
        if count < SHORTEST_LIST && !self.must_be_list && !self.is_batching() {
            return Err(if count < segment.len() - 1 { Obstacles::OVERLAP } else { Obstacles::SHORT });
        }
        let mut without_limit = Budget::full();
        let budget = if self.must_be_list || self.alarm.is_none() {
            &mut without_limit
        } else {
            &mut self.budgets.current
        };
        let is_fragment = self.follows_pause || matches!(end, End::Overdue);
        let prefix = Prefix { segment, count, carrier: &carrier, next_point, burst: self.burst, is_fragment };
        let executed = self.resources.executor.lock().send_list(prefix, budget)?;
        self.attempt.sent = count;
        let mut other_lanes = SmallVec::new();
        for (lane, last) in segment.last_commands(count) {
            lane.timeline.set_unprinted(true);
            if !Arc::ptr_eq(lane, &carrier) {
                other_lanes.push((lane.timeline.clone(), segment.commands[last].point));
            }
        }
        self.observer.inspect(|observer| observer.sent_list(executed.way, segment.launches(count)));
        Ok((PendingList { submitted: executed.submitted, due: 0, other_lanes }, executed.is_investment))
    }

    fn send_one_by_one(&mut self, end: End<'_>, obstacles: Obstacles) -> Result<()> {
        for index in self.attempt.sent..self.segment.len() {
            if let Err(error) = executor::send_one(&self.segment, index, false) {
                self.attempt.refusals += 1;
                self.attempt.reported += u32::from(!matches!(end, End::Overdue));
                if self.attempt.reported <= MAX_REPORTED_REFUSALS && !error.is_device_lost() {
                    return Err(error);
                }
                // Any queue may depend on the command by now, so the next wait of each reports its loss.
                self.resources.lanes().iter().for_each(|lane| lane.timeline.fail(error));
                let _ = executor::send_one(&self.segment, index, true);
            }
            self.attempt.sent += 1;
            self.budgets.current.note_direct();
            if let Some(observer) = self.observer {
                self.segment.with_command(index, |command| observer.sent_alone(command, obstacles));
            }
        }
        Ok(())
    }

    /// Tells the planner how far the device has come.
    fn poll_lists(&mut self, now: u64) {
        while let Some(list) = self.pending.front().filter(|list| list.submitted.has_run() == Ok(true)) {
            list.note_complete();
            self.planner.note_complete(list.due, now);
            self.pending.pop_front();
        }
        self.pending.front().inspect(|list| self.planner.note_pending(list.due, now));
    }

    /// Notes that the command at `point` [may wait for the program](Entry::is_gate).
    #[cold]
    pub fn note_gate(&mut self, lane: &Arc<ImmediateList>, point: u64) {
        self.order.add_gate(lane, point);
    }

    /// Notes that the last command of `failed` was refused, and so orders nothing.
    #[cold]
    pub fn note_failure(&mut self, failed: &Arc<ImmediateList>) {
        let with_point = |lane: Arc<ImmediateList>| (lane.clone(), lane.timeline.submitted());
        self.order.remove(failed);
        self.order.restore(self.resources.lanes().into_iter().map(with_point));
    }

    /// Lets go of a lane that is being closed.
    pub fn remove(&mut self, lane: &Arc<ImmediateList>) {
        // This ends, because a command that keeps failing is given up.
        while self.send_lane(lane).is_err() {}
        self.order.close(lane);
        let is_carried =
            |list: &PendingList| list.other_lanes.iter().any(|(timeline, _)| timeline.id == lane.timeline.id);
        self.pending.retain(|list| !list.submitted.done.is_on(&lane.timeline) && !is_carried(list));
    }
}

impl PendingList {
    fn note_complete(&self) {
        self.other_lanes.iter().for_each(|(timeline, point)| timeline.note_complete(*point));
    }
}
