//! What a scaler carries from tick to tick. It is a cache: losing it is safe, and what was learned is read back.

use super::ahead::Foresight;
use super::calendar::Calendar;
use super::demand::Demand;
use super::fleet::FleetMemory;
use super::history::is_fresh;
use super::launches::Launches;
use super::ledger::Ledgers;
use super::progress::Progress;
use super::queue::LearnedState;
use super::sizes::Sizes;
use super::slots::Intake;
use super::spending::Spent;
use super::startup::Startup;
use super::supply::together;
use super::unseen::Unseen;
use crate::control::beliefs::{Beliefs, LEEWAY, Trouble};
use crate::control::members::Protection;
use crate::control::removals::LastOrder;
use crate::model::{Action, Extra, FleetState, Plan, Points, Scaler, Snapshot, Time};

/// A longer silence, in seconds, means a missed invocation, in which another copy of the function may have acted.
const GAP: f64 = 100.0;

#[derive(Debug, Clone, Default)]
pub struct Memory {
    pub(crate) last_tick: Option<Time>,
    pub(crate) has_recalled: bool,
    pub(crate) fleet: FleetMemory,
    pub(crate) groups: Vec<LearnedState>,
    pub(crate) ledgers: Ledgers,
    pub(crate) demand: Demand,
    pub(crate) unseen: Unseen,
    pub(crate) last_order: Option<LastOrder>,
    pub(crate) troubled_since: Option<Time>,
    /// Since when the fleet has been far larger than it need be.
    pub(crate) surplus_since: Option<Time>,
    pub(crate) spent: Option<Spent>,
    pub(crate) target_check: Option<TargetCheck>,
}

#[derive(Debug, Clone, Copy)]
pub struct TargetCheck {
    pub at: Time,
    /// The target that the policy should have since.
    pub target: f64,
}

/// What CloudWatch kept for a scaler whose memory was lost, as far back as the scaler's horizon.
#[derive(Default)]
pub struct Recalled {
    pub extras: Vec<(Extra, Points)>,
    /// By queue.
    pub arrivals: Vec<(usize, Points)>,
}

impl Memory {
    /// How far back arrivals are read, in seconds: two weeks, and the hours before them.
    pub const CALENDAR: f64 = Calendar::SPAN;

    fn is_cold(&self, now: Time) -> bool {
        self.last_tick.is_none_or(|last| !(0.0..=GAP).contains(&(now - last)))
    }

    /// True until what the scaler published has been read back, at the start and after each gap.
    pub fn needs_recall(&self, now: Time) -> bool {
        !self.has_recalled || self.is_cold(now)
    }

