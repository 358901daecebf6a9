//! Kernel arguments: set one by one, or given as an array with the launch.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::{ptr, slice};

use level_zero::{ArgumentSize, ArgumentsRef};
use ur_sys::*;

use super::argument::check_flags;
use crate::abi::{Object, Release, entry};
use crate::diagnostics;
use crate::error::{Error, Result, ensure, error, null_pointer};
use crate::object::{Argument, Bound, Kernel, MAX_IN_PLACE, Mem, Sampler, Steps, StoredArguments, Target};

/// The pointer or image handle that stands for a memory object in a kernel.
///
/// # Safety
/// `handle` is null or a living memory object.
pub unsafe fn memory_argument(
    target: Target<'_>,
    handle: ur_mem_handle_t,
    flags: ur_mem_flags_t,
    steps: &mut Steps,
) -> Result<usize> {
    // SAFETY: the caller's promise.
    let memory = unsafe { Mem::borrow(handle) }?;
    ensure!(
        *memory.context == *target.context,
        INVALID_MEM_OBJECT,
        "a memory argument is of another context"
    );
    let earlier = steps.operations.len();
    let argument = memory.argument(target.device, flags, steps)?;
    for migration in steps.operations.iter_mut().skip(earlier) {
        diagnostics::name_migration(migration, handle);
    }
    Ok(argument)
}

/// # Safety
/// The object that `bound` names is alive.
unsafe fn resolve(target: Target<'_>, bound: Bound, steps: &mut Steps) -> Result<usize> {
    // SAFETY: the caller's promise.
    unsafe {
        match bound {
            Bound::Memory { handle: 0, .. } => Ok(0),
            Bound::Memory { handle, flags } => {
                memory_argument(target, ptr::with_exposed_provenance_mut(handle), flags, steps)
            }
            Bound::Sampler { handle } => {
                let sampler = Sampler::borrow(ptr::with_exposed_provenance_mut(handle))?;
                ensure!(
                    *sampler.context == *target.context,
                    INVALID_SAMPLER,
                    "a sampler argument is of another context"
                );
                sampler.argument(target.device)
            }
        }
    }
}

#[cold]
fn bad_size(size: usize) -> Error {
    error!(INVALID_KERNEL_ARGUMENT_SIZE, "an argument has {size} bytes, not 1 to {}", ArgumentSize::MAX_VALUE)
}

/// # Safety
/// `value` is null or has `size` bytes that can be read during `'a`.
#[inline(always)]
pub unsafe fn value<'a>(value: *const c_void, size: usize) -> Result<Argument<'a>> {
    let checked = ArgumentSize::value(size).ok_or_else(|| bad_size(size))?;
    if value.is_null() {
        return Err(null_pointer("an argument's value"));
    }
    // SAFETY: the caller's promise.
    Ok(Argument::Value(checked, unsafe { slice::from_raw_parts(value.cast(), size) }))
}

#[inline(always)]
pub fn pointer(pointer: &*const c_void) -> Argument<'_> {
    // SAFETY: a pointer's own bytes can be read.
    let bytes = unsafe { slice::from_raw_parts(ptr::from_ref(pointer).cast(), size_of::<usize>()) };
    Argument::Value(ArgumentSize::POINTER, bytes)
}

pub fn memory(handle: ur_mem_handle_t, flags: ur_mem_flags_t) -> Result<Argument<'static>> {
    check_flags(flags, UR_MEM_FLAGS_MASK, "a memory argument's access")?;
    let flags = if flags == 0 { UR_MEM_FLAG_READ_WRITE } else { flags };
    Ok(Argument::Bound(Bound::Memory { handle: handle.expose_provenance(), flags }))
}

fn sampler(handle: ur_sampler_handle_t) -> Result<Argument<'static>> {
    ensure!(!handle.is_null(), INVALID_NULL_HANDLE, "a sampler argument is null");
    Ok(Argument::Bound(Bound::Sampler { handle: handle.expose_provenance() }))
}

/// # Safety
/// `item` is as the specification describes it.
#[inline(always)]
pub unsafe fn read(item: &ur_exp_kernel_arg_properties_t) -> Result<Argument<'_>> {
    // SAFETY: the type says which member of the union is in use.
    unsafe {
        match item.type_ {
            UR_EXP_KERNEL_ARG_TYPE_VALUE => value(item.value.value, item.size),
            UR_EXP_KERNEL_ARG_TYPE_POINTER => Ok(pointer(&item.value.pointer)),
            UR_EXP_KERNEL_ARG_TYPE_LOCAL => Ok(Argument::Local(item.size)),
            UR_EXP_KERNEL_ARG_TYPE_MEM_OBJ => {
                memory(item.value.memObjTuple.hMem, item.value.memObjTuple.flags)
            }
            UR_EXP_KERNEL_ARG_TYPE_SAMPLER => sampler(item.value.sampler),
            unknown => Err(error!(INVALID_ENUMERATION, "pArgs has the unknown type {unknown}")),
        }
    }
}

