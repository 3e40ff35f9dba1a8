//! A fallback fleet, refusals, warm pools and a budget, through the function.

mod commands;
mod refusals;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::support::*;

const NO_SPOT: &str = "Could not launch Spot Instances. UnfulfillableCapacity - Unable to fulfill capacity.";
const NO_FARGATE: &str = "Capacity is unavailable at this time. Please try again later";

/// The group `a` with the group `b` behind it, and the keys in `more`.
fn two_groups(more: Value) -> Value {
    let mut keys = json!({"max": 20, "price": 0.3, "fallback": {"fleet": {"asg": {"name": "b"}}, "price": 1}});
    keys.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    config([direct("a", keys)])
}

fn group(aws: &Aws, name: &str, serving: usize, desired: u64) {
    aws.group(name, &vec!["InService"; serving], &format!("<DesiredCapacity>{desired}</DesiredCapacity>"));
}

/// A long backlog, for which `a` has 2 of the 20 workers that it was asked for, and `b` has none.
fn shortage(message: &str) -> Aws {
    let aws = Aws::start();
    group(aws.queue("a", [500, 2, 0]), "a", 2, 20);
    group(&aws, "b", 0, 0);
    let at = jiff::Timestamp::from_second(now() as i64 - 20).unwrap();
    let failed = format!(
        "<Activities><member><StatusCode>Failed</StatusCode><StartTime>{at}</StartTime><StatusMessage>{message}\
         </StatusMessage><Description>Launching a new EC2 instance.</Description></member></Activities>"
    );
    aws.on("DescribeScalingActivities", move |call| Some(call.xml(&failed)));
    aws
}

/// The sizes that were set since the last look, by group.
fn sizes(aws: &Aws) -> Value {
    let inputs = aws.inputs("SetDesiredCapacity");
    aws.state().calls.retain(|call| !call.action.ends_with("SetDesiredCapacity"));
    let size = |input: &Value| text(&input["DesiredCapacity"]).parse::<u32>().unwrap();
    inputs.iter().map(|input| (text(&input["AutoScalingGroupName"]), size(input))).collect()
}

/// The function, and its outcome at each minute in turn.
fn each_minute(aws: &Aws, settings: &Value) -> impl FnMut() -> Value + use<> {
    let (function, mut minutes) = (Lambda::ahead(aws, &settings.to_string(), 0.0), 0..);
    move || {
        function.set_clock(60.0 * f64::from(minutes.next().unwrap()));
        function.outcome()
    }
}

#[test]
fn a_group_stands_in_at_the_tick_after_a_refusal_and_is_given_up_first() {
    let (aws, settings) = (shortage(NO_SPOT), two_groups(json!({})));
    group(&aws, "a", 2, 2);
    let mut tick = each_minute(&aws, &settings);
    assert!(!says(&tick(), "fallback"));
    aws.queue("a", [900, 2, 0]);
    assert_eq!(sizes(&aws), json!({"a": 20}));

    group(&aws, "a", 2, 20);
    let outcome = tick();
    assert_mentions(&outcome, &["AWS has no capacity", "UnfulfillableCapacity", "delivers only 2 of 20"]);
    assert_eq!(aws.values("FallbackWorkers", "a"), [0.0, 0.0], "they are ordered, and do not exist yet");
    aws.assert_least_privilege(&settings);
    assert_eq!(sizes(&aws), json!({"b": 18}));

    group(aws.queue("a", [900, 20, 0]), "b", 18, 18);
    tick();
    assert_eq!(sizes(&aws), json!({}));
    group(&aws, "a", 20, 20);
    let last = (0..4).map(|_| tick()).last().unwrap();
    assert_eq!((sizes(&aws), says(&last, "refused")), (json!({"b": 0}), false), "{last}");
}

#[test]
fn each_refusal_is_explained_with_or_without_a_fallback() {
    for (message, cause) in [
        (NO_SPOT, "no capacity"),
        ("MaxSpotInstanceCountExceeded", "A quota"),
        ("InsufficientFreeAddressesInSubnet", "no free addresses"),
        ("The image id does not exist", "cannot start"),
    ] {
        for (settings, set) in
            [(two_groups(json!({})), json!({"b": 18})), (two_groups(json!({"fallback": null})), json!({}))]
        {
            let aws = shortage(message);
            assert_mentions(aws.run(&settings), &["refused", cause, message]);
            assert_eq!(sizes(&aws), set);
        }
    }
}

