//! Cells that several processes see: those of an event pool, or of one counter-based event.
//!
//! A shared counter-based event cannot refer to a list's counter, which is private to a process. Its
//! signals are numbered instead. Cell 0 holds the number of the latest, and the others form a ring in
//! which each signal raises its own cell to its number, so a later signal leaves earlier waiters alone.

use std::sync::Arc;

use crate::mapping::{Mapping, PAGE, Source};
use crate::schedule::{Cell, Point};
use crate::share::{IpcBytes, Purpose, Shared};
use crate::{INVALID, Result};

pub struct SharedCells {
    source: Source,
    cells: Vec<Arc<Cell>>,
}

impl SharedCells {
    /// The signals of one event that may be pending at once, and one more.
    pub const PER_EVENT: usize = 64;

    pub fn new(count: usize) -> Result<Self> {
        Self::map(Source::new(count * size_of::<u64>())?, count)
    }

    fn map(source: Source, count: usize) -> Result<Self> {
        let mapping = Arc::new(Mapping::of(&source, count * size_of::<u64>(), PAGE)?);
        Ok(Self {
            source,
            cells: (0..count).map(|index| Arc::new(Cell::shared(mapping.clone(), index))).collect(),
        })
    }

    pub fn export(&self, purpose: Purpose, flags: u32) -> Result<IpcBytes> {
        Shared { source: self.source.clone(), size: self.count() * size_of::<u64>(), detail: flags }
            .encode(purpose)
    }

    /// Gives the flags that they were exported with, too.
    pub fn import(bytes: &IpcBytes, purpose: Purpose) -> Result<(Self, u32)> {
        let Shared { source, size, detail } = Shared::decode(bytes, purpose)?;
        let count = u32::try_from(size / size_of::<u64>());
        Ok((Self::map(source, count.map_err(|_| INVALID)? as usize)?, detail))
    }

    pub fn count(&self) -> usize {
        self.cells.len()
    }

    pub fn cell(&self, index: usize) -> Arc<Cell> {
        self.cells[index].clone()
    }

    fn signal(&self, number: u64) -> Point {
        self.cells[1 + number as usize % (self.count() - 1)].at(number)
    }

    /// The point of the event's latest signal, by any process.
    pub fn latest_signal(&self) -> Option<Point> {
        Some(self.cells[0].get()).filter(|&number| number != 0).map(|number| self.signal(number))
    }

    pub fn next_signal(&self) -> Point {
        self.signal(self.cells[0].increment())
    }
}
