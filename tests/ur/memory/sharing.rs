//! Virtual memory, and memory and events that are shared with other processes, other APIs and the program's heap.

use std::alloc::{self, Layout};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::fd::{FromRawFd, IntoRawFd};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};
use std::{env, process, thread};

use super::*;
use crate::events::{reusable, signal};

type Physical = Owned<ur_physical_mem_handle_t>;

/// Carries a handle's bytes to the second process, as MPI would.
const HANDLE: &str = "ZEAL_TEST_IPC_HANDLE";

fn granularity(t: &Context) -> usize {
    let name = UR_VIRTUAL_MEM_GRANULARITY_INFO_MINIMUM;
    info(|n, p, r| ur!(urVirtualMemGranularityGetInfo(t.raw(), null_mut(), 1, name, n, p, r)))
}

fn try_physical(t: &Context, size: usize, flags: ur_physical_mem_flags_t) -> Result<Physical, ur_result_t> {
    let stype = UR_STRUCTURE_TYPE_PHYSICAL_MEM_PROPERTIES;
    let properties = ur_physical_mem_properties_t { stype, pNext: null_mut(), flags };
    Owned::try_create(|out| ur!(urPhysicalMemCreate(t.raw(), t.device, size, &properties, out)))
}

/// Lends a range to which one page of `memory` is mapped.
fn with_mapping<R>(t: &Context, memory: &Physical, use_it: impl FnOnce(*mut c_void) -> R) -> R {
    let page = granularity(t);
    let start = out(|out| ur!(urVirtualMemReserve(t.raw(), null(), page, out)));
    check(ur!(urVirtualMemMap(t.raw(), start, page, memory.raw(), 0, UR_VIRTUAL_MEM_ACCESS_FLAG_READ_WRITE)));
    let result = use_it(start);
    check(ur!(urVirtualMemUnmap(t.raw(), start, page)));
    check(ur!(urVirtualMemFree(t.raw(), start, page)));
    result
}

#[test]
fn physical_memory_keeps_its_bytes_from_one_mapping_to_the_next() {
    test().zeal_only().run(|t| {
        let (queue, page) = (t.queue(IN_ORDER), granularity(t));
        let memory = try_physical(t, page, 0).unwrap();
        assert_eq!(
            info::<usize>(|n, p, r| ur!(urPhysicalMemGetInfo(
                memory.raw(),
                UR_PHYSICAL_MEM_INFO_SIZE,
                n,
                p,
                r
            ))),
            page
        );
        with_mapping(t, &memory, |start| write_memory(&queue, start, &bytes(64)));
        with_mapping(t, &memory, |start| {
            let (name, read_only) = (UR_VIRTUAL_MEM_INFO_ACCESS_MODE, UR_VIRTUAL_MEM_ACCESS_FLAG_READ_ONLY);
            check(ur!(urVirtualMemSetAccess(t.raw(), start, page, read_only)));
            assert_eq!(
                info::<u32>(|n, p, r| ur!(urVirtualMemGetInfo(t.raw(), start, page, name, n, p, r))),
                read_only
            );
            assert_read(t, &read_memory(&queue, start, 64), &bytes(64));
            let beyond = ur!(urVirtualMemMap(t.raw(), start, page, memory.raw(), page, read_only));
            assert_refused(t, beyond, UR_RESULT_ERROR_INVALID_SIZE, "offset");
        });
        // From 2 MiB on, Intel's driver wants a multiple of that.
        try_physical(t, 2 * MIB + page, 0).unwrap();
        assert_refused(t, try_physical(t, page + 1, 0).unwrap_err(), UR_RESULT_ERROR_INVALID_SIZE, "pages");
    });
}

