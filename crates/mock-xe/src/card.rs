//! The card's whole state, and the thread that runs its engines.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use crate::engine::{Engine, Reached};
use crate::memory::{AddressSpace, Objects};

/// Commands that one engine runs before the others, and the driver's threads, get a turn.
const TURN: usize = 256;
/// The driver also submits by writing to memory that an engine polls, so there is nothing to sleep on.
/// The pause grows while nothing moves, to leave the cores to the tests.
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

static HELD: AtomicBool = AtomicBool::new(false);

static RUNNER: OnceLock<Thread> = OnceLock::new();

static CARD: LazyLock<Mutex<Card>> = LazyLock::new(|| {
    RUNNER.get_or_init(|| thread::spawn(run).thread().clone());
    Mutex::default()
});

#[derive(Default)]
pub struct Card {
    pub objects: Objects,
    /// The driver makes one address space for its one tile.
    pub memory: AddressSpace,
    /// One for each of the driver's exec queues.
    pub engines: BTreeMap<u32, Engine>,
    pub reached: Reached,
    /// How long a kernel takes. Once this is set the engines never sleep, so that their latency can be timed.
    pub kernel_time: Option<Duration>,
    last_id: u32,
}

impl Card {
    pub fn lock() -> MutexGuard<'static, Self> {
        CARD.lock().expect("a panic in the mock ends the process")
    }

    pub fn hold(held: bool) {
        HELD.store(held, SeqCst);
        // Waits out a turn that began before the store.
        drop(Self::lock());
        if let Some(runner) = RUNNER.get().filter(|_| !held) {
            runner.unpark();
        }
    }

    /// Runs the engines on this thread, held or not, until all have to wait. Says whether any moved.
    pub fn catch_up(&mut self) -> bool {
        std::iter::from_fn(|| self.advance(|| false).then_some(())).count() > 0
    }

    /// Lets a thread that polls the card leave its core to others, for `pause` if nothing is being timed.
    pub fn rest(pause: Duration) {
        thread::yield_now();
        if Self::lock().kernel_time.is_none() {
            thread::sleep(pause);
        }
    }

    /// A name for a new object, address space or queue.
    pub fn new_id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    /// Gives each engine a turn, and says whether any moved.
    fn advance(&mut self, is_held: impl Fn() -> bool) -> bool {
        let (kernel_time, mut moved) = (self.kernel_time.unwrap_or_default(), false);
        for engine in self.engines.values_mut() {
            for _ in 0..TURN {
                if is_held() || !engine.step(&self.memory, kernel_time, &mut self.reached) {
                    break;
                }
                moved = true;
            }
        }
        moved
    }
}

fn run() {
    let mut pause = SHORTEST_PAUSE;
    loop {
        if HELD.load(SeqCst) {
            thread::park();
        } else if Card::lock().advance(|| HELD.load(SeqCst)) {
            pause = SHORTEST_PAUSE;
        } else {
            Card::rest(pause);
            pause = (pause + SHORTEST_PAUSE).min(LONGEST_PAUSE);
        }
    }
}
