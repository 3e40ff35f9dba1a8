//! What the first fleet delivers of what it is asked for; and the two fleets as one, which is what the controller sizes.

use std::ops::Range;

use super::sizes::Sizes;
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
    /// Of the first fleet's members, without those that are only asked for.
    pub members: Sizes,
    /// The same of the fallback's.
    stand_ins: Sizes,
    /// When AWS may have taken workers back.
    pub reclaims: Vec<Range<Time>>,
    /// Since when fewer were launched than were asked for, and since when fewer were serving.
    unlaunched_since: Option<Time>,
    unserved: Shortfall,
    /// After it has lost workers that were new: the last time at which it was short.
    fickle_at: Option<Time>,
}

/// Since when fewer have been serving than were ordered, and how many were ordered then.
#[derive(Debug, Clone, Copy, Default)]
pub struct Shortfall(Option<(Time, u32)>);

impl Shortfall {
    /// Later, larger orders do not count against one that is unfilled.
    pub fn seeing(self, now: Time, FleetState { serving, desired, .. }: FleetState) -> Self {
        let unfilled = self.0.filter(|&(_, ordered)| serving < ordered.min(desired));
        Self(unfilled.or((serving < desired).then_some((now, desired))))
    }

    pub fn lasts(self, now: Time) -> f64 {
        self.0.map_or(0.0, |(since, _)| now - since)
    }
}

impl SupplyMemory {
    /// The workers of both fleets that have been there for so many seconds. No limit, where that is not known.
    pub fn started(&self, now: Time, after: f64) -> u32 {
        let started = |members: &Sizes| members.started(now, after).unwrap_or(u32::MAX);
        started(&self.members).saturating_add(started(&self.stand_ins))
    }

    /// `asked` is the first fleet's order. A worker takes `startup` seconds, and is overdue after `patience`.
    pub fn seeing<'a>(
        &self,
        scaler: &Scaler,
        seen: &Snapshot<'a>,
        asked: u32,
        [startup, patience]: [f64; 2],
    ) -> (Supply<'a>, Self) {
        let (now, first) = (seen.now, seen.fleet.unwrap_or_default());
        let (launched, is_short) = (first.launched(), first.launched() < asked);
        let refusal = standing(seen.first_fleet(), now).filter(|_| first.serving < asked);
        if scaler.fallback.is_none() {
            let refusal = refusal.filter(|_| is_short);
            return (Supply { refusal, second_refusal: None, delivers: None, ready: first.serving }, Self::default());
        }
        // A standalone task that is missing may have ended by design.
        let unlaunched_since = (is_short && !scaler.runs_tasks()).then(|| self.unlaunched_since.unwrap_or(now));
        let is_refused =
            is_short && (refusal.is_some() || unlaunched_since.is_some_and(|at| now - at >= LAUNCHED_WITHIN));
        // Time spent waiting for a launch is no sign that those which were launched will never serve.
        let unserved = self.unserved.seeing(now, FleetState { desired: launched.min(asked), ..first });

        let (life, had) = (WORTHWHILE_LIFE * startup, self.members.latest().map_or(0, |last| last.ordered));
        let (lost, lasting) = (had.min(asked).saturating_sub(launched), self.members.started(now, life).unwrap_or(had));
        // Supply that comes and goes within a few boots would starve both fleets, if each return ended the fallback.
        let fickle_at = match self.fickle_at {
            _ if lost > 0 => (lost <= had - lasting).then_some(now),
            Some(_) if is_refused => Some(now),
            since => since.filter(|&at| now - at < life),
        };
        let delivers = match fickle_at {
            _ if unserved.lasts(now) > patience => Some(first.serving),
            Some(_) => Some(lasting.min(launched)),
            None => is_refused.then_some(launched),
        };

        let reclaim = (lost > 0).then_some(now - scaler.interval..now);
        let reclaims =
            self.reclaims.iter().filter(|it| it.end > now - scaler.horizon()).cloned().chain(reclaim).collect();

        // They came since the last tick, most likely just after it.
        let with = |members: &Sizes, fleet: FleetState| {
            let state = FleetState { desired: fleet.launched(), all: fleet.launched(), ..fleet };
            members.clone().with(now - scaler.interval / 2.0, state, state.desired, scaler.horizon())
        };
        let members = with(&self.members, first);
        let stand_ins = seen.fallback.map_or_else(|| self.stand_ins.clone(), |it| with(&self.stand_ins, it.state));
        let ready = members.started(now, startup).unwrap_or(u32::MAX).min(first.serving);
        let second = seen.fallback.filter(|it| it.state.launched() < it.state.desired);
        let second_refusal = second.and_then(|it| standing(it, now));
        (
            Supply { refusal: refusal.filter(|_| delivers.is_some()), second_refusal, delivers, ready },
            Self { members, stand_ins, reclaims, unlaunched_since, unserved, fickle_at },
        )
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
        deploying_since: [first, second]
            .into_iter()
            .filter(|it| it.deploying)
            .filter_map(|it| it.deploying_since)
            .reduce(f64::min),
        overshoot: first.overshoot + second.overshoot,
        ..first
    }
}
