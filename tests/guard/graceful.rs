//! `guard` with no queue, around a worker that finishes its jobs on a signal.

use super::running::Guard;
use super::*;
use crate::support::process::Output;
use crate::support::{Value, items, now};

/// Its worker says that it got the signal, and stays until it is told to exit.
fn lingering(host: &Host, arguments: &str) -> Guard {
    let guard = Guard::without_queue(&mut host.command_without_queue(arguments));
    guard
        .have_worker_run("for it in TERM QUIT; do trap \"echo finishing on $it; again=1\" $it; done; echo trap is set");
    guard.await_log("trap is set");
    guard
}

/// It has run for so many seconds. The guard's is `own`, of the deployment `old`.
fn task(arn: &str, deployment: &str, age: f64, health: &str) -> Value {
    json!({
        "taskArn": arn, "startedBy": deployment, "group": "service:workers", "lastStatus": "RUNNING",
        "createdAt": now() - age, "startedAt": now() - age, "healthStatus": health,
    })
}

fn service(desired: u32, limits: Value, tasks: Vec<Value>) -> Host {
    let host = Host::ecs();
    let count = |id| tasks.iter().filter(|task| task["startedBy"] == id).count();
    let deployments = ["new", "old"].into_iter().filter(|id| count(*id) > 0).zip(["PRIMARY", "ACTIVE"]);
    let deployments = deployments.map(|(id, status)| json!({"id": id, "status": status, "runningCount": count(id)}));
    let service = json!({
        "desiredCount": desired, "runningCount": tasks.len(), "deployments": Vec::from_iter(deployments),
        "deploymentConfiguration": limits,
    });
    host.aws.on("DescribeServices", move |_| Some(Reply::ok(json!({"services": [service]}))));
    let listed = tasks.clone();
    host.aws.on("ListTasks", move |call| {
        let tasks = listed.iter().filter(|task| task["startedBy"] == call.input["startedBy"]);
        Some(Reply::ok(json!({"taskArns": Vec::from_iter(tasks.map(|task| &task["taskArn"]))})))
    });
    host.aws.on("DescribeTasks", move |call| {
        let tasks = tasks.iter().filter(|task| items(&call.input["tasks"]).contains(&task["taskArn"]));
        Some(Reply::ok(json!({"tasks": Vec::from_iter(tasks)})))
    });
    host
}

/// These share one test because each must wait for two looks at ECS.
#[test]
fn a_task_leaves_only_if_the_service_has_no_place_for_it_and_stays_protected_meanwhile() {
    let own = |health| task("own", "old", 5000.0, health);
    let (old, new) = (|age, health| task("other", "old", age, health), |age, health| task("new", "new", age, health));
    let [healthy, unknown, unhealthy] = ["HEALTHY", "UNKNOWN", "UNHEALTHY"];
    let half = json!({"minimumHealthyPercent": 50});
    let cases = [
        ("the oldest of a surplus", true, service(1, json!({}), vec![own(unknown), old(900.0, unknown)])),
        ("a younger one", false, service(1, json!({}), vec![own(unknown), old(9000.0, unknown)])),
        ("beside an unhealthy one", false, service(1, json!({}), vec![own(healthy), old(900.0, unhealthy)])),
        ("with no surplus", false, service(2, json!({}), vec![own(unknown), old(900.0, unknown)])),
        ("of a service at zero", true, service(0, json!({}), vec![own(unknown)])),
        ("replaced", true, service(1, json!({}), vec![own(healthy), new(1.0, healthy)])),
        ("replaced, with no health check", true, service(1, json!({}), vec![own(unknown), new(60.0, unknown)])),
        ("before that has run for long", false, service(1, json!({}), vec![own(unknown), new(-900.0, unknown)])),
        ("before its check has passed", false, service(1, json!({}), vec![own(healthy), new(60.0, unknown)])),
        ("beside a broken replacement", false, service(1, json!({}), vec![own(healthy), new(900.0, unhealthy)])),
        ("above the minimum", true, service(2, half, vec![own(healthy), old(900.0, healthy), new(1.0, unhealthy)])),
    ];
    let guards = cases.each_ref().map(|(.., host)| lingering(host, ""));
    for ((case, leaves, host), mut guard) in cases.iter().zip(guards) {
        match leaves {
            true => guard.await_log("finishing on TERM"),
            false => eventually(case, || (host.aws.inputs("DescribeServices").len() >= 3).then_some(())),
        }
        assert_eq!((guard.log().contains("finishing"), host.is_protected()), (*leaves, true), "{case}");
        guard.assert_silent_on("WARNING");
        guard.have_worker_run("exit 3");
        assert_eq!((guard.status(), host.is_protected(), &host.state().leases[..]), (3, false, &[180][..]));
    }
}

