//! Kernels and their launches.

use std::sync::atomic::Ordering::Relaxed;

use super::prelude::*;
use crate::counters::{self, Work};
use crate::object::command::Action;
use crate::object::device::MAX_GROUP_SIZE;
use crate::object::kernel::{Argument, Kernel, Launch, Settings};
use crate::object::list::{Events, List};
use crate::object::module::Module;
use crate::spirv::Parameter;

/// What the GPUs of the profiles give a thread by default.
const REGISTERS: u32 = 128;

pub fn zeKernelCreate(
    module: Handle<Module>,
    desc: &ze_kernel_desc_t,
    out: &mut ze_kernel_handle_t,
) -> Result {
    // SAFETY: it is a field of this call's descriptor.
    let name = unsafe { Text::field(desc.pKernelName) };
    create(out, Kernel::new(module.share(), name.get()?)?)
}

pub fn zeKernelDestroy(kernel: Handle<Kernel>) -> Result {
    Kernel::destroy(&kernel);
    kernel.destroy()
}

pub fn zeKernelSetArgumentValue(kernel: Handle<Kernel>, index: u32, size: usize, value: Array<u8>) -> Result {
    let parameter = kernel.parameter(index)?;
    if CONFIG.noop {
        let is_empty = size == 0 && matches!(parameter, Parameter::Value(1..));
        return require(!is_empty, ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE);
    }
    let mut settings = kernel.settings();
    give(&mut settings.arguments[index as usize], Argument::read(parameter, size, &value)?)
}

pub fn zeKernelSetGroupSize(kernel: Handle<Kernel>, x: u32, y: u32, z: u32) -> Result {
    kernel.check_group_size([x, y, z])?;
    if CONFIG.noop { Ok(()) } else { give(&mut kernel.settings().group_size, [x, y, z]) }
}

pub fn zeKernelSetGlobalOffsetExp(kernel: Handle<Kernel>, x: u32, y: u32, z: u32) -> Result {
    if CONFIG.noop { Ok(()) } else { give(&mut kernel.settings().offset, [x, y, z]) }
}

/// Like Intel's driver, it ignores a required size, and is not safe beside other calls on the kernel.
pub fn zeKernelSuggestGroupSize(
    kernel: Handle<Kernel>,
    global_x: u32,
    global_y: u32,
    global_z: u32,
    x: &mut u32,
    y: &mut u32,
    z: &mut u32,
) -> Result {
    let global = [global_x, global_y, global_z];
    require(!global.contains(&0), ZE_RESULT_ERROR_INVALID_GLOBAL_WIDTH_DIMENSION)?;
    let _alone = (!CONFIG.noop).then(|| kernel.settings());
    let mut room = MAX_GROUP_SIZE;
    [*x, *y, *z] = global.map(|items| {
        let side = (1..=room.min(items)).rfind(|side| items % side == 0).unwrap_or(1);
        room /= side;
        side
    });
    Ok(())
}

pub fn zeKernelSuggestMaxCooperativeGroupCount(kernel: Handle<Kernel>, count: &mut u32) -> Result {
    give(count, kernel.max_cooperative_groups(&kernel.settings()))
}

/// As in Intel's driver, flags can be added but not cleared.
pub fn zeKernelSetIndirectAccess(kernel: Handle<Kernel>, flags: ze_kernel_indirect_access_flags_t) -> Result {
    kernel.indirect_access.fetch_or(flags, Relaxed);
    Ok(())
}

pub fn zeKernelGetIndirectAccess(
    kernel: Handle<Kernel>,
    flags: &mut ze_kernel_indirect_access_flags_t,
) -> Result {
    give(flags, kernel.indirect_access.load(Relaxed))
}

/// A hint, and a CPU's caches cannot be divided.
pub fn zeKernelSetCacheConfig(_: Handle<Kernel>, flags: ze_cache_config_flags_t) -> Result {
    let known = ZE_CACHE_CONFIG_FLAG_LARGE_SLM | ZE_CACHE_CONFIG_FLAG_LARGE_DATA;
    require(flags & !known == 0, ZE_RESULT_ERROR_INVALID_ENUMERATION)
}

pub fn zeKernelGetName(kernel: Handle<Kernel>, size: &mut usize, name: Array<c_char>) -> Result {
    name.fill_bytes(size, kernel.name.as_bytes_with_nul())
}

/// Stands for the address of its code: the same for all handles of one kernel of one module, and no others.
pub fn zexKernelGetBaseAddress(kernel: Handle<Kernel>, address: &mut u64) -> Result {
    give(address, std::ptr::from_ref(kernel.module.kernel(&kernel.name).ok_or(INVALID)?).addr() as u64)
}

pub fn zeKernelGetSourceAttributes(
    kernel: Handle<Kernel>,
    size: &mut u32,
    text: Option<&mut *mut c_char>,
) -> Result {
    let signature = &kernel.signature;
    let group = signature.required_group_size.map(|[x, y, z]| format!("reqd_work_group_size({x},{y},{z})"));
    let sub_group =
        signature.required_sub_group_size.map(|size| format!("intel_reqd_sub_group_size({size})"));
    let attributes = group.into_iter().chain(sub_group).collect::<Vec<_>>().join(" ") + "\0";
    let mut length = *size as usize;
    // SAFETY: the caller's buffer is behind this call's argument.
    let buffer = unsafe { Array::field(text.map_or(std::ptr::null(), |text| text.cast_const())) };
    buffer.fill_bytes(&mut length, attributes.as_bytes())?;
    give(size, length as u32)
}

