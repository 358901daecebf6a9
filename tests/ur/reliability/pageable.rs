//! Copies of the program's own memory, which Intel's driver stages if their wait list is empty.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use test_support::*;

use crate::commands::*;

const WORDS: usize = 1 << 18;

fn staging() -> Test {
    test().zeal_only().profile(Profile::Battlemage).since(Release::V2026_0)
}

/// 1 MiB of pageable memory, whose first word other threads may touch.
struct Pageable(Vec<AtomicU32>);

impl Pageable {
    fn new() -> Self {
        Self((0..WORDS).map(|_| AtomicU32::new(0)).collect())
    }

    fn raw(&self) -> *mut c_void {
        self.0.as_ptr().cast_mut().cast()
    }

    fn upload(&self, to: &Usm<u32>) -> Memcpy {
        Memcpy { to: to.raw(), from: self.raw(), size: to.size() }
    }

    fn download(&self, from: &Usm<u32>) -> Memcpy {
        Memcpy { to: self.raw(), from: from.raw(), size: from.size() }
    }
}

#[test]
fn an_upload_follows_the_host_task_or_replay_that_writes_its_source() {
    staging().run(|t| {
        let sevens = t.host(&vec![7; WORDS]);
        for (flags, names_the_writer) in
            QUEUE_KINDS.map(|flags| (flags, true)).into_iter().chain([(IN_ORDER, false)])
        {
            for by_task in [true, false] {
                let (queue, source, target) = (t.queue(flags), Pageable::new(), t.host(&vec![0; WORDS]));
                let task = HostTask(Box::new(|| source.0[0].store(7, SeqCst)));
                let graph = t.command_buffer(true, false);
                graph.record(&source.download(&sevens), &[]);
                graph.finalize();
                let held = t.hold();
                let written = queue.event(if by_task { &task as &dyn Command } else { &graph }, &[]);
                queue.after(&source.upload(&target), &[&written][..usize::from(names_the_writer)]);
                drop(held);
                queue.finish();
                assert_eq!(target.get(0), 7, "flags {flags}, by a task: {by_task}");
            }
        }
    });
}

/// Reading the source too early would end the process, which shows on a driver where no copy executes.
#[test]
fn an_upload_does_not_touch_its_source_while_a_host_task_is_pending() {
    test().zeal_only().since(Release::V2026_0).run(|t| {
        for (flags, names_the_writer) in [(OUT_OF_ORDER, true), (IN_ORDER, true), (IN_ORDER, false)] {
            let (queue, target, size) = (t.queue(flags), t.host(&vec![0u32; WORDS]), 4 * WORDS);
            let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            // SAFETY: a new mapping has no requirements.
            let source = unsafe { libc::mmap(std::ptr::null_mut(), size, libc::PROT_READ, kind, -1, 0) };
            let (task, held) = (HostTask(Box::new(|| ())), t.hold());
            let written = queue.event(&task, &[]);
            // SAFETY: the mapping is this test's own, and no reference points into it.
            let protect = |access| assert_eq!(unsafe { libc::mprotect(source, size, access) }, 0);
            protect(libc::PROT_NONE);
            queue.after(
                &Memcpy { to: target.raw(), from: source, size },
                &[&written][..usize::from(names_the_writer)],
            );
            protect(libc::PROT_READ);
            drop(held);
            queue.finish();
        }
    });
}

#[test]
fn an_upload_follows_a_writer_on_another_queue_that_it_was_handed_from() {
    staging().run(|t| {
        let ([first, second], source, target) =
            ([(); 2].map(|()| t.queue(IN_ORDER)), Pageable::new(), t.host(&[0]));
        let (task, launch, held) = (HostTask(Box::new(|| source.0[0].store(7, SeqCst))), t.empty(), t.hold());
        second.after(&Barrier, &[&first.event(&task, &[])]);
        second.submit(&launch);
        second.submit(&source.upload(&target));
        drop(held);
        second.finish();
        assert_eq!(target.get(0), 7);
    });
}

#[test]
fn an_upload_with_no_wait_and_no_writer_is_still_staged() {
    for mode in ["direct", "auto"] {
        staging().env("ZEAL_SUBMIT", mode).run(|t| {
            let (queue, source, target) = (t.queue(IN_ORDER), Pageable::new(), t.host(&[1]));
            let (launch, held) = (t.empty(), t.hold());
            queue.submit(&launch);
            assert_eq!(t.count("staged_copies", || queue.submit(&source.upload(&target))), 1);
            drop(held);
            queue.finish();
        });
    }
}

/// Nor does it keep another thread from launching, as a staged download does on Intel's driver.
#[test]
fn a_download_that_has_a_dependency_returns_at_once() {
    test().zeal_only().run(|t| {
        let (other, data, launch) = (t.queue(IN_ORDER), t.device_memory::<u32>(WORDS), t.empty());
        for flags in QUEUE_KINDS {
            for dependency in ["pending", "complete", "barrier"] {
                let (queue, target) = (t.queue(flags), Pageable::new());
                let complete = queue.event(&launch, &[]);
                complete.wait();
                let held = t.hold();
                let pending = [(); 2].map(|()| queue.event(&launch, &[]));
                let wait = match dependency {
                    "pending" => pending[1].clone(),
                    "complete" => complete,
                    _ => queue.event(&Barrier, &[]),
                };
                thread::scope(|scope| {
                    let calls = scope.spawn(|| {
                        queue.after(&target.download(&data), &[&wait]);
                        other.submit(&launch);
                    });
                    let returned = eventually(|| calls.is_finished());
                    drop(held);
                    assert!(returned, "flags {flags}, {dependency}");
                });
                queue.finish();
            }
        }
        other.finish();
    });
}

#[test]
fn a_thread_that_is_blocked_in_a_download_holds_up_no_other_queues_host_task() {
    staging().run(|t| {
        let ([first, second], data, target) =
            ([(); 2].map(|()| t.queue(IN_ORDER)), t.host(&[1]), Pageable::new());
        let (task, launch, held) = (HostTask(Box::new(|| ())), t.empty(), t.hold());
        first.submit(&launch);
        thread::scope(|scope| {
            scope.spawn(|| first.submit(&target.download(&data)));
            assert!(eventually(|| t.control.calls(Some("zeCommandListAppendMemoryCopy")) == 1));
            second.submit(&task);
            drop(held);
        });
        second.finish();
    });
}
