//! What the scheduler knows of a command.

use std::any::Any;

use super::cell::Point;

/// How a command is ordered against the others of its stream.
#[derive(Clone, Copy)]
pub struct Order {
    pub after_earlier: bool,
    pub before_later: bool,
}

impl Order {
    pub const FREE: Self = Self { after_earlier: false, before_later: false };
    pub const AFTER: Self = Self { after_earlier: true, before_later: false };
    pub const BEFORE: Self = Self { after_earlier: false, before_later: true };
    pub const STRICT: Self = Self { after_earlier: true, before_later: true };
}

pub trait Task: Any + Send + Sync {
    fn order(&self) -> Order;
    fn waits(&self) -> &[Point];
    /// Raised when it has finished.
    fn marks(&self) -> &[Point];
    /// Called when it is submitted, in the order of submission.
    fn acquire(&self);
    /// Called when it has finished, or is dropped with its device.
    fn release(&self);
    /// Whether it does more than wait and signal.
    fn is_work(&self) -> bool;
    /// Whether executing it takes no time and cannot block.
    fn is_trivial(&self) -> bool;
    fn execute(&self);
}
