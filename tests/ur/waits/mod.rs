//! Waits that sleep, and the threads on which zeal waits for the program.

mod sleeping;
pub mod threads;