#[inline]
pub fn names_object(item: &ur_exp_kernel_arg_properties_t) -> bool {
    matches!(item.type_, UR_EXP_KERNEL_ARG_TYPE_MEM_OBJ | UR_EXP_KERNEL_ARG_TYPE_SAMPLER)
}

/// The object that `item` names, if it names one.
///
/// # Safety
/// `item` is as the specification describes it.
#[inline]
pub unsafe fn bound(item: &ur_exp_kernel_arg_properties_t) -> Option<Bound> {
    // SAFETY: the caller's promise.
    if let Ok(Argument::Bound(bound)) = unsafe { read(item) } { Some(bound) } else { None }
}

type Item = ur_exp_kernel_arg_properties_t;

/// The arguments of one launch, and the local memory that they ask for.
pub type Resolved<'a> = (ArgumentsRef<'a>, usize);

/// Room for the driver's view of an array that is used where it lies.
pub struct InPlace {
    values: [MaybeUninit<*const c_void>; MAX_IN_PLACE],
    sizes: [MaybeUninit<ArgumentSize>; MAX_IN_PLACE],
    handles: [MaybeUninit<usize>; MAX_IN_PLACE],
    local_bytes: usize,
}

impl InPlace {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            values: [const { MaybeUninit::uninit() }; MAX_IN_PLACE],
            sizes: [const { MaybeUninit::uninit() }; MAX_IN_PLACE],
            handles: [const { MaybeUninit::uninit() }; MAX_IN_PLACE],
            local_bytes: 0,
        }
    }

    /// `None` unless `items` gives all of the kernel's arguments in their order, as SYCL does, and
    /// none is an object.
    ///
    /// # Safety
    /// `items` is as the specification describes it.
    #[inline(always)]
    pub unsafe fn without_objects<'a>(
        &'a mut self,
        kernel: &Kernel,
        items: &'a [Item],
    ) -> Option<Resolved<'a>> {
        // SAFETY: the caller's promise, and then all were taken.
        unsafe {
            (kernel.takes_in_place(items.len()) && self.take_plain(items, 0) == items.len())
                .then(|| self.taken(items.len()))
        }
    }

    /// The same, but objects are resolved.
    ///
    /// # Safety
    /// `items` is as the specification describes it.
    #[inline(always)]
    pub unsafe fn read<'a>(
        &'a mut self,
        target: Target<'_>,
        kernel: &Kernel,
        items: &'a [Item],
        steps: &mut Steps,
    ) -> Result<Option<Resolved<'a>>> {
        if !kernel.takes_in_place(items.len()) {
            return Ok(None);
        }
        // SAFETY: the caller's promise, and all are taken once the loop ends.
        unsafe {
            let mut index = self.take_plain(items, 0);
            while let Some(item) = items.get(index) {
                let (true, Argument::Bound(bound)) = (item.index as usize == index, read(item)?) else {
                    return Ok(None);
                };
                let handle = self.handles[index].write(resolve(target, bound, steps)?);
                self.values[index].write(ptr::from_ref(handle).cast());
                self.sizes[index].write(ArgumentSize::POINTER);
                index = self.take_plain(items, index + 1);
            }
            Ok(Some(self.taken(items.len())))
        }
    }

    /// Takes items from `index` on, and gives the place of the first that is an object, wrong or out of
    /// order.
    ///
    /// # Safety
    /// `items` is as the specification describes it, and has at most [`MAX_IN_PLACE`].
    #[inline(always)]
    unsafe fn take_plain(&mut self, items: &[Item], mut index: usize) -> usize {
        // SAFETY: the caller's promise.
        unsafe { std::hint::assert_unchecked(items.len() <= MAX_IN_PLACE) };
        let mut next = items.as_ptr().wrapping_add(index);
        while index < items.len() {
            // SAFETY: it is the item at `index`.
            let item = unsafe { &*next };
            // Most are pointers, so all are written as such first.
            let value = self.values[index].write((&raw const item.value.pointer).cast());
            let size = self.sizes[index].write(ArgumentSize::POINTER);
            if item.index != index as u32 {
                break;
            }
            if item.type_ == UR_EXP_KERNEL_ARG_TYPE_VALUE {
                // SAFETY: the type says which member of the union is in use.
                match (ArgumentSize::value(item.size), unsafe { item.value.value }) {
                    (Some(bytes), start) if !start.is_null() => (*size, *value) = (bytes, start),
                    _ => break,
                }
            } else if item.type_ != UR_EXP_KERNEL_ARG_TYPE_POINTER {
                rarely();
                if item.type_ != UR_EXP_KERNEL_ARG_TYPE_LOCAL {
                    break;
                }
                self.local_bytes = self.local_bytes.saturating_add(item.size);
                (*size, *value) = (ArgumentSize::LOCAL, (&raw const item.size).cast());
            }
            (index, next) = (index + 1, next.wrapping_add(1));
        }
        index
    }

    /// # Safety
    /// The first `count` were taken, from items that outlive the result.
    #[inline(always)]
    unsafe fn taken(&self, count: usize) -> Resolved<'_> {
        // SAFETY: they point into the items, their values or `self`.
        let arguments = unsafe {
            ArgumentsRef::new(
                slice::from_raw_parts(self.values.as_ptr().cast(), count),
                slice::from_raw_parts(self.sizes.as_ptr().cast(), count),
            )
        };
        (arguments, self.local_bytes)
    }
}

