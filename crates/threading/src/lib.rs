//! The adapter's locks and threads.
//!
//! Each lock names a [`rank`] in its type, and a thread takes locks in the order of that table. A debug build
//! panics at the first lock that is taken out of order, whether or not it would have deadlocked this time. In a
//! release build the locks are `parking_lot`'s and nothing more.
//!
//! ```
//! use threading::{Mutex, rank};
//!
//! static SCHEDULE: Mutex<u32, rank::Schedule> = Mutex::new(1);
//! static LANE: Mutex<u32, rank::Lane> = Mutex::new(2);
//!
//! let worker = threading::spawn("zeal-example", || {
//!     let schedule = SCHEDULE.lock();
//!     *LANE.lock() += *schedule;
//! });
//! worker.unwrap().join().unwrap();
//! assert_eq!(*LANE.lock(), 3);
//! ```

mod held;
mod mutex;
mod placement;
pub mod rank;
mod rwlock;
mod thread;

pub use mutex::{Condvar, Mutex, MutexGuard};
pub use placement::caller_is_real_time;
pub use rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use thread::{SpawnError, spawn, spawn_with};
