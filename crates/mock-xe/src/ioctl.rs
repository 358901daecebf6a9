//! The requests that Intel's driver makes of the kernel.

use std::ffi::c_void;
use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::sync::atomic::{AtomicU64, Ordering::Acquire};
use std::time::{Duration, Instant};
use std::{ptr, slice};

use crate::card::Card;
use crate::command::Comparison;
use crate::engine::{Engine, Fence, Job};
use crate::memory::Binding;
use crate::uapi::*;
use crate::{Errno, hardware, semaphore, trace};

// The numbers of DRM's own requests, which its header gives only inside function-like macros.
const VERSION: u32 = 0x00;
const GEM_CLOSE: u32 = 0x09;
const PRIME_HANDLE_TO_FD: u32 = 0x2d;
const PRIME_FD_TO_HANDLE: u32 = 0x2e;

/// About as long as the engines take to notice new work.
const FENCE_POLL: Duration = Duration::from_micros(50);

/// # Safety
/// `argument` must be the structure of request `number`, with every address in it valid.
pub unsafe fn serve(number: u32, argument: *mut c_void) -> Result<(), Errno> {
    // SAFETY: each arm casts to the structure of its request, which the caller vouches for.
    let result = unsafe {
        match (number, number.wrapping_sub(DRM_COMMAND_BASE)) {
            (VERSION, _) => name_driver(&mut *argument.cast()),
            (GEM_CLOSE, _) => Card::lock().objects.close((*argument.cast::<drm_gem_close>()).handle),
            (PRIME_HANDLE_TO_FD, _) => export(&mut *argument.cast()),
            (PRIME_FD_TO_HANDLE, _) => import(&mut *argument.cast()),
            (semaphore::FD_TO_HANDLE, _) => semaphore::import(&mut *argument.cast()),
            (semaphore::DESTROY, _) => semaphore::destroy(*argument.cast()),
            (semaphore::TIMELINE_WAIT, _) => (*argument.cast::<semaphore::Point>()).wait(),
            (semaphore::TIMELINE_SIGNAL, _) => (*argument.cast::<semaphore::Point>()).signal(),
            (_, DRM_XE_DEVICE_QUERY) => query(&mut *argument.cast()),
            (_, DRM_XE_GEM_CREATE) => create_object(&mut *argument.cast()),
            (_, DRM_XE_GEM_MMAP_OFFSET) => locate_object(&mut *argument.cast()),
            (_, DRM_XE_VM_CREATE) => create_address_space(&mut *argument.cast()),
            (_, DRM_XE_VM_BIND) => bind(&*argument.cast()),
            (_, DRM_XE_EXEC_QUEUE_CREATE) => create_queue(&mut *argument.cast()),
            (_, DRM_XE_EXEC_QUEUE_DESTROY) => destroy_queue(&*argument.cast()),
            (_, DRM_XE_EXEC_QUEUE_GET_PROPERTY) => report_no_ban(&mut *argument.cast()),
            (_, DRM_XE_EXEC) => execute(&*argument.cast()),
            (_, DRM_XE_WAIT_USER_FENCE) => wait(&*argument.cast()),
            (_, DRM_XE_VM_DESTROY | DRM_XE_MADVISE) => Ok(()),
            _ => Err(libc::EINVAL),
        }
    };
    result.inspect_err(|error| trace(format_args!("ioctl {number:#x} gave error {error}")))
}

unsafe fn name_driver(request: &mut drm_version) -> Result<(), Errno> {
    let name = c"xe";
    let length = name.to_bytes_with_nul().len().min(request.name_len as usize);
    if length > 0 {
        // SAFETY: the caller's buffer has `name_len` bytes.
        unsafe { ptr::copy_nonoverlapping(name.as_ptr(), request.name, length) };
    }
    request.name_len = name.count_bytes() as _;
    Ok(())
}

unsafe fn query(request: &mut drm_xe_device_query) -> Result<(), Errno> {
    let reply = hardware::describe(request.query)?;
    if request.size == 0 || request.data == 0 {
        request.size = reply.len() as u32;
    } else {
        let length = reply.len().min(request.size as usize);
        // SAFETY: the caller's buffer has `size` bytes.
        unsafe { ptr::copy_nonoverlapping(reply.as_ptr(), request.data as *mut u8, length) };
    }
    Ok(())
}

fn create_object(request: &mut drm_xe_gem_create) -> Result<(), Errno> {
    let mut card = Card::lock();
    request.handle = card.new_id();
    card.objects.create(request.handle, request.size)
}

fn locate_object(request: &mut drm_xe_gem_mmap_offset) -> Result<(), Errno> {
    request.offset = if request.handle == 0 { 0 } else { Card::lock().objects.get(request.handle)?.offset };
    Ok(())
}

fn export(request: &mut drm_prime_handle) -> Result<(), Errno> {
    request.fd = Card::lock().objects.export(request.handle)?.into_raw_fd();
    Ok(())
}

