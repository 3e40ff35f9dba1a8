//! What a queue's recorded minutes say of its messages: how many were done on time, and what the scaler would have
//! run for them.

mod jobs;
mod predict;
mod share;
#[cfg(test)]
mod tests;
mod traffic;

pub use self::predict::{Prediction, Rival, predict, replay};
pub use self::share::{Method, Tally};
pub use self::traffic::{Flow, Recorded, Traffic};
