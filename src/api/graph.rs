//! Capturing queues into graphs, and running those.

use std::ffi::{OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use command_buffer::{Capture, Entry, Frontier, Marker};
use ur_sys::*;

use super::append::hold_memories;
use super::argument::{output, string};
use super::enqueue::Enqueue;
use super::event;
use crate::abi::{Object, Ref, entry};
use crate::error::{Result, ensure, error, null_pointer};
use crate::object::{Context, ExecutableGraph, Graph, Queue, Steps};

/// Commands whose call also does something on the host, which a replay would not do again.
const NOT_REPEATABLE: [ur_command_t; 6] = [
    UR_COMMAND_MEM_BUFFER_MAP,
    UR_COMMAND_MEM_UNMAP,
    UR_COMMAND_ENQUEUE_USM_DEVICE_ALLOC_EXP,
    UR_COMMAND_ENQUEUE_USM_SHARED_ALLOC_EXP,
    UR_COMMAND_ENQUEUE_USM_HOST_ALLOC_EXP,
    UR_COMMAND_ENQUEUE_USM_FREE_EXP,
];

impl Enqueue<'_> {
    /// As [`submit`](Self::submit), for steps that use the buffers `memories`, which a graph keeps alive.
    ///
    /// # Safety
    /// `memories` are an entry point's own.
    #[inline(always)]
    pub unsafe fn submit_using(
        self,
        kind: ur_command_t,
        steps: Steps,
        blocking: bool,
        memories: &[ur_mem_handle_t],
    ) -> Result<()> {
        let Some(graph) = self.queue.capture() else { return self.submit(kind, steps, blocking) };
        self.capture(&graph, kind, steps.into_entry(), blocking)?;
        // SAFETY: the caller's promise.
        unsafe { hold_memories(&mut graph.uses.lock(), memories) };
        Ok(())
    }

    #[cold]
    #[inline(never)]
    pub fn capture(self, graph: &Graph, kind: ur_command_t, entry: Entry, blocking: bool) -> Result<()> {
        ensure!(
            !blocking && !NOT_REPEATABLE.contains(&kind),
            GRAPH_CAPTURE_UNSUPPORTED,
            "hQueue is capturing, so it cannot block, map, unmap, allocate or free"
        );
        let (stream, waits) = (self.queue.stream(), self.waits);
        self.record(graph, kind, |capture| capture.command(stream, entry, waits))
    }

    #[cold]
    #[inline(never)]
    pub fn capture_marker(self, graph: Ref<Graph>, marker: Marker) -> Result<()> {
        let kind = match marker {
            Marker::Barrier => UR_COMMAND_EVENTS_WAIT_WITH_BARRIER,
            Marker::Join => UR_COMMAND_EVENTS_WAIT,
        };
        let (stream, waits) = (self.queue.stream(), self.waits);
        self.record(&graph, kind, |capture| capture.marker(stream, marker, waits))
    }

    fn record(
        self,
        graph: &Graph,
        kind: ur_command_t,
        add: impl FnOnce(&mut Capture) -> Frontier,
    ) -> Result<()> {
        let event = self.wants_event().then(|| event::complete(&self.queue.context)).transpose()?;
        {
            let capture = &mut graph.contents.lock().capture;
            let frontier = add(capture);
            event.as_ref().inspect(|event| capture.name(event, frontier));
        }
        self.conclude(kind, event.clone(), false)?;
        event.inspect(event::mark_captured);
        Ok(())
    }
}

unsafe extern "C" fn urGraphCreateExp(
    hContext: ur_context_handle_t,
    phGraph: *mut ur_exp_graph_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, out) = unsafe { (Context::borrow(hContext)?, output(phGraph, "phGraph")?) };
        out.write(Graph::new(context).into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urGraphDestroyExp(hGraph: ur_exp_graph_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        Graph::borrow(hGraph)?.disown()?;
        Graph::take(hGraph).map(drop)
    })
}

unsafe extern "C" fn urQueueBeginGraphCaptureExp(hQueue: ur_queue_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Queue::borrow(hQueue) }?.begin_capture(None))
}

unsafe extern "C" fn urQueueBeginCaptureIntoGraphExp(
    hQueue: ur_queue_handle_t,
    hGraph: ur_exp_graph_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Queue::borrow(hQueue)?.begin_capture(Some(Graph::borrow(hGraph)?)) })
}

unsafe extern "C" fn urQueueEndGraphCaptureExp(
    hQueue: ur_queue_handle_t,
    phGraph: *mut ur_exp_graph_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (queue, out) = unsafe { (Queue::borrow(hQueue)?, output(phGraph, "phGraph")?) };
        let (graph, is_new) = queue.end_capture()?;
        out.write(if is_new { graph.into_raw() } else { graph.raw() });
        Ok(())
    })
}

unsafe extern "C" fn urQueueIsGraphCaptureEnabledExp(
    hQueue: ur_queue_handle_t,
    pResult: *mut bool,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (queue, out) = unsafe { (Queue::borrow(hQueue)?, output(pResult, "pResult")?) };
        out.write(queue.capture().is_some());
        Ok(())
    })
}

