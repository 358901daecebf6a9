//! Which list a segment goes in, and which recordings are kept. It calls no driver.
//!
//! In order of preference, a segment is sent as a recording that equals it, as a recording that is patched, or in a list
//! that is recorded now. A list is recorded for one use, as *scratch*, unless the segment's shape has come before. So a
//! program that never repeats needs only a few lists, and nothing that a program varies adds to them without limit.
//!
//! Recording a launch so that it can be patched costs three times as much. A recording is therefore plain at first, and
//! is recorded again once it is known which of its launches change.

use rustc_hash::FxHashMap;

use super::budget::Budget;
use super::key::{Change, Keys, Run, mix};
use crate::obstacle::Obstacles;

/// The device memory that Intel's driver takes for a list, at most. It never gives that back.
const LIST_BYTES: u64 = 1600 << 10;
const USUAL_BYTES: u64 = 64 << 20;
/// For a program that replays all of its recordings and has more to record.
const MOST_BYTES: u64 = 256 << 20;
/// Never more than this fraction of the device.
const DEVICE_DIVISOR: u64 = 32;
/// A host that is further ahead of the device than this many scratch lists gains nothing from cheaper launches.
pub(super) const SCRATCH_LISTS: usize = 4;
/// The layers of a model have one shape and different pointers, and each can have a recording.
const MAX_COPIES: usize = 32;
/// A segment gets a recording of its own if the pointers of more than one launch in this many would need patching.
const POINTER_DIVISOR: usize = 8;
const MAX_SIGHTINGS: usize = 4096;
/// A shape that comes less often than once in this many segments is not worth a list.
const LONGEST_PERIOD: u64 = 2048;

/// The event that a recorded command signals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Signal {
    #[default]
    None,
    Plain,
    Timed,
}

/// A command and one that it waits for, by their indices.
pub(super) type Edge = (u16, u16);

/// What is fixed when a list is made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Layout {
    /// Tells contexts apart.
    pub context: usize,
    pub in_order: bool,
    pub is_mutable: bool,
}

/// A segment that is to be sent as a list.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub context: usize,
    pub run: Run<'a>,
    /// Empty if each command follows the one before it.
    pub edges: &'a [Edge],
    pub signals: &'a [Signal],
    /// The number of the burst that it is in.
    pub burst: u64,
    /// Whether a pause of the program began or ended it. Most pauses come by chance.
    pub is_fragment: bool,
}

/// What a list holds.
#[derive(Default)]
pub(super) struct Contents {
    pub layout: Layout,
    /// The hash of its shape. A scratch list has none.
    shape: Option<u64>,
    pub keys: Keys,
    edges: Vec<Edge>,
    pub signals: Vec<Signal>,
    /// What can be patched in each command.
    pub patchable: Vec<Change>,
    last_use: u64,
    was_replayed: bool,
}

impl Contents {
    pub fn is_kept(&self) -> bool {
        self.shape.is_some()
    }

    /// Makes it a scratch list.
    pub fn forget(&mut self) {
        self.shape = None;
    }
}

/// The lists of a device, least recently used first.
pub(super) trait Lists {
    fn count(&self) -> usize;
    fn contents(&self, index: usize) -> &Contents;
    /// Whether it can be recorded again.
    fn is_idle(&mut self, index: usize) -> bool;
    /// Whether it is idle and can run as it is recorded. One that names freed memory is [forgotten](Contents::forget).
    fn can_run(&mut self, index: usize) -> bool;
    fn forget(&mut self, index: usize);
    /// Whether the device can patch that command of the segment.
    fn can_patch(&self, index: usize, command: usize, change: Change) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Choice {
    /// Patch this list with the cache's [`changes`](Cache::changes), if there are any, and run it.
    Run(usize),
    /// Record a list that the cache [describes](Cache::describe).
    Record(Source, Layout),
    OneByOne(Obstacles),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    Reuse(usize),
    /// Make a list, after destroying this one if there is one.
    Create(Option<usize>),
}

/// When a shape has been seen.
#[derive(Clone, Copy, Default)]
struct Sighting {
    /// The number of segments that had been sent by then.
    time: u64,
    /// The segments between that and the sighting before it.
    period: u64,
    burst: u64,
    /// How often it came in that burst, and in the one before that had it.
    counts: [usize; 2],
    refuses_patches: bool,
}

/// The idle recording of a segment's shape that differs from it least, and what is known of the others.
#[derive(Default)]
struct Search {
    nearest: Option<usize>,
    copies: usize,
    /// Whether one was idle but could not be patched to be the segment.
    any_unpatchable: bool,
    any_patches_pointers: bool,
}

pub(super) struct Cache {
    limit: usize,
    highest_limit: usize,
    time: u64,
    sightings: FxHashMap<u64, Sighting>,
    /// Of the segment that was last chosen for.
    shape: u64,
    keeps: bool,
    pub changes: Vec<(usize, Change)>,
    candidate: Vec<(usize, Change)>,
    signals: Vec<Signal>,
    patchable: Vec<Change>,
}

impl Cache {
    pub fn new(device_bytes: u64) -> Self {
        let lists = |bytes: u64| (bytes.min(device_bytes / DEVICE_DIVISOR) / LIST_BYTES) as usize;
        Self {
            limit: lists(USUAL_BYTES).max(2 * SCRATCH_LISTS),
            highest_limit: lists(MOST_BYTES),
            time: 0,
            sightings: FxHashMap::default(),
            shape: 0,
            keeps: false,
            changes: Vec::new(),
            candidate: Vec::new(),
            signals: Vec::new(),
            patchable: Vec::new(),
        }
    }

