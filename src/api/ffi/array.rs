//! C arrays, in and out.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::slice;

use event_pool::Event;
use ur_sys::*;

use crate::abi::{Handle, Object, Out};
use crate::error::{Result, ensure, null_handle, null_pointer};
use crate::object::{Device, Range};

/// Programs wait for a handful of events, or at a large join for some thousands.
const MAX_WAIT_LIST: usize = 1 << 20;

/// An array that has not been checked yet, because entry points differ in how they refuse a bad one.
#[derive(Clone, Copy)]
pub struct Array<'a, T> {
    start: *const T,
    count: usize,
    name: &'static str,
    items: PhantomData<&'a [T]>,
}

/// An array whose length is not the argument beside it. It may be null if it is empty.
///
/// # Safety
/// `start` is null or leads to `count` items that can be read during `'a`.
#[inline(always)]
pub unsafe fn slice_at<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    if start.is_null() {
        return Err(null_pointer(name));
    }
    ensure!(count <= isize::MAX as usize / size_of::<T>(), INVALID_SIZE, "{name} cannot have {count} items");
    // SAFETY: it is not null, and not too long for a slice.
    Ok(unsafe { slice::from_raw_parts(start, count) })
}

impl<'a, T> Array<'a, T> {
    /// # Safety
    /// As for [`slice_at`]. If the items are handles, each is null or alive during `'a`.
    #[inline(always)]
    pub unsafe fn new(start: *const T, count: usize, name: &'static str) -> Self {
        Self { start, count, name, items: PhantomData }
    }

    /// Whether it is null although its count is not 0.
    #[inline(always)]
    pub fn is_missing(&self) -> bool {
        self.count > 0 && self.start.is_null()
    }

    /// Refuses a null even with a count of 0.
    #[inline(always)]
    pub fn required(self) -> Result<Self> {
        if self.start.is_null() { Err(null_pointer(self.name)) } else { Ok(self) }
    }

    #[inline(always)]
    pub fn get(self) -> Result<&'a [T]> {
        // SAFETY: `new` requires the same.
        unsafe { slice_at(self.start, self.count, self.name) }
    }
}

impl<'a, Opaque> Array<'a, *mut Opaque> {
    /// The objects, none of which may be null.
    #[inline]
    pub fn handles<T: Object<Opaque = Opaque>>(self) -> Result<Vec<&'a Handle<T>>> {
        let name = self.name;
        // SAFETY: `new` requires each handle to be null or alive.
        let borrow =
            |&raw| unsafe { T::optional(raw) }.ok_or_else(|| null_handle(&format!("an item of {name}")));
        self.get()?.iter().map(borrow).collect()
    }
}

impl Array<'_, ur_device_handle_t> {
    /// As [`handles`](Self::handles), for the objects that live as long as the process.
    pub fn devices(self) -> Result<Vec<&'static Handle<Device>>> {
        // SAFETY: the array is read at once, and a device is never destroyed.
        unsafe { Array::<'static, _>::new(self.start, self.count, self.name) }.handles()
    }
}

impl<'a> Array<'a, ur_event_handle_t> {
    /// A wait list.
    #[inline(always)]
    pub fn events(self) -> Result<&'a [Event]> {
        // The specification wants a null list with a count of 0, but callers pass an empty vector's data.
        if self.count == 0 {
            return Ok(&[]);
        }
        ensure!(
            !self.is_missing(),
            INVALID_EVENT_WAIT_LIST,
            "phEventWaitList is null but numEventsInWaitList is not 0"
        );
        ensure!(
            self.count <= MAX_WAIT_LIST,
            INVALID_EVENT_WAIT_LIST,
            "phEventWaitList has more than {MAX_WAIT_LIST} events"
        );
        let handles = self.get()?;
        let has_null = match handles {
            // Most lists have one event, which then needs no loop.
            [only] => only.is_null(),
            _ => handles.iter().any(|it| it.is_null()),
        };
        ensure!(!has_null, INVALID_EVENT_WAIT_LIST, "phEventWaitList has a null");
        // SAFETY: an `Event` has the layout of a handle that is not null.
        Ok(unsafe { slice::from_raw_parts(handles.as_ptr().cast(), handles.len()) })
    }
}

/// # Safety
/// Each pointer is null or leads to `workDim` sizes that can be read during `'a`.
#[inline(always)]
pub unsafe fn read_range<'a>(
    workDim: u32,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
) -> Result<Range<'a>> {
    ensure!((1..=3).contains(&workDim), INVALID_WORK_DIMENSION, "workDim is {}, not 1, 2 or 3", { workDim });
    ensure!(!global.is_null(), INVALID_NULL_POINTER, "pGlobalWorkSize is null");
    // SAFETY: it is used only on pointers that are not null.
    let sizes = |sizes: *const usize| unsafe { slice::from_raw_parts(sizes, workDim as usize) };
    let optional = |pointer: *const usize| (!pointer.is_null()).then(|| sizes(pointer));
    Ok(Range { global: sizes(global), local: optional(local), offset: optional(offset) })
}

/// The outputs of a call that is made twice: first for the number of objects, then for their handles.
pub struct Listing<'a, T: Object> {
    pub room: u32,
    pub array: Option<&'a mut [MaybeUninit<*mut T::Opaque>]>,
    pub count: Option<Out<'a, u32>>,
}

impl<T: Object> Listing<'_, T> {
    /// # Safety
    /// `array` is null or has room for `room` items, and `count` is null or can be written.
    pub unsafe fn new(room: u32, array: *mut *mut T::Opaque, count: *mut u32) -> Self {
        // SAFETY: neither is used if it is null.
        unsafe {
            let array = (!array.is_null()).then(|| slice::from_raw_parts_mut(array.cast(), room as usize));
            Self { room, array, count: count.cast::<MaybeUninit<u32>>().as_mut() }
        }
    }

    /// Writes as many of `items` as fit, and returns those.
    pub fn fill<'i>(self, items: &'i [&'i Handle<T>]) -> Result<&'i [&'i Handle<T>]> {
        ensure!(
            self.array.is_none() || self.room > 0,
            INVALID_SIZE,
            "NumEntries is 0 but the array is not null"
        );
        let array = self.array.unwrap_or_default();
        array.iter_mut().zip(items).for_each(|(out, item)| _ = out.write(item.raw()));
        self.count.map(|count| count.write(items.len() as u32));
        Ok(&items[..items.len().min(array.len())])
    }
}
