//! `estimate`, on an account in which nothing is deployed.

use super::{assert_near, flow, record};
use crate::support::*;

/// Six hours of work for ten, on a group that has twenty now.
fn account() -> Aws {
    let aws = Aws::start();
    flow(aws.pair("a", [0, 10, 0], 20), 360, |_| [24.0, 24.0, 0.0, 10.0]);
    aws
}

fn estimate(aws: &Aws, more: Value) -> Value {
    aws.cli("estimate --since 6h --price 1 --json", &config([direct("a", more)])).ok().json()["scalers"][0].take()
}

/// A step policy of the group `a`, and its alarm on the messages that wait or run.
fn with_steps(aws: &Aws, adjustment: &str, by: i32, metric: &'static str) {
    aws.policies(&format!(
        "<member><PolicyName>up</PolicyName><PolicyARN>arn:up</PolicyARN><AdjustmentType>{adjustment}</AdjustmentType>\
         <StepAdjustments><member><MetricIntervalLowerBound>0</MetricIntervalLowerBound>\
         <ScalingAdjustment>{by}</ScalingAdjustment></member></StepAdjustments></member>"
    ));
    let alarm = json!({
        "AlarmActions": ["arn:up"], "MetricName": metric, "Statistic": "Maximum", "Period": 60, "EvaluationPeriods": 1,
        "Threshold": 30.0, "ComparisonOperator": "GreaterThanThreshold",
    });
    aws.on("DescribeAlarms", move |call| Some(call.cbor(&json!({"MetricAlarms": [alarm]}))));
}

#[test]
fn the_replay_is_set_beside_the_recorded_fleet_and_only_reads_are_made() {
    let aws = account();
    record(&aws, "GroupInServiceInstances a", 1..360, |_| 16.0);
    let review = estimate(&aws, json!({}));
    assert_eq!(json!([review["saving"]["against"], review["saving"]["baseline_workers"]]), json!(["actual", 16.0]));
    assert_near(&review["saving"]["workers"], 12.0, 2.0);
    assert_near(&review["prediction"]["on_time"], 1.0, 0.01);
    assert_mentions(&review["guessed"], &["as --price says", "no job fails"]);
    assert!(aws.actions_called().iter().all(|action| action.contains(":Get") || action.contains(":Describe")));

    record(&aws, "GroupInServiceInstances a", 1..360, |_| 2.0);
    assert_mentions(&estimate(&aws, json!({}))["guessed"], &["Each worker held 5 messages"]);
}

#[test]
fn with_no_recorded_size_the_present_policy_is_replayed() {
    let aws = account();
    let today = || estimate(&aws, json!({}));
    assert_near(&today()["saving"]["baseline_workers"], 20.0, 0.1);
    assert_mentions(&today()["guessed"], &["No policy sizes the fleet"]);

    // Nothing ever takes these workers away.
    with_steps(&aws, "ExactCapacity", 40, "ApproximateNumberOfMessagesVisible");
    assert_near(&today()["saving"]["baseline_workers"], 40.0, 0.5);
    assert_mentions(today(), &["\"against\":\"policy\"", "following the messages that wait."]);
    with_steps(&aws, "ChangeInCapacity", 30, "ApproximateAgeOfOldestMessage");
    // SQS's age includes the jobs that run, so it stays above 30 s and the group reaches its maximum.
    assert_near(&today()["saving"]["baseline_workers"], 97.0, 3.0);

    aws.policies(&aws::policy("p", "a", 5.0));
    assert_mentions(&today()["guessed"], &["BacklogPerInstance", "for each worker"]);
    assert!(today()["saving"]["baseline_workers"].as_f64() > Some(10.0));

    with_steps(&aws, "ChangeInCapacity", 1, "CPUUtilization");
    assert!(today()["saving"].is_null() && today()["prediction"].is_object());
    assert_mentions(&today()["guessed"], &["follows CPUUtilization"]);
}

#[test]
fn scheduled_bounds_are_replayed_or_else_today_is_unknown() {
    let aws = account();
    with_steps(&aws, "ChangeInCapacity", 0, "ApproximateNumberOfMessagesVisible");
    let schedule = |bounds: [&str; 2]| {
        // The first takes effect four hours ago, and the second two hours later.
        let actions = [4.0, 2.0].into_iter().zip(bounds).map(|(hours_ago, bounds)| {
            let minute = (this_minute() / 60.0 - 60.0 * hours_ago) as u64 % 1440;
            format!("<member><Recurrence>{} {} * * *</Recurrence>{bounds}</member>", minute % 60, minute / 60)
        });
        let actions =
            format!("<ScheduledUpdateGroupActions>{}</ScheduledUpdateGroupActions>", String::from_iter(actions));
        aws.on("DescribeScheduledActions", move |call| Some(call.xml(&actions)));
        estimate(&aws, json!({}))
    };
    let today = schedule(["<MinSize>60</MinSize><MaxSize>60</MaxSize>", "<MinSize>12</MinSize><MaxSize>12</MaxSize>"]);
    assert_near(&today["saving"]["baseline_workers"], (2.0 * 60.0 + 4.0 * 12.0) / 6.0, 1.0);

    let today = schedule(["<MaxSize>60</MaxSize>", "<MaxSize>12</MaxSize>"]);
    assert!(today["saving"].is_null());
    assert_mentions(&today["guessed"], &["its scheduled actions"]);
}

