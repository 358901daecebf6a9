//! A failure as the caller sees it: a UR result, and a message for `urAdapterGetLastError`.

use std::io::Write;

use level_zero::sys::*;
use ur_sys::*;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Boxed, so that a `Result<()>` is one register.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    code: ur_result_t,
    native_code: ze_result_t,
    message: String,
}

/// Makes an [`Error`] from the end of a `UR_RESULT_ERROR_` name and a format string.
macro_rules! error {
    ($code:ident, $($message:tt)+) => {
        $crate::error::Error::new(pastey::paste!(ur_sys::[<UR_RESULT_ERROR_ $code>]), format_args!($($message)+))
    };
}

/// Returns that [`error!`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            return Err($crate::error::error!($($error)+));
        }
    };
}

pub(crate) use {ensure, error};

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(code: ur_result_t, message: std::fmt::Arguments<'_>) -> Self {
        Self(Box::new(Details { code, native_code: ZE_RESULT_SUCCESS, message: message.to_string() }))
    }

    pub fn code(&self) -> ur_result_t {
        self.0.code
    }

    /// The driver's result, if a driver call was the cause.
    pub fn native_code(&self) -> ze_result_t {
        self.0.native_code
    }

    pub fn is_out_of_memory(&self) -> bool {
        matches!(self.code(), UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY | UR_RESULT_ERROR_OUT_OF_HOST_MEMORY)
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }
}

#[cold]
#[inline(never)]
pub fn null_handle(argument: &str) -> Error {
    error!(INVALID_NULL_HANDLE, "{argument} is null")
}

#[cold]
#[inline(never)]
pub fn null_pointer(argument: &str) -> Error {
    error!(INVALID_NULL_POINTER, "{argument} is null")
}

/// Refuses flags that the specification does not define. `mask` is the type's `_FLAGS_MASK`.
#[inline]
pub fn check_flags(flags: u32, mask: u32, name: &str) -> Result<()> {
    ensure!(flags & mask == 0, INVALID_ENUMERATION, "{} has unknown bits {:#x}", { name }, flags & mask);
    Ok(())
}

/// Prints a message for the user, about something that no result code reports.
pub fn warn(message: &str) {
    let _ = writeln!(std::io::stderr(), "zeal: {message}");
}

impl From<level_zero::Error> for Error {
    #[cold]
    #[inline(never)]
    fn from(error: level_zero::Error) -> Self {
        Self(Box::new(Details {
            code: translate(error.code()),
            native_code: error.code(),
            message: error.to_string(),
        }))
    }
}

impl From<command_buffer::Error> for Error {
    #[cold]
    #[inline(never)]
    fn from(error: command_buffer::Error) -> Self {
        use command_buffer::Error::*;
        match error {
            Driver(cause) => cause.into(),
            Finalized => error!(INVALID_OPERATION, "hCommandBuffer is finalized already"),
            NotFinalized => error!(INVALID_OPERATION, "hCommandBuffer is not finalized yet"),
            UnknownSyncPoint(point) => {
                error!(INVALID_COMMAND_BUFFER_SYNC_POINT_EXP, "pSyncPointWaitList has the unknown {point}")
            }
            Unsupported(reason) => error!(UNSUPPORTED_FEATURE, "{reason}"),
        }
    }
}

fn translate(code: ze_result_t) -> ur_result_t {
    macro_rules! same_name {
        ($($name:ident)*) => {
            pastey::paste! {
                match code {
                    $([<ZE_RESULT_ERROR_ $name>] => [<UR_RESULT_ERROR_ $name>],)*
                    _ => UR_RESULT_ERROR_UNKNOWN,
                }
            }
        };
    }
    match code {
        ZE_RESULT_ERROR_MODULE_BUILD_FAILURE => UR_RESULT_ERROR_PROGRAM_BUILD_FAILURE,
        ZE_RESULT_ERROR_MODULE_LINK_FAILURE => UR_RESULT_ERROR_PROGRAM_LINK_FAILURE,
        ZE_RESULT_ERROR_INVALID_MODULE_UNLINKED => UR_RESULT_ERROR_INVALID_PROGRAM_EXECUTABLE,
        ZE_RESULT_ERROR_INVALID_FUNCTION_NAME => UR_RESULT_ERROR_FUNCTION_ADDRESS_NOT_AVAILABLE,
        ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION => UR_RESULT_ERROR_INVALID_WORK_GROUP_SIZE,
        ZE_RESULT_ERROR_INVALID_KERNEL_HANDLE => UR_RESULT_ERROR_INVALID_KERNEL,
        ZE_RESULT_ERROR_ADDRESS_NOT_FOUND => UR_RESULT_ERROR_INVALID_VALUE,
        ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE => UR_RESULT_ERROR_COMPILER_NOT_AVAILABLE,
        ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS
        | ZE_RESULT_ERROR_NOT_AVAILABLE
        | ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE => UR_RESULT_ERROR_INVALID_OPERATION,
        _ => same_name! {
            DEVICE_LOST DEVICE_REQUIRES_RESET DEVICE_IN_LOW_POWER_STATE OUT_OF_HOST_MEMORY OUT_OF_DEVICE_MEMORY
            UNINITIALIZED UNSUPPORTED_VERSION UNSUPPORTED_FEATURE UNSUPPORTED_SIZE UNSUPPORTED_ALIGNMENT
            UNSUPPORTED_ENUMERATION UNSUPPORTED_IMAGE_FORMAT HANDLE_OBJECT_IN_USE OVERLAPPING_REGIONS
            INVALID_ARGUMENT INVALID_NULL_HANDLE INVALID_NULL_POINTER INVALID_SIZE INVALID_ENUMERATION
            INVALID_SYNCHRONIZATION_OBJECT INVALID_NATIVE_BINARY INVALID_GLOBAL_NAME INVALID_KERNEL_NAME
            INVALID_GLOBAL_WIDTH_DIMENSION INVALID_KERNEL_ARGUMENT_INDEX INVALID_KERNEL_ARGUMENT_SIZE
            INVALID_KERNEL_ATTRIBUTE_VALUE
        },
    }
}
