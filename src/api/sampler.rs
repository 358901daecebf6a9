//! `urSampler*`.

use std::ffi::c_void;

use level_zero::Ownership;
use ur_sys::*;

use super::argument::{input, native, output};
use super::reply::{Reply, unknown_query, unsupported_query};
use crate::abi::{Handle, Object, entry};
use crate::object::{Context, Sampler};

unsafe extern "C" fn urSamplerCreate(
    hContext: ur_context_handle_t,
    pDesc: *const ur_sampler_desc_t,
    phSampler: *mut ur_sampler_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, desc, out) =
            unsafe { (Context::borrow(hContext)?, input(pDesc, "pDesc")?, output(phSampler, "phSampler")?) };
        out.write(Sampler::new(context, desc.into())?.into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urSamplerRetain(hSampler: ur_sampler_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Sampler::borrow(hSampler) }.map(Handle::retain))
}

unsafe extern "C" fn urSamplerRelease(hSampler: ur_sampler_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Sampler::take(hSampler) }.map(drop))
}

unsafe extern "C" fn urSamplerGetInfo(
    hSampler: ur_sampler_handle_t,
    propName: ur_sampler_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (sampler, reply) =
            unsafe { (Sampler::borrow(hSampler)?, Reply::new(propSize, pPropValue, pPropSizeRet)?) };
        let sampling = || sampler.sampling.ok_or_else(|| unsupported_query(propName));
        match propName {
            UR_SAMPLER_INFO_REFERENCE_COUNT => reply.value::<u32>(sampler.reference_count()),
            UR_SAMPLER_INFO_CONTEXT => reply.value::<ur_context_handle_t>(sampler.context.raw()),
            UR_SAMPLER_INFO_NORMALIZED_COORDS => reply.flag(sampling()?.normalized),
            UR_SAMPLER_INFO_ADDRESSING_MODE => {
                reply.value::<ur_sampler_addressing_mode_t>(sampling()?.addressing)
            }
            UR_SAMPLER_INFO_FILTER_MODE => reply.value::<ur_sampler_filter_mode_t>(sampling()?.filter),
            _ => Err(unknown_query(propName)),
        }
    })
}

unsafe extern "C" fn urSamplerGetNativeHandle(
    hSampler: ur_sampler_handle_t,
    phNativeSampler: *mut ur_native_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (sampler, out) =
            unsafe { (Sampler::borrow(hSampler)?, output(phNativeSampler, "phNativeSampler")?) };
        out.write(sampler.argument(sampler.context.devices[0])?);
        Ok(())
    })
}

unsafe extern "C" fn urSamplerCreateWithNativeHandle(
    hNativeSampler: ur_native_handle_t,
    hContext: ur_context_handle_t,
    pProperties: *const ur_sampler_native_properties_t,
    phSampler: *mut ur_sampler_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract, by which the handle is a sampler of this context.
    entry(|| unsafe {
        let (context, out) = (Context::borrow(hContext)?, output(phSampler, "phSampler")?);
        let ownership = Ownership::owned_if(pProperties.as_ref().is_some_and(|it| it.isNativeHandleOwned));
        let raw = native(hNativeSampler, "hNativeSampler")?;
        out.write(
            Sampler::adopt(context, level_zero::Sampler::adopt(&context.native, raw, ownership)).into_raw(),
        );
        Ok(())
    })
}

entries! {
    urSamplerCreate;
    urSamplerRetain;
    urSamplerRelease;
    urSamplerGetInfo;
    urSamplerGetNativeHandle;
    urSamplerCreateWithNativeHandle;
}
