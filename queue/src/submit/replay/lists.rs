//! The regular lists in which segments are recorded.
//!
//! A list that is in flight must not be submitted, reset or destroyed: the driver would silently lose its work. So a
//! segment has several copies, and uses the one that was submitted longest ago if that has finished.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use event_pool::{Event, Provider, Timeline};
use level_zero::sys::ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
use level_zero::{Command, Error, List, MutableLaunch, Sync};

use super::pattern::Pattern;
use super::rules::Reason;
use super::spares::{IN_ORDER, SpareLists};

/// A host that is further ahead of the device than this gains nothing from cheaper launches.
const MAX_COPIES: usize = 8;
/// Intel's driver gives each list a command buffer of 1 MiB. A small language model's token needs about 30 lists.
const MAX_LISTS_OF_A_LANE: usize = 128;
const MAX_LISTS: usize = 256;
/// A segment of this many commands saves more than the spare lists cost.
const LONG_SEGMENT: usize = 32;

const NOT_SHARED: &str = "a list is shared only while it is being submitted";

static LISTS: AtomicUsize = AtomicUsize::new(0);

pub(super) struct RecordedList {
    pub list: Arc<List>,
    /// The generation of the memory map in which it was recorded, or `None` if it holds nothing usable.
    generation: Option<u64>,
    /// Whether it has to be reset before it is recorded.
    was_used: bool,
    /// The launches that vary, in order.
    patchable: Vec<MutableLaunch>,
    /// The event of its last submission, unless it has had none.
    pub done: Option<Event>,
    /// Counts the lists of its lane.
    _lane: Arc<()>,
}

impl RecordedList {
    /// Makes this idle list hold `commands`, each of which comes with whether it varies. `generation` is the current one
    /// of the locked memory map. A recording from before the generation `since` names an allocation that is gone.
    pub fn prepare<'a>(
        &mut self,
        commands: impl Iterator<Item = (&'a Pattern, bool)>,
        since: u64,
        generation: u64,
    ) -> level_zero::Result<()> {
        // A list that is patched has also named whatever its earlier launches did.
        let since = if self.patchable.is_empty() { since } else { generation };
        let recorded = self.generation.take().filter(|&recorded| recorded >= since);
        match recorded {
            None => self.record(commands)?,
            Some(_) if !self.patchable.is_empty() => self.patch(commands)?,
            Some(_) => {}
        }
        self.generation = recorded.or(Some(generation));
        Ok(())
    }

    #[cold]
    fn record<'a>(&mut self, commands: impl Iterator<Item = (&'a Pattern, bool)>) -> level_zero::Result<()> {
        let list = Arc::get_mut(&mut self.list).expect(NOT_SHARED);
        self.patchable.clear();
        if std::mem::replace(&mut self.was_used, true) {
            list.reset()?;
        }
        for (pattern, varies) in commands {
            pattern.try_lend(|command| match command {
                Command::Launch(launch) if varies => {
                    let recorded =
                        list.append_mutable(launch, std::slice::from_ref(launch.kernel), Sync::default())?;
                    let refusal =
                        Error::new(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, &"recording a launch to patch");
                    self.patchable.push(recorded.ok_or(refusal)?);
                    Ok(())
                }
                _ => list.append(command, Sync::default()),
            })?;
        }
        list.close()
    }

    #[inline(never)]
    fn patch<'a>(&mut self, commands: impl Iterator<Item = (&'a Pattern, bool)>) -> level_zero::Result<()> {
        let list = Arc::get_mut(&mut self.list).expect(NOT_SHARED);
        for ((pattern, _), recorded) in commands.filter(|&(_, varies)| varies).zip(&mut self.patchable) {
            pattern.try_lend(|command| match command {
                Command::Launch(launch) => list.mutate(recorded, launch, true),
                Command::Operation(_) => unreachable!("only launches vary"),
            })?;
        }
        list.close()
    }

    fn is_idle(&self) -> level_zero::Result<bool> {
        let Some(done) = self.done.as_ref().filter(|done| !done.is_known_complete()) else { return Ok(true) };
        let is_idle = done.native().is_signalled()?;
        done.timeline().filter(|_| is_idle).inspect(|timeline| timeline.note_complete(done.point()));
        Ok(is_idle)
    }
}

impl Drop for RecordedList {
    fn drop(&mut self) {
        LISTS.fetch_sub(1, Relaxed);
    }
}

/// The copies of one segment, in the order of their last submissions.
#[derive(Default)]
pub(super) struct Recording(pub VecDeque<RecordedList>);

/// Makes a lane's lists, and destroys them once they are idle.
pub(super) struct Lists {
    spares: Arc<SpareLists>,
    /// Whether this lane has taken a spare since it last made more.
    took_spare: bool,
    retired: Vec<RecordedList>,
    count: Arc<()>,
    timeline: Arc<Timeline>,
    provider: Arc<Provider>,
}

impl Lists {
    pub fn new(timeline: &Arc<Timeline>, provider: &Arc<Provider>, spares: &Arc<SpareLists>) -> Self {
        spares.fill(&provider.context, timeline.device);
        let (timeline, provider) = (timeline.clone(), provider.clone());
        Self {
            spares: spares.clone(),
            took_spare: false,
            retired: Vec::new(),
            count: Arc::default(),
            timeline,
            provider,
        }
    }

    #[inline]
    pub fn note_replayed(&mut self, commands: usize) {
        if commands >= LONG_SEGMENT && std::mem::take(&mut self.took_spare) {
            self.spares.fill(&self.provider.context, self.timeline.device);
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        Arc::strong_count(&self.count) > MAX_LISTS_OF_A_LANE || LISTS.load(Relaxed) >= MAX_LISTS
    }

    /// Takes an idle copy out of `recording`, or makes an empty one.
    pub fn take_idle(&mut self, recording: &mut Recording, patchable: bool) -> Result<RecordedList, Reason> {
        if recording.0.front().map_or(Ok(false), RecordedList::is_idle).map_err(|_| Reason::Failure)? {
            return recording.0.pop_front().ok_or(Reason::Failure);
        }
        if recording.0.len() >= MAX_COPIES {
            return Err(Reason::Behind);
        }
        self.make(patchable)
    }

    #[cold]
    fn make(&mut self, patchable: bool) -> Result<RecordedList, Reason> {
        self.destroy_idle();
        if self.is_full() {
            return Err(Reason::Full);
        }
        let (context, device) = (&self.provider.context, self.timeline.device);
        self.took_spare |= !patchable;
        let list = if patchable {
            List::mutable(context, device, IN_ORDER)
        } else {
            self.spares.take_or_make(context, device)
        };
        let list = Arc::new(list.map_err(|_| Reason::Failure)?);
        LISTS.fetch_add(1, Relaxed);
        Ok(RecordedList {
            list,
            generation: None,
            was_used: false,
            patchable: Vec::new(),
            done: None,
            _lane: self.count.clone(),
        })
    }

    pub fn retire(&mut self, recordings: impl Iterator<Item = Recording>) {
        self.retired.extend(recordings.flat_map(|recording| recording.0));
        self.destroy_idle();
    }

    #[inline]
    pub fn destroy_idle(&mut self) {
        if !self.retired.is_empty() {
            self.retired.retain(|list| list.is_idle() != Ok(true));
        }
    }
}
