//! The work that was in flight at one moment.

use std::sync::Arc;

use event_pool::{Sender, WaitMode};
use level_zero::Result;
use smallvec::SmallVec;

use crate::lane::Lane;

/// The last point of every lane that was busy.
#[derive(Clone, Default)]
pub struct Fence(SmallVec<[(Arc<Lane>, u64); 4]>);

impl Fence {
    #[inline]
    pub(crate) fn of<'a>(lanes: impl IntoIterator<Item = &'a Arc<Lane>>) -> Self {
        let mut fence = Self::default();
        for lane in lanes {
            if let Some(point) = lane.busy_point() {
                fence.0.push((lane.clone(), point));
            }
        }
        fence
    }

    pub(crate) fn at(points: impl IntoIterator<Item = (Arc<Lane>, u64)>) -> Self {
        Self(points.into_iter().collect())
    }

    /// Whether nothing was in flight.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn pending(&self) -> impl Iterator<Item = &(Arc<Lane>, u64)> {
        self.0.iter().filter(|(lane, point)| !lane.timeline.is_known_complete(*point))
    }

    /// Makes no driver call.
    #[inline]
    pub fn is_known_passed(&self) -> bool {
        self.pending().next().is_none()
    }

    /// Never blocks, and sends no batch early. Repeated polls notice soon that the fence has passed,
    /// however busy its lanes stay.
    pub fn poll(&self) -> Result<bool> {
        self.pending().try_fold(true, |passed, (lane, point)| Ok(lane.poll(*point)? && passed))
    }

    /// Has the lanes send what they hold back, without which the fence cannot pass.
    pub(crate) fn send(&self) -> Result<()> {
        self.pending()
            .filter(|(lane, point)| !lane.timeline.is_sent(*point))
            .try_for_each(|(lane, _)| lane.send())
    }

    /// May also wait for work that was submitted to the same lanes since.
    pub fn wait(&self) -> Result<()> {
        for (lane, point) in self.pending() {
            if !lane.poll(*point)?
                && let Some(marker) = lane.mark_unless_complete(*point)?
            {
                // Asking the native event leaves any failure that is kept for the queue's next wait in place.
                lane.timeline.watch(WaitMode::Spin.wait(&marker))?;
                lane.timeline.note_complete(marker.point());
            }
        }
        Ok(())
    }
}
