//! Kernel arguments as UR gives them, and the table of pointers in which the driver takes them.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::num::NonZeroU64;
use std::{ptr, slice};

use level_zero::{ArgumentSize, ArgumentsRef};
use ur_sys::*;

use super::Unowned;
use crate::error::{Error, Result, check_flags, error, null_handle, null_pointer};

type Item = ur_exp_kernel_arg_properties_t;

/// The arguments of one launch in the driver's form, and the bytes of local memory that they ask for.
pub type Resolved<'a> = (ArgumentsRef<'a>, usize);

/// An object as an argument. Its value depends on the device, so it is looked up at each launch.
///
/// It holds no reference, because a kernel that is cached for ever must not keep its last buffers alive.
#[derive(Clone, Copy)]
pub enum Binding {
    /// None is a null buffer, which is a valid argument.
    Memory {
        memory: Option<Unowned<ur_mem_handle_t_>>,
        read_only: bool,
    },
    Sampler(Unowned<ur_sampler_handle_t_>),
}

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Value(ArgumentSize, &'a [u8]),
    Local(usize),
    Object(Binding),
}

#[cold]
fn bad_size(size: usize) -> Error {
    error!(INVALID_KERNEL_ARGUMENT_SIZE, "an argument has {size} bytes, not 1 to {}", ArgumentSize::MAX_VALUE)
}

impl<'a> Argument<'a> {
    /// # Safety
    /// `value` is null or has `size` bytes that can be read during `'a`.
    #[inline(always)]
    pub unsafe fn value(value: *const c_void, size: usize) -> Result<Self> {
        let checked = ArgumentSize::value(size).ok_or_else(|| bad_size(size))?;
        if value.is_null() {
            return Err(null_pointer("an argument's value"));
        }
        // SAFETY: the value is not null, so it has that many bytes.
        Ok(Self::Value(checked, unsafe { slice::from_raw_parts(value.cast(), size) }))
    }

    #[inline(always)]
    pub fn pointer(pointer: &'a *const c_void) -> Self {
        // SAFETY: a pointer's own bytes can be read.
        let bytes = unsafe { slice::from_raw_parts(ptr::from_ref(pointer).cast(), size_of::<usize>()) };
        Self::Value(ArgumentSize::POINTER, bytes)
    }

    /// # Safety
    /// `handle` is null, or a memory object that is alive now and at every launch with this argument.
    pub unsafe fn memory(handle: ur_mem_handle_t, access: ur_mem_flags_t) -> Result<Self> {
        check_flags(access, UR_MEM_FLAGS_MASK, "a memory argument's access")?;
        // SAFETY: a binding is looked up only when it is set, and by launches.
        let memory = unsafe { Unowned::new(handle) };
        Ok(Self::Object(Binding::Memory { memory, read_only: access & UR_MEM_FLAG_READ_ONLY != 0 }))
    }

    /// # Safety
    /// `handle` is null, or a sampler that is alive at every launch with this argument.
    pub unsafe fn sampler(handle: ur_sampler_handle_t) -> Result<Self> {
        // SAFETY: a binding is looked up only by launches.
        let sampler = unsafe { Unowned::new(handle) }.ok_or_else(|| null_handle("a sampler argument"))?;
        Ok(Self::Object(Binding::Sampler(sampler)))
    }
}

/// The array of arguments that comes with a launch.
#[derive(Clone, Copy, Default)]
pub struct ArgumentList<'a>(&'a [Item]);

impl<'a> ArgumentList<'a> {
    /// # Safety
    /// Each item's type says which member of its union is in use. That member is as the matching
    /// constructor of [`Argument`] requires.
    pub unsafe fn new(items: &'a [Item]) -> Self {
        Self(items)
    }

    #[inline]
    pub fn len(self) -> usize {
        self.0.len()
    }

    /// Whether item `n` is argument `n`, for every item.
    pub fn is_in_order(self) -> bool {
        (0..).zip(self.0).all(|(index, item)| item.index == index)
    }

