//! The buffers, images and samplers among a launch's arguments.

use super::StoredArguments;
use crate::abi::{Binding, ListedMemories};
use crate::object::Mem;
use crate::object::memory::Position;

/// Where a launch has its objects.
#[derive(Clone, Copy)]
pub enum Objects<'a> {
    None,
    Listed(ListedMemories<'a>),
    Stored(&'a StoredArguments),
}

impl Objects<'_> {
    /// Tells the buffers and images of a command that uses them.
    #[inline(always)]
    pub fn note_use(self, position: impl FnOnce() -> Position) {
        match self {
            Self::None => {}
            Self::Listed(memories) => {
                let position = position();
                for memory in memories {
                    memory.inspect(|memory| memory.get::<Mem>().note_use(position));
                }
            }
            Self::Stored(stored) => note_stored(stored, position()),
        }
    }
}

#[inline(never)]
fn note_stored(stored: &StoredArguments, position: Position) {
    for binding in stored.bindings() {
        if let Binding::Memory { memory: Some(memory), .. } = binding {
            memory.get::<Mem>().note_use(position);
        }
    }
}