#[test]
fn a_guard_that_cannot_follow_its_service_steps_aside() {
    let tasks = |deployment| vec![task("own", "old", 900.0, "HEALTHY"), task("other", deployment, 60.0, "HEALTHY")];
    let denied = |action| {
        let host = service(1, json!({}), tasks("old"));
        host.aws.on(action, |call| Some(call.refuse("AccessDeniedException")));
        host
    };
    let cases = [
        (denied("DescribeServices"), "Allow ecs:DescribeServices"),
        (denied("ListTasks"), "Allow ecs:ListTasks"),
        (service(1, json!({"strategy": "BLUE_GREEN"}), tasks("new")), "not a rolling one"),
    ];
    let guards = cases.each_ref().map(|(host, _)| lingering(host, ""));
    for ((host, cause), guard) in cases.iter().zip(guards) {
        guard.await_log("leaves the task unprotected");
        host.await_protection(false);
        assert_mentions(guard.log(), &[cause, "NOT GUARDED"]);
        guard.assert_silent_on("finishing");
        guard.stop();
        guard.await_log("finishing on TERM");
    }
}

#[test]
fn a_task_that_is_refused_protection_is_left_to_ecs() {
    let host = service(0, json!({}), vec![task("own", "old", 900.0, "UNKNOWN")]);
    host.state().refusal = Some("DEPLOYMENT_BLOCKED");
    let guard = lingering(&host, "");
    eventually("three looks", || (host.aws.inputs("DescribeServices").len() >= 3).then_some(()));
    assert_mentions(guard.log(), &["NOT GUARDED"]);
    guard.assert_silent_on("finishing");
}

#[test]
fn the_hook_is_kept_alive_from_the_signal_until_the_worker_exits() {
    let host = Host::ec2(&["only"]);
    let mut guard = lingering(&host, "--signal sigquit");
    host.state().heading = "Terminated";
    guard.await_log("finishing on QUIT");
    eventually("heartbeats", || (host.aws.inputs("RecordLifecycleActionHeartbeat").len() >= 3).then_some(()));
    guard.signal("TERM");
    pause(0.5);
    assert!(host.aws.inputs("CompleteLifecycleAction").is_empty());
    guard.have_worker_run("exit 0");
    assert_eq!((guard.status(), guard.log().matches("finishing on").count()), (0, 1));
    assert_eq!((host.aws.inputs("CompleteLifecycleAction").len(), host.state().calls.len()), (1, 0));
}

#[test]
fn a_worker_that_never_exits_holds_the_hook_only_for_the_longest_wait() {
    let host = Host::ec2(&["only"]);
    let mut guard = lingering(&host, "--max-wait 2s");
    host.state().heading = "Terminated";
    assert_eq!((guard.status(), host.aws.inputs("CompleteLifecycleAction").len()), (137, 1));
    assert_mentions(guard.log(), &["finishing on TERM", "is killed"]);
}

#[test]
fn a_spot_notice_or_a_stop_signal_is_passed_on_at_once() {
    let host = Host::ec2(&["only"]);
    let guard = lingering(&host, "");
    host.state().reclaim = Some(now() + 3600.0);
    guard.await_log("finishing on TERM");
    for signal in ["TERM", "QUIT"] {
        let guard = lingering(&Host::plain(), "--signal QUIT --stop-timeout 1h");
        guard.signal(signal);
        guard.await_log("finishing on QUIT");
    }
}

#[test]
fn no_worker_runs_in_the_warm_pool_or_on_an_instance_that_is_ending() {
    let host = Host::ec2(&["only"]);
    host.state().heading = "Warmed:Stopped";
    let mut guard = Guard::without_queue(&mut host.command_without_queue(""));
    guard.await_log("is for the warm pool");
    pause(0.5);
    guard.assert_silent_on("worker is up");
    host.state().heading = "InService";
    guard.await_log("worker is up");
    host.state().heading = "Warmed:Stopped";
    assert_eq!((guard.status(), host.aws.inputs("CompleteLifecycleAction").len()), (7, 1));

    host.state().heading = "Terminated";
    let mut guard = Guard::without_queue(&mut host.command_without_queue(""));
    assert_eq!((guard.status(), host.aws.inputs("CompleteLifecycleAction").len()), (0, 2));
    guard.assert_silent_on("worker is up");
}

#[test]
fn a_worker_with_no_handler_is_warned_of() {
    Guard::without_queue(&mut Host::plain().command_without_queue("--signal USR1")).await_log("has no handler");
}

#[test]
fn the_worker_keeps_its_variables_and_runs_even_with_no_region() {
    let host = Host::plain();
    for has_region in [true, false] {
        let mut command = host.command_without_queue("-- sh -c");
        command.arg("echo $AWS_ENDPOINT_URL_SQS; exit 5").env("AWS_ENDPOINT_URL_SQS", "http://127.0.0.1:1");
        if !has_region {
            command.env_remove("AWS_REGION").env_remove("AWS_DEFAULT_REGION");
        }
        let Output { code, stdout, stderr } = Output::of(&mut command);
        assert_eq!((code, &stdout[..], stderr.contains("NOT GUARDED")), (5, "http://127.0.0.1:1\n", !has_region));
    }
}

#[test]
fn flags_that_make_no_sense_are_refused() {
    for (arguments, words) in [
        ("", "--queue"),
        ("--signal KILL -- true", "expected one of TERM, INT"),
        ("--publish shop -- true", "--queue"),
        ("--max-wait 3d -- true", "--max-wait"),
    ] {
        let output = Output::of(&mut Host::plain().command_without_queue(arguments));
        assert_eq!(output.code, 2, "{output:?}");
        assert_mentions(output.stderr, &[words]);
    }
}
