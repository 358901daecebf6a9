//! The card's whole state, and the thread that runs its engines.

use std::collections::BTreeMap;
use std::os::unix::thread::JoinHandleExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::clock;
use crate::dispatch::DispatchLog;
use crate::engine::{Engine, Tile};
use crate::memory::Objects;
use crate::timeline::Timing;

/// Commands that one engine runs before the others, and the driver's threads, get a turn.
const TURN: usize = 256;
/// The driver also submits by writing to memory that an engine polls, so there is nothing to sleep on.
/// The pause grows while nothing moves, to leave the cores to the tests.
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

static HELD: AtomicBool = AtomicBool::new(false);

/// Whether the threads that poll the card never sleep, so that its latency can be timed.
pub static SPINS: AtomicBool = AtomicBool::new(false);

/// A copy of the count of kernels, which a program can watch without the lock.
pub static KERNELS_STARTED: AtomicU64 = AtomicU64::new(0);

static RUNNER: OnceLock<JoinHandle<()>> = OnceLock::new();

static CARD: LazyLock<Mutex<Card>> = LazyLock::new(|| {
    RUNNER.get_or_init(|| thread::Builder::new().name("mock-xe".into()).spawn(run).expect("a thread starts"));
    let tile = Tile {
        timing: Timing::from_environment(),
        carries_out_copies: setting::read("MOCK_XE_COPIES", setting::flag).unwrap_or(false),
        log: setting::variable("MOCK_XE_DISPATCHES").map(|path| DispatchLog::open(Path::new(&path))),
        ..Tile::default()
    };
    Mutex::new(Card { tile, ..Card::default() })
});

#[derive(Default)]
pub struct Card {
    pub objects: Objects,
    pub tile: Tile,
    /// One for each of the driver's exec queues.
    pub engines: BTreeMap<u32, Engine>,
    last_id: u32,
}

impl Card {
    pub fn lock() -> MutexGuard<'static, Self> {
        CARD.lock().expect("a panic in the mock ends the process")
    }

    pub fn hold(held: bool) {
        HELD.store(held, SeqCst);
        // The lock waits out a turn that began before the store.
        Self::lock().engines.values_mut().filter(|_| held).for_each(Engine::pause);
        if let Some(runner) = RUNNER.get().filter(|_| !held) {
            runner.thread().unpark();
        }
    }

    /// The thread that runs the engines.
    pub fn runner() -> libc::pthread_t {
        LazyLock::force(&CARD);
        RUNNER.get().expect("the card starts its thread").as_pthread_t()
    }

    /// Runs the engines on this thread, held or not, until all have to wait.
    pub fn catch_up(&mut self) {
        while self.advance(|| false) {}
    }

    /// The words that engines wait on, each with the value that its engine last saw there.
    pub fn awaited_words(&self) -> impl Iterator<Item = (&AtomicU32, u32)> {
        let awaited = self.engines.values().filter_map(|engine| engine.awaited);
        awaited.map(|(address, seen)| (self.tile.memory.dword(address), seen))
    }

    /// Lets a thread that polls the card leave its core to others, for `pause` unless the card spins.
    pub fn rest(pause: Duration) {
        thread::yield_now();
        if !SPINS.load(SeqCst) {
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
        let mut moved = false;
        for engine in self.engines.values_mut() {
            for _ in 0..TURN {
                if is_held() || !engine.step(&mut self.tile) {
                    break;
                }
                moved = true;
            }
        }
        if moved {
            KERNELS_STARTED.store(self.tile.reached.kernels, SeqCst);
        }
        moved
    }

    fn time_to_next_end(&self) -> Duration {
        let end = self.engines.values().filter_map(Engine::next_end).min();
        end.map_or(Duration::MAX, |end| Duration::from_nanos(end.saturating_sub(clock::nanoseconds())))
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
            let until_end = Card::lock().time_to_next_end();
            Card::rest(pause.min(until_end));
            pause = (pause + SHORTEST_PAUSE).min(LONGEST_PAUSE);
        }
    }
}