#[test]
fn mappings_outlive_their_memorys_release_and_a_change_of_access() {
    test().zeal_only().run(|t| {
        let (queue, page, context) = (t.queue(IN_ORDER), granularity(t), t.raw());
        let start: *mut c_void = out(|out| ur!(urVirtualMemReserve(context, null(), 2 * page, out)));
        let halves = [start, start.wrapping_byte_add(page)];
        for (half, value) in halves.into_iter().zip([1u32, 2]) {
            let memory = try_physical(t, 2 * page, 0).unwrap();
            check(ur!(urVirtualMemMap(
                context,
                half,
                page,
                memory.raw(),
                page,
                UR_VIRTUAL_MEM_ACCESS_FLAG_READ_WRITE
            )));
            write_memory(&queue, half, &[value; 4]);
            queue.finish();
        }
        if t.has_data() {
            assert_eq!(t.control.counter("live:physical_memory"), 2);
        }
        check(ur!(urVirtualMemSetAccess(context, start, 2 * page, UR_VIRTUAL_MEM_ACCESS_FLAG_READ_ONLY)));
        for (half, value) in halves.into_iter().zip([1u32, 2]) {
            assert_eq!(allocation_info::<ur_usm_type_t>(t, half, UR_USM_ALLOC_INFO_TYPE), UR_USM_TYPE_DEVICE);
            assert_read(t, &read_memory(&queue, half, 4), &[value; 4]);
        }
        queue.finish();
        check(ur!(urVirtualMemUnmap(context, start, 2 * page)));
        check(ur!(urVirtualMemFree(context, start, 2 * page)));
        if t.has_data() {
            assert_eq!(t.control.counter("live:physical_memory"), 0);
        }
    });
}

/// Allocators that come from CUDA map memory with no access, and then grant it.
#[test]
fn granting_access_that_no_work_could_lose_waits_for_none() {
    test().zeal_only().run(|t| {
        let (queue, page, context) = (t.queue(IN_ORDER), granularity(t), t.raw());
        let (memory, data) = (try_physical(t, page, 0).unwrap(), t.host(&[0]));
        let start: *mut c_void = out(|out| ur!(urVirtualMemReserve(context, null(), page, out)));
        check(ur!(urVirtualMemMap(context, start, page, memory.raw(), 0, UR_VIRTUAL_MEM_ACCESS_FLAG_NONE)));
        let (launch, held) = (t.set(&data, 1), t.hold());
        let pending = queue.event(&launch, &[]);
        // If each call waited as long as a change of access may, the test would time out.
        for _ in 0..1000 {
            check(ur!(urVirtualMemSetAccess(context, start, page, UR_VIRTUAL_MEM_ACCESS_FLAG_READ_WRITE)));
        }
        assert!(!pending.is_complete());
        drop(held);
        write_memory(&queue, start, &bytes(64));
        assert_read(t, &read_memory(&queue, start, 64), &bytes(64));
        queue.finish();
        check(ur!(urVirtualMemUnmap(context, start, page)));
        check(ur!(urVirtualMemFree(context, start, page)));
    });
}

/// The pending kernel stands for one that spins until the caller sets a flag.
#[test]
fn a_change_of_access_returns_beside_work_that_waits_for_the_caller() {
    test().zeal_only().run(|t| {
        let (queue, page, data) = (t.queue(IN_ORDER), granularity(t), t.host(&[0]));
        with_mapping(t, &try_physical(t, page, 0).unwrap(), |start| {
            write_memory(&queue, start, &bytes(64));
            queue.finish();
            let (launch, held) = (t.set(&data, 1), t.hold());
            let pending = queue.event(&launch, &[]);
            check(ur!(urVirtualMemSetAccess(t.raw(), start, page, UR_VIRTUAL_MEM_ACCESS_FLAG_READ_ONLY)));
            assert!(!pending.is_complete());
            drop(held);
            assert_read(t, &read_memory(&queue, start, 64), &bytes(64));
            queue.finish();
        });
    });
}

