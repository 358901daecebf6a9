//! The loader's functions, resolved at run time, and the macro that calls them.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use level_zero_sys::{ZE_RESULT_ERROR_UNINITIALIZED, ZE_RESULT_ERROR_UNKNOWN, pfn, ze_result_t};

/// Declares a struct of optional functions, and `resolve`, which fills it by name.
macro_rules! function_table {
    ($(#[$meta:meta])* $table:ident { $($name:ident,)* }) => {
        $(#[$meta])*
        #[allow(non_snake_case)]
        #[derive(Clone, Copy)]
        pub(crate) struct $table {
            $(pub $name: Option<pfn::$name>,)*
        }

        impl $table {
            /// # Safety
            /// `find` gives null or the function of that name.
            pub unsafe fn resolve(find: impl Fn(&std::ffi::CStr) -> *mut std::ffi::c_void) -> Self {
                Self {
                    $($name: {
                        let name = concat!(stringify!($name), "\0").as_bytes();
                        let address = find(std::ffi::CStr::from_bytes_until_nul(name).unwrap_or_default());
                        // SAFETY: the caller's promise; null becomes `None`.
                        unsafe { std::mem::transmute::<*mut std::ffi::c_void, Option<pfn::$name>>(address) }
                    },)*
                }
            }
        }
    };
}

/// Makes an intercepted call. The arguments are evaluated first and moved into the closure. If the closure
/// borrowed them, the compiler would keep them in memory for calls that are not intercepted too.
macro_rules! call_with_values {
    ($name:ident, $function:ident, [$($value:ident)*]) => {
        $crate::api::call_intercepted($name, &mut move || $function($($value),*))
    };
    ($name:ident, $function:ident, [$($value:ident)*] $next:expr, $($rest:expr,)*) => {
        match $next {
            value => call_with_values!($name, $function, [$($value)* value] $($rest,)*),
        }
    };
}

/// Calls a driver function and gives a `Result<()>` whose error names it. A function that did not
/// resolve fails as unsupported. Needs an `unsafe` block.
macro_rules! call {
    ($table:expr, $name:ident($($argument:expr),* $(,)?)) => {{
        const NAME: &&str = &stringify!($name);
        let code = match $table.$name {
            None => level_zero_sys::ZE_RESULT_ERROR_UNSUPPORTED_FEATURE,
            Some(function) if !$crate::api::intercepted() => function($($argument),*),
            Some(function) => call_with_values!(NAME, function, [] $($argument,)*),
        };
        $crate::Error::check(code, NAME)
    }};
}

function_table! {
    /// What `libze_loader` exports. An old loader lacks some of it.
    Api {
        zeInit,
        zelGetLoaderVersion,
        zelGetTracingLayerState,
        zelLoaderGetVersions,
        zelLoaderTranslateHandle,
        zelRegisterTeardownCallback,
        zeDriverGet,
        zeDriverGetApiVersion,
        zeDriverGetExtensionFunctionAddress,
        zeDriverGetExtensionProperties,
        zeDriverGetProperties,

        zeDeviceCanAccessPeer,
        zeDeviceGet,
        zeDeviceGetCacheProperties,
        zeDeviceGetCommandQueueGroupProperties,
        zeDeviceGetComputeProperties,
        zeDeviceGetGlobalTimestamps,
        zeDeviceGetImageProperties,
        zeDeviceGetMemoryAccessProperties,
        zeDeviceGetMemoryProperties,
        zeDeviceGetModuleProperties,
        zeDeviceGetProperties,
        zeDeviceGetRootDevice,
        zeDeviceGetStatus,
        zeDeviceGetSubDevices,
        zeDeviceGetVectorWidthPropertiesExt,
        zeDevicePciGetPropertiesExt,

        zeContextCreate,
        zeContextDestroy,

        zeCommandListAppendBarrier,
        zeCommandListAppendEventReset,
        zeCommandListAppendLaunchCooperativeKernel,
        zeCommandListAppendLaunchKernel,
        zeCommandListAppendLaunchKernelWithArguments,
        zeCommandListAppendMemAdvise,
        zeCommandListAppendMemoryCopy,
        zeCommandListAppendMemoryCopyRegion,
        zeCommandListAppendMemoryFill,
        zeCommandListAppendMemoryPrefetch,
        zeCommandListAppendWaitOnEvents,
        zeCommandListClose,
        zeCommandListCreate,
        zeCommandListCreateImmediate,
        zeCommandListDestroy,
        zeCommandListGetDeviceHandle,
        zeCommandListGetNextCommandIdWithKernelsExp,
        zeCommandListGetOrdinal,
        zeCommandListHostSynchronize,
        zeCommandListImmediateAppendCommandListsExp,
        zeCommandListIsImmediate,
        zeCommandListReset,
        zeCommandListUpdateMutableCommandKernelsExp,
        zeCommandListUpdateMutableCommandsExp,

        zeEventCounterBasedCloseIpcHandle,
        zeEventCounterBasedCreate,
        zeEventCounterBasedGetIpcHandle,
        zeEventCounterBasedOpenIpcHandle,
        zeEventCreate,
        zeEventDestroy,
        zeEventHostReset,
        zeEventHostSignal,
        zeEventHostSynchronize,
        zeEventPoolCreate,
        zeEventPoolDestroy,
        zeEventQueryKernelTimestamp,
        zeEventQueryStatus,

        zeModuleBuildLogDestroy,
        zeModuleBuildLogGetString,
        zeModuleCreate,
        zeModuleDestroy,
        zeModuleDynamicLink,
        zeModuleGetFunctionPointer,
        zeModuleGetGlobalPointer,
        zeModuleGetKernelNames,
        zeModuleGetNativeBinary,
        zeModuleGetProperties,

        zeContextEvictMemory,
        zeContextMakeMemoryResident,
        zeDeviceGetExternalMemoryProperties,
        zeDeviceGetP2PProperties,
        zeDriverGetIpcProperties,
        zeMemAllocDevice,
        zeMemAllocHost,
        zeMemAllocShared,
        zeMemCloseIpcHandle,
        zeMemFree,
        zeMemGetAddressRange,
        zeMemGetAllocProperties,
        zeMemGetIpcHandle,
        zeMemOpenIpcHandle,
        zeMemPutIpcHandle,

        zePhysicalMemCreate,
        zePhysicalMemDestroy,
        zePhysicalMemGetProperties,
        zeVirtualMemFree,
        zeVirtualMemGetAccessAttribute,
        zeVirtualMemMap,
        zeVirtualMemQueryPageSize,
        zeVirtualMemReserve,
        zeVirtualMemSetAccessAttribute,
        zeVirtualMemUnmap,

        zeCommandListAppendImageCopyFromMemory,
        zeCommandListAppendImageCopyFromMemoryExt,
        zeCommandListAppendImageCopyRegion,
        zeCommandListAppendImageCopyToMemory,
        zeCommandListAppendImageCopyToMemoryExt,
        zeContextMakeImageResident,
        zeImageCreate,
        zeImageDestroy,
        zeImageGetDeviceOffsetExp,
        zeImageViewCreateExt,
        zeMemGetPitchFor2dImage,
        zeSamplerCreate,
        zeSamplerDestroy,

        zeCommandListAppendSignalExternalSemaphoreExt,
        zeCommandListAppendWaitExternalSemaphoreExt,
        zeDeviceImportExternalSemaphoreExt,
        zeDeviceReleaseExternalSemaphoreExt,

        zeKernelCreate,
        zeKernelDestroy,
        zeKernelGetIndirectAccess,
        zeKernelGetName,
        zeKernelGetProperties,
        zeKernelGetSourceAttributes,
        zeKernelSetArgumentValue,
        zeKernelSetCacheConfig,
        zeKernelSetGlobalOffsetExp,
        zeKernelSetGroupSize,
        zeKernelSetIndirectAccess,
        zeKernelSuggestGroupSize,
        zeKernelSuggestMaxCooperativeGroupCount,

        zesInit,
        zesDriverGet,
        zesDriverGetDeviceByUuidExp,
        zesDeviceEnumFans,
        zesDeviceEnumFrequencyDomains,
        zesDeviceEnumMemoryModules,
        zesDeviceGetCardPowerDomain,
        zesFanGetState,
        zesFrequencyGetProperties,
        zesFrequencyGetState,
        zesMemoryGetProperties,
        zesMemoryGetState,
        zesPowerGetProperties,
    }
}

function_table! {
    /// What a driver offers by name, outside the loader's tables.
    Extensions {
        zeIntelGetDriverVersionString,
        zexCounterBasedEventCreate2,
        zexDriverGetHostPointerBaseAddress,
        zexDriverImportExternalPointer,
        zexDriverReleaseImportedPointer,
        zexKernelGetBaseAddress,
    }
}

/// Runs around a driver call: it gets the function's name, and makes the call. A call that it leaves
/// out fails, and one that it repeats is made only once.
pub type Interceptor = fn(&'static str, &mut dyn FnMut());

static INTERCEPTED: AtomicBool = AtomicBool::new(false);
static INTERCEPTOR: OnceLock<Interceptor> = OnceLock::new();

/// Sends every later driver call through `interceptor`. Only the first one installed counts, and it
/// has to come before any list is made.
pub fn intercept(interceptor: Interceptor) {
    INTERCEPTOR.get_or_init(|| interceptor);
    divert_calls();
}

/// Sends every later driver call through [`call_intercepted`].
pub(crate) fn divert_calls() {
    INTERCEPTED.store(true, Relaxed);
}

#[inline(always)]
pub(crate) fn intercepted() -> bool {
    INTERCEPTED.load(Relaxed)
}

#[cold]
#[inline(never)]
pub(crate) fn call_intercepted(name: &'static str, call: &mut dyn FnMut() -> ze_result_t) -> ze_result_t {
    if crate::exit::is_closed() {
        return ZE_RESULT_ERROR_UNINITIALIZED;
    }
    crate::exit::resume();
    let Some(interceptor) = INTERCEPTOR.get() else { return call() };
    let mut code = None;
    interceptor(name, &mut || _ = code.get_or_insert_with(&mut *call));
    code.unwrap_or(ZE_RESULT_ERROR_UNKNOWN)
}
