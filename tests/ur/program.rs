//! Programs: building, binaries, specialization constants, linking and symbols.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use level_zero_sys::*;
use test_support::*;
use ur_sys::*;

use crate::commands::{native_context, native_device};

const SEVEN: &str = "kernel void run(global uint *data) { *data = 7; }";
const IMPORTS: &str = "uint answer(void); kernel void run(global uint *data) { *data = answer(); }";
const EXPORTS: &str = "__attribute__((noinline)) uint answer(void) { return 42; }";
const CONSTANTS: &str = "
    __attribute__((overloadable)) uint __spirv_SpecConstant(int id, uint value);
    __attribute__((overloadable)) ulong __spirv_SpecConstant(int id, ulong value);
    kernel void run(global uint *data) { *data = __spirv_SpecConstant(3, 1u) + (__spirv_SpecConstant(9, 0ul) >> 32); }";

fn unbuilt(t: &Context, source: &str) -> Program {
    t.unbuilt_program(&compile::spirv(source))
}

fn build(t: &Context, program: &Program) -> ur_result_t {
    // SAFETY: the handles are alive.
    unsafe { Ur.urProgramBuild(t.raw(), program.raw(), null()) }
}

fn build_for(
    t: &Fixture,
    program: &Program,
    mut device: ur_device_handle_t,
    flags: ur_exp_program_flags_t,
    options: &CStr,
) {
    // SAFETY: the handles are alive, and the signature is the release's.
    check(unsafe {
        match t.setup.release {
            Release::V2025_3 => Ur2025.urProgramBuildExp(program.raw(), 1, &mut device, options.as_ptr()),
            _ => Ur.urProgramBuildExp(program.raw(), 1, &mut device, flags, options.as_ptr()),
        }
    });
}

fn compiled(t: &Fixture, source: &str) -> Program {
    let (program, mut device) = (unbuilt(t, source), t.device);
    // SAFETY: the handles are alive, and the signature is the release's.
    check(unsafe {
        match t.setup.release {
            Release::V2025_3 => Ur2025.urProgramCompileExp(program.raw(), 1, &mut device, null()),
            _ => Ur.urProgramCompileExp(program.raw(), 1, &mut device, 0, null()),
        }
    });
    program
}

/// The result of linking, and the program if one was made.
fn link(t: &Fixture, programs: &[&Program]) -> (ur_result_t, Option<Program>) {
    let inputs: Vec<_> = programs.iter().map(|program| program.raw()).collect();
    let (count, mut device, mut result) = (inputs.len() as u32, t.device, 0);
    // SAFETY: the handles are alive, and the signature is the release's.
    let linked = Program::try_create(|out| unsafe {
        result = match t.setup.release {
            Release::V2025_3 => {
                Ur2025.urProgramLinkExp(t.raw(), 1, &mut device, count, inputs.as_ptr(), null(), out)
            }
            _ => Ur.urProgramLinkExp(t.raw(), 1, &mut device, 0, count, inputs.as_ptr(), null(), out),
        };
        if (*out).is_null() { result } else { UR_RESULT_SUCCESS }
    });
    (result, linked.ok())
}

fn build_text(t: &Context, program: &Program, name: ur_program_build_info_t) -> String {
    // SAFETY: the handles are alive.
    info_string(|n, p, r| unsafe { Ur.urProgramGetBuildInfo(program.raw(), t.device, name, n, p, r) })
}

/// The build status and the binary type.
fn state(program: &Program, device: ur_device_handle_t) -> [u32; 2] {
    [UR_PROGRAM_BUILD_INFO_STATUS, UR_PROGRAM_BUILD_INFO_BINARY_TYPE].map(|name| {
        // SAFETY: the handles are alive.
        info(|n, p, r| unsafe { Ur.urProgramGetBuildInfo(program.raw(), device, name, n, p, r) })
    })
}

fn query(program: &Program, name: ur_program_info_t) -> Result<Vec<u8>, ur_result_t> {
    // SAFETY: the program is alive.
    info_bytes(|n, p, r| unsafe { Ur.urProgramGetInfo(program.raw(), name, n, p, r) })
}

fn binaries(program: &Program) -> Vec<Vec<u8>> {
    let sizes = query(program, UR_PROGRAM_INFO_BINARY_SIZES).unwrap();
    let mut binaries: Vec<_> =
        sizes.as_chunks().0.iter().map(|&size| vec![0u8; usize::from_ne_bytes(size)]).collect();
    let mut places: Vec<_> = binaries.iter_mut().map(|binary| binary.as_mut_ptr()).collect();
    // SAFETY: each place has the size that the program asked for.
    check(unsafe {
        Ur.urProgramGetInfo(
            program.raw(),
            UR_PROGRAM_INFO_BINARIES,
            size_of_val(&places[..]),
            places.as_mut_ptr().cast(),
            null_mut(),
        )
    });
    binaries
}

