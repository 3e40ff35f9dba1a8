//! What `fallback`, `budget` and warm pools promise.

use super::site::{SQS, batch, direct, scaler_on, sidekiq};
use backlog_scaler_core::model::{Code, DAY, HOUR, Hold, HoldKind};
use backlog_scaler_core::simulate::dice::Draws;
use backlog_scaler_core::simulate::spot::Supply;
use backlog_scaler_core::simulate::trace::{Message, Trace};
use backlog_scaler_core::simulate::{Conditions, Experiment, Fallback, Mishaps, Score, WarmPool};
use backlog_scaler_gauntlet::{ORIGIN, Run, Scenario, Tick};

const ALL: u32 = u32::MAX;
const TWO_FLEETS: &str = "price: 0.3; fallback: {fleet: {asg: {name: dear}}, price: 1}";

/// Seconds: of a job, of the promise and of a start-up.
type Work = [f64; 3];
const SHORT: Work = [15.0, 300.0, 90.0];
const LONG: Work = [600.0, 3600.0, 300.0];

/// Random arrivals keep so many workers busy, give or take a wave, until half an hour before the end.
fn world(seed: u64, [duration, latency, startup]: Work, workers: f64, end: f64, keys: &str) -> Scenario {
    let keys = format!("control: direct; latency: {latency}; startup: {startup}; duration: {duration}; {keys}");
    let source = if keys.contains("drain") { sidekiq(&["q"]) } else { "[{sqs: {queue: q}}]".to_owned() };
    let scaler = scaler_on(&source, "{asg: {name: g}}", &keys);
    let (mut luck, mut messages, mut arrival) = (fastrand::Rng::with_seed(seed), Vec::new(), 0.0);
    while arrival < end - 1800.0 {
        messages.push(Message { arrival, duration: duration * luck.between(0.5, 1.5), ..Message::default() });
        arrival += luck.exponential() * duration / workers / (1.0 + 0.3 * (arrival / 2000.0).sin());
    }
    let conditions = Conditions {
        queues: vec![("q".into(), latency)],
        startup,
        is_lifelike: true,
        is_rough: true,
        end: Some(end),
        fallback: scaler.fallback.as_ref().map(|_| Fallback { startup, max: 1000 }),
        concurrency: 1,
        max: 1000,
        mishaps: Mishaps { visibility: 120.0, ..Mishaps::default() },
        ..Conditions::default()
    };
    Scenario::new(scaler, conditions, messages)
}

fn on_spot(mut world: Scenario, spot: &[(f64, u32)]) -> Scenario {
    world.conditions.spot = spot.to_vec();
    world
}

fn hourly() -> Vec<f64> {
    (1..48).map(|hour| f64::from(hour) * HOUR).collect()
}

fn dear(tick: &Tick) -> u32 {
    tick.fallback.unwrap().desired
}

fn between(run: &Run, from: f64, to: f64) -> impl Iterator<Item = &Tick> {
    run.ticks.iter().filter(move |tick| (from..to).contains(&tick.at))
}

fn first(run: &Run, code: Code) -> Option<f64> {
    run.ticks.iter().find(|tick| tick.reasons.iter().any(|reason| reason.code == code)).map(|tick| tick.at)
}

/// Prints the figures of each case, and the ticks of one that fails.
#[derive(Default)]
struct Cases(Vec<String>);

impl Cases {
    fn check(&mut self, holds: bool, run: &Run, figures: String) {
        println!("{holds}: {figures}");
        if !holds {
            run.ticks.iter().for_each(|tick| println!("  {tick}"));
            self.0.push(figures);
        }
    }

    fn must_all_hold(self) {
        assert!(self.0.is_empty(), "{:#?}", self.0);
    }
}

#[test]
fn with_spot_always_there_the_fallback_costs_next_to_nothing() {
    let mut cases = Cases::default();
    for (seed, work) in (0..6).zip([SHORT, LONG].into_iter().cycle()) {
        let mut world = world(seed, work, 12.0, 8.0 * HOUR, &format!("scale_in: gradual; {TWO_FLEETS}"));
        (world.cold_starts, world.conditions.mishaps.boot_spread) = (hourly(), 0.3);
        let run = world.run();
        let share = run.score.fallback_minutes / 60.0 / run.score.money(&world.scaler).unwrap();
        cases.check(share < 0.01, &run, format!("seed {seed}: {share:.4} of the bill"));
    }
    cases.must_all_hold();
}

