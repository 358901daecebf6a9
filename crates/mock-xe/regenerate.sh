#!/usr/bin/env bash
# Regenerates src/uapi.rs from Debian's linux-libc-dev.
# Usage: regenerate.sh INCLUDE_DIR   (the folder that holds drm/)
set -euo pipefail
include=$(realpath "${1:?usage: regenerate.sh INCLUDE_DIR}")
cd "$(dirname "$0")"
# shellcheck source=scripts/bindgen.sh
. ../../scripts/bindgen.sh

types='device_query|engine|gt|mem_region|query_engine_cycles|gem_(create|mmap_offset)|vm_(create|bind)|sync'
types+='|exec(_queue_(create|destroy|get_property))?|wait_user_fence|memory_class'
constants='DEVICE_QUERY.*|GEM_(CREATE|MMAP_OFFSET)|VM_(CREATE|DESTROY|BIND|BIND_OP_.*)|WAIT_USER_FENCE|MADVISE'
constants+='|EXEC(_QUEUE_(CREATE|DESTROY|GET_PROPERTY))?|ENGINE_CLASS_.*|TOPO_.*|UFENCE_WAIT_OP_.*'
constants+='|SYNC_TYPE_USER_FENCE|QUERY_CONFIG_FLAG_HAS_VRAM'
run_bindgen "$include/drm/xe_drm.h" --allowlist-type "drm_xe_($types)|drm_(version|gem_close|prime_handle)" \
  --allowlist-var "DRM_XE_($constants)|DRM_COMMAND_BASE|DRM_IOCTL_BASE" -- -I"$include" | write_module src/uapi.rs
