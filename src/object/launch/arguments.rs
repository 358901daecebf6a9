//! The arguments that a kernel keeps between `urKernelSetArg*` and a launch.

use level_zero::{ArgumentSize, Arguments};
use smallvec::SmallVec;
use spin::mutex::SpinMutex;
use spin::relax::Yield;
use triomphe::Arc;

use super::Objects;
use crate::abi::{Argument, ArgumentList, Binding, Resolved};
use crate::error::{Result, ensure};
use crate::object::Target;

/// A kernel's stored arguments, which are copied on write.
///
/// Submitting can block, so a launch holds a snapshot and not the lock. A thread that sets an argument meanwhile
/// changes a copy. The lock is taken for every argument and held only to change memory, so it is a spin lock.
/// The `Arc` has no weak count, which makes the check for a snapshot one load.
pub struct KernelArguments(SpinMutex<Arc<StoredArguments>, Yield>);

impl KernelArguments {
    pub fn new(count: usize) -> Self {
        Self(SpinMutex::new(Arc::new(StoredArguments::new(count))))
    }

    pub fn set(&self, index: u32, argument: Argument) -> Result<()> {
        Arc::make_mut(&mut self.0.lock()).set(index, argument)
    }

    /// A cheaper [`set`](Self::set) for the usual case, a value of the size that the argument had before.
    /// False if it does not apply.
    #[inline(always)]
    pub fn overwrite<const N: usize>(&self, index: u32, value: [u8; N]) -> bool {
        let Some(mut current) = self.0.try_lock() else { return false };
        Arc::get_mut(&mut current)
            .is_some_and(|it| it.bound.is_empty() && it.native.overwrite(index as usize, value))
    }

    #[inline(always)]
    pub fn snapshot(&self) -> Arc<StoredArguments> {
        self.0.lock().clone()
    }

    /// Sets the arguments in `list`, and returns a snapshot in which each object has its value for `on`.
    pub fn resolve(
        &self,
        list: ArgumentList,
        on: Target,
        objects: &mut Objects,
    ) -> Result<Arc<StoredArguments>> {
        let mut snapshot = {
            let mut current = self.0.lock();
            Arc::make_mut(&mut current).set_all(list)?;
            current.clone()
        };
        // This may allocate device memory, and wait for it.
        let values = snapshot.object_values(on, objects)?;
        let mut current = self.0.lock();
        if Arc::ptr_eq(&current, &snapshot) {
            // With the snapshot gone, the values can be written with no copy.
            drop(snapshot);
            Arc::make_mut(&mut current).set_object_values(&values);
            return Ok(current.clone());
        }
        Arc::make_mut(&mut snapshot).set_object_values(&values);
        Ok(snapshot)
    }
}

#[derive(Clone)]
pub struct StoredArguments {
    native: Arguments,
    /// The arguments that are objects, by index.
    bound: Vec<(usize, Binding)>,
}

impl StoredArguments {
    pub fn new(count: usize) -> Self {
        Self { native: Arguments::new(count), bound: Vec::new() }
    }

    /// Becomes a copy of `source`, in the memory that it has.
    #[inline]
    pub fn assign(&mut self, source: &Self) {
        self.native.clone_from(&source.native);
        self.bound.clone_from(&source.bound);
    }

    #[inline(always)]
    pub fn set(&mut self, index: u32, argument: Argument) -> Result<()> {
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
            Argument::Object(binding) => self.bound.push((index, binding)),
        }
        Ok(())
    }

    #[inline(never)]
    pub fn set_all(&mut self, list: ArgumentList) -> Result<()> {
        list.iter().try_for_each(|(index, argument)| self.set(index, argument?))
    }

    #[inline(never)]
    fn unbind(&mut self, index: usize) {
        self.bound.retain(|(other, _)| *other != index);
    }

    /// Whether every argument was given.
    pub fn is_complete(&self) -> bool {
        let is_bound = |index| self.bound.iter().any(|&(bound, _)| bound == index);
        let mut sizes = self.native.borrow().iter().map(|(size, _)| size).enumerate();
        sizes.all(|(index, size)| size != ArgumentSize::UNSET || is_bound(index))
    }

    pub fn bindings(&self) -> impl ExactSizeIterator<Item = Binding> {
        self.bound.iter().map(|&(_, binding)| binding)
    }

    /// The [value](Objects::value_of) of each of the [`bindings`](Self::bindings).
    pub fn object_values(&self, on: Target, objects: &mut Objects) -> Result<SmallVec<[usize; 32]>> {
        self.bindings().map(|binding| objects.value_of(binding, on)).collect()
    }

    pub fn set_object_values(&mut self, values: &[usize]) {
        for (&(index, _), value) in self.bound.iter().zip(values) {
            self.native.set(index, ArgumentSize::POINTER, &value.to_ne_bytes());
        }
    }

    /// The driver's form. Objects have the values that were last set for them.
    #[inline(always)]
    pub fn resolved(&self) -> Resolved<'_> {
        (self.native.borrow(), self.native.local_bytes())
    }
}
