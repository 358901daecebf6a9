//! What a test's body starts with.

use std::fmt::Debug;
use std::ops::Deref;
use std::thread;
use std::time::Duration;

use ur_sys::*;

use crate::{
    Bed, Context, Control, Dispatch, Held, Platform, Setup, Ur, Usm, dispatch, heap, not_applicable,
};

/// The loaded adapter with a [`Context`] on all its devices, whose methods it offers.
pub struct Fixture {
    pub control: Control,
    pub setup: Setup,
    pub platform: ur_platform_handle_t,
    pub adapter: ur_adapter_handle_t,
    // The context must be dropped before the loader.
    pub context: Context,
    _loaded: Platform,
}

// SAFETY: UR handles may be used from any thread.
unsafe impl Sync for Fixture {}

impl Fixture {
    /// Loads the adapter, in a process that was started by a [`Setup`].
    #[expect(clippy::new_without_default, reason = "it starts the whole stack")]
    pub fn new() -> Self {
        let loaded = Platform::load();
        let (adapter, platform, context) = (loaded.adapter, loaded.handle, Context::new(&loaded.devices));
        let setup = Setup::current();
        Self { control: Control, setup, platform, adapter, context, _loaded: loaded }
    }

    /// Keeps the device from starting commands while the result lives.
    pub fn hold(&self) -> Held {
        self.control.hold()
    }

    /// Gives a device that runs on its own time to do what it should not, before a check that it has not.
    pub fn settle(&self) {
        thread::sleep(Duration::from_millis(20));
    }

    /// Driver calls made during `work`, queries included.
    pub fn calls(&self, work: impl FnOnce()) -> u64 {
        growth(|| self.control.calls(None), work)
    }

    /// Calls to one driver function during `work`.
    pub fn calls_to(&self, function: &str, work: impl FnOnce()) -> u64 {
        growth(|| self.control.calls(Some(function)), work)
    }

    /// How much a [counter](Control::counter) grows during `work`.
    pub fn count(&self, counter: &str, work: impl FnOnce()) -> u64 {
        growth(|| self.control.counter(counter), work)
    }

    /// The program's kernels that the GPU starts during `work`, in order, on Intel's driver. `work` must wait
    /// for them. The driver's own kernels, with which it copies and fills, are left out.
    pub fn dispatches(&self, work: impl FnOnce()) -> Vec<Dispatch> {
        dispatch::during(work)
    }

    /// Heap allocations made by zeal's own code during `work`, on any thread.
    pub fn allocations(&self, work: impl FnOnce()) -> u64 {
        if self.setup.adapter != crate::Adapter::Zeal {
            not_applicable("it counts zeal's allocations");
        }
        growth(heap::allocations, work)
    }

    /// Whether kernels and copies execute on this bed.
    pub fn has_data(&self) -> bool {
        self.setup.bed != Bed::Intel
    }

    /// Checks the contents of host or shared memory, on the beds that [have data](Self::has_data).
    #[track_caller]
    pub fn assert_data<T: Copy + PartialEq + Debug>(&self, memory: &Usm<T>, expected: &[T]) {
        if self.has_data() {
            assert_eq!(memory.to_vec(), expected);
        }
    }

    /// The message that the adapter keeps for this thread's last error.
    pub fn last_error(&self) -> String {
        let (mut message, mut code) = (std::ptr::null(), 0);
        // SAFETY: the outputs are valid, and the adapter gives a C string or leaves null.
        unsafe {
            Ur.urAdapterGetLastError(self.adapter, &mut message, &mut code);
            assert!(!message.is_null(), "the adapter gave no message");
            std::ffi::CStr::from_ptr(message).to_string_lossy().into_owned()
        }
    }
}

impl Deref for Fixture {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

fn growth(read: impl Fn() -> u64, work: impl FnOnce()) -> u64 {
    let before = read();
    work();
    read() - before
}
