//! Images.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use level_zero_sys::*;

use crate::descriptor::Descriptor;
use crate::memory::MapEntry;
use crate::{Address, Context, Device, ExternalMemory, Ownership, Raw, Result, SamplerOptions};

const THREE_CHANNELS: [ze_image_format_layout_t; 3] =
    [ZE_IMAGE_FORMAT_LAYOUT_8_8_8, ZE_IMAGE_FORMAT_LAYOUT_16_16_16, ZE_IMAGE_FORMAT_LAYOUT_32_32_32];

#[derive(Clone, Copy, Debug)]
pub struct ImageOptions {
    pub kind: ze_image_type_t,
    pub format: ze_image_format_t,
    /// Width, height and depth in pixels, none of them 0.
    pub size: [u32; 3],
    /// 0 unless it is an array.
    pub layers: u32,
}

/// Where a bindless image has its pixels.
#[derive(Clone, Copy)]
pub enum Pixels<'a> {
    Own,
    /// It is a view of another image.
    Image(&'a Arc<Image>),
    /// Rows at the pitch that [`Context::row_pitch`] gives, or at the row and slice pitch given here, which older
    /// drivers refuse. A slice pitch of 0 means packed rows.
    Pitched(Address, Option<[usize; 2]>),
    External(&'a ExternalMemory),
}

impl ImageOptions {
    fn descriptor(self, next: *const c_void) -> ze_image_desc_t {
        let [width, height, depth] = self.size;
        ze_image_desc_t {
            pNext: next,
            flags: ZE_IMAGE_FLAG_KERNEL_WRITE,
            type_: self.kind,
            format: self.format,
            width: width.into(),
            height,
            depth,
            arraylevels: self.layers,
            ..Descriptor::new()
        }
    }
}

pub struct Image {
    raw: Raw<_ze_image_handle_t>,
    entry: Option<MapEntry>,
    pub(crate) has_three_channels: bool,
    ownership: Ownership,
    context: Arc<Context>,
    _viewed: Option<Arc<Image>>,
}

impl Image {
    /// An image that kernels take as an argument.
    pub fn new(context: &Arc<Context>, device: &Device, options: ImageOptions) -> Result<Arc<Self>> {
        // SAFETY: there is no chain.
        unsafe { Self::create(context, device, &options.descriptor(ptr::null()), None) }
    }

    /// A resident image that kernels name by its [`device_offset`](Self::device_offset).
    pub fn bindless(
        context: &Arc<Context>,
        device: &Device,
        options: ImageOptions,
        pixels: Pixels<'_>,
        sampler: Option<SamplerOptions>,
    ) -> Result<Arc<Self>> {
        let create = |source: *const c_void, viewed| {
            let sampler = sampler.map(|sampler| sampler.descriptor(source));
            let bindless = ze_image_bindless_exp_desc_t {
                pNext: sampler.as_ref().map_or(source, |sampler| ptr::from_ref(sampler).cast()),
                flags: ZE_IMAGE_BINDLESS_EXP_FLAG_BINDLESS
                    | sampler.map_or(0, |_| ZE_IMAGE_BINDLESS_EXP_FLAG_SAMPLED_IMAGE),
                ..Descriptor::new()
            };
            // SAFETY: every link of the chain outlives the call.
            unsafe {
                Self::create(context, device, &options.descriptor(ptr::from_ref(&bindless).cast()), viewed)
            }
        };
        let image = match pixels {
            Pixels::Own => create(ptr::null(), None),
            Pixels::Image(viewed) => create(ptr::null(), Some(viewed)),
            Pixels::Pitched(start, pitch) => {
                let custom = pitch.map(|[row, slice]| ze_custom_pitch_exp_desc_t {
                    rowPitch: row,
                    slicePitch: slice,
                    ..Descriptor::new()
                });
                let pitched = ze_image_pitched_exp_desc_t {
                    pNext: custom.as_ref().map_or(ptr::null(), |custom| ptr::from_ref(custom).cast()),
                    ptr: start.pointer(),
                    ..Descriptor::new()
                };
                create(ptr::from_ref(&pitched).cast(), None)
            }
            Pixels::External(memory) => {
                memory.import_with(true, |import| create(ptr::from_ref(import).cast(), None))
            }
        }?;
        // SAFETY: the image is alive.
        unsafe {
            call!(context.api(), zeContextMakeImageResident(context.raw(), device.raw(), image.raw()))
        }?;
        Ok(image)
    }

    /// # Safety
    /// The chain of `desc` can be read.
    unsafe fn create(
        context: &Arc<Context>,
        device: &Device,
        desc: &ze_image_desc_t,
        viewed: Option<&Arc<Self>>,
    ) -> Result<Arc<Self>> {
        let (api, owner, mut raw) = (context.api(), context.raw(), ptr::null_mut());
        // SAFETY: the output is a local; the chain is the caller's promise.
        unsafe {
            match viewed {
                None => call!(api, zeImageCreate(owner, device.raw(), desc, &mut raw)),
                Some(image) => {
                    call!(api, zeImageViewCreateExt(owner, device.raw(), desc, image.raw(), &mut raw))
                }
            }
        }?;
        let (ownership, context) = (Ownership::Owned, context.clone());
        Ok(Arc::new(Self {
            raw: Raw(raw),
            entry: MapEntry::of_handle(raw),
            has_three_channels: THREE_CHANNELS.contains(&desc.format.layout),
            ownership,
            context,
            _viewed: viewed.cloned(),
        }))
    }

    /// # Safety
    /// `raw` is an image of `context` that nobody else destroys while the result lives.
    pub unsafe fn adopt(context: &Arc<Context>, raw: ze_image_handle_t, ownership: Ownership) -> Arc<Self> {
        Arc::new(Self {
            raw: Raw(raw),
            entry: MapEntry::of_handle(raw),
            has_three_channels: false,
            ownership,
            context: context.clone(),
            _viewed: None,
        })
    }

    pub fn raw(&self) -> ze_image_handle_t {
        self.raw.0
    }

    pub fn device_offset(&self) -> Result<u64> {
        let mut offset = 0;
        // SAFETY: the image is alive, and the output is a local.
        unsafe { call!(self.context.api(), zeImageGetDeviceOffsetExp(self.raw(), &mut offset)) }?;
        Ok(offset)
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        self.entry = None;
        if self.ownership == Ownership::Owned {
            // SAFETY: its views hold the image, so they are gone.
            let _ = unsafe { call!(self.context.api(), zeImageDestroy(self.raw())) };
        }
    }
}

impl Context {
    /// The distance between rows that a pitched image of `width` pixels needs on `device`.
    pub fn row_pitch(&self, device: &Device, width: usize, height: usize, pixel: u32) -> Result<usize> {
        let mut pitch = 0;
        // SAFETY: the output is a local.
        unsafe {
            call!(
                self.api(),
                zeMemGetPitchFor2dImage(self.raw(), device.raw(), width, height, pixel, &mut pitch)
            )
        }?;
        Ok(pitch)
    }
}
