//! Reads from SPIR-V what the driver has to know and OpenCL does not tell: the kernels' parameters, the
//! sizes of specialization constants, and linkage. It takes any bytes.

use std::collections::{BTreeMap, HashMap, HashSet};

use ::spirv::{
    AddressingModel, BuiltIn, Capability, Decoration, ExecutionMode, ExecutionModel, LinkageType,
    MAGIC_NUMBER, MemoryAccess, Op, Scope, StorageClass,
};

pub(crate) const HEADER_WORDS: usize = 5;
/// The specification's universal limit on ids.
const MAX_BOUND: u32 = 4_194_303;
const POINTER_SIZE: usize = 8;

// Operands as words, so that patterns can match them.
const ADDRESSING_PHYSICAL_64: u32 = AddressingModel::Physical64 as u32;
const MODEL_KERNEL: u32 = ExecutionModel::Kernel as u32;
const MODE_LOCAL_SIZE: u32 = ExecutionMode::LocalSize as u32;
const MODE_SUBGROUP_SIZE: u32 = ExecutionMode::SubgroupSize as u32;
const STORAGE_WORKGROUP: u32 = StorageClass::Workgroup as u32;
const STORAGE_FUNCTION: u32 = StorageClass::Function as u32;
const STORAGE_GLOBAL: u32 = StorageClass::CrossWorkgroup as u32;
const DECORATION_CONSTANT: u32 = Decoration::Constant as u32;
const DECORATION_SPEC_ID: u32 = Decoration::SpecId as u32;
const DECORATION_C_PACKED: u32 = Decoration::CPacked as u32;
const DECORATION_LINKAGE: u32 = Decoration::LinkageAttributes as u32;
const DECORATION_BUILT_IN: u32 = Decoration::BuiltIn as u32;
const SCOPE_SUBGROUP: u32 = Scope::Subgroup as u32;
const LINKAGE_IMPORT: u32 = LinkageType::Import as u32;
const OPENCL_PRINTF: u32 = ::spirv::OpenclStd100Op::printf as u32;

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
    /// The id of its function.
    pub function: u32,
    pub parameters: Vec<Parameter>,
    pub required_group_size: Option<[u32; 3]>,
    pub required_sub_group_size: Option<u32>,
    pub effects: Effects,
}

/// What a kernel does, itself or in the functions that it calls.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Effects {
    pub prints: bool,
    /// It has atomic or volatile accesses or a fence, through which the host may watch it while it runs.
    pub synchronizes: bool,
    /// It can tell the size of its sub-groups, or calls a function of another module, which may.
    pub uses_sub_groups: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Interface {
    pub capabilities: Vec<Capability>,
    pub kernels: Vec<Kernel>,
    /// The size in bytes of each specialization constant, by its id.
    pub constants: BTreeMap<u32, usize>,
    /// Whether it has a global variable that kernels may write.
    pub has_variables: bool,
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
    read_only: HashSet<u32>,
    types: HashMap<u32, Type>,
    integers: HashMap<u32, u32>,
    /// The types of each function's parameters.
    functions: HashMap<u32, Vec<u32>>,
    open_function: Option<u32>,
    /// The functions that call each function.
    callers: HashMap<u32, Vec<u32>>,
    /// The functions that have each of the [`Effects`].
    printing: HashSet<u32>,
    synchronizing: HashSet<u32>,
    using_sub_groups: HashSet<u32>,
    /// The built-in variables that describe sub-groups.
    sub_group_variables: HashSet<u32>,
}

pub fn parse(bytes: &[u8]) -> Result<Interface, Error> {
    let mut reader = Reader::default();
    for instruction in instructions(&words(bytes)?) {
        let instruction = instruction?;
        if let Some(opcode) = instruction.opcode() {
            reader.note_effects(opcode, instruction.operands());
            reader.read(opcode, instruction.operands()).ok_or(Error::Malformed(instruction.at))?;
        }
    }
    reader.finish()
}

