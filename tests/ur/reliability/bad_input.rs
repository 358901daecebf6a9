//! Every entry point, called with one argument wrong and no validation layer in the way.
//!
//! The tests of each subject refuse what takes more than one argument to get wrong.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr::{null, null_mut};

use test_support::*;
use ur_sys::*;

use super::specification::{self, Function, Mistake, Parameter};
use super::{entry_point, pool_desc};

/// No enumeration has it, and every set of flags lacks some of its bits.
const UNKNOWN: usize = 0x7fff_fff0;
/// What outputs hold before a call.
const UNTOUCHED: usize = 0x5eed;
/// Nulls that the specification forbids, but which do no harm.
const TOLERATED: [(&str, &str); 3] = [
    ("urKernelGetSuggestedLocalWorkSize", "pGlobalWorkOffset"),
    ("urIPCGetMemHandleExp", "ppIPCMemHandleData"),
    ("urIPCGetMemHandleExp", "pIPCMemHandleDataSizeRet"),
];
const SIZE: usize = 64;
const PAGE: usize = 2 << 20;
const REGISTERS: usize = 6;
/// More than any function has besides.
const STACK_WORDS: usize = 24;

extern "C" fn nothing() {}

/// Makes a right argument for any parameter. It releases nothing, as a call may have done so.
struct Arguments<'a> {
    t: &'a Fixture,
    context: &'a Context,
    outputs: RefCell<Vec<*const usize>>,
}

fn kept<T>(value: T) -> usize {
    Box::into_raw(Box::new(value)).expose_provenance()
}

