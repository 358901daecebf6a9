//! The little that the adapter reads of SPIR-V: its outline, and its specialization constants.
//!
//! The driver takes constants without their sizes, so a wrong size can only be caught here. This file depends
//! on nothing else in the adapter, so that it can be fuzzed.

use std::collections::HashMap;

use ::spirv::{Decoration, MAGIC_NUMBER, Op};

const HEADER_WORDS: usize = 5;
const SPEC_ID: u32 = Decoration::SpecId as u32;

pub fn is_spirv(code: &[u8]) -> bool {
    code.starts_with(&MAGIC_NUMBER.to_le_bytes())
}

fn words(code: &[u8]) -> Vec<u32> {
    code.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

/// What is plainly wrong with a module. Intel's compiler ends the process when it cannot parse one.
pub fn flaw(code: &[u8]) -> Option<&'static str> {
    let words = words(code);
    let Some(([_, version, ..], mut rest)) = words.split_first_chunk::<HEADER_WORDS>() else {
        return Some("it ends within its header");
    };
    if version & 0xffff_00ff != 0x0001_0000 {
        return Some("its version is not 1.x");
    }
    // Zeros may pad the end.
    while let Some(length @ 1..) = rest.first().map(|head| *head as usize >> 16) {
        let Some(after) = rest.get(length..) else { return Some("it ends within an instruction") };
        rest = after;
    }
    rest.iter().any(|&word| word != 0).then_some("it has an instruction of no length")
}

/// The size in bytes of each specialization constant, by its id. Reading stops at anything malformed,
/// which is the compiler's to report.
pub fn constant_sizes(code: &[u8]) -> HashMap<u32, usize> {
    let words = words(code);
    let (mut ids, mut type_sizes, mut sizes) = (HashMap::new(), HashMap::new(), HashMap::new());
    let mut rest = words.get(HEADER_WORDS..).unwrap_or_default();
    while let Some(([head, operands @ ..], after)) =
        rest.first().and_then(|head| rest.split_at_checked(*head as usize >> 16))
    {
        match (Op::from_u32(head & 0xffff).unwrap_or(Op::Nop), operands) {
            (Op::Decorate, &[target, SPEC_ID, id]) => _ = ids.insert(target, id),
            (Op::TypeBool, &[result]) => _ = type_sizes.insert(result, 1),
            (Op::TypeInt | Op::TypeFloat, &[result, bits, ..]) => {
                type_sizes.insert(result, bits.div_ceil(8) as usize);
            }
            (Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse, [kind, result, ..]) => {
                sizes.extend(ids.get(result).copied().zip(type_sizes.get(kind).copied()));
            }
            // Constants come before the first function.
            (Op::Function, _) => break,
            _ => {}
        }
        rest = after;
    }
    sizes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assemble(instructions: &[(Op, &[u32])]) -> Vec<u8> {
        let body = instructions.iter().flat_map(|(op, operands)| {
            [&[(operands.len() as u32 + 1) << 16 | *op as u32], *operands].concat()
        });
        [MAGIC_NUMBER, 0x1_0000, 0, 9, 0].into_iter().chain(body).flat_map(u32::to_le_bytes).collect()
    }

    #[test]
    fn constants_have_the_sizes_of_their_types_and_any_prefix_can_be_read() {
        let code = assemble(&[
            (Op::Decorate, &[3, SPEC_ID, 70]),
            (Op::Decorate, &[4, SPEC_ID, 80]),
            (Op::TypeBool, &[1]),
            (Op::TypeFloat, &[2, 64]),
            (Op::SpecConstantTrue, &[1, 3]),
            (Op::SpecConstant, &[2, 5, 0, 0]),
            (Op::SpecConstant, &[2, 4, 0, 0]),
        ]);
        assert_eq!(constant_sizes(&code), HashMap::from([(70, 1), (80, 8)]));
        assert!((0..code.len()).all(|end| !constant_sizes(&code[..end]).contains_key(&80)));
    }

    #[test]
    fn an_instruction_of_no_length_ends_the_reading() {
        assert!(constant_sizes(&[assemble(&[]), vec![0; 64]].concat()).is_empty());
    }
}
