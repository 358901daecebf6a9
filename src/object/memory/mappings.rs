//! Which physical memory is behind which addresses.
//!
//! Intel's driver does not keep physical memory alive while it is mapped. And to change the access to a range it
//! unmaps all of that, and maps only the first memory again, from its beginning.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use level_zero::sys::{ZE_MEMORY_ACCESS_ATTRIBUTE_NONE, ze_memory_access_attribute_t};
use level_zero::{Address, PhysicalMemory, VirtualRange};
use queue::Engine;
use threading::{Mutex, rank};

use crate::error::Result;

/// How long a change of access waits for work that might be reading the memory. The wait has to end, because that work may
/// be waiting for the caller. Intel's adapter does not wait at all.
const READERS_GRACE: Duration = Duration::from_secs(1);

struct Mapping {
    memory: Arc<PhysicalMemory>,
    offset: usize,
    size: usize,
    /// None after a change of access that failed half way, and left it unmapped.
    access: Option<ze_memory_access_attribute_t>,
}

#[derive(Default)]
pub struct Mappings(Mutex<BTreeMap<Address, Mapping>, rank::Mappings>);

/// Those that lie wholly in `range`.
fn within<'a>(
    all: &'a mut BTreeMap<Address, Mapping>,
    VirtualRange { start, size, .. }: VirtualRange<'_>,
) -> impl Iterator<Item = (Address, &'a mut Mapping)> + use<'a> {
    let end = start.offset(size);
    all.range_mut(start..end)
        .map(|(&at, mapping)| (at, mapping))
        .filter(move |(at, it)| at.offset(it.size) <= end)
}

impl Mappings {
    pub fn map(
        &self,
        range: VirtualRange<'_>,
        memory: &Arc<PhysicalMemory>,
        offset: usize,
        access: ze_memory_access_attribute_t,
    ) -> Result<()> {
        let mut all = self.0.lock();
        memory.map(offset, range, access)?;
        all.insert(
            range.start,
            Mapping { memory: memory.clone(), offset, size: range.size, access: Some(access) },
        );
        Ok(())
    }

    /// Forgets the mappings in `range`, if `end` succeeds in ending them. Returns their physical memory.
    pub fn end<'a>(
        &self,
        range: VirtualRange<'a>,
        end: impl FnOnce(VirtualRange<'a>) -> level_zero::Result<()>,
    ) -> Result<Vec<Arc<PhysicalMemory>>> {
        let mut all = self.0.lock();
        end(range)?;
        let starts: Vec<_> = within(&mut all, range).map(|(start, _)| start).collect();
        Ok(starts.iter().filter_map(|start| Some(all.remove(start)?.memory)).collect())
    }

    /// The memory is unmapped for a moment, so this first gives the work in flight time to finish with it.
    pub fn set_access(
        &self,
        engine: &Engine,
        range: VirtualRange<'_>,
        access: ze_memory_access_attribute_t,
    ) -> Result<()> {
        let disturbs_nobody = |it: &Mapping| {
            it.access.is_none_or(|old| old == access || old == ZE_MEMORY_ACCESS_ATTRIBUTE_NONE)
        };
        let undisturbed: usize = within(&mut self.0.lock(), range)
            .filter(|(_, it)| disturbs_nobody(it))
            .map(|(_, it)| it.size)
            .sum();
        if undisturbed < range.size {
            engine.fence().wait_at_most(READERS_GRACE)?;
        }
        let (mut all, mut done) = (self.0.lock(), range.start);
        let set_between = |start: Address, end: Address| match end.distance_from(start) {
            0 => Ok(()),
            size => VirtualRange { start, size, ..range }.set_access(access),
        };
        for (start, mapping) in within(&mut all, range) {
            set_between(done, start)?;
            let part = VirtualRange { start, size: mapping.size, ..range };
            if mapping.access != Some(access) {
                if mapping.access.is_some() {
                    part.unmap()?;
                    mapping.access = None;
                }
                mapping.memory.map(mapping.offset, part, access)?;
                mapping.access = Some(access);
            }
            done = start.offset(mapping.size);
        }
        Ok(set_between(done, range.start.offset(range.size))?)
    }
}
