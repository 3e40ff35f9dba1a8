//! One trouble neither spreads nor hides, and AWS's quotas are kept.

use crate::support::*;

fn idle(aws: &Aws, name: &str, workers: usize) {
    aws.pair(name, [0; 3], workers).traffic(0.0, 0.0).history("WorkersInDemand", 0.0);
}

#[test]
fn a_scaler_acts_while_another_is_still_waiting_for_its_queue() {
    let aws = Aws::start();
    idle(&aws, "b", 4);
    aws.pair("a", [0; 3], 1).on("Attributes", |call| (call.queue() == "a").then_some(Reply::Hang));
    Lambda::start(&aws, &config([direct("a", json!({})), direct("b", json!({}))])).invoke().unwrap_err();
    let calls = aws.state().calls.clone();
    let retry =
        calls.iter().enumerate().filter(|(_, call)| call.action.ends_with("Attributes") && call.queue() == "a").nth(1);
    assert!(calls.iter().position(|call| call.action.ends_with("SetDesiredCapacity")).unwrap() < retry.unwrap().0);
}

#[test]
fn a_reading_that_has_gone_stale_is_taken_again_before_a_shrink() {
    let (aws, mut readings) = (Aws::start(), 0..);
    idle(&aws, "a", 4);
    let busy = Aws::start();
    busy.queue("a", [0, 10, 0]);
    aws.on("Attributes", move |call| (readings.next() > Some(0)).then(|| busy.state().answer(call)));
    aws.on("Groups", |_| {
        std::thread::sleep(std::time::Duration::from_millis(2500));
        None
    });
    assert_eq!(aws.run(&config([direct("a", json!({}))]))["scalers"][0]["running"], 10);
    assert!(aws.sizes_set().is_empty());
}

#[test]
fn a_refused_write_is_unhealthy() {
    let aws = Aws::start();
    aws.pair("a", [10, 0, 0], 0).on("SetDesiredCapacity", |call| Some(call.refuse("AccessDenied")));
    aws.failing(&config([direct("a", json!({"health": true}))]));
    assert_eq!(aws.values("Unhealthy", "a"), [1.0]);
}

#[test]
fn an_edit_is_taken_up_unless_it_is_broken() {
    let aws = Aws::start();
    let set = |name: &str, text: &str| aws.state().parameters.insert(format!("/each/{name}"), text.to_owned());
    let sound = |concurrency: u32| scaler("a", json!({"concurrency": concurrency})).to_string();
    aws.pair("a", [12, 0, 0], 1);
    set("a", &sound(1));
    set("shared", "namespace: Shop");
    let function = Lambda::ahead(&aws, "ssm:/each/", 0.0);
    function.invoke().unwrap();

    let edits = [
        ("a", sound(2), None),
        ("a", sound(3).replace("concurrency", "concurency"), Some("did you mean `concurrency`?")),
        ("a", sound(4), None),
        ("shared", "namespace: [Shop".to_owned(), Some("not valid YAML")),
        ("shared", "namespace: Shop\ndefaults: {mxa: 3}".to_owned(), Some("`mxa`")),
    ];
    for ((name, text, mistake), turn) in edits.into_iter().zip(1..) {
        set(name, &text);
        function.set_clock(f64::from(turn) * 200.0);
        match mistake {
            Some(mistake) => {
                assert_mentions(function.invoke().unwrap_err(), &[mistake, "The last good settings are used"])
            }
            None => drop(function.invoke().unwrap()),
        }
    }
    assert_eq!(aws.backlog("a"), [12.0, 6.0, 6.0, 3.0, 3.0, 3.0]);
    assert!(aws.inputs("PutMetricData").iter().all(|input| input["Namespace"] == "Shop"));
}

#[test]
fn a_clock_that_steps_back_does_not_lengthen_a_wait() {
    let aws = Aws::start();
    let settings = json!({"interval": "10s", "scalers": [scaler("a", json!({}))]});
    let function = Lambda::ahead(aws.pair("a", [1, 0, 0], 1), &settings.to_string(), 0.0);
    let clock = function.clock();
    aws.on("PutMetricData", move |_| {
        clock(-40.0);
        None
    });
    function.invoke_with("{}", 19.0).unwrap();
    assert_eq!(aws.backlog("a").len(), 2);
}

