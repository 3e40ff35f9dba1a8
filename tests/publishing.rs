//! `control: publish` on SQS and Auto Scaling groups.

use crate::support::*;

#[test]
fn the_python_publishers_formula() {
    let example = json!(std::fs::read_to_string("examples/python-publisher.yaml").unwrap());
    let aws = Aws::start();
    for instances in [2, 5] {
        aws.queue("jobs", [200, 2, 9]).group("workers", &vec!["InService"; instances], "");
        assert_eq!(aws.run(&example)["scalers"][0]["target"], 30.0);
    }
    assert_eq!(aws.backlog("workers"), [100.0, 40.0]);
}

#[test]
fn the_cron_scripts_formula() {
    let aws = Aws::start();
    aws.queue("jobs", [5, 3, 2]).group("workers", &["InService", "Pending", "Terminating"], "");
    aws.run(&json!(std::fs::read_to_string("examples/cron-script.yaml").unwrap()));
    let sent = &aws.inputs("PutMetricData")[0];
    assert_eq!(sent["Namespace"], "ServiceGroup");
    assert_eq!(sent["MetricData"][0]["Dimensions"], json!([{"Name": "SQS-Queue", "Value": "jobs"}]));
    assert_eq!(aws.backlog("jobs"), [4.0]);
}

#[test]
fn only_instances_in_service_count_by_their_weights() {
    let booting = [["InService"; 2].as_slice(), &["Pending"; 8]].concat();
    for (waiting, instances, value, need) in [
        (400, &["InService*2", "InService*1", "InService*1"][..], 100.0, 40),
        (60, &["InService", "InService", "Pending:Wait", "Standby", "Levitating"], 30.0, 6),
        (3, &["Terminating:Wait"], 15.0, 2),
        (100, &booting, 50.0, 10),
        (0, &[], 0.0, 0),
    ] {
        let aws = Aws::start();
        aws.queue("a", [waiting, 0, 0]).group("a", instances, "");
        let function = Lambda::start(&aws, &config([scaler("a", json!({"target": 10}))]));
        for _ in 0..3 {
            assert_eq!(function.invoke().unwrap()["scalers"][0]["need"], need, "{instances:?}");
        }
        assert_eq!(aws.backlog("a"), [value; 3], "{instances:?}");
    }
}

#[test]
fn queues_are_summed_and_each_counts_once() {
    let aws = Aws::start();
    aws.pair("a", [8, 0, 0], 1).queue("b", [8, 0, 0]);
    let url = "https://sqs.us-east-1.amazonaws.com/123456789012/a";
    let sources =
        ["a", "b", "a", url, "arn:aws:sqs:us-east-1:123456789012:b"].map(|queue| json!({"sqs": {"queue": queue}}));
    let report = aws.run(&config([scaler("a", json!({"sources": sources, "target": 10}))]));
    assert_eq!((&report["scalers"][0]["backlog"], &report["scalers"][0]["need"]), (&json!(16.0), &json!(2)));
}

#[test]
fn a_queue_is_read_in_its_own_region_and_through_its_role() {
    let aws = Aws::start();
    aws.pair("a", [4, 0, 0], 2).queue("b", [6, 0, 0]);
    let role = "arn:aws:iam::999999999999:role/reader";
    let settings = config([scaler(
        "a",
        json!({"sources": [
            {"sqs": {"queue": "https://us-east-2.queue.amazonaws.com/111111111111/a"}},
            {"sqs": {"queue": "arn:aws:sqs:eu-west-1:999999999999:b", "role": role, "external_id": "shared"}},
        ]}),
    )]);
    aws.run(&settings);
    let calls = aws.state().calls.clone();
    let made = |action: &str, queue: &str| {
        let call =
            calls.iter().find(|call| call.action == action && (queue.is_empty() || call.queue() == queue)).unwrap();
        format!("{} {}", call.region, call.key)
    };
    assert_eq!(made("sqs:GetQueueAttributes", "a"), "us-east-2 made-up");
    assert_eq!(made("sqs:GetQueueAttributes", "b"), "eu-west-1 assumed");
    assert_eq!(made("cloudwatch:PutMetricData", ""), "us-east-1 made-up");
    assert_eq!(aws.inputs("GetQueueUrl")[0]["QueueOwnerAWSAccountId"], "999999999999");
    assert_eq!(aws.inputs("AssumeRole")[0]["ExternalId"], "shared");
    assert_eq!(aws.backlog("a"), [5.0]);
}

