//! The last command of each lane that used a buffer or an image.
//!
//! A program may release either while commands still use it. Knowing which those are, the release need not
//! outlast the context's other work, which may never end.

use event_pool::{Event, Timeline};
use queue::Fence;
use smallvec::SmallVec;
use spin::mutex::SpinMutex;
use spin::relax::Yield;

/// An object that more lanes have used is taken to be used by all work.
const MAX_LANES: usize = 32;

/// The id of a timeline, and a point on it.
type Points = SmallVec<[(u64, u64); 4]>;

/// None once there has been a use that no event stands for. The lock is taken for each argument of a launch and
/// held only to change memory, so it is a spin lock.
pub struct LastUses(SpinMutex<Option<Points>, Yield>);

impl Default for LastUses {
    fn default() -> Self {
        Self(SpinMutex::new(Some(Points::new())))
    }
}

/// Where a command stands, if its event tells.
#[derive(Clone, Copy)]
pub struct Position(Option<(u64, u64)>);

impl Position {
    pub const UNKNOWN: Self = Self(None);

    #[inline]
    pub fn of(event: Option<&Event>) -> Self {
        let position = event.and_then(|event| Some((event.timeline()?.id, event.point())));
        Self(position.filter(|&(_, point)| point != Timeline::UNASSIGNED))
    }
}

impl LastUses {
    #[inline]
    pub fn note(&self, Position(position): Position) {
        let mut uses = self.0.lock();
        match (uses.as_mut().and_then(|points| points.first_mut()), position) {
            (Some(first), Some((id, point))) if first.0 == id => first.1 = first.1.max(point),
            _ => note_elsewhere(&mut uses, position),
        }
    }

    /// The part of `all_work` that may use the object.
    pub fn among(&self, all_work: Fence) -> Fence {
        let points = self.0.lock().clone();
        match points {
            Some(points) => all_work.narrowed_to(&points),
            None => all_work,
        }
    }
}

/// Puts the lane first, since the next use is likely to be there too.
#[inline(never)]
fn note_elsewhere(uses: &mut Option<Points>, position: Option<(u64, u64)>) {
    let Some((points, (id, point))) = uses.as_mut().zip(position).filter(|it| it.0.len() < MAX_LANES) else {
        *uses = None;
        return;
    };
    let index = points.iter().position(|&(other, _)| other == id).unwrap_or_else(|| {
        points.push((id, point));
        points.len() - 1
    });
    points[index].1 = points[index].1.max(point);
    points.swap(0, index);
}
