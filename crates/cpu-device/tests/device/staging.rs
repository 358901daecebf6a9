//! Copies of pageable memory, which Intel's driver stages when the wait list is empty.

use crate::rig::*;

/// Appends an upload of a word that changes from 1 to 2 before the device runs, and gives what arrives.
fn uploaded(rig: &Rig, from: Words, append: impl FnOnce(List, Words)) -> u32 {
    let (list, to, held) = (rig.list(), rig.words([0]), Control.hold());
    from.set([1]);
    append(list, to);
    from.set([2]);
    drop(held);
    list.finish();
    to.get::<1>()[0]
}

#[test]
fn an_upload_with_no_wait_list_reads_its_source_during_the_append() {
    for (profile, expected) in
        [(Profile::Battlemage, 1), (Profile::Integrated, 1), (Profile::Max, 2), (Profile::Arc, 2)]
    {
        device().profile(profile).check(|rig| {
            let from = Words::pageable(0);
            assert_eq!(uploaded(rig, from, |list, to| _ = list.copy(to, from, &[])), expected);
        });
    }
}

#[test]
fn any_wait_list_a_regular_list_or_known_memory_turns_staging_off() {
    device().check(|rig| {
        let (from, complete, own) = (Words::pageable(0), rig.flag(), rig.counter());
        ok!(zeEventHostSignal(complete));
        assert_eq!(uploaded(rig, from, |list, to| _ = list.copy(to, from, &[complete])), 2);
        assert_eq!(uploaded(rig, from, |list, to| _ = list.barrier(own, &[]).copy(to, from, &[own])), 2);
        let recorded = |list: List, to| _ = list.run(rig.regular().copy(to, from, &[]).close(), NO_EVENT);
        assert_eq!(uploaded(rig, from, recorded), 2);
        let pinned = rig.host_words([0]);
        assert_eq!(uploaded(rig, pinned, |list, to| _ = list.copy(to, pinned, &[])), 2);
        assert_eq!(Control.counter("staged_copies"), 0);
    });
}

#[test]
fn a_pointer_is_staged_once_until_a_list_is_synchronized() {
    device().check(|rig| {
        let from = Words::pageable(0);
        assert_eq!(uploaded(rig, from, |list, to| _ = list.copy(to, from, &[]).copy(to, from, &[])), 2);
        assert_eq!(uploaded(rig, from, |list, to| _ = list.copy(to, from, &[])), 1);
    });
}

#[test]
fn a_download_with_no_wait_list_blocks_until_the_list_has_run() {
    device().check(|rig| {
        let (list, from, event) = (rig.list(), rig.words([0]), rig.counter());
        let ([early, late], held) = ([0, 0].map(Words::pageable), Control.hold());
        list.store(from, 7, event).copy(early, from, &[event]);
        assert_eq!(early.get(), [0]);
        let release = std::thread::spawn(|| {
            eventually(|| Control.counter("pending") == 3);
            drop(held);
        });
        list.copy(late, from, &[]);
        assert_eq!([early.get(), late.get()], [[7]; 2]);
        release.join().unwrap();
    });
}
