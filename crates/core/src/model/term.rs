//! What wants, caps and floors all are: so many workers, and why.

use super::reason::{Code, Reason};

#[derive(Debug, Clone, PartialEq)]
pub struct Term {
    pub workers: u32,
    pub reason: Reason,
}

impl Term {
    pub fn new(workers: u32, code: Code, text: impl Into<String>) -> Self {
        Self { workers, reason: code.because(text) }
    }
}
