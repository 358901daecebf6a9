//! Bindless images. Only Intel's driver has them, so their calls are checked but not their pixels.

use super::image::{FORMAT, PIXEL, desc, sampling};
use super::*;

fn on_intels_driver(body: impl FnOnce(&Fixture)) {
    test().zeal_only().bed(Bed::Intel).run(body);
}

/// An image or pitched memory, and its description.
type Side = (*mut c_void, ur_image_desc_t);

/// Copies `width` pixels of each of two rows.
fn copy(t: &Fixture, queue: &Queue, to: Side, from: Side, width: u64) -> ur_result_t {
    copy_as(t, queue, (FORMAT, PIXEL), to, from, width)
}

/// The same for pixels of any format and size.
fn copy_as(
    t: &Fixture,
    queue: &Queue,
    (format, pixel): (ur_image_format_t, usize),
    (to, to_desc): Side,
    (from, from_desc): Side,
    width: u64,
) -> ur_result_t {
    let (flags, old) = (UR_EXP_IMAGE_COPY_FLAG_DEVICE_TO_DEVICE, t.setup.release == Release::V2025_3);
    let mut area = ur_exp_image_copy_region_t {
        stype: UR_STRUCTURE_TYPE_EXP_IMAGE_COPY_REGION,
        copyExtent: region(if old { width } else { width * pixel as u64 }, 2, 1),
        ..Default::default()
    };
    if !old {
        return enqueue!(
            queue,
            urBindlessImagesImageCopyExp(
                from, to, &from_desc, &to_desc, &format, &format, &mut area, flags, 0
            )
        );
    }
    // SAFETY: the handles are alive, and the memory is as described.
    unsafe {
        Ur2025.urBindlessImagesImageCopyExp(
            queue.raw(),
            from,
            to,
            &from_desc,
            &to_desc,
            &format,
            &format,
            &mut area,
            flags,
            0,
            null(),
            null_mut(),
        )
    }
}

fn image_memory(t: &Context, shape: &ur_image_desc_t) -> usize {
    out(|out| ur!(urBindlessImagesImageAllocateExp(t.raw(), t.device, &FORMAT, shape, out)))
}

fn pitched(t: &Context, shape: ur_image_desc_t) -> Side {
    let (width, mut pitch) = (shape.width * PIXEL, 0);
    let start = out(|out| {
        ur!(urUSMPitchedAllocExp(
            t.raw(),
            t.device,
            null(),
            null_mut(),
            width,
            shape.height,
            PIXEL,
            out,
            &mut pitch
        ))
    });
    assert!(pitch >= width);
    (start, ur_image_desc_t { rowPitch: pitch, ..shape })
}

#[test]
fn views_of_image_memory_and_of_pitched_usm_have_handles_of_their_own() {
    on_intels_driver(|t| {
        let (context, device, shape, sampler) =
            (t.raw(), t.device, desc(UR_MEM_TYPE_IMAGE2D, [9, 2, 0]), sampling(0));
        assert_eq!(t.device_info::<ur_bool_t>(UR_DEVICE_INFO_BINDLESS_IMAGES_SUPPORT_EXP), 1);
        let (memory, (usm, usm_shape)) = (image_memory(t, &shape), pitched(t, shape));
        let width = info::<usize>(|_, p, r| {
            ur!(urBindlessImagesImageGetInfoExp(context, memory, UR_IMAGE_INFO_WIDTH, p, r))
        });
        assert_eq!(width, 9);
        let plain = out(|out| {
            ur!(urBindlessImagesUnsampledImageCreateExp(context, device, memory, &FORMAT, &shape, out))
        });
        let sampled = [(memory, shape), (usm.addr(), usm_shape)].map(|(memory, shape)| {
            out(|out| {
                ur!(urBindlessImagesSampledImageCreateExp(
                    context, device, memory, &FORMAT, &shape, &sampler, out
                ))
            })
        });
        assert!(plain != sampled[0] && plain != sampled[1] && sampled[0] != sampled[1]);

        check(ur!(urBindlessImagesImageFreeExp(context, device, memory)));
        check(ur!(urBindlessImagesUnsampledImageHandleDestroyExp(context, device, plain)));
        sampled
            .into_iter()
            .for_each(|view| check(ur!(urBindlessImagesSampledImageHandleDestroyExp(context, device, view))));
        free(t, usm);
        let invalid = UR_RESULT_ERROR_INVALID_VALUE;
        assert_refused(t, ur!(urBindlessImagesImageFreeExp(context, device, memory)), invalid, "hImageMem");
        assert_refused(
            t,
            ur!(urBindlessImagesUnsampledImageHandleDestroyExp(context, device, plain)),
            invalid,
            "hImage",
        );
    });
}

