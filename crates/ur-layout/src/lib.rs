//! The four layouts of the dispatch table, all of which call themselves version 0.12.

mod slots;

use std::ops::RangeInclusive;
use std::str::FromStr;

/// A device query of zeal's own, far above UR's, for `zeal info`. The answer is text with a line for each
/// fast path: its name and, if it is off, a tab and the reason.
pub const ZEAL_DEVICE_INFO_FAST_PATHS: u32 = u32::from_be_bytes(*b"zeal");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Release {
    V2025_3,
    /// Also 2026.1.0.
    V2026_0,
    /// From 2026.1.1.
    V2026_1,
    V2026_2,
}

use Release::*;

pub struct Table {
    pub getter: &'static str,
    slots: &'static [(&'static str, RangeInclusive<Release>)],
}

macro_rules! tables {
    (@releases) => { Release::EVERY };
    (@releases $range:expr) => { $range };
    ($($getter:ident { $($slot:ident $([$range:expr])?)* })*) => {
        pub const TABLES: &[Table] = &[$(Table {
            getter: stringify!($getter),
            slots: &[$((stringify!($slot), tables!(@releases $($range)?)),)*],
        },)*];
    };
}

with_slots!(tables);

impl Table {
    /// The names of the table's functions, in order. None if `release` lacks the table.
    pub fn slots(&self, release: Release) -> impl Iterator<Item = &'static str> {
        self.slots.iter().filter(move |(_, releases)| releases.contains(&release)).map(|(name, _)| *name)
    }
}

/// Room for any release's slots.
pub const MAX_SLOTS: usize = {
    let (mut sum, mut index) = (0, 0);
    while index < TABLES.len() {
        sum += TABLES[index].slots.len();
        index += 1;
    }
    sum
};

impl Release {
    pub const ALL: [Self; 4] = [V2025_3, V2026_0, V2026_1, V2026_2];
    pub const EVERY: RangeInclusive<Self> = V2025_3..=V2026_2;

    /// The slot at which the table of `getter` begins.
    pub fn start_of(self, getter: &str) -> usize {
        TABLES.iter().take_while(|table| table.getter != getter).map(|table| table.slots(self).count()).sum()
    }

    pub fn name(self) -> &'static str {
        match self {
            V2025_3 => "2025.3",
            V2026_0 => "2026.0",
            V2026_1 => "2026.1",
            V2026_2 => "2026.2",
        }
    }
}

impl FromStr for Release {
    type Err = ();

    /// Reads a release as its packages number it, with or without the last part.
    fn from_str(text: &str) -> Result<Self, ()> {
        let parts: Vec<u32> =
            text.trim().split('.').map(str::parse).collect::<Result<_, _>>().map_err(drop)?;
        match parts[..] {
            [2025, 3] | [2025, 3, _] => Ok(V2025_3),
            [2026, 0] | [2026, 0, _] | [2026, 1, 0] => Ok(V2026_0),
            [2026, 1] | [2026, 1, _] => Ok(V2026_1),
            [2026, 2] | [2026, 2, _] => Ok(V2026_2),
            _ => Err(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layouts_have_the_measured_sizes() {
        let measure = |release: Release| {
            let tables = TABLES.iter().filter(|table| table.slots(release).next().is_some()).count();
            (tables, release.start_of(""), release.start_of("urGetBindlessImagesExpProcAddrTable"))
        };
        assert_eq!(
            Release::ALL.map(measure),
            [(21, 212, 145), (25, 230, 152), (25, 235, 153), (26, 241, 151)]
        );
    }

    #[test]
    fn releases_are_read_as_packages_number_them() {
        let read = [" 2025.3.2 ", "2026.1.0", "2026.1.2", "2026.2", "2025.2", "new"].map(str::parse);
        assert_eq!(read, [Ok(V2025_3), Ok(V2026_0), Ok(V2026_1), Ok(V2026_2), Err(()), Err(())]);
    }
}
