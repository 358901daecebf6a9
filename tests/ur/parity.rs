//! Every platform and device query, asked of zeal and of Intel's v2 adapter on Intel's driver. The answers
//! may differ only where `docs/differences.md` says why.

use std::collections::{BTreeMap, BTreeSet};

use test_support::*;
use ur_sys::*;

use crate::device::{answer, property, queries, slices, tiles};

const DIFFERENCES: &str = include_str!("../../docs/differences.md");
const BINDINGS: &str = include_str!("../../crates/ur-sys/src/types.rs");
/// Begins each line of a child's output that is an answer.
const MARK: &str = "answer: ";

/// A product for the driver to simulate, and how it lists the two tiles of Max. The first is the mock's Battlemage.
type Product = Option<(&'static str, Option<&'static str>)>;
const PRODUCTS: [Product; 5] = [
    None,
    Some(("dg2", None)),
    Some(("pvc", Some("FLAT"))),
    Some(("pvc", Some("COMPOSITE"))),
    Some(("pvc", Some("COMBINED"))),
];

/// The names of the constants that begin with `UR_{kind}_INFO_`, by value.
fn names(kind: &str) -> BTreeMap<u32, String> {
    let prefix = format!("UR_{kind}_INFO_");
    let constant = |text: &str| {
        let (name, rest) = text.split_once(':').filter(|(name, _)| name.starts_with(&prefix))?;
        Some((rest.split(['=', ';']).nth(1)?.trim().parse().ok()?, name.to_owned()))
    };
    BINDINGS.split("pub const ").filter_map(constant).collect()
}

/// The listed devices, their cards, their tiles and their compute slices.
fn every_device(t: &Platform) -> Vec<ur_device_handle_t> {
    let card = property::<ur_device_handle_t>(t.devices[0], UR_DEVICE_INFO_COMPOSITE_DEVICE);
    let parts = tiles(t.devices[0]);
    let engines = parts.first().map_or(Vec::new(), |&tile| slices(tile));
    [t.devices.clone(), Vec::from_iter((!card.is_null()).then_some(card)), parts, engines].concat()
}

fn print_answers() {
    let t = Platform::load();
    let devices = every_device(&t);
    let handles: Vec<_> =
        devices.iter().map(|device| device.addr()).chain([t.handle.addr(), t.adapter.addr()]).collect();
    // Handles are compared by what they stand for.
    let place = |word: &[u8]| handles.iter().position(|handle| handle.to_ne_bytes() == word);
    let show = |answer: Result<Vec<u8>, ur_result_t>| match answer {
        Ok(bytes) => match bytes.chunks(size_of::<usize>()).map(place).collect::<Option<Vec<_>>>() {
            Some(places) => format!("handles {places:?}"),
            None => format!("\"{}\"", bytes.escape_ascii()),
        },
        Err(code) => format!("error {code}"),
    };
    for (number, name) in names("PLATFORM").range(..UR_PLATFORM_INFO_FORCE_UINT32) {
        // SAFETY: the platform is alive, and the outputs come from the helper.
        let answer = info_bytes(|n, p, r| unsafe { Ur.urPlatformGetInfo(t.handle, *number, n, p, r) });
        println!("{MARK}{name} of the platform = {}", show(answer));
    }
    let names = names("DEVICE");
    for (index, &device) in devices.iter().enumerate() {
        for (number, name) in queries().filter_map(|number| Some((number, names.get(&number)?))) {
            println!("{MARK}{name} of device {index} = {}", show(answer(device, number)));
        }
    }
}

fn answers(adapter: Adapter, product: Product) -> Option<BTreeMap<String, String>> {
    let mut test = test().zeal_only().bed(Bed::Intel).adapter(adapter).may_leak();
    if let Some((family, hierarchy)) = product {
        test = test.simulating(family);
        if let Some(hierarchy) = hierarchy {
            test = test.env("CreateMultipleSubDevices", "2").env("ZE_FLAT_DEVICE_HIERARCHY", hierarchy);
            // System management would ask the mock, which has one tile, and the driver would abort.
            test = test.env("UR_L0_ENABLE_ZESINIT_DEFAULT", "0").env("UR_L0_ENABLE_SYSMAN_ENV_DEFAULT", "0");
        }
    }
    println!("asking {adapter:?} about {product:?}");
    let output = test.run_bare(print_answers)?;
    let lines = output.stdout.lines().filter_map(|line| line.strip_prefix(MARK)?.split_once(" = "));
    Some(lines.map(|(question, answer)| (question.into(), answer.into())).collect())
}

/// The queries in the first column of the tables in `text`.
fn queries_in(text: &str) -> BTreeSet<&str> {
    let cells = text.lines().filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect()
}

#[test]
fn answers_differ_from_intels_only_where_the_manual_says_why() {
    let (always, _) = DIFFERENCES.split_once("Intel's adapter of 2025.3").unwrap();
    let listed = queries_in(if Release::current() == Release::V2026_2 { always } else { DIFFERENCES });
    let (mut seen, mut unexplained, mut compared) = (BTreeSet::new(), BTreeMap::new(), 0);
    for product in PRODUCTS {
        let [Some(ours), Some(theirs)] =
            [Adapter::Zeal, Adapter::IntelV2].map(|adapter| answers(adapter, product))
        else {
            continue;
        };
        assert!(
            ours.len() >= 200 && ours.keys().eq(theirs.keys()),
            "{product:?} gave {} answers with zeal and {} with Intel's",
            ours.len(),
            theirs.len()
        );
        compared += 1;
        for (question, answer) in ours.iter().filter(|(question, answer)| theirs[*question] != **answer) {
            let (name, subject) = question.split_once(' ').unwrap();
            // A query that an older release lacks is refused there.
            let newer = Release::current() < Release::V2026_2 && theirs[question].starts_with("error");
            if let Some(name) = listed.get(name) {
                seen.insert(*name);
            } else if !newer {
                let detail = format!("{subject} {product:?}: zeal {answer}, Intel {}", theirs[question]);
                unexplained.entry(name.to_owned()).or_insert(detail);
            }
        }
    }
    assert!(
        unexplained.is_empty(),
        "{}",
        unexplained.iter().fold(String::new(), |all, (name, detail)| all + name + " " + detail + "\n")
    );
    if compared > 0 && Release::current() == Release::V2026_2 {
        let stale: Vec<_> = listed.difference(&seen).collect();
        assert!(stale.is_empty(), "these no longer differ: {stale:?}");
    }
}
