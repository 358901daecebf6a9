//! Images and samplers. An image is rows of ordinary memory, which OpenCL is told to use in place.

use std::sync::Arc;

use level_zero_sys::*;

use super::command::Rows;
use super::device::{Charge, Device};
use super::object;
use super::usage::Usage;
use crate::config::CONFIG;
use crate::mapping::{Mapping, PAGE};
use crate::opencl::image as cl;
use crate::referee::Rule;
use crate::{INVALID, Result};

/// The OpenCL CPU runtime's limits, which are also those of Intel's GPUs.
pub const MAX_SIDE: u32 = 16384;
pub const MAX_SIDE_3D: u32 = 2048;
pub const MAX_LAYERS: u32 = 2048;

pub struct Image {
    /// Pixels in a row, rows and slices. The layers of an array are its last dimension.
    pub extent: [usize; 3],
    pub pixel: usize,
    /// `None` in no-op mode, and for a format that OpenCL lacks: such an image can only be copied.
    pub for_kernels: Option<cl::Image>,
    pub usage: Arc<Usage>,
    pixels: Mapping,
    _charge: Charge,
}
object!(Image, _ze_image_handle_t, Image);

/// `None` in no-op mode.
pub struct Sampler(pub Option<cl::Sampler>);
object!(Sampler, _ze_sampler_handle_t, Sampler);

/// The channels of a layout, and the bytes of each.
pub fn channels(layout: ze_image_format_layout_t) -> Result<(usize, usize)> {
    Ok(match layout {
        ZE_IMAGE_FORMAT_LAYOUT_8 => (1, 1),
        ZE_IMAGE_FORMAT_LAYOUT_16 => (1, 2),
        ZE_IMAGE_FORMAT_LAYOUT_32 => (1, 4),
        ZE_IMAGE_FORMAT_LAYOUT_8_8 => (2, 1),
        ZE_IMAGE_FORMAT_LAYOUT_16_16 => (2, 2),
        ZE_IMAGE_FORMAT_LAYOUT_32_32 => (2, 4),
        ZE_IMAGE_FORMAT_LAYOUT_8_8_8_8 => (4, 1),
        ZE_IMAGE_FORMAT_LAYOUT_16_16_16_16 => (4, 2),
        ZE_IMAGE_FORMAT_LAYOUT_32_32_32_32 => (4, 4),
        _ => return Err(ZE_RESULT_ERROR_UNSUPPORTED_IMAGE_FORMAT),
    })
}

fn extent(desc: &ze_image_desc_t) -> Result<[usize; 3]> {
    let width = u32::try_from(desc.width).unwrap_or(u32::MAX);
    let (extent, limits) = match desc.type_ {
        ZE_IMAGE_TYPE_1D => ([width, 1, 1], [MAX_SIDE; 3]),
        ZE_IMAGE_TYPE_1DARRAY => ([width, desc.arraylevels, 1], [MAX_SIDE, MAX_LAYERS, 1]),
        ZE_IMAGE_TYPE_2D => ([width, desc.height, 1], [MAX_SIDE; 3]),
        ZE_IMAGE_TYPE_2DARRAY => ([width, desc.height, desc.arraylevels], [MAX_SIDE, MAX_SIDE, MAX_LAYERS]),
        ZE_IMAGE_TYPE_3D => ([width, desc.height, desc.depth], [MAX_SIDE_3D; 3]),
        _ => return Err(ZE_RESULT_ERROR_UNSUPPORTED_ENUMERATION),
    };
    let fits = extent.iter().zip(limits).all(|(side, limit)| (1..=limit).contains(side));
    if fits { Ok(extent.map(|side| side as usize)) } else { Err(ZE_RESULT_ERROR_INVALID_SIZE) }
}

impl Image {
    pub fn new(device: &Device, desc: &ze_image_desc_t) -> Result<Self> {
        let (channels, channel_size) = channels(desc.format.layout)?;
        let (extent, pixel) = (extent(desc)?, channels * channel_size);
        let size = pixel * extent.iter().product::<usize>();
        let (charge, pixels) = (device.card.charge(size)?, Mapping::allocate(size, PAGE)?);
        // SAFETY: the pixels are as many as the extent says, and a field is dropped before later ones.
        let shared = || unsafe { cl::Image::new(desc, channels, channel_size, extent, pixels.address()) };
        let for_kernels = (!CONFIG.noop).then(shared).flatten();
        let usage = Usage::new(Rule::MemoryInUse, "an image");
        Ok(Self { extent, pixel, for_kernels, usage, pixels, _charge: charge })
    }

    /// The rows of a region, or of the whole image, and their extent with the width in bytes.
    pub fn region(&self, region: Option<&ze_image_region_t>) -> Result<(Rows, [usize; 3])> {
        let (origin, size) = region.map_or(([0; 3], self.extent), |region| {
            let origin = [region.originX, region.originY, region.originZ].map(|at| at as usize);
            (origin, [region.width, region.height.max(1), region.depth.max(1)].map(|side| side as usize))
        });
        if (0..3).any(|axis| origin[axis] + size[axis] > self.extent[axis]) {
            let detail = format!("{size:?} pixels at {origin:?} lie outside an image of {:?}", self.extent);
            return Rule::OutOfBounds.refuse(INVALID, detail);
        }
        let pitch = self.pixel * self.extent[0];
        let slice_pitch = pitch * self.extent[1];
        let start =
            self.pixels.address() + origin[2] * slice_pitch + origin[1] * pitch + origin[0] * self.pixel;
        Ok((Rows { start, pitch, slice_pitch }, [size[0] * self.pixel, size[1], size[2]]))
    }
}
