//! What a shrink may rest on, and what is said when none comes.

use super::*;
use crate::control::scale_in::Risk;

/// The size that a policy is asked for, with one job running on four workers.
fn need(story: &mut Story) -> (u32, bool) {
    let plan = story.tick(0, 1);
    assert!(says(&plan, Code::ScaleInAssumed));
    (plan.wanted.unwrap(), plan.seeks_safeguards)
}

#[test]
fn with_scale_in_left_out_jobs_are_measured() {
    let tracked = || Story::new("target: 12", 4);
    assert_eq!(need(&mut tracked()), (4, true), "nothing is known");
    assert_eq!(need(&mut tracked().after(30, 6.0, 1.0)), (1, false), "10 s");
    assert_eq!(need(&mut tracked().after(50, 0.5, 4.0)), (4, true), "8 minutes");
    assert_eq!(need(&mut tracked().after(50, 60.0, 1.0).after(5, 0.0, 4.0)), (4, true), "short until lately");
    assert!(tracked().tick(0, 1).history_request.is_some() && tracked().tick(0, 0).history_request.is_none());
    assert_eq!(Story::new("", 4).tick(0, 1).measure.unwrap().value, 0.25, "the plain quotient");
}

#[test]
fn a_brokers_jobs_are_measured_by_its_totals() {
    let sources = "[{redis: {url: 'redis://a', layout: sidekiq, queue: q}}]";
    let mut story = Story::of(scaler_on(sources, "{asg: {name: g}}", "target: 12"), 4);
    let needs = (0..6).map(|minute| {
        story.reading.totals = Some(Totals { completed: Some(10 * minute), ..Totals::default() });
        need(&mut story).0
    });
    assert_eq!(needs.collect::<Vec<_>>(), [4, 4, 1, 1, 1, 1]);
}

#[test]
fn a_busy_worker_goes_only_if_it_is_protected_or_has_time_for_a_slow_job() {
    const SERVICE: &str = "{ecs_service: {cluster: c, name: s}}";
    const GROUP: &str = "{asg: {name: g}}";
    for (fleet, settings, protected, stop_timeout, workers) in [
        (GROUP, "duration: 45", 0, None, 1),
        (GROUP, "duration: 46", 0, None, 4),
        (GROUP, "duration: 60; guard: true", 0, None, 1),
        (GROUP, "duration: 600; guard: true", 0, None, 4),
        (GROUP, "duration: 600", 1, None, 1),
        (GROUP, "duration: 600; grace: 1199", 0, None, 4),
        (GROUP, "duration: 600; grace: 20m", 0, None, 1),
        (GROUP, "grace: 59m", 0, None, 4),
        (GROUP, "grace: 1h", 0, None, 1),
        (SERVICE, "duration: 15", 0, None, 1),
        (SERVICE, "duration: 15", 0, Some(10.0), 4),
        (SERVICE, "duration: 10; longest: 100", 0, Some(30.0), 4),
        (SERVICE, "duration: 10; longest: 100", 0, Some(120.0), 1),
        (SERVICE, "duration: 10; longest: 100; grace: 30", 0, Some(120.0), 4),
    ] {
        let mut story = Story::of(scaler_on(SQS, fleet, &format!("target: 12; {settings}")), 4);
        story.seen.safeguards = Safeguards { protected, stop_timeout };
        assert_eq!(need(&mut story).0, workers, "{fleet} {settings} {stop_timeout:?}");
    }
}

#[test]
fn protection_must_cover_the_jobs_that_run() {
    let may_go = |protected, busy| {
        Risk::of(&scaler("target: 1"), Safeguards { protected, stop_timeout: None }, None, busy).may_busy_worker_go()
    };
    assert_eq!([may_go(1, 2.0), may_go(1, 1.2), may_go(7, 10.0), may_go(8, 10.0)], [false, false, false, true]);
}

const LONG: &str = "control: direct; latency: 1h; duration: 20m; startup: 90; max: 9";
const CELERY: &str = "[{redis: {url: 'redis://a', layout: celery, queue: q}}]";
const RABBITMQ: &str = "[{rabbitmq: {url: 'https://a', queue: q}}]";

/// The minutes for which five workers stay, once they have taken five messages and acknowledged them at once.
fn minutes_kept(sources: &str, settings: &str, between_ticks: impl Fn(&mut Story, u64)) -> Option<u64> {
    let mut story = Story::of(scaler_on(sources, "{asg: {name: g}}", settings), 5);
    story.tick(5, 0);
    (0..300).find(|&minute| {
        between_ticks(&mut story, minute);
        story.tick(0, 0).wanted < Some(5)
    })
}

