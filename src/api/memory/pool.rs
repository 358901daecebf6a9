//! `urUSMPool*`.

use std::ffi::c_void;
use std::ptr;

use ur_sys::*;

use crate::abi::{Handle, Out, Released, Reply, unknown_query, unsupported_query};
use crate::api::ffi::{chained, read_prefix};
use crate::error::{Result, check_flags, ensure};
use crate::object::usm::PoolOptions;
use crate::object::{Context, Pool, Target};

entry_points!(
    fn urUSMPoolCreate(
        hContext: &Handle<Context>,
        pPoolDesc: &ur_usm_pool_desc_t,
        ppPool: Out<ur_usm_pool_handle_t>,
    ) -> Result<()> {
        // SAFETY: the description begins a chain.
        let (options, sizes) = unsafe { read_options(pPoolDesc) }?;
        ppPool.write(Pool::new(hContext, PoolOptions { sizes, ..options }).into_raw());
        Ok(())
    }

    fn urUSMPoolCreateExp(
        on: Target,
        pPoolDesc: &ur_usm_pool_desc_t,
        pPool: Out<ur_usm_pool_handle_t>,
    ) -> Result<()> {
        // SAFETY: the description begins a chain.
        let (options, limits) = unsafe { read_options(pPoolDesc) }?;
        // This is what SYCL's memory_pool puts in the two fields, with 0 for none.
        let (max_size, threshold) = limits.unwrap_or_default();
        let threshold = (threshold > 0).then_some(threshold);
        pPool.write(Pool::new(on.context, PoolOptions { max_size, threshold, ..options }).into_raw());
        Ok(())
    }

    fn urUSMPoolRetain(pPool: &Handle<Pool>) -> Result<()> {
        pPool.retain()
    }

    fn urUSMPoolRelease(pPool: Released<Pool>) -> Result<()> {
        release(pPool)
    }

    fn urUSMPoolDestroyExp(on: Target, hPool: Released<Pool>) -> Result<()> {
        hPool.id_in(on.context)?;
        release(hPool)
    }

    fn urUSMPoolGetInfo(hPool: &Handle<Pool>, propName: ur_usm_pool_info_t, reply: Reply) -> Result<()> {
        describe(hPool, propName, reply)
    }

    fn urUSMPoolGetInfoExp(hPool: &Handle<Pool>, propName: ur_usm_pool_info_t, reply: Reply) -> Result<()> {
        describe(hPool, propName, reply)
    }

    fn urUSMPoolSetInfoExp(
        hPool: &Handle<Pool>,
        propName: ur_usm_pool_info_t,
        pPropValue: *mut c_void,
        propSize: usize,
    ) -> Result<()> {
        // SAFETY: the value has `propSize` bytes.
        let bytes: usize = unsafe { read_prefix(pPropValue, propSize) }?;
        match propName {
            UR_USM_POOL_INFO_RELEASE_THRESHOLD_EXP => hPool.set_threshold(bytes),
            UR_USM_POOL_INFO_MAXIMUM_SIZE_EXP => hPool.state(|state| state.max_size = bytes),
            UR_USM_POOL_INFO_RESERVED_HIGH_EXP => hPool.state(|state| state.reserved.reset_peak(bytes)),
            UR_USM_POOL_INFO_USED_HIGH_EXP => hPool.state(|state| state.used.reset_peak(bytes)),
            UR_USM_POOL_INFO_REFERENCE_COUNT
            | UR_USM_POOL_INFO_CONTEXT
            | UR_USM_POOL_INFO_RESERVED_CURRENT_EXP
            | UR_USM_POOL_INFO_USED_CURRENT_EXP => return Err(unsupported_query(propName)),
            _ => return Err(unknown_query(propName)),
        }
        Ok(())
    }

    fn urUSMPoolGetDefaultDevicePoolExp(on: Target, pPool: Out<ur_usm_pool_handle_t>) -> Result<()> {
        pPool.write(Pool::default_of(on.context, on.device));
        Ok(())
    }

    fn urUSMPoolGetDevicePoolExp(on: Target, pPool: Out<ur_usm_pool_handle_t>) -> Result<()> {
        pPool.write(ptr::with_exposed_provenance_mut(Pool::current_of(on.context, on.device).1));
        Ok(())
    }

    fn urUSMPoolSetDevicePoolExp(on: Target, hPool: &Handle<Pool>) -> Result<()> {
        Pool::choose(hPool, on.context, on.device)
    }

    fn urUSMPoolTrimToExp(on: Target, hPool: &Handle<Pool>, minBytesToKeep: usize) -> Result<()> {
        hPool.trim(on.context, minBytesToKeep)
    }
);

/// The options that both kinds of pool share, and the two numbers of the limits, if there are any.
///
/// # Safety
/// The description's `pNext` is null or begins a chain that can be read.
unsafe fn read_options(desc: &ur_usm_pool_desc_t) -> Result<(PoolOptions, Option<(usize, usize)>)> {
    // SAFETY: those are the structures of these types.
    let (limits, buffer) = unsafe {
        (
            chained::<ur_usm_pool_limits_desc_t>(desc.pNext, UR_STRUCTURE_TYPE_USM_POOL_LIMITS_DESC),
            chained::<ur_usm_pool_buffer_desc_t>(desc.pNext, UR_STRUCTURE_TYPE_USM_POOL_BUFFER_DESC),
        )
    };
    check_flags(desc.flags, UR_USM_POOL_FLAGS_MASK, "pPoolDesc->flags")?;
    ensure!(
        buffer.is_none(),
        UNSUPPORTED_FEATURE,
        "pPoolDesc asks for a pool within the program's own memory"
    );
    let zeroed = desc.flags & UR_USM_POOL_FLAG_ZERO_INITIALIZE_BLOCK != 0;
    let limits = limits.map(|limits| (limits.maxPoolableSize, limits.minDriverAllocSize));
    Ok((PoolOptions { zeroed, ..Default::default() }, limits))
}

fn release(pool: Released<Pool>) -> Result<()> {
    let contexts_own = pool.is_default() && pool.reference_count() == 1;
    ensure!(
        !contexts_own,
        INVALID_VALUE,
        "the pool is a device's default, which lives as long as its context"
    );
    pool.release()
}

fn describe(pool: &Handle<Pool>, name: ur_usm_pool_info_t, reply: Reply) -> Result<()> {
    let bytes = match name {
        UR_USM_POOL_INFO_REFERENCE_COUNT => return reply.value::<u32>(pool.reference_count()),
        UR_USM_POOL_INFO_CONTEXT => {
            return reply.value::<ur_context_handle_t>(ptr::with_exposed_provenance_mut(pool.context));
        }
        UR_USM_POOL_INFO_RELEASE_THRESHOLD_EXP => pool.state(|state| state.threshold.unwrap_or(0)),
        UR_USM_POOL_INFO_MAXIMUM_SIZE_EXP => pool.state(|state| state.max_size),
        UR_USM_POOL_INFO_RESERVED_CURRENT_EXP => pool.reserved(),
        UR_USM_POOL_INFO_RESERVED_HIGH_EXP => pool.state(|state| state.reserved.peak),
        UR_USM_POOL_INFO_USED_CURRENT_EXP => pool.state(|state| state.used.now),
        UR_USM_POOL_INFO_USED_HIGH_EXP => pool.state(|state| state.used.peak),
        _ => return Err(unknown_query(name)),
    };
    reply.value::<usize>(bytes)
}
