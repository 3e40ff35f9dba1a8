//! Bad days, holds and schedules.

use super::*;

const GROUP: &str = "{asg: {name: g}}";
const TASKS: &str = "{ecs_tasks: {cluster: c, task_definition: t}}";

#[test]
fn busy_instances_that_outlast_their_capacity_are_not_counted_on() {
    let mut story = Story::on_redis("list", GROUP, "duration: 25; scale_in: gradual", 3);
    story.fleet().desired = 0;
    assert_eq!(story.see(Counts::only_waiting(1)).wanted, Some(4));
    assert_eq!(story.see(Counts::only_waiting(1)).wanted, Some(4));
}

#[test]
fn a_count_that_was_cut_short_never_shrinks_the_fleet() {
    let mut story = Story::direct("duration: 25", 4);
    let cut = Counts { running: Count::AtLeast(0), ..Counts::exactly([0; 3]) };
    let plans = [(); 3].map(|()| story.see(cut));
    assert!(plans.iter().all(|plan| plan.wanted == Some(4) && plan.measure.is_none() && says(plan, Code::PartialRead)));
}

#[test]
fn abandoned_work_keeps_one_worker_in_every_mode() {
    for (mut story, wanted) in [(Story::direct("duration: 25", 0), 1), (Story::new("target: 10", 0), 2)] {
        story.reading.abandoned = 300;
        let plan = story.tick(0, 0);
        assert!(plan.wanted == Some(wanted) && says(&plan, Code::Abandoned) && !plan.unhealthy, "{plan:?}");
    }
}

#[test]
fn a_scheduler_keeps_one_worker_in_every_mode_and_stranded_work_keeps_none() {
    let steps = "scale_in: gradual; control: {steps: {desired: 1, max: 9, scale_out_above: 9, scale_in_below: 1, increment: 9, cooldown: 1m}}";
    let stories = || [Story::direct("duration: 25", 3), Story::new("target: 10", 3), Story::new(steps, 3)];
    for (needs_scheduler, wanted) in [(true, 1), (false, 0)] {
        for mut story in stories() {
            (story.reading.needs_scheduler, story.reading.stranded) = (needs_scheduler, 300);
            let plan = (0..9).map(|_| story.tick(0, 0)).last().unwrap();
            assert!(plan.wanted == Some(wanted) && says(&plan, Code::Stranded) && !plan.unhealthy, "{plan:?}");
            assert_eq!(says(&plan, Code::Scheduler), needs_scheduler);
        }
    }
}

#[test]
fn entries_that_nobody_works_on_hold_no_workers() {
    let mut story = Story::on_redis("stream, group: g", GROUP, "duration: 25; scale_in: gradual", 3);
    let plans = (0..30).map(|minute| {
        story.reading.totals =
            Some(Totals { arrived: Some(300 + 6 * minute), completed: Some(6 * minute), ..Totals::default() });
        let plan = story.tick(0, 302);
        *story.fleet() = FleetState { serving: plan.wanted.unwrap(), all: plan.wanted.unwrap(), ..*story.fleet() };
        plan
    });
    let plans: Vec<_> = plans.collect();
    assert!(
        plans.iter().all(|plan| plan.wanted < Some(25)),
        "{:?}",
        plans.iter().map(|plan| plan.wanted).collect::<Vec<_>>()
    );
    assert!(plans[15..].iter().all(|plan| plan.wanted <= Some(4) && says(plan, Code::Abandoned)));
}

#[test]
fn tasks_that_have_finished_are_not_relaunched() {
    let mut story = Story::on_redis("rq", TASKS, "duration: 200; scale_in: never", 0);
    assert_eq!(story.sizes([(3, 0), (0, 3)]), [3, 3]);
    story.fleet().desired = 0;
    assert_eq!(story.tick(0, 0).action, None);
}

#[test]
fn tasks_that_die_as_they_start_are_relaunched_ever_more_slowly() {
    let mut story = Story::on_redis("rq", TASKS, "duration: 25; scale_in: gradual", 0);
    let launches = (0..240).map(|_| {
        story.fleet().desired = 0;
        let plan = story.tick(60, 0);
        (plan.wanted.unwrap(), says(&plan, Code::Crashing) && plan.unhealthy)
    });
    let (launches, alarms): (Vec<_>, Vec<_>) = launches.unzip();
    assert!(launches[..30].iter().sum::<u32>() <= 30 && launches[200..].iter().sum::<u32>() > 0, "{launches:?}");
    assert!(alarms[2..].iter().all(|&alarm| alarm));
}

#[test]
fn the_frameworks_own_limit_is_the_fleets() {
    let by_rate = Limit { at_once: None, per_second: Some(0.2) };
    for (limit, wanted) in [(Limit { at_once: Some(3.0), per_second: None }, 3), (by_rate, 5)] {
        let mut story = Story::on_redis("bullmq", GROUP, "duration: 25; scale_in: gradual", 0);
        story.reading.limit = Some(limit);
        let plan = story.tick(300, 0);
        assert!(plan.wanted == Some(wanted) && says(&plan, Code::Limited), "{plan:?}");
    }
}

