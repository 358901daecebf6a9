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
    /// What the C handle type points to, such as `ur_queue_handle_t_`. No two objects share one.
    type Opaque;
    /// Whether dropping it may wait for the work in flight.
    const WAITS_WHEN_DROPPED: bool = false;

    /// Borrows the object in the argument `name` for one call, touching no reference count.
    ///
    /// # Safety
    /// `raw` is null, or a handle of this type that stays alive during `'a`.
    #[inline(always)]
    unsafe fn borrow<'a>(raw: *mut Self::Opaque, name: &str) -> Result<&'a Handle<Self>> {
        // SAFETY: it has the same contract.
        unsafe { Self::optional(raw) }.ok_or_else(|| null_handle(name))
    }

    /// The same for an argument that may be null.
    ///
    /// # Safety
    /// As for [`borrow`](Self::borrow).
    #[inline(always)]
    unsafe fn optional<'a>(raw: *mut Self::Opaque) -> Option<&'a Handle<Self>> {
        // SAFETY: a handle is the address of a `Handle`.
        unsafe { raw.cast::<Handle<Self>>().as_ref() }
    }
}

/// Exists only behind a [`Ref`].
#[repr(C)]
pub struct Handle<T> {
    table: *const c_void,
    references: AtomicU32,
    /// The pointer that the allocator gave. One made from a `&Handle`, as every C handle and most `Ref`s are,
    /// only permits reading, so it must not be used to drop or free the object.
    allocation: *mut Handle<T>,
    object: T,
}

// SAFETY: `table` points to a static of atomics, and only the last reference uses `allocation`.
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
    pub fn retain(&self) -> Result<()> {
        self.to_ref().into_raw();
        Ok(())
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
        let (table, references) = (dispatch_table(), AtomicU32::new(1));
        let allocation =
            Box::into_raw(Box::new(Handle { table, references, allocation: ptr::null_mut(), object }));
        // SAFETY: it comes from a box, and nothing else has it yet.
        let handle = unsafe {
            (*allocation).allocation = allocation;
            NonNull::new_unchecked(allocation)
        };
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

impl<T: Object> Drop for Ref<T> {
    fn drop(&mut self) {
        if self.references.fetch_sub(1, Release) == 1 {
            fence(Acquire);
            census::remove(self.0.addr().get());
            // SAFETY: `new` boxed the handle, and this was the last reference.
            let handle = unsafe { Box::from_raw(self.allocation) };
            // A host task would wait for itself. If no thread can be started, the object is leaked.
            if T::WAITS_WHEN_DROPPED && queue::is_in_host_task() {
                let _ = threading::spawn("zeal-release", || drop(handle));
            }
        }
    }
}

/// A reference that the caller offers to give up. It keeps it unless the entry point calls
/// [`release`](Self::release).
pub struct Released<T: Object>(ManuallyDrop<Ref<T>>);

impl<T: Object> Released<T> {
    /// # Safety
    /// The caller of the entry point has a reference to `handle`, and does not use it once it is released.
    pub unsafe fn new(handle: &Handle<T>) -> Self {
        Self(ManuallyDrop::new(Ref(NonNull::from(handle))))
    }

    pub fn release(self) -> Result<()> {
        drop(ManuallyDrop::into_inner(self.0));
        Ok(())
    }
}

impl<T: Object> Deref for Released<T> {
    type Target = Handle<T>;

    fn deref(&self) -> &Handle<T> {
        &self.0
    }
}

/// A C handle that is kept with no reference, because the program has to keep its object alive.
pub struct Unowned<Opaque>(NonNull<Opaque>);

// SAFETY: it only leads to a `&Handle`, which is `Send` and `Sync`.
unsafe impl<Opaque> Send for Unowned<Opaque> {}
// SAFETY: as above.
unsafe impl<Opaque> Sync for Unowned<Opaque> {}

impl<Opaque> Clone for Unowned<Opaque> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Opaque> Copy for Unowned<Opaque> {}

impl<Opaque> Unowned<Opaque> {
    /// # Safety
    /// `raw` is null, or a handle that is alive whenever [`get`](Self::get) is called and its result used.
    pub unsafe fn new(raw: *mut Opaque) -> Option<Self> {
        NonNull::new(raw).map(Self)
    }

    pub fn get<T: Object<Opaque = Opaque>>(&self) -> &Handle<T> {
        // SAFETY: `new` requires that it is alive, and only `T` has this `Opaque`.
        unsafe { self.0.cast().as_ref() }
    }
}
