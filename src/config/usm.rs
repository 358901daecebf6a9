//! How much a pool caches, and the syntax of `UR_L0_USM_ALLOCATOR`.

use level_zero::MemoryKind;
use setting::Parsed;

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
                read_field(values.next(), limit, size)?;
            }
            values.next().is_none().then_some(())?;
        }
        Some(())
    }
}

/// Reads one field into `value`. A missing or empty one leaves it as it is.
fn read_field<T>(text: Option<&str>, value: &mut T, parse: fn(&str) -> Parsed<T>) -> Option<()> {
    if let Some(text) = text.filter(|text| !text.trim().is_empty()) {
        *value = parse(text).ok()?;
    }
    Some(())
}

fn size(text: &str) -> Parsed<usize> {
    setting::size(text).map(|bytes| bytes as usize)
}

/// Reads `[ENABLED][;MAX_CACHED][;LIMITS]...`.
pub fn limits(text: &str) -> Parsed<Limits> {
    let (text, mut limits) = (text.to_ascii_lowercase(), Limits::default());
    let mut parts = text.split(';');
    read_field(parts.next(), &mut limits.enabled, setting::flag)
        .and_then(|()| read_field(parts.next(), &mut limits.max_cached, size))
        .and_then(|()| parts.try_for_each(|part| limits.read_kind(part)))
        .ok_or("limits such as 1;32M;host:1M,4,64K;shared:0")?;
    Ok(limits)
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
    fn sizes_and_switches_are_read_as_people_type_them() {
        assert_eq!(limits("On; 256MB; device:1.5G,,1MiB"), limits("1;256m;device:1536m,,1m"));
        assert_eq!(limits("on;1GiB").map(|limits| limits.max_cached), Ok(1024 * MIB));
        assert_eq!(limits(" OFF "), limits("0"));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["yes please", "1;M", "1;;gpu:1M", "1;;1,2,3,4", "1;99999999999999g", "1;-1"] {
            assert!(limits(text).is_err(), "{text}");
        }
    }
}