/// The words of a module whose header is sound.
pub(crate) fn words(bytes: &[u8]) -> Result<Vec<u32>, Error> {
    let (words, odd_bytes) = bytes.as_chunks();
    let words: Vec<u32> = words.iter().map(|&word| u32::from_le_bytes(word)).collect();
    match words[..] {
        [MAGIC_NUMBER, _, _, 1..=MAX_BOUND, 0, ..] if odd_bytes.is_empty() => Ok(words),
        [MAGIC_NUMBER, ..] if words.len() < HEADER_WORDS || !odd_bytes.is_empty() => Err(Error::Truncated),
        _ => Err(Error::NotSpirv),
    }
}

pub(crate) struct Instruction<'a> {
    /// The index of its first word.
    pub at: usize,
    /// Never empty.
    pub words: &'a [u32],
}

impl Instruction<'_> {
    /// `None` if it is newer than this reader.
    pub fn opcode(&self) -> Option<Op> {
        Op::from_u32(self.words[0] & 0xffff)
    }

    pub fn operands(&self) -> &[u32] {
        &self.words[1..]
    }
}

/// The instructions after the header, up to the first error.
pub(crate) fn instructions(module: &[u32]) -> impl Iterator<Item = Result<Instruction<'_>, Error>> {
    let mut next = Some(HEADER_WORDS);
    std::iter::from_fn(move || {
        let at = next.take()?;
        let end = at + (module.get(at)? >> 16) as usize;
        Some(match module.get(at..end) {
            None => Err(Error::Truncated),
            Some([]) => Err(Error::Malformed(at)),
            Some(words) => {
                next = Some(end);
                Ok(Instruction { at, words })
            }
        })
    })
}

/// Whether the compiler, not another module, provides a symbol.
pub(crate) fn is_built_in(name: &str) -> bool {
    ["__spirv_", "__devicelib_", "__builtin_", "llvm."].iter().any(|prefix| name.contains(prefix))
}

fn describes_sub_groups(built_in: u32) -> bool {
    let ids_and_sizes = BuiltIn::SubgroupSize as u32..=BuiltIn::SubgroupLocalInvocationId as u32;
    let masks = BuiltIn::SubgroupEqMask as u32..=BuiltIn::SubgroupLtMask as u32;
    ids_and_sizes.contains(&built_in) || masks.contains(&built_in)
}

/// Splits a literal string from the operands after it.
pub(crate) fn string(words: &[u32]) -> Option<(String, &[u32])> {
    let bytes: Vec<u8> =
        words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect();
    let rest = words.get(bytes.len() / 4 + 1..)?;
    Some((String::from_utf8_lossy(&bytes).into_owned(), rest))
}

