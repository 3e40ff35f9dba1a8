//! What `backlog-scaler guard` decides. A [`Machine`] takes [`Event`]s and the time, and returns [`Command`]s.
//!
//! Its rule is that no job fares worse than it would with the worker alone. `tests/comparison` holds it to that.

mod breaks;
mod hook;
mod jobs;
mod machine;
mod polls;
mod protection;
mod protocol;
mod stop;

pub use self::machine::Machine;
pub use self::protocol::*;
