//! A failed driver call.

use std::fmt;

use level_zero_sys::*;

pub type Result<T> = std::result::Result<T, Error>;

/// A result code and the function that gave it. Two words, so that it is returned in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    code: ze_result_t,
    function: &'static &'static str,
}

impl Error {
    #[inline(always)]
    pub fn check(code: ze_result_t, function: &'static &'static str) -> Result<()> {
        if code == ZE_RESULT_SUCCESS { Ok(()) } else { Err(Self::new(code, function)) }
    }

    /// `function` may also be something that stands in for a driver call, such as starting a thread.
    #[cold]
    #[inline]
    pub fn new(code: ze_result_t, function: &'static &'static str) -> Self {
        Self { code, function }
    }

    pub fn no_thread(_: threading::SpawnError) -> Self {
        Self::new(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, &"starting a thread")
    }

    pub fn code(self) -> ze_result_t {
        self.code
    }

    pub fn is_device_lost(self) -> bool {
        self.code() == ZE_RESULT_ERROR_DEVICE_LOST
    }

    pub fn is_out_of_memory(self) -> bool {
        matches!(self.code(), ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY | ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY)
    }

    fn name(self) -> Option<&'static str> {
        macro_rules! names {
            ($($name:ident)*) => {
                match self.code() {
                    $($name => Some(stringify!($name)),)*
                    _ => None,
                }
            };
        }
        names! {
            ZE_RESULT_NOT_READY ZE_RESULT_ERROR_DEVICE_LOST ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY
            ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY ZE_RESULT_ERROR_MODULE_BUILD_FAILURE
            ZE_RESULT_ERROR_MODULE_LINK_FAILURE ZE_RESULT_ERROR_UNINITIALIZED ZE_RESULT_ERROR_UNSUPPORTED_VERSION
            ZE_RESULT_ERROR_UNSUPPORTED_FEATURE ZE_RESULT_ERROR_INVALID_ARGUMENT ZE_RESULT_ERROR_INVALID_NULL_HANDLE
            ZE_RESULT_ERROR_INVALID_NULL_POINTER ZE_RESULT_ERROR_INVALID_SIZE ZE_RESULT_ERROR_UNSUPPORTED_SIZE
            ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT ZE_RESULT_ERROR_INVALID_ENUMERATION
            ZE_RESULT_ERROR_INVALID_NATIVE_BINARY ZE_RESULT_ERROR_INVALID_KERNEL_NAME
            ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION ZE_RESULT_ERROR_INVALID_MODULE_UNLINKED
            ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE ZE_RESULT_ERROR_UNKNOWN
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => write!(f, "{} failed with {name}", self.function),
            None => write!(f, "{} failed with {:#x}", self.function, self.code),
        }
    }
}

impl std::error::Error for Error {}

/// Reads the result of a query or a timed wait, for which "not ready" is an answer and not a failure.
#[inline]
pub(crate) fn ready(result: Result<()>) -> Result<bool> {
    match result {
        Ok(()) => Ok(true),
        Err(error) if error.code() == ZE_RESULT_NOT_READY => Ok(false),
        Err(error) => Err(error),
    }
}