fn from_binary(t: &Context, mut device: ur_device_handle_t, binary: &[u8]) -> Program {
    // SAFETY: the binary has the length given.
    Program::create(|out| unsafe {
        Ur.urProgramCreateWithBinary(
            t.raw(),
            1,
            &mut device,
            &mut binary.len(),
            &mut binary.as_ptr(),
            null(),
            out,
        )
    })
}

fn set_constant(program: &Program, id: u32, value: &[u8]) -> ur_result_t {
    let constant = ur_specialization_constant_info_t { id, size: value.len(), pValue: value.as_ptr().cast() };
    // SAFETY: the value has the size given.
    unsafe { Ur.urProgramSetSpecializationConstants(program.raw(), 1, &constant) }
}

#[track_caller]
fn assert_gives(t: &Fixture, device: ur_device_handle_t, program: &Program, expected: u32) {
    let data = t.host(&[0]);
    t.queue_on(device, IN_ORDER).event(&program.kernel("run").launch(1, [(&data).into()]), &[]).wait();
    t.assert_data(&data, &[expected]);
}

#[test]
fn a_program_that_was_never_built_answers_queries_and_can_be_released() {
    test().zeal_only().run(|t| {
        let program = unbuilt(t, SEVEN);
        assert_eq!(state(&program, t.device), [UR_PROGRAM_BUILD_STATUS_NONE, UR_PROGRAM_BINARY_TYPE_NONE]);
        assert_eq!(query(&program, UR_PROGRAM_INFO_IL), Ok(compile::spirv(SEVEN)));
        assert!(binaries(&program).iter().all(Vec::is_empty));
        // SAFETY: the program is alive.
        let kernel =
            Owned::try_create(|out| unsafe { Ur.urKernelCreate(program.raw(), c"run".as_ptr(), out) });
        assert_eq!(kernel.unwrap_err(), UR_RESULT_ERROR_INVALID_PROGRAM_EXECUTABLE);
    });
}

#[test]
fn a_built_program_knows_its_kernels_and_options_and_its_binary_runs() {
    test().zeal_only().run(|t| {
        let program = unbuilt(t, SEVEN);
        build_for(t, &program, t.device, 0, c"-ze-opt-disable");
        assert_eq!(
            state(&program, t.device),
            [UR_PROGRAM_BUILD_STATUS_SUCCESS, UR_PROGRAM_BINARY_TYPE_EXECUTABLE]
        );
        assert_eq!(build_text(t, &program, UR_PROGRAM_BUILD_INFO_OPTIONS), "-ze-opt-disable");
        assert_eq!(query(&program, UR_PROGRAM_INFO_KERNEL_NAMES).unwrap(), b"run\0");
        assert_eq!(query(&program, UR_PROGRAM_INFO_NUM_KERNELS).unwrap(), 1usize.to_ne_bytes());

        let binary = binaries(&program).remove(0);
        let copy = from_binary(t, t.device, &binary);
        assert_eq!(binaries(&copy), [binary]);
        // SAFETY: the handles are alive, and a null binary is to be refused.
        unsafe {
            assert_eq!(Ur.urProgramCompile(t.raw(), copy.raw(), null()), UR_RESULT_ERROR_INVALID_OPERATION);
            let absent = Ur.urProgramCreateWithBinary(
                t.raw(),
                1,
                &mut { t.device },
                &mut 8,
                &mut null(),
                null(),
                &mut null_mut(),
            );
            assert_eq!(absent, UR_RESULT_ERROR_INVALID_VALUE);
        }
        assert_eq!(link(t, &[&copy]).0, UR_RESULT_ERROR_INVALID_OPERATION);
        check(build(t, &copy));
        assert_gives(t, t.device, &copy, 7);
    });
}

