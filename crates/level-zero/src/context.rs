//! A context.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use level_zero_sys::*;

use crate::api::Api;
use crate::descriptor::Descriptor;
use crate::{Driver, Ownership, Raw, Result};

/// A native context. Every list, allocation, module and event is made from one.
///
/// # Contract
/// The device runs a command after the call that appended it has returned, and runs whatever code a module has.
/// No borrow can express what that needs. So whoever makes a context promises, for all that is done with it:
///
/// - The memory that a command, a kernel, an image or an import names is valid for that use until the use is over.
/// - An object is not dropped, reset or changed while a pending command needs it, and a regular list is not
///   executed while it is pending. Counter-based events are exempt.
/// - A module's code is well formed, and a launch's arguments have the types that its kernel declares.
/// - A command's fields are as their documentation requires.
///
/// In zeal, the UR specification asks this of the program for its own memory and kernels, and the `queue` crate
/// keeps the adapter's objects until their commands have run.
pub struct Context {
    raw: Raw<_ze_context_handle_t>,
    pub driver: &'static Driver,
    ownership: Ownership,
    is_known_outside: AtomicBool,
}

impl Context {
    /// # Safety
    /// The caller keeps the [contract](Self#contract).
    pub unsafe fn new(driver: &'static Driver) -> Result<Arc<Self>> {
        let mut raw = ptr::null_mut();
        // SAFETY: the descriptor and the output are locals.
        unsafe { call!(driver.api, zeContextCreate(driver.raw(), &ze_context_desc_t::new(), &mut raw)) }?;
        Ok(Arc::new(Self {
            raw: Raw(raw),
            driver,
            ownership: Ownership::Owned,
            is_known_outside: false.into(),
        }))
    }

    /// # Safety
    /// `raw` is a context of `driver` that nobody else destroys while the result lives, and the caller keeps the
    /// [contract](Self#contract).
    pub unsafe fn adopt(
        driver: &'static Driver,
        raw: ze_context_handle_t,
        ownership: Ownership,
    ) -> Arc<Self> {
        Arc::new(Self { raw: Raw(raw), driver, ownership, is_known_outside: true.into() })
    }

    pub fn raw(&self) -> ze_context_handle_t {
        self.raw.0
    }

    /// Gives out the native handle.
    pub fn export(&self) -> ze_context_handle_t {
        self.is_known_outside.store(true, Relaxed);
        self.raw()
    }

    /// Whether others have the native handle, and so may allocate memory in it unseen.
    #[inline]
    pub fn is_known_outside(&self) -> bool {
        self.is_known_outside.load(Relaxed)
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
