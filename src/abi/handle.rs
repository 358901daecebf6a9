//! What a UR handle points to: the dispatch table, a reference count, and the object.

use std::ffi::c_void;
use std::mem::{ManuallyDrop, offset_of};
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, fence};

use super::{census, dispatch_table};
use crate::error::{Result, null_handle};

/// A type that callers know through handles.
pub trait Object: Send + Sync + Sized + 'static {
    /// What the C handle type points to, such as `ur_queue_handle_t_`.
    type Opaque;
    /// What the specification calls an argument of this type, such as `hQueue`.
    const ARGUMENT: &'static str;
    /// Whether dropping it may wait for the work in flight.
    const WAITS_WHEN_DROPPED: bool = false;

    /// Borrows the object for one call, touching no reference count.
    ///
    /// # Safety
    /// `raw` is null, or a handle of this type that stays alive during `'a`.
    #[inline(always)]
    unsafe fn borrow<'a>(raw: *mut Self::Opaque) -> Result<&'a Handle<Self>> {
        // SAFETY: the caller's promise.
        unsafe { Self::borrow_as(raw, Self::ARGUMENT) }
    }

    /// The same for an argument of another name.
    ///
    /// # Safety
    /// As for [`borrow`](Self::borrow).
    #[inline(always)]
    unsafe fn borrow_as<'a>(raw: *mut Self::Opaque, name: &str) -> Result<&'a Handle<Self>> {
        // SAFETY: the caller's promise.
        unsafe { Self::optional(raw) }.ok_or_else(|| null_handle(name))
    }

    /// The same for an argument that may be null.
    ///
    /// # Safety
    /// As for [`borrow`](Self::borrow).
    #[inline(always)]
    unsafe fn optional<'a>(raw: *mut Self::Opaque) -> Option<&'a Handle<Self>> {
        // SAFETY: the caller's promise.
        unsafe { raw.cast::<Handle<Self>>().as_ref() }
    }

    /// Takes over one of the caller's references, as `urXRelease` does.
    ///
    /// # Safety
    /// `raw` is null, or a handle of this type on which the caller gives up a reference.
    unsafe fn take(raw: *mut Self::Opaque) -> Result<Ref<Self>> {
        NonNull::new(raw.cast()).map(Ref).ok_or_else(|| null_handle(Self::ARGUMENT))
    }
}

/// Exists only behind a [`Ref`].
#[repr(C)]
pub struct Handle<T> {
    table: *const c_void,
    references: AtomicU32,
    object: T,
}

// SAFETY: `table` points to a static of atomics.
unsafe impl<T: Object> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T: Object> Sync for Handle<T> {}

impl<T: Object> Handle<T> {
    /// The C handle, with no reference of its own.
    #[inline]
    pub fn raw(&self) -> *mut T::Opaque {
        ptr::from_ref(self).cast_mut().cast()
    }

    pub fn reference_count(&self) -> u32 {
        self.references.load(Relaxed)
    }

    /// Takes a new reference.
    pub fn to_ref(&self) -> Ref<T> {
        self.references.fetch_add(1, Relaxed);
        Ref(NonNull::from(self))
    }

    /// Gives the C caller a new reference, as `urXRetain` does.
    pub fn retain(&self) {
        self.to_ref().into_raw();
    }
}

impl<T> Deref for Handle<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.object
    }
}

/// Handles are equal when they are the same handle.
impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self, other)
    }
}

/// One counted reference to an object.
pub struct Ref<T: Object>(NonNull<Handle<T>>);

// SAFETY: it shares a `Handle`, which is `Send` and `Sync`, as an `Arc` would.
unsafe impl<T: Object> Send for Ref<T> {}
// SAFETY: as above.
unsafe impl<T: Object> Sync for Ref<T> {}

impl<T: Object> Ref<T> {
    pub fn new(object: T) -> Self {
        const { assert!(offset_of!(Handle<T>, table) == 0, "the loader reads the table from word 0") };
        let handle = Handle { table: dispatch_table(), references: AtomicU32::new(1), object };
        let handle = NonNull::from(Box::leak(Box::new(handle)));
        census::add::<T>(handle.addr().get());
        Self(handle)
    }

    /// Passes the reference to the C caller.
    pub fn into_raw(self) -> *mut T::Opaque {
        ManuallyDrop::new(self).0.as_ptr().cast()
    }

    /// Keeps the object until the process ends.
    pub fn leak(self) -> &'static Handle<T> {
        census::remove(self.0.addr().get());
        // SAFETY: this reference is never given up.
        unsafe { ManuallyDrop::new(self).0.as_ref() }
    }
}

impl<T: Object> Deref for Ref<T> {
    type Target = Handle<T>;

    #[inline(always)]
    fn deref(&self) -> &Handle<T> {
        // SAFETY: this reference keeps the handle alive.
        unsafe { self.0.as_ref() }
    }
}

impl<T: Object> PartialEq for Ref<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T: Object> Clone for Ref<T> {
    fn clone(&self) -> Self {
        self.to_ref()
    }
}

/// A host task would wait for itself. If no thread can be started, leaking is better than that.
#[cold]
fn drop_elsewhere(value: impl Send + 'static) {
    let value = ManuallyDrop::new(value);
    let _ = std::thread::Builder::new()
        .name("zeal-release".into())
        .spawn(|| drop(ManuallyDrop::into_inner(value)));
}

impl<T: Object> Drop for Ref<T> {
    fn drop(&mut self) {
        if self.references.fetch_sub(1, Release) == 1 {
            fence(Acquire);
            census::remove(self.0.addr().get());
            // SAFETY: `new` boxed the handle, and this was the last reference.
            let handle = unsafe { Box::from_raw(self.0.as_ptr()) };
            if T::WAITS_WHEN_DROPPED && queue::is_in_host_task() {
                drop_elsewhere(handle);
            }
        }
    }
}
