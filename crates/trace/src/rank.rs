//! The process's place in a parallel job, as its launcher describes it, and file names that hold it.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Stands for the rank in a file's name.
const PLACEHOLDER: &[u8] = b"{rank}";

/// The variables for a rank and for the number of ranks. A launcher comes before those that may have started it:
/// torchrun, Open MPI, MPICH and Intel MPI, PALS, Slurm's `srun`, and any other that uses PMIx.
const LAUNCHERS: [(&str, Option<&str>); 6] = [
    ("RANK", Some("WORLD_SIZE")),
    ("OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    ("PMI_RANK", Some("PMI_SIZE")),
    ("PALS_RANKID", None),
    // A batch script has the first too, but is no rank.
    ("SLURM_PROCID", Some("SLURM_STEP_NUM_TASKS")),
    ("PMIX_RANK", None),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rank {
    pub number: u32,
    /// How many ranks the job has, if the launcher says.
    pub count: Option<u32>,
}

impl Rank {
    /// None outside a parallel job.
    pub fn get() -> Option<Self> {
        static RANK: LazyLock<Option<Rank>> =
            LazyLock::new(|| Rank::read(|name| setting::variable(name)?.to_str()?.parse().ok()));
        *RANK
    }

    fn read(variable: impl Fn(&str) -> Option<u32>) -> Option<Self> {
        LAUNCHERS.into_iter().find_map(|(number, count)| {
            let count = count.map_or(Some(None), |name| variable(name).map(Some))?;
            Some(Self { number: variable(number)?, count })
        })
    }
}

/// `pattern`, with this process's rank for each `{rank}` in its file name. Outside a job that is 0.
pub fn own_file(pattern: &Path) -> PathBuf {
    file_of(pattern, Rank::get().map_or(0, |rank| rank.number))
}

fn file_of(pattern: &Path, rank: u32) -> PathBuf {
    let Some((before, after)) = around_placeholder(pattern) else { return pattern.into() };
    let name = OsString::from_vec([before, rank.to_string().as_bytes(), after].concat());
    file_of(&pattern.with_file_name(name), rank)
}

/// The files that exist and that `pattern` names for some rank, if it has a placeholder.
pub(crate) fn existing_files(pattern: &Path) -> Vec<PathBuf> {
    let Some((before, _)) = around_placeholder(pattern) else { return Vec::new() };
    let is_of_a_rank = |name: &OsString| {
        let rest = name.as_bytes().strip_prefix(before).unwrap_or_default();
        // The pattern itself may go on with digits, so each length is tried.
        let mut ranks =
            (1..=rest.len()).map_while(|length| str::from_utf8(&rest[..length]).ok()?.parse().ok());
        ranks.any(|rank| file_of(pattern, rank).file_name() == Some(name))
    };
    let entries = fs::read_dir(pattern.with_file_name(".")).into_iter().flatten().flatten();
    entries
        .map(|entry| entry.file_name())
        .filter(is_of_a_rank)
        .map(|name| pattern.with_file_name(name))
        .collect()
}

fn around_placeholder(pattern: &Path) -> Option<(&[u8], &[u8])> {
    let name = pattern.file_name()?.as_bytes();
    let start = name.windows(PLACEHOLDER.len()).position(|part| part.eq_ignore_ascii_case(PLACEHOLDER))?;
    Some((&name[..start], &name[start + PLACEHOLDER.len()..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_launcher_counts_and_a_batch_script_is_no_rank() {
        let read = |set: &[(&str, u32)]| {
            Rank::read(|name| Some(set.iter().find(|pair| pair.0 == name)?.1))
                .map(|rank| (rank.number, rank.count))
        };
        let srun = [("SLURM_PROCID", 1), ("SLURM_STEP_NUM_TASKS", 2)];
        assert_eq!(read(&srun), Some((1, Some(2))));
        assert_eq!(read(&[srun[0], srun[1], ("PMI_RANK", 5), ("PMI_SIZE", 8)]), Some((5, Some(8))));
        assert_eq!(read(&[("PALS_RANKID", 3)]), Some((3, None)));
        assert_eq!(read(&[("SLURM_PROCID", 0), ("SLURM_NTASKS", 4), ("RANK", 7)]), None);
    }

    #[test]
    fn only_the_files_name_takes_the_rank() {
        assert_eq!(file_of("{rank}/t{rank}-{RANK}.json".as_ref(), 12), Path::new("{rank}/t12-12.json"));
    }
}
