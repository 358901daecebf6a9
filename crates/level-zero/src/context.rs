//! A context.

use std::ptr;
use std::sync::Arc;

use level_zero_sys::*;

use crate::api::Api;
use crate::descriptor::Descriptor;
use crate::{Driver, Ownership, Raw, Result};

pub struct Context {
    raw: Raw<_ze_context_handle_t>,
    pub driver: &'static Driver,
    ownership: Ownership,
}

impl Context {
    pub fn new(driver: &'static Driver) -> Result<Arc<Self>> {
        let mut raw = ptr::null_mut();
        // SAFETY: the descriptor and the output are locals.
        unsafe { call!(driver.api, zeContextCreate(driver.raw(), &ze_context_desc_t::new(), &mut raw)) }?;
        Ok(Arc::new(Self { raw: Raw(raw), driver, ownership: Ownership::Owned }))
    }

    /// # Safety
    /// `raw` is a context of `driver` that nobody else destroys while the result lives.
    pub unsafe fn adopt(
        driver: &'static Driver,
        raw: ze_context_handle_t,
        ownership: Ownership,
    ) -> Arc<Self> {
        Arc::new(Self { raw: Raw(raw), driver, ownership })
    }

    pub fn raw(&self) -> ze_context_handle_t {
        self.raw.0
    }

    pub(crate) fn api(&self) -> &'static Api {
        self.driver.api
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.ownership == Ownership::Owned {
            // SAFETY: everything made from the context holds it, so nothing is left in it.
            let _ = unsafe { call!(self.api(), zeContextDestroy(self.raw())) };
        }
    }
}
