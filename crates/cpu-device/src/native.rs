//! The CPU device's native binary: everything that a module was built from.
//!
//! It holds no machine code, so it suits any CPU and any OpenCL runtime, and needs none to be made.
//! In order, with little-endian numbers and a `u64` length before each list or run of bytes: the magic,
//! a `u32` version, the units (SPIR-V, build flags, constants as `u32` id and bytes), a `u64` checksum.

const MAGIC: &[u8; 8] = b"ZEALCPU\0";
const VERSION: u32 = 1;

/// One SPIR-V module, and how to compile it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unit {
    pub spirv: Vec<u8>,
    pub flags: String,
    /// Specialization constants, by id.
    pub constants: Vec<(u32, Vec<u8>)>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the binary was not made by the CPU device")]
    Foreign,
    #[error("the binary has format version {0}, and this CPU device reads version {VERSION}")]
    Version(u32),
    #[error("the binary is damaged")]
    Damaged,
}

pub fn encode(units: &[Unit]) -> Vec<u8> {
    let length = |out: &mut Vec<u8>, length: usize| out.extend((length as u64).to_le_bytes());
    let bytes = |out: &mut Vec<u8>, bytes: &[u8]| {
        length(out, bytes.len());
        out.extend(bytes);
    };
    let mut out = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
    length(&mut out, units.len());
    for unit in units {
        bytes(&mut out, &unit.spirv);
        bytes(&mut out, unit.flags.as_bytes());
        length(&mut out, unit.constants.len());
        for (id, value) in &unit.constants {
            out.extend(id.to_le_bytes());
            bytes(&mut out, value);
        }
    }
    out.extend(checksum(&out).to_le_bytes());
    out
}

/// Takes any bytes.
pub fn decode(binary: &[u8]) -> Result<Vec<Unit>, Error> {
    let mut input = Input(binary.strip_prefix(MAGIC).ok_or(Error::Foreign)?);
    match input.u32().ok_or(Error::Damaged)? {
        VERSION => {}
        other => return Err(Error::Version(other)),
    }
    let units = input.list(Input::unit).filter(|units| !units.is_empty()).ok_or(Error::Damaged)?;
    let body = &binary[..binary.len() - input.0.len()];
    if input.0 == checksum(body).to_le_bytes() { Ok(units) } else { Err(Error::Damaged) }
}

/// FNV-1a, which any single changed byte changes.
pub fn checksum(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

struct Input<'a>(&'a [u8]);

impl Input<'_> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn length(&mut self) -> Option<usize> {
        self.array().map(u64::from_le_bytes)?.try_into().ok()
    }

    fn bytes(&mut self) -> Option<Vec<u8>> {
        let length = self.length()?;
        self.0.split_off(..length).map(<[u8]>::to_vec)
    }

    /// Every item takes some input, so a false length ends at the first that is missing.
    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.length()?).map(|_| item(self)).collect()
    }

    fn unit(&mut self) -> Option<Unit> {
        Some(Unit {
            spirv: self.bytes()?,
            flags: String::from_utf8(self.bytes()?).ok()?,
            constants: self.list(|input| Some((input.u32()?, input.bytes()?)))?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn units() -> Vec<Unit> {
        let first = Unit { spirv: vec![1, 2, 3, 4], flags: "-g".into(), constants: vec![(7, vec![42, 0])] };
        vec![first, Unit::default()]
    }

    #[test]
    fn a_binary_gives_its_units_back() {
        assert_eq!(decode(&encode(&units())), Ok(units()));
    }

    #[test]
    fn every_cut_and_every_changed_byte_is_refused() {
        let binary = encode(&units());
        for at in 0..binary.len() {
            assert!(decode(&binary[..at]).is_err(), "cut at {at}");
            let mut changed = binary.clone();
            changed[at] ^= 0xff;
            assert!(decode(&changed).is_err(), "changed at {at}");
        }
    }

    #[test]
    fn another_version_is_named() {
        let mut binary = encode(&units());
        binary[MAGIC.len()] = 2;
        assert_eq!(decode(&binary), Err(Error::Version(2)));
    }
}
