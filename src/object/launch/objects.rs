//! The buffers, images and samplers among a launch's arguments.

use smallvec::SmallVec;
use ur_sys::*;

use crate::abi::{Binding, Unowned};
use crate::error::{Result, ensure};
use crate::object::{Mem, Sampler, Steps, Target};

#[derive(Default)]
pub struct Objects {
    /// What brings them to the device.
    pub steps: Steps,
    pub memories: SmallVec<[Unowned<ur_mem_handle_t_>; 32]>,
}

impl Objects {
    /// The pointer or native handle that stands for an object in a kernel, once the steps have run.
    #[inline]
    pub fn value_of(&mut self, binding: Binding, on: Target) -> Result<usize> {
        match binding {
            Binding::Memory { memory: None, .. } => Ok(0),
            Binding::Memory { memory: Some(memory), read_only } => {
                self.memories.push(memory);
                memory.get::<Mem>().argument(on, read_only, &mut self.steps)
            }
            Binding::Sampler(sampler) => {
                let sampler = sampler.get::<Sampler>();
                ensure!(
                    *sampler.context == *on.context,
                    INVALID_SAMPLER,
                    "a sampler argument is of another context"
                );
                sampler.argument(on.device)
            }
        }
    }
}
