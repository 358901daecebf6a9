//! The cache's choices, on lists that hold nothing but their description.

use proptest::prelude::*;

use super::super::key::tests::{Sample, keys_of};
use super::super::seeded;
use super::*;

const LAUNCHES: usize = 16;
const USUAL_LISTS: usize = (USUAL_BYTES / LIST_BYTES) as usize;

/// Each list with the number of the segment that it last ran.
struct FakeLists {
    lists: Vec<(Contents, u64)>,
    sent: u64,
    /// How many of the latest segments are in flight.
    backlog: u64,
    can_patch: bool,
}

impl Lists for FakeLists {
    fn count(&self) -> usize {
        self.lists.len()
    }

    fn contents(&self, index: usize) -> &Contents {
        &self.lists[index].0
    }

    fn is_idle(&mut self, index: usize) -> bool {
        self.lists[index].1 + self.backlog <= self.sent
    }

    fn can_run(&mut self, index: usize) -> bool {
        self.is_idle(index)
    }

    fn forget(&mut self, index: usize) {
        self.lists[index].0.forget();
    }

    fn can_patch(&self, _: usize, _: usize, _: Change) -> bool {
        self.can_patch
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Replayed,
    Patched,
    Recorded,
    OneByOne,
}

struct Rig {
    cache: Cache,
    lists: FakeLists,
    burst: u64,
}

impl Rig {
    fn new(can_patch: bool, backlog: u64) -> Self {
        let lists = FakeLists { lists: Vec::new(), sent: 0, backlog, can_patch };
        Self { cache: Cache::new(12 << 30), lists, burst: 1 }
    }

    /// Sends a segment, and checks that its list is idle and ends up holding exactly that.
    fn send(&mut self, launch: impl Fn(usize) -> Sample) -> Way {
        let (keys, signals) = (keys_of((0..LAUNCHES).map(launch)), [Signal::None; LAUNCHES]);
        let request = Request {
            context: 1,
            run: keys.all(),
            edges: &[],
            signals: &signals,
            burst: self.burst,
            is_fragment: false,
        };
        let choice = self.cache.choose(request, &mut self.lists, &mut Budget::full());
        let mut take = |index| {
            assert!(self.lists.is_idle(index));
            self.lists.lists.remove(index).0
        };
        let (contents, way) = match choice {
            Choice::OneByOne(_) => return Way::OneByOne,
            Choice::Run(index) => {
                let (mut contents, mut changes) = (take(index), Vec::new());
                keys.all().find_changes(contents.keys.all(), |command, change| {
                    (changes.push((command, change)), true).1
                });
                assert_eq!(changes, self.cache.changes);
                assert!(
                    changes
                        .iter()
                        .all(|&(it, change)| contents.patchable[it].contains(change - Change::POINTERS))
                );
                self.cache.note_run(request, &mut contents);
                (contents, if changes.is_empty() { Way::Replayed } else { Way::Patched })
            }
            Choice::Record(source, layout) => {
                let mut contents = match source {
                    Source::Reuse(index) => Some(take(index)).filter(|it| it.layout == layout).unwrap(),
                    Source::Create(destroyed) => (destroyed.map(take), Contents::default()).1,
                };
                self.cache.describe(request, layout, &mut contents);
                (contents, Way::Recorded)
            }
        };
        self.lists.sent += 1;
        self.lists.lists.push((contents, self.lists.sent));
        way
    }