#[test]
fn with_spot_never_there_the_bill_is_on_demands() {
    let mut cases = Cases::default();
    for (seed, work) in (0..4).zip([SHORT, LONG].into_iter().cycle()) {
        for keys in ["scale_in: gradual", "scale_in: gradual; on_time: 99%", "scale_in: drain"] {
            let [(_, alone), (run, both)] = [("price: 1", ALL), (TWO_FLEETS, 0)].map(|(fleets, spot)| {
                let world = world(seed, work, 12.0, 8.0 * HOUR, &format!("{keys}; {fleets}"));
                let world = Scenario { cold_starts: hourly(), ..on_spot(world, &[(0.0, spot)]) };
                let run = world.run();
                let figures = (run.score.money(&world.scaler).unwrap(), run.score.on_time);
                (run, figures)
            });
            let figures =
                format!("seed {seed}, {keys}: {:.3}, on time {:.3} against {:.3}", both.0 / alone.0, both.1, alone.1);
            cases.check(both.0 <= 1.05 * alone.0 && both.1 >= alone.1 - 0.02, &run, figures);
        }
    }
    cases.must_all_hold();
}

/// The work would cost about three times the budget. The budget's day starts with the run, at 08:00 UTC.
fn overload(work: Work, keys: &str) -> Scenario {
    let world = world(1, work, 12.0, DAY, &format!("budget: {{per_day: 100, zone: Etc/GMT+8}}; {keys}"));
    let mut world = Scenario { cold_starts: hourly(), ..world };
    // Long jobs are not given the time to finish.
    world.conditions.grace = Some(120.0);
    world
}

#[test]
fn a_day_of_overload_keeps_to_the_budget() {
    let mut cases = Cases::default();
    for (work, scale_in, is_guarded) in [
        ([40.0, 600.0, 90.0], "scale_in: gradual", false),
        ([40.0, 600.0, 90.0], "max: 1000", false),
        (LONG, "max: 1000", false),
        (LONG, "max: 1000", true),
        (LONG, "guard: true", true),
        (LONG, "scale_in: when-idle", false),
        (LONG, "scale_in: drain", false),
    ] {
        for (fleets, spot) in [("price: 1", ALL), (TWO_FLEETS, 3)] {
            let mut world = on_spot(overload(work, &format!("{scale_in}; {fleets}")), &[(0.0, spot)]);
            world.conditions.platform.is_guarded = is_guarded;
            let run = world.run();
            let (spent, lost) = (run.score.money(&world.scaler).unwrap(), run.score.lost);
            let (warned, bound) = (first(&run, Code::BudgetLow), first(&run, Code::OverBudget));
            // A fleet that cannot shrink under load is paced from its first hour, with nearly all of the money left.
            let is_paced = work == LONG && !scale_in.contains("drain") && !scale_in.contains("guard");
            let is_in_time =
                if is_paced { bound.is_some_and(|at| at < HOUR) } else { warned.is_some() && warned < bound };
            let holds = (80.0..=105.0).contains(&spent) && lost == 0 && is_in_time;
            let case = format!("{work:?}, {scale_in}, guard {is_guarded}, spot {spot}");
            cases.check(
                holds,
                &run,
                format!("{case}: spent {spent:.1}, lost {lost}, warned {warned:?}, bound {bound:?}"),
            );
        }
    }
    cases.must_all_hold();
}

#[test]
fn a_guarded_fleet_may_spend_on_its_peak_what_its_night_does_not_need() {
    for seed in 0..3 {
        let run = |keys: &str| {
            let mut world = world(seed, [240.0, 1800.0, 300.0], 20.0, DAY, &format!("guard: true; price: 1; {keys}"));
            // Five busy hours, and a tenth of that work at other times.
            let mut turn = (0..10).cycle();
            world.messages.retain(|it| (4.0 * HOUR..9.0 * HOUR).contains(&it.arrival) || turn.next() == Some(0));
            (world.conditions.grace, world.conditions.platform.is_guarded) = (Some(90.0), true);
            world.cold_starts = hourly();
            let score = world.run().score;
            (score.on_time, score.money(&world.scaler).unwrap())
        };
        let (on_time, usual) = run("max: 1000");
        let capped = run(&format!("budget: {{per_day: {}, zone: Etc/GMT+8}}", 1.5 * usual));
        assert!(capped.0 >= on_time && on_time > 0.99, "{seed}: {capped:?} against {on_time}");
    }
}

