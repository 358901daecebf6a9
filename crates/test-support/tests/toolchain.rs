//! `scripts/toolchain`, with a stand-in for the installer and a cache of its own.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use test_support::{Output, artifacts, execute, toolchain};

struct Cache(PathBuf);

impl Cache {
    fn new(name: &str) -> Self {
        Self(artifacts::empty_scratch(&format!("toolchain/{name} cache")))
    }

    fn fetch(&self, broken: bool) -> Output {
        let path = format!("{}/tests/installer:{}", env!("CARGO_MANIFEST_DIR"), env::var("PATH").unwrap());
        let mut script = Command::new(toolchain::workspace().join("scripts/toolchain"));
        script.args(["loader", "1.2.3"]).env("ZEAL_CACHE", &self.0).env("PATH", path);
        execute(script.env("BREAK", if broken { "1" } else { "" }), Duration::from_secs(60))
    }

    fn assert_provides_the_loader(&self) {
        let output = self.fetch(false);
        output.assert_success();
        assert!(PathBuf::from(output.stdout.trim_end()).join("done").exists(), "{output}");
    }

    fn runs(&self) -> usize {
        fs::read_to_string(self.0.join("runs")).unwrap().lines().count()
    }
}

#[test]
fn concurrent_runs_fetch_once_and_all_wait_for_the_end() {
    let cache = Cache::new("concurrent");
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| cache.assert_provides_the_loader())));
    cache.assert_provides_the_loader();
    assert_eq!(cache.runs(), 1);
}

#[test]
fn a_broken_fetch_gives_no_path_and_is_started_afresh() {
    let cache = Cache::new("broken");
    let output = cache.fetch(true);
    assert!(!output.status.success() && output.stdout.is_empty(), "{output}");
    cache.assert_provides_the_loader();
    assert!(!cache.0.join("loader-1.2.3/debris").exists());
    assert_eq!(cache.runs(), 2);
}
