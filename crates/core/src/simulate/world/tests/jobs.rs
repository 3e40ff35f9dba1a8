use super::*;

#[test]
fn a_job_that_hangs_starts_when_the_hang_ends() {
    let hang = |span| with(Mishaps { hang: Some(span), ..Mishaps::default() });
    assert_eq!([(50.0, 500.0), (101.0, 500.0)].map(|span| worst(&hang(span), &messages(1, 10.0), 1)), [410.0, 10.0]);
}

#[test]
fn an_outage_can_be_limited_to_one_queue() {
    let mut conditions = with(Mishaps { outage: Some((0.0, 200.0)), failing_queue: Some(1), ..Mishaps::default() });
    conditions.queues.push(("other".into(), 60.0));
    let mut messages = messages(2, 10.0);
    messages[1].queue = 1;
    let queues = score(&conditions, &messages, 2).queues;
    assert_eq!((queues[0].worst_seconds, queues[1].worst_seconds), (10.0, 130.0));
}

#[test]
fn a_bad_batch_is_received_until_the_dead_letter_count_and_is_not_owed() {
    let conditions = with(Mishaps { bad_batch: Some((100.0, 101.0)), dead_letter: Some(7), ..Mishaps::default() });
    let (score, seen) = watch(&conditions, &messages(2, 10.0), &[(0.0, 2)], |v| (v.queues[0].received, stages(v)));
    assert_eq!((seen[110], seen[1999], score.queues[0].messages), ((2, [0, 2, 0]), (14, [0, 0, 0]), 0));
}

#[test]
fn a_sound_message_that_is_given_up_on_is_late() {
    let conditions = with(Mishaps { outage: Some((0.0, 300.0)), dead_letter: Some(2), ..Mishaps::default() });
    let (score, completed) = watch(&conditions, &messages(1, 10.0), &[(0.0, 1)], |view| view.queues[0].completed);
    assert_eq!((score.on_time, completed[1999]), (0.0, 0));
}

#[test]
fn the_same_attempts_are_flaky_under_any_fleet() {
    let conditions = with(Mishaps { flaky: 0.3, ..Mishaps::default() });
    let failed = |workers| watch(&conditions, &messages(7000, 0.1), &[(0.0, workers)], |v| v.queues[0].failed).1[1999];
    assert!((2800..3200).contains(&failed(5)), "{}", failed(5));
    assert_eq!(failed(5), failed(50));
}

#[test]
fn a_snoozed_message_waits_out_its_visibility_each_time() {
    assert_eq!(worst(&with(Mishaps { snoozes: 3, ..Mishaps::default() }), &messages(1, 10.0), 1), 370.0);
}

#[test]
fn a_passing_ceiling_slows_jobs_only_while_it_holds() {
    let during = |span| with(Mishaps { ceiling: Some(1.0), ceiling_spans: vec![span], ..Mishaps::default() });
    let spans = [(0.0, 50.0), (104.5, 124.5), (0.0, 900.0)];
    assert_eq!(spans.map(|span| worst(&during(span), &messages(4, 10.0), 4)), [10.0, 25.0, 40.0]);
}

#[test]
fn a_finished_message_sends_its_offspring() {
    let conditions = with(Mishaps { fan_out: 3, ..Mishaps::default() });
    let (score, seen) = watch(&conditions, &messages(2, 10.0), &[(0.0, 2)], stages);
    assert_eq!((seen[109], seen[110]), ([0, 2, 2], [4, 2, 2]));
    assert_eq!((score.queues[0].messages, score.on_time), (8, 1.0));
}

#[test]
fn a_batch_is_held_whole_and_may_be_deleted_together() {
    for (deletes_together, in_flight) in [(false, 3), (true, 5)] {
        let conditions = with(Mishaps { batch: Some(5), deletes_together, ..Mishaps::default() });
        let early: Vec<_> = messages(7, 10.0).into_iter().map(|message| Message { arrival: 50.0, ..message }).collect();
        let (_, seen) = watch(&conditions, &early, &[(0.0, 1)], stages);
        assert_eq!([seen[125], seen[155], seen[170]], [[2, in_flight, 1], [0, 2, 1], [0, 0, 0]]);
    }
}

#[test]
fn jobs_beyond_a_workers_cores_are_slower() {
    let conditions = Conditions { concurrency: 4, ..with(Mishaps { cores: Some(2.0), ..Mishaps::default() }) };
    assert_eq!([2, 4].map(|count| worst(&conditions, &messages(count, 10.0), 1)), [10.0, 20.0]);
}

#[test]
fn a_new_worker_is_slow_until_it_is_warm() {
    let conditions = with(Mishaps { warm_up: Some((20.0, 3.0)), ..Mishaps::default() });
    assert_eq!(worst(&conditions, &messages(2, 10.0), 1), 40.0);
}

#[test]
fn nothing_is_taken_during_a_pause() {
    assert_eq!(worst(&with(Mishaps { pause: Some((0.0, 400.0)), ..Mishaps::default() }), &messages(1, 10.0), 1), 310.0);
}

#[test]
fn a_fifo_group_is_worked_one_message_at_a_time() {
    let mut messages = messages(6, 10.0);
    messages.iter_mut().zip([1, 1, 1, 1, 2, 2]).for_each(|(message, group)| message.group = group);
    let (score, seen) = watch(&calm(), &messages, &[(0.0, 6)], stages);
    assert_eq!((seen[105], seen[125], score.worst_seconds), ([4, 2, 2], [1, 1, 1], 40.0));
}

#[test]
fn what_is_purged_is_not_owed_and_locks_no_group() {
    let mut messages = messages(7, 10.0);
    messages.iter_mut().zip([1, 1, 1, 2, 2, 2, 2]).for_each(|(message, group)| message.group = group);
    messages[6].arrival = 300.0;
    let score = score(&suffering(105.0, Incident::Purge), &messages, 1);
    assert_eq!((score.queues[0].messages, score.on_time), (2, 1.0));
}
