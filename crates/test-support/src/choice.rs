//! The parts of a configuration that a `ZEAL_TEST_*` variable picks by name.

use std::env;

/// Declares an enum whose value a variable names.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident from $variable:literal default $default:ident {
        $($(#[$value_doc:meta])* $value:ident = $text:literal,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$value_doc])* $value,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$value),*];
            pub(crate) const VARIABLE: &str = $variable;

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$value => $text,)*
                }
            }

            #[doc = concat!("What `", $variable, "` says.")]
            pub fn current() -> Self {
                match env::var(Self::VARIABLE).unwrap_or_default().as_str() {
                    "" => Self::$default,
                    $($text => Self::$value,)*
                    other => panic!("{}={other}: expected one of {:?}", Self::VARIABLE, [$($text),*]),
                }
            }
        }
    };
}

choice! {
    /// The Level Zero driver under the adapter.
    Bed from "ZEAL_TEST_BED" default Cpu {
        /// zeal's CPU device, which runs kernels and reports broken rules.
        Cpu = "cpu",
        /// Intel's real driver over a mock kernel driver: order and cost are real, data is not.
        Intel = "intel",
        /// The machine's own driver and Intel GPU.
        Gpu = "gpu",
    }
}

choice! {
    /// A release of the SYCL runtime and the UR loader.
    Release from "ZEAL_TEST_RELEASE" default V2026_2 {
        V2025_3 = "2025.3",
        V2026_0 = "2026.0",
        V2026_1 = "2026.1",
        V2026_2 = "2026.2",
    }
}

choice! {
    /// What the CPU device behaves like.
    Profile from "ZEAL_TEST_PROFILE" default Battlemage {
        Battlemage = "battlemage",
        Max = "max",
        Arc = "arc",
        Integrated = "integrated",
        Old = "old",
        Cpu = "cpu",
    }
}

choice! {
    /// The adapter under the UR loader.
    Adapter from "ZEAL_TEST_ADAPTER" default Zeal {
        Zeal = "zeal",
        IntelV2 = "intel-v2",
        IntelLegacy = "intel-legacy",
    }
}
