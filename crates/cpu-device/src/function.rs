//! The functions that the driver has, and the slot of each in the loader's tables.

use level_zero_sys::ze_api_version_t;

use crate::config::CONFIG;

/// The minor version given to functions that have no slot, which the old profile therefore lacks.
const EXTENSION: u32 = u32::MAX;

macro_rules! declare {
    ($($getter:ident: $table:ty { $($since:literal $field:ident = $name:ident,)* })* ; by name: $($extra:ident),*) => {
        declare!(@list $($($name $since,)*)* $($extra EXTENSION,)*);
    };
    (@list $($name:ident $since:expr,)*) => {
        #[allow(non_camel_case_types, clippy::enum_variant_names)]
        #[derive(Clone, Copy, PartialEq)]
        pub enum Function { $($name),* }

        impl Function {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn name(self) -> &'static str {
                [$(stringify!($name)),*][self as usize]
            }

            fn since(self) -> u32 {
                [$($since),*][self as usize]
            }
        }
    };
}

impl Function {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|function| function.name() == name)
    }

    /// Whether `version` of the API has a slot for it.
    pub fn is_in(self, version: ze_api_version_t) -> bool {
        self.since() <= version & 0xffff
    }

    /// Whether the driver of this profile has it.
    pub fn is_offered(self) -> bool {
        let is_too_new = CONFIG.profile.old && !self.is_in(CONFIG.profile.api_version());
        !is_too_new && !CONFIG.hides(self.name())
    }
}

