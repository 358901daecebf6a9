//! Safe views of what a C caller passes.
//!
//! These types can only be made at the boundary, from the arguments of a running call. Their safety
//! rests on that caller keeping the Level Zero contract: an array is as long as its count says, and a
//! chained structure is what its `stype` says.

use std::ffi::{CStr, c_char, c_void};

use level_zero_sys::*;

use crate::Result;

const NULL: ze_result_t = ZE_RESULT_ERROR_INVALID_NULL_POINTER;

/// A type that an entry point may take where C passes a `Raw`.
pub trait Argument<Raw>: Sized {
    /// # Safety
    /// `raw` is an argument of a running call that keeps the Level Zero contract.
    unsafe fn from_raw(raw: Raw) -> Result<Self>;
}

impl<T> Argument<T> for T {
    #[inline]
    unsafe fn from_raw(raw: T) -> Result<T> {
        Ok(raw)
    }
}

macro_rules! arguments {
    ($([$($generic:ident)?] $raw:ty => $safe:ty, |$pointer:ident| $convert:expr;)*) => {$(
        impl<$($generic)?> Argument<$raw> for $safe {
            #[inline]
            #[allow(unused_unsafe)]
            unsafe fn from_raw($pointer: $raw) -> Result<Self> {
                // SAFETY: the pointer is null or valid for the length of the call.
                unsafe { $convert }
            }
        }
    )*};
}

arguments! {
    [T] *const T => &T, |raw| raw.as_ref().ok_or(NULL);
    [T] *mut T => &mut T, |raw| raw.as_mut().ok_or(NULL);
    [T] *const T => Option<&T>, |raw| Ok(raw.as_ref());
    [T] *mut T => Option<&mut T>, |raw| Ok(raw.as_mut());
    [T] *const T => Array<T>, |raw| Ok(Array(raw.cast_mut()));
    [T] *mut T => Array<T>, |raw| Ok(Array(raw));
    [] *const c_void => Array<u8>, |raw| Ok(Array(raw.cast_mut().cast()));
    [] *const c_void => Chain, |raw| Ok(Chain(raw.cast_mut().cast()));
    [] *const c_char => Text, |raw| Ok(Text(raw));
    // The device treats memory as addresses: it reads and writes it only when a command runs.
    [T] *const T => usize, |raw| Ok(raw as usize);
    [T] *mut T => usize, |raw| Ok(raw as usize);
}

/// An array whose length comes from another argument. It may be null.
pub struct Array<T>(*mut T);

impl<T> Array<T> {
    pub const NULL: Self = Self(std::ptr::null_mut());

    /// # Safety
    /// `pointer` was read from a structure that the running call was given.
    pub unsafe fn field(pointer: *const T) -> Self {
        Self(pointer.cast_mut())
    }

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    #[inline]
    pub fn read(&self, count: usize) -> Result<&[T]> {
        match count {
            0 => Ok(&[]),
            _ if self.is_null() => Err(NULL),
            // SAFETY: see the module's contract.
            _ => Ok(unsafe { std::slice::from_raw_parts(self.0, count) }),
        }
    }

    /// Answers a count-then-fill query about `items`, whose elements the caller has prepared.
    pub fn fill<I>(self, count: &mut u32, items: &[I], mut write: impl FnMut(&mut T, &I)) -> Result {
        let available = items.len() as u32;
        if *count == 0 || self.is_null() {
            *count = available;
            return Ok(());
        }
        *count = available.min(*count);
        // SAFETY: see the module's contract.
        let places = unsafe { std::slice::from_raw_parts_mut(self.0, *count as usize) };
        places.iter_mut().zip(items).for_each(|(place, item)| write(place, item));
        Ok(())
    }

    /// Answers a size-then-fill query about `bytes`.
    pub fn fill_bytes(self, size: &mut usize, bytes: &[u8]) -> Result {
        if *size == 0 || self.is_null() {
            *size = bytes.len();
        } else {
            *size = bytes.len().min(*size);
        }
        if !self.is_null() {
            // SAFETY: see the module's contract. A size of 0 with a buffer asks for everything, as it
            // does of Intel's driver.
            unsafe { self.0.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), *size) };
        }
        Ok(())
    }
}

/// A C string, which may be null.
pub struct Text(*const c_char);

impl Text {
    /// # Safety
    /// `pointer` was read from a structure that the running call was given.
    pub unsafe fn field(pointer: *const c_char) -> Self {
        Self(pointer)
    }

    pub fn get(&self) -> Result<&CStr> {
        // SAFETY: see the module's contract.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }).ok_or(NULL)
    }
}

/// Copies `text` into a fixed field, cut to fit and terminated.
pub fn copy_text(field: &mut [c_char], text: &str) {
    field.fill(0);
    let room = field.len() - 1;
    field[..room].iter_mut().zip(text.bytes()).for_each(|(place, byte)| *place = byte as c_char);
}

/// A `pNext` chain.
#[derive(Clone, Copy)]
pub struct Chain(*mut ze_base_properties_t);

/// A structure that may be found on a chain.
pub trait Link {
    const STYPE: ze_structure_type_t;
}

/// A structure that a chain hangs from.
pub trait Head {}

impl Chain {
    pub fn of<T: Head>(head: &T) -> Self {
        // SAFETY: every `Head` begins with `stype` and `pNext`.
        Self(unsafe { (*std::ptr::from_ref(head).cast::<ze_base_properties_t>()).pNext }.cast())
    }

