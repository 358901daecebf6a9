//! What each kind of command does to memory.

use test_support::compile;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::rig::*;

#[test]
fn a_launch_copies_the_kernels_state_when_it_is_appended() {
    device().check(|rig| {
        let (list, data) = (rig.list(), rig.words([0; 4]));
        let (kernel, held) = (rig.add(data, 1).group(2), Control.hold());
        list.launch(kernel, NO_EVENT, &[]);
        ok!(zeKernelSetGlobalOffsetExp(kernel.0, 1, 0, 0));
        list.launch(kernel.with(1, 10u32).group(3), NO_EVENT, &[]);
        drop(held);
        list.finish();
        assert_eq!(data.get(), [1, 11, 10, 10]);
    });
}

#[test]
fn a_launch_with_arguments_knows_the_size_of_each() {
    #[repr(C)]
    struct Mixed(u8, u64, [u16; 3]);
    let source = "
        typedef struct { uchar a; ulong b; ushort c[3]; } mixed;
        typedef struct __attribute__((packed)) { uchar a; uint b; } tight;
        kernel void kinds(global uint *out, mixed m, tight t, uint3 v, local uint *scratch, global uint *none, uchar last) {
          scratch[get_local_id(0)] = m.a + m.b + m.c[2];
          barrier(CLK_LOCAL_MEM_FENCE);
          vstore4((uint4)(scratch[0], t.b, v.z, last + !none), 0, out);
        }";
    device().check(|rig| {
        let (list, mut out, kernel) =
            (rig.list(), rig.words([0; 4]), Kernel::of(rig.module(source), "kinds"));
        let (mut mixed, mut tight, mut vector) =
            (Mixed(1, 20, [0, 0, 300]), [9u8, 4, 0, 0, 1], [0u32, 0, 5, 0]);
        let (mut local, mut none, mut last) = (4usize, 0usize, 6u8);
        let mut values = [
            link(&mut out),
            link(&mut mixed),
            link(&mut tight),
            link(&mut vector),
            link(&mut local),
            link(&mut none),
            link(&mut last),
        ];
        let (size, values) =
            (ze_group_size_t { groupSizeX: 1, groupSizeY: 1, groupSizeZ: 1 }, values.as_mut_ptr());
        ok!(zeCommandListAppendLaunchKernelWithArguments(
            list.0,
            kernel.0,
            ONE_GROUP,
            size,
            values,
            null(),
            NO_EVENT,
            0,
            null_mut()
        ));
        list.finish();
        assert_eq!(out.get(), [321, 0x0100_0004, 5, 7]);
    });
    use zeal_cpu::spirv::Parameter::*;
    let parameters = &zeal_cpu::spirv::parse(&compile::spirv(source)).unwrap().kernels[0].parameters;
    assert_eq!(parameters, &[Pointer, Value(24), Value(5), Value(16), Local, Pointer, Value(1)]);
}

fn launch_together(list: List, kernel: Kernel, count: u32) -> ze_result_t {
    let groups = ze_group_count_t { groupCountX: count, ..ONE_GROUP };
    ze!(zeCommandListAppendLaunchCooperativeKernel(list.0, kernel.0, &groups, NO_EVENT, 0, null_mut()))
}

#[test]
fn a_cooperative_launch_past_the_suggested_count_hangs_its_list() {
    device().check(|rig| {
        let (list, data) = (rig.list(), rig.words([1, 2, 3, 4]));
        let kernel = rig.kernel("reverse").with(0, data).group(4);
        ok!(zeKernelSetArgumentValue(kernel.0, 1, 16, null()));
        assert_eq!(get!(zeKernelSuggestMaxCooperativeGroupCount(kernel.0)), 1);
        check(launch_together(list, kernel, 1));
        list.finish();
        assert_eq!(breaks("cooperative-size", || launch_together(list, kernel, 2)), INVALID);
        list.store(data, 0, NO_EVENT);
        assert_eq!(ze!(zeCommandListHostSynchronize(list.0, 10_000_000)), ZE_RESULT_NOT_READY);
        assert_eq!(data.get(), [4, 3, 2, 1]);
    });
}

#[test]
fn a_cooperative_launch_is_judged_by_its_rounded_local_memory() {
    device().env("ZEAL_CPU_COOPERATIVE", "1").check(|rig| {
        let kernel = rig.kernel("reverse").with(0, rig.words([0; 32])).group(4);
        let most = |kib: usize| {
            ok!(zeKernelSetArgumentValue(kernel.0, 1, kib << 10, null()));
            get!(zeKernelSuggestMaxCooperativeGroupCount(kernel.0))
        };
        // Two cores have 256 KiB, which would hold 7 groups of 33 KiB if each did not get 48.
        assert_eq!([most(1), most(32), most(33)], [128, 8, 5]);
        let list = rig.list();
        check(launch_together(list, kernel, 5));
        list.finish();
        assert_eq!(breaks("cooperative-size", || launch_together(list, kernel, 6)), INVALID);
    });
}

