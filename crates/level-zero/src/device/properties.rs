//! The properties of a device that only info queries need, asked of the driver each time.

use std::ptr;

use level_zero_sys::*;

use crate::descriptor::{Descriptor, enumerate, text};
use crate::{Device, Result};

/// One of a device's memories.
pub struct MemoryBank {
    pub bytes: u64,
    pub clock_megahertz: u32,
    pub bus_bits: u32,
    /// 0 if the driver does not say.
    pub bytes_per_second: u64,
}

#[derive(Default)]
pub struct Cache {
    pub bytes: usize,
    /// 0 if the driver does not say.
    pub line_bytes: usize,
}

/// The limits of images in pitched memory. All 0 if the driver has none.
pub struct LinearImages {
    pub max_width: usize,
    pub max_height: usize,
    pub max_pitch: usize,
    pub pitch_alignment: usize,
}

/// Declares methods that each fill one structure through a function of its own.
macro_rules! unchained {
    ($($method:ident: $structure:ident = $function:ident,)*) => {$(
        pub fn $method(&self) -> Result<$structure> {
            let mut properties = $structure::new();
            // SAFETY: the output is a local.
            unsafe { call!(self.driver.api, $function(self.raw(), &mut properties)) }?;
            Ok(properties)
        }
    )*};
}

/// Declares methods that each fill one extension of the device's properties, if the driver lists it.
macro_rules! chained {
    ($($method:ident: $structure:ident = $extension:ident,)*) => {$(
        pub fn $method(&self) -> Result<Option<$structure>> {
            self.driver.has_extension($extension).then(|| self.chained()).transpose()
        }
    )*};
}

impl Device {
    unchained! {
        image_limits: ze_device_image_properties_t = zeDeviceGetImageProperties,
        memory_access: ze_device_memory_access_properties_t = zeDeviceGetMemoryAccessProperties,
        module_limits: ze_device_module_properties_t = zeDeviceGetModuleProperties,
        pci: ze_pci_ext_properties_t = zeDevicePciGetPropertiesExt,
    }

    chained! {
        block_arrays: ze_intel_device_block_array_exp_properties_t = ZE_INTEL_DEVICE_BLOCK_ARRAY_EXP_NAME,
        eu_count: ze_eu_count_ext_t = ZE_EU_COUNT_EXT_NAME,
        luid: ze_device_luid_ext_properties_t = ZE_DEVICE_LUID_EXT_NAME,
        usable_memory: ze_device_usablemem_size_ext_properties_t = ZE_DEVICE_USABLEMEM_SIZE_PROPERTIES_EXT_NAME,
        xe_topology: ze_intel_xe_device_exp_properties_t = ZE_INTEL_XE_DEVICE_PROPERTIES_EXP_NAME,
    }

    /// Fills a structure that extends `ze_device_properties_t`. A driver that does not know it leaves it zero.
    pub(crate) fn chained<T: Descriptor>(&self) -> Result<T> {
        let mut extension = T::new();
        let mut properties =
            ze_device_properties_t { pNext: (&raw mut extension).cast(), ..Descriptor::new() };
        // SAFETY: both structures are locals, and each has its own type.
        unsafe { call!(self.driver.api, zeDeviceGetProperties(self.raw(), &mut properties)) }?;
        Ok(extension)
    }

    pub fn name(&self) -> String {
        text(self.properties.name.map(|c| c as u8))
    }

    pub fn max_group_sizes(&self) -> [u32; 3] {
        [self.compute.maxGroupSizeX, self.compute.maxGroupSizeY, self.compute.maxGroupSizeZ]
    }

    pub fn max_group_counts(&self) -> [u32; 3] {
        [self.compute.maxGroupCountX, self.compute.maxGroupCountY, self.compute.maxGroupCountZ]
    }

    pub fn sub_group_sizes(&self) -> &[u32] {
        let sizes = &self.compute.subGroupSizes;
        &sizes[..sizes.len().min(self.compute.numSubGroupSizes as usize)]
    }

    /// Xe cores, which Level Zero calls sub-slices.
    pub fn cores(&self) -> u32 {
        self.properties.numSlices * self.properties.numSubslicesPerSlice
    }

