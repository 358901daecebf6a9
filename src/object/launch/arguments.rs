//! The arguments that a kernel keeps between `urKernelSetArg*` and a launch.

use level_zero::{ArgumentSize, Arguments};
use smallvec::SmallVec;
use spin::mutex::SpinMutex;
use spin::relax::Yield;
use triomphe::Arc;

use crate::abi::{Argument, ArgumentList, Binding, Handle, Resolved};
use crate::error::{Result, ensure};
use crate::object::{Context, Mem, Sampler, Steps, Target};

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
            .is_some_and(|it| !it.may_be_bound(index as usize) && it.native.overwrite(index as usize, value))
    }

    /// Likewise for an object in place of another.
    #[inline(always)]
    pub fn rebind(&self, index: u32, binding: Binding) -> bool {
        let Some(mut current) = self.0.try_lock() else { return false };
        Arc::get_mut(&mut current).is_some_and(|it| it.rebind(Bound::new(index as usize, binding)))
    }

    #[inline(always)]
    pub fn snapshot(&self) -> Arc<StoredArguments> {
        self.0.lock().clone()
    }

    /// A snapshot, if each object in it has its [fixed value](fixed_value_of).
    #[inline(always)]
    pub fn snapshot_if_fixed(&self, on: Target) -> Option<Arc<StoredArguments>> {
        let current = self.0.lock();
        (current.bound.is_empty() || current.has_fixed_values(on.context)).then(|| current.clone())
    }

    /// Sets the arguments in `list`, and returns a snapshot in which each object has its value for `on`.
    pub fn resolve(&self, list: ArgumentList, on: Target, steps: &mut Steps) -> Result<Arc<StoredArguments>> {
        let mut snapshot = {
            let mut current = self.0.lock();
            Arc::make_mut(&mut current).set_all(list)?;
            current.clone()
        };
        // This may allocate device memory, and wait for it.
        let values = snapshot.object_values(on, steps)?;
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

/// An argument that is an object.
#[derive(Clone, Copy)]
struct Bound {
    index: usize,
    binding: Binding,
    /// What the driver's form has for it.
    value: usize,
}

impl Bound {
    /// The value is right already for most buffers, so that a launch has nothing to write.
    #[inline(always)]
    fn new(index: usize, binding: Binding) -> Self {
        let value = match binding {
            Binding::Memory { memory: Some(memory), .. } => memory.get::<Mem>().fixed_argument().unwrap_or(0),
            _ => 0,
        };
        Self { index, binding, value }
    }
}

#[derive(Clone)]
pub struct StoredArguments {
    native: Arguments,
    bound: Vec<Bound>,
    /// Bit `n` is set if an argument whose index is `n`, modulo 64, has ever been an object.
    bound_bits: u64,
}

impl StoredArguments {
    pub fn new(count: usize) -> Self {
        Self { native: Arguments::new(count), bound: Vec::new(), bound_bits: 0 }
    }

    /// Becomes a copy of `source`, in the memory that it has.
    #[inline]
    pub fn assign(&mut self, source: &Self) {
        self.native.clone_from(&source.native);
        self.bound.clone_from(&source.bound);
        self.bound_bits = source.bound_bits;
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
        if self.may_be_bound(index) {
            self.unbind(index);
        }
        match argument {
            Argument::Value(size, value) => self.native.set(index, size, value),
            Argument::Local(bytes) => self.native.set(index, ArgumentSize::LOCAL, &bytes.to_ne_bytes()),
            Argument::Object(binding) => self.bind(Bound::new(index, binding)),
        }
        Ok(())
    }

    #[inline(always)]
    fn may_be_bound(&self, index: usize) -> bool {
        self.bound_bits >> (index % 64) & 1 != 0
    }

    fn bind(&mut self, bound: Bound) {
        self.native.set(bound.index, ArgumentSize::POINTER, &bound.value.to_ne_bytes());
        self.bound_bits |= 1 << (bound.index % 64);
        self.bound.push(bound);
    }

    /// False if that argument is no object now.
    #[inline(always)]
    fn rebind(&mut self, new: Bound) -> bool {
        let Some(old) = self.bound.iter_mut().find(|old| old.index == new.index) else { return false };
        *old = new;
        self.native.overwrite(new.index, new.value.to_ne_bytes())
    }

    #[inline(never)]
    fn has_fixed_values(&self, context: &Handle<Context>) -> bool {
        self.bound.iter().all(|bound| fixed_value_of(bound.binding, context) == Some(bound.value))
    }

    #[inline(never)]
    pub fn set_all(&mut self, list: ArgumentList) -> Result<()> {
        list.iter().try_for_each(|(index, argument)| self.set(index, argument?))
    }

    #[inline(never)]
    fn unbind(&mut self, index: usize) {
        self.bound.retain(|bound| bound.index != index);
    }

    /// Whether every argument was given.
    pub fn is_complete(&self) -> bool {
        self.native.borrow().is_complete()
    }

    /// The value of an argument, if it has the size of a pointer.
    pub fn address(&self, index: u32) -> Option<usize> {
        let (_, value) = self.native.borrow().iter().nth(index as usize)?;
        value.try_into().ok().map(usize::from_ne_bytes)
    }

    pub fn bindings(&self) -> impl ExactSizeIterator<Item = Binding> {
        self.bound.iter().map(|bound| bound.binding)
    }

    /// The [`value_of`] each of the [`bindings`](Self::bindings).
    pub fn object_values(&self, on: Target, steps: &mut Steps) -> Result<SmallVec<[usize; 32]>> {
        self.bindings().map(|binding| value_of(binding, on, steps)).collect()
    }

    pub fn set_object_values(&mut self, values: &[usize]) {
        for (bound, &value) in self.bound.iter_mut().zip(values) {
            bound.value = value;
            self.native.set(bound.index, ArgumentSize::POINTER, &value.to_ne_bytes());
        }
    }

    /// The driver's form. Objects have the values that were last set for them.
    #[inline(always)]
    pub fn resolved(&self) -> Resolved<'_> {
        (self.native.borrow(), self.native.local_bytes())
    }
}

/// The [`value_of`] a buffer that is in the same place for every device of `context`, and needs no steps.
#[inline(always)]
pub fn fixed_value_of(binding: Binding, context: &Handle<Context>) -> Option<usize> {
    let Binding::Memory { memory, .. } = binding else { return None };
    let Some(memory) = &memory else { return Some(0) };
    let memory = memory.get::<Mem>();
    if *memory.context == *context { memory.fixed_argument() } else { None }
}

/// The pointer or native handle that stands for an object in a kernel, once `steps` have run.
pub fn value_of(binding: Binding, on: Target, steps: &mut Steps) -> Result<usize> {
    match binding {
        Binding::Memory { memory: None, .. } => Ok(0),
        Binding::Memory { memory: Some(memory), read_only } => {
            memory.get::<Mem>().argument(on, read_only, steps)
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
