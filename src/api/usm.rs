//! `urUSM*`: allocations, and the program's own memory made known to the driver.

use std::ffi::c_void;
use std::ptr;

use level_zero::{Address, Allocation, MemoryKind, Place};
use ur_sys::*;

use super::argument::{address, check_flags, output, target};
use super::reply::{Reply, unknown_query};
use crate::abi::{Object, entry};
use crate::error::{Result, ensure, error};
use crate::object::usm::{Purpose, Request, Role};
use crate::object::{Context, Pool};

/// Registration takes whole pages of the host.
const HOST_PAGE: usize = 4096;

/// Checks an alignment, for which 0 means any.
pub fn is_alignment(alignment: usize) -> bool {
    alignment & alignment.wrapping_sub(1) == 0
}

/// # Safety
/// The arguments are an entry point's own.
#[inline(always)]
unsafe fn allocate(
    context: &Context,
    place: Place,
    pUSMDesc: *const ur_usm_desc_t,
    pool: ur_usm_pool_handle_t,
    size: usize,
    ppMem: *mut *mut c_void,
) -> Result<()> {
    let mut request = Request::new(place, size, Purpose::Program);
    // SAFETY: the caller's promise.
    let (desc, pool, out) = unsafe { (pUSMDesc.as_ref(), Pool::optional(pool), output(ppMem, "ppMem")?) };
    if let Some(desc) = desc {
        check_flags(desc.hints, UR_USM_ADVICE_FLAGS_MASK, "pUSMDesc->hints")?;
        request.alignment = desc.align as usize;
        ensure!(is_alignment(request.alignment), INVALID_VALUE, "pUSMDesc->align is not a power of two");
    }
    if let Some(pool) = pool {
        request.pool = pool.id_in(context)?;
    }
    out.write(context.usm.allocate(&request)?.pointer());
    Ok(())
}

unsafe extern "C" fn urUSMHostAlloc(
    hContext: ur_context_handle_t,
    pUSMDesc: *const ur_usm_desc_t,
    pool: ur_usm_pool_handle_t,
    size: usize,
    ppMem: *mut *mut c_void,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { allocate(Context::borrow(hContext)?, Place::HOST, pUSMDesc, pool, size, ppMem) })
}

unsafe extern "C" fn urUSMDeviceAlloc(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    pUSMDesc: *const ur_usm_desc_t,
    pool: ur_usm_pool_handle_t,
    size: usize,
    ppMem: *mut *mut c_void,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let on = target(hContext, hDevice)?;
        allocate(on.context, Place::on(on.device.native), pUSMDesc, pool, size, ppMem)
    })
}

unsafe extern "C" fn urUSMSharedAlloc(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    pUSMDesc: *const ur_usm_desc_t,
    pool: ur_usm_pool_handle_t,
    size: usize,
    ppMem: *mut *mut c_void,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let on = target(hContext, hDevice)?;
        allocate(on.context, Place::shared_with(on.device.native), pUSMDesc, pool, size, ppMem)
    })
}

unsafe extern "C" fn urUSMPitchedAllocExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    pUSMDesc: *const ur_usm_desc_t,
    pool: ur_usm_pool_handle_t,
    widthInBytes: usize,
    height: usize,
    elementSizeBytes: usize,
    ppMem: *mut *mut c_void,
    pResultPitch: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (on, out) = unsafe { (target(hContext, hDevice)?, output(pResultPitch, "pResultPitch")?) };
        ensure!(widthInBytes > 0, INVALID_USM_SIZE, "widthInBytes is 0");
        let pixel = u32::try_from(elementSizeBytes).ok().filter(|&size| size > 0);
        let pixel =
            pixel.ok_or_else(|| error!(INVALID_VALUE, "elementSizeBytes cannot be {elementSizeBytes}"))?;
        let (device, width) = (on.device.native, widthInBytes.div_ceil(elementSizeBytes));
        let pitch = on.context.native.row_pitch(device, width, height, pixel)?;
        ensure!(pitch >= widthInBytes, INVALID_USM_SIZE, "widthInBytes {widthInBytes} is too large");
        // SAFETY: the entry point's contract.
        unsafe {
            allocate(on.context, Place::on(device), pUSMDesc, pool, pitch.saturating_mul(height), ppMem)
        }?;
        out.write(pitch);
        Ok(())
    })
}

unsafe extern "C" fn urUSMFree(hContext: ur_context_handle_t, pMem: *mut c_void) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, start) = unsafe { (Context::borrow(hContext)?, address(pMem, "pMem")?) };
        context.usm.free(start, context.engine.fence())
    })
}

