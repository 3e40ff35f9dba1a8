//! Days on which a count alone would give the wrong size.

use backlog_scaler_core::model::{Code, HOUR, Scaler};
use backlog_scaler_core::simulate::Mishaps;
use backlog_scaler_core::simulate::trace::Message;

use super::site::*;

#[test]
fn the_last_worker_stays_while_messages_keep_coming() {
    for seed in 0..4 {
        let scaler = Scaler { interval: 10.0, ..direct(SQS, "latency: 60; startup: 30; duration: 3") };
        let no_history = Mishaps { no_metrics: Some((0.0, 3.0 * HOUR)), ..Mishaps::default() };
        let run = world(scaler, flow(seed, 10.0, 3.0), no_history).run();
        assert!(between(&run, 5.0, 150.0).all(|tick| tick.size > 0) && run.score.final_capacity == 0, "{seed}");
    }
}

#[test]
fn a_batch_just_before_each_tick_keeps_only_the_workers_for_its_work() {
    for sources in [SQS.to_owned(), sidekiq(&["q"])] {
        let jobs = (0..150).flat_map(|minute| batch(f64::from(minute) + 22.0 / 60.0, 60, 4.0)).collect();
        let run = world(direct(&sources, "duration: 4; latency: 180"), jobs, Mishaps::default()).run();
        let later = peak(between(&run, 30.0, 150.0));
        assert!(later <= 6 && run.score.on_time > 0.99 && !ever(&run, Code::WildDuration), "{sources}: {later}");
    }
}

#[test]
fn idle_slots_disprove_a_long_duration() {
    for seed in 0..4 {
        let mut jobs = flow(seed, 12.0, 25.0);
        jobs.iter_mut().filter(|job| (1800.0..3300.0).contains(&job.arrival)).for_each(|job| job.duration *= 4.0);
        let run = world(direct(SQS, "latency: 600"), jobs, Mishaps::default()).run();
        let later = peak(between(&run, 75.0, 110.0));
        assert!(later <= 9, "{seed}: {later} workers");
    }
}

#[test]
fn a_rare_long_job_does_not_hurry_every_message() {
    let jobs = [batch(10.0, 299, 23.0), batch(10.0, 1, 600.0)].concat();
    let run = world(direct(SQS, "latency: 900; longest: 600"), jobs, Mishaps::default()).run();
    assert!(run.score.peak <= 25 && run.score.on_time >= 0.99, "{:?}", run.score);
}

#[test]
fn long_jobs_that_began_together_are_neither_waited_for_nor_cut_short() {
    let mut jobs = [batch(1.0, 30, 2400.0), batch(10.0, 15, 2400.0)].concat();
    jobs.iter_mut().zip(0..).for_each(|(job, place)| job.duration += f64::from(place * 7 % 30) * 10.0 - 150.0);
    let mut world = world(direct(SQS, "latency: 3000; duration: 2400"), jobs, Mishaps::default());
    world.conditions.grace = Some(30.0);
    let score = world.run().score;
    assert_eq!((score.on_time, score.killed), (1.0, 0));
}

#[test]
fn a_backlog_of_slow_jobs_is_planned_from_the_time_that_is_left() {
    let jobs = [flow(1, 24.0, 25.0), batch(40.0, 800, 125.0)].concat();
    let run = world(direct(SQS, "latency: 1200"), jobs, Mishaps::default()).run();
    // It takes two trials to tell such jobs from a bottleneck, so the last of them are late.
    assert!(run.score.on_time >= 0.94, "{:?}", run.score);
}

#[test]
fn poison_with_a_long_visibility_timeout_raises_no_alarm() {
    for (seed, duration, a_minute) in [(1, 25.0, 24.0), (2, 25.0, 24.0), (3, 300.0, 3.0), (4, 300.0, 3.0)] {
        let poison = Mishaps { poison: 0.05, visibility: HOUR, ..Mishaps::default() };
        let scaler = direct(SQS, &format!("duration: {duration}; latency: 1800"));
        let run = world(scaler, flow(seed, a_minute, duration), poison).run();
        let alarms = [Code::Saturated, Code::KillingJobs, Code::Untaken].map(|code| ever(&run, code));
        assert_eq!(alarms, [false; 3], "{seed}");
    }
}

#[test]
fn the_end_of_a_shortage_raises_no_alarm() {
    for seed in 0..4 {
        let shortage = Mishaps { no_launches: Some((1800.0, 3600.0)), in_service: Some(15.0), ..Mishaps::default() };
        let jobs: Vec<Message> = [flow(seed, 24.0, 25.0), batch(35.0, 1500, 25.0)].concat();
        let run = world(direct(SQS, "startup: 300; latency: 900"), jobs, shortage).run();
        assert!(!ever(&run, Code::Untaken) && !ever(&run, Code::Saturated), "{seed}");
    }
}