impl Reader {
    /// Takes in one instruction. `None` means that it is malformed.
    fn read(&mut self, opcode: Op, operands: &[u32]) -> Option<()> {
        match (opcode, operands) {
            (Op::Capability, &[number]) => self.interface.capabilities.extend(Capability::from_u32(number)),
            (Op::MemoryModel, &[addressing, _]) => {
                self.has_memory_model = addressing == ADDRESSING_PHYSICAL_64
            }
            (Op::EntryPoint, &[MODEL_KERNEL, function, ref rest @ ..]) => {
                self.entry_points.push((function, string(rest)?.0));
            }
            (Op::EntryPoint, _) => return None,
            (Op::ExecutionMode, &[function, MODE_LOCAL_SIZE, x, y, z]) => {
                self.group_sizes.insert(function, [x, y, z]);
            }
            (Op::ExecutionMode, &[function, MODE_SUBGROUP_SIZE, size]) => {
                self.sub_group_sizes.insert(function, size);
            }
            (Op::Name, &[id, ref rest @ ..]) => _ = self.names.insert(id, string(rest)?.0),
            (Op::Decorate, &[id, DECORATION_SPEC_ID, spec_id]) => _ = self.spec_ids.insert(id, spec_id),
            (Op::Decorate, &[id, DECORATION_CONSTANT]) => _ = self.read_only.insert(id),
            (Op::Variable, &[_, id, STORAGE_GLOBAL, ..]) => {
                self.interface.has_variables |= !self.read_only.contains(&id)
            }
            (Op::Decorate, &[id, DECORATION_C_PACKED]) => _ = self.packed.insert(id),
            (Op::Decorate, &[id, DECORATION_BUILT_IN, built_in]) if describes_sub_groups(built_in) => {
                self.sub_group_variables.insert(id);
            }
            (Op::Decorate, &[id, DECORATION_LINKAGE, ref rest @ ..]) => {
                let (name, linkage) = string(rest)?;
                let is_import = *linkage.first()? == LINKAGE_IMPORT;
                if is_import
                    && (!is_built_in(&name) || name.contains("Subgroup") || name.contains("__spirv_Group"))
                {
                    self.using_sub_groups.insert(id);
                }
                let Interface { imports, exports, .. } = &mut self.interface;
                if is_import { imports } else { exports }.push(name.clone());
                self.names.insert(id, name);
            }
            (Op::GroupDecorate, &[group, ref targets @ ..]) if self.packed.contains(&group) => {
                self.packed.extend(targets);
            }
            (Op::Constant, &[_, id, low] | &[_, id, low, 0]) => _ = self.integers.insert(id, low),
            (Op::SpecConstantTrue | Op::SpecConstantFalse | Op::SpecConstant, &[kind, id, ..]) => {
                if let Some(&spec_id) = self.spec_ids.get(&id) {
                    self.interface.constants.insert(spec_id, self.layout(kind)?.0);
                }
            }
            (Op::Function, &[_, id, _, _]) if self.open_function.is_none() => {
                self.open_function = Some(id);
                self.functions.insert(id, Vec::new());
                self.interface.functions.extend(self.names.get(&id).cloned());
            }
            (Op::FunctionParameter, &[kind, _]) => self.functions.get_mut(&self.open_function?)?.push(kind),
            (Op::FunctionEnd, []) => _ = self.open_function.take()?,
            (Op::Function | Op::FunctionParameter | Op::FunctionEnd, _) => return None,
            (_, &[id, ref rest @ ..]) => {
                if let Some(kind) = self.define(opcode, id, rest) {
                    self.types.insert(id, kind);
                }
            }
            _ => {}
        }
        Some(())
    }

    fn note_effects(&mut self, opcode: Op, operands: &[u32]) {
        let Some(function) = self.open_function else { return };
        if self.involves_sub_groups(opcode, operands) {
            self.using_sub_groups.insert(function);
        }
        let atomics = Op::AtomicLoad as u32..=Op::AtomicXor as u32;
        let synchronizes = match (opcode, operands) {
            (Op::FunctionCall, &[_, _, callee, ..]) => {
                return self.callers.entry(callee).or_default().push(function);
            }
            (Op::ExtInst, &[_, _, _, OPENCL_PRINTF, ..]) => {
                self.printing.insert(function);
                false
            }
            (Op::Load, &[_, _, _, access, ..]) | (Op::Store, &[_, _, access, ..]) => {
                access & MemoryAccess::VOLATILE.bits() != 0
            }
            (Op::MemoryBarrier | Op::AtomicFlagTestAndSet | Op::AtomicFlagClear, _) => true,
            (Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT, _) => true,
            _ => atomics.contains(&(opcode as u32)),
        };
        if synchronizes {
            self.synchronizing.insert(function);
        }
    }

