//! When shared memory migrates, and on which thread.

use crate::rig::*;

const SHARED: u32 = ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED;
const NOT_SHARED: u32 = ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST | ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE;

fn migrations<T>(act: impl FnOnce() -> T) -> u64 {
    let before = Control.counter("migrations");
    act();
    Control.counter("migrations") - before
}

/// Fills a word from a thread with this name.
fn store_on(thread: &str, list: List, to: Words) {
    let (list, to) = (list.0 as usize, to.0 as usize);
    let store = move || _ = List(list as _).store(Words(to as _), 1, NO_EVENT);
    std::thread::Builder::new().name(thread.into()).spawn(store).unwrap().join().unwrap();
}

#[test]
fn arguments_operands_and_resident_allocations_migrate_on_discrete_gpus_only() {
    use Profile::*;
    for (profile, each) in [(Battlemage, 1), (Max, 1), (Arc, 1), (Integrated, 0), (Cpu, 0)] {
        device().profile(profile).check(|rig| {
            let (list, own, [first, second]) =
                (rig.list(), rig.words([0]), [(); 2].map(|()| rig.shared_word()));
            assert_eq!(migrations(|| list.launch(rig.add(own, 1).indirect(NOT_SHARED), NO_EVENT, &[])), 0);
            assert_eq!(migrations(|| list.launch(rig.add(first, 1), NO_EVENT, &[])), each);
            assert_eq!(migrations(|| list.copy(second, first, &[])), 2 * each);
            ok!(zeContextMakeMemoryResident(rig.context, rig.device, second.0, 4));
            assert_eq!(migrations(|| list.store(own, 0, NO_EVENT)), each);
        });
    }
}

#[test]
fn an_immediate_list_keeps_its_kernels_flags_and_a_regular_list_has_only_its_own() {
    device().check(|rig| {
        let (list, own, [first, _]) = (rig.list(), rig.words([0]), [(); 2].map(|()| rig.shared_word()));
        assert_eq!(migrations(|| list.launch(rig.add(own, 1).indirect(SHARED), NO_EVENT, &[])), 2);
        assert_eq!(migrations(|| list.store(own, 0, NO_EVENT).barrier(rig.flag(), &[])), 4);
        assert_eq!(migrations(|| list.barrier(rig.counter(), &[]).call(|| ())), 0);

        let (late, plain, flagged) = (rig.add(own, 1).indirect(NOT_SHARED), rig.regular(), rig.regular());
        assert_eq!(migrations(|| plain.launch(late, NO_EVENT, &[]).close()), 0);
        assert_eq!(migrations(|| flagged.launch(late.indirect(SHARED), NO_EVENT, &[]).close()), 0);
        assert_eq!(migrations(|| list.run(plain, NO_EVENT).finish()), 0);
        let fresh = rig.list();
        assert_eq!(migrations(|| fresh.run(flagged, NO_EVENT).store(own, 0, NO_EVENT).finish()), 2);

        ok!(zeMemFree(rig.context, first.0));
        assert_eq!(migrations(|| list.store(own, 0, NO_EVENT)), 1);
    });
}

#[test]
fn a_thread_of_the_adapters_may_submit_only_what_migrates_nothing() {
    device().check(|rig| {
        let (list, own, shared) = (rig.list(), rig.words([0]), rig.shared_word());
        store_on("zeal-alarm", list, own);
        list.launch(rig.add(own, 1).indirect(SHARED), NO_EVENT, &[]);
        store_on("program", list, own);
        breaks("migration-thread", || store_on("zeal-alarm", list, own));
        ok!(zeMemFree(rig.context, shared.0));
        store_on("zeal-alarm", list, own);
    });
}

#[test]
fn a_rule_that_is_allowed_is_not_reported() {
    device().env("ZEAL_CPU_ALLOW", "list-closed, Migration-Thread").check(|rig| {
        assert_eq!(migrations(|| store_on("zeal-alarm", rig.list(), rig.shared_word())), 1);
        assert_eq!(Control.counter("violations"), 0);
    });
}
