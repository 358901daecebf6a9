//! The boundary with the UR loader: what is exported, and how each layout is recognised or refused.

use std::ffi::c_void;
use std::process::Command;
use std::ptr::null_mut;
use std::time::Duration;

use libloading::Library;
use test_support::*;
use ur_layout::{MAX_SLOTS, Release as Layout, TABLES};
use ur_sys::*;

const FIRST: &str = "urGetAdapterProcAddrTable";
const SECOND: &str = "urGetBindlessImagesExpProcAddrTable";

/// Plays the loader's part, with a table that has room to spare.
pub struct Loader {
    adapter: Library,
    pub table: Vec<*mut c_void>,
}

impl Loader {
    pub fn new() -> Self {
        let path = std::env::var_os("UR_ADAPTERS_FORCE_LOAD").expect("the test names the adapter");
        // SAFETY: the adapter is made to be loaded.
        Self { adapter: unsafe { Library::new(path) }.unwrap(), table: vec![null_mut(); 2 * MAX_SLOTS] }
    }

    pub fn ask(&mut self, getter: &str, version: ur_api_version_t, slot: usize) -> ur_result_t {
        type Getter = unsafe extern "C" fn(ur_api_version_t, *mut *mut c_void) -> ur_result_t;
        // SAFETY: every getter has this type, and there is room for any table.
        unsafe {
            self.adapter.get::<Getter>(getter.as_bytes()).unwrap()(version, self.table[slot..].as_mut_ptr())
        }
    }

    pub fn ask_at(&mut self, getter: &str, slot: usize) -> ur_result_t {
        self.ask(getter, UR_API_VERSION_CURRENT, slot)
    }

    pub fn load(&mut self, layout: Layout) {
        self.table.fill(null_mut());
        let rest =
            TABLES.iter().filter(|table| table.slots(layout).next().is_some()).map(|table| table.getter);
        for getter in
            [FIRST, SECOND].into_iter().chain(rest.filter(|getter| ![FIRST, SECOND].contains(getter)))
        {
            check(self.ask_at(getter, layout.start_of(getter)));
        }
    }

    pub fn filled(&self) -> usize {
        self.table.iter().filter(|slot| !slot.is_null()).count()
    }

    pub fn adapters(&self) -> Vec<ur_adapter_handle_t> {
        // SAFETY: slot 0 is `urAdapterGet` in every layout, and `list` passes valid outputs.
        unsafe {
            let get = std::mem::transmute::<*mut c_void, pfn::urAdapterGet>(self.table[0]);
            list(|count, items, total| get(count, items, total))
        }
    }

    fn release(&self, adapter: ur_adapter_handle_t) {
        // SAFETY: slot 1 is `urAdapterRelease` in every layout.
        check(unsafe { std::mem::transmute::<*mut c_void, pfn::urAdapterRelease>(self.table[1])(adapter) });
    }
}

pub fn alone() -> Test {
    test().zeal_only().noop().env("UR_ADAPTERS_FORCE_LOAD", artifacts::adapter())
}

#[track_caller]
fn assert_refused_once(output: Option<Output>, cause: &str) {
    let Some(output) = output else { return };
    let refusals: Vec<_> =
        output.stderr.lines().filter(|line| line.starts_with("zeal: cannot serve")).collect();
    assert!(matches!(refusals[..], [only] if only.contains(cause)), "{output}");
}

fn stdout_of(command: &mut Command) -> String {
    let output = execute(command, Duration::from_secs(60));
    output.assert_success();
    output.stdout
}

#[test]
fn only_the_getters_are_exported() {
    let listing = stdout_of(
        Command::new("nm").args(["--dynamic", "--defined-only", "--just-symbols"]).arg(artifacts::adapter()),
    );
    let mut expected: Vec<_> =
        TABLES.iter().map(|table| table.getter).chain(["urGetGlobalProcAddrTable"]).collect();
    let mut exported: Vec<_> = listing.lines().collect();
    expected.sort_unstable();
    exported.sort_unstable();
    assert_eq!(exported, expected);
}

