//! Images and samplers.

use super::*;

/// Four words to a pixel.
pub const FORMAT: ur_image_format_t = ur_image_format_t {
    channelOrder: UR_IMAGE_CHANNEL_ORDER_RGBA,
    channelType: UR_IMAGE_CHANNEL_TYPE_UNSIGNED_INT32,
};
pub const PIXEL: usize = 16;

pub fn desc(kind: ur_mem_type_t, [width, height, depth]: [usize; 3]) -> ur_image_desc_t {
    ur_image_desc_t {
        stype: UR_STRUCTURE_TYPE_IMAGE_DESC,
        type_: kind,
        width,
        height,
        depth,
        ..Default::default()
    }
}

pub fn sampling(addressing: ur_sampler_addressing_mode_t) -> ur_sampler_desc_t {
    ur_sampler_desc_t {
        stype: UR_STRUCTURE_TYPE_SAMPLER_DESC,
        addressingMode: addressing,
        ..Default::default()
    }
}

fn try_image(
    t: &Fixture,
    format: ur_image_format_t,
    desc: ur_image_desc_t,
    pixels: Option<&[u8]>,
) -> Result<Buffer, ur_result_t> {
    require(t, UR_DEVICE_INFO_IMAGE_SUPPORT, "images");
    let flags = UR_MEM_FLAG_READ_WRITE | pixels.map_or(0, |_| UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER);
    Owned::try_create(|out| {
        ur!(urMemImageCreate(t.raw(), flags, &format, &desc, pixels.map_or(null_mut(), source), out))
    })
}

pub fn image(t: &Fixture, desc: ur_image_desc_t, pixels: Option<&[u8]>) -> Buffer {
    try_image(t, FORMAT, desc, pixels).unwrap()
}

fn read_image(queue: &Queue, image: &Buffer, origin: ur_rect_offset_t, size: ur_rect_region_t) -> Vec<u8> {
    let mut pixels = vec![0; (size.width * size.height * size.depth) as usize * PIXEL];
    check(enqueue!(queue, urEnqueueMemImageRead(image.raw(), true, origin, size, 0, 0, sink(&mut pixels))));
    pixels
}

#[test]
fn pixels_go_in_across_and_out_in_every_dimension() {
    test().zeal_only().run(|t| {
        let shapes = [
            (desc(UR_MEM_TYPE_IMAGE1D, [4, 0, 0]), region(4, 1, 1)),
            (desc(UR_MEM_TYPE_IMAGE2D, [4, 3, 0]), region(4, 3, 1)),
            (desc(UR_MEM_TYPE_IMAGE3D, [4, 3, 2]), region(4, 3, 2)),
            (ur_image_desc_t { arraySize: 2, ..desc(UR_MEM_TYPE_IMAGE2D_ARRAY, [4, 3, 0]) }, region(4, 3, 2)),
        ];
        for (desc, whole) in shapes {
            let (queue, mut pixels) =
                (t.queue(IN_ORDER), bytes((4 * whole.height * whole.depth) as usize * PIXEL));
            let (first, second, zero) = (image(t, desc, Some(&pixels)), image(t, desc, None), at(0, 0, 0));
            check(enqueue!(
                queue,
                urEnqueueMemImageWrite(
                    first.raw(),
                    true,
                    at(1, 0, 0),
                    region(1, 1, 1),
                    0,
                    0,
                    source(&[9u8; PIXEL])
                )
            ));
            pixels[PIXEL..2 * PIXEL].fill(9);
            check(enqueue!(queue, urEnqueueMemImageCopy(first.raw(), second.raw(), zero, zero, whole)));
            drop(first);
            assert_read(t, &read_image(&queue, &second, zero, whole), &pixels);
            let size = info::<usize>(|n, p, r| ur!(urMemGetInfo(second.raw(), UR_MEM_INFO_SIZE, n, p, r)));
            let width =
                info::<usize>(|n, p, r| ur!(urMemImageGetInfo(second.raw(), UR_IMAGE_INFO_WIDTH, n, p, r)));
            assert_eq!((size, width), (pixels.len(), 4));
        }
    });
}

