//! The fleet: who is ready, how long a boot takes, and how much one worker takes on.

use super::evidence::{ALIKE, LASTING, chance};
use super::history::{LAG, fresh};
use super::launches::Launches;
use super::sizes::Sizes;
use super::slots::{Intake, Sample};
use super::startup::Startup;
use super::supply::{Shortfall, SupplyMemory, together};
use crate::control::beliefs::FleetEstimate;
use crate::control::members::{Leases, Members};
use crate::model::{Fleet, FleetState, Minute, Mode, QueueGroup, Scaler, Snapshot, Time};

/// Stands in for `startup` when judging whether capacity is overdue, in seconds.
const USUAL_STARTUP: f64 = 300.0;

/// Stands in for `warm_startup`, in seconds. AWS measured 36.
const USUAL_WARM_STARTUP: f64 = 45.0;

/// A boot may take this many seconds more than was thought, before its worker is taken for idle.
const GRACE: f64 = 180.0;

/// A service gets this many seconds to stop a task that it has replaced. After that it is taken to wait for one that the
/// scaler protects.
const TIME_TO_REPLACE: f64 = 600.0;

/// What has been learned of the fleet.
#[derive(Debug, Clone, Default)]
pub struct FleetMemory {
    pub sizes: Sizes,
    pub startup: Startup,
    /// Of orders that a warm pool could fill.
    pub warm_startup: Startup,
    pub intake: Intake,
    pub launches: Launches,
    /// The first tick of the present unbroken run.
    pub watching_since: Time,
    pub last_resize: Option<Time>,
    pub shortfall: Shortfall,
    pub supply: SupplyMemory,
    pub leases: Leases,
}

/// `histories` are by group of queues.
pub fn estimate<'a>(
    scaler: &Scaler,
    seen: &Snapshot<'a>,
    histories: &[Vec<Minute>],
    last: &FleetMemory,
) -> (FleetEstimate<'a>, FleetMemory) {
    let (now, counts, sizes) = (seen.now, seen.counts(), &last.sizes);
    let is_calm = seen
        .fleet
        .is_some_and(|fleet| sizes.reaches(now - LAG) && sizes.most_between(now - LAG, now) == Some(fleet.desired));
    let first = seen.first_fleet();
    let members = Members::of(scaler, seen, (scaler.fleet(), first), &last.leases, is_calm);
    let fallback = seen.fallback.map(|it| Members::of(scaler, seen, (scaler.fleets().nth(1), it), &last.leases, false));
    let (waiting, [startup, warm_startup]) = (counts.waiting.floor(), startups(scaler, seen, last));
    let cold = believed(scaler, startup);

    // ECS keeps no desired count for standalone tasks, and any write may have failed. So the last order counts too.
    let asked = first.state.desired.max(last.launches.ordered);
    let (supply, of_supply) = last.supply.seeing(scaler, seen, asked, [cold, patience(scaler, cold)]);
    let in_its_place = scaler.fallback.as_ref().filter(|_| supply.delivers.is_some());
    let seconds = in_its_place.and_then(|fallback| fallback.startup).unwrap_or(cold);
    let launches = match scaler.runs_tasks() && supply.refusal.is_none() {
        true => last.launches.seeing(now, first.state.desired, waiting, seconds),
        false => last.launches,
    };
    // While work waits, a task that is gone has died, and does not pass for a scale-in. Otherwise it has finished.
    let is_owed = supply.delivers.is_some() || (scaler.exit().is_none() && waiting > 0.0);
    let owed = |fleet: FleetState| FleetState {
        desired: if is_owed && scaler.runs_tasks() { asked } else { fleet.desired },
        ..fleet
    };
    let found = together(
        if supply.delivers.is_some() { owed(first.state) } else { first.state },
        seen.fallback.map(|it| it.state),
        supply.delivers,
    );
    let active = together(owed(members.active()), fallback.as_ref().map(Members::active), supply.delivers);
    // While the fallback hands over, both fleets work.
    let doubled = (first.state.serving + seen.fallback.map_or(0, |it| it.state.serving)).saturating_sub(found.serving);
    let slots = last.intake.slots.unwrap_or(scaler.slots);
    let handed_over =
        (counts.running.floor() - f64::from(found.serving) * slots).clamp(0.0, f64::from(doubled) * slots);
    let jobs_leaving = members.jobs_leaving + fallback.as_ref().map_or(0.0, |it| it.jobs_leaving) + handed_over;
    let started = |after: f64| sizes.started(now, after).unwrap_or(u32::MAX);
    // Workers that take over from the other fleet's add nothing to the order, but have to start all the same.
    let up = |after: f64| started(after).min(of_supply.started(now, after)).min(active.serving);
    let ready = f64::from(up(seconds));

    let shows_running = scaler.sources().all(|source| source.offers().running) && !seen.is_partial(&scaler.counted);
    let intake = if cold > believed(scaler, last.startup) + GRACE {
        // The workers that seemed idle were still starting.
        Intake::known(last.intake.proven)
    } else if matches!(scaler.mode, Mode::Direct { .. }) && shows_running {
        let sure = if sizes.reaches(now - seconds - GRACE) { up(seconds + GRACE) } else { 0 };
        let (in_flight, earned) = (counts.running.floor() - jobs_leaving, earned(scaler, now, histories, sizes));
        let sample = Sample { at: now, waiting, in_flight, ready, surely_ready: sure.into(), earned };
        last.intake.seeing(sample, scaler.slots, scaler.interval)
    } else {
        last.intake.clone()
    };

    let shortfall = last.shortfall.seeing(now, found);
    // The fleet's own record also holds replacements, so it serves only for the time before the scaler was watching.
    let recorded_resize = seen.last_resize.filter(|&at| at <= last.watching_since + scaler.interval);

    let is_service = scaler.fleet().is_some_and(Fleet::picks_whom_to_stop);
    let own_sizes = if fallback.is_some() { &of_supply.members } else { sizes };
    let has_waited = is_service && own_sizes.least(now - TIME_TO_REPLACE, now) > Some(first.state.desired);
    let unwatched = fallback.is_some().then_some(0.0..last.watching_since);
    let estimate = FleetEstimate {
        is_being_replaced: members.has_one_too_many() && !has_waited,
        members,
        fallback,
        supply,
        reclaims: of_supply.reclaims.iter().cloned().chain(unwatched).collect(),
        found,
        jobs_leaving,
        warm_startup: believed_warm(scaler, warm_startup).min(seconds),
        active,
        ready,
        slots: intake.slots.unwrap_or(scaler.slots),
        proven_slots: intake.proven.unwrap_or(scaler.slots),
        startup: seconds,
        is_startup_measured: startup.learned.is_some(),
        grown_for: sizes.last_growth().map_or(f64::MAX, |at| now - at),
        is_booting: started(seconds) < active.desired.min(found.desired),
        is_settled: ALIKE * f64::from(started(seconds + LAG)) >= f64::from(active.desired),
        is_overdue: shortfall.lasts(now) > patience(scaler, seconds),
        is_crashing: launches.is_crashing(),
        last_resize: last.last_resize.or(recorded_resize),
    };
    (estimate, FleetMemory { startup, warm_startup, intake, launches, shortfall, supply: of_supply, ..last.clone() })
}

