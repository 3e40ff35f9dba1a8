//! What wants, caps and floors all are: so many workers, and why.

use super::reason::{Code, Reason};

#[derive(Debug, Clone, PartialEq)]
pub struct Term {
    pub workers: u32,
    pub reason: Reason,
}

impl Term {
    /// The text is written for several workers, and is put right for one.
    pub fn new(workers: u32, code: Code, text: impl Into<String>) -> Self {
        let text =
            format!(" {}", text.into()).replace(" 1 workers are", " 1 worker is").replace(" 1 workers", " 1 worker");
        Self { workers, reason: code.because(text.trim_start()) }
    }
}