fn view(t: &Context, (start, shape): Side) -> ur_result_t {
    let (context, device, mut view) = (t.raw(), t.device, 0);
    match ur!(urBindlessImagesSampledImageCreateExp(
        context,
        device,
        start.addr(),
        &FORMAT,
        &shape,
        &sampling(0),
        &mut view
    )) {
        UR_RESULT_SUCCESS => ur!(urBindlessImagesSampledImageHandleDestroyExp(context, device, view)),
        refusal => refusal,
    }
}

#[test]
fn a_view_of_usm_has_the_pitch_that_the_program_gave() {
    let test = test().zeal_only().bed(Bed::Intel).env("NEOReadDebugKeys", "1").env("PrintImgInfo", "1");
    let output = test.output(|t| {
        let memory = t.device_memory::<u8>(2 * 4160);
        check(view(
            t,
            (memory.raw(), ur_image_desc_t { rowPitch: 4160, ..desc(UR_MEM_TYPE_IMAGE2D, [9, 2, 0]) }),
        ));
    });
    output.inspect(|output| assert!(output.stdout.contains(" rowPitch: 4160\n"), "{output}"));
}

#[test]
fn a_view_of_usm_has_the_slice_pitch_that_the_program_chained() {
    let test = test().zeal_only().bed(Bed::Intel).env("NEOReadDebugKeys", "1").env("PrintImgInfo", "1");
    let output = test.output(|t| {
        let memory = t.device_memory::<u8>(7 * 4160);
        let view_with = |slice: usize| {
            // The structure's type, its `pNext` and its two pitches.
            let pitches = [0x2009, 0, 4160, slice];
            let shape = ur_image_desc_t { pNext: source(&pitches), ..desc(UR_MEM_TYPE_IMAGE3D, [9, 2, 2]) };
            view(t, (memory.raw(), shape))
        };
        check(view_with(5 * 4160));
        assert_refused(t, view_with(6 * 4160), UR_RESULT_ERROR_INVALID_SIZE, "hImageMem");
        for slice in [4160, 2 * 4160 + 64] {
            assert_refused(
                t,
                view_with(slice),
                UR_RESULT_ERROR_INVALID_IMAGE_FORMAT_DESCRIPTOR,
                "slicePitch",
            );
        }
    });
    for line in [" rowPitch: 4160\n", " slicePitch: 20800\n"] {
        output.iter().for_each(|output| assert!(output.stdout.contains(line), "{output}"));
    }
}

#[test]
fn images_of_three_channels_are_copied_in_their_place_in_the_queue() {
    on_intels_driver(|t| {
        let format = ur_image_format_t {
            channelOrder: UR_IMAGE_CHANNEL_ORDER_RGB,
            channelType: UR_IMAGE_CHANNEL_TYPE_UNSIGNED_INT8,
        };
        let (queue, shape, gate) = (t.queue(IN_ORDER), desc(UR_MEM_TYPE_IMAGE2D, [9, 2, 0]), Gate::new(t));
        let images = [(); 2].map(|()| {
            out(|out| ur!(urBindlessImagesImageAllocateExp(t.raw(), t.device, &format, &shape, out)))
        });
        let mut pageable = [0u8; 18 * 3];
        let host = sink(&mut pageable);
        let commands = || t.control.counter("kernels") + t.control.counter("copies");
        let before = commands();
        queue.after(&Barrier, &[&gate.event]);
        for pair in [host, images[0] as _, images[1] as _, host].windows(2) {
            check(copy_as(t, &queue, (format, 3), (pair[1], shape), (pair[0], shape), 9));
        }
        t.settle();
        assert_eq!(commands(), before);
        gate.open();
        queue.finish();
        assert_eq!(commands(), before + 3);
        images.into_iter().for_each(|it| check(ur!(urBindlessImagesImageFreeExp(t.raw(), t.device, it))));
    });
}

