//! The guard's own lines, on standard error beside the worker's. None holds a message's body or receipt.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Display;
use std::io::Write;

use crate::io::clock;
use crate::model::{Failure, Time};

/// The seconds before a warning is given again.
const REPEAT: f64 = 600.0;

thread_local! {
    static WARNED: RefCell<HashMap<String, Time>> = RefCell::default();
}

pub fn say(text: impl Display) {
    // In one write, or the worker's lines would land inside it. A log that has gone away must not end the guard.
    _ = std::io::stderr().write_all(format!("backlog-scaler guard: {text}\n").as_bytes());
}

pub fn warn(text: impl Display) {
    WARNED.with_borrow_mut(|warned| {
        let now = clock::now();
        warned.retain(|_, then| now - *then < REPEAT);
        warned.entry(text.to_string()).or_insert_with(|| {
            say(format_args!("WARNING: {text}"));
            now
        });
    });
}

/// The usual advice speaks of the function's next tick, so only a refusal keeps its own.
pub fn failed(failure: &Failure, consequence: &str) {
    warn(if failure.denied { format!("{failure} {consequence}") } else { format!("{} {consequence}", failure.what) });
}