fn import(request: &mut drm_prime_handle) -> Result<(), Errno> {
    if request.fd < 0 {
        return Err(libc::EBADF);
    }
    // SAFETY: the descriptor is only read, and stays the caller's.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(request.fd) });
    let mut card = Card::lock();
    let unused = card.new_id();
    request.handle = card.objects.import(&file, unused)?;
    Ok(())
}

fn create_address_space(request: &mut drm_xe_vm_create) -> Result<(), Errno> {
    request.vm_id = Card::lock().new_id();
    Ok(())
}

unsafe fn bind(request: &drm_xe_vm_bind) -> Result<(), Errno> {
    // SAFETY: a single operation is inline, and several are in an array.
    let operations = unsafe {
        match request.num_binds {
            1 => slice::from_ref(&request.__bindgen_anon_1.bind),
            count => array(request.__bindgen_anon_1.vector_of_binds, count),
        }
    };
    let card = &mut *Card::lock();
    for operation in operations {
        let &drm_xe_vm_bind_op { addr: address, range: length, obj: handle, .. } = operation;
        // SAFETY: every member of the union is a 64-bit integer: an offset or a host address.
        let source = unsafe { operation.__bindgen_anon_1.obj_offset };
        match operation.op {
            DRM_XE_VM_BIND_OP_MAP if handle != 0 => {
                card.tile
                    .memory
                    .bind(address, Binding::of_object(card.objects.get(handle)?, source, length)?);
            }
            DRM_XE_VM_BIND_OP_MAP_USERPTR => {
                // SAFETY: the driver keeps memory mapped while the GPU uses it.
                card.tile.memory.bind(address, unsafe { Binding::of_host_memory(source, length) });
            }
            DRM_XE_VM_BIND_OP_PREFETCH => {}
            _ => card.tile.memory.unbind(address, length),
        }
    }
    // SAFETY: the fences of a bind are at host addresses, which the caller vouches for.
    unsafe {
        fences(request.syncs, request.num_syncs)
            .for_each(|fence| (fence.address as *mut u64).write(fence.value));
    }
    Ok(())
}

fn create_queue(request: &mut drm_xe_exec_queue_create) -> Result<(), Errno> {
    let mut card = Card::lock();
    request.exec_queue_id = card.new_id();
    card.engines.insert(request.exec_queue_id, Engine::new(request.exec_queue_id));
    Ok(())
}

fn destroy_queue(request: &drm_xe_exec_queue_destroy) -> Result<(), Errno> {
    Card::lock().engines.remove(&request.exec_queue_id).map(drop).ok_or(libc::ENOENT)
}

fn report_no_ban(request: &mut drm_xe_exec_queue_get_property) -> Result<(), Errno> {
    request.value = 0;
    Ok(())
}

unsafe fn execute(request: &drm_xe_exec) -> Result<(), Errno> {
    // SAFETY: the caller vouches for the array.
    let fences = unsafe { fences(request.syncs, request.num_syncs) }.collect();
    let mut card = Card::lock();
    let engine = card.engines.get_mut(&request.exec_queue_id).ok_or(libc::ENOENT)?;
    engine.submit(Job { next: request.address, fences });
    Ok(())
}

unsafe fn wait(request: &drm_xe_wait_user_fence) -> Result<(), Errno> {
    let comparison = match u32::from(request.op) {
        DRM_XE_UFENCE_WAIT_OP_EQ => Comparison::Equal,
        DRM_XE_UFENCE_WAIT_OP_NEQ => Comparison::NotEqual,
        DRM_XE_UFENCE_WAIT_OP_GT => Comparison::Greater,
        DRM_XE_UFENCE_WAIT_OP_GTE => Comparison::GreaterOrEqual,
        DRM_XE_UFENCE_WAIT_OP_LT => Comparison::Less,
        DRM_XE_UFENCE_WAIT_OP_LTE => Comparison::LessOrEqual,
        _ => return Err(libc::EINVAL),
    };
    // SAFETY: the caller gives the host address of an aligned word.
    let fence = unsafe { AtomicU64::from_ptr(request.addr as *mut u64) };
    let timeout = u64::try_from(request.timeout).map_or(Duration::MAX, Duration::from_nanos);
    let start = Instant::now();
    while !comparison.holds(fence.load(Acquire) & request.mask, request.value & request.mask) {
        if start.elapsed() > timeout {
            return Err(libc::ETIME);
        }
        Card::rest(FENCE_POLL);
    }
    Ok(())
}

unsafe fn fences(syncs: u64, count: u32) -> impl Iterator<Item = Fence> {
    // SAFETY: the caller vouches for the array.
    let syncs = unsafe { array::<drm_xe_sync>(syncs, count) };
    syncs.iter().filter(|sync| sync.type_ == DRM_XE_SYNC_TYPE_USER_FENCE).map(|sync| Fence {
        // SAFETY: a user fence has an address.
        address: unsafe { sync.__bindgen_anon_1.addr },
        value: sync.timeline_value,
    })
}

unsafe fn array<'a, T>(address: u64, count: u32) -> &'a [T] {
    // SAFETY: the caller vouches for the array.
    if count == 0 { &[] } else { unsafe { slice::from_raw_parts(address as *const T, count as usize) } }
}
