//! The modes that write: `direct`, `retarget` and `steps`.

use crate::support::aws::policy;
use crate::support::*;

#[test]
fn with_no_metrics_the_counts_still_size_the_fleet() {
    let aws = Aws::start();
    let report = aws.pair("a", [40, 0, 0], 0).run(&config([direct("a", json!({}))]));
    let outcome = &report["scalers"][0];
    assert_eq!(
        json!([outcome["backlog"], outcome["duration"]["basis"], outcome["action"], outcome["bound_by"]]),
        json!([40.0, "guess", {"resize": 9}, "grow"])
    );
    assert_eq!(aws.sizes_set(), ["9"]);
}

#[test]
fn steady_arrivals_keep_a_fleet_whose_queue_looks_empty() {
    let aws = Aws::start();
    aws.pair("a", [0, 0, 0], 5).traffic(300.0, 0.0).run(&config([direct("a", json!({"duration": 0.5}))]));
    assert_eq!(aws.sizes_set(), ["3"]);
}

#[test]
fn need_is_capped_at_the_groups_maximum_and_a_refused_write_fails() {
    let aws = Aws::start();
    aws.queue("a", [96, 0, 0]).group("a", &[], "<MaxSize>10</MaxSize>");
    let function = Lambda::start(&aws, &config([direct("a", json!({"health": true}))]));
    assert_mentions(function.invoke().unwrap(), &["capped", "22 workers are needed, but the maximum is 10"]);
    aws.on("SetDesiredCapacity", |call| Some(call.refuse("ValidationError")));
    assert_mentions(
        function.invoke().unwrap_err(),
        &["autoscaling:SetDesiredCapacity on group \"a\": ValidationError"],
    );
    assert_eq!((aws.sizes_set(), aws.values("Unhealthy", "a")), (vec!["10".to_owned(); 2], vec![1.0; 2]));
}

#[test]
fn after_a_cold_start_its_own_metric_gives_the_second_reading() {
    let (aws, settings) = (Aws::start(), config([direct("a", json!({}))]));
    aws.pair("a", [0, 0, 0], 4).run(&settings);
    for earlier_demand in [4.0, 2.0, 0.0] {
        aws.history("WorkersInDemand", earlier_demand).run(&settings);
    }
    assert_eq!(aws.sizes_set(), ["2", "0"]);

    aws.on("GetMetricStatistics", |call| (call.input["Namespace"] == "AWS/SQS").then(|| call.refuse("AccessDenied")));
    aws.failing(&settings);
    assert_eq!(aws.sizes_set().len(), 2, "unreadable history never shrinks the fleet");
}

#[test]
fn a_dry_run_and_a_shadow_change_nothing() {
    let aws = Aws::start();
    let report =
        aws.pair("a", [50, 0, 0], 0).cli("run --dry-run --json", &config([direct("a", json!({}))])).ok().json();
    assert_eq!((&report["scalers"][0]["action"], aws.data().len()), (&json!({"resize": 12}), 0));
    let shadow = config([direct("a", json!({"shadow": true}))]);
    aws.short_group("a", 0).run(&shadow);
    assert_eq!((aws.values("WantedCapacity", "a"), aws.sizes_set().len()), (vec![12.0], 0));
    aws.assert_least_privilege(&shadow);
}

fn retargeting(more: Value) -> Value {
    let mut keys = json!({"control": {"retarget": {"policy": "p"}}, "latency": 300, "duration": 25});
    keys.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    config([scaler("a", keys)])
}

fn targets_set(aws: &Aws) -> Vec<f64> {
    let target = |input: &Value| text(&input["TargetTrackingConfiguration.TargetValue"]).parse().unwrap();
    aws.inputs("PutScalingPolicy").iter().map(target).collect()
}

