//! Memory and kernels that end, or change hands, beside the lists that name them. The referee reports a list that names a
//! freed allocation or a destroyed kernel, even at the same address.

use level_zero_sys::*;

use super::*;

#[test]
fn a_list_is_recorded_again_after_its_memory_or_kernel_was_replaced() {
    patient().env(UNPOOLED, "1").replays(40, |t| {
        let (queue, mut addresses) = (t.queue(IN_ORDER), Vec::new());
        let live = || (t.setup.bed == Bed::Cpu).then(|| t.control.counter("live:kernel"));
        let kernels_before = (t.add(&t.host(&[0]), 0), live()).1;
        for new_kernel in [false, false, false, true, true] {
            let data = t.host(&[0]);
            let kernel = if new_kernel { t.ready_program().kernel("add") } else { t.kernel("add") };
            warm(
                &queue,
                &Vec::from_iter((1..=25u32).map(|value| kernel.launch(1, [(&data).into(), value.into()]))),
            );
            t.assert_data(&data, &[WARM_STEPS * sum_to(25)]);
            addresses.push(data.raw());
        }
        assert!(
            live().is_none() || addresses.windows(2).any(|pair| pair[0] == pair[1]),
            "no address came back"
        );
        queue.finish();
        assert_eq!(live(), kernels_before, "the cache keeps no kernel alive");
    });
}

#[test]
fn a_list_is_not_patched_away_from_memory_that_was_freed() {
    patient().env(UNPOOLED, "1").holds(|t| {
        let (queue, data, mut targets) = (t.queue(IN_ORDER), t.host(&[0]), Vec::new());
        let run = run_of(t, &data, 24);
        for step in 0..60 {
            if step % 10 == 0 {
                targets.clear();
            }
            targets.push(t.host(&[0]));
            let target = targets.last().unwrap();
            submit_all(&queue, run[..10].iter().chain([&t.set(target, step)]).chain(&run[10..]));
            queue.finish();
            t.assert_data(target, &[step]);
        }
    });
}

#[test]
fn a_list_follows_a_remap_and_memory_that_level_zero_replaced() {
    patient().replays(40, |t| {
        let (queue, memory, result) = (t.queue(IN_ORDER), Virtual::new(t), t.host(&[0]));
        let desc = ze_device_mem_alloc_desc_t {
            stype: ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC,
            ..Default::default()
        };
        let (context, device) = (native_context(t), native_device(t.device));
        for round in 0..6u32 {
            // SAFETY: the context is alive, and the descriptor and the output are valid.
            let native = out(|out| unsafe { Ze.zeMemAllocDevice(context, &desc, 16 << 20, 4, device, out) });
            for start in [memory.start, native] {
                let launch = |name, value: u32| t.kernel(name).launch(1, [Arg::Pointer(start), value.into()]);
                let last = if start == native { "add" } else { "set" };
                let mut run =
                    Vec::from_iter((0..24).map(|index| launch(if index == 1 { "set" } else { "add" }, 1)));
                run.insert(0, launch(last, round));
                warm(&queue, &run);
                queue.submit(&Memcpy { to: result.raw(), from: start, size: 4 });
                queue.finish();
                t.assert_data(&result, &[23]);
            }
            memory.remap();
            // SAFETY: the queue has finished with it.
            check(unsafe { Ze.zeMemFree(context, native) });
        }
    });
}

#[test]
fn memory_a_kernel_and_a_queue_may_be_released_while_their_launches_are_held() {
    patient().env(UNPOOLED, "1").holds(|t| {
        let (queue, result, scratch) = (t.queue(IN_ORDER), t.host(&[0]), t.host(&[6]));
        let kernel = t.ready_program().kernel("affine");
        let launch = |n: u32| kernel.launch(1, [(&result).into(), (&scratch).into(), 7u32.into(), n.into()]);
        let run: Vec<_> = (1..=25).map(launch).collect();
        warm(&queue, &run);
        let last = hold_part(t, &queue, &run);
        drop((run, kernel, scratch, queue));
        last.wait();
        t.assert_data(&result, &[42 + PART as u32]);
    });
}

#[test]
fn the_owner_of_a_native_kernel_may_use_and_release_it_while_its_launches_are_held() {
    patient().holds(|t| {
        let (queue, data, own) = (t.queue(IN_ORDER), t.host(&[0]), t.host(&[0]));
        let (kernel, native) = native_kernel(t, t.ready_program(), c"add");
        let run = Vec::from_iter((1..=25u32).map(|value| kernel.launch(1, [(&data).into(), value.into()])));
        warm(&queue, &run);
        let owners = t.queue(IN_ORDER);
        let list = native_list(&owners);
        hold_part(t, &queue, &run);
        let (pointer, value, one) =
            (own.raw(), 77u32, ze_group_count_t { groupCountX: 1, groupCountY: 1, groupCountZ: 1 });
        // SAFETY: the handles are alive, each argument has its size, and no other thread uses the kernel.
        unsafe {
            check(Ze.zeKernelSetArgumentValue(native, 0, 8, std::ptr::from_ref(&pointer).cast()));
            check(Ze.zeKernelSetArgumentValue(native, 1, 4, std::ptr::from_ref(&value).cast()));
            queue.finish();
            check(Ze.zeCommandListAppendLaunchKernel(
                list,
                native,
                &one,
                std::ptr::null_mut(),
                0,
                std::ptr::null_mut(),
            ));
        }
        owners.finish();
        t.assert_data(&own, &[77]);
        warm(&queue, &run);
        hold_part(t, &queue, &run);
        drop((run, kernel));
        queue.finish();
        t.assert_data(&data, &[2 * (WARM_STEPS * sum_to(25) + sum_to(PART as u32))]);
    });
}