    fn involves_sub_groups(&self, opcode: Op, operands: &[u32]) -> bool {
        let is_in = |ranges: &[(Op, Op)]| {
            ranges.iter().any(|&(first, last)| (first as u32..=last as u32).contains(&(opcode as u32)))
        };
        let of_sub_groups = [
            (Op::SubgroupBallotKHR, Op::SubgroupReadInvocationKHR),
            (Op::SubgroupShuffleINTEL, Op::SubgroupImageMediaBlockWriteINTEL),
        ];
        let of_any_scope = [
            (Op::GroupAll, Op::GroupSMax),
            (Op::GroupNonUniformElect, Op::GroupNonUniformQuadSwap),
            (Op::GroupIMulKHR, Op::GroupLogicalXorKHR),
        ];
        let is_sub_group = |scope| self.integers.get(scope) == Some(&SCOPE_SUBGROUP);
        match operands {
            _ if is_in(&of_sub_groups) => true,
            [scope, ..] if opcode == Op::ControlBarrier => is_sub_group(scope),
            [_, _, scope, ..] if is_in(&of_any_scope) => is_sub_group(scope),
            // A load, a cast or an access chain names its variable after its type and its result.
            [_, _, variable, ..] => self.sub_group_variables.contains(variable),
            _ => false,
        }
    }

    /// Gives each function the effects of those that it calls.
    fn spread_effects(&mut self) {
        for functions in [&mut self.printing, &mut self.synchronizing, &mut self.using_sub_groups] {
            let mut unvisited: Vec<_> = functions.iter().copied().collect();
            while let Some(callee) = unvisited.pop() {
                let callers = self.callers.get(&callee).into_iter().flatten();
                unvisited.extend(callers.filter(|&&caller| functions.insert(caller)));
            }
        }
    }

    /// The type that an instruction defines, if it defines one whose size is known.
    fn define(&self, opcode: Op, id: u32, operands: &[u32]) -> Option<Type> {
        let aligned_to_size = |size| Type::Data { size, alignment: size };
        Some(match (opcode, operands) {
            (Op::TypeBool, []) => aligned_to_size(1),
            (Op::TypeInt | Op::TypeFloat, &[bits, ..]) => aligned_to_size(bits.div_ceil(8) as usize),
            (Op::TypeVector, &[element, count]) => {
                let count = if count == 3 { 4 } else { count as usize };
                aligned_to_size(self.layout(element)?.0.checked_mul(count)?)
            }
            (Op::TypeArray, &[element, length]) => {
                let (size, alignment) = self.layout(element)?;
                Type::Data { size: size.checked_mul(*self.integers.get(&length)? as usize)?, alignment }
            }
            (Op::TypeStruct, members) => self.structure(members, self.packed.contains(&id))?,
            (Op::TypePointer, &[storage, pointee]) => Type::Pointer { storage, pointee },
            (Op::TypeForwardPointer | Op::TypeUntypedPointerKHR, &[storage]) => {
                Type::Pointer { storage, pointee: 0 }
            }
            (Op::TypeImage, _) => Type::Image,
            (Op::TypeSampler, _) => Type::Sampler,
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
            function,
            parameters: self
                .functions
                .get(&function)?
                .iter()
                .map(|&id| self.parameter(id))
                .collect::<Option<_>>()?,
            required_group_size: self.group_sizes.get(&function).copied(),
            required_sub_group_size: self.sub_group_sizes.get(&function).copied(),
            effects: Effects {
                prints: self.printing.contains(&function),
                synchronizes: self.synchronizing.contains(&function),
                uses_sub_groups: self.using_sub_groups.contains(&function),
            },
        })
    }

    fn finish(mut self) -> Result<Interface, Error> {
        if self.open_function.is_some() {
            return Err(Error::Truncated);
        }
        if !self.has_memory_model {
            return Err(Error::WrongModel);
        }
        self.spread_effects();
        let kernel =
            |(id, name): &(u32, String)| self.kernel(*id, name).ok_or_else(|| Error::BadKernel(name.clone()));
        let kernels = self.entry_points.iter().map(kernel).collect::<Result<_, _>>()?;
        Ok(Interface { kernels, ..self.interface })
    }
}
