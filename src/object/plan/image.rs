//! Plans copies to, from and between images.

use level_zero::{Address, ImageCopy, ImagePart};
use ur_sys::*;

use super::Steps;
use super::transfer::{Extent, Rect, extent, offset_of, point, span_of};
use crate::error::{Result, ensure};
use crate::object::memory::image_shape::{Shape, native_format};
use crate::object::{Mem, Target};

/// A region of an image, in pixels, as the device has it once `steps` have run, and the image's shape.
pub fn image_part(
    on: Target,
    image: &Mem,
    origin: Extent,
    size: Extent,
    writes: bool,
    steps: &mut Steps,
) -> Result<(ImagePart, Shape)> {
    let image = image.image(on.context)?;
    let region = image.shape.region(origin, size)?;
    let native = image.on(on.context, on.device.native, writes, steps)?.clone();
    Ok((ImagePart { image: native, region }, image.shape))
}

/// One side of a bindless copy as the caller gives it: image memory or an ordinary address.
pub type BindlessSide<'a> = (Address, &'a ur_image_desc_t, ur_image_format_t);

enum Located {
    Image(ImagePart, Shape),
    Memory(Rect),
}

/// `origin` and `size` begin with a number of bytes.
fn locate(on: Target, (start, desc, format): BindlessSide, origin: Extent, size: Extent) -> Result<Located> {
    let (_, pixel) = native_format(format)?;
    if let Some(memory) = on.context.bindless.find(start.pointer().addr()) {
        let pixel = memory.shape.pixel;
        let whole = origin[0].is_multiple_of(pixel) && size[0].is_multiple_of(pixel);
        ensure!(whole, INVALID_VALUE, "pCopyRegion splits a pixel of {pixel} bytes");
        let [origin, size] = [origin, size].map(|[x, y, z]| [x / pixel, y, z]);
        let region = memory.shape.region(origin, size)?;
        return Ok(Located::Image(ImagePart { image: memory.image, region }, memory.shape));
    }
    let row = if desc.rowPitch == 0 { desc.width.saturating_mul(pixel) } else { desc.rowPitch }.max(size[0]);
    let pitches = [row, offset_of([0, desc.height.max(size[1]), 0], [row, 0])?];
    span_of(size, pitches)?;
    Ok(Located::Memory(Rect { start: start.offset(offset_of(origin, pitches)?), pitches }))
}

/// `region` counts x in units of `x_unit` bytes.
pub fn bindless_copy(
    on: Target,
    to: BindlessSide,
    from: BindlessSide,
    region: &ur_exp_image_copy_region_t,
    x_unit: usize,
) -> Result<Steps> {
    use Located::{Image, Memory};
    let in_bytes = |[x, y, z]: Extent| [x.saturating_mul(x_unit), y, z];
    let [width, height, depth] = in_bytes(extent(region.copyExtent));
    let size = [width, height.max(1), depth.max(1)];
    let locate = |side, origin| locate(on, side, in_bytes(point(origin)), size);
    let copy = match (locate(to, region.dstOffset)?, locate(from, region.srcOffset)?) {
        (Memory(to), Memory(from)) => return on.planner().copy_rect(to, from, size),
        (Image(to, _), Image(from, _)) => ImageCopy::Between { to, from },
        (Image(to, shape), Memory(from)) => ImageCopy::Write { from: shape.memory(from, &to.region)?, to },
        (Memory(to), Image(from, shape)) => ImageCopy::Read { to: shape.memory(to, &from.region)?, from },
    };
    Ok(Steps::one(copy.into()))
}
