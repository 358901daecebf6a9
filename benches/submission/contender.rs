//! Who is compared.

use clap::ValueEnum;
use test_support::{Adapter, Bed, Profile, Release, Setup};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Contender {
    /// zeal as it is by default, with `ZEAL_SUBMIT=auto`.
    Zeal,
    /// zeal with `ZEAL_SUBMIT=direct`.
    Direct,
    /// Intel's v2 adapter.
    V2,
    /// Intel's v2 adapter in another process, which shows how far times can be trusted.
    Control,
    /// Intel's legacy adapter.
    Legacy,
    /// Direct calls to Level Zero, where they have a meaning.
    Raw,
}

impl Contender {
    /// Ratios are to the better of these.
    pub const INTEL: [Self; 2] = [Self::V2, Self::Legacy];

    /// As on the command line.
    pub fn name(self) -> String {
        self.to_possible_value().expect("no contender is hidden").get_name().to_owned()
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Zeal => "zeal",
            Self::Direct => "zeal, direct",
            Self::V2 => "Intel v2",
            Self::Control => "Intel v2 against itself",
            Self::Legacy => "Intel legacy",
            Self::Raw => "raw Level Zero",
        }
    }

    fn submission(self) -> Option<&'static str> {
        match self {
            Self::Zeal => Some("auto"),
            Self::Direct => Some("direct"),
            Self::V2 | Self::Control | Self::Legacy | Self::Raw => None,
        }
    }

    pub fn is_ours(self) -> bool {
        self.submission().is_some()
    }

    /// The stack that this contender runs on. The CPU device is in its no-op mode.
    pub fn setup(self, bed: Bed, release: Release) -> Setup {
        let adapter = match self {
            _ if self.is_ours() => Adapter::Zeal,
            Self::Legacy => Adapter::IntelLegacy,
            // The raw calls need an adapter only to make their list and kernel.
            _ => Adapter::IntelV2,
        };
        let variables = vec![
            ("ZEAL_CPU_NOOP".to_owned(), Some("1".into())),
            ("ZEAL_SUBMIT".to_owned(), self.submission().map(Into::into)),
        ];
        let profile = Profile::Battlemage;
        Setup { bed, release, adapter, profile, shuffle: None, search: false, variables, ..Setup::current() }
    }
}
