//! When a device's memory becomes resident on its peers. The referee reports work that reaches memory which is not.

use std::sync::Barrier as Rendezvous;
use std::thread;

use level_zero_sys::{ZE_RESULT_ERROR_INVALID_ARGUMENT, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY};

use super::*;

const RESTRICT: &str = "SYCL_UR_L0_RESTRICT_USM_RESIDENCY_TO_P2P";

fn two_devices() -> Test {
    test().zeal_only().devices(2, true).without_env(RESTRICT)
}

/// The MiB of other devices' memory that are resident on each.
fn mirrored(t: &Fixture) -> [usize; 2] {
    [0, 1].map(|index| t.control.counter(&format!("peer_bytes:{index}")) as usize / MIB)
}

/// A launch that writes 7 to memory which is not among its arguments.
struct Reach {
    launch: Launch,
    table: Usm<u64>,
}

impl Reach {
    fn new(t: &Fixture) -> Self {
        const SOURCE: &str = "kernel void follow(global ulong *table) { **(global uint **)table = 7; }";
        let (table, kernel) = (t.host(&[0u64]), t.program(SOURCE).kernel("follow"));
        let name = UR_KERNEL_EXEC_INFO_USM_INDIRECT_ACCESS;
        check(ur!(urKernelSetExecInfo(kernel.raw(), name, 1, null(), source(&[true]))));
        Self { launch: kernel.launch(1, [(&table).into()]), table }
    }

    /// Runs `command`, which is the launch or holds it, on `memory`.
    fn run(&self, queue: &Queue, command: &dyn Command, memory: &Usm<u32>) {
        self.table.set(0, memory.raw().addr() as u64);
        queue.submit(command);
        assert_eq!(read_memory::<u32>(queue, memory.raw(), 1), [7]);
    }
}

fn chunk_on(t: &Fixture, index: usize) -> Usm<u32> {
    t.memory_on(t.devices[index], 2 * MIB)
}

#[test]
fn a_device_that_is_given_no_work_mirrors_nothing() {
    for used in [0, 1] {
        two_devices().run(|t| {
            let queues = [0, 1].map(|index| t.queue_on(t.devices[index], IN_ORDER));
            let (before, buffer, reach) = (chunk_on(t, used), buffer_of(t, &bytes(8 * MIB)), Reach::new(t));
            reach.run(&queues[used], &reach.launch, &before);
            queues[used].submit(&add_to(t, &buffer, 4, 1));
            let _after = chunk_on(t, used);
            for queue in &queues {
                queue.event(&Barrier, &[]).wait();
                queue.finish();
            }
            assert_eq!(mirrored(t), [0, 0]);
        });
    }
}

