//! Checks that zeal and Intel's v2 adapter give the GPU the same kernels, in the same order.
//!
//! Ranges and numbers must be equal. An address in one of a test's allocations must be the same place in the same
//! allocation. Other addresses are matched one to one: once two have stood in the same position, each may only
//! ever stand opposite the other. The hashes of code are matched in that way too, since code can hold addresses.
//!
//! The driver's own kernels are left out, because it copies with a kernel in a recorded list and with the copy
//! engine otherwise.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::dispatch::{self, Dispatch, LOG_VARIABLE, Word};
use crate::{Adapter, artifacts};

/// The logs of two runs of one program on Intel's driver. They are deleted once they are found to agree.
///
/// [`Test::same_dispatches`](crate::Test::same_dispatches) does all this for a test's body. For a program:
///
/// ```no_run
/// # fn command(_: test_support::Adapter) -> std::process::Command { unimplemented!() }
/// let logs = test_support::DispatchLogs::new("llama");
/// for adapter in test_support::DispatchLogs::ADAPTERS {
///     command(adapter).envs([logs.variable(adapter)]).status();
/// }
/// assert!(logs.assert_same().kernels > 200_000);
/// ```
pub struct DispatchLogs {
    zeal: PathBuf,
    intel: PathBuf,
}

/// What two logs that agree hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Agreement {
    pub kernels: usize,
}

impl DispatchLogs {
    pub const ADAPTERS: [Adapter; 2] = [Adapter::Zeal, Adapter::IntelV2];

    /// Two logs, not yet written, whose names begin with `name`.
    pub fn new(name: &str) -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let stem =
            format!("{}-{}-{}", name.replace("::", "-"), std::process::id(), MADE.fetch_add(1, Relaxed));
        let [zeal, intel] = Self::ADAPTERS.map(|adapter| {
            let log = artifacts::scratch("dispatches").join(format!("{stem}.{}", adapter.name()));
            // The mock appends, and a failed test of the same process number may have left one.
            _ = fs::remove_file(&log);
            log
        });
        Self { zeal, intel }
    }

    /// The variable that has the mock write the log of one adapter's run.
    pub fn variable(&self, adapter: Adapter) -> (&'static str, &Path) {
        (LOG_VARIABLE, if adapter == Adapter::Zeal { &self.zeal } else { &self.intel })
    }

    /// Fails with a description of the first difference. Two runs without a kernel fail too.
    pub fn compare(&self) -> Result<Agreement, String> {
        let agreement =
            compare(dispatch::read(&self.zeal), dispatch::read(&self.intel)).map_err(|difference| {
                format!("{difference}\nThe logs: {} {}", self.zeal.display(), self.intel.display())
            })?;
        self.delete();
        Ok(agreement)
    }

    #[track_caller]
    pub fn assert_same(&self) -> Agreement {
        match self.compare() {
            Ok(agreement) => agreement,
            Err(difference) => panic!("{difference}"),
        }
    }

    pub fn delete(&self) {
        [&self.zeal, &self.intel].into_iter().for_each(|log| fs::remove_file(log).expect("the log exists"));
    }
}

fn compare(
    mut zeal: impl Iterator<Item = Dispatch>,
    mut intel: impl Iterator<Item = Dispatch>,
) -> Result<Agreement, String> {
    let (mut matcher, mut kernels) = (Matcher::default(), 0);
    loop {
        match (zeal.next(), intel.next()) {
            (None, None) if kernels == 0 => return Err("neither adapter gave the GPU a kernel".into()),
            (None, None) => return Ok(Agreement { kernels }),
            (Some(extra), None) => return Err(format!("only zeal has kernel {kernels}: {extra}")),
            (None, Some(lost)) => return Err(format!("only Intel's adapter has kernel {kernels}: {lost}")),
            (Some(ours), Some(theirs)) => {
                if let Some(part) = matcher.difference(&ours, &theirs) {
                    return Err(format!(
                        "kernel {kernels} differs in {part}\n zeal: {ours}\nIntel: {theirs}"
                    ));
                }
            }
        }
        kernels += 1;
    }
}

#[derive(Default)]
struct Matcher {
    code: OneToOne,
    addresses: OneToOne,
}

