//! Unified shared memory: allocations, and what the driver knows of an address.

mod external;
mod fd;
mod ipc;
mod map;
mod shared;
mod virtual_memory;

use std::ffi::c_void;
use std::os::fd::RawFd;
use std::ptr;
use std::sync::Arc;

use level_zero_sys::*;
use threading::{Mutex, rank};

pub use self::external::ExternalMemory;
pub use self::ipc::{IpcHandle, duplicate_from};
pub(crate) use self::map::MapEntry;
pub use self::map::{Mapped, MemoryChange, MemoryMap};
pub use self::shared::SharedMemory;
pub use self::virtual_memory::{PhysicalMemory, VirtualRange};
use crate::descriptor::Descriptor;
use crate::{Address, Context, Device, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryKind {
    Host,
    Device,
    Shared,
}

/// Where memory lives. Host memory has no device, and shared memory need not have one.
#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    pub kind: MemoryKind,
    pub device: Option<&'static Device>,
}

impl Place {
    pub const HOST: Self = Self { kind: MemoryKind::Host, device: None };

    pub fn on(device: &'static Device) -> Self {
        Self { kind: MemoryKind::Device, device: Some(device) }
    }

    pub fn shared_with(device: &'static Device) -> Self {
        Self { kind: MemoryKind::Shared, device: Some(device) }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct AllocationOptions {
    /// A power of two, or 0 for the driver's choice.
    pub alignment: usize,
    /// Lifts the limit of `maxMemAllocSize`.
    pub relaxed: bool,
    /// The ways in which device memory can be exported, if any.
    pub export: ze_external_memory_type_flags_t,
}

/// The call that ends an [`Allocation`].
#[derive(Clone, Copy, PartialEq)]
enum Release {
    Free,
    CloseIpc,
    Unimport,
    Unregister,
}

/// A range that the driver knows.
pub struct Allocation {
    start: Address,
    size: usize,
    /// Whether it is host memory that the driver allocated for us.
    writable: bool,
    release: Release,
    context: Arc<Context>,
}

impl Allocation {
    /// `place` is `None` if only the driver knows it.
    fn wrap(
        context: &Arc<Context>,
        start: *mut c_void,
        size: usize,
        place: Option<Place>,
        release: Release,
    ) -> Self {
        // SAFETY: whoever made `context` has accepted its contract.
        let start = unsafe { Address::new(start) };
        place.inspect(|&place| MemoryMap::insert(start, size, place));
        Self { start, size, writable: false, release, context: context.clone() }
    }

    pub fn new(
        context: &Arc<Context>,
        place: Place,
        size: usize,
        options: AllocationOptions,
    ) -> Result<Self> {
        let relaxed = ze_relaxed_allocation_limits_exp_desc_t {
            flags: ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE,
            ..Descriptor::new()
        };
        let mut next = if options.relaxed { ptr::from_ref(&relaxed).cast() } else { ptr::null() };
        let export =
            ze_external_memory_export_desc_t { pNext: next, flags: options.export, ..Descriptor::new() };
        if options.export != 0 {
            next = ptr::from_ref(&export).cast();
        }
        // SAFETY: the chain is made of locals.
        let mut allocation = unsafe { Self::with_chain(context, place, size, options.alignment, next) }?;
        allocation.writable = place.kind == MemoryKind::Host;
        Ok(allocation)
    }

    /// # Safety
    /// `next` is null, or a chain that extends the descriptor of `place`.
    unsafe fn with_chain(
        context: &Arc<Context>,
        place: Place,
        size: usize,
        alignment: usize,
        next: *const c_void,
    ) -> Result<Self> {
        let (api, raw) = (context.api(), context.raw());
        let device = place.device.map_or(ptr::null_mut(), Device::raw);
        let on_device = ze_device_mem_alloc_desc_t { pNext: next, ..Descriptor::new() };
        let mut on_host = ze_host_mem_alloc_desc_t::new();
        let mut start = ptr::null_mut();
        // SAFETY: the descriptors and the output are locals; the chain is the caller's promise.
        unsafe {
            match place.kind {
                MemoryKind::Host => {
                    on_host.pNext = next;
                    call!(api, zeMemAllocHost(raw, &on_host, size, alignment, &mut start))
                }
                MemoryKind::Device => {
                    call!(api, zeMemAllocDevice(raw, &on_device, size, alignment, device, &mut start))
                }
                MemoryKind::Shared => {
                    call!(
                        api,
                        zeMemAllocShared(raw, &on_device, &on_host, size, alignment, device, &mut start)
                    )
                }
            }
        }?;
        Ok(Self::wrap(context, start, size, Some(place), Release::Free))
    }

    /// # Safety
    /// `start` begins an allocation of `context` that nobody else will free.
    pub unsafe fn adopt(context: &Arc<Context>, start: Address, size: usize) -> Self {
        Self::wrap(context, start.pointer(), size, None, Release::Free)
    }

    /// Turns whole pages of the program's own memory into host memory, at the same address.
    pub fn register(context: &Arc<Context>, start: Address, size: usize, read_only: bool) -> Result<Self> {
        let system = ze_external_memmap_sysmem_ext_desc_t {
            pSystemMemory: start.pointer(),
            size: size as u64,
            ..Descriptor::new()
        };
        let desc = ze_host_mem_alloc_desc_t {
            pNext: ptr::from_ref(&system).cast(),
            flags: if read_only { ZE_HOST_MEM_ALLOC_FLAG_MEM_READ_ONLY } else { 0 },
            ..Descriptor::new()
        };
        let mut mapped = ptr::null_mut();
        // SAFETY: the descriptors and the output are locals, and the context's contract covers the pages.
        unsafe { call!(context.api(), zeMemAllocHost(context.raw(), &desc, size, 0, &mut mapped)) }?;
        let allocation = Self::wrap(context, mapped, size, Some(Place::HOST), Release::Unregister);
        if allocation.start != start {
            return Err(Error::new(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, &"mapping system memory in place"));
        }
        Ok(allocation)
    }

    /// Intel's driver 26.27 puts unregistered pages in its cache of host memory. It then hands them out as
    /// new memory, and crashes at exit if they were registered again. It empties that cache whenever a host
    /// allocation fails, as one with an alignment beyond any address space does.
    fn empty_host_cache(&self) -> Result<()> {
        if self.context.place_of(self.start)?.is_none() {
            return Ok(());
        }
        let options = AllocationOptions { alignment: 1 << 60, ..Default::default() };
        Self::new(&self.context, Place::HOST, 1, options).map(drop)
    }

    /// Pins the program's own memory, so that copies to and from it need no staging. None if it begins in
    /// another import, which the driver would release along with this one.
    pub fn import(context: &Arc<Context>, start: Address, size: usize) -> Result<Option<Self>> {
        static IMPORTING: Mutex<(), rank::Mappings> = Mutex::new(());
        let (driver, start, mut base, _importing) =
            (context.driver, start.pointer(), ptr::null_mut(), IMPORTING.lock());
        // SAFETY: the output is a local, and the context's contract covers the memory.
        unsafe {
            match call!(driver.functions, zexDriverGetHostPointerBaseAddress(driver.raw(), start, &mut base))
            {
                Ok(()) => return Ok(None),
                Err(error) if error.is_out_of_memory() || error.is_device_lost() => return Err(error),
                Err(_) => call!(driver.functions, zexDriverImportExternalPointer(driver.raw(), start, size))?,
            }
        }
        Ok(Some(Self::wrap(context, start, size, Some(Place::HOST), Release::Unimport)))
    }

    #[inline]
    pub fn start(&self) -> Address {
        self.start
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Stores `bytes` at `offset` of host memory from [`Allocation::new`].
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        assert!(self.writable && offset <= self.size && bytes.len() <= self.size - offset);
        let to = self.start.offset(offset).pointer();
        // SAFETY: the range lies in host memory of ours, to which no Rust reference ever points, and
        // `&mut` keeps other writes out.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), to.cast(), bytes.len()) };
    }

    pub fn make_resident(&self, device: &Device) -> Result<()> {
        let (context, start) = (&self.context, self.start.pointer());
        // SAFETY: the range is alive.
        unsafe {
            call!(context.api(), zeContextMakeMemoryResident(context.raw(), device.raw(), start, self.size))
        }
    }

    pub fn evict(&self, device: &Device) -> Result<()> {
        let (context, start) = (&self.context, self.start.pointer());
        // SAFETY: the range is alive.
        unsafe { call!(context.api(), zeContextEvictMemory(context.raw(), device.raw(), start, self.size)) }
    }

    /// The descriptor of memory that was allocated for export. The driver closes it with the memory.
    pub fn export(&self, flags: ze_external_memory_type_flags_t) -> Result<RawFd> {
        let mut export = ze_external_memory_export_fd_t { flags, fd: -1, ..Descriptor::new() };
        let mut properties =
            ze_memory_allocation_properties_t { pNext: (&raw mut export).cast(), ..Descriptor::new() };
        let (api, raw, start) = (self.context.api(), self.context.raw(), self.start.pointer());
        // SAFETY: the range is alive, and the outputs are locals.
        unsafe { call!(api, zeMemGetAllocProperties(raw, start, &mut properties, ptr::null_mut())) }?;
        Ok(export.fd)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let (context, driver, start) = (&self.context, self.context.driver, self.start.pointer());
        MemoryMap::remove(self.start, self.size);
        // SAFETY: the range is ours, and is not used again.
        let _ = unsafe {
            match self.release {
                Release::Free => call!(context.api(), zeMemFree(context.raw(), start)),
                Release::Unregister => call!(context.api(), zeMemFree(context.raw(), start))
                    .and_then(|()| self.empty_host_cache()),
                Release::CloseIpc => call!(context.api(), zeMemCloseIpcHandle(context.raw(), start)),
                Release::Unimport => {
                    call!(driver.functions, zexDriverReleaseImportedPointer(driver.raw(), start))
                }
            }
        };
    }
}

impl Context {
    /// Where the memory at `address` lives, or none if the driver did not allocate it.
    pub fn place_of(&self, address: Address) -> Result<Option<Place>> {
        let place = self.identify(address.pointer().addr())?.map(|(place, _)| place);
        if place.is_some_and(|place| place.kind == MemoryKind::Shared)
            && MemoryMap::lock().find(address.pointer().addr()).is_none()
        {
            SharedMemory::note_foreign();
        }
        Ok(place)
    }

    /// The place and the id of the driver's allocation around a value that may be no pointer at all. While the id stays
    /// the same, so does the driver's record of the allocation.
    pub fn identify(&self, address: usize) -> Result<Option<(Place, u64)>> {
        let mut properties = ze_memory_allocation_properties_t::new();
        let (pointer, mut device) = (ptr::without_provenance(address), ptr::null_mut());
        // SAFETY: the outputs are locals, and the address is only looked up.
        unsafe {
            call!(self.api(), zeMemGetAllocProperties(self.raw(), pointer, &mut properties, &mut device))
        }?;
        let kind = match properties.type_ {
            ZE_MEMORY_TYPE_HOST | ZE_MEMORY_TYPE_HOST_IMPORTED => {
                return Ok(Some((Place::HOST, properties.id)));
            }
            ZE_MEMORY_TYPE_DEVICE => MemoryKind::Device,
            ZE_MEMORY_TYPE_SHARED => MemoryKind::Shared,
            _ => return Ok(None),
        };
        Ok(Some((Place { kind, device: find_device(self.driver.devices(), device) }, properties.id)))
    }

    /// The start and size of the driver's allocation around `address`.
    pub fn range_of(&self, address: Address) -> Result<(Address, usize)> {
        let (mut start, mut size) = (ptr::null_mut(), 0);
        // SAFETY: the outputs are locals, and the start is as valid as the address within it.
        unsafe {
            call!(self.api(), zeMemGetAddressRange(self.raw(), address.pointer(), &mut start, &mut size))?;
            Ok((Address::new(start), size))
        }
    }
}

fn find_device(devices: &[&'static Device], raw: ze_device_handle_t) -> Option<&'static Device> {
    let find = |&device: &&'static Device| {
        if device.raw() == raw { Some(device) } else { find_device(device.sub_devices(), raw) }
    };
    devices.iter().find_map(find)
}
