//! Why a command buffer refuses a call.

use crate::SyncPoint;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug)]
pub enum Error {
    Driver(level_zero::Error),
    Finalized,
    NotFinalized,
    UnknownSyncPoint(SyncPoint),
    /// What cannot be done, in words for people.
    Unsupported(&'static str),
}

impl From<level_zero::Error> for Error {
    fn from(error: level_zero::Error) -> Self {
        Self::Driver(error)
    }
}
