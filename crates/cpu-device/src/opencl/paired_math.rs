//! Avoids four math functions that the runtime lacks for sub-groups of 32.
//!
//! Its vectorizer turns a call of `pown`, `rootn`, `ldexp` or `ilogb` in a branch into a masked function of
//! 32 lanes, which only its library for AVX-512 has. On other processors the build then fails at its very
//! end. It leaves the same functions of a two-element vector alone, so each call is rewritten to use those.

use std::collections::HashMap;

use ::spirv::{ExecutionMode, Op, OpenclStd100Op};

use crate::spirv::{self, HEADER_WORDS};

const FUNCTIONS: [OpenclStd100Op; 4] =
    [OpenclStd100Op::pown, OpenclStd100Op::rootn, OpenclStd100Op::ldexp, OpenclStd100Op::ilogb];
const SUBGROUP_SIZE: u32 = ExecutionMode::SubgroupSize as u32;
/// Where the header holds the first id that is not in use.
const BOUND: usize = 3;

#[derive(Default)]
struct Rewriter {
    words: Vec<u32>,
    /// The id of the imported set of OpenCL's functions.
    opencl: Option<u32>,
    /// For each scalar type, its vector of two.
    pairs: HashMap<u32, u32>,
    /// The type of each scalar value.
    types: HashMap<u32, u32>,
    calls: usize,
}

/// The module with its calls rewritten, if it requires sub-groups of 32 and has any.
pub fn rewrite(module: &[u8]) -> Option<Vec<u8>> {
    let words = spirv::words(module).ok()?;
    let instructions: Vec<_> = spirv::instructions(&words).collect::<Result<_, _>>().ok()?;
    let mut rewriter = Rewriter { words: words[..HEADER_WORDS].to_vec(), ..Rewriter::default() };
    let mut requires_32 = false;
    for instruction in &instructions {
        match (instruction.opcode(), instruction.operands()) {
            (Some(Op::ExecutionMode), &[_, SUBGROUP_SIZE, 32]) => requires_32 = true,
            (Some(Op::TypeVector), &[pair, scalar, 2]) => _ = rewriter.pairs.insert(scalar, pair),
            _ => {}
        }
    }
    requires_32.then_some(())?;
    instructions.iter().for_each(|instruction| rewriter.take(instruction));
    (rewriter.calls != 0).then(|| rewriter.words.into_iter().flat_map(u32::to_le_bytes).collect())
}

impl Rewriter {
    fn new_id(&mut self) -> u32 {
        self.words[BOUND] += 1;
        self.words[BOUND] - 1
    }

    fn emit(&mut self, opcode: Op, operands: &[u32]) {
        self.words.push((operands.len() as u32 + 1) << 16 | opcode as u32);
        self.words.extend(operands);
    }

    fn take(&mut self, instruction: &spirv::Instruction) {
        let (opcode, operands) = (instruction.opcode(), instruction.operands());
        if opcode != Some(Op::ExtInst) || self.call_on_pairs(operands).is_none() {
            self.words.extend(instruction.words);
        }
        match (opcode, operands) {
            (Some(Op::ExtInstImport), &[id, ref name @ ..]) => {
                self.opencl =
                    self.opencl.or(spirv::string(name).filter(|name| name.0 == "OpenCL.std").map(|_| id));
            }
            (Some(Op::TypeInt | Op::TypeFloat), &[scalar, 32 | 64, ..])
                if !self.pairs.contains_key(&scalar) =>
            {
                let pair = self.new_id();
                self.emit(Op::TypeVector, &[pair, scalar, 2]);
                self.pairs.insert(scalar, pair);
            }
            // These name a type first, and give no value.
            (Some(Op::TypeInt | Op::TypeFloat | Op::TypeBool | Op::Name | Op::Decorate), _) => {}
            (_, &[kind, value, ..]) if self.pairs.contains_key(&kind) => _ = self.types.insert(value, kind),
            _ => {}
        }
    }

    /// Emits a call with each argument twice, and takes the first result. `None` if it is another call.
    fn call_on_pairs(&mut self, operands: &[u32]) -> Option<()> {
        let &[kind, result, set, function, ref arguments @ ..] = operands else { return None };
        let is_lacking = self.opencl == Some(set) && FUNCTIONS.iter().any(|&known| known as u32 == function);
        let result_pair = *self.pairs.get(&kind).filter(|_| is_lacking)?;
        let pair_of = |argument| Some((argument, self.pairs[self.types.get(&argument)?]));
        let arguments: Vec<_> = arguments.iter().copied().map(pair_of).collect::<Option<_>>()?;
        let results = self.new_id();
        let mut call = vec![result_pair, results, set, function];
        for (argument, pair) in arguments {
            let twice = self.new_id();
            self.emit(Op::CompositeConstruct, &[pair, twice, argument, argument]);
            call.push(twice);
        }
        self.emit(Op::ExtInst, &call);
        self.emit(Op::CompositeExtract, &[kind, result, results, 0]);
        self.calls += 1;
        Some(())
    }
}
