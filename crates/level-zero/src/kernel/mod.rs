//! A kernel on one device, as a small set of native handles.
//!
//! A native handle holds the arguments and sizes of the launch being appended and has no lock, so one
//! thread at a time may use it. A thread that finds a handle locked takes another, which is made on
//! demand, and its list tries that one first from then on. A program with one submitting thread therefore
//! has one handle, and threads on different queues soon share none. If all are locked the thread sleeps,
//! because an append can block in the driver.

mod queries;
mod twin;

use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use level_zero_sys::*;
use threading::{Mutex, MutexGuard, rank};

use crate::descriptor::Descriptor;
use crate::{Device, Module, Ownership, Raw, Result};

/// More threads than this that launch one kernel at the same instant take turns.
const SLOTS: usize = 8;

/// Intel's driver aligns each local argument, at most as for sixteen doubles, and rounds their sum up.
const MAX_LOCAL_ALIGNMENT: usize = 128;
const LOCAL_GRANULE: usize = 1024;

/// The settings word holds the indirect-access flags below this bit, and the cache flags from it on.
const CACHE_SHIFT: u32 = 16;
const INDIRECT_MASK: u32 = (1 << CACHE_SHIFT) - 1;
/// The settings of a slot with no handle yet. They match no real ones, so one comparison finds both
/// a missing handle and a stale one.
const UNMADE: u32 = u32::MAX;

const ANY_MEMORY: u32 = ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST
    | ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE
    | ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED;

/// What the driver encodes into every launch of a kernel, besides its arguments and range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct KernelSettings(u32);

impl KernelSettings {
    /// Lets the kernel reach any allocation through pointers that are not among its arguments.
    #[must_use]
    pub fn with_indirect_access(self) -> Self {
        Self(self.0 | ANY_MEMORY)
    }

    #[must_use]
    pub fn with_cache_config(self, flags: ze_cache_config_flags_t) -> Self {
        Self(self.0 & INDIRECT_MASK | flags << CACHE_SHIFT)
    }

    /// Whether the kernel may reach shared memory that is not among its arguments.
    #[inline]
    pub fn can_reach_shared_memory(self) -> bool {
        self.0 & ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED != 0
    }
}

/// A native handle, and the state that the driver keeps on it between launches.
pub(crate) struct Handle {
    pub raw: Raw<_ze_kernel_handle_t>,
    pub offset: [u32; 3],
    settings: u32,
    /// The last global size that the driver was asked about, and its answer.
    suggestion: ([u32; 3], [u32; 3]),
}

/// Aligned to a cache line, so that threads on different slots do not slow each other.
#[repr(align(64))]
struct Slot(Mutex<Handle, rank::KernelHandle>);

pub struct Kernel {
    slots: [Slot; SLOTS],
    /// `SLOTS - 1`, or 0 once the first handle is known outside, where it may be given state that
    /// no other handle would have.
    slot_mask: AtomicUsize,
    settings: AtomicU32,
    /// The handle of the first slot, for calls that only read it.
    first: Raw<_ze_kernel_handle_t>,
    twin: OnceLock<Option<Arc<Kernel>>>,
    was_held: AtomicBool,
    /// Never used for another kernel, as an address may be.
    pub id: u64,
    pub device: &'static Device,
    pub properties: ze_kernel_properties_t,
    /// A private copy, because memory safety depends on it.
    pub(crate) argument_count: usize,
    /// The most work-items that a group of this kernel may have.
    pub max_group_size: u32,
    /// The local memory that the arguments can ask for together, however much padding the driver adds.
    pub spare_local_bytes: usize,
    name: CString,
    ownership: Ownership,
    module: Arc<Module>,
}

// SAFETY: the only pointer outside the locked slots is the `pNext` of the properties, which is null.
unsafe impl Send for Kernel {}
// SAFETY: as above.
unsafe impl Sync for Kernel {}

fn create(device: &Device, module: &Module, name: &CStr) -> Result<ze_kernel_handle_t> {
    let desc = ze_kernel_desc_t { pKernelName: name.as_ptr(), ..Descriptor::new() };
    let mut raw = ptr::null_mut();
    // SAFETY: the descriptor and the output are locals.
    unsafe { call!(device.driver.api, zeKernelCreate(module.raw(), &desc, &mut raw)) }?;
    Ok(raw)
}

