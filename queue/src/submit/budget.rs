//! What holding has saved the host, and may therefore spend on making and recording lists.
//!
//! The figures are nanoseconds with Intel's driver, on a machine where a launch takes Intel's adapter 1,500. They decide
//! only how fast zeal learns. Nothing is spent before it has been saved, so learning never puts the host behind.

use rustc_hash::FxHashMap;

/// What a command saves beside Intel's adapter if it is appended directly, recorded for one use, or replayed.
const SAVED_DIRECT: u64 = 100;
const SAVED_RECORDED: u64 = 400;
const SAVED_REPLAYED: u64 = 800;

/// Making a list takes the driver's own instructions, and much longer in the kernel for the list's memory.
const LIST_IN_DRIVER: u64 = 10_000;
const LIST_IN_KERNEL: u64 = 120_000;
/// What recording a launch so that it can be patched costs, over recording it plainly.
const PATCHABLE_LAUNCH: u64 = 2_000;

/// With more, one step could spend what many have saved. A list that is dearer still takes all of this.
const MOST: u64 = 200_000;

#[derive(Clone, Copy)]
pub(super) struct Budget {
    saved: u64,
    list: u64,
    has_spent: bool,
}

impl Budget {
    /// `tolerance` is the delay that the user accepts. It pays for the kernel's part of making a list.
    fn new(tolerance: u64) -> Self {
        Self { saved: 0, list: LIST_IN_DRIVER + LIST_IN_KERNEL.saturating_sub(tolerance), has_spent: false }
    }

    pub fn full() -> Self {
        Self { saved: MOST, ..Self::new(u64::MAX) }
    }

    #[inline]
    pub fn note_direct(&mut self) {
        self.saved += SAVED_DIRECT;
    }

    pub fn note_recorded(&mut self, commands: usize) {
        self.saved += commands as u64 * SAVED_RECORDED;
    }

    pub fn note_replayed(&mut self, commands: usize) {
        self.saved += commands as u64 * SAVED_REPLAYED;
    }

    /// Whether there is a list to send held commands in, or the means to make one.
    #[inline]
    pub fn allows_holding(&self) -> bool {
        self.has_spent || self.saved >= self.list
    }

    /// Pays for recording `patchable` launches, and for a list if it `is_new`, if that much has been saved.
    pub fn try_spend(&mut self, patchable: usize, is_new: bool) -> bool {
        let cost = patchable as u64 * PATCHABLE_LAUNCH + u64::from(is_new) * self.list;
        let Some(rest) = self.saved.min(MOST).checked_sub(cost.min(MOST)) else { return false };
        (self.saved, self.has_spent) = (rest, true);
        true
    }
}

/// A list serves only one context, so each context saves for its own. A burst counts for that of its first command.
pub(super) struct Budgets {
    pub current: Budget,
    context: Option<usize>,
    others: FxHashMap<usize, Budget>,
    empty: Budget,
}

impl Budgets {
    pub fn new(tolerance: u64) -> Self {
        let empty = Budget::new(tolerance);
        Self { current: empty, context: None, others: FxHashMap::default(), empty }
    }

    #[inline]
    pub fn switch_to(&mut self, context: usize) {
        if self.context != Some(context) {
            self.others.extend(self.context.replace(context).map(|last| (last, self.current)));
            self.current = self.others.remove(&context).unwrap_or(self.empty);
        }
    }

    pub fn remove(&mut self, context: usize) {
        self.context.take_if(|current| *current == context);
        self.others.remove(&context);
    }
}

#[test]
fn each_context_keeps_its_own_savings() {
    let mut budgets = Budgets::new(0);
    let mut can_hold = |context, launches| {
        budgets.switch_to(context);
        (0..launches).for_each(|_| budgets.current.note_direct());
        budgets.current.allows_holding()
    };
    assert_eq!(
        [can_hold(1, 1000), can_hold(2, 1000), can_hold(1, 1000), can_hold(2, 0)],
        [false, false, true, false]
    );
}

#[test]
fn a_list_is_paid_for_before_it_is_made_unless_the_user_accepts_the_delay() {
    let commands_before_a_list = |tolerance| {
        let mut budget = Budget::new(tolerance);
        let is_too_little = |_: &u32| {
            budget.note_direct();
            !budget.try_spend(0, true)
        };
        (1..).take_while(is_too_little).count() + 1
    };
    assert_eq!([0, 60_000, 1_000_000].map(commands_before_a_list), [1300, 700, 100]);
}
