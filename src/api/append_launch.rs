//! Recording launches in command buffers.

use std::ptr;
use std::sync::Arc;

use command_buffer::{Action, Entry, Extras};
use level_zero::{Launch, Operation, OwnedCommand};
use ur_sys::*;

use super::append::{Append, appends};
use super::argument::{array, handles};
use super::kernel_argument::{self, read_stored};
use super::launch::{Request, read_range};
use crate::abi::{Handle, Object, Ref};
use crate::error::{Result, ensure};
use crate::object::range::{self, Range};
use crate::object::{
    Bound, Kernel, LaunchSettings, Mem, RecordedLaunch, Sampler, Steps, StoredArguments, Target, Uses, hold,
};

/// # Safety
/// The objects that `bound` names are alive.
#[inline(never)]
unsafe fn hold_arguments(uses: &mut Uses, bound: impl Iterator<Item = Bound>) {
    for bound in bound {
        // SAFETY: the caller's promise. A null buffer is a valid argument, with nothing to hold.
        let _ = unsafe {
            match bound {
                Bound::Memory { handle, .. } => Mem::borrow(ptr::with_exposed_provenance_mut(handle))
                    .map(|memory| hold(&mut uses.memories, memory)),
                Bound::Sampler { handle } => Sampler::borrow(ptr::with_exposed_provenance_mut(handle))
                    .map(|sampler| hold(&mut uses.samplers, sampler)),
            }
        };
    }
}

/// Takes hold of what a launch that was just checked uses.
///
/// # Safety
/// `arguments` are an entry point's own.
#[inline]
pub unsafe fn hold_launch(
    uses: &mut Uses,
    kernel: &Handle<Kernel>,
    arguments: &[ur_exp_kernel_arg_properties_t],
) {
    hold(&mut uses.kernels, kernel);
    // SAFETY: the caller's promise, and the objects that a launch takes from its kernel are alive.
    unsafe {
        if arguments.len() < kernel.argument_count() {
            hold_arguments(uses, kernel.arguments.lock().bound.iter().map(|&(_, bound)| bound));
        } else if arguments.iter().any(kernel_argument::names_object) {
            hold_arguments(uses, arguments.iter().filter_map(|item| kernel_argument::bound(item)));
        }
    }
}

impl LaunchSettings {
    /// Checks the launch, and takes hold of its arguments. Gives it with what has to run before a replay.
    ///
    /// # Safety
    /// The objects among the arguments are alive.
    #[inline(always)]
    pub unsafe fn resolve(
        &mut self,
        kernels: &[Ref<Kernel>],
        target: Target<'_>,
    ) -> Result<(Action, Vec<Operation>)> {
        let (kernel, mut steps) = (kernels[self.kernel].on(target.device)?, Steps::default());
        // SAFETY: the caller's promise.
        let (arguments, local_bytes) = unsafe {
            if !self.arguments.bound.is_empty() {
                hold_arguments(
                    self.uses.insert(Box::default()),
                    self.arguments.bound.iter().map(|&(_, bound)| bound),
                );
            }
            read_stored(&mut self.arguments, target, &[], &mut steps)?
        };
        let Some(geometry) = self.range.borrow().geometry(kernel)? else {
            return Ok((Action::BARRIER, Vec::new()));
        };
        let launch = Launch { kernel, arguments, geometry: &geometry, cooperative: false };
        range::check_resources(&launch, local_bytes)?;
        Ok((Action::Command(OwnedCommand::Launch((&launch).into())), steps.into_prologue()))
    }
}

/// The native kernel of each of `kernels`, once.
fn native_kernels(kernels: &[Ref<Kernel>], target: Target<'_>) -> Result<Vec<Arc<level_zero::Kernel>>> {
    let mut natives = Vec::<Arc<_>>::new();
    for kernel in kernels {
        ensure!(*kernel.context == *target.context, INVALID_KERNEL, "a kernel is of another context");
        let native = kernel.on(target.device)?;
        if !natives.iter().any(|known| Arc::ptr_eq(known, native)) {
            natives.push(native.clone());
        }
    }
    Ok(natives)
}

