//! The last command of each lane that used a buffer or an image.
//!
//! A program may release either while commands still use it. Knowing which those are, the release need not
//! outlast the context's other work, which may never end.

use event_pool::{Event, Timeline};
use queue::Fence;
use spin::mutex::SpinMutex;
use spin::relax::Yield;

/// An object that more lanes have used is taken to be used by all work.
const MAX_LANES: usize = 32;

/// The id of a timeline, and a command's point on it.
#[derive(Clone, Copy, Default)]
pub struct Position(u64, u64);

impl Position {
    /// For a use that no event stands for. No timeline has this id.
    pub const UNKNOWN: Self = Self(u64::MAX, 0);

    #[inline]
    pub fn of(event: Option<&Event>) -> Self {
        let position = event.and_then(|event| Some(Self(event.timeline()?.id, event.point())));
        position.filter(|&Self(_, point)| point != Timeline::UNASSIGNED).unwrap_or(Self::UNKNOWN)
    }
}

#[derive(Default)]
struct Positions {
    /// The next use is likely to be on this lane too.
    latest: Position,
    others: Vec<Position>,
}

/// The lock is taken for each argument of a launch and held only to change memory, so it is a spin lock.
#[derive(Default)]
pub struct LastUses(SpinMutex<Positions, Yield>);

impl LastUses {
    #[inline(always)]
    pub fn note(&self, Position(id, point): Position) {
        let mut positions = self.0.lock();
        if positions.latest.0 != id {
            positions.turn_to(id);
        }
        positions.latest.1 = positions.latest.1.max(point);
    }

    /// The part of `all_work` that may use the object.
    pub fn among(&self, all_work: Fence) -> Fence {
        let points: Vec<_> = {
            let Positions { latest, others } = &*self.0.lock();
            others.iter().chain([latest]).map(|&Position(id, point)| (id, point)).collect()
        };
        if points.iter().any(|&(id, _)| id == Position::UNKNOWN.0) {
            all_work
        } else {
            all_work.narrowed_to(&points)
        }
    }
}

impl Positions {
    /// Makes that timeline's position the latest.
    #[cold]
    #[inline(never)]
    fn turn_to(&mut self, id: u64) {
        if let Some(known) = self.others.iter_mut().find(|position| position.0 == id) {
            return std::mem::swap(known, &mut self.latest);
        }
        let earlier = std::mem::replace(&mut self.latest, Position(id, 0));
        if self.others.len() == MAX_LANES {
            self.others = vec![Position::UNKNOWN];
        } else if earlier.1 > 0 || earlier.0 == Position::UNKNOWN.0 {
            self.others.push(earlier);
        }
    }
}