    pub fn choose(&mut self, request: Request<'_>, lists: &mut impl Lists, budget: &mut Budget) -> Choice {
        self.time += 1;
        self.shape =
            request.edges.iter().fold(mix(request.run.shape_hash(), request.context as u64), |hash, edge| {
                mix(hash, u64::from(edge.0) << 16 | u64::from(edge.1))
            });
        let mut before = self.sight(self.shape, request.burst);
        if let Some(index) = self.find_fit(request, lists) {
            return Choice::Run(index);
        }
        let refuses_patches = before.is_some_and(|it| it.refuses_patches);
        let search = self.search(request, lists, refuses_patches);
        self.signals.clear();
        self.signals.extend_from_slice(request.signals);
        self.patchable.clear();
        self.patchable.resize(request.signals.len(), Change::empty());

        let copies_allowed = before.map_or(0, |it| MAX_COPIES.min(2 * (it.counts[0] + 1).max(it.counts[1])));
        // A fragment is worth keeping only if it comes as regularly as the steps do.
        let period = |before: Option<Sighting>, now: u64| {
            before.filter(|it| !request.is_fragment || it.period == now - it.time).map(|it| now - it.time)
        };
        let kept = match search.nearest {
            Some(index) => {
                let pointers =
                    self.changes.iter().filter(|(_, change)| change.contains(Change::POINTERS)).count();
                let deserves_copy = pointers * POINTER_DIVISOR > request.signals.len()
                    && search.copies < copies_allowed
                    && !search.any_patches_pointers;
                match deserves_copy
                    .then(|| self.keep(request, lists, budget, period(before, self.time)))
                    .flatten()
                {
                    // Until a copy can be paid for, scratch lists do.
                    None if request.is_fragment || (deserves_copy && self.has_room(lists)) => None,
                    None => self.record_again(request, lists, budget, index),
                    copy => copy,
                }
            }
            None if search.copies < MAX_COPIES => {
                if search.any_unpatchable {
                    before = self.sight(request.run.data_hash(), request.burst);
                }
                self.keep(request, lists, budget, period(before, self.time))
            }
            None => None,
        };
        self.keeps = kept.is_some();
        kept.unwrap_or_else(|| self.scratch(request, lists, budget))
    }

    /// Notes a sighting, and gives the one before it.
    fn sight(&mut self, hash: u64, burst: u64) -> Option<Sighting> {
        if self.sightings.len() >= MAX_SIGHTINGS {
            self.sightings.clear();
        }
        let sighting = self.sightings.entry(hash).or_default();
        if sighting.burst != burst {
            (sighting.burst, sighting.counts) = (burst, [0, sighting.counts[0]]);
        }
        let before = (sighting.time > 0).then_some(*sighting);
        (sighting.period, sighting.time) = (self.time - sighting.time, self.time);
        sighting.counts[0] += 1;
        before
    }

    fn has_shape(&self, request: Request<'_>, contents: &Contents) -> bool {
        contents.shape == Some(self.shape)
            && contents.layout.context == request.context
            && contents.edges == request.edges
    }

