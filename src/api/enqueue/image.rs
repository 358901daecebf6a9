//! Copies of images, bindless or not.

use level_zero::{Address, ImageCopy};
use ur_sys::*;

use crate::abi::Handle;
use crate::error::{Result, check_flags, ensure};
use crate::object::memory::image_shape::native_format;
use crate::object::plan::{self, BindlessSide, Extent, Rect};
use crate::object::{Enqueue, Events, Mem, Queue, Steps};

entry_points!(
    fn urEnqueueMemImageRead(
        hQueue: &Handle<Queue>,
        hImage: &Handle<Mem>,
        blockingRead: bool,
        origin: Extent,
        region: Extent,
        pitches: [usize; 2],
        pDst: Address,
        events: Events,
    ) -> Result<()> {
        let (call, mut steps) = (Enqueue::new(hQueue, events)?, Steps::default());
        let (from, shape) = plan::image_part(hQueue.target(), hImage, origin, region, false, &mut steps)?;
        let to = shape.memory(Rect { start: pDst, pitches }, &from.region)?;
        steps.push(ImageCopy::Read { to, from }.into());
        call.submit_using(UR_COMMAND_MEM_IMAGE_READ, steps, blockingRead, &[hImage])
    }

    fn urEnqueueMemImageWrite(
        hQueue: &Handle<Queue>,
        hImage: &Handle<Mem>,
        blockingWrite: bool,
        origin: Extent,
        region: Extent,
        pitches: [usize; 2],
        pSrc: Address,
        events: Events,
    ) -> Result<()> {
        let (call, mut steps) = (Enqueue::new(hQueue, events)?, Steps::default());
        let (to, shape) = plan::image_part(hQueue.target(), hImage, origin, region, true, &mut steps)?;
        let from = shape.memory(Rect { start: pSrc, pitches }, &to.region)?;
        steps.push(ImageCopy::Write { to, from }.into());
        call.submit_using(UR_COMMAND_MEM_IMAGE_WRITE, steps, blockingWrite, &[hImage])
    }

    fn urEnqueueMemImageCopy(
        hQueue: &Handle<Queue>,
        hImageSrc: &Handle<Mem>,
        hImageDst: &Handle<Mem>,
        srcOrigin: Extent,
        dstOrigin: Extent,
        region: Extent,
        events: Events,
    ) -> Result<()> {
        let (call, on, mut steps) = (Enqueue::new(hQueue, events)?, hQueue.target(), Steps::default());
        let (from, source) = plan::image_part(on, hImageSrc, srcOrigin, region, false, &mut steps)?;
        let (to, target) = plan::image_part(on, hImageDst, dstOrigin, region, true, &mut steps)?;
        ensure!(
            source.pixel == target.pixel,
            INVALID_MEM_OBJECT,
            "the images have pixels of different sizes"
        );
        steps.push(ImageCopy::Between { to, from }.into());
        call.submit_using(UR_COMMAND_MEM_IMAGE_COPY, steps, false, &[hImageSrc, hImageDst])
    }

    /// This release counts x in pixels, and later ones in bytes.
    #[releases(V2025_3..=V2025_3, v2025_3)]
    fn urBindlessImagesImageCopyExp(
        hQueue: &Handle<Queue>,
        pSrc: Address,
        pDst: Address,
        pSrcImageDesc: &ur_image_desc_t,
        pDstImageDesc: &ur_image_desc_t,
        pSrcImageFormat: &ur_image_format_t,
        pDstImageFormat: &ur_image_format_t,
        pCopyRegion: &ur_exp_image_copy_region_t,
        imageCopyFlags: ur_exp_image_copy_flags_t,
        events: Events,
    ) -> Result<()> {
        let (to, from) = ((pDst, pDstImageDesc, *pDstImageFormat), (pSrc, pSrcImageDesc, *pSrcImageFormat));
        let (_, pixel) = native_format(*pSrcImageFormat)?;
        copy_bindless(Enqueue::new(hQueue, events)?, to, from, pCopyRegion, pixel, imageCopyFlags)
    }

    /// The context knows which sides are images, so `imageCopyInputTypes` is only checked.
    fn urBindlessImagesImageCopyExp(
        hQueue: &Handle<Queue>,
        pSrc: Address,
        pDst: Address,
        pSrcImageDesc: &ur_image_desc_t,
        pDstImageDesc: &ur_image_desc_t,
        pSrcImageFormat: &ur_image_format_t,
        pDstImageFormat: &ur_image_format_t,
        pCopyRegion: &ur_exp_image_copy_region_t,
        imageCopyFlags: ur_exp_image_copy_flags_t,
        imageCopyInputTypes: ur_exp_image_copy_input_types_t,
        events: Events,
    ) -> Result<()> {
        let known = imageCopyInputTypes <= UR_EXP_IMAGE_COPY_INPUT_TYPES_IMAGE_TO_IMAGE;
        ensure!(known, INVALID_ENUMERATION, "imageCopyInputTypes {imageCopyInputTypes} is unknown");
        let (to, from) = ((pDst, pDstImageDesc, *pDstImageFormat), (pSrc, pSrcImageDesc, *pSrcImageFormat));
        copy_bindless(Enqueue::new(hQueue, events)?, to, from, pCopyRegion, 1, imageCopyFlags)
    }
);

fn copy_bindless(
    call: Enqueue,
    to: BindlessSide,
    from: BindlessSide,
    region: &ur_exp_image_copy_region_t,
    x_unit: usize,
    flags: ur_exp_image_copy_flags_t,
) -> Result<()> {
    check_flags(flags, UR_EXP_IMAGE_COPY_FLAGS_MASK, "imageCopyFlags")?;
    let steps = plan::bindless_copy(call.queue.target(), to, from, region, x_unit)?;
    call.submit(UR_COMMAND_MEM_IMAGE_COPY, steps, false)
}