#[test]
fn work_that_was_taken_out_of_sight_counts_as_running_for_a_slow_jobs_length() {
    let steps = "control: {steps: {max: 9, scale_out_above: 9, scale_in_below: 1}}; duration: 20m";
    for sources in [CELERY, RABBITMQ, SQS] {
        for settings in [LONG, steps, "target: 2; duration: 20m", &format!("{LONG}; scale_in: when-idle")] {
            let minutes = minutes_kept(sources, settings, |_, _| ());
            assert!(minutes.is_some_and(|it| (40..=42).contains(&it)), "{sources} {settings}: {minutes:?}");
        }
        assert!(minutes_kept(sources, &format!("{LONG}; grace: 40m"), |_, _| ()) <= Some(2));
    }
}

#[test]
fn a_steady_flow_that_is_acknowledged_at_once_keeps_its_workers() {
    let flow = |story: &mut Story, minute: u64| {
        let so_far = Some(3 * minute.min(120));
        story.reading.totals =
            Some(Totals { arrived: so_far, received: so_far, completed: so_far, ..Totals::default() });
    };
    let minutes = minutes_kept(RABBITMQ, LONG, flow);
    assert!(minutes.is_some_and(|it| (160..=163).contains(&it)), "{minutes:?}");
}

#[test]
fn a_cold_start_reads_back_when_work_was_last_taken() {
    let forget = |story: &mut Story, minute| {
        let demand = (0..=minute).map(|it| (START + 60.0 * (it + 1) as f64, f64::from(it == 0))).collect();
        let recalled = Recalled { extras: vec![(Extra::Demand, demand)], ..Recalled::default() };
        story.memory = Memory::default().recalling(&story.scaler, story.seen.now + 60.0, recalled);
    };
    for settings in [LONG, "target: 2; duration: 20m"] {
        let minutes = minutes_kept(CELERY, settings, forget);
        assert!(minutes.is_some_and(|it| (40..=42).contains(&it)), "{settings}: {minutes:?}");
    }
}

#[test]
fn a_fleet_that_cannot_shrink_says_why_what_it_costs_and_the_cure() {
    let sidekiq = "[{redis: {url: 'redis://a', layout: sidekiq, queue: q}}]";
    for (sources, fleet, longest, cure) in [
        (SQS, "{ecs_service: {cluster: c, name: s}}", 100, "`stopTimeout` to 100 s"),
        (SQS, "{ecs_service: {cluster: c, name: s}}", 200, "`guard: true`"),
        (sidekiq, "{asg: {name: g}}", 200, "`scale_in: drain`"),
        (RABBITMQ, "{asg: {name: g}}", 200, "`guard: true`"),
    ] {
        let settings = format!("{DIRECT}; duration: 12; longest: {longest}; max: 50; price: 0.5");
        let mut story = Story::of(scaler_on(sources, fleet, &settings), 15);
        let plans: Vec<_> = (0..50).map(|_| story.tick(0, 3)).collect();
        for (plan, code) in [(&plans[5], Code::CannotShrink), (&plans[49], Code::Stuck)] {
            let text = &plan.reasons.iter().find(|reason| reason.code == code).unwrap().text;
            assert!(text.contains("12 spare workers cost 6 an hour") && text.contains(cure), "{text}");
            assert_eq!((plan.wanted, plan.bound_by, plan.unhealthy), (Some(15), Some(Code::Busy), code == Code::Stuck));
        }
    }
}

#[test]
fn workers_that_are_removed_while_jobs_may_be_on_them_are_counted() {
    let removed = |settings: &str, is_deployed: bool| {
        let mut story = Story::new(&format!("{DIRECT}; duration: 10; {settings}"), 9);
        let counts = (0..9).filter_map(|minute| {
            story.fleet().deploying = is_deployed && minute > 4;
            story.tick(0, 2).extra(Extra::UnsafeRemovals)
        });
        counts.fold(0.0, |sum, workers| sum + workers)
    };
    assert_eq!(removed("longest: 100; scale_in: gradual", false), 7.0);
    assert_eq!(removed("longest: 100; scale_in: gradual", true), 9.0);
    assert_eq!(removed("longest: 100", true), 9.0, "a deployment replaces them all");
    assert_eq!([removed("longest: 100", false), removed("scale_in: gradual", true)], [0.0; 2]);
}

#[test]
fn direct_looks_for_safeguards_when_it_has_workers_to_spare() {
    let mut story = Story::new("control: direct; latency: 1h; duration: 10m; startup: 90", 10);
    assert_eq!([1, 1, 1, 10].map(|running| story.tick(0, running).seeks_safeguards), [true, true, true, false]);
}

