//! Services, standalone tasks and cluster hosts: against moto, and the mock for what moto cannot do.

use std::collections::BTreeSet;

use crate::support::*;

fn service(name: &str) -> Value {
    json!({"ecs_service": {"cluster": "shop", "name": name}})
}

fn tasks() -> Value {
    json!({"ecs_tasks": {"cluster": "shop", "task_definition": "worker", "launch_type": "ec2"}})
}

/// Every service exists, as `shape` gives it.
fn services(aws: &Aws, shape: fn(&str) -> Value) {
    aws.on("DescribeServices", move |call| {
        let names = items(&call.input["services"]);
        assert!(names.len() <= 10);
        let found = names.iter().map(|name| {
            let mut service = shape(&text(name));
            service["serviceName"] = name.clone();
            service
        });
        Some(Reply::ok(json!({"services": found.collect::<Value>()})))
    });
}

#[test]
fn eleven_services_give_eleven_values() {
    let aws = Aws::start();
    services(&aws, |name| json!({"status": "ACTIVE", "runningCount": if name == "10" { 250 } else { 1 }}));
    let names: Vec<_> = (0..11).map(|number| number.to_string()).collect();
    names.iter().for_each(|name| _ = aws.queue(name, [1000, 0, 0]));
    aws.run(&config(names.iter().map(|name| scaler(name, json!({"fleet": service(name)})))));
    assert_eq!((aws.data().len(), aws.backlog("10")), (11, vec![4.0]));
}

#[test]
fn a_missing_or_inactive_service_is_an_error() {
    let (aws, settings) = (Aws::start(), config([scaler("a", json!({"fleet": service("a")}))]));
    assert_mentions(aws.queue("a", [1, 0, 0]).failing(&settings), &["service/shop/a: it does not exist"]);
    services(&aws, |_| json!({"status": "INACTIVE"}));
    assert_mentions(aws.failing(&settings), &["it is INACTIVE"]);
    assert!(aws.data().is_empty());
}

#[test]
fn a_service_does_not_shrink_during_a_deployment() {
    let (aws, settings) = (Aws::start(), config([direct("a", json!({"fleet": service("a"), "max": 9}))]));
    services(&aws, |_| json!({"status": "ACTIVE", "desiredCount": 4, "deployments": [{}, {}]}));
    assert_mentions(aws.queue("a", [0, 0, 0]).traffic(0.0, 0.0).run(&settings), &["deployment is under way"]);
    services(&aws, |_| json!({"status": "ACTIVE", "desiredCount": 4, "deployments": [{}]}));
    aws.run(&settings);
    assert_eq!(aws.inputs("UpdateService"), [json!({"cluster": "shop", "service": "a", "desiredCount": 0})]);
    aws.assert_least_privilege(&settings);
}

#[test]
fn a_service_is_resized_and_retargeted() {
    let moto = Moto::start();
    moto.account("cluster", json!([1]));
    moto.account("queue", json!(["a", 50]));
    moto.call(
        "ecs",
        "create_service",
        json!({"cluster": "shop", "serviceName": "a", "taskDefinition": "worker", "desiredCount": 1}),
    );
    moto.aws.run(&config([direct("a", json!({"fleet": service("a"), "max": 5}))]));
    assert_eq!(
        moto.call("ecs", "describe_services", json!({"cluster": "shop", "services": ["a"]}))["services"][0]["desiredCount"],
        5
    );

    let on_service = |operation, mut keys: Value| {
        (keys["ServiceNamespace"], keys["ResourceId"]) = (json!("ecs"), json!("service/shop/a"));
        keys["ScalableDimension"] = json!("ecs:service:DesiredCount");
        moto.call("application-autoscaling", operation, keys)
    };
    let key = "TargetTrackingScalingPolicyConfiguration";
    let mut tracking = json!({"TargetValue": 12.0, "ScaleInCooldown": 77, "DisableScaleIn": true, "CustomizedMetricSpecification": {
        "Namespace": "BacklogScaler", "MetricName": "BacklogPerInstance", "Dimensions": [{"Name": "Scaler", "Value": "a"}], "Statistic": "Average",
    }});
    on_service("register_scalable_target", json!({"MinCapacity": 0, "MaxCapacity": 9}));
    on_service("put_scaling_policy", json!({"PolicyName": "p", "PolicyType": "TargetTrackingScaling", key: tracking}));
    let traffic = json!({"NumberOfMessagesDeleted": 12, "ApproximateNumberOfMessagesNotVisible": 10});
    moto.account("history", json!(["AWS/SQS", {"QueueName": "a"}, traffic]));
    let control = json!({"retarget": {"policy": "p"}});
    let settings = config([scaler(
        "a",
        json!({"fleet": service("a"), "control": control, "latency": 300, "duration": 25, "scale_in": "gradual"}),
    )]);
    moto.aws.state().calls.clear();
    moto.aws.run(&settings);
    tracking["TargetValue"] = json!(6.0);
    assert_eq!(on_service("describe_scaling_policies", json!({}))["ScalingPolicies"][0][key], tracking);
    moto.aws.assert_least_privilege(&settings);
}