#[test]
fn each_way_to_give_a_peer_work_first_makes_memory_resident_there() {
    let ways: [fn(&Fixture, &Queue, &Usm<u32>); 8] = [
        |t, queue, memory| {
            let reach = Reach::new(t);
            reach.run(queue, &reach.launch, memory);
        },
        |t, queue, memory| {
            let (reach, on_peer) = (Reach::new(t), t.devices[1]);
            let stype = UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_DESC;
            let desc = ur_exp_command_buffer_desc_t { stype, ..Default::default() };
            let graph =
                CommandBuffer::create(|out| ur!(urCommandBufferCreateExp(t.raw(), on_peer, &desc, out)));
            graph.record(&reach.launch, &[]);
            graph.finalize();
            assert_eq!(mirrored(t), [0, 0]);
            reach.run(queue, &graph, memory);
        },
        |_, queue, memory| queue.event(&Fill::new(memory, 1), &[]).wait(),
        |_, queue, memory| drop(read_memory::<u32>(queue, memory.raw(), 1)),
        |t, _, memory| check(ur!(urUSMContextMemcpyExp(t.raw(), chunk_on(t, 1).raw(), memory.raw(), 4))),
        |_, queue, _| _ = native_list(queue),
        |t, _, _| check(ur!(urUsmP2PEnablePeerAccessExp(t.devices[1], t.devices[0]))),
        |t, queue, memory| {
            t.control.fail(Some("zeContextMakeMemoryResident"), 1, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
            let fill = Fill::new(memory, 1);
            assert_eq!(queue.try_submit(&fill, &[], None), UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
            queue.event(&fill, &[]).wait();
        },
    ];
    for way in ways {
        two_devices().run(|t| {
            let (queue, before) = (t.queue_on(t.devices[1], IN_ORDER), chunk_on(t, 0));
            queue.finish();
            assert_eq!(mirrored(t), [0, 0]);
            way(t, &queue, &before);
            assert_eq!(mirrored(t), [0, 8]);
            let _after = chunk_on(t, 0);
            assert_eq!(mirrored(t), [0, 16]);
        });
    }
}

#[test]
fn memory_that_is_allocated_while_a_peer_gets_its_first_work_is_resident_there() {
    two_devices().run(|t| {
        let (start, before) = (Rendezvous::new(4), [(); 2].map(|()| chunk_on(t, 0)));
        let during: Vec<_> = thread::scope(|scope| {
            for memory in &before {
                let (queue, start) = (t.queue_on(t.devices[1], IN_ORDER), &start);
                scope.spawn(move || {
                    let reach = Reach::new(t);
                    start.wait();
                    reach.run(&queue, &reach.launch, memory);
                });
            }
            let allocate = || {
                start.wait();
                Vec::from_iter((0..50).map(|_| chunk_on(t, 0)))
            };
            [scope.spawn(allocate), scope.spawn(allocate)]
                .into_iter()
                .flat_map(|it| it.join().unwrap())
                .collect()
        });
        assert_eq!(mirrored(t), [0, 8 * (before.len() + during.len())]);
    });
}

#[test]
fn exportable_memory_becomes_resident_on_a_peer_too() {
    two_devices().profile(Profile::Battlemage).run(|t| {
        let (owner, kind) = (t.devices[0], UR_EXP_EXTERNAL_MEM_TYPE_OPAQUE_FD);
        let allocate =
            || out(|out| ur!(urMemoryExportAllocExportableMemoryExp(t.raw(), owner, 0, 8 * MIB, kind, out)));
        let before = allocate();
        assert_eq!(mirrored(t), [0, 0]);
        check(ur!(urUsmP2PEnablePeerAccessExp(t.devices[1], owner)));
        let after = allocate();
        assert_eq!(mirrored(t), [0, 16]);
        for memory in [before, after] {
            check(ur!(urMemoryExportFreeExportableMemoryExp(t.raw(), owner, memory)));
        }
    });
}

/// Runs `body` with the address of 8 MiB that the first device has from elsewhere.
type Import = fn(&Fixture, &dyn Fn(*mut c_void));

fn opened(t: &Fixture, body: &dyn Fn(*mut c_void)) {
    // The exporter has a context of its own, whose memory is resident on no peer.
    let (exporter, mut data, mut size) = (Context::new(&t.devices[..1]), null_mut(), 0);
    let memory = exporter.device_memory::<u8>(8 * MIB);
    check(ur!(urIPCGetMemHandleExp(exporter.raw(), memory.raw(), &mut data, &mut size)));
    let start = out(|out| ur!(urIPCOpenMemHandleExp(t.raw(), t.devices[0], data, size, out)));
    body(start);
    check(ur!(urIPCCloseMemHandleExp(t.raw(), start)));
    check(ur!(urIPCPutMemHandleExp(exporter.raw(), data)));
}

fn mapped(t: &Fixture, body: &dyn Fn(*mut c_void)) {
    let (exporter, owner, kind) =
        (Context::new(&t.devices[..1]), t.devices[0], UR_EXP_EXTERNAL_MEM_TYPE_OPAQUE_FD);
    let (from, size) = (exporter.raw(), 8 * MIB);
    let memory = out(|out| ur!(urMemoryExportAllocExportableMemoryExp(from, owner, 0, size, kind, out)));
    let mut file =
        ur_exp_file_descriptor_t { stype: UR_STRUCTURE_TYPE_EXP_FILE_DESCRIPTOR, ..Default::default() };
    check(ur!(urMemoryExportExportMemoryHandleExp(from, owner, kind, memory, (&raw mut file.fd).cast())));
    let mut desc = ur_exp_external_mem_desc_t {
        stype: UR_STRUCTURE_TYPE_EXP_EXTERNAL_MEM_DESC,
        pNext: (&raw const file).cast(),
    };
    let external =
        out(|out| ur!(urBindlessImagesImportExternalMemoryExp(t.raw(), owner, size, kind, &mut desc, out)));
    let start = out(|out| {
        ur!(urBindlessImagesMapExternalLinearMemoryExp(t.raw(), owner, 0, size as u64, external, out))
    });
    body(start);
    check(ur!(urBindlessImagesFreeMappedLinearMemoryExp(t.raw(), owner, start)));
    check(ur!(urBindlessImagesReleaseExternalMemoryExp(t.raw(), owner, external)));
    check(ur!(urMemoryExportFreeExportableMemoryExp(from, owner, memory)));
}

#[test]
fn imported_memory_becomes_resident_on_a_peer_too() {
    for import in [opened as Import, mapped] {
        two_devices().profile(Profile::Battlemage).since(Release::V2026_0).run(|t| {
            let (queue, reach) = (t.queue_on(t.devices[1], IN_ORDER), Reach::new(t));
            let follow = |start: *mut c_void| {
                reach.table.set(0, start.addr() as u64);
                queue.submit(&reach.launch);
                assert_eq!(read_memory::<u32>(&queue, start, 1), [7]);
            };
            import(t, &|before| {
                assert_eq!(mirrored(t), [0, 0]);
                follow(before);
                import(t, &follow);
            });
        });
    }
}

/// The peer may have no use for it, so its work must not fail.
#[test]
fn an_import_that_the_driver_cannot_share_with_a_peer_is_left_out() {
    two_devices().profile(Profile::Battlemage).since(Release::V2026_0).run(|t| {
        opened(t, &|_| {
            t.control.fail(Some("zeContextMakeMemoryResident"), 1, ZE_RESULT_ERROR_INVALID_ARGUMENT);
            t.queue_on(t.devices[1], IN_ORDER).event(&t.empty(), &[]).wait();
            assert_eq!((t.control.counter("fault_pending"), mirrored(t)), (0, [0, 0]));
        });
    });
}

#[test]
fn by_default_memory_stays_resident_when_access_is_disabled() {
    two_devices().run(|t| {
        let (owner, peer, _kept) = (t.devices[0], t.devices[1], chunk_on(t, 0));
        (0..2).for_each(|_| check(ur!(urUsmP2PEnablePeerAccessExp(peer, owner))));
        (0..2).for_each(|_| check(ur!(urUsmP2PDisablePeerAccessExp(peer, owner))));
        let _later = chunk_on(t, 0);
        assert_eq!(mirrored(t), [0, 16]);
    });
}

#[test]
fn restricted_memory_is_resident_on_a_peer_only_while_access_is_enabled() {
    test().zeal_only().devices(2, true).env(RESTRICT, "1").run(|t| {
        let (owner, peer) = (t.devices[0], t.devices[1]);
        let (mut kept, on_peer) = (Vec::new(), || t.control.counter("residency:1"));
        kept.push(t.memory_on::<u8>(owner, 1 << 30));
        assert_eq!(on_peer(), 0);
        check(ur!(urUsmP2PEnablePeerAccessExp(peer, owner)));
        assert_eq!(on_peer(), 1);
        kept.push(t.memory_on(owner, 8 * MIB));
        assert_eq!(on_peer(), 2);
        check(ur!(urUsmP2PEnablePeerAccessExp(peer, owner)));
        assert_eq!(on_peer(), 2);
        assert_eq!(
            t.calls_to("zeContextEvictMemory", || check(ur!(urUsmP2PDisablePeerAccessExp(peer, owner)))),
            2
        );
        kept.push(t.memory_on(owner, 8 * MIB));
        assert_eq!(on_peer(), 2);
    });
}