unsafe extern "C" fn urQueueGetGraphExp(
    hQueue: ur_queue_handle_t,
    phGraph: *mut ur_exp_graph_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (queue, out) = unsafe { (Queue::borrow(hQueue)?, output(phGraph, "phGraph")?) };
        let graph = queue.capture();
        // The specification wants this output written even on failure.
        out.write(graph.as_ref().map_or(ptr::null_mut(), |graph| graph.raw()));
        ensure!(graph.is_some(), INVALID_OPERATION, "hQueue is not capturing");
        Ok(())
    })
}

unsafe extern "C" fn urGraphIsEmptyExp(hGraph: ur_exp_graph_handle_t, pResult: *mut bool) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (graph, out) = unsafe { (Graph::borrow(hGraph)?, output(pResult, "pResult")?) };
        out.write(graph.contents.lock().capture.recording.is_empty());
        Ok(())
    })
}

unsafe extern "C" fn urGraphGetIdExp(hGraph: ur_exp_graph_handle_t, pGraphId: *mut u64) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (graph, out) = unsafe { (Graph::borrow(hGraph)?, output(pGraphId, "pGraphId")?) };
        out.write(graph.id);
        Ok(())
    })
}

unsafe extern "C" fn urGraphSetDestructionCallbackExp(
    hGraph: ur_exp_graph_handle_t,
    pfnCallback: ur_exp_graph_destruction_callback_t,
    pUserData: *mut c_void,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let graph = unsafe { Graph::borrow(hGraph) }?;
        let (callback, data) =
            (pfnCallback.ok_or_else(|| null_pointer("pfnCallback"))?, pUserData.expose_provenance());
        // SAFETY: the caller asked for exactly this call.
        graph.on_drop(Box::new(move || unsafe { callback(ptr::with_exposed_provenance_mut(data)) }));
        Ok(())
    })
}

unsafe extern "C" fn urGraphDumpContentsExp(
    hGraph: ur_exp_graph_handle_t,
    filePath: *const c_char,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (graph, path) = unsafe { (Graph::borrow(hGraph)?, string(filePath, "filePath")?) };
        let dot = graph.contents.lock().capture.recording.to_dot();
        std::fs::write(OsStr::from_bytes(path.to_bytes()), dot)
            .map_err(|cause| error!(UNKNOWN, "filePath {path:?} cannot be written: {cause}"))
    })
}

unsafe extern "C" fn urGraphInstantiateGraphExp(
    hGraph: ur_exp_graph_handle_t,
    phExecGraph: *mut ur_exp_executable_graph_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (graph, out) = unsafe { (Graph::borrow(hGraph)?, output(phExecGraph, "phExecGraph")?) };
        out.write(ExecutableGraph::new(graph)?.into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urGraphExecutableGraphDestroyExp(
    hExecutableGraph: ur_exp_executable_graph_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { ExecutableGraph::take(hExecutableGraph) }.map(drop))
}

unsafe extern "C" fn urEnqueueGraphExp(
    hQueue: ur_queue_handle_t,
    hGraph: ur_exp_executable_graph_handle_t,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
        let graph = ExecutableGraph::borrow_as(hGraph, "hGraph")?;
        call.replay(UR_COMMAND_ENQUEUE_GRAPH_EXP, &graph.commands, graph.target())
    })
}

/// Both kinds of graph are the adapter's own, and the driver has nothing that stands for one.
unsafe extern "C" fn no_native_handle<T: Object>(
    handle: *mut T::Opaque,
    phNative: *mut ur_native_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        unsafe { T::borrow(handle).and(output(phNative, &format!("phNative{}", &T::ARGUMENT[1..]))) }?;
        Err(error!(UNSUPPORTED_FEATURE, "{} has no native handle", T::ARGUMENT))
    })
}

#[allow(non_upper_case_globals)]
const urGraphGetNativeHandleExp: pfn::urGraphGetNativeHandleExp = no_native_handle::<Graph>;
#[allow(non_upper_case_globals)]
const urGraphExecutableGraphGetNativeHandleExp: pfn::urGraphExecutableGraphGetNativeHandleExp =
    no_native_handle::<ExecutableGraph>;

entries! {
    urEnqueueGraphExp;
    urGraphCreateExp;
    urGraphDestroyExp;
    urGraphDumpContentsExp;
    urGraphExecutableGraphDestroyExp;
    urGraphExecutableGraphGetNativeHandleExp;
    urGraphGetIdExp;
    urGraphGetNativeHandleExp;
    urGraphInstantiateGraphExp;
    urGraphIsEmptyExp;
    urGraphSetDestructionCallbackExp;
    urQueueBeginCaptureIntoGraphExp;
    urQueueBeginGraphCaptureExp;
    urQueueEndGraphCaptureExp;
    urQueueGetGraphExp;
    urQueueIsGraphCaptureEnabledExp;
}
