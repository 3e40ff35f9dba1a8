//! Bad days from end to end: the cases that were reported, and what must hold on any such day.

use proptest::prelude::*;

use super::site::*;
use backlog_scaler_core::model::{Code, HOUR};
use backlog_scaler_core::simulate::trace::Message;
use backlog_scaler_core::simulate::{Incident, Mishaps};
use backlog_scaler_gauntlet::Scenario;

#[test]
fn a_bottleneck_holds_a_small_fleet_whatever_the_promise() {
    for settings in ["latency: 300", "latency: 120", "latency: 180; on_time: 99%"] {
        for seed in 0..5 {
            let run = world(direct(SQS, settings), flow(seed, 24.0, 25.0), bottleneck(8.0)).run();
            let (highest, later) = (peak(&run.ticks), peak(between(&run, 90.0, 150.0)));
            assert!(
                highest <= 120 && later <= 40 && ever(&run, Code::Saturated),
                "{settings}: {highest}, then {later}"
            );
        }
    }
}

#[test]
fn a_batch_behind_a_bottleneck_does_not_swing_the_fleet() {
    for (slots, grace) in [(12.0, None), (16.0, None), (16.0, Some(120.0)), (16.0, Some(600.0))] {
        let mut world =
            world(direct(SQS, ""), [flow(1, 24.0, 25.0), batch(30.0, 1000, 25.0)].concat(), bottleneck(slots));
        world.conditions.grace = grace;
        let run = world.run();
        let (first, later) = (peak(between(&run, 0.0, 40.0)), peak(between(&run, 45.0, 150.0)));
        assert!(later <= first && !ever(&run, Code::Failing), "{slots} slots, grace {grace:?}: {first}, then {later}");
    }
}

#[test]
fn a_start_up_that_outlasts_a_stall_is_still_learned() {
    let mut world = world(direct(SQS, ""), flow(1, 24.0, 25.0), Mishaps::default());
    world.conditions.startup = 600.0;
    let run = world.run();
    assert!(ever(&run, Code::Startup) && !ever(&run, Code::Untaken) && run.score.on_time > 0.75, "{:?}", run.score);
}

#[test]
fn a_promise_that_leaves_one_round_of_jobs_is_kept() {
    let run = world(direct(SQS, "latency: 180"), batch(5.0, 300, 25.0), Mishaps::default()).run();
    assert_eq!(run.score.on_time, 1.0);
}

#[test]
fn jobs_that_hang_buy_no_more_workers_than_the_plain_rule() {
    for settings in ["latency: 300", "latency: 120", "latency: 180; on_time: 99%"] {
        let hang = Mishaps { hang: Some((1800.0, 3600.0)), ..Mishaps::default() };
        let world = world(direct(SQS, settings), flow(1, 24.0, 25.0), hang);
        let run = world.run();
        let (highest, is_stalled) = (peak(between(&run, 30.0, 60.0)), ever(&run, Code::Stalled));
        let verdict = world.judge(run.score);
        assert!(is_stalled && highest <= verdict.yardstick.peak && verdict.cost() < 1.0, "{highest} {verdict}");
    }
}

#[test]
fn the_first_job_that_scale_in_kills_is_the_last() {
    // The oldest worker has the longest job, and AWS removes the oldest first.
    let mut jobs = [batch(1.0, 30, 2400.0), batch(10.0, 15, 2400.0)].concat();
    jobs[..3].iter_mut().for_each(|job| job.duration = 4000.0);
    let mut world = world(direct(SQS, "duration: 2400; latency: 3000"), jobs, Mishaps::default());
    (world.conditions.grace, world.cold_starts) = (Some(30.0), vec![70.0 * 60.0, 100.0 * 60.0]);
    let run = world.run();
    let cut = run.ticks.iter().find(|tick| tick.size < tick.fleet.desired).unwrap().at;
    let alarm = run.ticks.iter().find(|tick| said(tick, Code::KillingJobs).is_some()).unwrap().at;
    let cuts = run.ticks.iter().filter(|tick| tick.size < tick.fleet.desired && tick.working > 0).count();
    assert_eq!((run.score.lost > 0, cuts, run.score.stranded, run.score.final_capacity), (true, 1, 0, 0));
    assert!(alarm - cut <= 600.0 && !ever(&run, Code::Failing), "cut at {cut}, and seen at {alarm}");
}