#[test]
fn standalone_tasks_are_kept_replaced_and_stopped_oldest_revision_first() {
    let moto = Moto::start();
    moto.account("cluster", json!([1]));
    moto.account("queue", json!(["a", 8]));
    moto.call("ecs", "run_task", json!({"cluster": "shop", "taskDefinition": "worker", "startedBy": "someone"}));
    let settings = |max: u32| config([direct("a", json!({"fleet": tasks(), "max": max}))]);
    let running = || text(&moto.account("tasks", json!([]))).replace("backlog-scaler/a ", "").replace('"', "");
    moto.aws.run(&settings(9));
    moto.aws.run(&settings(9));
    assert_eq!(running(), "[worker:1,worker:1,someone worker:1]");

    moto.account("task_definition", json!([]));
    let ours = moto.call("ecs", "list_tasks", json!({"cluster": "shop", "startedBy": "backlog-scaler/a"}));
    moto.call("ecs", "stop_task", json!({"cluster": "shop", "task": ours["taskArns"][0]}));
    moto.aws.run(&settings(9));
    assert_eq!(running(), "[worker:1,worker:2,someone worker:1]");

    moto.aws.run(&settings(1));
    assert_eq!(running(), "[worker:2,someone worker:1]");
    moto.aws.assert_least_privilege(&settings(1));
}

/// ECS starts a task for each new token, but lists and describes none of them yet.
fn slow_ecs() -> Aws {
    let aws = Aws::start();
    aws.on("ListTasks", |_| Some(Reply::ok(json!({"taskArns": []}))));
    aws.on("RunTask", |call| {
        let task = |n| json!({"taskArn": format!("{}/{n}", text(&call.input["clientToken"]))});
        Some(Reply::ok(json!({"tasks": (0..call.input["count"].as_u64()?).map(task).collect::<Value>()})))
    });
    aws
}

#[test]
fn neither_a_duplicate_tick_nor_a_slow_listing_doubles_the_fleet() {
    let (aws, settings) = (slow_ecs(), config([direct("a", json!({"fleet": tasks(), "max": 50}))]));
    let function = Lambda::start(aws.queue("a", [40, 0, 0]), &settings);
    function.invoke().unwrap();
    assert_eq!(function.invoke().unwrap()["scalers"][0]["fleet"]["desired"], 9);
    assert_eq!(aws.inputs("RunTask").iter().map(|input| &input["count"]).collect::<Vec<_>>(), [9]);

    // Two cold copies that see different backlogs. Tokens hold for a clock minute, so both must fall in one.
    let tokens = eventually("two ticks in one minute", || {
        let (aws, minute) = (slow_ecs(), now() as u64 / 60);
        aws.queue("a", [30, 0, 0]).run(&settings);
        aws.queue("a", [40, 0, 0]).run(&settings);
        let tokens: BTreeSet<_> = aws.inputs("RunTask").iter().map(|input| text(&input["clientToken"])).collect();
        (minute == now() as u64 / 60).then_some(tokens)
    });
    assert_eq!(tokens.len(), 1);

    aws.on("RunTask", |call| Some(call.refuse("ConflictException"))).run(&settings);
}

#[test]
fn tasks_that_died_are_replaced_under_steps_and_partial_failure_is_reported() {
    let aws = slow_ecs();
    aws.on("RunTask", |_| {
        Some(Reply::ok(
            json!({"tasks": [{"taskArn": "a"}, {"taskArn": "b"}], "failures": [{"reason": "RESOURCE:MEMORY"}]}),
        ))
    });
    let steps = json!({"steps": {"max": 9, "scale_out_above": 100, "scale_in_below": 10}});
    let fargate = json!({"ecs_tasks": {"cluster": "shop", "task_definition": "worker", "launch_type": "FARGATE", "subnets": "s-1"}});
    let settings = config([scaler("a", json!({"fleet": fargate, "control": steps, "scale_in": "gradual"}))]);
    let error = aws.queue("a", [50, 0, 0]).history("WantedCapacity", 5.0).failing(&settings);
    assert_mentions(error, &["3 of 5 failed", "RESOURCE:MEMORY"]);
    assert_mentions(&aws.inputs("RunTask")[0], &["\"launchType\":\"FARGATE\"", "\"subnets\":[\"s-1\"]"]);
}

