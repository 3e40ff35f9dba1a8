//! A task's protection, and its breaks.

use super::running::Guard;
use super::*;

/// The service wants one task, runs so many, and has these deployments, the newest first.
fn set_service(host: &Host, running: u32, deployments: &[&str]) {
    let deployments = deployments.iter().zip(["PRIMARY", "ACTIVE"]).map(|(id, it)| json!({"id": id, "status": it}));
    let service = json!({"desiredCount": 1, "runningCount": running, "deployments": deployments.collect::<Vec<_>>()});
    host.aws.on("DescribeServices", move |_| Some(Reply::ok(json!({"services": [service]}))));
}

/// The worker takes each message before it deletes the last, until it is given none. Returns the one that it holds.
fn work_without_a_gap(host: &Host, guard: &Guard, is_over: impl Fn() -> bool) -> String {
    host.send(1, "job");
    let mut held = guard.take();
    eventually("a break", || {
        host.send(1, "job");
        let Some(next) = guard.poll().receipts().pop() else { return Some(()) };
        guard.delete(&std::mem::replace(&mut held, next));
        is_over().then_some(())
    });
    held
}

#[test]
fn the_task_is_protected_before_the_worker_sees_a_message_and_released_when_idle() {
    let host = Host::ecs();
    let guard = host.guard("--stop-timeout 1s");
    guard.assert_gives_nothing();
    assert_eq!(host.count("protect"), 0);
    host.send(2, "job").state().stalled = vec!["protect"];
    let poll = guard.poll();
    host.await_calls("ReceiveMessage", 2);
    pause(0.3);
    assert!(!poll.is_answered());
    host.state().stalled.clear();
    let (first, second) = (poll.receipts().remove(0), guard.take());
    guard.delete(&first);
    pause(2.3);
    assert!(host.is_protected());
    guard.delete(&second);
    host.await_protection(false);
    assert_eq!(["protect", "release"].map(|call| host.count(call)), [1, 1]);
}

#[test]
fn a_task_that_is_refused_protection_spends_no_receive_and_works_on_with_a_warning() {
    for reason in ["DEPLOYMENT_BLOCKED", "TASK_NOT_VALID"] {
        let host = Host::ecs();
        let guard = host.send(2, "job").guard("");
        host.state().refusal = Some(reason);
        guard.delete(&guard.take());
        guard.delete(&guard.take());
        assert_eq!(["ReceiveMessage", "ChangeMessageVisibility"].map(|call| host.count(call)), [2, 0]);
        assert_mentions(guard.log(), &[reason, "NOT GUARDED"]);
    }
}

#[test]
fn a_call_that_is_throttled_is_made_again_while_the_job_runs() {
    let host = Host::ecs();
    host.send(1, "job").state().throttles = 1;
    let guard = host.guard("");
    guard.take();
    host.await_protection(true);
    assert_eq!(host.count("ChangeMessageVisibility"), 0);
    guard.assert_silent_on("WARNING");
}

#[test]
fn jobs_that_fit_the_stop_timeout_cost_no_protection_call() {
    let host = Host::ecs();
    let guard = host.send(3, "job").guard("--stop-timeout 120s");
    let first = guard.take();
    pause(3.0);
    guard.delete(&first);
    host.await_calls("release", 1);
    (0..2).for_each(|_| guard.finish(&guard.take()));
    assert_eq!(host.count("protect"), 1);
}

#[test]
fn a_standalone_task_that_ecs_does_not_know_yet_works() {
    let host = Host::ecs();
    host.aws.on("DescribeTasks", |_| Some(Reply::ok(json!({"tasks": [], "failures": [{"reason": "MISSING"}]}))));
    host.send(2, "job").state().refusal = Some("TASK_NOT_VALID");
    let guard = host.guard("");
    (0..2).for_each(|_| guard.delete(&guard.take()));
    assert_eq!(host.counts(), [0, 0]);
}

