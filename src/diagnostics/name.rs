//! What a command is called on its lane.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null_mut;
use std::sync::LazyLock;

use level_zero::{Command, Operation};
use serde_json::{Value, json};

type Demangle = unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;

/// The C++ runtime's demangler, which every SYCL program has loaded.
static DEMANGLE: LazyLock<Option<Demangle>> = LazyLock::new(|| {
    // SAFETY: the Itanium ABI gives the function of that name this signature, and null becomes `None`.
    unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"__cxa_demangle".as_ptr())) }
});

/// A name, and a detail that a viewer shows on selection.
pub fn describe(command: Command<'_>) -> (String, Option<(&'static str, Value)>) {
    let operation = match command {
        Command::Launch(launch) => {
            let name =
                launch.kernel.name().map_or_else(|_| "kernel".into(), |name| demangle(&name).unwrap_or(name));
            let shape = json!({ "groups": launch.geometry.groups, "group_size": launch.geometry.group_size });
            return (name, Some(("shape", shape)));
        }
        Command::Operation(operation) => operation,
    };
    let (name, bytes) = match *operation {
        Operation::Barrier => ("barrier", None),
        Operation::Copy { size, .. } => ("copy", Some(size)),
        Operation::CopyRegion { extent, .. } => {
            ("copy", Some(extent.iter().map(|&side| side as usize).product()))
        }
        Operation::Fill { size, .. } => ("fill", Some(size)),
        Operation::Prefetch { size, .. } => ("prefetch", Some(size)),
        Operation::Advise { size, .. } => ("advice", Some(size)),
        Operation::Execute(_) => ("replay", None),
        Operation::Image(_) => ("image copy", None),
        Operation::Late(_) => ("migration or semaphore", None),
    };
    (name.into(), bytes.map(|bytes| ("bytes", bytes.into())))
}

/// SYCL names a kernel by the symbol of its type's name: `_ZTS`, then the mangled type.
fn demangle(symbol: &str) -> Option<String> {
    let mangled = symbol.strip_prefix("_ZTS").or(symbol.starts_with("_Z").then_some(symbol))?;
    let (demangle, mangled) = ((*DEMANGLE)?, CString::new(mangled).ok()?);
    // SAFETY: given no buffer, the function returns null or a string from `malloc`.
    unsafe {
        let text = demangle(mangled.as_ptr(), null_mut(), null_mut(), null_mut());
        let name = (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned());
        libc::free(text.cast());
        name
    }
}