fn idle_cluster(hosts: u32) -> (Moto, Value, Value) {
    let moto = Moto::start();
    let arns = moto.account("cluster", json!([hosts]));
    moto.account(
        "history",
        json!(["AWS/ECS", {"ClusterName": "shop"}, {"CPUUtilization": 10, "MemoryUtilization": 15}]),
    );
    (moto, arns, json!({"clusters": [{"name": "shop", "cluster": "shop", "asg": "hosts"}]}))
}

fn step(moto: &Moto, settings: &Value) -> Value {
    moto.aws.run(settings)["clusters"][0]["step"].clone()
}

#[test]
fn an_idle_host_is_drained_emptied_of_our_workers_and_terminated() {
    let (moto, hosts, mut settings) = idle_cluster(3);
    moto.account("queue", json!(["a"]));
    settings["scalers"] = json!([direct("a", json!({"fleet": tasks(), "min": 1, "max": 1}))]);
    let start = |host: &Value, by| {
        let keys =
            json!({"cluster": "shop", "taskDefinition": "worker", "containerInstances": [host], "startedBy": by});
        moto.call("ecs", "start_task", keys)["tasks"][0]["taskArn"].clone()
    };
    start(&hosts[0], "someone");
    let worker = start(&hosts[1], "backlog-scaler/a");

    assert_eq!(
        moto.aws.cli("run --dry-run --json", &settings).ok().json()["clusters"][0]["step"],
        json!({"drain": hosts[1]})
    );
    assert_eq!(
        step(&moto, &settings),
        json!({"drain": hosts[1]}),
        "the oldest host runs a task that nothing would move"
    );
    assert_eq!(step(&moto, &settings), json!({"stop_tasks": [worker]}));

    // moto stops a task at once; ECS takes its time.
    let mut slow_ticks = 0..1;
    moto.aws.on("DescribeTasks", move |call| {
        let stopping =
            json!({"tasks": [{"taskArn": worker, "desiredStatus": "STOPPED", "lastStatus": "DEACTIVATING"}]});
        (call.input["tasks"] == json!([worker]) && slow_ticks.next().is_some()).then(|| Reply::ok(stopping))
    });
    let hosts_only = json!({"clusters": settings["clusters"]});
    assert_eq!(step(&moto, &hosts_only), Value::Null);
    assert!(step(&moto, &settings)["terminate"].is_string());
    assert_eq!(moto.account("described", json!(["hosts"]))["DesiredCapacity"], 2);
    assert_eq!(moto.aws.values("CPUMemoryUtilizationNormalized", "shop"), [25.0; 4]);
    moto.aws.assert_least_privilege(&settings);
}

#[test]
fn a_drain_is_undone_when_load_returns_and_an_operators_is_left_alone() {
    let (moto, hosts, settings) = idle_cluster(3);
    let first = json!({"cluster": "shop", "containerInstances": [hosts[0]]});
    let status =
        || moto.call("ecs", "describe_container_instances", first.clone())["containerInstances"][0]["status"].clone();
    step(&moto, &settings);
    assert_eq!(status(), "DRAINING");
    let mut busy_reads = 0..2;
    moto.aws.on("GetMetricStatistics", move |call| busy_reads.next().map(|_| call.datapoints(Some(70.0))));
    assert_eq!((step(&moto, &settings), status()), (json!({"undo": hosts[0]}), json!("ACTIVE")));

    let mut by_operator = first.clone();
    by_operator["status"] = json!("DRAINING");
    moto.call("ecs", "update_container_instances_state", by_operator);
    assert_eq!((step(&moto, &settings), status()), (Value::Null, json!("DRAINING")));

    let tag = json!({"ResourceId": "hosts", "ResourceType": "auto-scaling-group", "Key": "AmazonECSManaged", "PropagateAtLaunch": true});
    moto.call("autoscaling", "create_or_update_tags", json!({"Tags": [tag]}));
    assert_mentions(moto.aws.failing(&settings), &["a capacity provider manages it"]);
}