#[test]
fn a_query_of_a_pending_timed_launch_blocks() {
    device().check(|rig| {
        let timed = ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE | ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP;
        let (launched, marker, untimed) = (rig.counter_with(timed), rig.counter_with(timed), rig.counter());
        let (kernel, held) = (rig.add(rig.words([0]), 1), Control.hold());
        rig.list().launch(kernel, launched, &[]).barrier(marker, &[]).launch(kernel, untimed, &[]);
        assert_eq!(ze!(zeEventHostSynchronize(launched, 0)), ZE_RESULT_NOT_READY);
        assert!(!is_done(marker) && !is_done(untimed));
        assert_eq!(Control.counter("blocked_queries"), 0);
        let [launched, marker] = [launched as usize, marker as usize];
        let status = std::thread::spawn(move || ze!(zeEventQueryStatus(launched as _)));
        let stamps = std::thread::spawn(move || {
            ze!(zeEventQueryKernelTimestamp(marker as _, &mut Default::default()))
        });
        eventually(|| Control.counter("blocked_queries") == 2);
        drop(held);
        assert_eq!([status.join().unwrap(), stamps.join().unwrap()], [ZE_RESULT_SUCCESS; 2]);
    });
}

#[test]
fn an_executed_list_counts_as_unprinted_until_the_immediate_list_is_found_idle() {
    device().check(|rig| {
        let source = "__attribute__((noinline)) void say(void) { printf(\"\\n\"); }
            kernel void loud(void) { say(); }
            kernel void quiet(void) {}";
        let (module, list, event) = (rig.module(source), rig.list(), rig.counter());
        let recorded = |name| rig.regular().launch(Kernel::of(module, name), NO_EVENT, &[]).close();
        list.run(recorded("quiet"), NO_EVENT).run(recorded("loud"), event);
        wait(event);
        assert_eq!(Control.counter("unprinted"), 1);
        ok!(zeCommandListHostSynchronize(list.0, 0));
        assert_eq!(Control.counter("unprinted"), 0);
    });
}

#[test]
fn kernels_that_are_pending_at_exit_give_one_line() {
    static IS_LATE: AtomicBool = AtomicBool::new(false);
    /// Runs after the device's own handler, as the destructor of an earlier global does.
    extern "C" fn finish_late() {
        IS_LATE.store(true, SeqCst);
        drop(Control.hold());
        eventually(|| Control.counter("pending") == 0);
    }
    let output = device().run_bare(|| {
        // SAFETY: the handler is a plain function.
        unsafe { libc::atexit(finish_late) };
        let rig = Rig::new();
        let kernel = rig.add(rig.words([0]), 1);
        let list = rig.list().call(|| eventually(|| IS_LATE.load(SeqCst)));
        (0..100).for_each(|_| _ = list.launch(kernel, NO_EVENT, &[]));
    });
    output.inspect(|output| assert_eq!(output.stderr.matches("zeal-cpu:").count(), 1, "{}", output.stderr));
}

#[test]
fn a_fill_keeps_its_pattern_and_needs_memory_that_the_device_knows() {
    device().check(|rig| {
        let (list, data, held) = (rig.list(), rig.words([7; 8]), Control.hold());
        let mut pattern = [1, 0, 0, 0, 2, 0, 0, 0];
        check(list.try_fill(data, &pattern, 24, NO_EVENT));
        pattern.fill(9);
        drop(held);
        list.finish();
        assert_eq!(data.get(), [1, 2, 1, 2, 1, 2, 7, 7]);
        assert_eq!(list.try_fill(Words(link(&mut pattern)), &[0], 8, NO_EVENT), INVALID);
    });
}

#[test]
fn a_region_copy_follows_both_pitches() {
    device().check(|rig| {
        let (list, from) = (rig.list(), rig.words(std::array::from_fn::<_, 18, _>(|index| index as u32)));
        let to = rig.words([99; 8]);
        let inner = ze_copy_region_t { originX: 4, originY: 1, originZ: 0, width: 4, height: 2, depth: 2 };
        let corner = ze_copy_region_t { originX: 0, originY: 0, ..inner };
        ok!(zeCommandListAppendMemoryCopyRegion(
            list.0,
            to.0,
            &corner,
            8,
            16,
            from.0,
            &inner,
            12,
            36,
            NO_EVENT,
            0,
            null_mut()
        ));
        list.finish();
        assert_eq!(to.get(), [4, 99, 7, 99, 13, 99, 16, 99]);
    });
}

fn global_ticks(rig: &Rig) -> u64 {
    get!(zeDeviceGetGlobalTimestamps(rig.device, &mut 0))
}

