//! A command streamer: runs one exec queue's batches, a command at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use crate::command::{Command, WaitOperand, Walker, Width, Words, Write};
use crate::dispatch::{DispatchLog, Heaps};
use crate::memory::AddressSpace;
use crate::registers::Registers;
use crate::timeline::{Activity, Need, Timeline, Timing};
use crate::{clock, copy, fault, trace};

const WORD: u64 = size_of::<u32>() as u64;

/// The work that all engines have come to.
#[derive(Clone, Copy, Default)]
pub struct Reached {
    pub kernels: u64,
    /// The kernels that started while another was running.
    pub overlaps: u64,
    pub copies: u64,
    pub flushes: u64,
    pub stalls: u64,
}

/// What all engines share.
#[derive(Default)]
pub struct Tile {
    /// The driver makes one address space for its one tile.
    pub memory: AddressSpace,
    pub timing: Timing,
    pub carries_out_copies: bool,
    pub log: Option<DispatchLog>,
    pub reached: Reached,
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
    heaps: Heaps,
    timeline: Timeline<Ending>,
    /// The address that the engine is blocked on, and the low half of what it last read there.
    pub awaited: Option<(u64, u32)>,
}

/// What happens when a kernel or a stall ends.
enum Ending {
    Write(Write),
    Fences(Vec<Fence>),
}

impl Engine {
    pub fn new(id: u32) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn submit(&mut self, job: Job) {
        self.jobs.push_back(job);
    }

    /// Keeps the engine from making up for the time during which it is held.
    pub fn pause(&mut self) {
        self.timeline.pause();
    }

    /// When the next kernel or stall ends, on the host's clock.
    pub fn next_end(&self) -> Option<u64> {
        self.timeline.next_end()
    }

    /// Runs one command, or ends one kernel or stall. False if there is nothing to do yet.
    pub fn step(&mut self, tile: &mut Tile) -> bool {
        match self.fetch(&tile.memory) {
            Some((command, length)) if self.may_run(&command, &tile.memory) => {
                self.timeline.resume(clock::nanoseconds);
                trace(format_args!("queue {} at {:#x}: {command:x?}", self.id, self.jobs[0].next));
                self.jobs[0].next += WORD * u64::from(length);
                self.run(command, tile);
                true
            }
            _ => self.end_next(&tile.memory),
        }
    }

    fn fetch(&self, memory: &AddressSpace) -> Option<(Command, u32)> {
        let at = self.jobs.front()?.next;
        let near = memory.dwords_from(at);
        let word = |index: u32| {
            near.get(index as usize)
                .unwrap_or_else(|| memory.dword(at + WORD * u64::from(index)))
                .load(Acquire)
        };
        Words(word)
            .decode()
            .or_else(|| fault(format_args!("command {:#010x} at {at:#x} is not modelled", word(0))))
    }

    fn may_run(&mut self, command: &Command, memory: &AddressSpace) -> bool {
        let need = match command {
            Command::Kernel(..) => Need::Slot,
            Command::PipeControl { stalls: true, .. } | Command::ResourceBarrier => Need::NoKernel,
            Command::End if self.return_addresses.is_empty() => Need::NoKernel,
            _ => Need::Nothing,
        };
        self.awaited = blocked_on(command, memory, &self.registers);
        self.timeline.has(need) && self.awaited.is_none()
    }

    fn run(&mut self, command: Command, tile: &mut Tile) {
        let memory = &tile.memory;
        match command {
            Command::Nothing | Command::Wait { .. } | Command::ResourceBarrier => {}
            Command::End => self.end_batch(tile),
            Command::Jump { target, nested } => {
                self.return_addresses.extend(nested.then_some(self.jobs[0].next));
                self.jobs[0].next = target;
            }
            Command::Write(what) => write_now(memory, what),
            Command::Add { address, width: Width::Dword, amount } => {
                memory.dword(address).fetch_add(amount as u32, AcqRel);
            }
            Command::Add { address, width: Width::Qword, amount } => {
                memory.qword(address).fetch_add(amount, AcqRel);
            }
            Command::SetRegisters(values) => {
                values.into_iter().for_each(|(register, value)| self.registers.set(register, value));
            }
            Command::StoreRegister { register, address } => {
                memory.dword(address).store(self.registers.get(register), Release);
            }
            Command::LoadRegister { register, address } => {
                self.registers.set(register, memory.dword(address).load(Acquire));
            }
            Command::CopyRegister { from, to } => self.registers.set(to, self.registers.get(from)),
            Command::Math(program) => self.registers.compute(&program),
            Command::PipeControl { stalls, flushes, post_sync } => {
                tile.reached.flushes += u64::from(flushes);
                match stalls {
                    true => self.stall(post_sync.map(Ending::Write), tile),
                    false => post_sync.into_iter().for_each(|what| write_now(memory, what)),
                }
            }
            Command::SetHeaps { arguments, code } => {
                self.heaps.arguments = arguments.unwrap_or(self.heaps.arguments);
                self.heaps.code = code.unwrap_or(self.heaps.code);
            }
            Command::Kernel(walker, post_sync) => self.launch(&walker, post_sync, tile),
            Command::Copy(rows) => {
                tile.reached.copies += 1;
                if let Some(rows) = rows.filter(|_| tile.carries_out_copies) {
                    copy::carry_out(&rows, memory);
                }
            }
        }
    }

