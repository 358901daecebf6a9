//! Stands in for the memory objects until they exist.

use ur_sys::*;

use super::{Context, Device};
use crate::abi::{Handle, Object, Ref};
use crate::error::{Result, error};

#[derive(Default)]
pub struct Steps {
    pub operations: Vec<level_zero::Operation>,
    pub keep: Option<Box<dyn Send + Sync>>,
}

pub struct Mem {
    pub context: Ref<Context>,
}

impl Object for Mem {
    type Opaque = ur_mem_handle_t_;
    const ARGUMENT: &'static str = "hMem";
}

impl Mem {
    pub fn argument(&self, _: &'static Handle<Device>, _: ur_mem_flags_t, _: &mut Steps) -> Result<usize> {
        Err(error!(UNSUPPORTED_FEATURE, "no memory objects"))
    }
}

pub struct Sampler;

impl Object for Sampler {
    type Opaque = ur_sampler_handle_t_;
    const ARGUMENT: &'static str = "hSampler";
}

impl Sampler {
    pub fn argument(&self, _: &'static Handle<Device>) -> Result<usize> {
        Err(error!(UNSUPPORTED_FEATURE, "no samplers"))
    }
}
