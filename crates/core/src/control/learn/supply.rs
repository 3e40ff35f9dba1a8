//! What the first fleet delivers of what it is asked for; and the two fleets as one, which is what the controller sizes.

use super::timeline::Timeline;
use crate::control::beliefs::Supply;
use crate::model::{FleetReport, FleetState, Refusal, Scaler, Snapshot, Time};

/// A refusal explains missing workers for this many seconds. AWS tries again ever more rarely.
const REFUSAL_STANDS: f64 = 900.0;

/// AWS shows a launch within seconds. One that is missing for this many is refused, whatever AWS says.
const LAUNCHED_WITHIN: f64 = 100.0;

/// In start-ups. A worker that is taken back sooner has spent longer starting than working.
const WORTHWHILE_LIFE: f64 = 2.0;

#[derive(Debug, Clone, Default)]
pub struct SupplyMemory {
    /// Since when fewer were launched than were asked for.
    unlaunched_since: Option<Time>,
    unserved: Shortfall,
    /// After it has lost workers that were new: the last time at which it was short.
    unsteady_at: Option<Time>,
}

/// Since when fewer have been serving than were ordered, and how many were ordered then.
#[derive(Debug, Clone, Copy, Default)]
pub struct Shortfall(Option<(Time, u32)>);

impl Shortfall {
    /// Returns how long it has lasted. Later, larger orders do not count against one that is unfilled.
    pub fn update(&mut self, now: Time, FleetState { serving, desired, .. }: FleetState) -> f64 {
        let unfilled = self.0.filter(|&(_, ordered)| serving < ordered.min(desired));
        self.0 = unfilled.or((serving < desired).then_some((now, desired)));
        self.0.map_or(0.0, |(since, _)| now - since)
    }
}

impl SupplyMemory {
    /// `sizes` are the first fleet's until now, and `asked` is its order. A worker takes `startup` seconds, and is
    /// overdue after `patience`.
    pub fn update<'a>(
        &mut self,
        scaler: &Scaler,
        seen: &Snapshot<'a>,
        sizes: &Timeline,
        asked: u32,
        [startup, patience]: [f64; 2],
    ) -> Supply<'a> {
        let (now, first) = (seen.now, seen.fleet.unwrap_or_default());
        let refusal = standing(seen.first_fleet(), now).filter(|_| first.serving < asked);
        // ECS may accept a standalone task that it has no capacity for, and stop it before it runs.
        let launched = if refusal.is_some() && scaler.runs_tasks() { first.serving } else { first.launched() };
        let is_short = launched < asked;
        if scaler.fallback.is_none() {
            return Supply { refusal: refusal.filter(|_| is_short), second_refusal: None, delivers: None };
        }
        // A standalone task that is missing may have ended by design.
        self.unlaunched_since = (is_short && !scaler.runs_tasks()).then(|| self.unlaunched_since.unwrap_or(now));
        let is_refused =
            is_short && (refusal.is_some() || self.unlaunched_since.is_some_and(|at| now - at >= LAUNCHED_WITHIN));
        // Time spent waiting for a launch is no sign that those which were launched will never serve.
        let unserved_for = self.unserved.update(now, FleetState { desired: launched.min(asked), ..first });

        // Supply that comes and goes within a few boots would starve both fleets, if each return ended the fallback.
        let (life, had) = (WORTHWHILE_LIFE * startup, sizes.latest().unwrap_or(0.0) as u32);
        let (lost, lasting) = (had.min(asked).saturating_sub(launched), sizes.started(now, life).unwrap_or(0.0) as u32);
        self.unsteady_at = match self.unsteady_at {
            _ if lost > 0 => (lost + lasting <= had).then_some(now),
            Some(_) if is_refused => Some(now),
            since => since.filter(|&at| now - at < life),
        };
        let delivers = match self.unsteady_at {
            _ if unserved_for > patience => Some(first.serving),
            Some(_) => Some(lasting.min(launched)),
            None => is_refused.then_some(launched),
        };
        let second = seen.fallback.filter(|it| it.state.launched() < it.state.desired);
        let second_refusal = second.and_then(|it| standing(it, now));
        Supply { refusal: refusal.filter(|_| delivers.is_some()), second_refusal, delivers }
    }
}

fn standing<'a>(fleet: FleetReport<'a>, now: Time) -> Option<&'a Refusal> {
    fleet.refusal.filter(|refusal| now - refusal.at <= REFUSAL_STANDS)
}

/// The first fleet is asked for all that it may have. Until it is at its maximum, the fallback's workers stand in for its
/// own and add nothing to the order.
pub fn together(first: FleetState, fallback: Option<FleetState>, delivers: Option<u32>) -> FleetState {
    let Some(second) = fallback else { return first };
    let expected = delivers.map_or(first.desired, |delivered| delivered.min(first.desired));
    let asked = if Some(first.desired) == first.max { u32::MAX } else { first.desired.max(second.desired) };
    let desired = asked.min(expected + second.desired);
    let lingering = |fleet: FleetState| fleet.serving.saturating_sub(fleet.desired);
    FleetState {
        desired,
        serving: (first.serving + second.serving).min(desired + lingering(first) + lingering(second)),
        all: first.all + second.all,
        max: first.max.zip(second.max).map(|(first, second)| first.saturating_add(second)),
        deploying: first.deploying || second.deploying,
        deploying_since: first.deploying_since.filter(|_| first.deploying).or(second.deploying_since),
        overshoot: first.overshoot + second.overshoot,
        ..first
    }
}