#[test]
fn the_fallbacks_own_refusal_is_explained() {
    let (aws, settings) = (shortage("VcpuLimitExceeded"), two_groups(json!({})));
    assert!(!aws.run(&settings).to_string().contains("In the fallback"));
    group(&aws, "b", 3, 18);
    assert_mentions(aws.run(&settings), &["In the fallback: A quota"]);
    aws.assert_least_privilege(&settings);
}

#[test]
fn a_role_that_may_not_read_activities_only_falls_back_later() {
    let aws = shortage(NO_SPOT);
    aws.on("DescribeScalingActivities", |call| Some(call.refuse("AccessDenied")));
    let mut tick = each_minute(&aws, &two_groups(json!({})));
    assert_mentions(tick(), &["Allow autoscaling:DescribeScalingActivities"]);
    assert_eq!(sizes(&aws), json!({}));
    tick();
    tick();
    assert_eq!(sizes(&aws), json!({"b": 18}));
}

#[test]
fn a_fallback_keeps_to_its_maximum_and_a_missing_one_stops_no_growth() {
    let aws = shortage(NO_SPOT);
    let capped = aws.run(&two_groups(json!({"fallback": {"fleet": {"asg": {"name": "b"}}, "max": 5}})));
    assert_mentions(capped, &["its maximum is 5"]);
    assert_eq!((sizes(&aws), aws.values("Unhealthy", "a")), (json!({"b": 5}), vec![1.0]));

    group(&aws, "a", 2, 2);
    let missing = two_groups(json!({"fallback": {"fleet": {"asg": {"name": "c"}}}}));
    assert_mentions(aws.failing(&missing), &["group \"c\": it does not exist"]);
    assert_eq!(sizes(&aws), json!({"a": 20}));
}

#[test]
fn the_fallback_gets_what_the_first_groups_own_maximum_leaves() {
    for (max, set) in [(5, json!({"a": 5, "b": 15})), (0, json!({"b": 20}))] {
        let aws = Aws::start();
        aws.queue("a", [500, 0, 0]).group("a", &[], &format!("<MaxSize>{max}</MaxSize>"));
        group(&aws, "b", 0, 0);
        aws.run(&two_groups(json!({})));
        assert_eq!(sizes(&aws), set);
    }
}

#[test]
fn the_fallback_covers_for_a_group_that_cannot_be_resized() {
    let aws = Aws::start();
    group(aws.queue("a", [500, 0, 0]), "a", 0, 0);
    group(&aws, "b", 0, 0);
    aws.on("SetDesiredCapacity", |call| {
        (call.input["AutoScalingGroupName"] == "a").then(|| call.refuse("AccessDenied"))
    });
    let function = Lambda::ahead(&aws, &two_groups(json!({})).to_string(), 0.0);
    for minute in 0..4 {
        function.set_clock(60.0 * f64::from(minute));
        assert_mentions(function.invoke().unwrap_err(), &["autoscaling:SetDesiredCapacity"]);
    }
    assert_eq!(sizes(&aws)["b"], 20);
}

#[test]
fn a_shadow_and_a_dry_run_say_what_the_fallback_would_get() {
    let aws = shortage(NO_SPOT);
    let shadow = two_groups(json!({"shadow": true}));
    assert_eq!(aws.run(&shadow)["scalers"][0]["fallback"]["wanted"], 18);
    aws.assert_least_privilege(&shadow);
    assert_mentions(aws.cli("run --dry-run", &two_groups(json!({}))).ok().stdout, &["fallback to 18"]);
    assert_eq!((sizes(&aws), aws.values("FallbackWorkers", "a")), (json!({}), vec![0.0]));
}

#[test]
fn a_hold_counts_both_fleets_and_a_freeze_keeps_each() {
    let (aws, settings) = (shortage(NO_SPOT), two_groups(json!({})));
    group(&aws, "b", 9, 9);
    assert_mentions(aws.cli("hold --freeze --for 1h", &settings).ok().stderr, &["both fleets"]);
    aws.run(&settings);
    assert_eq!(sizes(&aws), json!({}));
    for (size, set) in [(6, json!({"a": 6, "b": 4})), (0, json!({"a": 0, "b": 0}))] {
        aws.cli(&format!("hold --size {size} --for 1h"), &settings).ok();
        aws.run(&settings);
        assert_eq!(sizes(&aws), set);
    }
}

