//! Tells the `zeal` command how far a program got with the adapter, so that it can say when nothing ran on zeal.
//!
//! The command listens on a socket in Linux's abstract namespace, and puts its name in [`VARIABLE`]. Such a
//! socket leaves no file behind. Once the listener has gone, or on another machine, sending does nothing.

use std::ffi::OsStr;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

pub const VARIABLE: &str = "ZEAL_WATCHER";

/// How long a program waits for a listener whose queue is full.
const SEND_TIMEOUT: Duration = Duration::from_secs(1);

/// The stages are in order, so the greatest is the furthest that any process got.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    #[default]
    NotLoaded,
    /// The adapter cannot serve the program's Unified Runtime loader, for this reason.
    Refused(String),
    /// The adapter offered no device, for this reason.
    NoDevice(String),
    Offered,
    /// The program made a kernel or allocated memory on the adapter.
    Used,
}

impl Usage {
    /// Sends this to the listener that the environment names, if there is one.
    pub fn report(&self) {
        setting::variable(VARIABLE).inspect(|listener| _ = self.send_to(listener));
    }

    pub fn send_to(&self, listener: &OsStr) -> io::Result<()> {
        let message = match self {
            Self::NotLoaded => return Ok(()),
            Self::Refused(cause) => format!("refused:{cause}"),
            Self::NoDevice(cause) => format!("no device:{cause}"),
            Self::Offered => "offered:".into(),
            Self::Used => "used:".into(),
        };
        let socket = UnixDatagram::unbound()?;
        socket.set_write_timeout(Some(SEND_TIMEOUT))?;
        socket.send_to_addr(message.as_bytes(), &address(listener)?).map(drop)
    }

    /// Reads a message. Any process can send one, so a reason loses its control characters.
    pub fn parse(message: &[u8]) -> Self {
        let message = String::from_utf8_lossy(message).replace(char::is_control, "?");
        match message.split_once(':') {
            Some(("refused", cause)) => Self::Refused(cause.into()),
            Some(("no device", cause)) => Self::NoDevice(cause.into()),
            Some(("offered", _)) => Self::Offered,
            Some(("used", _)) => Self::Used,
            _ => Self::NotLoaded,
        }
    }
}

pub fn address(listener: &OsStr) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(listener.as_bytes())
}
