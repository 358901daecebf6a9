//! `urMem*`, apart from what only images have. The files beside this one have the other kinds of memory.

pub mod bindless;
pub mod external;
pub mod image;
pub mod ipc;
pub mod pool;
pub mod sampler;
pub mod usm;
pub mod virtual_memory;

use level_zero::{Address, Allocation, Ownership};
use ur_sys::*;

use super::ffi::native;
use crate::abi::{Handle, Out, Released, Reply, unknown_query};
use crate::diagnostics;
use crate::error::{Result, ensure};
use crate::object::flags::MemFlags;
use crate::object::memory::{Buffer, Contents, HostData};
use crate::object::{Context, Device, Mem};

entry_points!(
    fn urMemBufferCreate(
        hContext: &Handle<Context>,
        flags: MemFlags,
        size: usize,
        pProperties: Option<&ur_buffer_properties_t>,
        phBuffer: Out<ur_mem_handle_t>,
    ) -> Result<()> {
        let host = pProperties.map(|properties| properties.pHost).filter(|host| !host.is_null());
        // SAFETY: the caller keeps the memory valid for as long as the flags say.
        let data = HostData::new(flags, host.map(|host| unsafe { Address::new(host) }))?;
        let buffer = Buffer::new(hContext, size, data)?;
        diagnostics::note_buffer();
        phBuffer.write(Mem::new(hContext, flags, Contents::Buffer(buffer)).into_raw());
        Ok(())
    }

    fn urMemBufferPartition(
        hBuffer: &Handle<Mem>,
        flags: MemFlags,
        bufferCreateType: ur_buffer_create_type_t,
        pRegion: &ur_buffer_region_t,
        phMem: Out<ur_mem_handle_t>,
    ) -> Result<()> {
        let known = bufferCreateType == UR_BUFFER_CREATE_TYPE_REGION;
        ensure!(known, INVALID_ENUMERATION, "bufferCreateType {bufferCreateType} is unknown");
        phMem.write(Mem::part(hBuffer, flags, pRegion.origin, pRegion.size)?.into_raw());
        Ok(())
    }

    fn urMemBufferCreateWithNativeHandle(
        hNativeMem: ur_native_handle_t,
        hContext: &Handle<Context>,
        ownership: Ownership,
        phMem: Out<ur_mem_handle_t>,
    ) -> Result<()> {
        // SAFETY: the caller keeps the memory valid as long as the buffer, or gives it up.
        let start = unsafe { Address::new(native(hNativeMem, "hNativeMem")?) };
        // SAFETY: it is called for the start of an allocation of this context, which the caller gives up.
        let adopt = |size| unsafe { Allocation::adopt(&hContext.native, start, size) };
        let buffer = Buffer::adopt(hContext, start, ownership, adopt)?;
        phMem.write(Mem::adopt(hContext, Contents::Buffer(buffer)).into_raw());
        Ok(())
    }

    fn urMemGetNativeHandle(
        hMem: &Handle<Mem>,
        hDevice: Option<&Handle<Device>>,
        phNativeMem: Out<ur_native_handle_t>,
    ) -> Result<()> {
        hDevice.map_or(Ok(()), |device| hMem.context.check(device))?;
        phNativeMem.write(hMem.native_handle(hDevice.map(|device| device.native))?);
        Ok(())
    }

    fn urMemRetain(hMem: &Handle<Mem>) -> Result<()> {
        hMem.retain()
    }

    fn urMemRelease(hMem: Released<Mem>) -> Result<()> {
        hMem.release()
    }

    fn urMemGetInfo(hMemory: &Handle<Mem>, propName: ur_mem_info_t, reply: Reply) -> Result<()> {
        match propName {
            UR_MEM_INFO_SIZE => reply.value::<usize>(hMemory.size()),
            UR_MEM_INFO_CONTEXT => reply.value::<ur_context_handle_t>(hMemory.context.raw()),
            UR_MEM_INFO_REFERENCE_COUNT => reply.value::<u32>(hMemory.reference_count()),
            _ => Err(unknown_query(propName)),
        }
    }
);
