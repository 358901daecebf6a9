//! The events of a late step, which must outlive the commands that use them.
//!
//! A queue runs a step once and drops it behind its work. A recording runs it at every replay, so the step
//! itself has to find out which of its earlier runs are over.

use std::sync::Arc;

use level_zero::{Context, Event, List, Result};

/// The events that one run has put on its list, in order.
#[derive(Default)]
pub struct Run {
    events: Vec<Arc<Event>>,
    /// Whether the run signals the last of them, which then tells when it is over.
    signals_last: bool,
}

impl Run {
    pub fn wait(&mut self, list: &mut List, event: &Arc<Event>) -> Result<()> {
        self.hold(event);
        list.append_wait(event)
    }

    pub fn signal(&mut self, list: &mut List, event: &Arc<Event>) -> Result<()> {
        self.hold(event);
        list.append_signal(event).map(|()| self.signals_last = true)
    }

    fn hold(&mut self, event: &Arc<Event>) {
        self.events.push(event.clone());
        self.signals_last = false;
    }
}

#[derive(Default)]
pub struct Runs(Vec<Run>);

impl Runs {
    /// Lets `append` make one more run.
    pub fn add(
        &mut self,
        context: &Arc<Context>,
        list: &mut List,
        append: impl FnOnce(&mut List, &mut Run) -> Result<()>,
    ) -> Result<()> {
        self.forget_finished();
        let mut run = Run::default();
        let result = append(list, &mut run).and_then(|()| {
            // Most steps run once, so the first run gets no event of its own. It may then never be forgotten.
            if run.signals_last || run.events.is_empty() || self.0.is_empty() {
                return Ok(());
            }
            run.signal(list, &Arc::new(Event::between_devices(context)?))
        });
        if !run.events.is_empty() {
            self.0.push(run);
        }
        result
    }

    /// Stops at the first run that is pending, so that a backlog costs one query.
    fn forget_finished(&mut self) {
        let mut over = true;
        self.0.retain(|run| {
            let Some(last) = run.events.last().filter(|_| run.signals_last) else { return true };
            over = over && last.is_signalled() == Ok(true);
            !over
        });
    }
}
