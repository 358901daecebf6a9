//! Launches in command buffers: recording them, and updating them.

use std::ptr;
use std::sync::Arc;

use command_buffer::{Change, Entry, SyncPoint};
use level_zero::{Operation, OwnedCommand, OwnedLaunch};
use smallvec::SmallVec;
use ur_sys::*;

use super::append::{Append, appends};
use super::argument::{array, handles, input};
use super::kernel_argument::{self, read_stored};
use super::launch::{Request, read_range};
use crate::abi::{Handle, Object, entry};
use crate::error::{Result, ensure, error};
use crate::object::range::{self, Range};
use crate::object::{
    Argument, Bound, CommandBuffer, Contents, Kernel, Mem, RecordedCommand, RecordedLaunch, Sampler, Steps,
    StoredArguments, Target, Uses, hold,
};

/// # Safety
/// The objects that `bound` names are alive.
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
        } else {
            hold_arguments(uses, arguments.iter().filter_map(|item| kernel_argument::bound(item)));
        }
    }
}

impl RecordedLaunch {
    /// Checks the launch as it now stands, and takes hold of its arguments.
    ///
    /// # Safety
    /// The objects among the arguments are alive.
    unsafe fn resolve(&mut self, target: Target<'_>) -> Result<Entry> {
        let (kernel, mut steps) = (self.kernel.on(target.device)?, Steps::default());
        let mut uses = Uses { kernels: std::mem::take(&mut self.uses.kernels), ..Uses::default() };
        // SAFETY: the caller's promise.
        let (arguments, local_bytes) = unsafe {
            hold_arguments(&mut uses, self.arguments.bound.iter().map(|&(_, bound)| bound));
            self.uses = uses;
            read_stored(&mut self.arguments, target, &[], &mut steps)?
        };
        let Some(geometry) = self.range.borrow().geometry(kernel)? else {
            return Ok(steps.before_launch(OwnedCommand::Operation(Operation::Barrier)));
        };
        range::check_resources(kernel, &geometry, local_bytes, false)?;
        let launch =
            OwnedLaunch { kernel: kernel.clone(), arguments: arguments.into(), geometry, cooperative: false };
        Ok(steps.before_launch(OwnedCommand::Launch(launch)))
    }

    /// The native kernels that it may have, each once.
    fn native_kernels(&self, target: Target<'_>) -> Result<Vec<Arc<level_zero::Kernel>>> {
        let mut natives = Vec::<Arc<_>>::new();
        for kernel in &self.uses.kernels {
            ensure!(*kernel.context == *target.context, INVALID_KERNEL, "a kernel is of another context");
            let native = kernel.on(target.device)?;
            if !natives.iter().any(|known| Arc::ptr_eq(known, native)) {
                natives.push(native.clone());
            }
        }
        Ok(natives)
    }

    /// Whether the driver can put these arguments into a recorded launch: it changes no image or sampler.
    fn is_mutable(&self) -> bool {
        let is_buffer = |memory: &Handle<Mem>| matches!(memory.contents, Contents::Buffer(_));
        self.uses.samplers.is_empty() && self.uses.memories.iter().all(|memory| is_buffer(memory))
    }
}

/// # Safety
/// The arguments are an entry point's own, and `arguments` are all of the kernel's or none.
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
    // SAFETY: the caller's promise.
    let alternatives = unsafe { handles::<Kernel>(alternatives, count, "phKernelAlternatives") }?;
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
    let kernels = [kernel].iter().chain(alternatives).map(|kernel| kernel.to_ref()).collect();
    let uses = Uses { kernels, ..Uses::default() };
    let mut launch = RecordedLaunch { kernel: kernel.to_ref(), arguments, range: range.into(), uses };
    let kernels = launch.native_kernels(target)?;
    // SAFETY: the caller's promise.
    let entry = unsafe { launch.resolve(target) }?;
    let span =
        call.record(UR_COMMAND_KERNEL_LAUNCH, Entry { kernels, mutable: launch.is_mutable(), ..entry })?;
    buffer.launches.lock().insert(span.last, launch);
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
            arguments.iter().map(|item| item.index as usize).eq(0..kernel.argument_count()),
            INVALID_KERNEL_ARGUMENT_INDEX,
            "pArgs must have the {} arguments of hKernel, in their order",
            kernel.argument_count()
        );
        append_launch(call, kernel, range, arguments, (numKernelAlternatives, phKernelAlternatives))
    }
}

type Update = ur_exp_command_buffer_update_kernel_launch_desc_t;

/// # Safety
/// `update` is as the specification describes it.
unsafe fn update_range(launch: &mut RecordedLaunch, update: &Update) -> Result<()> {
    let (old, dimensions) = (launch.range.borrow(), update.newWorkDim);
    let (offset, global, local) =
        (update.pNewGlobalWorkOffset, update.pNewGlobalWorkSize, update.pNewLocalWorkSize);
    ensure!(
        (1..=3).contains(&dimensions),
        INVALID_WORK_DIMENSION,
        "newWorkDim is {dimensions}, not 1, 2 or 3"
    );
    ensure!(
        dimensions as usize == old.global.len() || !(global.is_null() || offset.is_null()),
        INVALID_VALUE,
        "newWorkDim is new, so pNewGlobalWorkSize and pNewGlobalWorkOffset are needed"
    );
    let kept = global.is_null();
    // SAFETY: the caller's promise, and the old size is used only if it has as many dimensions.
    let new =
        unsafe { read_range(dimensions, offset, if kept { old.global.as_ptr() } else { global }, local) }?;
    let (local, offset) = (new.local.or(old.local.filter(|_| kept)), new.offset.or(old.offset));
    launch.range = Range { global: new.global, local, offset }.into();
    Ok(())
}

