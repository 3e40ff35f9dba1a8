//! What the first release read and printed. `tests/released/` is never regenerated.

use std::collections::BTreeSet;
use std::fs::read_to_string;

use crate::support::aws::policy;
use crate::support::cloudformation::{grants, parse};
use crate::support::*;

const NAMES: [&str; 7] = ["cron-script", "direct", "ecs", "modes", "python-publisher", "steps", "three-scalers"];

fn recorded(name: &str, kind: &str) -> String {
    read_to_string(format!("tests/released/{name}.{kind}")).unwrap()
}

fn printed(name: &str, arguments: &str) -> String {
    Aws::start().cli(&format!("{arguments} --config tests/released/{name}.yaml"), &Value::Null).ok().stdout
}

fn keys(map: &Value) -> BTreeSet<String> {
    map.as_object().unwrap().keys().cloned().collect()
}

#[test]
fn templates_keep_their_parameters_logical_ids_and_grants() {
    for name in NAMES {
        let (then, now) = (parse(&recorded(name, "template")), parse(&printed(name, "stack --dashboard")));
        for section in ["Parameters", "Resources", "Outputs"] {
            // A scaler that resizes its fleet has health alarms unless it says otherwise.
            let (then, mut now) = (keys(&then[section]), keys(&now[section]));
            now.retain(|id| then.contains(id) || !(id.starts_with("HealthOf") || id == "TroubleAlarm"));
            assert_eq!(then, now, "{name}");
        }
        let [then, now] = [recorded(name, "iam.json"), printed(name, "stack --iam")]
            .map(|text| grants(&serde_json::from_str(&text).unwrap()));
        assert!(then.is_subset(&now), "{name}");
    }
}

#[test]
fn simulations_keep_their_fields_and_their_rivals() {
    for name in ["direct", "python-publisher", "steps"] {
        let [then, now] = [recorded(name, "burst.json"), printed(name, "simulate --json --burst 500")];
        let [then, now] = [then, now].map(|text| serde_json::from_str::<Value>(&text).unwrap()["rules"].take());
        for (then, now) in items(&then).iter().zip(items(&now)) {
            for (field, value) in then.as_object().unwrap() {
                let is_kept =
                    value.as_f64().zip(now[field].as_f64()).map_or(*value == now[field], |(a, b)| (a - b).abs() < 1e-6);
                assert!(
                    is_kept || (name == "direct" && then["rule"] == "configured" && field != "on_time"),
                    "{name} {field}: {now}"
                );
            }
        }
    }
}

/// Every queue, group, service and parameter exists. What cannot be mocked here is left out of the example.
#[test]
fn each_example_runs_under_the_policy_that_was_printed_for_it() {
    for name in NAMES {
        let (aws, mut settings) = (Aws::start(), parse(&recorded(name, "yaml")));
        settings.as_object_mut().unwrap().retain(|key, _| key != "clusters" && key != "gauges");
        let scalers = settings["scalers"].as_array_mut().unwrap();
        scalers.retain(|scaler| items(&scaler["sources"]).iter().all(|source| source.get("sqs").is_some()));
        for scaler in scalers.iter() {
            for source in items(&scaler["sources"]) {
                aws.queue(text(&source["sqs"]["queue"]).rsplit(['/', ':']).next().unwrap(), [500, 2, 0]);
            }
            aws.group(&text(&scaler["fleet"]["asg"]["name"]), &["InService"; 2], "");
            aws.state().parameters.insert(text(&scaler["control"]["steps"]["parameter"]), "{}".into());
            if let Some(retarget) = scaler["control"].get("retarget") {
                let (name, policy_name) = (text(&scaler["name"]), text(&retarget["policy"]));
                aws.policies(&policy(&policy_name, &name, 3.0));
                let metric = json!({
                    "Namespace": "BacklogScaler", "MetricName": "BacklogPerInstance", "Statistic": "Average",
                    "Dimensions": [{"Name": "Scaler", "Value": name}],
                });
                let tracking = json!({"TargetValue": 3, "CustomizedMetricSpecification": metric});
                let of_service =
                    json!({"PolicyName": policy_name, "TargetTrackingScalingPolicyConfiguration": tracking});
                aws.on("DescribeScalingPolicies", move |_| Some(Reply::ok(json!({"ScalingPolicies": [of_service]}))));
                aws.on("application-autoscaling:PutScalingPolicy", |_| Some(Reply::ok("{}")));
            }
        }
        aws.traffic(12.0, 2.0).on("DescribeServices", |call| {
            let service = |name| json!({"serviceName": name, "status": "ACTIVE", "desiredCount": 2, "runningCount": 2});
            Some(Reply::ok(json!({"services": items(&call.input["services"]).iter().map(service).collect::<Value>()})))
        });
        aws.on("RunTask", |call| {
            Some(Reply::ok(json!({"tasks": vec![json!({"taskArn": "a"}); call.input["count"].as_u64()? as usize]})))
        });
        // The one upgrade step that a role cannot do without.
        let mut role: Value = serde_json::from_str(&recorded(name, "iam.json")).unwrap();
        let history = json!({"Effect": "Allow", "Action": ["cloudwatch:GetMetricStatistics"], "Resource": ["*"]});
        role["Statement"].as_array_mut().unwrap().push(history);
        aws.enforce(&role);
        let report =
            Lambda::start(&aws, &settings).invoke_with("{}", 9.0).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(!items(&report["scalers"]).is_empty() && !aws.data().is_empty(), "{name}");
    }
}

#[test]
fn a_role_that_may_not_read_an_age_is_reported_and_the_metric_still_published() {
    let (aws, settings) = (Aws::start(), config([scaler("a", json!({"latency": 300, "duration": 10}))]));
    aws.pair("a", [5, 0, 0], 1).history("ApproximateAgeOfOldestMessage", 900.0);
    assert!(says(&aws.run(&settings)["scalers"][0], "late"));
    let published = aws.backlog("a").len();
    aws.on("GetMetricStatistics", |call| Some(call.refuse("AccessDenied")));
    assert_mentions(aws.failing(&settings), &["cloudwatch:GetMetricStatistics"]);
    assert_eq!(aws.backlog("a").len(), published + 1);
}

#[test]
fn an_age_that_keeps_failing_is_reported() {
    let (aws, settings) = (Aws::start(), config([scaler("a", json!({"latency": 300, "duration": 10}))]));
    aws.pair("a", [5, 0, 0], 1).on("GetMetricStatistics", |call| Some(call.refuse("OptInRequired")));
    let function = Lambda::ahead(&aws, &settings.to_string(), 0.0);
    let failed = [0.0, 60.0, 120.0, 130.0].map(|seconds| {
        function.set_clock(seconds);
        function.invoke().is_err()
    });
    assert_eq!((failed, aws.backlog("a").len()), ([false, false, true, true], 4));
}
