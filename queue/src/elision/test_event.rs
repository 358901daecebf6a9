//! An event that needs no device.

use std::rc::Rc;

use super::Dependency;

/// The lane whose decisions are tested.
pub const OWN: u64 = 1;
pub const OTHER: u64 = 2;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TestEvent {
    lane: Option<u64>,
    point: u64,
    complete: bool,
    lacks_flush: bool,
    references: Rc<()>,
}

pub fn pending(lane: u64, point: u64) -> TestEvent {
    TestEvent { lane: Some(lane), point, ..foreign() }
}

pub fn complete(lane: u64, point: u64) -> TestEvent {
    TestEvent { complete: true, ..pending(lane, point) }
}

pub fn unflushed(lane: u64, point: u64) -> TestEvent {
    TestEvent { lacks_flush: true, ..complete(lane, point) }
}

pub fn foreign() -> TestEvent {
    TestEvent::default()
}

impl Dependency for TestEvent {
    fn lane(&self) -> Option<u64> {
        self.lane
    }

    fn point(&self) -> u64 {
        self.point
    }

    fn is_known_complete(&self) -> bool {
        self.complete
    }

    fn lacks_flush(&self) -> bool {
        self.lacks_flush
    }

    fn is_observable(&self) -> bool {
        Rc::strong_count(&self.references) > 1
    }
}
