//! The CPU device as a Level Zero program sees it, through the real loader.

#[macro_use]
mod rig;

mod commands;
mod compiling;
mod controls;
mod defects;
mod flushes;
mod limits;
mod memory;
mod migration;
mod modules;
mod mutable;
mod order;
mod peers;
mod profiles;
mod referee;
mod replaying;
mod sharing;
mod shuffle;
mod staging;
mod sub_groups;
