//! The sub-groups that a kernel gets.

use test_support::compile::spirv;

use crate::rig::*;

/// The first kernel counts on 32 without saying so, as XLA's reductions do.
const SOURCE: &str = "
    __attribute__((noinline)) uint count(void) { return sub_group_reduce_add(1u); }
    kernel void unsized(global uint *out) { *out = count(); }
    kernel void asking(global uint *out) { *out = get_max_sub_group_size(); }
    __attribute__((intel_reqd_sub_group_size(16))) kernel void sixteen(global uint *out) { *out = count(); }
    __attribute__((intel_reqd_sub_group_size(16))) kernel void lanes(global uint *out) {
      out[get_local_linear_id()] = 100 * get_sub_group_id() + get_sub_group_local_id();
    }
    kernel void ids(global uint *out) {
      size_t x = get_global_id(0) - get_global_offset(0), y = get_global_id(1) - get_global_offset(1);
      if (get_max_sub_group_size()) out[y * get_global_size(0) + x] = 1000 * get_group_id(1) + 100 * get_local_id(1)
        + 10 * get_local_size(1) + get_global_id(1);
    }
    kernel void plain(global uint *out) { *out = work_group_reduce_add(1u); }
";

fn answer(rig: &Rig, module: ze_module_handle_t, name: &str) -> u32 {
    let out = rig.words([0]);
    rig.list().launch(Kernel::of(module, name).with(0, out).group(64), NO_EVENT, &[]).finish();
    out.get::<1>()[0]
}

#[test]
fn a_kernel_that_uses_sub_groups_gets_32_unless_it_requires_a_size() {
    for test in [device(), device().env("CL_CONFIG_CPU_TARGET_ARCH", "core-avx2")] {
        test.check(|rig| {
            let binary = zeal_cpu::native::encode(&[zeal_cpu::native::Unit {
                spirv: spirv(SOURCE),
                ..Default::default()
            }]);
            let stored = rig.try_module(module_desc(ZE_MODULE_FORMAT_NATIVE, &binary)).unwrap();
            for module in [rig.module(SOURCE), stored] {
                let answers = ["unsized", "asking", "sixteen", "plain"].map(|name| answer(rig, module, name));
                assert_eq!(answers, [32, 32, 16, 64]);
                assert_eq!(get!(zeKernelGetProperties(Kernel::of(module, "unsized").0)).maxSubgroupSize, 32);
            }
        });
    }
}

#[test]
fn only_kernels_that_can_tell_the_size_count_as_using_sub_groups() {
    let kernels = zeal_cpu::spirv::parse(&spirv(SOURCE)).unwrap().kernels;
    let others: Vec<_> = kernels.iter().filter(|it| !it.effects.uses_sub_groups).map(|it| &it.name).collect();
    assert_eq!(others, ["plain"]);
}

#[test]
fn sub_groups_are_filled_row_after_row_as_on_a_gpu() {
    device().check(|rig| {
        let (out, module) = (rig.words([0; 48]), rig.module(SOURCE));
        for [x, y, z] in [[48, 1, 1], [8, 6, 1], [1, 48, 1], [24, 2, 1], [4, 4, 3]] {
            let kernel = Kernel::of(module, "lanes").with(0, out);
            ok!(zeKernelSetGroupSize(kernel.0, x, y, z));
            rig.list().launch(kernel, NO_EVENT, &[]).finish();
            assert_eq!(
                out.get::<48>(),
                std::array::from_fn(|n| (n / 16 * 100 + n % 16) as u32),
                "{x} {y} {z}"
            );
        }
    });
}

#[test]
fn work_items_keep_their_ids_where_a_sub_group_spans_rows_and_an_offset_is_told_of() {
    for [x, y] in [[0, 0], [5, 2]] {
        let output = device().run_bare(|| {
            let rig = Rig::new();
            let (list, out) = (rig.list(), rig.words([0; 24]));
            let kernel = Kernel::of(rig.module(SOURCE), "ids").with(0, out);
            ok!(zeKernelSetGroupSize(kernel.0, 2, 3, 1));
            ok!(zeKernelSetGlobalOffsetExp(kernel.0, x, y, 0));
            let groups = ze_group_count_t { groupCountX: 2, groupCountY: 2, groupCountZ: 1 };
            ok!(zeCommandListAppendLaunchKernel(list.0, kernel.0, &groups, NO_EVENT, 0, null_mut()));
            list.finish();
            let rows = std::array::from_fn(|n| n as u32 / 4);
            assert_eq!(out.get::<24>(), rows.map(|row| 1000 * (row / 3) + 100 * (row % 3) + 30 + row + y));
        });
        output.inspect(|output| {
            assert_eq!(output.stderr.contains("it has a global offset"), x != 0, "{output}")
        });
    }
}

#[test]
fn kernels_share_their_modules_variables_whatever_their_work_groups() {
    let source = "global uint total; kernel void count(global uint *out) {
        if (get_local_linear_id() == 0) *out = total += get_max_sub_group_size(); }";
    let output = device().run_bare(|| {
        let rig = Rig::new();
        let out = rig.words([0]);
        let kernel = Kernel::of(rig.module(source), "count").with(0, out).group(64);
        let list = rig.list().launch(kernel, NO_EVENT, &[]);
        ok!(zeKernelSetGroupSize(kernel.0, 48, 2, 1));
        list.launch(kernel, NO_EVENT, &[]).finish();
        assert_eq!(out.get(), [64]);
    });
    output.inspect(|output| assert!(output.stderr.contains("its module has global variables"), "{output}"));
}

/// The first release named an entry after the unit as the program gave it.
#[test]
fn a_module_whose_kernels_were_given_a_size_has_a_new_place_in_the_cache() {
    let folder = test_support::artifacts::scratch("cpu-cache-sub-groups");
    device().env("ZEAL_CPU_CACHE", &folder).check(|rig| {
        std::fs::remove_dir_all(&folder).unwrap();
        let has_old_name = |source| {
            let binary = zeal_cpu::native::encode(&[zeal_cpu::native::Unit {
                spirv: spirv(source),
                ..Default::default()
            }]);
            let end = format!("{:016x}", zeal_cpu::native::checksum(&binary));
            rig.module(source);
            std::fs::read_dir(&folder)
                .unwrap()
                .any(|file| file.unwrap().file_name().to_str().unwrap().ends_with(&end))
        };
        assert_eq!([KERNELS, SOURCE].map(has_old_name), [true, false]);
    });
}
