//! Handles that can be checked.
//!
//! A handle points to a slot that says what kind of object it holds. Slots are never freed, and are used
//! again only after thousands of others, so a handle that was destroyed is reported rather than followed.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64, Ordering::*};

use crossbeam_queue::SegQueue;
use level_zero_sys::*;

use super::argument::Argument;
use crate::referee::Rule;
use crate::{INVALID, Result};

/// How many handles are destroyed after one before its slot is used again. They take 64 KiB.
const QUARANTINE: usize = 4096;
const VACANT: u8 = u8::MAX;

/// How many handles of each kind there are.
pub static LIVE: [AtomicU64; Kind::ALL.len()] = [const { AtomicU64::new(0) }; Kind::ALL.len()];

macro_rules! kinds {
    ($($kind:ident = $name:literal,)*) => {
        #[derive(Clone, Copy)]
        pub enum Kind { $($kind),* }

        impl Kind {
            pub const ALL: &[(Kind, &str)] = &[$((Kind::$kind, $name)),*];
        }
    };
}

kinds! {
    Driver = "driver",
    Device = "device",
    Context = "context",
    CommandList = "command_list",
    CommandQueue = "command_queue",
    Fence = "fence",
    EventPool = "event_pool",
    Event = "event",
    Module = "module",
    BuildLog = "build_log",
    Kernel = "kernel",
    Image = "image",
    Sampler = "sampler",
    PhysicalMemory = "physical_memory",
    FabricVertex = "fabric_vertex",
    MemoryModule = "memory_module",
}

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(_, known)| *known == name).map(|&(kind, _)| kind)
    }

    fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

/// Something that C knows by a handle. No two types have the same `KIND`.
pub trait Object: Send + Sync + Sized {
    /// What the C handle type points to.
    type Raw;
    const KIND: Kind;
}

struct Slot {
    kind: AtomicU8,
    /// From `Arc::into_raw`, while `kind` is not `VACANT`.
    object: AtomicPtr<()>,
}

static VACATED: SegQueue<&'static Slot> = SegQueue::new();

/// A live handle, borrowed for the length of a call.
pub struct Handle<T> {
    slot: &'static Slot,
    object: PhantomData<Arc<T>>,
}

impl<T: Object> Handle<T> {
    pub fn create(object: impl Into<Arc<T>>) -> Self {
        let oldest = if VACATED.len() > QUARANTINE { VACATED.pop() } else { None };
        let slot = oldest.unwrap_or_else(|| {
            Box::leak(Box::new(Slot { kind: VACANT.into(), object: AtomicPtr::default() }))
        });
        slot.object.store(Arc::into_raw(object.into()).cast_mut().cast(), Relaxed);
        slot.kind.store(T::KIND as u8, Release);
        LIVE[T::KIND as usize].fetch_add(1, Relaxed);
        Self { slot, object: PhantomData }
    }

    /// Checks a handle that came in an array or a structure.
    #[inline]
    pub fn check(raw: *mut T::Raw) -> Result<Self> {
        // SAFETY: callers pass only handles that this driver made, and slots are never freed.
        match unsafe { raw.cast::<Slot>().as_ref() } {
            None => Err(ZE_RESULT_ERROR_INVALID_NULL_HANDLE),
            Some(slot) if slot.kind.load(Acquire) == T::KIND as u8 => Ok(Self { slot, object: PhantomData }),
            Some(_) => Self::refuse(raw),
        }
    }

    #[cold]
    fn refuse<R>(raw: *mut T::Raw) -> Result<R> {
        let detail = format!("{raw:p} is not a live {}", T::KIND.name());
        Rule::BadHandle.refuse(INVALID, detail)
    }

    pub fn raw(&self) -> *mut T::Raw {
        std::ptr::from_ref(self.slot).cast_mut().cast()
    }

    #[inline]
    fn pointer(&self) -> *const T {
        self.slot.object.load(Relaxed).cast()
    }

    /// The object, kept for as long as needed whatever happens to its handle.
    pub fn share(&self) -> Arc<T> {
        // SAFETY: the slot of a live handle owns one reference, from `Arc::into_raw`.
        unsafe {
            Arc::increment_strong_count(self.pointer());
            Arc::from_raw(self.pointer())
        }
    }

    pub fn destroy(self) -> Result {
        if self.slot.kind.swap(VACANT, AcqRel) == VACANT {
            return Self::refuse(self.raw());
        }
        // SAFETY: the swap made this call the only one to take the slot's reference.
        drop(unsafe { Arc::from_raw(self.pointer()) });
        LIVE[T::KIND as usize].fetch_sub(1, Relaxed);
        VACATED.push(self.slot);
        Ok(())
    }
}

impl<T: Object> Deref for Handle<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the kind was checked, and Level Zero forbids destroying a handle during a call on it.
        unsafe { &*self.pointer() }
    }
}

impl<T: Object> Argument<*mut T::Raw> for Handle<T> {
    #[inline]
    unsafe fn from_raw(raw: *mut T::Raw) -> Result<Self> {
        Self::check(raw)
    }
}

impl<T: Object> Argument<*mut T::Raw> for Option<Handle<T>> {
    #[inline]
    unsafe fn from_raw(raw: *mut T::Raw) -> Result<Self> {
        if raw.is_null() { Ok(None) } else { Handle::check(raw).map(Some) }
    }
}
