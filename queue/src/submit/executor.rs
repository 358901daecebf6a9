//! Sending held commands to the driver as one list, in the way that the cache has chosen.

use std::sync::Arc;

use event_pool::{Event, Provider};
use level_zero::{Command, Device, MemoryMap, Result};
use smallvec::SmallVec;

use super::budget::Budget;
use super::cache::{Cache, Choice, Contents, Edge, Lists, Request, SCRATCH_LISTS, Signal, Source};
use super::entry::{Entry, WaitList, Waits};
use super::immediate::{Appender, ImmediateList, context_id};
use super::key::Change;
use super::recording::Recording;
use super::segment::Segment;
use crate::list_pool::{ListPool, Submitted};
use crate::observer::Way;
use crate::obstacle::Obstacles;

/// The recorded lists of one device.
pub(super) struct Executor {
    device: &'static Device,
    /// Made with the first list, since it asks the device for its size.
    cache: Option<Cache>,
    lists: ListPool<Recording>,
    edges: Vec<Edge>,
    kept: Vec<usize>,
    signals: Vec<Signal>,
}

/// The first commands of a segment, and the lane that is to submit them.
#[derive(Clone, Copy)]
pub(super) struct Prefix<'a> {
    pub segment: &'a Segment,
    pub count: usize,
    pub carrier: &'a Arc<ImmediateList>,
    /// The point of the carrier's next command after the list.
    pub next_point: u64,
    /// As in a [`Request`].
    pub burst: u64,
    pub is_fragment: bool,
}

pub(super) struct Executed {
    pub way: Way,
    /// Whether it cost more than sending these commands has to, for the sake of later ones.
    pub is_investment: bool,
    pub submitted: Submitted,
}

/// The pool as the cache sees it.
struct PoolView<'a> {
    lists: &'a mut ListPool<Recording>,
    segment: &'a Segment,
    map: &'a MemoryMap,
    device: &'static Device,
}

fn idle(lists: &mut ListPool<Recording>, index: usize) -> Option<&mut Recording> {
    lists.idle(index).ok()?.ok()
}

impl Lists for PoolView<'_> {
    fn count(&self) -> usize {
        self.lists.len()
    }

    #[inline]
    fn contents(&self, index: usize) -> &Contents {
        &self.lists.get(index).contents
    }

    fn is_idle(&mut self, index: usize) -> bool {
        idle(self.lists, index).is_some()
    }

    fn can_run(&mut self, index: usize) -> bool {
        idle(self.lists, index).is_some_and(|recording| recording.can_run(self.map))
    }

    fn forget(&mut self, index: usize) {
        self.lists.note_each(|other, recording| {
            if other == index {
                recording.contents.forget();
            }
        });
    }

    #[inline]
    fn can_patch(&self, index: usize, command: usize, change: Change) -> bool {
        let can_patch_range = |new: Command<'_>| {
            let recorded = &self.contents(index).keys.all().keys[command].geometry;
            matches!(new, Command::Launch(launch) if launch.can_patch_range_from(recorded))
        };
        (!change.contains(Change::ARGUMENTS) || self.device.capabilities.patch_arguments.is_ok())
            && (!change.contains(Change::RANGE) || self.segment.with_command(command, can_patch_range))
    }
}

impl Executor {
    pub fn new(device: &'static Device) -> Self {
        Self {
            device,
            cache: None,
            lists: ListPool::default(),
            edges: Vec::new(),
            kept: Vec::new(),
            signals: Vec::new(),
        }
    }

    /// After an `Err`, none of the commands has been submitted.
    pub fn send_list(
        &mut self,
        prefix: Prefix<'_>,
        budget: &mut Budget,
    ) -> std::result::Result<Executed, Obstacles> {
        let Prefix { segment, count, carrier, next_point, .. } = prefix;
        let failure = |_| Obstacles::FAILURE;
        // The other lanes' locks cannot be taken under the carrier's.
        let mut carried = SmallVec::<[_; 2]>::new();
        for (lane, last) in segment.carried(count, carrier) {
            let event = lane.lock().events.take().map_err(failure)?;
            event.assign(segment.commands[last].point);
            carried.push((lane, event, usize::from(segment.commands[last].completes_with)));
        }
        let first_lane = Some(segment.lane_of(0)).filter(|lane| !Arc::ptr_eq(lane, carrier));
        let before = first_lane
            .map(|lane| lane.lock().last_event(segment.commands[0].point))
            .transpose()
            .map_err(failure)?;

        let mut appender = carrier.lock();
        let waits: WaitList<'_> =
            segment.waits(0).iter().chain(&before).filter(|it| !it.is_known_complete()).collect();
        let own = appender.last_carried();
        let waits = appender.direct.resolve(waits.into_iter().chain(&own), next_point);

        // While the map is locked, no allocation that the list names can be freed.
        let map = MemoryMap::lock();
        let (index, way, is_investment) = self.prepare(prefix, budget, &map)?;
        let recording = idle(&mut self.lists, index).expect("the cache chooses an idle list");
        segment.events(&self.kept).for_each(|(_, event)| event.note_submitted());
        let done = execute(recording, &mut appender, &waits, next_point).map_err(failure)?;
        drop((map, appender));

        for (held, event) in segment.events(&self.kept) {
            if !recording.stand_in_for(event, held.completes_with.into()) {
                event.set_stand_in(done.clone());
            }
        }
        for (lane, event, last) in carried {
            recording.stand_in_for(&event, last);
            lane.lock().note_carried(event, carrier);
        }
        // `done` has the point of the command after the list. With that of the list's last command it would count as complete
        // once an event inside the list had been seen, while the device may still be reading the list.
        let submitted = Submitted { done, last_point: next_point - 1 };
        self.lists.note_submitted(index, submitted.clone());
        Ok(Executed { way, is_investment, submitted })
    }

