//! Regular lists whose launches can be changed after they are closed.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use level_zero_sys::*;
use smallvec::SmallVec;

use crate::arguments::local_bytes;
use crate::descriptor::Descriptor;
use crate::{
    ArgumentSize, Context, Device, Error, Geometry, Kernel, Launch, List, MemoryChange, MemoryMap, Raw,
    RegularOptions, Result, Sync,
};

/// What may be changed in a launch once it is recorded. Each part makes recording it dearer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mutations {
    pub arguments: bool,
    /// The group count and the offset.
    pub range: bool,
    pub group_size: bool,
}

impl Mutations {
    pub const ALL: Self = Self { arguments: true, range: true, group_size: true };

    fn flags(self) -> ze_mutable_command_exp_flags_t {
        let range = ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT | ZE_MUTABLE_COMMAND_EXP_FLAG_GLOBAL_OFFSET;
        (u32::from(self.arguments) * ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS)
            | (u32::from(self.range) * range)
            | (u32::from(self.group_size) * ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE)
    }
}

/// A launch on a mutable list.
pub struct MutableLaunch {
    list_id: u64,
    id: u64,
    kernel: Raw<_ze_kernel_handle_t>,
    mutations: Mutations,
    argument_count: usize,
    /// The arguments that could be pointers, and the [generation](MemoryMap::generation) in which the driver got them.
    pointers: SmallVec<[usize; 4]>,
    generation: u64,
}

/// Tells one recording of a mutable list from every other.
pub(super) fn new_id() -> u64 {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    NEXT_ID.fetch_add(1, Relaxed)
}

impl List {
    /// A regular list for [`append_mutable`](Self::append_mutable).
    ///
    /// # Panics
    /// If the device has no mutable lists.
    pub fn mutable(context: &Arc<Context>, device: &'static Device, options: RegularOptions) -> Result<Self> {
        let capabilities = &device.capabilities;
        capabilities
            .patch_arguments
            .or(capabilities.patch_range)
            .expect("the caller has checked the capability");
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
        mutations: Mutations,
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
            1 => (mutations.flags(), 0),
            count => (mutations.flags() | ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION, count as u32),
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
                let (pointers, generation) =
                    (launch.arguments.addresses().collect(), MemoryMap::generation());
                Some(MutableLaunch {
                    list_id,
                    id,
                    kernel: handle.raw,
                    mutations,
                    argument_count: launch.arguments.values.len(),
                    pointers,
                    generation,
                })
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
        // While the map is locked, no memory is freed between this check and the driver's call.
        let (map, handle, mut id) = (MemoryMap::lock(), launch.kernel.lock_first(), recorded.id);
        let is_freed = |change: &MemoryChange| {
            change.is_free && recorded.pointers.iter().any(|it| change.range.contains(it))
        };
        if recorded.generation != MemoryMap::generation()
            && map
                .changes_since(recorded.generation)
                .map_or(is_replaceable, |mut changes| changes.any(is_freed))
        {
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
        recorded.argument_count = launch.arguments.values.len();
        let given = launch.arguments.iter().enumerate().filter(|(_, (size, _))| *size != ArgumentSize::UNSET);
        self.patch(
            recorded,
            given.rev().map(|(index, (size, value))| (index, size, value)),
            Some(launch.geometry),
        )?;
        recorded.pointers.clear();
        launch.arguments.addresses().for_each(|pointer| recorded.pointers.push(pointer));
        recorded.generation = MemoryMap::generation();
        Ok(())
    }

    /// Changes some arguments of a launch of this idle list, each given with its index, and perhaps its range. The driver
    /// gets the arguments in reverse, and needs local ones in order. The list then has to be closed again.
    ///
    /// The driver reads the allocation that a pointer argument had before, so the caller makes sure that it still lives.
    #[inline(always)]
    pub fn patch<'a>(
        &mut self,
        recorded: &MutableLaunch,
        arguments: impl Iterator<Item = (usize, ArgumentSize, &'a [u8])>,
        range: Option<&Geometry>,
    ) -> Result<()> {
        assert_eq!(self.mutable_id, Some(recorded.list_id), "the launch is on another list");
        let id = recorded.id;
        let Geometry { groups: [x, y, z], group_size, offset } = *range.unwrap_or(&Geometry::ONE_ITEM);
        let (groups, offset_desc, count_desc, size_desc);
        let mut next = ptr::null();
        if range.is_some() {
            groups = ze_group_count_t { groupCountX: x, groupCountY: y, groupCountZ: z };
            offset_desc = ze_mutable_global_offset_exp_desc_t {
                commandId: id,
                offsetX: offset[0],
                offsetY: offset[1],
                offsetZ: offset[2],
                ..Descriptor::new()
            };
            count_desc = ze_mutable_group_count_exp_desc_t {
                pNext: ptr::from_ref(&offset_desc).cast(),
                commandId: id,
                pGroupCount: &groups,
                ..Descriptor::new()
            };
            next = ptr::from_ref(&count_desc).cast();
            if recorded.mutations.group_size {
                size_desc = ze_mutable_group_size_exp_desc_t {
                    pNext: next,
                    commandId: id,
                    groupSizeX: group_size[0],
                    groupSizeY: group_size[1],
                    groupSizeZ: group_size[2],
                    ..Descriptor::new()
                };
                next = ptr::from_ref(&size_desc).cast();
            }
        }
        // Each descriptor points to the one written before it, so they must not move.
        let mut descs = SmallVec::<[ze_mutable_kernel_argument_exp_desc_t; 16]>::new();
        descs.reserve(recorded.argument_count);
        let first = descs.as_mut_ptr();
        for (position, (index, size, value)) in (0..recorded.argument_count).zip(arguments) {
            let local = size == ArgumentSize::LOCAL;
            let desc = ze_mutable_kernel_argument_exp_desc_t {
                pNext: next,
                commandId: id,
                argIndex: index as u32,
                argSize: if local { local_bytes(value) } else { value.len() },
                pArgValue: if local { ptr::null() } else { value.as_ptr().cast() },
                ..Descriptor::new()
            };
            // SAFETY: there is room for a descriptor of each argument.
            unsafe {
                first.add(position).write(desc);
                next = first.add(position).cast_const().cast();
            }
        }
        let desc = ze_mutable_commands_exp_desc_t { pNext: next, ..Descriptor::new() };
        // SAFETY: `&mut` keeps other calls off the list, and the chain is made of locals and of borrowed values.
        unsafe { call!(self.api, zeCommandListUpdateMutableCommandsExp(self.raw(), &desc)) }
    }
}
