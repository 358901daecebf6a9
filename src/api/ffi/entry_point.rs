//! The macro that defines entry points, and the C functions that it puts around them.

use std::any::Any;
use std::ffi::c_void;
use std::hint::black_box;
use std::ops::RangeInclusive;

use ur_sys::ur_result_t;

use crate::abi::{Release, entry};
use crate::diagnostics::record_call;
use crate::error::Result;

/// Defines a file's entry points, and lists them as its `ENTRIES`.
///
/// Each is a Rust function with the name of a slot in the loader's table. Its parameters are read from the C
/// arguments in order, each by its type's [`Parameter`](super::Parameter), and a parameter's name is what an
/// error message calls it. A function whose parameters do not fit the C signature does not compile.
///
/// `#[releases(RANGE, MODULE)]` marks a function for older releases, whose signature is in that module of
/// `ur-sys`. It has to stand before the current function of the same name.
///
/// Only its shell can call a function, so its body may rely on [the contract](super) for raw pointers.
macro_rules! entry_points {
    (@signature $name:ident) => { ur_sys::pfn::$name };
    (@signature $name:ident $module:ident) => { ur_sys::$module::$name };
    (@releases) => { EVERY };
    (@releases $releases:expr) => { $releases };
    ($(
        $(#[doc = $doc:literal])*
        $(#[releases($releases:expr, $module:ident)])?
        fn $name:ident($($parameter:ident: $type:ty),* $(,)?) -> $result:ty $body:block
    )*) => {
        pub const ENTRIES: &[$crate::api::ffi::Entry] = &[$({
            use $crate::api::ffi::{Entry, EntryPoint, Parameter, Shells, Signature};

            $(#[doc = $doc])*
            #[inline(always)]
            #[allow(unused_variables, clippy::too_many_arguments, reason = "the parameters are UR's")]
            fn $name($($parameter: $type),*) -> $result $body

            struct Slot;
            impl EntryPoint for Slot {
                type Signature = entry_points!(@signature $name $($module)?);
                const NAME: &str = stringify!($name);

                #[inline(always)]
                unsafe fn call(rest: <Self::Signature as Signature>::Arguments) -> $result {
                    $(
                        let name = stringify!($parameter);
                        // SAFETY: the caller keeps the contract of an entry point, which is all that
                        // reading a parameter requires.
                        let ($parameter, rest) = unsafe { <$type as Parameter<_>>::read(rest, name) }?;
                    )*
                    let () = rest;
                    $name($($parameter),*)
                }
            }
            #[allow(unused_imports)]
            use $crate::abi::Release::{self, *};
            #[allow(dead_code)]
            const EVERY: std::ops::RangeInclusive<Release> = Release::EVERY;
            Entry {
                name: Slot::NAME,
                releases: entry_points!(@releases $($releases)?),
                function: <<Slot as EntryPoint>::Signature as Shells<Slot>>::DIRECT,
                traced: <<Slot as EntryPoint>::Signature as Shells<Slot>>::TRACED,
            }
        }),*];
    };
}

/// Turns `A, B; Rest` into `(A, (B, Rest))`, as a type, a pattern or a value. In that form a parameter can
/// take any number of C arguments off the front.
macro_rules! nested {
    (; $rest:tt) => { $rest };
    ($first:tt $(, $others:tt)*; $rest:tt) => { ($first, nested!($($others),*; $rest)) };
}

/// A function for the slot of its name, in the releases that give the slot this signature.
pub struct Entry {
    pub name: &'static str,
    pub releases: RangeInclusive<Release>,
    pub function: *const c_void,
    /// Takes its place while tracing, so that an untraced call checks no flag.
    pub traced: *const c_void,
}

/// The type of a C function.
pub trait Signature {
    /// Its arguments, as nested pairs.
    type Arguments;
}

/// An entry point as a type, so that its shells can be instances of generic functions.
pub trait EntryPoint {
    type Signature: Signature;
    const NAME: &'static str;

    /// # Safety
    /// The arguments keep [the contract of an entry point](super).
    unsafe fn call(arguments: <Self::Signature as Signature>::Arguments) -> Result<()>;
}

/// The C functions that call the entry point `E`.
pub trait Shells<E> {
    const DIRECT: *const c_void;
    const TRACED: *const c_void;
}

/// Covers the signatures with this many arguments, and with any fewer.
macro_rules! shells {
    () => {};
    ($first:ident $($rest:ident)*) => {
        shells!(@exactly unsafe extern "C" fn($first $(, $rest)*) -> ur_result_t; $first $($rest)*);
        shells!($($rest)*);
    };
    (@exactly $signature:ty; $($A:ident)*) => {
        impl<$($A),*> Signature for $signature {
            type Arguments = nested!($($A),*; ());
        }

        const _: () = {
            unsafe extern "C" fn direct<Slot, $($A),*>($($A: $A),*) -> ur_result_t
            where
                Slot: EntryPoint<Signature = $signature>,
            {
                // SAFETY: the loader passes on a client's call, which keeps the contract.
                entry(#[inline(always)] || unsafe { Slot::call(nested!($($A),*; ())) })
            }

            unsafe extern "C" fn traced<Slot, $($A: Any + Copy),*>($($A: $A),*) -> ur_result_t
            where
                Slot: EntryPoint<Signature = $signature>,
            {
                // Hidden from the optimiser, which would otherwise build the entry point for two callers.
                let direct: $signature = black_box(direct::<Slot, $($A),*>);
                // SAFETY: as in `direct`, which gets the very arguments that are recorded.
                unsafe { record_call(Slot::NAME, &[$(&$A),*], &|| direct($($A),*)) }
            }

            impl<Slot: EntryPoint<Signature = Self>, $($A: Any + Copy),*> Shells<Slot> for $signature {
                const DIRECT: *const c_void = direct::<Slot, $($A),*> as *const c_void;
                const TRACED: *const c_void = traced::<Slot, $($A),*> as *const c_void;
            }
        };
    };
}

shells!(A B C D E F G H I J K L M N O P Q R T U);
