//! Groups, policies and the example workers, against moto.

use std::sync::{Arc, Mutex};

use crate::support::process::{Background, PYTHON, command};
use crate::support::*;

fn counts(moto: &Moto, url: &Value) -> Value {
    let found =
        &moto.call("sqs", "get_queue_attributes", json!({"QueueUrl": url, "AttributeNames": ["All"]}))["Attributes"];
    json!([found["ApproximateNumberOfMessages"], found["ApproximateNumberOfMessagesNotVisible"]])
}

#[test]
fn no_message_is_ever_received() {
    let moto = Moto::start();
    let url = moto.account("fragile_queue", json!(["a"]));
    moto.account("group", json!(["a", 1]));
    let function = Lambda::start(&moto.aws, &config([scaler("a", json!({}))]));
    (0..10).for_each(|_| _ = function.invoke().unwrap());
    assert_eq!((counts(&moto, &url), moto.aws.backlog("a")), (json!(["1", "0"]), vec![1.0; 10]));
}

#[test]
fn direct_goes_from_zero_and_back_though_every_tick_is_a_cold_start() {
    let moto = Moto::start();
    let url = moto.account("queue", json!(["a", 50]));
    moto.account("group", json!(["a", 0]));
    let tick =
        || Lambda::start(&moto.aws, &config([direct("a", json!({}))])).invoke().unwrap()["scalers"][0]["fleet"].clone();
    assert_eq!([&tick()["desired"], &tick()["serving"]], [0, 12]);

    moto.call("sqs", "purge_queue", json!({"QueueUrl": url}));
    assert_eq!([&tick()["desired"], &tick()["desired"]], [12, 12], "one empty reading is not enough");
    eventually("an empty group", || {
        std::thread::sleep(std::time::Duration::from_secs(3));
        (tick()["all"] == 0).then_some(())
    });
    assert_eq!(moto.aws.sizes_set(), ["12", "0"]);
}

#[test]
fn the_target_halves_when_the_duration_doubles_and_nothing_else_changes() {
    let moto = Moto::start();
    moto.account("queue", json!(["a"]));
    moto.account("group", json!(["a", 1]));
    for (name, metric) in [("ours", "BacklogPerInstance"), ("other", "Other")] {
        let dimensions = json!([{"Name": "Scaler", "Value": "a"}]);
        let metric = json!({"Namespace": "BacklogScaler", "MetricName": metric, "Dimensions": dimensions, "Statistic": "Average"});
        moto.call("autoscaling", "put_scaling_policy", json!({
            "AutoScalingGroupName": "a", "PolicyName": name, "PolicyType": "TargetTrackingScaling", "EstimatedInstanceWarmup": 45,
            "TargetTrackingConfiguration": {"TargetValue": 12, "DisableScaleIn": true, "CustomizedMetricSpecification": metric},
        }));
    }
    let policies = || {
        moto.call("autoscaling", "describe_policies", json!({"AutoScalingGroupName": "a"}))["ScalingPolicies"].clone()
    };
    let mut expected = policies();
    let settings =
        config([scaler("a", json!({"control": {"retarget": {"policy": "ours"}}, "latency": 300, "duration": 25}))]);

    for (completed, target) in [(24.0, 12.0), (12.0, 6.0)] {
        moto.aws.on("GetMetricStatistics", move |call| {
            Some(call.datapoints(Some(if text(&call.input["MetricName"]).starts_with("NumberOf") {
                completed
            } else {
                10.0
            })))
        });
        Lambda::start(&moto.aws, &settings).invoke().unwrap();
        expected[0]["TargetTrackingConfiguration"]["TargetValue"] = json!(target);
        assert_eq!(policies(), expected);
    }
    assert_eq!(moto.aws.inputs("PutScalingPolicy").len(), 1);
}

#[test]
fn the_playgrounds_worker_protects_times_and_hands_back() {
    let moto = Moto::start();
    let (url, instance) = (moto.account("queue", json!(["a"])), moto.account("group", json!(["a", 1]))[0].clone());
    let is_protected = || moto.account("described", json!(["a"]))["Instances"][0]["ProtectedFromScaleIn"] == true;
    let load = |arguments: &str| moto.aws.cli(&format!("load --queue a {arguments}"), &Value::Null).ok().stdout;
    assert_eq!(load("--count 12 --duration 100ms"), "Sent 12 of 12 messages of 0.1 s to a.\n");

    let mut worker = command(PYTHON, moto.port);
    worker.arg("examples/playground/worker.py").env("QUEUE_URL", text(&url)).env("GROUP_NAME", "a");
    let mut worker = Background::start(worker.env("INSTANCE_ID", text(&instance)));
    let durations = json!({
        "Namespace": "Playground", "MetricName": "MessageDuration", "Dimensions": [{"Name": "Group", "Value": "a"}],
        "StartTime": now() - 600.0, "EndTime": now() + 600.0, "Period": 3600, "Statistics": ["SampleCount", "Minimum"],
    });
    let timed = eventually("twelve durations", || {
        Some(moto.call("cloudwatch", "get_metric_statistics", durations.clone())["Datapoints"][0].clone())
            .filter(|point| point["SampleCount"] == 12.0)
    });
    assert!(timed["Minimum"].as_f64().unwrap() >= 0.1);
    eventually("an idle worker", || (!is_protected()).then_some(()));
    assert_eq!(counts(&moto, &url), json!(["0", "0"]));

    load("--count 1 --duration 10m");
    eventually("a protected worker", || is_protected().then_some(()));
    worker.signal("TERM");
    assert!(worker.child.wait().unwrap().success());
    assert_eq!((counts(&moto, &url), is_protected()), (json!(["1", "0"]), false));
}

#[test]
fn the_ecs_worker_takes_a_job_only_under_protection() {
    let moto = Moto::start();
    let url = moto.account("queue", json!(["a"]));
    moto.aws.cli("load --queue a --count 1 --duration 0", &Value::Null).ok();
    let asked = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&asked);
    let agent = http::serve(move |request| {
        let mut seen = seen.lock().unwrap();
        seen.push(serde_json::from_slice::<Value>(&request.body).unwrap()["ProtectionEnabled"].clone());
        Reply::ok(if seen.len() == 1 {
            json!({"failure": {"Reason": "TASK_NOT_VALID"}})
        } else {
            json!({"protection": {}})
        })
    });
    let mut worker = command(PYTHON, moto.port);
    worker.arg("examples/ecs/protected_worker.py").env("QUEUE_URL", text(&url));
    let _worker = Background::start(worker.env("ECS_AGENT_URI", format!("http://127.0.0.1:{agent}")));
    eventually("the job", || (asked.lock().unwrap().len() == 3).then_some(()));
    assert_eq!((json!(*asked.lock().unwrap()), counts(&moto, &url)), (json!([true, true, false]), json!(["0", "0"])));
}
