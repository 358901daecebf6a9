//! Regular lists whose launches can be changed after they are closed.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use level_zero_sys::*;
use smallvec::SmallVec;

use super::launch::group_count;
use crate::arguments::local_bytes;
use crate::descriptor::Descriptor;
use crate::device::LAUNCH_SETTINGS;
use crate::memory::FREED;
use crate::{ArgumentSize, Context, Device, Error, Kernel, Launch, List, Raw, RegularOptions, Result, Sync};

/// A launch on a mutable list.
pub struct MutableLaunch {
    list_id: u64,
    id: u64,
    kernel: Raw<_ze_kernel_handle_t>,
    /// The arguments that have the size of a pointer, and the count of [`FREED`] when the driver got them.
    pointers: SmallVec<[usize; 4]>,
    freed_before: usize,
}

/// Tells one recording of a mutable list from every other.
pub(super) fn new_id() -> u64 {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    NEXT_ID.fetch_add(1, Relaxed)
}

fn pointers_of<'a>(launch: &Launch<'a>) -> impl Iterator<Item = usize> + use<'a> {
    launch.arguments.iter().filter_map(|(_, value)| value.try_into().ok().map(usize::from_ne_bytes))
}

impl List {
    /// A regular list for [`append_mutable`](Self::append_mutable).
    ///
    /// # Panics
    /// If the device has no mutable lists.
    pub fn mutable(context: &Arc<Context>, device: &'static Device, options: RegularOptions) -> Result<Self> {
        device.capabilities.mutable_lists.expect("the caller has checked the capability");
        let mutable = ze_mutable_command_list_exp_desc_t::new();
        let mut list = Self::regular_with(context, device, options, Some(&mutable))?;
        list.mutable_id = Some(new_id());
        Ok(list)
    }

    /// Appends a launch that may be changed to any of `kernels`, which are distinct and include its own.
    /// `None` if it was appended as an ordinary one, because the driver turned out to lack the call.
    pub fn append_mutable(
        &mut self,
        launch: &Launch<'_>,
        kernels: &[Arc<Kernel>],
        sync: Sync<'_>,
    ) -> Result<Option<MutableLaunch>> {
        // Intel's driver crashes if an ordinary list is asked for a command id.
        let list_id = self.mutable_id.expect("the list is mutable");
        // The driver knows the kernels by their first handles, and reads them all during the append. They
        // are locked in the order of their addresses, as another thread may want the same ones.
        let mut kernels: SmallVec<[_; 4]> = kernels.iter().collect();
        kernels.sort_unstable_by_key(|&kernel| Arc::as_ptr(kernel));
        let own = kernels.iter().position(|kernel| Arc::ptr_eq(kernel, launch.kernel));
        let mut handles: SmallVec<[_; 4]> = kernels.iter().map(|kernel| kernel.lock_first()).collect();
        let mut raws: SmallVec<[_; 4]> = handles.iter().map(|handle| handle.raw.0).collect();
        let (flags, count) = match raws.len() {
            1 => (LAUNCH_SETTINGS, 0),
            count => (LAUNCH_SETTINGS | ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION, count as u32),
        };
        let handle = &mut handles[own.expect("a launch's kernel is among those that it may have")];
        if handle.offset != launch.geometry.offset {
            self.set_offset(handle, launch.geometry.offset)?;
        }
        let (desc, mut id) = (ze_mutable_command_id_exp_desc_t { flags, ..Descriptor::new() }, 0);
        let raws = if count == 0 { ptr::null_mut() } else { raws.as_mut_ptr() };
        // SAFETY: `&mut` keeps other calls off the list, the handles are locked, and the rest are locals.
        let named = unsafe {
            call!(
                self.api,
                zeCommandListGetNextCommandIdWithKernelsExp(self.raw(), &desc, count, raws, &mut id)
            )
        };
        let recorded = match named {
            Ok(()) => {
                let (pointers, freed_before) = (pointers_of(launch).collect(), FREED.read().count);
                Some(MutableLaunch { list_id, id, kernel: handle.raw, pointers, freed_before })
            }
            Err(error) if error.is_device_lost() || error.is_out_of_memory() => return Err(error),
            Err(_) => None,
        };
        self.set_and_launch(handle, launch, sync).map(|()| recorded)
    }

