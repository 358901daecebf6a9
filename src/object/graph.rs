//! Graphs: what queues captured, the captures that are under way, and graphs made ready to run.
//!
//! The list of sessions is locked before a graph.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use command_buffer::{Capture, Stream};
use event_pool::Event;
use parking_lot::Mutex;
use ur_sys::*;

use super::context::Deleter;
use super::{Context, Device, Queue, Target, Uses};
use crate::abi::{Handle, Object, Ref};
use crate::error::{Result, ensure, error};

static SESSIONS: Mutex<Vec<Session>> = Mutex::new(Vec::new());

/// A capture that is under way.
struct Session {
    graph: Ref<Graph>,
    /// The id of the queue that began it, then those of the queues that it forked to.
    queues: Vec<u64>,
    /// Whether the caller has no reference: the graph was made for the capture, or destroyed during it.
    implicit: bool,
}

#[derive(Default)]
pub struct Contents {
    pub capture: Capture,
    device: Option<&'static Handle<Device>>,
}

pub struct Graph {
    pub contents: Mutex<Contents>,
    pub uses: Mutex<Uses>,
    /// Larger than that of every earlier graph.
    pub id: u64,
    deleters: Mutex<Vec<Deleter>>,
    pub context: Ref<Context>,
}

impl Object for Graph {
    type Opaque = ur_exp_graph_handle_t_;
    const ARGUMENT: &'static str = "hGraph";
}

impl Graph {
    pub fn new(context: &Handle<Context>) -> Ref<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let (contents, uses, deleters) = Default::default();
        Ref::new(Self {
            contents,
            uses,
            id: NEXT_ID.fetch_add(1, Relaxed),
            deleters,
            context: context.to_ref(),
        })
    }

    /// Runs `deleter` once this graph and all its executable graphs are gone.
    pub fn on_drop(&self, deleter: Deleter) {
        self.deleters.lock().push(deleter);
    }

    /// The caller gives up its reference. A capture that is under way goes on, and its end gives a new one.
    pub fn disown(&self) -> Result<()> {
        if let Some(session) = SESSIONS.lock().iter_mut().find(|session| session.graph.id == self.id) {
            ensure!(!session.implicit, INVALID_GRAPH, "hGraph belongs to a capture until that ends");
            session.implicit = true;
        }
        Ok(())
    }

    fn check_not_capturing(&self) -> Result<()> {
        let capturing = SESSIONS.lock().iter().any(|session| session.graph.id == self.id);
        ensure!(!capturing, GRAPH_CAPTURE_UNSUPPORTED, "a queue is still capturing into hGraph");
        Ok(())
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        self.deleters.get_mut().drain(..).for_each(|deleter| deleter());
    }
}

pub struct ExecutableGraph {
    // Before the graph, which holds the context.
    pub commands: command_buffer::CommandBuffer,
    device: &'static Handle<Device>,
    graph: Ref<Graph>,
}

impl Object for ExecutableGraph {
    type Opaque = ur_exp_executable_graph_handle_t_;
    const ARGUMENT: &'static str = "hExecutableGraph";
    const WAITS_WHEN_DROPPED: bool = true;
}

impl ExecutableGraph {
    pub fn new(graph: &Handle<Graph>) -> Result<Ref<Self>> {
        graph.check_not_capturing()?;
        let contents = graph.contents.lock();
        let device = contents.device.ok_or_else(|| error!(INVALID_ARGUMENT, "hGraph has had no capture"))?;
        let recording = contents.capture.recording.clone();
        let commands =
            command_buffer::CommandBuffer::instantiate(&graph.context.engine, device.native, recording)?;
        Ok(Ref::new(Self { commands, device, graph: graph.to_ref() }))
    }

    pub fn target(&self) -> Target<'_> {
        Target { context: &self.graph.context, device: self.device }
    }
}

impl Queue {
    pub fn stream(&self) -> Stream {
        Stream { id: self.id(), in_order: self.is_in_order() }
    }

    /// The graph that this queue's commands go to instead of the device.
    #[inline(always)]
    pub fn capture(&self) -> Option<Ref<Graph>> {
        if self.may_be_capturing() { self.find_capture() } else { None }
    }

    #[inline(always)]
    pub fn may_be_capturing(&self) -> bool {
        self.may_be_capturing.load(Relaxed)
    }

    /// A session has no way to its queues, so each finds out here that its capture is over.
    #[cold]
    #[inline(never)]
    fn find_capture(&self) -> Option<Ref<Graph>> {
        let sessions = SESSIONS.lock();
        let session = sessions.iter().find(|session| session.queues.contains(&self.id()));
        self.may_be_capturing.store(session.is_some(), Relaxed);
        session.map(|session| session.graph.clone())
    }

    /// `what` cannot be part of a graph.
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
        self.may_be_capturing.store(true, Relaxed);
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
        self.may_be_capturing.store(true, Relaxed);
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
        if *self.may_be_capturing.get_mut() {
            let _ = self.end_capture();
        }
    }
}