    /// Compares the segment with a recording of its shape for as long as the changes are `acceptable` and can be patched.
    /// Leaves them in `self.candidate`, and says whether they all are.
    #[inline]
    fn compare(
        &mut self,
        request: Request<'_>,
        lists: &impl Lists,
        index: usize,
        acceptable: impl Fn(usize, Change, usize) -> bool,
    ) -> bool {
        self.candidate.clear();
        request.run.find_changes(lists.contents(index).keys.all(), |command, change| {
            self.candidate.push((command, change));
            !change.contains(Change::SHAPE)
                && acceptable(command, change, self.candidate.len())
                && lists.can_patch(index, command, change)
        })
    }

    /// An idle recording that has the segment's signals and needs only patches that it was recorded for. In a program that
    /// repeats it is the least recently used one of its shape, and any other is ruled out by its first few commands.
    fn find_fit(&mut self, request: Request<'_>, lists: &mut impl Lists) -> Option<usize> {
        for index in 0..lists.count() {
            if !self.has_shape(request, lists.contents(index)) || !lists.is_idle(index) {
                continue;
            }
            let contents = lists.contents(index);
            let is_patchable =
                |command: usize, change, _| contents.patchable[command].contains(change - Change::POINTERS);
            let has_signals = || {
                request
                    .signals
                    .iter()
                    .zip(&contents.signals)
                    .fold(true, |all, (needed, has)| all & (needed <= has))
            };
            if self.compare(request, lists, index, is_patchable) && has_signals() && lists.can_run(index) {
                std::mem::swap(&mut self.changes, &mut self.candidate);
                return Some(index);
            }
        }
        None
    }

    /// Looks at every recording of the segment's shape, and leaves the changes to the nearest in `self.changes`.
    #[inline(never)]
    fn search(&mut self, request: Request<'_>, lists: &mut impl Lists, refuses_patches: bool) -> Search {
        let mut search = Search::default();
        for index in 0..lists.count() {
            if self.has_shape(request, lists.contents(index)) && lists.can_run(index) {
                let most = search.nearest.map_or(usize::MAX, |_| self.changes.len());
                if self.compare(request, lists, index, |_, _, count| count <= most && !refuses_patches) {
                    std::mem::swap(&mut self.changes, &mut self.candidate);
                    search.nearest = Some(index);
                } else {
                    search.any_unpatchable = true;
                }
            }
            let contents = lists.contents(index);
            if self.has_shape(request, contents) {
                let pointers = contents.patchable.iter().filter(|change| change.contains(Change::POINTERS));
                search.copies += 1;
                search.any_patches_pointers |= pointers.count() * POINTER_DIVISOR > request.signals.len();
            }
        }
        search
    }

    fn layout(&self, request: Request<'_>) -> Layout {
        let is_mutable = self.patchable_count() > 0;
        Layout { context: request.context, in_order: request.edges.is_empty(), is_mutable }
    }

    fn patchable_count(&self) -> usize {
        self.patchable.iter().filter(|change| !change.is_empty()).count()
    }

    fn has_room(&self, lists: &impl Lists) -> bool {
        (0..lists.count()).filter(|&index| lists.contents(index).is_kept()).count() + SCRATCH_LISTS
            < self.limit
    }

    /// A list for one more recording, of a shape that last came `period` segments ago.
    fn keep(
        &mut self,
        request: Request<'_>,
        lists: &mut impl Lists,
        budget: &mut Budget,
        period: Option<u64>,
    ) -> Option<Choice> {
        let (period, has_room) = (period.filter(|&it| it <= LONGEST_PERIOD)?, self.has_room(lists));
        // A recording that went unused for two such periods belongs to a phase that is over. One shape can come often in
        // a step, so the period also counts as long enough for every list to be used.
        let step = if has_room { LONGEST_PERIOD } else { period.max(2 * lists.count() as u64) };
        if let Some(oldest) = (0..lists.count()).find(|&index| lists.contents(index).is_kept()) {
            let Contents { last_use, was_replayed, .. } = *lists.contents(oldest);
            let age = self.time - last_use;
            // More lists pay only if each of them would then be in frequent use.
            let may_grow = was_replayed && age.max(period) <= 2 * self.highest_limit as u64;
            if age > 2 * step {
                lists.forget(oldest);
            } else if !has_room && may_grow && self.limit < self.highest_limit {
                self.limit += 1;
            } else if !has_room {
                return None;
            }
        }
        self.find_list(self.layout(request), lists, budget, true)
    }

