//! The fuzzer's corpus of call sequences, and random ones.

use std::fs;

use test_support::*;

use super::{assert_nothing_left, native_objects, random_bytes, script};

/// Runs scripts in a context of their own, which must then leave nothing behind.
fn run_all(t: &Fixture, scripts: impl Iterator<Item = Vec<u8>>) {
    let before = (t.setup.bed == Bed::Cpu).then(|| native_objects(t));
    let context = Context::new(&t.devices);
    scripts.for_each(|bytes| script::run(t, &context, &[], &bytes));
    drop(context);
    before.into_iter().for_each(|before| assert_nothing_left(t, before));
}

#[test]
fn the_fuzzers_corpus_gives_the_right_data() {
    test().zeal_only().shuffled(21).run(|t| {
        let files = fs::read_dir(toolchain::workspace().join("fuzz/corpus/calls")).unwrap();
        let mut files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
        files.sort();
        assert!(!files.is_empty());
        run_all(t, files.iter().map(|file| fs::read(file).unwrap()));
    });
}

fn random_scripts(t: &Fixture) {
    run_all(t, (0..rounds(40)).map(|number| random_bytes(t, number, 1000)));
}

#[test]
fn random_sequences_give_the_right_data() {
    test().zeal_only().shuffled(22).run(random_scripts);
}

#[test]
fn they_do_so_on_two_devices_without_peer_access() {
    test().zeal_only().devices(2, false).shuffled(23).run(random_scripts);
}