impl Arguments<'_> {
    fn handle(&self, kind: &str, function: &str, name: &str) -> Option<usize> {
        let (t, context) = (self.context, self.context.raw());
        let command_buffer = || t.command_buffer(true, true);
        let sampling = ur_sampler_desc_t { stype: UR_STRUCTURE_TYPE_SAMPLER_DESC, ..Default::default() };
        let graph = || {
            let queue = t.queue(IN_ORDER);
            check(ur!(urQueueBeginGraphCaptureExp(queue.raw())));
            queue.submit(&t.empty());
            out(|out| ur!(urQueueEndGraphCaptureExp(queue.raw(), out)))
        };
        Some(match kind.strip_prefix("ur_")?.strip_suffix("_handle_t")? {
            "adapter" => self.t.adapter.addr(),
            "platform" => self.t.platform.addr(),
            "device" => t.device.addr(),
            "context" => context.addr(),
            "queue" => t.queue(IN_ORDER).into_raw().addr(),
            "event" => t.queue(PROFILING).event(&Barrier, &[]).into_raw().addr(),
            "program" => t.program("kernel void empty(void) {}").into_raw().addr(),
            "kernel" => std::mem::ManuallyDrop::new(t.ready_program().kernel("empty")).raw().addr(),
            "mem" if name.contains("Image") || function.contains("MemImage") => {
                out(|out| ur!(urMemImageCreate(context, 0, &FORMAT, &shape(), null_mut(), out))).addr()
            }
            "mem" => t.buffer(4 * SIZE).into_raw().addr(),
            "sampler" => out(|out| ur!(urSamplerCreate(context, &sampling, out))).addr(),
            "usm_pool" => out(|out| ur!(urUSMPoolCreate(context, &mut pool_desc(), out))).addr(),
            "physical_mem" => {
                out(|out| ur!(urPhysicalMemCreate(context, t.device, PAGE, null(), out))).addr()
            }
            "exp_command_buffer" => {
                let buffer = command_buffer();
                if function == "urEnqueueCommandBufferExp" {
                    buffer.finalize();
                }
                buffer.into_raw().addr()
            }
            "exp_command_buffer_command" => {
                std::mem::ManuallyDrop::new(command_buffer()).record_updatable(&t.empty(), &[]).1.addr()
            }
            "exp_graph" => graph().addr(),
            "exp_executable_graph" => out(|out| ur!(urGraphInstantiateGraphExp(graph(), out))).addr(),
            // Native handles, and objects that this device cannot make.
            _ => 0,
        })
    }

    fn right(&self, function: &str, Parameter { name, kind }: &Parameter) -> Vec<usize> {
        let handle = |kind| self.handle(kind, function, name);
        let word = match (kind.as_str(), name.as_str()) {
            ("ur_rect_offset_t", _) => return vec![0; 3],
            ("ur_rect_region_t", _) => return vec![2; 3],
            (_, "phEventWaitList") if function != "urEventWait" => 0,
            (_, "phDevices" | "phPrograms" | "phEventWaitList") => kept(handle(&kind[..kind.len() - 1])),
            (_, "phEvent") if function.contains("CommandBufferAppend") => 0,
            (_, "pArgs" | "phMemList" | "phKernelAlternatives" | "pSyncPointWaitList") => 0,
            (_, "pImageFormat") => kept(FORMAT),
            (_, "pImageDesc") => kept(shape()),
            (_, "pGlobalWorkSize" | "pLocalWorkSize") => kept([1usize; 3]),
            ("char*", _) => c"empty".as_ptr().addr(),
            ("void*", "pHost") => 0,
            ("void*", _) => std::mem::ManuallyDrop::new(self.context.host(&[0u8; 4 * SIZE])).raw().addr(),
            ("void**", _) => self.output(),
            (_, name) if name.starts_with("pfn") => (nothing as *const c_void).addr(),
            ("uint32_t", "workDim" | "numWorkDim" | "numEvents" | "count" | "NumEntries") => 1,
            (
                "uint32_t",
                "DeviceCount" | "NumDevices" | "numDevices" | "NumBinaries" | "numKernelUpdates",
            ) => 1,
            ("size_t", "size" | "propSize" | "length" | "pitch" | "srcPitch" | "dstPitch") => SIZE,
            (
                "size_t",
                "patternSize" | "width" | "height" | "count" | "widthInBytes" | "elementSizeBytes",
            ) => 2,
            ("ur_device_type_t", _) => UR_DEVICE_TYPE_ALL as usize,
            (kind, _) if kind.ends_with("_handle_t*") => self.output(),
            (kind, _) if kind.ends_with('*') => kept([0usize; 32]),
            (kind, _) => handle(kind).unwrap_or(0),
        };
        vec![word]
    }

    fn output(&self) -> usize {
        let address = kept([UNTOUCHED; 4]);
        self.outputs.borrow_mut().push(std::ptr::with_exposed_provenance(address));
        address
    }

    /// Calls `function` with `value` for the parameter `wrong`. None if the adapter has no such slot.
    fn call(&self, function: &Function, wrong: &str, value: usize) -> Option<ur_result_t> {
        let entry = entry_point(self.t, &function.name)?;
        // The C convention of x86-64: words go in registers while there are any, and structures on the stack.
        let (mut registers, mut stack) = (Vec::new(), Vec::new());
        for parameter in &function.parameters {
            let mut words = self.right(&function.name, parameter);
            if parameter.name == wrong {
                words.fill(value);
            }
            if words.len() == 1 && registers.len() < REGISTERS { &mut registers } else { &mut stack }
                .extend(words);
        }
        registers.resize(REGISTERS, 0);
        stack.resize(STACK_WORDS, 0);
        #[repr(C)]
        struct Stack([usize; STACK_WORDS]);
        type Entry = extern "C" fn(usize, usize, usize, usize, usize, usize, Stack) -> ur_result_t;
        let (r, stack) = (registers, Stack(stack.try_into().unwrap()));
        eprintln!("{}: {wrong} = {value:#x}", function.name);
        // SAFETY: the arguments lie where the function looks for them, and all but one are valid.
        let entry = unsafe { std::mem::transmute::<*const c_void, Entry>(entry) };
        let result = entry(r[0], r[1], r[2], r[3], r[4], r[5], stack);
        for output in self.outputs.take() {
            // SAFETY: `output` made it.
            let written = unsafe { output.read() } != UNTOUCHED;
            assert!(result == UR_RESULT_SUCCESS || !written, "an output was written");
        }
        Some(result)
    }
}