/// # Safety
/// The arguments are an entry point's own, and `arguments` are all of the kernel's or none.
#[inline(always)]
unsafe fn append_launch(
    call: Append<'_>,
    kernel: &Handle<Kernel>,
    range: Range<'_>,
    arguments: &[ur_exp_kernel_arg_properties_t],
    (count, alternatives): (u32, *mut ur_kernel_handle_t),
) -> Result<()> {
    ensure!(
        count == 0 || !alternatives.is_null(),
        INVALID_VALUE,
        "phKernelAlternatives is null but numKernelAlternatives is not 0"
    );
    let alternatives = match count {
        0 => Vec::new(),
        // SAFETY: the caller's promise.
        _ => unsafe { handles::<Kernel>(alternatives, count, "phKernelAlternatives") }?,
    };
    ensure!(!alternatives.contains(&kernel), INVALID_VALUE, "phKernelAlternatives has hKernel");
    // SAFETY: the caller's promise.
    unsafe {
        if call.wants_handle() {
            append_updatable(call, kernel, range, arguments, &alternatives)
        } else {
            append_fixed(call, kernel, range, arguments)
        }
    }
}

/// # Safety
/// As for [`append_launch`].
#[inline(always)]
unsafe fn append_fixed(
    call: Append<'_>,
    kernel: &Handle<Kernel>,
    range: Range<'_>,
    arguments: &[ur_exp_kernel_arg_properties_t],
) -> Result<()> {
    let (buffer, request) = (call.buffer, Request { kernel, range, arguments, cooperative: false });
    // SAFETY: the caller's promise.
    unsafe {
        call.record(UR_COMMAND_KERNEL_LAUNCH, request.record(buffer.target())?)?;
        hold_launch(&mut buffer.uses.lock(), kernel, arguments);
    }
    Ok(())
}

/// # Safety
/// As for [`append_launch`].
#[inline(never)]
unsafe fn append_updatable(
    call: Append<'_>,
    kernel: &Handle<Kernel>,
    range: Range<'_>,
    items: &[ur_exp_kernel_arg_properties_t],
    alternatives: &[&Handle<Kernel>],
) -> Result<()> {
    let (buffer, target) = (call.buffer, call.target());
    let mut arguments = match items {
        [] => kernel.arguments.lock().clone(),
        _ => StoredArguments::new(items.len()),
    };
    // SAFETY: the caller's promise.
    items.iter().try_for_each(|item| arguments.set(item.index, unsafe { kernel_argument::read(item) }?))?;
    let kernels: Vec<_> = [kernel].iter().chain(alternatives).map(|kernel| kernel.to_ref()).collect();
    let natives = native_kernels(&kernels, target)?;
    let mut settings = LaunchSettings { kernel: 0, arguments, range: range.into(), uses: None };
    // SAFETY: the caller's promise.
    let (action, prologue) = unsafe { settings.resolve(&kernels, target) }?;
    let mut entry = Entry::new(action);
    *entry.extras() =
        Extras { prologue, kernels: natives, mutable: settings.is_mutable(), ..Extras::default() };
    let point = call.record(UR_COMMAND_KERNEL_LAUNCH, entry)?.last;
    buffer.add_launch(RecordedLaunch::new(point, kernels, settings));
    Ok(())
}

appends! {
    urCommandBufferAppendKernelLaunchExp(
        call, hKernel: ur_kernel_handle_t, workDim: u32, pGlobalWorkOffset: *const usize,
        pGlobalWorkSize: *const usize, pLocalWorkSize: *const usize, numKernelAlternatives: u32,
        phKernelAlternatives: *mut ur_kernel_handle_t,
    ) {
        let kernel = Kernel::borrow(hKernel)?;
        let range = read_range(workDim, pGlobalWorkOffset, pGlobalWorkSize, pLocalWorkSize)?;
        append_launch(call, kernel, range, &[], (numKernelAlternatives, phKernelAlternatives))
    }

    urCommandBufferAppendKernelLaunchWithArgsExp(
        call, hKernel: ur_kernel_handle_t, workDim: u32, pGlobalWorkOffset: *const usize,
        pGlobalWorkSize: *const usize, pLocalWorkSize: *const usize, numArgs: u32,
        pArgs: *const ur_exp_kernel_arg_properties_t, numKernelAlternatives: u32,
        phKernelAlternatives: *mut ur_kernel_handle_t,
    ) {
        let (kernel, arguments) = (Kernel::borrow(hKernel)?, array(pArgs, numArgs as usize, "pArgs")?);
        let range = read_range(workDim, pGlobalWorkOffset, pGlobalWorkSize, pLocalWorkSize)?;
        ensure!(
            arguments.len() == kernel.argument_count()
                && (0..).zip(arguments).all(|(index, item)| item.index == index),
            INVALID_KERNEL_ARGUMENT_INDEX,
            "pArgs must have the {} arguments of hKernel, in their order",
            kernel.argument_count()
        );
        append_launch(call, kernel, range, arguments, (numKernelAlternatives, phKernelAlternatives))
    }
}

entries! {
    urCommandBufferAppendKernelLaunchExp;
    urCommandBufferAppendKernelLaunchWithArgsExp;
}
