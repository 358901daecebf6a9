//! Counted references whose value returns to a free list when the last one is dropped.
//!
//! Any thread may drop the last [`Shared`], which pushes the node onto its [`Recycler`]'s stack with one
//! compare-and-swap. Only the recycler takes nodes off, and it takes the whole stack at once, so the
//! stack has no ABA problem. A dropped recycler leaves a sentinel on the stack, and nodes that come back
//! later free themselves.
//!
//! A `crossbeam-queue` in its place costs every event about 70 more instructions, an eighth of zeal's part in a launch.

use std::mem::{ManuallyDrop, offset_of};
use std::ops::Deref;
use std::ptr::{self, NonNull};

use crate::primitives::Arc;
use crate::primitives::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::primitives::atomic::{AtomicPtr, AtomicU32, AtomicUsize, fence};

/// Nodes that come back beyond this many are freed, so that memory shrinks after a burst. It covers the
/// few hundred events of one step of a large model.
const MAX_IDLE: usize = 1024;

#[repr(C)]
struct Node<T> {
    value: T,
    references: AtomicU32,
    next: AtomicPtr<Node<T>>,
    free_list: Option<Arc<Stack<T>>>,
}

struct Stack<T> {
    top: AtomicPtr<Node<T>>,
    /// Nodes that came back since the stack was last taken. It may miss or count those that are being pushed.
    returned: AtomicUsize,
}

fn closed<T>() -> *mut Node<T> {
    ptr::dangling_mut()
}

/// A counted reference. As a pointer, it leads to the value.
#[repr(transparent)]
pub struct Shared<T>(NonNull<Node<T>>);

// SAFETY: it shares the value between threads, and drops it on any of them, as an `Arc` does.
unsafe impl<T: Send + Sync> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

impl<T> Shared<T> {
    /// A value that is freed, not recycled.
    pub fn new(value: T) -> Self {
        Self::with_free_list(value, None)
    }

    fn with_free_list(value: T, free_list: Option<Arc<Stack<T>>>) -> Self {
        const { assert!(offset_of!(Node<T>, value) == 0) };
        let node =
            Node { value, references: AtomicU32::new(1), next: AtomicPtr::new(ptr::null_mut()), free_list };
        Self(NonNull::from(Box::leak(Box::new(node))))
    }

    #[inline(always)]
    fn node(&self) -> &Node<T> {
        // SAFETY: this reference keeps the node alive.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn reference_count(&self) -> u32 {
        self.node().references.load(Relaxed)
    }

    #[inline]
    pub fn as_ptr(&self) -> *mut T {
        self.0.as_ptr().cast()
    }

    #[inline]
    pub fn into_raw(self) -> *mut T {
        ManuallyDrop::new(self).as_ptr()
    }

    /// Puts a node that has no references left on its free list, or frees it.
    #[inline]
    fn recycle(&mut self) {
        let node = self.0.as_ptr();
        if let Some(free_list) = &self.node().free_list
            && free_list.returned.fetch_add(1, Relaxed) < MAX_IDLE
        {
            let free_list: &Stack<T> = free_list;
            let mut top = free_list.top.load(Relaxed);
            while top != closed() {
                self.node().next.store(top, Relaxed);
                match free_list.top.compare_exchange_weak(top, node, Release, Relaxed) {
                    // The node is the recycler's now, and may already be gone along with the stack.
                    Ok(_) => return,
                    Err(newer) => top = newer,
                }
            }
        }
        // SAFETY: there is no reference left, and the node is on no stack.
        unsafe { free(node) };
    }
}

/// # Safety
/// `node` is the caller's alone.
#[cold]
unsafe fn free<T>(node: *mut Node<T>) {
    // SAFETY: every node was boxed by `with_free_list`.
    drop(unsafe { Box::from_raw(node) });
}

impl<T> Deref for Shared<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.node().value
    }
}

impl<T> Clone for Shared<T> {
    #[inline]
    fn clone(&self) -> Self {
        self.node().references.fetch_add(1, Relaxed);
        Self(self.0)
    }
}

impl<T> Drop for Shared<T> {
    #[inline]
    fn drop(&mut self) {
        if self.node().references.fetch_sub(1, Release) == 1 {
            fence(Acquire);
            self.recycle();
        }
    }
}

pub struct Recycler<T> {
    /// The rest of the stack as it was last taken.
    spare: *mut Node<T>,
    stack: Arc<Stack<T>>,
}