#[test]
fn the_days_spending_is_summed_across_cold_starts() {
    let mut world = overload([40.0, 600.0, 90.0], "scale_in: gradual; price: 1");
    world.cold_starts = (1..200).map(|turn| 420.0 * f64::from(turn)).collect();
    let spent = world.run().score.money(&world.scaler).unwrap();
    assert!((95.0..=103.0).contains(&spent), "{spent}");
}

#[test]
fn a_hold_overrides_the_budget() {
    let mut world = on_spot(overload([40.0, 600.0, 90.0], &format!("scale_in: gradual; {TWO_FLEETS}")), &[(0.0, 3)]);
    let kind = HoldKind::Between { min: Some(8), max: None };
    world.holds = vec![(ORIGIN + 20.0 * HOUR, Hold { kind, until: ORIGIN + 21.0 * HOUR, note: None })];
    let run = world.run();
    let workers = |hour: f64| between(&run, hour * HOUR, DAY).next().map(|it| it.fleet.serving + dear(it)).unwrap();
    let sizes = [19.9, 20.1, 20.9, 21.2].map(workers);
    assert!(matches!(sizes, [0, (8..), (8..), 0]), "{sizes:?}");
}

#[test]
fn when_spot_returns_the_fallback_is_given_up_with_no_job_lost() {
    const BACK: f64 = 2.0 * HOUR;
    let mut cases = Cases::default();
    for (seed, work) in (0..4).zip([SHORT, LONG].into_iter().cycle()) {
        for (scale_in, is_guarded) in
            [("max: 1000", false), ("scale_in: when-idle", false), ("scale_in: drain", false), ("max: 1000", true)]
        {
            let world = world(seed, work, 12.0, 6.0 * HOUR, &format!("{scale_in}; {TWO_FLEETS}"));
            let mut world = Scenario { cold_starts: hourly(), ..on_spot(world, &[(0.0, 0), (BACK, ALL)]) };
            // Work ends two hours before the run does. A removed worker has half a minute.
            world.messages.retain(|message| message.arrival < 4.0 * HOUR);
            (world.conditions.grace, world.conditions.platform.is_guarded) = (Some(30.0), is_guarded);
            let run = world.run();
            let sizes: Vec<_> = between(&run, BACK, DAY).map(dear).collect();
            let (rises, minutes) =
                (sizes.windows(2).filter(|it| it[1] > it[0]).count(), sizes.iter().position(|&it| it == 0));
            // Unless a worker can be stopped safely, the fallback has to wait for the queue to be idle.
            let waits_for_idle =
                scale_in.contains("when-idle") || (work == LONG && scale_in.contains("max") && !is_guarded);
            let is_given_up = minutes.is_some_and(|minutes| waits_for_idle || minutes <= 40);
            let Score { lost, on_time, .. } = run.score;
            let case = format!("seed {seed}, {scale_in}, guard {is_guarded}");
            let figures = format!(
                "{case}: from {} to none in {minutes:?} min, {rises} rises, lost {lost}, on time {on_time:.3}",
                sizes[0]
            );
            cases.check(sizes[0] > 0 && is_given_up && rises == 0 && lost == 0 && on_time >= 0.99, &run, figures);
        }
    }
    cases.must_all_hold();
}

#[test]
fn shadow_changes_neither_fleet() {
    let keys = format!("scale_in: drain; shadow: true; {TWO_FLEETS}");
    let mut world = on_spot(world(1, SHORT, 12.0, HOUR, &keys), &[(0.0, 2)]);
    world.conditions.min = 5;
    let run = world.run();
    assert!(first(&run, Code::Fallback).is_some());
    assert!(run.ticks.iter().all(|tick| (tick.size, dear(tick)) == (5, 0)));
}

#[test]
fn a_freeze_keeps_both_fleets() {
    for scale_in in ["gradual", "drain"] {
        // While it lasts, Spot goes altogether and then returns, and the work ends.
        let spot = [(0.0, 4), (1.2 * HOUR, 0), (1.5 * HOUR, ALL)];
        let world = world(1, SHORT, 12.0, 3.0 * HOUR, &format!("scale_in: {scale_in}; {TWO_FLEETS}"));
        let holds = vec![(ORIGIN + HOUR, Hold { kind: HoldKind::Freeze, until: ORIGIN + DAY, note: None })];
        let run = Scenario { holds, cold_starts: hourly(), ..on_spot(world, &spot) }.run();
        let mut sizes: Vec<_> = between(&run, HOUR, DAY).map(|tick| (tick.fleet.desired, dear(tick))).collect();
        sizes.dedup();
        assert!(matches!(sizes[..], [(5.., 1..)]), "{scale_in}: {sizes:?}");
    }
}

