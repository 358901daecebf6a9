//! The types that an entry point's parameters may have, and how each is read from C arguments.

use std::ffi::{CStr, c_char, c_void};
use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::ptr;

use command_buffer::SyncPoint;
use event_pool::Event;
use level_zero::{Address, Ownership};
use ur_sys::*;

use super::array::{Array, Listing, read_range};
use crate::abi::{ArgumentList, Handle, Object, Out, Released, Reply};
use crate::error::{Result, ensure, null_handle, null_pointer};
use crate::object::flags::{self, MapFlags, MemFlags};
use crate::object::plan::{Extent, extent, point};
use crate::object::{Context, Dependencies, Device, Events, Range, Target};

/// A type that is made from the first C arguments of `List`.
pub trait Parameter<List>: Sized {
    /// The arguments that it leaves for the next parameter.
    type Rest;

    /// # Safety
    /// The arguments keep [the contract of an entry point](super), and what the result borrows is used
    /// during that call only.
    unsafe fn read(list: List, name: &'static str) -> Result<(Self, Self::Rest)>;
}

/// Implements [`Parameter`], from lines of the form `[GENERICS] TYPE = |name, C ARGUMENTS| VALUE;`.
macro_rules! parameters {
    ($([$($generics:tt)*] $type:ty = |$name:pat_param, $($argument:ident: $c_type:ty),+ $(,)?| $value:expr;)*) => {$(
        impl<Rest, $($generics)*> Parameter<nested!($($c_type),+; Rest)> for $type {
            type Rest = Rest;

            #[inline(always)]
            #[allow(unused_unsafe)]
            unsafe fn read(list: nested!($($c_type),+; Rest), $name: &'static str) -> Result<(Self, Rest)> {
                let nested!($($argument),+; rest) = list;
                // SAFETY: by the contract, each handle and pointer is null or valid, and each line below
                // deals with null.
                Ok((unsafe { $value }, rest))
            }
        }
    )*};
}

/// An event, with the caller's reference, which only `urEventRelease` gives up.
pub type EventHandle = ManuallyDrop<Event>;

/// A function of the caller's that takes nothing but its data, and that may be run on any thread.
#[derive(Clone, Copy)]
pub struct Task {
    function: unsafe extern "C" fn(*mut c_void),
    data: usize,
}

impl Task {
    pub fn run(self) {
        // SAFETY: the caller of the entry point gave the function and its data for this call.
        unsafe { (self.function)(ptr::with_exposed_provenance_mut(self.data)) }
    }
}

/// # Safety
/// `pointer` is null or can be written during `'a`.
#[inline]
pub unsafe fn optional_output<'a, T>(pointer: *mut T) -> Option<Out<'a, T>> {
    // SAFETY: a `MaybeUninit` needs no valid contents.
    unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() }
}