#[test]
fn a_services_steps_are_replayed_and_its_hours_at_zero_count() {
    let aws = account();
    with_steps(&aws, "", 0, "ApproximateNumberOfMessagesVisible");
    let answer = |action, reply: Value| _ = aws.on(action, move |_| Some(Reply::ok(&reply)));
    answer("DescribeServices", json!({"services": [{"serviceName": "a", "status": "ACTIVE"}]}));
    let target = json!({"ResourceId": "service/c/a", "MinCapacity": 8, "MaxCapacity": 50});
    answer("DescribeScalableTargets", json!({"ScalableTargets": [target]}));
    let steps = json!({"AdjustmentType": "PercentChangeInCapacity", "StepAdjustments": [{"MetricIntervalLowerBound": 0, "ScalingAdjustment": 200}]});
    let policy = json!({"PolicyName": "up", "PolicyARN": "arn:up", "StepScalingPolicyConfiguration": steps});
    answer("DescribeScalingPolicies", json!({"ScalingPolicies": [policy]}));
    let today =
        || estimate(&aws, json!({"max": 50, "fleet": {"ecs_service": {"cluster": "c", "name": "a"}}}))["saving"].take();
    assert_near(&today()["baseline_workers"], 24.0, 1.0);

    let samples =
        [1..91, 271..361].into_iter().flatten().flat_map(|ago| [(this_minute() - f64::from(ago) * 60.0, 50.0); 6]);
    aws.state().recorded.insert("CPUUtilization c a".into(), samples.collect());
    assert_near(&today()["baseline_workers"], 3.0, 0.05);
}

#[test]
fn the_total_leaves_out_what_is_unknown_and_names_stay_text() {
    let (aws, page) = (account(), tempfile::NamedTempFile::new().unwrap());
    aws.on("GetMetricStatistics", |call| {
        (call.input["Dimensions"][0]["Value"] == "b").then(|| call.refuse("AccessDenied"))
    });
    let settings =
        config([direct("a", json!({"name": "<i>", "price": 2})), direct("b", json!({})), direct("c", json!({}))]);
    let output = aws.cli(&format!("estimate --since 6h --html {}", page.path().display()), &settings);
    assert!(output.code == 1 && output.stderr.contains("error: b:"), "{output:?}");
    let page = std::fs::read_to_string(page).unwrap();
    for shown in [&output.stdout, &page] {
        assert_mentions(
            shown,
            &["Would save", "of 240.00 USD", "covered: 1 of 2", "replayed", "no messages sent in that time. (c)"],
        );
    }
    assert!(page.contains("b could not be read") && !page.contains("<i>"));
    assert_mentions(aws.cli("estimate --price NaN", &settings).stderr, &["--price"]);
}

/// Prints the time, and leaves the page in `target/tmp`. Run it with `--ignored --nocapture`.
#[test]
#[ignore = "a measurement"]
fn a_week_of_twenty_five_scalers() {
    let (aws, names) = (Aws::start(), Vec::from_iter((0..25).map(|number| format!("queue-{number}"))));
    for (name, number) in names.iter().zip(0..) {
        // From 1 to 4,000 messages a minute, by a daily wave.
        let (usual, seconds) = (1.4f64.powi(number) * 1.25, 90.0 / 1.25f64.powi(number));
        let sent = move |ago: u32| (usual * (1.0 + 0.8 * (f64::from(ago) / 229.2 + f64::from(number)).sin())).round();
        let peak = (1.8 * usual * seconds / 60.0).ceil() + 1.0;
        let record =
            |metric: &str, value: &dyn Fn(u32) -> f64| record(&aws, &format!("{metric} {name}"), 1..10_080, value);
        ["Sent", "Received", "Deleted"].iter().for_each(|kind| record(&format!("NumberOfMessages{kind}"), &sent));
        record("ApproximateNumberOfMessagesNotVisible", &|ago| sent(ago) * seconds / 60.0);
        record("ApproximateNumberOfMessagesVisible", &|_| 0.0);
        record("ApproximateNumberOfMessagesDelayed", &|_| 0.0);
        record("ApproximateAgeOfOldestMessage", &|_| seconds);
        if number % 2 == 0 {
            record("GroupInServiceInstances", &|_| peak);
        }
        aws.pair(name, [0; 3], peak as usize);
    }
    aws.policies(&aws::policy("p", "a", 5.0));
    let mut settings = config(names.iter().map(|name| direct(name, json!({"latency": 600, "price": 0.1}))));
    for interval in [10, 60] {
        settings["interval"] = json!(interval);
        let began = std::time::Instant::now();
        let output = aws.cli(&format!("estimate --html {}/estimate.html", env!("CARGO_TARGET_TMPDIR")), &settings).ok();
        println!("ticks of {interval} s: {:?}", began.elapsed());
        assert_mentions(output.stdout, &["covered: 25 of 25"]);
    }
}
