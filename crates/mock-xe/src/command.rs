//! Decodes the commands of an Xe2 command streamer. Names are those of Intel's programming manuals.

use std::ops::{Range, RangeInclusive};

/// Who carries out a command: bits 29 to 31 of its header.
mod client {
    pub const MEMORY_INTERFACE: u32 = 0;
    pub const BLITTER: u32 = 2;
    pub const PIPELINE: u32 = 3;
    pub const RESOURCE_BARRIER: u32 = 5;
}

/// The opcodes of the memory interface: bits 23 to 28.
mod mi {
    pub const NOOP: u32 = 0x00;
    pub const SET_PREDICATE: u32 = 0x01;
    pub const USER_INTERRUPT: u32 = 0x02;
    pub const ARB_CHECK: u32 = 0x05;
    pub const MEM_FENCE: u32 = 0x09;
    pub const BATCH_BUFFER_END: u32 = 0x0a;
    /// Opcodes below this have no length field.
    pub const FIRST_WITH_LENGTH: u32 = 0x10;
    pub const MATH: u32 = 0x1a;
    pub const SEMAPHORE_WAIT: u32 = 0x1c;
    pub const STORE_DATA_IMM: u32 = 0x20;
    pub const LOAD_REGISTER_IMM: u32 = 0x22;
    pub const STORE_REGISTER_MEM: u32 = 0x24;
    pub const FLUSH_DW: u32 = 0x26;
    pub const LOAD_REGISTER_MEM: u32 = 0x29;
    pub const LOAD_REGISTER_REG: u32 = 0x2a;
    pub const ATOMIC: u32 = 0x2f;
    pub const BATCH_BUFFER_START: u32 = 0x31;
}

/// The pipeline's commands. All others set state that the mock does not need.
mod pipeline {
    /// Bits 16 to 31 of the header.
    pub const PIPE_CONTROL: u32 = 0x7a00;
    /// In the second word of a `PIPE_CONTROL`: "DC Flush Enable".
    pub const DATA_CACHE_FLUSH: u32 = 5;
    /// In the same word: "Command Streamer Stall Enable".
    pub const STALL: u32 = 20;
    /// Bits 16 to 31.
    pub const STATE_BASE_ADDRESS: u32 = 0x6101;
    /// Bits 18 to 31.
    pub const COMPUTE_WALKER: u32 = 0x7208 >> 2;
    /// In bits 27 and 28: the commands that have no length field.
    pub const SINGLE_WORD: u32 = 1;
}

/// The words of a `COMPUTE_WALKER` at which its parts begin.
mod walker {
    pub const INDIRECT_DATA_LENGTH: u32 = 2;
    pub const INDIRECT_DATA_START: u32 = 3;
    pub const FLAGS: u32 = 4;
    /// The bit of the flags that says whether there is inline data.
    pub const EMIT_INLINE: u32 = 25;
    pub const EXECUTION_MASK: u32 = 5;
    pub const LOCAL_MAXIMA: u32 = 6;
    pub const GROUP_COUNTS: u32 = 7;
    pub const KERNEL_START: u32 = 19;
    /// The threads and the local memory of a work-group.
    pub const GROUP_RESOURCES: u32 = 24;
    pub const POST_SYNC: u32 = 27;
    pub const INLINE_DATA: u32 = 32;
}

/// The opcode of the copy engine's linear copy: bits 22 to 28.
const MEM_COPY: u32 = 0x5a;

/// The operations of `MI_ATOMIC`: bits 8 to 12. Bit 13 makes each 64 bits wide.
mod atomic {
    pub const MOVE: u32 = 4;
    pub const INCREMENT: u32 = 5;
    pub const DECREMENT: u32 = 6;
    pub const ADD: u32 = 7;
}

/// The instructions of `MI_MATH`, and their operands other than the general registers.
mod alu {
    pub const NOOP: u32 = 0x000;
    pub const LOAD: u32 = 0x080;
    pub const ADD: u32 = 0x100;
    pub const SUB: u32 = 0x101;
    pub const AND: u32 = 0x102;
    pub const OR: u32 = 0x103;
    pub const STORE: u32 = 0x180;
    pub const SOURCE_A: u32 = 0x20;
    pub const SOURCE_B: u32 = 0x21;
    pub const ACCUMULATOR: u32 = 0x31;
}

