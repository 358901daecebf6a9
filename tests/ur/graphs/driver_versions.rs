//! Releases of Intel's driver that offer a call and get it wrong. Intel's own driver is made to report their builds.

use super::*;

const PATCH: &str = "zeCommandListUpdateMutableCommandsExp";

/// How often `body` calls `function` successfully on a driver that reports `build`.
fn calls_on_build(build: u32, function: &str, body: impl FnOnce(&Fixture)) -> Option<usize> {
    let version = (1 << 24 | 3 << 16 | build).to_string();
    let test = zeal().bed(Bed::Intel).env("NEOReadDebugKeys", "1").env("OverrideDriverVersion", version);
    let output = test.env("UR_L0_DEBUG", "1").output(body)?;
    let lines = output.stderr.lines().chain(output.stdout.lines());
    Some(lines.filter(|line| line.contains(&format!("{function}(")) && line.contains("SUCCESS")).count())
}

#[test]
fn no_list_is_appended_before_release_25_18() {
    for (build, appends) in [(33577, 0), (33578, 1)] {
        let calls = calls_on_build(build, APPEND_LISTS, |t| {
            let (queue, data) = (t.queue(IN_ORDER), t.device_memory(4));
            let graph = chain(t, true, &[&t.set(&data, 1), &t.add(&data, 2)]);
            assert_eq!(t.count("kernels", || run(&queue, &graph)), 2);
        });
        assert!(calls.is_none_or(|calls| calls == appends), "{calls:?} on build {build}");
    }
}

fn change_the_group_count(t: &Fixture, launch: Launch) {
    let queue = t.queue(IN_ORDER);
    let (graph, handle) = updatable(t, &launch.global(&[2]).local(&[1]));
    update(&graph, Change { handle, global: vec![4], local: vec![1], ..Change::default() });
    assert_eq!(t.count("kernels", || run(&queue, &graph)), 1);
}

#[test]
fn a_range_is_not_patched_before_release_25_44() {
    for (build, patches) in [(36014, 0), (36015, 1)] {
        let calls = calls_on_build(build, PATCH, |t| {
            let data = t.device_memory(4);
            change_the_group_count(t, t.set(&data, 1));
        });
        assert!(calls.is_none_or(|calls| calls == patches), "{calls:?} on build {build}");
    }
}

#[test]
fn the_group_count_of_a_kernel_with_local_memory_is_not_patched_after_release_26_27() {
    const SOURCE: &str = "kernel void plain(global uint *to) { *to = 7; }
    kernel void declared(global uint *to) { volatile local uint room[64]; room[*to] = 7; *to = room[1]; }
    kernel void given(global uint *to, local uint *room) { *room = 7; *to = room[1]; }";
    for (build, name, patches) in
        [(39122, "given", 1), (39123, "plain", 1), (39123, "declared", 0), (39123, "given", 0)]
    {
        let calls = calls_on_build(build, PATCH, |t| {
            let data = t.device_memory::<u32>(4);
            let arguments = [(&data).into()].into_iter().chain((name == "given").then_some(Arg::Local(8)));
            change_the_group_count(t, t.program(SOURCE).kernel(name).launch(1, arguments));
        });
        assert!(calls.is_none_or(|calls| calls == patches), "{calls:?} for {name} on build {build}");
    }
}
