//! Has oneMKL use its code for CPUs, although the device passes for a GPU.
//!
//! oneMKL's code for GPUs cannot be made right here. Its FFT asks OpenCL for a GPU to compile with, and its
//! Cholesky kernel shares local memory with no barrier, which works only where a sub-group runs in lockstep.
//! Its code for CPUs runs in host tasks, and is right and much faster. It chooses by calling
//! `sycl::device::is_cpu` and `is_gpu`, so those two imports of its libraries are redirected to here. Every
//! other caller, a device selector included, still sees a GPU.

use std::ffi::{c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::*};
use std::{fs, ptr};

use level_zero_sys::ZE_DEVICE_TYPE_GPU;
use libloading::os::unix::{Library, RTLD_LAZY};
use parking_lot::Mutex;
use plt_rs::{DynamicLibrary, LoadedLibrary};

use crate::config::CONFIG;
use crate::mapping::{PAGE, READ_WRITE};

const LIBRARY_PREFIX: &str = "libmkl_sycl";
/// The library of oneMKL's kernels for any x86 processor. Programs that bundle oneMKL may leave it out.
const CPU_KERNELS_PREFIX: &str = "libmkl_def.so";

const IS_CPU: &str = "_ZNK4sycl3_V16device6is_cpuEv";
const IS_GPU: &str = "_ZNK4sycl3_V16device6is_gpuEv";
const GET_BACKEND: &str = "_ZNK4sycl3_V16device11get_backendEv";
/// `sycl::backend::ext_oneapi_level_zero`.
const LEVEL_ZERO: c_char = 2;

/// A const member function of `sycl::device`.
type Query<T> = unsafe extern "C" fn(*const c_void) -> T;

#[derive(Clone, Copy)]
struct Sycl {
    is_cpu: Query<bool>,
    is_gpu: Query<bool>,
    get_backend: Query<c_char>,
}

/// Set before any import is redirected.
static SYCL: OnceLock<Sycl> = OnceLock::new();
static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);

unsafe extern "C" fn is_cpu(device: *const c_void) -> bool {
    let sycl = SYCL.wait();
    // SAFETY: oneMKL passes a `sycl::device`.
    unsafe { (sycl.get_backend)(device) == LEVEL_ZERO || (sycl.is_cpu)(device) }
}

unsafe extern "C" fn is_gpu(device: *const c_void) -> bool {
    let sycl = SYCL.wait();
    // SAFETY: oneMKL passes a `sycl::device`.
    unsafe { (sycl.get_backend)(device) != LEVEL_ZERO && (sycl.is_gpu)(device) }
}

/// Redirects the libraries that were loaded since the last call. An interpreter may load them at any time,
/// so this is called wherever a program sets up data: for contexts, allocations and copies.
pub fn redirect_new_libraries() {
    /// The addresses of the libraries that were dealt with. They stay loaded.
    static KNOWN: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    if !CONFIG.onemkl_on_cpu || CONFIG.noop || CONFIG.profile.device_type != ZE_DEVICE_TYPE_GPU {
        return;
    }
    let Scan { loads, libraries } = scan();
    for (path, library) in libraries {
        // This waits for a thread that is still loading it, and keeps it from being unloaded.
        // SAFETY: with RTLD_NOLOAD no code is loaded or run.
        let Ok(handle) = (unsafe { Library::open(Some(&path), RTLD_LAZY | libc::RTLD_NOLOAD) }) else {
            continue;
        };
        let (handle, address) = (ManuallyDrop::new(handle), library.addr());
        let is_new = !KNOWN.lock().contains(&address);
        if is_new && has_cpu_kernels(Path::new(&path)) {
            // If it is not built as expected it keeps its code for GPUs, of which `unsupported` warns.
            let _ = redirect(&handle, library);
        }
        KNOWN.lock().extend(is_new.then_some(address));
    }
    LOADS_SEEN.fetch_max(loads, SeqCst);
}

#[derive(Default)]
struct Scan {
    /// How many libraries the process has ever loaded.
    loads: u64,
    /// oneMKL's SYCL libraries and their paths, or none if nothing was loaded since `LOADS_SEEN`.
    libraries: Vec<(String, LoadedLibrary<'static>)>,
}

fn scan() -> Scan {
    /// Runs under the dynamic linker's lock, so no library is unloaded while its name is read.
    unsafe extern "C" fn look(first: *mut libc::dl_phdr_info, _: usize, scan: *mut c_void) -> c_int {
        // SAFETY: the linker passes a valid record, and the pointer that is given to it below.
        let (first, scan) = unsafe { (&*first, &mut *scan.cast::<Scan>()) };
        scan.loads = first.dlpi_adds;
        if scan.loads != LOADS_SEEN.load(SeqCst) {
            let all =
                plt_rs::collect_modules().into_iter().map(|library| (library.name().to_owned(), library));
            scan.libraries.extend(all.filter(|(path, _)| is_named(Path::new(path), LIBRARY_PREFIX)));
        }
        // Every record has the same count, so the first is enough.
        1
    }
    let mut scan = Scan::default();
    // SAFETY: the callback expects this pointer.
    unsafe { libc::dl_iterate_phdr(Some(look), (&raw mut scan).cast()) };
    scan
}

fn is_named(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

fn has_cpu_kernels(library: &Path) -> bool {
    let mut neighbours = fs::read_dir(library.with_file_name("")).into_iter().flatten().flatten();
    neighbours.any(|file| is_named(&file.path(), CPU_KERNELS_PREFIX))
}

fn redirect(handle: &Library, library: LoadedLibrary) -> Option<()> {
    // SAFETY: these are the types of SYCL's functions, and the library that needs them stays loaded.
    let sycl = unsafe {
        Sycl {
            is_cpu: *handle.get(IS_CPU.as_bytes()).ok()?,
            is_gpu: *handle.get(IS_GPU.as_bytes()).ok()?,
            get_backend: *handle.get(GET_BACKEND.as_bytes()).ok()?,
        }
    };
    // A process may hold two SYCL runtimes, and one cannot be asked about the other's devices.
    ptr::fn_addr_eq(SYCL.get_or_init(|| sycl).is_cpu, sycl.is_cpu).then_some(())?;
    let library = DynamicLibrary::initialize(library).ok()?;
    let slot = |name| {
        let address = library.base_addr() + library.try_find_function(name)?.r_offset as usize;
        // `plt_rs::patch` would leave the page read-only, and imports that are bound lazily would then fault.
        // SAFETY: it is a page of the library's table of imports, which holds no code.
        (unsafe { libc::mprotect((address / PAGE * PAGE) as _, PAGE, READ_WRITE) } == 0).then_some(address)
    };
    for (address, function) in [(slot(IS_CPU)?, is_cpu as Query<bool>), (slot(IS_GPU)?, is_gpu)] {
        // SAFETY: the slot is writable and holds a pointer to a function of this type.
        unsafe { AtomicPtr::from_ptr(address as *mut *mut c_void) }.store(function as _, SeqCst);
    }
    Some(())
}