#[test]
fn the_target_is_latency_over_the_measured_duration() {
    let aws = Aws::start();
    aws.pair("a", [0, 0, 0], 1).policies(&policy("p", "a", 12.0));
    for per_minute in [120.0, 60.0] {
        aws.traffic(per_minute, 2.0).run(&retargeting(json!({"latency": 100, "duration": 3})));
    }
    assert_eq!((targets_set(&aws), aws.values("Duration", "a")), (vec![100.0, 50.0], vec![1.0, 2.0]));

    let from_workers = json!({"duration_from": {"metric": {"namespace": "Shop", "name": "Took"}}});
    aws.history("Took", 320.0).run(&retargeting(from_workers));
    assert_eq!(targets_set(&aws)[2], 7.5);
}

#[test]
fn retargeting_sends_back_every_other_field() {
    let aws = Aws::start();
    let unusual = policy("p", "a", 12.0)
        .replace("<Enabled>true", "<EstimatedInstanceWarmup>45</EstimatedInstanceWarmup><Enabled>false")
        .replace("<Statistic>Average", "<Period>10</Period><Unit>Count</Unit><Statistic>Maximum")
        .replace("<TargetValue>", "<DisableScaleIn>true</DisableScaleIn><TargetValue>");
    aws.pair("a", [0, 4, 0], 4).policies(&unusual).traffic(12.0, 10.0).run(&retargeting(json!({"target": 99})));
    let sent = aws.inputs("PutScalingPolicy")[0].to_string().replace("TargetTrackingConfiguration.", "");
    let sent: Value = serde_json::from_str(&sent.replace("CustomizedMetricSpecification.", "")).unwrap();
    let expected = json!({
        "Action": "PutScalingPolicy", "Version": "2011-01-01", "AutoScalingGroupName": "a", "PolicyName": "p",
        "PolicyType": "TargetTrackingScaling", "EstimatedInstanceWarmup": "45", "Enabled": "false",
        "Namespace": "BacklogScaler", "MetricName": "BacklogPerInstance", "Statistic": "Maximum", "Unit": "Count", "Period": "10",
        "Dimensions.member.1.Name": "Scaler", "Dimensions.member.1.Value": "a", "TargetValue": "6.0", "DisableScaleIn": "true",
    });
    assert_eq!(sent, expected);
    assert_eq!(aws.backlog("a"), [10.5], "the busy guard leans on the policy's live target");
}

#[test]
fn retargeting_never_creates_a_policy_or_touches_a_strangers() {
    let aws = Aws::start();
    aws.pair("a", [0, 0, 0], 1).traffic(12.0, 10.0);
    assert_mentions(aws.failing(&retargeting(json!({}))), &["\"p\" of group \"a\": it does not exist"]);
    aws.policies(&policy("p", "b", 12.0));
    assert_mentions(
        aws.failing(&retargeting(json!({}))),
        &["it tracks BacklogScaler/BacklogPerInstance {\"Scaler\": \"b\"}"],
    );
    assert!(targets_set(&aws).is_empty());
}

#[test]
fn steps_are_read_live_and_cool_down_from_the_groups_own_activity() {
    let aws = Aws::start();
    let steps = json!({"parameter": "/steps", "max": 20, "scale_out_above": 100, "scale_in_below": 10});
    let settings = config([scaler("a", json!({"control": {"steps": steps}, "scale_in": "gradual"}))]);
    let live = |text: &str| aws.state().parameters.insert("/steps".into(), text.into());
    aws.pair("a", [500, 0, 0], 2);

    let function = Lambda::start(&aws, &settings);
    live("increment: lots");
    assert_mentions(
        function.invoke().unwrap_err(),
        &["parameter \"/steps\"", "line 1: `increment`", "The fleet is held"],
    );
    live(r#"{"increment": "3"}"#);
    function.invoke().unwrap();
    assert_eq!(aws.sizes_set(), ["5"]);

    for (status, writes) in [("Successful", 1), ("Failed", 2)] {
        let started = jiff::Timestamp::now();
        let xml = format!(
            "<Activities><member><StartTime>{started}</StartTime><StatusCode>{status}</StatusCode></member></Activities>"
        );
        aws.on("DescribeScalingActivities", move |call| Some(call.xml(&xml))).run(&settings);
        assert_eq!(aws.sizes_set().len(), writes, "{status}");
    }
    aws.assert_least_privilege(&settings);
}
