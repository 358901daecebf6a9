//! Buffer objects, and the GPU's view of them.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::ptr::null_mut;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::hardware::{ADDRESS_BITS, DEVICE_PAGE};
use crate::{Errno, fault};

/// Offsets are never used again, and the file is sparse, so it only has to be larger than any run needs.
const FILE_SIZE: u64 = 1 << 56;

/// All buffer objects. They lie in one file, which is also what the driver opens and maps.
pub struct Objects {
    file: File,
    /// The first page stands for the doorbell that the driver maps with no object.
    end: u64,
    by_handle: BTreeMap<u32, Arc<Object>>,
}

pub struct Object {
    pub offset: u64,
    size: u64,
    host_address: u64,
}

impl Default for Objects {
    fn default() -> Self {
        let file = memory_file(c"mock-xe", FILE_SIZE).expect("a sparse file can be made");
        Self { file, end: DEVICE_PAGE, by_handle: BTreeMap::new() }
    }
}

impl Objects {
    pub fn reopen(&self) -> Result<File, Errno> {
        self.file.try_clone().map_err(errno)
    }

    pub fn create(&mut self, handle: u32, size: u64) -> Result<(), Errno> {
        let (access, offset) = (libc::PROT_READ | libc::PROT_WRITE, self.end);
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let mapping = unsafe {
            libc::mmap(
                null_mut(),
                size as usize,
                access,
                libc::MAP_SHARED,
                self.file.as_raw_fd(),
                offset as i64,
            )
        };
        if mapping == libc::MAP_FAILED {
            return Err(libc::ENOMEM);
        }
        self.end += size.next_multiple_of(DEVICE_PAGE);
        self.by_handle.insert(handle, Arc::new(Object { offset, size, host_address: mapping as u64 }));
        Ok(())
    }

    pub fn get(&self, handle: u32) -> Result<&Arc<Object>, Errno> {
        self.by_handle.get(&handle).ok_or(libc::ENOENT)
    }

    pub fn close(&mut self, handle: u32) -> Result<(), Errno> {
        self.by_handle.remove(&handle).map(drop).ok_or(libc::EINVAL)
    }

    /// A file of the object's size that names it and this process.
    pub fn export(&self, handle: u32) -> Result<File, Errno> {
        let file = memory_file(c"mock-xe-export", self.get(handle)?.size).map_err(errno)?;
        file.write_all_at([std::process::id(), handle].map(u32::to_ne_bytes).as_flattened(), 0)
            .map_err(errno)?;
        Ok(file)
    }

    /// The handle of an exported object. One from another process gives an empty object of the same size.
    pub fn import(&mut self, file: &File, unused_handle: u32) -> Result<u32, Errno> {
        let mut words = [[0; 4]; 2];
        file.read_exact_at(words.as_flattened_mut(), 0).map_err(errno)?;
        let [process, handle] = words.map(u32::from_ne_bytes);
        if process == std::process::id() && self.by_handle.contains_key(&handle) {
            return Ok(handle);
        }
        self.create(unused_handle, file.metadata().map_err(errno)?.len())?;
        Ok(unused_handle)
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let (address, size) = (self.host_address as *mut libc::c_void, self.size as usize);
        // SAFETY: the mapping is this object's own, and no binding refers to it any more.
        unsafe {
            libc::madvise(address, size, libc::MADV_REMOVE);
            libc::munmap(address, size);
        }
    }
}

fn memory_file(name: &CStr, size: u64) -> io::Result<File> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and has no other owner.
    let file = unsafe { File::from_raw_fd(descriptor) };
    file.set_len(size)?;
    Ok(file)
}

fn errno(error: io::Error) -> Errno {
    error.raw_os_error().unwrap_or(libc::EINVAL)
}

/// What lies behind a range of GPU addresses.
#[derive(Clone)]
pub struct Binding {
    length: u64,
    host_address: u64,
    /// A bound object outlives its handle.
    _object: Option<Arc<Object>>,
}