#[test]
fn a_view_of_usm_needs_a_possible_pitch_and_room_for_its_rows() {
    on_intels_driver(|t| {
        let (start, shape) = pitched(t, desc(UR_MEM_TYPE_IMAGE2D, [100, 16, 0]));
        check(view(t, (start, shape)));
        for pitch in [64, 100 * PIXEL + 1, 1 << 40] {
            let refusal = view(t, (start, ur_image_desc_t { rowPitch: pitch, ..shape }));
            assert_refused(t, refusal, UR_RESULT_ERROR_INVALID_IMAGE_FORMAT_DESCRIPTOR, "rowPitch");
        }
        let taller = view(t, (start, ur_image_desc_t { height: 17, ..shape }));
        assert_refused(t, taller, UR_RESULT_ERROR_INVALID_SIZE, "hImageMem");
        free(t, start);
    });
}

#[test]
fn every_kind_of_copy_reaches_the_gpu() {
    on_intels_driver(|t| {
        let (queue, shape) = (t.queue(IN_ORDER), desc(UR_MEM_TYPE_IMAGE2D, [9, 2, 0]));
        let images = [(); 2].map(|()| (image_memory(t, &shape) as *mut c_void, shape));
        let (usm, host) = (pitched(t, shape), t.host(&[0u8; 18 * PIXEL]));
        let commands = || t.control.counter("kernels") + t.control.counter("copies");
        for pair in [(host.raw(), shape), images[0], images[1], usm, (host.raw(), shape)].windows(2) {
            let before = commands();
            check(copy(t, &queue, pair[1], pair[0], 9));
            queue.finish();
            assert!(commands() > before);
        }
        assert_refused(t, copy(t, &queue, images[0], usm, 10), UR_RESULT_ERROR_INVALID_SIZE, "fit");
        free(t, usm.0);
    });
}

#[test]
fn a_copy_between_pitched_memories_moves_just_its_region() {
    test().zeal_only().run(|t| {
        let (queue, from, to) = (t.queue(IN_ORDER), t.host(&bytes(6 * PIXEL)), t.host(&[0u8; 4 * PIXEL]));
        let side = |memory: &Usm<u8>, width| (memory.raw(), desc(UR_MEM_TYPE_IMAGE2D, [width, 2, 0]));
        check(copy(t, &queue, side(&to, 2), side(&from, 3), 1));
        queue.finish();
        let all = from.to_vec();
        t.assert_data(&to, &[&all[..PIXEL], &[0; PIXEL], &all[3 * PIXEL..4 * PIXEL], &[0; PIXEL]].concat());
    });
}

#[test]
fn support_is_claimed_only_for_what_can_be_made() {
    test().zeal_only().run(|t| {
        let (plain, opaque) = (desc(UR_MEM_TYPE_IMAGE2D, [9, 2, 0]), UR_EXP_IMAGE_MEM_TYPE_OPAQUE_HANDLE);
        let cube = ur_image_desc_t { type_: UR_MEM_TYPE_IMAGE_CUBEMAP_EXP, ..plain };
        for shape in [
            plain,
            cube,
            ur_image_desc_t { numMipLevel: 3, ..plain },
            ur_image_desc_t { width: 1 << 30, ..plain },
        ] {
            let claimed = out(|out| {
                ur!(urBindlessImagesGetImageMemoryHandleTypeSupportExp(
                    t.raw(),
                    t.device,
                    &shape,
                    &FORMAT,
                    opaque,
                    out
                ))
            });
            let made = ur!(urBindlessImagesImageAllocateExp(t.raw(), t.device, &FORMAT, &shape, &mut 0));
            assert_eq!(claimed != 0, made == UR_RESULT_SUCCESS);
        }
    });
}