#[test]
fn a_service_stands_in_for_one_that_cannot_place_its_tasks() {
    let service = |name| json!({"ecs_service": {"cluster": "shop", "name": name}});
    let settings = two_groups(json!({"fleet": service("quota-checks"), "fallback": {"fleet": service("b")}}));
    let aws = Aws::start();
    aws.queue("a", [500, 2, 0]).on("DescribeServices", |_| {
        let message = format!("(service quota-checks) was unable to place a task. Reason: {NO_FARGATE}.");
        let events = json!([{"createdAt": now() - 20.0, "message": message}]);
        Some(Reply::ok(json!({"services": [
            {"serviceName": "quota-checks", "status": "ACTIVE", "desiredCount": 20, "runningCount": 2, "events": events},
            {"serviceName": "b", "status": "ACTIVE"},
        ]})))
    });
    assert_mentions(each_minute(&aws, &settings)(), &["AWS has no capacity", NO_FARGATE]);
    assert_eq!(aws.inputs("UpdateService"), [json!({"cluster": "shop", "service": "b", "desiredCount": 18})]);
    aws.assert_least_privilege(&settings);
}

fn fargate_behind_spot() -> Value {
    let tasks = |launch_type| {
        let keys =
            json!({"cluster": "shop", "task_definition": "quota-checks", "subnets": ["s"], "launch_type": launch_type});
        json!({"ecs_tasks": keys})
    };
    two_groups(json!({"max": 8, "fleet": tasks("fargate_spot"), "fallback": {"fleet": tasks("fargate")}}))
}

/// Each running task's mark, by its ARN.
type Tasks = Arc<Mutex<BTreeMap<String, String>>>;

/// ECS runs every task at once, unless `refusal` answers a call for Spot.
fn fargate(refusal: impl Fn(&aws::Call) -> Option<Reply> + Send + 'static) -> (Aws, Tasks) {
    let (aws, tasks) = (Aws::start(), Tasks::default());
    let [started, listed, described, stopped] = [(); 4].map(|()| Arc::clone(&tasks));
    aws.queue("a", [500, 0, 0]).on("RunTask", move |call| {
        let is_spot = call.input["capacityProviderStrategy"][0]["capacityProvider"] == "FARGATE_SPOT";
        assert_eq!(call.input["launchType"], if is_spot { Value::Null } else { json!("FARGATE") });
        refusal(call).filter(|_| is_spot).or_else(|| {
            let arns = (0..call.input["count"].as_u64()?).map(|n| format!("{}/{n}", text(&call.input["clientToken"])));
            started.lock().unwrap().extend(arns.clone().map(|arn| (arn, text(&call.input["startedBy"]))));
            Some(Reply::ok(json!({"tasks": arns.map(|arn| json!({"taskArn": arn})).collect::<Value>()})))
        })
    });
    aws.on("ListTasks", move |call| {
        let mut marked = listed.lock().unwrap().clone();
        marked.retain(|_, mark| call.input["startedBy"] == **mark);
        Some(Reply::ok(json!({"taskArns": Vec::from_iter(marked.keys())})))
    });
    aws.on("DescribeTasks", move |call| {
        let tasks = described.lock().unwrap();
        let task = |arn: &Value| json!({"taskArn": arn, "startedBy": tasks.get(&text(arn)), "lastStatus": "RUNNING"});
        Some(Reply::ok(json!({"tasks": items(&call.input["tasks"]).iter().map(task).collect::<Value>()})))
    });
    aws.on("StopTask", move |call| stopped.lock().unwrap().remove(&text(&call.input["task"])).and(None));
    (aws, tasks)
}

#[test]
fn fargate_stands_in_for_as_long_as_fargate_spot_refuses() {
    let has_spot = Arc::new(Mutex::new(false));
    let (seen, settings) = (Arc::clone(&has_spot), fargate_behind_spot());
    let (aws, tasks) =
        fargate(move |_| (!*seen.lock().unwrap()).then(|| Reply::ok(json!({"failures": [{"reason": NO_FARGATE}]}))));
    let running = || {
        let count = |mark| tasks.lock().unwrap().values().filter(|it| *it == mark).count();
        ["backlog-scaler/a", "backlog-scaler/a/fallback"].map(count)
    };
    let mut tick = each_minute(&aws, &settings);
    tick();
    assert_mentions(tick(), &["AWS has no capacity", NO_FARGATE]);
    assert_eq!(running(), [0, 8]);
    aws.queue("a", [500, 8, 0]).traffic(19.0, 8.0);
    for _ in 0..6 {
        let outcome = tick();
        assert!(running() == [0, 8] && !says(&outcome, "crashing"), "{outcome}");
    }
    // A cold start forgets the refusal.
    let outcome = aws.run(&settings);
    assert_eq!(running(), [0, 8], "{outcome}");

    *has_spot.lock().unwrap() = true;
    let last = (0..5).map(|_| tick()).last().unwrap();
    assert_eq!(running(), [8, 0], "{last}");
    aws.assert_least_privilege(&settings);
}

