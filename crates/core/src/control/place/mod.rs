//! From a number of workers that should be taking jobs to which members come and go.

mod drain;
mod placement;

pub use self::placement::Placement;
use super::beliefs::Beliefs;
use crate::metric::EffectiveBounds;
use crate::model::{Scaler, Snapshot};

pub fn place(scaler: &Scaler, seen: &Snapshot, beliefs: &Beliefs, limits: EffectiveBounds, size: u32) -> Placement {
    let mut placement =
        drain::depart(scaler, seen, &beliefs.fleet.members, limits, size).unwrap_or(Placement::of(size));
    // ECS keeps no desired count for standalone tasks, so those that go are always named.
    if scaler.runs_tasks() && placement.departures.remove.is_empty() {
        let surplus = beliefs.fleet.members.fleet.desired.saturating_sub(placement.size) as usize;
        placement.departures.remove = seen.members.iter().take(surplus).map(|task| task.id.clone()).collect();
    }
    placement
}
