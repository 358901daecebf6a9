#!/usr/bin/env bash
# Compiles affine.cl to affine.spv, which is committed so that building zeal takes only Rust.
set -euo pipefail
cd "$(dirname "$0")"
tools=$(../../../../scripts/toolchain runtime 2025.3)/bin
"$tools/icx" --no-default-config -target spir64 -cl-std=CL3.0 -O2 -emit-llvm -c -x cl affine.cl -o - |
  "$tools/compiler/llvm-spirv" -o "${1:-affine.spv}"
