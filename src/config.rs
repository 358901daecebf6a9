//! Every environment variable that the adapter reads, read once. `docs/configuration.md` describes them.

pub mod parse;
pub mod usm;

use std::env;
use std::path::{self, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use parse::Submit;
use setting::{Parsed, Place, bits, choice, flag};

use crate::error::warn;

/// An hour, which is enough under any debugger.
const MAX_HOLD_US: u64 = 3_600_000_000;

pub struct Config {
    /// The user's choice between this adapter and Intel's legacy one, if there is any.
    pub chosen: Option<bool>,

    pub leaks: bool,
    pub leak_origins: bool,
    pub log_api: bool,
    pub validate: bool,
    pub log: parse::Log,
    pub stats: bool,
    pub stats_file: Option<PathBuf>,

    pub elide: bool,
    /// The longest that a command is held. It is zero under `ZEAL_SUBMIT=direct`.
    pub hold: Duration,
    pub wait: waiting::Mode,
    pub force_batched: bool,
    pub disable_copy_offload: bool,
    pub disable_launch_with_arguments: bool,
    /// One driver call at a time.
    pub serialize_calls: bool,
    /// Each command has finished when its call returns.
    pub block_commands: bool,

    pub restrict_residency_to_peers: bool,
    pub usm_limits: usm::Limits,
    pub usm_trace: bool,
    pub relaxed_allocation_limits: bool,
    pub import_host_pointers: bool,

    pub init_all_drivers: bool,
    /// System management starts with Level Zero, and takes its device handles.
    pub sysman_with_core: bool,
    /// Otherwise it may be started on its own.
    pub sysman_alone: bool,
    pub slices_as_affinity_domains: bool,
}

#[inline]
pub fn get() -> &'static Config {
    static CONFIG: OnceLock<Config> = OnceLock::new();
    CONFIG.get_or_init(Config::read)
}

/// The value of the first of `names` that has a readable one. An empty value counts as none.
fn read<T>(names: &[&str], parse: impl Fn(&str) -> Parsed<T>) -> Option<T> {
    names.iter().find_map(|name| setting::read(name, &parse))
}

/// A flag that is off by default.
fn on(names: &[&str]) -> bool {
    read(names, flag).unwrap_or(false)
}

fn wait(text: &str) -> Parsed<waiting::Mode> {
    use waiting::Mode::{Auto, Sleep, Spin};
    choice(text, [("auto", Auto), ("spin", Spin), ("sleep", Sleep)])
}

/// Intel's legacy adapter decides from the same variables whether to stand down. Unless we read them
/// exactly as it does, each GPU is listed twice or not at all.
fn chosen() -> Option<bool> {
    let choices =
        ["SYCL_UR_USE_LEVEL_ZERO_V2", "UR_LOADER_USE_LEVEL_ZERO_V2"].into_iter().filter_map(|name| {
            let text = env::var_os(name)?.to_string_lossy().into_owned();
            let chosen = parse::legacy_flag(&text);
            if flag(&text) != Ok(chosen) {
                warn(&format!("{name}={text:?} chooses Intel's legacy adapter: expected 1 or 0"));
            }
            Some(chosen)
        });
    // A forced adapter is the only one loaded.
    if env::var_os("UR_ADAPTERS_FORCE_LOAD").is_some() { Some(true) } else { choices.max() }
}

impl Config {
    pub fn wants_stats(&self) -> bool {
        self.stats || self.stats_file.is_some()
    }

    fn read() -> Self {
        let debug = read(&["UR_L0_DEBUG", "ZE_DEBUG"], bits).unwrap_or(0);
        let serialize = read(&["UR_L0_SERIALIZE", "ZE_SERIALIZE"], bits).unwrap_or(0);
        let mut usm_limits = read(&["UR_L0_USM_ALLOCATOR"], usm::limits).unwrap_or_default();
        usm_limits.enabled &=
            !on(&["UR_L0_DISABLE_USM_ALLOCATOR", "SYCL_PI_LEVEL_ZERO_DISABLE_USM_ALLOCATOR"]);
        Self {
            chosen: chosen(),

            leaks: on(&["UR_L0_LEAKS_DEBUG"]),
            leak_origins: on(&["ZEAL_LEAK_ORIGINS"]),
            log_api: debug & 1 != 0,
            validate: debug & 2 != 0,
            log: read(&["UR_LOG_LEVEL_ZERO"], parse::log).unwrap_or_default(),
            stats: on(&["ZEAL_STATS"]),
            stats_file: Place::read("ZEAL_STATS_JSON")
                .and_then(|place| place.path(|| Some("zeal-stats.json".into())))
                // The program may change its folder.
                .and_then(|file| path::absolute(file).ok()),

            elide: read(&["ZEAL_ELIDE"], flag).unwrap_or(true),
            hold: match (
                read(&["ZEAL_SUBMIT"], parse::submit).unwrap_or_default(),
                read(&["ZEAL_HOLD_US"], |text| setting::number(text, 0..=MAX_HOLD_US)),
            ) {
                (Submit::Auto, microseconds) => Duration::from_micros(microseconds.unwrap_or(200)),
                (Submit::Direct, _) => Duration::ZERO,
            },
            wait: read(&["ZEAL_WAIT"], wait).unwrap_or_default(),
            force_batched: on(&["UR_L0_V2_FORCE_BATCHED"]),
            disable_copy_offload: on(&["UR_L0_V2_FORCE_DISABLE_COPY_OFFLOAD"]),
            disable_launch_with_arguments: on(&["UR_L0_V2_DISABLE_ZE_LAUNCH_KERNEL_WITH_ARGS"]),
            serialize_calls: serialize & 1 != 0,
            block_commands: serialize & 2 != 0,

            restrict_residency_to_peers: on(&["SYCL_UR_L0_RESTRICT_USM_RESIDENCY_TO_P2P"]),
            usm_limits,
            usm_trace: on(&["UR_L0_USM_ALLOCATOR_TRACE"]),
            relaxed_allocation_limits: on(&[
                "UR_L0_ENABLE_RELAXED_ALLOCATION_LIMITS",
                "UR_L0_USE_RELAXED_ALLOCATION_LIMITS",
            ]),
            import_host_pointers: on(&["SYCL_USM_HOSTPTR_IMPORT"]),

            init_all_drivers: on(&["UR_L0_INIT_ALL_DRIVERS"]),
            sysman_with_core: on(&["ZES_ENABLE_SYSMAN", "UR_L0_ENABLE_SYSMAN_ENV_DEFAULT"]),
            sysman_alone: read(&["UR_L0_ENABLE_ZESINIT_DEFAULT"], flag).unwrap_or(true),
            slices_as_affinity_domains: on(&["UR_L0_EXPOSE_CSLICE_IN_AFFINITY_PARTITIONING"]),
        }
    }
}
