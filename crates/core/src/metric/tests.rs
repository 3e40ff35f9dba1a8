use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::config::tests::{scaler, scaler_every};
use crate::control::scale_in::Risk;
use crate::model::{Counts, Safeguards, ScaleIn};

fn measured(scaler: &Scaler, [waiting, running, delayed]: [u64; 3], serving: u32) -> (Measure, Vec<Code>) {
    let backlog = Counts::exactly([waiting, running, delayed]).total(&scaler.counted);
    let risk = Risk::of(scaler, Safeguards::default(), scaler.slow_job(), 0.0);
    let kept = risk.kept(scaler, whole_workers(running as f64 / scaler.slots), serving);
    let work = Work { backlog, kept, is_abandoned: false };
    let limits = EffectiveBounds { bounds: scaler.bounds, ..EffectiveBounds::default() };
    let fleet = FleetState { serving, all: serving, desired: serving, ..FleetState::default() };
    let mut reasons = Vec::new();
    let measure = measure(scaler, work, Some(fleet), scaler.metric.target, limits, &mut reasons);
    (measure, reasons.iter().skip(1).map(|reason| reason.code).collect())
}

#[test]
fn values_needs_and_reasons() {
    use Code::*;
    for (case, settings, counts, workers, value, need, codes) in [
        ("one message wakes an empty fleet", "target: 1", [1, 0, 0], 0, 1.5, Some(2), &[Wake][..]),
        ("however high the target", "target: 2400", [1, 0, 0], 0, 3600.0, Some(2), &[Wake]),
        ("an empty queue is a real 0", "target: 1", [0, 0, 0], 0, 0.0, Some(0), &[]),
        ("a large backlog sizes an empty fleet", "target: 10", [200, 0, 0], 0, 200.0, Some(20), &[]),
        ("running work holds its workers", "target: 12", [0, 5, 0], 5, 10.8, Some(5), &[Busy]),
        ("but adds none", "target: 12", [0, 5, 0], 2, 9.0, Some(2), &[Busy]),
        ("delayed messages are left out", "", [0, 0, 30], 1, 0.0, None, &[]),
        ("unless counted", "count: [waiting, running, delayed]", [0, 0, 30], 1, 30.0, None, &[]),
        ("max caps the need", "target: 10; max: 2", [500, 0, 0], 1, 15.0, Some(2), &[Capped]),
        ("wake wins over max", "target: 10; max: 1", [500, 0, 0], 0, 15.0, Some(2), &[Capped, Wake]),
        ("busy wins over max", "target: 10; max: 1; duration: 5", [500, 3, 0], 5, 5.0, Some(3), &[Capped, Busy]),
        ("min raises the need", "target: 10; min: 3", [0, 0, 0], 5, 5.0, Some(3), &[Minimum]),
        ("one busy worker of four", "target: 12; scale_in: gradual", [0, 1, 0], 4, 0.25, Some(1), &[]),
        ("when-idle holds all", "target: 12; scale_in: when-idle", [0, 1, 0], 4, 10.5, Some(4), &[Busy]),
        ("so do long jobs, by default", "target: 12; duration: 600", [0, 1, 0], 4, 10.5, Some(4), &[Busy]),
        ("and a long tail", "target: 12; duration: 5; longest: 600", [0, 1, 0], 4, 10.5, Some(4), &[Busy]),
        ("and jobs of unknown length", "target: 12", [0, 1, 0], 4, 10.5, Some(4), &[Busy]),
        ("but not short ones", "target: 12; duration: 45", [0, 1, 0], 4, 0.25, Some(1), &[]),
        ("nor under gradual", "target: 12; duration: 600; scale_in: gradual", [0, 1, 0], 4, 0.25, Some(1), &[]),
        ("never holds all", "target: 12; scale_in: never", [0, 0, 0], 4, 10.5, Some(4), &[ScaleInNever]),
        ("a derived target", "latency: 300; duration: 10", [200, 0, 0], 5, 40.0, Some(7), &[]),
        ("concurrency divides", "concurrency: 4", [200, 0, 0], 2, 25.0, None, &[]),
        ("rounding up", "metric: {round_up: true}", [10, 0, 0], 3, 4.0, None, &[]),
    ] {
        let (measure, reasons) = measured(&scaler(settings), counts, workers);
        assert_eq!((measure.value, measure.need, &reasons[..]), (value, need, codes), "{case}");
    }
}

#[test]
fn derived_targets() {
    for (settings, interval, target) in [
        ("latency: 300; duration: 10", 60.0, 30.0),
        ("latency: 15m; duration: 25; startup: 90", 60.0, 23.0),
        ("latency: 15m; duration: 25; startup: 90", 30.0, 26.6),
        ("latency: 15m; duration: 25; startup: 90", 10.0, 29.0),
        ("latency: 10; duration: 25", 60.0, 1.0),
        ("latency: 300; duration: 10; target: 0.7", 60.0, 0.7),
    ] {
        assert_eq!(scaler_every(interval, settings).metric.target, Some(target), "{settings}");
    }
}

prop_compose! {
    fn any_scaler()(
        target in 0.1..3000.0f64, concurrency in 1..20u32, min in 0..5u32, room in prop::option::of(0..50u32),
        scale_in in prop::sample::select(vec![ScaleIn::Gradual, ScaleIn::WhenIdle, ScaleIn::Never]),
    ) -> Scaler {
        let bounds = Bounds { min, max: room.map(|room| min + room) };
        Scaler { slots: concurrency.into(), scale_in, bounds, ..scaler(&format!("target: {target}")) }
    }
}

fn any_count() -> impl Strategy<Value = u64> {
    prop_oneof![0..4u64, 0..5000u64, any::<u64>()]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_value_is_finite_and_the_guards_hold(
        scaler in any_scaler(), waiting in any_count(), running in any_count(), workers in prop_oneof![0..3u32, 0..200u32],
    ) {
        let value = measured(&scaler, [waiting, running, 0], workers).0.value;
        prop_assert!(value.is_finite() && value >= 0.0);
        let target = scaler.metric.target.unwrap();
        let asked = (value * f64::from(workers.max(1)) / target).ceil();
        let held = match scaler.scale_in {
            ScaleIn::Gradual => (running as f64 / scaler.slots).ceil().min(f64::from(workers)),
            ScaleIn::WhenIdle if running == 0 => 0.0,
            _ => f64::from(workers),
        };
        let wakes = workers == 0 && (waiting > 0 || running > 0);
        prop_assert!(!wakes || value > target);
        prop_assert!(asked >= held.max(f64::from(scaler.bounds.min)));
        let to_wake = if wakes { 2.0 } else { 0.0 };
        prop_assert!(asked <= scaler.bounds.max.map_or(f64::MAX, f64::from).max(held).max(to_wake));
    }

    /// A replaced value sits in the middle of its need's range, so under guards it is the need that never falls.
    #[test]
    fn more_backlog_never_asks_for_less(
        scaler in any_scaler(), waiting in 0..5000u64, more in any_count(), running in 0..50u64, workers in 0..50u32,
    ) {
        let before = measured(&scaler, [waiting, running, 0], workers).0;
        let after = measured(&scaler, [waiting.saturating_add(more), running, 0], workers).0;
        prop_assert!(after.raw >= before.raw && after.need >= before.need);
    }
}
