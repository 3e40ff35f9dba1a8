//! Days on which what the scaler is told is wrong, or what it sees is misleading.

use super::site::*;
use backlog_scaler_core::model::{Code, HOUR};
use backlog_scaler_core::simulate::Mishaps;
use backlog_scaler_core::simulate::trace::Message;
use backlog_scaler_gauntlet::Scenario;

fn batches(every_minutes: f64, count: usize, duration: f64) -> Vec<Message> {
    let minutes = (0..).map(|turn| 5.0 + every_minutes * f64::from(turn)).take_while(|&minute| minute < 150.0);
    let mut dice = fastrand::Rng::with_seed(1);
    let jobs = minutes.flat_map(|minute| batch(minute, count, duration));
    jobs.map(|job| Message { duration: duration * (0.8 + 0.4 * dice.f64()), ..job }).collect()
}

#[test]
fn a_queue_that_has_only_batches_learns_its_duration() {
    let run = world(direct(SQS, "latency: 600; duration: 10"), batches(30.0, 400, 50.0), Mishaps::default()).run();
    let learned = duration(run.ticks.last().unwrap());
    assert!((35.0..60.0).contains(&learned) && !ever(&run, Code::Saturated), "{learned}");
}

#[test]
fn batches_behind_a_bottleneck_do_not_stretch_the_duration() {
    for slots in [6.0, 10.0] {
        let run = world(direct(SQS, ""), batches(30.0, 300, 25.0), bottleneck(slots)).run();
        let (first, last) = (peak(between(&run, 0.0, 30.0)), peak(between(&run, 120.0, 150.0)));
        let longest = run.ticks.iter().map(duration).fold(0.0, f64::max);
        assert!(longest < 40.0 && last <= first * 3 / 2, "{slots} slots: {longest} s, {first} and then {last} workers");
    }
}

#[test]
fn a_boot_does_not_prove_that_more_workers_finish_more() {
    for (slots, count, minutes) in [(20.0, 1000, 40.0), (8.0, 400, 40.0), (40.0, 1000, 20.0)] {
        for cold_starts in [vec![], vec![HOUR, 2.0 * HOUR]] {
            let world = world(direct(SQS, "latency: 900"), batches(minutes, count, 25.0), bottleneck(slots));
            let run = Scenario { cold_starts, ..world }.run();
            let (first, most) = (peak(between(&run, 0.0, 8.0)), peak(&run.ticks));
            // The first minutes of a batch may pass for slower jobs, until a larger fleet has been tried.
            let longest = duration(run.ticks.last().unwrap());
            assert!(longest < 50.0 && most <= 4 * first, "{slots} slots: {longest} s, {first} and then {most} workers");
        }
    }
}

#[test]
fn queues_that_share_a_bottleneck_do_not_prove_each_other_slow() {
    let sources = sidekiq(&["critical, latency: 2m", "default"]);
    for seed in 0..8 {
        let jobs = [flow(seed, 12.0, 25.0), on_queue(1, flow(seed + 9, 24.0, 25.0))].concat();
        let run = world(direct(&sources, ""), jobs, bottleneck(8.0)).run();
        let later = peak(between(&run, 60.0, 150.0));
        assert!(later <= 120, "seed {seed}: {later} workers");
    }
}

#[test]
fn a_batch_each_quarter_of_an_hour_is_expected() {
    let jobs = [flow(1, 6.0, 25.0), batches(15.0, 100, 25.0)].concat();
    let mut world = world(direct(SQS, "latency: 120; on_time: 99%"), jobs, Mishaps::default());
    world.conditions.scored_from = HOUR;
    let run = world.run();
    assert!(ever(&run, Code::Expected) && run.score.on_time >= 0.99, "{:?}", run.score);
}

#[test]
fn a_batch_that_can_wait_for_a_boot_gets_no_workers_ahead() {
    let jobs = [flow(1, 6.0, 25.0), batches(15.0, 100, 25.0)].concat();
    let run = world(direct(SQS, "latency: 600; on_time: 99%"), jobs, Mishaps::default()).run();
    assert!(!ever(&run, Code::Expected) && run.score.on_time >= 0.99, "{:?}", run.score);
}

#[test]
fn a_brokers_first_minutes_raise_no_alarm_at_any_phase_of_the_tick() {
    for phase in [0.0, 13.0, 31.0, 47.0, 59.0] {
        let mut world = world(direct(&sidekiq(&["q"]), ""), batches(50.0, 600, 25.0), Mishaps::default());
        world.conditions.phase = phase;
        let run = world.run();
        assert!(!ever(&run, Code::Failing) && run.score.on_time == 1.0, "phase {phase}: {:?}", run.score);
    }
}

#[test]
fn draining_leaves_no_fleet_of_duds() {
    let duds = Mishaps { duds: 0.3, ..Mishaps::default() };
    for seed in 0..4 {
        let run = world(direct(&sidekiq(&["q"]), "scale_in: drain"), flow(seed, 24.0, 25.0), duds.clone()).run();
        assert!(run.score.on_time >= 0.95 && run.score.lost == 0, "seed {seed}: {:?}", run.score);
    }
}

#[test]
fn a_slow_boot_is_learned_by_a_fleet_that_grows_one_by_one() {
    let scaler = direct(SQS, "latency: 1400; duration: 190; startup: 60; concurrency: 4");
    let mut world = world(scaler, flow(1, 24.0, 190.0), Mishaps { in_service: Some(30.0), ..Mishaps::default() });
    world.conditions.startup = 490.0;
    let run = world.run();
    assert!(!ever(&run, Code::Untaken) && peak(&run.ticks) < 60 && run.score.on_time > 0.95, "{:?}", run.score);
}

#[test]
fn an_outage_does_not_end_a_bottleneck() {
    let mishaps = Mishaps { outage: Some((HOUR, 1.25 * HOUR)), ..bottleneck(8.0) };
    let run = world(direct(SQS, ""), flow(1, 36.0, 25.0), mishaps).run();
    // One trial shows that the bottleneck is still there.
    let (trial, after) = (peak(between(&run, 60.0, 100.0)), peak(between(&run, 100.0, 150.0)));
    assert!(ever(&run, Code::Failing) && trial <= 75 && after <= 45, "{trial}, then {after} workers");
}

#[test]
fn a_duration_that_is_far_too_short_is_corrected_by_the_first_completions() {
    for (sources, told) in [(SQS.to_owned(), 30), (SQS.to_owned(), 60), (sidekiq(&["q"]), 30)] {
        let jobs = (0..150).flat_map(|minute| batch(minute.into(), 1, 600.0)).collect();
        let scaler = direct(&sources, &format!("latency: 30m; duration: {told}; grace: 1h"));
        let run = world(scaler, jobs, Mishaps { visibility: HOUR, ..Mishaps::default() }).run();
        assert!(run.score.on_time > 0.95, "{sources}, told {told} s: {}", run.score.on_time);
    }
}
