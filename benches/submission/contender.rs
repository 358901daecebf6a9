//! Who is compared.

use clap::ValueEnum;
use test_support::{Adapter, Bed, Profile, Release, Setup};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Contender {
    Zeal,
    /// zeal with `ZEAL_SUBMIT=pipelined`, in the SYCL patterns only.
    Pipelined,
    /// Intel's v2 adapter.
    V2,
    /// Intel's legacy adapter.
    Legacy,
    /// Direct calls to Level Zero, where they have a meaning.
    Raw,
}

impl Contender {
    /// As on the command line.
    pub fn name(self) -> String {
        self.to_possible_value().expect("no contender is hidden").get_name().to_owned()
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Zeal => "zeal",
            Self::Pipelined => "zeal, pipelined",
            Self::V2 => "Intel v2",
            Self::Legacy => "Intel legacy",
            Self::Raw => "raw Level Zero",
        }
    }

    pub fn is_ours(self) -> bool {
        matches!(self, Self::Zeal | Self::Pipelined)
    }

    /// The stack that this contender runs on. The CPU device is in its no-op mode.
    pub fn setup(self, bed: Bed, release: Release) -> Setup {
        let adapter = match self {
            Self::Zeal | Self::Pipelined => Adapter::Zeal,
            // The raw calls need an adapter only to make their list and kernel.
            Self::V2 | Self::Raw => Adapter::IntelV2,
            Self::Legacy => Adapter::IntelLegacy,
        };
        let variables = vec![
            ("ZEAL_CPU_NOOP".to_owned(), Some("1".into())),
            ("ZEAL_SUBMIT".to_owned(), (self == Self::Pipelined).then(|| "pipelined".into())),
        ];
        let profile = Profile::Battlemage;
        Setup { bed, release, adapter, profile, shuffle: None, search: false, loader: None, variables }
    }
}
