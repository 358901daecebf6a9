//! A sampler, made on each device when a kernel there first takes it.

use std::mem;

use level_zero::SamplerOptions;
use level_zero::sys::*;
use threading::{Mutex, rank};
use ur_sys::*;

use super::image_shape::limits_of;
use crate::abi::{Handle, Object, Ref};
use crate::error::{Result, error};
use crate::object::{Context, Device};

/// What the program asked for.
#[derive(Clone, Copy)]
pub struct Sampling {
    pub addressing: ur_sampler_addressing_mode_t,
    pub filter: ur_sampler_filter_mode_t,
    pub normalized: bool,
}

impl From<&ur_sampler_desc_t> for Sampling {
    fn from(desc: &ur_sampler_desc_t) -> Self {
        Self { addressing: desc.addressingMode, filter: desc.filterMode, normalized: desc.normalizedCoords }
    }
}

impl Sampling {
    pub fn options(self) -> Result<SamplerOptions> {
        let addressing = match self.addressing {
            UR_SAMPLER_ADDRESSING_MODE_NONE => ZE_SAMPLER_ADDRESS_MODE_NONE,
            UR_SAMPLER_ADDRESSING_MODE_CLAMP_TO_EDGE => ZE_SAMPLER_ADDRESS_MODE_CLAMP,
            UR_SAMPLER_ADDRESSING_MODE_CLAMP => ZE_SAMPLER_ADDRESS_MODE_CLAMP_TO_BORDER,
            UR_SAMPLER_ADDRESSING_MODE_REPEAT => ZE_SAMPLER_ADDRESS_MODE_REPEAT,
            UR_SAMPLER_ADDRESSING_MODE_MIRRORED_REPEAT => ZE_SAMPLER_ADDRESS_MODE_MIRROR,
            other => return Err(error!(INVALID_ENUMERATION, "addressingMode {other} is unknown")),
        };
        let filter = match self.filter {
            UR_SAMPLER_FILTER_MODE_NEAREST => ZE_SAMPLER_FILTER_MODE_NEAREST,
            UR_SAMPLER_FILTER_MODE_LINEAR => ZE_SAMPLER_FILTER_MODE_LINEAR,
            other => return Err(error!(INVALID_ENUMERATION, "filterMode {other} is unknown")),
        };
        Ok(SamplerOptions { addressing, filter, normalized: self.normalized })
    }
}

pub struct Sampler {
    /// None for an adopted sampler, whose settings the driver does not report.
    pub sampling: Option<Sampling>,
    /// By root device.
    natives: Mutex<Vec<(&'static level_zero::Device, level_zero::Sampler)>, rank::Samplers>,
    pub context: Ref<Context>,
}

impl Object for Sampler {
    type Opaque = ur_sampler_handle_t_;
}

impl Sampler {
    pub fn new(context: &Handle<Context>, sampling: Sampling) -> Result<Ref<Self>> {
        sampling.options()?;
        limits_of(context.devices[0].native)?;
        let sampler = Self { sampling: Some(sampling), natives: Mutex::default(), context: context.to_ref() };
        sampler.argument(context.devices[0])?;
        Ok(Ref::new(sampler))
    }

    /// `native` belongs to the context's first device.
    pub fn adopt(context: &Handle<Context>, native: level_zero::Sampler) -> Ref<Self> {
        let natives = Mutex::new(vec![(context.devices[0].native.root(), native)]);
        Ref::new(Self { sampling: None, natives, context: context.to_ref() })
    }

    /// The handle that a kernel on `device` takes.
    pub fn argument(&self, device: &Device) -> Result<usize> {
        let (root, mut natives) = (device.native.root(), self.natives.lock());
        if let Some((_, native)) = natives.iter().find(|native| native.0 == root) {
            return Ok(native.raw().expose_provenance());
        }
        let sampling =
            self.sampling.ok_or_else(|| error!(INVALID_SAMPLER, "hSampler is of another device"))?;
        let native = level_zero::Sampler::new(&self.context.native, device.native, sampling.options()?)?;
        let handle = native.raw().expose_provenance();
        natives.push((root, native));
        Ok(handle)
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.context.engine.retire(mem::take(self.natives.get_mut()));
    }
}
