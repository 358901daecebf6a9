//! A memory object: a buffer, a part of one, or an image.

use ur_sys::*;

use super::{Buffer, Context, Device, Image, Steps};
use crate::abi::{Handle, Object, Ref};
use crate::error::{Result, ensure, error};

pub enum Contents {
    Buffer(Buffer),
    Image(Image),
}

pub struct Mem {
    pub contents: Contents,
    pub flags: ur_mem_flags_t,
    /// The buffer of which this one is a part.
    parent: Option<Ref<Mem>>,
    pub context: Ref<Context>,
}

impl Object for Mem {
    type Opaque = ur_mem_handle_t_;
    const ARGUMENT: &'static str = "hMem";
}

const ACCESS: ur_mem_flags_t = UR_MEM_FLAG_READ_WRITE | UR_MEM_FLAG_READ_ONLY | UR_MEM_FLAG_WRITE_ONLY;

impl Mem {
    pub fn new(context: &Handle<Context>, flags: ur_mem_flags_t, contents: Contents) -> Ref<Self> {
        Ref::new(Self { contents, flags, parent: None, context: context.to_ref() })
    }

    /// `size` bytes of a buffer from `origin` on, which kernels may use in no more ways than the whole.
    pub fn part(
        whole: &Handle<Self>,
        flags: ur_mem_flags_t,
        origin: usize,
        size: usize,
    ) -> Result<Ref<Self>> {
        let contents = Contents::Buffer(whole.buffer(&whole.context)?.part(origin, size)?);
        let (asked, allowed) = (flags & ACCESS, whole.flags & ACCESS);
        ensure!(
            asked == 0 || asked == allowed || allowed & !UR_MEM_FLAG_READ_WRITE == 0,
            INVALID_VALUE,
            "flags {flags:#x} ask for access that hBuffer does not allow"
        );
        let flags = if asked == 0 { flags | allowed } else { flags };
        Ok(Ref::new(Self { contents, flags, parent: Some(whole.to_ref()), context: whole.context.clone() }))
    }

    #[inline]
    fn check(&self, context: &Context) -> Result<()> {
        ensure!(std::ptr::eq(&**self.context, context), INVALID_MEM_OBJECT, "hMem is of another context");
        Ok(())
    }

    #[inline]
    pub fn buffer(&self, context: &Context) -> Result<&Buffer> {
        match &self.contents {
            Contents::Buffer(buffer) => self.check(context).map(|()| buffer),
            Contents::Image(_) => Err(error!(INVALID_MEM_OBJECT, "hMem is an image, not a buffer")),
        }
    }

    pub fn image(&self, context: &Context) -> Result<&Image> {
        match &self.contents {
            Contents::Image(image) => self.check(context).map(|()| image),
            Contents::Buffer(_) => Err(error!(INVALID_MEM_OBJECT, "hMem is a buffer, not an image")),
        }
    }

    pub fn size(&self) -> usize {
        match &self.contents {
            Contents::Buffer(buffer) => buffer.size,
            Contents::Image(image) => image.shape.size(),
        }
    }

    /// The pointer or image handle that a kernel on `device` takes, once `steps` have run. `flags` say
    /// how the kernel uses it.
    #[inline]
    pub fn argument(
        &self,
        device: &'static Handle<Device>,
        flags: ur_mem_flags_t,
        steps: &mut Steps,
    ) -> Result<usize> {
        let writes = (flags | self.flags) & UR_MEM_FLAG_READ_ONLY == 0;
        self.on(device.native, writes, steps)
    }

    #[inline]
    fn on(&self, device: &'static level_zero::Device, writes: bool, steps: &mut Steps) -> Result<usize> {
        let context = &self.context;
        Ok(match &self.contents {
            Contents::Buffer(buffer) => {
                buffer.on(context, device, 0, buffer.size, writes, steps)?.pointer().expose_provenance()
            }
            Contents::Image(image) => image.on(context, device, writes, steps)?.raw().expose_provenance(),
        })
    }

    /// The same for native code, which may write. Commands that wrote on another device must have run.
    pub fn native_handle(&self, device: Option<&Device>) -> Result<usize> {
        let holder = || match &self.contents {
            Contents::Buffer(buffer) => buffer.some_holder(),
            Contents::Image(image) => image.some_holder(),
        };
        let device = device.map(|it| it.native).or_else(holder).unwrap_or(self.context.devices[0].native);
        let mut steps = Steps::default();
        let handle = self.on(device, true, &mut steps)?;
        self.context.usm.run_now(device, steps).map(|()| handle)
    }
}

impl Drop for Mem {
    fn drop(&mut self) {
        let context = &self.context;
        match &mut self.contents {
            Contents::Buffer(_) if self.parent.is_some() => {}
            Contents::Buffer(buffer) => buffer.retire(context),
            Contents::Image(image) => image.retire(context),
        }
    }
}