#[test]
fn a_change_of_access_lets_a_pending_read_of_the_memory_finish() {
    test().zeal_only().run(|t| {
        let (page, copy) = (granularity(t), t.host(&[0u32; 64]));
        for queue in [t.queue(IN_ORDER), t.queue(BATCHED)] {
            with_mapping(t, &try_physical(t, page, 0).unwrap(), |start| {
                write_memory(&queue, start, &bytes(64));
                queue.finish();
                let (held, began) = (t.hold(), Instant::now());
                let read = queue.event(&Memcpy { to: copy.raw(), from: start, size: 64 }, &[]);
                let releaser = thread::spawn(|| (thread::sleep(Duration::from_millis(100)), drop(held)));
                check(ur!(urVirtualMemSetAccess(t.raw(), start, page, UR_VIRTUAL_MEM_ACCESS_FLAG_READ_ONLY)));
                // On a busy machine the second that zeal allows may run out first.
                assert!(read.is_complete() || began.elapsed() >= Duration::from_secs(1));
                releaser.join().unwrap();
                queue.finish();
            });
        }
    });
}

/// Runs this test's body again in a second process, in which [`received`] gives the handle.
fn another_process(data: *const c_void, size: usize) -> process::Command {
    // SAFETY: a handle has the size that came with it. The other call takes no pointer; it lets the child
    // fetch descriptors from its parent where the kernel's policy is stricter than that.
    let handle = unsafe {
        libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(process::id()));
        std::slice::from_raw_parts(data.cast::<u8>(), size)
    };
    let text: Vec<_> = handle.iter().map(u8::to_string).collect();
    let mut second = process::Command::new(env::current_exe().unwrap());
    second.args(env::args().skip(1)).env(HANDLE, text.join(" "));
    second
}

fn send_to_another_process(data: *const c_void, size: usize) {
    assert!(another_process(data, size).status().unwrap().success());
}

fn received() -> Option<Vec<u8>> {
    Some(env::var(HANDLE).ok()?.split(' ').map(|byte| byte.parse().unwrap()).collect())
}

fn add_five(t: &Context, start: *mut c_void) {
    let queue = t.queue(IN_ORDER);
    queue.submit(&t.kernel("add").launch(16, [Arg::Pointer(start), 5u32.into()]));
    queue.finish();
}

#[test]
fn another_process_writes_a_pooled_block_through_its_handle() {
    test().zeal_only().data().since(Release::V2026_0).run(|t| {
        if let Some(handle) = received() {
            let open = |size, out| ur!(urIPCOpenMemHandleExp(t.raw(), t.device, source(&handle), size, out));
            assert_refused(
                t,
                open(handle.len() - 1, &mut null_mut()),
                UR_RESULT_ERROR_INVALID_VALUE,
                "bytes",
            );
            let start = out(|out| open(handle.len(), out));
            add_five(t, start);
            check(ur!(urIPCCloseMemHandleExp(t.raw(), start)));
            return assert_refused(
                t,
                ur!(urIPCCloseMemHandleExp(t.raw(), start)),
                UR_RESULT_ERROR_INVALID_VALUE,
                "pMem",
            );
        }
        let (queue, blocks, mut size) = (t.queue(IN_ORDER), [(); 2].map(|()| t.device_memory::<u32>(16)), 0);
        blocks.iter().for_each(|block| write_memory(&queue, block.raw(), &[1u32; 16]));
        let handle = out(|out| ur!(urIPCGetMemHandleExp(t.raw(), blocks[1].raw(), out, &mut size)));
        send_to_another_process(handle, size);
        check(ur!(urIPCPutMemHandleExp(t.raw(), handle)));
        assert_eq!(blocks.map(|block| queue.read(&block)), [[1; 16], [6; 16]]);
    });
}

#[test]
fn a_handle_opens_in_its_own_process_too() {
    test().zeal_only().since(Release::V2026_0).run(|t| {
        let (queue, memory, mut size) = (t.queue(IN_ORDER), t.device_memory::<u8>(8 * MIB), 0);
        write_memory(&queue, memory.raw(), &bytes(64));
        let handle =
            out(|out| ur!(urIPCGetMemHandleExp(t.raw(), memory.raw().wrapping_byte_add(32), out, &mut size)));
        let opened = out(|out| ur!(urIPCOpenMemHandleExp(t.raw(), t.device, handle, size, out)));
        assert_read(t, &read_memory(&queue, opened, 32), &bytes(64)[32..]);
        check(ur!(urIPCCloseMemHandleExp(t.raw(), opened)));
        check(ur!(urIPCPutMemHandleExp(t.raw(), handle)));
        let ordinary = ur!(urIPCGetMemHandleExp(t.raw(), source(&bytes(8)), &mut null_mut(), &mut size));
        assert_refused(t, ordinary, UR_RESULT_ERROR_INVALID_VALUE, "pMem");
    });
}

