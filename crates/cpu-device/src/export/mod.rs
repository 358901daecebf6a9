//! What the library exports. Entry points in `api` are safe functions; this module makes C functions of them.

mod control;
mod entry;
mod table;
