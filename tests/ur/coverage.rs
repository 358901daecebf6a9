//! Keeps `docs/coverage.md` true to the built library.

use std::collections::BTreeMap;

use ur_layout::{Release as Layout, TABLES};

use crate::abi::{Loader, alone};

const PAGE: &str = include_str!("../../docs/coverage.md");
/// A slot of 2025.3 that no function has, and which therefore shows what the adapter puts in such slots.
const UNUSED: &str = "unused";

/// Each entry point in the table under a heading, with the other cells of its row.
fn listed_under(heading: &str) -> BTreeMap<&'static str, Vec<&'static str>> {
    let section = PAGE.split("\n## ").find(|section| section.starts_with(heading)).expect(heading);
    let entries = |row: &'static str| {
        let cells: Vec<_> = row.split_terminator('|').skip(1).map(str::trim).collect();
        cells[0].split('`').skip(1).step_by(2).map(move |name| (name, cells[1..].to_vec()))
    };
    section.lines().filter(|line| line.starts_with("| `")).flat_map(entries).collect()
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

#[test]
fn every_entry_point_works_unless_the_page_says_why_not() {
    alone().run_bare(|| {
        let mut unsupported = listed_under("What zeal lacks");
        for (name, slots) in slots() {
            let should_work = unsupported.remove(name).is_none_or(|cells| cells[0].is_empty());
            for (layout, works) in slots {
                assert_eq!(works, should_work, "whether {name} works in {}", layout.name());
            }
        }
        assert!(unsupported.is_empty(), "these are no entry points: {:?}", unsupported.keys());
    });
}

#[test]
fn the_totals_are_those_of_the_library_and_the_tables() {
    alone().run_bare(|| {
        let latest = Layout::V2026_2;
        let mut all = slots();
        all.retain(|_, slots| slots.iter().any(|&(layout, _)| layout == latest));
        let only_zeal = listed_under("What only zeal has");
        for name in only_zeal.keys() {
            assert!(all.get(name).is_some_and(|slots| slots.contains(&(latest, true))), "zeal lacks {name}");
        }
        let zeal = all.values().filter(|slots| slots.contains(&(latest, true))).count();
        let only_intel = listed_under("What zeal lacks").values().filter(|cells| cells[1] == "yes").count();
        let totals = format!(
            "{zeal} of the {} entry points of Unified Runtime {}, and Intel's v2 adapter {}.",
            all.len(),
            latest.name(),
            zeal - only_zeal.len() + only_intel
        );
        assert!(PAGE.contains(&totals), "the page should say: {totals}");
    });
}