impl Binding {
    pub fn of_object(object: &Arc<Object>, offset: u64, length: u64) -> Result<Self, Errno> {
        if offset + length > object.size {
            return Err(libc::EINVAL);
        }
        Ok(Self { length, host_address: object.host_address + offset, _object: Some(object.clone()) })
    }

    /// # Safety
    /// The memory must stay mapped for as long as the GPU uses it.
    pub unsafe fn of_host_memory(host_address: u64, length: u64) -> Self {
        Self { length, host_address, _object: None }
    }
}

/// Bindings by their first GPU address. They never overlap.
#[derive(Default)]
pub struct AddressSpace(BTreeMap<u64, Binding>);

impl AddressSpace {
    pub fn bind(&mut self, address: u64, binding: Binding) {
        self.unbind(address, binding.length);
        self.0.insert(significant(address), binding);
    }

    /// Removes a range, and keeps the parts of bindings that reach out of it.
    pub fn unbind(&mut self, address: u64, length: u64) {
        let start = significant(address);
        let end = start + length;
        while let Some((&first, binding)) = self.0.range(..end).next_back()
            && first + binding.length > start
        {
            let binding = self.0.remove(&first).expect("it was just found");
            if let Some(length @ 1..) = (first + binding.length).checked_sub(end) {
                let host_address = binding.host_address + (end - first);
                self.0.insert(end, Binding { length, host_address, ..binding.clone() });
            }
            if first < start {
                self.0.insert(first, Binding { length: start - first, ..binding });
            }
        }
    }

    pub fn dword(&self, address: u64) -> &AtomicU32 {
        // SAFETY: the address is aligned and bound, and bindings cannot change during the borrow.
        unsafe { AtomicU32::from_ptr(self.translate(address)) }
    }

    pub fn qword(&self, address: u64) -> &AtomicU64 {
        // SAFETY: as for `dword`.
        unsafe { AtomicU64::from_ptr(self.translate(address)) }
    }

    /// The words from `address` to the end of its binding.
    pub fn dwords_from(&self, address: u64) -> &[AtomicU32] {
        let (_, length) = self.locate(address);
        // SAFETY: as for `dword`.
        unsafe { slice::from_raw_parts(self.translate(address), length as usize / size_of::<u32>()) }
    }

    pub fn is_bound(&self, address: u64) -> bool {
        // The bits above an address are all equal.
        [0, u64::MAX >> ADDRESS_BITS].contains(&(address >> ADDRESS_BITS)) && self.find(address).is_some()
    }

    /// The host address behind a GPU address, and how many bytes of its binding lie from there on.
    pub fn locate(&self, address: u64) -> (u64, u64) {
        let found = self.find(address);
        found.unwrap_or_else(|| fault(format_args!("the GPU touched {address:#x}, where nothing is bound")))
    }

    fn find(&self, address: u64) -> Option<(u64, u64)> {
        let address = significant(address);
        let (first, binding) = self.0.range(..=address).next_back()?;
        let offset = address - first;
        (offset < binding.length).then(|| (binding.host_address + offset, binding.length - offset))
    }

    fn translate<T>(&self, address: u64) -> *mut T {
        if !address.is_multiple_of(size_of::<T>() as u64) {
            fault(format_args!("misaligned access at {address:#x}"))
        }
        self.locate(address).0 as *mut T
    }
}

/// The driver writes addresses with and without their top bit repeated upwards.
fn significant(address: u64) -> u64 {
    address & ((1 << ADDRESS_BITS) - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unbinding_the_middle_of_a_range_keeps_both_ends() {
        let mut space = AddressSpace::default();
        // SAFETY: the memory is never touched.
        space.bind(0x1000, unsafe { Binding::of_host_memory(0x7000, 0x3000) });
        space.unbind(0x2000, 0x1000);
        let left: Vec<_> =
            space.0.iter().map(|(&first, part)| (first, part.length, part.host_address)).collect();
        assert_eq!(left, [(0x1000, 0x1000, 0x7000), (0x3000, 0x1000, 0x9000)]);
    }
}
