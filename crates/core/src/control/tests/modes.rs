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
fn prefetched_messages_still_call_for_workers() {
    assert!(Story::direct("duration: 25", 2).sizes([(0, 200)])[0] > 2);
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

#[test]
fn a_stall_holds_the_fleet() {
    let plan = Story::direct("duration: 25; longest: 3m", 4).after(6, 0.0, 4.0).tick(500, 4);
    assert!(says(&plan, Code::Stalled) && plan.unhealthy && plan.action.is_none());
}

#[test]
fn what_only_resembles_a_stall_does_not() {
    let slow = || Story::direct("duration: 25; longest: 3m", 4);
    let mut unknown = slow().after(30, 0.0, 4.0);
    unknown.history.iter_mut().for_each(|minute| minute.completed = None);
    let mut stale = slow().after(30, 0.0, 4.0);
    stale.seen.now += 600.0;
    for (case, mut story) in [
        ("too short", slow().after(5, 0.0, 4.0)),
        ("an idle queue has no completions either", slow().after(60, 0.0, 0.0)),
        ("unknown completions", unknown),
        ("stale history", stale),
    ] {
        assert!(matches!(story.tick(500, 4).action, Some(Action::Resize(5..))), "{case}");
    }
}

#[test]
fn workers_that_take_nothing_are_a_stall_too() {
    let mut story = Story::direct("duration: 25", 4);
    let stalled = (0..10).map(|_| {
        story = std::mem::replace(&mut story, Story::new("", 0)).after(1, 0.0, 0.0);
        says(&story.tick(5, 0), Code::Stalled)
    });
    assert_eq!(stalled.take_while(|stalled| !stalled).count(), 6);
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
    assert_eq!(believed("", |s| s.after(7, 1.0, 1.0)), (36.0, Basis::Queue), "six messages are weak evidence");
    assert_eq!(believed("", |s| s.after(30, 1.0, 100.0)), (25.0, Basis::Wild));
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
        assert_eq!(story.tick(0, 0).action, target.map(Action::Retarget), "{case}");
    }
}

#[test]
fn retarget_waits_its_turn_unless_the_policy_was_reset() {
    let mut story = retargeting("", 12.0).after(30, 24.0, 10.0);
    assert_eq!(story.tick(0, 0).action, None);
    story = story.after(30, 12.0, 10.0);
    assert_eq!((1..=40).find(|_| story.tick(0, 0).action.is_some()), Some(30));
    story.seen.policy_target = Some(12.0);
    assert_eq!(story.tick(0, 0).action, Some(Action::Retarget(6.0)));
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
