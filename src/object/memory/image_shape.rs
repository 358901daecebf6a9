//! The format and size of an image, and the regions within it.

use level_zero::sys::*;
use level_zero::{Address, Device, ImageOptions, Region};
use ur_sys::*;

use crate::error::{Result, ensure, error};
use crate::object::plan::{Extent, Rect};

#[derive(Clone, Copy)]
pub struct Shape {
    pub format: ur_image_format_t,
    /// Bytes in a pixel.
    pub pixel: usize,
    /// Width, height, depth and layers, as the program gave them.
    pub stated: [usize; 4],
    pub options: ImageOptions,
}

/// The number of channels, and what a kernel reads in x, y, z and w.
fn channels(order: ur_image_channel_order_t) -> Option<(usize, [ze_image_format_swizzle_t; 4])> {
    use level_zero::sys::{ZE_IMAGE_FORMAT_SWIZZLE_0 as ZERO, ZE_IMAGE_FORMAT_SWIZZLE_1 as ONE};
    use level_zero::sys::{ZE_IMAGE_FORMAT_SWIZZLE_A as A, ZE_IMAGE_FORMAT_SWIZZLE_B as B};
    use level_zero::sys::{ZE_IMAGE_FORMAT_SWIZZLE_G as G, ZE_IMAGE_FORMAT_SWIZZLE_R as R};
    const X: ze_image_format_swizzle_t = ZE_IMAGE_FORMAT_SWIZZLE_X;
    Some(match order {
        UR_IMAGE_CHANNEL_ORDER_R => (1, [R, ZERO, ZERO, ONE]),
        UR_IMAGE_CHANNEL_ORDER_A => (1, [A, ZERO, ZERO, ONE]),
        UR_IMAGE_CHANNEL_ORDER_RG => (2, [R, G, ZERO, ONE]),
        UR_IMAGE_CHANNEL_ORDER_RA => (2, [R, A, ZERO, ONE]),
        UR_IMAGE_CHANNEL_ORDER_RX => (2, [R, X, ZERO, ONE]),
        UR_IMAGE_CHANNEL_ORDER_RGB => (3, [R, G, B, ONE]),
        UR_IMAGE_CHANNEL_ORDER_RGX => (3, [R, G, X, ONE]),
        UR_IMAGE_CHANNEL_ORDER_RGBA => (4, [R, G, B, A]),
        UR_IMAGE_CHANNEL_ORDER_RGBX => (4, [R, G, B, X]),
        UR_IMAGE_CHANNEL_ORDER_BGRA => (4, [B, G, R, A]),
        UR_IMAGE_CHANNEL_ORDER_ARGB => (4, [A, R, G, B]),
        UR_IMAGE_CHANNEL_ORDER_ABGR => (4, [A, B, G, R]),
        _ => return None,
    })
}

/// The bytes in a channel, and how they are read.
fn channel_type(kind: ur_image_channel_type_t) -> Option<(usize, ze_image_format_type_t)> {
    Some(match kind {
        UR_IMAGE_CHANNEL_TYPE_SNORM_INT8 => (1, ZE_IMAGE_FORMAT_TYPE_SNORM),
        UR_IMAGE_CHANNEL_TYPE_SNORM_INT16 => (2, ZE_IMAGE_FORMAT_TYPE_SNORM),
        UR_IMAGE_CHANNEL_TYPE_UNORM_INT8 => (1, ZE_IMAGE_FORMAT_TYPE_UNORM),
        UR_IMAGE_CHANNEL_TYPE_UNORM_INT16 => (2, ZE_IMAGE_FORMAT_TYPE_UNORM),
        UR_IMAGE_CHANNEL_TYPE_SIGNED_INT8 => (1, ZE_IMAGE_FORMAT_TYPE_SINT),
        UR_IMAGE_CHANNEL_TYPE_SIGNED_INT16 => (2, ZE_IMAGE_FORMAT_TYPE_SINT),
        UR_IMAGE_CHANNEL_TYPE_SIGNED_INT32 => (4, ZE_IMAGE_FORMAT_TYPE_SINT),
        UR_IMAGE_CHANNEL_TYPE_UNSIGNED_INT8 => (1, ZE_IMAGE_FORMAT_TYPE_UINT),
        UR_IMAGE_CHANNEL_TYPE_UNSIGNED_INT16 => (2, ZE_IMAGE_FORMAT_TYPE_UINT),
        UR_IMAGE_CHANNEL_TYPE_UNSIGNED_INT32 => (4, ZE_IMAGE_FORMAT_TYPE_UINT),
        UR_IMAGE_CHANNEL_TYPE_HALF_FLOAT => (2, ZE_IMAGE_FORMAT_TYPE_FLOAT),
        UR_IMAGE_CHANNEL_TYPE_FLOAT => (4, ZE_IMAGE_FORMAT_TYPE_FLOAT),
        _ => return None,
    })
}

