//! The work that was in flight at one moment.

use std::sync::Arc;
use std::time::{Duration, Instant};

use event_pool::{Sender, WaitMode};
use level_zero::Result;
use smallvec::SmallVec;

use super::parked::ParkedPoints;
use crate::lane::Lane;

/// The last point of every lane that was busy.
#[derive(Clone, Default)]
pub struct Fence {
    active: SmallVec<[(Arc<Lane>, u64); 4]>,
    /// The context's parked points, and how many of them count.
    parked: Option<(Arc<ParkedPoints>, u64)>,
}

impl Fence {
    #[inline]
    pub(crate) fn of<'a>(lanes: impl IntoIterator<Item = &'a Arc<Lane>>) -> Self {
        let mut fence = Self::default();
        for lane in lanes {
            if let Some(point) = lane.busy_point() {
                fence.active.push((lane.clone(), point));
            }
        }
        fence
    }

    pub(super) fn at(points: impl IntoIterator<Item = (Arc<Lane>, u64)>) -> Self {
        Self { active: points.into_iter().collect(), parked: None }
    }

    /// Also covers the points that are parked now, and says whether there are any.
    pub(super) fn add_parked(&mut self, parked: &Arc<ParkedPoints>) -> bool {
        self.parked = parked.end().map(|end| (parked.clone(), end));
        self.parked.is_some()
    }

    /// The part of this fence that ends at `points`, each the id of a timeline and a point on it.
    pub fn narrowed_to(&self, points: &[(u64, u64)]) -> Self {
        let lane_of = |id| {
            let active = self.active.iter().find(|(lane, _)| lane.timeline.id == id);
            active.map(|(lane, _)| lane.clone()).or_else(|| self.parked.as_ref()?.0.find(id))
        };
        let busy = points.iter().filter_map(|&(id, point)| Some((lane_of(id)?, point)));
        Self::at(busy.filter(|(lane, point)| !lane.timeline.is_known_complete(*point)))
    }

    /// Whether nothing was in flight.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.active.is_empty() && self.parked.is_none()
    }

    fn pending(&self) -> impl Iterator<Item = &(Arc<Lane>, u64)> {
        self.active.iter().filter(|(lane, point)| !lane.timeline.is_known_complete(*point))
    }

    fn first_parked(&self) -> Option<(Arc<Lane>, u64)> {
        self.parked.as_ref().and_then(|(parked, end)| parked.first_pending(*end))
    }

    /// Each lane with a point to wait for. It ends only if the caller sees each point complete before it takes the next.
    fn outstanding(&self) -> impl Iterator<Item = (Arc<Lane>, u64)> {
        self.pending().cloned().chain(std::iter::from_fn(|| self.first_parked()))
    }

    /// Makes no driver call.
    #[inline]
    pub fn is_known_passed(&self) -> bool {
        self.pending().next().is_none() && self.first_parked().is_none()
    }

    /// Never blocks, and sends no batch early. Repeated polls notice soon that the fence has passed, however busy its
    /// lanes stay.
    pub fn poll(&self) -> Result<bool> {
        let passed = self
            .pending()
            .try_fold(true, |passed, (lane, point)| lane.poll(*point).map(|it| it && passed))?;
        while let Some((lane, point)) = self.first_parked() {
            if !lane.poll(point)? {
                return Ok(false);
            }
        }
        Ok(passed)
    }

    /// Has the lanes send what they hold back, without which the fence cannot pass. A parked lane has done so.
    pub(super) fn send(&self) -> Result<()> {
        self.pending()
            .filter(|(lane, point)| !lane.timeline.is_sent(*point))
            .try_for_each(|(lane, _)| lane.send())
    }

    /// May also wait for work that was submitted to the same lanes since.
    pub fn wait(&self) -> Result<()> {
        for (lane, point) in self.outstanding() {
            if !lane.poll(point)?
                && let Some(marker) = lane.mark_unless_complete(point)?
            {
                // Asking the native event leaves any failure that is kept for the queue's next wait in place.
                lane.timeline.watch(WaitMode::Configured.wait(&marker))?;
                lane.timeline.note_complete(marker.point());
            }
        }
        Ok(())
    }

    /// Waits until the fence has passed, or for `limit` if that is sooner.
    pub fn wait_at_most(&self, limit: Duration) -> Result<()> {
        self.send()?;
        let start = Instant::now();
        let has_time = || start.elapsed() < limit;
        self.outstanding().take_while(|_| has_time()).try_for_each(|(lane, point)| {
            WaitMode::Configured.wait_until(&lane.timeline, point, |_| Ok(lane.poll(point)? || !has_time()))
        })
    }
}
