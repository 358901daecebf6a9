//! The card's whole state, and the thread that runs its engines.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::thread;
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

static CARD: LazyLock<Mutex<Card>> = LazyLock::new(|| {
    thread::spawn(run);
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
    }

    /// A name for a new object, address space or queue.
    pub fn new_id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    /// Gives each engine a turn, and says whether any moved.
    fn advance(&mut self) -> bool {
        let mut moved = false;
        for engine in self.engines.values_mut() {
            for _ in 0..TURN {
                if HELD.load(SeqCst) || !engine.step(&self.memory, &mut self.reached) {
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
        if !HELD.load(SeqCst) && Card::lock().advance() {
            pause = SHORTEST_PAUSE;
        } else {
            thread::sleep(pause);
            pause = (pause + SHORTEST_PAUSE).min(LONGEST_PAUSE);
        }
    }
}
