//! `urCommandBufferAppendKernelLaunch*`.

use ur_sys::*;

use crate::abi::{ArgumentList, Handle};
use crate::api::ffi::Array;
use crate::error::{Result, ensure};
use crate::object::launch::Request;
use crate::object::{Append, CommandBuffer, Dependencies, Kernel, Range};

entry_points!(
    fn urCommandBufferAppendKernelLaunchExp(
        hCommandBuffer: &Handle<CommandBuffer>,
        hKernel: &Handle<Kernel>,
        range: Range,
        phKernelAlternatives: Array<ur_kernel_handle_t>,
        dependencies: Dependencies,
    ) -> Result<()> {
        let request =
            Request { kernel: hKernel, range, arguments: ArgumentList::default(), cooperative: false };
        Append::new(hCommandBuffer, dependencies)?.launch(request, &alternatives(phKernelAlternatives)?)
    }

    fn urCommandBufferAppendKernelLaunchWithArgsExp(
        hCommandBuffer: &Handle<CommandBuffer>,
        hKernel: &Handle<Kernel>,
        range: Range,
        pArgs: ArgumentList,
        phKernelAlternatives: Array<ur_kernel_handle_t>,
        dependencies: Dependencies,
    ) -> Result<()> {
        ensure!(
            pArgs.len() == hKernel.argument_count && pArgs.is_in_order(),
            INVALID_KERNEL_ARGUMENT_INDEX,
            "pArgs must have the {} arguments of hKernel, in their order",
            hKernel.argument_count
        );
        let request = Request { kernel: hKernel, range, arguments: pArgs, cooperative: false };
        Append::new(hCommandBuffer, dependencies)?.launch(request, &alternatives(phKernelAlternatives)?)
    }
);

#[inline(always)]
fn alternatives(list: Array<'_, ur_kernel_handle_t>) -> Result<Vec<&Handle<Kernel>>> {
    ensure!(
        !list.is_missing(),
        INVALID_VALUE,
        "phKernelAlternatives is null but numKernelAlternatives is not 0"
    );
    if list.get()?.is_empty() { Ok(Vec::new()) } else { list.handles() }
}
