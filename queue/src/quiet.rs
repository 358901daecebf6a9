//! Keeping new work from the driver for a moment.
//!
//! Some driver calls, such as a free, may wait for all work that has been sent. Finding that there is none is not
//! enough, since another thread could send some before the driver looks, and that work may wait for the caller. So
//! each lane is first told to make a check before its next command, and the check waits for the call to return. A
//! launch pays nothing for this otherwise.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use threading::{Condvar, Mutex, rank};

/// Far longer than such a call takes. One that lasts longer is waiting for work on the program's own native lists, which
/// may in turn need the threads that are kept waiting here.
const LONGEST: Duration = Duration::from_secs(5);

/// How many [`Quiet`]s there are.
static COUNT: AtomicUsize = AtomicUsize::new(0);
/// When the last of them began.
static BEGAN: Mutex<Option<Instant>, rank::Leaf> = Mutex::new(None);
static ENDED: Condvar = Condvar::new();

/// While this lives, a lane's check waits.
pub struct Quiet(());

impl Quiet {
    pub(crate) fn begin() -> Self {
        let mut began = BEGAN.lock();
        COUNT.fetch_add(1, SeqCst);
        *began = Some(Instant::now());
        Self(())
    }

    /// A lane calls this in each check, once it is active.
    #[inline]
    pub(crate) fn wait_for_end() {
        if COUNT.load(SeqCst) > 0 {
            let mut began = BEGAN.lock();
            let left = began.map_or(Duration::ZERO, |began| LONGEST.saturating_sub(began.elapsed()));
            ENDED.wait_while_for(&mut began, |_| COUNT.load(SeqCst) > 0, left);
        }
    }
}

impl Drop for Quiet {
    fn drop(&mut self) {
        let _locked = BEGAN.lock();
        COUNT.fetch_sub(1, SeqCst);
        ENDED.notify_all();
    }
}
