//! The metric by which an alarm names a trouble.

use crate::support::cloudformation::resources;
use crate::support::*;

fn settings(more: Value) -> Value {
    let mut scaler = direct("a", more);
    scaler["sources"] = json!([{"sqs": {"queue": "a"}}, {"sqs": {"queue": "b", "latency": 3600}}]);
    config([scaler])
}

/// The reason and the queue of each that one tick publishes.
fn alerts(aws: &Aws, settings: &Value) -> Vec<String> {
    _ = Lambda::start(aws, settings).invoke_with("{}", 9.0);
    let data = aws.data().into_iter().filter(|datum| datum["MetricName"] == "Alert");
    data.map(|datum| {
        let pairs = items(&datum["Dimensions"]).iter().map(|pair| (text(&pair["Name"]), pair["Value"].clone()));
        let dimensions: Value = pairs.collect();
        assert_eq!([&dimensions["FunctionName"], &dimensions["Scaler"]], ["test", "a"]);
        format!("{} {}", text(&dimensions["Reason"]), text(&dimensions["Queue"]))
    })
    .collect()
}

fn account() -> Aws {
    let aws = Aws::start();
    aws.pair("a", [50, 0, 0], 1).queue("b", [5, 0, 0]);
    aws
}

#[test]
fn an_alert_names_the_trouble_and_the_queue_and_only_while_there_is_one() {
    let usual = settings(json!({}));
    assert_eq!(alerts(&account(), &usual), [""; 0]);
    assert_eq!(alerts(&account(), &settings(json!({"max": 1}))), ["capped -"]);
    assert_eq!(alerts(&account(), &settings(json!({"max": 1, "health": false}))), [""; 0]);
    assert_eq!(alerts(account().history("ApproximateAgeOfOldestMessage", 900.0), &usual), ["late a"]);
    let (unreadable, refused) = (account(), account());
    unreadable.on("GetQueueAttributes", |call| (call.queue() == "b").then(|| call.refuse("AccessDenied")));
    assert_eq!(alerts(&unreadable, &usual), ["unreadable b"]);
    refused.on("SetDesiredCapacity", |call| Some(call.refuse("AccessDenied")));
    assert_eq!(alerts(&refused, &usual), ["error -"]);
}

#[test]
fn the_alarms_watch_this_functions_alerts_and_point_to_status() {
    let stack = |more, topic| {
        resources(&Aws::start().cli("stack", &settings(more)).ok().stdout, json!({"AlarmTopicArn": topic}))
    };
    let watched = stack(json!({}), "topic");
    assert_mentions(
        text(&watched["TroubleAlarm"]["Metrics"][0]["Expression"]),
        &["MAX(Alert)", "WHERE FunctionName = 'Function' GROUP BY Scaler, Reason, Queue"],
    );
    assert_mentions(&watched["HealthOfA"]["AlarmDescription"], &["`backlog-scaler status --scaler a`"]);
    for unwatched in [stack(json!({"health": false}), "topic"), stack(json!({}), "")] {
        assert!(unwatched.get("TroubleAlarm").is_none());
    }
}
