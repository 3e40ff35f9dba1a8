//! The fleet: who is ready, how long a boot takes, and how much one worker takes on.

use super::evidence::{ALIKE, LASTING, chance};
use super::history::{LAG, fresh};
use super::launches::Launches;
use super::sizes::Sizes;
use super::slots::{Intake, Sample};
use super::startup::Startup;
use crate::control::beliefs::FleetEstimate;
use crate::control::members::{Leases, Members};
use crate::model::{Fleet, FleetState, Minute, Mode, QueueGroup, Scaler, Snapshot, Time};

/// Stands in for `startup` when judging whether capacity is overdue, in seconds.
const USUAL_STARTUP: f64 = 300.0;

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
    pub intake: Intake,
    pub launches: Launches,
    /// The first tick of the present unbroken run.
    pub watching_since: Time,
    pub last_resize: Option<Time>,
    /// Since when fewer have been serving than were ordered, and how many were ordered then.
    pub shortfall: Option<(Time, u32)>,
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
    let members = Members::of(scaler, seen, &last.leases, is_calm);
    let (found, waiting) = (members.fleet, counts.waiting.floor());
    let believed = |startup: Startup| startup.learned.or(scaler.startup).unwrap_or(0.0);
    let is_seen = !seen.is_partial(&scaler.counted);
    let startup = if is_seen {
        last.startup.seeing(now, believed(last.startup), counts, found)
    } else {
        Startup::known(last.startup.learned)
    };
    let seconds = believed(startup);

    let launches =
        if scaler.runs_tasks() { last.launches.seeing(now, found.desired, waiting, seconds) } else { last.launches };
    // While work waits, a task that is gone has died, and does not pass for a scale-in. Otherwise it has finished.
    let owed = if scaler.runs_tasks() && scaler.exit().is_none() && waiting > 0.0 { launches.ordered } else { 0 };
    let active = FleetState { desired: members.active().desired.max(owed), ..members.active() };
    let started = |after: f64| sizes.started(now, after).unwrap_or(u32::MAX);
    let ready = f64::from(started(seconds).min(active.serving));

    let shows_running = scaler.sources().all(|source| source.offers().running);
    let intake = if seconds > believed(last.startup) + GRACE {
        // The workers that seemed idle were still starting.
        Intake::known(last.intake.proven)
    } else if matches!(scaler.mode, Mode::Direct { .. }) && shows_running && is_seen {
        let sure = if sizes.reaches(now - seconds - GRACE) { started(seconds + GRACE).min(active.serving) } else { 0 };
        let (in_flight, earned) =
            (counts.running.floor() - members.jobs_leaving, earned(scaler, now, histories, sizes));
        let sample = Sample { at: now, waiting, in_flight, ready, surely_ready: sure.into(), earned };
        last.intake.seeing(sample, scaler.slots, scaler.interval)
    } else {
        last.intake.clone()
    };

    // Later, larger orders do not count against one that is unfilled.
    let unfilled = last.shortfall.filter(|&(_, ordered)| found.serving < ordered.min(found.desired));
    let shortfall = unfilled.or((found.serving < found.desired).then_some((now, found.desired)));
    let patience =
        2.0 * seconds.max(if scaler.startup.is_none() || scaler.assumes_startup { USUAL_STARTUP } else { 60.0 });
    // The fleet's own record also holds replacements, so it serves only for the time before the scaler was watching.
    let recorded_resize = seen.last_resize.filter(|&at| at <= last.watching_since + scaler.interval);

    let is_service = scaler.fleet().is_some_and(Fleet::picks_whom_to_stop);
    let has_waited = is_service && sizes.least(now - TIME_TO_REPLACE, now) > Some(found.desired);
    let estimate = FleetEstimate {
        is_being_replaced: members.has_one_too_many() && !has_waited,
        members,
        active,
        ready,
        slots: intake.slots.unwrap_or(scaler.slots),
        proven_slots: intake.proven.unwrap_or(scaler.slots),
        startup: seconds,
        is_startup_measured: startup.learned.is_some(),
        grown_for: sizes.last_growth().map_or(f64::MAX, |at| now - at),
        is_booting: started(seconds) < active.desired.min(found.desired),
        is_settled: ALIKE * f64::from(started(seconds + LAG)) >= f64::from(active.desired),
        is_overdue: shortfall.is_some_and(|(since, _)| now - since > patience),
        is_crashing: launches.is_crashing(),
        last_resize: last.last_resize.or(recorded_resize),
    };
    (estimate, FleetMemory { startup, intake, launches, shortfall, ..last.clone() })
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
