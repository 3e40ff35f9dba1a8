//! From an account with policies of its own to this scaler, and back.

use crate::support::cloudformation::{actions, resources, role_grants};
use crate::support::*;

const QUEUES: usize = 25;

/// The steps of `docs/cut-over.md`, with the function as each template deploys it.
#[test]
fn twenty_five_queues_go_through_init_shadow_report_cut_over_and_roll_back() {
    let moto = Moto::start();
    moto.account("estate", json!([QUEUES]));
    let aws = &moto.aws;
    let sizes = || moto.account("sizes", json!([]));
    let tick = |settings: &Value| {
        let stack = resources(&aws.cli("stack", settings).ok().stdout, json!({}));
        let parameters = stack.as_object().unwrap().values().filter(|resource| resource.get("Tier").is_some());
        moto.account("parameters", json!([parameters.collect::<Vec<_>>()]));
        let deployed = text(&stack["Function"]["Environment"]["Variables"]["CONFIG"]);
        let function = Lambda::with(aws, &[("CONFIG", &deployed)]);
        // On a busy machine, moto may need more than one tick for all that a cold start reads.
        let is_slow = |result: &Result<_, String>| result.as_ref().is_err_and(|it| it.contains("before the deadline"));
        (0..4).map(|_| function.invoke()).find(|result| !is_slow(result)).expect("moto is too slow").unwrap();
        actions(&role_grants(&stack))
    };
    let findings = |settings: &Value| {
        let found = aws.cli("doctor --json", settings).json()["findings"].take();
        // No stack is deployed here, so there are no alarms, and the cures that `init` drafts are not in place.
        let undeployed = ["no_alarm", "unguarded", "scale_in_assumed"];
        items(&found)
            .iter()
            .map(|finding| text(&finding["code"]))
            .filter(|code| !undeployed.contains(&code.as_str()))
            .collect::<Vec<_>>()
    };

    let draft = aws.cli("init --latency 5m", &Value::Null).ok().stdout;
    assert_eq!(draft.matches("shadow: true").count(), QUEUES, "{draft}");
    assert_mentions(
        &draft,
        &[
            "duration: 50s  # measured",
            "# guess",
            "max: 20  # as it is now",
            "ecs_service:",
            "asg:",
            "set `stopTimeout` to 100 s",
        ],
    );
    let (shadow, before) = (json!(draft), sizes());
    assert!(!tick(&shadow).contains("autoscaling:SetDesiredCapacity"));
    assert_eq!((sizes(), findings(&shadow)), (before.clone(), Vec::new()));

    // `report` reads whole minutes.
    let published = now();
    eventually("the minute to end", || (this_minute() > published).then_some(()));
    let report = aws.cli("report --since 1h --json", &shadow).ok().json();
    let compared = items(&report["scalers"]).iter().map(|review| &review["shadow"]);
    assert_eq!(
        compared.filter(|shadow| shadow["wanted_minutes"].as_f64() > shadow["actual_minutes"].as_f64()).count(),
        QUEUES
    );

    let live = json!(draft.replace("    shadow: true", ""));
    assert_eq!(findings(&live), ["rival_policy"; QUEUES]);
    moto.account("suspend", json!([true]));
    assert_eq!(findings(&live), [""; 0]);
    tick(&live);
    assert!(items(&sizes()).iter().zip(items(&before)).all(|(now, then)| now.as_u64() > then.as_u64()));

    moto.account("resize_all", json!([1]));
    tick(&shadow);
    moto.account("suspend", json!([false]));
    assert_eq!((sizes(), findings(&live)), (before, vec!["rival_policy".to_owned(); QUEUES]));
}

#[test]
fn a_named_pair_is_drafted_and_a_wrong_name_is_not() {
    let aws = Aws::start();
    aws.pair("a", [0, 0, 0], 2);
    let draft = aws.cli("init --queue a --asg a --latency 1m", &Value::Null).ok().stdout;
    assert_mentions(&draft, &["guess: too few messages to measure", "on_time: 99%", "max: 100  # as it is now"]);
    assert_mentions(&draft, &["guard: true", "account: \"123456789012\""]);
    assert!(says(&aws.run(&json!(draft))["scalers"][0], "shadow"));
    let output = aws.cli("init --queue b --asg a", &Value::Null);
    assert!(output.code == 1 && output.stdout.is_empty() && output.stderr.contains("queue \"b\""), "{output:?}");
}