/// Tells the compiler which way a branch seldom goes.
#[cold]
#[inline(always)]
fn rarely() {}

/// Adds `items` to the arguments that a kernel keeps, and makes those ready for a launch.
///
/// # Safety
/// `items` is as the specification describes it, and the objects that were set earlier are alive.
#[inline(always)]
pub unsafe fn read_stored<'a>(
    stored: &'a mut StoredArguments,
    target: Target<'_>,
    items: &[ur_exp_kernel_arg_properties_t],
    steps: &mut Steps,
) -> Result<Resolved<'a>> {
    for item in items {
        // SAFETY: the caller's promise.
        stored.set(item.index, unsafe { read(item) }?)?;
    }
    for &(index, bound) in &stored.bound {
        // SAFETY: the caller's promise.
        stored.native.set(
            index,
            ArgumentSize::POINTER,
            &unsafe { resolve(target, bound, steps) }?.to_ne_bytes(),
        );
    }
    Ok((stored.native.borrow(), stored.native.local_bytes()))
}

/// # Safety
/// `hKernel` is an entry point's own.
#[inline(always)]
unsafe fn overwrite<const N: usize>(hKernel: ur_kernel_handle_t, index: u32, value: [u8; N]) -> bool {
    // SAFETY: the caller's promise.
    let stored = unsafe { Kernel::optional(hKernel) }.and_then(|kernel| kernel.arguments.try_lock());
    stored.is_some_and(|mut stored| stored.overwrite(index, value))
}

/// # Safety
/// `hKernel` is an entry point's own.
#[inline(never)]
unsafe fn set<'a>(
    hKernel: ur_kernel_handle_t,
    index: u32,
    argument: impl FnOnce() -> Result<Argument<'a>>,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the caller's promise.
        let kernel = unsafe { Kernel::borrow(hKernel) }?;
        let argument = argument()?;
        kernel.arguments.lock().set(index, argument)
    })
}

unsafe extern "C" fn urKernelSetArgValue(
    hKernel: ur_kernel_handle_t,
    argIndex: u32,
    argSize: usize,
    _pProperties: *const ur_kernel_arg_value_properties_t,
    pArgValue: *const c_void,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    unsafe {
        let done = match argSize {
            _ if pArgValue.is_null() => false,
            4 => overwrite::<4>(hKernel, argIndex, *pArgValue.cast()),
            8 => overwrite::<8>(hKernel, argIndex, *pArgValue.cast()),
            _ => false,
        };
        if done { UR_RESULT_SUCCESS } else { set(hKernel, argIndex, move || value(pArgValue, argSize)) }
    }
}

unsafe extern "C" fn urKernelSetArgPointer(
    hKernel: ur_kernel_handle_t,
    argIndex: u32,
    _pProperties: *const ur_kernel_arg_pointer_properties_t,
    pArgValue: *const c_void,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    unsafe {
        if overwrite(hKernel, argIndex, pArgValue.expose_provenance().to_ne_bytes()) {
            return UR_RESULT_SUCCESS;
        }
        let value = pArgValue;
        set(hKernel, argIndex, || Ok(pointer(&value)))
    }
}

unsafe extern "C" fn urKernelSetArgLocal(
    hKernel: ur_kernel_handle_t,
    argIndex: u32,
    argSize: usize,
    _pProperties: *const ur_kernel_arg_local_properties_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    unsafe { set(hKernel, argIndex, || Ok(Argument::Local(argSize))) }
}

unsafe extern "C" fn urKernelSetArgMemObj(
    hKernel: ur_kernel_handle_t,
    argIndex: u32,
    pProperties: *const ur_kernel_arg_mem_obj_properties_t,
    hArgValue: ur_mem_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    unsafe {
        set(hKernel, argIndex, || memory(hArgValue, pProperties.as_ref().map_or(0, |p| p.memoryAccess)))
    }
}

unsafe extern "C" fn urKernelSetArgSampler(
    hKernel: ur_kernel_handle_t,
    argIndex: u32,
    _pProperties: *const ur_kernel_arg_sampler_properties_t,
    hArgValue: ur_sampler_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    unsafe { set(hKernel, argIndex, || sampler(hArgValue)) }
}

entries! {
    urKernelSetArgLocal = urKernelSetArgLocal: v2026_1::urKernelSetArgLocal, Release::EVERY;
    urKernelSetArgMemObj = urKernelSetArgMemObj: v2026_1::urKernelSetArgMemObj, Release::EVERY;
    urKernelSetArgPointer = urKernelSetArgPointer: v2026_1::urKernelSetArgPointer, Release::EVERY;
    urKernelSetArgSampler = urKernelSetArgSampler: v2026_1::urKernelSetArgSampler, Release::EVERY;
    urKernelSetArgValue = urKernelSetArgValue: v2026_1::urKernelSetArgValue, Release::EVERY;
}
