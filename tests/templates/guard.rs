//! What `stack --guard` writes, against what `guard` really does around the examples' workers.

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::support::cloudformation::{actions, grants, parse, resources};
use crate::support::process::{Background, PYTHON};
use crate::support::*;

/// The messages that wait, the next one last.
type Bodies = Arc<Mutex<Vec<&'static str>>>;

const QUICK: &str = r#"{"duration": 0}"#;
const ENDLESS: &str = r#"{"duration": 600}"#;

fn policy(settings: &Value) -> Value {
    Aws::start().cli("stack --guard --iam", settings).ok().json()
}

/// An account that allows only the workers' policy.
fn account(settings: &Value, bodies: &Bodies) -> Aws {
    let (aws, bodies) = (Aws::start(), Arc::clone(bodies));
    aws.queue("a", [0; 3]).on("ReceiveMessage", move |_| {
        let message = bodies.lock().unwrap().pop().map(|body| json!({"Body": body, "ReceiptHandle": body}));
        Some(Reply::ok(json!({"Messages": Vec::from_iter(message)})))
    });
    for action in ["DeleteMessage", "ChangeMessageVisibility"] {
        aws.on(action, |_| Some(Reply::ok("{}")));
    }
    for action in ["SetInstanceProtection", "RecordLifecycleActionHeartbeat", "CompleteLifecycleAction"] {
        aws.on(action, |call| Some(call.xml("")));
    }
    let instance =
        "<AutoScalingInstances><member><AutoScalingGroupName>a</AutoScalingGroupName></member></AutoScalingInstances>";
    let hook = "<LifecycleHooks><member><LifecycleHookName>backlog-scaler-guard</LifecycleHookName><LifecycleTransition>\
                autoscaling:EC2_INSTANCE_TERMINATING</LifecycleTransition></member></LifecycleHooks>";
    aws.on("DescribeAutoScalingInstances", move |call| Some(call.xml(instance)));
    aws.on("DescribeLifecycleHooks", move |call| Some(call.xml(hook)));
    aws.on("DescribeTasks", |_| Some(Reply::ok(json!({"tasks": [{"group": "service:a"}]}))));
    aws.on("DescribeServices", |_| Some(Reply::ok(json!({"services": [{}]}))));
    aws.enforce(&policy(settings));
    aws
}

fn guard(aws: &Aws, worker: &str) -> Command {
    let mut guard = aws.command();
    guard.args("guard --queue a --publish a --stop-timeout 1s --break-every 1s --".split(' ')).args([PYTHON, worker]);
    guard.env("QUEUE_URL", "https://sqs.us-east-1.amazonaws.com/123456789012/a");
    guard
}

fn await_calls(aws: &Aws, action: &str, count: usize) {
    eventually(action, || (aws.inputs(action).len() >= count).then_some(()));
}

fn stop(mut guard: Background, aws: &Aws) {
    guard.signal("TERM");
    guard.child.wait().unwrap();
    assert_eq!(aws.inputs("DeleteMessage").len(), 1);
    // It comes back once a long poll would have ended.
    assert!(aws.inputs("ChangeMessageVisibility").last().unwrap()["VisibilityTimeout"].as_u64().unwrap() <= 21);
}

#[test]
fn an_instance_is_allowed_exactly_the_calls_made_in_stack_and_in_the_playground() {
    let settings = config([scaler("a", json!({}))]);
    // The worker leaves this one, so it stays held.
    let bodies = Bodies::new(Mutex::new(vec!["no job"]));
    let (aws, is_ending) = (account(&settings, &bodies), Arc::new(AtomicBool::new(false)));
    let shown = Arc::clone(&is_ending);
    let metadata = http::serve(move |request| match request.path.rsplit('/').next().unwrap() {
        "token" => {
            let headers = vec![("x-aws-ec2-metadata-token-ttl-seconds", "21600".into())];
            Reply::Http { status: 200, headers, body: b"made-up".to_vec() }
        }
        "instance-id" => Reply::ok("i-0"),
        "target-lifecycle-state" => Reply::ok(if shown.load(Ordering::SeqCst) { "Terminated" } else { "InService" }),
        _ => Reply::status(404, ""),
    });
    let mut command = guard(&aws, "examples/playground/worker.py");
    command.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", format!("http://127.0.0.1:{metadata}"));
    let guard = Background::quiet(command.env_remove("AWS_EC2_METADATA_DISABLED"));
    await_calls(&aws, "SetInstanceProtection", 1);
    bodies.lock().unwrap().push(QUICK);
    await_calls(&aws, "DeleteMessage", 1);
    is_ending.store(true, Ordering::SeqCst);
    await_calls(&aws, "RecordLifecycleActionHeartbeat", 1);
    stop(guard, &aws);
    assert_eq!(aws.actions_called(), actions(&grants(&policy(&settings))));

    let playground = parse(&std::fs::read_to_string("examples/playground/template.yaml").unwrap());
    let role = &playground["Resources"]["WorkerRole"]["Properties"];
    let mut allowed = actions(&grants(&role["Policies"][0]["PolicyDocument"]));
    assert!(allowed.remove("s3:GetObject"));
    assert_eq!(allowed, aws.actions_called());
}

