//! The ranks that the current thread holds. A release build keeps no record.

#[cfg(debug_assertions)]
pub(crate) use checked::Held;
#[cfg(not(debug_assertions))]
pub(crate) use unchecked::Held;

#[cfg(not(debug_assertions))]
mod unchecked {
    pub struct Held;

    impl Held {
        #[inline(always)]
        pub fn before_waiting<R>(_address: usize) -> Self {
            Self
        }

        #[inline(always)]
        pub fn without_waiting<R>(_address: usize) -> Self {
            Self
        }

        #[inline(always)]
        pub fn released<U>(&mut self, work: impl FnOnce() -> U) -> U {
            work()
        }
    }
}

#[cfg(debug_assertions)]
mod checked {
    use std::cell::Cell;

    use crate::rank::{NAMES, Rank};

    /// More locks than a thread ever holds at once.
    const CAPACITY: usize = 64;

    /// Entries compare in the order in which their locks may be taken.
    #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
    struct Entry {
        rank: usize,
        address: usize,
    }

    // Neither has a destructor, so both can be used while the thread or the process exits.
    thread_local! {
        static ENTRIES: [Cell<Entry>; CAPACITY] =
            const { [const { Cell::new(Entry { rank: 0, address: 0 }) }; CAPACITY] };
        static COUNT: Cell<usize> = const { Cell::new(0) };
    }

    /// Records that the thread holds a lock, until it is dropped.
    pub struct Held {
        entry: Entry,
        by_address: bool,
    }

    impl Held {
        /// Panics unless the thread may wait for the lock at `address`.
        #[track_caller]
        pub fn before_waiting<R: Rank>(address: usize) -> Self {
            check(Entry { rank: R::INDEX, address }, R::BY_ADDRESS);
            Self::without_waiting::<R>(address)
        }

        pub fn without_waiting<R: Rank>(address: usize) -> Self {
            let entry = Entry { rank: R::INDEX, address };
            add(entry);
            Self { entry, by_address: R::BY_ADDRESS }
        }

        /// Runs `work`, during which the lock is not held. The caller then waits for the lock again.
        #[track_caller]
        pub fn released<U>(&mut self, work: impl FnOnce() -> U) -> U {
            remove(self.entry);
            check(self.entry, self.by_address);
            let result = work();
            add(self.entry);
            result
        }
    }

    impl Drop for Held {
        fn drop(&mut self) {
            remove(self.entry);
        }
    }

    #[track_caller]
    fn check(wanted: Entry, by_address: bool) {
        let last = ENTRIES.with(|entries| entries[..COUNT.get()].iter().map(Cell::get).max());
        if let Some(last) = last {
            let in_order = if by_address { last < wanted } else { last.rank < wanted.rank };
            // A second panic would abort the process and hide the first.
            assert!(
                in_order || std::thread::panicking(),
                "lock order: a {} lock is taken while a {} lock is held",
                NAMES[wanted.rank],
                NAMES[last.rank]
            );
        }
    }

    fn add(entry: Entry) {
        ENTRIES.with(|entries| entries[COUNT.get()].set(entry));
        COUNT.set(COUNT.get() + 1);
    }

    fn remove(entry: Entry) {
        ENTRIES.with(|entries| {
            let held = &entries[..COUNT.get()];
            if let Some(found) = held.iter().rfind(|other| other.get() == entry) {
                found.set(held[held.len() - 1].get());
                COUNT.set(held.len() - 1);
            }
        });
    }
}