#[test]
fn another_process_maps_physical_memory_through_its_handle() {
    test().zeal_only().data().since(Release::V2026_2).run(|t| {
        require(t, UR_DEVICE_INFO_IPC_PHYSICAL_MEMORY_SUPPORT_EXP, "IPC of physical memory");
        if let Some(handle) = received() {
            let memory = Owned::create(|out| {
                ur!(urIPCOpenPhysMemHandleExp(t.raw(), t.device, source(&handle), handle.len(), out))
            });
            with_mapping(t, &memory, |start| add_five(t, start));
            return check(ur!(urIPCClosePhysMemHandleExp(t.raw(), memory.into_raw())));
        }
        let (queue, mut size) = (t.queue(IN_ORDER), 0);
        let [private, memory] =
            [0, UR_PHYSICAL_MEM_FLAG_ENABLE_IPC].map(|flags| try_physical(t, granularity(t), flags).unwrap());
        let mut get =
            |memory: &Physical, out| ur!(urIPCGetPhysMemHandleExp(t.raw(), memory.raw(), out, &mut size));
        assert_refused(t, get(&private, &mut null_mut()), UR_RESULT_ERROR_INVALID_ARGUMENT, "ENABLE_IPC");
        let handle = out(|out| get(&memory, out));
        with_mapping(t, &memory, |start| {
            write_memory(&queue, start, &[1u32; 16]);
            send_to_another_process(handle, size);
            assert_eq!(read_memory::<u32>(&queue, start, 16), [6; 16]);
        });
        // SAFETY: the handle has that many bytes until it is put back.
        let stale = unsafe { std::slice::from_raw_parts(handle.cast::<u8>(), size) }.to_vec();
        check(ur!(urIPCPutPhysMemHandleExp(t.raw(), handle)));
        let opened = ur!(urIPCOpenPhysMemHandleExp(t.raw(), t.device, source(&stale), size, &mut null_mut()));
        assert_refused(t, opened, UR_RESULT_ERROR_INVALID_VALUE, "put back");
    });
}

/// Checks that `open` and `close` leak no file descriptor, and close none that the program got in between.
fn assert_descriptors_are_left_alone<T>(open: impl Fn() -> T, close: impl Fn(T)) {
    let counts = [(); 3].map(|()| {
        let opened = open();
        let own = [(); 4].map(|()| File::open("/dev/null").unwrap().into_raw_fd());
        close(opened);
        // SAFETY: the descriptors are the test's, and nothing has been opened since.
        assert_eq!(own.map(|fd| unsafe { libc::close(fd) }), [0; 4]);
        fs::read_dir("/proc/self/fd").unwrap().count()
    });
    assert_eq!(counts[1], counts[2]);
}

#[test]
fn opening_a_handle_leaves_no_descriptor_behind() {
    test().zeal_only().since(Release::V2026_0).run(|t| {
        let (device, host, mut size) = (t.device_memory::<u8>(8 * MIB), t.host(&vec![0u8; 8 * MIB]), 0);
        for start in [device.raw(), host.raw()] {
            let handle = out(|out| ur!(urIPCGetMemHandleExp(t.raw(), start, out, &mut size)));
            assert_descriptors_are_left_alone(
                || out(|out| ur!(urIPCOpenMemHandleExp(t.raw(), t.device, handle, size, out))),
                |opened| check(ur!(urIPCCloseMemHandleExp(t.raw(), opened))),
            );
            check(ur!(urIPCPutMemHandleExp(t.raw(), handle)));
        }
    });
}

