//! `urBindlessImages*`, but for the imports. Level Zero has no mipmaps, cube maps or gathers.

use std::ffi::c_void;

use level_zero::{Address, ImageCopy, ImagePart, Pixels, SamplerOptions};
use ur_sys::*;

use super::argument::{address, check_flags, input, native, output, target};
use super::enqueue::Enqueue;
use super::image::{describe, shape};
use super::plan::{extent, point};
use super::reply::Reply;
use crate::abi::{Object, Release, entry, release};
use crate::error::{Result, ensure, error};
use crate::object::image_shape::{Shape, native_format};
use crate::object::transfer::{Extent, Rect, offset_of, span_of};
use crate::object::{Context, ExternalMemory, Sampling, Steps, Target};

unsafe extern "C" fn urBindlessImagesImageAllocateExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    pImageFormat: *const ur_image_format_t,
    pImageDesc: *const ur_image_desc_t,
    phImageMem: *mut ur_exp_image_mem_native_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let (on, out) = (target(hContext, hDevice)?, output(phImageMem, "phImageMem")?);
        out.write(on.add_image_memory(shape(on.device.native, pImageFormat, pImageDesc)?, Pixels::Own)?);
        Ok(())
    })
}

unsafe extern "C" fn urBindlessImagesMapExternalArrayExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    pImageFormat: *const ur_image_format_t,
    pImageDesc: *const ur_image_desc_t,
    hExternalMem: ur_exp_external_mem_handle_t,
    phImageMem: *mut ur_exp_image_mem_native_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let (on, out) = (target(hContext, hDevice)?, output(phImageMem, "phImageMem")?);
        let pixels = Pixels::External(&ExternalMemory::borrow(hExternalMem)?.0);
        out.write(on.add_image_memory(shape(on.device.native, pImageFormat, pImageDesc)?, pixels)?);
        Ok(())
    })
}

unsafe extern "C" fn urBindlessImagesImageFreeExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    hImageMem: ur_exp_image_mem_native_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { target(hContext, hDevice) }?.free_image_memory(hImageMem))
}

/// # Safety
/// The arguments are an entry point's own.
unsafe fn add_view(
    on: Target<'_>,
    hImageMem: ur_exp_image_mem_native_handle_t,
    pImageFormat: *const ur_image_format_t,
    pImageDesc: *const ur_image_desc_t,
    sampler: Option<SamplerOptions>,
    phImage: *mut ur_exp_image_native_handle_t,
) -> Result<()> {
    // SAFETY: the caller's promise, by which USM stays valid as long as its view.
    let (memory, shape, pitch, out) = unsafe {
        (
            Address::new(native(hImageMem, "hImageMem")?),
            shape(on.device.native, pImageFormat, pImageDesc)?,
            input(pImageDesc, "pImageDesc")?.rowPitch,
            output(phImage, "phImage")?,
        )
    };
    out.write(on.add_image_view(memory, pitch, shape, sampler)?);
    Ok(())
}

unsafe extern "C" fn urBindlessImagesUnsampledImageCreateExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    hImageMem: ur_exp_image_mem_native_handle_t,
    pImageFormat: *const ur_image_format_t,
    pImageDesc: *const ur_image_desc_t,
    phImage: *mut ur_exp_image_native_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        add_view(target(hContext, hDevice)?, hImageMem, pImageFormat, pImageDesc, None, phImage)
    })
}

unsafe extern "C" fn urBindlessImagesSampledImageCreateExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    hImageMem: ur_exp_image_mem_native_handle_t,
    pImageFormat: *const ur_image_format_t,
    pImageDesc: *const ur_image_desc_t,
    pSamplerDesc: *const ur_sampler_desc_t,
    phImage: *mut ur_exp_image_native_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let (on, sampling) =
            (target(hContext, hDevice)?, Sampling::from(input(pSamplerDesc, "pSamplerDesc")?));
        add_view(on, hImageMem, pImageFormat, pImageDesc, Some(sampling.options()?), phImage)
    })
}

/// A sampler lives and ends with its view, so this serves both kinds.
unsafe extern "C" fn destroy_view(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    hImage: ur_exp_image_native_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { target(hContext, hDevice) }?.destroy_image_view(hImage))
}

unsafe extern "C" fn urBindlessImagesImageGetInfoExp(
    hContext: ur_context_handle_t,
    hImageMem: ur_exp_image_mem_native_handle_t,
    propName: ur_image_info_t,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, reply) =
            unsafe { (Context::borrow(hContext)?, Reply::of_any_size(pPropValue, pPropSizeRet)?) };
        let memory = context.bindless.find(hImageMem);
        describe(
            &memory.ok_or_else(|| error!(INVALID_VALUE, "hImageMem is not image memory"))?.shape,
            propName,
            reply,
        )
    })
}

