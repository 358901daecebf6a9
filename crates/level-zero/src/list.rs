//! Command lists, immediate and regular.

use std::ptr;
use std::sync::Arc;

use level_zero_sys::*;

use crate::api::{Api, intercepted};
use crate::courier::Courier;
use crate::descriptor::Descriptor;
use crate::error::ready;
use crate::offload::Replaced;
use crate::{Context, Device, Error, Ownership, Raw, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Priority {
    #[default]
    Normal,
    Low,
    High,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ImmediateOptions {
    pub in_order: bool,
    pub priority: Priority,
    /// One engine of the compute group, or the driver's choice.
    pub engine: Option<u32>,
    /// Lets the driver move copies to a copy engine, where it can.
    pub copy_offload: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegularOptions {
    pub in_order: bool,
}

pub struct List {
    pub(crate) raw: Raw<_ze_command_list_handle_t>,
    pub(crate) api: &'static Api,
    pub(crate) device: &'static Device,
    /// Which of a kernel's native handles this list tries first.
    pub(crate) kernel_slot: usize,
    /// The one call that a launch takes, if the device has it and calls are not intercepted.
    pub(crate) launch_directly: Option<pfn::zeCommandListAppendLaunchKernelWithArguments>,
    pub(crate) only_copies: bool,
    ownership: Ownership,
    pub(crate) couriers: Vec<Courier>,
    /// How it was made, if that was with copy offload.
    pub(crate) offloading: Option<ImmediateOptions>,
    pub(crate) replaced: Vec<Replaced>,
    pub(crate) context: Arc<Context>,
}

impl List {
    /// A list whose commands go to the device as they are appended.
    pub fn immediate(
        context: &Arc<Context>,
        device: &'static Device,
        options: ImmediateOptions,
    ) -> Result<Self> {
        let offload = zex_intel_queue_copy_operations_offload_hint_exp_desc_t {
            copyOffloadEnabled: 1,
            ..Descriptor::new()
        };
        let mut desc = ze_command_queue_desc_t {
            ordinal: device.compute_ordinal,
            mode: ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS,
            priority: match options.priority {
                Priority::Normal => ZE_COMMAND_QUEUE_PRIORITY_NORMAL,
                Priority::Low => ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_LOW,
                Priority::High => ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_HIGH,
            },
            ..Descriptor::new()
        };
        if options.in_order {
            desc.flags |= ZE_COMMAND_QUEUE_FLAG_IN_ORDER;
        }
        if let Some(engine) = options.engine {
            desc.flags |= ZE_COMMAND_QUEUE_FLAG_EXPLICIT_ONLY;
            desc.index = engine;
        }
        let offloads = options.copy_offload
            && options.in_order
            && device.capabilities.copy_offload.is_ok()
            && !device.offload_can_deadlock();
        if offloads {
            desc.pNext = ptr::from_ref(&offload).cast();
        }
        let mut raw = ptr::null_mut();
        // SAFETY: the descriptors and the output are locals, and the new list is ours alone.
        let mut list = unsafe {
            call!(context.api(), zeCommandListCreateImmediate(context.raw(), device.raw(), &desc, &mut raw))?;
            Self::adopt(context, device, raw, Ownership::Owned)
        };
        list.offloading = offloads.then_some(options);
        Ok(list)
    }

    /// A list that records commands, to be closed and then run by [`Operation::Execute`](crate::Operation).
    pub fn regular(context: &Arc<Context>, device: &'static Device, options: RegularOptions) -> Result<Self> {
        Self::regular_with(context, device, options, None)
    }

    pub(crate) fn regular_with(
        context: &Arc<Context>,
        device: &'static Device,
        options: RegularOptions,
        mutable: Option<&ze_mutable_command_list_exp_desc_t>,
    ) -> Result<Self> {
        let desc = ze_command_list_desc_t {
            pNext: mutable.map_or(ptr::null(), |mutable| ptr::from_ref(mutable).cast()),
            commandQueueGroupOrdinal: device.compute_ordinal,
            flags: if options.in_order { ZE_COMMAND_LIST_FLAG_IN_ORDER } else { 0 },
            ..Descriptor::new()
        };
        let mut raw = ptr::null_mut();
        // SAFETY: the descriptor and the output are locals, and the new list is ours alone.
        unsafe {
            call!(context.api(), zeCommandListCreate(context.raw(), device.raw(), &desc, &mut raw))?;
            Ok(Self::adopt(context, device, raw, Ownership::Owned))
        }
    }

    /// # Safety
    /// `raw` is a list of `context` and `device` that nobody else destroys while the result lives.
    pub(crate) unsafe fn adopt(
        context: &Arc<Context>,
        device: &'static Device,
        raw: ze_command_list_handle_t,
        ownership: Ownership,
    ) -> Self {
        Self {
            raw: Raw(raw),
            api: context.api(),
            device,
            kernel_slot: 0,
            launch_directly: (context.api().zeCommandListAppendLaunchKernelWithArguments)
                .filter(|_| device.capabilities.launch_with_arguments.is_ok() && !intercepted()),
            only_copies: false,
            ownership,
            couriers: Vec::new(),
            offloading: None,
            replaced: Vec::new(),
            context: context.clone(),
        }
    }

    #[inline]
    pub fn raw(&self) -> ze_command_list_handle_t {
        self.raw.0
    }

    /// Intel's driver crashes if a kernel is appended to a list of a copy engine.
    pub(crate) fn check_computes(&self) -> Result<()> {
        const WHAT: &&str = &"running a kernel or a graph on the list of a copy engine";
        if self.only_copies {
            Err(Error::new(ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE, WHAT))
        } else {
            Ok(())
        }
    }

    /// Whether an immediate list has run all that it was given. When it has, the driver also prints
    /// device `printf`, reports asserts and frees its temporaries, which no event query does.
    #[inline]
    pub fn is_idle(&mut self) -> Result<bool> {
        // SAFETY: the list is alive, and `&mut` keeps appends out.
        let is_idle = ready(unsafe { call!(self.api, zeCommandListHostSynchronize(self.raw(), 0)) })?;
        if is_idle && let Some(replaced) = self.replaced.last_mut() {
            replaced.conclude()?;
        }
        Ok(is_idle)
    }

    /// Makes later commands wait for all earlier ones, on a list that is not in order.
    pub fn append_full_barrier(&mut self) -> Result<()> {
        // SAFETY: the list is alive, and `&mut` keeps other calls out.
        unsafe {
            call!(self.api, zeCommandListAppendBarrier(self.raw(), ptr::null_mut(), 0, ptr::null_mut()))
        }
    }

    /// Blocks until an immediate list has run all that it was given.
    pub fn wait_until_idle(&mut self) -> Result<()> {
        // SAFETY: the list is alive, and `&mut` keeps appends out.
        unsafe { call!(self.api, zeCommandListHostSynchronize(self.raw(), u64::MAX)) }
    }

    pub fn close(&mut self) -> Result<()> {
        // SAFETY: the list is alive, and `&mut` keeps other calls out.
        unsafe { call!(self.api, zeCommandListClose(self.raw())) }
    }

    /// Empties a regular list that the device has finished with.
    pub fn reset(&mut self) -> Result<()> {
        // SAFETY: the list is alive, and `&mut` keeps other calls out.
        unsafe { call!(self.api, zeCommandListReset(self.raw())) }
    }
}

impl Drop for List {
    fn drop(&mut self) {
        if self.ownership == Ownership::Owned {
            // SAFETY: the list is ours, and is not used again.
            let _ = unsafe { call!(self.api, zeCommandListDestroy(self.raw())) };
        }
    }
}
