//! The cores and the scheduling policy of zeal's threads.
//!
//! A new thread inherits both from the thread that starts it. If that one is pinned to a core under `SCHED_FIFO` and
//! spins until a host task has run, the new thread never runs. So each of zeal's threads gets the ordinary policy, and
//! the first of these sets that is not empty:
//!
//! 1. The cores of the process, except those to which a real-time thread is pinned. Linux keeps a set of cores only for
//!    each thread, so those of the process are all that any of its threads may use. This respects `taskset` and MPI.
//! 2. The same with the cores of the system's first process, which leaves out isolated cores. The kernel reduces them
//!    to those that the process's control group allows.
//! 3. The cores of the process. Its real-time threads then leave only the share that the kernel keeps for others.

use std::collections::BTreeSet;
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;
use std::{fs, mem};

use libc::{cpu_set_t, pid_t};

type Cores = BTreeSet<usize>;

/// How system calls name the calling thread.
const CALLER: pid_t = 0;
const FIRST_PROCESS: pid_t = 1;

struct Thread {
    cores: Cores,
    is_real_time: bool,
}

/// Whether the calling thread has a real-time policy. If its process has only one core, zeal's threads may then not
/// run until it blocks. It costs a system call.
pub fn caller_is_real_time() -> bool {
    is_real_time(CALLER)
}

/// Places a thread that has not ended. Where the system refuses a change, the thread keeps what it inherited.
pub(crate) fn place(thread: &JoinHandle<()>) {
    let thread = thread.as_pthread_t();
    // SAFETY: the handle keeps the thread's descriptor alive, and the parameters are a local.
    unsafe { libc::pthread_setschedparam(thread, libc::SCHED_OTHER, &mem::zeroed()) };
    let threads = thread_ids().map(|id| Thread { cores: cores_of(id), is_real_time: is_real_time(id) });
    for cores in choices(threads, &cores_of(FIRST_PROCESS)) {
        // SAFETY: as above. All zeros are an empty set, and `cores_of` gives only numbers that fit in one.
        let error = unsafe {
            let mut set = mem::zeroed();
            cores.into_iter().for_each(|core| libc::CPU_SET(core, &mut set));
            libc::pthread_setaffinity_np(thread, size_of::<cpu_set_t>(), &set)
        };
        // The kernel refuses a set in which it allows no core.
        if error == 0 {
            return;
        }
    }
}

/// The sets of cores to try, best first.
fn choices(threads: impl Iterator<Item = Thread>, system: &Cores) -> [Cores; 3] {
    let (mut process, mut taken) = (Cores::new(), Cores::new());
    for Thread { cores, is_real_time } in threads {
        process.extend(&cores);
        if is_real_time && cores.len() == 1 {
            taken.extend(cores);
        }
    }
    [&process - &taken, system - &taken, process]
}

/// The threads of this process. Without `/proc`, they are the caller and the main thread.
fn thread_ids() -> impl Iterator<Item = pid_t> {
    let entries = fs::read_dir("/proc/self/task").into_iter().flatten();
    let listed = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    listed.chain([CALLER, std::process::id().cast_signed()])
}

/// Empty if the thread has ended.
fn cores_of(thread: pid_t) -> Cores {
    // SAFETY: all zeros are an empty set, the call is given its size, and each number that is tested fits in it.
    unsafe {
        let mut set = mem::zeroed();
        libc::sched_getaffinity(thread, size_of::<cpu_set_t>(), &mut set);
        (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &set)).collect()
    }
}

fn is_real_time(thread: pid_t) -> bool {
    // SAFETY: the call takes no pointer.
    let policy = unsafe { libc::sched_getscheduler(thread) };
    matches!(policy & !libc::SCHED_RESET_ON_FORK, libc::SCHED_FIFO | libc::SCHED_RR)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The choices on a system with cores 0 to 3, for threads with these cores, each real-time or not.
    fn choices_for(threads: &[(&[usize], bool)]) -> [Vec<usize>; 3] {
        let threads = threads
            .iter()
            .map(|&(cores, is_real_time)| Thread { cores: cores.iter().copied().collect(), is_real_time });
        choices(threads, &(0..4).collect()).map(Vec::from_iter)
    }

    #[test]
    fn a_thread_gets_the_cores_of_the_whole_process_and_no_others() {
        assert_eq!(choices_for(&[(&[1], false), (&[2], false)])[0], [1, 2]);
        assert_eq!(choices_for(&[(&[3], false)])[0], [3]);
        assert_eq!(choices_for(&[(&[0, 1], true)])[0], [0, 1]);
    }

    #[test]
    fn it_avoids_a_core_to_which_a_real_time_thread_is_pinned() {
        assert_eq!(choices_for(&[(&[1], true), (&[0, 1, 2], false)])[0], [0, 2]);
    }

    #[test]
    fn it_leaves_the_cores_of_the_process_only_if_real_time_threads_have_them_all() {
        assert_eq!(choices_for(&[(&[1], true), (&[1], false)]), [vec![], vec![0, 2, 3], vec![1]]);
    }
}
