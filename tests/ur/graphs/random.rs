//! Random graphs, replayed and updated, against the same commands run one after another on a queue.
//!
//! A graph has the edges that its data needs, and some more. The device shuffles, so an edge that is lost, a
//! replay that overlaps another, or an update that reaches the wrong replay changes the numbers.

use proptest::prelude::*;
use proptest::sample::Index;

use super::*;
use crate::random_programs::seeded_runner;

const ARRAYS: usize = 5;
const LENGTH: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    InOrder,
    OutOfOrder,
    /// From three queues. It cannot be updated.
    Captured,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Launch,
    Copy,
    Fill,
}

/// What an update can change.
#[derive(Clone, Copy, Debug)]
struct Settings {
    /// The kernel: `add`, or else `affine`.
    adds: bool,
    /// Whether the two arrays change places, in a command that may write both.
    swapped: bool,
    value: u32,
    start: usize,
    items: usize,
}

#[derive(Clone, Debug)]
struct Work {
    kind: Kind,
    to: usize,
    from: usize,
    writes_both: bool,
    extra_edge: Option<Index>,
    queue: Index,
    settings: Settings,
}

#[derive(Clone, Debug)]
enum Step {
    Replay(Index),
    Update(Vec<(Index, Settings)>),
    Finish(Index),
}

fn settings() -> impl Strategy<Value = Settings> {
    (
        prop::bool::weighted(0.3),
        any::<bool>(),
        any::<u32>(),
        0..2usize,
        prop_oneof![1 => Just(0), 9 => 2..LENGTH],
    )
        .prop_map(|(adds, swapped, value, start, items)| Settings { adds, swapped, value, start, items })
}

fn work() -> impl Strategy<Value = Work> {
    let kind = prop_oneof![12 => Just(Kind::Launch), 2 => Just(Kind::Copy), 1 => Just(Kind::Fill)];
    let links = (prop::bool::weighted(0.2), prop::option::weighted(0.2, any::<Index>()), any::<Index>());
    (kind, 0..ARRAYS, 1..ARRAYS, links, settings()).prop_map(|(kind, to, distance, links, settings)| {
        let (writes_both, extra_edge, queue) = links;
        Work { kind, to, from: (to + distance) % ARRAYS, writes_both, extra_edge, queue, settings }
    })
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        6 => any::<Index>().prop_map(Step::Replay),
        3 => prop::collection::vec((any::<Index>(), settings()), 1..4).prop_map(Step::Update),
        1 => any::<Index>().prop_map(Step::Finish),
    ]
}

trait Either: Command + Record {}
impl<T: Command + Record> Either for T {}

impl Work {
    fn writes(&self, array: usize) -> bool {
        self.to == array || (self.writes_both && self.from == array)
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let disturbs = |a: &Self, b: &Self| a.writes(b.to) || a.writes(b.from);
        disturbs(self, other) || disturbs(other, self)
    }

    /// The kernel, the alternative to it, and its arguments.
    fn kernel(&self, t: &Context, arrays: &[Usm<u32>]) -> ([Kernel; 2], Vec<Arg>) {
        let Settings { adds, swapped, value, .. } = self.settings;
        let (to, from) =
            if swapped && self.writes_both { (self.from, self.to) } else { (self.to, self.from) };
        let (to, from) = ((&arrays[to]).into(), (&arrays[from]).into());
        match adds {
            true => (["add", "affine"].map(|name| t.kernel(name)), vec![to, value.into()]),
            false => {
                (["affine", "add"].map(|name| t.kernel(name)), vec![to, from, 3u32.into(), value.into()])
            }
        }
    }

    fn command(&self, t: &Context, arrays: &[Usm<u32>]) -> Box<dyn Either> {
        let Settings { value, start, items, .. } = self.settings;
        match self.kind {
            Kind::Copy => Box::new(Memcpy::new(&arrays[self.to], &arrays[self.from])),
            Kind::Fill => Box::new(Fill { size: 4, ..Fill::new(&arrays[self.to], value) }),
            Kind::Launch => {
                let ([kernel, other], arguments) = self.kernel(t, arrays);
                Box::new(kernel.launch(items, arguments).offset(&[start]).alternatives(&[&other]))
            }
        }
    }

    fn change(&self, t: &Context, arrays: &[Usm<u32>], handle: CommandHandle) -> Change {
        let ([kernel, _], arguments) = self.kernel(t, arrays);
        let (global, offset) = (vec![self.settings.items], vec![self.settings.start]);
        let arguments = (0..).zip(arguments).collect();
        Change { handle, kernel: kernel.raw(), arguments, global, offset, local: Vec::new() }
    }
}

