//! Lists the functions that a Level Zero loader exports, from the generated bindings.

use std::path::Path;
use std::{env, fs};

const BINDINGS: &str = "../level-zero-sys/src/pfn.rs";

fn main() {
    // Libraries such as oneMKL open the loader by this name, and so get the one that is already loaded.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libze_loader.so.1");
    println!("cargo::rerun-if-changed={BINDINGS}");
    let source = fs::read_to_string(BINDINGS).expect("the bindings are in the workspace");
    let code: String = source.split("pub type ").filter_map(forwarder).collect();
    let folder = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&folder).join("functions.rs"), code).expect("OUT_DIR is writable");
}

/// Turns `zeFoo = unsafe extern "C" fn(a: A) -> ze_result_t;` into `forward!(zeFoo(a: A));`.
fn forwarder(item: &str) -> Option<String> {
    let (name, signature) = item.split_once(';')?.0.split_once(" =")?;
    let parameters = signature.split_once(" fn")?.1.strip_suffix("-> ze_result_t")?;
    // The first are the real loader's own, and the others are extensions that callers ask the driver for.
    let is_exported = !["zel", "zex", "zeIntel"].iter().any(|prefix| name.starts_with(prefix));
    is_exported.then(|| format!("forward!({name}{parameters});\n"))
}
