//! Each mode on an ordinary day.

use super::*;

#[test]
fn direct_goes_from_zero_and_back_without_ordering_twice() {
    let mut story = Story::direct("duration: 25", 0);
    assert_eq!(story.sizes([(50, 0), (50, 0), (23, 9), (0, 5), (0, 0), (0, 0)]), [12, 12, 12, 12, 5, 0]);
    assert_eq!(story.tick(0, 0).action, None);
    assert_eq!(story.sizes([(1, 0)]), [1]);
}

#[test]
fn direct_orders_no_more_workers_than_messages() {
    assert_eq!(Story::direct("duration: 290", 0).sizes([(7, 0)]), [7]);
    assert_eq!(Story::direct("duration: 290; concurrency: 4", 0).sizes([(7, 0)]), [2]);
}

#[test]
fn messages_that_workers_already_hold_call_for_no_more() {
    assert_eq!(Story::direct("duration: 25", 2).sizes([(0, 200); 3]), [2; 3]);
}

#[test]
fn one_busy_worker_of_four() {
    for (scale_in, kept, when_idle) in [("gradual", 1, 0), ("when-idle", 4, 0), ("never", 4, 4)] {
        let mut story = Story::direct(&format!("duration: 25; scale_in: {scale_in}"), 4);
        assert_eq!(story.sizes([(0, 1), (0, 1), (0, 0), (0, 0)]), [4, kept, kept, when_idle], "{scale_in}");
    }
}

#[test]
fn a_fleet_that_keeps_up_with_steady_arrivals_is_kept() {
    let mut story = Story::direct("duration: 0.5", 3).after(30, 300.0, 0.0);
    assert_eq!(story.sizes([(0, 0); 3]), [3; 3]);
    assert!(says(&story.tick(0, 0), Code::SteadyArrivals));
}

#[test]
fn need_above_the_groups_maximum_is_capped_and_reported() {
    let mut story = Story::direct("duration: 25", 0);
    story.fleet().max = Some(10);
    let plan = story.tick(96, 0);
    assert_eq!((plan.action, plan.unhealthy), (Some(Action::Resize(10)), true));
    assert!(plan.reasons.iter().any(|reason| reason.code == Code::Capped && reason.text.starts_with("22 workers")));
}

#[test]
fn doubt_and_deployments_allow_only_growth() {
    let causes: [fn(&mut Story); 3] = [
        |s| s.seen.context = Context::Deferred,
        |s| s.seen.context = Context::Unreadable,
        |s| s.fleet().deploying = true,
    ];
    for cause in causes {
        let mut story = Story::direct("duration: 25", 4);
        cause(&mut story);
        assert_eq!(story.sizes([(0, 0), (0, 0), (0, 0), (60, 0)]), [4, 4, 4, 14]);
    }
}

#[test]
fn shadow_wants_but_does_not_act() {
    let plan = Story::direct("duration: 25; shadow: true", 0).tick(50, 0);
    assert_eq!((plan.wanted, plan.action), (Some(12), None));
}

/// So many minutes in which 500 messages waited, so many were in flight, and none was completed.
fn hung(minutes: usize, running: f64) -> Story {
    let (nothing, waiting) = (Some(0.0), Some(500.0));
    let minute = Minute { arrived: nothing, completed: nothing, waiting, running: Some(running), ..Minute::default() };
    Story::direct("duration: 25; longest: 3m", 4).with(minutes, minute)
}

#[test]
fn a_stall_holds_the_fleet() {
    let plan = hung(8, 4.0).tick(500, 4);
    assert!(says(&plan, Code::Stalled) && plan.unhealthy && plan.wanted <= Some(5), "{:?}", plan.reasons);
}

#[test]
fn what_only_resembles_a_stall_does_not() {
    let mut unknown = hung(30, 4.0);
    unknown.history.iter_mut().for_each(|minute| minute.completed = None);
    let mut stale = hung(30, 4.0);
    stale.seen.now += 600.0;
    let idle = Story::direct("duration: 25", 4).after(60, 0.0, 0.0);
    for (case, mut story) in [("too short", hung(2, 4.0)), ("idle", idle), ("unknown", unknown), ("stale", stale)] {
        let plan = story.tick(500, 4);
        assert!(!says(&plan, Code::Stalled), "{case}");
        assert!(case == "too short" || matches!(plan.action, Some(Action::Resize(6..))), "{case}");
    }
}

#[test]
fn workers_that_take_nothing_are_a_stall_too_but_not_at_one_reading() {
    let mut story = Story::direct("duration: 25", 4);
    let first = (0..10).find(|_| says(&story.tick(5, 0), Code::Stalled));
    assert!(first.is_some_and(|minute| minute > 0), "{first:?}");
}

