//! Turns any bytes into valid UR calls, and checks the data against a model. The fuzzer runs it too.
//!
//! The model is a few *cells* of memory. A command that touches a cell is made to follow the last one that
//! did, in one of the ways that UR offers, so each cell always has one right value. Everything is released
//! as early as the adapter allows, which is while commands still use it.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::mpsc;

use test_support::*;
use ur_sys::*;

use crate::commands::*;

const CELLS: usize = 4;
const QUEUES: usize = 3;
/// Six words, so that a pattern of three fills a cell.
const WORDS: usize = 6;
const SIZE: usize = size_of::<Words>();
/// More than any pool takes.
const UNPOOLED_WORDS: usize = 5 << 18;
/// One more replay of a command buffer waits for the first.
const REPLAYS_IN_FLIGHT: usize = 4;
const QUEUE_FLAGS: [ur_queue_flags_t; 7] = [
    IN_ORDER,
    OUT_OF_ORDER,
    BATCHED,
    BATCHED | OUT_OF_ORDER,
    PROFILING,
    PROFILING | OUT_OF_ORDER,
    UR_QUEUE_FLAG_LOW_POWER_EVENTS_SUPPORT_EXP,
];

type Words = [u32; WORDS];

struct Input<'a>(&'a [u8]);

impl Input<'_> {
    fn below(&mut self, bound: usize) -> usize {
        self.0.split_off_first().map_or(0, |&byte| usize::from(byte) % bound)
    }

    fn one_in(&mut self, cases: usize) -> bool {
        self.below(cases) == cases - 1
    }

    fn word(&mut self) -> u32 {
        self.below(256) as u32
    }
}

enum Memory {
    Host(Usm<u32>),
    /// Device or shared memory.
    Device(Usm<u32>),
    /// Allocated and freed in the order of a queue.
    Stream(*mut c_void),
    Buffer(Buffer),
}

impl Memory {
    fn pointer(&self) -> Option<*mut c_void> {
        match self {
            Self::Host(memory) | Self::Device(memory) => Some(memory.raw()),
            Self::Stream(pointer) => Some(*pointer),
            Self::Buffer(_) => None,
        }
    }

    fn argument(&self) -> Arg {
        match self {
            Self::Buffer(buffer) => buffer.into(),
            _ => Arg::Pointer(self.pointer().expect("USM has an address")),
        }
    }
}

struct Cell {
    memory: Memory,
    value: Words,
    /// The queue and the event of the last command that touched it, as far as they are still known.
    queue: Option<usize>,
    event: Option<Event>,
}

/// What both a queue and a command buffer can do.
#[derive(Clone, Copy)]
enum Work {
    Affine { to: usize, from: usize, factor: u32, offset: u32 },
    Copy { to: usize, from: usize },
    Fill { to: usize, first: u32, period: usize },
}

impl Work {
    fn cells(self) -> [usize; 2] {
        match self {
            Self::Affine { to, from, .. } | Self::Copy { to, from } => [to, from],
            Self::Fill { to, .. } => [to, to],
        }
    }
}

fn pattern(first: u32, period: usize) -> Vec<u8> {
    (first..).take(period).flat_map(u32::to_ne_bytes).collect()
}

/// A queue that scripts on several threads may share.
#[derive(Clone)]
pub struct Stream {
    queue: Queue,
    flags: ur_queue_flags_t,
    device: usize,
    exported: bool,
}

impl Stream {
    pub fn new(context: &Context, kind: usize, device: usize) -> Self {
        let flags = QUEUE_FLAGS[kind];
        Self { queue: context.queue_on(context.devices[device], flags), flags, device, exported: false }
    }
}

struct Graph {
    buffer: CommandBuffer,
    work: Vec<(Work, ur_exp_command_buffer_command_handle_t)>,
}

