//! The exported table getters, which also work out the loader's release.
//!
//! The loader passes pointers into one contiguous `ur_dditable_t`, asking for Adapter first and
//! BindlessImagesExp second. The distance between the two differs in every layout. Each later getter is
//! checked against that layout, and writes nothing if it does not fit. After a mismatch the adapter
//! reports that there is no adapter, so the loader never calls a function through a wrong slot.
//!
//! Several libraries of one process may each contain a loader. Each loader makes all of its calls on one thread,
//! so each thread has a handshake of its own. Handles lead to one table, so the loaders must be of one release.

use std::cell::RefCell;
use std::ffi::c_void;

use threading::{Mutex, rank};
use trace::usage::Usage;
use ur_layout::{Release, TABLES, with_slots};
use ur_sys::*;

use super::ffi::Entry;
use super::{ENTRIES, v2025_2};
use crate::abi::{self, entry};
use crate::diagnostics;
use crate::error::{Result, error, null_pointer};
use crate::object::Adapter;

const FIRST_GETTER: &str = "urGetAdapterProcAddrTable";
const SECOND_GETTER: &str = "urGetBindlessImagesExpProcAddrTable";
const OVERRIDE: &str = "ZEAL_UR_RELEASE";
const API_VERSION: ur_api_version_t = UR_API_VERSION_0_12;

thread_local! {
    static HANDSHAKE: RefCell<Handshake> = const { RefCell::new(Handshake::NEW) };
}

/// Held while the table to which handles lead is laid out.
static SERVING: Mutex<(), rank::Handshake> = Mutex::new(());

struct Handshake {
    /// Where the loader's table begins.
    base: usize,
    release: Option<Release>,
    refusal: Option<String>,
    /// The loader is one that [`v2025_2`] answers.
    outdated: bool,
}

/// Stands in every slot that has no function. The C calling convention lets it ignore its arguments.
extern "C" fn unsupported() -> ur_result_t {
    entry(|| Err(error!(UNSUPPORTED_FEATURE, "this function is not supported")))
}

fn function(name: &str, release: Release) -> *mut c_void {
    // The first that fits serves, so a function for older releases stands before the current one.
    let mut entries = ENTRIES.iter().copied().flatten();
    let found = entries.find(|entry| entry.name == name && entry.releases.contains(&release));
    let choose = |entry: &Entry| if diagnostics::is_tracing() { entry.traced } else { entry.function };
    found.map_or(unsupported as *const c_void, choose).cast_mut()
}

impl Handshake {
    const NEW: Self = Self { base: 0, release: None, refusal: None, outdated: false };

    fn choose(&mut self, release: Release) -> Result<(), String> {
        let _serving = SERVING.lock();
        if release != abi::release() && Adapter::get().is_some_and(|adapter| adapter.clients() > 0) {
            let (new, served) = (release.name(), abi::release().name());
            return Err(format!("it is of release {new}, and the process already has one of {served}"));
        }
        self.release = Some(release);
        abi::serve(release, |name| function(name, release));
        Ok(())
    }

    /// The layout in which to fill the table that the loader has at `address`.
    fn place(&mut self, getter: &str, version: ur_api_version_t, address: usize) -> Result<Release, String> {
        if getter == FIRST_GETTER {
            *self = Self { base: address, ..Self::NEW };
        } else if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        if version != API_VERSION {
            return Err(format!("its API version is {}.{}, not 0.12", version >> 16, version & 0xffff));
        }
        let base = self.base;
        let fits = |release: &Release| address == base + release.start_of(getter) * size_of::<usize>();
        if let Some(text) = setting::variable(OVERRIDE) {
            let unknown = |()| format!("{OVERRIDE} is {text:?}: expected a release such as 2026.2");
            let release = text.to_string_lossy().parse().map_err(unknown)?;
            // The variable can name the release of an unknown layout, but cannot contradict a known one.
            let seen = Release::ALL.into_iter().find(fits).filter(|_| getter == SECOND_GETTER);
            if let Some(seen) = seen.filter(|&seen| seen != release) {
                return Err(format!("it is of release {}, but {OVERRIDE} is {text:?}", seen.name()));
            }
            if self.release != Some(release) {
                self.choose(release)?;
            }
            return Ok(release);
        }
        match self.release {
            // The first table is the same in every layout.
            None if getter == FIRST_GETTER => Ok(Release::V2026_2),
            None => {
                let release =
                    Release::ALL.into_iter().find(fits).ok_or_else(|| self.mismatch(getter, address))?;
                self.choose(release)?;
                Ok(release)
            }
            Some(release) if fits(&release) => Ok(release),
            Some(release) => {
                Err(format!("{}, unlike release {}", self.mismatch(getter, address), release.name()))
            }
        }
    }

    /// What belongs in the table that the loader has at `address`.
    fn functions(
        &mut self,
        getter: &str,
        version: ur_api_version_t,
        address: usize,
    ) -> Result<Vec<*const c_void>> {
        if getter == v2025_2::FIRST_GETTER {
            *self = Self { outdated: true, ..Self::NEW };
            self.refuse("it is of release 2025.2 or older");
        }
        if self.outdated && getter != FIRST_GETTER {
            return Ok(v2025_2::functions(getter));
        }
        let release = self.place(getter, version, address).map_err(|cause| self.refuse(&cause))?;
        let names =
            TABLES.iter().filter(|table| table.getter == getter).flat_map(|table| table.slots(release));
        Ok(names.map(|name| function(name, release).cast_const()).collect())
    }

    fn mismatch(&self, getter: &str, address: usize) -> String {
        let slot = address.wrapping_sub(self.base) as isize / size_of::<usize>() as isize;
        format!("it asks {getter} for a table at slot {slot}")
    }

    fn refuse(&mut self, cause: &str) -> crate::error::Error {
        let message = self.refusal.get_or_insert_with(|| {
            let known = Release::ALL.map(Release::name).join(", ");
            let message =
                format!("cannot serve this Unified Runtime loader: {cause}. Known releases: {known}");
            crate::error::warn(&message);
            Usage::Refused(cause.into()).report();
            message
        });
        error!(UNSUPPORTED_VERSION, "{message}")
    }
}

/// # Safety
/// `table` is null, or has room for the functions that its place in the loader's table implies.
unsafe fn fill(getter: &str, version: ur_api_version_t, table: *mut *mut c_void) -> Result<()> {
    if table.is_null() {
        return Err(null_pointer("pDdiTable"));
    }
    if getter == FIRST_GETTER {
        // Even a loader that is refused calls this one, to count adapters.
        // SAFETY: the table begins with it in every release.
        unsafe { table.write(function("urAdapterGet", abi::release())) };
    }
    let functions = HANDSHAKE.with_borrow_mut(|handshake| {
        let functions = handshake.functions(getter, version, table.addr());
        abi::set_refused(handshake.refusal.is_some());
        functions
    });
    for (index, function) in functions?.into_iter().enumerate() {
        // SAFETY: the table lies where this layout puts it, so it has this layout's size.
        unsafe { table.add(index).write(function.cast_mut()) };
    }
    Ok(())
}

macro_rules! getters {
    ($($getter:ident $slots:tt)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $getter(version: ur_api_version_t, table: *mut *mut c_void) -> ur_result_t {
            // SAFETY: the loader passes its own table.
            entry(|| unsafe { fill(stringify!($getter), version, table) })
        }
    )*};
}

with_slots!(getters);
getters! { urGetGlobalProcAddrTable {} }
