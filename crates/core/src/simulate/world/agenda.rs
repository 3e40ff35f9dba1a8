//! What is yet to happen.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Soonest first. A time is kept as its bits, which sort as the times do.
pub struct Agenda<T>(BinaryHeap<Reverse<(u64, T)>>);

impl<T: Ord> Agenda<T> {
    pub fn new() -> Self {
        Self(BinaryHeap::new())
    }

    pub fn add(&mut self, at: f64, what: T) {
        self.0.push(Reverse((at.to_bits(), what)));
    }

    pub fn next_at(&self) -> f64 {
        self.0.peek().map_or(f64::MAX, |Reverse((bits, _))| f64::from_bits(*bits))
    }

    pub fn pop(&mut self) -> Option<T> {
        self.0.pop().map(|Reverse((_, what))| what)
    }
}
