//! `urMemImage*`.

use level_zero::{Address, Ownership};
use ur_sys::*;

use crate::abi::{Handle, Out, Reply, unknown_query};
use crate::api::ffi::native;
use crate::error::{Result, ensure};
use crate::object::flags::MemFlags;
use crate::object::memory::image_shape::Shape;
use crate::object::memory::{Contents, HostData, Image};
use crate::object::plan::Rect;
use crate::object::{Context, Mem};

entry_points!(
    fn urMemImageCreate(
        hContext: &Handle<Context>,
        flags: MemFlags,
        pImageFormat: &ur_image_format_t,
        pImageDesc: &ur_image_desc_t,
        pHost: Option<Address>,
        phMem: Out<ur_mem_handle_t>,
    ) -> Result<()> {
        HostData::new(flags, pHost)?;
        let (desc, pitches) = (pImageDesc, [pImageDesc.rowPitch, pImageDesc.slicePitch]);
        ensure!(
            (desc.stype, desc.numMipLevel, desc.numSamples) == (UR_STRUCTURE_TYPE_IMAGE_DESC, 0, 0)
                && (pHost.is_some() || pitches == [0, 0]),
            INVALID_IMAGE_FORMAT_DESCRIPTOR,
            "pImageDesc has a wrong stype, mip levels, samples, or pitches with no pHost"
        );
        let shape = Shape::new(hContext.devices[0].native, *pImageFormat, desc)?;
        let image = Image::new(hContext, shape, pHost.map(|start| Rect { start, pitches }))?;
        phMem.write(Mem::new(hContext, flags, Contents::Image(image)).into_raw());
        Ok(())
    }

    fn urMemImageCreateWithNativeHandle(
        hNativeMem: ur_native_handle_t,
        hContext: &Handle<Context>,
        pImageFormat: &ur_image_format_t,
        pImageDesc: &ur_image_desc_t,
        ownership: Ownership,
        phMem: Out<ur_mem_handle_t>,
    ) -> Result<()> {
        let shape = Shape::new(hContext.devices[0].native, *pImageFormat, pImageDesc)?;
        let raw = native(hNativeMem, "hNativeMem")?;
        // SAFETY: the caller gives an image of this context, and says who destroys it.
        let image = unsafe { level_zero::Image::adopt(&hContext.native, raw, ownership) };
        let contents = Contents::Image(Image::adopt(hContext, shape, image)?);
        phMem.write(Mem::adopt(hContext, contents).into_raw());
        Ok(())
    }

    fn urMemImageGetInfo(hMemory: &Handle<Mem>, propName: ur_image_info_t, reply: Reply) -> Result<()> {
        describe(&hMemory.image(&hMemory.context)?.shape, propName, reply)
    }
);

pub fn describe(shape: &Shape, name: ur_image_info_t, reply: Reply) -> Result<()> {
    let ([width, height, depth, layers], [_, rows, slices]) = (shape.stated, shape.extent());
    match name {
        UR_IMAGE_INFO_FORMAT => reply.value::<ur_image_format_t>(shape.format),
        UR_IMAGE_INFO_ELEMENT_SIZE => reply.value::<usize>(shape.pixel),
        UR_IMAGE_INFO_ROW_PITCH => reply.value::<usize>(shape.pixel * width),
        UR_IMAGE_INFO_SLICE_PITCH => {
            reply.value::<usize>(if slices > 1 { shape.pixel * width * rows } else { 0 })
        }
        UR_IMAGE_INFO_WIDTH => reply.value::<usize>(width),
        UR_IMAGE_INFO_HEIGHT => reply.value::<usize>(height),
        UR_IMAGE_INFO_DEPTH => reply.value::<usize>(depth),
        UR_IMAGE_INFO_ARRAY_SIZE => reply.value::<usize>(layers),
        UR_IMAGE_INFO_NUM_MIP_LEVELS | UR_IMAGE_INFO_NUM_SAMPLES => reply.value::<u32>(0),
        _ => Err(unknown_query(name)),
    }
}
