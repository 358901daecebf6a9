//! Judges whether the memory of one device was made resident on the peer whose work reaches it.
//!
//! A kernel's indirect-access flags cover only the memory of its own device. Intel's driver gives mapped physical memory
//! another address on a peer, so there a command can be given it, but no pointer leads to it.

use std::sync::Arc;

use super::command::Command;
use super::kernel::Launch;
use super::memory::{self, Allocation};
use crate::config::CONFIG;
use crate::referee::Rule;

/// How many bytes at each pointer argument are searched for further pointers.
const SEARCHED: usize = 256;

/// Checks the arguments and operands of commands that are being submitted, and the pointers inside their values.
pub fn check_submitted(commands: &[Arc<Command>]) {
    if CONFIG.devices == 1 {
        return;
    }
    for command in commands {
        let inside = command.launch().into_iter().flat_map(Launch::allocations_in_values);
        expect_resident(command.allocations().cloned(), command.card, "a command is given");
        expect_reachable(inside, command.card, "a command is given a value that points to");
    }
}

/// Checks the pointers that a launch finds at the start of its pointer arguments.
///
/// # Safety
/// The launch is about to run, so its allocations exist.
pub unsafe fn check_running(launch: &Launch, card: u32) {
    if CONFIG.devices == 1 {
        return;
    }
    const WORD: usize = size_of::<usize>();
    // Mapped virtual memory may forbid reading.
    let readable = launch.pointers().filter(|(_, allocation)| !allocation.is_window);
    let words = readable.flat_map(|(start, allocation)| {
        let end = (start + SEARCHED).min(allocation.base + allocation.size);
        // SAFETY: each word is aligned and lies in the allocation, which exists by this function's contract.
        (start.div_ceil(WORD)..end / WORD)
            .map(|word| unsafe { ((word * WORD) as *const usize).read_volatile() })
    });
    expect_reachable(words.filter_map(memory::find), card, "a kernel's argument points to a pointer to");
}

/// For memory that the driver does not know a kernel to use.
fn expect_reachable(reached: impl Iterator<Item = Arc<Allocation>>, card: u32, how: &str) {
    let reached = reached.inspect(|found| {
        if let Some(owner) = found.device.map(|device| device.card.index).filter(|&it| found.is_window && it != card) {
            Rule::PeerResidency.report(format_args!(
                "on device {card}, {how} mapped physical memory of device {owner}, which has another address there"
            ));
        }
    });
    expect_resident(reached, card, how);
}

fn expect_resident(mut reached: impl Iterator<Item = Arc<Allocation>>, card: u32, how: &str) {
    if let Some(owner) =
        reached.find_map(|found| found.peer_of(card).filter(|_| !found.was_made_resident(card)))
    {
        Rule::PeerResidency.report(format_args!(
            "on device {card}, {how} memory of device {owner} that is not resident there"
        ));
    }
}
