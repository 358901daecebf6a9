//! Commands as plain data, to be compared with those of a recording.
//!
//! A command's *shape* is what a recorded list cannot change: its kernel and that kernel's settings, the size of its
//! groups, and the sizes of its arguments. Values, pointers, group counts and offsets are *data*. Two runs of commands with
//! equal shapes differ only in what can be patched.

use level_zero::{
    ArgumentLog, ArgumentSize, ArgumentsRef, Geometry, KernelSettings, LogPosition, LoggedArguments,
    Operation,
};

bitflags::bitflags! {
    /// How a command differs from the recorded one of the same shape.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct Change: u8 {
        const ARGUMENTS = 1;
        /// Some of the arguments that differ may be pointers.
        const POINTERS = 2;
        /// The group count or the offset.
        const RANGE = 4;
        /// Something that no list can be patched for.
        const SHAPE = 8;
    }
}

/// What a command runs: a kernel, or one of the operations that can be held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Code(u64);

/// An odd number with no pattern in its bits. Multiplying by it spreads each bit over all the higher ones.
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

#[inline]
pub(super) fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(26) ^ word).wrapping_mul(SPREAD)
}

impl Code {
    pub const COPY: Self = Self(1);
    pub const FILL: Self = Self(2);
    pub const BARRIER: Self = Self(3);
    /// A barrier that gives the device nothing to do.
    pub const MARKER: Self = Self(4);

    #[inline]
    pub fn of_kernel(id: u64) -> Self {
        Self(Self::MARKER.0 + 1 + id)
    }

    fn is_kernel(self) -> bool {
        self.0 > Self::MARKER.0
    }

    #[inline]
    pub fn hash(self) -> u64 {
        mix(0, self.0)
    }
}

/// It has no padding, so the compiler compares two as memory.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(super) struct Key {
    /// Equal for commands of one shape.
    hash: u64,
    pub code: Code,
    pub geometry: Geometry,
    /// As they were at the time of the call.
    settings: KernelSettings,
    /// Where its arguments end in the log.
    end: LogPosition,
}

/// The keys of consecutive commands.
#[derive(Default)]
pub(super) struct Keys {
    keys: Vec<Key>,
    log: ArgumentLog,
}

impl Keys {
    #[inline(always)]
    pub fn push_launch(
        &mut self,
        code: Code,
        settings: KernelSettings,
        geometry: &Geometry,
        arguments: ArgumentsRef<'_>,
    ) {
        let local_memory = self.log.push(arguments);
        let [x, y, z] = geometry.group_size.map(u64::from);
        let hash = mix(code.hash(), local_memory ^ (x << 40 | y << 20 | z));
        self.keys.push(Key { hash, code, geometry: *geometry, settings, end: self.log.end() });
    }

    /// A list cannot patch a copy or a fill, so all of it counts as its shape.
    #[inline(never)]
    pub fn push_operation(&mut self, code: Code, operation: &Operation) {
        let start = self.log.end();
        let mut push = |word: usize| self.log.push_value(&word.to_ne_bytes());
        match operation {
            Operation::Copy { to, from, size } => {
                [to.pointer().addr(), from.pointer().addr(), *size].into_iter().for_each(push)
            }
            Operation::Fill { to, pattern, size } => {
                [to.pointer().addr(), *size].into_iter().for_each(&mut push);
                self.log.push_value(pattern);
            }
            _ => {}
        }
        let end = self.log.end();
        let hash =
            self.log.between(start, end).words().iter().fold(code.hash(), |hash, &word| mix(hash, word));
        self.keys.push(Key {
            hash,
            code,
            geometry: Geometry::ONE_ITEM,
            settings: KernelSettings::default(),
            end,
        });
    }

    /// The size of all arguments.
    pub fn bytes(&self) -> usize {
        self.log.end().bytes()
    }

    pub fn all(&self) -> Run<'_> {
        self.first(self.keys.len())
    }

    pub fn first(&self, count: usize) -> Run<'_> {
        Run { keys: &self.keys[..count], log: &self.log }
    }

    /// Becomes a copy of `run`, in the memory that it has.
    pub fn assign(&mut self, run: Run<'_>) {
        self.keys.clear();
        self.keys.extend_from_slice(run.keys);
        self.log.assign(run.all_arguments());
    }

    pub fn clear(&mut self) {
        self.keys.clear();
        self.log.clear();
    }
}

/// The first keys of some [`Keys`].
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub keys: &'a [Key],
    log: &'a ArgumentLog,
}