#[test]
fn by_default_jobs_that_a_trouble_holds_up_are_not_killed() {
    let hang = Mishaps { hang: Some((1800.0, 3600.0)), ..Mishaps::default() };
    for (name, mishaps) in [("bottleneck", bottleneck(12.0)), ("hang", hang)] {
        for sources in [SQS.to_owned(), sidekiq(&["q"])] {
            let jobs = [flow(1, 24.0, 25.0), batch(31.0, 1000, 25.0)].concat();
            let mut world = world(by_default(&sources, "latency: 180; grace: 120"), jobs, mishaps.clone());
            (world.conditions.grace, world.conditions.end) = (Some(120.0), Some(5.0 * HOUR));
            world.cold_starts = vec![45.0 * 60.0];
            let run = world.run();
            let is_explained = |tick| said(tick, Code::ScaleInAssumed).is_some_and(|it| it.contains("seem held up"));
            assert_eq!((run.score.lost, run.score.final_capacity), (0, 0), "{name} on {sources}");
            assert!(run.ticks.iter().any(is_explained), "{name} on {sources}");
        }
    }
}

#[test]
fn by_default_slow_jobs_in_more_slots_than_was_said_are_not_killed_as_failures() {
    for messages in [1500, 6000] {
        let scaler = by_default(SQS, "duration: 60; concurrency: 2; max: 375");
        let mut world = world(scaler, batch(5.0, messages, 60.0), bottleneck(85.0));
        (world.conditions.concurrency, world.conditions.grace) = (4, Some(120.0));
        let score = world.run().score;
        assert_eq!((score.lost, score.final_capacity), (0, 0), "{messages}");
    }
}

#[test]
fn by_default_the_fleet_comes_down_once_jobs_are_quick_again() {
    for seed in 0..5 {
        let rush = flow(seed, 110.0, 25.0).into_iter().filter(|job| (2400.0..4200.0).contains(&job.arrival));
        let mut jobs: Vec<_> = rush.chain(flow(9 - seed, 10.0, 25.0)).collect();
        jobs.iter_mut().filter(|job| (3900.0..4500.0).contains(&job.arrival)).for_each(|job| job.duration *= 8.0);
        let mut world = world(by_default(SQS, "max: 200; grace: 120"), jobs, Mishaps::default());
        world.conditions.grace = Some(120.0);
        let run = world.run();
        let is_over = between(&run, 110.0, 150.0).all(|tick| tick.size <= 20 && said(tick, Code::Saturated).is_none());
        assert!(is_over && run.score.killed == 0, "{seed}: {} workers", peak(between(&run, 110.0, 150.0)));
    }
}

#[test]
fn by_default_poison_and_prefetch_keep_no_workers_and_touch_no_budget() {
    let poison = Mishaps { poison: 0.05, visibility: 900.0, ..Mishaps::default() };
    for mishaps in [poison, Mishaps { prefetch: 4, ..Mishaps::default() }] {
        let jobs = [flow(1, 24.0, 25.0), batch(60.0, 400, 25.0)].concat();
        let [assumed, gradual] = [by_default, direct].map(|scaler| {
            let mut world =
                world(scaler(SQS, "price: 1; budget: {per_day: 1000}; grace: 120"), jobs.clone(), mishaps.clone());
            world.conditions.grace = Some(120.0);
            world.run()
        });
        let cost = assumed.score.instance_minutes / gradual.score.instance_minutes;
        assert!(cost < 1.25 && !ever(&assumed, Code::OverBudget), "{cost}");
    }
}

#[test]
fn by_default_jobs_that_outlast_a_short_grace_are_not_killed() {
    for (sources, settings) in [(SQS.to_owned(), "duration: 100"), (sidekiq(&["q"]), "duration: 20; longest: 120")] {
        let jobs = [flow(1, 2.0, 100.0), batch(30.0, 100, 100.0)].concat();
        let mut world =
            world(by_default(&sources, &format!("latency: 600; grace: 30; {settings}")), jobs, Mishaps::default());
        world.conditions.grace = Some(30.0);
        let score = world.run().score;
        assert_eq!((score.lost, score.final_capacity), (0, 0), "{settings}");
    }
}

#[test]
fn a_fleet_that_cannot_undo_its_growth_grows_warily() {
    for seed in 0..4 {
        let jobs = [flow(seed, 60.0, 12.0), batch(40.0, 1500, 12.0)].concat();
        let [exposed, safe] = ["", "grace: 200"].map(|grace| {
            let scaler = by_default(SQS, &format!("latency: 600; duration: 12; longest: 200; {grace}"));
            world(scaler, jobs.clone(), Mishaps::default()).run()
        });
        let (wary, bold) = (peak(&exposed.ticks), peak(&safe.ticks));
        assert!(3 * wary <= 2 * bold && exposed.score.on_time >= 0.99, "{wary} against {bold}: {:?}", exposed.score);
    }
}