pub fn zeKernelGetProperties(kernel: Handle<Kernel>, out: &mut ze_kernel_properties_t) -> Result {
    let (signature, sub_group_size) = (&kernel.signature, kernel.sub_group_size());
    *out = ze_kernel_properties_t { stype: out.stype, pNext: out.pNext, ..Default::default() };
    out.numKernelArgs = signature.parameters.len() as u32;
    [out.requiredGroupSizeX, out.requiredGroupSizeY, out.requiredGroupSizeZ] =
        signature.required_group_size.unwrap_or_default();
    out.requiredSubgroupSize = signature.required_sub_group_size.unwrap_or(0);
    (out.maxSubgroupSize, out.maxNumSubgroups) = (sub_group_size, MAX_GROUP_SIZE / sub_group_size.max(1));
    out.localMemSize = kernel.local_memory(&kernel.settings()).try_into().unwrap_or(u32::MAX);
    let chain = Chain::of(out);
    chain.answer(|group: &mut ze_kernel_preferred_group_size_properties_t| {
        group.preferredMultiple = sub_group_size
    });
    if !CONFIG.profile.old {
        chain.answer(|group: &mut ze_kernel_max_group_size_properties_ext_t| {
            group.maxGroupSize = MAX_GROUP_SIZE
        });
        chain.answer(|file: &mut zex_kernel_register_file_size_exp_t| file.registerFileSize = REGISTERS);
    }
    Ok(())
}

/// `prepare` changes the settings on the kernel's handle before the launch copies them.
#[inline]
fn launch(
    list: &List,
    kernel: &Handle<Kernel>,
    groups: &ze_group_count_t,
    is_cooperative: impl FnOnce() -> bool,
    events: Events,
    prepare: impl FnOnce(&mut Settings) -> Result,
) -> Result {
    if list.is_copy_only() {
        return Rule::WrongEngine.refuse(INVALID, "a kernel was appended to a copy-only list");
    }

    // Reading first keeps the cache line shared between threads that launch alike.
    let indirect = kernel.indirect_access.load(Relaxed);
    if counters::LAST_INDIRECT_FLAGS.load(Relaxed) != indirect {
        counters::LAST_INDIRECT_FLAGS.store(indirect, Relaxed);
    }
    let mut is_rejected = false;
    let appended = list.append_work(Work::Kernel, events, |command| {
        let groups = [groups.groupCountX, groups.groupCountY, groups.groupCountZ];
        let mut settings = kernel.settings();
        prepare(&mut settings)?;
        let launch = Launch { kernel: kernel.share(), settings: settings.clone(), groups };
        launch.check(command.card)?;
        if is_cooperative() {
            check_cooperative(&launch).inspect_err(|_| is_rejected = true)?;
        }
        give(&mut command.action, Action::Launch(launch))
    });
    if is_rejected {
        list.hang();
    }
    appended
}

fn check_cooperative(launch: &Launch) -> Result {
    let groups: u128 = launch.groups.into_iter().map(u128::from).product();
    let most = launch.kernel.max_cooperative_groups(&launch.settings);
    if groups > most.into() {
        let detail = format!("{:?} has {groups} groups, and {most} can run at once", launch.kernel.name);
        return Rule::CooperativeSize.refuse(INVALID, detail);
    }
    Ok(())
}

fn is_cooperative(chain: Chain) -> bool {
    let parameter = chain.find::<ze_command_list_append_launch_kernel_param_cooperative_desc_t>();
    parameter.is_some_and(|parameter| parameter.isCooperative != 0)
}

pub fn zeCommandListAppendLaunchKernel(
    list: Handle<List>,
    kernel: Handle<Kernel>,
    groups: &ze_group_count_t,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    launch(&list, &kernel, groups, || false, Events::new(signal, count, waits), |_| Ok(()))
}

pub fn zeCommandListAppendLaunchCooperativeKernel(
    list: Handle<List>,
    kernel: Handle<Kernel>,
    groups: &ze_group_count_t,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    launch(&list, &kernel, groups, || true, Events::new(signal, count, waits), |_| Ok(()))
}

pub fn zeCommandListAppendLaunchKernelWithParameters(
    list: Handle<List>,
    kernel: Handle<Kernel>,
    groups: &ze_group_count_t,
    chain: Chain,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    launch(
        &list,
        &kernel,
        groups,
        move || is_cooperative(chain),
        Events::new(signal, count, waits),
        |_| Ok(()),
    )
}

pub fn zeCommandListAppendLaunchKernelWithArguments(
    list: Handle<List>,
    kernel: Handle<Kernel>,
    groups: ze_group_count_t,
    size: ze_group_size_t,
    values: Array<*mut c_void>,
    chain: Chain,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    launch(
        &list,
        &kernel,
        &groups,
        move || is_cooperative(chain),
        Events::new(signal, count, waits),
        |settings| {
            let size = [size.groupSizeX, size.groupSizeY, size.groupSizeZ];
            kernel.check_group_size(size)?;
            let parameters = &kernel.signature.parameters;
            let values = values.read(parameters.len())?;
            for ((argument, &parameter), value) in settings.arguments.iter_mut().zip(parameters).zip(values) {
                // SAFETY: it is an element of this call's array.
                *argument = Argument::read_unsized(parameter, &unsafe { Array::field(value.cast::<u8>()) })?;
            }
            give(&mut settings.group_size, size)
        },
    )
}
