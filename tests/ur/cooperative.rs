//! Cooperative launches. The driver hangs the list of one that has too many groups, so it must never see one.

use std::ptr::{null, null_mut};

use test_support::*;
use ur_sys::*;

use crate::commands::*;

const SCRATCH: &str = "kernel void scratch(global uint *out, local uint *shared) {
    shared[get_local_id(0)] = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[0] = shared[0];
}";
const GROUP: usize = 32;
const KIB: usize = 1 << 10;

struct Rig<'a> {
    t: &'a Fixture,
    kernel: Kernel,
    queue: Queue,
    out: Usm<u32>,
}

impl Rig<'_> {
    fn suggested(&self, local: usize) -> usize {
        let (kernel, device) = (self.kernel.raw(), self.t.device);
        out(|out| ur!(urKernelSuggestMaxCooperativeGroupCount(kernel, device, 1, &GROUP, local, out)))
            as usize
    }

    fn launch(&self, groups: usize, local: usize) -> ur_result_t {
        let argument = |index, type_, size, value| {
            let stype = UR_STRUCTURE_TYPE_EXP_KERNEL_ARG_PROPERTIES;
            ur_exp_kernel_arg_properties_t { stype, pNext: null_mut(), type_, index, size, value }
        };
        let arguments = [
            argument(
                0,
                UR_EXP_KERNEL_ARG_TYPE_POINTER,
                8,
                ur_exp_kernel_arg_value_t { pointer: self.out.raw() },
            ),
            argument(1, UR_EXP_KERNEL_ARG_TYPE_LOCAL, local, Default::default()),
        ];
        let properties = ur_kernel_launch_ext_properties_t {
            stype: UR_STRUCTURE_TYPE_KERNEL_LAUNCH_EXT_PROPERTIES,
            pNext: null_mut(),
            flags: UR_KERNEL_LAUNCH_FLAG_COOPERATIVE,
        };
        let (kernel, global, arguments) = (self.kernel.raw(), groups * GROUP, arguments.as_ptr());
        enqueue!(
            self.queue,
            urEnqueueKernelLaunchWithArgsExp(kernel, 1, &0, &global, &GROUP, 2, arguments, &properties)
        )
    }

    /// Sizes on both sides of the steps to which the driver rounds.
    fn sizes(&self) -> impl Iterator<Item = usize> {
        let most = self.t.device_info::<u64>(UR_DEVICE_INFO_LOCAL_MEM_SIZE) as usize;
        [KIB, 9 * KIB, 17 * KIB, 24 * KIB, 33 * KIB, 49 * KIB, 64 * KIB + 4]
            .into_iter()
            .filter(move |&size| size <= most)
    }
}

fn with_rig(body: impl FnOnce(&Rig<'_>)) {
    test().zeal_only().since(Release::V2026_0).env("ZEAL_CPU_COOPERATIVE", "1").run(|t| {
        let (kernel, queue, out) = (t.program(SCRATCH).kernel("scratch"), t.queue(IN_ORDER), t.host(&[0]));
        let rig = Rig { t, kernel, queue, out };
        body(&rig);
        assert!(eventually(|| is_empty(&rig.queue)), "the list hangs");
        rig.queue.finish();
        t.assert_data(&rig.out, &[1]);
    });
}

#[test]
fn a_launch_is_judged_by_its_own_local_arguments_and_not_by_the_last_ones() {
    with_rig(|rig| {
        let (large, many) = (rig.sizes().last().unwrap(), rig.suggested(0));
        for _ in 0..2 {
            assert_eq!(rig.launch(many, large), UR_RESULT_ERROR_OUT_OF_RESOURCES);
            assert!(rig.t.last_error().contains("can run at once"));
            check(rig.launch(1, large));
            rig.queue.finish();
            check(rig.launch(many, 4 * GROUP));
            rig.queue.finish();
        }
    });
}

#[test]
fn the_suggested_number_of_groups_can_be_launched_and_is_at_least_half_of_the_most() {
    with_rig(|rig| {
        for local in rig.sizes() {
            let groups = rig.suggested(local);
            assert_eq!(rig.launch(groups, local), UR_RESULT_SUCCESS, "{groups} groups of {local} bytes");
            assert_eq!(rig.launch(2 * groups + 1, local), UR_RESULT_ERROR_OUT_OF_RESOURCES);
        }
    });
}

#[test]
fn the_suggestion_does_not_depend_on_earlier_launches() {
    with_rig(|rig| {
        let before = rig.suggested(KIB);
        check(rig.launch(1, rig.sizes().last().unwrap()));
        rig.queue.finish();
        assert_eq!(rig.suggested(KIB), before);
    });
}
