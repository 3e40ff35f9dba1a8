//! What `backlog-scaler guard` decides. A [`Machine`] takes [`Event`]s and the time, and returns [`Command`]s.
//!
//! No job may fare worse than it would with the worker alone. `tests/comparison` holds the machine to that:
//!
//! 1. What a poll brings is run. To drain a worker, only new polls are kept from SQS (`machine/receive.rs`).
//! 2. The stop signal is held back only while the worker keeps time to finish or save (`machine/stop.rs`).
//! 3. A host is protected only while a job needs it, and never for good (`machine/protect.rs`).
//! 4. When AWS cannot be read or refuses, the guard steps aside and says so.
//!
//! With no queue the machine hears of no jobs, so it gives the signal at once and waits for the worker's end.

mod breaks;
mod hook;
mod jobs;
mod machine;
mod polls;
mod protection;
mod protocol;
mod surplus;

pub use self::machine::Machine;
pub use self::protocol::*;

/// The time of what has not happened, and is not due.
const NEVER: Time = Time::INFINITY;
