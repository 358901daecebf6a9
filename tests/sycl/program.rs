//! The one program that holds every case.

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