    fn launch(&mut self, walker: &Walker, post_sync: Option<Write>, tile: &mut Tile) {
        tile.reached.kernels += 1;
        tile.reached.overlaps += u64::from(!self.timeline.has(Need::NoKernel));
        if let Some(log) = &mut tile.log {
            log.record(walker, self.heaps, &tile.memory);
        }
        if matches!(post_sync, Some(Write::KernelTimestamps { .. })) {
            // The host compares these times with its own, so the kernel must not start in the past.
            self.timeline.skip_to(clock::nanoseconds());
        }
        let duration = tile.timing.of_kernel(walker.groups);
        self.timeline.start_kernel(duration, post_sync.map(Ending::Write));
        if duration == 0 {
            self.end_due(&tile.memory);
        }
    }

    fn stall(&mut self, ending: Option<Ending>, tile: &mut Tile) {
        tile.reached.stalls += 1;
        self.timeline.start_stall(tile.timing.stall, ending);
        self.end_due(&tile.memory);
    }

    /// Linux ends each job with a stall of its own, and then signals the job's fences.
    fn end_batch(&mut self, tile: &mut Tile) {
        if let Some(address) = self.return_addresses.pop() {
            self.jobs[0].next = address;
        } else if let Some(job) = self.jobs.pop_front() {
            self.stall(Some(Ending::Fences(job.fences)), tile);
        }
    }

    /// Ends what took no time, without a look at the clock.
    fn end_due(&mut self, memory: &AddressSpace) {
        while let Some(ended) = self.timeline.take_due() {
            end(memory, ended);
        }
    }

    fn end_next(&mut self, memory: &AddressSpace) -> bool {
        self.timeline.wait(clock::nanoseconds).map(|ended| end(memory, ended)).is_some()
    }
}

fn blocked_on(command: &Command, memory: &AddressSpace, registers: &Registers) -> Option<(u64, u32)> {
    let &Command::Wait { address, comparison, ref operand } = command else { return None };
    let (seen, operand) = match *operand {
        WaitOperand::Dword(value) => (memory.dword(address).load(Acquire).into(), value.into()),
        WaitOperand::Register => (memory.qword(address).load(Acquire), registers.general(0)),
    };
    (!comparison.holds(seen, operand)).then_some((address, seen as u32))
}

fn end(memory: &AddressSpace, ended: Activity<Ending>) {
    match ended.result {
        Some(Ending::Write(what)) => write(memory, what, ended.start..ended.end),
        Some(Ending::Fences(fences)) => {
            fences.iter().for_each(|fence| memory.qword(fence.address).store(fence.value, Release));
        }
        None => {}
    }
}

fn write_now(memory: &AddressSpace, what: Write) {
    write(memory, what, 0..0);
}

/// `kernel` is when the kernel ran, if the write follows one.
fn write(memory: &AddressSpace, what: Write, kernel: Range<u64>) {
    match what {
        Write::Value { address, width: Width::Dword, value } => {
            memory.dword(address).store(value as u32, Release)
        }
        Write::Value { address, width: Width::Qword, value } => memory.qword(address).store(value, Release),
        Write::Timestamp { address } => memory.qword(address).store(clock::ticks(), Release),
        Write::KernelTimestamps { address } => {
            let (start, end) = (clock::ticks_at(kernel.start), clock::ticks_at(kernel.end));
            // The context's end, at offset 16, is what the driver polls, so it comes last.
            for (offset, time) in [(0, start), (8, start), (24, end), (16, end)] {
                memory.qword(address + offset).store(time, Release);
            }
        }
    }
}
