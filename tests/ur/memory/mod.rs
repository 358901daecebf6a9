//! USM, buffers, images, and memory that is shared between devices, processes and APIs.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use test_support::*;
use ur_sys::*;

use crate::commands::*;

mod bindless;
mod buffer;
mod devices;
mod frees;
mod image;
mod pool;
mod residency;
mod sharing;
mod transfer;
mod usm;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Bytes with no short period.
fn bytes(count: usize) -> Vec<u8> {
    (0..count).map(|index| (index * 7 + index / 251 + 1) as u8).collect()
}

fn source<T>(values: &[T]) -> *mut c_void {
    values.as_ptr().cast_mut().cast()
}

fn sink<T>(values: &mut [T]) -> *mut c_void {
    values.as_mut_ptr().cast()
}

/// Compares what the device gave, on the beds where commands execute.
#[track_caller]
fn assert_read<T: PartialEq + std::fmt::Debug>(t: &Fixture, read: &[T], expected: &[T]) {
    if t.has_data() {
        assert_eq!(read.len(), expected.len());
        let wrong = read.iter().zip(expected).enumerate().find(|(_, (read, expected))| read != expected);
        assert_eq!(wrong, None, "(index, (read, expected))");
    }
}

/// Checks a refusal, and that its message names the cause.
#[track_caller]
fn assert_refused(t: &Fixture, result: ur_result_t, expected: ur_result_t, cause: &str) {
    let message = t.last_error();
    assert_eq!(result, expected, "{message}");
    assert!(message.contains(cause), "{message:?} does not mention {cause}");
}

fn allocate(t: &Context, pool: ur_usm_pool_handle_t, size: usize) -> *mut c_void {
    out(|out| ur!(urUSMDeviceAlloc(t.raw(), t.device, null(), pool, size, out)))
}

fn free(t: &Context, pointer: *mut c_void) {
    check(ur!(urUSMFree(t.raw(), pointer)));
}

fn allocation_info<T: Default>(t: &Context, pointer: *const c_void, name: ur_usm_alloc_info_t) -> T {
    info(|size, value, size_out| ur!(urUSMGetMemAllocInfo(t.raw(), pointer, name, size, value, size_out)))
}

fn read_memory<T: Default + Clone>(queue: &Queue, pointer: *const c_void, count: usize) -> Vec<T> {
    let mut values = vec![T::default(); count];
    check(enqueue!(queue, urEnqueueUSMMemcpy(true, sink(&mut values), pointer, count * size_of::<T>())));
    values
}

fn write_memory<T>(queue: &Queue, pointer: *mut c_void, values: &[T]) {
    check(enqueue!(queue, urEnqueueUSMMemcpy(true, pointer, source(values), size_of_val(values))));
}

fn buffer_from<T>(t: &Context, flags: ur_mem_flags_t, values: &mut [T]) -> Buffer {
    let (size, stype) = (size_of_val(values), UR_STRUCTURE_TYPE_BUFFER_PROPERTIES);
    let properties = ur_buffer_properties_t { stype, pNext: null_mut(), pHost: sink(values) };
    Owned::create(|out| {
        ur!(urMemBufferCreate(t.raw(), flags | UR_MEM_FLAG_READ_WRITE, size, &properties, out))
    })
}

fn buffer_of<T: Clone>(t: &Context, values: &[T]) -> Buffer {
    buffer_from(t, UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER, &mut values.to_vec())
}

fn try_part(
    whole: &Buffer,
    flags: ur_mem_flags_t,
    origin: usize,
    size: usize,
) -> Result<Buffer, ur_result_t> {
    let region = ur_buffer_region_t { stype: UR_STRUCTURE_TYPE_BUFFER_REGION, pNext: null(), origin, size };
    Owned::try_create(|out| {
        ur!(urMemBufferPartition(whole.raw(), flags, UR_BUFFER_CREATE_TYPE_REGION, &region, out))
    })
}

fn part(whole: &Buffer, origin: usize, size: usize) -> Buffer {
    try_part(whole, UR_MEM_FLAG_READ_WRITE, origin, size).unwrap()
}

fn read_buffer<T: Default + Clone>(queue: &Queue, buffer: &Buffer, count: usize) -> Vec<T> {
    let (mut values, size) = (vec![T::default(); count], count * size_of::<T>());
    check(enqueue!(queue, urEnqueueMemBufferRead(buffer.raw(), true, 0, size, sink(&mut values))));
    values
}

/// `buffer[i] += value`, for `count` words.
fn add_to(t: &Context, buffer: &Buffer, count: usize, value: u32) -> Launch {
    t.kernel("add").launch(count, [buffer.into(), value.into()])
}

fn at(x: u64, y: u64, z: u64) -> ur_rect_offset_t {
    ur_rect_offset_t { x, y, z }
}

fn region(width: u64, height: u64, depth: u64) -> ur_rect_region_t {
    ur_rect_region_t { width, height, depth }
}
