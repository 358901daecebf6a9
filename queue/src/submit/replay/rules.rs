//! Which commands may be held and replayed, and the reasons why others are not.

use event_pool::Provider;
use level_zero::{Address, Command, Device, Mapped, MemoryKind, MemoryMap, Operation};

use crate::submit::Entry;

/// Why a launch was not replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    New,
    Learning,
    Idle,
    Short,
    Interrupted,
    KeptEvent,
    Behind,
    Full,
    NoGain,
    Timed,
    Traced,
    Kernel,
    /// Any command but a launch, a copy or a fill. Only the reasons of launches are shown.
    OtherCommand,
    SharedMemory,
    ForeignMemory,
    MemoryChanged,
    Failure,
}

impl Reason {
    /// A clause that follows "where".
    pub fn text(self) -> &'static str {
        match self {
            Self::New => "the kernel, range and arguments were new: keep changing values in device memory",
            Self::Learning => "zeal was still learning the run",
            Self::Idle => "the device was idle, or soon would be: wait less often",
            Self::Short => "too few launches repeated in a row, between waits, copies and changing launches",
            Self::Interrupted => "the program left a known run, paused or waited in it",
            Self::KeptEvent => "the program kept their events: drop those that it does not need",
            Self::Behind => "every recorded copy was still in flight, so the device is the limit",
            Self::Full => "the cache of runs was full",
            Self::NoGain => "zeal had stopped trying, as too little had repeated",
            Self::Timed => "they were timed: turn off profiling and --trace",
            Self::Traced => "a tool was tracing Level Zero",
            Self::Kernel => "the launch was cooperative, or its native kernel is known outside",
            Self::OtherCommand => "the command was of a kind that is never replayed",
            Self::SharedMemory => "they can reach shared USM: use device or host USM only",
            Self::ForeignMemory => {
                "they use an image, a sampler, or memory that zeal did not allocate on this device"
            }
            Self::MemoryChanged => "memory was allocated or freed in the middle of the run",
            Self::Failure => "the driver or the system refused a call",
        }
    }
}

/// The rules that need no look at memory.
pub(super) fn check_command(entry: &Entry<'_>) -> Result<(), Reason> {
    match entry.command {
        _ if entry.signal.is_some_and(|event| event.is_timed()) => Err(Reason::Timed),
        // An argument that is unset, or a handle that is known outside, can be changed without our knowledge.
        Command::Launch(launch)
            if launch.cooperative || !launch.arguments.is_complete() || launch.kernel.is_known_outside() =>
        {
            Err(Reason::Kernel)
        }
        Command::Launch(_) | Command::Operation(Operation::Copy { .. } | Operation::Fill { .. }) => Ok(()),
        Command::Operation(_) => Err(Reason::OtherCommand),
    }
}

/// Which allocations a command names. Ids only ever grow, so if the count and the newest id are as before, all are.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Allocations {
    count: usize,
    newest: u64,
}

/// A recorded list points to the driver's own record of each allocation, so it may only name allocations whose end
/// we will see. Gives them, and the generation of the memory map in which they were found.
pub(super) fn check_memory(
    command: Command<'_>,
    provider: &Provider,
    device: &'static Device,
) -> Result<(Allocations, u64), Reason> {
    let (map, mut named) = (MemoryMap::lock(), Allocations::default());
    let mut last: Option<Mapped> = None;
    let mut kind_of = |address: usize| {
        // A launch's pointers often lie in one allocation.
        last = last.filter(|last| last.contains(address)).or_else(|| map.find(address));
        let Some(found) = last else { return Ok(None) };
        let place =
            found.place.filter(|place| place.device.is_none_or(|owner| owner.root() == device.root()));
        named = Allocations { count: named.count + 1, newest: named.newest.max(found.id) };
        place.map(|place| Some(place.kind)).ok_or(Reason::ForeignMemory)
    };
    let mut on_device = |address: Address| match kind_of(address.pointer().addr())? {
        Some(MemoryKind::Device) => Ok(()),
        _ => Err(Reason::ForeignMemory),
    };
    match command {
        // The driver would choose another engine or method for these if the host were involved.
        Command::Operation(&Operation::Copy { to, from, .. }) => on_device(to).and(on_device(from))?,
        Command::Operation(&Operation::Fill { to, .. }) => on_device(to)?,
        Command::Operation(_) => return Err(Reason::OtherCommand),
        Command::Launch(launch) => {
            // The driver migrates shared memory when a launch is submitted. That must not happen later, on another
            // thread, while the program writes to it. An integrated device migrates nothing.
            let migrates = !device.is_integrated();
            if migrates && launch.kernel.can_reach_shared_memory() && level_zero::has_shared_memory() {
                return Err(Reason::SharedMemory);
            }
            // The driver goes by the kernel's signature, so a pointer may have been passed as a plain value.
            let words = launch
                .arguments
                .iter()
                .filter_map(|(_, value)| value.try_into().ok().map(usize::from_ne_bytes));
            for word in words.filter(|&word| could_be_address(word)) {
                match kind_of(word)? {
                    Some(MemoryKind::Shared) if migrates => return Err(Reason::SharedMemory),
                    Some(_) => {}
                    None if provider.context.knows_address(word).map_err(|_| Reason::Failure)? => {
                        return Err(Reason::ForeignMemory);
                    }
                    None => {}
                }
            }
        }
    }
    Ok((named, MemoryMap::generation()))
}

/// Nothing is mapped in the first 64 KiB, and the top byte of an address is all zeros or all ones. That rules out most
/// integers and nearly all floating-point values.
fn could_be_address(word: usize) -> bool {
    word >= 1 << 16 && matches!(word >> 56, 0 | 0xff)
}