#[test]
fn both_fleets_are_as_punctual_as_on_demand_for_less() {
    let Scenario { scaler, conditions, messages, .. } =
        world(1, SHORT, 12.0, 8.0 * HOUR, &format!("scale_in: gradual; on_time: 99%; {TWO_FLEETS}"));
    let experiment =
        Experiment { scaler: &scaler, conditions, duration: 15.0, queue_length: Some(4.0), forget_every: None };
    let trace = Trace { messages, origin: None };
    let supply = Supply::parse("time,share\n0,1\n2h,0\n3h,1\n5h,0.25\n6h,1", &trace).unwrap();
    let figures = experiment.run_on_spot(&trace, &supply, |_| {}).map(|it| (it.score.on_time, it.money.unwrap()));
    println!("{figures:?}");
    let [on_demand, spot, both, keda] = figures;
    assert!(spot.0 < 0.9 && both.0 >= 0.99 && keda.0 >= 0.99, "{figures:?}");
    assert!(spot.1 < both.1 && both.1 < 0.6 * on_demand.1, "{figures:?}");
}

#[test]
fn a_warm_pool_keeps_a_promise_that_is_shorter_than_a_cold_start() {
    let on_time = |size| {
        let scaler = direct(SQS, "startup: 400; warm_startup: 30");
        let mut world = super::site::world(scaler, batch(0.0, 50, 25.0), Mishaps::default());
        world.conditions.warm_pool = Some(WarmPool { size, startup: 30.0 });
        world.run().score.on_time
    };
    assert_eq!([0, 10].map(on_time), [0.0, 1.0]);
}

#[test]
fn spot_that_comes_and_goes_within_a_boot_or_two_does_not_starve_the_queue() {
    let mut cases = Cases::default();
    for (there, gone) in [(4.0, 4.0), (4.0, 1.0), (6.0, 2.0), (8.0, 2.0), (4.0, 20.0)] {
        let turns = (0..200).map(|turn| HOUR + 60.0 * (there + gone) * f64::from(turn));
        let spot: Vec<_> = turns.flat_map(|at| [(at, 0), (at + 60.0 * gone, ALL)]).collect();
        let world = world(1, [240.0, 1800.0, 300.0], 12.0, 6.0 * HOUR, &format!("scale_in: gradual; {TWO_FLEETS}"));
        let run = Scenario { cold_starts: hourly(), ..on_spot(world, &spot) }.run();
        let on_time = run.score.on_time;
        cases.check(on_time >= 0.97, &run, format!("there for {there} min, and gone for {gone}: {on_time:.3}"));
    }
    cases.must_all_hold();
}

#[test]
fn workers_that_cannot_be_taken_away_do_not_overspend_the_next_day() {
    let mut world = overload(LONG, "max: 1000; price: 1");
    // The work starts late in the evening, with all of the day's money left, and goes on.
    world.messages.iter_mut().for_each(|message| message.arrival += 22.0 * HOUR);
    (world.conditions.end, world.conditions.platform.is_guarded) = (Some(2.0 * DAY), true);
    let run = world.run();
    let spent = between(&run, DAY, 2.0 * DAY).map(|tick| f64::from(tick.fleet.all)).sum::<f64>() / 60.0;
    assert!((80.0..=105.0).contains(&spent), "{spent}");
}

#[test]
fn successors_that_are_still_starting_are_not_taken_for_idle() {
    for seed in 0..6 {
        let world = world(seed, [600.0, 3600.0, 480.0], 12.0, 6.0 * HOUR, &format!("scale_in: gradual; {TWO_FLEETS}"));
        let mut world =
            on_spot(world, &[(0.0, 0), (1.5 * HOUR, ALL), (3.0 * HOUR, 0), (3.2 * HOUR, 3), (4.0 * HOUR, ALL)]);
        world.conditions.mishaps.in_service = Some(30.0);
        assert_eq!(first(&world.run(), Code::Untaken), None, "seed {seed}");
    }
}
