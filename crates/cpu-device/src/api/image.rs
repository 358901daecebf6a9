//! Images, samplers, and copies to and from images.

use super::append::copy;
use super::prelude::*;
use crate::counters::Work;
use crate::object::command::{Command, Rows};
use crate::object::image::{self, Image, Sampler};
use crate::object::list::{Events, List};
use crate::opencl;

type Region<'a> = Option<&'a ze_image_region_t>;

pub fn zeImageGetProperties(
    _: Handle<Device>,
    desc: &ze_image_desc_t,
    out: &mut ze_image_properties_t,
) -> Result {
    image::channels(desc.format.layout)?;
    give(
        &mut out.samplerFilterFlags,
        ZE_IMAGE_SAMPLER_FILTER_FLAG_POINT | ZE_IMAGE_SAMPLER_FILTER_FLAG_LINEAR,
    )
}

pub fn zeImageCreate(
    _: Handle<Context>,
    device: Handle<Device>,
    desc: &ze_image_desc_t,
    out: &mut ze_image_handle_t,
) -> Result {
    require(desc.miplevels <= 1, UNSUPPORTED)?;
    create(out, Image::new(&device, desc)?)
}

pub fn zeImageDestroy(image: Handle<Image>) -> Result {
    image.usage.expect_idle("destroyed");
    image.usage.destroy_later(image.share());
    image.destroy()
}

/// Every image is always where the device can use it.
pub fn zeContextMakeImageResident(_: Handle<Context>, _: Handle<Device>, _: Handle<Image>) -> Result {
    Ok(())
}

pub fn zeContextEvictImage(_: Handle<Context>, _: Handle<Device>, _: Handle<Image>) -> Result {
    Ok(())
}

pub fn zeSamplerCreate(
    _: Handle<Context>,
    _: Handle<Device>,
    desc: &ze_sampler_desc_t,
    out: &mut ze_sampler_handle_t,
) -> Result {
    let is_known = desc.addressMode <= ZE_SAMPLER_ADDRESS_MODE_MIRROR
        && desc.filterMode <= ZE_SAMPLER_FILTER_MODE_LINEAR;
    require(is_known, ZE_RESULT_ERROR_INVALID_ENUMERATION)?;
    let sampler =
        (!CONFIG.noop).then(|| opencl::image::Sampler::new(desc)).transpose().map_err(|_| INVALID)?;
    create(out, Sampler(sampler))
}

/// A launch copies a sampler's state, so this is allowed while one is pending.
pub fn zeSamplerDestroy(sampler: Handle<Sampler>) -> Result {
    sampler.destroy()
}

/// Notes that `command` touches a region of an image, and gives its rows and extent.
fn touch(command: &mut Command, image: &Image, region: Region) -> Result<(Rows, [usize; 3])> {
    command.uses.push(image.usage.clone());
    image.region(region)
}

/// Rows of memory. A pitch of 0 means that they are tightly packed.
fn rows(start: usize, pitch: u32, slice_pitch: u32, [width, height, _]: [usize; 3]) -> Rows {
    let pitch = if pitch == 0 { width } else { pitch as usize };
    Rows { start, pitch, slice_pitch: if slice_pitch == 0 { pitch * height } else { slice_pitch as usize } }
}

pub fn zeCommandListAppendImageCopyRegion(
    list: Handle<List>,
    to: Handle<Image>,
    from: Handle<Image>,
    to_region: Region,
    from_region: Region,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    list.append_work(Work::Copy, Events::new(signal, count, waits), |command| {
        let ((to, extent), (from, from_extent)) =
            (touch(command, &to, to_region)?, touch(command, &from, from_region)?);
        require(extent == from_extent, INVALID)?;
        copy(command, to, from, extent)
    })
}

pub fn zeCommandListAppendImageCopy(
    list: Handle<List>,
    to: Handle<Image>,
    from: Handle<Image>,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    zeCommandListAppendImageCopyRegion(list, to, from, None, None, signal, count, waits)
}

pub fn zeCommandListAppendImageCopyToMemoryExt(
    list: Handle<List>,
    to: usize,
    image: Handle<Image>,
    region: Region,
    pitch: u32,
    slice_pitch: u32,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    list.append_work(Work::Copy, Events::new(signal, count, waits), |command| {
        let (from, extent) = touch(command, &image, region)?;
        copy(command, rows(to, pitch, slice_pitch, extent), from, extent)
    })
}

pub fn zeCommandListAppendImageCopyToMemory(
    list: Handle<List>,
    to: usize,
    image: Handle<Image>,
    region: Region,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    zeCommandListAppendImageCopyToMemoryExt(list, to, image, region, 0, 0, signal, count, waits)
}

pub fn zeCommandListAppendImageCopyFromMemoryExt(
    list: Handle<List>,
    image: Handle<Image>,
    from: usize,
    region: Region,
    pitch: u32,
    slice_pitch: u32,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    list.append_work(Work::Copy, Events::new(signal, count, waits), |command| {
        let (to, extent) = touch(command, &image, region)?;
        copy(command, to, rows(from, pitch, slice_pitch, extent), extent)
    })
}

pub fn zeCommandListAppendImageCopyFromMemory(
    list: Handle<List>,
    image: Handle<Image>,
    from: usize,
    region: Region,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    zeCommandListAppendImageCopyFromMemoryExt(list, image, from, region, 0, 0, signal, count, waits)
}