    /// Each argument, with its index in the kernel.
    #[inline(always)]
    pub fn iter(self) -> impl Iterator<Item = (u32, Result<Argument<'a>>)> {
        // SAFETY: it is one of this list's items.
        self.0.iter().map(|item| (item.index, unsafe { Self::read(item) }))
    }

    #[inline]
    pub fn has_objects(self) -> bool {
        let types = [UR_EXP_KERNEL_ARG_TYPE_MEM_OBJ, UR_EXP_KERNEL_ARG_TYPE_SAMPLER];
        self.0.iter().any(|item| types.contains(&item.type_))
    }

    /// # Safety
    /// The item is as [`new`](Self::new) requires.
    #[inline(always)]
    unsafe fn read(Item { type_, size, value, .. }: &'a Item) -> Result<Argument<'a>> {
        // SAFETY: the caller's promise.
        unsafe {
            match *type_ {
                UR_EXP_KERNEL_ARG_TYPE_VALUE => Argument::value(value.value, *size),
                UR_EXP_KERNEL_ARG_TYPE_POINTER => Ok(Argument::pointer(&value.pointer)),
                UR_EXP_KERNEL_ARG_TYPE_LOCAL => Ok(Argument::Local(*size)),
                UR_EXP_KERNEL_ARG_TYPE_MEM_OBJ => {
                    Argument::memory(value.memObjTuple.hMem, value.memObjTuple.flags)
                }
                UR_EXP_KERNEL_ARG_TYPE_SAMPLER => Argument::sampler(value.sampler),
                unknown => Err(error!(INVALID_ENUMERATION, "pArgs has the unknown type {unknown}")),
            }
        }
    }
}

/// The memory objects of an [`ArgumentList`].
#[derive(Clone, Copy)]
pub struct ListedMemories<'a> {
    list: ArgumentList<'a>,
    /// Bit `n` is set if item `n` is a memory object.
    places: u64,
}

impl Iterator for ListedMemories<'_> {
    /// None for a null buffer.
    type Item = Option<Unowned<ur_mem_handle_t_>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let place = NonZeroU64::new(self.places)?.trailing_zeros() as usize;
        self.places &= self.places - 1;
        // SAFETY: the list has such an item there, which is as `ArgumentList::new` requires.
        Some(unsafe { Unowned::new(self.list.0.get_unchecked(place).value.memObjTuple.hMem) })
    }
}

/// Room on the stack for pointers to the values of an [`ArgumentList`], so that a launch copies none of them.
pub struct ArgumentTable {
    values: [MaybeUninit<*const c_void>; Self::CAPACITY],
    sizes: [MaybeUninit<ArgumentSize>; Self::CAPACITY],
    /// The values of the objects, which the list does not hold.
    objects: [MaybeUninit<usize>; Self::CAPACITY],
    local_bytes: usize,
}

impl ArgumentTable {
    /// SYCL's kernels have a few dozen arguments at most.
    const CAPACITY: usize = 64;

    #[inline(always)]
    pub fn new() -> Self {
        Self {
            values: [const { MaybeUninit::uninit() }; Self::CAPACITY],
            sizes: [const { MaybeUninit::uninit() }; Self::CAPACITY],
            objects: [const { MaybeUninit::uninit() }; Self::CAPACITY],
            local_bytes: 0,
        }
    }

