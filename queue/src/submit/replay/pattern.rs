//! A copy of a command, with which arriving commands are compared.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, Weak};

use level_zero::sys::ZE_RESULT_ERROR_INVALID_NULL_HANDLE;
use level_zero::{
    ArgumentSize, Command, Error, Geometry, Kernel, Launch, Operation, PackedArguments, Result,
};
use rustc_hash::{FxBuildHasher, FxHasher};

pub(super) enum Pattern {
    Launch {
        /// It does not keep the kernel alive, but no other kernel can come to have its address. While a launch is held,
        /// the kernel lives because releasing it waits for a fence.
        kernel: Weak<Kernel>,
        settings: u64,
        geometry: Geometry,
        arguments: PackedArguments,
    },
    Operation(Operation),
}

impl Pattern {
    pub fn of(command: Command<'_>) -> Self {
        match command {
            Command::Launch(launch) => Self::Launch {
                kernel: Arc::downgrade(launch.kernel),
                settings: launch.kernel.settings(),
                geometry: *launch.geometry,
                arguments: launch.arguments.into(),
            },
            Command::Operation(operation) => Self::Operation(operation.clone()),
        }
    }

    /// The heap memory that a pattern of `command` keeps, at most.
    pub fn bytes(command: Command<'_>) -> usize {
        match command {
            Command::Launch(launch) => launch.arguments.iter().map(|(_, value)| value.len() + 20).sum(),
            Command::Operation(Operation::Fill { pattern, .. }) => pattern.len(),
            Command::Operation(_) => 0,
        }
    }

    /// Equal for commands that [match](Self::matches) the same pattern.
    #[inline(always)]
    pub fn hash(command: Command<'_>) -> u64 {
        let mut hasher = FxHasher::default();
        match command {
            Command::Launch(launch) => {
                let Geometry { groups: [x, y, z], group_size: [width, ..], offset: [first, ..] } =
                    *launch.geometry;
                let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
                (launch.kernel.id, launch.kernel.settings(), pair(x, y), pair(z, width), first)
                    .hash(&mut hasher);
                launch.arguments.add_to_hash(&mut hasher);
            }
            Command::Operation(Operation::Copy { to, from, size }) => (to, from, size).hash(&mut hasher),
            Command::Operation(Operation::Fill { to, pattern, size }) => {
                (to, &pattern[..], size).hash(&mut hasher)
            }
            Command::Operation(_) => {}
        }
        hasher.finish()
    }

    /// Equal for launches that one pattern [can become](Self::can_become).
    pub fn hash_of_kernel(command: Command<'_>) -> u64 {
        let Command::Launch(launch) = command else { return 0 };
        FxBuildHasher.hash_one((launch.kernel.id, launch.geometry.group_size))
    }

    #[inline(always)]
    pub fn matches(&self, command: Command<'_>) -> bool {
        use Operation::{Copy, Fill};
        match (self, command) {
            (Self::Launch { kernel, settings, geometry, arguments }, Command::Launch(launch)) => {
                kernel.as_ptr() == Arc::as_ptr(launch.kernel)
                    && *settings == launch.kernel.settings()
                    && geometry == launch.geometry
                    && !launch.cooperative
                    && arguments.borrow().equals(launch.arguments)
            }
            (Self::Operation(own), Command::Operation(other)) => match (own, other) {
                (Copy { to, from, size }, Copy { to: a, from: b, size: c }) => (to, from, size) == (a, b, c),
                (Fill { to, pattern, size }, Fill { to: a, pattern: b, size: c }) => {
                    (to, pattern, size) == (a, b, c)
                }
                _ => false,
            },
            _ => false,
        }
    }

    /// Whether a list with this launch could be patched to `command`. The driver lays local memory out when it records,
    /// so that and the group size have to stay.
    pub fn can_become(&self, command: Command<'_>) -> bool {
        let (Self::Launch { kernel, settings, geometry, arguments }, Command::Launch(launch)) =
            (self, command)
        else {
            return false;
        };
        let is_like = |((size, value), (other_size, other)): ((ArgumentSize, &[u8]), _)| {
            size == other_size && (size != ArgumentSize::LOCAL || value == other)
        };
        kernel.as_ptr() == Arc::as_ptr(launch.kernel)
            && *settings == launch.kernel.settings()
            && geometry.group_size == launch.geometry.group_size
            && arguments.borrow().iter().zip(launch.arguments.iter()).all(is_like)
    }

    /// Takes the range and the arguments of a launch that it [can become](Self::can_become).
    pub fn vary(&mut self, command: Command<'_>) {
        if let (Self::Launch { geometry, arguments, .. }, Command::Launch(launch)) = (self, command) {
            *geometry = *launch.geometry;
            arguments.assign(launch.arguments);
        }
    }

    /// `None` if the kernel has been destroyed.
    pub fn lend<R>(&self, use_it: impl FnOnce(Command<'_>) -> R) -> Option<R> {
        Some(match self {
            Self::Launch { kernel, geometry, arguments, .. } => {
                let (kernel, arguments) = (&kernel.upgrade()?, arguments.borrow());
                use_it(Command::Launch(&Launch { kernel, arguments, geometry, cooperative: false }))
            }
            Self::Operation(operation) => use_it(Command::Operation(operation)),
        })
    }

    /// For a command that is held, whose kernel a fence keeps alive.
    pub fn try_lend(&self, use_it: impl FnOnce(Command<'_>) -> Result<()>) -> Result<()> {
        let gone =
            || Err(Error::new(ZE_RESULT_ERROR_INVALID_NULL_HANDLE, &"launching a kernel that was destroyed"));
        self.lend(use_it).unwrap_or_else(gone)
    }

    pub fn is_launch(&self) -> bool {
        matches!(self, Self::Launch { .. })
    }
}
