//! The arguments that a kernel keeps between `urKernelSetArg*` and a launch.

use level_zero::{ArgumentSize, Arguments};
use ur_sys::*;

use crate::error::{Result, ensure};

/// An argument whose value depends on the device, and so is found at each launch. It holds no reference:
/// a kernel that is cached for ever must not keep its last buffers alive.
#[derive(Clone, Copy)]
pub enum Bound {
    Memory { handle: usize, flags: ur_mem_flags_t },
    Sampler { handle: usize },
}

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Value(ArgumentSize, &'a [u8]),
    Local(usize),
    Bound(Bound),
}

#[derive(Clone)]
pub struct StoredArguments {
    pub native: Arguments,
    pub bound: Vec<(usize, Bound)>,
}

impl StoredArguments {
    pub fn new(count: usize) -> Self {
        Self { native: Arguments::new(count), bound: Vec::new() }
    }

    #[inline(always)]
    pub fn set(&mut self, index: u32, argument: Argument<'_>) -> Result<()> {
        let (index, count) = (index as usize, self.native.count());
        ensure!(
            index < count,
            INVALID_KERNEL_ARGUMENT_INDEX,
            "argIndex is {}: the kernel has {}",
            { index },
            { count }
        );
        if !self.bound.is_empty() {
            self.unbind(index);
        }
        match argument {
            Argument::Value(size, value) => self.native.set(index, size, value),
            Argument::Local(bytes) => self.native.set(index, ArgumentSize::LOCAL, &bytes.to_ne_bytes()),
            Argument::Bound(bound) => self.bound.push((index, bound)),
        }
        Ok(())
    }

    /// The short way to [`set`](Self::set) a value again with the size that it has. False if it cannot be taken.
    #[inline(always)]
    pub fn overwrite<const N: usize>(&mut self, index: u32, value: [u8; N]) -> bool {
        self.bound.is_empty() && self.native.overwrite(index as usize, value)
    }

    /// Whether every argument was given.
    pub fn is_complete(&self) -> bool {
        let is_bound = |index| self.bound.iter().any(|&(bound, _)| bound == index);
        let mut sizes = self.native.borrow().iter().map(|(size, _)| size).enumerate();
        sizes.all(|(index, size)| size != ArgumentSize::UNSET || is_bound(index))
    }

    #[inline(never)]
    fn unbind(&mut self, index: usize) {
        self.bound.retain(|(other, _)| *other != index);
    }
}