#[test]
fn a_services_own_scalable_target_is_used_and_its_bounds_are_minded() {
    let aws = Aws::start();
    let fleet = json!({"ecs_service": {"cluster": "shop", "name": "a"}});
    let settings = config([scaler("a", json!({"fleet": fleet, "target": 5, "max": 9}))]);
    let stack = || aws.cli("stack", &settings).ok().stdout;
    assert!(stack().contains("::ScalableTarget"));
    let target = json!({"ResourceId": "service/shop/a", "MinCapacity": 0, "MaxCapacity": 4});
    aws.on("DescribeScalableTargets", move |_| Some(Reply::ok(json!({"ScalableTargets": [target]}))));
    assert!(!stack().contains("::ScalableTarget") && stack().contains("ResourceId: service/shop/a"));

    aws.queue("a", [0, 0, 0])
        .on("DescribeServices", |_| Some(Reply::ok(json!({"services": [{"serviceName": "a", "status": "ACTIVE"}]}))));
    assert_mentions(
        aws.cli("doctor", &config([direct("a", json!({"fleet": fleet, "max": 9}))])).stdout,
        &["passes_bounds"],
    );
}

#[test]
fn both_formats_refer_to_a_configuration_in_parameter_store() {
    let aws = Aws::start();
    aws.state().parameters.insert("/shop/scalers/a".into(), scaler("a", json!({"duration": 12345})).to_string());
    for format in ["sam", "terraform"] {
        let template =
            aws.cli(&format!("stack --config ssm:/shop/scalers/ --format {format}"), &Value::Null).ok().stdout;
        assert_mentions(&template, &["ssm:/shop/scalers/", "ssm:GetParametersByPath", "parameter/shop/scalers/*"]);
        assert!(!template.contains("12345"));
    }
}

/// Each group has a policy that tracks the depth of a queue. Those queues exist that are named after a group.
fn tracking(pairs: &[(String, String)]) -> Aws {
    let aws = Aws::start();
    let policies = pairs.iter().map(|(group, queue)| {
        let watching = aws::policy("p", group, 9.0)
            .replace(&format!("Scaler</Name><Value>{group}"), &format!("QueueName</Name><Value>{queue}"));
        (group.clone(), watching.replace("<Enabled>", "<EstimatedInstanceWarmup>45</EstimatedInstanceWarmup><Enabled>"))
    });
    let policies: Vec<_> = policies.collect();
    aws.on("autoscaling:DescribePolicies", move |call| {
        let asked = policies
            .iter()
            .filter(|(group, _)| call.input.get("AutoScalingGroupName").is_none_or(|name| name == group));
        Some(
            call.xml(&format!(
                "<ScalingPolicies>{}</ScalingPolicies>",
                asked.map(|it| it.1.as_str()).collect::<String>()
            )),
        )
    });
    pairs.iter().for_each(|(group, _)| _ = aws.pair(group, [0, 0, 0], 2));
    let urls: Vec<_> =
        pairs.iter().map(|(group, _)| format!("https://sqs.us-east-1.amazonaws.com/123456789012/{group}")).collect();
    aws.on("ListQueues", move |_| Some(Reply::ok(json!({"QueueUrls": urls}))));
    aws.on("DescribeScheduledActions", |call| Some(call.xml("")));
    aws
}

#[test]
fn a_queue_too_slow_for_the_promise_gets_a_note_and_costs_no_other_its_draft() {
    let aws = tracking(&Vec::from_iter((0..QUEUES).map(|n| (format!("q{n}"), format!("q{n}")))));
    aws.traffic(12.0, 4.0).on("GetMetricStatistics", |call| {
        let is_slow = call.input["Dimensions"][0]["Value"] == "q7";
        (is_slow && call.input["MetricName"] == "ApproximateNumberOfMessagesNotVisible")
            .then(|| call.datapoints(Some(120.0)))
    });
    let output = aws.cli("init --latency 5m", &Value::Null).ok();
    assert_eq!(
        (output.stdout.matches("shadow: true").count(), output.stdout.matches("latency: 300s").count()),
        (25, 24)
    );
    assert_eq!(output.stderr.matches("note:").count(), 1);
    assert_mentions(output.stderr, &["q7: A job in \"q7\" takes 600 s"]);
}

