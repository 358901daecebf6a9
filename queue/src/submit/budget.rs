//! What holding has saved the host, and may therefore spend on making and recording lists.
//!
//! The figures are instructions of Intel's driver and adapter, rounded to the safe side. They decide only how fast zeal
//! learns. Since nothing is spent before it has been saved, no program costs more than under Intel's adapter.

/// What a command saves beside Intel's adapter if it is appended directly, recorded for one use, or replayed.
const SAVED_DIRECT: u64 = 800;
const SAVED_RECORDED: u64 = 4_000;
const SAVED_REPLAYED: u64 = 8_000;

/// Making a list.
pub(super) const LIST: u64 = 80_000;
/// What recording a launch so that it can be patched costs, over recording it plainly.
pub(super) const PATCHABLE_LAUNCH: u64 = 20_000;

/// With more, one step could spend what many have saved. A list that is dearer still takes all of this.
const MOST: u64 = 2_000_000;

#[derive(Default)]
pub(super) struct Budget {
    saved: u64,
    has_spent: bool,
}

impl Budget {
    pub fn full() -> Self {
        Self { saved: MOST, has_spent: false }
    }

    #[inline]
    pub fn note_direct(&mut self) {
        self.earn(SAVED_DIRECT);
    }

    pub fn note_recorded(&mut self, commands: usize) {
        self.earn(commands as u64 * SAVED_RECORDED);
    }

    pub fn note_replayed(&mut self, commands: usize) {
        self.earn(commands as u64 * SAVED_REPLAYED);
    }

    #[inline]
    fn earn(&mut self, amount: u64) {
        self.saved = MOST.min(self.saved + amount);
    }

    /// Whether there is a list to send held commands in, or the means to make one.
    #[inline]
    pub fn allows_holding(&self) -> bool {
        self.has_spent || self.saved >= LIST
    }

    /// Spends `cost` if that much has been saved.
    pub fn try_spend(&mut self, cost: u64) -> bool {
        let Some(rest) = self.saved.checked_sub(cost.min(MOST)) else { return false };
        (self.saved, self.has_spent) = (rest, true);
        true
    }
}