#[test]
fn history_is_read_only_when_it_could_change_a_decision() {
    let reads_in_a_quarter_hour = |counts, workers| {
        let aws = Aws::start();
        aws.pair("a", counts, workers).traffic(12.0, 5.0).history("ApproximateAgeOfOldestMessage", 25.0);
        let function = Lambda::ahead(&aws, &config([direct("a", json!({}))]).to_string(), 0.0);
        function.invoke().unwrap();
        aws.state().calls.clear();
        for minute in 1..=15 {
            function.set_clock(f64::from(minute) * 60.0);
            function.invoke().unwrap();
        }
        aws.inputs("GetMetricStatistics").len()
    };
    assert_eq!(reads_in_a_quarter_hour([0; 3], 0), 0);
    assert!((5..=13).contains(&reads_in_a_quarter_hour([0, 5, 0], 5)));
}

#[test]
fn another_accounts_queue_is_not_given_a_namesakes_history() {
    for (account, basis) in [("999999999999", "guess"), ("123456789012", "queue")] {
        let (aws, queue) = (Aws::start(), format!("arn:aws:sqs:us-east-1:{account}:a"));
        aws.pair("a", [0, 5, 0], 5).traffic(5.0, 5.0);
        let report = aws.run(&config([direct("a", json!({"sources": {"sqs": {"queue": queue}}}))]));
        assert_eq!(report["scalers"][0]["duration"]["basis"], basis);
    }
}

#[test]
fn scalers_that_share_a_steps_parameter_read_it_once() {
    let aws = Aws::start();
    aws.state().parameters.insert("/steps".into(), "{max: 9, scale_out_above: 100, scale_in_below: 0}".into());
    let stepping = |name: &str| {
        aws.pair(name, [5, 0, 0], 1);
        scaler(name, json!({"control": {"steps": {"parameter": "/steps"}}, "scale_in": "gradual"}))
    };
    aws.run(&config(["a", "b", "c"].map(stepping)));
    assert_eq!((aws.inputs("GetParameter").len(), aws.inputs("DescribeScalingActivities").len()), (1, 0));
}

#[test]
fn a_replacement_does_not_restart_the_cooldown() {
    let aws = Aws::start();
    let xml = format!(
        "<Activities><member><StartTime>{}</StartTime><StatusCode>Successful</StatusCode>\
         <Cause>an instance was taken out of service in response to an EC2 health check</Cause></member></Activities>",
        jiff::Timestamp::now()
    );
    let steps = json!({"steps": {"max": 9, "scale_out_above": 100, "scale_in_below": 10}});
    aws.pair("a", [500, 0, 0], 2).on("DescribeScalingActivities", move |call| Some(call.xml(&xml)));
    aws.run(&config([scaler("a", json!({"control": steps, "scale_in": "gradual"}))]));
    assert_eq!(aws.sizes_set(), ["3"]);
}

#[test]
fn a_sum_of_awss_own_is_taken_only_once_it_is_whole() {
    let (aws, minute) = (Aws::start(), this_minute());
    aws.state().recorded.insert(
        "RequestCount".into(),
        (1..6).map(|age| (minute - f64::from(age) * 60.0, 100.0 * f64::from(age.min(3)))).collect(),
    );
    let metric = json!({"cloudwatch": {"namespace": "AWS/ApplicationELB", "name": "RequestCount", "statistic": "sum"}});
    let function =
        Lambda::ahead(&aws, &config([json!({"name": "a", "sources": metric})]).to_string(), minute + 5.0 - now());
    assert_eq!(function.outcome()["waiting"], 300);
}

#[test]
fn a_metric_that_nothing_follows_or_that_acts_in_shadow_says_so() {
    let aws = Aws::start();
    let tasks = json!({"fleet": {"ecs_tasks": {"cluster": "c", "task_definition": "t"}}});
    aws.pair("a", [1, 0, 0], 1);
    assert!(says(&aws.run(&config([scaler("a", tasks)]))["scalers"][0], "no_policy"));
    assert_mentions(
        aws.run(&config([scaler("a", json!({"shadow": true}))])),
        &["a policy that follows it will size the fleet"],
    );
}
