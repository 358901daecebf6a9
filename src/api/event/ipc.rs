//! `urIPC*` for events.

use std::ffi::c_void;

use level_zero::sys::ze_ipc_event_counter_based_handle_t as IpcHandle;
use ur_sys::*;

use crate::abi::{Handle, Out};
use crate::api::ffi::EventHandle;
use crate::error::{Result, ensure, error};
use crate::object::{Context, event};

entry_points!(
    fn urIPCGetEventHandleExp(
        hEvent: EventHandle,
        ppIPCEventHandleData: Out<*mut c_void>,
        pIPCEventHandleDataSizeRet: Out<usize>,
    ) -> Result<()> {
        let handle = hEvent.native().ipc_handle()?;
        let handle =
            handle.ok_or_else(|| error!(INVALID_EVENT, "hEvent was not created here with the IPC flag"))?;
        ppIPCEventHandleData.write(Box::into_raw(Box::new(handle)).cast());
        pIPCEventHandleDataSizeRet.write(size_of::<IpcHandle>());
        Ok(())
    }

    fn urIPCPutEventHandleExp(hContext: &Handle<Context>, pIPCEventHandleData: *mut c_void) -> Result<()> {
        ensure!(!pIPCEventHandleData.is_null(), INVALID_NULL_POINTER, "pIPCEventHandleData is null");
        // SAFETY: the data is what `urIPCGetEventHandleExp` boxed.
        drop(unsafe { Box::from_raw(pIPCEventHandleData.cast::<IpcHandle>()) });
        Ok(())
    }

    fn urIPCOpenEventHandleExp(
        hContext: &Handle<Context>,
        pIPCEventHandleData: *const c_void,
        ipcEventHandleDataSize: usize,
        phEvent: Out<ur_event_handle_t>,
    ) -> Result<()> {
        let size = size_of::<IpcHandle>();
        ensure!(!pIPCEventHandleData.is_null(), INVALID_NULL_POINTER, "pIPCEventHandleData is null");
        ensure!(ipcEventHandleDataSize == size, INVALID_VALUE, "ipcEventHandleDataSize is not {size}");
        // SAFETY: the data is what `urIPCGetEventHandleExp` gave, which is the bytes of a handle.
        let native = unsafe {
            level_zero::Event::open(
                &hContext.native,
                pIPCEventHandleData.cast::<IpcHandle>().read_unaligned(),
            )
        }?;
        phEvent.write(event::publish(hContext.engine.events().opened(native), hContext));
        Ok(())
    }
);
