//! Gives kernels the sub-groups that they would have on a GPU.
//!
//! Intel's compiler for GPUs takes a size of 32 unless registers run short, and some programs count on that: XLA's
//! reductions do. The OpenCL runtime would take the width of the processor's vectors. So a kernel that uses sub-groups
//! and requires no size is made to require 32, which is also right for a kernel that works with any size.
//!
//! A GPU fills a sub-group from as many rows of the work-group as it takes. The runtime starts a new one with each
//! row, unless it compiles with [`LINEAR`], under which it loses a launch's global offset. So a module is built a
//! second time in that way, for the launches whose rows would split a sub-group.

use ::spirv::{Capability, ExecutionMode, Op};

use crate::native::Unit;
use crate::spirv::{self, HEADER_WORDS, Interface};

const SIZE: u32 = 32;
/// The runtime's variable, and its value, for sub-groups that follow the linear order of work-items.
pub const LINEAR: (&str, &str) = ("CL_CONFIG_CPU_SUB_GROUP_CONSTRUCTION", "-1");
/// Marks a unit that needs [`LINEAR`]. It never reaches the runtime.
const LINEAR_FLAG: &str = " -zeal-linear-sub-groups";

/// The unit as it is to be compiled. The cache goes by this, so it never gives a build with another size.
pub fn with_sizes(unit: &Unit, interface: &Interface) -> Unit {
    let mut unit = unit.clone();
    unit.spirv = require_size(&unit.spirv, interface).unwrap_or(unit.spirv);
    unit
}

/// Whether a GPU would put items from different rows of such a work-group in one sub-group.
pub fn span_rows([width, height, depth]: [u32; 3], sub_group_size: u32) -> bool {
    height * depth > 1 && !width.is_multiple_of(sub_group_size)
}

/// The unit for the second build.
pub fn linear(unit: &Unit) -> Unit {
    Unit { flags: unit.flags.clone() + LINEAR_FLAG, ..unit.clone() }
}

/// Whether the units came from [`linear`].
pub fn need_linear(units: &[Unit]) -> bool {
    units.iter().any(|unit| unit.flags.ends_with(LINEAR_FLAG))
}

/// `None` if no kernel needs a size.
fn require_size(module: &[u8], interface: &Interface) -> Option<Vec<u8>> {
    let open = interface
        .kernels
        .iter()
        .filter(|it| it.effects.uses_sub_groups && it.required_sub_group_size.is_none());
    let modes: Vec<u32> = open
        .flat_map(|kernel| {
            [4 << 16 | Op::ExecutionMode as u32, kernel.function, ExecutionMode::SubgroupSize as u32, SIZE]
        })
        .collect();
    if modes.is_empty() {
        return None;
    }
    // Execution modes follow the entry points, and capabilities follow the header.
    let mut words = spirv::words(module).ok()?;
    let last =
        spirv::instructions(&words).flatten().filter(|it| it.opcode() == Some(Op::EntryPoint)).last()?;
    let end = last.at + last.words.len();
    words.splice(end..end, modes);
    if !interface.capabilities.contains(&Capability::SubgroupDispatch) {
        let capability = [2 << 16 | Op::Capability as u32, Capability::SubgroupDispatch as u32];
        words.splice(HEADER_WORDS..HEADER_WORDS, capability);
    }
    Some(words.into_iter().flat_map(u32::to_le_bytes).collect())
}