const FORMAT: ur_image_format_t =
    ur_image_format_t { channelOrder: UR_IMAGE_CHANNEL_ORDER_R, channelType: UR_IMAGE_CHANNEL_TYPE_FLOAT };

fn shape() -> ur_image_desc_t {
    let (stype, type_) = (UR_STRUCTURE_TYPE_IMAGE_DESC, UR_MEM_TYPE_IMAGE3D);
    ur_image_desc_t { stype, type_, width: 4, height: 4, depth: 4, ..Default::default() }
}

/// Gives `judge` each function, and fails with all that it complains of.
fn for_each_function(judge: impl Fn(&Arguments<'_>, &Function) -> Vec<String>) {
    // The arguments are the same whatever the configuration, so one is enough.
    let test = test().zeal_only().noop().profile(Profile::Battlemage).release(Release::V2026_2);
    test.only_if(rounds(2) == 2, "a run at full length").may_leak().run(|t| {
        let arguments = Arguments { t, context: t, outputs: RefCell::default() };
        let functions = specification::functions(t.setup.release);
        assert!(functions.len() > 200);
        let complaints: Vec<_> = functions.iter().flat_map(|function| judge(&arguments, function)).collect();
        assert!(complaints.is_empty(), "{}", complaints.join("\n"));
    });
}

#[test]
fn each_null_and_each_unknown_value_gets_the_error_that_the_specification_names() {
    for_each_function(|arguments, function| {
        let complaint = |(name, mistake, expected): &(String, Mistake, ur_result_t)| {
            let result =
                arguments.call(function, name, if *mistake == Mistake::Null { 0 } else { UNKNOWN })?;
            let message = arguments.t.last_error();
            // Where a right argument cannot be made, the call fails for that.
            let masked = function.name.starts_with("urBindless") && result != UR_RESULT_SUCCESS && {
                arguments.call(function, "", 0) == Some(result) && arguments.t.last_error() == message
            };
            let tolerated = result == UR_RESULT_SUCCESS
                && TOLERATED.iter().any(|it| function.name.starts_with(it.0) && name == it.1);
            let right = result == *expected && message.split([' ', ',']).any(|word| word == name);
            (!right && !masked && !tolerated && result != UR_RESULT_ERROR_UNSUPPORTED_FEATURE).then(|| {
                format!("{} with {mistake:?} {name} gave {result}, not {expected}: {message}", function.name)
            })
        };
        function.mistakes.iter().filter_map(complaint).collect()
    });
}

/// A size that is merely generous, or part of a question, is no mistake.
#[test]
fn each_overflowing_size_or_offset_is_refused() {
    for_each_function(|arguments, function| {
        let sizes = function.parameters.iter().filter(|parameter| {
            ["size_t", "ur_rect_offset_t", "ur_rect_region_t"].contains(&parameter.kind.as_str())
                && !["propSize", "minBytesToKeep", "dynamicSharedMemorySize"]
                    .contains(&parameter.name.as_str())
        });
        let complaint = |Parameter { name, .. }: &Parameter| {
            // A size of 0 is sometimes allowed. It must only not bring the adapter down.
            let results = [0, usize::MAX, 1 << 63].map(|value| arguments.call(function, name, value));
            let panicked = results.contains(&Some(UR_RESULT_ERROR_UNKNOWN));
            (panicked || results[1..].contains(&Some(UR_RESULT_SUCCESS))).then(|| {
                format!("{} with {name} gave {results:?}: {}", function.name, arguments.t.last_error())
            })
        };
        sizes.filter_map(complaint).collect()
    });
}

#[test]
fn each_query_refuses_too_little_room() {
    for_each_function(|arguments, function| {
        let is_query = function.parameters.iter().any(|parameter| parameter.name == "propSize")
            && function.name.contains("Get");
        let result = is_query.then(|| arguments.call(function, "propSize", 0)).flatten();
        let complaint = |_| format!("{} answered into no room", function.name);
        result.filter(|&result| result == UR_RESULT_SUCCESS).map(complaint).into_iter().collect()
    });
}

#[test]
fn no_command_takes_an_object_of_another_context() {
    for_each_function(|arguments, function| {
        let other = Box::leak(Box::new(Context::new(&arguments.t.devices)));
        let strangers = Arguments { t: arguments.t, context: other, outputs: RefCell::default() };
        let is_command =
            ["urEnqueue", "urCommandBufferAppend"].iter().any(|verb| function.name.starts_with(verb));
        let complaint = |Parameter { name, kind }: &Parameter| {
            // Two are never looked at, and the conformance tests of UR copy between the buffers of two contexts.
            let exempt = function.name == "urEnqueueUSMFreeExp"
                || name == "hChildCommandBuffer"
                || (function.name.contains("MemBuffer") && !function.name.ends_with("Map"));
            let stranger = strangers.handle(kind, &function.name, name).filter(|_| !exempt)?;
            (arguments.call(function, name, stranger)? == UR_RESULT_SUCCESS)
                .then(|| format!("{} took {name}", function.name))
        };
        function.parameters.iter().skip(1).filter(|_| is_command).filter_map(complaint).collect()
    });
}

#[test]
fn a_structure_of_an_unknown_type_in_a_chain_is_passed_over() {
    test().zeal_only().run(|t| {
        let mut index = ur_queue_index_properties_t {
            stype: UR_STRUCTURE_TYPE_QUEUE_INDEX_PROPERTIES,
            pNext: null_mut(),
            computeIndex: 99,
        };
        let mut unknown = ur_base_properties_t { stype: UNKNOWN as _, pNext: null_mut() };
        let create = |unknown: &mut ur_base_properties_t| {
            let (stype, next) = (UR_STRUCTURE_TYPE_QUEUE_PROPERTIES, std::ptr::from_mut(unknown).cast());
            Queue::try_create(|out| {
                ur!(urQueueCreate(
                    t.raw(),
                    t.device,
                    &ur_queue_properties_t { stype, pNext: next, flags: 0 },
                    out
                ))
            })
        };
        assert!(create(&mut unknown).is_ok());
        unknown.pNext = (&raw mut index).cast();
        assert_eq!(create(&mut unknown).unwrap_err(), UR_RESULT_ERROR_INVALID_VALUE);
    });
}

/// Each input is far shorter than it claims to be, so a refusal that read it would crash.
#[test]
fn what_is_beyond_a_limit_is_refused_unread() {
    test().zeal_only().since(Release::V2026_0).run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0u32]));
        let refused = |result, expected, limit: usize| {
            assert_eq!(result, expected, "{}", t.last_error());
            assert!(t.last_error().contains(&limit.to_string()), "{}", t.last_error());
        };
        let event = queue.event(&Barrier, &[]);
        let result = ur!(urEnqueueEventsWait(queue.raw(), (1 << 20) + 1, &event.raw(), null_mut()));
        refused(result, UR_RESULT_ERROR_INVALID_EVENT_WAIT_LIST, 1 << 20);

        let launch = t.kernel("set").launch(1, [(&data).into(), Arg::Value(vec![0; (64 << 10) + 1])]);
        refused(queue.try_submit(&launch, &[], None), UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE, 64 << 10);

        let (code, mut length, mut program) =
            (compile::spirv("kernel void empty(void) {}"), 1usize << 40, null_mut());
        let result = ur!(urProgramCreateWithIL(t.raw(), code.as_ptr().cast(), length, null(), &mut program));
        refused(result, UR_RESULT_ERROR_INVALID_SIZE, 16 << 30);
        let (mut device, mut code) = (t.device, code.as_ptr());
        let result = ur!(urProgramCreateWithBinary(
            t.raw(),
            1,
            &mut device,
            &mut length,
            &mut code,
            null(),
            &mut program
        ));
        refused(result, UR_RESULT_ERROR_INVALID_SIZE, 16 << 30);
    });
}
