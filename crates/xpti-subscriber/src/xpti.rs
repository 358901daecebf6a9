//! The part of XPTI's ABI that the subscriber uses. It is the same from 2025.3 to 2026.2.

use std::env;
use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use libloading::os::unix::Library;

pub type Callback = unsafe extern "C" fn(u16, *const Event, *const Event, u64, *const c_void);

// Values of `trace_point_type_t`.
const CALL_BEGINS: u16 = 28;
const CONSTRUCT: u16 = 36;
const DESTRUCT: u16 = 37;
const ASSOCIATE: u16 = 38;
const RELEASE: u16 = 39;
const ACCESSOR: u16 = 40;

/// The kinds of a [`Notification`], and that of a [`Call`].
pub const BUFFER_KINDS: &[u16] = &[CONSTRUCT, DESTRUCT, ASSOCIATE, RELEASE, ACCESSOR];
pub const CALL_KINDS: &[u16] = &[CALL_BEGINS];

/// The beginning of `function_with_args_t`.
#[repr(C)]
pub struct Call {
    id: u32,
    pub name: *const c_char,
    /// The address of each argument.
    pub arguments: *const *const c_void,
}

/// `trace_event_data_t`, which is only ever handed back.
#[repr(C)]
pub struct Event([u8; 0]);

/// The beginning of `payload_t`.
#[repr(C)]
struct Payload {
    function: *const c_char,
    stack_trace: *const c_char,
    file: *const c_char,
    line: u32,
    column: u32,
}

#[repr(C)]
struct BufferData {
    buffer: usize,
    host_memory: usize,
    element_type: *const c_char,
    element_size: u32,
    dimensions: u32,
    range: [usize; 3],
}

#[repr(C)]
struct AccessorData {
    buffer: usize,
    accessor: usize,
    target: u32,
    mode: u32,
}

/// Destruction passes the first field alone.
#[repr(C)]
struct AssociationData {
    buffer: usize,
    memory: usize,
}

static QUERY_PAYLOAD: OnceLock<unsafe extern "C" fn(*const Event) -> *const Payload> = OnceLock::new();

/// Has `callback` called for these kinds of event on a stream.
pub fn subscribe(stream: &CStr, kinds: &[u16], callback: Callback) -> Result<(), libloading::Error> {
    // SAFETY: this opens the dispatcher that is calling, which outlives every notification, and each
    // function has the type that XPTI's header gives it.
    unsafe {
        let name = env::var_os("XPTI_FRAMEWORK_DISPATCHER").unwrap_or_default();
        let dispatcher = Library::new(name)?;
        let register_stream =
            dispatcher.get::<unsafe extern "C" fn(*const c_char) -> u8>(b"xptiRegisterStream")?;
        let register =
            dispatcher.get::<unsafe extern "C" fn(u8, u16, Callback) -> i32>(b"xptiRegisterCallback")?;
        _ = QUERY_PAYLOAD.set(*dispatcher.get(b"xptiQueryPayload")?);
        let stream = register_stream(stream.as_ptr());
        for &kind in kinds {
            register(stream, kind, callback);
        }
    }
    Ok(())
}

/// A place in the user's source. A program built with `-DNDEBUG` gives no file.
#[derive(Default)]
pub struct Source {
    pub file: Option<String>,
    pub function: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
}

/// Each `buffer` is the address of the runtime's object, and each `memory` a `ur_mem_handle_t`.
pub enum Notification {
    Constructed {
        buffer: usize,
        element_type: Option<String>,
        element_size: u32,
        range: Vec<usize>,
        source: Source,
    },
    Destroyed {
        buffer: usize,
    },
    Allocated {
        buffer: usize,
        memory: usize,
    },
    Released {
        buffer: usize,
        memory: usize,
    },
    Accessor {
        buffer: usize,
        target: u32,
        mode: u32,
        source: Source,
    },
}

impl Notification {
    /// # Safety
    /// The arguments are those of a running callback.
    pub unsafe fn read(kind: u16, event: *const Event, data: *const c_void) -> Option<Self> {
        // SAFETY: `kind` says which structure `data` points to.
        unsafe {
            Some(match kind {
                CONSTRUCT => {
                    let data = data.cast::<BufferData>().as_ref()?;
                    Self::Constructed {
                        buffer: data.buffer,
                        element_type: text(data.element_type),
                        element_size: data.element_size,
                        range: data.range.iter().copied().take(data.dimensions as usize).collect(),
                        source: source(event),
                    }
                }
                DESTRUCT => Self::Destroyed { buffer: *data.cast::<usize>().as_ref()? },
                ASSOCIATE | RELEASE => {
                    let &AssociationData { buffer, memory } = data.cast::<AssociationData>().as_ref()?;
                    if kind == ASSOCIATE {
                        Self::Allocated { buffer, memory }
                    } else {
                        Self::Released { buffer, memory }
                    }
                }
                ACCESSOR => {
                    let &AccessorData { buffer, target, mode, .. } = data.cast::<AccessorData>().as_ref()?;
                    Self::Accessor { buffer, target, mode, source: source(event) }
                }
                _ => return None,
            })
        }
    }
}

/// # Safety
/// `event` is null or the event of a running callback.
unsafe fn source(event: *const Event) -> Source {
    let known = |number| Some(number).filter(|number| ![0, u32::MAX].contains(number));
    // SAFETY: an event's payload and its strings live as long as the event.
    unsafe {
        let payload =
            QUERY_PAYLOAD.get().filter(|_| !event.is_null()).and_then(|query| query(event).as_ref());
        payload.map_or_else(Source::default, |payload| Source {
            file: text(payload.file),
            function: text(payload.function).map(without_address),
            line: known(payload.line),
            column: known(payload.column),
        })
    }
}

/// The runtime appends its own caller's address, as in `main[0x7f679f498887]`.
fn without_address(mut function: String) -> String {
    function.truncate(function.rfind("[0x").unwrap_or(function.len()));
    function
}

/// # Safety
/// `pointer` is null or a C string.
unsafe fn text(pointer: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned())
}
