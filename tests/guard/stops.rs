//! Signals, and the worker's end.

use super::running::Guard;
use super::*;

#[test]
fn a_stop_signal_reaches_the_worker_once_it_has_finished() {
    for signal in ["TERM", "INT"] {
        let host = Host::plain();
        let mut guard = host.send(2, "job").guard("");
        let receipt = guard.take();
        guard.signal(signal);
        guard.await_log("The worker holds 1.");
        guard.assert_worker_is_left_alone();
        guard.delete(&receipt);
        assert_eq!(guard.status(), 7);
        assert_mentions(guard.log(), &[&format!("worker got {signal}")]);
        assert_eq!((host.counts(), host.count("ReceiveMessage")), ([1, 0], 1));
    }
}

#[test]
fn other_signals_and_a_second_stop_are_passed_on_at_once() {
    let host = Host::plain();
    let mut guard = host.send(1, "job").guard("");
    guard.take();
    guard.signal("HUP");
    guard.await_log("worker got HUP");
    guard.stop();
    guard.signal("TERM");
    assert_eq!((guard.status(), host.counts()), (7, [1, 0]));
}

#[test]
fn a_worker_that_ends_gives_its_status_and_its_messages_go_back() {
    for (end, status) in [("exit 0", 0), ("exit 42", 42), ("kill -KILL $$", 137)] {
        let host = Host::plain();
        let mut guard = host.send(1, "job").guard("");
        guard.take();
        guard.have_worker_run(end);
        assert_eq!((guard.status(), host.counts()), (status, [1, 0]));
    }
}

#[test]
fn messages_go_back_only_once_open_polls_have_ended() {
    let host = Host::plain();
    let mut guard = host.send(1, "job").guard("");
    guard.call("ReceiveMessage", json!({"WaitTimeSeconds": 10})).ok();
    guard.have_worker_run("exit 1");
    assert_eq!((guard.status(), host.counts()), (1, [0, 1]));
    eventually("the message", || (host.counts() == [1, 0]).then_some(()));
}

#[test]
fn a_deletion_under_way_when_the_worker_ends_is_not_undone() {
    let host = Host::plain();
    let mut guard = host.send(1, "job").guard("");
    host.state().stalled = vec!["DeleteMessage"];
    let _deletion = guard.call("DeleteMessage", json!({"ReceiptHandle": guard.take()}));
    host.await_calls("DeleteMessage", 1);
    guard.have_worker_run("exit 0");
    pause(0.7);
    host.state().stalled.clear();
    assert_eq!((guard.status(), host.counts(), host.count("ChangeMessageVisibility")), (0, [0, 0], 0));
}

#[test]
fn what_a_poll_under_way_at_a_stop_brings_is_run() {
    let host = Host::plain();
    let mut guard = host.send(1, "job").guard_sleeper("");
    host.state().stalled = vec!["ReceiveMessage"];
    let poll = guard.poll();
    host.await_calls("ReceiveMessage", 1);
    guard.stop();
    pause(0.5);
    host.state().stalled.clear();
    guard.finish(&poll.receipts()[0]);
    assert_eq!((guard.status(), host.counts(), host.count("ChangeMessageVisibility")), (143, [0, 0], 0));
}

#[test]
fn what_outlasts_the_stop_timeout_is_ended_and_handed_back() {
    let host = Host::plain();
    let mut guard = host.send(1, "job").guard_sleeper("--stop-timeout 4s");
    guard.take();
    guard.stop();
    host.await_calls("ChangeMessageVisibility", 1);
    assert_eq!(guard.status(), 137);
    eventually("the message", || (host.counts() == [1, 0]).then_some(()));
}

#[test]
fn a_worker_that_handles_the_signal_has_time_to_save_a_long_job() {
    let host = Host::plain();
    let mut guard = host.send(1, "job").guard("--stop-timeout 8s");
    guard.take();
    guard.have_worker_run("trap 'sleep 2; exit 0' TERM; echo trap is set");
    guard.await_log("trap is set");
    guard.stop();
    assert_eq!(guard.status(), 0);
    eventually("the message", || (host.counts() == [1, 0]).then_some(()));
}

#[test]
fn a_worker_that_may_have_more_jobs_to_begin_gets_the_signal_at_once() {
    for (count, body) in [(4, "job"), (1, CELERY)] {
        let host = Host::plain();
        let mut guard = host.send(count, body).guard("--stop-timeout 1h");
        guard.call("ReceiveMessage", json!({"MaxNumberOfMessages": 10})).ok();
        guard.stop();
        assert_eq!((guard.status(), host.counts()), (7, [count, 0]));
    }
}

#[test]
fn a_retry_that_the_worker_has_put_off_stays_put_off() {
    let host = Host::plain();
    let mut guard = host.send(1, "job").guard("");
    guard.hide(&guard.take(), 3600).ok();
    guard.have_worker_run("exit 0");
    assert_eq!((guard.status(), host.counts(), host.count("ChangeMessageVisibility")), (0, [0, 1], 1));
}

#[test]
fn a_job_that_outlasts_its_visibility_timeout_is_waited_for_with_a_warning() {
    let host = Host::plain();
    host.state().visibility = 1;
    let mut guard = host.send(1, "job").guard_sleeper("");
    let receipt = guard.take();
    guard.await_log("may run twice");
    guard.stop();
    pause(2.5);
    assert_mentions(guard.log(), &["The worker holds 1."]);
    assert!(guard.is_running());
    guard.delete(&receipt);
    assert_eq!(guard.status(), 143);
}

#[test]
fn a_sidecar_stays_until_its_worker_has_finished_and_sent_its_result() {
    let host = Host::plain();
    let mut guard = Guard::start(&mut host.send(1, "job").command("--listen localhost:0"));
    let receipt = guard.take();
    guard.stop();
    guard.assert_worker_is_left_alone();
    host.state().stalled = vec!["SendMessage"];
    let result = guard.call("SendMessage", json!({"MessageBody": "result"}));
    host.await_calls("SendMessage", 1);
    guard.finish(&receipt);
    pause(2.3);
    host.state().stalled.clear();
    result.ok();
    assert_eq!((guard.status(), host.counts()), (0, [1, 0]));
}

#[test]
fn the_messages_of_a_killed_guard_come_back_at_their_timeout() {
    let host = Host::ecs();
    host.state().visibility = 1;
    let guard = host.send(1, "job").guard("");
    guard.take();
    guard.signal("KILL");
    eventually("the message", || (host.counts() == [1, 0]).then_some(()));
    assert_eq!(host.state().leases, [60]);
    assert_eq!(host.state().calls[2..4], ["ReceiveMessage", "protect"]);
}
