//! `urSampler*`.

use level_zero::Ownership;
use ur_sys::*;

use crate::abi::{Handle, Out, Released, Reply, unknown_query, unsupported_query};
use crate::api::ffi::native;
use crate::error::Result;
use crate::object::{Context, Sampler};

entry_points!(
    fn urSamplerCreate(
        hContext: &Handle<Context>,
        pDesc: &ur_sampler_desc_t,
        phSampler: Out<ur_sampler_handle_t>,
    ) -> Result<()> {
        phSampler.write(Sampler::new(hContext, pDesc.into())?.into_raw());
        Ok(())
    }

    fn urSamplerCreateWithNativeHandle(
        hNativeSampler: ur_native_handle_t,
        hContext: &Handle<Context>,
        ownership: Ownership,
        phSampler: Out<ur_sampler_handle_t>,
    ) -> Result<()> {
        let raw = native(hNativeSampler, "hNativeSampler")?;
        // SAFETY: the caller gives a sampler of this context, and says who destroys it.
        let sampler = unsafe { level_zero::Sampler::adopt(&hContext.native, raw, ownership) };
        phSampler.write(Sampler::adopt(hContext, sampler).into_raw());
        Ok(())
    }

    fn urSamplerRetain(hSampler: &Handle<Sampler>) -> Result<()> {
        hSampler.retain()
    }

    fn urSamplerRelease(hSampler: Released<Sampler>) -> Result<()> {
        hSampler.release()
    }

    fn urSamplerGetInfo(hSampler: &Handle<Sampler>, propName: ur_sampler_info_t, reply: Reply) -> Result<()> {
        let sampling = || hSampler.sampling.ok_or_else(|| unsupported_query(propName));
        match propName {
            UR_SAMPLER_INFO_REFERENCE_COUNT => reply.value::<u32>(hSampler.reference_count()),
            UR_SAMPLER_INFO_CONTEXT => reply.value::<ur_context_handle_t>(hSampler.context.raw()),
            UR_SAMPLER_INFO_NORMALIZED_COORDS => reply.flag(sampling()?.normalized),
            UR_SAMPLER_INFO_ADDRESSING_MODE => {
                reply.value::<ur_sampler_addressing_mode_t>(sampling()?.addressing)
            }
            UR_SAMPLER_INFO_FILTER_MODE => reply.value::<ur_sampler_filter_mode_t>(sampling()?.filter),
            _ => Err(unknown_query(propName)),
        }
    }

    fn urSamplerGetNativeHandle(
        hSampler: &Handle<Sampler>,
        phNativeSampler: Out<ur_native_handle_t>,
    ) -> Result<()> {
        phNativeSampler.write(hSampler.argument(hSampler.context.devices[0])?);
        Ok(())
    }
);