#[test]
fn a_cooldown_keeps_the_workers_that_were_needed_within_it() {
    let mut story = Story::direct("duration: 25; cooldown: 5m", 6);
    assert_eq!(story.sizes([(0, 6), (0, 2), (0, 0), (0, 0), (0, 0), (0, 0)]), [6; 6]);
    assert_eq!(story.tick(0, 0).bound_by, Some(Code::Cooldown));
    assert_eq!(story.sizes([(0, 0); 2]), [0; 2]);
}

#[test]
fn the_beliefs_are_given_in_a_line() {
    let line = Story::direct("duration: 25", 10).after(30, 12.0, 5.0).tick(48, 10).beliefs.unwrap();
    let expected = "A worker finishes 2.4 messages a minute. More workers would finish more. A boot takes 90 s. \
                    With a fleet of 10, the backlog should be gone in 4 min.";
    assert_eq!(line, expected);
}

#[test]
fn a_duration_is_called_configured_until_a_job_has_finished() {
    let mut story = Story::direct("duration: 180", 2).after(4, 0.0, 2.0);
    let text = story.tick(0, 2).reasons.into_iter().find(|it| it.code == Code::Duration).unwrap().text;
    assert!(text.contains("180 s, as configured"), "{text}");
}

#[test]
fn a_warm_fleet_orders_no_fewer_than_a_cold_one() {
    let settings = "control: direct; latency: 60; startup: 30; duration: 3; max: 12; scale_in: gradual";
    let order = |workers| Story::of(scaler_every(10.0, settings), workers).sizes([(80, workers.into())])[0];
    assert_eq!([0, 2].map(order), [12, 12]);
}

#[test]
fn workers_that_will_finish_during_a_boot_get_no_help() {
    let mut story = Story::direct("duration: 15; longest: 250", 2);
    assert_eq!(story.sizes([(1, 2), (9, 2)]), [2, 2]);
}

#[test]
fn jobs_on_instances_that_are_leaving_call_for_no_workers() {
    let mut story = Story::new("control: direct; scale_in: gradual; latency: 30m; duration: 20m; startup: 90", 0);
    story.fleet().all = 2;
    assert_eq!(story.sizes([(2, 2)]), [2]);
    *story.fleet() = FleetState { serving: 2, all: 4, ..*story.fleet() };
    assert_eq!(story.sizes([(2, 2)]), [2]);
}

#[test]
fn a_small_count_that_never_falls_keeps_one_worker() {
    let mut story = Story::on_redis("list", "{asg: {name: g}}", "duration: 25; scale_in: gradual", 4);
    let sizes: Vec<_> = (0..120).map(|_| story.follow().see(Counts::only_waiting(4)).wanted.unwrap()).collect();
    let ones = sizes[15..].iter().filter(|&&size| size == 1).count();
    assert!(ones >= 85 && sizes[15..].iter().all(|size| (1..=2).contains(size)), "{sizes:?}");
}

#[test]
fn tasks_that_workers_hold_until_they_are_due_keep_one_worker_and_raise_no_alarm() {
    let mut story = Story::of(
        scaler_on(
            "[{rabbitmq: {url: 'https://a', queue: q}}]",
            "{asg: {name: g}}",
            &format!("{DIRECT}; duration: 5; max: 10"),
        ),
        0,
    );
    let plans: Vec<_> = (0..20)
        .map(|minute| {
            let taken = if minute < 2 { 0 } else { 300 };
            story.reading.totals =
                Some(Totals { arrived: Some(300), received: Some(taken), completed: Some(0), ..Totals::default() });
            story.follow().tick(300 - taken, taken)
        })
        .collect();
    let sizes: Vec<_> = plans.iter().map(|plan| (plan.wanted.unwrap(), plan.unhealthy)).collect();
    assert!(sizes[8..].iter().all(|&size| size == (1, false)), "{sizes:?}");
}

#[test]
fn a_service_that_keeps_restarting_tasks_is_crashing() {
    for (restarts, code) in [(true, Code::Crashing), (false, Code::Untaken)] {
        let mut story = Story::direct("duration: 25; max: 6", 6);
        let plans = (0..8).map(|_| {
            story.fleet().restarted_at = restarts.then_some(story.seen.now);
            story.follow().tick(200, 1)
        });
        let said = Vec::from_iter(plans.map(|plan| says(&plan, code)));
        assert_eq!(said[5..], [true; 3], "{code:?}: {said:?}");
    }
}

