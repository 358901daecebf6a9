//! `zeal run --trace`: the file, and the subscriber's part of it.

use serde_json::{Value, json};

use crate::*;

fn record(release: Release, file: &Path, case: &str) -> Vec<Value> {
    zeal_run(release, &["--trace", file.to_str().unwrap()], program::cases(release)).arg(case).succeed();
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

#[test]
fn each_accessor_has_its_target_mode_line_and_buffer() {
    let marked = (1..).zip(include_str!("../sycl/accessors.hpp").lines());
    let expected: Vec<_> = marked
        .filter_map(|(number, line)| {
            let (target, mode) = line.split_once("// traced: ")?.1.split_once(' ')?;
            Some(json!([target, mode, number, (target != "local").then_some(1)]))
        })
        .collect();

    // The second run also shows that it replaces the first.
    let file = empty_folder("accessors").join("a \"timeline\".json");
    for release in [Release::V2025_3, Release::V2026_2] {
        let events = record(release, &file, "accessors");
        let details = |category| {
            events.iter().filter(move |event| event["cat"] == category).map(|event| &event["args"])
        };
        let ours = |args: &&Value| args["file"].as_str().is_some_and(|file| file.ends_with("accessors.hpp"));
        let accessors = details("accessor").filter(ours);
        let found: Vec<_> = accessors
            .map(|args| json!([args["target"], args["mode"], args["line"], args["buffer"]]))
            .collect();
        assert_eq!(found, expected, "{release:?}");

        let life = events.iter().filter(|event| event["name"] == "buffer");
        assert_eq!(life.map(|event| &event["ph"]).collect::<Vec<_>>(), ["b", "e"]);
        assert_eq!(details("buffer").find(ours).unwrap()["range"], json!([1024]));
        assert_eq!(details("accessor").rfind(ours).unwrap()["function"], "accessors");

        // The memory that the adapter made and filled is one of the buffer's allocations.
        let made = events.iter().find(|event| event["name"] == "urMemBufferCreate").unwrap();
        let memory = &made["args"]["memory"];
        assert!(memory.is_string());
        for category in ["buffer", "device"] {
            assert!(details(category).any(|args| args["memory"] == *memory), "{release:?}: {category}");
        }
        let last = details("accessor").next_back().unwrap();
        assert!(last["allocations"].as_array().unwrap().contains(memory), "{last}");
    }
}

#[test]
fn two_queues_have_lanes_arrows_and_marks() {
    let file = empty_folder("lanes").join("timeline.json");
    for release in [Release::V2025_3, Release::V2026_2] {
        let events = record(release, &file, "event_handoff");
        let of = |category| events.iter().filter(move |event| event["cat"] == category);
        let commands: Vec<_> = of("device").collect();
        let find =
            |words| commands.iter().find(|span| span["name"].as_str().unwrap().contains(words)).unwrap();
        let [first, copy, last] = ["append_digit_slowly(", "copy", "append_digit("].map(find);
        assert!(first["tid"] == last["tid"] && first["tid"] != copy["tid"], "{commands:?}");

        let ends = of("dependency").filter(|end| end["name"] == "wait" && end["ph"] == "f");
        let ends: Vec<_> = ends.map(|end| &end["tid"]).collect();
        assert!(ends.contains(&&copy["tid"]) && ends.contains(&&last["tid"]), "{release:?}");
        assert!(
            of("elision").any(|mark| mark["name"] == "barrier elided" && mark["args"]["reason"].is_string())
        );
        assert!(of("host").any(|call| call["name"] == "urEnqueueUSMMemcpy"));
    }
}

#[test]
fn a_file_that_is_no_timeline_is_not_overwritten() {
    let folder = empty_folder("not-a-timeline");
    fs::write(folder.join("app.cpp"), "int main() {}\n").unwrap();
    for file in ["app.cpp", "no/such/folder.json", "."] {
        zeal_run(WITH_TOOLS, &["--trace", file], "true")
            .current_dir(&folder)
            .fail(125, &["timeline", file, "--trace"]);
    }
    assert_eq!(fs::read_to_string(folder.join("app.cpp")).unwrap(), "int main() {}\n");
}
