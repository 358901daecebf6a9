//! Turns each function pointer type of the `-sys` crates into a method that calls that function.

use std::path::Path;
use std::{env, fs};

fn main() {
    let owners = [
        ("Ur in UR_LOADER", "../ur-sys/src/pfn.rs"),
        ("Ur in UR_LOADER", "../ur-sys/src/v2026_1.rs"),
        ("Ur2025 in UR_LOADER", "../ur-sys/src/v2025_3.rs"),
        ("Ze in ZE_LOADER", "../level-zero-sys/src/pfn.rs"),
    ];
    let mut code = String::new();
    for (owner, bindings) in owners {
        println!("cargo::rerun-if-changed={bindings}");
        let source = fs::read_to_string(bindings).expect("the bindings are in the workspace");
        code += &format!("functions! {{ {owner}:\n");
        for (name, signature) in source.split("pub type ").filter_map(function) {
            code += &format!("fn {name}{signature};\n");
        }
        code += "}\n";
    }
    let folder = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&folder).join("functions.rs"), code).expect("OUT_DIR is writable");
}

/// Splits `urFoo = unsafe extern "C" fn(a: A) -> R; …` into `urFoo` and `(a: A) -> R`.
fn function(item: &str) -> Option<(&str, &str)> {
    let (name, rest) = item.split_once(" =")?;
    let (signature, _) = rest.trim_start().strip_prefix("unsafe extern \"C\" fn")?.split_once(';')?;
    Some((name, signature))
}
