//! The forms that a refusal takes, and what only looks like one.

use super::*;

#[test]
fn a_cancelled_scale_in_is_no_refusal() {
    let aws = shortage(NO_SPOT);
    let at = jiff::Timestamp::from_second(now() as i64 - 20).unwrap();
    let why = "Could not scale to desired capacity because all remaining instances are protected from scale-in.";
    let cancelled = format!(
        "<Activities><member><StatusCode>Cancelled</StatusCode><StartTime>{at}</StartTime>\
         <StatusMessage>{why}</StatusMessage><Description>{why}</Description></member></Activities>"
    );
    aws.on("DescribeScalingActivities", move |call| Some(call.xml(&cancelled)));
    assert!(!says(&aws.run(&two_groups(json!({})))["scalers"][0], "refused"));
    assert_eq!(sizes(&aws), json!({}));
}

#[test]
fn a_services_refusal_stands_while_its_events_are_silent() {
    for (later, is_refused) in [("has started 1 tasks", true), ("has reached a steady state", false)] {
        let aws = Aws::start();
        aws.queue("a", [500, 2, 0]).on("DescribeServices", move |_| {
            let event = |ago: f64, text: &str| json!({"createdAt": now() - ago, "message": format!("(service a) {text}.")});
            let events = [event(3600.0, later), event(7200.0, &format!("was unable to place a task. Reason: {NO_FARGATE}"))];
            let service = json!({"serviceName": "a", "status": "ACTIVE", "desiredCount": 20, "runningCount": 2, "events": events});
            Some(Reply::ok(json!({"services": [service]})))
        });
        let fleet = json!({"ecs_service": {"cluster": "shop", "name": "a"}});
        let report = aws.run(&two_groups(json!({"fleet": fleet, "fallback": null})));
        assert_eq!(report.to_string().contains("AWS has no capacity"), is_refused, "{report}");
    }
}

#[test]
fn a_retained_instance_is_no_surplus() {
    let aws = Aws::start();
    let instances = ["InService", "Terminating:Retained", "ReplacingRootVolume"];
    aws.queue("a", [0, 1, 0]).group("a", &instances, "<DesiredCapacity>2</DesiredCapacity>");
    let fleet = &aws.run(&config([direct("a", json!({}))]))["scalers"][0]["fleet"];
    assert_eq!(json!([fleet["all"], fleet["serving"]]), json!([2, 1]));
}

#[test]
fn fargate_stands_in_for_spot_tasks_that_are_accepted_and_then_interrupted() {
    let (aws, tasks) = fargate(|call| {
        let arns = (0..call.input["count"].as_u64()?).map(|n| format!("spot/{}/{n}", text(&call.input["clientToken"])));
        Some(Reply::ok(json!({"tasks": arns.map(|arn| json!({"taskArn": arn})).collect::<Value>()})))
    });
    aws.on("DescribeTasks", |call| {
        let arns = items(&call.input["tasks"]);
        let stopped = |arn| json!({"taskArn": arn, "desiredStatus": "STOPPED", "stopCode": "SpotInterruption"});
        text(&arns[0])
            .starts_with("spot/")
            .then(|| Reply::ok(json!({"tasks": Value::from_iter(arns.iter().map(stopped))})))
    });
    let mut tick = each_minute(&aws, &fargate_behind_spot());
    tick();
    assert_mentions(tick(), &["AWS has no capacity", "SpotInterruption"]);
    aws.queue("a", [500, 8, 0]).traffic(19.0, 8.0);
    for _ in 0..6 {
        let outcome = tick();
        assert!(tasks.lock().unwrap().len() == 8 && !says(&outcome, "crashing"), "{outcome}");
    }
}

#[test]
fn a_call_that_is_signed_by_hand_is_made_again_when_throttled() {
    for (status, body) in [(429, "{}"), (503, "RequestLimitExceeded"), (400, r#"{"__type": "ThrottlingException"}"#)] {
        let (aws, mut attempts) = (Aws::start(), 0..);
        aws.deployed(&[deployed::described("live", &two_groups(json!({})).to_string())]);
        aws.on("GetFunctionConfiguration", move |_| (attempts.next() < Some(2)).then(|| Reply::status(status, body)));
        aws.cli("doctor --offline --function live", &Value::Null).ok();
    }
}

#[test]
fn a_budget_does_not_change_the_world_that_rivals_meet() {
    let rules = |seed: u32, more| {
        let arguments = format!("simulate --json --burst 600 --spot-short 90% --seed {seed} --queue-length 4");
        Aws::start().cli(&arguments, &two_groups(more)).ok().json()["rules"].take()
    };
    let has_some_spot = [1, 2, 3, 4, 5, 6].map(|seed| {
        let (free, capped) = (rules(seed, json!({})), rules(seed, json!({"budget": {"per_day": 0.01}})));
        assert_ne!(free[0]["peak"], capped[0]["peak"]);
        assert_eq!(free[3], capped[3]);
        (0.1..0.9)
            .contains(&(free[3]["fallback_minutes"].as_f64().unwrap() / free[3]["instance_minutes"].as_f64().unwrap()))
    });
    assert!(has_some_spot.contains(&true));
}
