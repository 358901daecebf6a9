//! Every function of the UR loader and of the Level Zero loader, as a method.
#![allow(non_snake_case, clippy::too_many_arguments, clippy::missing_safety_doc)]

use std::ffi::{CString, OsStr};
use std::sync::{LazyLock, OnceLock};

use level_zero_sys::*;
use libloading::Library;
use ur_sys::v2025_3::ur_kernel_launch_property_t;
use ur_sys::*;

static UR_LOADER: LazyLock<Library> = LazyLock::new(|| open("libur_loader.so.0"));
static ZE_LOADER: LazyLock<Library> = LazyLock::new(|| open("libze_loader.so.1"));

/// The UR loader of the release under test. Calling a function that it lacks panics.
#[derive(Clone, Copy)]
pub struct Ur;

/// The functions whose signatures 2025.3 has to itself.
#[derive(Clone, Copy)]
pub struct Ur2025;

/// The Level Zero loader, which the adapter has initialised.
#[derive(Clone, Copy)]
pub struct Ze;

macro_rules! functions {
    ($owner:ident in $library:ident: $(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)?;)*) => {
        impl $owner {$(
            #[inline]
            pub unsafe fn $name(self, $($argument: $type),*) $(-> $result)? {
                static FUNCTION: OnceLock<unsafe extern "C" fn($($type),*) $(-> $result)?> = OnceLock::new();
                // SAFETY: the signature comes from the function's header, and the caller keeps its rules.
                unsafe { FUNCTION.get_or_init(|| symbol(&$library, stringify!($name)))($($argument),*) }
            }
        )*}
    };
}

include!(concat!(env!("OUT_DIR"), "/functions.rs"));

pub(crate) fn open(name: impl AsRef<OsStr>) -> Library {
    // SAFETY: only the loaders and drivers under test are opened, and they are made for it.
    unsafe { Library::new(name) }.unwrap_or_else(|error| panic!("{error}"))
}

/// # Safety
/// `F` must be the function's type, and the library must stay open while it is used.
pub(crate) unsafe fn symbol<F: Copy>(library: &Library, name: &str) -> F {
    // SAFETY: the caller names the right type.
    *unsafe { library.get(name.as_bytes()) }.unwrap_or_else(|error| panic!("{error}"))
}

pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text).expect("a name has no NUL")
}

/// Panics unless a UR or Level Zero call succeeded.
#[inline]
#[track_caller]
pub fn check(result: u32) {
    assert!(result == 0, "the call failed with {result} ({result:#x})");
}

/// The value that a successful UR or Level Zero call writes through its output pointer.
#[inline]
#[track_caller]
pub fn out<T: Default>(call: impl FnOnce(*mut T) -> u32) -> T {
    let mut value = T::default();
    check(call(&raw mut value));
    value
}
