//! Images and samplers as OpenCL kernels take them. The numbers are those of `CL/cl.h`.

use level_zero_sys::*;

use super::api::{Id, ImageDescription};
use super::{create, runtime};

const MEM_READ_WRITE: u64 = 1;
const MEM_USE_HOST_PTR: u64 = 1 << 3;

mod order {
    pub const R: u32 = 0x10b0;
    pub const RG: u32 = 0x10b2;
    pub const RGBA: u32 = 0x10b5;
    pub const BGRA: u32 = 0x10b6;
}

/// The first channel type of each kind. Wider ones follow it, a step for each doubling.
mod narrowest {
    pub const SNORM_8: u32 = 0x10d0;
    pub const UNORM_8: u32 = 0x10d2;
    pub const SINT_8: u32 = 0x10d7;
    pub const UINT_8: u32 = 0x10da;
    pub const FLOAT_16: u32 = 0x10dd;
}

mod shape {
    pub const IMAGE_2D: u32 = 0x10f1;
    pub const IMAGE_3D: u32 = 0x10f2;
    pub const IMAGE_2D_ARRAY: u32 = 0x10f3;
    pub const IMAGE_1D: u32 = 0x10f4;
    pub const IMAGE_1D_ARRAY: u32 = 0x10f5;
}

mod sampling {
    pub const NONE: u32 = 0x1130;
    pub const CLAMP_TO_EDGE: u32 = 0x1131;
    pub const CLAMP_TO_BORDER: u32 = 0x1132;
    pub const REPEAT: u32 = 0x1133;
    pub const MIRROR: u32 = 0x1134;
    pub const NEAREST: u32 = 0x1140;
    pub const LINEAR: u32 = 0x1141;
}

fn format(format: &ze_image_format_t, channels: usize, channel_size: usize) -> Option<[u32; 2]> {
    let order = match (channels, format.x) {
        (1, _) => order::R,
        (2, _) => order::RG,
        (_, ZE_IMAGE_FORMAT_SWIZZLE_B) => order::BGRA,
        _ => order::RGBA,
    };
    let doublings = channel_size.ilog2();
    let channel = match (format.type_, channel_size) {
        (ZE_IMAGE_FORMAT_TYPE_UINT, _) => narrowest::UINT_8 + doublings,
        (ZE_IMAGE_FORMAT_TYPE_SINT, _) => narrowest::SINT_8 + doublings,
        (ZE_IMAGE_FORMAT_TYPE_UNORM, 1 | 2) => narrowest::UNORM_8 + doublings,
        (ZE_IMAGE_FORMAT_TYPE_SNORM, 1 | 2) => narrowest::SNORM_8 + doublings,
        (ZE_IMAGE_FORMAT_TYPE_FLOAT, 2 | 4) => narrowest::FLOAT_16 + doublings - 1,
        _ => return None,
    };
    Some([order, channel])
}

pub struct Image(Id);

impl Image {
    /// # Safety
    /// `pixels` is the address of tightly packed rows of that extent, which outlive the image.
    pub unsafe fn new(
        desc: &ze_image_desc_t,
        channels: usize,
        channel_size: usize,
        [width, height, depth]: [usize; 3],
        pixels: usize,
    ) -> Option<Self> {
        let (kind, layers) = match desc.type_ {
            ZE_IMAGE_TYPE_1D => (shape::IMAGE_1D, 0),
            ZE_IMAGE_TYPE_1DARRAY => (shape::IMAGE_1D_ARRAY, height),
            ZE_IMAGE_TYPE_2D => (shape::IMAGE_2D, 0),
            ZE_IMAGE_TYPE_2DARRAY => (shape::IMAGE_2D_ARRAY, depth),
            _ => (shape::IMAGE_3D, 0),
        };
        let description = ImageDescription { kind, width, height, depth, layers, unused: [0; 4] };
        let (runtime, format) = (runtime().ok()?, format(&desc.format, channels, channel_size)?);
        let flags = MEM_READ_WRITE | MEM_USE_HOST_PTR;
        // SAFETY: by this function's contract.
        let image = create("making an image", |status| unsafe {
            (runtime.cl.clCreateImage)(runtime.context, flags, &format, &description, pixels as _, status)
        });
        image.ok().map(Self)
    }

    pub fn as_argument(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // SAFETY: this is the image's only owner.
        let _ = runtime().map(|runtime| unsafe { (runtime.cl.clReleaseMemObject)(self.0) });
    }
}

pub struct Sampler(Id);

impl Sampler {
    pub fn new(desc: &ze_sampler_desc_t) -> Result<Self, String> {
        let addressing = match desc.addressMode {
            ZE_SAMPLER_ADDRESS_MODE_REPEAT => sampling::REPEAT,
            ZE_SAMPLER_ADDRESS_MODE_CLAMP => sampling::CLAMP_TO_EDGE,
            ZE_SAMPLER_ADDRESS_MODE_CLAMP_TO_BORDER => sampling::CLAMP_TO_BORDER,
            ZE_SAMPLER_ADDRESS_MODE_MIRROR => sampling::MIRROR,
            _ => sampling::NONE,
        };
        let filter = if desc.filterMode == ZE_SAMPLER_FILTER_MODE_LINEAR {
            sampling::LINEAR
        } else {
            sampling::NEAREST
        };
        let (runtime, normalized) = (runtime()?, (desc.isNormalized != 0).into());
        // SAFETY: the context lives for ever.
        let sampler = create("making a sampler", |status| unsafe {
            (runtime.cl.clCreateSampler)(runtime.context, normalized, addressing, filter, status)
        });
        sampler.map(Self)
    }

    pub fn as_argument(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        // SAFETY: this is the sampler's only owner.
        let _ = runtime().map(|runtime| unsafe { (runtime.cl.clReleaseSampler)(self.0) });
    }
}