/// Intel's driver pins the memory up to the last layer, and takes the slice pitch as the distance between layers.
#[test]
fn the_layers_of_a_1d_array_are_one_pitch_apart() {
    const PITCH: usize = 3 * PIXEL;
    let test = test().zeal_only().env("UR_L0_DEBUG", "1");
    let is_intel = test.setup().bed == Bed::Intel;
    let output = test.output(|t| {
        let (queue, pixels, mut read) = (t.queue(IN_ORDER), bytes(4 * 2 * PIXEL), [0u8; 4 * PITCH]);
        let shape = ur_image_desc_t { arraySize: 4, ..desc(UR_MEM_TYPE_IMAGE1D_ARRAY, [2, 0, 0]) };
        let (image, zero, whole) = (image(t, shape, Some(&pixels)), at(0, 0, 0), region(2, 4, 1));
        match enqueue!(
            queue,
            urEnqueueMemImageRead(image.raw(), true, zero, whole, 0, PITCH, sink(&mut read))
        ) {
            UR_RESULT_ERROR_UNSUPPORTED_FEATURE => not_applicable("it needs pitched copies of images"),
            result => check(result),
        }
        let layers: Vec<_> = read.chunks(PITCH).flat_map(|layer| &layer[..2 * PIXEL]).copied().collect();
        assert_read(t, &layers, &pixels);
    });
    for output in output.iter().filter(|_| is_intel) {
        assert!(output.stderr.contains(&format!("destSlicePitch={PITCH},")), "{output}");
    }
}

#[test]
fn host_pixels_may_have_a_pitch() {
    test().zeal_only().profile(Profile::Battlemage).run(|t| {
        let (queue, rows, mut read) = (t.queue(IN_ORDER), bytes(2 * 3 * PIXEL), [0u8; 2 * 2 * PIXEL]);
        let image = image(
            t,
            ur_image_desc_t { rowPitch: 3 * PIXEL, ..desc(UR_MEM_TYPE_IMAGE2D, [2, 2, 0]) },
            Some(&rows),
        );
        check(enqueue!(
            queue,
            urEnqueueMemImageRead(
                image.raw(),
                true,
                at(1, 0, 0),
                region(1, 2, 1),
                2 * PIXEL,
                0,
                sink(&mut read)
            )
        ));
        let pixel = |index: usize| &rows[index * PIXEL..][..PIXEL];
        assert_eq!(read[..], [pixel(1), &[0; PIXEL], pixel(4), &[0; PIXEL]].concat());
    });
}

const SHIFT: &str =
    "kernel void shift(write_only image2d_t to, read_only image2d_t from, sampler_t sampler) {
  int x = get_global_id(0);
  write_imageui(to, (int2)(x, 0), read_imageui(from, sampler, (int2)(x + 1, 0)));
}";

/// Has a kernel on `device` read one pixel past the edge, in each of two ways.
fn sample_past_the_edge(t: &Fixture, device: ur_device_handle_t) {
    let (pixels, shape) = (bytes(2 * PIXEL), desc(UR_MEM_TYPE_IMAGE2D, [2, 1, 0]));
    let (from, to) = (image(t, shape, Some(&pixels)), image(t, shape, None));
    let (shift, worker, reader) =
        (t.program(SHIFT).kernel("shift"), t.queue_on(device, IN_ORDER), t.queue(IN_ORDER));
    let edge = &pixels[PIXEL..];
    for (mode, beyond) in
        [(UR_SAMPLER_ADDRESSING_MODE_CLAMP_TO_EDGE, edge), (UR_SAMPLER_ADDRESSING_MODE_CLAMP, &[0; PIXEL])]
    {
        let sampler: Owned<_> = Owned::create(|out| ur!(urSamplerCreate(t.raw(), &sampling(mode), out)));
        assert_eq!(
            info::<u32>(|n, p, r| ur!(urSamplerGetInfo(
                sampler.raw(),
                UR_SAMPLER_INFO_ADDRESSING_MODE,
                n,
                p,
                r
            ))),
            mode
        );
        let launch = shift.launch(
            2,
            [(&to).into(), Arg::Buffer(from.raw(), UR_MEM_FLAG_READ_ONLY), Arg::Sampler(sampler.raw())],
        );
        let held = t.hold();
        worker.submit(&launch);
        drop(sampler);
        drop(held);
        worker.finish();
        assert_read(t, &read_image(&reader, &to, at(0, 0, 0), region(2, 1, 1)), &[edge, beyond].concat());
    }
    let other = Context::new(&t.devices);
    let stranger: Owned<_> = Owned::create(|out| ur!(urSamplerCreate(other.raw(), &sampling(0), out)));
    let launch = shift.launch(2, [(&to).into(), (&from).into(), Arg::Sampler(stranger.raw())]);
    assert_refused(
        t,
        worker.try_submit(&launch, &[], None),
        UR_RESULT_ERROR_INVALID_SAMPLER,
        "another context",
    );
}