#[test]
fn all_timestamps_come_from_one_clock_in_the_order_of_the_commands() {
    device().check(|rig| {
        let (list, written, copied) = (rig.list(), rig.words([0; 2]), rig.words([0; 8]));
        let counter = rig.counter_with(ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP);
        let mut flag = Rig::event_in(rig.pool(ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP));
        let (regular, held) = (rig.regular().store(copied, 0, NO_EVENT).close(), Control.hold());
        list.store(copied, 0, counter).run(regular, flag);
        ok!(zeCommandListAppendWriteGlobalTimestamp(list.0, written.0.cast(), NO_EVENT, 0, null_mut()));
        ok!(zeCommandListAppendQueryKernelTimestamps(
            list.0,
            1,
            &mut flag,
            copied.0,
            null(),
            NO_EVENT,
            0,
            null_mut()
        ));
        assert_eq!(ze!(zeEventQueryKernelTimestamp(counter, &mut Default::default())), ZE_RESULT_NOT_READY);
        let before = global_ticks(rig);
        drop(held);
        list.finish();
        let [first, second] = [counter, flag].map(|event| get!(zeEventQueryKernelTimestamp(event)).global);
        let [low, high] = written.get().map(u64::from);
        let times = [
            before,
            first.kernelStart,
            first.kernelEnd,
            second.kernelStart,
            second.kernelEnd,
            high << 32 | low,
        ];
        assert!(times.is_sorted() && times[5] <= global_ticks(rig) && times[1] < times[2], "{times:?}");
        assert_eq!(copied.get::<1>(), [second.kernelStart as u32]);
    });
}

#[test]
fn kernel_timestamps_wrap_at_32_bits_while_the_global_clock_goes_on() {
    let test = device().noop().profile(Profile::Max);
    test.env("ZEAL_CPU_CLOCK_WRAP", "0.01").env("ZEAL_CPU_CLOCK_RATE", "2").check(|rig| {
        assert_eq!(rig.properties().timerResolution, 38_400_000);
        eventually(|| global_ticks(rig) >= 1 << 32);
        let event = rig.counter_with(ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP);
        rig.list().barrier(event, &[]).finish();
        assert!(get!(zeEventQueryKernelTimestamp(event)).global.kernelEnd <= global_ticks(rig) - (1 << 32));
    });
}

fn image(rig: &Rig, width: u64, height: u32) -> ze_image_handle_t {
    let (layout, type_) = (ZE_IMAGE_FORMAT_LAYOUT_32, ZE_IMAGE_FORMAT_TYPE_UINT);
    let format = ze_image_format_t { layout, type_, ..Default::default() };
    let desc = with!(ze_image_desc_t, ZE_STRUCTURE_TYPE_IMAGE_DESC, type_: ZE_IMAGE_TYPE_2D, format: format, width: width, height: height);
    get!(zeImageCreate(rig.context, rig.device, &desc))
}

#[test]
fn images_are_copied_sampled_and_written() {
    let source = "
        kernel void shift(read_only image2d_t from, sampler_t sampler, write_only image2d_t to) {
          for (int y = 0; y < 2; y++) {
            int x = get_global_id(0);
            write_imageui(to, (int2)(x, y), read_imageui(from, sampler, (int2)(x + 1, y)) * 10);
          }
        }";
    device().check(|rig| {
        let (list, pixels, [first, second]) = (rig.list(), rig.words([1, 2, 3, 4, 5, 6]), [(); 2].map(|()| image(rig, 3, 2)));
        let desc = with!(ze_sampler_desc_t, ZE_STRUCTURE_TYPE_SAMPLER_DESC, addressMode: ZE_SAMPLER_ADDRESS_MODE_CLAMP);
        let sampler = get!(zeSamplerCreate(rig.context, rig.device, &desc));
        let kernel = Kernel::of(rig.module(source), "shift").with(0, first).with(1, sampler).with(2, second).group(3);
        let corner = ze_image_region_t { originX: 0, originY: 0, originZ: 0, width: 1, height: 1, depth: 1 };
        let last = ze_image_region_t { originX: 2, originY: 1, ..corner };
        ok!(zeCommandListAppendImageCopyFromMemory(list.0, first, pixels.0, null(), NO_EVENT, 0, null_mut()));
        list.launch(kernel, NO_EVENT, &[]);
        ok!(zeCommandListAppendImageCopyRegion(list.0, second, first, &last, &corner, NO_EVENT, 0, null_mut()));
        ok!(zeCommandListAppendImageCopyToMemory(list.0, pixels.0, second, null(), NO_EVENT, 0, null_mut()));
        list.finish();
        assert_eq!(pixels.get(), [20, 30, 30, 50, 60, 1]);
        let outside = ze_image_region_t { width: 2, ..last };
        let read = || ze!(zeCommandListAppendImageCopyToMemory(list.0, pixels.0, second, &outside, NO_EVENT, 0, null_mut()));
        assert_eq!(breaks("out-of-bounds", read), INVALID);
    });
}

#[test]
fn large_kernels_on_several_lists_reach_every_item() {
    const ITEMS: usize = 8192;
    device().check(|rig| {
        let groups = ze_group_count_t { groupCountX: ITEMS as u32 / 64, ..ONE_GROUP };
        let runs = [1, 2, 3].map(|amount| (rig.list(), rig.words([0; ITEMS]), amount));
        let (kernel, held) = (rig.kernel("add").group(64), Control.hold());
        for (list, data, amount) in runs {
            kernel.with(0, data).with(1, amount);
            ok!(zeCommandListAppendLaunchKernel(list.0, kernel.0, &groups, NO_EVENT, 0, null_mut()));
        }
        drop(held);
        for (list, data, amount) in runs {
            list.finish();
            assert!(data.get() == [amount; ITEMS]);
        }
    });
}
