//! A span for every call of the client's.
//!
//! While tracing, the loader's table is filled with a second shell of each entry point, which calls
//! [`record_call`]. Otherwise nothing here runs.

use std::any::Any;
use std::cell::Cell;
use std::sync::Arc;

use level_zero::Operation;
use trace::{Event, Track};
use ur_sys::*;

thread_local! {
    // It has no destructor, so the last calls of a process still find it.
    static CURRENT: Cell<Option<Call>> = const { Cell::new(None) };
    /// The memory object whose migration was just appended.
    static MIGRATED: Cell<Option<usize>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
pub struct Call {
    pub name: &'static str,
    pub start: u64,
    /// The memory objects among its arguments, in their order. No function has more.
    memories: [Option<usize>; 2],
}

impl Call {
    /// The call for which this thread has just appended a command.
    pub fn of_last_command() -> Option<Self> {
        let call = CURRENT.get()?;
        Some(MIGRATED.take().map_or(call, |memory| Self { memories: [Some(memory), None], ..call }))
    }

    /// Ties `event` to the memory objects that the call concerns.
    pub fn tag(&self, event: Event) -> Event {
        let event = self.memories[0].into_iter().fold(event, Event::with_memory);
        self.memories[1]
            .into_iter()
            .fold(event, |event, second| event.with("second_memory", format!("{second:#x}")))
    }

    fn add_memory(&mut self, memory: ur_mem_handle_t) {
        if let Some(free) = self.memories.iter_mut().find(|slot| slot.is_none()) {
            *free = Some(memory.addr());
        }
    }
}

/// Ties a step that a kernel's argument needs to that argument, which the launch's own call does not name.
#[cold]
pub fn name_migration(step: &mut Operation, memory: ur_mem_handle_t) {
    if let Operation::Late(append) = step
        && super::is_tracing()
    {
        let (migrate, memory) = (append.clone(), memory.addr());
        *append = Arc::new(move |list| migrate(list).map(|()| MIGRATED.set(Some(memory))));
    }
}

/// Runs `body`, and records it as a span.
///
/// # Safety
/// `arguments` are those with which `body` calls the entry point `name`.
pub unsafe fn record_call(
    name: &'static str,
    arguments: &[&dyn Any],
    body: &dyn Fn() -> ur_result_t,
) -> ur_result_t {
    let mut call = Call { name, start: trace::now(), memories: [None; 2] };
    arguments
        .iter()
        .filter_map(|argument| argument.downcast_ref())
        .for_each(|&memory| call.add_memory(memory));
    // A callback of the client's may call in again.
    let outer = CURRENT.replace(Some(call));
    let result = body();
    let mut event = Event::span("host", name, Track::this_thread(), call.start, trace::now());
    CURRENT.set(outer);
    if result == UR_RESULT_SUCCESS {
        let outputs = arguments.iter().filter_map(|argument| argument.downcast_ref::<*mut ur_mem_handle_t>());
        // SAFETY: an entry point that succeeds has written the outputs that it was given.
        outputs.filter_map(|output| unsafe { output.as_ref() }).for_each(|&made| call.add_memory(made));
    } else {
        event = event.with("error", result);
    }
    super::output().inspect(|output| output.record(call.tag(event)));
    result
}
