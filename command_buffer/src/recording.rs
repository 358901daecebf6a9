//! The graph of a buffer's commands, as the host keeps it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use event_pool::Event;
use level_zero::{Command, Kernel, Operation, OwnedCommand};
use smallvec::{SmallVec, smallvec};

/// A node's place in its recording. A node follows only earlier ones.
pub type SyncPoint = u32;

pub(crate) type Edges = SmallVec<[SyncPoint; 4]>;

#[derive(Clone)]
pub enum Action {
    Command(OwnedCommand),
    HostTask(Arc<dyn Fn() + Send + Sync>),
}

impl Default for Action {
    fn default() -> Self {
        Self::BARRIER
    }
}

impl Action {
    pub const BARRIER: Self = Self::Command(OwnedCommand::Operation(Operation::Barrier));

    #[inline]
    fn is_recordable(&self) -> bool {
        match self {
            Self::Command(OwnedCommand::Launch(_)) => true,
            Self::Command(OwnedCommand::Operation(operation)) => {
                Command::Operation(operation).is_recordable()
            }
            Self::HostTask(_) => false,
        }
    }

    fn name(&self) -> String {
        match self {
            Self::HostTask(_) => "host task".into(),
            Self::Command(OwnedCommand::Launch(launch)) => launch.kernel.name().unwrap_or("kernel".into()),
            Self::Command(OwnedCommand::Operation(operation)) => match operation {
                Operation::Barrier => "barrier".into(),
                Operation::Copy { size, .. } => format!("copy of {size} bytes"),
                Operation::CopyRegion { extent, .. } => format!("copy of {extent:?}"),
                Operation::Fill { size, .. } => format!("fill of {size} bytes"),
                Operation::Prefetch { .. } | Operation::Advise { .. } => "hint".into(),
                _ => "transfer".into(),
            },
        }
    }
}

/// What one call adds to a recording.
pub struct Entry {
    pub action: Action,
    extras: Option<Box<Extras>>,
}

/// The rare parts of an entry, which are boxed to keep it small.
#[derive(Default)]
pub struct Extras {
    /// Run one after another, before the action.
    pub steps: Vec<Operation>,
    /// Run before each replay begins.
    pub prologue: Vec<Operation>,
    /// Lives until the last replay has run. It must not keep the engine alive.
    pub keep: Option<Box<dyn Send + Sync>>,
    pub waits: Vec<Event>,
    /// A signalled foreign event, for each replay to reset and signal.
    pub signal: Option<Event>,
    /// For a launch that may be updated, every kernel that it may have.
    pub kernels: Vec<Arc<Kernel>>,
    /// Whether it is such a launch, with arguments that a mutable list can take.
    pub mutable: bool,
}

impl Entry {
    #[inline]
    pub fn new(action: Action) -> Self {
        Self { action, extras: None }
    }

    /// One that runs `prologue` before each replay.
    #[inline(always)]
    pub fn with_prologue(action: Action, prologue: Vec<Operation>) -> Self {
        let mut entry = Self::new(action);
        if !prologue.is_empty() {
            entry.extras().prologue = prologue;
        }
        entry
    }

    pub fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    /// Whether a regular list can hold all of it.
    #[inline]
    pub(crate) fn is_recordable(&self) -> bool {
        let is_recordable = |step| Command::Operation(step).is_recordable();
        self.action.is_recordable()
            && self.extras.as_ref().is_none_or(|extras| extras.steps.iter().all(is_recordable))
    }

    pub(crate) fn has_events(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| !extras.waits.is_empty() || extras.signal.is_some())
    }
}

/// The nodes of one [`Entry`].
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub first: SyncPoint,
    pub last: SyncPoint,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub action: Action,
    pub after: Edges,
    pub kernels: Vec<Arc<Kernel>>,
    pub mutable: bool,
}

impl Node {
    #[inline]
    fn new(action: Action, after: Edges) -> Self {
        Self { action, after, kernels: Vec::new(), mutable: false }
    }
}