#[test]
fn steps_waits_for_a_second_reading_after_a_failed_one() {
    let mut story =
        Story::new("control: {steps: {max: 10, scale_out_above: 100, scale_in_below: 10, increment: 2}}", 4);
    story.see(Counts::FAILED);
    assert_eq!(story.sizes([(0, 0); 2]), [4, 2]);
}

#[test]
fn direct_goes_by_the_duration_that_it_has_learned() {
    let sizes =
        |running| Story::new(&format!("{DIRECT}; duration: 25"), 9).after(50, 1.0, running).sizes([(0, 1); 4])[3];
    assert_eq!((sizes(0.4), sizes(4.0)), (1, 9));
}

#[test]
fn a_hold_with_room_to_spare_still_keeps_busy_workers() {
    for (max, workers) in [(50, 5), (3, 3)] {
        let mut story = Story::new("target: 12; scale_in: when-idle", 5);
        story.hold = Some(Hold { kind: HoldKind::Between { min: None, max: Some(max) }, until: f64::MAX, note: None });
        assert_eq!(story.tick(0, 5).wanted, Some(workers));
    }
}

#[test]
fn the_first_reading_after_blindness_is_not_enough_to_shrink_on() {
    let blindnesses: [fn(&mut Story); 4] = [
        |story| _ = story.see(Counts::FAILED),
        |story| story.seen.now += HOUR,
        |story| {
            story.seen.now += 60.0;
            story.memory.mark_blind(story.seen.now);
        },
        |story| {
            let now = story.seen.now;
            let extras = vec![(Extra::Demand, vec![(now - 120.0, 0.0)]), (Extra::Workers, vec![(now, 9.0)])];
            story.memory =
                Memory::default().recalling(&story.scaler, now + 60.0, Recalled { extras, ..Recalled::default() });
        },
    ];
    for blind in blindnesses {
        let mut story = Story::direct("duration: 25", 0);
        story.sizes([(0, 0); 3]);
        *story.fleet() = FleetState { desired: 9, serving: 9, all: 9, ..*story.fleet() };
        blind(&mut story);
        story.seen.now += 180.0;
        assert_eq!(story.sizes([(0, 0); 2]), [9, 0]);
    }
}

#[test]
fn jobs_on_workers_that_have_left_the_fleet_are_no_reason_to_shrink() {
    let mut story = Story::new("control: direct; scale_in: gradual; latency: 3h; duration: 1h; startup: 90", 4)
        .after(50, 0.0, 10.0);
    assert!(story.sizes([(0, 10); 8]).into_iter().all(|size| size >= 4));
}

/// The minute at which 30 workers for so many jobs are first called stuck.
fn stuck_at(settings: &str, fleet: FleetState, running: u64) -> Option<u32> {
    let mut story = Story::new(settings, 30);
    (0..180).find(|_| {
        *story.fleet() = FleetState { serving: 30, all: 30, ..fleet };
        let plan = story.tick(0, running);
        plan.unhealthy && says(&plan, Code::Stuck)
    })
}

#[test]
fn spare_workers_that_a_deployment_or_protection_keeps_for_long_are_a_trouble() {
    let deployment = FleetState { desired: 30, deploying: true, ..FleetState::default() };
    let protection = FleetState { desired: 1, ..FleetState::default() };
    let direct = format!("{DIRECT}; duration: 25; scale_in: gradual");
    let steps = "control: {steps: {max: 30, scale_out_above: 9, scale_in_below: 2, increment: 29}}; scale_in: gradual";
    for settings in [&direct, steps, "target: 10; duration: 25", ""] {
        for fleet in [deployment, protection] {
            assert!(
                stuck_at(settings, fleet, 1).is_some_and(|minute| (45..50).contains(&minute)),
                "{settings} {fleet:?}"
            );
            assert_eq!(stuck_at(settings, fleet, 30), None, "each may hold a job");
        }
    }
    let calm = FleetState { desired: 30, ..FleetState::default() };
    assert_eq!(stuck_at(&format!("{DIRECT}; duration: 25; scale_in: when-idle"), calm, 1), None);
    assert_eq!(stuck_at(&format!("{direct}; shadow: true"), calm, 1), None);
}

#[test]
fn a_cold_start_knows_that_it_is_stuck() {
    let mut story = Story::direct("duration: 25", 30);
    story.fleet().deploying = true;
    let hour = |value| (1..60).rev().map(|minutes| (START - 60.0 * f64::from(minutes), value)).collect();
    let extras = vec![(Extra::Demand, hour(1.0)), (Extra::Workers, hour(30.0))];
    story.memory = story.memory.recalling(&story.scaler, START + 60.0, Recalled { extras, ..Recalled::default() });
    assert!(says(&story.tick(0, 1), Code::Stuck));
}
