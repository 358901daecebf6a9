//! The one program that holds every case, and the one that is built with the sanitizer.

use std::path::PathBuf;

use test_support::{Release, compile};

/// With a module for each kernel, a run builds only the kernels that it launches.
const FLAGS: &[&str] = &[
    "-O1",
    "-Xarch_host",
    "-O0",
    "-Wall",
    "-Wextra",
    "-Werror",
    "-fsycl-device-code-split=per_kernel",
    "-ldl",
];

pub fn cases(release: Release) -> PathBuf {
    compile::sycl_program(release, &["tests/sycl/cases.cpp"], FLAGS)
}

/// It runs on 2025.3 alone, the release of the compiler that instruments it.
pub fn sanitized() -> PathBuf {
    let flags = ["-g", "-O0", "-Xarch_device", "-fsanitize=address", "-Wall", "-Wextra", "-Werror"];
    compile::sycl_program(Release::V2025_3, &["tests/sycl/sanitized.cpp"], &flags)
}