/// By the number of channels, then by their size: 1, 2 or 4 bytes.
const LAYOUTS: [[ze_image_format_layout_t; 3]; 4] = [
    [ZE_IMAGE_FORMAT_LAYOUT_8, ZE_IMAGE_FORMAT_LAYOUT_16, ZE_IMAGE_FORMAT_LAYOUT_32],
    [ZE_IMAGE_FORMAT_LAYOUT_8_8, ZE_IMAGE_FORMAT_LAYOUT_16_16, ZE_IMAGE_FORMAT_LAYOUT_32_32],
    [ZE_IMAGE_FORMAT_LAYOUT_8_8_8, ZE_IMAGE_FORMAT_LAYOUT_16_16_16, ZE_IMAGE_FORMAT_LAYOUT_32_32_32],
    [ZE_IMAGE_FORMAT_LAYOUT_8_8_8_8, ZE_IMAGE_FORMAT_LAYOUT_16_16_16_16, ZE_IMAGE_FORMAT_LAYOUT_32_32_32_32],
];

/// The driver's format, and the bytes in a pixel.
pub fn native_format(format: ur_image_format_t) -> Result<(ze_image_format_t, usize)> {
    let ur_image_format_t { channelOrder: order, channelType: kind } = format;
    let ((count, [x, y, z, w]), (bytes, type_)) =
        channels(order).zip(channel_type(kind)).ok_or_else(|| {
            error!(
                UNSUPPORTED_IMAGE_FORMAT,
                "Level Zero has no images of channel order {order} and type {kind}"
            )
        })?;
    Ok((ze_image_format_t { layout: LAYOUTS[count - 1][bytes / 2], type_, x, y, z, w }, count * bytes))
}

/// Refuses a device that has no images, as Data Center GPU Max has none.
pub fn limits_of(device: &Device) -> Result<ze_device_image_properties_t> {
    let limits = device.image_limits()?;
    ensure!(limits.maxImageDims1D > 0, UNSUPPORTED_FEATURE, "the device has no images");
    Ok(limits)
}

impl Shape {
    /// Describes an image that `device` can hold.
    pub fn new(device: &Device, format: ur_image_format_t, desc: &ur_image_desc_t) -> Result<Self> {
        let ur_image_desc_t { width, height, depth, arraySize: layers, .. } = *desc;
        let limits = limits_of(device)?;
        let (kind, size, array, longest) = match desc.type_ {
            UR_MEM_TYPE_IMAGE1D => (ZE_IMAGE_TYPE_1D, [width, 1, 1], false, limits.maxImageDims1D),
            UR_MEM_TYPE_IMAGE1D_ARRAY => (ZE_IMAGE_TYPE_1DARRAY, [width, 1, 1], true, limits.maxImageDims1D),
            UR_MEM_TYPE_IMAGE2D => (ZE_IMAGE_TYPE_2D, [width, height, 1], false, limits.maxImageDims2D),
            UR_MEM_TYPE_IMAGE2D_ARRAY => {
                (ZE_IMAGE_TYPE_2DARRAY, [width, height, 1], true, limits.maxImageDims2D)
            }
            UR_MEM_TYPE_IMAGE3D => (ZE_IMAGE_TYPE_3D, [width, height, depth], false, limits.maxImageDims3D),
            other => {
                return Err(error!(
                    INVALID_IMAGE_FORMAT_DESCRIPTOR,
                    "Level Zero has no images of type {other}"
                ));
            }
        };
        ensure!(desc.numMipLevel <= 1, UNSUPPORTED_FEATURE, "Level Zero has no mipmaps");
        let (native, pixel) = native_format(format)?;
        ensure!(
            size.iter().all(|length| (1..=longest as usize).contains(length)),
            INVALID_IMAGE_SIZE,
            "pImageDesc has the size {size:?}, and each side must be from 1 to {longest}"
        );
        let most = limits.maxImageArraySlices;
        ensure!(
            !array || (1..=most as usize).contains(&layers),
            INVALID_IMAGE_SIZE,
            "pImageDesc has {layers} layers, and must have from 1 to {most}"
        );
        let size = size.map(|length| length as u32);
        let options =
            ImageOptions { kind, format: native, size, layers: if array { layers as u32 } else { 0 } };
        Ok(Self { format, pixel, stated: [width, height, depth, layers], options })
    }

