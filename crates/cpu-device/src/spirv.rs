//! Reads from SPIR-V what the driver has to know and OpenCL does not tell: the kernels' parameters, the
//! sizes of specialization constants, and linkage. It takes any bytes.

use std::collections::{BTreeMap, HashMap, HashSet};

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;
/// The specification's universal limit on ids.
const MAX_BOUND: u32 = 4_194_303;
const POINTER_SIZE: usize = 8;

/// Numbers from the SPIR-V specification.
mod op {
    pub const NAME: u32 = 5;
    pub const MEMORY_MODEL: u32 = 14;
    pub const ENTRY_POINT: u32 = 15;
    pub const EXECUTION_MODE: u32 = 16;
    pub const TYPE_BOOL: u32 = 20;
    pub const TYPE_INT: u32 = 21;
    pub const TYPE_FLOAT: u32 = 22;
    pub const TYPE_VECTOR: u32 = 23;
    pub const TYPE_IMAGE: u32 = 25;
    pub const TYPE_SAMPLER: u32 = 26;
    pub const TYPE_ARRAY: u32 = 28;
    pub const TYPE_STRUCT: u32 = 30;
    pub const TYPE_POINTER: u32 = 32;
    pub const TYPE_FORWARD_POINTER: u32 = 39;
    pub const CONSTANT: u32 = 43;
    pub const SPEC_CONSTANT_TRUE: u32 = 48;
    pub const SPEC_CONSTANT: u32 = 50;
    pub const FUNCTION: u32 = 54;
    pub const FUNCTION_PARAMETER: u32 = 55;
    pub const FUNCTION_END: u32 = 56;
    pub const DECORATE: u32 = 71;
    pub const GROUP_DECORATE: u32 = 74;
    pub const TYPE_UNTYPED_POINTER: u32 = 4417;
}
const ADDRESSING_PHYSICAL_64: u32 = 2;
const MODEL_KERNEL: u32 = 6;
const MODE_LOCAL_SIZE: u32 = 17;
const MODE_SUBGROUP_SIZE: u32 = 35;
const STORAGE_WORKGROUP: u32 = 4;
const STORAGE_FUNCTION: u32 = 7;
const DECORATION_SPEC_ID: u32 = 1;
const DECORATION_C_PACKED: u32 = 10;
const DECORATION_LINKAGE: u32 = 41;
const LINKAGE_IMPORT: u32 = 1;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the module is not SPIR-V")]
    NotSpirv,
    #[error("the SPIR-V module is cut short")]
    Truncated,
    #[error("the SPIR-V module is not for 64-bit kernels")]
    WrongModel,
    #[error("the SPIR-V instruction at word {0} is malformed")]
    Malformed(usize),
    #[error("the SPIR-V kernel {0:?} has no function, or a parameter of no known size")]
    BadKernel(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Parameter {
    Pointer,
    Local,
    /// A scalar, a vector or a structure of this many bytes.
    Value(usize),
    Image,
    Sampler,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Kernel {
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub required_group_size: Option<[u32; 3]>,
    pub required_sub_group_size: Option<u32>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Interface {
    pub kernels: Vec<Kernel>,
    /// The size in bytes of each specialization constant, by its id.
    pub constants: BTreeMap<u32, usize>,
    pub imports: Vec<String>,
    pub exports: Vec<String>,
    /// The names of its functions.
    pub functions: Vec<String>,
}

#[derive(Clone, Copy)]
enum Type {
    Data { size: usize, alignment: usize },
    Pointer { storage: u32, pointee: u32 },
    Image,
    Sampler,
}

#[derive(Default)]
struct Reader {
    interface: Interface,
    has_memory_model: bool,
    entry_points: Vec<(u32, String)>,
    group_sizes: HashMap<u32, [u32; 3]>,
    sub_group_sizes: HashMap<u32, u32>,
    names: HashMap<u32, String>,
    spec_ids: HashMap<u32, u32>,
    packed: HashSet<u32>,
    types: HashMap<u32, Type>,
    integers: HashMap<u32, u32>,
    /// The types of each function's parameters.
    functions: HashMap<u32, Vec<u32>>,
    open_function: Option<u32>,
}

pub fn parse(bytes: &[u8]) -> Result<Interface, Error> {
    let (words, odd_bytes) = bytes.as_chunks();
    let words: Vec<u32> = words.iter().map(|&word| u32::from_le_bytes(word)).collect();
    match words[..] {
        [MAGIC, _, _, 1..=MAX_BOUND, 0, ..] if odd_bytes.is_empty() => {}
        [MAGIC, ..] if words.len() < HEADER_WORDS || !odd_bytes.is_empty() => return Err(Error::Truncated),
        _ => return Err(Error::NotSpirv),
    }
    let mut reader = Reader::default();
    let mut at = HEADER_WORDS;
    while let Some(first) = words.get(at) {
        let length = (first >> 16) as usize;
        let instruction = words.get(at..at + length).ok_or(Error::Truncated)?;
        instruction
            .get(1..)
            .and_then(|operands| reader.read(first & 0xffff, operands))
            .ok_or(Error::Malformed(at))?;
        at += length;
    }
    reader.finish()
}

/// Splits a literal string from the operands after it.
fn string(words: &[u32]) -> Option<(String, &[u32])> {
    let bytes: Vec<u8> =
        words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect();
    let rest = words.get(bytes.len() / 4 + 1..)?;
    Some((String::from_utf8_lossy(&bytes).into_owned(), rest))
}

impl Reader {
    /// Takes in one instruction. `None` means that it is malformed.
    fn read(&mut self, opcode: u32, operands: &[u32]) -> Option<()> {
        match (opcode, operands) {
            (op::MEMORY_MODEL, &[addressing, _]) => {
                self.has_memory_model = addressing == ADDRESSING_PHYSICAL_64
            }
            (op::ENTRY_POINT, &[MODEL_KERNEL, function, ref rest @ ..]) => {
                self.entry_points.push((function, string(rest)?.0));
            }
            (op::ENTRY_POINT, _) => return None,
            (op::EXECUTION_MODE, &[function, MODE_LOCAL_SIZE, x, y, z]) => {
                self.group_sizes.insert(function, [x, y, z]);
            }
            (op::EXECUTION_MODE, &[function, MODE_SUBGROUP_SIZE, size]) => {
                self.sub_group_sizes.insert(function, size);
            }
            (op::NAME, &[id, ref rest @ ..]) => _ = self.names.insert(id, string(rest)?.0),
            (op::DECORATE, &[id, DECORATION_SPEC_ID, spec_id]) => _ = self.spec_ids.insert(id, spec_id),
            (op::DECORATE, &[id, DECORATION_C_PACKED]) => _ = self.packed.insert(id),
            (op::DECORATE, &[id, DECORATION_LINKAGE, ref rest @ ..]) => {
                let (name, linkage) = string(rest)?;
                let Interface { imports, exports, .. } = &mut self.interface;
                if *linkage.first()? == LINKAGE_IMPORT { imports } else { exports }.push(name.clone());
                self.names.insert(id, name);
            }
            (op::GROUP_DECORATE, &[group, ref targets @ ..]) if self.packed.contains(&group) => {
                self.packed.extend(targets);
            }
            (op::CONSTANT, &[_, id, low] | &[_, id, low, 0]) => _ = self.integers.insert(id, low),
            (op::SPEC_CONSTANT_TRUE..=op::SPEC_CONSTANT, &[kind, id, ..]) => {
                if let Some(&spec_id) = self.spec_ids.get(&id) {
                    self.interface.constants.insert(spec_id, self.layout(kind)?.0);
                }
            }
            (op::FUNCTION, &[_, id, _, _]) if self.open_function.is_none() => {
                self.open_function = Some(id);
                self.functions.insert(id, Vec::new());
                self.interface.functions.extend(self.names.get(&id).cloned());
            }
            (op::FUNCTION_PARAMETER, &[kind, _]) => self.functions.get_mut(&self.open_function?)?.push(kind),
            (op::FUNCTION_END, []) => _ = self.open_function.take()?,
            (op::FUNCTION..=op::FUNCTION_END, _) => return None,
            (_, &[id, ref rest @ ..]) => {
                if let Some(kind) = self.define(opcode, id, rest) {
                    self.types.insert(id, kind);
                }
            }
            _ => {}
        }
        Some(())
    }

    /// The type that an instruction defines, if it defines one whose size is known.
    fn define(&self, opcode: u32, id: u32, operands: &[u32]) -> Option<Type> {
        let aligned_to_size = |size| Type::Data { size, alignment: size };
        Some(match (opcode, operands) {
            (op::TYPE_BOOL, []) => aligned_to_size(1),
            (op::TYPE_INT | op::TYPE_FLOAT, &[bits, ..]) => aligned_to_size(bits.div_ceil(8) as usize),
            (op::TYPE_VECTOR, &[element, count]) => {
                let count = if count == 3 { 4 } else { count as usize };
                aligned_to_size(self.layout(element)?.0.checked_mul(count)?)
            }
            (op::TYPE_ARRAY, &[element, length]) => {
                let (size, alignment) = self.layout(element)?;
                Type::Data { size: size.checked_mul(*self.integers.get(&length)? as usize)?, alignment }
            }
            (op::TYPE_STRUCT, members) => self.structure(members, self.packed.contains(&id))?,
            (op::TYPE_POINTER, &[storage, pointee]) => Type::Pointer { storage, pointee },
            (op::TYPE_FORWARD_POINTER | op::TYPE_UNTYPED_POINTER, &[storage]) => {
                Type::Pointer { storage, pointee: 0 }
            }
            (op::TYPE_IMAGE, _) => Type::Image,
            (op::TYPE_SAMPLER, _) => Type::Sampler,
            _ => return None,
        })
    }

    fn structure(&self, members: &[u32], packed: bool) -> Option<Type> {
        let (mut end, mut alignment) = (0usize, 1);
        for &member in members {
            let (size, natural) = self.layout(member)?;
            let needed = if packed { 1 } else { natural };
            end = end.checked_next_multiple_of(needed)?.checked_add(size)?;
            alignment = alignment.max(needed);
        }
        Some(Type::Data { size: end.checked_next_multiple_of(alignment)?, alignment })
    }

    /// Size and alignment.
    fn layout(&self, id: u32) -> Option<(usize, usize)> {
        Some(match *self.types.get(&id)? {
            Type::Data { size, alignment } => (size, alignment),
            Type::Pointer { .. } | Type::Image | Type::Sampler => (POINTER_SIZE, POINTER_SIZE),
        })
    }

    fn parameter(&self, id: u32) -> Option<Parameter> {
        Some(match *self.types.get(&id)? {
            Type::Data { size, .. } => Parameter::Value(size),
            Type::Pointer { storage: STORAGE_WORKGROUP, .. } => Parameter::Local,
            Type::Pointer { storage: STORAGE_FUNCTION, pointee } => Parameter::Value(self.layout(pointee)?.0),
            Type::Pointer { .. } => Parameter::Pointer,
            Type::Image => Parameter::Image,
            Type::Sampler => Parameter::Sampler,
        })
    }

    fn kernel(&self, function: u32, name: &str) -> Option<Kernel> {
        Some(Kernel {
            name: name.to_owned(),
            parameters: self
                .functions
                .get(&function)?
                .iter()
                .map(|&id| self.parameter(id))
                .collect::<Option<_>>()?,
            required_group_size: self.group_sizes.get(&function).copied(),
            required_sub_group_size: self.sub_group_sizes.get(&function).copied(),
        })
    }

    fn finish(self) -> Result<Interface, Error> {
        if self.open_function.is_some() {
            return Err(Error::Truncated);
        }
        if !self.has_memory_model {
            return Err(Error::WrongModel);
        }
        let kernel =
            |(id, name): &(u32, String)| self.kernel(*id, name).ok_or_else(|| Error::BadKernel(name.clone()));
        let kernels = self.entry_points.iter().map(kernel).collect::<Result<_, _>>()?;
        Ok(Interface { kernels, ..self.interface })
    }
}
