//! The pure half of backlog-scaler: settings in, decisions out. It has no AWS SDK and no runtime, so it builds in
//! seconds, and the simulator can run the very code that the function does.

pub mod config;
pub mod control;
#[cfg(feature = "simulate")]
pub mod hindsight;
pub mod metric;
pub mod model;
#[cfg(feature = "simulate")]
pub mod simulate;
pub mod ticker;