#[derive(Debug, PartialEq)]
pub enum Command {
    /// Has no effect that the host could see.
    Nothing,
    /// Returns from a nested batch, or ends the job.
    End,
    Jump {
        target: u64,
        nested: bool,
    },
    Wait {
        address: u64,
        comparison: Comparison,
        operand: WaitOperand,
    },
    Write(Write),
    Add {
        address: u64,
        width: Width,
        amount: u64,
    },
    SetRegisters(Vec<(Register, u32)>),
    StoreRegister {
        register: Register,
        address: u64,
    },
    LoadRegister {
        register: Register,
        address: u64,
    },
    CopyRegister {
        from: Register,
        to: Register,
    },
    Math(Vec<Instruction>),
    /// A `PIPE_CONTROL`. One that stalls waits for all kernels, and holds up the commands after it.
    PipeControl {
        stalls: bool,
        flushes: bool,
        post_sync: Option<Write>,
    },
    /// Waits for all kernels, without the cost of a stall.
    ResourceBarrier,
    /// Moves the heaps in which kernels' arguments and code lie.
    SetHeaps {
        arguments: Option<u64>,
        code: Option<u64>,
    },
    /// A launch, and what is written when it ends.
    Kernel(Walker, Option<Write>),
    /// A command of the copy engine, with its rows if it is a linear copy.
    Copy(Option<Rows>),
}

/// What a `COMPUTE_WALKER` launches.
#[derive(Debug, PartialEq)]
pub struct Walker {
    /// An offset in the heap of code.
    pub code: u64,
    pub groups: [u32; 3],
    /// The words that describe one work-group: its size, execution mask, threads and local memory.
    pub group_shape: [u32; 3],
    /// The first 32 bytes of the arguments.
    pub inline_arguments: Option<[u64; 4]>,
    /// Where the rest lie in the heap of arguments.
    pub heap_arguments: Range<u64>,
}

/// What a `MEM_COPY` copies.
#[derive(Debug, PartialEq)]
pub struct Rows {
    pub count: u64,
    pub width: u64,
    pub from: u64,
    pub from_pitch: u64,
    pub to: u64,
    pub to_pitch: u64,
}

#[derive(Debug, PartialEq)]
pub enum Write {
    Value {
        address: u64,
        width: Width,
        value: u64,
    },
    Timestamp {
        address: u64,
    },
    /// The context's and the global time at a kernel's start, and then at its end.
    KernelTimestamps {
        address: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Width {
    Dword,
    Qword,
}

#[derive(Debug, PartialEq)]
pub enum WaitOperand {
    Dword(u32),
    /// The 64 bits of the first general register.
    Register,
}

/// How the value in memory must compare with the operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    Greater,
    GreaterOrEqual,
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
}

impl Comparison {
    /// In the order of their codes in `MI_SEMAPHORE_WAIT`.
    const BY_CODE: [Self; 6] =
        [Self::Greater, Self::GreaterOrEqual, Self::Less, Self::LessOrEqual, Self::Equal, Self::NotEqual];

    pub fn holds(self, memory: u64, operand: u64) -> bool {
        match self {
            Self::Greater => memory > operand,
            Self::GreaterOrEqual => memory >= operand,
            Self::Less => memory < operand,
            Self::LessOrEqual => memory <= operand,
            Self::Equal => memory == operand,
            Self::NotEqual => memory != operand,
        }
    }
}

/// A 32-bit register, by its offset from the engine's own base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Register(u32);

impl Register {
    pub const GLOBAL_TIME_LOW: Self = Self(0x358);
    pub const GLOBAL_TIME_HIGH: Self = Self(0x35c);
    pub const CONTEXT_TIME_LOW: Self = Self(0x3a8);
    pub const CONTEXT_TIME_HIGH: Self = Self(0x3ac);
    const FIRST_GENERAL: u32 = 0x600;
    const GENERAL_COUNT: u32 = 16;

    /// The low and the high half of a general register.
    pub fn general(index: u32) -> [Self; 2] {
        [0, 4].map(|half| Self(Self::FIRST_GENERAL + 8 * index + half))
    }

