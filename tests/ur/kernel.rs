//! Kernels: what they say of themselves, their settings and their native handles.

use std::ptr::{null, null_mut};

use level_zero_sys::*;
use test_support::*;
use ur_sys::*;

const SHAPED: &str = "
    __attribute__((reqd_work_group_size(4, 2, 1), intel_reqd_sub_group_size(16)))
    kernel void shaped(global uint *data, uint value) {
        local uint shared[64];
        shared[get_local_linear_id()] = value;
        barrier(CLK_LOCAL_MEM_FENCE);
        data[get_global_linear_id()] = shared[data[0]];
    }";

fn set<T>(kernel: &Kernel, name: ur_kernel_exec_info_t, value: T) -> ur_result_t {
    // SAFETY: the value has the size given.
    unsafe { Ur.urKernelSetExecInfo(kernel.raw(), name, size_of::<T>(), null(), (&raw const value).cast()) }
}

#[test]
fn a_kernel_describes_itself() {
    test().run(|t| {
        let program = t.program(SHAPED);
        let kernel = program.kernel("shaped");
        // SAFETY: the handles are alive, and the outputs come from the helpers.
        unsafe {
            let ask = |name| {
                let kernel = kernel.raw();
                move |n, p, r| Ur.urKernelGetInfo(kernel, name, n, p, r)
            };
            assert_eq!(info_string(ask(UR_KERNEL_INFO_FUNCTION_NAME)), "shaped");
            assert_eq!(info::<u32>(ask(UR_KERNEL_INFO_NUM_ARGS)), 2);
            assert_eq!(info::<ur_program_handle_t>(ask(UR_KERNEL_INFO_PROGRAM)), program.raw());
            assert_eq!(info::<ur_context_handle_t>(ask(UR_KERNEL_INFO_CONTEXT)), t.raw());
            assert_eq!(info_bytes(ask(UR_KERNEL_INFO_SPILL_MEM_SIZE)), Ok(vec![0; 4 * t.devices.len()]));
            assert!(info_bytes(ask(UR_KERNEL_INFO_ATTRIBUTES)).unwrap().ends_with(&[0]));
            if t.setup.adapter == Adapter::Zeal {
                let registers = info_bytes(ask(UR_KERNEL_INFO_NUM_REGS));
                let told = t.setup.bed != Bed::Cpu || t.setup.profile != Profile::Old;
                assert_eq!(registers.ok(), told.then(|| 128u32.to_ne_bytes().to_vec()));
            }

            let group = |name| {
                let kernel = kernel.raw();
                move |n, p, r| Ur.urKernelGetGroupInfo(kernel, t.device, name, n, p, r)
            };
            assert_eq!(info::<[usize; 3]>(group(UR_KERNEL_GROUP_INFO_COMPILE_WORK_GROUP_SIZE)), [4, 2, 1]);
            assert!(info::<usize>(group(UR_KERNEL_GROUP_INFO_WORK_GROUP_SIZE)) >= 8);
            assert!(info::<usize>(group(UR_KERNEL_GROUP_INFO_LOCAL_MEM_SIZE)) >= 256);
            let name = UR_KERNEL_SUB_GROUP_INFO_SUB_GROUP_SIZE_INTEL;
            assert_eq!(
                info::<u32>(|n, p, r| Ur.urKernelGetSubGroupInfo(kernel.raw(), t.device, name, n, p, r)),
                16
            );
        }
    });
}

#[test]
fn an_unknown_name_or_setting_is_refused() {
    test().zeal_only().run(|t| {
        // SAFETY: the program is alive.
        let missing = Owned::try_create(|out| unsafe {
            Ur.urKernelCreate(t.ready_program().raw(), c"absent".as_ptr(), out)
        });
        assert_eq!(missing.unwrap_err(), UR_RESULT_ERROR_INVALID_KERNEL_NAME);
        assert!(t.last_error().contains("\"absent\""));
        let kernel = t.kernel("add");
        check(set(&kernel, UR_KERNEL_EXEC_INFO_CACHE_CONFIG, UR_KERNEL_CACHE_CONFIG_LARGE_SLM));
        assert_eq!(set(&kernel, UR_KERNEL_EXEC_INFO_CACHE_CONFIG, 9u32), UR_RESULT_ERROR_INVALID_VALUE);
        assert_eq!(set(&kernel, UR_KERNEL_EXEC_INFO_CACHE_CONFIG, 1u8), UR_RESULT_ERROR_INVALID_SIZE);
        assert_eq!(set(&kernel, 9, 1u8), UR_RESULT_ERROR_INVALID_ENUMERATION);
    });
}