struct Script<'a> {
    t: &'a Fixture,
    context: &'a Context,
    input: Input<'a>,
    graph: Option<Graph>,
    cells: Vec<Cell>,
    streams: Vec<Stream>,
    /// The last event of each queue that was released.
    tails: Vec<Event>,
    gates: Vec<Gate>,
    opened: usize,
    /// Since the gates were last opened.
    replays: usize,
    #[expect(clippy::vec_box, reason = "the adapter has their addresses")]
    tasks: Vec<Box<HostTask<'a>>>,
    readback: Usm<u32>,
}

/// Runs the calls that `bytes` stand for, starting on `shared` queues if there are any.
pub fn run(t: &Fixture, context: &Context, shared: &[Stream], bytes: &[u8]) {
    let (graph, cells, tails, gates, opened, replays, tasks) = Default::default();
    let (input, streams, readback) = (Input(bytes), shared.to_vec(), context.host(&[0; WORDS]));
    let mut script =
        Script { t, context, input, graph, cells, streams, tails, gates, opened, replays, tasks, readback };
    while script.streams.len() < QUEUES {
        let stream = script.new_stream();
        script.streams.push(stream);
    }
    (0..CELLS).for_each(|cell| script.allocate(cell));
    while !script.input.0.is_empty() {
        script.step();
    }
    (0..CELLS).for_each(|cell| script.compare(cell));
    (0..CELLS).for_each(|cell| script.free_in_stream(cell));
    script.streams.iter().for_each(|stream| stream.queue.finish());
    script.tails.iter().for_each(Event::wait);
}

