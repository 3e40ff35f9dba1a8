use std::collections::BTreeSet;

use super::*;

/// The yardstick costs 100.
fn verdict(ours: &[f64], minutes: f64, theirs: &[f64]) -> Verdict {
    let figures = |on_time: &[f64], bill| Figures { on_time: on_time.to_vec(), bill, ..Figures::default() };
    Verdict { ours: figures(ours, minutes), yardstick: figures(theirs, 100.0), ..Verdict::default() }
}

#[test]
fn a_seed_replays_identically_alone_and_among_others() {
    let report = Report::of(0..8, Scenario::draw, &Report::default()).unwrap();
    for seed in 0..8 {
        let [first, second] = [seed; 2].map(|seed| Scenario::draw(seed).unwrap().run());
        assert_eq!(first.ticks, second.ticks);
        let alone = Scenario::draw(seed).unwrap().judge(first.score);
        assert_eq!(format!("{alone:?}"), format!("{:?}", report.verdicts[&seed]));
    }
}

#[test]
fn every_world_is_fair_and_every_trouble_is_drawn() {
    let mut drawn = BTreeSet::new();
    for seed in 0..600 {
        let Scenario { scaler, conditions, messages, features, .. } = Scenario::draw(seed).unwrap();
        let leaves_time = conditions.tightest() >= scaler.interval + conditions.startup;
        assert!(leaves_time || scaler.on_time().is_some() || conditions.min > 0, "{seed}");
        assert!(conditions.end > Some(messages.last().unwrap().arrival + conditions.tightest()), "{seed}");
        assert!(messages.is_sorted_by_key(|message| message.arrival) && messages.len() < 100_000, "{seed}");
        drawn.extend(features.iter().map(|feature| feature.name));
    }
    let all = troubles::all().map(|trouble| trouble.name).chain(["changing-mix", "ecs-service", "list"]);
    let missing: Vec<_> = all.filter(|name| !drawn.contains(name)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn every_trouble_changes_some_run() {
    for name in troubles::all().map(|trouble| trouble.name) {
        let mut worlds = (0..200).filter_map(|seed| Some((seed, Scenario::draw_with(seed, &[name]).ok()?))).take(5);
        let differs =
            |(seed, world): (_, Scenario)| world.run().ticks != Scenario::draw_with(seed, &[]).unwrap().run().ticks;
        assert!(worlds.any(differs), "{name}");
    }
}

#[test]
fn a_cold_start_changes_nothing_before_it_and_something_after() {
    let ticks = |seed, cold_starts| Scenario { cold_starts, ..Scenario::draw_with(seed, &[]).unwrap() }.run().ticks;
    let first_difference = |seed| {
        let mut pairs = ticks(seed, vec![]).into_iter().zip(ticks(seed, vec![1800.0]));
        pairs.find(|(warm, cold)| warm != cold).map(|(tick, _)| tick.at)
    };
    let earliest = (0..10).filter_map(first_difference).reduce(f64::min);
    assert!(earliest >= Some(1800.0), "{earliest:?}");
}

#[test]
fn a_world_is_lost_by_lateness_or_by_cost() {
    for (ours, minutes, theirs, is_lost) in [
        (0.95, 125.0, 0.99, false),
        (0.94, 50.0, 0.99, true),
        (0.75, 100.0, 0.8, false),
        (0.73, 100.0, 0.8, true),
        (1.0, 126.0, 0.98, true),
        (0.9, 200.0, 0.8, false),
        (0.9, 201.0, 0.8, true),
    ] {
        assert_eq!(verdict(&[ours], minutes, &[theirs]).is_lost(), is_lost, "{ours} for {minutes} against {theirs}");
    }
    assert!(verdict(&[0.5, 0.6], 100.0, &[0.5, 1.0]).is_lost());
}

#[test]
fn each_goal_alone_can_fail_a_run() {
    let meets_goals = |late: u64, usual_minutes, first_minutes| {
        let world = |seed| {
            let (on_time, minutes) = (f64::from(seed >= late), if seed == 0 { first_minutes } else { usual_minutes });
            (seed, verdict(&[on_time], minutes, &[1.0]))
        };
        Report { verdicts: (0..67).map(world).collect() }.meets(Goals {
            percent_lost: 4.5,
            mean_cost: 0.92,
            worst_cost: 2.0,
            kills: 0.1,
        })
    };
    assert!(meets_goals(3, 90.0, 200.0));
    assert_eq!([meets_goals(4, 90.0, 90.0), meets_goals(0, 93.0, 93.0), meets_goals(1, 80.0, 201.0)], [false; 3]);
}

#[test]
fn killed_jobs_alone_can_fail_a_run() {
    let meets_goals = |killed| {
        let mut world = verdict(&[1.0], 90.0, &[1.0]);
        (world.ours.killed, world.yardstick.killed) = (killed, 100);
        let goals = Goals { percent_lost: 0.0, mean_cost: 1.0, worst_cost: 1.0, kills: 0.1 };
        Report { verdicts: [(0, world)].into() }.meets(goals)
    };
    assert_eq!([10, 11].map(meets_goals), [true, false]);
}
