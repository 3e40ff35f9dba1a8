//! Scales queue workers on AWS. The two binaries are the product; this library only serves them.

// The command line is the only reader of some settings.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(feature = "cli")]
mod chart;
#[cfg(feature = "cli")]
mod cli;
mod config;
mod control;
#[cfg(feature = "cli")]
mod deploy;
mod fleet;
mod io;
mod metric;
mod model;
#[cfg(feature = "cli")]
mod review;
#[cfg(feature = "cli")]
mod simulate;
mod source;
mod tick;

#[cfg(feature = "cli")]
pub use cli::command_line;
pub use tick::function::serve;
