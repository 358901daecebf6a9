//! Command lists, immediate and regular.

mod append;
mod foreign;
mod launch;
mod mutable;
mod offload;
mod other_device;
mod semaphore;

use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use level_zero_sys::*;

pub use self::append::Sync;
pub use self::foreign::ForeignList;
pub use self::mutable::{MutableLaunch, Mutations};
use self::offload::Replaced;
pub use self::offload::{expect_shared_memory, has_shared_memory};
use self::other_device::RemoteList;
use self::semaphore::SemaphoreWaits;
use crate::api::{Api, intercepted};
use crate::descriptor::Descriptor;
use crate::error::ready;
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
    raw: Raw<_ze_command_list_handle_t>,
    api: &'static Api,
    device: &'static Device,
    /// Which of a kernel's native handles this list tries first.
    kernel_slot: usize,
    /// The one call that a launch takes, if the device has it and calls are not intercepted.
    launch_directly: Option<pfn::zeCommandListAppendLaunchKernelWithArguments>,
    only_copies: bool,
    /// Whether it is a regular list that has been closed, and not reset since.
    is_closed: bool,
    /// For a mutable list, the number that its [`MutableLaunch`]es have, and those of no other list.
    mutable_id: Option<u64>,
    ownership: Ownership,
    remote_lists: Vec<RemoteList>,
    semaphore_waits: Option<Box<SemaphoreWaits>>,
    /// How it was made, if that was with copy offload.
    offloading: Option<ImmediateOptions>,
    replaced: Vec<Replaced>,
    context: Arc<Context>,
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

    fn regular_with(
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
    unsafe fn adopt(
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
            is_closed: false,
            mutable_id: None,
            ownership,
            remote_lists: Vec::new(),
            semaphore_waits: None,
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
    fn check_computes(&self) -> Result<()> {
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
        self.is_idle_within(Duration::ZERO)
    }

    /// As [`is_idle`](Self::is_idle), but the driver waits up to `timeout` for it.
    #[inline]
    pub fn is_idle_within(&mut self, timeout: Duration) -> Result<bool> {
        let timeout = timeout.as_nanos().try_into().unwrap_or(u64::MAX);
        // SAFETY: the list is alive, and `&mut` keeps appends out.
        let is_idle = ready(unsafe { call!(self.api, zeCommandListHostSynchronize(self.raw(), timeout)) })?;
        if is_idle && let Some(replaced) = self.replaced.last_mut() {
            replaced.print_output()?;
        }
        Ok(is_idle)
    }

    /// Blocks until an immediate list has run all that it was given.
    pub fn wait_until_idle(&mut self) -> Result<()> {
        // SAFETY: the list is alive, and `&mut` keeps appends out.
        unsafe { call!(self.api, zeCommandListHostSynchronize(self.raw(), u64::MAX)) }
    }

    pub fn close(&mut self) -> Result<()> {
        // SAFETY: the list is alive, and `&mut` keeps other calls out.
        unsafe { call!(self.api, zeCommandListClose(self.raw())) }?;
        self.is_closed = true;
        Ok(())
    }

    /// Empties a regular list that the device has finished with. The launches of a mutable one can no longer be patched.
    pub fn reset(&mut self) -> Result<()> {
        (self.is_closed, self.mutable_id) = (false, self.mutable_id.map(|_| mutable::new_id()));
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
