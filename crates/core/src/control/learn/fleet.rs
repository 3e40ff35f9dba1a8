//! The fleet: who is there, who is ready, and what has gone wrong with launches.

use super::curve::SURE;
use super::history::LAG;
use super::launches::Launches;
use super::supply::{Shortfall, SupplyMemory, together};
use super::workers::Workers;
use crate::control::beliefs::FleetEstimate;
use crate::control::members::{Leases, Members};
use crate::model::{FleetState, Mode, Obstacle, Scaler, Snapshot, Time};

/// Stands in for `startup` when judging whether capacity is overdue, in seconds.
const USUAL_STARTUP: f64 = 300.0;

/// Stands in for `warm_startup`, in seconds. AWS measured 36.
const USUAL_WARM_STARTUP: f64 = 45.0;

/// A service gets this many seconds to stop a task that it has replaced. After that it is taken to wait for one that the
/// scaler protects.
const TIME_TO_REPLACE: f64 = 600.0;

/// While no worker takes anything, they may all be starting for this many seconds. A cut would have that begin again.
const LONGEST_BOOT: f64 = 600.0;

/// What holds only while no tick is missed.
#[derive(Debug, Clone, Default)]
pub struct Watch {
    /// Its first tick.
    pub since: Time,
    pub launches: Launches,
    pub leases: Leases,
    pub last_resize: Option<Time>,
    shortfall: Shortfall,
    supply: SupplyMemory,
    /// Of the last tick.
    serving: u32,
    disturbed_at: Time,
    has_warm_pool: bool,
}

impl Watch {
    pub fn estimate<'a>(&mut self, scaler: &Scaler, seen: &Snapshot<'a>, workers: &mut Workers) -> FleetEstimate<'a> {
        // Who is there.
        let (now, first, has_backlog, sizes) =
            (seen.now, seen.first_fleet(), seen.waiting() > 0.0, &workers.launched[0]);
        let is_calm =
            sizes.at(now - LAG).is_some() && sizes.since(now - LAG).all(|it| it <= first.state.desired.into());
        let members = Members::of(scaler, seen, (scaler.fleet(), first), &self.leases, is_calm);
        let fallback =
            seen.fallback.map(|it| Members::of(scaler, seen, (scaler.fleets().nth(1), it), &self.leases, false));

        // What was ordered, and what is delivered.
        // ECS keeps no desired count for standalone tasks, and any write may have failed. So the last order counts too.
        let (asked, own_startup) = (first.state.desired.max(self.launches.ordered), workers.startup(scaler));
        let is_stated = scaler.startup.is_some() && !scaler.assumes_startup;
        let patience = 2.0 * own_startup.max(if is_stated { 60.0 } else { USUAL_STARTUP });
        let supply = self.supply.update(scaler, seen, sizes, asked, [own_startup, patience]);
        let in_its_place = scaler.fallback.as_ref().filter(|_| supply.delivers.is_some());
        let startup = in_its_place.and_then(|fallback| fallback.startup).unwrap_or(own_startup);
        if scaler.runs_tasks() {
            let is_refused = supply.refusal.is_some_and(|it| it.obstacle() != Obstacle::BadImage);
            self.launches.update(now, first.state.desired, seen.waiting(), startup, is_refused);
        }
        // While work waits, a task that is gone has died, and does not pass for a scale-in. Otherwise it has finished.
        let owed = |fleet: FleetState, is_owed: bool| match is_owed && scaler.runs_tasks() {
            true => FleetState { desired: asked, ..fleet },
            false => fleet,
        };
        let is_short = supply.delivers.is_some();
        let found = together(owed(first.state, is_short), seen.fallback.map(|it| it.state), supply.delivers);
        let is_owed = is_short || (scaler.exit().is_none() && has_backlog);
        let active = together(owed(members.active(), is_owed), fallback.as_ref().map(Members::active), supply.delivers);

        // Who is ready.
        // Those that have come since the last tick were most likely ordered at it.
        let both = || [&members].into_iter().chain(&fallback);
        for (sizes, fleet) in workers.launched.iter_mut().zip(both()) {
            sizes.set(now - scaler.interval, fleet.fleet.launched().into(), scaler.horizon());
        }
        if first.state.serving < self.serving.min(asked) || found.deploying || (fallback.is_some() && now == self.since)
        {
            self.disturbed_at = now;
        }
        (self.serving, self.has_warm_pool) = (first.state.serving, self.has_warm_pool || found.warm > 0);
        let serving = f64::from(both().map(|fleet| fleet.active().serving).sum::<u32>());
        let warm_startup = scaler.warm_startup.unwrap_or(USUAL_WARM_STARTUP).min(startup);
        let booting = workers.up(now, 0.0).unwrap_or(0.0) - workers.up(now, startup).unwrap_or(0.0);
        let ready =
            serving.min(both().map(|fleet| f64::from(fleet.active().launched())).sum::<f64>() - booting).max(0.0);
        let jobs_leaving: f64 = both().map(|fleet| fleet.jobs_leaving).sum();

        // What that teaches of start-ups and slots.
        let shows_all = seen.counts().running.number().is_some() && !seen.is_partial(&scaler.counted);
        if matches!(scaler.mode, Mode::Direct { .. }) && shows_all {
            // A worker from a warm pool would pass for a quick boot, and so would the jobs of one that is leaving.
            if !self.has_warm_pool
                && now > self.disturbed_at + LAG
                && both().all(|it| it.fleet.all <= it.fleet.launched())
            {
                workers.time_boots(scaler, now, seen.in_flight() - jobs_leaving, has_backlog);
            }
            workers.count_slots(scaler, now, seen.in_flight() - jobs_leaving, ready, has_backlog);
        }

        // What has gone wrong.
        let is_overdue = self.shortfall.update(now, found) > patience;
        let growths = workers.launched.iter().flat_map(|sizes| sizes.changes(0.0)).filter(|it| it.2 > it.1);
        // It may have grown just before the record begins.
        let grown_for = now - growths.map(|(at, ..)| at).fold(workers.launched[0].0[0].0, f64::max);
        let is_service = scaler.fleet().is_some_and(|fleet| fleet.abilities().replaces_tasks);
        let (sizes, since) = (&workers.launched[0], now - TIME_TO_REPLACE);
        let has_waited = sizes.at(since).is_some() && sizes.since(since).all(|it| it > first.state.desired.into());
        FleetEstimate {
            is_being_replaced: members.has_one_too_many() && !(is_service && has_waited),
            is_booting: booting > 0.0
                || (has_backlog && seen.counts().running.number() == Some(0) && grown_for < LONGEST_BOOT),
            members,
            fallback,
            first_ready: (sizes.started(now, own_startup).unwrap_or(0.0) as u32).min(first.state.serving),
            found,
            active,
            jobs_leaving,
            ready,
            slots: workers.slots(scaler),
            fed: workers.holding.ceiling(SURE),
            startup,
            is_startup_learned: own_startup != scaler.startup.unwrap_or(0.0),
            warm_startup,
            quickest_startup: if self.has_warm_pool { warm_startup } else { startup },
            grown_for,
            disturbed_at: self.disturbed_at,
            is_overdue,
            is_crashing: self.launches.is_crashing(),
            is_restarting: !found.deploying
                && found.restarted_at > Some(self.launches.launched_at.max(now - LAG) + 60.0),
            may_relaunch: self.launches.may_relaunch(now),
            supply,
            // The fleet's own record also holds replacements, so it serves only for the time before this watch.
            last_resize: self.last_resize.or(seen.last_resize.filter(|&at| at <= self.since + scaler.interval)),
        }
    }
}