#[test]
fn closing_physical_memory_closes_its_descriptor_and_no_other() {
    test().zeal_only().since(Release::V2026_2).run(|t| {
        require(t, UR_DEVICE_INFO_IPC_PHYSICAL_MEMORY_SUPPORT_EXP, "IPC of physical memory");
        let (memory, mut size) =
            (try_physical(t, granularity(t), UR_PHYSICAL_MEM_FLAG_ENABLE_IPC).unwrap(), 0);
        let handle = out(|out| ur!(urIPCGetPhysMemHandleExp(t.raw(), memory.raw(), out, &mut size)));
        assert_descriptors_are_left_alone(
            || out(|out| ur!(urIPCOpenPhysMemHandleExp(t.raw(), t.device, handle, size, out))),
            |opened| check(ur!(urIPCClosePhysMemHandleExp(t.raw(), opened))),
        );
        check(ur!(urIPCPutPhysMemHandleExp(t.raw(), handle)));
    });
}

#[test]
fn a_kernel_of_another_process_waits_for_an_event_through_its_handle() {
    const WAITING: &str = "the kernel is waiting";
    test().zeal_only().data().since(Release::V2026_2).run(|t| {
        require(t, UR_DEVICE_INFO_IPC_EVENT_SUPPORT_EXP, "IPC of events");
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[1]));
        if let Some(handle) = received() {
            let opened = Event::create(|out| {
                ur!(urIPCOpenEventHandleExp(t.raw(), source(&handle), handle.len(), out))
            });
            let added = queue.event(&t.add(&data, 2), &[&opened]);
            t.settle();
            assert!(!opened.is_complete() && !added.is_complete());
            println!("{WAITING}");
            added.wait();
            assert!(opened.is_complete());
            return t.assert_data(&data, &[3]);
        }
        let (gate, event, mut size) = (Gate::new(t), reusable(t, UR_EXP_EVENT_FLAG_IPC_EXP), 0);
        queue.after(&t.empty(), &[&gate.event]);
        signal(&queue, &event);
        let handle = out(|out| ur!(urIPCGetEventHandleExp(event.raw(), out, &mut size)));
        let mut second = another_process(handle, size).stdout(process::Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(second.stdout.take().unwrap()).lines();
        let waited = lines.any(|line| line.unwrap().ends_with(WAITING));
        gate.open();
        queue.finish();
        assert!(second.wait().unwrap().success() && waited);
        check(ur!(urIPCPutEventHandleExp(t.raw(), handle)));
    });
}

fn file(fd: i32) -> ur_exp_file_descriptor_t {
    ur_exp_file_descriptor_t { stype: UR_STRUCTURE_TYPE_EXP_FILE_DESCRIPTOR, pNext: null(), fd }
}

/// New memory, and the same as another API would give it.
fn export_and_import(t: &Fixture) -> (*mut c_void, ur_exp_external_mem_handle_t) {
    require(t, UR_DEVICE_INFO_MEMORY_EXPORT_EXPORTABLE_DEVICE_MEM_EXP, "memory export");
    let (context, device, kind) = (t.raw(), t.device, UR_EXP_EXTERNAL_MEM_TYPE_DMA_BUF);
    let start =
        out(|out| ur!(urMemoryExportAllocExportableMemoryExp(context, device, 0, 2 * MIB, kind, out)));
    let file = file(out(|fd: *mut i32| {
        ur!(urMemoryExportExportMemoryHandleExp(context, device, kind, start, fd.cast()))
    }));
    let mut desc = ur_exp_external_mem_desc_t {
        stype: UR_STRUCTURE_TYPE_EXP_EXTERNAL_MEM_DESC,
        pNext: (&raw const file).cast(),
    };
    assert_eq!(out(|out| ur!(urBindlessImagesSupportsImportingHandleTypeExp(device, kind, out))), 1);
    (
        start,
        out(|out| {
            ur!(urBindlessImagesImportExternalMemoryExp(context, device, 2 * MIB, kind, &mut desc, out))
        }),
    )
}

