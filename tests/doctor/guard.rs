//! Guarded fleets, unguarded ones, and those that only look guarded.

use super::{assert_finds, healthy};
use crate::support::*;

fn long(more: Value) -> Value {
    let mut keys = json!({"latency": "1h", "duration": 240, "max": 5});
    keys.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    direct("a", keys)
}

/// With so many messages running on two instances.
fn account(running: u64) -> Aws {
    let aws = healthy();
    aws.policies("").queue("a", [0, running, 0]);
    aws
}

fn answer(aws: &Aws, action: &'static str, reply: Value) {
    aws.on(action, move |_| Some(Reply::ok(&reply)));
}

fn with_hook<'a>(aws: &'a Aws, name: &str) -> &'a Aws {
    let hook = format!(
        "<LifecycleHooks><member><LifecycleHookName>{name}</LifecycleHookName><HeartbeatTimeout>180</HeartbeatTimeout>\
         <LifecycleTransition>autoscaling:EC2_INSTANCE_TERMINATING</LifecycleTransition></member></LifecycleHooks>"
    );
    aws.on("DescribeLifecycleHooks", move |call| Some(call.xml(&hook)))
}

fn with_containers(aws: &Aws, containers: Value) -> &Aws {
    let service = json!({"serviceName": "a", "status": "ACTIVE", "runningCount": 1, "taskDefinition": "a:1"});
    answer(aws, "DescribeServices", json!({"services": [service]}));
    answer(aws, "DescribeTaskDefinition", json!({"taskDefinition": {"containerDefinitions": containers}}));
    aws
}

/// There is nothing to mend, and a remark has this code.
#[track_caller]
fn assert_remarks(aws: &Aws, scaler: Value, code: &str) {
    let report = aws.cli("doctor --json", &config([scaler])).ok().json();
    assert!(
        report["findings"] == json!([]) && items(&report["remarks"]).iter().any(|it| it["code"] == code),
        "{report}"
    );
}

#[test]
fn a_group_is_told_by_its_hook() {
    assert_remarks(&account(0), direct("a", json!({})), "unguarded");
    // Someone else's hook promises a job no time.
    assert_finds(with_hook(&account(0), "ship-logs"), "", long(json!({})), &["warning unprotected_jobs"]);
    for scale_in in [json!("gradual"), Value::Null] {
        let scaler = long(json!({"scale_in": scale_in}));
        assert_remarks(with_hook(&account(0), "backlog-scaler-guard"), scaler.clone(), "guarded");
        let findings = &account(0).cli("doctor --json", &config([scaler])).json()["findings"];
        assert_mentions(&findings[0]["fix"], &["`backlog-scaler guard`"]);
    }
}

#[test]
fn a_hook_that_no_guard_serves_is_no_safety() {
    let aws = account(2);
    with_hook(&aws, "backlog-scaler-guard");
    assert_finds(&aws, "", long(json!({})), &["warning guard_not_working", "240 s"]);
    // Short jobs get no protection, whatever the rare ones or the first guess.
    assert_remarks(&aws, long(json!({"duration": 25, "longest": 240})), "guarded");
    assert_remarks(with_hook(account(2).traffic(60.0, 2.0), "backlog-scaler-guard"), long(json!({})), "guarded");

    let protected = "<Instances><member><InstanceId>i-0</InstanceId><LifecycleState>InService</LifecycleState>\
                     <ProtectedFromScaleIn>true</ProtectedFromScaleIn></member></Instances>";
    assert_remarks(aws.group("a", &["InService"], protected), long(json!({})), "guarded");
}

#[test]
fn a_service_is_told_by_its_task_definition_or_its_protection() {
    let service = || long(json!({"fleet": {"ecs_service": {"cluster": "c", "name": "a"}}}));
    let example: Value = serde_json::from_str(include_str!("../../examples/ecs/task-definition.json")).unwrap();
    for guarded in [
        example["containerDefinitions"].clone(),
        json!([{"name": "worker"}, {"command": ["guard", "--queue=a"]}]),
        json!([{"entryPoint": ["backlog-scaler", "guard", "--"], "command": ["work"]}]),
        json!([{"entryPoint": ["sh", "-c"], "command": ["exec /bin/backlog-scaler guard --queue $Q -- work"]}]),
    ] {
        assert_remarks(with_containers(&account(0), guarded.clone()), service(), "guarded");
        assert_finds(with_containers(&account(1), guarded), "", service(), &["warning guard_not_working"]);
    }
    let aws = account(1);
    with_containers(&aws, json!([{"command": ["work", "--queue", "guard"]}]));
    assert_finds(&aws, "", service(), &["warning unprotected_jobs"]);
    answer(&aws, "ListTasks", json!({"taskArns": ["t"]}));
    answer(&aws, "GetTaskProtection", json!({"protectedTasks": [{"taskArn": "t", "protectionEnabled": true}]}));
    assert_remarks(&aws, service(), "guarded");
    aws.on("DescribeTaskDefinition", |call| Some(call.refuse("AccessDeniedException")));
    let report = aws.cli("doctor --json", &config([service()])).stdout;
    assert_mentions(report, &["guard_unread", "ecs:DescribeTaskDefinition"]);
}

#[test]
fn a_standalone_task_has_only_its_stop_timeout() {
    let tasks = || long(json!({"fleet": {"ecs_tasks": {"cluster": "c", "task_definition": "a"}}}));
    let guard = |timeout: Value| json!({"name": "guard", "command": ["guard", "--queue", "a"], "stopTimeout": timeout});
    let worker = json!({"stopTimeout": 60, "dependsOn": [{"containerName": "guard", "condition": "START"}]});
    for (containers, seconds) in [
        (json!([guard(Value::Null)]), "has 30 s"),
        (json!([guard(json!(120)), {"name": "logs", "stopTimeout": 900}]), "has 120 s"),
        (json!([guard(json!(900)), worker]), "has 60 s"),
    ] {
        assert_finds(with_containers(&account(0), containers), "", tasks(), &["warning short_stop_timeout", seconds]);
    }
    assert_remarks(with_containers(&account(0), json!([guard(json!(900)), {"name": "logs"}])), tasks(), "guarded");
}

#[test]
fn with_no_queue_a_service_must_have_protected_tasks() {
    let keys = json!({
        "sources": {"cloudwatch": {"namespace": "Shop", "name": "Waiting"}}, "guard": true,
        "fleet": {"ecs_service": {"cluster": "c", "name": "a"}},
    });
    let aws = account(0);
    with_containers(&aws, json!([{"command": ["guard", "--", "work"]}]));
    let report = || aws.cli("doctor --json", &config([long(keys.clone())])).stdout;
    assert_mentions(report(), &["guard_not_working", "no task is protected"]);
    answer(&aws, "ListTasks", json!({"taskArns": ["t"]}));
    answer(&aws, "GetTaskProtection", json!({"protectedTasks": [{"taskArn": "t", "protectionEnabled": true}]}));
    assert_mentions(report(), &["1 of 1 tasks are protected"]);
}
