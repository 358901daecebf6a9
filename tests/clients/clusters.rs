//! Several ranks on this machine, under Intel MPI, each on a CPU device of its own.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use test_support::{Output, Release, artifacts, compile, toolchain};

use crate::succeed;

/// The environment that has Intel MPI and oneCCL.
fn prefix() -> PathBuf {
    toolchain::python(&["impi-devel==2021.17.2", "oneccl-devel==2021.17.2", "intel-sycl-rt==2025.3.3"])
        .ancestors()
        .nth(2)
        .unwrap()
        .into()
}

fn build(release: Release, source: &str, libraries: &[&str]) -> PathBuf {
    let [include, lib] = ["include", "lib"].map(|folder| prefix().join(folder).to_str().unwrap().to_owned());
    // The environment has a SYCL runtime too, whose headers and library must not be taken.
    let run_path = format!("-Wl,--enable-new-dtags,-rpath,{lib}");
    let libraries: Vec<_> = libraries.iter().map(|library| format!("{lib}/{library}")).collect();
    let flags = ["-O1", "-Wall", "-Werror", "-idirafter", &include, &run_path];
    let flags: Vec<_> = flags.into_iter().chain(libraries.iter().map(String::as_str)).collect();
    compile::sycl_program(release, &[source], &flags)
}

/// `mpiexec -n RANKS`, which starts them on this machine and has them talk through shared memory alone.
fn mpiexec(release: Release, ranks: u64, folder: &Path) -> Command {
    let mut command = toolchain::command(release, prefix().join("bin/mpiexec.hydra"));
    command.args(["-launcher", "fork", "-hosts", "localhost", "-n", &ranks.to_string()]).current_dir(folder);
    command.envs([("I_MPI_FABRICS", "shm"), ("I_MPI_PIN", "0"), ("I_MPI_WAIT_MODE", "1")]);
    let folders = [toolchain::loader(None), toolchain::runtime(release).join("lib"), prefix().join("lib")];
    command.env("LD_LIBRARY_PATH", std::env::join_paths(folders).unwrap());
    command.env("ZEAL_CPU_CACHE", artifacts::scratch("clients"));
    command
}

fn zeal_run<'a>(launcher: &'a mut Command, options: &[&str], program: &Path) -> &'a mut Command {
    launcher.arg(artifacts::cli()).args(["run", "--device", "cpu"]).args(options).arg("--").arg(program)
}

#[track_caller]
fn assert_each_is_right(output: &Output, ranks: u64) {
    assert!((0..ranks).all(|rank| output.stdout.contains(&format!("rank {rank}: right"))), "{output}");
    assert!(!output.stderr.contains("nothing ran on zeal"), "{output}");
}

fn ranks_with_kernels(timeline: &Path) -> BTreeSet<u64> {
    let events: Vec<Value> = serde_json::from_slice(&fs::read(timeline).unwrap()).unwrap();
    events
        .iter()
        .filter(|event| event["cat"] == "device")
        .map(|event| event["rank"].as_u64().unwrap())
        .collect()
}

fn halo() -> PathBuf {
    build(Release::V2026_2, "tests/clients/halo.cpp", &["libmpi.so.12"])
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn a_halo_exchange_through_ipc_handles_is_right_under_replay_and_each_rank_has_its_statistics() {
    for ranks in [2, 4] {
        let folder = artifacts::empty_scratch("clients-halo");
        let mut launcher = mpiexec(Release::V2026_2, ranks, &folder);
        // The share must not depend on how busy the machine is.
        launcher.envs([("ZEAL_STATS_JSON", "stats.{rank}.json"), ("ZEAL_HOLD_US", "1000000")]);
        let output = succeed(zeal_run(&mut launcher, &["--stats"], &halo()));
        assert_each_is_right(&output, ranks);
        for rank in 0..ranks {
            let stats: Value =
                fs::read_to_string(folder.join(format!("stats.{rank}.json"))).unwrap().parse().unwrap();
            let [replayed, all] = ["launches_replayed", "launches"].map(|name| stats[name].as_u64().unwrap());
            assert!(stats["rank"] == rank && 2 * replayed > all, "{output}");
            assert!(output.stderr.contains(&format!(" (rank {rank})\n")), "{output}");
        }
    }
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn every_ranks_timeline_survives_though_they_start_apart() {
    let folder = artifacts::empty_scratch("clients-timelines");
    for (ranks, file) in [(4, "t.json"), (2, "t.json"), (4, "t.{rank}.json")] {
        let mut launcher = mpiexec(Release::V2026_2, ranks, &folder);
        launcher.args(["sh", "-c", r#"sleep $((PMI_RANK % 2 * 2)); exec "$@""#, "sh"]);
        assert_each_is_right(&succeed(zeal_run(&mut launcher, &["--trace", file], &halo())), ranks);
        if file == "t.json" {
            assert_eq!(ranks_with_kernels(&folder.join(file)), (0..ranks).collect());
        }
    }
    for rank in 0..4 {
        assert_eq!(ranks_with_kernels(&folder.join(format!("t.{rank}.json"))), [rank].into());
    }
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn oneccls_allreduce_of_two_ranks_is_right() {
    let program = build(Release::V2025_3, "tests/clients/allreduce.cpp", &["libccl.so.1", "libmpi.so.12"]);
    let mut launcher = mpiexec(Release::V2025_3, 2, &artifacts::empty_scratch("clients-oneccl"));
    launcher.env("CCL_ROOT", prefix()).envs([
        ("CCL_KVS_MODE", "mpi"),
        // It asks for `libze_loader.so`, which only a development package has.
        ("CCL_ZE_LIBRARY_PATH", "libze_loader.so.1"),
        // It destroys its own lists after the context, under Intel's adapter too.
        ("ZEAL_CPU_ALLOW", "destroyed-too-early"),
    ]);
    zeal_run(&mut launcher, &[], &program);
    // Its default is SYCL kernels, which run on zeal. Otherwise it calls Level Zero itself.
    for sycl_kernels in ["1", "0"] {
        assert_each_is_right(&succeed(launcher.env("CCL_ENABLE_SYCL_KERNELS", sycl_kernels)), 2);
    }
}
