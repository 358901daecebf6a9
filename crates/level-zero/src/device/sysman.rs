//! System management: free memory, fans, throttling and power. Each reading is `None` where the driver,
//! the device or the user's permissions do not offer it.

use std::ptr;
use std::sync::OnceLock;

use level_zero_sys::*;

use crate::api::Api;
use crate::descriptor::{Descriptor, enumerate};
use crate::{Device, Error, Result};

pub struct Sysman {
    api: &'static Api,
    raw: zes_device_handle_t,
    /// The one tile to report on, of a card that has several.
    tile: Option<u32>,
}

fn offered<T>(reading: Result<Option<T>>) -> Result<Option<T>> {
    reading.or_else(|error| match error.code() {
        ZE_RESULT_ERROR_UNSUPPORTED_FEATURE
        | ZE_RESULT_ERROR_UNINITIALIZED
        | ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS
        | ZE_RESULT_ERROR_NOT_AVAILABLE
        | ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE => Ok(None),
        _ => Err(error),
    })
}

impl Sysman {
    /// For a process that started Level Zero with `ZES_ENABLE_SYSMAN=1`, where one handle serves both.
    pub fn through_core(device: &Device) -> Self {
        let properties = &device.properties;
        let tile =
            (properties.flags & ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE != 0).then_some(properties.subdeviceId);
        Self { api: device.driver.api, raw: device.raw(), tile }
    }

    /// Starts system management, the first time, and looks for `device` there.
    pub fn find(device: &Device) -> Result<Self> {
        static STARTED: OnceLock<Result<()>> = OnceLock::new();
        let api = device.driver.api;
        // SAFETY: takes no pointer.
        (*STARTED.get_or_init(|| unsafe { call!(api, zesInit(0)) }))?;
        // SAFETY: `enumerate` passes room for `n` handles.
        let drivers = enumerate(ptr::null_mut(), |n, out| unsafe { call!(api, zesDriverGet(n, out)) })?;
        let look = |driver| {
            let (uuid, mut raw, mut is_tile, mut tile) =
                (zes_uuid_t { id: device.properties.uuid.id }, ptr::null_mut(), 0, 0);
            // SAFETY: the outputs are locals.
            unsafe {
                call!(api, zesDriverGetDeviceByUuidExp(driver, uuid, &mut raw, &mut is_tile, &mut tile))
            }
            .ok()?;
            Some(Self { api, raw, tile: (is_tile != 0).then_some(tile) })
        };
        drivers
            .into_iter()
            .find_map(look)
            .ok_or(Error::new(ZE_RESULT_ERROR_NOT_AVAILABLE, &"zesDriverGetDeviceByUuidExp"))
    }

    fn covers(&self, on_tile: ze_bool_t, tile: u32) -> bool {
        on_tile == 0 || self.tile.is_none_or(|own| own == tile)
    }

    /// Reads each part that `list` enumerates, and combines the readings that there are.
    fn gather<H, T>(
        list: impl Fn(*mut u32, *mut *mut H) -> Result<()>,
        read: impl Fn(*mut H) -> Result<Option<T>>,
        combine: impl Fn(T, T) -> T,
    ) -> Result<Option<T>> {
        offered(enumerate(ptr::null_mut(), list).and_then(|parts| {
            Ok(parts.into_iter().map(read).collect::<Result<Vec<_>>>()?.into_iter().flatten().reduce(combine))
        }))
    }

    pub fn free_memory(&self) -> Result<Option<u64>> {
        let read = |memory| {
            let (mut properties, mut state) = (zes_mem_properties_t::new(), zes_mem_state_t::new());
            // SAFETY: the outputs are locals.
            unsafe {
                call!(self.api, zesMemoryGetProperties(memory, &mut properties))?;
                call!(self.api, zesMemoryGetState(memory, &mut state))?;
            }
            Ok(self.covers(properties.onSubdevice, properties.subdeviceId).then_some(state.free))
        };
        // SAFETY: `gather` passes room for `n` handles.
        let list = |n, out| unsafe { call!(self.api, zesDeviceEnumMemoryModules(self.raw, n, out)) };
        Self::gather(list, read, u64::saturating_add)
    }

    /// The speed of the fastest fan, in percent, or -1 if it cannot be measured.
    pub fn fan_speed(&self) -> Result<Option<i32>> {
        let read = |fan| {
            let mut speed = 0;
            // SAFETY: the output is a local.
            unsafe { call!(self.api, zesFanGetState(fan, ZES_FAN_SPEED_UNITS_PERCENT, &mut speed)) }?;
            Ok(Some(speed))
        };
        // SAFETY: `gather` passes room for `n` handles.
        Self::gather(|n, out| unsafe { call!(self.api, zesDeviceEnumFans(self.raw, n, out)) }, read, i32::max)
    }

    pub fn throttle_reasons(&self) -> Result<Option<zes_freq_throttle_reason_flags_t>> {
        let read = |domain| {
            let (mut properties, mut state) = (zes_freq_properties_t::new(), zes_freq_state_t::new());
            // SAFETY: the output is a local.
            unsafe { call!(self.api, zesFrequencyGetProperties(domain, &mut properties)) }?;
            if properties.type_ != ZES_FREQ_DOMAIN_GPU
                || !self.covers(properties.onSubdevice, properties.subdeviceId)
            {
                return Ok(None);
            }
            // SAFETY: the output is a local.
            unsafe { call!(self.api, zesFrequencyGetState(domain, &mut state)) }?;
            Ok(Some(state.throttleReasons))
        };
        // SAFETY: `gather` passes room for `n` handles.
        let list = |n, out| unsafe { call!(self.api, zesDeviceEnumFrequencyDomains(self.raw, n, out)) };
        Self::gather(list, read, |a, b| a | b)
    }

    /// The least and the most that the card's power can be limited to, in milliwatts, or -1 if unknown.
    pub fn power_limits(&self) -> Result<Option<[i32; 2]>> {
        let (mut domain, mut properties) = (ptr::null_mut(), zes_power_properties_t::new());
        // SAFETY: the outputs are locals.
        let read = unsafe {
            call!(self.api, zesDeviceGetCardPowerDomain(self.raw, &mut domain))
                .and_then(|()| call!(self.api, zesPowerGetProperties(domain, &mut properties)))
        };
        offered(read.map(|()| Some([properties.minLimit, properties.maxLimit])))
    }
}
