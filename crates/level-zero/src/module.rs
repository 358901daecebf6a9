//! A module: a program built for one device.

use std::sync::Arc;

use level_zero_sys::*;

use crate::{Context, Ownership, Raw};

pub struct Module {
    raw: Raw<_ze_module_handle_t>,
    context: Arc<Context>,
    ownership: Ownership,
}

impl Module {
    /// # Safety
    /// `raw` is a module of `context` that nobody else destroys while the result lives.
    pub unsafe fn adopt(context: &Arc<Context>, raw: ze_module_handle_t, ownership: Ownership) -> Arc<Self> {
        Arc::new(Self { raw: Raw(raw), context: context.clone(), ownership })
    }

    pub fn raw(&self) -> ze_module_handle_t {
        self.raw.0
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if self.ownership == Ownership::Owned {
            // SAFETY: its kernels hold the module, so they are gone.
            let _ = unsafe { call!(self.context.api(), zeModuleDestroy(self.raw())) };
        }
    }
}
