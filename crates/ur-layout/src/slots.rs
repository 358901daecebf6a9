//! The order of tables and slots in `ur_dditable_t`, measured on Intel's shipped binaries.
//!
//! A slot with a range exists in those releases only. 2025.3 has one slot that no header names.

/// Hands the whole list to the macro `$consumer`.
#[macro_export]
macro_rules! with_slots {
    ($consumer:ident) => {
        $consumer! {
        urGetAdapterProcAddrTable {
            urAdapterGet
            urAdapterRelease
            urAdapterRetain
            urAdapterGetLastError
            urAdapterGetInfo
            urAdapterSetLoggerCallback
            urAdapterSetLoggerCallbackLevel
        }
        urGetPlatformProcAddrTable {
            urPlatformGet
            urPlatformGetInfo
            urPlatformGetNativeHandle
            urPlatformCreateWithNativeHandle
            urPlatformGetApiVersion
            urPlatformGetBackendOption
        }
        urGetContextProcAddrTable {
            urContextCreate
            urContextRetain
            urContextRelease
            urContextGetInfo
            urContextGetNativeHandle
            urContextCreateWithNativeHandle
            urContextSetExtendedDeleter
        }
        urGetEventProcAddrTable {
            urEventGetInfo
            urEventGetProfilingInfo
            urEventWait
            urEventRetain
            urEventRelease
            urEventGetNativeHandle
            urEventCreateWithNativeHandle
            urEventSetCallback
        }
        urGetEventExpProcAddrTable {
            urEventCreateExp [V2026_2..=V2026_2]
        }
        urGetProgramProcAddrTable {
            urProgramCreateWithIL
            urProgramCreateWithBinary
            urProgramBuild
            urProgramCompile
            urProgramLink
            urProgramRetain
            urProgramRelease
            urProgramGetFunctionPointer
            urProgramGetGlobalVariablePointer
            urProgramGetInfo
            urProgramGetBuildInfo
            urProgramSetSpecializationConstants
            urProgramGetNativeHandle
            urProgramCreateWithNativeHandle
        }
        urGetProgramExpProcAddrTable {
            urProgramDynamicLinkExp [V2026_0..=V2026_2]
            urProgramBuildExp
            urProgramCompileExp
            urProgramLinkExp
        }
        urGetKernelProcAddrTable {
            urKernelCreate
            urKernelGetInfo
            urKernelGetGroupInfo
            urKernelGetSubGroupInfo
            urKernelRetain
            urKernelRelease
            urKernelGetNativeHandle
            urKernelCreateWithNativeHandle
            urKernelGetSuggestedLocalWorkSize
            urKernelSetArgValue [V2025_3..=V2026_1]
            urKernelSetArgLocal [V2025_3..=V2026_1]
            urKernelSetArgPointer [V2025_3..=V2026_1]
            urKernelGetSuggestedLocalWorkSizeWithArgs [V2026_2..=V2026_2]
            urKernelSetExecInfo
            urKernelSetArgSampler [V2025_3..=V2026_1]
            urKernelSetArgMemObj [V2025_3..=V2026_1]
            urKernelSetSpecializationConstants
            urKernelSuggestMaxCooperativeGroupCount
        }
        urGetQueueProcAddrTable {
            urQueueGetInfo
            urQueueCreate
            urQueueRetain
            urQueueRelease
            urQueueGetNativeHandle
            urQueueCreateWithNativeHandle
            urQueueFinish
            urQueueFlush
        }
        urGetQueueExpProcAddrTable {
            urQueueBeginGraphCaptureExp [V2026_0..=V2026_2]
            urQueueBeginCaptureIntoGraphExp [V2026_0..=V2026_2]
            urQueueEndGraphCaptureExp [V2026_0..=V2026_2]
            urQueueIsGraphCaptureEnabledExp [V2026_0..=V2026_2]
            urQueueGetGraphExp [V2026_1..=V2026_2]
        }
        urGetSamplerProcAddrTable {
            urSamplerCreate
            urSamplerRetain
            urSamplerRelease
            urSamplerGetInfo
            urSamplerGetNativeHandle
            urSamplerCreateWithNativeHandle
        }
        urGetMemProcAddrTable {
            urMemImageCreate
            urMemBufferCreate
            urMemRetain
            urMemRelease
            urMemBufferPartition
            urMemGetNativeHandle
            urMemBufferCreateWithNativeHandle
            urMemImageCreateWithNativeHandle
            urMemGetInfo
            urMemImageGetInfo
        }
        urGetPhysicalMemProcAddrTable {
            urPhysicalMemCreate
            urPhysicalMemRetain
            urPhysicalMemRelease
            urPhysicalMemGetInfo
        }
        urGetEnqueueProcAddrTable {
            urEnqueueKernelLaunch [V2025_3..=V2026_1]
            urEnqueueEventsWait
            urEnqueueEventsWaitWithBarrier
            urEnqueueMemBufferRead
            urEnqueueMemBufferWrite
            urEnqueueMemBufferReadRect
            urEnqueueMemBufferWriteRect
            urEnqueueMemBufferCopy
            urEnqueueMemBufferCopyRect
            urEnqueueMemBufferFill
            urEnqueueMemImageRead
            urEnqueueMemImageWrite
            urEnqueueMemImageCopy
            urEnqueueMemBufferMap
            urEnqueueMemUnmap
            urEnqueueUSMFill
            urEnqueueUSMMemcpy
            urEnqueueUSMPrefetch
            urEnqueueUSMAdvise
            urEnqueueUSMFill2D
            urEnqueueUSMMemcpy2D
            urEnqueueDeviceGlobalVariableWrite
            urEnqueueDeviceGlobalVariableRead
            urEnqueueReadHostPipe
            urEnqueueWriteHostPipe
            urEnqueueEventsWaitWithBarrierExt
        }
        urGetEnqueueExpProcAddrTable {
            urEnqueueKernelLaunchWithArgsExp [V2026_0..=V2026_2]
            urEnqueueUSMDeviceAllocExp
            urEnqueueUSMSharedAllocExp
            urEnqueueUSMHostAllocExp
            urEnqueueUSMFreeExp
            urEnqueueTimestampRecordingExp [V2026_2..=V2026_2]
            urEnqueueCommandBufferExp
            urEnqueueTimestampRecordingExp [V2025_3..=V2026_1]
            unused [V2025_3..=V2025_3]
            urEnqueueHostTaskExp [V2026_0..=V2026_2]
            urEnqueueNativeCommandExp
            urEnqueueGraphExp [V2026_0..=V2026_2]
        }
        urGetUSMProcAddrTable {
            urUSMHostAlloc
            urUSMDeviceAlloc
            urUSMSharedAlloc
            urUSMFree
            urUSMGetMemAllocInfo
            urUSMPoolCreate
            urUSMPoolRetain
            urUSMPoolRelease
            urUSMPoolGetInfo
        }
        urGetUSMExpProcAddrTable {
            urUSMPoolCreateExp
            urUSMPoolDestroyExp
            urUSMPoolGetDefaultDevicePoolExp
            urUSMPoolGetInfoExp
            urUSMPoolSetInfoExp
            urUSMPoolSetDevicePoolExp
            urUSMPoolGetDevicePoolExp
            urUSMPoolTrimToExp
            urUSMPitchedAllocExp
            urUSMContextMemcpyExp
            urUSMHostAllocUnregisterExp [V2026_2..=V2026_2]
            urUSMHostAllocRegisterExp [V2026_2..=V2026_2]
            urUSMImportExp
            urUSMReleaseExp
        }
        urGetBindlessImagesExpProcAddrTable {
            urBindlessImagesUnsampledImageHandleDestroyExp
            urBindlessImagesSampledImageHandleDestroyExp
            urBindlessImagesImageAllocateExp
            urBindlessImagesImageFreeExp
            urBindlessImagesUnsampledImageCreateExp
            urBindlessImagesSampledImageCreateExp
            urBindlessImagesImageCopyExp
            urBindlessImagesImageGetInfoExp
            urBindlessImagesGetImageMemoryHandleTypeSupportExp
            urBindlessImagesGetImageUnsampledHandleSupportExp
            urBindlessImagesGetImageSampledHandleSupportExp
            urBindlessImagesMipmapGetLevelExp
            urBindlessImagesMipmapFreeExp
            urBindlessImagesImportExternalMemoryExp
            urBindlessImagesMapExternalArrayExp
            urBindlessImagesMapExternalLinearMemoryExp
            urBindlessImagesReleaseExternalMemoryExp
            urBindlessImagesFreeMappedLinearMemoryExp
            urBindlessImagesSupportsImportingHandleTypeExp
            urBindlessImagesImportExternalSemaphoreExp
            urBindlessImagesReleaseExternalSemaphoreExp
            urBindlessImagesWaitExternalSemaphoreExp
            urBindlessImagesSignalExternalSemaphoreExp
        }
        urGetCommandBufferExpProcAddrTable {
            urCommandBufferCreateExp
            urCommandBufferRetainExp
            urCommandBufferReleaseExp
            urCommandBufferFinalizeExp
            urCommandBufferAppendKernelLaunchExp
            urCommandBufferAppendKernelLaunchWithArgsExp [V2026_2..=V2026_2]
            urCommandBufferAppendUSMMemcpyExp
            urCommandBufferAppendUSMFillExp
            urCommandBufferAppendMemBufferCopyExp
            urCommandBufferAppendMemBufferWriteExp
            urCommandBufferAppendMemBufferReadExp
            urCommandBufferAppendMemBufferCopyRectExp
            urCommandBufferAppendMemBufferWriteRectExp
            urCommandBufferAppendMemBufferReadRectExp
            urCommandBufferAppendMemBufferFillExp
            urCommandBufferAppendUSMPrefetchExp
            urCommandBufferAppendUSMAdviseExp
            urCommandBufferAppendNativeCommandExp
            urCommandBufferUpdateKernelLaunchExp
            urCommandBufferUpdateSignalEventExp
            urCommandBufferUpdateWaitEventsExp
            urCommandBufferGetInfoExp
            urCommandBufferGetNativeHandleExp
        }
        urGetGraphExpProcAddrTable {
            urGraphCreateExp [V2026_0..=V2026_2]
            urGraphInstantiateGraphExp [V2026_0..=V2026_2]
            urGraphDestroyExp [V2026_0..=V2026_2]
            urGraphExecutableGraphDestroyExp [V2026_0..=V2026_2]
            urGraphIsEmptyExp [V2026_0..=V2026_2]
            urGraphGetIdExp [V2026_1..=V2026_2]
            urGraphSetDestructionCallbackExp [V2026_1..=V2026_2]
            urGraphDumpContentsExp [V2026_0..=V2026_2]
            urGraphGetNativeHandleExp [V2026_1..=V2026_2]
            urGraphExecutableGraphGetNativeHandleExp [V2026_1..=V2026_2]
        }
        urGetIPCExpProcAddrTable {
            urIPCGetMemHandleExp [V2026_0..=V2026_2]
            urIPCPutMemHandleExp [V2026_0..=V2026_2]
            urIPCOpenMemHandleExp [V2026_0..=V2026_2]
            urIPCCloseMemHandleExp [V2026_0..=V2026_2]
            urIPCGetPhysMemHandleExp [V2026_2..=V2026_2]
            urIPCPutPhysMemHandleExp [V2026_2..=V2026_2]
            urIPCOpenPhysMemHandleExp [V2026_2..=V2026_2]
            urIPCClosePhysMemHandleExp [V2026_2..=V2026_2]
            urIPCGetEventHandleExp [V2026_2..=V2026_2]
            urIPCPutEventHandleExp [V2026_2..=V2026_2]
            urIPCOpenEventHandleExp [V2026_2..=V2026_2]
        }
        urGetMemoryExportExpProcAddrTable {
            urMemoryExportAllocExportableMemoryExp
            urMemoryExportFreeExportableMemoryExp
            urMemoryExportExportMemoryHandleExp
        }
        urGetUsmP2PExpProcAddrTable {
            urUsmP2PEnablePeerAccessExp
            urUsmP2PDisablePeerAccessExp
            urUsmP2PPeerAccessGetInfoExp
        }
        urGetVirtualMemProcAddrTable {
            urVirtualMemGranularityGetInfo
            urVirtualMemReserve
            urVirtualMemFree
            urVirtualMemMap
            urVirtualMemUnmap
            urVirtualMemSetAccess
            urVirtualMemGetInfo
        }
        urGetDeviceProcAddrTable {
            urDeviceGet
            urDeviceGetInfo
            urDeviceRetain
            urDeviceRelease
            urDevicePartition
            urDeviceSelectBinary
            urDeviceGetNativeHandle
            urDeviceCreateWithNativeHandle
            urDeviceGetGlobalTimestamps
        }
        urGetDeviceExpProcAddrTable {
            urDeviceWaitExp [V2026_0..=V2026_2]
        }
        }
    };
}
