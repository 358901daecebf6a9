//! Building, linking and saving modules, from good input and bad.

use test_support::compile::spirv;
use zeal_cpu::spirv::parse;

use crate::rig::*;

pub const CALLER: &str = "uint twice(uint); kernel void call(global uint *data) { *data = twice(*data); }";
pub const CALLEE: &str = "uint twice(uint x) { return 2 * x; }";

pub fn doubles(rig: &Rig, module: ze_module_handle_t) {
    let data = rig.words([21]);
    rig.list().launch(Kernel::of(module, "call").with(0, data), NO_EVENT, &[]).finish();
    assert_eq!(data.get(), [42]);
}

fn binary_of(module: ze_module_handle_t) -> Vec<u8> {
    let mut size = 0;
    ok!(zeModuleGetNativeBinary(module, &mut size, null_mut()));
    let mut binary = vec![0; size];
    ok!(zeModuleGetNativeBinary(module, &mut size, binary.as_mut_ptr()));
    binary
}

#[test]
fn modules_link_statically_and_their_binary_loads_again() {
    device().check(|rig| {
        let parts = [CALLER, CALLEE].map(spirv);
        let (sizes, mut inputs) =
            (parts.each_ref().map(Vec::len), parts.each_ref().map(|part| part.as_ptr()));
        let mut program =
            with!(ze_module_program_exp_desc_t, ZE_STRUCTURE_TYPE_MODULE_PROGRAM_EXP_DESC, count: 2);
        (program.inputSizes, program.pInputModules) = (sizes.as_ptr(), inputs.as_mut_ptr());
        let desc =
            ze_module_desc_t { pNext: link(&mut program), ..module_desc(ZE_MODULE_FORMAT_IL_SPIRV, &[0]) };
        let module = rig.try_module(desc).unwrap();
        doubles(rig, module);

        let mut binary = binary_of(module);
        doubles(rig, rig.try_module(module_desc(ZE_MODULE_FORMAT_NATIVE, &binary)).unwrap());
        binary[100] ^= 1;
        let refusal = rig.try_module(module_desc(ZE_MODULE_FORMAT_NATIVE, &binary));
        assert_eq!(refusal, Err((ZE_RESULT_ERROR_INVALID_NATIVE_BINARY, "the binary is damaged".into())));
    });
}

#[test]
fn a_module_with_imports_waits_for_a_dynamic_link() {
    device().check(|rig| {
        let (mut modules, mut log) = ([CALLER, CALLEE].map(|source| rig.module(source)), null_mut());
        assert_eq!(get!(zeModuleGetProperties(modules[0])).flags, ZE_MODULE_PROPERTY_FLAG_IMPORTS);
        let desc = with!(ze_kernel_desc_t, ZE_STRUCTURE_TYPE_KERNEL_DESC, pKernelName: c"call".as_ptr());
        assert_eq!(
            ze!(zeKernelCreate(modules[0], &desc, &mut null_mut())),
            ZE_RESULT_ERROR_INVALID_MODULE_UNLINKED
        );
        assert_eq!(
            ze!(zeModuleDynamicLink(1, modules.as_mut_ptr(), &mut log)),
            ZE_RESULT_ERROR_MODULE_LINK_FAILURE
        );
        assert!(log_text(log).contains("twice"), "{}", log_text(log));
        ok!(zeModuleDynamicLink(2, modules.as_mut_ptr(), null_mut()));
        doubles(rig, modules[0]);
    });
}

#[test]
fn a_global_is_device_memory_that_kernels_see() {
    device().check(|rig| {
        let module =
            rig.module("global uint table[2] = {1, 2}; kernel void sum(void) { table[0] += table[1]; }");
        let mut size = 0;
        let table = Words(get!(zeModuleGetGlobalPointer(module, c"table".as_ptr(), &mut size)));
        rig.list().store(table, 40, NO_EVENT).launch(Kernel::of(module, "sum"), NO_EVENT, &[]).finish();
        assert_eq!((size, table.get()), (8, [42, 2]));
        assert_eq!(
            ze!(zeModuleGetGlobalPointer(module, c"other".as_ptr(), &mut size, &mut null_mut())),
            INVALID
        );
    });
}