#[test]
fn a_kernel_samples_one_image_into_another() {
    test().zeal_only().run(|t| sample_past_the_edge(t, t.device));
}

#[test]
fn images_and_samplers_follow_a_kernel_to_another_device() {
    test().zeal_only().devices(2, false).run(|t| sample_past_the_edge(t, t.devices[1]));
}

#[test]
fn a_borrowed_native_image_or_sampler_outlives_its_wrapper() {
    test().zeal_only().run(|t| {
        let (pixels, shape, queue) = (bytes(PIXEL), desc(UR_MEM_TYPE_IMAGE1D, [1, 0, 0]), t.queue(IN_ORDER));
        let owner = image(t, shape, Some(&pixels));
        let sampler: Owned<_> = Owned::create(|out| ur!(urSamplerCreate(t.raw(), &sampling(0), out)));
        let native_of = |sampler: &Owned<_>| out(|out| ur!(urSamplerGetNativeHandle(sampler.raw(), out)));
        let native = out(|out| ur!(urMemGetNativeHandle(owner.raw(), t.device, out)));
        for _ in 0..2 {
            let wrapper = Owned::create(|out| {
                ur!(urMemImageCreateWithNativeHandle(native, t.raw(), &FORMAT, &shape, null(), out))
            });
            assert_read(t, &read_image(&queue, &wrapper, at(0, 0, 0), region(1, 1, 1)), &pixels);
            let wrapper = Owned::create(|out| {
                ur!(urSamplerCreateWithNativeHandle(native_of(&sampler), t.raw(), null(), out))
            });
            assert_eq!(native_of(&wrapper), native_of(&sampler));
        }
    });
}

#[test]
fn bad_images_and_regions_are_refused() {
    test().zeal_only().run(|t| {
        let good = desc(UR_MEM_TYPE_IMAGE2D, [4, 4, 0]);
        let bad = [
            (ur_image_desc_t { height: 0, ..good }, UR_RESULT_ERROR_INVALID_IMAGE_SIZE),
            (ur_image_desc_t { width: (1 << 32) + 4, ..good }, UR_RESULT_ERROR_INVALID_IMAGE_SIZE),
            (ur_image_desc_t { rowPitch: 64, ..good }, UR_RESULT_ERROR_INVALID_IMAGE_FORMAT_DESCRIPTOR),
            (ur_image_desc_t { type_: 77, ..good }, UR_RESULT_ERROR_INVALID_IMAGE_FORMAT_DESCRIPTOR),
        ];
        for (desc, expected) in bad {
            assert_refused(t, try_image(t, FORMAT, desc, None).unwrap_err(), expected, "");
        }
        let format = ur_image_format_t { channelOrder: UR_IMAGE_CHANNEL_ORDER_LUMINANCE, ..FORMAT };
        assert_refused(
            t,
            try_image(t, format, good, None).unwrap_err(),
            UR_RESULT_ERROR_UNSUPPORTED_IMAGE_FORMAT,
            "order",
        );

        let (queue, image, mut host) = (t.queue(IN_ORDER), image(t, good, None), [0u8; 16 * PIXEL]);
        let to = sink(&mut host);
        for (origin, size, pitch) in [
            (at(3, 0, 0), region(2, 1, 1), 0),
            (at(0, 0, 0), region(0, 1, 1), 0),
            (at(0, 0, 0), region(2, 2, 1), 8),
        ] {
            assert_eq!(
                enqueue!(queue, urEnqueueMemImageRead(image.raw(), true, origin, size, pitch, 0, to)),
                UR_RESULT_ERROR_INVALID_SIZE
            );
        }
        let as_buffer = enqueue!(queue, urEnqueueMemBufferRead(image.raw(), true, 0, 8, to));
        assert_refused(t, as_buffer, UR_RESULT_ERROR_INVALID_MEM_OBJECT, "image");
        let sampler = ur!(urSamplerCreate(t.raw(), &sampling(9), &mut null_mut()));
        assert_refused(t, sampler, UR_RESULT_ERROR_INVALID_ENUMERATION, "addressingMode");
    });
}