    /// With what CloudWatch kept.
    pub fn recalling(&self, scaler: &Scaler, now: Time, mut recalled: Recalled) -> Self {
        let mut memory = Self { has_recalled: true, ..self.resumed(scaler, now) };
        recalled.extras.iter_mut().for_each(|(_, points)| points.retain(|&(at, _)| at <= now));
        let last_tick =
            recalled.extras.iter().filter_map(|(_, points)| Some(points.last()?.0)).fold(f64::MIN, f64::max);
        let all_workers = recalled.extras.iter().find(|(extra, _)| *extra == Extra::Workers);
        let all_workers = all_workers.map(|(_, points)| points.clone()).unwrap_or_default();
        let workers = all_workers.last().map_or(0.0, |&(_, workers)| workers);
        for (extra, points) in recalled.extras {
            let Some(&(newest, value)) = points.last() else { continue };
            // A trouble is published only while it lasts.
            let lasts = newest == last_tick && is_fresh(newest, now);
            let (fleet, groups) = (&mut memory.fleet, &mut memory.groups);
            match extra {
                Extra::Demand => {
                    // A tick that could not see publishes no demand.
                    let blind = (newest < last_tick).then_some((last_tick, Demand::UNKNOWN));
                    let readings = points.iter().map(|&(at, workers)| (at, workers as u32)).chain(blind);
                    memory.demand = readings.fold(memory.demand, |all, (at, workers)| all.with(at, workers));
                    if scaler.remembers_unseen_jobs() {
                        let had_work = points.iter().rfind(|&&(_, demand)| demand > 0.0);
                        let taken_at = had_work.map_or(Time::MIN, |&(start, _)| start + 60.0);
                        memory.unseen.taken_at = Some(taken_at.max(memory.unseen.taken_at.unwrap_or(taken_at)));
                    }
                    let was_needed = points.iter().rfind(|&&(_, demand)| LEEWAY * demand >= workers);
                    memory.surplus_since = memory.surplus_since.or(Some(was_needed.unwrap_or(&points[0]).0));
                }
                Extra::Workers => fleet.sizes = Sizes::recalled(&points),
                Extra::Fallback => {
                    let of_first = |&(at, second): &(Time, f64)| {
                        Some((at, (all_workers.iter().find(|it| it.0 == at)?.1 - second).max(0.0)))
                    };
                    fleet.supply.members = Sizes::recalled(&points.iter().filter_map(of_first).collect::<Vec<_>>());
                }
                // Only today's are read back, and its own account may be ahead of them.
                Extra::Spent if memory.spent.is_none_or(|own| own.at < newest || own.money < value) => {
                    memory.spent = Some(Spent { at: newest, money: value });
                }
                Extra::Wanted => fleet.launches = Launches::recalled(value as u32),
                Extra::Startup => fleet.startup.learned = fleet.startup.learned.or(Some(value)),
                Extra::Concurrency if value > 0.0 => fleet.intake = Intake::known(fleet.intake.proven.or(Some(value))),
                Extra::Duration(index) if value > 0.0 && value != scaler.groups()[index].guess => {
                    let pace = &mut groups[index].pace;
                    (pace.duration, pace.rested_since) = (pace.duration.or(Some(value)), newest);
                }
                Extra::Untaken if lasts => fleet.intake.untaken = Some(value),
                Extra::Ceiling(index) if lasts => {
                    groups[index].pace.trouble = Some((Trouble::Saturated(value), now - 1.0))
                }
                Extra::Trouble(index) if lasts => {
                    groups[index].pace.trouble = Trouble::numbered(value).map(|it| (it, now - 1.0))
                }
                _ => {}
            }
            if lasts && matches!(extra, Extra::Untaken | Extra::Ceiling(_) | Extra::Trouble(_)) {
                memory.troubled_since = points.chunk_by(|a, b| b.0 - a.0 <= GAP).last().map(|run| run[0].0);
            }
        }
        for (group, learned) in scaler.groups().iter().zip(&mut memory.groups) {
            let of_group = recalled.arrivals.iter().filter(|(place, _)| group.places.contains(place));
            learned.foresight = Foresight::of(Calendar::of(of_group.flat_map(|(place, points)| {
                // The scaler's own count of a minute's arrivals is stamped at that minute's end.
                let shift = if scaler.queues[*place].source.sqs().is_some() { 0.0 } else { 60.0 };
                points.iter().map(move |&(at, arrived)| (at - shift, arrived))
            })));
        }
        memory
    }

    /// At the start of a tick. After a gap, past readings and what they taught stay true; everything that assumes an
    /// unbroken watch does not.
    pub(crate) fn resumed(&self, scaler: &Scaler, now: Time) -> Self {
        let afresh = FleetMemory { watching_since: now, ..FleetMemory::default() };
        let mut memory = match self.clone() {
            _ if self.last_tick.is_some_and(|last| now < last - GAP) => Self { fleet: afresh, ..Self::default() },
            Self { fleet, groups, ledgers, demand, unseen, surplus_since, spent, .. } if self.is_cold(now) => {
                let (startup, intake) = (Startup::known(fleet.startup.learned), Intake::known(fleet.intake.proven));
                let groups = groups.into_iter().map(|group| LearnedState { progress: Progress::default(), ..group });
                let fleet = FleetMemory {
                    sizes: fleet.sizes,
                    startup,
                    warm_startup: Startup::known(fleet.warm_startup.learned),
                    intake,
                    ..afresh
                };
                Self {
                    fleet,
                    groups: groups.collect(),
                    ledgers,
                    demand,
                    unseen,
                    surplus_since,
                    spent,
                    ..Self::default()
                }
            }
            warm => warm,
        };
        memory.groups.resize_with(scaler.groups().len(), LearnedState::default);
        Self { last_tick: Some(now), ..memory }
    }