    #[inline]
    fn pointers<T: Link>(self) -> impl Iterator<Item = *mut T> {
        // SAFETY: see the module's contract.
        let read = |link: *mut ze_base_properties_t| (!link.is_null()).then(|| (link, unsafe { *link }));
        std::iter::successors(read(self.0), move |(_, base)| read(base.pNext.cast()))
            .filter(|(_, base)| base.stype == T::STYPE)
            .map(|(link, _)| link.cast())
    }

    #[inline]
    pub fn all<T: Link + Copy>(self) -> impl Iterator<Item = T> {
        // SAFETY: see the module's contract.
        self.pointers().map(|link| unsafe { *link })
    }

    #[inline]
    pub fn find<T: Link + Copy>(self) -> Option<T> {
        self.all().next()
    }

    /// Fills in the chained output structure of type `T`, if there is one.
    pub fn answer<T: Link>(self, write: impl FnOnce(&mut T)) {
        if let Some(link) = self.pointers().next() {
            // SAFETY: see the module's contract; an output chain is the driver's to write.
            write(unsafe { &mut *link });
        }
    }
}

macro_rules! structures {
    (heads: $($head:ty),*; links: $($link:ty = $stype:ident),*;) => {
        $(impl Head for $head {})*
        $(impl Link for $link { const STYPE: ze_structure_type_t = $stype; })*
    };
}

structures! {
    heads:
        ze_command_list_desc_t, ze_device_mem_alloc_desc_t, ze_device_memory_properties_t,
        ze_device_module_properties_t, ze_device_properties_t, ze_device_cache_properties_t,
        ze_driver_properties_t, ze_event_pool_desc_t, ze_host_mem_alloc_desc_t, ze_kernel_properties_t,
        ze_memory_allocation_properties_t, ze_module_desc_t, ze_mutable_commands_exp_desc_t,
        ze_physical_mem_desc_t, ze_physical_mem_properties_t;
    links:
        ze_command_list_append_launch_kernel_param_cooperative_desc_t =
            ZE_STRUCTURE_TYPE_COMMAND_LIST_APPEND_PARAM_COOPERATIVE_DESC,
        ze_device_cache_line_size_ext_t = ZE_STRUCTURE_TYPE_DEVICE_CACHELINE_SIZE_EXT,
        ze_device_event_properties_t = ZE_STRUCTURE_TYPE_DEVICE_EVENT_PROPERTIES,
        ze_device_ip_version_ext_t = ZE_STRUCTURE_TYPE_DEVICE_IP_VERSION_EXT,
        ze_device_memory_ext_properties_t = ZE_STRUCTURE_TYPE_DEVICE_MEMORY_EXT_PROPERTIES,
        ze_device_usablemem_size_ext_properties_t = ZE_STRUCTURE_TYPE_DEVICE_USABLEMEM_SIZE_EXT_PROPERTIES,
        ze_driver_memory_free_ext_properties_t = ZE_STRUCTURE_TYPE_DRIVER_MEMORY_FREE_EXT_PROPERTIES,
        ze_eu_count_ext_t = ZE_STRUCTURE_TYPE_EU_COUNT_EXT,
        ze_event_pool_counter_based_exp_desc_t = ZE_STRUCTURE_TYPE_COUNTER_BASED_EVENT_POOL_EXP_DESC,
        ze_external_memmap_sysmem_ext_desc_t = ZE_STRUCTURE_TYPE_EXTERNAL_MEMMAP_SYSMEM_EXT_DESC,
        ze_external_memory_export_desc_t = ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_DESC,
        ze_external_memory_export_fd_t = ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD,
        ze_external_memory_import_fd_t = ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD,
        ze_float_atomic_ext_properties_t = ZE_STRUCTURE_TYPE_FLOAT_ATOMIC_EXT_PROPERTIES,
        ze_kernel_max_group_size_properties_ext_t = ZE_STRUCTURE_TYPE_KERNEL_MAX_GROUP_SIZE_EXT_PROPERTIES,
        ze_kernel_preferred_group_size_properties_t = ZE_STRUCTURE_TYPE_KERNEL_PREFERRED_GROUP_SIZE_PROPERTIES,
        zex_kernel_register_file_size_exp_t = ZEX_STRUCTURE_KERNEL_REGISTER_FILE_SIZE_EXP,
        ze_module_program_exp_desc_t = ZE_STRUCTURE_TYPE_MODULE_PROGRAM_EXP_DESC,
        ze_mutable_command_list_exp_desc_t = ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_DESC,
        ze_mutable_command_list_exp_properties_t = ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_PROPERTIES,
        ze_mutable_global_offset_exp_desc_t = ZE_STRUCTURE_TYPE_MUTABLE_GLOBAL_OFFSET_EXP_DESC,
        ze_mutable_group_count_exp_desc_t = ZE_STRUCTURE_TYPE_MUTABLE_GROUP_COUNT_EXP_DESC,
        ze_mutable_group_size_exp_desc_t = ZE_STRUCTURE_TYPE_MUTABLE_GROUP_SIZE_EXP_DESC,
        ze_mutable_kernel_argument_exp_desc_t = ZE_STRUCTURE_TYPE_MUTABLE_KERNEL_ARGUMENT_EXP_DESC,
        ze_relaxed_allocation_limits_exp_desc_t = ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC,
        ze_relaxed_allocation_limits_ext_desc_t = ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXT_DESC;
}
