//! Plans fills. The driver takes only aligned patterns whose size is a power of two. Any other is
//! copied in once, and then the filled part is doubled until it covers the whole.

use level_zero::{Address, Operation};
use smallvec::SmallVec;

use super::Steps;
use super::transfer::{Planner, Rect, split};
use crate::error::{Result, ensure};

/// A short pattern is first repeated on the host up to this size, which saves a dozen doublings.
const SEED_SIZE: usize = 64 << 10;
/// For each fill with a longer pattern, Intel's driver takes an allocation of its own, and gives that back only when
/// it finds the list idle. A queue that never is would grow without bound.
pub const MAX_NATIVE_PATTERN: usize = 64;

#[inline(always)]
pub fn check_pattern(pattern: &[u8], size: usize) -> Result<()> {
    ensure!(
        !pattern.is_empty()
            && (1..=isize::MAX as usize).contains(&size)
            && size.is_multiple_of(pattern.len()),
        INVALID_SIZE,
        "a pattern of patternSize {} cannot fill a size of {}",
        pattern.len(),
        { size }
    );
    Ok(())
}

/// A shorter pattern that gives the same fill: one byte if all are equal, or else a half while both halves are.
fn reduce(mut pattern: &[u8]) -> &[u8] {
    if pattern.iter().all(|&byte| byte == pattern[0]) {
        return &pattern[..1];
    }
    while let (first, second) = pattern.split_at(pattern.len() / 2)
        && first.iter().eq(second)
    {
        pattern = first;
    }
    pattern
}

/// The offset and length of each copy that grows `done` units to `total`.
fn doublings(done: usize, total: usize) -> impl Iterator<Item = (usize, usize)> {
    let offsets = std::iter::successors(Some(done), |done| done.checked_mul(2));
    offsets.take_while(move |&done| done < total).map(move |done| (done, done.min(total - done)))
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

impl Planner<'_> {
    /// The one operation of a [`fill`](Self::fill), if the driver takes the pattern as it is.
    #[inline(always)]
    pub fn single_fill(self, to: Address, pattern: &[u8], size: usize) -> Option<Operation> {
        let pattern = reduce(pattern);
        let length = pattern.len();
        let longest = self.longest_pattern.clamp(1, MAX_NATIVE_PATTERN);
        (length.is_power_of_two() && length <= longest && to.is_aligned(length)).then(|| Operation::Fill {
            to,
            pattern: SmallVec::from_slice(pattern),
            size,
        })
    }

    /// Adds a fill to `steps`. The pattern has been [checked](check_pattern).
    pub fn fill(self, to: Address, pattern: &[u8], size: usize, mut steps: Steps) -> Result<Steps> {
        if let Some(fill) = self.single_fill(to, pattern, size) {
            steps.push(fill);
            return Ok(steps);
        }
        let length = pattern.len();
        let seed = pattern.repeat((size.min(SEED_SIZE) / length).max(1));
        let from = self.stage(&seed, &mut steps)?;
        steps.push(Operation::Copy { to, from, size: seed.len() });
        for (done, size) in doublings(seed.len(), size) {
            steps.push(Operation::Copy { to: to.offset(done), from: to, size });
        }
        Ok(steps)
    }

    /// The pattern runs on from row to row. Its length divides `width * height`, which is not 0.
    pub fn fill_rows(self, to: Rect, pattern: &[u8], width: usize, height: usize) -> Result<Steps> {
        let (pattern, mut steps) = (reduce(pattern), Steps::default());
        if height == 1 || to.pitches[0] == width {
            return self.fill(to.start, pattern, width * height, steps);
        }
        // After this many rows, a row begins with the pattern again.
        let period = pattern.len() / greatest_common_divisor(pattern.len(), width);
        if period == 1 {
            steps = self.fill(to.start, pattern, width, steps)?;
        } else {
            let seed = self.stage(&pattern.repeat(width * period / pattern.len()), &mut steps)?;
            split(to, Rect::rows(seed, width), [width, period, 1], &mut |copy| steps.push(copy));
        }
        for (done, rows) in doublings(period, height) {
            split(to.skip(1, done), to, [width, rows, 1], &mut |copy| steps.push(copy));
        }
        Ok(steps)
    }

    fn stage(self, bytes: &[u8], steps: &mut Steps) -> Result<Address> {
        let block = self.usm.stage(bytes)?;
        let start = block.start();
        steps.keep(block);
        Ok(start)
    }
}
