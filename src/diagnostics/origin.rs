//! Where each object and allocation was made, kept only when `ZEAL_LEAK_ORIGINS` asks for it.
//!
//! Making one records return addresses. Only those of leaks are turned into names, at exit.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

use dashmap::DashMap;

use super::name::demangle;

/// Deep enough to get out of an unoptimised adapter and the SYCL runtime.
const FRAMES_KEPT: usize = 64;
const FRAMES_SHOWN: usize = 3;
/// How many places are listed for one kind of leak.
const PLACES_SHOWN: usize = 4;

/// Frames that the user did not write, by their library, their mangled name or their source file.
const RUNTIME_LIBRARIES: [&str; 4] = ["/libur_", "/libsycl.so", "/libxpti", "/libc.so"];
const RUNTIME_SYMBOLS: [&str; 6] = ["_ZN4sycl", "_ZNK4sycl", "_ZZN4sycl", "_ZSt", "_ZNSt", "_ZNKSt"];
const RUNTIME_SOURCES: [&str; 2] = ["/include/sycl/", "/include/c++/"];

/// The return addresses, by the address of what was made.
static ORIGINS: OnceLock<DashMap<usize, Vec<usize>>> = OnceLock::new();

pub fn start() {
    ORIGINS.get_or_init(DashMap::new);
}

#[inline]
pub fn note(address: usize) {
    ORIGINS.get().inspect(|origins| capture(origins, address));
}

#[inline]
pub fn forget(address: usize) {
    ORIGINS.get().map(|origins| origins.remove(&address));
}

#[cold]
fn capture(origins: &DashMap<usize, Vec<usize>>, address: usize) {
    let mut frames = Vec::new();
    backtrace::trace(|frame| {
        frames.push(frame.ip().expose_provenance());
        frames.len() < FRAMES_KEPT
    });
    origins.insert(address, frames);
}

/// Lines that say where most of these were made, each after a line break. Empty if origins are not kept.
pub fn describe(addresses: impl IntoIterator<Item = usize>) -> String {
    let Some(origins) = ORIGINS.get() else { return String::new() };
    let mut counts = BTreeMap::<_, usize>::new();
    for (_, frames) in addresses.into_iter().filter_map(|address| origins.remove(&address)) {
        *counts.entry(frames).or_default() += 1;
    }
    // Stacks that differ only within the runtime are one place.
    let mut places = BTreeMap::<_, usize>::new();
    for (frames, count) in counts {
        let shown: Vec<_> = frames.into_iter().flat_map(users_functions).take(FRAMES_SHOWN).collect();
        let place = if shown.is_empty() { "the SYCL runtime".into() } else { shown.join("\n      from ") };
        *places.entry(place).or_default() += count;
    }
    let mut places: Vec<_> = places.into_iter().collect();
    places.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let rest: usize = places.iter().skip(PLACES_SHOWN).map(|(_, count)| count).sum();
    let lines = places.iter().take(PLACES_SHOWN).map(|(place, count)| format!("\n  {count} made in {place}"));
    lines.chain((rest > 0).then(|| format!("\n  {rest} made elsewhere"))).collect()
}

/// The user's functions at a return address, inlined ones first.
fn users_functions(address: usize) -> Vec<String> {
    let pointer = ptr::with_exposed_provenance_mut(address);
    let Some((library, base)) = library_of(pointer) else { return Vec::new() };
    if RUNTIME_LIBRARIES.iter().any(|name| library.contains(name)) {
        return Vec::new();
    }
    let offset = format!("{}+{:#x}", library.rsplit('/').next().unwrap_or_default(), address - base);
    let (mut functions, mut has_symbol) = (Vec::new(), false);
    backtrace::resolve(pointer, |symbol| {
        let Some(name) = symbol.name().map(|name| String::from_utf8_lossy(name.as_bytes())) else { return };
        has_symbol = true;
        let line =
            symbol.filename().zip(symbol.lineno()).map(|(file, line)| format!("{}:{line}", file.display()));
        let place = line.unwrap_or_else(|| offset.clone());
        let is_runtime = name == "_start"
            || RUNTIME_SYMBOLS.iter().any(|prefix| name.starts_with(prefix))
            || RUNTIME_SOURCES.iter().any(|folder| place.contains(folder));
        if !is_runtime {
            functions.push(format!("{} at {place}", demangle(&name).unwrap_or_else(|| name.into())));
        }
    });
    if has_symbol { functions } else { vec![offset] }
}

/// The path of the program or library that holds `address`, and where it begins.
fn library_of(address: *mut c_void) -> Option<(String, usize)> {
    // SAFETY: `Dl_info` is plain data, and on success its name is a C string.
    unsafe {
        let mut found: libc::Dl_info = mem::zeroed();
        (libc::dladdr(address, &mut found) != 0)
            .then(|| (CStr::from_ptr(found.dli_fname).to_string_lossy().into_owned(), found.dli_fbase.addr()))
    }
}