impl Kernel {
    pub fn new(module: &Arc<Module>, device: &'static Device, name: &CStr) -> Result<Arc<Self>> {
        let raw = create(device, module, name)?;
        let mut kernel = Self::wrap(module, device, raw, Ownership::Owned);
        kernel.name = name.to_owned();
        kernel.slot_mask = AtomicUsize::new(SLOTS - 1);
        kernel.read_properties(raw)?;
        Ok(Arc::new(kernel))
    }

    /// # Safety
    /// `raw` is a kernel of `module` that nobody else destroys while the result lives.
    pub unsafe fn adopt(
        module: &Arc<Module>,
        device: &'static Device,
        raw: ze_kernel_handle_t,
        ownership: Ownership,
    ) -> Result<Arc<Self>> {
        // A failed adoption leaves the handle with the caller.
        let mut kernel = Self::wrap(module, device, raw, Ownership::Borrowed);
        kernel.read_properties(raw)?;
        kernel.ownership = ownership;
        Ok(Arc::new(kernel))
    }

    fn wrap(
        module: &Arc<Module>,
        device: &'static Device,
        first: ze_kernel_handle_t,
        ownership: Ownership,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let slot = |index| {
            let (raw, settings) = if index == 0 { (first, 0) } else { (ptr::null_mut(), UNMADE) };
            Slot(Mutex::new(Handle {
                raw: Raw(raw),
                offset: [0; 3],
                settings,
                suggestion: Default::default(),
            }))
        };
        Self {
            slots: std::array::from_fn(slot),
            slot_mask: AtomicUsize::new(0),
            settings: AtomicU32::new(0),
            first: Raw(first),
            twin: OnceLock::new(),
            was_held: AtomicBool::new(false),
            id: NEXT_ID.fetch_add(1, Relaxed),
            device,
            properties: Descriptor::new(),
            argument_count: 0,
            max_group_size: device.compute.maxTotalGroupSize,
            spare_local_bytes: 0,
            name: CString::default(),
            ownership,
            module: module.clone(),
        }
    }

    fn read_properties(&mut self, raw: ze_kernel_handle_t) -> Result<()> {
        let driver = self.device.driver;
        let mut limit = ze_kernel_max_group_size_properties_ext_t::new();
        let mut properties = ze_kernel_properties_t::new();
        if driver.has_extension(ZE_KERNEL_MAX_GROUP_SIZE_PROPERTIES_EXT_NAME) {
            properties.pNext = ptr::from_mut(&mut limit).cast();
        }
        // SAFETY: the outputs are locals.
        unsafe { call!(driver.api, zeKernelGetProperties(raw, &mut properties)) }?;
        self.properties = ze_kernel_properties_t { pNext: ptr::null_mut(), ..properties };
        self.argument_count = properties.numKernelArgs as usize;
        if limit.maxGroupSize > 0 {
            self.max_group_size = limit.maxGroupSize;
        }
        let spare = self.device.compute.maxSharedLocalMemory.saturating_sub(properties.localMemSize);
        let padding = LOCAL_GRANULE + MAX_LOCAL_ALIGNMENT * self.argument_count;
        self.spare_local_bytes = (spare as usize).saturating_sub(padding);
        Ok(())
    }

    /// The name that it was made from, which takes no driver call. An adopted kernel has none.
    pub fn given_name(&self) -> &CStr {
        &self.name
    }

    /// The group size that the kernel was compiled to require.
    #[inline]
    pub fn required_group_size(&self) -> Option<[u32; 3]> {
        let p = &self.properties;
        (p.requiredGroupSizeX != 0)
            .then(|| [p.requiredGroupSizeX, p.requiredGroupSizeY.max(1), p.requiredGroupSizeZ.max(1)])
    }

    /// Runs `query` on the first native handle, which is locked meanwhile.
    fn with_raw<R>(&self, query: impl FnOnce(ze_kernel_handle_t) -> R) -> R {
        query(self.lock_first().raw.0)
    }