#[test]
fn a_function_has_an_address() {
    device().check(|rig| {
        let module = rig.module(&format!("{CALLEE} {CALLER}"));
        assert!(!get!(zeModuleGetFunctionPointer(module, c"call".as_ptr())).is_null());
        let missing = ze!(zeModuleGetFunctionPointer(module, c"other".as_ptr(), &mut null_mut()));
        assert_eq!(missing, ZE_RESULT_ERROR_INVALID_FUNCTION_NAME);
    });
}

#[test]
fn a_kernel_reports_what_its_source_requires() {
    let source = "
        __attribute__((reqd_work_group_size(32, 2, 1), intel_reqd_sub_group_size(16)))
        kernel void fixed(global uint *data) {
          local uint scratch[64];
          scratch[get_local_linear_id()] = *data;
          barrier(CLK_LOCAL_MEM_FENCE);
          *data = scratch[*data];
        }";
    device().check(|rig| {
        let found = get!(zeKernelGetProperties(Kernel::of(rig.module(source), "fixed").0));
        assert_eq!(
            [found.requiredGroupSizeX, found.requiredGroupSizeY, found.requiredGroupSizeZ],
            [32, 2, 1]
        );
        assert_eq!([found.numKernelArgs, found.requiredSubgroupSize, found.maxSubgroupSize], [1, 16, 16]);
        assert_eq!(found.localMemSize, 256);
    });
}

/// Seeded damage: a cut, or a word that is replaced by a small number or by another word.
fn damaged(good: &[u8], seed: u64) -> Vec<u8> {
    let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), good.to_vec());
    let [at, other] = [(); 2].map(|()| random.usize(1..good.len() / 4) * 4);
    match random.u8(..8) {
        0 => bytes.truncate(at),
        1..4 => bytes.copy_within(other..other + 4, at),
        _ => bytes[at] = random.u8(..),
    }
    bytes
}

#[test]
fn the_parser_takes_any_damage() {
    let good = spirv(KERNELS);
    assert_eq!(parse(&good).unwrap().kernels.len(), 5);
    let refused = (0..2000).filter(|&seed| parse(&damaged(&good, seed)).is_err()).count();
    assert!(refused > 200, "{refused}");
}

#[test]
fn bad_spirv_fails_with_a_log_and_the_device_goes_on() {
    device().check(|rig| {
        let good = spirv(&format!("{CALLEE} {CALLER}"));
        let inputs = (0..24).map(|seed| damaged(&good, seed)).chain([b"not SPIR-V at all".to_vec()]);
        let failures: Vec<_> = inputs
            .filter_map(|bad| rig.try_module(module_desc(ZE_MODULE_FORMAT_IL_SPIRV, &bad)).err())
            .collect();
        assert!(failures.len() > 8);
        assert!(
            failures
                .iter()
                .all(|(error, log)| *error == ZE_RESULT_ERROR_MODULE_BUILD_FAILURE && !log.is_empty())
        );
        doubles(rig, rig.try_module(module_desc(ZE_MODULE_FORMAT_IL_SPIRV, &good)).unwrap());
    });
}

