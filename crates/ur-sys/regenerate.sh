#!/usr/bin/env bash
# Regenerates every file of src/ but lib.rs from the headers in the intel-sycl-rt wheels.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=scripts/bindgen.sh
. ../../scripts/bindgen.sh

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

header() {
  python3 -m pip install --quiet --no-deps --ignore-installed --prefix "$work/$1" "intel-sycl-rt==$1" >&2
  find "$work/$1" -name ur_api.h | head -n 1
}

# older VERSION MODULE ALLOWLIST...: what a release has that the newest lacks or declares differently.
older() {
  local header
  header=$(header "$1")
  {
    echo 'use crate::*;'
    run_bindgen "$header" --no-recursive-allowlist "${@:3}" -- -x c++ | functions_to_types
  } | write_module "$work/$2.rs"
}

newest=$(header 2026.2.1)
run_bindgen "$newest" --ignore-functions --allowlist-item '(ur|UR)_.*' --blocklist-item '.*_params_t' -- -x c++ |
  write_module "$work/types.rs"
{
  echo 'use crate::*;'
  run_bindgen "$newest" --generate functions --no-recursive-allowlist --allowlist-function 'ur.*' -- -x c++ |
    functions_to_types
} | write_module "$work/pfn.rs"
older 2026.1.2 v2026_1 --allowlist-function 'urKernelSetArg.*|urEnqueueKernelLaunch'
older 2025.3.2 v2025_3 --allowlist-type 'ur_kernel_launch_property_(id_|value_)?t' \
  --allowlist-function 'urEnqueueKernelLaunch|urProgram(Build|Compile|Link)Exp|urBindlessImagesImageCopyExp'

# Last, so that a failure above leaves the bindings as they were.
cp "$work"/*.rs src/
