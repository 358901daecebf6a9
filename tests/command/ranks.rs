//! The files of a parallel job, from an installed wheel. `make test-clients` has the tests under a real MPI.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::*;

const RELEASE: Release = Release::V2026_2;

/// Runs one rank to its end, as a launcher whose other ranks start much later would.
fn run_rank(folder: &Path, file: &str, rank: u32, count: u32) -> Output {
    let mut command = installed_run(RELEASE, &["--stats", "--trace", file], program::cases(RELEASE));
    command.env("PMI_RANK", rank.to_string()).env("PMI_SIZE", count.to_string());
    command.env("ZEAL_STATS_JSON", "stats.{rank}.json").arg("smoke").current_dir(folder).succeed()
}

/// The processes that have work of the device in a timeline, by their rank.
fn processes(file: &Path) -> BTreeMap<Option<u64>, Vec<u64>> {
    let events: Vec<Value> = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for event in events.iter().filter(|event| event["cat"] == "device") {
        let (processes, process) =
            (found.entry(event["rank"].as_u64()).or_default(), event["pid"].as_u64().unwrap());
        if !processes.contains(&process) {
            processes.push(process);
        }
    }
    found
}

#[test]
fn ranks_that_start_apart_keep_each_others_timelines_and_replace_an_earlier_jobs() {
    let folder = empty_folder("shared-timeline");
    let file = folder.join("t.json");
    installed_run(RELEASE, &["--trace", "t.json"], program::cases(RELEASE))
        .arg("smoke")
        .current_dir(&folder)
        .succeed();
    run_rank(&folder, "t.json", 2, 3);
    run_rank(&folder, "t.json", 0, 3);
    let earlier = processes(&file);
    assert_eq!(Vec::from_iter(earlier.keys().copied()), [Some(0), Some(2)]);

    assert_has(&run_rank(&folder, "t.json", 1, 2).stderr, &[" (rank 1)\n"]);
    run_rank(&folder, "t.json", 0, 2);
    let later = processes(&file);
    assert_eq!(
        Vec::from_iter(later.iter().map(|(rank, all)| (*rank, all.len()))),
        [(Some(0), 1), (Some(1), 1)]
    );
    assert_ne!(later[&Some(0)], earlier[&Some(0)]);
    assert_has(&fs::read_to_string(file).unwrap(), &[" (rank 0)\"", " (rank 1)\""]);
}

#[test]
fn a_placeholder_gives_each_rank_its_own_files_whichever_side_of_the_launcher_the_command_is() {
    let folder = empty_folder("placeholder");
    run_rank(&folder, "t.{rank}.json", 1, 2);
    let stats: Value = fs::read_to_string(folder.join("stats.1.json")).unwrap().parse().unwrap();
    assert_eq!(stats["rank"], 1);

    fs::write(folder.join("t.notes.json"), "kept").unwrap();
    let launcher = r#"for rank in 0 1; do PMI_RANK=$rank PMI_SIZE=2 "$0" smoke; done"#;
    let mut command = installed_run(RELEASE, &["--trace", "t.{rank}.json"], "sh");
    command.args(["-c", launcher]).arg(program::cases(RELEASE)).current_dir(&folder).succeed();
    for rank in 0..2 {
        let found = processes(&folder.join(format!("t.{rank}.json")));
        assert!(found.len() == 1 && found[&Some(rank)].len() == 1, "{found:?}");
    }
    assert_eq!(fs::read_to_string(folder.join("t.notes.json")).unwrap(), "kept");
}
