//! Scales queue workers on AWS. The two binaries are the product; this library only serves them.

// The command line is the only reader of some settings.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod aws;
#[cfg(feature = "cli")]
mod cli;
mod clock;
mod config;
mod control;
mod failure;
mod fleet;
mod function;
mod loader;
mod metric;
mod net;
mod observation;
mod publish;
mod reason;
mod report;
mod services;
#[cfg(feature = "cli")]
mod simulate;
mod source;
mod tick;

#[cfg(feature = "cli")]
pub use cli::command_line;
pub use function::serve;
