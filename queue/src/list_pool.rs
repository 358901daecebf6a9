//! Regular lists that are submitted again and again.
//!
//! A list that is pending must not be submitted, patched, reset or destroyed: the driver rewrites its return jump, and
//! silently loses work. So a pool keeps each list with the event of its last submission, and gives one out for change
//! only when that event has been seen complete.

use std::collections::VecDeque;

use event_pool::Event;
use level_zero::Result;

/// One submission of a list.
#[derive(Clone)]
pub struct Submitted {
    /// Complete once the list has run.
    pub done: Event,
    /// The last point of that event's lane that has run by then.
    pub last_point: u64,
}

impl Submitted {
    /// It leaves a failure that belongs to the queue's next wait in place.
    #[inline]
    pub(crate) fn has_run(&self) -> Result<bool> {
        if self.done.is_known_complete() {
            return Ok(true);
        }
        let has_run = self.done.own_native().is_signalled()?;
        self.done.timeline().filter(|_| has_run).inspect(|timeline| timeline.note_complete(self.last_point));
        Ok(has_run)
    }
}

struct Pooled<T> {
    list: Box<T>,
    /// Its last submission, until that is seen complete.
    pending: Option<Submitted>,
}

/// Lists, or values that each own one, in the order of their last submissions.
pub struct ListPool<T>(VecDeque<Pooled<T>>);

impl<T> Default for ListPool<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> ListPool<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn get(&self, index: usize) -> &T {
        &self.0[index].list
    }

    /// Lets `note` change what the owner keeps beside each list. The lists themselves may be pending.
    pub fn note_each(&mut self, mut note: impl FnMut(usize, &mut T)) {
        self.0.iter_mut().enumerate().for_each(|(index, pooled)| note(index, &mut pooled.list));
    }

    /// Adds a list that has never been submitted, and gives its index.
    pub fn add(&mut self, list: T) -> usize {
        self.0.push_back(Pooled { list: Box::new(list), pending: None });
        self.0.len() - 1
    }

    /// The list, if it is idle, and otherwise the event to wait for.
    #[inline(always)]
    pub fn idle(&mut self, index: usize) -> Result<std::result::Result<&mut T, &Event>> {
        let Pooled { list, pending } = &mut self.0[index];
        if let Some(submitted) = pending
            && submitted.has_run()?
        {
            *pending = None;
        }
        Ok(pending.as_ref().map_or(Ok(list), |submitted| Err(&submitted.done)))
    }

    /// Notes that an idle list has been submitted, which makes it the last.
    #[inline]
    pub fn note_submitted(&mut self, index: usize, submitted: Submitted) {
        self.0[index].pending = Some(submitted);
        if index + 1 < self.0.len()
            && let Some(pooled) = self.0.remove(index)
        {
            self.0.push_back(pooled);
        }
    }

    /// Destroys a list that is idle.
    pub fn remove(&mut self, index: usize) {
        assert!(self.0[index].pending.is_none(), "only an idle list is destroyed");
        self.0.remove(index);
    }

    /// Takes out the lists that are `unwanted`. The caller keeps them until the work that was submitted has run.
    pub fn retire(&mut self, unwanted: impl Fn(&T) -> bool) -> Self {
        let (retired, kept) = self.0.drain(..).partition(|pooled| unwanted(&pooled.list));
        self.0 = kept;
        Self(retired)
    }
}
