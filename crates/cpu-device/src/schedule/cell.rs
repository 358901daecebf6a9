//! The one thing that commands and the host wait for: a number in memory reaching a value.
//!
//! A list's counter, a pool event and a fence are all cells.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::*};

use crate::mapping::Mapping;

#[derive(Default)]
pub struct Cell {
    own: AtomicU64,
    /// Where the number is instead, if another process can see it: a mapping and a word's index in it.
    shared: Option<(Arc<Mapping>, usize)>,
    /// The stream that was last given a command that raises it. Shuffling follows this to find out what
    /// a wait needs.
    pub(super) producer: AtomicU64,
}

impl Cell {
    /// The word at `index` of a writable mapping.
    pub fn shared(mapping: Arc<Mapping>, index: usize) -> Self {
        assert!(index < mapping.size() / size_of::<u64>());
        Self { shared: Some((mapping, index)), ..Self::default() }
    }

    /// Whether another process can change it.
    pub fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    /// Adds one, and gives the result.
    pub fn increment(&self) -> u64 {
        self.word().fetch_add(1, SeqCst) + 1
    }

    #[inline]
    fn word(&self) -> &AtomicU64 {
        match &self.shared {
            None => &self.own,
            // SAFETY: the word was checked to lie in the mapping, which is writable and which `self` keeps.
            Some((mapping, index)) => unsafe { &*(mapping.address() as *const AtomicU64).add(*index) },
        }
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.word().load(SeqCst)
    }

    /// The host has to call [`super::wake`] afterwards.
    #[inline]
    pub fn set(&self, value: u64) {
        self.word().store(value, SeqCst);
    }

    pub fn at(self: &Arc<Self>, value: u64) -> Point {
        Point { cell: self.clone(), value }
    }
}

#[derive(Clone)]
pub struct Point {
    pub cell: Arc<Cell>,
    pub value: u64,
}

impl PartialEq for Point {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.cell, &other.cell) && self.value == other.value
    }
}

impl Point {
    #[inline]
    pub fn is_reached(&self) -> bool {
        self.cell.get() >= self.value
    }

    /// Whether it can be reached without this process being told.
    pub(super) fn is_foreign(&self) -> bool {
        self.cell.is_shared()
    }

    pub(super) fn reach(&self) {
        self.cell.word().fetch_max(self.value, SeqCst);
    }
}