#[test]
fn long_jobs_that_survive_scale_in_raise_no_alarm() {
    let world = world(
        direct(SQS, "duration: 660; latency: 2700"),
        [flow(1, 1.5, 660.0), batch(20.0, 100, 660.0)].concat(),
        Mishaps::default(),
    );
    let run = world.run();
    assert!(!ever(&run, Code::KillingJobs) && run.score.interrupted > 0 && run.score.on_time == 1.0, "{:?}", run.score);
}

#[test]
fn stragglers_do_not_stretch_the_duration() {
    // One job in fifty takes 500 s, and the mean is 25 s.
    let mut jobs: Vec<_> = (0..4).flat_map(|turn| batch(10.0 + 40.0 * f64::from(turn), 300, 15.3)).collect();
    jobs.iter_mut().skip(49).step_by(50).for_each(|job| job.duration = 500.0);
    let world = world(direct(SQS, "latency: 900; longest: 600"), jobs, Mishaps::default());
    let run = world.run();
    assert!(run.ticks.iter().all(|tick| (14.0..40.0).contains(&duration(tick))));
    assert!(world.judge(run.score).cost() < 1.5);
}

#[test]
fn a_fleet_that_was_taken_away_teaches_nothing() {
    let incidents = vec![(HOUR, Incident::AllReclaimed)];
    let gone = Mishaps { incidents, no_launches: Some((HOUR, 1.5 * HOUR)), visibility: 1800.0, ..Mishaps::default() };
    let run = world(direct(SQS, "duration: 660; latency: 2700"), flow(1, 0.6, 660.0), gone).run();
    let longest = run.ticks.iter().map(duration).fold(0.0, f64::max);
    assert!(longest < 900.0 && !ever(&run, Code::KillingJobs), "{longest}");
}

#[test]
fn workers_that_a_fifo_queue_cannot_feed_are_let_go() {
    let jobs = batch(5.0, 600, 30.0).into_iter().zip(0..).map(|(job, n)| Message { group: 1 + n % 3, ..job });
    let run = world(direct(SQS, "duration: 30; max: 50"), jobs.collect(), Mishaps::default()).run();
    assert!(between(&run, 20.0, 100.0).all(|tick| tick.size <= 7 && said(tick, Code::Untaken).is_some()));
    assert_eq!(run.score.stranded, 0);
}

#[test]
fn a_wrong_concurrency_is_found_out_and_named() {
    let jobs = [flow(1, 96.0, 25.0), batch(60.0, 1100, 25.0)].concat();
    let run = |told: usize, slots: usize| {
        let mut world = world(direct(SQS, &format!("concurrency: {told}")), jobs.clone(), Mishaps::default());
        world.conditions.concurrency = slots;
        world.run()
    };
    for (told, slots) in [(8, 4), (1, 8)] {
        let (wrong, right) = (run(told, slots), run(slots, slots));
        let cost = wrong.score.instance_minutes / right.score.instance_minutes;
        assert!(wrong.score.on_time >= 0.99 && cost < 1.75, "told {told}: {} at {cost}", wrong.score.on_time);
        assert!(ever(&wrong, Code::WrongConcurrency) && !ever(&right, Code::WrongConcurrency));
    }
}

#[test]
fn duds_and_slow_warm_ups_are_made_up_for_with_or_without_a_share() {
    let on_time = |settings| {
        let poor = Mishaps { duds: 0.25, warm_up: Some((180.0, 2.5)), ..Mishaps::default() };
        world(direct(SQS, settings), flow(1, 48.0, 25.0), poor).run().score.on_time
    };
    let (plain, with_share) = (on_time(""), on_time("on_time: 99%"));
    assert!(with_share >= 0.98 && with_share >= plain - 0.001, "{plain} and {with_share}");
}

#[test]
fn one_worker_that_fails_every_job_is_no_outage() {
    let rot = Mishaps { incidents: vec![(2100.0, Incident::Rot)], dead_letter: Some(20), ..Mishaps::default() };
    let run = world(direct(SQS, ""), [flow(1, 24.0, 25.0), batch(40.0, 288, 25.0)].concat(), rot).run();
    let is_cut_under_load = between(&run, 35.0, 150.0).any(|tick| tick.waiting > 100 && tick.size < tick.fleet.desired);
    assert!(!ever(&run, Code::Failing) && !is_cut_under_load && run.score.on_time > 0.97, "{:?}", run.score);
}

