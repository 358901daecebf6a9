//! The one judge of what may be held, and of how long a recording stays valid.

use std::ops::Range;
use std::sync::Arc;

use level_zero::{
    Address, Command, Context, Device, Kernel, Launch, MemoryKind, MemoryMap, Operation, Place, Result,
    SharedMemory,
};

use super::entry::Entry;
use super::key::Run;
use crate::obstacle::Obstacles;

/// In a list a copy is a kernel. A larger one to or from the host is better left to a copy engine.
const MAX_HOST_COPY: usize = 64 << 10;

/// Where a command would be held.
#[derive(Clone, Copy)]
pub(super) struct Guard<'a> {
    pub context: &'a Context,
    pub device: &'static Device,
    /// The program has asked for its commands to be submitted late, and the alarm does not do that.
    pub is_batching: bool,
}

impl Guard<'_> {
    /// The obstacles that are too dear to look for at every command. They are looked for before each segment.
    pub fn check_surroundings(self, first: Command<'_>) -> Obstacles {
        if self.migrates() {
            SharedMemory::look_for_foreign(self.context);
            // A driver that migrates in another way gives no sign of foreign shared memory, but a launch may name some.
            if let Command::Launch(launch) = first
                && self.context.is_known_outside()
            {
                self.check_arguments(launch);
            }
        }
        Obstacles::TRACED.when(self.device.driver.is_traced())
            | Obstacles::REAL_TIME.when(!self.is_batching && threading::caller_is_real_time())
    }

    /// Whether submitting a command can migrate shared memory. The driver copies first and protects the pages afterwards,
    /// so what the program writes during a late submission is lost.
    ///
    /// An immediate list that has once run a kernel with indirect access migrates at every later command. A recorded list
    /// counts only its own kernels. So while this holds, whatever is held has to be sent in a list.
    #[inline]
    pub fn can_migrate(self) -> bool {
        SharedMemory::is_alive() && self.migrates()
    }

    #[inline]
    fn migrates(self) -> bool {
        self.device.capabilities.migrates_shared_memory
    }

    /// Gives the kernel that a held launch has to keep, or all that stands in the way of holding the command.
    #[inline(always)]
    pub fn check<'e>(self, entry: &Entry<'e>) -> std::result::Result<Option<&'e Arc<Kernel>>, Obstacles> {
        // By the time of sending, a foreign event may have been reset.
        let mut events = entry.waits.events.iter().copied().chain(entry.signal);
        let mut obstacles = Obstacles::FOREIGN_EVENT
            .when(events.any(|event| event.timeline().is_none_or(|it| it.device != self.device)));
        let kernel = match entry.command {
            Command::Launch(launch) => self.check_launch(launch, &mut obstacles),
            Command::Operation(operation) => {
                obstacles |= self.check_operation(operation);
                None
            }
        };
        if obstacles.is_empty() { Ok(kernel) } else { Err(obstacles) }
    }

    #[inline(never)]
    pub fn obstacles(self, entry: &Entry<'_>) -> Obstacles {
        self.check(entry).err().unwrap_or_default()
    }

    #[inline(always)]
    fn check_launch<'e>(self, launch: &Launch<'e>, obstacles: &mut Obstacles) -> Option<&'e Arc<Kernel>> {
        let kernel = launch.kernel.for_held_launch();
        let can_migrate = self.can_migrate();
        *obstacles |= Obstacles::COOPERATIVE.when(launch.cooperative)
            | Obstacles::NATIVE_KERNEL.when(kernel.is_none() || !launch.arguments.is_complete())
            | Obstacles::SHARED_MEMORY
                .when(can_migrate && kernel.unwrap_or(launch.kernel).settings().can_reach_shared_memory());
        if (can_migrate && !obstacles.contains(Obstacles::SHARED_MEMORY)) || MemoryMap::has_images() {
            *obstacles |= self.check_arguments(launch);
        }
        kernel
    }

    /// The driver leaves the flush after a write to an image to the next command of the same list, so a list must not end
    /// with one.
    #[inline(never)]
    fn check_arguments(self, launch: &Launch<'_>) -> Obstacles {
        // Shared memory and handles have addresses of the host's, whose top byte is zero.
        let on_host = launch.arguments.addresses().filter(|address| address >> 56 == 0);
        on_host.fold(Obstacles::empty(), |obstacles, address| {
            obstacles | self.find(address).map_or_else(|obstacle| obstacle, |_| Obstacles::empty())
        })
    }

    #[inline(never)]
    fn check_operation(self, operation: &Operation) -> Obstacles {
        let (ends, size) = match *operation {
            Operation::Barrier => return Obstacles::empty(),
            Operation::Copy { to, from, size } => ([Some(to), Some(from)], size),
            Operation::Fill { to, size, .. } => ([Some(to), None], size),
            _ => return Obstacles::OPERATION,
        };
        let check = |end: Address| match self.find(end.pointer().addr()) {
            Ok(Some(Place { kind: MemoryKind::Device, device: Some(owner) }))
                if owner.root() == self.device.root() =>
            {
                Obstacles::empty()
            }
            Ok(None | Some(Place { kind: MemoryKind::Device, .. })) => Obstacles::PAGEABLE_COPY,
            Ok(Some(_)) => Obstacles::LARGE_COPY.when(size > MAX_HOST_COPY && !self.is_batching),
            Err(obstacle) => obstacle,
        };
        ends.into_iter().flatten().map(check).collect()
    }

    /// The memory at an address, if a held command may name it.
    fn find(self, address: usize) -> std::result::Result<Option<Place>, Obstacles> {
        let mapped = MemoryMap::lock().find(address).map(|mapped| mapped.place);
        let place = match mapped {
            Some(place) => Some(place.ok_or(Obstacles::IMAGE)?),
            None => self.context.identify(address).map_err(|_| Obstacles::FAILURE)?.map(|(place, _)| place),
        };
        let is_shared = place.is_some_and(|place| place.kind == MemoryKind::Shared);
        if is_shared && mapped.is_none() {
            SharedMemory::note_foreign();
        }
        if is_shared && self.migrates() { Err(Obstacles::SHARED_MEMORY) } else { Ok(place) }
    }
}