impl Script<'_> {
    fn step(&mut self) {
        let (cell, stream) = (self.input.below(CELLS), self.input.below(QUEUES));
        match self.input.below(32) {
            0..12 => {
                let work = self.work(cell);
                self.enqueue(stream, work);
            }
            12..15 => self.compare(cell),
            15..18 => {
                self.release_graph();
                self.free_in_stream(cell);
                self.allocate(cell);
            }
            18 | 19 => self.host_task(stream, cell),
            20 => self.replace_stream(stream),
            21 => self.streams[stream].queue.flush(),
            22 => _ = is_empty(&self.streams[stream].queue),
            23 => _ = self.event_of(cell).is_complete(),
            24 if self.input.one_in(4) => {
                native_list(&self.streams[stream].queue);
                self.streams[stream].exported = true;
            }
            24 | 25 => self.submit(stream, &[cell], &Barrier),
            26 => {
                let after = self.event_of(cell);
                self.cells[cell].event = Some(self.streams[stream].queue.event(&Tag, &[&after]));
                self.cells[cell].queue = Some(stream);
            }
            27 => self.record(),
            28 => self.update(),
            _ => self.replay(stream),
        }
    }

    fn new_stream(&mut self) -> Stream {
        let (kind, device) =
            (self.input.below(QUEUE_FLAGS.len()), self.input.below(self.context.devices.len()));
        Stream::new(self.context, kind, device)
    }

    fn replace_stream(&mut self, stream: usize) {
        for cell in 0..CELLS {
            if self.cells[cell].queue == Some(stream) {
                self.event_of(cell);
                self.cells[cell].queue = None;
            }
        }
        self.tails.push(self.streams[stream].queue.event(&EventsWait, &[]));
        if self.streams[stream].exported {
            self.open_gates();
        }
        self.streams[stream] = self.new_stream();
    }

    /// Must come before anything that blocks.
    fn open_gates(&mut self) {
        self.gates[self.opened..].iter().for_each(Gate::open);
        (self.opened, self.replays) = (self.gates.len(), 0);
    }

    /// An event that follows all that has touched `cell`.
    fn event_of(&mut self, cell: usize) -> Event {
        let join: &dyn Command = if self.input.one_in(2) { &EventsWait } else { &Barrier };
        let Cell { queue, event, .. } = &mut self.cells[cell];
        let queue = || &self.streams[queue.expect("a cell has an event or a queue")].queue;
        event.get_or_insert_with(|| queue().event(join, &[])).clone()
    }

    /// Submits a command that follows all that has touched `cells`.
    fn submit(&mut self, stream: usize, cells: &[usize], command: &dyn Command) {
        let mut waits = Vec::new();
        for &cell in cells {
            let follows =
                self.cells[cell].queue == Some(stream) && self.streams[stream].flags & OUT_OF_ORDER == 0;
            if !follows || self.input.one_in(4) {
                waits.push(self.event_of(cell));
            }
        }
        // Intel's driver may block in a copy until earlier work has run, and the gate would never be opened.
        if self.input.one_in(16) && self.t.setup.bed == Bed::Cpu {
            self.gates.push(Gate::new(self.context));
            waits.extend(self.gates.last().map(|gate| gate.event.clone()));
        }
        let (queue, mut waits) = (&self.streams[stream].queue, waits.iter().collect::<Vec<_>>());
        let mut _held = None;
        match self.input.below(6) {
            0 => queue.after(&Barrier, &std::mem::take(&mut waits)),
            1 => drop(queue.event(&Barrier, &std::mem::take(&mut waits))),
            2 => _held = Some(queue.event(&Barrier, &std::mem::take(&mut waits))),
            _ => {}
        }
        let event = self.input.one_in(2).then(|| queue.event(command, &waits));
        if event.is_none() {
            queue.after(command, &waits);
        }
        for &cell in cells {
            (self.cells[cell].queue, self.cells[cell].event) = (Some(stream), event.clone());
        }
    }

    /// Gives `cell` new memory. The old is released while commands may still use it.
    fn allocate(&mut self, cell: usize) {
        let (context, stream) = (self.context, self.input.below(QUEUES));
        let words = if self.input.one_in(32) { UNPOOLED_WORDS } else { WORDS };
        if matches!(self.cells.get(cell), Some(Cell { memory: Memory::Device(old), .. }) if old.len() > WORDS)
        {
            // A free waits once too much freed memory is in use.
            self.open_gates();
        }
        // A kernel can use another device's memory only with peer access.
        let kind = self.input.below(if context.devices.len() > 1 { 2 } else { 5 });
        let mut event = None;
        let memory = match kind {
            0 => Memory::Host(context.host(&[0; WORDS])),
            1 => Memory::Buffer(context.buffer(SIZE)),
            2 => Memory::Device(context.shared(&[0; WORDS])),
            3 => Memory::Device(context.device_memory(words)),
            _ => Memory::Stream(out(|pointer| {
                let allocate = |queue, count, waits, event| {
                    ur!(urEnqueueUSMDeviceAllocExp(
                        queue,
                        null_mut(),
                        SIZE,
                        null(),
                        count,
                        waits,
                        pointer,
                        event
                    ))
                };
                event = Some(self.streams[stream].queue.event(&allocate, &[]));
                UR_RESULT_SUCCESS
            })),
        };
        let new = Cell { memory, value: [0; WORDS], queue: Some(stream), event };
        match self.cells.get_mut(cell) {
            Some(old) => *old = new,
            None => self.cells.push(new),
        }
        let first = self.input.word();
        self.enqueue(stream, Work::Fill { to: cell, first, period: 1 });
    }

    fn free_in_stream(&mut self, cell: usize) {
        if let Memory::Stream(pointer) = self.cells[cell].memory {
            let stream = self.input.below(QUEUES);
            self.submit(stream, &[cell], &command!(urEnqueueUSMFreeExp(null_mut(), pointer)));
        }
    }

    fn work(&mut self, to: usize) -> Work {
        let from = self.input.below(CELLS);
        match self.input.below(6) {
            0 if from != to => Work::Copy { to, from },
            1 => Work::Fill { to, first: self.input.word(), period: 1 + self.input.below(3) },
            _ => Work::Affine { to, from, factor: self.input.word() | 1, offset: self.input.word() },
        }
    }

    fn model(&mut self, work: Work) {
        let [to, from] = work.cells();
        let from = self.cells[from].value;
        self.cells[to].value = match work {
            Work::Affine { factor, offset, .. } => {
                from.map(|word| word.wrapping_mul(factor).wrapping_add(offset))
            }
            Work::Copy { .. } => from,
            Work::Fill { first, period, .. } => std::array::from_fn(|index| first + (index % period) as u32),
        };
    }

    /// Now and then with a kernel of its own, which goes when the launch has been submitted.
    fn launch(&mut self, work: Work, factor: u32, offset: u32) -> Launch {
        let [to, from] = work.cells().map(|cell| self.cells[cell].memory.argument());
        let kernel = match self.input.one_in(8) {
            true => self.context.ready_program().kernel("affine"),
            false => self.context.kernel("affine"),
        };
        kernel.launch(WORDS, [to, from, factor.into(), offset.into()])
    }

    fn enqueue(&mut self, stream: usize, mut work: Work) {
        let [to, from] = work.cells().map(|cell| match &self.cells[cell].memory {
            Memory::Buffer(buffer) => Err(buffer.raw()),
            memory => Ok(memory.pointer().expect("USM has an address")),
        });
        let command: Box<dyn Command> = match (work, to, from) {
            (Work::Affine { factor, offset, .. }, ..) => Box::new(self.launch(work, factor, offset)),
            (Work::Copy { .. }, Ok(to), Ok(from)) => Box::new(Memcpy { to, from, size: SIZE }),
            (Work::Copy { .. }, to, from) => Box::new(move |queue, count, waits, event| match (to, from) {
                (Ok(to), Err(from)) => {
                    ur!(urEnqueueMemBufferRead(queue, from, false, 0, SIZE, to, count, waits, event))
                }
                (Err(to), Ok(from)) => {
                    ur!(urEnqueueMemBufferWrite(queue, to, false, 0, SIZE, from, count, waits, event))
                }
                (Err(to), Err(from)) => {
                    ur!(urEnqueueMemBufferCopy(queue, from, to, 0, 0, SIZE, count, waits, event))
                }
                (Ok(_), Ok(_)) => unreachable!("one side is a buffer"),
            }),
            (Work::Fill { first, period, .. }, Ok(to), _) => {
                Box::new(Fill { to, pattern: pattern(first, period), size: SIZE })
            }
            (Work::Fill { to: cell, first, period }, Err(to), _) => {
                let period = period.min(2);
                work = Work::Fill { to: cell, first, period };
                Box::new(move |queue, count, waits, event| {
                    let pattern = pattern(first, period);
                    let (bytes, length) = (pattern.as_ptr().cast(), pattern.len());
                    ur!(urEnqueueMemBufferFill(queue, to, bytes, length, 0, SIZE, count, waits, event))
                })
            }
        };
        self.submit(stream, &work.cells(), &*command);
        self.model(work);
    }

    /// Adds one to a cell, by way of memory that the task allocates and frees.
    fn host_task(&mut self, stream: usize, cell: usize) {
        let (Memory::Host(memory), true) =
            (&self.cells[cell].memory, self.t.setup.release >= Release::V2026_0)
        else {
            return;
        };
        let (context, address) = (self.context, memory.ptr().expose_provenance());
        let task = Box::new(HostTask(Box::new(move || {
            let (words, one) = (std::ptr::with_exposed_provenance_mut::<Words>(address), context.host(&[1]));
            // SAFETY: the task has its turn with the cell, which is not reused until it has run.
            unsafe { words.write_volatile(words.read_volatile().map(|word| word.wrapping_add(one.get(0)))) };
        })));
        self.submit(stream, &[cell], &*task);
        self.tasks.push(task);
        self.model(Work::Affine { to: cell, from: cell, factor: 1, offset: 1 });
    }

    /// A release waits for the last replay.
    fn release_graph(&mut self) {
        if self.graph.is_some() {
            self.open_gates();
            self.graph = None;
        }
    }

    fn record(&mut self) {
        self.release_graph();
        let buffer = self.context.command_buffer(self.input.one_in(2), true);
        let (mut recorded, mut points) = (Vec::new(), [None; CELLS]);
        for _ in 0..=self.input.below(5) {
            let to = self.input.below(CELLS);
            let mut work = self.work(to);
            let [to, from] = work.cells();
            let command: Box<dyn Record> =
                match (work, [to, from].map(|cell| self.cells[cell].memory.pointer())) {
                    (Work::Affine { factor, offset, .. }, _) => Box::new(self.launch(work, factor, offset)),
                    (Work::Copy { .. }, [Some(to), Some(from)]) => Box::new(Memcpy { to, from, size: SIZE }),
                    (Work::Fill { first, period, .. }, [Some(to), _]) => {
                        Box::new(Fill { to, pattern: pattern(first, period), size: SIZE })
                    }
                    _ => {
                        work = Work::Affine { to, from, factor: 3, offset: 1 };
                        Box::new(self.launch(work, 3, 1))
                    }
                };
            let after: Vec<_> = [points[to], points[from]].into_iter().flatten().collect();
            let (point, handle) = buffer.record_updatable(&*command, &after);
            (points[to], points[from]) = (Some(point), Some(point));
            recorded.push((work, handle));
        }
        buffer.finalize();
        self.graph = Some(Graph { buffer, work: recorded });
    }

    fn replay(&mut self, stream: usize) {
        if self.replays == REPLAYS_IN_FLIGHT {
            self.open_gates();
        }
        self.replays += 1;
        let Some(graph) = self.graph.as_ref().filter(|_| self.streams[stream].device == 0) else { return };
        let (buffer, work): (_, Vec<_>) =
            (graph.buffer.clone(), graph.work.iter().map(|work| work.0).collect());
        self.submit(stream, &work.iter().flat_map(|work| work.cells()).collect::<Vec<_>>(), &buffer);
        work.into_iter().for_each(|work| self.model(work));
    }

    /// Changes the last argument of a recorded launch.
    fn update(&mut self) {
        // It may wait for a replay.
        self.open_gates();
        let Some(Graph { buffer, work }) = &mut self.graph else { return };
        let index = self.input.below(work.len());
        let (Work::Affine { offset, .. }, command) = &mut work[index] else { return };
        *offset = self.input.word();
        check(update_value(buffer, *command, 3, *offset));
    }

    fn compare(&mut self, cell: usize) {
        self.open_gates();
        let (stream, readback) = (self.input.below(QUEUES), self.readback.raw());
        match &self.cells[cell].memory {
            Memory::Host(_) => {}
            Memory::Buffer(buffer) => {
                let (buffer, mut mapped) = (buffer.raw(), null_mut());
                let out = &raw mut mapped;
                let map = |queue, count, waits, event| {
                    ur!(urEnqueueMemBufferMap(
                        queue,
                        buffer,
                        true,
                        UR_MAP_FLAG_READ,
                        0,
                        SIZE,
                        count,
                        waits,
                        event,
                        out
                    ))
                };
                let after = self.event_of(cell);
                self.streams[stream].queue.after(&map, &[&after]);
                // SAFETY: both have this size, and the map was blocking.
                unsafe { readback.copy_from_nonoverlapping(mapped, SIZE) };
                self.submit(stream, &[cell], &command!(urEnqueueMemUnmap(buffer, mapped)));
            }
            memory => {
                let from = memory.pointer().expect("USM has an address");
                self.submit(stream, &[cell], &Memcpy { to: readback, from, size: SIZE });
            }
        }
        self.open_gates();
        self.wait(cell);
        let Cell { memory, value, .. } = &self.cells[cell];
        self.t.assert_data(if let Memory::Host(memory) = memory { memory } else { &self.readback }, value);
    }

    fn wait(&mut self, cell: usize) {
        match (self.input.below(8), self.cells[cell].queue) {
            (0..3, Some(stream)) => self.streams[stream].queue.finish(),
            (3, _) => {
                let event = self.event_of(cell);
                assert!(eventually(|| event.is_complete()));
            }
            (4, _) => {
                let (event, (sender, receiver)) = (self.event_of(cell), mpsc::channel::<()>());
                check(on_complete(&event, move || _ = sender.send(())));
                receiver.recv().expect("the callback runs");
            }
            _ => self.event_of(cell).wait(),
        }
    }
}
