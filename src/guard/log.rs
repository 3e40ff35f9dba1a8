//! The guard's own lines, on standard error beside the worker's. None holds a message's body or receipt.

use std::fmt::Display;
use std::io::Write;

use crate::model::Failure;

pub fn say(text: impl Display) {
    // In one write, or the worker's lines would land inside it. A log that has gone away must not end the guard.
    _ = std::io::stderr().write_all(format!("backlog-scaler guard: {text}\n").as_bytes());
}

pub fn warn(text: impl Display) {
    say(format_args!("WARNING: {text}"));
}

/// The usual advice speaks of the function's next tick, so only a refusal keeps its own.
pub fn failed(failure: &Failure, consequence: &str) {
    warn(if failure.denied { format!("{failure} {consequence}") } else { format!("{} {consequence}", failure.what) });
}