#[test]
fn our_layout_is_the_one_measured_on_the_shipped_loader() {
    let release = Release::current();
    let tool = toolchain::workspace().join("scripts/measure_layout.py");
    let measured = stdout_of(Command::new(tool).arg(toolchain::runtime(release).join("lib")));
    let layout: Layout = release.name().parse().unwrap();
    let words = TABLES
        .iter()
        .filter(|table| table.slots(layout).next().is_some())
        .flat_map(|table| [table.getter, "{"].into_iter().chain(table.slots(layout)).chain(["}"]));
    assert_eq!(measured.split_whitespace().collect::<Vec<_>>(), words.collect::<Vec<_>>());
}

#[test]
fn each_layout_is_filled_exactly_and_handles_lead_to_a_copy_of_it() {
    alone().run_bare(|| {
        let mut loader = Loader::new();
        for layout in Layout::ALL {
            loader.load(layout);
            let slots = layout.start_of("");
            assert_eq!((loader.filled(), loader.table[..slots].contains(&null_mut())), (slots, false));
            let adapter = loader.adapters()[0];
            // SAFETY: word 0 of a handle points to a whole table.
            let own = unsafe { std::slice::from_raw_parts(*adapter.cast::<*const *mut c_void>(), slots) };
            assert_eq!(own, &loader.table[..slots], "{layout:?}");
            loader.release(adapter);
        }
    });
}

#[test]
fn several_loaders_in_one_process_can_each_call_the_getters_even_at_once() {
    alone().run_bare(|| {
        let (layout, mut first) = (Layout::V2026_2, Loader::new());
        check(first.ask_at(FIRST, 0));
        let load = move || {
            let mut second = Loader::new();
            second.load(layout);
            second.adapters()[0].addr()
        };
        let of_second = std::thread::spawn(load).join().unwrap();
        check(first.ask_at(SECOND, layout.start_of(SECOND)));
        assert_eq!([first.adapters()[0].addr(), load()], [of_second; 2]);
    });
}

#[test]
fn a_second_loader_of_another_release_is_refused_and_the_firsts_handles_still_work() {
    let output = alone().run_bare(|| {
        let (mut first, mut second) = (Loader::new(), Loader::new());
        first.load(Layout::V2025_3);
        let (adapter, slots) = (first.adapters()[0], Layout::V2025_3.start_of(""));
        check(second.ask_at(FIRST, 0));
        let result = second.ask_at(SECOND, Layout::V2026_2.start_of(SECOND));
        assert_eq!((result, second.adapters().len()), (UR_RESULT_ERROR_UNSUPPORTED_VERSION, 0));
        // SAFETY: word 0 of a handle points to a whole table.
        let own = unsafe { std::slice::from_raw_parts(*adapter.cast::<*const *mut c_void>(), slots) };
        assert_eq!(own, &first.table[..slots]);
    });
    assert_refused_once(output, "already has one of 2025.3");
}

#[test]
fn an_unknown_layout_is_refused_without_a_write_and_the_next_loader_starts_afresh() {
    let output = alone().run_bare(|| {
        let mut loader = Loader::new();
        check(loader.ask_at(FIRST, 0));
        let before = loader.filled();
        assert_eq!(loader.ask_at(SECOND, 170), UR_RESULT_ERROR_UNSUPPORTED_VERSION);
        assert_eq!(loader.ask_at("urGetPlatformProcAddrTable", before), UR_RESULT_ERROR_UNSUPPORTED_VERSION);
        assert_eq!((loader.filled(), loader.adapters().len()), (before, 0));
        loader.load(Layout::V2025_3);
        assert_eq!(loader.adapters().len(), 1);
    });
    assert_refused_once(output, "at slot 170");
}