#[test]
fn a_task_is_allowed_exactly_the_calls_made() {
    let settings = config([scaler("a", json!({"fleet": {"ecs_service": {"cluster": "c", "name": "a"}}}))]);
    let bodies = Bodies::new(Mutex::new(vec![ENDLESS, QUICK]));
    let (aws, has_protected) = (account(&settings, &bodies), Arc::new(AtomicBool::new(false)));
    let seen = Arc::clone(&has_protected);
    let agent = http::serve(move |request| {
        seen.fetch_or(request.path.contains("task-protection"), Ordering::SeqCst);
        Reply::ok(json!({"protection": {}, "Cluster": "c", "TaskARN": "t"}))
    });
    let variables =
        ["ECS_AGENT_URI", "ECS_CONTAINER_METADATA_URI_V4"].map(|name| (name, format!("http://127.0.0.1:{agent}")));
    let guard = Background::quiet(guard(&aws, "examples/ecs/order_worker.py").envs(variables.clone()));
    await_calls(&aws, "ReceiveMessage", 2);
    await_calls(&aws, "DescribeServices", 1);
    stop(guard, &aws);
    // With no queue, an old task counts the new ones.
    let deployments = json!([{"id": "new", "status": "PRIMARY"}, {"status": "ACTIVE"}]);
    aws.on("DescribeServices", move |_| Some(Reply::ok(json!({"services": [{"deployments": deployments}]}))));
    let _guard = Background::quiet(
        aws.command().args(["guard", "--", "sh", "-c", "read -r line"]).envs(variables).stdin(Stdio::piped()),
    );
    await_calls(&aws, "ListTasks", 1);
    // The agent makes this call, with the task's role.
    let mut called = aws.actions_called();
    called.extend(has_protected.load(Ordering::SeqCst).then(|| "ecs:UpdateTaskProtection".to_owned()));
    assert_eq!(called, actions(&grants(&policy(&settings))));
}

#[test]
fn a_group_gets_one_hook_that_outlasts_its_longest_job() {
    let job = |longest| json!({"latency": "20h", "duration": 60, "longest": longest});
    let beside = json!({"fleet": {"asg": {"name": "a"}}, "shadow": true});
    for (scalers, timeout) in [
        (vec![direct("a", json!({}))], 180),
        (vec![direct("a", job("1h"))], 360),
        (vec![direct("a", job("11h"))], 450),
        (vec![scaler("a", json!({}))], 450),
        (vec![scaler("b", beside), direct("a", json!({}))], 450),
    ] {
        let created = resources(&Aws::start().cli("stack --guard", &config(scalers)).ok().stdout, json!({}));
        let hooks: Vec<_> =
            created.as_object().unwrap().values().filter(|it| it["DefaultResult"].is_string()).collect();
        let expected = json!({
            "AutoScalingGroupName": "a", "LifecycleHookName": "backlog-scaler-guard", "DefaultResult": "CONTINUE",
            "LifecycleTransition": "autoscaling:EC2_INSTANCE_TERMINATING", "HeartbeatTimeout": timeout,
        });
        assert_eq!(hooks, [&expected]);
    }
}

#[test]
fn the_flag_only_adds_and_only_for_sqs_fleets() {
    let redis = json!({"sources": {"redis": {"url": "ssm:/redis", "layout": "list", "queue": "q"}}});
    let others = [scaler("on-redis", redis), scaler("no-fleet", json!({"fleet": null}))];
    let settings = config(others.iter().cloned().chain([direct("a", json!({}))]));
    let stack = |flags: &str, settings| Aws::start().cli(&format!("stack {flags}"), settings);

    let mut guarded = parse(&stack("--guard", &settings).ok().stdout);
    let mut take = |part: &str, id| guarded[part].as_object_mut().unwrap().shift_remove(id).unwrap();
    assert_eq!(take("Outputs", "GuardPolicyOfA")["Value"], json!({"Ref": "GuardPolicyOfA"}));
    take("Resources", "GuardPolicyOfA");
    take("Resources", "GuardHookOfA");
    let mut plain = parse(&stack("", &settings).ok().stdout);
    // The deployed configuration gains `guard: true`.
    for template in [&mut guarded, &mut plain] {
        template["Resources"]["Function"]["Properties"]["Environment"].take();
    }
    assert_eq!(guarded, plain);

    let module = stack("--guard --format terraform --scaler a", &settings).ok().stdout;
    assert_mentions(module, &["resource \"aws_autoscaling_lifecycle_hook\"", "= aws_iam_policy.guard_policy_of_a.arn"]);
    let refused = stack("--guard --scaler on-redis", &settings);
    assert!(refused.code == 2 && refused.stderr.contains("an SQS source and a fleet"), "{refused:?}");
}

#[test]
fn the_key_serves_any_source_and_lets_a_services_guards_list_its_tasks() {
    let redis = json!({"redis": {"url": "ssm:/redis", "layout": "celery", "queue": "q"}});
    let on = |fleet| config([direct("a", json!({"sources": redis, "fleet": fleet, "max": 9, "guard": true}))]);
    let allowed = actions(&grants(&policy(&on(json!({"ecs_service": {"cluster": "c", "name": "a"}})))));
    let expected = ["DescribeServices", "DescribeTasks", "ListTasks", "UpdateTaskProtection"];
    assert_eq!(
        Vec::from_iter(allowed.into_iter().filter(|it| !it.starts_with("cloudwatch:"))),
        expected.map(|action| format!("ecs:{action}"))
    );
    let template = Aws::start().cli("stack", &on(json!({"asg": {"name": "a"}}))).ok().stdout;
    assert_mentions(template, &["backlog-scaler-guard"]);
}
