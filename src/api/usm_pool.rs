//! `urUSMPool*`.

use std::ffi::c_void;
use std::ptr;

use ur_sys::*;

use super::argument::{chained, check_flags, input, output, target};
use super::reply::{Reply, unknown_query, unsupported_query};
use crate::abi::{Handle, Object, entry};
use crate::error::{Result, ensure};
use crate::object::usm::PoolOptions;
use crate::object::{Context, Pool};

/// The options that both kinds of pool share, and the two numbers of the limits, if there are any.
///
/// # Safety
/// `pPoolDesc` is an entry point's own.
unsafe fn read_options(
    pPoolDesc: *const ur_usm_pool_desc_t,
) -> Result<(PoolOptions, Option<(usize, usize)>)> {
    // SAFETY: the caller's promise.
    let (desc, limits, buffer) = unsafe {
        let desc = input(pPoolDesc, "pPoolDesc")?;
        (
            desc,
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

unsafe extern "C" fn urUSMPoolCreate(
    hContext: ur_context_handle_t,
    pPoolDesc: *mut ur_usm_pool_desc_t,
    ppPool: *mut ur_usm_pool_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, (options, sizes), out) =
            unsafe { (Context::borrow(hContext)?, read_options(pPoolDesc)?, output(ppPool, "ppPool")?) };
        out.write(Pool::new(context, PoolOptions { sizes, ..options }).into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urUSMPoolCreateExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    pPoolDesc: *mut ur_usm_pool_desc_t,
    pPool: *mut ur_usm_pool_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (on, (options, limits), out) =
            unsafe { (target(hContext, hDevice)?, read_options(pPoolDesc)?, output(pPool, "pPool")?) };
        // This is what SYCL's memory_pool puts in the two fields.
        let (max_size, threshold) = limits.unwrap_or_default();
        out.write(Pool::new(on.context, PoolOptions { max_size, threshold, ..options }).into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urUSMPoolRetain(pPool: ur_usm_pool_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Pool::borrow_as(pPool, "pPool") }.map(Handle::retain))
}

unsafe extern "C" fn urUSMPoolRelease(pPool: ur_usm_pool_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let pool = Pool::borrow_as(pPool, "pPool")?;
        let contexts_own = pool.is_default() && pool.reference_count() == 1;
        ensure!(
            !contexts_own,
            INVALID_VALUE,
            "the pool is a device's default, which lives as long as its context"
        );
        Pool::take(pPool).map(drop)
    })
}

unsafe extern "C" fn urUSMPoolDestroyExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    hPool: ur_usm_pool_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    unsafe {
        match entry(|| Pool::borrow(hPool)?.id_in(target(hContext, hDevice)?.context).map(drop)) {
            UR_RESULT_SUCCESS => urUSMPoolRelease(hPool),
            failure => failure,
        }
    }
}

fn describe(pool: &Handle<Pool>, name: ur_usm_pool_info_t, reply: Reply) -> Result<()> {
    let bytes = match name {
        UR_USM_POOL_INFO_REFERENCE_COUNT => return reply.value::<u32>(pool.reference_count()),
        UR_USM_POOL_INFO_CONTEXT => {
            return reply.value::<ur_context_handle_t>(ptr::with_exposed_provenance_mut(pool.context));
        }
        UR_USM_POOL_INFO_RELEASE_THRESHOLD_EXP => pool.books(|books| books.threshold),
        UR_USM_POOL_INFO_MAXIMUM_SIZE_EXP => pool.books(|books| books.max_size),
        UR_USM_POOL_INFO_RESERVED_CURRENT_EXP => pool.books(|books| books.reserved.now),
        UR_USM_POOL_INFO_RESERVED_HIGH_EXP => pool.books(|books| books.reserved.peak),
        UR_USM_POOL_INFO_USED_CURRENT_EXP => pool.books(|books| books.used.now),
        UR_USM_POOL_INFO_USED_HIGH_EXP => pool.books(|books| books.used.peak),
        _ => return Err(unknown_query(name)),
    };
    reply.value::<usize>(bytes)
}

