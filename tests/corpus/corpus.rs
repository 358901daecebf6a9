//! Gives the parsers the fuzzer's corpus, and every prefix of each input. `tests/ur` replays the calls.

use std::fs;

#[path = "../../fuzz/parsers.rs"]
mod parsers;

#[test]
fn every_parser_takes_its_corpus() {
    for (name, check) in parsers::CHECKS {
        let files =
            fs::read_dir(test_support::toolchain::workspace().join("fuzz/corpus").join(name)).unwrap();
        let inputs: Vec<_> = files.map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
        assert!(!inputs.is_empty(), "{name}");
        inputs.iter().for_each(|input| (0..=input.len()).for_each(|end| check(&input[..end])));
    }
}
