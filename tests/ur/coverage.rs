//! Keeps `docs/coverage.md` true to the built library.

use std::collections::BTreeMap;

use ur_layout::{Release as Layout, TABLES};

use crate::abi::{Loader, alone};

const PAGE: &str = include_str!("../../docs/coverage.md");
/// A slot of 2025.3 that no function has, and which therefore shows what the adapter puts in such slots.
const UNUSED: &str = "unused";

/// The page's rows that have this many cells after the entry point's name.
fn rows<const CELLS: usize>() -> BTreeMap<&'static str, [&'static str; CELLS]> {
    let row = |line: &'static str| {
        let (name, rest) = line.strip_prefix("| `")?.split_once("` |")?;
        let cells: Vec<_> = rest.split_terminator('|').map(str::trim).collect();
        Some((name, cells.try_into().ok()?))
    };
    PAGE.lines().filter_map(row).collect()
}

/// For each entry point, the layouts that have it and whether the adapter implements it there.
fn slots() -> BTreeMap<&'static str, Vec<(Layout, bool)>> {
    let mut loader = Loader::new();
    let mut functions = BTreeMap::<_, Vec<_>>::new();
    for layout in Layout::ALL {
        loader.load(layout);
        for (name, &function) in TABLES.iter().flat_map(|table| table.slots(layout)).zip(&loader.table) {
            functions.entry(name).or_default().push((layout, function));
        }
    }
    let (_, unsupported) = functions.remove(UNUSED).unwrap()[0];
    let judge = |(layout, function)| (layout, function != unsupported);
    functions.into_iter().map(|(name, slots)| (name, slots.into_iter().map(judge).collect())).collect()
}

fn releases(slots: &[(Layout, bool)]) -> String {
    match slots {
        _ if slots.len() == Layout::ALL.len() => "all".to_owned(),
        [(first, _), .., (last, _)] => format!("{} to {}", first.name(), last.name()),
        _ => slots[0].0.name().to_owned(),
    }
}

#[test]
fn the_page_says_of_every_entry_point_what_the_library_does() {
    alone().run_bare(|| {
        let mut listed = rows();
        for (name, slots) in slots() {
            let [span, state, _intel] = listed.remove(name).unwrap_or_else(|| panic!("{name} has no row"));
            assert_eq!(span, releases(&slots), "{name}");
            for (layout, works) in slots {
                assert_eq!(state, if works { "works" } else { "unsupported" }, "{name} in {}", layout.name());
            }
        }
        assert!(listed.is_empty(), "these are no entry points: {:?}", listed.keys());
    });
}

#[test]
fn exactly_the_unsupported_entry_points_have_a_reason() {
    let unsupported = rows().into_iter().filter(|(_, [_, state, _])| *state == "unsupported");
    let explained = rows().into_iter().filter(|(_, [reason])| !reason.is_empty());
    assert_eq!(
        explained.map(|(name, _)| name).collect::<Vec<_>>(),
        unsupported.map(|(name, _)| name).collect::<Vec<_>>()
    );
}

#[test]
fn the_totals_are_those_of_the_tables() {
    let latest = Layout::V2026_2.name();
    let rows: Vec<_> =
        rows::<3>().into_values().filter(|[span, ..]| *span == "all" || span.ends_with(latest)).collect();
    let [zeal, intel] =
        [1, 2].map(|column| rows.iter().filter(|row| row[column].starts_with("works")).count());
    let all = rows.len();
    let totals = format!(
        "{zeal} of the {all} entry points of Unified Runtime {latest}, and Intel's v2 adapter {intel}."
    );
    assert!(PAGE.contains(&totals), "the page should say: {totals}");
}