/// The event of a command.
#[derive(Clone)]
pub(crate) struct CommandEvent {
    pub event: Event,
    /// Whether it is signalled or on its way to be, and so has to be reset before the next replay.
    pub needs_reset: bool,
}

/// Prologues and events are rare, and are kept beside the nodes so that a replay need not look at every node.
#[derive(Clone, Default)]
pub struct Recording {
    pub(crate) nodes: Vec<Node>,
    pub(crate) prologues: BTreeMap<SyncPoint, Vec<Operation>>,
    pub(crate) waits: BTreeMap<SyncPoint, Vec<Event>>,
    pub(crate) signals: BTreeMap<SyncPoint, CommandEvent>,
    /// Whether it has a node that a regular list cannot hold.
    pub(crate) unrecordable: bool,
    kept: Vec<Arc<dyn Send + Sync>>,
}

impl Recording {
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// The point that the next node will have.
    pub(crate) fn end(&self) -> SyncPoint {
        self.nodes.len() as SyncPoint
    }

    #[inline]
    pub(crate) fn push(&mut self, entry: Entry, after: Edges) -> Span {
        self.unrecordable |= !entry.is_recordable();
        let first = self.end();
        match entry.extras {
            None => self.nodes.push(Node::new(entry.action, after)),
            Some(extras) => self.push_with(entry.action, *extras, after),
        }
        Span { first, last: self.end() - 1 }
    }

    #[inline(never)]
    fn push_with(&mut self, action: Action, extras: Extras, mut after: Edges) {
        let Extras { steps, prologue, keep, waits, signal, kernels, mutable } = extras;
        if !waits.is_empty() {
            self.waits.insert(self.end(), waits);
        }
        for step in steps {
            let after = std::mem::replace(&mut after, smallvec![self.end()]);
            self.nodes.push(Node::new(Action::Command(OwnedCommand::Operation(step)), after));
        }
        if !prologue.is_empty() {
            self.prologues.insert(self.end(), prologue);
        }
        if let Some(event) = signal {
            self.signals.insert(self.end(), CommandEvent { event, needs_reset: true });
        }
        self.kept.extend(keep.map(Arc::from));
        self.nodes.push(Node { action, after, kernels, mutable });
    }

    /// Takes back the last [`push`](Self::push).
    pub(crate) fn pop(&mut self, Span { first, last }: Span) {
        self.nodes.truncate(first as usize);
        self.prologues.remove(&last);
        self.waits.remove(&first);
        self.signals.remove(&last);
    }

    #[inline]
    pub(crate) fn prologue(&self) -> Vec<Operation> {
        if self.prologues.is_empty() {
            Vec::new()
        } else {
            self.prologues.values().flatten().cloned().collect()
        }
    }

    /// Whether the next replay has an event to signal or to wait for.
    #[inline]
    pub(crate) fn has_events(&mut self) -> bool {
        !(self.waits.is_empty() && self.signals.is_empty()) && self.keep_live_events()
    }

    /// Forgets the waits that are over and the signals that nobody can see, and says whether any is left.
    #[cold]
    fn keep_live_events(&mut self) -> bool {
        self.waits.retain(|_, waits| !waits.iter().all(Event::is_known_complete));
        self.signals.retain(|_, signal| signal.event.reference_count() > 1);
        !(self.waits.is_empty() && self.signals.is_empty())
    }

    /// The graph in Graphviz's language.
    pub fn to_dot(&self) -> String {
        let mut dot = String::from("digraph {\n");
        for (point, node) in self.nodes.iter().enumerate() {
            let label = node.action.name().replace('\\', "\\\\").replace('"', "\\\"");
            let _ = writeln!(dot, "  {point} [label=\"{label}\"];");
            node.after.iter().for_each(|earlier| _ = writeln!(dot, "  {earlier} -> {point};"));
        }
        dot + "}\n"
    }
}