#[test]
fn exported_memory_can_be_imported_and_mapped_at_an_offset() {
    test().zeal_only().run(|t| {
        let (context, device, queue, (start, external)) =
            (t.raw(), t.device, t.queue(IN_ORDER), export_and_import(t));
        write_memory(&queue, start, &bytes(128));
        let map = |offset, out| {
            ur!(urBindlessImagesMapExternalLinearMemoryExp(context, device, offset, 64, external, out))
        };
        assert_refused(t, map(2 * MIB as u64, &mut null_mut()), UR_RESULT_ERROR_INVALID_VALUE, "offset");
        for offset in [64, 0] {
            let mapped = out(|out| map(offset as u64, out));
            assert_read(t, &read_memory(&queue, mapped, 64), &bytes(128)[offset..][..64]);
            check(ur!(urBindlessImagesFreeMappedLinearMemoryExp(context, device, mapped)));
        }
        if t.device_info::<ur_bool_t>(UR_DEVICE_INFO_BINDLESS_IMAGES_SUPPORT_EXP) != 0 {
            let shape = image::desc(UR_MEM_TYPE_IMAGE2D, [8, 8, 0]);
            let memory = out(|out| {
                ur!(urBindlessImagesMapExternalArrayExp(
                    context,
                    device,
                    &image::FORMAT,
                    &shape,
                    external,
                    out
                ))
            });
            check(ur!(urBindlessImagesImageFreeExp(context, device, memory)));
        }
        check(ur!(urBindlessImagesReleaseExternalMemoryExp(context, device, external)));
        check(ur!(urMemoryExportFreeExportableMemoryExp(context, device, start)));
        assert_refused(
            t,
            ur!(urMemoryExportFreeExportableMemoryExp(context, device, start)),
            UR_RESULT_ERROR_INVALID_VALUE,
            "pMem",
        );
    });
}

#[test]
fn mapping_external_memory_leaves_no_descriptor_behind() {
    test().zeal_only().run(|t| {
        let (context, device, (start, external)) = (t.raw(), t.device, export_and_import(t));
        assert_descriptors_are_left_alone(
            || {
                out(|out| {
                    ur!(urBindlessImagesMapExternalLinearMemoryExp(context, device, 0, 64, external, out))
                })
            },
            |mapped| check(ur!(urBindlessImagesFreeMappedLinearMemoryExp(context, device, mapped))),
        );
        check(ur!(urBindlessImagesReleaseExternalMemoryExp(context, device, external)));
        check(ur!(urMemoryExportFreeExportableMemoryExp(context, device, start)));
    });
}

/// The mock takes a file for a timeline semaphore, so a test can play the other API.
struct Timeline(File);

impl Timeline {
    fn new() -> Self {
        // SAFETY: the name is a C string, and the new descriptor is nobody else's.
        Self(unsafe { File::from_raw_fd(libc::memfd_create(c"timeline".as_ptr(), 0)) })
    }

    fn value(&self) -> u64 {
        let mut bytes = [0; 8];
        self.0.read_at(&mut bytes, 0).map(|_| u64::from_ne_bytes(bytes)).unwrap()
    }

    fn import(&self, t: &Context) -> ur_exp_external_semaphore_handle_t {
        let file = file(self.0.try_clone().unwrap().into_raw_fd());
        let stype = UR_STRUCTURE_TYPE_EXP_EXTERNAL_SEMAPHORE_DESC;
        let mut desc = ur_exp_external_semaphore_desc_t { stype, pNext: (&raw const file).cast() };
        let kind = UR_EXP_EXTERNAL_SEMAPHORE_TYPE_TIMELINE_FD;
        out(|out| ur!(urBindlessImagesImportExternalSemaphoreExp(t.raw(), t.device, kind, &mut desc, out)))
    }
}

#[test]
fn a_semaphore_is_signalled_even_if_it_is_released_as_soon_as_its_queue_is_finished() {
    test().zeal_only().bed(Bed::Intel).env("MALLOC_PERTURB_", "165").run(|t| {
        let (timeline, queue) = (Timeline::new(), t.queue(IN_ORDER));
        for value in 1..=100 {
            let semaphore = timeline.import(t);
            queue.submit(&command!(urBindlessImagesSignalExternalSemaphoreExp(semaphore, true, value)));
            queue.finish();
            check(ur!(urBindlessImagesReleaseExternalSemaphoreExp(t.raw(), t.device, semaphore)));
            assert!(eventually(|| timeline.value() == value));
        }
    });
}

