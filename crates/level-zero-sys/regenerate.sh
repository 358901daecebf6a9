#!/usr/bin/env bash
# Regenerates src/types.rs and src/pfn.rs from Debian's libze-dev and libze-intel-gpu-dev.
# Usage: regenerate.sh INCLUDE_DIR   (the folder that holds level_zero/)
set -euo pipefail
include=$(realpath "${1:?usage: regenerate.sh INCLUDE_DIR}")
cd "$(dirname "$0")"
# shellcheck source=scripts/bindgen.sh
. ../../scripts/bindgen.sh

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
{
  printf '#include <level_zero/%s>\n' ze_ddi.h zes_ddi.h ze_intel_gpu.h driver_experimental/zex_api.h \
    loader/ze_loader.h
  # The driver's structure types are macros with a C++ cast, which bindgen cannot evaluate.
  sed -nE 's/^#define (ZEX?_\w+) static_cast<ze_structure_type_ext_t>\((\w+)\).*/#undef \1\nconst uint32_t \1 = \2;/p' \
    "$include/level_zero/ze_stypes.h" | grep -vE 'RECORD_REPLAY|READONLY_MEMORY'
} >"$work/all.hpp"
clang=(-- -x c++ -std=c++17 -I"$include" -I"$include/level_zero")

# Left out: the tracing layer's callback tables, and system management's function tables.
run_bindgen "$work/all.hpp" --ignore-functions --allowlist-item '_?(ze|zex|zel|ZE|ZEX)_.*' \
  --allowlist-item '_?zes_(init|device|driver|mem|uuid|structure|global|memory|fan|freq|pwr|power)_.*|ZES_(MAX|STRING)_.*' \
  --blocklist-item '_?ze_.*(Cb_t|callbacks_t)' --blocklist-item '_?ze_[^r].*_params_t' "${clang[@]}" | write_module "$work/types.rs"
{
  echo 'use crate::*;'
  run_bindgen "$work/all.hpp" --generate functions --no-recursive-allowlist \
    --allowlist-function 'zex?[A-Z].*|zel(Loader(GetVersions|TranslateHandle)|Get(LoaderVersion|TracingLayerState)|CheckIsLoaderInTearDown|SetDriverTeardown|RegisterTeardownCallback)' \
    --allowlist-function 'zes(Init|DriverGet|DriverGetDeviceByUuidExp|DeviceGet|DeviceGetProperties|DeviceEnumMemoryModules|MemoryGet(State|Properties))' \
    --allowlist-function 'zes(DeviceEnum(Fans|FrequencyDomains)|DeviceGetCardPowerDomain|FanGetState|FrequencyGet(State|Properties)|PowerGetProperties)' \
    --blocklist-function 'zeGet.*ProcAddrTable' "${clang[@]}" | functions_to_types
} | write_module "$work/pfn.rs"

# Last, so that a failure above leaves the bindings as they were.
cp "$work"/*.rs src/
