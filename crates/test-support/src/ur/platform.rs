//! Starts and stops the UR loader.

use std::ptr::null_mut;
use std::thread;

use ur_sys::*;

use crate::{Ur, check, info, list};

/// The first Level Zero platform. Dropping it releases the adapters and tears the loader down.
pub struct Platform {
    pub handle: ur_platform_handle_t,
    pub adapter: ur_adapter_handle_t,
    pub devices: Vec<ur_device_handle_t>,
    all_adapters: Vec<ur_adapter_handle_t>,
}

impl Platform {
    pub fn load() -> Self {
        // SAFETY: each call gets handles from the one before, and outputs from the helpers.
        unsafe {
            check(Ur.urLoaderInit(0, null_mut()));
            let all_adapters = list(|count, items, total| Ur.urAdapterGet(count, items, total));
            let (adapter, handle) = (all_adapters.iter().copied())
                .filter(|&adapter| {
                    let backend = |n, p, r| Ur.urAdapterGetInfo(adapter, UR_ADAPTER_INFO_BACKEND, n, p, r);
                    info::<ur_backend_t>(backend) == UR_BACKEND_LEVEL_ZERO
                })
                .find_map(|adapter| {
                    let platforms =
                        list(|count, items, total| Ur.urPlatformGet(adapter, count, items, total));
                    Some((adapter, *platforms.first()?))
                })
                .expect("the UR loader found no Level Zero platform");
            let devices =
                list(|count, items, total| Ur.urDeviceGet(handle, UR_DEVICE_TYPE_ALL, count, items, total));
            Self { handle, adapter, devices, all_adapters }
        }
    }
}

impl Drop for Platform {
    fn drop(&mut self) {
        if !thread::panicking() {
            // SAFETY: each adapter is released once, after everything made from it.
            unsafe {
                self.all_adapters.iter().for_each(|&adapter| check(Ur.urAdapterRelease(adapter)));
                check(Ur.urLoaderTearDown());
            }
        }
    }
}