impl<'a> Run<'a> {
    #[inline]
    pub fn arguments(self, index: usize) -> LoggedArguments<'a> {
        let start = index.checked_sub(1).map_or(LogPosition::default(), |previous| self.keys[previous].end);
        self.log.between(start, self.keys[index].end)
    }

    pub fn all_arguments(self) -> LoggedArguments<'a> {
        self.log
            .between(LogPosition::default(), self.keys.last().map_or(LogPosition::default(), |key| key.end))
    }

    pub fn shape_hash(self) -> u64 {
        self.keys.iter().fold(0, |hash, key| mix(hash, key.hash))
    }

    /// Equal for runs that have the same data too.
    pub fn data_hash(self) -> u64 {
        let range =
            |Key { geometry, .. }: &Key| u64::from(geometry.groups[0]) << 32 | u64::from(geometry.offset[0]);
        let words = self.all_arguments().words().iter().copied();
        self.keys.iter().map(range).chain(words).fold(self.shape_hash(), mix)
    }

    /// Calls `found` with the index of each command that differs from that of `recorded`, until it returns false. Says
    /// whether it got to the end.
    #[inline]
    pub fn find_changes(self, recorded: Run<'_>, mut found: impl FnMut(usize, Change) -> bool) -> bool {
        let (arguments, old_arguments) = (self.all_arguments(), recorded.all_arguments());
        if self.keys.len() != recorded.keys.len() || !arguments.has_sizes_of(old_arguments) {
            return found(0, Change::SHAPE);
        }
        let any_argument_differs = arguments.words() != old_arguments.words();
        if !any_argument_differs && self.keys == recorded.keys {
            return true;
        }
        for (index, (new, old)) in self.keys.iter().zip(recorded.keys).enumerate() {
            let mut change = if new == old { Change::empty() } else { new.change_from(old) };
            if any_argument_differs && !change.contains(Change::SHAPE) {
                change |= new.change_of_arguments(self.arguments(index), recorded.arguments(index));
            }
            if !change.is_empty() && !found(index, change) {
                return false;
            }
        }
        true
    }
}

impl Key {
    fn change_from(&self, old: &Self) -> Change {
        let with_old_range = Geometry { group_size: self.geometry.group_size, ..old.geometry };
        if (Self { geometry: with_old_range, ..*self }) == *old { Change::RANGE } else { Change::SHAPE }
    }

    #[inline]
    fn change_of_arguments(&self, new: LoggedArguments<'_>, old: LoggedArguments<'_>) -> Change {
        if new.words() == old.words() {
            return Change::empty();
        }
        new.changed_from(old).fold(Change::ARGUMENTS, |change, (_, argument)| match () {
            // The driver lays local memory out when it records.
            () if !self.code.is_kernel() || argument.size == ArgumentSize::LOCAL => Change::SHAPE,
            () if argument.address().is_some() => change | Change::POINTERS,
            () => change,
        })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use level_zero::Arguments;

    use super::*;

    /// A launch of a kernel whose arguments are a pointer, a number and local memory.
    #[derive(Clone, Copy, Debug)]
    pub struct Sample {
        pub kernel: u64,
        pub settings: KernelSettings,
        pub geometry: Geometry,
        pub pointer: usize,
        pub number: u32,
        pub local: usize,
    }

    impl Sample {
        pub fn of(kernel: u64) -> Self {
            let settings = KernelSettings::default();
            Self { kernel, settings, geometry: Geometry::ONE_ITEM, pointer: 1 << 32, number: 0, local: 64 }
        }
    }

    pub fn keys_of(launches: impl IntoIterator<Item = Sample>) -> Keys {
        let mut keys = Keys::default();
        for launch in launches {
            let mut arguments = Arguments::new(3);
            arguments.set(0, ArgumentSize::POINTER, &launch.pointer.to_ne_bytes());
            arguments.set(1, ArgumentSize::value(4).unwrap(), &launch.number.to_ne_bytes());
            arguments.set(2, ArgumentSize::LOCAL, &launch.local.to_ne_bytes());
            keys.push_launch(
                Code::of_kernel(launch.kernel),
                launch.settings,
                &launch.geometry,
                arguments.borrow(),
            );
        }
        keys
    }

    #[test]
    fn data_is_patched_and_only_a_change_of_shape_changes_the_hash() {
        let (old, one) = (Sample::of(7), Geometry::ONE_ITEM);
        let cases = [
            (old, Change::empty()),
            (Sample { number: 1, ..old }, Change::ARGUMENTS),
            (Sample { pointer: 2 << 32, ..old }, Change::ARGUMENTS | Change::POINTERS),
            (Sample { geometry: Geometry { groups: [1, 1, 2], ..one }, ..old }, Change::RANGE),
            (
                Sample { geometry: Geometry { offset: [0, 3, 0], ..one }, number: 1, ..old },
                Change::RANGE | Change::ARGUMENTS,
            ),
            (Sample { geometry: Geometry { group_size: [1, 2, 1], ..one }, ..old }, Change::SHAPE),
            (Sample { kernel: 8, ..old }, Change::SHAPE),
            (Sample { local: 128, ..old }, Change::SHAPE),
        ];
        let recorded = keys_of([old; 3]);
        for (new, expected) in cases {
            let (keys, mut changes) = (keys_of([old, new, old]), Vec::new());
            assert!(
                keys.all().find_changes(recorded.all(), |index, change| (
                    changes.push((index, change)),
                    true
                )
                    .1)
            );
            assert_eq!(changes, Vec::from_iter((!expected.is_empty()).then_some((1, expected))), "{new:?}");
            assert_eq!(keys.all().shape_hash() == recorded.all().shape_hash(), expected != Change::SHAPE);
        }
    }

    #[test]
    fn other_settings_or_another_length_are_another_shape() {
        let old = Sample::of(7);
        let with_settings = Sample { settings: old.settings.with_indirect_access(), ..old };
        for new in [keys_of([with_settings]), keys_of([old; 2])] {
            assert!(!new.all().find_changes(keys_of([old]).all(), |_, change| change != Change::SHAPE));
        }
    }
}