#[test]
fn one_unreadable_queue_fails_only_its_scalers_and_never_shrinks_them() {
    let aws = Aws::start();
    aws.pair("a", [30, 0, 0], 2).group("b", &[], "").group("c", &["InService"; 2], "");
    let both = json!({"sources": [{"sqs": {"queue": "a"}}, {"sqs": {"queue": "b"}}], "target": 10});
    let function = Lambda::start(&aws, &config([scaler("a", json!({})), scaler("b", json!({})), scaler("c", both)]));
    let error = function.invoke().unwrap_err();
    assert_mentions(
        &error,
        &["\"b\" failed: sqs:GetQueueUrl on queue \"b\": QueueDoesNotExist", "\"c\" failed", "Check its name"],
    );
    assert!(!error.contains("\"a\""), "{error}");

    aws.queue("a", [4, 0, 0]);
    function.invoke().unwrap_err();
    assert_eq!((aws.backlog("a"), aws.backlog("b"), aws.backlog("c")), (vec![15.0, 2.0], vec![], vec![15.0]));
}

#[test]
fn a_group_that_does_not_exist_is_no_empty_fleet() {
    let aws = Aws::start();
    aws.queue("a", [5, 0, 0]);
    assert_mentions(aws.failing(&config([scaler("a", json!({"health": true}))])), &["group \"a\": it does not exist"]);
    assert_eq!((aws.backlog("a"), aws.values("Unhealthy", "a")), (vec![], vec![1.0]));
}

#[test]
fn many_groups_are_described_in_batches_and_pages() {
    let aws = Aws::start();
    let names: Vec<_> = (0..120).map(|number| number.to_string()).collect();
    names.iter().zip(0..).for_each(|(name, waiting)| _ = aws.pair(name, [waiting, 0, 0], waiting.min(1) as usize));
    aws.run(&config(names.iter().map(|name| scaler(name, json!({})))));
    let values: Vec<_> = aws.data().iter().map(|datum| datum["Value"].as_f64().unwrap()).collect();
    assert_eq!(values, (0..120).map(f64::from).collect::<Vec<_>>());
    assert_eq!((aws.inputs("DescribeAutoScalingGroups").len(), aws.inputs("PutMetricData").len()), (3 + 3 + 1, 1));
}

#[test]
fn throttling_is_retried() {
    let aws = Aws::start();
    aws.pair("a", [10, 0, 0], 2);
    for (action, code) in [("Groups", "Throttling"), ("Attributes", "RequestThrottled"), ("MetricData", "Throttling")] {
        let mut refusals = 0..2;
        aws.on(action, move |call| refusals.next().map(|_| call.refuse(code)));
    }
    aws.run(&config([scaler("a", json!({}))]));
    assert_eq!(aws.backlog("a"), [5.0; 3]);
}

#[test]
fn a_hanging_queue_does_not_hold_up_the_others() {
    let aws = Aws::start();
    aws.pair("a", [10, 0, 0], 2)
        .pair("b", [10, 0, 0], 2)
        .on("Attributes", |call| (call.queue() == "a").then_some(Reply::Hang));
    let function = Lambda::start(&aws, &config([scaler("a", json!({})), scaler("b", json!({}))]));
    assert_mentions(function.invoke_with("{}", 6.0).unwrap_err(), &["queue \"a\": no answer before the deadline"]);
    assert_eq!((aws.backlog("a"), aws.backlog("b")), (vec![], vec![5.0]));
}

#[test]
fn a_refused_put_fails_the_invocation() {
    let aws = Aws::start();
    aws.pair("a", [10, 0, 0], 2).on("PutMetricData", |call| Some(call.refuse("AccessDenied")));
    let error = Lambda::start(&aws, &config([scaler("a", json!({}))])).invoke().unwrap_err();
    assert_mentions(error, &["\"a\" failed", "namespace \"BacklogScaler\"", "Allow cloudwatch:PutMetricData"]);
}

#[test]
fn any_metric_is_a_source_until_it_is_stale() {
    let aws = Aws::start();
    let sources =
        json!([{"sqs": {"queue": "a"}}, {"cloudwatch": {"namespace": "Shop", "name": "Pending", "max_age": "3m"}}]);
    let settings = config([scaler("a", json!({"sources": sources, "fleet": null}))]);
    aws.queue("a", [5, 0, 0]);
    assert_mentions(aws.failing(&settings), &["Shop/Pending", "no value from the last 180 s"]);
    aws.history("Pending", 37.0).run(&settings);
    assert_eq!(aws.values("QueueSize", "a"), [42.0]);
    aws.assert_least_privilege(&settings);
}
