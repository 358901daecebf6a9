//! `urUSM*`: allocations, and the program's own memory made known to the driver.

use std::ffi::c_void;
use std::ptr;

use level_zero::{Address, Allocation, MemoryKind, Place};
use ur_sys::*;

use crate::abi::{Handle, Out, Reply, unknown_query};
use crate::error::{Result, check_flags, ensure, error};
use crate::object::usm::{Purpose, Request, Role, is_alignment};
use crate::object::{Context, Pool, Target};

/// Registration takes whole pages of the host.
const HOST_PAGE: usize = 4096;

entry_points!(
    fn urUSMHostAlloc(
        hContext: &Handle<Context>,
        pUSMDesc: Option<&ur_usm_desc_t>,
        pool: Option<&Handle<Pool>>,
        size: usize,
        ppMem: Out<*mut c_void>,
    ) -> Result<()> {
        allocate(hContext, Place::HOST, pUSMDesc, pool, size, ppMem)
    }

    fn urUSMDeviceAlloc(
        on: Target,
        pUSMDesc: Option<&ur_usm_desc_t>,
        pool: Option<&Handle<Pool>>,
        size: usize,
        ppMem: Out<*mut c_void>,
    ) -> Result<()> {
        allocate(on.context, Place::on(on.device.native), pUSMDesc, pool, size, ppMem)
    }

    fn urUSMSharedAlloc(
        on: Target,
        pUSMDesc: Option<&ur_usm_desc_t>,
        pool: Option<&Handle<Pool>>,
        size: usize,
        ppMem: Out<*mut c_void>,
    ) -> Result<()> {
        allocate(on.context, Place::shared_with(on.device.native), pUSMDesc, pool, size, ppMem)
    }

    fn urUSMPitchedAllocExp(
        on: Target,
        pUSMDesc: Option<&ur_usm_desc_t>,
        pool: Option<&Handle<Pool>>,
        widthInBytes: usize,
        height: usize,
        elementSizeBytes: usize,
        ppMem: Out<*mut c_void>,
        pResultPitch: Out<usize>,
    ) -> Result<()> {
        ensure!(widthInBytes > 0, INVALID_USM_SIZE, "widthInBytes is 0");
        let pixel = u32::try_from(elementSizeBytes).ok().filter(|&size| size > 0);
        let pixel =
            pixel.ok_or_else(|| error!(INVALID_VALUE, "elementSizeBytes cannot be {elementSizeBytes}"))?;
        let (device, width) = (on.device.native, widthInBytes.div_ceil(elementSizeBytes));
        let pitch = on.context.native.row_pitch(device, width, height, pixel)?;
        ensure!(pitch >= widthInBytes, INVALID_USM_SIZE, "widthInBytes {widthInBytes} is too large");
        allocate(on.context, Place::on(device), pUSMDesc, pool, pitch.saturating_mul(height), ppMem)?;
        pResultPitch.write(pitch);
        Ok(())
    }

    fn urUSMFree(hContext: &Handle<Context>, pMem: Address) -> Result<()> {
        hContext.usm.free(pMem, hContext.engine.fence())
    }

    fn urUSMGetMemAllocInfo(
        hContext: &Handle<Context>,
        pMem: Address,
        propName: ur_usm_alloc_info_t,
        reply: Reply,
    ) -> Result<()> {
        let (usm, place) = (&hContext.usm, hContext.usm.place_of(pMem)?);
        let known = || {
            place.ok_or_else(|| error!(INVALID_VALUE, "pMem {:p} is not USM of this context", pMem.pointer()))
        };
        let range = || known().and_then(|_| usm.range_of(pMem));
        match propName {
            UR_USM_ALLOC_INFO_TYPE => reply.value::<ur_usm_type_t>(match place.map(|place| place.kind) {
                None => UR_USM_TYPE_UNKNOWN,
                Some(MemoryKind::Host) => UR_USM_TYPE_HOST,
                Some(MemoryKind::Device) => UR_USM_TYPE_DEVICE,
                Some(MemoryKind::Shared) => UR_USM_TYPE_SHARED,
            }),
            UR_USM_ALLOC_INFO_BASE_PTR => reply.value::<*mut c_void>(range()?.0.pointer()),
            UR_USM_ALLOC_INFO_SIZE => reply.value::<usize>(range()?.1),
            UR_USM_ALLOC_INFO_DEVICE => {
                // Compute slices share their tile's native device, so the context's own come first.
                let mut devices = hContext.devices.iter().chain(hContext.devices[0].platform.devices());
                let device =
                    known()?.device.and_then(|native| devices.find(|device| device.native == native));
                reply.value::<ur_device_handle_t>(device.map_or(ptr::null_mut(), |device| device.raw()))
            }
            UR_USM_ALLOC_INFO_POOL => {
                let pool = known().map(|_| usm.find(pMem).flatten().map_or(0, |block| block.pool_handle))?;
                reply.value::<ur_usm_pool_handle_t>(ptr::with_exposed_provenance_mut(pool))
            }
            _ => Err(unknown_query(propName)),
        }
    }

    fn urUSMContextMemcpyExp(
        hContext: &Handle<Context>,
        pDst: Address,
        pSrc: Address,
        size: usize,
    ) -> Result<()> {
        ensure!(size > 0, INVALID_SIZE, "size is 0");
        hContext.usm.check_range(pDst, size, "pDst")?;
        hContext.usm.check_range(pSrc, size, "pSrc")?;
        hContext.usm.copy_now(pDst, pSrc, size)
    }

    fn urUSMImportExp(hContext: &Handle<Context>, pMem: Address, size: usize) -> Result<()> {
        ensure!((1..=isize::MAX as usize).contains(&size), INVALID_SIZE, "size cannot be {size}");
        // Importing only makes copies faster, so it is no error if it is impossible or needless.
        if hContext.native.driver.can_import_pointers()
            && hContext.usm.place_of(pMem)?.is_none()
            && let Some(import) = Allocation::import(&hContext.native, pMem, size)?
        {
            hContext.usm.foreign().add(Role::Imported, pMem, import);
        }
        Ok(())
    }

    fn urUSMReleaseExp(hContext: &Handle<Context>, pMem: Address) -> Result<()> {
        hContext.usm.foreign().end_now(&hContext.engine, Role::Imported, pMem).map(drop)
    }

    fn urUSMHostAllocRegisterExp(
        hContext: &Handle<Context>,
        pHostMem: Address,
        size: usize,
        pProperties: Option<&ur_exp_usm_host_alloc_register_properties_t>,
    ) -> Result<()> {
        let (flags, start) =
            (pProperties.map_or(0, |properties| properties.flags), pHostMem.pointer().addr());
        check_flags(flags, UR_EXP_USM_HOST_ALLOC_REGISTER_FLAGS_MASK, "pProperties->flags")?;
        ensure!(
            size > 0 && start.checked_add(size).is_some() && (start | size).is_multiple_of(HOST_PAGE),
            INVALID_VALUE,
            "pHostMem and size must give one or more whole pages"
        );
        let possible = hContext.native.driver.can_register_memory();
        ensure!(possible, UNSUPPORTED_FEATURE, "the driver cannot register host memory");
        ensure!(hContext.usm.place_of(pHostMem)?.is_none(), INVALID_VALUE, "pHostMem is USM already");
        let read_only = flags & UR_EXP_USM_HOST_ALLOC_REGISTER_FLAG_READ_ONLY != 0;
        let memory = Allocation::register(&hContext.native, pHostMem, size, read_only)?;
        hContext.usm.foreign().add(Role::Registered, pHostMem, memory);
        Ok(())
    }

    fn urUSMHostAllocUnregisterExp(hContext: &Handle<Context>, pHostMem: Address) -> Result<()> {
        let known = hContext.usm.foreign().end_now(&hContext.engine, Role::Registered, pHostMem)?;
        ensure!(known, INVALID_VALUE, "pHostMem is not registered");
        Ok(())
    }
);

#[inline(always)]
fn allocate(
    context: &Context,
    place: Place,
    desc: Option<&ur_usm_desc_t>,
    pool: Option<&Handle<Pool>>,
    size: usize,
    out: Out<*mut c_void>,
) -> Result<()> {
    let mut request = Request::new(place, size, Purpose::Program);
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