#[test]
fn bad_spirv_gives_a_build_failure_with_a_log_that_can_be_read_twice() {
    test().zeal_only().run(|t| {
        let spirv = compile::spirv(SEVEN);
        // SAFETY: the text has the length given.
        let text = Program::try_create(|out| unsafe {
            Ur.urProgramCreateWithIL(t.raw(), SEVEN.as_ptr().cast(), SEVEN.len(), null(), out)
        });
        assert_eq!(text.unwrap_err(), UR_RESULT_ERROR_INVALID_BINARY);

        let unknown_version = [&spirv[..4], &[0x7f; 4], &spirv[8..]].concat();
        let no_length = [&spirv[..20], &[0; 4], &spirv[20..]].concat();
        for damaged in [&unknown_version, &no_length, &spirv[..8], &spirv[..24]] {
            let program = t.unbuilt_program(damaged);
            assert_eq!(build(t, &program), UR_RESULT_ERROR_PROGRAM_BUILD_FAILURE);
            let log = build_text(t, &program, UR_PROGRAM_BUILD_INFO_LOG);
            assert!(!log.is_empty() && t.last_error().contains(&log), "{log}");
            assert_eq!(build_text(t, &program, UR_PROGRAM_BUILD_INFO_LOG), log);
            assert_eq!(
                state(&program, t.device),
                [UR_PROGRAM_BUILD_STATUS_ERROR, UR_PROGRAM_BINARY_TYPE_NONE]
            );
        }
    });
}

#[test]
fn specialization_constants_are_checked_and_copied() {
    test().zeal_only().run(|t| {
        let program = unbuilt(t, CONSTANTS);
        let mut value = 20u32.to_ne_bytes();
        check(set_constant(&program, 3, &value));
        check(set_constant(&program, 9, &(300u64 << 32).to_ne_bytes()));
        value.fill(0xff);
        assert_eq!(set_constant(&program, 9, &value), UR_RESULT_ERROR_INVALID_VALUE);
        assert_eq!(set_constant(&program, 4, &value), UR_RESULT_ERROR_INVALID_SPEC_ID);
        check(build(t, &program));
        assert_gives(t, t.device, &program, 320);
        assert_gives(t, t.device, &t.program(CONSTANTS), 1);
    });
}

#[test]
fn compiled_programs_link_and_an_unresolved_import_is_named_in_the_log() {
    test().zeal_only().run(|t| {
        let (caller, library) = (compiled(t, IMPORTS), compiled(t, EXPORTS));
        assert_eq!(state(&caller, t.device)[1], UR_PROGRAM_BINARY_TYPE_COMPILED_OBJECT);
        let (result, linked) = link(t, &[&caller, &library]);
        check(result);
        assert_gives(t, t.device, &linked.unwrap(), 42);

        let (result, failed) = link(t, &[&caller]);
        assert_eq!(result, UR_RESULT_ERROR_PROGRAM_LINK_FAILURE);
        assert!(build_text(t, &failed.unwrap(), UR_PROGRAM_BUILD_INFO_LOG).contains("answer"));
        assert_eq!(build(t, &caller), UR_RESULT_ERROR_PROGRAM_BUILD_FAILURE);
        assert!(matches!(link(t, &[&unbuilt(t, SEVEN)]), (UR_RESULT_ERROR_INVALID_OPERATION, None)));
    });
}

#[test]
fn a_dynamically_linked_library_outlives_its_program() {
    test().zeal_only().since(Release::V2026_0).run(|t| {
        let (caller, library) = (unbuilt(t, IMPORTS), unbuilt(t, EXPORTS));
        build_for(t, &caller, t.device, UR_EXP_PROGRAM_FLAG_ALLOW_UNRESOLVED_SYMBOLS, c"");
        build_for(t, &library, t.device, 0, c"-library-compilation");
        // SAFETY: the array has both programs, which are alive.
        let link = |count| unsafe {
            Ur.urProgramDynamicLinkExp(t.raw(), count, [caller.raw(), library.raw()].as_ptr())
        };
        assert_eq!(link(1), UR_RESULT_ERROR_PROGRAM_LINK_FAILURE);
        assert!(t.last_error().contains("answer"), "{}", t.last_error());
        check(link(2));
        if t.setup.bed == Bed::Cpu {
            assert_eq!(t.calls_to("zeModuleDestroy", || drop(library)), 0);
        } else {
            drop(library);
        }
        assert_gives(t, t.device, &caller, 42);
    });
}

#[test]
fn a_program_is_built_device_by_device() {
    test().zeal_only().devices(2, false).run(|t| {
        let (program, [first, second]) = (unbuilt(t, SEVEN), t.devices[..].try_into().unwrap());
        build_for(t, &program, second, 0, c"");
        assert_eq!(
            [first, second].map(|device| state(&program, device)[0]),
            [UR_PROGRAM_BUILD_STATUS_NONE, UR_PROGRAM_BUILD_STATUS_SUCCESS]
        );
        assert_eq!(binaries(&program).iter().map(Vec::is_empty).collect::<Vec<_>>(), [true, false]);
        assert_gives(t, second, &program, 7);

        let copy = from_binary(t, second, &binaries(&program)[1]);
        check(build(t, &copy));
        assert_gives(t, second, &copy, 7);

        assert_eq!(t.calls_to("zeModuleCreate", || check(build(t, &program))), 1);
        assert_gives(t, first, &program, 7);
        assert_eq!(build(&Context::new(&[first]), &program), UR_RESULT_ERROR_INVALID_PROGRAM);
    });
}