#[test]
fn what_a_policy_has_is_carried_over_or_the_draft_says_why_not() {
    let aws = tracking(&[("a", "a"), ("b", "a"), ("c", "theirs")].map(|(group, queue)| (group.into(), queue.into())));
    let action = |name, when, min| {
        format!(
            "<member><ScheduledActionName>{name}</ScheduledActionName><Recurrence>{when} * * 1-5</Recurrence>\
             <MinSize>{min}</MinSize><TimeZone>Europe/Paris</TimeZone></member>"
        )
    };
    let actions = action("morning", "0 8", 20) + &action("evening", "30 18", 2);
    aws.on("DescribeScheduledActions", move |call| {
        Some(call.xml(&format!("<ScheduledUpdateGroupActions>{actions}</ScheduledUpdateGroupActions>")))
    });
    let draft = aws.cli("init", &Value::Null).ok().stdout;
    assert_eq!(draft.matches("- sqs:").count(), 1, "{draft}");
    assert_mentions(
        &draft,
        &["startup: 45s", "min: 2 ", "{cron: \"0 8 * * 1-5\", zone: \"Europe/Paris\", for: 630m, min: 20}"],
    );
    assert_mentions(&draft, &["The target of \"p\", 9,", "The queue \"a\" is drafted for", "\"theirs\" is left out"]);
}

#[test]
fn a_duration_is_measured_over_the_whole_day() {
    let aws = Aws::start();
    let record = |metric: &str, value: fn(u32) -> f64| {
        let points = (2..1400).map(|ago| (this_minute() - f64::from(ago) * 60.0, value(ago)));
        aws.state().recorded.insert(format!("{metric} a"), points.collect());
    };
    record("NumberOfMessagesDeleted", |ago| if ago > 667 { 10.0 } else { f64::from(ago < 32) });
    record("ApproximateNumberOfMessagesNotVisible", |ago| if ago > 667 { 2.0 } else { 0.0 });
    let draft = || aws.pair("a", [0; 3], 1).cli("init --queue a --asg a", &Value::Null).ok().stdout;
    assert_mentions(draft(), &["duration: 11.95s  # measured over 7350 messages"]);
    record("NumberOfMessagesReceived", |_| 10.0);
    assert_mentions(draft(), &["duration: 11.95s  # guess: this includes waits for a retry"]);
}

#[test]
fn a_cpu_target_is_named_and_a_maximum_that_a_schedule_has_set_is_a_guess() {
    let aws = Aws::start();
    aws.queue("a", [0; 3]).group("a", &[], "<MaxSize>0</MaxSize>").policies(
        "<member><PolicyName>p</PolicyName><TargetTrackingConfiguration><PredefinedMetricSpecification>\
         <PredefinedMetricType>ASGAverageCPUUtilization</PredefinedMetricType></PredefinedMetricSpecification>\
         <TargetValue>50</TargetValue></TargetTrackingConfiguration></member>",
    );
    let draft = || aws.cli("init --queue a --asg a", &Value::Null).ok().stdout;
    assert_mentions(draft(), &["It is a target for ASGAverageCPUUtilization", "max: 10  # guess"]);
    assert!(!draft().contains("a wait of"));

    let action =
        |when, max| format!("<member><Recurrence>0 {when} * * *</Recurrence><MaxSize>{max}</MaxSize></member>");
    let actions =
        format!("<ScheduledUpdateGroupActions>{}{}</ScheduledUpdateGroupActions>", action(8, 30), action(20, 0));
    aws.on("DescribeScheduledActions", move |call| Some(call.xml(&actions)));
    assert_mentions(draft(), &["max: 30  # guess: scheduled actions change it"]);
}