#[test]
fn a_mistake_in_starting_spot_tasks_is_an_error_though_the_fallback_covers_it() {
    for (code, message) in [
        ("AccessDeniedException", "User: u is not authorized to perform: ecs:RunTask on resource: r"),
        ("InvalidParameterException", "The capacity provider strategy has one that is not associated with the cluster"),
    ] {
        let (aws, tasks) = fargate(move |_| Some(Reply::status(400, json!({"__type": code, "message": message}))));
        let function = Lambda::start(&aws, &fargate_behind_spot());
        for _ in 0..2 {
            assert_mentions(function.invoke().unwrap_err(), &[message]);
        }
        assert_eq!(tasks.lock().unwrap().len(), 8);
    }
}

#[test]
fn workers_from_a_warm_pool_start_sooner_so_fewer_are_needed() {
    let wanted = |warm: u32, more| {
        let aws = Aws::start();
        aws.queue("a", [60, 0, 0]).group("a", &[], &format!("<WarmPoolSize>{warm}</WarmPoolSize>"));
        aws.run(&config([direct("a", more)]))["scalers"][0]["wanted"].as_u64().unwrap()
    };
    let [none, few, enough] = [0, 2, 50].map(|warm| wanted(warm, json!({"startup": 180, "warm_startup": 20})));
    assert!(enough < few && few <= none, "{enough} {few} {none}");
    assert!(wanted(50, json!({"startup": 180})) < none);
}

#[test]
fn a_budget_warns_binds_outlives_a_cold_start_and_yields_to_a_hold() {
    let (aws, settings) = (shortage(NO_SPOT), two_groups(json!({"budget": {"per_day": 100}})));
    let noon = 86400.0 * ((now() / 86400.0).floor() + 1.5);
    let cold_tick = |at: f64| Lambda::ahead(&aws, &settings.to_string(), at - now()).outcome();
    aws.state().keeps_metrics = true;
    aws.state().recorded.insert("Spent a".into(), vec![(noon - 3600.0, 50.0)]);
    group(aws.queue("a", [900, 20, 0]), "a", 10, 20);
    group(&aws, "b", 10, 10);
    let outcome = cold_tick(noon + 1.0);
    assert!(says(&outcome, "budget_low") && !says(&outcome, "over_budget"), "{outcome}");
    assert_eq!(aws.values("Spent", "a")[0].round(), 50.0 + 10.0 * 0.3 + 10.0);

    sizes(&aws);
    aws.queue("a", [900, 0, 0]);
    let outcome = cold_tick(noon + 3.0 * 3600.0);
    assert!(says(&outcome, "over_budget") && outcome["unhealthy"] == true, "{outcome}");
    assert_eq!(sizes(&aws), json!({"a": 0, "b": 0}), "{outcome}");

    group(&aws, "a", 0, 0);
    group(&aws, "b", 0, 0);
    assert_mentions(aws.cli("hold --min 1 --for 48h", &settings).ok().stderr, &["the budget caps nothing"]);
    assert!(!says(&cold_tick(noon + 3.1 * 3600.0), "over_budget"));
    assert!(sizes(&aws)["a"].as_u64() > Some(1));
    aws.cli("hold --release", &settings).ok();
    assert!(says(&cold_tick(noon + 3.2 * 3600.0), "over_budget"));
    assert!(!says(&cold_tick(noon + 12.1 * 3600.0), "over_budget"));
    assert_eq!(aws.values("Spent", "a").pop(), Some(0.0));
}

#[test]
fn a_spent_budget_takes_no_busy_worker() {
    let aws = Aws::start();
    let settings = two_groups(json!({"budget": {"per_day": 0.001}, "scale_in": "when-idle"}));
    group(aws.queue("a", [900, 6, 0]), "a", 3, 3);
    group(&aws, "b", 3, 3);
    let mut tick = each_minute(&aws, &settings);
    let last = (0..3).map(|_| tick()).last().unwrap();
    let set = sizes(&aws);
    assert!(
        says(&last, "over_budget") && set.get("b").is_none() && set["a"].as_u64().is_none_or(|a| a >= 3),
        "{set} {last}"
    );
}