    pub fn memory_banks(&self) -> Result<Vec<MemoryBank>> {
        let (api, mut count) = (self.driver.api, 0);
        // SAFETY: a null array asks for the count alone.
        unsafe { call!(api, zeDeviceGetMemoryProperties(self.raw(), &mut count, ptr::null_mut())) }?;
        let mut details = vec![ze_device_memory_ext_properties_t::new(); count as usize];
        let link = |detail: &mut ze_device_memory_ext_properties_t| ze_device_memory_properties_t {
            pNext: ptr::from_mut(detail).cast(),
            ..Descriptor::new()
        };
        let mut banks: Vec<_> = details.iter_mut().map(link).collect();
        // SAFETY: there are `count` structures, each of which leads to one of `details`.
        unsafe { call!(api, zeDeviceGetMemoryProperties(self.raw(), &mut count, banks.as_mut_ptr())) }?;
        let describe =
            |(bank, detail): (&ze_device_memory_properties_t, ze_device_memory_ext_properties_t)| {
                let per_second = match detail.bandwidthUnit {
                    ZE_BANDWIDTH_UNIT_BYTES_PER_NANOSEC => 1_000_000_000,
                    ZE_BANDWIDTH_UNIT_BYTES_PER_CLOCK => u64::from(bank.maxClockRate) * 1_000_000,
                    _ => 0,
                };
                MemoryBank {
                    bytes: if detail.physicalSize > 0 { detail.physicalSize } else { bank.totalSize },
                    clock_megahertz: bank.maxClockRate,
                    bus_bits: bank.maxBusWidth,
                    bytes_per_second: u64::from(detail.readBandwidth.max(detail.writeBandwidth)) * per_second,
                }
            };
        Ok(banks.iter().zip(details).map(describe).collect())
    }

    pub fn memory_size(&self) -> Result<u64> {
        Ok(self.memory_banks()?.iter().map(|bank| bank.bytes).sum())
    }

    /// The first cache that the driver lists, which is the last level.
    pub fn cache(&self) -> Result<Cache> {
        let mut line = ze_device_cache_line_size_ext_t::new();
        let mut cache = ze_device_cache_properties_t::new();
        if self.driver.has_extension(ZE_CACHELINE_SIZE_EXT_NAME) {
            cache.pNext = (&raw mut line).cast();
        }
        // SAFETY: there is room for the one structure asked for.
        unsafe { call!(self.driver.api, zeDeviceGetCacheProperties(self.raw(), &mut 1, &mut cache)) }?;
        Ok(Cache { bytes: cache.cacheSize, line_bytes: line.cacheLineSize })
    }

    pub fn linear_images(&self) -> Result<LinearImages> {
        let mut pitch = ze_pitched_alloc_2dimage_linear_pitch_exp_info_t::new();
        let mut size =
            ze_device_pitched_alloc_exp_properties_t { pNext: (&raw mut pitch).cast(), ..Descriptor::new() };
        let mut images = ze_device_image_properties_t { pNext: (&raw mut size).cast(), ..Descriptor::new() };
        // SAFETY: the chain is of locals.
        unsafe { call!(self.driver.api, zeDeviceGetImageProperties(self.raw(), &mut images)) }?;
        Ok(LinearImages {
            max_width: size.maxImageLinearWidth,
            max_height: size.maxImageLinearHeight,
            max_pitch: pitch.maxSupportedPitch,
            pitch_alignment: pitch.pitchAlign,
        })
    }

    /// The vector widths at the widest SIMD size, if the driver gives any.
    pub fn vector_widths(&self) -> Result<Option<ze_device_vector_width_properties_ext_t>> {
        let api = self.driver.api;
        if !self.driver.has_extension(ZE_DEVICE_VECTOR_SIZES_EXT_NAME)
            || api.zeDeviceGetVectorWidthPropertiesExt.is_none()
        {
            return Ok(None);
        }
        // SAFETY: `enumerate` passes room for `n` structures.
        let all = enumerate(Descriptor::new(), |n, out| unsafe {
            call!(api, zeDeviceGetVectorWidthPropertiesExt(self.raw(), n, out))
        });
        match all {
            Err(error) if error.code() == ZE_RESULT_ERROR_UNSUPPORTED_FEATURE => Ok(None),
            all => Ok(all?.into_iter().max_by_key(|widths| widths.vector_width_size)),
        }
    }
}