#[test]
fn capacity_that_never_comes_is_unhealthy() {
    let mut story = Story::direct("duration: 25", 0);
    assert_eq!([(); 6].map(|()| story.tick(1, 0).unhealthy), [false, false, false, false, false, true]);
}

#[test]
fn the_duration_is_weighed_against_the_guess() {
    let believed = |settings: &str, story: fn(Story) -> Story| {
        let belief = story(Story::direct(&format!("duration: 25; {settings}"), 1)).tick(0, 0).duration.unwrap();
        (belief.seconds.round(), belief.basis)
    };
    assert_eq!(believed("", |s| s), (25.0, Basis::Guess));
    assert_eq!(believed("", |s| s.after(30, 12.0, 10.0)), (50.0, Basis::Queue));
    assert_eq!(believed("", |s| s.after(7, 1.0, 1.0)), (25.0, Basis::Queue), "six messages are weak evidence");
    assert_eq!(believed("", |s| s.after(60, 20.0, 190.0)), (500.0, Basis::Wild));
    assert_eq!(believed("duration_from: config", |s| s.after(30, 12.0, 10.0)), (25.0, Basis::Pinned));
    let timed = |mut story: Story| {
        story.seen.timings =
            &[Timing { messages: 30.0, total_seconds: 300.0 }, Timing { messages: 10.0, total_seconds: 500.0 }];
        story
    };
    assert_eq!(believed("duration_from: {metric: {namespace: n, name: d}}", timed), (20.0, Basis::Workers));
}

fn retargeting(settings: &str, live: f64) -> Story {
    let mut story =
        Story::new(&format!("latency: 300; duration: 25; control: {{retarget: {{policy: p, {settings}}}}}"), 10);
    story.seen.policy_target = Some(live);
    story
}

/// To the nearest half, since a duration is learned to within a few percent.
fn new_target(story: &mut Story) -> Option<f64> {
    let Action::Retarget(target) = story.tick(0, 0).action? else { return None };
    Some((2.0 * target).round() / 2.0)
}

#[test]
fn retarget_writes_only_a_sound_material_change() {
    for (case, mut story, target) in [
        ("twice as slow", retargeting("", 12.0).after(30, 12.0, 10.0), Some(6.0)),
        ("not truncated", retargeting("", 12.0).after(30, 15.0, 10.0), Some(7.5)),
        ("never below 1", retargeting("", 12.0).after(60, 5.0, 40.0), Some(1.0)),
        ("bounded", retargeting("min_target: 8", 12.0).after(30, 12.0, 10.0), Some(8.0)),
        ("immaterial", retargeting("", 6.2).after(30, 12.0, 10.0), None),
        ("no completions", retargeting("", 3.0).after(30, 0.0, 10.0), None),
        ("wild", retargeting("", 12.0).after(30, 1.0, 100.0), None),
    ] {
        assert_eq!(new_target(&mut story), target, "{case}");
    }
}

#[test]
fn retarget_waits_its_turn_unless_the_policy_was_reset() {
    let mut story = retargeting("", 12.0).after(30, 24.0, 10.0);
    assert_eq!(story.tick(0, 0).action, None);
    let mut slower = |_: &u32| {
        story = std::mem::replace(&mut story, Story::new("", 0)).after(1, 12.0, 10.0);
        story.tick(0, 0).action.is_some()
    };
    assert_eq!((1..=40).find(&mut slower), Some(30));
    story.seen.policy_target = Some(12.0);
    assert_eq!(new_target(&mut story), Some(6.0));
}

#[test]
fn steps_respect_thresholds_cooldown_and_bounds() {
    let rule = "{desired: 2, max: 5, scale_out_above: 100, scale_in_below: 10, increment: 2, cooldown: 2m}";
    let mut story = Story::new(&format!("scale_in: gradual; control: {{steps: {rule}}}"), 0);
    assert_eq!(story.sizes([50, 101, 101, 101, 101, 100].map(|waiting| (waiting, 0))), [2, 2, 4, 4, 5, 5]);
    assert_eq!(story.sizes([(0, 4), (0, 0), (0, 0), (0, 0), (0, 0), (1, 0)]), [4, 4, 2, 2, 0, 1]);

    story.memory = Memory::default();
    story.seen.last_resize = Some(story.seen.now);
    assert_eq!(story.sizes([(500, 0)]), [2], "after a cold start the fleet's own record gives the cooldown");
    story.seen.steps = None;
    assert_eq!(story.tick(500, 0).action, None, "unusable settings hold the fleet");
}
