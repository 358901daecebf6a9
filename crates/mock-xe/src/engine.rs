//! A command streamer: runs one exec queue's batches, a command at a time.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::time::{Duration, Instant};

use crate::command::{Command, Instruction, Register, WaitOperand, Width, Words, Write};
use crate::memory::AddressSpace;
use crate::{clock, fault, trace};

const WORD: u64 = size_of::<u32>() as u64;

/// The work that all engines have come to, and skipped.
#[derive(Clone, Copy, Default)]
pub struct Reached {
    pub kernels: u64,
    pub copies: u64,
    pub flushes: u64,
}

/// A value to be written when a request is done.
pub struct Fence {
    pub address: u64,
    pub value: u64,
}

/// A submitted batch.
pub struct Job {
    /// The GPU address of its next command.
    pub next: u64,
    pub fences: Vec<Fence>,
}

#[derive(Default)]
pub struct Engine {
    id: u32,
    jobs: VecDeque<Job>,
    return_addresses: Vec<u64>,
    registers: Registers,
    timer: KernelTimer,
}

impl Engine {
    pub fn new(id: u32) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn submit(&mut self, job: Job) {
        self.jobs.push_back(job);
    }

    /// Runs one command. False if there is none, or it has to wait.
    pub fn step(&mut self, memory: &AddressSpace, kernel_time: Duration, reached: &mut Reached) -> bool {
        let Some(job) = self.jobs.front_mut() else {
            self.timer = KernelTimer::Idle;
            return false;
        };
        let at = job.next;
        let word = |index| memory.dword(at + WORD * u64::from(index)).load(Acquire);
        let Some((command, length)) = Words(word).decode() else {
            fault(format_args!("command {:#010x} at {at:#x} is not modelled", word(0)))
        };
        if is_blocked(&command, memory, &self.registers) {
            self.timer = KernelTimer::Idle;
            return false;
        }
        if matches!(command, Command::Kernel(_)) && !self.timer.has_run_for(kernel_time, Instant::now) {
            return false;
        }
        trace(format_args!("queue {} at {at:#x}: {command:x?}", self.id));
        job.next += WORD * u64::from(length);
        match command {
            Command::Nothing | Command::Wait { .. } => {}
            Command::End => self.end_batch(memory),
            Command::Jump { target, nested } => {
                self.return_addresses.extend(nested.then_some(job.next));
                job.next = target;
            }
            Command::Write(what) => write(memory, what),
            Command::Add { address, width: Width::Dword, amount } => {
                memory.dword(address).fetch_add(amount as u32, AcqRel);
            }
            Command::Add { address, width: Width::Qword, amount } => {
                memory.qword(address).fetch_add(amount, AcqRel);
            }
            Command::SetRegisters(values) => self.registers.0.extend(values),
            Command::StoreRegister { register, address } => {
                memory.dword(address).store(self.registers.get(register), Release);
            }
            Command::LoadRegister { register, address } => {
                self.registers.set(register, memory.dword(address).load(Acquire));
            }
            Command::CopyRegister { from, to } => self.registers.set(to, self.registers.get(from)),
            Command::Math(program) => self.registers.compute(&program),
            Command::Flush(post_sync) => {
                reached.flushes += 1;
                post_sync.into_iter().for_each(|what| write(memory, what));
            }
            Command::Kernel(post_sync) => {
                reached.kernels += 1;
                post_sync.into_iter().for_each(|what| write(memory, what));
            }
            Command::Copy => reached.copies += 1,
        }
        true
    }

    fn end_batch(&mut self, memory: &AddressSpace) {
        if let Some(address) = self.return_addresses.pop() {
            self.jobs[0].next = address;
        } else if let Some(job) = self.jobs.pop_front() {
            job.fences.iter().for_each(|fence| memory.qword(fence.address).store(fence.value, Release));
        }
    }
}