/// Whether `device` can have such an image, in USM if `pitched`.
fn is_supported(
    device: &level_zero::Device,
    format: ur_image_format_t,
    desc: &ur_image_desc_t,
    pitched: bool,
) -> bool {
    // Intel's driver emulates three channels, for these two types only.
    let format_works =
        !matches!(format.channelOrder, UR_IMAGE_CHANNEL_ORDER_RGB | UR_IMAGE_CHANNEL_ORDER_RGX)
            || matches!(
                format.channelType,
                UR_IMAGE_CHANNEL_TYPE_UNSIGNED_INT8 | UR_IMAGE_CHANNEL_TYPE_UNSIGNED_INT16
            );
    format_works
        && (!pitched || matches!(desc.type_, UR_MEM_TYPE_IMAGE1D | UR_MEM_TYPE_IMAGE2D))
        && device.driver.has_bindless_images()
        && Shape::new(device, format, desc).is_ok()
}

/// The three questions have one signature, and differ in whether USM can be the answer.
macro_rules! support_queries {
    ($($name:ident: $allows_usm:literal;)*) => {$(
        unsafe extern "C" fn $name(
            hContext: ur_context_handle_t,
            hDevice: ur_device_handle_t,
            pImageDesc: *const ur_image_desc_t,
            pImageFormat: *const ur_image_format_t,
            imageMemHandleType: ur_exp_image_mem_type_t,
            pSupportedRet: *mut ur_bool_t,
        ) -> ur_result_t {
            // SAFETY: the entry point's contract.
            entry(|| unsafe {
                let (on, out) = (target(hContext, hDevice)?, output(pSupportedRet, "pSupportedRet")?);
                let (desc, &format) = (input(pImageDesc, "pImageDesc")?, input(pImageFormat, "pImageFormat")?);
                let known = imageMemHandleType <= UR_EXP_IMAGE_MEM_TYPE_OPAQUE_HANDLE;
                ensure!(known, INVALID_ENUMERATION, "imageMemHandleType {imageMemHandleType} is unknown");
                let pitched = imageMemHandleType == UR_EXP_IMAGE_MEM_TYPE_USM_POINTER;
                let supported = is_supported(on.device.native, format, desc, pitched);
                out.write((supported && ($allows_usm || !pitched)).into());
                Ok(())
            })
        }
    )*};
}

support_queries! {
    urBindlessImagesGetImageMemoryHandleTypeSupportExp: true;
    urBindlessImagesGetImageSampledHandleSupportExp: true;
    urBindlessImagesGetImageUnsampledHandleSupportExp: false;
}

/// One side of a copy.
enum Side {
    Image(ImagePart, Shape),
    Memory(Rect),
}

impl Side {
    /// `origin` and `size` begin with a number of bytes.
    fn new(
        on: Target<'_>,
        start: Address,
        desc: &ur_image_desc_t,
        pixel: usize,
        origin: Extent,
        size: Extent,
    ) -> Result<Self> {
        if let Some(memory) = on.context.bindless.find(start.pointer().addr()) {
            let pixel = memory.shape.pixel;
            let whole = origin[0].is_multiple_of(pixel) && size[0].is_multiple_of(pixel);
            ensure!(whole, INVALID_VALUE, "pCopyRegion splits a pixel of {pixel} bytes");
            let [origin, size] = [origin, size].map(|[x, y, z]| [x / pixel, y, z]);
            let region = memory.shape.region(origin, size)?;
            return Ok(Self::Image(ImagePart { image: memory.image, region }, memory.shape));
        }
        let row =
            if desc.rowPitch == 0 { desc.width.saturating_mul(pixel) } else { desc.rowPitch }.max(size[0]);
        let pitches = [row, offset_of([0, desc.height.max(size[1]), 0], [row, 0])?];
        span_of(size, pitches)?;
        Ok(Self::Memory(Rect { start: start.offset(offset_of(origin, pitches)?), pitches }))
    }
}

