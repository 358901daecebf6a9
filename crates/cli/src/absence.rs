//! Why nothing ran on zeal, and what to do about it.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::net::UnixDatagram;
use std::{io, process};

use trace::usage::{self, Usage};
use ur_layout::Release;

use crate::error::Error;
use crate::runtime::Runtime;
use crate::visibility;

/// Room for any reason that the adapter gives.
const MESSAGE_BYTES: usize = 1024;

/// Hears from the adapter in each of the program's processes on this machine.
pub struct Listener {
    pub socket: UnixDatagram,
    /// The value of [`usage::VARIABLE`] for the program.
    pub name: OsString,
    furthest: Usage,
}

impl Listener {
    pub fn new() -> io::Result<Self> {
        let name = OsString::from(format!("zeal-{:016x}", RandomState::new().hash_one(process::id())));
        let socket = UnixDatagram::bind_addr(&usage::address(&name)?)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, name, furthest: Usage::NotLoaded })
    }

    /// The furthest that any process has got by now.
    pub fn usage(&mut self) -> &Usage {
        let mut message = [0; MESSAGE_BYTES];
        while let Ok(length) = self.socket.recv(&mut message) {
            self.furthest = Usage::parse(&message[..length]).max(self.furthest.clone());
        }
        &self.furthest
    }
}

/// A cause that can be seen before the program starts.
pub fn foreseen(runtime: Option<&Runtime>) -> Option<Error> {
    let hidden =
        || Some(Error::new(visibility::hides_every_device()?, "Unset it, or add level_zero:* to it."));
    runtime.and_then(Runtime::too_old).or_else(hidden)
}

/// The cause, once the program has ended. There is none if it used zeal.
pub fn explain(usage: &Usage, foreseen: Option<Error>) -> Option<Error> {
    let [oldest, .., newest] = Release::ALL.map(Release::name);
    Some(match (usage, foreseen) {
        (Usage::Used, _) => return None,
        (Usage::NotLoaded | Usage::Refused(_), Some(cause)) => cause,
        (Usage::NotLoaded, None) => Error::new(
            "no process on this machine loaded the adapter",
            format!(
                "zeal serves only programs that use SYCL {oldest} or later, get as far as starting it, and keep their environment.\n\
                 If the program's runtime is not the one that `zeal info` shows, add its folder to LD_LIBRARY_PATH.\n\
                 With a launcher, put it first: mpiexec -n 2 zeal run -- ./app"
            ),
        ),
        (Usage::Refused(cause), None) => Error::new(
            format!("zeal cannot serve the program's SYCL runtime, because {cause}"),
            format!("Use a runtime from {oldest} to {newest} or, for a later one, update zeal."),
        ),
        (Usage::NoDevice(cause), _) => Error::new(
            format!("the adapter had no device to offer: {cause}"),
            "`zeal info` says what is missing.",
        ),
        (Usage::Offered, _) => Error::new(
            "the program was offered zeal's device, but made no kernel and allocated no memory there",
            "If it took another back end's device, such as OpenCL's, set ONEAPI_DEVICE_SELECTOR=level_zero:gpu.\n\
             `zeal info` shows whether a setting hides zeal's.",
        ),
    })
}