#[test]
fn an_old_message_is_late_unless_a_retry_explains_it() {
    for (age, waiting, is_late) in [(10_800.0, 0, true), (1300.0, 0, false), (1300.0, 90, true), (200.0, 90, false)] {
        let mut story = Story::direct("duration: 25", 5).after(30, 12.0, 5.0);
        (story.reading.age, story.reading.retry_after) = (Some(age), Some(600.0));
        let plan = story.tick(waiting, 5);
        assert_eq!((says(&plan, Code::Late), plan.unhealthy), (is_late, is_late), "{age} {waiting}");
        assert!(age < 300.0 || plan.reasons.iter().all(|reason| !reason.text.contains("keep the promise")));
    }
}

#[test]
fn history_tells_a_retry_from_a_slow_line() {
    // Twelve are completed each minute, so 36 stand in line for three minutes, and 84 for seven.
    for (age, waiting, received, is_late) in
        [(1300.0, 36, 13.0, false), (700.0, 36, 12.0, false), (1300.0, 36, 12.0, true), (1300.0, 84, 13.0, true)]
    {
        let [passed, received, running] = [12.0, received, 5.0].map(Some);
        let minute =
            Minute { start: 0.0, arrived: passed, received, completed: passed, waiting: Some(waiting as f64), running };
        let mut story = Story::direct("duration: 25", 5).with(30, minute);
        (story.reading.age, story.reading.retry_after) = (Some(age), Some(600.0));
        assert_eq!(says(&story.tick(waiting, 5), Code::Late), is_late, "{age} {waiting} {received:?}");
    }
}

#[test]
fn jobs_that_come_back_buy_no_workers_and_move_no_target() {
    let [arrived, received, completed, waiting, running] = [24.0, 200.0, 0.0, 50.0, 400.0].map(Some);
    let outage = Minute { start: 0.0, arrived, received, completed, waiting, running };
    let plan = Story::direct("duration: 25", 10).after(30, 24.0, 10.0).with(6, outage).tick(50, 400);
    assert!(says(&plan, Code::Failing) && plan.unhealthy && plan.wanted <= Some(13), "{plan:?}");

    let mut story = Story::new("latency: 300; duration: 25; control: {retarget: {policy: p}}", 10);
    story.seen.policy_target = Some(12.0);
    assert_eq!(story.after(30, 24.0, 10.0).with(6, outage).tick(50, 400).action, None);
}

#[test]
fn what_was_learned_survives_a_cold_start() {
    let mut story = Story::direct("duration: 25", 0);
    let extras = vec![(Extra::Duration(0), vec![(START, 50.0)]), (Extra::Startup, vec![(START, 150.0)])];
    story.memory = story.memory.recalling(&story.scaler, START, Recalled { extras, ..Recalled::default() });
    let plan = story.tick(40, 0);
    assert_eq!(
        (plan.duration.unwrap().basis, plan.extra(Extra::Startup).map(f64::round), plan.wanted),
        (Basis::Remembered, Some(150.0), Some(40))
    );
}

#[test]
fn a_hold_overrides_bounds_busy_workers_and_doubt() {
    let between = |min, max| HoldKind::Between { min, max };
    for (kind, counts, wanted) in [
        (between(Some(2), Some(2)), Counts::exactly([500, 10, 0]), 2),
        (between(None, Some(1)), Counts::FAILED, 1),
        (between(Some(30), None), Counts::exactly([0; 3]), 30),
        (HoldKind::Freeze, Counts::exactly([500, 10, 0]), 10),
    ] {
        let hold = Some(Hold { kind, until: f64::MAX, note: None });
        let mut story =
            Story { hold: hold.clone(), ..Story::direct("duration: 25; min: 4; max: 20; scale_in: never", 10) };
        let plan = story.see(counts);
        assert!(plan.wanted == Some(wanted) && says(&plan, Code::Hold) && !says(&plan, Code::Capped), "{plan:?}");

        let published = Story { hold, ..Story::new("target: 10; min: 4; max: 20", 10) }.see(counts).measure;

        let asked = published.map(|measure| (measure.value / 10.0 * 10.0).ceil() as u32);
        assert_eq!(asked, Some(wanted));
    }
}

#[test]
fn scheduled_workers_are_ready_at_the_time_and_go_after_it() {
    let schedule = "min: 1; max: 5; schedules: {from: '1970-01-01T10:10Z', for: 5m, min: 20, max: 30}";
    let mut story = Story::direct(&format!("duration: 25; {schedule}"), 1);
    let minutes: Vec<_> = (1..20).filter(|_| story.tick(0, 0).wanted == Some(20)).collect();
    assert_eq!((minutes[0], minutes[minutes.len() - 1]), (8, 14));

    let mut story = Story::new(&format!("target: 10; startup: 90; {schedule}"), 1);
    assert_eq!((1..20).find(|_| story.tick(0, 0).wanted == Some(20)), Some(4), "a policy takes longer");
}

