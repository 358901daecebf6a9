//! Tests at the level of Unified Runtime: through the real UR loader, into the built adapter.
//!
//! They are one binary, with a module for each subject. docs/testing.md says how to write and run them.

#[macro_use]
mod commands;

mod abi;
mod adapter;
mod beds;
mod context;
mod cooperative;
mod coverage;
mod device;
mod elision;
mod events;
mod graphs;
mod kernel;
mod launches;
mod memory;
mod ordering;
mod parity;
mod program;
mod queues;
mod random_programs;
mod reliability;
mod replay;
mod stats;
mod switches;
mod trace;
mod waits;