unsafe extern "C" fn urBindlessImagesImageCopyExp(
    hQueue: ur_queue_handle_t,
    pSrc: *const c_void,
    pDst: *mut c_void,
    pSrcImageDesc: *const ur_image_desc_t,
    pDstImageDesc: *const ur_image_desc_t,
    pSrcImageFormat: *const ur_image_format_t,
    pDstImageFormat: *const ur_image_format_t,
    pCopyRegion: *mut ur_exp_image_copy_region_t,
    imageCopyFlags: ur_exp_image_copy_flags_t,
    imageCopyInputTypes: ur_exp_image_copy_input_types_t,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (call, region, from, to) = unsafe {
            (
                Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?,
                input(pCopyRegion, "pCopyRegion")?,
                (
                    address(pSrc, "pSrc")?,
                    input(pSrcImageDesc, "pSrcImageDesc")?,
                    input(pSrcImageFormat, "pSrcImageFormat")?,
                ),
                (
                    address(pDst, "pDst")?,
                    input(pDstImageDesc, "pDstImageDesc")?,
                    input(pDstImageFormat, "pDstImageFormat")?,
                ),
            )
        };
        check_flags(imageCopyFlags, UR_EXP_IMAGE_COPY_FLAGS_MASK, "imageCopyFlags")?;
        let known = imageCopyInputTypes <= UR_EXP_IMAGE_COPY_INPUT_TYPES_IMAGE_TO_IMAGE;
        ensure!(known, INVALID_ENUMERATION, "imageCopyInputTypes {imageCopyInputTypes} is unknown");
        // Release 2025.3 counts x in pixels, and later ones in bytes.
        let unit = if release() == Release::V2025_3 { native_format(*from.2)?.1 } else { 1 };
        let in_bytes = |[x, y, z]: Extent| [x.saturating_mul(unit), y, z];
        let [width, height, depth] = in_bytes(extent(region.copyExtent));
        let (on, size) = (call.queue.target(), [width, height.max(1), depth.max(1)]);
        let side = |(start, desc, &format): (_, _, &_), origin| {
            Side::new(on, start, desc, native_format(format)?.1, in_bytes(point(origin)), size)
        };
        let copy = |copy: ImageCopy| Steps::one(copy.into());
        let steps = match (side(to, region.dstOffset)?, side(from, region.srcOffset)?) {
            (Side::Memory(to), Side::Memory(from)) => on.planner().copy_rect(to, from, size)?,
            (Side::Image(to, _), Side::Image(from, _)) => copy(ImageCopy::Between { to, from }),
            (Side::Image(to, shape), Side::Memory(from)) => {
                copy(ImageCopy::Write { from: shape.memory(from, &to.region)?, to })
            }
            (Side::Memory(to), Side::Image(from, shape)) => {
                copy(ImageCopy::Read { to: shape.memory(to, &from.region)?, from })
            }
        };
        call.submit(UR_COMMAND_MEM_IMAGE_COPY, steps, false)
    })
}

/// Release 2025.3 does not say what the two sides are, which the context knows anyway.
unsafe extern "C" fn copy_in_2025_3(
    hQueue: ur_queue_handle_t,
    pSrc: *const c_void,
    pDst: *mut c_void,
    pSrcImageDesc: *const ur_image_desc_t,
    pDstImageDesc: *const ur_image_desc_t,
    pSrcImageFormat: *const ur_image_format_t,
    pDstImageFormat: *const ur_image_format_t,
    pCopyRegion: *mut ur_exp_image_copy_region_t,
    imageCopyFlags: ur_exp_image_copy_flags_t,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    unsafe {
        urBindlessImagesImageCopyExp(
            hQueue,
            pSrc,
            pDst,
            pSrcImageDesc,
            pDstImageDesc,
            pSrcImageFormat,
            pDstImageFormat,
            pCopyRegion,
            imageCopyFlags,
            UR_EXP_IMAGE_COPY_INPUT_TYPES_MEM_TO_MEM,
            numEventsInWaitList,
            phEventWaitList,
            phEvent,
        )
    }
}

entries! {
    urBindlessImagesImageAllocateExp;
    urBindlessImagesMapExternalArrayExp;
    urBindlessImagesImageFreeExp;
    urBindlessImagesMipmapFreeExp =
        urBindlessImagesImageFreeExp: pfn::urBindlessImagesMipmapFreeExp, Release::EVERY;
    urBindlessImagesUnsampledImageCreateExp;
    urBindlessImagesSampledImageCreateExp;
    urBindlessImagesUnsampledImageHandleDestroyExp =
        destroy_view: pfn::urBindlessImagesUnsampledImageHandleDestroyExp, Release::EVERY;
    urBindlessImagesSampledImageHandleDestroyExp =
        destroy_view: pfn::urBindlessImagesSampledImageHandleDestroyExp, Release::EVERY;
    urBindlessImagesImageGetInfoExp;
    urBindlessImagesGetImageMemoryHandleTypeSupportExp;
    urBindlessImagesGetImageSampledHandleSupportExp;
    urBindlessImagesGetImageUnsampledHandleSupportExp;
    urBindlessImagesImageCopyExp =
        copy_in_2025_3: v2025_3::urBindlessImagesImageCopyExp, Release::V2025_3..=Release::V2025_3;
    urBindlessImagesImageCopyExp =
        urBindlessImagesImageCopyExp: pfn::urBindlessImagesImageCopyExp, Release::V2026_0..=*Release::EVERY.end();
}
