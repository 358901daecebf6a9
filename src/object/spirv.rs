//! The little that the adapter reads of SPIR-V: its outline, and its specialization constants.
//!
//! The driver takes constants without their sizes, so a wrong size can only be caught here. This file depends
//! on nothing else in the adapter, so that it can be fuzzed.

use std::collections::HashMap;

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;

const OP_TYPE_BOOL: u32 = 20;
const OP_TYPE_INT: u32 = 21;
const OP_TYPE_FLOAT: u32 = 22;
const OP_SPEC_CONSTANT_TRUE: u32 = 48;
const OP_SPEC_CONSTANT_FALSE: u32 = 49;
const OP_SPEC_CONSTANT: u32 = 50;
const OP_FUNCTION: u32 = 54;
const OP_DECORATE: u32 = 71;
const DECORATION_SPEC_ID: u32 = 1;

pub fn is_spirv(code: &[u8]) -> bool {
    code.starts_with(&MAGIC.to_le_bytes())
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
        match (head & 0xffff, operands) {
            (OP_DECORATE, &[target, DECORATION_SPEC_ID, id]) => _ = ids.insert(target, id),
            (OP_TYPE_BOOL, &[result]) => _ = type_sizes.insert(result, 1),
            (OP_TYPE_INT | OP_TYPE_FLOAT, &[result, bits, ..]) => {
                type_sizes.insert(result, bits.div_ceil(8) as usize);
            }
            (OP_SPEC_CONSTANT | OP_SPEC_CONSTANT_TRUE | OP_SPEC_CONSTANT_FALSE, [kind, result, ..]) => {
                sizes.extend(ids.get(result).copied().zip(type_sizes.get(kind).copied()));
            }
            // Constants come before the first function.
            (OP_FUNCTION, _) => break,
            _ => {}
        }
        rest = after;
    }
    sizes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assemble(instructions: &[(u32, &[u32])]) -> Vec<u8> {
        let body = instructions
            .iter()
            .flat_map(|(op, operands)| [&[(operands.len() as u32 + 1) << 16 | op], *operands].concat());
        [MAGIC, 0x1_0000, 0, 9, 0].into_iter().chain(body).flat_map(u32::to_le_bytes).collect()
    }

    #[test]
    fn constants_have_the_sizes_of_their_types_and_any_prefix_can_be_read() {
        let code = assemble(&[
            (OP_DECORATE, &[3, DECORATION_SPEC_ID, 70]),
            (OP_DECORATE, &[4, DECORATION_SPEC_ID, 80]),
            (OP_TYPE_BOOL, &[1]),
            (OP_TYPE_FLOAT, &[2, 64]),
            (OP_SPEC_CONSTANT_TRUE, &[1, 3]),
            (OP_SPEC_CONSTANT, &[2, 5, 0, 0]),
            (OP_SPEC_CONSTANT, &[2, 4, 0, 0]),
        ]);
        assert_eq!(constant_sizes(&code), HashMap::from([(70, 1), (80, 8)]));
        assert!((0..code.len()).all(|end| !constant_sizes(&code[..end]).contains_key(&80)));
    }

    #[test]
    fn an_instruction_of_no_length_ends_the_reading() {
        assert!(constant_sizes(&[assemble(&[]), vec![0; 64]].concat()).is_empty());
    }
}