    /// Points to the arguments in `list`, and gives its memory objects if it has any. `resolve` gives the value of each object.
    ///
    /// None if the list is too long or out of order, which SYCL's never is, if an item is invalid, or if `resolve`
    /// gives none.
    #[inline(always)]
    pub fn fill<'a>(
        &'a mut self,
        list: ArgumentList<'a>,
        resolve: impl FnMut(Binding) -> Result<Option<usize>>,
    ) -> Result<Option<(Resolved<'a>, Option<ListedMemories<'a>>)>> {
        let count = list.len();
        if count > Self::CAPACITY {
            return Ok(None);
        }
        let stop = self.add_values(list);
        let mut memories = None;
        if stop < count {
            let Some(places) = self.add_rest(list, stop, resolve)? else { return Ok(None) };
            memories = Some(ListedMemories { list, places });
        }
        // SAFETY: the first `count` places are written, and point into the list, its values or `self`.
        let arguments = unsafe {
            ArgumentsRef::new(
                slice::from_raw_parts(self.values.as_ptr().cast(), count),
                slice::from_raw_parts(self.sizes.as_ptr().cast(), count),
            )
        };
        Ok(Some(((arguments, self.local_bytes), memories)))
    }

    /// Adds items from the first on, and stops at the first that is an object, invalid or out of order.
    #[inline(always)]
    fn add_values(&mut self, ArgumentList(items): ArgumentList<'_>) -> usize {
        // A second cursor saves a multiplication for each item.
        let (mut index, mut next) = (0, items.as_ptr());
        while index < items.len().min(Self::CAPACITY) {
            // SAFETY: it is the item at `index`.
            let item = unsafe { &*next };
            if !self.add_value(item, index) {
                break;
            }
            (index, next) = (index + 1, next.wrapping_add(1));
        }
        index
    }

    /// False if `item` is an object, invalid or not argument `index`.
    #[inline(always)]
    fn add_value(&mut self, item: &Item, index: usize) -> bool {
        // Most are pointers, so all are written as such first.
        let value = self.values[index].write((&raw const item.value.pointer).cast());
        let size = self.sizes[index].write(ArgumentSize::POINTER);
        if item.index != index as u32 {
            return false;
        }
        if item.type_ == UR_EXP_KERNEL_ARG_TYPE_VALUE {
            // SAFETY: the type says which member of the union is in use.
            match (ArgumentSize::value(item.size), unsafe { item.value.value }) {
                (Some(bytes), start) if !start.is_null() => (*size, *value) = (bytes, start),
                _ => return false,
            }
        } else if item.type_ != UR_EXP_KERNEL_ARG_TYPE_POINTER {
            rarely();
            if item.type_ != UR_EXP_KERNEL_ARG_TYPE_LOCAL {
                return false;
            }
            self.local_bytes = self.local_bytes.saturating_add(item.size);
            (*size, *value) = (ArgumentSize::LOCAL, (&raw const item.size).cast());
        }
        true
    }

    /// Goes on where [`add_values`](Self::add_values) stopped, if it can. Gives the places of the memory objects.
    #[inline(never)]
    fn add_rest(
        &mut self,
        list: ArgumentList<'_>,
        first: usize,
        mut resolve: impl FnMut(Binding) -> Result<Option<usize>>,
    ) -> Result<Option<u64>> {
        let mut places = 0;
        for index in first..list.len().min(Self::CAPACITY) {
            let item = &list.0[index];
            if item.index != index as u32 {
                return Ok(None);
            }
            // SAFETY: it is an item of the list.
            let (size, value) = match unsafe { ArgumentList::read(item) }? {
                Argument::Value(size, bytes) => (size, bytes.as_ptr().cast()),
                Argument::Local(bytes) => {
                    self.local_bytes = self.local_bytes.saturating_add(bytes);
                    (ArgumentSize::LOCAL, (&raw const item.size).cast())
                }
                Argument::Object(binding) => {
                    let Some(value) = resolve(binding)? else { return Ok(None) };
                    if matches!(binding, Binding::Memory { .. }) {
                        places |= 1 << index;
                    }
                    (
                        ArgumentSize::POINTER,
                        ptr::from_mut(self.objects[index].write(value)).cast_const().cast(),
                    )
                }
            };
            self.values[index].write(value);
            self.sizes[index].write(size);
        }
        Ok(Some(places))
    }
}

/// Tells the compiler which way a branch seldom goes.
#[cold]
#[inline(always)]
fn rarely() {}