impl Matcher {
    fn difference(&mut self, ours: &Dispatch, theirs: &Dispatch) -> Option<String> {
        if ours.code_length != theirs.code_length || !self.code.pair(ours.code, theirs.code) {
            Some("its code".into())
        } else if (ours.groups, ours.group_shape) != (theirs.groups, theirs.group_shape) {
            Some("its range".into())
        } else if ours.arguments.len() != theirs.arguments.len() {
            Some("the size of its arguments".into())
        } else {
            let mut words = ours.arguments.iter().zip(&theirs.arguments);
            let index = words.position(|(ours, theirs)| !self.is_same(ours, theirs))?;
            Some(format!("word {index} of its arguments"))
        }
    }

    fn is_same(&mut self, ours: &Word, theirs: &Word) -> bool {
        if ours.place.is_some() || theirs.place.is_some() {
            ours.place == theirs.place
        } else if ours.is_address && theirs.is_address {
            self.addresses.pair(ours.value, theirs.value)
        } else {
            ours.value == theirs.value
        }
    }
}

#[derive(Default)]
struct OneToOne {
    forward: HashMap<u64, u64>,
    backward: HashMap<u64, u64>,
}

impl OneToOne {
    /// False if either has been paired with another.
    fn pair(&mut self, left: u64, right: u64) -> bool {
        *self.forward.entry(left).or_insert(right) == right
            && *self.backward.entry(right).or_insert(left) == left
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Compares two logs in which `;` ends a line, and `K` is one kernel with its range.
    fn verdict(zeal: &str, intel: &str) -> Result<usize, String> {
        let [zeal, intel] =
            [zeal, intel].map(|log| log.replace(';', "\n").replace('K', "kernel 80 c0de 4 1 1 3f ff 2"));
        let agreement = compare(dispatch::parse(zeal.as_bytes()), dispatch::parse(intel.as_bytes()));
        agreement.map(|agreement| agreement.kernels).map_err(|text| text.lines().next().unwrap().to_owned())
    }

    fn differs(kernel: usize, part: &str) -> Result<usize, String> {
        Err(format!("kernel {kernel} differs in {part}"))
    }

    #[test]
    fn addresses_may_differ_if_they_match_one_to_one() {
        assert_eq!(verdict("K @a0 7;K @b0 7;K @a0 8", "K @10 7;K @20 7;K @10 8"), Ok(3));
        assert_eq!(verdict("K @a0;K @a0", "K @10;K @20"), differs(1, "word 0 of its arguments"));
        assert_eq!(verdict("K @a0;K @b0", "K @10;K @10"), differs(1, "word 0 of its arguments"));
        assert_eq!(verdict("K 0", "K @10"), differs(0, "word 0 of its arguments"));
    }

    #[test]
    fn numbers_ranges_and_code_must_agree() {
        assert_eq!(verdict("K 1 7;K 1 7", "K 1 7;K 1 8"), differs(1, "word 1 of its arguments"));
        assert_eq!(verdict("K 1", "K 1 0"), differs(0, "the size of its arguments"));
        assert_eq!(verdict("K", "kernel 80 c0de 5 1 1 3f ff 2"), differs(0, "its range"));
        assert_eq!(verdict("K", "kernel 90 c0de 4 1 1 3f ff 2"), differs(0, "its code"));
        assert_eq!(verdict("K;K", "K;kernel 80 f00d 4 1 1 3f ff 2"), differs(1, "its code"));
    }

    #[test]
    fn a_lost_or_extra_kernel_is_found_and_so_is_an_empty_run() {
        assert!(verdict("K", "K;K").unwrap_err().starts_with("only Intel's adapter has kernel 1"));
        assert!(verdict("K;K", "K").unwrap_err().starts_with("only zeal has kernel 1"));
        assert!(verdict("", "").is_err());
    }

    #[test]
    fn the_drivers_own_kernels_are_left_out() {
        assert_eq!(verdict("K;driver 40 1 1 1 1 0 0 0 @a0;K", "K;K"), Ok(2));
    }

    #[test]
    fn a_known_allocation_is_matched_by_its_number_even_where_an_address_comes_back() {
        let fresh = "allocated a0 10;K @a4;freed a0;allocated b0 10;K @b4";
        assert_eq!(verdict(fresh, "allocated 10 10;K @14;freed 10;allocated 10 10;K @14"), Ok(2));
        let stale = "allocated a0 10;K @a4;freed a0;allocated b0 10;K @a4";
        assert_eq!(verdict(stale, fresh), differs(1, "word 0 of its arguments"));
        assert_eq!(
            verdict("allocated a0 10;K @a8", "allocated 10 10;K @14"),
            differs(0, "word 0 of its arguments")
        );
    }
}
