//! The captures that are under way, and the queues that take part in each.

use std::sync::atomic::Ordering::{Relaxed, Release};

use command_buffer::Stream;
use event_pool::Event;
use threading::{Mutex, rank};

use super::Graph;
use crate::abi::{Handle, Ref};
use crate::error::{Result, ensure, error};
use crate::object::Queue;
use crate::object::usm::peers;

static SESSIONS: Mutex<Vec<Session>, rank::Captures> = Mutex::new(Vec::new());

/// A capture that is under way.
struct Session {
    graph: Ref<Graph>,
    /// The id of the queue that began it, then those of the queues that it forked to.
    queues: Vec<u64>,
    /// Whether the caller has no reference: the graph was made for the capture, or destroyed during it.
    implicit: bool,
}

impl Graph {
    /// Takes a reusable event out of whichever capture last signalled it.
    pub fn forget_event(event: &Event) {
        SESSIONS.lock().iter().for_each(|session| session.graph.contents.lock().capture.forget(event));
    }

    /// The caller gives up its reference. A capture that is under way goes on, and its end gives a new one.
    pub fn disown(&self) -> Result<()> {
        if let Some(session) = SESSIONS.lock().iter_mut().find(|session| session.graph.id == self.id) {
            ensure!(!session.implicit, INVALID_GRAPH, "hGraph belongs to a capture until that ends");
            session.implicit = true;
        }
        Ok(())
    }

    pub(super) fn check_not_capturing(&self) -> Result<()> {
        let capturing = SESSIONS.lock().iter().any(|session| session.graph.id == self.id);
        ensure!(!capturing, GRAPH_CAPTURE_UNSUPPORTED, "a queue is still capturing into hGraph");
        Ok(())
    }
}

impl Queue {
    pub fn stream(&self) -> Stream {
        Stream { id: self.id(), in_order: self.is_in_order() }
    }

    /// The graph that this queue's commands go to instead of the device.
    #[inline(always)]
    pub fn capture(&self) -> Option<Ref<Graph>> {
        if self.takes_slow_path() { self.find_capture() } else { None }
    }

    /// A session knows its queues only by id, so each queue clears its own flag here once the capture is over.
    #[cold]
    #[inline(never)]
    fn find_capture(&self) -> Option<Ref<Graph>> {
        let sessions = SESSIONS.lock();
        let session = sessions.iter().find(|session| session.queues.contains(&self.id()));
        let is_unusual = session.is_some() || !peers::is_ready_for_work(self.device.native);
        self.takes_slow_path.store(is_unusual, Release);
        session.map(|session| session.graph.clone())
    }

    /// Refuses a call that cannot be part of a graph. `what` ends the message.
    #[inline(always)]
    pub fn check_not_capturing(&self, what: &str) -> Result<()> {
        ensure!(self.capture().is_none(), GRAPH_CAPTURE_UNSUPPORTED, "hQueue is capturing, so {what}");
        Ok(())
    }

    /// Captures into `graph`, or into a new one.
    pub fn begin_capture(&self, graph: Option<&Handle<Graph>>) -> Result<()> {
        let implicit = graph.is_none();
        let graph = graph.map_or_else(|| Graph::new(&self.context), Handle::to_ref);
        ensure!(graph.context == self.context, INVALID_GRAPH, "hGraph is of another context");
        let mut sessions = SESSIONS.lock();
        ensure!(
            !sessions.iter().any(|session| session.graph == graph || session.queues.contains(&self.id())),
            INVALID_ARGUMENT,
            "hQueue or hGraph is in a capture already"
        );
        {
            let mut contents = graph.contents.lock();
            ensure!(contents.capture.recording.is_empty(), INVALID_ARGUMENT, "hGraph is not empty");
            contents.device = Some(self.device);
        }
        sessions.push(Session { graph, queues: vec![self.id()], implicit });
        self.takes_slow_path.store(true, Relaxed);
        Ok(())
    }

    /// Brings this queue into the capture that made `event`, which a command of it waits for.
    pub fn fork_at(&self, event: &Event) -> Result<()> {
        let mut sessions = SESSIONS.lock();
        let own = sessions.iter().position(|session| session.queues.contains(&self.id()));
        let Some(index) =
            sessions.iter().position(|session| session.graph.contents.lock().capture.owns(event))
        else {
            return Err(error!(
                GRAPH_INTERNAL_EVENT,
                "phEventWaitList has an event of a capture that is over"
            ));
        };
        if let Some(own) = own {
            ensure!(own == index, GRAPH_CAPTURE_MERGE_ATTEMPT, "phEventWaitList has another capture's event");
            return Ok(());
        }
        let session = &mut sessions[index];
        let device = session.graph.contents.lock().device;
        ensure!(
            device.is_some_and(|device| device.native == self.device.native),
            GRAPH_CAPTURE_UNSUPPORTED,
            "a capture cannot fork to another device"
        );
        session.queues.push(self.id());
        self.takes_slow_path.store(true, Relaxed);
        Ok(())
    }

    /// Ends the capture that this queue began. Gives the graph, and whether the caller has no reference to it yet.
    pub fn end_capture(&self) -> Result<(Ref<Graph>, bool)> {
        let mut sessions = SESSIONS.lock();
        let index = sessions.iter().position(|session| session.queues[0] == self.id());
        let index = index.ok_or_else(|| error!(COMMAND_LIST_NOT_CAPTURING, "hQueue began no capture"))?;
        let Session { graph, implicit, .. } = sessions.swap_remove(index);
        let joined = graph.contents.lock().capture.end(self.stream());
        drop(sessions);
        ensure!(joined, GRAPH_UNJOINED_FORKS, "hQueue never waited for some commands of another queue");
        Ok((graph, implicit))
    }
}

/// A capture that nobody can end any more would keep its forks capturing for ever.
impl Drop for Queue {
    fn drop(&mut self) {
        if *self.takes_slow_path.get_mut() {
            let _ = self.end_capture();
        }
    }
}
