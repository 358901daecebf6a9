//! Memory on its way back to the driver.
//!
//! To free memory, Intel's driver may wait for all work that it has been sent, and that work may be waiting for
//! the thread that frees. So a caller's thread frees only if the process has no work in flight, and keeps new work
//! back meanwhile. Otherwise a thread of ours frees. While that thread is blocked, new allocations take the chunks that
//! are waiting here, which keeps their number bounded.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use level_zero::{Address, Allocation, Place, exit};
use queue::Engine;
use threading::{Condvar, Mutex, rank};

use super::heap::{ChunkSpec, UnusedChunk};

/// How many values wait in all contexts.
static WAITING: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
pub fn all_are_empty() -> bool {
    WAITING.load(Relaxed) == 0
}

/// The kind of a chunk and the address of its device. None for a chunk that may not be used again.
type Class = Option<(usize, usize)>;

fn class_of(place: Place) -> Class {
    Some((place.kind as usize, place.device.map_or(0, |device| std::ptr::from_ref(device).addr())))
}

#[derive(Default)]
struct State {
    /// By class and size.
    chunks: BTreeMap<(Class, usize, Option<Address>), Allocation>,
    chunk_bytes: usize,
    others: Vec<Box<dyn Send>>,
    /// How many [`ChunksKept`] there are.
    keepers: usize,
    has_thread: bool,
    /// Whether that thread is inside the driver.
    is_freeing: bool,
}

impl State {
    fn has_any_to_free(&self) -> bool {
        !self.others.is_empty() || (self.keepers == 0 && !self.chunks.is_empty())
    }

    fn next_to_free(&mut self) -> Option<Box<dyn Send>> {
        let value = match self.others.pop() {
            Some(other) => other,
            None if self.keepers == 0 => {
                let (_, memory) = self.chunks.pop_last()?;
                self.chunk_bytes -= memory.size();
                Box::new(memory)
            }
            None => return None,
        };
        WAITING.fetch_sub(1, Relaxed);
        Some(value)
    }
}

#[derive(Default)]
pub struct Surplus {
    state: Mutex<State, rank::Leaf>,
    freed: Condvar,
}

/// While this lives, no chunk goes to the driver.
pub struct ChunksKept(Arc<Surplus>);

impl Drop for ChunksKept {
    fn drop(&mut self) {
        self.0.state.lock().keepers -= 1;
    }
}

/// Native memory that joins the surplus when this is dropped.
pub struct Returned<T: Send + 'static>(Option<T>, Arc<Surplus>);

impl<T: Send + 'static> Drop for Returned<T> {
    fn drop(&mut self) {
        self.1.add(Box::new(self.0.take()));
    }
}

impl Surplus {
    /// Any lock may be held. The chunks leave at the next [`drain`](Self::drain).
    pub fn add_chunks(&self, chunks: impl IntoIterator<Item = UnusedChunk>) {
        for UnusedChunk { memory, place, reusable } in chunks {
            let key = (class_of(place).filter(|_| reusable), memory.size(), Some(memory.start()));
            WAITING.fetch_add(1, Relaxed);
            let mut state = self.state.lock();
            state.chunk_bytes += memory.size();
            state.chunks.insert(key, memory);
        }
    }

    /// The same for any other value that frees native memory when it is dropped.
    pub fn add(&self, value: Box<dyn Send>) {
        WAITING.fetch_add(1, Relaxed);
        self.state.lock().others.push(value);
    }

    pub fn returned<T: Send + 'static>(self: &Arc<Self>, value: T) -> Returned<T> {
        Returned(Some(value), self.clone())
    }

    pub fn keep_chunks(self: &Arc<Self>) -> ChunksKept {
        self.state.lock().keepers += 1;
        ChunksKept(self.clone())
    }

    pub fn chunk_bytes(&self) -> usize {
        self.state.lock().chunk_bytes
    }

    /// A chunk that serves `spec`, and is at most a quarter larger.
    pub fn take(&self, place: Place, spec: ChunkSpec) -> Option<Allocation> {
        let (class, State { chunks, chunk_bytes, .. }) = (class_of(place), &mut *self.state.lock());
        let mut fitting =
            chunks.range((class, spec.size, None)..(class, spec.size + spec.size / 4 + 1, None));
        let (&key, _) = fitting.find(|(_, memory)| memory.start().is_aligned(spec.alignment.max(1)))?;
        WAITING.fetch_sub(1, Relaxed);
        chunks.remove(&key).inspect(|memory| *chunk_bytes -= memory.size())
    }

    /// Frees what is waiting, or has our thread do so. It waits for no work.
    pub fn drain(self: &Arc<Self>) {
        if !self.state.lock().has_any_to_free() {
            return;
        }
        if !queue::is_in_host_task()
            && let Some(_quiet) = Engine::quiet_if_idle()
        {
            return self.drain_and_wait();
        }
        let (mut state, surplus) = (self.state.lock(), self.clone());
        // If no thread can be started, the next call tries again.
        state.has_thread =
            state.has_thread || threading::spawn("zeal-free", move || surplus.free_all()).is_ok();
    }

    /// Frees what is waiting, even if the driver waits for work to do so.
    pub fn drain_and_wait(&self) {
        std::iter::from_fn(|| self.state.lock().next_to_free()).for_each(drop);
        self.freed.wait_while(&mut self.state.lock(), |state| state.is_freeing);
    }

    fn free_all(&self) {
        while exit::background(|| self.free_one()) {}
    }

    fn free_one(&self) -> bool {
        let mut state = self.state.lock();
        let value = state.next_to_free();
        (state.has_thread, state.is_freeing) = (value.is_some(), value.is_some());
        drop(state);
        let Some(value) = value else { return false };
        drop(value);
        self.state.lock().is_freeing = false;
        self.freed.notify_all();
        true
    }
}

impl Drop for Surplus {
    fn drop(&mut self) {
        let state = self.state.get_mut();
        WAITING.fetch_sub(state.chunks.len() + state.others.len(), Relaxed);
    }
}
