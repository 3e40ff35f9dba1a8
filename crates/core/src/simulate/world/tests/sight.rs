use super::*;
use crate::config::tests::{scaler, scaler_on};
use crate::model::{Counts, Scaler};
use crate::simulate::sight;

fn counts(scaler: &Scaler, view: &View) -> Counts {
    sight::reading(scaler, 0, view, 0.0).counts
}

fn on_sqs() -> Scaler {
    scaler("latency: 300")
}

#[test]
fn a_delayed_message_counts_as_sent_before_it_can_be_taken() {
    let (conditions, scaler) = (with(Mishaps { delay: 90.0, ..Mishaps::default() }), on_sqs());
    let look = |view: &View| (counts(&scaler, view), view.queues[0].arrived);
    let (_, seen) = watch(&conditions, &messages(3, 10.0), &[], look);
    let expected = [([0, 0, 0], 0), ([0, 0, 3], 3), ([3, 0, 0], 3)].map(|(now, sent)| (Counts::exactly(now), sent));
    assert_eq!([seen[9], seen[10], seen[100]], expected);
}

#[test]
fn a_framework_shows_a_failed_job_as_delayed_and_a_killed_one_as_running() {
    let sources = "[{redis: {url: 'redis://a', layout: bullmq, queue: q}}]";
    let scaler = scaler_on(sources, "{asg: {name: g}}", "latency: 300");
    let outage = with(Mishaps { outage: Some((0.0, 200.0)), ..Mishaps::default() });
    for (conditions, expected) in [(outage, [0, 0, 1]), (suffering(105.0, Incident::AllReclaimed), [0, 1, 0])] {
        let (_, seen) = watch(&conditions, &messages(1, 10.0), &[(0.0, 1)], |view| counts(&scaler, view));
        assert_eq!(seen[150], Counts::exactly(expected));
    }
}

#[test]
fn a_failed_read_shows_nothing_not_even_an_empty_queue() {
    let (conditions, scaler) = (with(Mishaps { failed_reads: vec![(10.0, 20.0)], ..Mishaps::default() }), on_sqs());
    let (_, seen) = watch(&conditions, &[], &[], |view| (counts(&scaler, view), sight::seems_empty(view, 0)));
    assert_eq!([seen[10], seen[20]], [(Counts::FAILED, false), (Counts::exactly([0, 0, 0]), true)]);
}

#[test]
fn noisy_counts_are_stale_and_blurred_and_sometimes_empty() {
    let (conditions, scaler) = (with(Mishaps { is_noisy: true, ..Mishaps::default() }), on_sqs());
    let (_, seen) = watch(&conditions, &messages(1000, 10.0), &[], |view| counts(&scaler, view).waiting.floor());
    let (stale, settled) = (&seen[100..160], &seen[160..]);
    let mean = settled.iter().sum::<f64>() / settled.len() as f64;
    assert!(stale.contains(&0.0) && settled.contains(&0.0) && settled.iter().any(|&waiting| waiting > 1200.0));
    assert!((900.0..1020.0).contains(&mean), "{mean}");
}

#[test]
fn metrics_can_be_late_or_missing_and_an_old_age_is_forgotten() {
    let at_900 = |mishaps| {
        let look = |view: &View| (sight::history(view, 0, 3600.0, 0.0).len(), sight::recorded_age(view, 0, None));
        watch(&with(mishaps), &messages(1, 10.0), &[], look).1[900]
    };
    assert_eq!(at_900(Mishaps::default()), (13, Some(680.0)));
    assert_eq!(at_900(Mishaps { extra_lag: 180.0, ..Mishaps::default() }), (10, Some(500.0)));
    assert_eq!(at_900(Mishaps { no_metrics: Some((301.0, 1000.0)), ..Mishaps::default() }), (5, None));
}

#[test]
fn ticks_keep_their_phase_while_minutes_keep_to_the_clock() {
    let look = |view: &View| (view.now, view.queues[0].minutes.len());
    let (_, seen) = watch(&Conditions { phase: 23.0, ..calm() }, &[], &[], look);
    assert_eq!([seen[0], seen[36], seen[37]], [(23.0, 0), (59.0, 0), (60.0, 1)]);
}
