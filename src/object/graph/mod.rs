//! Graphs: what queues captured, and graphs made ready to run.

mod session;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use command_buffer::Capture;
use threading::{Mutex, rank};
use ur_sys::*;

use super::context::Deleter;
use super::{Context, Device, Target, Uses};
use crate::abi::{Handle, Object, Ref};
use crate::error::{Result, error};

#[derive(Default)]
pub struct Contents {
    pub capture: Capture,
    device: Option<&'static Handle<Device>>,
}

pub struct Graph {
    pub contents: Mutex<Contents, rank::Graph>,
    pub uses: Mutex<Uses, rank::Uses>,
    /// Larger than that of every earlier graph.
    pub id: u64,
    deleters: Mutex<Vec<Deleter>, rank::Leaf>,
    pub context: Ref<Context>,
}

impl Object for Graph {
    type Opaque = ur_exp_graph_handle_t_;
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
}

impl Drop for Graph {
    fn drop(&mut self) {
        self.deleters.get_mut().drain(..).for_each(|deleter| deleter());
    }
}

pub struct ExecutableGraph {
    // Fields are dropped in order, and this has to go before the graph, which holds the context.
    pub commands: command_buffer::CommandBuffer,
    device: &'static Handle<Device>,
    graph: Ref<Graph>,
}

impl Object for ExecutableGraph {
    type Opaque = ur_exp_executable_graph_handle_t_;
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
