//! An engine's registers, and the arithmetic that it can do on them.

use std::collections::BTreeMap;

use crate::clock;
use crate::command::{Instruction, Register};

#[derive(Default)]
pub struct Registers(BTreeMap<Register, u32>);

impl Registers {
    pub fn get(&self, register: Register) -> u32 {
        match register {
            Register::GLOBAL_TIME_LOW | Register::CONTEXT_TIME_LOW => clock::ticks() as u32,
            Register::GLOBAL_TIME_HIGH | Register::CONTEXT_TIME_HIGH => (clock::ticks() >> 32) as u32,
            _ => self.0.get(&register).copied().unwrap_or(0),
        }
    }

    pub fn set(&mut self, register: Register, value: u32) {
        self.0.insert(register, value);
    }

    pub fn general(&self, index: u32) -> u64 {
        let [low, high] = Register::general(index).map(|half| u64::from(self.get(half)));
        high << 32 | low
    }

    pub fn compute(&mut self, program: &[Instruction]) {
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
