//! Tests at the level of Unified Runtime: through the real UR loader, into the built adapter.
//!
//! They are one binary, with a module for each subject. docs/testing.md says how to write and run them.

mod abi;
mod adapter;
mod beds;
mod stats;
mod commands;
mod elision;
mod events;
mod launches;
mod ordering;
mod queues;
mod random_programs;
mod context;
mod device;
mod kernel;
mod parity;
mod program;
mod switches;
mod trace;
mod memory;
