//! An image that kernels take as an argument.

use std::ops::Range;
use std::sync::Arc;

use level_zero::{Address, Device, ImageCopy, ImagePart, Operation, Region};
use queue::Fence;

use super::image_shape::Shape;
use super::replicas::{Replica, Replicas, Use};
use crate::error::Result;
use crate::object::plan::Rect;
use crate::object::{Context, Steps};

/// An image moves as a whole, and always through the host: its layout is the device's own.
impl Replica for ImagePart {
    fn download(&self, host: Address, _: Range<usize>) -> Operation {
        ImageCopy::Read { to: packed(host), from: self.clone() }.into()
    }

    fn upload(&self, host: Address, _: Range<usize>) -> Operation {
        ImageCopy::Write { to: self.clone(), from: packed(host) }.into()
    }

    fn copy_from(&self, _: &Self, _: Range<usize>) -> Option<Operation> {
        None
    }
}

fn packed(start: Address) -> Region {
    Region { start, row_pitch: 0, slice_pitch: 0 }
}

pub struct Image {
    pub shape: Shape,
    replicas: Arc<Replicas<ImagePart>>,
}

fn make(context: &Context, device: &Device, shape: &Shape) -> Result<ImagePart> {
    let create = || Ok(level_zero::Image::new(&context.native, device, shape.options)?);
    Ok(ImagePart { image: context.usm.retry_when_full(create)?, region: shape.whole() })
}

impl Image {
    /// An image on the context's first device.
    pub fn new(context: &Context, shape: Shape, pixels: Option<Rect>) -> Result<Self> {
        let device = context.devices[0].native;
        let from = pixels.map(|pixels| shape.memory(pixels, &shape.whole())).transpose()?;
        let to = make(context, device, &shape)?;
        if let Some(from) = from {
            context.usm.run_now(device, Steps::one(ImageCopy::Write { to: to.clone(), from }.into()))?;
        }
        Self::adopt(context, shape, to.image)
    }

    /// `image` belongs to the context's first device.
    pub fn adopt(context: &Context, shape: Shape, image: Arc<level_zero::Image>) -> Result<Self> {
        let first = ImagePart { image, region: shape.whole() };
        let replicas = Replicas::starting_on(context, context.devices[0].native, shape.size(), first)?;
        Ok(Self { shape, replicas: Arc::new(replicas) })
    }

    /// The image as `device` has it, once `steps` have run.
    pub fn on(
        &self,
        context: &Context,
        device: &'static Device,
        writes: bool,
        steps: &mut Steps,
    ) -> Result<&Arc<level_zero::Image>> {
        let usage = Use { device, range: 0..self.shape.size(), writes };
        Ok(&self.replicas.get(context, usage, steps, || make(context, device, &self.shape))?.image)
    }

    pub fn some_holder(&self) -> Option<&'static Device> {
        self.replicas.some_holder()
    }

    pub(super) fn retire(&self, context: &Context, fence: Fence) {
        context.usm.retire_object(self.replicas.clone(), self.shape.size(), fence);
    }
}
