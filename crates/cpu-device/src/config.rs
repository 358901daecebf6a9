//! The `ZEAL_CPU_*` variables, read once.

use std::env;
use std::path::{self, PathBuf};
use std::sync::LazyLock;

use setting::{Place, choice, flag, number, read};

use crate::profile::{self, Profile, Release};

/// As many as the largest machines hold, and few enough for a `u32` mask.
const MAX_DEVICES: u32 = 16;
/// At this many times 19.2 MHz, 32 bits wrap every 22 ms: any faster would measure nothing.
const MAX_CLOCK_RATE: u64 = 10_000;
/// The size of the cache in the user's cache folder.
const CACHE_LIMIT: u64 = 1 << 30;

pub static CONFIG: LazyLock<Config> = LazyLock::new(Config::from_environment);

pub struct Config {
    pub profile: &'static Profile,
    pub release: Release,
    /// Cooperative launches may have as many groups as on a GPU, although they do not all run at once.
    pub cooperative: bool,
    /// oneMKL is told that a Level Zero device is a CPU.
    pub onemkl_on_cpu: bool,
    pub defect: Option<Defect>,
    pub devices: u32,
    pub peer_access: bool,
    pub shuffle: Option<u64>,
    /// Kernels, copies and fills are counted but not executed.
    pub noop: bool,
    /// Bytes of memory on each device.
    pub memory: u64,
    /// How many seconds of device time are left before the low 32 bits of its clock wrap.
    pub clock_wrap: Option<f64>,
    /// Multiplies the frequency of the device's clock.
    pub clock_rate: u64,
    pub cache: Option<Cache>,
    /// Functions and extensions that the driver pretends not to have.
    hidden: Vec<String>,
    /// Rules that the referee does not report.
    allowed: Vec<String>,
}

/// Where compiled programs are kept between runs.
pub struct Cache {
    pub folder: PathBuf,
    /// In bytes. A folder that the user names has no limit unless the user gives one.
    pub limit: Option<u64>,
}

impl Cache {
    fn from_environment() -> Option<Self> {
        let place = Place::read("ZEAL_CPU_CACHE").unwrap_or(Place::Usual);
        let limit =
            read("ZEAL_CPU_CACHE_SIZE", setting::size).or((place == Place::Usual).then_some(CACHE_LIMIT));
        let named = |name| setting::variable(name).map(PathBuf::from);
        let users = || {
            named("XDG_CACHE_HOME")
                .filter(|folder| folder.is_absolute())
                .or_else(|| Some(env::home_dir()?.join(".cache")))
        };
        let zeals = || named("ZEAL_CACHE").or_else(|| Some(users()?.join("zeal")));
        // The program may change its working folder later.
        let folder = path::absolute(place.path(|| Some(zeals()?.join("cpu-device")))?).ok()?;
        Some(Self { folder, limit })
    }
}

/// A way to be wrong on purpose, which shows that a check of devices can fail.
#[derive(Clone, Copy, PartialEq)]
pub enum Defect {
    /// Wait lists are ignored.
    Waits,
    /// A kernel's writes to host memory stay in the cache through a flush.
    Flushes,
    /// Copies of pageable memory are staged even with a wait list.
    Staging,
    /// A regular list loses its last launch when it is executed again.
    Replays,
}

const DEFECTS: [(&str, Defect); 4] = [
    ("waits", Defect::Waits),
    ("flushes", Defect::Flushes),
    ("staging", Defect::Staging),
    ("replays", Defect::Replays),
];

impl Config {
    fn from_environment() -> Self {
        let profiles = profile::ALL.map(|profile| (profile.name, profile));
        let profile = read("ZEAL_CPU_PROFILE", |text| choice(text, profiles)).unwrap_or(&profile::BATTLEMAGE);
        let names = |text: &str| Ok(setting::list(text).map(str::to_owned).collect());
        Self {
            profile,
            release: read("ZEAL_CPU_DRIVER", |text| choice(text, Release::ALL)).unwrap_or(Release::V26_27),
            cooperative: read("ZEAL_CPU_COOPERATIVE", flag).unwrap_or(false),
            onemkl_on_cpu: read("ZEAL_CPU_ONEMKL", |text| choice(text, [("cpu", true), ("gpu", false)]))
                .unwrap_or_else(is_only_driver),
            defect: read("ZEAL_CPU_BREAK", |text| choice(text, DEFECTS)),
            devices: read("ZEAL_CPU_DEVICES", |text| number(text, 1..=MAX_DEVICES)).unwrap_or(1),
            peer_access: read("ZEAL_CPU_PEER", flag).unwrap_or(true),
            shuffle: read("ZEAL_CPU_SHUFFLE", seed).flatten(),
            noop: read("ZEAL_CPU_NOOP", flag).unwrap_or(false),
            memory: read("ZEAL_CPU_MEMORY", setting::size).unwrap_or(profile.memory),
            clock_wrap: read("ZEAL_CPU_CLOCK_WRAP", |text| number(text, 0.0..)),
            clock_rate: read("ZEAL_CPU_CLOCK_RATE", |text| number(text, 1..=MAX_CLOCK_RATE)).unwrap_or(1),
            cache: Cache::from_environment(),
            hidden: read("ZEAL_CPU_HIDE", names).unwrap_or_default(),
            allowed: read("ZEAL_CPU_ALLOW", names).unwrap_or_default(),
        }
    }

    pub fn hides(&self, name: &str) -> bool {
        self.hidden.iter().any(|hidden| hidden.eq_ignore_ascii_case(name))
    }

    pub fn allows(&self, rule: &str) -> bool {
        self.allowed.iter().any(|allowed| allowed.eq_ignore_ascii_case(rule))
    }

    #[inline]
    pub fn has(&self, defect: Defect) -> bool {
        self.defect == Some(defect)
    }
}

/// Every number is a seed, 0 included. A word for on stands for seed 1.
fn seed(text: &str) -> setting::Parsed<Option<u64>> {
    let word = |expected| flag(text).map(|on| on.then_some(1)).map_err(|_| expected);
    number(text, 0..).map(Some).or_else(word)
}

/// Whether every Level Zero device of the process is one of this driver's.
fn is_only_driver() -> bool {
    let drivers = setting::variable("ZE_ENABLE_ALT_DRIVERS").unwrap_or_default();
    setting::list(&drivers.to_string_lossy()).count() == 1
}
