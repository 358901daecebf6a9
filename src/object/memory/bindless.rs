//! Bindless images: memory that the program names by an opaque number, and views of it that kernels name
//! by an offset in the device's table of images.

use std::sync::Arc;

use dashmap::DashMap;
use level_zero::{Address, Image, LinearImages, Pixels, SamplerOptions};
use ur_sys::*;

use super::image_shape::Shape;
use crate::error::{Result, ensure, error};
use crate::object::{SHARDS, Target};

#[derive(Clone)]
pub struct ImageMemory {
    pub shape: Shape,
    pub image: Arc<Image>,
}

/// The index of a root device, and the offset there.
type ViewKey = (Option<usize>, usize);

pub struct Bindless {
    /// By handle, which is the address of the `Arc`. No pointer of the program's can equal one, so where UR
    /// takes either an image or pitched memory, this table tells which it was given.
    memories: DashMap<usize, ImageMemory>,
    views: DashMap<ViewKey, Arc<Image>>,
}

impl Bindless {
    pub fn new() -> Self {
        Self { memories: DashMap::with_shard_amount(SHARDS), views: DashMap::with_shard_amount(SHARDS) }
    }

    pub fn find(&self, handle: usize) -> Option<ImageMemory> {
        self.memories.get(&handle).as_deref().cloned()
    }
}

/// Whether the device can have such an image, in USM or else in image memory.
pub fn is_supported(on: Target, format: ur_image_format_t, desc: &ur_image_desc_t, in_usm: bool) -> bool {
    // Intel's driver emulates three channels, for these two types only.
    let emulated = [UR_IMAGE_CHANNEL_TYPE_UNSIGNED_INT8, UR_IMAGE_CHANNEL_TYPE_UNSIGNED_INT16];
    let three_channels =
        matches!(format.channelOrder, UR_IMAGE_CHANNEL_ORDER_RGB | UR_IMAGE_CHANNEL_ORDER_RGX);
    (!three_channels || emulated.contains(&format.channelType))
        && (!in_usm || matches!(desc.type_, UR_MEM_TYPE_IMAGE1D | UR_MEM_TYPE_IMAGE2D))
        && on.device.native.driver.has_bindless_images()
        && Shape::new(on.device.native, format, desc).is_ok()
}

impl Target<'_> {
    fn bindless_image(
        self,
        shape: &Shape,
        pixels: Pixels<'_>,
        sampler: Option<SamplerOptions>,
    ) -> Result<Arc<Image>> {
        let (context, device) = (self.context, self.device.native);
        ensure!(
            device.driver.has_bindless_images(),
            UNSUPPORTED_FEATURE,
            "the driver has no bindless images"
        );
        context
            .usm
            .retry_when_full(|| Ok(Image::bindless(&context.native, device, shape.options, pixels, sampler)?))
    }

    /// Gives the handle of new image memory.
    pub fn add_image_memory(self, shape: Shape, pixels: Pixels<'_>) -> Result<usize> {
        let image = self.bindless_image(&shape, pixels, None)?;
        let handle = Arc::as_ptr(&image).addr();
        self.context.bindless.memories.insert(handle, ImageMemory { shape, image });
        Ok(handle)
    }

    pub fn free_image_memory(self, handle: usize) -> Result<()> {
        let memory = self.context.bindless.memories.remove(&handle);
        let (_, memory) = memory.ok_or_else(|| error!(INVALID_VALUE, "hImageMem is not image memory"))?;
        self.context.retire_memory(memory.image, memory.shape.size());
        Ok(())
    }

    fn view_key(self, offset: usize) -> (Option<usize>, usize) {
        (self.context.usm.root_index(self.device.native), offset)
    }

    /// A view of USM whose rows are `pitch` bytes apart, or as far as the driver prefers if that is 0, and whose
    /// slices are `slice_pitch` apart, or follow each other if that is 0.
    fn view_of_usm(
        self,
        start: Address,
        [pitch, slice_pitch]: [usize; 2],
        shape: &Shape,
        sampler: Option<SamplerOptions>,
    ) -> Result<Arc<Image>> {
        let (context, device, [width, height, depth]) = (self.context, self.device.native, shape.extent());
        ensure!(
            context.usm.place_of(start)?.is_some(),
            INVALID_VALUE,
            "hImageMem is neither image memory nor USM"
        );
        let (row, rows) = (width * shape.pixel, height * depth);
        let usual =
            if rows > 1 { context.native.row_pitch(device, width, height, shape.pixel as u32)? } else { row };
        let pitch = if rows > 1 && pitch != 0 { pitch } else { usual };
        let packed = pitch.saturating_mul(height);
        let slice = if depth > 1 && slice_pitch != 0 { slice_pitch } else { packed };
        let custom =
            (pitch != usual || slice != packed).then_some([pitch, if slice == packed { 0 } else { slice }]);
        if custom.is_some() {
            let LinearImages { max_pitch, pitch_alignment, .. } = device.linear_images()?;
            ensure!(max_pitch > 0, UNSUPPORTED_FEATURE, "the driver takes no rowPitch but {usual}");
            ensure!(
                (row..=max_pitch).contains(&pitch) && pitch.is_multiple_of(pitch_alignment),
                INVALID_IMAGE_FORMAT_DESCRIPTOR,
                "rowPitch is {pitch}, and must be a multiple of {pitch_alignment} from {row} to {max_pitch}"
            );
        }
        ensure!(
            slice >= packed && slice.is_multiple_of(pitch),
            INVALID_IMAGE_FORMAT_DESCRIPTOR,
            "slicePitch is {slice}, and must be a multiple of {pitch} from {packed} on"
        );
        let size = slice.saturating_mul(depth - 1).saturating_add(packed - pitch + row);
        context.usm.check_range(start, size, "hImageMem")?;
        self.bindless_image(shape, Pixels::Pitched(start, custom), sampler).map_err(|cause| {
            match cause.code() {
                UR_RESULT_ERROR_UNSUPPORTED_ENUMERATION if custom.is_some() => {
                    error!(UNSUPPORTED_FEATURE, "the driver takes no rowPitch but {usual}")
                }
                _ => cause,
            }
        })
    }

    /// Gives the handle by which kernels use image memory, or USM with these row and slice `pitches`.
    pub fn add_image_view(
        self,
        memory: Address,
        pitches: [usize; 2],
        shape: Shape,
        sampler: Option<SamplerOptions>,
    ) -> Result<usize> {
        let view = match self.context.bindless.find(memory.pointer().addr()) {
            Some(viewed) => self.bindless_image(&shape, Pixels::Image(&viewed.image), sampler),
            None => self.view_of_usm(memory, pitches, &shape, sampler),
        }?;
        let offset = view.device_offset()? as usize;
        self.context.bindless.views.insert(self.view_key(offset), view);
        Ok(offset)
    }

    pub fn destroy_image_view(self, offset: usize) -> Result<()> {
        let view = self.context.bindless.views.remove(&self.view_key(offset));
        self.context
            .retire_memory(view.ok_or_else(|| error!(INVALID_VALUE, "hImage is no image of hDevice"))?, 0);
        Ok(())
    }
}