    /// Runs steps of `segments`, and gives the ways of the last step's.
    fn steps(
        &mut self,
        steps: usize,
        segments: usize,
        launch: impl Fn(usize, usize, usize) -> Sample,
    ) -> Vec<Way> {
        let mut step = |step| {
            self.burst += 1;
            Vec::from_iter((0..segments).map(|segment| self.send(|index| launch(step, segment, index))))
        };
        (0..steps).fold(Vec::new(), |_, number| step(number))
    }
}

fn at(pointer: usize) -> Sample {
    Sample { pointer: (1 + pointer) << 32, ..Sample::of(0) }
}

#[test]
fn each_layer_of_a_model_gets_a_recording_and_only_its_position_is_patched() {
    let mut rig = Rig::new(true, 1);
    assert_eq!(rig.steps(3, 12, |_, layer, _| at(layer)), [Way::Replayed; 12]);
    let with_position = |step: usize, layer, index| {
        Sample { number: (index == 3).into(), ..at(layer) }.plus(step, index == 3)
    };
    assert_eq!(rig.steps(3, 12, with_position), [Way::Patched; 12]);
    assert_eq!(rig.cache.changes, [(3, Change::ARGUMENTS)]);
}

impl Sample {
    fn plus(self, number: usize, applies: bool) -> Self {
        Self { number: self.number + if applies { number as u32 } else { 0 }, ..self }
    }
}

#[test]
fn arrays_that_swap_roles_are_replayed_and_not_patched() {
    assert_eq!(
        Rig::new(true, 0).steps(6, 3, |step, segment, _| at(2 * segment + step % 2)),
        [Way::Replayed; 3]
    );
}

#[test]
fn what_a_program_varies_does_not_make_the_cache_grow() {
    type Varying = fn(usize, usize, usize) -> Sample;
    let programs: [Varying; 2] = [|step, _, _| at(0).plus(step, true), |step, _, _| at(step)];
    for (program, can_patch) in programs.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let mut rig = Rig::new(can_patch, 0);
        assert_eq!(rig.steps(200, 1, program), [if can_patch { Way::Patched } else { Way::Recorded }]);
        assert!(rig.lists.count() <= 4, "{}", rig.lists.count());
    }
}

#[test]
fn launches_that_never_repeat_take_a_few_lists_however_far_the_host_is_ahead() {
    for (backlog, way) in [(2, Way::Recorded), (100, Way::OneByOne)] {
        let mut rig = Rig::new(true, backlog);
        assert_eq!(rig.steps(200, 1, |step, _, _| Sample::of(step as u64)), [way]);
        assert!(rig.lists.count() <= SCRATCH_LISTS);
    }
}

#[test]
fn the_cache_passes_its_usual_size_only_for_recordings_that_are_all_in_use() {
    let mut rig = Rig::new(true, 0);
    for phase in 0..10 {
        let ways = rig.steps(20, 20, |_, segment, _| Sample::of((100 * phase + segment) as u64));
        assert_eq!(ways, [Way::Replayed; 20], "an earlier phase gives way");
    }
    assert!(rig.lists.count() <= 2 * USUAL_LISTS, "{}", rig.lists.count());
    let mut rig = Rig::new(true, 0);
    assert_eq!(rig.steps(6, 100, |_, segment, _| Sample::of(segment as u64)), [Way::Replayed; 100]);
    let ways = rig.steps(6, 300, |_, segment, _| Sample::of(segment as u64));
    assert!(ways.iter().filter(|&&way| way == Way::Replayed).count() > 150 && !ways.contains(&Way::OneByOne));
    assert_eq!(rig.lists.count() as u64 * LIST_BYTES / MOST_BYTES, 0);
}

#[test]
fn shapes_that_come_rarely_do_not_make_the_cache_pass_its_usual_size() {
    let mut rig = Rig::new(true, 0);
    let rare = |step: usize| 10 + (mix(0, step as u64) >> 40) % 100;
    let kernel = |step, segment| if segment == 0 { rare(step) } else { segment as u64 % 4 };
    let ways = rig.steps(1000, 20, |step, segment, _| Sample::of(kernel(step, segment)));
    assert_eq!(ways[1..], [Way::Replayed; 19]);
    assert!(rig.lists.count() <= USUAL_LISTS, "{}", rig.lists.count());
}

#[test]
fn a_recording_that_has_long_gone_unused_gives_way_before_a_list_is_made() {
    let mut rig = Rig::new(true, 0);
    for phase in 0..5 {
        rig.steps(3 * LONGEST_PERIOD as usize, 1, |_, _, _| Sample::of(phase));
    }
    assert!(rig.lists.count() <= 3, "{}", rig.lists.count());
}

#[test]
fn any_sequence_of_segments_gets_idle_lists_that_hold_it_within_the_bound() {
    let segment = (0..60u64, 0..4usize, 0..3usize, 0..LAUNCHES);
    let outcome = seeded().run(
        &(any::<bool>(), 0..6u64, prop::collection::vec(segment, 0..200)),
        |(can_patch, backlog, segments)| {
            let mut rig = Rig::new(can_patch, backlog);
            rig.cache = Cache::new(512 << 20);
            for (kernel, pointer, number, changing) in segments {
                rig.send(|index| {
                    Sample { kernel: kernel / 4, ..at(pointer) }.plus(number, index == changing)
                });
                prop_assert!(rig.lists.count() as u64 * LIST_BYTES <= 16 << 20);
            }
            Ok(())
        },
    );
    outcome.unwrap();
}
