//! The device under `ulimit -f`, which also limits files of memory.

use test_support::compile::spirv;

use crate::rig::*;

/// Runs `body` in a process that may make no file longer than `bytes`.
fn with_file_size_limit(bytes: u64, body: impl FnOnce(&Rig)) {
    device().env("ZEAL_CPU_CACHE", test_support::artifacts::empty_scratch("cpu-cache-file-size")).run_bare(
        || {
            // The module has to be on disk before the limit applies.
            spirv(KERNELS);
            let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
            // SAFETY: the limit is a valid structure.
            assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) }, 0);
            body(&Rig::new());
        },
    );
}

#[test]
fn memory_works_under_any_limit_on_the_size_of_files() {
    // Allocations below the limit can still be shared, unless it is very low.
    for (limit, can_share) in [(100 << 30, true), (256 << 20, true), (4096, false)] {
        with_file_size_limit(limit, |rig| {
            let sizes = [4, 100 << 20, 4, 200 << 20, 100 << 20, 4, 1 << 30];
            let ends = sizes.map(|size| {
                let start = rig.try_allocate(size, null()).unwrap();
                (start, Words(start.0.wrapping_byte_add(size - 4)))
            });
            let list = rig.list();
            (1..).zip(ends).for_each(|(n, (_, end))| list.launch(rig.add(end, n), NO_EVENT, &[]).finish());
            assert_eq!(ends.map(|(_, end)| end.get()), [[1], [2], [3], [4], [5], [6], [7]]);
            for (size, (start, end)) in sizes.into_iter().zip(ends).take(6) {
                let mut handle = Default::default();
                assert_eq!(ze!(zeMemGetIpcHandle(rig.context, start.0, &mut handle)) == 0, can_share);
                if can_share {
                    let opened = get!(zeMemOpenIpcHandle(rig.context, rig.device, handle, 0));
                    assert_eq!(Words(opened.wrapping_byte_add(size - 4)).get::<1>(), end.get());
                }
                ok!(zeMemFree(rig.context, start.0));
            }
        });
    }
}