#[test]
fn a_worker_whose_very_first_job_fails_works_on_through_a_deployment() {
    let host = Host::ecs();
    set_service(&host, 1, &["new", "old"]);
    host.send(1, "job").state().visibility = 43_200;
    let guard = host.guard("--break-every 1s");
    guard.take();
    guard.await_log("takes a break");
    host.send(1, "job");
    guard.finish(&guard.take());
    assert_eq!(host.counts(), [0, 1]);
}

#[test]
fn a_failed_job_does_not_hold_up_a_deployment() {
    let host = Host::ecs();
    set_service(&host, 1, &["new", "old"]);
    host.send(2, "job").state().visibility = 43_200;
    let guard = host.guard("--break-every 1s --stop-timeout 0.1s");
    let first = guard.take();
    guard.finish(&first);
    guard.take();
    assert!(host.is_protected());
    eventually("the release", || (guard.poll().receipts().is_empty() && !host.is_protected()).then_some(()));
    host.send(1, "job");
    guard.take();
}

#[test]
fn a_protection_that_was_never_confirmed_is_not_relied_on_and_is_released() {
    let host = Host::ecs();
    let guard = host.send(1, "job").guard("");
    host.state().failing = vec!["protect"];
    guard.finish(&guard.take());
    host.await_calls("release", 1);
}

#[test]
fn a_release_that_fails_is_tried_again() {
    let host = Host::ecs();
    let guard = host.send(1, "job").guard("");
    host.state().failing = vec!["release"];
    guard.finish(&guard.take());
    guard.await_log("was not released");
    assert!(host.count("release") >= 3);
}

#[test]
fn a_worker_that_crashes_leaves_no_protection() {
    let host = Host::ecs();
    let mut guard = host.send(1, "job").guard("");
    guard.take();
    guard.have_worker_run("exit 1");
    assert_eq!((guard.status(), host.counts(), host.is_protected()), (1, [1, 0], false));
}

#[test]
fn a_worker_that_is_never_idle_lets_a_deployment_or_a_scale_in_end() {
    let causes: [fn(&Host); 3] = [
        |host| set_service(host, 1, &["new", "old"]),
        |host| set_service(host, 2, &["old"]),
        |host| _ = host.aws.on("DescribeServices", |call| Some(call.refuse("AccessDeniedException"))),
    ];
    for cause in causes {
        let host = Host::ecs();
        cause(&host);
        let guard = host.guard("--break-every 1s --stop-timeout 0.1s");
        let held = work_without_a_gap(&host, &guard, || false);
        assert!(host.is_protected());
        guard.delete(&held);
        guard.poll().ok();
        host.await_calls("release", 1);
        // ECS did not use its chance, so work goes on.
        guard.take();
    }
}

#[test]
fn a_task_that_ecs_means_to_keep_takes_no_break() {
    for (running, deployments) in [(1, &["old"][..]), (2, &["old", "older"])] {
        let host = Host::ecs();
        set_service(&host, running, deployments);
        let guard = host.guard("--break-every 1s --stop-timeout 0.1s");
        let has_asked_twice = || host.aws.inputs("DescribeServices").len() >= 2;
        work_without_a_gap(&host, &guard, has_asked_twice);
        assert!(has_asked_twice());
        guard.assert_silent_on("break");
    }
}

#[test]
fn a_break_is_called_off_when_ecs_has_stopped_another_task() {
    let host = Host::ecs();
    set_service(&host, 2, &["old"]);
    let guard = host.guard("--break-every 1s --stop-timeout 0.1s");
    work_without_a_gap(&host, &guard, || false);
    set_service(&host, 1, &["old"]);
    guard.take();
    assert_eq!(host.count("release"), 0);
}

#[test]
fn a_task_in_no_service_works_unprotected_and_says_so() {
    let host = Host::ecs();
    host.aws.on("DescribeTasks", |_| Some(Reply::ok(json!({"tasks": [{"group": "family:worker"}]}))));
    let guard = host.send(1, "job").guard("");
    guard.await_log("in no service");
    guard.take();
    assert_eq!(host.count("protect"), 0);
    assert_mentions(guard.log(), &["stopTimeout"]);
}