unsafe extern "C" fn urUSMGetMemAllocInfo(
    hContext: ur_context_handle_t,
    pMem: *const c_void,
    propName: ur_usm_alloc_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, address, reply) = unsafe {
            (
                Context::borrow(hContext)?,
                address(pMem, "pMem")?,
                Reply::new(propSize, pPropValue, pPropSizeRet)?,
            )
        };
        let (usm, place) = (&context.usm, context.usm.place_of(address)?);
        let known = || place.ok_or_else(|| error!(INVALID_VALUE, "pMem {pMem:p} is not USM of this context"));
        match propName {
            UR_USM_ALLOC_INFO_TYPE => reply.value::<ur_usm_type_t>(match place.map(|place| place.kind) {
                None => UR_USM_TYPE_UNKNOWN,
                Some(MemoryKind::Host) => UR_USM_TYPE_HOST,
                Some(MemoryKind::Device) => UR_USM_TYPE_DEVICE,
                Some(MemoryKind::Shared) => UR_USM_TYPE_SHARED,
            }),
            UR_USM_ALLOC_INFO_BASE_PTR => {
                reply.value::<*mut c_void>(known().and_then(|_| usm.range_of(address))?.0.pointer())
            }
            UR_USM_ALLOC_INFO_SIZE => reply.value::<usize>(known().and_then(|_| usm.range_of(address))?.1),
            UR_USM_ALLOC_INFO_DEVICE => {
                // Compute slices share their tile's native device, so the context's own come first.
                let mut devices = context.devices.iter().chain(context.devices[0].platform.devices());
                let device =
                    known()?.device.and_then(|native| devices.find(|device| device.native == native));
                reply.value::<ur_device_handle_t>(device.map_or(ptr::null_mut(), |device| device.raw()))
            }
            UR_USM_ALLOC_INFO_POOL => {
                let pool =
                    known().map(|_| usm.find(address).flatten().map_or(0, |block| block.pool_handle))?;
                reply.value::<ur_usm_pool_handle_t>(ptr::with_exposed_provenance_mut(pool))
            }
            _ => Err(unknown_query(propName)),
        }
    })
}

unsafe extern "C" fn urUSMContextMemcpyExp(
    hContext: ur_context_handle_t,
    pDst: *mut c_void,
    pSrc: *const c_void,
    size: usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, to, from) =
            unsafe { (Context::borrow(hContext)?, address(pDst, "pDst")?, address(pSrc, "pSrc")?) };
        ensure!(size > 0, INVALID_SIZE, "size is 0");
        context.usm.check_range(to, size, "pDst")?;
        context.usm.check_range(from, size, "pSrc")?;
        context.usm.copy_now(to, from, size)
    })
}

unsafe extern "C" fn urUSMImportExp(
    hContext: ur_context_handle_t,
    pMem: *mut c_void,
    size: usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, start) = unsafe { (Context::borrow(hContext)?, address(pMem, "pMem")?) };
        ensure!((1..=isize::MAX as usize).contains(&size), INVALID_SIZE, "size cannot be {size}");
        // Importing only makes copies faster, so there is nothing to do where it cannot or need not be.
        if context.native.driver.can_import_pointers()
            && context.usm.place_of(start)?.is_none()
            && let Some(import) = Allocation::import(&context.native, start, size)?
        {
            context.usm.foreign.add(Role::Imported, start, import);
        }
        Ok(())
    })
}

/// Ends the driver's hold on the program's memory, which the program may unmap next. False if there is none.
fn let_go(context: &Context, role: Role, start: Address) -> Result<bool> {
    let Some(memory) = context.usm.foreign.remove(role, start) else { return Ok(false) };
    match context.engine.fence().wait() {
        Err(cause) if !cause.is_device_lost() => {
            context.usm.foreign.add(role, start, memory);
            Err(cause.into())
        }
        _ => Ok(true),
    }
}

unsafe extern "C" fn urUSMReleaseExp(hContext: ur_context_handle_t, pMem: *mut c_void) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, start) = unsafe { (Context::borrow(hContext)?, address(pMem, "pMem")?) };
        let_go(context, Role::Imported, start).map(drop)
    })
}

unsafe extern "C" fn urUSMHostAllocRegisterExp(
    hContext: ur_context_handle_t,
    pHostMem: *mut c_void,
    size: usize,
    pProperties: *const ur_exp_usm_host_alloc_register_properties_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, start, properties) =
            unsafe { (Context::borrow(hContext)?, address(pHostMem, "pHostMem")?, pProperties.as_ref()) };
        let flags = properties.map_or(0, |properties| properties.flags);
        check_flags(flags, UR_EXP_USM_HOST_ALLOC_REGISTER_FLAGS_MASK, "pProperties->flags")?;
        ensure!(
            size > 0
                && pHostMem.addr().checked_add(size).is_some()
                && (pHostMem.addr() | size).is_multiple_of(HOST_PAGE),
            INVALID_VALUE,
            "pHostMem and size must give one or more whole pages"
        );
        ensure!(
            context.native.driver.can_register_memory(),
            UNSUPPORTED_FEATURE,
            "the driver cannot register host memory"
        );
        ensure!(context.usm.place_of(start)?.is_none(), INVALID_VALUE, "pHostMem is USM already");
        let read_only = flags & UR_EXP_USM_HOST_ALLOC_REGISTER_FLAG_READ_ONLY != 0;
        let memory = Allocation::register(&context.native, start, size, read_only)?;
        context.usm.foreign.add(Role::Registered, start, memory);
        Ok(())
    })
}

unsafe extern "C" fn urUSMHostAllocUnregisterExp(
    hContext: ur_context_handle_t,
    pHostMem: *mut c_void,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, start) = unsafe { (Context::borrow(hContext)?, address(pHostMem, "pHostMem")?) };
        ensure!(let_go(context, Role::Registered, start)?, INVALID_VALUE, "pHostMem is not registered");
        Ok(())
    })
}

entries! {
    urUSMHostAlloc;
    urUSMDeviceAlloc;
    urUSMSharedAlloc;
    urUSMPitchedAllocExp;
    urUSMFree;
    urUSMGetMemAllocInfo;
    urUSMContextMemcpyExp;
    urUSMImportExp;
    urUSMReleaseExp;
    urUSMHostAllocRegisterExp;
    urUSMHostAllocUnregisterExp;
}