/// SPIR-V for `kernel void put(global uint *to) { *to = CONSTANT_7; }`, since OpenCL C has no such constants.
fn specializable() -> Vec<u8> {
    let name = u32::from_le_bytes(*b"put\0");
    let (void, uint, pointer, signature, constant, function, to, label) = (1, 2, 3, 4, 5, 6, 7, 8);
    let instructions: [(u32, &[u32]); 16] = [
        (17, &[4]),                            // Capability Addresses
        (17, &[6]),                            // Capability Kernel
        (14, &[2, 2]),                         // MemoryModel Physical64 OpenCL
        (15, &[6, function, name]),            // EntryPoint
        (71, &[constant, 1, 7]),               // Decorate SpecId
        (19, &[void]),                         // TypeVoid
        (21, &[uint, 32, 0]),                  // TypeInt
        (32, &[pointer, 5, uint]),             // TypePointer CrossWorkgroup
        (33, &[signature, void, pointer]),     // TypeFunction
        (50, &[uint, constant, 1]),            // SpecConstant
        (54, &[void, function, 0, signature]), // Function
        (55, &[pointer, to]),                  // FunctionParameter
        (248, &[label]),                       // Label
        (62, &[to, constant]),                 // Store
        (253, &[]),                            // Return
        (56, &[]),                             // FunctionEnd
    ];
    let encode = |(opcode, operands): (u32, &[u32])| {
        [&[(operands.len() as u32 + 1) << 16 | opcode], operands].concat()
    };
    let header = [0x0723_0203, 0x1_0000, 0, label + 1, 0];
    header.into_iter().chain(instructions.into_iter().flat_map(encode)).flat_map(u32::to_le_bytes).collect()
}

#[test]
fn a_specialization_constant_reaches_the_kernel_and_stays_in_the_binary() {
    device().check(|rig| {
        let put = |module| {
            let data = rig.words([0]);
            rig.list().launch(Kernel::of(module, "put").with(0, data), NO_EVENT, &[]).finish();
            data.get()
        };
        let (code, mut value) = (specializable(), 42u32);
        let mut values = [link(&mut value).cast_const()];
        let constants =
            ze_module_constants_t { numConstants: 1, pConstantIds: &7, pConstantValues: values.as_mut_ptr() };
        let plain = module_desc(ZE_MODULE_FORMAT_IL_SPIRV, &code);
        let special = rig.try_module(ze_module_desc_t { pConstants: &constants, ..plain }).unwrap();
        let reloaded = rig.try_module(module_desc(ZE_MODULE_FORMAT_NATIVE, &binary_of(special))).unwrap();
        assert_eq!([rig.try_module(plain).unwrap(), special, reloaded].map(put), [[1], [42], [42]]);
    });
}

/// Only the runtime's library for AVX-512 has these functions for 32 lanes in a branch.
#[test]
fn math_in_a_branch_builds_for_sub_groups_of_32_without_avx_512() {
    let source = "
        __attribute__((intel_reqd_sub_group_size(32))) kernel void math(global uint *data) {
          int n = data[get_sub_group_local_id()];
          float2 pair = (float2)(n, 1);
          if (n) data[get_global_id(0)] = rint(pown(-3.f * n, n) + pown(2.0 * n, n) + rootn(9.f * n * n, n)
            + ldexp(1.f * n, n + 8) + 10000 * ilogb(8.0 * n) + pown(pair, (int2)(n)).x);
        }";
    device().env("ZEAL_CPU_CACHE", "off").env("CL_CONFIG_CPU_TARGET_ARCH", "core-avx2").check(|rig| {
        let data = rig.words([0; 32]).set([0, 2]);
        rig.list()
            .launch(Kernel::of(rig.module(source), "math").with(0, data).group(32), NO_EVENT, &[])
            .finish();
        assert_eq!(data.get(), [0, 36 + 16 + 6 + 2048 + 40000 + 4, 0]);
    });
}

#[test]
fn what_only_a_gpu_can_run_is_refused_by_name() {
    device().check(|rig| {
        for (capability, name) in [(5617u32, "ESIMD;"), (6236, "(DPAS);"), (5584, "IntegerFunctions2INTEL;")]
        {
            let mut code = spirv(KERNELS);
            code.splice(20..20, [2 << 16 | 17, capability].into_iter().flat_map(u32::to_le_bytes));
            let (_, log) = rig.try_module(module_desc(ZE_MODULE_FORMAT_IL_SPIRV, &code)).unwrap_err();
            assert!(
                log.starts_with("the CPU device cannot run") && log.lines().next().unwrap().contains(name),
                "{log}"
            );
        }
    });
}