#[test]
fn nothing_is_spent_ahead_of_work_without_on_time() {
    for (settings, wanted) in [("", 0), ("on_time: 99%", 12)] {
        let mut story = Story::on_redis("sidekiq", GROUP, &format!("duration: 25; scale_in: gradual; {settings}"), 0);
        story.reading.due = Due(vec![(START + 200.0, 100.0), (START + 1500.0, 900.0)]);
        assert_eq!(story.tick(0, 0).wanted, Some(wanted));
    }
}

#[test]
fn a_steady_queue_keeps_its_part_of_totals_that_cover_three() {
    let source = |queue| format!("{{redis: {{url: 'redis://a', layout: sidekiq, queue: {queue}}}}}");
    let sources = format!("[{}]", ["a, duration: 3", "b, duration: 30", "c, duration: 60"].map(source).join(", "));
    let scaler = scaler_on(&sources, GROUP, &format!("{DIRECT}; scale_in: never; on_time: 99%"));
    let (mut ledgers, mut arrivals) = (Ledgers::default(), Vec::new());
    // 14, 20 and 6 a minute. The short jobs are missed by most samples.
    for (minute, seen_running) in (0..60).zip([0, 2, 0, 0, 1, 3, 0, 0, 1, 0].into_iter().cycle()) {
        let running = [seen_running, 10, 6];
        let readings = running.map(|ours| {
            let shared_with = Some(running.iter().sum::<u64>() - ours);
            let totals = Totals { completed: Some(40 * minute), failed: Some(0), shared_with, ..Totals::default() };
            Reading { totals: Some(totals), ..Reading::of(Counts::exactly([0, ours, 0])) }
        });
        let queues =
            readings.iter().enumerate().map(|(place, reading)| QueueState { place, reading, history: &[], age: None });
        let fleet = Some(FleetState { desired: 20, serving: 20, all: 20, ..FleetState::default() });
        let seen =
            Snapshot { now: START + 60.0 * minute as f64, queues: queues.collect(), fleet, ..Snapshot::default() };
        ledgers.update(&scaler, &seen);
        arrivals.extend(ledgers.minutes(0).unwrap().last().unwrap().arrived);
    }
    assert!(arrivals[15..].iter().all(|arrived| (10.0..18.0).contains(arrived)), "{arrivals:?}");
}

const BUDGET: &str = "duration: 25; price: 1; budget: {per_day: 100}";

#[test]
fn a_budget_allows_no_growth_until_the_days_spending_is_read_back() {
    let mut story = Story::direct(BUDGET, 0);
    assert_eq!(story.sizes([(500, 0)]), [0]);
    let recalled = |spent| Recalled { extras: vec![(Extra::Spent, vec![(START, spent)])], ..Recalled::default() };
    for (spent, grows) in [(100.0, false), (10.0, true)] {
        story.memory = Memory::default().recalling(&story.scaler, story.seen.now + 60.0, recalled(spent));
        assert_eq!(story.tick(500, 0).wanted > Some(0), grows);
    }
}

#[test]
fn a_fallback_that_cannot_be_read_is_still_paid_for() {
    let mut story = Story::direct(&format!("{BUDGET}; fallback: {{fleet: {{asg: {{name: dear}}}}, price: 1}}"), 2);
    story.memory = story.memory.recalling(&story.scaler, START + 60.0, Recalled::default());
    let state = FleetState { desired: 20, serving: 20, all: 20, ..FleetState::default() };
    story.seen.fallback = Some(FleetReport { state, members: &[], refusal: None });
    story.tick(0, 22);
    (story.seen.fallback, story.seen.context) = (None, Context::Unreadable);
    let spent = (0..30).map(|_| story.tick(0, 22).extra(Extra::Spent)).last().flatten();
    assert_eq!(spent.map(f64::round), Some(11.0));
}

#[test]
fn suspended_launches_are_a_trouble_and_only_workers_that_exist_are_counted() {
    let mut story = Story::direct("duration: 25", 2);
    let text = "The Launch process is suspended".to_owned();
    story.seen.refusal = Some(Box::leak(Box::new(Refusal { at: START + 120.0, text })));
    story.tick(500, 2);
    let plan = story.tick(500, 2);
    assert!(plan.unhealthy && plan.reasons.iter().any(|it| it.code.is_trouble() && it.text.contains("suspended")));
    assert_eq!(plan.extra(Extra::Workers), Some(2.0));
}

#[test]
fn a_deployment_holds_only_its_own_fleet() {
    let mut story = Story::direct("duration: 25; fallback: {fleet: {asg: {name: dear}}}", 20);
    let state = FleetState { desired: 20, serving: 20, all: 20, ..FleetState::default() };
    (story.seen.fallback, story.fleet().deploying) = (Some(FleetReport { state, members: &[], refusal: None }), true);
    let plan = (0..5).map(|_| story.tick(0, 1)).last().unwrap();
    assert_eq!((plan.wanted, plan.fallback.unwrap().wanted), (Some(20), 0));
}

#[test]
fn a_holds_minimum_is_named_as_the_hold() {
    let hold = Some(Hold { kind: HoldKind::Between { min: Some(30), max: None }, until: f64::MAX, note: None });
    assert_eq!(Story { hold, ..Story::direct("duration: 25", 3) }.tick(0, 0).bound_by, Some(Code::Hold));
}