// SAFETY: it owns the nodes that `spare` leads to.
unsafe impl<T: Send + Sync> Send for Recycler<T> {}

impl<T> Recycler<T> {
    pub fn new() -> Self {
        let stack = Stack { top: AtomicPtr::new(ptr::null_mut()), returned: AtomicUsize::new(0) };
        Self { spare: ptr::null_mut(), stack: Arc::new(stack) }
    }

    /// A new value, which returns to this recycler.
    pub fn insert(&self, value: T) -> Shared<T> {
        Shared::with_free_list(value, Some(self.stack.clone()))
    }

    /// A value that came back, as it was left.
    #[inline]
    pub fn take(&mut self) -> Option<Shared<T>> {
        if self.spare.is_null() {
            self.spare = self.stack.top.swap(ptr::null_mut(), Acquire);
            self.stack.returned.store(0, Relaxed);
        }
        let shared = Shared(NonNull::new(self.spare)?);
        self.spare = shared.node().next.load(Relaxed);
        shared.node().references.store(1, Relaxed);
        Some(shared)
    }
}

impl<T> Drop for Recycler<T> {
    fn drop(&mut self) {
        for mut node in [self.spare, self.stack.top.swap(closed(), Acquire)] {
            while !node.is_null() {
                // SAFETY: both chains are the recycler's alone.
                unsafe {
                    let next = (*node).next.load(Relaxed);
                    free(node);
                    node = next;
                }
            }
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_burst_leaves_a_bounded_number_of_values() {
        let (mut recycler, token) = (Recycler::new(), Arc::new(()));
        drop((0..3 * MAX_IDLE).map(|_| recycler.insert(token.clone())).collect::<Vec<_>>());
        assert_eq!(Arc::strong_count(&token), 1 + MAX_IDLE);
        let survivor = recycler.take().unwrap();
        drop(recycler);
        assert_eq!(Arc::strong_count(&token), 2);
        drop(survivor);
        assert_eq!(Arc::strong_count(&token), 1);
    }
}

/// loom reports a leaked `Arc` and any unordered access to an `UnsafeCell`.
#[cfg(all(test, loom))]
mod models {
    use loom::cell::UnsafeCell;
    use loom::thread;

    use super::*;

    struct Probe(UnsafeCell<u32>);

    // SAFETY: the models check every access.
    unsafe impl Sync for Probe {}

    impl Probe {
        fn cell(&self) -> &UnsafeCell<u32> {
            &self.0
        }

        fn new() -> Self {
            Self(UnsafeCell::new(0))
        }
    }

    impl Drop for Probe {
        fn drop(&mut self) {
            self.0.with_mut(|_| ());
        }
    }

    fn read_and_drop(shared: Shared<Probe>) -> thread::JoinHandle<()> {
        thread::spawn(move || shared.cell().with(|_| ()))
    }

    #[test]
    fn a_value_comes_back_once_and_only_after_every_reader() {
        loom::model(|| {
            let mut recycler = Recycler::new();
            let first = recycler.insert(Probe::new());
            let readers = [read_and_drop(first.clone()), read_and_drop(first)];
            let early = recycler.take().inspect(|probe| probe.cell().with_mut(|_| ()));
            readers.into_iter().for_each(|reader| reader.join().unwrap());
            let late = recycler.take();
            assert_ne!(early.is_some(), late.is_some());
            assert!(recycler.take().is_none());
        });
    }

    #[test]
    fn values_that_come_back_together_are_all_kept() {
        loom::model(|| {
            let mut recycler = Recycler::new();
            let readers = [(); 2].map(|()| read_and_drop(recycler.insert(Probe::new())));
            let mut taken: Vec<_> = recycler.take().into_iter().collect();
            readers.into_iter().for_each(|reader| reader.join().unwrap());
            taken.extend(std::iter::from_fn(|| recycler.take()));
            assert_eq!(taken.len(), 2);
            assert_ne!(taken[0].as_ptr(), taken[1].as_ptr());
        });
    }

    #[test]
    fn values_are_freed_whether_they_come_back_before_or_after_their_recycler_goes() {
        loom::model(|| {
            let recycler = Recycler::new();
            let stack = recycler.stack.clone();
            let readers = [(); 2].map(|()| read_and_drop(recycler.insert(Probe::new())));
            drop(recycler);
            readers.into_iter().for_each(|reader| reader.join().unwrap());
            assert_eq!(Arc::strong_count(&stack), 1);
        });
    }
}