unsafe extern "C" fn urUSMPoolGetInfo(
    hPool: ur_usm_pool_handle_t,
    propName: ur_usm_pool_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        describe(Pool::borrow(hPool)?, propName, Reply::new(propSize, pPropValue, pPropSizeRet)?)
    })
}

unsafe extern "C" fn urUSMPoolGetInfoExp(
    hPool: ur_usm_pool_handle_t,
    propName: ur_usm_pool_info_t,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        describe(Pool::borrow(hPool)?, propName, Reply::of_any_size(pPropValue, pPropSizeRet)?)
    })
}

unsafe extern "C" fn urUSMPoolSetInfoExp(
    hPool: ur_usm_pool_handle_t,
    propName: ur_usm_pool_info_t,
    pPropValue: *mut c_void,
    propSize: usize,
) -> ur_result_t {
    entry(|| {
        ensure!(propSize >= size_of::<usize>(), INVALID_SIZE, "propSize {propSize} is less than a size_t");
        // SAFETY: the entry point's contract, and the size just checked.
        let (pool, &bytes) =
            unsafe { (Pool::borrow(hPool)?, input(pPropValue.cast::<usize>(), "pPropValue")?) };
        match propName {
            UR_USM_POOL_INFO_RELEASE_THRESHOLD_EXP => pool.books(|books| books.threshold = bytes),
            UR_USM_POOL_INFO_MAXIMUM_SIZE_EXP => pool.books(|books| books.max_size = bytes),
            UR_USM_POOL_INFO_RESERVED_HIGH_EXP => pool.books(|books| books.reserved.reset_peak(bytes)),
            UR_USM_POOL_INFO_USED_HIGH_EXP => pool.books(|books| books.used.reset_peak(bytes)),
            UR_USM_POOL_INFO_REFERENCE_COUNT
            | UR_USM_POOL_INFO_CONTEXT
            | UR_USM_POOL_INFO_RESERVED_CURRENT_EXP
            | UR_USM_POOL_INFO_USED_CURRENT_EXP => return Err(unsupported_query(propName)),
            _ => return Err(unknown_query(propName)),
        }
        Ok(())
    })
}

unsafe extern "C" fn urUSMPoolGetDefaultDevicePoolExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    pPool: *mut ur_usm_pool_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (on, out) = unsafe { (target(hContext, hDevice)?, output(pPool, "pPool")?) };
        out.write(Pool::default_of(on.context, on.device));
        Ok(())
    })
}

unsafe extern "C" fn urUSMPoolGetDevicePoolExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    pPool: *mut ur_usm_pool_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (on, out) = unsafe { (target(hContext, hDevice)?, output(pPool, "pPool")?) };
        out.write(ptr::with_exposed_provenance_mut(Pool::current_of(on.context, on.device).1));
        Ok(())
    })
}

unsafe extern "C" fn urUSMPoolSetDevicePoolExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    hPool: ur_usm_pool_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (on, pool) = unsafe { (target(hContext, hDevice)?, Pool::borrow(hPool)?) };
        Pool::choose(pool, on.context, on.device)
    })
}

unsafe extern "C" fn urUSMPoolTrimToExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    hPool: ur_usm_pool_handle_t,
    minBytesToKeep: usize,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Pool::borrow(hPool)?.trim(target(hContext, hDevice)?.context, minBytesToKeep) })
}

entries! {
    urUSMPoolCreate;
    urUSMPoolCreateExp;
    urUSMPoolRetain;
    urUSMPoolRelease;
    urUSMPoolDestroyExp;
    urUSMPoolGetInfo;
    urUSMPoolGetInfoExp;
    urUSMPoolSetInfoExp;
    urUSMPoolGetDefaultDevicePoolExp;
    urUSMPoolGetDevicePoolExp;
    urUSMPoolSetDevicePoolExp;
    urUSMPoolTrimToExp;
}
