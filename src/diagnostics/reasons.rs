//! The words for each obstacle to replay, and the remedy where the user has one.

use queue::Obstacles;

/// Obstacles that lie in the command itself. Such a command ends the run of commands before it.
pub const OF_THE_COMMAND: Obstacles = Obstacles::OPERATION
    .union(Obstacles::FOREIGN_EVENT)
    .union(Obstacles::COOPERATIVE)
    .union(Obstacles::NATIVE_KERNEL)
    .union(Obstacles::IMAGE)
    .union(Obstacles::SHARED_MEMORY)
    .union(Obstacles::PAGEABLE_COPY)
    .union(Obstacles::LARGE_COPY);

/// Each is a clause that can follow "where".
const CLAUSES: [(Obstacles, &str); 18] = [
    (Obstacles::OPERATION, "it is no launch, fill or plain copy"),
    (Obstacles::FOREIGN_EVENT, "it uses an event of the host, or of another device or process"),
    (Obstacles::COOPERATIVE, "it is a cooperative launch"),
    (
        Obstacles::NATIVE_KERNEL,
        "it is a native kernel that zeal cannot copy, or whose arguments it does not see",
    ),
    (Obstacles::IMAGE, "it uses an image"),
    (Obstacles::SHARED_MEMORY, "it can reach shared USM, which the driver migrates at submission"),
    (Obstacles::PAGEABLE_COPY, "one side is pageable memory, or is on another device"),
    (Obstacles::LARGE_COPY, "it moves so much host memory that a copy engine is faster"),
    (Obstacles::NATIVE_QUEUE, "the program or a library has the queue's native handle"),
    (Obstacles::TRACED, "a tool is tracing Level Zero"),
    (Obstacles::REAL_TIME, "the thread has a real-time scheduling policy"),
    (Obstacles::OVERLAP, "it can overlap with the work of another queue"),
    (Obstacles::EDGE, "it was the first or the last command between two waits"),
    (Obstacles::SHORT, "too few commands came in a row, between waits or pauses"),
    (Obstacles::LEARNING, "zeal had not yet saved enough time to pay for a list"),
    (Obstacles::NO_GAIN, "lists were tried, and the device finished no sooner"),
    (Obstacles::NO_LIST, "every list was in use"),
    (Obstacles::FAILURE, "the driver or the system refused a call"),
];

/// All of the obstacles, as one clause.
pub fn describe(obstacles: Obstacles) -> String {
    clauses(obstacles).join(", and ")
}

pub fn clauses(obstacles: Obstacles) -> Vec<&'static str> {
    CLAUSES.iter().filter(|(obstacle, _)| obstacles.contains(*obstacle)).map(|(_, clause)| *clause).collect()
}

/// What the user can do. There is nothing unless it removes every one of the obstacles.
///
/// `is_own_small_copy` is whether a copy is one that the program made itself, and would be held if it were of USM.
pub fn remedies(obstacles: Obstacles, is_own_small_copy: bool) -> Vec<&'static str> {
    let remedy = |obstacle| match obstacle {
        Obstacles::SHARED_MEMORY => {
            Some("if the shared USM is yours, replace all of it with malloc_device or malloc_host")
        }
        Obstacles::PAGEABLE_COPY if is_own_small_copy => {
            Some("allocate the host's side of small copies with malloc_host")
        }
        Obstacles::TRACED => Some("run without the tool that traces Level Zero"),
        Obstacles::REAL_TIME => Some("submit from a thread with the ordinary scheduling policy"),
        Obstacles::OVERLAP => Some("if the kernels are short, submit them all to one in-order queue"),
        Obstacles::SHORT | Obstacles::EDGE => Some("submit more commands before each wait"),
        _ => None,
    };
    obstacles.iter().map(remedy).collect::<Option<_>>().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_obstacle_has_words_and_a_remedy_must_remove_them_all() {
        assert_eq!(CLAUSES.iter().map(|(obstacle, _)| *obstacle).collect::<Obstacles>(), Obstacles::all());
        assert_eq!(remedies(Obstacles::SHARED_MEMORY | Obstacles::TRACED, false).len(), 2);
        assert!(remedies(Obstacles::SHARED_MEMORY | Obstacles::COOPERATIVE, true).is_empty());
        assert!(remedies(Obstacles::PAGEABLE_COPY, false).is_empty());
    }
}