#[test]
fn a_later_table_out_of_place_is_refused() {
    let output = alone().run_bare(|| {
        let (mut loader, getter) = (Loader::new(), "urGetDeviceProcAddrTable");
        check(loader.ask_at(FIRST, 0));
        check(loader.ask_at(SECOND, Layout::V2026_2.start_of(SECOND)));
        assert_eq!(
            loader.ask_at(getter, Layout::V2026_2.start_of(getter) + 1),
            UR_RESULT_ERROR_UNSUPPORTED_VERSION
        );
        assert!(loader.adapters().is_empty());
    });
    assert_refused_once(output, "unlike release 2026.2");
}

#[test]
fn another_api_version_is_refused() {
    let output = alone().run_bare(|| {
        let mut loader = Loader::new();
        assert_eq!(loader.ask(FIRST, UR_API_VERSION_CURRENT + 1, 0), UR_RESULT_ERROR_UNSUPPORTED_VERSION);
        assert!(loader.adapters().is_empty());
    });
    assert_refused_once(output, "0.13");
}

#[test]
fn the_override_serves_an_unknown_layout() {
    alone().env("ZEAL_UR_RELEASE", " 2026.2.1 ").run_bare(|| {
        let mut loader = Loader::new();
        check(loader.ask_at(FIRST, 0));
        check(loader.ask_at(SECOND, 170));
        assert!(!loader.table[170].is_null());
        assert_eq!(loader.adapters().len(), 1);
    });
}

fn the_real_loader_finds_no_adapter() {
    // SAFETY: the output is valid.
    unsafe {
        check(Ur.urLoaderInit(0, null_mut()));
        assert_eq!(out(|count| Ur.urAdapterGet(0, null_mut(), count)), 0);
    }
}

#[test]
fn an_override_that_cannot_be_right_is_refused() {
    for (value, cause) in
        [("2025.3", "it is of release 2026.2, but"), ("latest", "ZEAL_UR_RELEASE is \"latest\"")]
    {
        let test = alone().release(Release::V2026_2).env("ZEAL_UR_RELEASE", value);
        assert_refused_once(test.run_bare(the_real_loader_finds_no_adapter), cause);
    }
}

#[test]
fn the_loader_of_2025_2_is_refused() {
    // The later runtime has the compiler's libraries, which that loader needs too.
    let folders =
        [toolchain::unknown_ur(), toolchain::runtime(Release::V2026_2)].map(|prefix| prefix.join("lib"));
    let test = alone().env("LD_LIBRARY_PATH", std::env::join_paths(folders).unwrap());
    let beside_intels = test.clone().without_env("UR_ADAPTERS_FORCE_LOAD").searched();
    for test in [test, beside_intels] {
        let output = test.run_bare(|| {
            type Platforms = unsafe extern "C" fn(
                *mut ur_adapter_handle_t,
                u32,
                u32,
                *mut ur_platform_handle_t,
                *mut u32,
            ) -> ur_result_t;
            // SAFETY: these are the calls with which SYCL 2025.2 starts, with that release's signatures.
            unsafe {
                check(Ur.urLoaderInit(0, null_mut()));
                let loader = Library::new("libur_loader.so.0").unwrap();
                let platforms = *loader.get::<Platforms>(b"urPlatformGet").unwrap();
                let mut adapters = list(|count, items, total| Ur.urAdapterGet(count, items, total));
                adapters.retain(|&adapter| {
                    info::<ur_backend_t>(|n, p, r| {
                        Ur.urAdapterGetInfo(adapter, UR_ADAPTER_INFO_BACKEND, n, p, r)
                    }) == UR_BACKEND_LEVEL_ZERO
                });
                assert_eq!(adapters.len(), 1);
                assert_eq!(out(|count| platforms(adapters.as_mut_ptr(), 1, 0, null_mut(), count)), 0);
                check(Ur.urAdapterRelease(adapters[0]));
            }
        });
        assert_refused_once(output, "2025.2 or older");
    }
}