/// # Safety
/// `update` is as the specification describes it.
unsafe fn update_arguments(arguments: &mut StoredArguments, update: &Update) -> Result<()> {
    // SAFETY: the caller's promise, by which a new pointer argument is given through a pointer to it.
    unsafe {
        for item in array(update.pNewMemObjArgList, update.numNewMemObjArgs as usize, "pNewMemObjArgList")? {
            let flags = item.pProperties.as_ref().map_or(0, |properties| properties.memoryAccess);
            arguments.set(item.argIndex, kernel_argument::memory(item.hNewMemObjArg, flags)?)?;
        }
        for item in array(update.pNewPointerArgList, update.numNewPointerArgs as usize, "pNewPointerArgList")?
        {
            let given = item.pNewPointerArg.cast::<*const std::ffi::c_void>();
            let pointer = if given.is_null() { ptr::null() } else { given.read_unaligned() };
            arguments.set(item.argIndex, kernel_argument::pointer(&pointer))?;
        }
        for item in array(update.pNewValueArgList, update.numNewValueArgs as usize, "pNewValueArgList")? {
            let argument = match item.pNewValueArg {
                value if value.is_null() => Argument::Local(item.argSize),
                value => kernel_argument::value(value, item.argSize)?,
            };
            arguments.set(item.argIndex, argument)?;
        }
    }
    Ok(())
}

/// # Safety
/// `update` is as the specification describes it.
unsafe fn apply(launch: &mut RecordedLaunch, update: &Update) -> Result<()> {
    let swaps = !update.hNewKernel.is_null() && update.hNewKernel != launch.kernel.raw();
    if swaps {
        let kernel = launch.uses.kernels.iter().find(|kernel| kernel.raw() == update.hNewKernel);
        launch.kernel =
            kernel.cloned().ok_or_else(|| error!(INVALID_VALUE, "hNewKernel is no alternative"))?;
        launch.arguments = StoredArguments::new(launch.kernel.argument_count());
    }
    // SAFETY: the caller's promise.
    unsafe {
        update_range(launch, update)?;
        update_arguments(&mut launch.arguments, update)?;
    }
    ensure!(!swaps || launch.arguments.is_complete(), INVALID_VALUE, "hNewKernel needs all of its arguments");
    Ok(())
}

/// Changes copies of the launches, so that a rejected update leaves nothing behind.
///
/// # Safety
/// `updates` are as the specification describes them.
unsafe fn try_update(buffer: &Handle<CommandBuffer>, updates: &[Update]) -> Result<command_buffer::Update> {
    let mut launches = buffer.launches.lock();
    let mut changed = SmallVec::<[(SyncPoint, RecordedLaunch); 1]>::new();
    for update in updates {
        // SAFETY: the caller's promise.
        let command = unsafe { RecordedCommand::borrow(update.hCommand) }?;
        let point = command.span.last;
        let launch = launches.get(&point).filter(|_| command.buffer == buffer.raw().addr());
        let launch = launch.ok_or_else(|| {
            error!(INVALID_COMMAND_BUFFER_COMMAND_HANDLE_EXP, "hCommand is no launch of hCommandBuffer")
        })?;
        let place = changed.binary_search_by_key(&point, |&(point, _)| point).unwrap_or_else(|place| {
            changed.insert(place, (point, launch.clone()));
            place
        });
        // SAFETY: the caller's promise.
        unsafe { apply(&mut changed[place].1, update) }?;
    }
    let mut changes = SmallVec::<[Change; 1]>::new();
    for (point, launch) in &mut changed {
        // SAFETY: the old arguments are held by the original, and the caller vouches for the new ones.
        let Entry { action, prologue, .. } = unsafe { launch.resolve(buffer.target()) }?;
        changes.push(Change { point: *point, action, prologue, mutable: launch.is_mutable() });
    }
    let outcome = buffer.commands.update(&mut changes)?;
    if let command_buffer::Update::Made = outcome {
        for (point, launch) in &mut changed {
            launches.entry(*point).and_modify(|old| std::mem::swap(old, launch));
        }
    }
    // What the launches let go of may wait for the device as it is destroyed.
    drop(launches);
    Ok(outcome)
}

unsafe extern "C" fn urCommandBufferUpdateKernelLaunchExp(
    hCommandBuffer: ur_exp_command_buffer_handle_t,
    numKernelUpdates: u32,
    pUpdateKernelLaunch: *const Update,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let buffer = CommandBuffer::borrow(hCommandBuffer)?;
        input(pUpdateKernelLaunch, "pUpdateKernelLaunch")?;
        ensure!(numKernelUpdates > 0, INVALID_SIZE, "numKernelUpdates is 0");
        buffer.check_updatable()?;
        let updates = array(pUpdateKernelLaunch, numKernelUpdates as usize, "pUpdateKernelLaunch")?;
        while let command_buffer::Update::Postponed(replay) = try_update(buffer, updates)? {
            replay.wait()?;
        }
        Ok(())
    })
}

entries! {
    urCommandBufferAppendKernelLaunchExp;
    urCommandBufferAppendKernelLaunchWithArgsExp;
    urCommandBufferUpdateKernelLaunchExp;
}
