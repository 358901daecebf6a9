//! A memory object: a buffer, a part of one, or an image. The files beside this one also have samplers,
//! bindless images, and physical and external memory. USM is in [`usm`](super::usm).

pub mod bindless;
mod buffer;
mod external;
mod image;
pub mod image_shape;
mod last_uses;
pub mod mappings;
mod physical;
mod replicas;
mod runs;
mod sampler;

use std::num::NonZeroUsize;
use std::sync::Arc;

use ur_sys::*;

pub use self::buffer::{Buffer, HostData};
pub use self::external::{ExternalMemory, ExternalSemaphore, allocate_exportable};
pub use self::image::Image;
use self::last_uses::LastUses;
pub use self::last_uses::Position;
pub use self::physical::PhysicalMem;
pub use self::sampler::{Sampler, Sampling};
use super::flags::MemFlags;
use super::usm::Drain;
use super::{Context, Steps, Target};
use crate::abi::{Handle, Object, Ref};
use crate::diagnostics;
use crate::error::{Result, ensure, error};

pub enum Contents {
    Buffer(Buffer),
    Image(Image),
}

impl Contents {
    fn fixed_argument(&self) -> Option<NonZeroUsize> {
        let Self::Buffer(buffer) = self else { return None };
        NonZeroUsize::new(buffer.fixed_start()?.pointer().expose_provenance())
    }
}

pub struct Mem {
    pub contents: Contents,
    pub flags: MemFlags,
    /// What kernels take for it, if that is the same on every device and needs no steps.
    fixed_argument: Option<NonZeroUsize>,
    /// The buffer of which this one is a part.
    parent: Option<Ref<Mem>>,
    /// A part shares those of its whole.
    last_uses: Arc<LastUses>,
    /// After the contents, which have then let go of their memory.
    _drain: Drain,
    pub context: Ref<Context>,
}

impl Object for Mem {
    type Opaque = ur_mem_handle_t_;
}

impl Mem {
    pub fn new(context: &Handle<Context>, flags: MemFlags, contents: Contents) -> Ref<Self> {
        let (last_uses, _drain) = (Arc::default(), context.usm.drain_on_drop());
        Ref::new(Self {
            fixed_argument: contents.fixed_argument(),
            contents,
            flags,
            parent: None,
            last_uses,
            _drain,
            context: context.to_ref(),
        })
    }

    /// One whose native memory the program has had, and may still use in commands that we do not see.
    pub fn adopt(context: &Handle<Context>, contents: Contents) -> Ref<Self> {
        let memory = Self::new(context, MemFlags::READ_WRITE, contents);
        memory.note_use(Position::UNKNOWN);
        memory
    }

    /// `size` bytes of a buffer from `origin` on, which kernels may use in no more ways than the whole.
    pub fn part(whole: &Handle<Self>, flags: MemFlags, origin: usize, size: usize) -> Result<Ref<Self>> {
        let contents = Contents::Buffer(whole.buffer(&whole.context)?.part(origin, size)?);
        let (asked, allowed) = (flags & MemFlags::ACCESS, whole.flags & MemFlags::ACCESS);
        ensure!(
            asked.is_empty() || asked == allowed || MemFlags::READ_WRITE.contains(allowed),
            INVALID_VALUE,
            "flags {flags:#x} ask for access that hBuffer does not allow"
        );
        let flags = if asked.is_empty() { flags | allowed } else { flags };
        let (parent, context) = (Some(whole.to_ref()), whole.context.clone());
        let (last_uses, _drain) = (whole.last_uses.clone(), context.usm.drain_on_drop());
        Ok(Ref::new(Self {
            fixed_argument: contents.fixed_argument(),
            contents,
            flags,
            parent,
            last_uses,
            _drain,
            context,
        }))
    }

    /// Its [argument](Handle::argument), if that is the same on every device of its context and needs no steps.
    #[inline]
    pub fn fixed_argument(&self) -> Option<usize> {
        self.fixed_argument.map(NonZeroUsize::get)
    }

    /// To be called for every command that uses it, once that is submitted or recorded.
    #[inline(always)]
    pub fn note_use(&self, position: Position) {
        self.last_uses.note(position);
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

    /// The pointer or image handle for native code, which may write. Commands that wrote on another device must have run.
    pub fn native_handle(&self, device: Option<&'static level_zero::Device>) -> Result<usize> {
        let holder = || match &self.contents {
            Contents::Buffer(buffer) => buffer.some_holder(),
            Contents::Image(image) => image.some_holder(),
        };
        let device = device.or_else(holder).unwrap_or(self.context.devices[0].native);
        let mut steps = Steps::default();
        self.note_use(Position::UNKNOWN);
        let handle = self.on(device, true, &mut steps)?;
        self.context.usm.run_now(device, steps).map(|()| handle)
    }
}

impl Handle<Mem> {
    /// The pointer or image handle that a kernel takes, once `steps` have run.
    #[inline]
    pub fn argument(&self, on: Target, read_only: bool, steps: &mut Steps) -> Result<usize> {
        ensure!(*self.context == *on.context, INVALID_MEM_OBJECT, "a memory argument is of another context");
        let (writes, earlier) =
            (!read_only && !self.flags.contains(MemFlags::READ_ONLY), steps.operations.len());
        let argument = self.on(on.device.native, writes, steps)?;
        for migration in steps.operations.iter_mut().skip(earlier) {
            diagnostics::name_migration(migration, self.raw());
        }
        Ok(argument)
    }
}

impl Drop for Mem {
    fn drop(&mut self) {
        let context = &self.context;
        let fence = || self.last_uses.among(context.engine.fence());
        match &self.contents {
            Contents::Buffer(_) if self.parent.is_some() => {}
            Contents::Buffer(buffer) => buffer.retire(context, fence()),
            Contents::Image(image) => image.retire(context, fence()),
        }
    }
}
