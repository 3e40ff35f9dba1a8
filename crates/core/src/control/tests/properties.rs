//! What must hold of `direct` over any history.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), cases, failure_persistence: None, ..Default::default() }
}

/// The counts, the minute that AWS adds, and whether memory is lost first.
type Turn = ([u64; 2], [Option<f64>; 5], bool);

fn turns() -> impl Strategy<Value = Vec<Turn>> {
    let count = || prop_oneof![Just(0u64), 0..30u64, 0..3000u64];
    let value = || prop::option::weighted(0.95, count().prop_map(|count| count as f64));
    let turn = ([count(), count()], [value(), value(), value(), value(), value()], prop::bool::weighted(0.05));
    prop::collection::vec(turn, 0..40)
}

prop_compose! {
    fn stories()(
        duration in 1..200u32, concurrency in 1..5u32, min in 0..4u32, room in 1..60u32, workers in 0..4u32,
        scale_in in prop::sample::select(vec!["gradual", "when-idle", "never"]), has_share: bool,
    ) -> (String, u32) {
        let share = if has_share { "on_time: 99%" } else { "" };
        let max = min + room;
        (format!("duration: {duration}; concurrency: {concurrency}; min: {min}; max: {max}; scale_in: {scale_in}; {share}"), workers.min(max))
    }
}

fn play(mut story: Story, ([waiting, running], values, forgets): Turn) -> (Story, Plan) {
    if forgets {
        story.memory = Memory::default();
    }
    let [arrived, received, completed, visible, in_flight] = values;
    let mut story =
        story.with(1, Minute { start: 0.0, arrived, received, completed, waiting: visible, running: in_flight });
    let desired = story.fleet().desired;
    *story.fleet() = FleetState { serving: desired, all: desired, ..*story.fleet() };
    let plan = story.tick(waiting, running);
    (story, plan)
}

fn after(settings: &str, workers: u32, turns: Vec<Turn>) -> Story {
    turns.into_iter().fold(Story::direct(settings, workers), |story, turn| play(story, turn).0)
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn bounds_hold_and_every_value_is_finite((settings, workers) in stories(), turns in turns()) {
        let mut story = Story::direct(&settings, workers);
        for turn in turns {
            let plan;
            (story, plan) = play(story, turn);
            let Bounds { min, max } = story.scaler.bounds;
            prop_assert!((min..=max.unwrap()).contains(&plan.wanted.unwrap()));
            prop_assert!(plan.extras.iter().all(|(_, value)| value.is_finite() && *value >= 0.0), "{:?}", plan.extras);
        }
    }

    #[test]
    fn no_want_passes_a_cap((settings, workers) in stories(), turns in turns(), waiting in 0..100_000u64, running in 0..3000u64) {
        let mut story = after(&settings, workers, turns);
        story.reading.counts = Counts::exactly([waiting, running, 0]);
        let queue = QueueState { place: 0, reading: &story.reading, history: &story.history, age: None };
        let (scaler, seen) = (&story.scaler, Snapshot { now: story.seen.now + 60.0, queues: vec![queue], ..story.seen.clone() });
        let beliefs = learn::learn(scaler, &seen, &mut story.memory.resumed(scaler, seen.now));
        let caps = cap::all(scaler, &seen, &beliefs);
        let mut wants = want::all(scaler, &seen, &beliefs, Side::First);
        wants.push(Term::new(u32::MAX, Code::Grow, "Any want at all."));
        let limits = bounds::in_force(scaler, &seen, &beliefs.fleet).0;
        let resolution = resolve::resolve(scaler, &seen, &beliefs, limits, (&wants, &caps), Side::First);

        // Only a floor stands above a cap, and no floor but the minimum adds a worker.
        let smallest = caps.iter().map(|cap| cap.workers).min().unwrap();
        prop_assert!(smallest < u32::MAX, "growth is capped from the first tick");
        prop_assert!(resolution.size <= smallest.max(scaler.bounds.min).max(beliefs.fleet.active.desired));
        let is_floor = matches!(resolution.bound_by, Code::Minimum | Code::Busy | Code::ScaleInNever | Code::KillingJobs);
        prop_assert!(resolution.size <= smallest || is_floor, "{:?}", resolution.reasons);
        prop_assert_eq!(resolution.reasons.last().unwrap().code, resolution.bound_by);
    }

    #[test]
    fn a_failed_read_never_lowers_capacity((settings, workers) in stories(), turns in turns(), fault in 0..4usize) {
        let mut story = after(&settings, workers, turns);
        let idle = Counts::exactly([0; 3]);
        let counts = [Counts::FAILED, Counts { waiting: Count::AtLeast(0), ..idle }, Counts { running: Count::AtLeast(0), ..idle }, idle];
        story.seen.context = if fault == 3 { Context::Unreadable } else { Context::Whole };
        for _ in 0..5 {
            let before = story.fleet().desired;
            let plan = story.see(counts[fault]);
            prop_assert!(plan.wanted >= Some(before) && (fault == 3 || plan.measure.is_none()));
        }
    }

    /// Every worker that is up at the end of the history is dead, and so are the next few.
    #[test]
    fn waiting_work_gets_a_live_worker_in_the_end(
        (settings, workers) in stories(), turns in turns(), waiting in 1..500u64, more_dead in 0..3u32,
    ) {
        let mut story = after(&settings, workers, turns);
        story.scaler.bounds.max = None;
        let mut dead = story.fleet().desired + more_dead;
        let mut is_served = false;
        for _ in 0..120 {
            let (before, nothing) = (story.fleet().desired, [0.0, 0.0, 0.0, waiting as f64, 0.0].map(Some));
            story = play(story, ([waiting, 0], nothing, false)).0;
            let size = story.fleet().desired;
            dead -= before.saturating_sub(size).min(dead);
            is_served |= size > dead;
        }
        prop_assert!(is_served);
    }
}
