//! Groups and policies, against moto.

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
            Some(call.datapoints(match text(&call.input["MetricName"]).as_str() {
                "ApproximateNumberOfMessagesNotVisible" => Some(10.0),
                name => name.starts_with("NumberOf").then_some(completed),
            }))
        });
        let outcome = Lambda::start(&moto.aws, &settings).invoke().unwrap();
        expected[0]["TargetTrackingConfiguration"]["TargetValue"] = json!(target);
        assert_eq!(policies(), expected, "{outcome}");
    }
    assert_eq!(moto.aws.inputs("PutScalingPolicy").len(), 1);
}