#[test]
fn the_queue_that_fails_is_named_warm_or_cold() {
    let sources = sidekiq(&["critical, latency: 1m, duration: 3s", "default"]);
    let jobs = [flow(1, 30.0, 3.0), on_queue(1, flow(2, 24.0, 25.0))].concat();
    let outage = Mishaps { outage: Some((1800.0, 5400.0)), failing_queue: Some(1), ..Mishaps::default() };
    let mut world = world(direct(&sources, ""), jobs, outage);
    let warm = world.run();
    world.cold_starts = vec![3000.0, 4000.0];
    let cold = world.run();
    for run in [&warm, &cold] {
        assert!(
            between(run, 40.0, 90.0).all(|tick| said(tick, Code::Failing).is_some_and(|it| it.starts_with("default")))
        );
    }
    let [warm, cold] = [&warm, &cold].map(|run| peak(between(run, 40.0, 90.0)));
    assert!(cold <= 2 * warm, "{warm} became {cold}");
}

#[test]
fn steady_queues_that_share_totals_expect_no_spikes() {
    let sources = sidekiq(&["critical, latency: 1m, duration: 3s", "default", "low, latency: 1h"]);
    let jobs = [flow(1, 14.0, 3.0), on_queue(1, flow(2, 40.0, 25.0)), on_queue(2, flow(3, 20.0, 25.0))].concat();
    let run = world(direct(&sources, "on_time: 99%; concurrency: 4"), jobs, Mishaps::default()).run();
    assert!(!ever(&run, Code::Expected) && run.score.on_time >= 0.98, "{:?}", run.score);
}

proptest! {
    #![proptest_config(seeded(60))]

    /// The backlog grows without end, to thousands of workers' worth by the plain rule.
    #[test]
    fn while_completions_stay_level_the_fleet_stays_bounded(
        seed: u64, slots in 4..40u32, overload in 1.2..4.0, latency in 120..900u32, has_share: bool,
    ) {
        let settings = format!("latency: {latency}; {}", if has_share { "on_time: 99%" } else { "" });
        let jobs = flow(seed, overload * f64::from(slots) * 60.0 / 25.0, 25.0);
        let mut world = world(direct(SQS, &settings), jobs, bottleneck(slots.into()));
        world.conditions.max = 100_000;
        let run = world.run();
        // It keeps somewhat more than the arrivals would need, in case the bottleneck lifts.
        let late = between(&run, 90.0, 150.0);
        let mean = late.clone().map(|tick| f64::from(tick.size)).sum::<f64>() / late.count() as f64;
        prop_assert!(mean <= (2.0 * overload + 1.0) * f64::from(slots), "{mean} workers");

        // Where busy workers may not go, it stays as large as it got before the bottleneck was seen.
        (world.scaler, world.conditions.grace) = (by_default(SQS, &settings), Some(120.0));
        let run = world.run();
        let (early, late) = (peak(between(&run, 0.0, 60.0)), peak(between(&run, 60.0, 150.0)));
        prop_assert!(late <= (early * 5 / 4).max(6 * slots), "{early} became {late}");
    }

    #[test]
    fn a_cold_start_in_a_trouble_does_not_multiply_the_fleet(seed: u64, trouble in 0..4usize, minute in 50..80u32, is_sqs: bool) {
        let (span, none) = (Some((1800.0, 5400.0)), Mishaps::default());
        let mishaps = [bottleneck(8.0), Mishaps { outage: span, ..none.clone() }, Mishaps { hang: span, ..none.clone() }, none];
        let mut jobs = flow(seed, 24.0, 25.0);
        if trouble == 3 {
            jobs.iter_mut().zip(0..).for_each(|(job, n)| job.group = 1 + n % 3);
        }
        let sources = if is_sqs || trouble == 3 { SQS.to_owned() } else { sidekiq(&["q"]) };
        let mut world = world(direct(&sources, ""), jobs, mishaps[trouble].clone());
        let warm = world.run();
        world.cold_starts = vec![60.0 * f64::from(minute)];
        let (before, after) = (peak(between(&warm, 45.0, 90.0)), peak(between(&world.run(), 45.0, 90.0)));
        // What was learned of the trouble is lost, and it takes a trial of three times the size to learn it again.
        prop_assert!(after <= (3 * before).max(36), "{before} became {after}");
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    /// In any world of the gauntlet, given time.
    #[test]
    fn every_finite_trace_ends(seed: u64) {
        let mut world = Scenario::draw(seed).unwrap();
        world.conditions.end = world.conditions.end.map(|end| end + 20.0 * HOUR);
        let last = world.run().ticks.pop().unwrap();
        prop_assert_eq!((last.waiting, last.working), (0, 0), "seed {}", seed);
        prop_assert!(last.size <= world.scaler.bounds.min.max(2), "seed {seed}: {last}");
    }
}
