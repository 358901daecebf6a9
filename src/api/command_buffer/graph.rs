//! Capturing queues into graphs, and running those.
//!
//! Both kinds of graph are the adapter's own and the driver has no object for them, so the two
//! `GetNativeHandleExp` functions are unsupported.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use ur_sys::*;

use crate::abi::{Handle, Out, Released};
use crate::api::ffi::Task;
use crate::error::{Result, ensure, error};
use crate::object::{Context, Enqueue, Events, ExecutableGraph, Graph, Queue};

entry_points!(
    fn urGraphCreateExp(hContext: &Handle<Context>, phGraph: Out<ur_exp_graph_handle_t>) -> Result<()> {
        phGraph.write(Graph::new(hContext).into_raw());
        Ok(())
    }

    fn urGraphDestroyExp(hGraph: Released<Graph>) -> Result<()> {
        hGraph.disown()?;
        hGraph.release()
    }

    fn urQueueBeginGraphCaptureExp(hQueue: &Handle<Queue>) -> Result<()> {
        hQueue.begin_capture(None)
    }

    fn urQueueBeginCaptureIntoGraphExp(hQueue: &Handle<Queue>, hGraph: &Handle<Graph>) -> Result<()> {
        hQueue.begin_capture(Some(hGraph))
    }

    fn urQueueEndGraphCaptureExp(hQueue: &Handle<Queue>, phGraph: Out<ur_exp_graph_handle_t>) -> Result<()> {
        let (graph, is_new) = hQueue.end_capture()?;
        phGraph.write(if is_new { graph.into_raw() } else { graph.raw() });
        Ok(())
    }

    fn urQueueIsGraphCaptureEnabledExp(hQueue: &Handle<Queue>, pResult: Out<bool>) -> Result<()> {
        pResult.write(hQueue.capture().is_some());
        Ok(())
    }

    fn urQueueGetGraphExp(hQueue: &Handle<Queue>, phGraph: Out<ur_exp_graph_handle_t>) -> Result<()> {
        let graph = hQueue.capture();
        // The specification wants this output written even on failure.
        phGraph.write(graph.as_ref().map_or(ptr::null_mut(), |graph| graph.raw()));
        ensure!(graph.is_some(), INVALID_OPERATION, "hQueue is not capturing");
        Ok(())
    }

    fn urGraphIsEmptyExp(hGraph: &Handle<Graph>, pResult: Out<bool>) -> Result<()> {
        pResult.write(hGraph.contents.lock().capture.recording.is_empty());
        Ok(())
    }

    fn urGraphGetIdExp(hGraph: &Handle<Graph>, pGraphId: Out<u64>) -> Result<()> {
        pGraphId.write(hGraph.id);
        Ok(())
    }

    fn urGraphSetDestructionCallbackExp(hGraph: &Handle<Graph>, pfnCallback: Task) -> Result<()> {
        hGraph.on_drop(Box::new(move || pfnCallback.run()));
        Ok(())
    }

    fn urGraphDumpContentsExp(hGraph: &Handle<Graph>, filePath: &CStr) -> Result<()> {
        let dot = hGraph.contents.lock().capture.recording.to_dot();
        std::fs::write(OsStr::from_bytes(filePath.to_bytes()), dot)
            .map_err(|cause| error!(UNKNOWN, "filePath {filePath:?} cannot be written: {cause}"))
    }

    fn urGraphInstantiateGraphExp(
        hGraph: &Handle<Graph>,
        phExecGraph: Out<ur_exp_executable_graph_handle_t>,
    ) -> Result<()> {
        phExecGraph.write(ExecutableGraph::new(hGraph)?.into_raw());
        Ok(())
    }

    fn urGraphExecutableGraphDestroyExp(hExecutableGraph: Released<ExecutableGraph>) -> Result<()> {
        hExecutableGraph.release()
    }

    fn urEnqueueGraphExp(
        hQueue: &Handle<Queue>,
        hGraph: &Handle<ExecutableGraph>,
        events: Events,
    ) -> Result<()> {
        Enqueue::new(hQueue, events)?.replay(UR_COMMAND_ENQUEUE_GRAPH_EXP, &hGraph.commands, hGraph.target())
    }
);
