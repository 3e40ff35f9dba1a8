//! Whole days in the simulator, built by hand.

#![allow(clippy::unwrap_used)]

mod learning;
mod purchase;
mod site;
mod sizing;
mod worlds;
