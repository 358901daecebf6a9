//! The one description of a command. [`List::append`] turns it into driver calls.

use std::sync::Arc;

use level_zero_sys::*;
use smallvec::SmallVec;

use crate::{Address, Image, Launch, List, OwnedLaunch, Result};

/// One side of a rectangular copy. `start` is the first byte copied.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    pub start: Address,
    pub row_pitch: u32,
    pub slice_pitch: u32,
}

/// Some pixels of an image.
#[derive(Clone)]
pub struct ImagePart {
    pub image: Arc<Image>,
    pub region: ze_image_region_t,
}

/// A copy with an image on at least one side. Memory whose pitches are both 0 is packed.
#[derive(Clone)]
pub enum ImageCopy {
    Read { to: Region, from: ImagePart },
    Write { to: ImagePart, from: Region },
    Between { to: ImagePart, from: ImagePart },
}

/// Any command but a launch. It owns its description.
#[derive(Clone)]
pub enum Operation {
    /// Only waits and signals. On a list that is not in order, a signal with no waits follows all
    /// earlier commands.
    Barrier,
    Copy {
        to: Address,
        from: Address,
        size: usize,
    },
    /// `extent` is bytes, rows and slices.
    CopyRegion {
        to: Region,
        from: Region,
        extent: [u32; 3],
    },
    /// The pattern's length is a power of two that the engine accepts, and divides `to` and `size`.
    Fill {
        to: Address,
        pattern: SmallVec<[u8; 16]>,
        size: usize,
    },
    Prefetch {
        start: Address,
        size: usize,
    },
    Advise {
        start: Address,
        size: usize,
        advice: ze_memory_advice_t,
    },
    /// Runs a closed regular list, which must not be pending already.
    Execute(Arc<List>),
    Image(Box<ImageCopy>),
    /// Decides what to append only when it is appended, to an immediate list. It may append any number
    /// of native commands.
    Late(Arc<Appender>),
}

impl Operation {
    /// Whether it is a copy or a fill of any kind.
    #[inline(always)]
    pub fn moves_memory(&self) -> bool {
        matches!(self, Self::Copy { .. } | Self::CopyRegion { .. } | Self::Fill { .. } | Self::Image(_))
    }
}

pub type Appender = dyn Fn(&mut List) -> Result<()> + Send + Sync;

impl From<ImageCopy> for Operation {
    fn from(copy: ImageCopy) -> Self {
        Self::Image(Box::new(copy))
    }
}

/// A command, borrowed from whoever submits it.
#[derive(Clone, Copy)]
pub enum Command<'a> {
    Launch(&'a Launch<'a>),
    Operation(&'a Operation),
}

/// A command that is kept to be appended later.
#[derive(Clone)]
pub enum OwnedCommand {
    Launch(OwnedLaunch),
    Operation(Operation),
}

impl Command<'_> {
    pub const BARRIER: Command<'static> = Command::Operation(&Operation::Barrier);

    pub fn is_barrier(self) -> bool {
        matches!(self, Self::Operation(Operation::Barrier))
    }

    /// Whether a regular list can hold it.
    pub fn is_recordable(self) -> bool {
        !matches!(self, Self::Operation(Operation::Execute(_) | Operation::Late(_)))
    }

    #[inline(always)]
    pub fn to_owned(self) -> OwnedCommand {
        match self {
            Self::Launch(launch) => OwnedCommand::Launch(launch.into()),
            Self::Operation(operation) => OwnedCommand::Operation(operation.clone()),
        }
    }
}

impl OwnedCommand {
    /// Calls `use_it` with the borrowed form of the command.
    pub fn lend<R>(&self, use_it: impl FnOnce(Command<'_>) -> R) -> R {
        match self {
            Self::Launch(launch) => use_it(Command::Launch(&launch.borrow())),
            Self::Operation(operation) => use_it(Command::Operation(operation)),
        }
    }
}
