//! Wraps a safe function as a C entry point.

use std::panic::{AssertUnwindSafe, catch_unwind};

use level_zero_sys::*;

use crate::ffi::Argument;
use crate::function::Function;
use crate::{Result, counters, faults, schedule};

/// A C function pointer type that can stand for the safe function `F`, which takes `Arguments`.
pub trait Entry<F, Arguments> {
    /// `INDEX` is the function's place in [`Function::ALL`].
    fn wrap<const INDEX: usize>(function: F) -> Self;
}

#[inline(always)]
fn call(function: Function, body: impl FnOnce() -> Result) -> ze_result_t {
    counters::CALLS[function as usize].add(1);
    let outcome =
        catch_unwind(AssertUnwindSafe(|| faults::check(function, schedule::abandon).and_then(|()| body())));
    outcome.unwrap_or(Err(ZE_RESULT_ERROR_UNKNOWN)).err().unwrap_or(ZE_RESULT_SUCCESS)
}

/// Implements [`Entry`] for every number of arguments up to the one given.
macro_rules! entries {
    () => {};
    ($_value:ident $_safe:ident $_raw:ident $(, $value:ident $safe:ident $raw:ident)*) => {
        entries!(@one $_value $_safe $_raw $(, $value $safe $raw)*);
        entries!($($value $safe $raw),*);
    };
    (@one $($value:ident $safe:ident $raw:ident),*) => {
        impl<F, $($safe: Argument<$raw>, $raw),*> Entry<F, ($($safe,)*)>
            for unsafe extern "C" fn($($raw),*) -> ze_result_t
        where
            F: Fn($($safe),*) -> Result + Copy,
        {
            fn wrap<const INDEX: usize>(_: F) -> Self {
                unsafe extern "C" fn shim<const INDEX: usize, F, $($safe: Argument<$raw>, $raw),*>(
                    $($value: $raw),*
                ) -> ze_result_t
                where
                    F: Fn($($safe),*) -> Result + Copy,
                {
                    const { assert!(size_of::<F>() == 0) };
                    // SAFETY: `F` has no bytes and is `Copy`, and `wrap` was given one. The arguments
                    // are those of this call.
                    call(const { Function::ALL[INDEX] }, || unsafe {
                        std::mem::zeroed::<F>()($($safe::from_raw($value)?),*)
                    })
                }
                shim::<INDEX, F, $($safe, $raw),*>
            }
        }
    };
}

entries!(
    a A1 R1, b A2 R2, c A3 R3, d A4 R4, e A5 R5, f A6 R6, g A7 R7, h A8 R8, i A9 R9, j A10 R10, k A11 R11,
    l A12 R12
);
