//! What a command is called on its lane.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null_mut;
use std::sync::LazyLock;

use level_zero::{Command, Operation};
use serde_json::{Value, json};

type Demangle = unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;

/// The C++ runtime's demangler, which every SYCL program has loaded, though Python keeps its symbols private.
static DEMANGLE: LazyLock<Option<Demangle>> = LazyLock::new(|| {
    // SAFETY: the Itanium ABI gives the function of that name this signature, and null becomes `None`.
    // A null library stands for the program's own symbols.
    unsafe {
        let library = libc::dlopen(c"libstdc++.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        std::mem::transmute(libc::dlsym(library, c"__cxa_demangle".as_ptr()))
    }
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
    (operation_name(operation).into(), bytes(operation).map(|bytes| ("bytes", bytes.into())))
}

pub fn operation_name(operation: &Operation) -> &'static str {
    match operation {
        Operation::Barrier => "barrier",
        Operation::Copy { .. } | Operation::CopyRegion { .. } => "copy",
        Operation::Fill { .. } => "fill",
        Operation::Prefetch { .. } => "prefetch",
        Operation::Advise { .. } => "advice",
        Operation::Execute(_) => "replay",
        Operation::Image(_) => "image copy",
        Operation::Late(_) => "migration or semaphore",
    }
}

/// How much memory an operation covers, where it says so.
pub fn bytes(operation: &Operation) -> Option<usize> {
    match *operation {
        Operation::Copy { size, .. }
        | Operation::Fill { size, .. }
        | Operation::Prefetch { size, .. }
        | Operation::Advise { size, .. } => Some(size),
        Operation::CopyRegion { extent, .. } => Some(extent.iter().map(|&side| side as usize).product()),
        _ => None,
    }
}

/// A kernel's name as it is in the source. The symbol is empty if the driver would not give it.
pub fn kernel_name(symbol: &CStr) -> String {
    let symbol = if symbol.is_empty() { "native kernel".into() } else { symbol.to_string_lossy() };
    demangle(&symbol).unwrap_or_else(|| symbol.into())
}

/// SYCL names a kernel by the symbol of its type's name: `_ZTS`, then the mangled type.
pub fn demangle(symbol: &str) -> Option<String> {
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