    /// In pixels. Layers take the first dimension that the image itself does not have.
    pub fn extent(&self) -> Extent {
        let ImageOptions { kind, size: [width, height, depth], layers, .. } = self.options;
        let extent = match kind {
            ZE_IMAGE_TYPE_1DARRAY => [width, layers, 1],
            ZE_IMAGE_TYPE_2DARRAY => [width, height, layers],
            _ => [width, height, depth],
        };
        extent.map(|length| length as usize)
    }

    pub fn size(&self) -> usize {
        self.pixel * self.extent().iter().product::<usize>()
    }

    pub fn whole(&self) -> ze_image_region_t {
        region([0; 3], self.extent())
    }

    /// Checks a region, in pixels. Callers name the layers of a 1D array by either y or z.
    pub fn region(&self, mut origin: Extent, mut size: Extent) -> Result<ze_image_region_t> {
        if self.options.kind == ZE_IMAGE_TYPE_1DARRAY && origin[1] == 0 && size[1] == 1 {
            origin.swap(1, 2);
            size.swap(1, 2);
        }
        let extent = self.extent();
        let fits = |axis: usize| (1..=extent[axis].saturating_sub(origin[axis])).contains(&size[axis]);
        ensure!((0..3).all(fits), INVALID_SIZE, "{size:?} pixels at {origin:?} do not fit in {extent:?}");
        Ok(region(origin, size))
    }

    /// Checks the memory on the other side of a copy of `region`. A pitch of 0 means packed.
    pub fn memory(&self, memory: Rect, region: &ze_image_region_t) -> Result<Region> {
        let (start, [mut row, mut slice]): (Address, _) = (memory.start, memory.pitches);
        let (width, height) = (region.width as usize * self.pixel, region.height as usize);
        if self.options.kind == ZE_IMAGE_TYPE_1DARRAY && slice != 0 {
            row = slice;
        }
        if row == 0 || (height == 1 && region.depth == 1) {
            row = width;
        }
        let rows = row.saturating_mul(height);
        if slice == 0 || region.depth == 1 {
            slice = rows;
        }
        ensure!(
            row >= width && slice >= rows,
            INVALID_SIZE,
            "pitches {row} and {slice} are less than the region"
        );
        if (row, slice) == (width, rows) {
            return Ok(Region { start, row_pitch: 0, slice_pitch: 0 });
        }
        // The driver takes the slice pitch of a 1D array as the distance between its layers.
        if self.options.kind == ZE_IMAGE_TYPE_1DARRAY {
            slice = row;
        }
        match (row.try_into(), slice.try_into()) {
            (Ok(row_pitch), Ok(slice_pitch)) => Ok(Region { start, row_pitch, slice_pitch }),
            _ => Err(error!(INVALID_SIZE, "pitches {row} and {slice} have more than 32 bits")),
        }
    }
}

/// Both lie within an image, whose sides have 32 bits.
fn region(origin: Extent, size: Extent) -> ze_image_region_t {
    let [[originX, originY, originZ], [width, height, depth]] = [origin, size].map(|it| it.map(|n| n as u32));
    ze_image_region_t { originX, originY, originZ, width, height, depth }
}
