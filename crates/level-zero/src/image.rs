//! Images, samplers, and the copies that involve an image.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use level_zero_sys::*;

use crate::descriptor::Descriptor;
use crate::{Address, Context, Device, ExternalMemory, List, Ownership, Raw, Region, Result, Sync};

#[derive(Clone, Copy, Debug)]
pub struct ImageOptions {
    pub kind: ze_image_type_t,
    pub format: ze_image_format_t,
    /// Width, height and depth in pixels, none of them 0.
    pub size: [u32; 3],
    /// 0 unless it is an array.
    pub layers: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct SamplerOptions {
    pub addressing: ze_sampler_address_mode_t,
    pub filter: ze_sampler_filter_mode_t,
    pub normalized: bool,
}

/// Where a bindless image has its pixels.
#[derive(Clone, Copy)]
pub enum Pixels<'a> {
    Own,
    /// It is a view of another image.
    Image(&'a Arc<Image>),
    /// Rows at the pitch that [`Context::row_pitch`] gives, or at another, which older drivers refuse.
    Pitched(Address, Option<usize>),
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

impl SamplerOptions {
    fn descriptor(self, next: *const c_void) -> ze_sampler_desc_t {
        ze_sampler_desc_t {
            pNext: next,
            addressMode: self.addressing,
            filterMode: self.filter,
            isNormalized: self.normalized.into(),
            ..Descriptor::new()
        }
    }
}

pub struct Image {
    raw: Raw<_ze_image_handle_t>,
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
                let custom =
                    pitch.map(|row| ze_custom_pitch_exp_desc_t { rowPitch: row, ..Descriptor::new() });
                let pitched = ze_image_pitched_exp_desc_t {
                    pNext: custom.as_ref().map_or(ptr::null(), |custom| ptr::from_ref(custom).cast()),
                    ptr: start.pointer(),
                    ..Descriptor::new()
                };
                create(ptr::from_ref(&pitched).cast(), None)
            }
            Pixels::External(memory) => {
                memory.lend(true, |import| create(ptr::from_ref(import).cast(), None))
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
        Ok(Arc::new(Self { raw: Raw(raw), ownership, context, _viewed: viewed.cloned() }))
    }

    /// # Safety
    /// `raw` is an image of `context` that nobody else destroys while the result lives.
    pub unsafe fn adopt(context: &Arc<Context>, raw: ze_image_handle_t, ownership: Ownership) -> Arc<Self> {
        Arc::new(Self { raw: Raw(raw), ownership, context: context.clone(), _viewed: None })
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
        if self.ownership == Ownership::Owned {
            // SAFETY: its views hold the image, so they are gone.
            let _ = unsafe { call!(self.context.api(), zeImageDestroy(self.raw())) };
        }
    }
}

pub struct Sampler {
    raw: Raw<_ze_sampler_handle_t>,
    ownership: Ownership,
    context: Arc<Context>,
}

impl Sampler {
    pub fn new(context: &Arc<Context>, device: &Device, options: SamplerOptions) -> Result<Self> {
        let (desc, mut raw) = (options.descriptor(ptr::null()), ptr::null_mut());
        // SAFETY: the descriptor and the output are locals, and the new sampler is ours alone.
        unsafe {
            call!(context.api(), zeSamplerCreate(context.raw(), device.raw(), &desc, &mut raw))?;
            Ok(Self::adopt(context, raw, Ownership::Owned))
        }
    }

    /// # Safety
    /// `raw` is a sampler of `context` that nobody else destroys while the result lives.
    pub unsafe fn adopt(context: &Arc<Context>, raw: ze_sampler_handle_t, ownership: Ownership) -> Self {
        Self { raw: Raw(raw), ownership, context: context.clone() }
    }

    pub fn raw(&self) -> ze_sampler_handle_t {
        self.raw.0
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        if self.ownership == Ownership::Owned {
            // SAFETY: the sampler is ours, and is not used again.
            let _ = unsafe { call!(self.context.api(), zeSamplerDestroy(self.raw())) };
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

/// Some pixels of an image.
#[derive(Clone)]
pub struct ImagePart {
    pub image: Arc<Image>,
    pub region: ze_image_region_t,
}

/// A copy with an image on at least one side. Memory whose pitches are both 0 is packed.
#[derive(Clone)]
pub enum ImageCopy {
    Read { to: Region, from: ImagePart },
    Write { to: ImagePart, from: Region },
    Between { to: ImagePart, from: ImagePart },
}

impl List {
    pub(crate) fn append_image_copy(&mut self, copy: &ImageCopy, sync: Sync<'_>) -> Result<()> {
        let (signal, count, waits) = sync.raw();
        macro_rules! append {
            ($function:ident($($argument:expr),*)) => {
                // SAFETY: `&mut` keeps other calls off the list, `copy` holds its images, `sync` borrows
                // its events, and whoever made each `Address` vouched for the memory.
                unsafe { call!(self.api, $function(self.raw(), $($argument,)* signal, count, waits)) }
            };
        }
        match copy {
            ImageCopy::Read { to: Region { start, row_pitch: 0, slice_pitch: 0 }, from } => {
                append!(zeCommandListAppendImageCopyToMemory(start.pointer(), from.image.raw(), &from.region))
            }
            ImageCopy::Read { to, from } => append!(zeCommandListAppendImageCopyToMemoryExt(
                to.start.pointer(),
                from.image.raw(),
                &from.region,
                to.row_pitch,
                to.slice_pitch
            )),
            ImageCopy::Write { to, from: Region { start, row_pitch: 0, slice_pitch: 0 } } => {
                append!(zeCommandListAppendImageCopyFromMemory(to.image.raw(), start.pointer(), &to.region))
            }
            ImageCopy::Write { to, from } => append!(zeCommandListAppendImageCopyFromMemoryExt(
                to.image.raw(),
                from.start.pointer(),
                &to.region,
                from.row_pitch,
                from.slice_pitch
            )),
            ImageCopy::Between { to, from } => append!(zeCommandListAppendImageCopyRegion(
                to.image.raw(),
                from.image.raw(),
                &to.region,
                &from.region
            )),
        }
    }
}