/// Makes an engine's kernels take time, one after another.
#[derive(Clone, Copy, Default)]
enum KernelTimer {
    #[default]
    Idle,
    RunningSince(Instant),
    /// A kernel that is already queued starts at this moment, however late the mock's thread gets to it.
    EndedAt(Instant),
}

impl KernelTimer {
    /// Starts a kernel unless one is running, and says whether it is over.
    fn has_run_for(&mut self, duration: Duration, now: impl FnOnce() -> Instant) -> bool {
        if duration.is_zero() {
            *self = Self::Idle;
            return true;
        }
        let now = now();
        let start = match *self {
            Self::Idle => now,
            Self::RunningSince(start) | Self::EndedAt(start) => start,
        };
        let is_over = now >= start + duration;
        *self = if is_over { Self::EndedAt(start + duration) } else { Self::RunningSince(start) };
        is_over
    }
}

fn is_blocked(command: &Command, memory: &AddressSpace, registers: &Registers) -> bool {
    let &Command::Wait { address, comparison, ref operand } = command else { return false };
    !match *operand {
        WaitOperand::Dword(value) => {
            comparison.holds(memory.dword(address).load(Acquire).into(), value.into())
        }
        WaitOperand::Register => comparison.holds(memory.qword(address).load(Acquire), registers.general(0)),
    }
}

fn write(memory: &AddressSpace, what: Write) {
    match what {
        Write::Value { address, width: Width::Dword, value } => {
            memory.dword(address).store(value as u32, Release)
        }
        Write::Value { address, width: Width::Qword, value } => memory.qword(address).store(value, Release),
        Write::Timestamp { address } => memory.qword(address).store(clock::ticks(), Release),
        Write::KernelTimestamps { address } => {
            let (start, end) = (clock::ticks(), clock::ticks());
            // The context's end, at offset 16, is what the driver polls, so it comes last.
            for (offset, time) in [(0, start), (8, start), (24, end), (16, end)] {
                memory.qword(address + offset).store(time, Release);
            }
        }
    }
}

#[derive(Default)]
struct Registers(BTreeMap<Register, u32>);

impl Registers {
    fn get(&self, register: Register) -> u32 {
        match register {
            Register::GLOBAL_TIME_LOW | Register::CONTEXT_TIME_LOW => clock::ticks() as u32,
            Register::GLOBAL_TIME_HIGH | Register::CONTEXT_TIME_HIGH => (clock::ticks() >> 32) as u32,
            _ => self.0.get(&register).copied().unwrap_or(0),
        }
    }

    fn set(&mut self, register: Register, value: u32) {
        self.0.insert(register, value);
    }

    fn general(&self, index: u32) -> u64 {
        let [low, high] = Register::general(index).map(|half| u64::from(self.get(half)));
        high << 32 | low
    }

    fn compute(&mut self, program: &[Instruction]) {
        let (mut a, mut b, mut accumulator) = (0u64, 0u64, 0u64);
        for &instruction in program {
            match instruction {
                Instruction::Nothing => {}
                Instruction::LoadA { general } => a = self.general(general),
                Instruction::LoadB { general } => b = self.general(general),
                Instruction::Add => accumulator = a.wrapping_add(b),
                Instruction::Subtract => accumulator = a.wrapping_sub(b),
                Instruction::And => accumulator = a & b,
                Instruction::Or => accumulator = a | b,
                Instruction::Store { general } => {
                    let [low, high] = Register::general(general);
                    self.set(low, accumulator as u32);
                    self.set(high, (accumulator >> 32) as u32);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queued_kernels_follow_each_other_without_a_gap() {
        let (mut timer, start) = (KernelTimer::Idle, Instant::now());
        let is_over = |at| timer.has_run_for(Duration::from_micros(10), || start + Duration::from_micros(at));
        assert_eq!([0, 9, 13, 19, 20].map(is_over), [false, false, true, false, true]);
    }
}
