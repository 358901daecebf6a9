//! Counts the heap allocations that the adapter's own code makes.
//!
//! The adapter reaches the C allocator through its global offset table, which the dynamic linker
//! fills at load. Counting functions are put in those entries, so no other library is counted.

use std::ffi::{CStr, c_int, c_void};
use std::slice;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

macro_rules! counted {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        $(unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            ALLOCATIONS.fetch_add(1, Relaxed);
            // SAFETY: the adapter's call is passed on unchanged.
            unsafe { libc::$name($($argument),*) }
        })*

        /// The counting function that stands in for the allocator's function at `address`.
        fn replacement(address: *const ()) -> Option<*const ()> {
            [$((libc::$name as *const (), $name as *const ())),*]
                .into_iter()
                .find_map(|(real, counting)| (real == address).then_some(counting))
        }
    };
}

counted! {
    malloc(size: usize) -> *mut c_void;
    calloc(count: usize, size: usize) -> *mut c_void;
    realloc(block: *mut c_void, size: usize) -> *mut c_void;
    posix_memalign(block: *mut *mut c_void, alignment: usize, size: usize) -> c_int;
}

/// Allocations on all threads since the first call.
pub(crate) fn allocations() -> u64 {
    static PATCH: Once = Once::new();
    PATCH.call_once(|| {
        // SAFETY: the callback ignores its data pointer.
        let patched = unsafe { libc::dl_iterate_phdr(Some(patch_adapter), std::ptr::null_mut()) };
        assert!(patched > 0, "found no allocator calls in the adapter");
    });
    ALLOCATIONS.load(Relaxed)
}

/// Gives the number of entries replaced. Anything but 0 ends the search.
unsafe extern "C" fn patch_adapter(library: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
    // SAFETY: the dynamic linker describes a loaded library.
    let (library, name, segments) = unsafe {
        let library = &*library;
        let segments = slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into());
        (library, CStr::from_ptr(library.dlpi_name), segments)
    };
    let table = segments.iter().find(|segment| segment.p_type == libc::PT_GNU_RELRO);
    let Some(table) = table.filter(|_| name.to_string_lossy().contains("libur_adapter_level_zero_v2")) else {
        return 0;
    };
    let (start, length) = ((library.dlpi_addr + table.p_vaddr) as usize, table.p_memsz as usize);
    // SAFETY: the segment is mapped and made of words, and only allocator entries are written.
    unsafe {
        let slack = start % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        libc::mprotect((start - slack) as *mut c_void, length + slack, libc::PROT_READ | libc::PROT_WRITE);
        let entries = (0..length / size_of::<usize>()).map(|index| (start as *mut *const ()).add(index));
        entries.filter_map(|entry| replacement(*entry).map(|counting| entry.write(counting))).count() as c_int
    }
}