    fn from_word(word: u32) -> Self {
        Self(bits(word, 2..=11) << 2)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Instruction {
    Nothing,
    LoadA { general: u32 },
    LoadB { general: u32 },
    Add,
    Subtract,
    And,
    Or,
    Store { general: u32 },
}

impl Instruction {
    fn decode(word: u32) -> Option<Self> {
        const GENERAL: u32 = Register::GENERAL_COUNT;
        Some(match (bits(word, 20..=31), bits(word, 10..=19), bits(word, 0..=9)) {
            (alu::NOOP, ..) => Self::Nothing,
            (alu::LOAD, alu::SOURCE_A, general @ ..GENERAL) => Self::LoadA { general },
            (alu::LOAD, alu::SOURCE_B, general @ ..GENERAL) => Self::LoadB { general },
            (alu::ADD, ..) => Self::Add,
            (alu::SUB, ..) => Self::Subtract,
            (alu::AND, ..) => Self::And,
            (alu::OR, ..) => Self::Or,
            (alu::STORE, general @ ..GENERAL, alu::ACCUMULATOR) => Self::Store { general },
            _ => return None,
        })
    }
}

/// The words of one command, by their index.
pub struct Words<F>(pub F);

impl<F: Fn(u32) -> u32> Words<F> {
    /// The command and its length in words, unless it is one that the mock does not model.
    pub fn decode(&self) -> Option<(Command, u32)> {
        // Read once: the driver may overwrite the header to send a waiting engine elsewhere.
        let header = self.word(0);
        let length = length(header);
        let command = match bits(header, 29..=31) {
            client::MEMORY_INTERFACE => self.memory_interface(header, length)?,
            client::BLITTER => Command::Copy((bits(header, 22..=28) == MEM_COPY).then(|| self.rows(header))),
            client::PIPELINE => self.pipeline(header),
            client::RESOURCE_BARRIER => Command::ResourceBarrier,
            _ => return None,
        };
        Some((command, length))
    }

    fn memory_interface(&self, header: u32, length: u32) -> Option<Command> {
        Some(match bits(header, 23..=28) {
            mi::NOOP | mi::USER_INTERRUPT | mi::ARB_CHECK | mi::MEM_FENCE => Command::Nothing,
            mi::SET_PREDICATE => {
                let enabled = bits(header, 0..=5) != 0;
                (!enabled).then_some(Command::Nothing)?
            }
            mi::BATCH_BUFFER_END => Command::End,
            mi::BATCH_BUFFER_START => {
                let (predicated, indirect, nested) = (bit(header, 15), bit(header, 18), bit(header, 22));
                (!predicated && !indirect).then(|| Command::Jump { target: self.address(1), nested })?
            }
            mi::SEMAPHORE_WAIT => {
                let comparison = *Comparison::BY_CODE.get(bits(header, 12..=14) as usize)?;
                let indirect = bit(header, 17);
                let operand = if indirect { WaitOperand::Register } else { WaitOperand::Dword(self.word(1)) };
                Command::Wait { address: self.address(2), comparison, operand }
            }
            mi::STORE_DATA_IMM => {
                let (width, value) = match bit(header, 21) {
                    true => (Width::Qword, self.qword(3)),
                    false => (Width::Dword, self.word(3).into()),
                };
                Command::Write(Write::Value { address: self.address(1), width, value })
            }
            // The low bits of its address choose an address space.
            mi::FLUSH_DW => self
                .post_sync(bits(header, 14..=15), self.address(1) & !7, 3)
                .map_or(Command::Nothing, Command::Write),
            mi::ATOMIC => self.atomic(header)?,
            mi::LOAD_REGISTER_IMM => Command::SetRegisters(
                (1..length).step_by(2).map(|index| (self.register(index), self.word(index + 1))).collect(),
            ),
            mi::STORE_REGISTER_MEM => {
                Command::StoreRegister { register: self.register(1), address: self.address(2) }
            }
            mi::LOAD_REGISTER_MEM => {
                Command::LoadRegister { register: self.register(1), address: self.address(2) }
            }
            mi::LOAD_REGISTER_REG => Command::CopyRegister { from: self.register(1), to: self.register(2) },
            mi::MATH => Command::Math(
                (1..length).map(|index| Instruction::decode(self.word(index))).collect::<Option<_>>()?,
            ),
            _ => return None,
        })
    }

    fn atomic(&self, header: u32) -> Option<Command> {
        let (address, width) = (self.address(1), if bit(header, 13) { Width::Qword } else { Width::Dword });
        let inline = bit(header, 18);
        // The words of its two operands alternate.
        let operand = || inline.then(|| u64::from(self.word(3)) | u64::from(self.word(5)) << 32);
        Some(match bits(header, 8..=12) {
            atomic::MOVE => Command::Write(Write::Value { address, width, value: operand()? }),
            atomic::INCREMENT => Command::Add { address, width, amount: 1 },
            atomic::DECREMENT => Command::Add { address, width, amount: 1u64.wrapping_neg() },
            atomic::ADD => Command::Add { address, width, amount: operand()? },
            _ => return None,
        })
    }

    fn pipeline(&self, header: u32) -> Command {
        if bits(header, 16..=31) == pipeline::PIPE_CONTROL {
            let flags = self.word(1);
            Command::PipeControl {
                stalls: bit(flags, pipeline::STALL),
                flushes: bit(flags, pipeline::DATA_CACHE_FLUSH),
                post_sync: self.post_sync(bits(flags, 14..=15), self.address(2), 4),
            }
        } else if bits(header, 16..=31) == pipeline::STATE_BASE_ADDRESS {
            // The lowest bit of each base says whether it changes.
            let base = |index| bit(self.word(index), 0).then(|| self.qword(index) & !0xfff);
            Command::SetHeaps { arguments: base(1), code: base(10) }
        } else if bits(header, 18..=31) == pipeline::COMPUTE_WALKER {
            let first = walker::POST_SYNC;
            Command::Kernel(
                self.walker(),
                match self.post_sync(bits(self.word(first), 0..=1), self.qword(first + 1), first + 3) {
                    Some(Write::Timestamp { address }) => Some(Write::KernelTimestamps { address }),
                    other => other,
                },
            )
        } else {
            Command::Nothing
        }
    }

    fn walker(&self) -> Walker {
        use walker::*;
        let offset = |index| u64::from(self.word(index) & !63);
        let start = offset(INDIRECT_DATA_START);
        Walker {
            code: offset(KERNEL_START),
            groups: [0, 1, 2].map(|axis| self.word(GROUP_COUNTS + axis)),
            group_shape: [LOCAL_MAXIMA, EXECUTION_MASK, GROUP_RESOURCES].map(|index| self.word(index)),
            inline_arguments: bit(self.word(FLAGS), EMIT_INLINE)
                .then(|| [0, 2, 4, 6].map(|index| self.qword(INLINE_DATA + index))),
            heap_arguments: start..start + u64::from(bits(self.word(INDIRECT_DATA_LENGTH), 0..=16)),
        }
    }

    fn rows(&self, header: u32) -> Rows {
        const MATRIX: u32 = 1;
        // Each size is given less one.
        let size = |index, last_bit| u64::from(bits(self.word(index), 0..=last_bit)) + 1;
        Rows {
            count: if bits(header, 17..=18) == MATRIX { size(2, 17) } else { 1 },
            width: size(1, 23),
            from: self.qword(5),
            from_pitch: size(3, 17),
            to: self.qword(7),
            to_pitch: size(4, 17),
        }
    }

    /// The write that may follow a flush or a kernel.
    fn post_sync(&self, operation: u32, address: u64, value_index: u32) -> Option<Write> {
        const WRITE_VALUE: u32 = 1;
        const WRITE_TIMESTAMP: u32 = 3;
        match operation {
            WRITE_VALUE => {
                Some(Write::Value { address, width: Width::Qword, value: self.qword(value_index) })
            }
            WRITE_TIMESTAMP => Some(Write::Timestamp { address }),
            _ => None,
        }
    }

    fn word(&self, index: u32) -> u32 {
        self.0(index)
    }

    fn qword(&self, index: u32) -> u64 {
        u64::from(self.word(index)) | u64::from(self.word(index + 1)) << 32
    }

    /// An address shares its two lowest bits with flags.
    fn address(&self, index: u32) -> u64 {
        self.qword(index) & !3
    }

    fn register(&self, index: u32) -> Register {
        Register::from_word(self.word(index))
    }
}

/// A command's length in words. Its header gives that less two.
fn length(header: u32) -> u32 {
    let field = match (bits(header, 29..=31), bits(header, 23..=28)) {
        (client::MEMORY_INTERFACE, ..mi::FIRST_WITH_LENGTH) => return 1,
        (client::PIPELINE, _) if bits(header, 27..=28) == pipeline::SINGLE_WORD => return 1,
        (client::MEMORY_INTERFACE, mi::STORE_DATA_IMM) => 0..=9,
        (client::MEMORY_INTERFACE, mi::FLUSH_DW) => 0..=5,
        _ => 0..=7,
    };
    bits(header, field) + 2
}

fn bits(word: u32, field: RangeInclusive<u32>) -> u32 {
    (word << (31 - field.end())) >> (31 - field.end() + field.start())
}

fn bit(word: u32, index: u32) -> bool {
    bits(word, index..=index) == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(words: &[u32]) -> Option<(Command, u32)> {
        Words(|index| words[index as usize]).decode()
    }

    #[test]
    fn a_semaphore_wait_is_decoded() {
        let (comparison, operand) = (Comparison::GreaterOrEqual, WaitOperand::Dword(7));
        let wait = Command::Wait { address: 0x2_0000_1000, comparison, operand };
        assert_eq!(decode(&[0x0e00_9003, 7, 0x1000, 2, 0]), Some((wait, 5)));
    }

    #[test]
    fn a_predicated_jump_is_refused() {
        assert_eq!(decode(&[0x1880_0101, 0x40, 0]), Some((Command::Jump { target: 0x40, nested: false }, 3)));
        assert_eq!(decode(&[0x1880_8101, 0x40, 0]), None);
    }
}
