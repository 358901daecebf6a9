//! A regular list that holds a recording.

use std::collections::BTreeMap;
use std::sync::Arc;

use event_pool::{Event, Provider, WaitMode};
use level_zero::{
    self as ze, Command, Device, Geometry, List, MutableLaunch, Mutations, OwnedCommand, RegularOptions,
    Result, Sync,
};
use smallvec::SmallVec;

use crate::recording::Node;
use crate::{Action, SyncPoint};

/// How a buffer's lists are made.
#[derive(Clone, Copy)]
pub(crate) struct ListOptions {
    pub device: &'static Device,
    /// Whether the list's own order stands in for the edges.
    pub in_order: bool,
    pub mutable: bool,
}

pub(crate) struct RecordedList {
    pub list: Arc<List>,
    options: ListOptions,
    /// The event of each node that another follows, on a list that is not in order.
    events: Vec<Option<ze::Event>>,
    /// The launches that can be patched, each with the range that it was recorded with.
    launches: BTreeMap<SyncPoint, (MutableLaunch, Geometry)>,
    /// The nodes that were updated since the list was last brought up to date, in order.
    stale: Vec<SyncPoint>,
}

fn exclusive(list: &mut Arc<List>) -> &mut List {
    Arc::get_mut(list).expect("a list is shared only while it is being submitted")
}

/// Whether Intel's driver gave this error because a mutable list is given a kernel that needs implicit arguments, as one with
/// stack calls does.
pub(crate) fn is_refusal(error: ze::Error) -> bool {
    error.code() == ze::sys::ZE_RESULT_ERROR_INVALID_KERNEL_ATTRIBUTE_VALUE
}

impl RecordedList {
    /// A list that holds `nodes`, and is still open. It is not mutable if the driver [refuses](is_refusal) that.
    pub fn record(provider: &Provider, options: ListOptions, nodes: &[Node]) -> Result<Self> {
        match Self::record_as(provider, options, nodes) {
            Err(error) if options.mutable && is_refusal(error) => {
                Self::record_as(provider, ListOptions { mutable: false, ..options }, nodes)
            }
            result => result,
        }
    }

    fn record_as(provider: &Provider, options: ListOptions, nodes: &[Node]) -> Result<Self> {
        let create = if options.mutable { List::mutable } else { List::regular };
        let list = create(&provider.context, options.device, RegularOptions { in_order: options.in_order })?;
        let (events, launches, stale) = Default::default();
        let mut recorded = Self { list: Arc::new(list), options, events, launches, stale };
        if !options.in_order {
            recorded.events.resize_with(nodes.len(), || None);
            for &earlier in nodes.iter().flat_map(|node| &node.after) {
                if let event @ None = &mut recorded.events[earlier as usize] {
                    // Its host scope costs a cache flush on some GPUs. Only a GPU can show that it is not needed.
                    *event = Some(provider.native(false)?);
                }
            }
        }
        for (point, node) in (0..).zip(nodes) {
            recorded.append(point, node)?;
        }
        Ok(recorded)
    }

    #[inline(always)]
    pub fn append(&mut self, point: SyncPoint, node: &Node) -> Result<()> {
        let Action::Command(command) = &node.action else { unreachable!("a host task is never recorded") };
        let event = |point: SyncPoint| self.events.get(point as usize)?.as_ref().map(ze::Event::borrow);
        let mut waits = SmallVec::<[_; 4]>::new();
        if !self.options.in_order {
            node.after.iter().copied().filter_map(event).for_each(|event| waits.push(event));
        }
        let (list, sync) = (exclusive(&mut self.list), Sync { waits: &waits, signal: event(point) });
        match command {
            OwnedCommand::Launch(launch) if self.options.mutable && node.mutable => {
                let recorded = list.append_mutable(&launch.borrow(), &node.kernels, Mutations::ALL, sync)?;
                self.launches.extend(recorded.map(|recorded| (point, (recorded, launch.geometry))));
                Ok(())
            }
            OwnedCommand::Launch(launch) => list.append(Command::Launch(&launch.borrow()), sync),
            OwnedCommand::Operation(operation) => list.append(Command::Operation(operation), sync),
        }
    }

    /// Appends the resets that make its events ready for the next replay, and closes the list.
    pub fn close(&mut self) -> Result<()> {
        let list = exclusive(&mut self.list);
        if !self.options.in_order {
            list.append_full_barrier()?;
            self.events.iter().flatten().try_for_each(|event| list.append_reset(event))?;
            list.append_full_barrier()?;
        }
        list.close()
    }

    #[inline]
    pub fn note_update(&mut self, point: SyncPoint) {
        if self.stale.last().is_none_or(|&last| last < point) {
            self.stale.push(point);
        } else if let Err(place) = self.stale.binary_search(&point) {
            self.stale.insert(place, point);
        }
    }

    #[inline]
    pub fn is_stale(&self) -> bool {
        !self.stale.is_empty()
    }

    /// Whether the list can be made to hold `action` at `point` without being recorded again.
    pub fn can_become(&self, point: SyncPoint, action: &Action, mutable: bool) -> bool {
        mutable
            && matches!(action, Action::Command(OwnedCommand::Launch(_)))
            && self.launches.contains_key(&point)
    }

    /// Changes the stale launches of an idle list in place, and says whether all [could be](Self::can_become).
    /// If not, or after a failure, all are still stale.
    pub fn mutate(&mut self, nodes: &[Node], is_permanent: bool) -> Result<bool> {
        let list = exclusive(&mut self.list);
        for point in &self.stale {
            let Node { action, mutable, .. } = &nodes[*point as usize];
            match (action, self.launches.get_mut(point)) {
                (Action::Command(OwnedCommand::Launch(launch)), Some((recorded, range)))
                    // A permanent list has no other way, and such a patch costs it only occupancy.
                    if *mutable && (is_permanent || launch.borrow().can_patch_range_from(range)) =>
                {
                    list.mutate(recorded, &launch.borrow(), !is_permanent)?
                }
                _ => return Ok(false),
            }
        }
        list.close()?;
        self.stale.clear();
        Ok(true)
    }
}

/// Waits for a replay, and leaves its queue's failures alone.
pub(crate) fn wait_for(replay: &Event) -> Result<()> {
    if !replay.is_known_complete() {
        replay.flush()?;
        WaitMode::Configured.wait(replay)?;
        replay.timeline().inspect(|timeline| timeline.note_complete(replay.point()));
    }
    Ok(())
}
