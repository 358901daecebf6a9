//! A regular list with all that belongs to it: what it holds, the events that it signals, and the memory that it names.

use std::sync::Arc;

use event_pool::{Event, Provider};
use level_zero::sys::ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
use level_zero::{
    Command, Device, Error, List, MemoryMap, MutableLaunch, Mutations, Operation, RegularOptions, Result,
    Sync,
};
use smallvec::SmallVec;

use super::cache::{Contents, Edge, Layout, Signal};
use super::guard::Dependencies;
use super::key::{Change, Run};
use super::segment::Segment;

/// Its methods are for a list that is idle.
pub(super) struct Recording {
    list: Arc<List>,
    pub contents: Contents,
    dependencies: Dependencies,
    /// By the index of their command.
    launches: Vec<Option<MutableLaunch>>,
    signals: Vec<Option<InnerEvent>>,
    /// The events that its last submission stands in for.
    stood_in_for: Vec<Event>,
    /// An event that is signalled for good, once one has been needed.
    signalled: Option<Event>,
    is_blank: bool,
    pub provider: Arc<Provider>,
}

/// A pool event that a command of the list signals each time.
struct InnerEvent {
    event: Event,
    kind: Signal,
}

impl InnerEvent {
    /// Whether a thread or a command still waits for it, or the program has its native handle.
    fn is_in_use(&self) -> bool {
        self.event.reference_count() > 1
    }
}

fn exclusive(list: &mut Arc<List>) -> &mut List {
    Arc::get_mut(list).expect("a list is shared only while it is being submitted")
}

impl Recording {
    pub fn new(provider: &Arc<Provider>, device: &'static Device, layout: Layout) -> Result<Self> {
        let create = if layout.is_mutable { List::mutable } else { List::regular };
        let list = Arc::new(create(&provider.context, device, RegularOptions { in_order: layout.in_order })?);
        let (contents, dependencies, launches, signals, stood_in_for) = Default::default();
        let provider = provider.clone();
        Ok(Self {
            list,
            contents,
            dependencies,
            launches,
            signals,
            stood_in_for,
            signalled: None,
            is_blank: true,
            provider,
        })
    }

    /// Frees its events of those that they stand in for.
    fn settle(&mut self) -> Result<()> {
        while let Some(event) = self.stood_in_for.last() {
            let signalled = match &self.signalled {
                Some(signalled) => signalled,
                None => self.signalled.insert(self.provider.signalled()?),
            };
            event.settle(signalled)?;
            self.stood_in_for.pop();
        }
        Ok(())
    }

    /// Whether it can be submitted as it is recorded. If it never can be again, it is forgotten.
    pub fn can_run(&mut self, map: &MemoryMap) -> bool {
        if !self.dependencies.are_intact(self.contents.keys.all(), map, &self.provider.context) {
            self.contents.forget();
        }
        self.contents.is_kept()
            && self.settle().is_ok()
            && !self.signals.iter().flatten().any(InnerEvent::is_in_use)
    }

    /// Records the first commands of `segment`, as its contents describe them.
    pub fn record(&mut self, segment: &Segment, edges: &[Edge], map: &MemoryMap) -> Result<()> {
        if !std::mem::take(&mut self.is_blank) {
            exclusive(&mut self.list).reset()?;
        }
        self.make_events()?;
        self.launches.clear();
        let (list, mut edges) = (exclusive(&mut self.list), edges.get(1..).unwrap_or_default());
        let native = |index: usize| self.signals.get(index)?.as_ref().map(|inner| inner.event.own_native());
        for (index, &patchable) in self.contents.patchable.iter().enumerate() {
            let mut waits = SmallVec::<[_; 4]>::new();
            while let [(later, earlier), rest @ ..] = edges
                && usize::from(*later) == index
            {
                waits.extend(native(usize::from(*earlier)).map(|event| event.borrow()));
                edges = rest;
            }
            let sync = Sync { waits: &waits, signal: native(index).map(|event| event.borrow()) };
            segment.with_command(index, |command| match command {
                Command::Launch(launch) if !patchable.is_empty() => {
                    let (arguments, range) =
                        (patchable.contains(Change::ARGUMENTS), patchable.contains(Change::RANGE));
                    let (kernels, mutations) = (
                        std::slice::from_ref(launch.kernel),
                        Mutations { arguments, range, group_size: false },
                    );
                    let refusal =
                        Error::new(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, &"recording a launch to patch");
                    self.launches.resize_with(index, || None);
                    self.launches
                        .push(Some(list.append_mutable(launch, kernels, mutations, sync)?.ok_or(refusal)?));
                    Ok(())
                }
                Command::Operation(operation)
                    if operation.moves_memory() && self.contents.layout.in_order =>
                {
                    list.append(command, sync)?;
                    native(index).map_or(Ok(()), |signal| list.recount_after(signal))
                }
                _ => list.append(command, sync),
            })?;
        }
        list.close()?;
        if self.contents.is_kept() {
            self.dependencies.clear();
            let mut addresses = self.contents.keys.all().all_arguments().iter().filter_map(|it| it.address());
            addresses.try_for_each(|address| self.dependencies.add(address, map, &self.provider.context))?;
        }
        Ok(())
    }

    /// Gives each command the event that the contents ask for, from those of the last recording where it can.
    fn make_events(&mut self) -> Result<()> {
        if self.signals.is_empty() && self.contents.signals.iter().all(|&kind| kind == Signal::None) {
            return Ok(());
        }
        self.settle()?;
        let mut old: Vec<_> = self.signals.drain(..).flatten().filter(|inner| !inner.is_in_use()).collect();
        for &kind in &self.contents.signals {
            let inner = match old.iter().rposition(|inner| inner.kind == kind) {
                _ if kind == Signal::None => None,
                Some(index) => Some(old.swap_remove(index)),
                None => Some(InnerEvent {
                    event: self.provider.foreign(self.provider.native(kind == Signal::Timed)?),
                    kind,
                }),
            };
            self.signals.push(inner);
        }
        Ok(())
    }

    /// Makes it hold `run`, from which it differs by `changes`.
    pub fn patch(&mut self, run: Run<'_>, changes: &[(usize, Change)], map: &MemoryMap) -> Result<()> {
        let (list, old) = (exclusive(&mut self.list), self.contents.keys.all());
        for &(index, change) in changes {
            let launch = self.launches[index].as_ref().expect("the launch was recorded to be patched");
            let arguments = run.arguments(index).changed_from(old.arguments(index));
            if change.contains(Change::POINTERS) {
                let mut addresses = arguments.clone().filter_map(|(_, argument)| argument.address());
                addresses
                    .try_for_each(|address| self.dependencies.add(address, map, &self.provider.context))?;
            }
            let range = change.contains(Change::RANGE).then_some(&run.keys[index].geometry);
            list.patch(launch, arguments.map(|(index, it)| (index, it.size, it.bytes())), range)?;
        }
        list.close()
    }

    /// Resets its events, and gives the command that runs it.
    pub fn arm(&mut self) -> Result<Operation> {
        self.signals.iter().flatten().try_for_each(|inner| inner.event.own_native().reset())?;
        Ok(Operation::Execute(self.list.clone()))
    }

    /// Lets the event of the command at `index` answer for `event`. False if that command has none.
    pub fn stand_in_for(&mut self, event: &Event, index: usize) -> bool {
        let Some(Some(inner)) = self.signals.get(index) else { return false };
        event.set_stand_in(inner.event.clone());
        self.stood_in_for.push(event.clone());
        true
    }
}
