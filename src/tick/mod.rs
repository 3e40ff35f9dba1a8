//! Observe, decide, act: each scaler at its own pace. And the Lambda loop around that.

mod alerts;
mod cluster;
mod context;
mod engine;
mod fleets;
pub mod function;
mod gauge;
mod holds;
mod loader;
mod past;
mod report;
mod scaler;

pub use self::engine::{Engine, LONGEST};
pub use self::loader::{Loader, Origin};
pub use self::report::{Outcome, QueueAge, Report};