#[test]
fn symbols_are_found_or_named_as_missing() {
    test().zeal_only().run(|t| {
        let source =
            "global uint table[5] = {1}; kernel void run(global uint *data) { *data = table[*data]++; }";
        let program = unbuilt(t, source);
        build_for(t, &program, t.device, 0, c"-ze-take-global-address");
        let (mut size, mut pointer) = (0, null_mut());
        // SAFETY: the handles are alive, and the outputs are locals.
        unsafe {
            let mut function = |name: &CStr| {
                Ur.urProgramGetFunctionPointer(t.device, program.raw(), name.as_ptr(), &mut pointer)
            };
            assert_eq!(function(c"walk"), UR_RESULT_ERROR_INVALID_KERNEL_NAME);
            assert!(matches!(
                function(c"run"),
                UR_RESULT_SUCCESS | UR_RESULT_ERROR_FUNCTION_ADDRESS_NOT_AVAILABLE
            ));
            let mut global = |name: &CStr| {
                Ur.urProgramGetGlobalVariablePointer(
                    t.device,
                    program.raw(),
                    name.as_ptr(),
                    &mut size,
                    &mut pointer,
                )
            };
            assert_eq!(global(c"chair"), UR_RESULT_ERROR_INVALID_VALUE);
            assert!(t.last_error().contains("chair"));
            check(global(c"table"));
        }
        assert!(size == size_of::<[u32; 5]>() && !pointer.is_null(), "{size} bytes at {pointer:?}");
    });
}

#[test]
fn an_adopted_module_runs_and_is_destroyed_only_if_it_was_given() {
    test().zeal_only().run(|t| {
        let spirv = compile::spirv(SEVEN);
        let desc = ze_module_desc_t {
            stype: ZE_STRUCTURE_TYPE_MODULE_DESC,
            format: ZE_MODULE_FORMAT_IL_SPIRV,
            inputSize: spirv.len(),
            pInputModule: spirv.as_ptr(),
            ..Default::default()
        };
        // SAFETY: the handles are alive, and the module is given away last.
        unsafe {
            let module = out(|module| {
                Ze.zeModuleCreate(native_context(t), native_device(t.device), &desc, module, null_mut())
            });
            for owned in [false, true] {
                let properties = ur_program_native_properties_t {
                    stype: UR_STRUCTURE_TYPE_PROGRAM_NATIVE_PROPERTIES,
                    pNext: null_mut(),
                    isNativeHandleOwned: owned,
                };
                let program = Program::create(|out| {
                    Ur.urProgramCreateWithNativeHandle(module as _, t.raw(), &properties, out)
                });
                assert_eq!(out(|back| Ur.urProgramGetNativeHandle(program.raw(), back)), module as usize);
                assert_gives(t, t.device, &program, 7);
            }
        }
        assert!(t.setup.bed != Bed::Cpu || t.control.counter("live:module") == 0);
    });
}

#[test]
fn whichever_driver_call_fails_nothing_leaks_and_the_build_can_be_tried_again() {
    test().zeal_only().noop().devices(2, true).run(|t| {
        for nth in 1.. {
            let program = unbuilt(t, SEVEN);
            // SAFETY: the program is alive.
            let kernel =
                || Owned::try_create(|out| unsafe { Ur.urKernelCreate(program.raw(), c"run".as_ptr(), out) });
            let attempt = || Some(build(t, &program)).filter(|&result| result != 0).map_or_else(kernel, Err);
            t.control.fail(None, nth, ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY);
            let (result, missed) = (attempt(), t.control.counter("fault_pending") == 1);
            t.control.fail(None, 0, 0);
            assert!(
                matches!(result, Ok(_) | Err(UR_RESULT_ERROR_OUT_OF_HOST_MEMORY)),
                "call {nth}: {result:?}"
            );
            attempt().unwrap();
            drop((result, program));
            assert_eq!(
                ["live:module", "live:kernel"].map(|name| t.control.counter(name)),
                [0, 0],
                "call {nth}"
            );
            if missed {
                assert!(nth > 8, "only {nth} calls were made");
                break;
            }
        }
    });
}