#[test]
fn a_kernel_runs_between_the_wait_for_a_semaphore_and_its_signal_with_no_flush() {
    test().zeal_only().bed(Bed::Intel).run(|t| {
        let timeline = Timeline::new();
        let value = || timeline.value();
        // Intel's driver lets every wait after the first on one import pass at once.
        let semaphore = timeline.import(t);
        for (flags, go) in QUEUE_KINDS.into_iter().zip([1, 3, 5, 7]) {
            let (queue, launch, before) = (t.queue(flags), t.empty(), t.control.counter("kernels") + 1);
            // An earlier barrier, folded on another queue, must not end up behind the wait.
            let ([first, second], held) = ([(); 2].map(|()| t.queue(IN_ORDER)), t.hold());
            let earlier = second.event(&Barrier, &[&first.event(&launch, &[])]);
            let waited =
                queue.event(&command!(urBindlessImagesWaitExternalSemaphoreExp(semaphore, true, go)), &[]);
            let ran = queue.event(&launch, &[&waited]);
            queue.after(
                &command!(urBindlessImagesSignalExternalSemaphoreExp(semaphore, true, go + 1)),
                &[&ran],
            );
            drop(held);
            assert!(eventually(|| earlier.is_complete()));
            t.settle();
            assert_eq!([t.control.counter("kernels"), value()], [before, go - 1]);
            timeline.0.write_all_at(&go.to_ne_bytes(), 0).unwrap();
            assert!(eventually(|| value() != go));
            assert_eq!([t.control.counter("kernels"), value()], [before + 1, go + 1]);
            queue.finish();
        }
        check(ur!(urBindlessImagesReleaseExternalSemaphoreExp(t.raw(), t.device, semaphore)));
    });
}

#[test]
fn waits_for_a_semaphore_leave_no_descriptors_open() {
    test().zeal_only().bed(Bed::Intel).run(|t| {
        let (timeline, queue) = (Timeline::new(), t.queue(IN_ORDER));
        let semaphore = timeline.import(t);
        let open_after_waits = || {
            for _ in 0..40 {
                queue.submit(&command!(urBindlessImagesWaitExternalSemaphoreExp(semaphore, true, 0)));
                queue.finish();
            }
            std::fs::read_dir("/proc/self/fd").unwrap().count()
        };
        assert_eq!(open_after_waits(), open_after_waits());
        check(ur!(urBindlessImagesReleaseExternalSemaphoreExp(t.raw(), t.device, semaphore)));
    });
}

#[test]
fn a_wait_for_a_signalled_semaphore_keeps_the_kernels_around_it_in_order() {
    test().zeal_only().kernel_time(std::time::Duration::from_millis(30)).run(|t| {
        let (timeline, queue, launch) = (Timeline::new(), t.queue(IN_ORDER), t.empty());
        timeline.0.write_all_at(&1u64.to_ne_bytes(), 0).unwrap();
        let semaphores = [(); 3].map(|()| timeline.import(t));
        let overlaps = t.count("overlaps", || {
            for semaphore in semaphores {
                queue.submit(&launch);
                queue.submit(&command!(urBindlessImagesWaitExternalSemaphoreExp(semaphore, true, 1)));
            }
            queue.submit(&launch);
            queue.finish();
        });
        assert_eq!(overlaps, 0);
        for semaphore in semaphores {
            check(ur!(urBindlessImagesReleaseExternalSemaphoreExp(t.raw(), t.device, semaphore)));
        }
    });
}

#[test]
fn a_semaphore_that_cannot_be_imported_is_refused() {
    test().zeal_only().run(|t| {
        let cases = [
            (UR_EXP_EXTERNAL_SEMAPHORE_TYPE_OPAQUE_FD, UR_RESULT_ERROR_INVALID_VALUE, "file descriptor"),
            (UR_EXP_EXTERNAL_SEMAPHORE_TYPE_WIN32_NT, UR_RESULT_ERROR_UNSUPPORTED_FEATURE, "Windows"),
            (99, UR_RESULT_ERROR_INVALID_ENUMERATION, "semHandleType"),
        ];
        let (file, stype) = (file(-1), UR_STRUCTURE_TYPE_EXP_EXTERNAL_SEMAPHORE_DESC);
        let mut desc = ur_exp_external_semaphore_desc_t { stype, pNext: (&raw const file).cast() };
        for (kind, expected, cause) in cases {
            let result = ur!(urBindlessImagesImportExternalSemaphoreExp(
                t.raw(),
                t.device,
                kind,
                &mut desc,
                &mut null_mut()
            ));
            assert_refused(t, result, expected, cause);
        }
    });
}