    /// At the end of a tick: with the fleet as the plan leaves it.
    pub(crate) fn after(self, scaler: &Scaler, seen: &Snapshot, beliefs: &Beliefs, plan: &Plan) -> Self {
        let Some(first) = seen.fleet else { return self };
        let (now, last, found) = (seen.now, self.fleet, beliefs.fleet.found);
        let after = |fleet: FleetState, action| match action {
            Some(Action::Resize(desired)) => FleetState { desired, ..fleet },
            _ => fleet,
        };
        let second = seen.fallback.map(|it| after(it.state, plan.fallback.as_ref().and_then(|order| order.action)));
        let asked = after(first, plan.action);
        let ordered = together(asked, second, beliefs.fleet.supply.delivers).desired;
        let shows_running = scaler.sources().all(|source| source.offers().running);
        let is_calm = shows_running && !beliefs.has_trouble() && !beliefs.fleet.is_booting;
        let is_calm = is_calm && second.is_none_or(|fallback| fallback.desired == 0 && fallback.all == 0);
        // An order is timed until half of it has come.
        let more = ordered.saturating_sub(found.desired);
        let timing = |startup: Startup, is_its: bool| {
            startup.ordering(
                now,
                seen.counts(),
                [found.desired, ordered].map(f64::from),
                beliefs.fleet.slots,
                is_calm && is_its,
            )
        };
        let hosts = [&beliefs.fleet.members].into_iter().chain(&beliefs.fleet.fallback).flat_map(|it| &it.hosts);
        let protects = plan.departures.protect.iter().chain(plan.fallback.iter().flat_map(|it| &it.departures.protect));
        let ours = hosts.filter(|host| host.protection == Protection::Ours);
        let fleet = FleetMemory {
            leases: last.leases.with(ours.map(|host| host.member), protects, now),
            sizes: last.sizes.with(now, found, ordered, scaler.horizon()),
            startup: timing(last.startup, more > 2 * found.warm),
            warm_startup: timing(last.warm_startup, more <= found.warm),
            launches: last.launches.ordering(now, first.desired, asked.desired),
            // Noted before the write, since one that times out may still have been carried out.
            last_resize: if plan.action.is_some() || plan.departs() { Some(now) } else { last.last_resize },
            ..last
        };
        Self { fleet, ..self }
    }

    /// After a tick that could not decide at all.
    pub fn blinded(self, now: Time) -> Self {
        Self { demand: self.demand.with(now, Demand::UNKNOWN), ..self }
    }

    pub(crate) fn least_workers(&self, from: Time, to: Time) -> Option<u32> {
        self.fleet.sizes.least(from, to)
    }

    pub(crate) fn workers(&self) -> Option<f64> {
        self.fleet.sizes.latest().map(|size| size.all().into())
    }

    /// One that this tick has seen for itself. What is only remembered is not published, lest it outlive its cause.
    pub(crate) fn confirmed_trouble(&self, group: usize) -> Option<Trouble> {
        self.groups[group].pace.trouble.filter(|&(_, at)| Some(at) == self.last_tick).map(|(trouble, _)| trouble)
    }

    /// In the last minute, on a queue whose past AWS does not keep.
    pub(crate) fn arrived(&self, place: usize) -> Option<f64> {
        self.ledgers.minutes(place)?.last()?.arrived
    }
}
