//! When an engine's kernels and stalls start and end. All times are nanoseconds of the host's clock.
//!
//! An engine keeps its own time, which is never ahead of the host's. A command that was already queued starts at
//! the moment when the work that it waited for ended, however late the mock's thread gets to it. So a slow or
//! sleeping thread delays each result a little, but the delays do not add up.

/// How many kernels an engine runs at once, if nothing parts them.
const SLOTS: usize = 4;

/// How long things take.
#[derive(Clone, Copy, Default)]
pub struct Timing {
    pub kernel: u64,
    /// Added to a kernel's time for each of its work-groups.
    pub group: u64,
    pub stall: u64,
}

impl Timing {
    pub fn from_environment() -> Self {
        let read = |name| {
            let microseconds = setting::read(name, |text| setting::number(text, 0.0f64..));
            (microseconds.unwrap_or(0.0) * 1000.0).round() as u64
        };
        Self {
            kernel: read("MOCK_XE_KERNEL_US"),
            group: read("MOCK_XE_GROUP_US"),
            stall: read("MOCK_XE_STALL_US"),
        }
    }

    pub fn of_kernel(self, groups: [u32; 3]) -> u64 {
        let for_groups = groups.into_iter().fold(self.group, |time, count| time.saturating_mul(count.into()));
        self.kernel.saturating_add(for_groups)
    }
}

/// What a command needs before it can run. None runs during a stall.
#[derive(Clone, Copy)]
pub enum Need {
    Nothing,
    /// Room for one more kernel.
    Slot,
    NoKernel,
}

/// A kernel or a stall.
pub struct Activity<T> {
    pub start: u64,
    pub end: u64,
    /// What the engine does at the end.
    pub result: Option<T>,
}

pub struct Timeline<T> {
    time: u64,
    /// The one that ends first is last.
    running: Vec<Activity<T>>,
    is_stalled: bool,
    /// Whether the engine waits for the host or another engine, and so falls behind the host's clock.
    is_waiting: bool,
}

impl<T> Default for Timeline<T> {
    fn default() -> Self {
        Self { time: 0, running: Vec::new(), is_stalled: false, is_waiting: true }
    }
}

impl<T> Timeline<T> {
    pub fn has(&self, need: Need) -> bool {
        !self.is_stalled
            && match need {
                Need::Nothing => true,
                Need::Slot => self.running.len() < SLOTS,
                Need::NoKernel => self.running.is_empty(),
            }
    }

    pub fn next_end(&self) -> Option<u64> {
        self.running.last().map(|activity| activity.end)
    }

    pub fn pause(&mut self) {
        self.is_waiting = true;
    }

    /// Called before each command that runs. If the engine was waiting, something outside has just released it.
    pub fn resume(&mut self, now: impl FnOnce() -> u64) {
        if std::mem::take(&mut self.is_waiting) {
            self.skip_to(now());
        }
    }

    pub fn skip_to(&mut self, time: u64) {
        self.time = self.time.max(time);
    }

    pub fn start_kernel(&mut self, duration: u64, result: Option<T>) {
        let end = self.time.saturating_add(duration);
        let place = self.running.partition_point(|other| other.end > end);
        self.running.insert(place, Activity { start: self.time, end, result });
    }

    pub fn start_stall(&mut self, duration: u64, result: Option<T>) {
        self.start_kernel(duration, result);
        self.is_stalled = true;
    }

    /// Takes an activity that is over by the engine's own time.
    pub fn take_due(&mut self) -> Option<Activity<T>> {
        let ended = self.running.pop_if(|activity| activity.end <= self.time)?;
        self.is_stalled = false;
        Some(ended)
    }

    /// Called when the next command cannot run. Takes the first activity that is over by the host's clock.
    pub fn wait(&mut self, now: impl FnOnce() -> u64) -> Option<Activity<T>> {
        let end = self.next_end().filter(|&end| end <= now());
        self.is_waiting = end.is_none();
        self.skip_to(end?);
        self.take_due()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn started_at(time: u64) -> Timeline<()> {
        let mut timeline = Timeline::default();
        timeline.resume(|| time);
        timeline
    }

    fn end_by(timeline: &mut Timeline<()>, now: u64) -> Option<u64> {
        timeline.wait(|| now).map(|activity| activity.end)
    }

    #[test]
    fn a_queued_kernel_follows_without_a_gap_however_late_the_thread_is() {
        let mut timeline = started_at(100);
        timeline.start_kernel(10, None);
        assert_eq!([109, 150].map(|now| end_by(&mut timeline, now)), [None, Some(110)]);
        timeline.resume(|| 150);
        timeline.start_kernel(10, None);
        assert_eq!(timeline.next_end(), Some(120));
    }

    #[test]
    fn a_kernel_that_the_host_releases_starts_only_then() {
        let mut timeline = started_at(100);
        assert_eq!(end_by(&mut timeline, 120), None);
        timeline.resume(|| 500);
        timeline.start_kernel(10, None);
        assert_eq!(timeline.next_end(), Some(510));
    }

    #[test]
    fn four_kernels_overlap_and_the_shortest_ends_first() {
        let mut timeline = started_at(0);
        for duration in [30, 10, 40, 20] {
            assert!(timeline.has(Need::Slot));
            timeline.start_kernel(duration, None);
        }
        assert!(!timeline.has(Need::Slot) && timeline.has(Need::Nothing));
        assert_eq!([35; 4].map(|now| end_by(&mut timeline, now)), [Some(10), Some(20), Some(30), None]);
    }

    #[test]
    fn nothing_runs_during_a_stall() {
        let mut timeline = started_at(0);
        timeline.start_stall(2, None);
        assert!(end_by(&mut timeline, 1).is_none() && !timeline.has(Need::Nothing));
        assert!(end_by(&mut timeline, 2).is_some() && timeline.has(Need::NoKernel));
    }
}