/// Gives the list to a macro. A slot is written as the minor version of the API that added it, its field and
/// its function.
macro_rules! with_functions {
    ($use_them:ident) => {
        $use_them! {
            zeGetGlobalProcAddrTable: ze_global_dditable_t {
                0 pfnInit = zeInit,
                10 pfnInitDrivers = zeInitDrivers,
            }
            zeGetDriverProcAddrTable: ze_driver_dditable_t {
                0 pfnGet = zeDriverGet,
                0 pfnGetApiVersion = zeDriverGetApiVersion,
                0 pfnGetProperties = zeDriverGetProperties,
                0 pfnGetIpcProperties = zeDriverGetIpcProperties,
                0 pfnGetExtensionProperties = zeDriverGetExtensionProperties,
                1 pfnGetExtensionFunctionAddress = zeDriverGetExtensionFunctionAddress,
                6 pfnGetLastErrorDescription = zeDriverGetLastErrorDescription,
            }
            zeGetDeviceProcAddrTable: ze_device_dditable_t {
                0 pfnGet = zeDeviceGet,
                0 pfnGetSubDevices = zeDeviceGetSubDevices,
                0 pfnGetProperties = zeDeviceGetProperties,
                0 pfnGetComputeProperties = zeDeviceGetComputeProperties,
                0 pfnGetModuleProperties = zeDeviceGetModuleProperties,
                0 pfnGetCommandQueueGroupProperties = zeDeviceGetCommandQueueGroupProperties,
                0 pfnGetMemoryProperties = zeDeviceGetMemoryProperties,
                0 pfnGetMemoryAccessProperties = zeDeviceGetMemoryAccessProperties,
                0 pfnGetCacheProperties = zeDeviceGetCacheProperties,
                0 pfnGetImageProperties = zeDeviceGetImageProperties,
                0 pfnGetExternalMemoryProperties = zeDeviceGetExternalMemoryProperties,
                0 pfnGetP2PProperties = zeDeviceGetP2PProperties,
                0 pfnCanAccessPeer = zeDeviceCanAccessPeer,
                0 pfnGetStatus = zeDeviceGetStatus,
                1 pfnGetGlobalTimestamps = zeDeviceGetGlobalTimestamps,
                13 pfnGetVectorWidthPropertiesExt = zeDeviceGetVectorWidthPropertiesExt,
                14 pfnSynchronize = zeDeviceSynchronize,
                3 pfnPciGetPropertiesExt = zeDevicePciGetPropertiesExt,
                7 pfnGetRootDevice = zeDeviceGetRootDevice,
            }
            zeGetDeviceExpProcAddrTable: ze_device_exp_dditable_t {
                4 pfnGetFabricVertexExp = zeDeviceGetFabricVertexExp,
            }
            zeGetFabricVertexExpProcAddrTable: ze_fabric_vertex_exp_dditable_t {
                4 pfnGetExp = zeFabricVertexGetExp,
                4 pfnGetSubVerticesExp = zeFabricVertexGetSubVerticesExp,
                4 pfnGetPropertiesExp = zeFabricVertexGetPropertiesExp,
                4 pfnGetDeviceExp = zeFabricVertexGetDeviceExp,
            }
            zeGetFabricEdgeExpProcAddrTable: ze_fabric_edge_exp_dditable_t {
                4 pfnGetExp = zeFabricEdgeGetExp,
            }
            zeGetContextProcAddrTable: ze_context_dditable_t {
                0 pfnCreate = zeContextCreate,
                0 pfnDestroy = zeContextDestroy,
                0 pfnGetStatus = zeContextGetStatus,
                0 pfnMakeMemoryResident = zeContextMakeMemoryResident,
                0 pfnEvictMemory = zeContextEvictMemory,
                0 pfnMakeImageResident = zeContextMakeImageResident,
                0 pfnEvictImage = zeContextEvictImage,
                1 pfnCreateEx = zeContextCreateEx,
            }
            zeGetCommandQueueProcAddrTable: ze_command_queue_dditable_t {
                0 pfnCreate = zeCommandQueueCreate,
                0 pfnDestroy = zeCommandQueueDestroy,
                0 pfnExecuteCommandLists = zeCommandQueueExecuteCommandLists,
                0 pfnSynchronize = zeCommandQueueSynchronize,
                9 pfnGetOrdinal = zeCommandQueueGetOrdinal,
                9 pfnGetIndex = zeCommandQueueGetIndex,
            }
            zeGetCommandListProcAddrTable: ze_command_list_dditable_t {
                0 pfnCreate = zeCommandListCreate,
                0 pfnCreateImmediate = zeCommandListCreateImmediate,
                0 pfnDestroy = zeCommandListDestroy,
                0 pfnClose = zeCommandListClose,
                0 pfnReset = zeCommandListReset,
                0 pfnAppendWriteGlobalTimestamp = zeCommandListAppendWriteGlobalTimestamp,
                0 pfnAppendBarrier = zeCommandListAppendBarrier,
                0 pfnAppendMemoryRangesBarrier = zeCommandListAppendMemoryRangesBarrier,
                0 pfnAppendMemoryCopy = zeCommandListAppendMemoryCopy,
                0 pfnAppendMemoryFill = zeCommandListAppendMemoryFill,
                0 pfnAppendMemoryCopyRegion = zeCommandListAppendMemoryCopyRegion,
                0 pfnAppendMemoryCopyFromContext = zeCommandListAppendMemoryCopyFromContext,
                0 pfnAppendImageCopy = zeCommandListAppendImageCopy,
                0 pfnAppendImageCopyRegion = zeCommandListAppendImageCopyRegion,
                0 pfnAppendImageCopyToMemory = zeCommandListAppendImageCopyToMemory,
                0 pfnAppendImageCopyFromMemory = zeCommandListAppendImageCopyFromMemory,
                0 pfnAppendMemoryPrefetch = zeCommandListAppendMemoryPrefetch,
                0 pfnAppendMemAdvise = zeCommandListAppendMemAdvise,
                0 pfnAppendSignalEvent = zeCommandListAppendSignalEvent,
                0 pfnAppendWaitOnEvents = zeCommandListAppendWaitOnEvents,
                0 pfnAppendEventReset = zeCommandListAppendEventReset,
                0 pfnAppendQueryKernelTimestamps = zeCommandListAppendQueryKernelTimestamps,
                0 pfnAppendLaunchKernel = zeCommandListAppendLaunchKernel,
                0 pfnAppendLaunchCooperativeKernel = zeCommandListAppendLaunchCooperativeKernel,
                14 pfnAppendLaunchKernelWithParameters = zeCommandListAppendLaunchKernelWithParameters,
                14 pfnAppendLaunchKernelWithArguments = zeCommandListAppendLaunchKernelWithArguments,
                17 pfnGetFlags = zeCommandListGetFlags,
                17 pfnImmediateGetFlags = zeCommandListImmediateGetFlags,
                17 pfnImmediateGetMode = zeCommandListImmediateGetMode,
                17 pfnImmediateGetPriority = zeCommandListImmediateGetPriority,
                17 pfnAppendHostFunction = zeCommandListAppendHostFunction,
                3 pfnAppendImageCopyToMemoryExt = zeCommandListAppendImageCopyToMemoryExt,
                3 pfnAppendImageCopyFromMemoryExt = zeCommandListAppendImageCopyFromMemoryExt,
                6 pfnHostSynchronize = zeCommandListHostSynchronize,
                9 pfnGetDeviceHandle = zeCommandListGetDeviceHandle,
                9 pfnGetContextHandle = zeCommandListGetContextHandle,
                9 pfnGetOrdinal = zeCommandListGetOrdinal,
                9 pfnImmediateGetIndex = zeCommandListImmediateGetIndex,
                9 pfnIsImmediate = zeCommandListIsImmediate,
            }
            zeGetCommandListExpProcAddrTable: ze_command_list_exp_dditable_t {
                10 pfnGetNextCommandIdWithKernelsExp = zeCommandListGetNextCommandIdWithKernelsExp,
                10 pfnUpdateMutableCommandKernelsExp = zeCommandListUpdateMutableCommandKernelsExp,
                17 pfnIsMutableExp = zeCommandListIsMutableExp,
                9 pfnImmediateAppendCommandListsExp = zeCommandListImmediateAppendCommandListsExp,
                9 pfnGetNextCommandIdExp = zeCommandListGetNextCommandIdExp,
                9 pfnUpdateMutableCommandsExp = zeCommandListUpdateMutableCommandsExp,
                9 pfnUpdateMutableCommandSignalEventExp = zeCommandListUpdateMutableCommandSignalEventExp,
                9 pfnUpdateMutableCommandWaitEventsExp = zeCommandListUpdateMutableCommandWaitEventsExp,
            }
            zeGetEventProcAddrTable: ze_event_dditable_t {
                0 pfnCreate = zeEventCreate,
                0 pfnDestroy = zeEventDestroy,
                0 pfnHostSignal = zeEventHostSignal,
                0 pfnHostSynchronize = zeEventHostSynchronize,
                0 pfnQueryStatus = zeEventQueryStatus,
                0 pfnHostReset = zeEventHostReset,
                0 pfnQueryKernelTimestamp = zeEventQueryKernelTimestamp,
                15 pfnCounterBasedCreate = zeEventCounterBasedCreate,
                15 pfnCounterBasedGetIpcHandle = zeEventCounterBasedGetIpcHandle,
                15 pfnCounterBasedOpenIpcHandle = zeEventCounterBasedOpenIpcHandle,
                15 pfnCounterBasedCloseIpcHandle = zeEventCounterBasedCloseIpcHandle,
                17 pfnGetCounterBasedFlags = zeEventGetCounterBasedFlags,
            }
            zeGetEventPoolProcAddrTable: ze_event_pool_dditable_t {
                0 pfnCreate = zeEventPoolCreate,
                0 pfnDestroy = zeEventPoolDestroy,
                0 pfnGetIpcHandle = zeEventPoolGetIpcHandle,
                0 pfnOpenIpcHandle = zeEventPoolOpenIpcHandle,
                0 pfnCloseIpcHandle = zeEventPoolCloseIpcHandle,
                6 pfnPutIpcHandle = zeEventPoolPutIpcHandle,
                9 pfnGetFlags = zeEventPoolGetFlags,
            }
            zeGetFenceProcAddrTable: ze_fence_dditable_t {
                0 pfnCreate = zeFenceCreate,
                0 pfnDestroy = zeFenceDestroy,
                0 pfnHostSynchronize = zeFenceHostSynchronize,
                0 pfnQueryStatus = zeFenceQueryStatus,
                0 pfnReset = zeFenceReset,
            }
            zeGetImageProcAddrTable: ze_image_dditable_t {
                0 pfnGetProperties = zeImageGetProperties,
                0 pfnCreate = zeImageCreate,
                0 pfnDestroy = zeImageDestroy,
            }
            zeGetKernelProcAddrTable: ze_kernel_dditable_t {
                0 pfnCreate = zeKernelCreate,
                0 pfnDestroy = zeKernelDestroy,
                0 pfnSetCacheConfig = zeKernelSetCacheConfig,
                0 pfnSetGroupSize = zeKernelSetGroupSize,
                0 pfnSuggestGroupSize = zeKernelSuggestGroupSize,
                0 pfnSuggestMaxCooperativeGroupCount = zeKernelSuggestMaxCooperativeGroupCount,
                0 pfnSetArgumentValue = zeKernelSetArgumentValue,
                0 pfnSetIndirectAccess = zeKernelSetIndirectAccess,
                0 pfnGetIndirectAccess = zeKernelGetIndirectAccess,
                0 pfnGetSourceAttributes = zeKernelGetSourceAttributes,
                0 pfnGetProperties = zeKernelGetProperties,
                0 pfnGetName = zeKernelGetName,
            }
            zeGetKernelExpProcAddrTable: ze_kernel_exp_dditable_t {
                1 pfnSetGlobalOffsetExp = zeKernelSetGlobalOffsetExp,
            }
            zeGetMemProcAddrTable: ze_mem_dditable_t {
                0 pfnAllocShared = zeMemAllocShared,
                0 pfnAllocDevice = zeMemAllocDevice,
                0 pfnAllocHost = zeMemAllocHost,
                0 pfnFree = zeMemFree,
                0 pfnGetAllocProperties = zeMemGetAllocProperties,
                0 pfnGetAddressRange = zeMemGetAddressRange,
                0 pfnGetIpcHandle = zeMemGetIpcHandle,
                0 pfnOpenIpcHandle = zeMemOpenIpcHandle,
                0 pfnCloseIpcHandle = zeMemCloseIpcHandle,
                3 pfnFreeExt = zeMemFreeExt,
                6 pfnPutIpcHandle = zeMemPutIpcHandle,
            }
            zeGetModuleProcAddrTable: ze_module_dditable_t {
                0 pfnCreate = zeModuleCreate,
                0 pfnDestroy = zeModuleDestroy,
                0 pfnDynamicLink = zeModuleDynamicLink,
                0 pfnGetNativeBinary = zeModuleGetNativeBinary,
                0 pfnGetGlobalPointer = zeModuleGetGlobalPointer,
                0 pfnGetKernelNames = zeModuleGetKernelNames,
                0 pfnGetProperties = zeModuleGetProperties,
                0 pfnGetFunctionPointer = zeModuleGetFunctionPointer,
            }
            zeGetModuleBuildLogProcAddrTable: ze_module_build_log_dditable_t {
                0 pfnDestroy = zeModuleBuildLogDestroy,
                0 pfnGetString = zeModuleBuildLogGetString,
            }
            zeGetPhysicalMemProcAddrTable: ze_physical_mem_dditable_t {
                0 pfnCreate = zePhysicalMemCreate,
                0 pfnDestroy = zePhysicalMemDestroy,
                15 pfnGetProperties = zePhysicalMemGetProperties,
            }
            zeGetSamplerProcAddrTable: ze_sampler_dditable_t {
                0 pfnCreate = zeSamplerCreate,
                0 pfnDestroy = zeSamplerDestroy,
            }
            zeGetVirtualMemProcAddrTable: ze_virtual_mem_dditable_t {
                0 pfnReserve = zeVirtualMemReserve,
                0 pfnFree = zeVirtualMemFree,
                0 pfnQueryPageSize = zeVirtualMemQueryPageSize,
                0 pfnMap = zeVirtualMemMap,
                0 pfnUnmap = zeVirtualMemUnmap,
                0 pfnSetAccessAttribute = zeVirtualMemSetAccessAttribute,
                0 pfnGetAccessAttribute = zeVirtualMemGetAccessAttribute,
            }
            zesGetGlobalProcAddrTable: zes_global_dditable_t {
                5 pfnInit = zesInit,
            }
            zesGetDeviceProcAddrTable: zes_device_dditable_t {
                0 pfnGetProperties = zesDeviceGetProperties,
                0 pfnEnumMemoryModules = zesDeviceEnumMemoryModules,
                5 pfnGet = zesDeviceGet,
            }
            zesGetDriverProcAddrTable: zes_driver_dditable_t {
                5 pfnGet = zesDriverGet,
            }
            zesGetDriverExpProcAddrTable: zes_driver_exp_dditable_t {
                9 pfnGetDeviceByUuidExp = zesDriverGetDeviceByUuidExp,
            }
            zesGetMemoryProcAddrTable: zes_memory_dditable_t {
                0 pfnGetProperties = zesMemoryGetProperties,
                0 pfnGetState = zesMemoryGetState,
            }
            ; by name:
            zeIntelGetDriverVersionString, zexCounterBasedEventCreate2, zexCounterBasedEventGetIpcHandle,
            zexCounterBasedEventOpenIpcHandle, zexCounterBasedEventCloseIpcHandle, zexDriverImportExternalPointer,
            zexDriverReleaseImportedPointer, zexDriverGetHostPointerBaseAddress, zexKernelGetBaseAddress
        }
    };
}
pub(crate) use with_functions;

with_functions!(declare);
