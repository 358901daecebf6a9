//! The objects that recorded commands use, which a command buffer or a graph keeps alive.

use super::memory::{Contents, Position};
use super::{Kernel, Mem, Sampler};
use crate::abi::{Binding, Handle, Object, Ref};

#[derive(Default)]
pub struct Uses {
    kernels: Vec<Ref<Kernel>>,
    memories: Vec<Ref<Mem>>,
    samplers: Vec<Ref<Sampler>>,
}

impl Uses {
    #[inline]
    pub fn add_kernel(&mut self, kernel: &Handle<Kernel>) {
        hold(&mut self.kernels, kernel);
    }

    pub fn add_memories(&mut self, memories: &[&Handle<Mem>]) {
        memories.iter().for_each(|memory| self.add_memory(memory));
    }

    fn add_memory(&mut self, memory: &Handle<Mem>) {
        memory.note_use(Position::UNKNOWN);
        hold(&mut self.memories, memory);
    }

    #[inline(never)]
    pub fn add_arguments(&mut self, bindings: impl Iterator<Item = Binding>) {
        for binding in bindings {
            match binding {
                Binding::Memory { memory: None, .. } => {}
                Binding::Memory { memory: Some(memory), .. } => self.add_memory(memory.get()),
                Binding::Sampler(sampler) => hold(&mut self.samplers, sampler.get()),
            }
        }
    }

    pub fn has_images_or_samplers(&self) -> bool {
        let is_image = |memory: &Ref<Mem>| matches!(memory.contents, Contents::Image(_));
        !self.samplers.is_empty() || self.memories.iter().any(is_image)
    }
}

/// Adds `object` to `held`, unless it was added just before: a graph uses few objects many times.
#[inline]
fn hold<T: Object>(held: &mut Vec<Ref<T>>, object: &Handle<T>) {
    const LOOK_BACK: usize = 8;
    let is_last = held.last().is_some_and(|last| **last == *object);
    if !is_last && !held.iter().rev().take(LOOK_BACK).any(|other| **other == *object) {
        held.push(object.to_ref());
    }
}
