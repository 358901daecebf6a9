//! Events that are shared between processes.

use std::ffi::c_void;

use level_zero::sys::ze_ipc_event_counter_based_handle_t as IpcHandle;
use ur_sys::*;

use super::argument::{input, output};
use super::event;
use crate::abi::{Object, entry};
use crate::error::{ensure, error};
use crate::object::Context;

unsafe extern "C" fn urIPCGetEventHandleExp(
    hEvent: ur_event_handle_t,
    ppIPCEventHandleData: *mut *mut c_void,
    pIPCEventHandleDataSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (event, data, size) = unsafe {
            (
                event::borrow(&hEvent)?,
                output(ppIPCEventHandleData, "ppIPCEventHandleData")?,
                output(pIPCEventHandleDataSizeRet, "pIPCEventHandleDataSizeRet")?,
            )
        };
        let handle = event.native().ipc_handle()?;
        let handle =
            handle.ok_or_else(|| error!(INVALID_EVENT, "hEvent was not created here with the IPC flag"))?;
        data.write(Box::into_raw(Box::new(handle)).cast());
        size.write(size_of::<IpcHandle>());
        Ok(())
    })
}

unsafe extern "C" fn urIPCPutEventHandleExp(
    hContext: ur_context_handle_t,
    pIPCEventHandleData: *mut c_void,
) -> ur_result_t {
    // SAFETY: the entry point's contract, by which the data is what `urIPCGetEventHandleExp` boxed.
    entry(|| unsafe {
        Context::borrow(hContext)?;
        input(pIPCEventHandleData, "pIPCEventHandleData")?;
        drop(Box::from_raw(pIPCEventHandleData.cast::<IpcHandle>()));
        Ok(())
    })
}

unsafe extern "C" fn urIPCOpenEventHandleExp(
    hContext: ur_context_handle_t,
    pIPCEventHandleData: *const c_void,
    ipcEventHandleDataSize: usize,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract. The data is read only if it has a handle's size.
    entry(|| unsafe {
        let (context, out) = (Context::borrow(hContext)?, output(phEvent, "phEvent")?);
        input(pIPCEventHandleData, "pIPCEventHandleData")?;
        let size = size_of::<IpcHandle>();
        ensure!(ipcEventHandleDataSize == size, INVALID_VALUE, "ipcEventHandleDataSize is not {size}");
        let native = level_zero::Event::open(
            &context.native,
            pIPCEventHandleData.cast::<IpcHandle>().read_unaligned(),
        )?;
        out.write(event::publish(context.engine.events().opened(native), context));
        Ok(())
    })
}

entries! {
    urIPCGetEventHandleExp;
    urIPCOpenEventHandleExp;
    urIPCPutEventHandleExp;
}
