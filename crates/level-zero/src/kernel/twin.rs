//! A private copy of a kernel whose native handle others have too.
//!
//! A launch that is held back writes its arguments into a native handle later, and perhaps on another thread. That must
//! not be a handle which the program, or a library such as oneDNN, uses meanwhile. A *twin* is another handle of the
//! same code.

use std::ffi::CString;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{ANY_MEMORY, Kernel, KernelSettings};
use crate::Result;

/// Each handle has private memory of its own, this much for each of the thousands of threads of a GPU.
const MAX_PRIVATE_BYTES: u32 = 4 << 10;

impl Kernel {
    /// The kernel to keep for a launch that is held back: itself, or its twin if others have its handle. `None` if it can
    /// have no twin.
    #[inline]
    pub fn for_held_launch(self: &Arc<Self>) -> Option<&Arc<Self>> {
        self.was_held.store(true, Relaxed);
        if self.is_known_outside() { self.twin() } else { Some(self) }
    }

    /// Whether a launch of it may be held back, and so has to be sent before its settings change.
    pub fn was_held(&self) -> bool {
        self.was_held.load(Relaxed)
    }

    #[inline(never)]
    fn twin(&self) -> Option<&Arc<Self>> {
        let twin = self.twin.get_or_init(|| self.make_twin().ok().flatten()).as_ref()?;
        // Whoever has the handle can let it reach more memory, and never less.
        let mut flags = twin.settings().0 & ANY_MEMORY;
        if flags != ANY_MEMORY {
            // SAFETY: the handle is alive, the call only reads it, and the output is a local.
            unsafe { call!(self.device.driver.api, zeKernelGetIndirectAccess(self.first.0, &mut flags)) }
                .ok()?;
        }
        let settings = KernelSettings(self.settings().0 | flags);
        if twin.settings() != settings {
            twin.change_settings(|_| settings).ok()?;
        }
        Some(twin)
    }

    #[cold]
    fn make_twin(&self) -> Result<Option<Arc<Self>>> {
        if self.properties.privateMemSize > MAX_PRIVATE_BYTES {
            return Ok(None);
        }
        let twin = Self::new(&self.module, self.device, &CString::new(self.name()?).unwrap_or_default())?;
        // A program may have named the wrong module for its kernel, and that module may have a kernel of the same name.
        Ok((twin.code_address()? == self.code_address()?).then_some(twin))
    }

    fn code_address(&self) -> Result<u64> {
        let mut address = 0;
        // SAFETY: the handle is alive, the call only reads it, and the output is a local.
        unsafe { call!(self.device.driver.functions, zexKernelGetBaseAddress(self.first.0, &mut address)) }?;
        Ok(address)
    }
}