    /// A list for the recording at `index` to move to, with the signals and the patches that it lacks.
    fn record_again(
        &mut self,
        request: Request<'_>,
        lists: &mut impl Lists,
        budget: &mut Budget,
        index: usize,
    ) -> Option<Choice> {
        let old = lists.contents(index);
        self.signals.iter_mut().zip(&old.signals).for_each(|(signal, &old)| *signal = old.max(*signal));
        self.patchable.copy_from_slice(&old.patchable);
        let code = |command: usize| request.run.keys[command].code;
        for &(command, change) in &self.changes {
            // If the last guess at the launches that change was too narrow, any launch of the same kernel may.
            if old.layout.is_mutable && !self.patchable[command].contains(change - Change::POINTERS) {
                let same_kernel = (0..self.patchable.len()).filter(|&other| code(other) == code(command));
                same_kernel.for_each(|other| self.patchable[other] |= change - Change::POINTERS);
            }
            self.patchable[command] |= change;
        }
        let layout = self.layout(request);
        let choice = if old.layout == layout {
            budget
                .try_spend(self.patchable_count(), false)
                .then_some(Choice::Record(Source::Reuse(index), layout))
        } else {
            self.find_list(layout, lists, budget, true)
        }?;
        // Copies for other pointers that never came again are of no use beside one that is patched.
        for other in 0..lists.count() {
            let contents = lists.contents(other);
            let was_in_vain =
                !contents.was_replayed && self.patchable.iter().any(|it| it.contains(Change::POINTERS));
            if other == index || (contents.shape == Some(self.shape) && was_in_vain) {
                lists.forget(other);
            }
        }
        Some(choice)
    }

    fn scratch(&mut self, request: Request<'_>, lists: &mut impl Lists, budget: &mut Budget) -> Choice {
        self.signals.copy_from_slice(request.signals);
        self.patchable.fill(Change::empty());
        self.find_list(self.layout(request), lists, budget, false).unwrap_or_else(|| {
            let scratch = (0..lists.count()).filter(|&index| !lists.contents(index).is_kept()).count();
            Choice::OneByOne(if scratch < SCRATCH_LISTS { Obstacles::LEARNING } else { Obstacles::NO_LIST })
        })
    }

    /// An idle scratch list with `layout`, or else a new one. A recording that `is_kept` does not take the last scratch list,
    /// which saves what the other recordings are paid from.
    fn find_list(
        &self,
        layout: Layout,
        lists: &mut impl Lists,
        budget: &mut Budget,
        is_kept: bool,
    ) -> Option<Choice> {
        let (mut scratch, mut idle, mut other_layout) = (0, None, None);
        for index in 0..lists.count() {
            let contents = lists.contents(index);
            if !contents.is_kept() {
                let fits = contents.layout == layout;
                let first_idle = if fits { &mut idle } else { &mut other_layout };
                *first_idle = first_idle.or_else(|| lists.is_idle(index).then_some(index));
                scratch += usize::from(fits);
            }
        }
        let is_full = lists.count() >= self.limit;
        let source = match idle {
            Some(index) if !is_kept || scratch > 1 || layout.is_mutable || is_full => Source::Reuse(index),
            _ if !is_kept && scratch >= SCRATCH_LISTS => return None,
            // Destroying a list can wait for the device, so that is the last resort.
            _ => Source::Create(if is_full { Some(other_layout?) } else { None }),
        };
        let is_new = matches!(source, Source::Create(_));
        budget.try_spend(self.patchable_count(), is_new).then_some(Choice::Record(source, layout))
    }

    /// Writes what the list of the last [`Choice::Record`] is to hold.
    pub fn describe(&self, request: Request<'_>, layout: Layout, contents: &mut Contents) {
        (contents.layout, contents.shape) = (layout, self.keeps.then_some(self.shape));
        (contents.last_use, contents.was_replayed) = (self.time, false);
        contents.signals.clone_from(&self.signals);
        contents.patchable.clone_from(&self.patchable);
        if self.keeps {
            contents.keys.assign(request.run);
            request.edges.clone_into(&mut contents.edges);
        }
    }

    /// Notes that the list of the last [`Choice::Run`] now holds the segment.
    pub fn note_run(&self, request: Request<'_>, contents: &mut Contents) {
        (contents.last_use, contents.was_replayed) = (self.time, true);
        if !self.changes.is_empty() {
            contents.keys.assign(request.run);
        }
    }

    /// Notes that the driver would not record or patch the last segment as a mutable list.
    pub fn note_refusal(&mut self) {
        self.sightings.entry(self.shape).or_default().refuses_patches = true;
    }
}

#[cfg(test)]
mod tests;