/// The allocations that a recorded list points to. A list that has been patched also points to those that it had before.
///
/// Kernels need no such record. A list runs only in place of held launches of the same kernels, which keep them alive.
#[derive(Default)]
pub(super) struct Dependencies {
    /// The generation of the memory map in which they were last all there.
    generation: u64,
    /// Those of the memory map, by address.
    mapped: Vec<Range<usize>>,
    /// Those that only the driver knows, each as its id and an address in it, by id.
    foreign: Vec<(u64, usize)>,
}

impl Dependencies {
    pub fn clear(&mut self) {
        self.generation = MemoryMap::generation();
        self.mapped.clear();
        self.foreign.clear();
    }

    /// Adds the allocation around an argument, if there is one.
    #[inline]
    pub fn add(&mut self, address: usize, map: &MemoryMap, context: &Context) -> Result<()> {
        let index = self.mapped.partition_point(|range| range.end <= address);
        if self.mapped.get(index).is_some_and(|range| range.start <= address) {
            return Ok(());
        }
        if let Some(mapped) = map.find(address) {
            self.mapped.insert(index, mapped.range.clone());
        } else if let Some((place, id)) = context.identify(address)?
            && let Err(index) = self.foreign.binary_search_by_key(&id, |&(id, _)| id)
        {
            if place.kind == MemoryKind::Shared {
                SharedMemory::note_foreign();
            }
            self.foreign.insert(index, (id, address));
        }
        Ok(())
    }

    /// Whether the list, which holds `run`, still names what its addresses mean. The answer holds while `map` is locked.
    #[inline]
    pub fn are_intact(&mut self, run: Run<'_>, map: &MemoryMap, context: &Context) -> bool {
        let is_same = |&(id, address): &(u64, usize)| {
            context.identify(address).is_ok_and(|it| it.is_some_and(|it| it.1 == id))
        };
        (self.generation == MemoryMap::generation() || self.survive_changes(run, map))
            && self.foreign.iter().all(is_same)
    }

    #[inline(never)]
    fn survive_changes(&mut self, run: Run<'_>, map: &MemoryMap) -> bool {
        let Some(mut changes) = map.changes_since(self.generation) else { return false };
        self.generation = MemoryMap::generation();
        let arguments = run.all_arguments();
        changes.all(|change| {
            let range = &change.range;
            if change.is_free {
                return !self
                    .mapped
                    .iter()
                    .any(|mapped| mapped.start < range.end && range.start < mapped.end);
            }
            // An argument that pointed to nothing may now point to this. The first test is the cheaper one.
            !(arguments.words().iter().any(|&word| range.contains(&(word as usize)))
                && arguments.iter().any(|argument| argument.address().is_some_and(|it| range.contains(&it))))
        })
    }
}
