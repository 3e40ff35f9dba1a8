//! How AWS runs the model fleet, and how its workers take an order to stop. Both follow documentation, and are not measured.

use crate::model::{Exit, Fleet, Scaler};

#[derive(Debug, Clone, Default)]
pub struct Platform {
    /// An ECS service: it shows its deployments, and limits protection. Otherwise a group.
    pub is_service: bool,
    /// Each worker runs under `guard`, and is protected while it holds a message.
    pub is_guarded: bool,
    /// A worker hears an order after this many seconds, and shows that after as many again.
    pub beat: f64,
    /// Its process ends once it has heard and holds nothing, and a service's task with it.
    pub ends: bool,
    /// A supervisor then starts another.
    pub is_restarted: bool,
}

impl Platform {
    pub fn of(scaler: &Scaler) -> Self {
        Self {
            is_service: scaler.fleet().is_some_and(Fleet::picks_whom_to_stop),
            ends: scaler.exit() == Some(Exit::Shutdown),
            ..Self::default()
        }
    }
}