    /// Locks the one handle that always exists and is always up to date.
    pub(crate) fn lock_first(&self) -> MutexGuard<'_, Handle> {
        self.slots[0].0.lock()
    }

    /// Gives out the first native handle, which serves every launch from now on.
    pub fn export(&self) -> ze_kernel_handle_t {
        self.slot_mask.store(0, Relaxed);
        self.with_raw(|raw| raw)
    }

    /// Whether others have its native handle, and so can change it.
    #[inline]
    fn is_known_outside(&self) -> bool {
        self.slot_mask.load(Relaxed) == 0
    }

    #[inline]
    pub fn settings(&self) -> KernelSettings {
        KernelSettings(self.settings.load(Relaxed))
    }

    /// Tries the change on the first handle. The others catch up when they are next used.
    pub fn change_settings(&self, change: impl FnOnce(KernelSettings) -> KernelSettings) -> Result<()> {
        let mut first = self.slots[0].0.lock();
        let KernelSettings(settings) = change(self.settings());
        self.refresh(&mut first, settings)?;
        self.settings.store(settings, Relaxed);
        Ok(())
    }

    #[cold]
    fn refresh(&self, handle: &mut Handle, settings: u32) -> Result<()> {
        if handle.settings == UNMADE {
            handle.raw = Raw(create(self.device, &self.module, &self.name)?);
            handle.settings = 0;
        }
        let (api, changed) = (self.device.driver.api, handle.settings ^ settings);
        if changed & INDIRECT_MASK != 0 {
            // SAFETY: the handle is alive and locked.
            unsafe { call!(api, zeKernelSetIndirectAccess(handle.raw.0, settings & INDIRECT_MASK)) }?;
        }
        if changed >> CACHE_SHIFT != 0 {
            // SAFETY: the handle is alive and locked.
            unsafe { call!(api, zeKernelSetCacheConfig(handle.raw.0, settings >> CACHE_SHIFT)) }?;
        }
        handle.settings = settings;
        Ok(())
    }

    /// Locks an up-to-date handle. It tries slot `hint` first, and sets `hint` to the slot that it got.
    #[inline(always)]
    pub(crate) fn lock(&self, hint: &mut usize) -> Result<MutexGuard<'_, Handle>> {
        let first_choice = &self.slots[*hint & self.slot_mask.load(Relaxed) & (SLOTS - 1)];
        let mut handle = first_choice.0.try_lock().unwrap_or_else(|| self.lock_another(hint));
        let settings = self.settings.load(Relaxed);
        if handle.settings != settings {
            self.refresh(&mut handle, settings)?;
        }
        Ok(handle)
    }

    #[cold]
    fn lock_another(&self, hint: &mut usize) -> MutexGuard<'_, Handle> {
        let mask = self.slot_mask.load(Relaxed);
        for index in (1..=mask).map(|step| (*hint + step) & mask) {
            if let Some(handle) = self.slots[index].0.try_lock() {
                *hint = index;
                return handle;
            }
        }
        self.slots[*hint & mask].0.lock()
    }

    /// The driver's choice of a group size, which ignores [`required_group_size`](Self::required_group_size).
    pub fn suggest_group_size(&self, global: [u32; 3]) -> Result<[u32; 3]> {
        let mut handle = self.lock(&mut 0)?;
        if handle.suggestion.0 != global {
            let ([x, y, z], [mut a, mut b, mut c]) = (global, [1; 3]);
            // SAFETY: the handle is alive and locked, and the outputs are locals.
            unsafe {
                call!(
                    self.device.driver.api,
                    zeKernelSuggestGroupSize(handle.raw.0, x, y, z, &mut a, &mut b, &mut c)
                )
            }?;
            handle.suggestion = (global, [a, b, c]);
        }
        Ok(handle.suggestion.1)
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        if self.ownership == Ownership::Borrowed {
            return;
        }
        for handle in
            self.slots.iter_mut().map(|slot| slot.0.get_mut()).filter(|handle| handle.settings != UNMADE)
        {
            // SAFETY: the handle is ours, and is not used again.
            let _ = unsafe { call!(self.device.driver.api, zeKernelDestroy(handle.raw.0)) };
        }
    }
}