/// From cold, and from a warm pool.
fn startups(scaler: &Scaler, seen: &Snapshot, last: &FleetMemory) -> [Startup; 2] {
    let timed = |startup: Startup, believed| match seen.is_partial(&scaler.counted) {
        true => Startup::known(startup.learned),
        false => startup.seeing(seen.now, believed, seen.counts(), seen.first_fleet().state),
    };
    let (cold, warm) = (last.startup, last.warm_startup);
    [timed(cold, believed(scaler, cold)), timed(warm, believed_warm(scaler, warm))]
}

fn believed(scaler: &Scaler, startup: Startup) -> f64 {
    startup.learned.or(scaler.startup).unwrap_or(0.0)
}

fn believed_warm(scaler: &Scaler, startup: Startup) -> f64 {
    startup.learned.or(scaler.warm_startup).unwrap_or(USUAL_WARM_STARTUP)
}

/// The seconds after which a worker that was ordered is overdue.
fn patience(scaler: &Scaler, startup: f64) -> f64 {
    2.0 * startup.max(if scaler.startup.is_none() || scaler.assumes_startup { USUAL_STARTUP } else { 60.0 })
}

/// The slots that each worker needs at least, at the configured durations, for what it completed in the last minutes.
fn earned(scaler: &Scaler, now: Time, histories: &[Vec<Minute>], sizes: &Sizes) -> Option<f64> {
    let of_group = |(group, history): (&QueueGroup, &Vec<Minute>)| {
        // A removed worker may finish its job unseen, as a stopping task does.
        let stays = group.slowest(group.guess).max(60.0);
        let minutes = fresh(history, now).take(LASTING).filter_map(|minute| {
            Some((minute.completed?, f64::from(sizes.most_between(minute.start - stays, minute.start + 60.0)?)))
        });
        let (completed, workers) = minutes.fold((0.0, 0.0), |sum, minute| (sum.0 + minute.0, sum.1 + minute.1));
        (workers > 0.0).then(|| (completed - chance(completed)).max(0.0) * group.guess / 60.0 / workers)
    };
    scaler.groups().iter().zip(histories).map(of_group).sum()
}
