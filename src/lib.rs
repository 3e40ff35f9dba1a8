//! Scales queue workers on AWS. The two binaries are the product; this library serves them, and offers the
//! [`metric`] that they publish, with the [`model`] in which it is stated.

// The command line is the only caller of some adapters.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(feature = "cli")]
mod chart;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod deploy;
mod fleet;
#[cfg(feature = "cli")]
mod guard;
mod io;
#[cfg(feature = "cli")]
mod review;
mod source;
mod tick;

use backlog_scaler_core::{config, control, ticker};
#[cfg(feature = "cli")]
use backlog_scaler_core::{hindsight, simulate};
pub use backlog_scaler_core::{metric, model};
#[cfg(feature = "cli")]
pub use cli::command_line;
pub use tick::function::serve;