/// The places of the earlier commands that the one at `place` follows.
fn edges(works: &[Work], place: usize) -> impl Iterator<Item = usize> {
    let extra = works[place].extra_edge.filter(|_| place > 0).map(|edge| edge.index(place));
    (0..place).filter(move |&earlier| works[earlier].conflicts_with(&works[place])).chain(extra)
}

fn record(
    t: &Context,
    works: &[Work],
    arrays: &[Usm<u32>],
    form: Form,
) -> (CommandBuffer, Vec<CommandHandle>) {
    let (graph, mut points, mut handles) =
        (t.command_buffer(form == Form::InOrder, true), Vec::new(), Vec::new());
    for (place, work) in works.iter().enumerate() {
        let after: Vec<_> = edges(works, place).map(|earlier| points[earlier]).collect();
        let (point, handle) = graph.record_updatable(&*work.command(t, arrays), &after);
        points.push(point);
        handles.push(handle);
    }
    graph.finalize();
    (graph, handles)
}

fn capture(t: &Context, works: &[Work], arrays: &[Usm<u32>], queues: &[Queue]) -> Graph {
    Graph::capture(&queues[0], || {
        let (start, mut events) = (queues[0].event(&Barrier, &[]), Vec::new());
        for (place, work) in works.iter().enumerate() {
            let waits: Vec<_> = edges(works, place).map(|earlier| &events[earlier]).chain([&start]).collect();
            events.push(work.queue.get(queues).event(&*work.command(t, arrays), &waits));
        }
        queues[0].after(&Barrier, &events.iter().collect::<Vec<_>>());
    })
}

fn compare(
    t: &Context,
    form: Form,
    kinds: [ur_queue_flags_t; 3],
    mut works: Vec<Work>,
    steps: &[Step],
) -> Result<(), TestCaseError> {
    let fresh = || -> Vec<_> { (0..ARRAYS as u32).map(|value| t.host(&[value; LENGTH])).collect() };
    let (arrays, twins, queues, direct) =
        (fresh(), fresh(), kinds.map(|flags| t.queue(flags)), t.queue(IN_ORDER));
    let captured = (form == Form::Captured).then(|| capture(t, &works, &arrays, &queues));
    let executable = captured.as_ref().map(Graph::instantiate);
    let recorded = captured.is_none().then(|| record(t, &works, &arrays, form));
    for step in steps {
        match (step, &recorded) {
            (Step::Replay(queue), _) => {
                executable.iter().for_each(|executable| queue.get(&queues).submit(executable));
                recorded.iter().for_each(|(graph, _)| queue.get(&queues).submit(graph));
                works.iter().for_each(|work| direct.submit(&*work.command(t, &twins)));
            }
            (Step::Update(updates), Some((graph, handles))) => {
                let mut changes = Vec::new();
                for &(place, settings) in updates {
                    let place = place.index(works.len());
                    if works[place].kind == Kind::Launch {
                        works[place].settings = settings;
                        changes.push(works[place].change(t, &arrays, handles[place]));
                    }
                }
                prop_assert!(changes.is_empty() || try_update(graph, &changes) == UR_RESULT_SUCCESS);
            }
            (Step::Update(_), None) => {}
            (Step::Finish(queue), _) => queue.get(&queues).finish(),
        }
    }
    queues.iter().chain([&direct]).for_each(Queue::finish);
    let contents = |arrays: &[Usm<u32>]| arrays.iter().map(Usm::to_vec).collect::<Vec<_>>();
    prop_assert_eq!(contents(&arrays), contents(&twins));
    Ok(())
}

#[test]
fn random_graphs_agree_with_direct_execution() {
    zeal().data().shuffled(13).run(|t| {
        let mut forms = vec![Form::InOrder, Form::OutOfOrder, Form::OutOfOrder];
        forms.extend((t.setup.release == Release::V2026_2).then_some(Form::Captured));
        let case = (
            prop::sample::select(forms),
            prop::array::uniform3(prop::sample::select(QUEUE_KINDS.to_vec())),
            prop::collection::vec(work(), 1..12),
            prop::collection::vec(step(), 1..14),
        );
        let compare = |(form, kinds, works, steps): (_, _, _, Vec<_>)| compare(t, form, kinds, works, &steps);
        seeded_runner(t, rounds(400)).run(&case, compare).unwrap_or_else(|failure| panic!("{failure}"));
    });
}