    /// Makes an idle list hold the commands. Gives its index, how that was done, and whether it is an investment.
    fn prepare(
        &mut self,
        Prefix { segment, count, carrier, burst, is_fragment, .. }: Prefix<'_>,
        budget: &mut Budget,
        map: &MemoryMap,
    ) -> std::result::Result<(usize, Way, bool), Obstacles> {
        let Self { device, lists, edges, kept, signals, .. } = self;
        let cache = self.cache.get_or_insert_with(|| Cache::new(device.memory_size().unwrap_or(0)));
        segment.find_edges(count, edges);
        segment.find_kept_events(count, kept);
        segment.find_signals(count, edges, kept, carrier, signals);
        let (context, run) = (context_id(&carrier.provider), segment.keys.first(count));
        let request = Request { context, run, edges, signals, burst, is_fragment };

        let choice = cache.choose(request, &mut PoolView { lists, segment, map, device }, budget);
        let index = match choice {
            Choice::OneByOne(obstacles) => return Err(obstacles),
            Choice::Run(index) | Choice::Record(Source::Reuse(index), _) => index,
            Choice::Record(Source::Create(destroyed), layout) => {
                destroyed.inspect(|&index| lists.remove(index));
                lists.add(Recording::new(&carrier.provider, device, layout).map_err(|_| Obstacles::FAILURE)?)
            }
        };
        let recording = idle(lists, index).expect("the cache chooses an idle list");
        let prepared = match choice {
            Choice::Record(source, layout) => {
                cache.describe(request, layout, &mut recording.contents);
                budget.note_recorded(count);
                let is_investment = recording.contents.is_kept() || matches!(source, Source::Create(_));
                recording.record(segment, edges, map).map(|()| (index, Way::Recorded, is_investment))
            }
            _ => {
                let way = if cache.changes.is_empty() { Way::Replayed } else { Way::Patched };
                let patched =
                    if way == Way::Patched { recording.patch(run, &cache.changes, map) } else { Ok(()) };
                cache.note_run(request, &mut recording.contents);
                budget.note_replayed(count - cache.changes.len() / 2);
                patched.map(|()| (index, way, false))
            }
        };
        prepared.map_err(|error| {
            recording.contents.forget();
            // The driver does not patch every kernel, and says so only now.
            if recording.contents.layout.is_mutable && !error.is_out_of_memory() {
                cache.note_refusal();
            }
            Obstacles::FAILURE
        })
    }

    /// Whether a segment could be recorded now, whatever it holds.
    pub fn has_spare_list(&mut self) -> bool {
        let (count, lists) = (self.lists.len(), &mut self.lists);
        let is_pending_scratch =
            |&index: &usize| !lists.get(index).contents.is_kept() && idle(lists, index).is_none();
        (0..count).filter(is_pending_scratch).count() < SCRATCH_LISTS
    }

    /// Takes out the lists of a context whose work has all run.
    pub fn retire(&mut self, provider: &Arc<Provider>) -> ListPool<Recording> {
        self.lists.retire(|recording| Arc::ptr_eq(&recording.provider, provider))
    }
}

fn execute(recording: &mut Recording, appender: &mut Appender, waits: &[Event], point: u64) -> Result<Event> {
    let (operation, done) = (recording.arm()?, appender.events.take()?);
    done.assign(point);
    let (command, waits): (_, WaitList<'_>) = (Command::Operation(&operation), waits.iter().collect());
    appender.direct.append(&Entry {
        point,
        command,
        waits: Waits::on(&waits),
        signal: Some(&done),
        flag: None,
    })?;
    appender.forget_carried();
    Ok(done)
}

/// Appends one held command to its own lane's list, or with `is_lost` a barrier in its place.
pub(super) fn send_one(segment: &Segment, index: usize, is_lost: bool) -> Result<()> {
    let held = &segment.commands[index];
    let waits: WaitList<'_> =
        segment.waits(index).iter().filter(|event| !event.is_known_complete()).collect();
    held.signal.as_ref().inspect(|event| event.note_submitted());
    segment.with_command(index, |command| {
        let command = if is_lost { Command::BARRIER } else { command };
        let (point, signal) = (held.point, held.signal.as_ref());
        segment.lane_of(index).lock().append(&Entry {
            point,
            command,
            waits: Waits::on(&waits),
            signal,
            flag: None,
        })
    })
}
