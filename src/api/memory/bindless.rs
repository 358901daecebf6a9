//! `urBindlessImages*`, apart from imports and copies. Level Zero has no mipmaps, cube maps or gathers.

use std::ffi::c_void;

use level_zero::{Address, Pixels, SamplerOptions};
use ur_sys::*;

use super::image::describe;
use crate::abi::{Handle, Out, Reply};
use crate::api::ffi::{chained, native};
use crate::error::{Result, ensure, error};
use crate::object::memory::image_shape::Shape;
use crate::object::memory::{ExternalMemory, Sampling, bindless};
use crate::object::{Context, Target};

type ImageMemory = ur_exp_image_mem_native_handle_t;
type View = ur_exp_image_native_handle_t;

/// `ur_exp_image_user_pitch_desc_t`, which is newer than the headers of any release.
#[repr(C)]
struct UserPitch {
    stype: ur_structure_type_t,
    next: *const c_void,
    row: usize,
    slice: usize,
}

const USER_PITCH: ur_structure_type_t = 0x2009;

entry_points!(
    fn urBindlessImagesImageAllocateExp(
        on: Target,
        pImageFormat: &ur_image_format_t,
        pImageDesc: &ur_image_desc_t,
        phImageMem: Out<ImageMemory>,
    ) -> Result<()> {
        let shape = Shape::new(on.device.native, *pImageFormat, pImageDesc)?;
        phImageMem.write(on.add_image_memory(shape, Pixels::Own)?);
        Ok(())
    }

    fn urBindlessImagesMapExternalArrayExp(
        on: Target,
        pImageFormat: &ur_image_format_t,
        pImageDesc: &ur_image_desc_t,
        hExternalMem: &Handle<ExternalMemory>,
        phImageMem: Out<ImageMemory>,
    ) -> Result<()> {
        let shape = Shape::new(on.device.native, *pImageFormat, pImageDesc)?;
        phImageMem.write(on.add_image_memory(shape, Pixels::External(&hExternalMem.0))?);
        Ok(())
    }

    fn urBindlessImagesImageFreeExp(on: Target, hImageMem: ImageMemory) -> Result<()> {
        on.free_image_memory(hImageMem)
    }

    fn urBindlessImagesMipmapFreeExp(on: Target, hMem: ImageMemory) -> Result<()> {
        on.free_image_memory(hMem)
    }

    fn urBindlessImagesUnsampledImageCreateExp(
        on: Target,
        hImageMem: ImageMemory,
        pImageFormat: &ur_image_format_t,
        pImageDesc: &ur_image_desc_t,
        phImage: Out<View>,
    ) -> Result<()> {
        // SAFETY: the caller keeps the memory valid as long as the view, and the description begins a chain.
        phImage.write(unsafe { add_view(on, hImageMem, *pImageFormat, pImageDesc, None) }?);
        Ok(())
    }

    fn urBindlessImagesSampledImageCreateExp(
        on: Target,
        hImageMem: ImageMemory,
        pImageFormat: &ur_image_format_t,
        pImageDesc: &ur_image_desc_t,
        pSamplerDesc: &ur_sampler_desc_t,
        phImage: Out<View>,
    ) -> Result<()> {
        let sampler = Sampling::from(pSamplerDesc).options()?;
        // SAFETY: the caller keeps the memory valid as long as the view, and the description begins a chain.
        phImage.write(unsafe { add_view(on, hImageMem, *pImageFormat, pImageDesc, Some(sampler)) }?);
        Ok(())
    }

    fn urBindlessImagesUnsampledImageHandleDestroyExp(on: Target, hImage: View) -> Result<()> {
        on.destroy_image_view(hImage)
    }

    /// The sampler is part of the view, and ends with it.
    fn urBindlessImagesSampledImageHandleDestroyExp(on: Target, hImage: View) -> Result<()> {
        on.destroy_image_view(hImage)
    }

    fn urBindlessImagesImageGetInfoExp(
        hContext: &Handle<Context>,
        hImageMem: ImageMemory,
        propName: ur_image_info_t,
        reply: Reply,
    ) -> Result<()> {
        let memory = hContext.bindless.find(hImageMem);
        let memory = memory.ok_or_else(|| error!(INVALID_VALUE, "hImageMem is not image memory"))?;
        describe(&memory.shape, propName, reply)
    }

    fn urBindlessImagesGetImageMemoryHandleTypeSupportExp(
        on: Target,
        pImageDesc: &ur_image_desc_t,
        pImageFormat: &ur_image_format_t,
        imageMemHandleType: ur_exp_image_mem_type_t,
        pSupportedRet: Out<ur_bool_t>,
    ) -> Result<()> {
        let in_usm = is_usm(imageMemHandleType)?;
        pSupportedRet.write(bindless::is_supported(on, *pImageFormat, pImageDesc, in_usm).into());
        Ok(())
    }

    fn urBindlessImagesGetImageSampledHandleSupportExp(
        on: Target,
        pImageDesc: &ur_image_desc_t,
        pImageFormat: &ur_image_format_t,
        imageMemHandleType: ur_exp_image_mem_type_t,
        pSupportedRet: Out<ur_bool_t>,
    ) -> Result<()> {
        let in_usm = is_usm(imageMemHandleType)?;
        pSupportedRet.write(bindless::is_supported(on, *pImageFormat, pImageDesc, in_usm).into());
        Ok(())
    }

    fn urBindlessImagesGetImageUnsampledHandleSupportExp(
        on: Target,
        pImageDesc: &ur_image_desc_t,
        pImageFormat: &ur_image_format_t,
        imageMemHandleType: ur_exp_image_mem_type_t,
        pSupportedRet: Out<ur_bool_t>,
    ) -> Result<()> {
        let in_usm = is_usm(imageMemHandleType)?;
        pSupportedRet.write((!in_usm && bindless::is_supported(on, *pImageFormat, pImageDesc, false)).into());
        Ok(())
    }
);

fn is_usm(kind: ur_exp_image_mem_type_t) -> Result<bool> {
    let known = kind <= UR_EXP_IMAGE_MEM_TYPE_OPAQUE_HANDLE;
    ensure!(known, INVALID_ENUMERATION, "imageMemHandleType {kind} is unknown");
    Ok(kind == UR_EXP_IMAGE_MEM_TYPE_USM_POINTER)
}

/// # Safety
/// If `memory` is USM, it stays valid as long as the view. `desc` begins a chain that can be read.
unsafe fn add_view(
    on: Target,
    memory: ImageMemory,
    format: ur_image_format_t,
    desc: &ur_image_desc_t,
    sampler: Option<SamplerOptions>,
) -> Result<View> {
    // SAFETY: only the view touches the memory.
    let memory = unsafe { Address::new(native(memory, "hImageMem")?) };
    // SAFETY: that is the structure of this type.
    let stated = unsafe { chained::<UserPitch>(desc.pNext, USER_PITCH) };
    let row = stated.map(|stated| stated.row).filter(|&row| row != 0).unwrap_or(desc.rowPitch);
    on.add_image_view(
        memory,
        [row, stated.map_or(0, |stated| stated.slice)],
        Shape::new(on.device.native, format, desc)?,
        sampler,
    )
}
