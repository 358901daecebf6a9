//! Publishes the entry points: in the tables that the loader asks for, and by name.

use std::ffi::c_void;
use std::mem::offset_of;

use level_zero_sys::*;

use super::entry::Entry;
use crate::api::*;
use crate::ffi::{Handle, Text};
use crate::function::{Function, with_functions};
use crate::object::device::Driver;
use crate::{INVALID, Result};

macro_rules! publish {
    ($($getter:ident: $table:ty { $($since:literal $field:ident = $name:ident,)* })* ; by name: $($extra:ident),*) => {
        publish!(@addresses $($($name)*)* $($extra)*);
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $getter(version: ze_api_version_t, table: *mut $table) -> ze_result_t {
                // SAFETY: the loader passes a table of that version.
                unsafe { fill(version, table.cast(), &[$((offset_of!($table, $field), Function::$name)),*]) }
            }
        )*
    };
    (@addresses $($name:ident)*) => {
        fn address_of(function: Function) -> *const c_void {
            match function {
                $(Function::$name => <pfn::$name as Entry<_, _>>::wrap::<{ Function::$name as usize }>($name) as _,)*
            }
        }
    };
}

/// Older loaders refuse a driver that lacks any getter, even of a table that it leaves empty.
macro_rules! empty_tables {
    ($($getter:ident),*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $getter(_: ze_api_version_t, _table: *mut c_void) -> ze_result_t {
            ZE_RESULT_SUCCESS
        }
    )*};
}

/// The one entry point that is not in `api`, as it gives out the others.
#[allow(non_snake_case)]
fn zeDriverGetExtensionFunctionAddress(_: Handle<Driver>, name: Text, address: &mut *mut c_void) -> Result {
    let function = name.get()?.to_str().ok().and_then(Function::named);
    *address = address_of(function.filter(|function| function.is_offered()).ok_or(INVALID)?).cast_mut();
    Ok(())
}

/// The C calling convention lets it stand for a function of any arguments.
extern "C" fn unsupported() -> ze_result_t {
    ZE_RESULT_ERROR_UNSUPPORTED_FEATURE
}

/// Fills the slots, given by byte offset, that `version` has.
///
/// # Safety
/// `table` is null, or as long as `version` makes it.
unsafe fn fill(
    version: ze_api_version_t,
    table: *mut *const c_void,
    slots: &[(usize, Function)],
) -> ze_result_t {
    if table.is_null() {
        return ZE_RESULT_ERROR_INVALID_NULL_POINTER;
    }
    let index = |offset| offset / size_of::<*const c_void>();
    let known = || slots.iter().filter(|(_, function)| function.is_in(version));
    // Tables only grow at their end, so every slot before a known one exists too.
    let length = known().map(|&(offset, _)| index(offset) + 1).max().unwrap_or(0);
    // SAFETY: by this function's contract.
    let table = unsafe { std::slice::from_raw_parts_mut(table, length) };
    table.fill(unsupported as _);
    for &(offset, function) in known() {
        table[index(offset)] = if function.is_offered() { address_of(function) } else { std::ptr::null() };
    }
    ZE_RESULT_SUCCESS
}

with_functions!(publish);

empty_tables! {
    zeGetRTASBuilderProcAddrTable, zeGetRTASBuilderExpProcAddrTable,
    zeGetRTASParallelOperationProcAddrTable, zeGetRTASParallelOperationExpProcAddrTable,
    zeGetDriverExpProcAddrTable, zeGetEventExpProcAddrTable,
    zeGetImageExpProcAddrTable, zeGetMemExpProcAddrTable, zesGetDeviceExpProcAddrTable, zesGetDiagnosticsProcAddrTable,
    zesGetEngineProcAddrTable, zesGetFabricPortProcAddrTable, zesGetFanProcAddrTable,
    zesGetFirmwareProcAddrTable, zesGetFirmwareExpProcAddrTable, zesGetFrequencyProcAddrTable,
    zesGetLedProcAddrTable, zesGetOverclockProcAddrTable, zesGetPerformanceFactorProcAddrTable,
    zesGetPowerProcAddrTable, zesGetPsuProcAddrTable, zesGetRasProcAddrTable, zesGetRasExpProcAddrTable,
    zesGetSchedulerProcAddrTable, zesGetStandbyProcAddrTable, zesGetTemperatureProcAddrTable,
    zesGetVFManagementExpProcAddrTable, zetGetMetricDecoderExpProcAddrTable,
    zetGetMetricProgrammableExpProcAddrTable, zetGetMetricTracerExpProcAddrTable, zetGetDeviceProcAddrTable,
    zetGetDeviceExpProcAddrTable, zetGetContextProcAddrTable, zetGetCommandListProcAddrTable,
    zetGetCommandListExpProcAddrTable, zetGetKernelProcAddrTable, zetGetModuleProcAddrTable,
    zetGetDebugProcAddrTable, zetGetMetricProcAddrTable, zetGetMetricExpProcAddrTable,
    zetGetMetricGroupProcAddrTable, zetGetMetricGroupExpProcAddrTable, zetGetMetricQueryProcAddrTable,
    zetGetMetricQueryPoolProcAddrTable, zetGetMetricStreamerProcAddrTable, zetGetTracerExpProcAddrTable
}
