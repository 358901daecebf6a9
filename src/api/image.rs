//! `urMemImage*` and `urEnqueueMemImage*`. Origins and regions are in pixels.

use std::ffi::c_void;

use level_zero::{ImageCopy, ImagePart, Region};
use ur_sys::*;

use super::argument::{address, input, native, output};
use super::enqueue::Enqueue;
use super::mem::{host_data, ownership};
use super::plan::{extent, point};
use super::reply::{Reply, unknown_query};
use crate::abi::{Object, entry};
use crate::error::{Result, ensure};
use crate::object::image_shape::Shape;
use crate::object::transfer::Rect;
use crate::object::{Contents, Context, HostData, Image, Mem, Steps, Target};

/// The shape of an image that `device` can hold.
///
/// # Safety
/// The pointers are an entry point's own.
pub unsafe fn shape(
    device: &level_zero::Device,
    pImageFormat: *const ur_image_format_t,
    pImageDesc: *const ur_image_desc_t,
) -> Result<Shape> {
    // SAFETY: the caller's promise.
    unsafe { Shape::new(device, *input(pImageFormat, "pImageFormat")?, input(pImageDesc, "pImageDesc")?) }
}

unsafe extern "C" fn urMemImageCreate(
    hContext: ur_context_handle_t,
    flags: ur_mem_flags_t,
    pImageFormat: *const ur_image_format_t,
    pImageDesc: *const ur_image_desc_t,
    pHost: *mut c_void,
    phMem: *mut ur_mem_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, &format, desc, data, out) = unsafe {
            (
                Context::borrow(hContext)?,
                input(pImageFormat, "pImageFormat")?,
                input(pImageDesc, "pImageDesc")?,
                host_data(flags, pHost)?,
                output(phMem, "phMem")?,
            )
        };
        let pitches = [desc.rowPitch, desc.slicePitch];
        ensure!(
            (desc.stype, desc.numMipLevel, desc.numSamples) == (UR_STRUCTURE_TYPE_IMAGE_DESC, 0, 0)
                && (data.is_some() || pitches == [0, 0]),
            INVALID_IMAGE_FORMAT_DESCRIPTOR,
            "pImageDesc has a wrong stype, mip levels, samples, or pitches with no pHost"
        );
        let pixels = data.map(|(HostData::Copied(start) | HostData::Used(start))| Rect { start, pitches });
        let image = Image::new(context, Shape::new(context.devices[0].native, format, desc)?, pixels)?;
        out.write(Mem::new(context, flags, Contents::Image(image)).into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urMemImageCreateWithNativeHandle(
    hNativeMem: ur_native_handle_t,
    hContext: ur_context_handle_t,
    pImageFormat: *const ur_image_format_t,
    pImageDesc: *const ur_image_desc_t,
    pProperties: *const ur_mem_native_properties_t,
    phMem: *mut ur_mem_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract, by which the handle is an image of this context.
    entry(|| unsafe {
        let (context, out) = (Context::borrow(hContext)?, output(phMem, "phMem")?);
        let shape = shape(context.devices[0].native, pImageFormat, pImageDesc)?;
        let raw = native(hNativeMem, "hNativeMem")?;
        let image = level_zero::Image::adopt(&context.native, raw, ownership(pProperties.as_ref()));
        let contents = Contents::Image(Image::adopt(context, shape, image)?);
        out.write(Mem::new(context, UR_MEM_FLAG_READ_WRITE, contents).into_raw());
        Ok(())
    })
}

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

unsafe extern "C" fn urMemImageGetInfo(
    hMemory: ur_mem_handle_t,
    propName: ur_image_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (mem, reply) =
            unsafe { (Mem::borrow_as(hMemory, "hMemory")?, Reply::new(propSize, pPropValue, pPropSizeRet)?) };
        describe(&mem.image(&mem.context)?.shape, propName, reply)
    })
}

/// One side of a copy.
struct Window {
    /// The handle, and the name of its argument.
    image: (ur_mem_handle_t, &'static str),
    origin: ur_rect_offset_t,
    region: ur_rect_region_t,
}

impl Window {
    /// The pixels as the device has them once `steps` have run, and the shape of their image.
    ///
    /// # Safety
    /// The handle is an entry point's own.
    unsafe fn locate(&self, on: Target<'_>, writes: bool, steps: &mut Steps) -> Result<(ImagePart, Shape)> {
        // SAFETY: the caller's promise.
        let image = unsafe { Mem::borrow_as(self.image.0, self.image.1) }?.image(on.context)?;
        let region = image.shape.region(point(self.origin), extent(self.region))?;
        let native = image.on(on.context, on.device.native, writes, steps)?.clone();
        Ok((ImagePart { image: native, region }, image.shape))
    }
}

/// A read and a write have one signature, and differ in which side is which.
macro_rules! image_transfers {
    ($($name:ident($pointer:ident) = $kind:ident, $writes:literal, $copy:expr;)*) => {$(
        unsafe extern "C" fn $name(
            hQueue: ur_queue_handle_t,
            hImage: ur_mem_handle_t,
            blocking: bool,
            origin: ur_rect_offset_t,
            region: ur_rect_region_t,
            rowPitch: usize,
            slicePitch: usize,
            $pointer: *mut c_void,
            numEventsInWaitList: u32,
            phEventWaitList: *const ur_event_handle_t,
            phEvent: *mut ur_event_handle_t,
        ) -> ur_result_t {
            let (window, mut steps) = (Window { image: (hImage, "hImage"), origin, region }, Steps::default());
            let copy: fn(ImagePart, Region) -> ImageCopy = $copy;
            // SAFETY: the entry point's contract.
            entry(|| unsafe {
                let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
                let start = address($pointer, stringify!($pointer))?;
                let (part, shape) = window.locate(call.queue.target(), $writes, &mut steps)?;
                let memory = shape.memory(Rect { start, pitches: [rowPitch, slicePitch] }, &part.region)?;
                steps.push(copy(part, memory).into());
                call.submit($kind, steps, blocking)
            })
        }
    )*};
}

image_transfers! {
    urEnqueueMemImageRead(pDst) = UR_COMMAND_MEM_IMAGE_READ, false, |from, to| ImageCopy::Read { to, from };
    urEnqueueMemImageWrite(pSrc) = UR_COMMAND_MEM_IMAGE_WRITE, true, |to, from| ImageCopy::Write { to, from };
}

unsafe extern "C" fn urEnqueueMemImageCopy(
    hQueue: ur_queue_handle_t,
    hImageSrc: ur_mem_handle_t,
    hImageDst: ur_mem_handle_t,
    srcOrigin: ur_rect_offset_t,
    dstOrigin: ur_rect_offset_t,
    region: ur_rect_region_t,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
        let (on, mut steps) = (call.queue.target(), Steps::default());
        let (from, source) = Window { image: (hImageSrc, "hImageSrc"), origin: srcOrigin, region }
            .locate(on, false, &mut steps)?;
        let (to, target) = Window { image: (hImageDst, "hImageDst"), origin: dstOrigin, region }
            .locate(on, true, &mut steps)?;
        ensure!(
            source.pixel == target.pixel,
            INVALID_MEM_OBJECT,
            "the images have pixels of different sizes"
        );
        steps.push(ImageCopy::Between { to, from }.into());
        call.submit(UR_COMMAND_MEM_IMAGE_COPY, steps, false)
    })
}

entries! {
    urMemImageCreate;
    urMemImageCreateWithNativeHandle;
    urMemImageGetInfo;
    urEnqueueMemImageRead;
    urEnqueueMemImageWrite;
    urEnqueueMemImageCopy;
}