parameters! {
    // Numbers, and raw pointers that the function reads for itself, pass as they are.
    [T] T = |_, value: T| value;

    // A null is refused, with the parameter's name, unless the type is an `Option`.
    [T: Object] &Handle<T> = |name, raw: *mut T::Opaque| T::borrow(raw, name)?;
    [T: Object] Released<T> = |name, raw: *mut T::Opaque| Released::new(T::borrow(raw, name)?);
    [T: Copy] &T = |name, pointer: *const T| pointer.as_ref().ok_or_else(|| null_pointer(name))?;
    [T: Copy] &T = |name, pointer: *mut T| pointer.as_ref().ok_or_else(|| null_pointer(name))?;
    [T] Out<'_, T> = |name, pointer: *mut T| optional_output(pointer).ok_or_else(|| null_pointer(name))?;
    [] &CStr = |name, text: *const c_char| CStr::from_ptr(not_null(text, name)?);
    [] Address = |name, pointer: *const c_void| Address::new(not_null(pointer, name)?);
    [] Address = |name, pointer: *mut c_void| Address::new(not_null(pointer, name)?);
    [] EventHandle = |name, raw: ur_event_handle_t| {
        mem::transmute::<ur_event_handle_t, Option<EventHandle>>(raw).ok_or_else(|| null_handle(name))?
    };
    [] Task = |name, function: Option<unsafe extern "C" fn(*mut c_void)>, data: *mut c_void| {
        Task { function: function.ok_or_else(|| null_pointer(name))?, data: data.expose_provenance() }
    };
    [T, P: Parameter<(*const T, ())>] Option<P> = |name, pointer: *const T| {
        if pointer.is_null() { None } else { Some(P::read((pointer, ()), name)?.0) }
    };
    [T, P: Parameter<(*mut T, ())>] Option<P> = |name, pointer: *mut T| {
        if pointer.is_null() { None } else { Some(P::read((pointer, ()), name)?.0) }
    };

    // Arrays take their length with them.
    [T] Array<'_, T> = |name, count: u32, start: *const T| Array::new(start, count as usize, name);
    [T] Array<'_, T> = |name, count: u32, start: *mut T| Array::new(start, count as usize, name);
    [T] Array<'_, T> = |name, start: *const T, count: u32| Array::new(start, count as usize, name);
    [] &[u8] = |name, start: *const c_void, size: usize| Array::new(start.cast(), size, name).required()?.get()?;
    [] &[u8] = |name, size: usize, start: *const c_void| Array::new(start.cast(), size, name).required()?.get()?;
    [] &[Event] = |name, count: u32, start: *const ur_event_handle_t| Array::new(start, count as usize, name).events()?;
    [] &[SyncPoint] = |name, count: u32, start: *const SyncPoint| sync_points(Array::new(start, count as usize, name))?;
    [] ArgumentList<'_> = |name, count: u32, start: *const ur_exp_kernel_arg_properties_t| {
        ArgumentList::new(Array::new(start, count as usize, name).get()?)
    };

    // Values in another form.
    [] MemFlags = |name, bits: ur_mem_flags_t| flags::read(bits, name)?;
    [] MapFlags = |name, bits: ur_map_flags_t| flags::read(bits, name)?;
    [] Extent = |_, origin: ur_rect_offset_t| point(origin);
    [] Extent = |_, region: ur_rect_region_t| extent(region);
    [] [usize; 2] = |_, row_pitch: usize, slice_pitch: usize| [row_pitch, slice_pitch];
    [T: NativeProperties] Ownership = |_, properties: *const T| {
        Ownership::owned_if(properties.as_ref().is_some_and(T::is_owned))
    };

    // Groups of arguments that many entry points share.
    [] Target<'_> = |_, hContext: ur_context_handle_t, hDevice: ur_device_handle_t| {
        Target::new(Context::borrow(hContext, "hContext")?, Device::borrow(hDevice, "hDevice")?)?
    };
    [] Reply = |_, size: usize, value: *mut c_void, size_out: *mut usize| Reply::new(size, value, size_out)?;
    [] Reply = |_, value: *mut c_void, size_out: *mut usize| Reply::of_any_size(value, size_out)?;
    [T: Object] Listing<'_, T> = |_, room: u32, array: *mut *mut T::Opaque, count: *mut u32| Listing::new(room, array, count);
    [] Range<'_> = |_, dimensions: u32, offset: *const usize, global: *const usize, local: *const usize| {
        read_range(dimensions, offset, global, local)?
    };
    [] Events<'_> = |_, count: u32, list: *const ur_event_handle_t, output: *mut ur_event_handle_t| {
        Events { waits: Array::new(list, count as usize, "phEventWaitList").events()?, output: optional_output(output) }
    };
    [] Dependencies<'_> = |
        _, point_count: u32, points: *const SyncPoint, wait_count: u32, waits: *const ur_event_handle_t,
        point: *mut SyncPoint, event: *mut ur_event_handle_t, command: *mut ur_exp_command_buffer_command_handle_t,
    | Dependencies {
        after: sync_points(Array::new(points, point_count as usize, "pSyncPointWaitList"))?,
        waits: Array::new(waits, wait_count as usize, "phEventWaitList").events()?,
        point: optional_output(point),
        event: optional_output(event),
        command: optional_output(command),
    };
}

#[inline(always)]
fn not_null<T>(pointer: *const T, name: &str) -> Result<*const T> {
    if pointer.is_null() { Err(null_pointer(name)) } else { Ok(pointer) }
}

#[inline(always)]
fn sync_points(points: Array<'_, SyncPoint>) -> Result<&[SyncPoint]> {
    ensure!(
        !points.is_missing(),
        INVALID_COMMAND_BUFFER_SYNC_POINT_WAIT_LIST_EXP,
        "pSyncPointWaitList is null but numSyncPointsInWaitList is not 0"
    );
    points.get()
}

/// The properties of a `ur*CreateWithNativeHandle`, which say who destroys the native object.
pub trait NativeProperties {
    fn is_owned(&self) -> bool;
}

macro_rules! native_properties {
    ($($type:ty)*) => {$(
        impl NativeProperties for $type {
            fn is_owned(&self) -> bool {
                self.isNativeHandleOwned
            }
        }
    )*};
}

native_properties! {
    ur_context_native_properties_t ur_event_native_properties_t ur_kernel_native_properties_t
    ur_mem_native_properties_t ur_program_native_properties_t ur_sampler_native_properties_t
}