    /// Makes a launch of this idle list into `launch`. The list then has to be closed again.
    ///
    /// Every argument is given, changed or not: a pointer may be a new allocation at the old address.
    ///
    /// It fails if memory that the launch pointed to has been freed. After very many frees that can no longer be told.
    /// It then fails if the caller can record the list again (`is_replaceable`), and goes ahead otherwise.
    pub fn mutate(
        &mut self,
        recorded: &mut MutableLaunch,
        launch: &Launch<'_>,
        is_replaceable: bool,
    ) -> Result<()> {
        assert_eq!(self.mutable_id, Some(recorded.list_id), "the launch is on another list");
        let (handle, mut id) = (launch.kernel.lock_first(), recorded.id);
        let freed = FREED.read();
        if freed.has_any(&recorded.pointers, recorded.freed_before).unwrap_or(is_replaceable) {
            let what = &"changing in place a launch whose memory was freed";
            return Err(Error::new(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, what));
        }
        if handle.raw.0 != recorded.kernel.0 {
            // After a change of kernel, Intel's driver would place local arguments from offset -1.
            if launch.arguments.iter().any(|(size, _)| size == ArgumentSize::LOCAL) {
                let what = &"changing in place to a kernel with local arguments";
                return Err(Error::new(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, what));
            }
            let mut kernel = handle.raw.0;
            // SAFETY: `&mut` keeps other calls off the list, and the handle is locked.
            unsafe {
                call!(
                    self.api,
                    zeCommandListUpdateMutableCommandKernelsExp(self.raw(), 1, &mut id, &mut kernel)
                )
            }?;
            recorded.kernel = handle.raw;
        }
        let ([x, y, z], offset, groups) =
            (launch.geometry.group_size, launch.geometry.offset, group_count(launch));
        let offset = ze_mutable_global_offset_exp_desc_t {
            commandId: id,
            offsetX: offset[0],
            offsetY: offset[1],
            offsetZ: offset[2],
            ..Descriptor::new()
        };
        let count = ze_mutable_group_count_exp_desc_t {
            pNext: ptr::from_ref(&offset).cast(),
            commandId: id,
            pGroupCount: &groups,
            ..Descriptor::new()
        };
        let size = ze_mutable_group_size_exp_desc_t {
            pNext: ptr::from_ref(&count).cast(),
            commandId: id,
            groupSizeX: x,
            groupSizeY: y,
            groupSizeZ: z,
            ..Descriptor::new()
        };
        // The descriptors are written into spare capacity, last argument first, so that each can point to the
        // one that follows it.
        let mut room = SmallVec::<[ze_mutable_kernel_argument_exp_desc_t; 16]>::new();
        room.reserve(launch.arguments.values.len());
        let (mut place, mut next) = (room.as_mut_ptr(), ptr::from_ref(&size).cast());
        for argument in describe_arguments(id, launch).rev() {
            // SAFETY: there is room for a descriptor of each argument.
            unsafe {
                place.write(ze_mutable_kernel_argument_exp_desc_t { pNext: next, ..argument });
                (next, place) = (place.cast_const().cast(), place.add(1));
            }
        }
        let desc = ze_mutable_commands_exp_desc_t { pNext: next, ..Descriptor::new() };
        // SAFETY: `&mut` keeps other calls off the list, and the chain is made of locals and of the values
        // that `launch` borrows.
        unsafe { call!(self.api, zeCommandListUpdateMutableCommandsExp(self.raw(), &desc)) }?;
        recorded.pointers.clear();
        pointers_of(launch).for_each(|pointer| recorded.pointers.push(pointer));
        recorded.freed_before = freed.count;
        Ok(())
    }
}

fn describe_arguments(
    id: u64,
    launch: &Launch<'_>,
) -> impl DoubleEndedIterator<Item = ze_mutable_kernel_argument_exp_desc_t> {
    let given = launch.arguments.iter().enumerate().filter(|(_, (size, _))| *size != ArgumentSize::UNSET);
    let describe = move |(index, (size, value)): (usize, (ArgumentSize, &[u8]))| {
        let local = size == ArgumentSize::LOCAL;
        ze_mutable_kernel_argument_exp_desc_t {
            commandId: id,
            argIndex: index as u32,
            argSize: if local { local_bytes(value) } else { value.len() },
            pArgValue: if local { ptr::null() } else { value.as_ptr().cast() },
            ..Descriptor::new()
        }
    };
    given.map(describe)
}
