//! Finds the functions that the loader exports but a driver lacks.
//!
//! The loader exports everything that its own version knows, and fails each call whose slot the driver
//! left null. By then a fast path would have been chosen, so the driver's own tables are read first.

use std::ffi::c_void;

use level_zero_sys::*;
use libloading::os::unix::{Library, RTLD_LAZY};

use crate::api::Api;
use crate::loader::file_of;

/// One table of the driver, if it gives it.
///
/// # Safety
/// `getter` names the function that fills a `T`.
unsafe fn table<T: Default>(driver: &Library, getter: &str) -> Option<T> {
    type Getter<T> = unsafe extern "C" fn(ze_api_version_t, *mut T) -> ze_result_t;
    let mut table = T::default();
    // SAFETY: the caller's promise. A driver fills no more than the version that it is asked for has.
    let code =
        unsafe { driver.get::<Getter<T>>(getter.as_bytes()).ok()?(ZE_API_VERSION_CURRENT, &mut table) };
    (code == ZE_RESULT_SUCCESS).then_some(table)
}

impl Api {
    /// These functions, less the optional ones that are null in the driver whose code holds `address`.
    pub(crate) fn offered_by(mut self, address: *const c_void) -> Self {
        // SAFETY: the library is loaded already, so nothing is initialised.
        let open = |file| unsafe { Library::open(Some(file), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok();
        let Some(driver) = file_of(address).and_then(open) else { return self };
        macro_rules! check {
            ($($getter:ident: $table:ty { $($slot:ident = $function:ident,)* })*) => {$(
                // SAFETY: each getter is listed with its own table.
                if let Some(table) = unsafe { table::<$table>(&driver, stringify!($getter)) } {
                    $(self.$function = self.$function.filter(|_| table.$slot.is_some());)*
                }
            )*};
        }
        check! {
            zeGetCommandListProcAddrTable: ze_command_list_dditable_t {
                pfnAppendLaunchKernelWithArguments = zeCommandListAppendLaunchKernelWithArguments,
            }
            zeGetCommandListExpProcAddrTable: ze_command_list_exp_dditable_t {
                pfnGetNextCommandIdWithKernelsExp = zeCommandListGetNextCommandIdWithKernelsExp,
                pfnImmediateAppendCommandListsExp = zeCommandListImmediateAppendCommandListsExp,
                pfnUpdateMutableCommandKernelsExp = zeCommandListUpdateMutableCommandKernelsExp,
                pfnUpdateMutableCommandsExp = zeCommandListUpdateMutableCommandsExp,
            }
            zeGetDeviceProcAddrTable: ze_device_dditable_t {
                pfnGetVectorWidthPropertiesExt = zeDeviceGetVectorWidthPropertiesExt,
                pfnImportExternalSemaphoreExt = zeDeviceImportExternalSemaphoreExt,
            }
            zeGetEventProcAddrTable: ze_event_dditable_t {
                pfnCounterBasedCreate = zeEventCounterBasedCreate,
                pfnCounterBasedGetIpcHandle = zeEventCounterBasedGetIpcHandle,
            }
            zeGetImageExpProcAddrTable: ze_image_exp_dditable_t {
                pfnGetDeviceOffsetExp = zeImageGetDeviceOffsetExp,
            }
            zeGetMemProcAddrTable: ze_mem_dditable_t {
                pfnGetPitchFor2dImage = zeMemGetPitchFor2dImage,
            }
            zeGetPhysicalMemProcAddrTable: ze_physical_mem_dditable_t {
                pfnGetProperties = zePhysicalMemGetProperties,
            }
        }
        self
    }
}