#[test]
fn indirect_access_reaches_the_launch_on_every_device() {
    const ALL: u32 = ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST
        | ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE
        | ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED;
    test().zeal_only().devices(2, true).run(|t| {
        let flags = |kernel: &Kernel| {
            let on = |&device| {
                t.queue_on(device, IN_ORDER).event(&kernel.launch(1, []), &[]).wait();
                t.control.counter("last_launch_indirect_flags") as u32
            };
            t.devices.iter().map(on).collect::<Vec<_>>()
        };
        let (flagged, listed) = (t.ready_program().kernel("empty"), t.ready_program().kernel("empty"));
        check(set(&flagged, UR_KERNEL_EXEC_INFO_USM_INDIRECT_ACCESS, false));
        assert_eq!(flags(&flagged), [0, 0]);
        check(set(&flagged, UR_KERNEL_EXEC_INFO_USM_INDIRECT_ACCESS, true));
        assert_eq!(flags(&flagged), [ALL, ALL]);
        let data = t.host(&[0]);
        check(set(&listed, UR_KERNEL_EXEC_INFO_USM_PTRS, data.raw()));
        assert_eq!(flags(&listed), [ALL, ALL]);
    });
}

#[test]
fn an_adopted_kernel_runs_and_is_destroyed_only_if_it_was_given() {
    test().zeal_only().run(|t| {
        let (program, data) = (t.ready_program(), t.host(&[0; 2]));
        let desc = ze_kernel_desc_t {
            stype: ZE_STRUCTURE_TYPE_KERNEL_DESC,
            pKernelName: c"add".as_ptr(),
            ..Default::default()
        };
        // SAFETY: the handles are alive, and the native kernel is given away last.
        unsafe {
            let module = out(|native| Ur.urProgramGetNativeHandle(program.raw(), native));
            let native = out(|kernel| Ze.zeKernelCreate(module as _, &desc, kernel)) as ur_native_handle_t;
            for owned in [false, true] {
                let properties = ur_kernel_native_properties_t {
                    stype: UR_STRUCTURE_TYPE_KERNEL_NATIVE_PROPERTIES,
                    pNext: null_mut(),
                    isNativeHandleOwned: owned,
                };
                let kernel = Kernel::from(Owned::create(|out| {
                    Ur.urKernelCreateWithNativeHandle(native, t.raw(), program.raw(), &properties, out)
                }));
                assert_eq!(out(|back| Ur.urKernelGetNativeHandle(kernel.raw(), back)), native);
                t.queue(IN_ORDER).event(&kernel.launch(2, [(&data).into(), 3u32.into()]), &[]).wait();
            }
        }
        t.assert_data(&data, &[6; 2]);
        assert!(t.setup.bed != Bed::Cpu || t.control.counter("live:kernel") == 0);
    });
}

#[test]
fn the_cooperative_group_count_allows_for_local_memory() {
    test().zeal_only().run(|t| {
        let kernel = t.kernel("add");
        let count = |dimensions, size: usize, local: u64| {
            let mut count = 0;
            // SAFETY: the handles are alive, and there is a size for every possible dimension.
            let result = unsafe {
                Ur.urKernelSuggestMaxCooperativeGroupCount(
                    kernel.raw(),
                    t.device,
                    dimensions,
                    [size, 1, 1].as_ptr(),
                    local as usize,
                    &mut count,
                )
            };
            if result == UR_RESULT_SUCCESS { Ok(count) } else { Err(result) }
        };
        let (all, cores) = (
            t.device_info::<u64>(UR_DEVICE_INFO_LOCAL_MEM_SIZE),
            t.device_info::<u32>(UR_DEVICE_INFO_NUM_COMPUTE_UNITS),
        );
        let plain = count(1, 32, 0).unwrap();
        assert!(plain > 0);
        assert_eq!([count(3, 32, all), count(1, 32, all + 1)], [Ok(plain.min(cores)), Ok(0)]);
        assert_eq!(count(4, 32, 0), Err(UR_RESULT_ERROR_INVALID_WORK_DIMENSION));
        assert_eq!([count(1, 0, 0), count(1, 1 << 32, 0)], [Err(UR_RESULT_ERROR_INVALID_WORK_GROUP_SIZE); 2]);
    });
}
