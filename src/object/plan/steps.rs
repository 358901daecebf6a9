//! The plan for one UR command, which a queue runs at once and a command buffer records.

use std::sync::Arc;

use command_buffer::{Action, Entry};
use level_zero::{List, Operation, OwnedCommand};
use smallvec::SmallVec;

/// Operations that run one after another on one lane.
#[derive(Default)]
pub struct Steps {
    pub operations: SmallVec<[Operation; 1]>,
    /// What must live until they have run, such as staging memory.
    pub keep: Option<Box<dyn Send + Sync>>,
    /// Migrations that are not needed now, but may be by the time a recording of the steps is run.
    pub before_replay: Vec<Operation>,
}

impl Steps {
    #[inline]
    pub fn one(operation: Operation) -> Self {
        Self { operations: SmallVec::from_buf([operation]), ..Self::default() }
    }

    #[inline]
    pub fn push(&mut self, operation: Operation) {
        self.operations.push(operation);
    }

    /// Adds a step that decides what to append only when it is appended.
    pub fn push_late(
        &mut self,
        append: impl Fn(&mut List) -> level_zero::Result<()> + Send + Sync + 'static,
    ) {
        let operation = Operation::Late(Arc::new(append));
        self.keep(operation.clone());
        self.push(operation);
    }

    pub fn keep(&mut self, value: impl Send + Sync + 'static) {
        self.keep = Some(Box::new((self.keep.take(), value)));
    }

    /// The entry whose action is the last of these steps.
    pub fn into_entry(mut self) -> Entry {
        let last = self.operations.pop().unwrap_or(Operation::Barrier);
        let action = Action::Command(OwnedCommand::Operation(last));
        let mut entry = Entry::with_prologue(action, self.before_replay);
        if !self.operations.is_empty() || self.keep.is_some() {
            let extras = entry.extras();
            (extras.steps, extras.keep) = (self.operations.into_vec(), self.keep);
        }
        entry
    }

    /// For the steps of a launch. They only bring buffers to the device, which for a whole replay can be done
    /// before it.
    #[inline(always)]
    pub fn into_prologue(mut self) -> Vec<Operation> {
        if !self.operations.is_empty() {
            self.before_replay.extend(self.operations.drain(..));
        }
        self.before_replay
    }
}
