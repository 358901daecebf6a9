//! How much a pool caches, and the syntax of `UR_L0_USM_ALLOCATOR`.

use level_zero::MemoryKind;

use super::parse::Parsed;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The limits for one kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KindLimits {
    /// Larger allocations go straight to the driver and back.
    pub max_pooled: usize,
    /// How many unused chunks each size of block keeps.
    pub capacity: usize,
    /// Smaller blocks share a chunk of this size.
    pub min_chunk: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub enabled: bool,
    /// How many bytes of unused chunks a pool keeps in all.
    pub max_cached: usize,
    /// Indexed by [`MemoryKind`].
    pub kinds: [KindLimits; 3],
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            enabled: true,
            // A small part of any GPU, and enough for the temporaries of a few busy queues.
            max_cached: 64 * MIB,
            // The largest sizes are those that users know from Intel's adapter, and 64 KiB is a GPU page.
            // The driver migrates a shared allocation as a whole, so those never share a chunk, and it
            // walks all of them at each launch, so few are kept.
            kinds: [
                KindLimits { max_pooled: 2 * MIB, capacity: 64, min_chunk: 64 * KIB },
                KindLimits { max_pooled: 4 * MIB, capacity: 64, min_chunk: 64 * KIB },
                KindLimits { max_pooled: 2 * MIB, capacity: 4, min_chunk: 0 },
            ],
        }
    }
}

impl Limits {
    #[inline]
    pub fn of(&self, kind: MemoryKind) -> &KindLimits {
        &self.kinds[kind as usize]
    }

    /// Reads `[KIND:]MAX_POOLED[,CAPACITY[,MIN_CHUNK]]`.
    fn read_kind(&mut self, text: &str) -> Option<()> {
        let (name, values) = text.split_once(':').unwrap_or(("", text));
        let kinds = match name.trim() {
            "" => 0..3,
            "host" => 0..1,
            "device" => 1..2,
            "shared" => 2..3,
            // These have no pool of their own here.
            "read_only_shared" => 0..0,
            _ => return None,
        };
        for kind in &mut self.kinds[kinds] {
            let mut values = values.split(',');
            for limit in [&mut kind.max_pooled, &mut kind.capacity, &mut kind.min_chunk] {
                read_size(values.next(), limit)?;
            }
            values.next().is_none().then_some(())?;
        }
        Some(())
    }
}

/// Reads a number with an optional `k`, `m` or `g`. A missing or empty one leaves `size` as it is.
fn read_size(text: Option<&str>, size: &mut usize) -> Option<()> {
    let text = text.unwrap_or("").trim();
    let scaled = |(suffix, unit)| Some((text.strip_suffix(suffix)?.trim(), unit));
    let (digits, unit) =
        [('k', KIB), ('m', MIB), ('g', KIB * MIB)].into_iter().find_map(scaled).unwrap_or((text, 1));
    if !text.is_empty() {
        *size = digits.parse::<usize>().ok()?.checked_mul(unit)?;
    }
    Some(())
}

/// Reads `[ENABLED][;MAX_CACHED][;LIMITS]...`.
pub fn limits(text: &str) -> Parsed<Limits> {
    let (text, mut limits, mut enabled) = (text.to_ascii_lowercase(), Limits::default(), 1);
    let mut parts = text.split(';');
    read_size(parts.next(), &mut enabled)
        .and_then(|()| read_size(parts.next(), &mut limits.max_cached))
        .and_then(|()| parts.try_for_each(|part| limits.read_kind(part)))
        .ok_or("limits such as 1;32M;host:1M,4,64K;shared:0")?;
    Ok(Limits { enabled: enabled != 0, ..limits })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_parts_override_earlier_ones_and_gaps_keep_defaults() {
        let read = limits(" 1; 32M;1m,2 ;Device:,8,128K;").unwrap();
        assert_eq!((read.enabled, read.max_cached), (true, 32 * MIB));
        let expected = [(MIB, 2, 64 * KIB), (MIB, 8, 128 * KIB), (MIB, 2, 0)];
        assert_eq!(read.kinds.map(|kind| (kind.max_pooled, kind.capacity, kind.min_chunk)), expected);
        assert_eq!(limits("0"), Ok(Limits { enabled: false, ..Limits::default() }));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["yes please", "1;M", "1;;gpu:1M", "1;;1,2,3,4", "1;99999999999999g", "1;-1"] {
            assert!(limits(text).is_err(), "{text}");
        }
    }
}
