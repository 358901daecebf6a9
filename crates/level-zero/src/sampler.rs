//! Samplers.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use level_zero_sys::*;

use crate::descriptor::Descriptor;
use crate::memory::MapEntry;
use crate::{Context, Device, Ownership, Raw, Result};

#[derive(Clone, Copy, Debug)]
pub struct SamplerOptions {
    pub addressing: ze_sampler_address_mode_t,
    pub filter: ze_sampler_filter_mode_t,
    pub normalized: bool,
}

impl SamplerOptions {
    pub(crate) fn descriptor(self, next: *const c_void) -> ze_sampler_desc_t {
        ze_sampler_desc_t {
            pNext: next,
            addressMode: self.addressing,
            filterMode: self.filter,
            isNormalized: self.normalized.into(),
            ..Descriptor::new()
        }
    }
}

pub struct Sampler {
    raw: Raw<_ze_sampler_handle_t>,
    entry: Option<MapEntry>,
    ownership: Ownership,
    context: Arc<Context>,
}

impl Sampler {
    pub fn new(context: &Arc<Context>, device: &Device, options: SamplerOptions) -> Result<Self> {
        let (desc, mut raw) = (options.descriptor(ptr::null()), ptr::null_mut());
        // SAFETY: the descriptor and the output are locals, and the new sampler is ours alone.
        unsafe {
            call!(context.api(), zeSamplerCreate(context.raw(), device.raw(), &desc, &mut raw))?;
            Ok(Self::adopt(context, raw, Ownership::Owned))
        }
    }

    /// # Safety
    /// `raw` is a sampler of `context` that nobody else destroys while the result lives.
    pub unsafe fn adopt(context: &Arc<Context>, raw: ze_sampler_handle_t, ownership: Ownership) -> Self {
        Self { raw: Raw(raw), entry: MapEntry::of_handle(raw), ownership, context: context.clone() }
    }

    pub fn raw(&self) -> ze_sampler_handle_t {
        self.raw.0
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.entry = None;
        if self.ownership == Ownership::Owned {
            // SAFETY: the sampler is ours, and is not used again.
            let _ = unsafe { call!(self.context.api(), zeSamplerDestroy(self.raw())) };
        }
    }
}