/// Lends zeroed pages of the program's heap, too many for a pool.
fn with_pages(use_them: impl FnOnce(*mut c_void, usize)) {
    let layout = Layout::from_size_align(4 * MIB, 2 * MIB).unwrap();
    // SAFETY: the layout is not empty, and the pages are freed once, with the same layout.
    unsafe {
        let pages = alloc::alloc_zeroed(layout);
        use_them(pages.cast(), layout.size());
        alloc::dealloc(pages, layout);
    }
}

#[test]
fn registered_pages_are_host_memory_until_they_are_unregistered() {
    test().zeal_only().since(Release::V2026_2).run(|t| {
        require(t, UR_DEVICE_INFO_USM_HOST_ALLOC_REGISTER_SUPPORT_EXP, "registration of host memory");
        with_pages(|pages, size| {
            let register = |size| ur!(urUSMHostAllocRegisterExp(t.raw(), pages, size, null()));
            let kind = || allocation_info::<ur_usm_type_t>(t, pages, UR_USM_ALLOC_INFO_TYPE);
            assert_refused(t, register(100), UR_RESULT_ERROR_INVALID_VALUE, "pages");
            check(register(size));
            assert_eq!(kind(), UR_USM_TYPE_HOST);
            add_five(t, pages);
            check(ur!(urUSMHostAllocUnregisterExp(t.raw(), pages)));
            assert_eq!(kind(), UR_USM_TYPE_UNKNOWN);
            assert_read(t, &read_memory(&t.queue(IN_ORDER), pages, 16), &[5u32; 16]);
            assert_refused(
                t,
                ur!(urUSMHostAllocUnregisterExp(t.raw(), pages)),
                UR_RESULT_ERROR_INVALID_VALUE,
                "pHostMem",
            );
        });
    });
}

#[test]
fn pages_can_be_registered_again_but_not_twice() {
    test().zeal_only().since(Release::V2026_2).run(|t| {
        require(t, UR_DEVICE_INFO_USM_HOST_ALLOC_REGISTER_SUPPORT_EXP, "registration of host memory");
        with_pages(|pages, size| {
            let register = || ur!(urUSMHostAllocRegisterExp(t.raw(), pages, size, null()));
            for _ in 0..2 {
                check(register());
                assert_refused(t, register(), UR_RESULT_ERROR_INVALID_VALUE, "already");
                check(ur!(urUSMHostAllocUnregisterExp(t.raw(), pages)));
            }
            let other = out(|out| ur!(urUSMHostAlloc(t.raw(), null(), null_mut(), size, out)));
            assert_ne!(other, pages, "the program's own pages were handed out");
            free(t, other);
        });
    });
}

#[test]
fn an_import_is_released_once() {
    test().zeal_only().profile(Profile::Battlemage).run(|t| {
        with_pages(|pages, size| {
            let imports = t.calls_to("zexDriverImportExternalPointer", || {
                check(ur!(urUSMImportExp(t.raw(), pages, size)))
            });
            let release = || {
                t.calls_to("zexDriverReleaseImportedPointer", || check(ur!(urUSMReleaseExp(t.raw(), pages))))
            };
            // The driver would take this for done, and its release for that of the whole.
            let part = pages.wrapping_byte_add(MIB);
            check(ur!(urUSMImportExp(t.raw(), part, MIB)));
            check(ur!(urUSMReleaseExp(t.raw(), part)));
            assert_eq!(t.control.calls(Some("zexDriverReleaseImportedPointer")), 0);
            assert_eq!([imports, release(), release()], [1, 1, 0]);
        });
    });
}
