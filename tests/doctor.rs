//! Each of `doctor`'s findings, provoked. Redis's is beside the other Redis tests.

mod guard;

use crate::support::aws::policy;
use crate::support::*;

fn healthy() -> Aws {
    let aws = Aws::start();
    aws.pair("a", [5, 0, 0], 2).history("BacklogPerInstance", 1.0).policies(&policy("p", "a", 23.0));
    with_alarms(&aws, json!({"MetricAlarms": [alarm(json!({}))]}));
    aws
}

/// One that pages on the health of `a`, with the fields in `more`.
fn alarm(more: Value) -> Value {
    let mut alarm = json!({
        "AlarmName": "health", "Namespace": "BacklogScaler", "MetricName": "Unhealthy",
        "Dimensions": [{"Name": "Scaler", "Value": "a"}], "AlarmActions": ["topic"], "ActionsEnabled": true,
    });
    alarm.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    alarm
}

fn with_alarms(aws: &Aws, alarms: Value) -> &Aws {
    aws.on("DescribeAlarms", move |call| Some(call.cbor(&alarms)))
}

fn tracked(more: Value) -> Value {
    let mut scaler = scaler("a", json!({"latency": "15m", "duration": 25, "startup": 90}));
    scaler.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    scaler
}

/// The one finding expected, as its severity, its code and words from its text; or none.
#[track_caller]
fn assert_finds(aws: &Aws, flags: &str, scaler: Value, expected: &[&str]) {
    let output = aws.cli(&format!("doctor --json {flags}"), &config([scaler]));
    let findings = output.json()["findings"].clone();
    let lines: Vec<_> =
        items(&findings).iter().map(|f| ["severity", "code", "text"].map(|key| text(&f[key])).join(" ")).collect();
    assert_eq!(lines.len(), usize::from(!expected.is_empty()), "{lines:?}");
    assert_mentions(lines.concat(), expected);
    assert!(items(&findings).iter().all(|finding| finding["fix"] != ""));
    assert_eq!(output.code, i32::from(lines.concat().starts_with("error")));
    assert!(
        aws.actions_called()
            .iter()
            .all(|action| [":Get", ":Describe", ":List"].iter().any(|verb| action.contains(verb)))
    );
}

#[test]
fn a_healthy_deployment_has_no_findings() {
    assert_finds(&healthy(), "", tracked(json!({})), &[]);
    assert_finds(healthy().policies(""), "", direct("a", json!({})), &[]);
    assert_finds(&healthy(), "", direct("a", json!({"shadow": true})), &[]);
}

#[test]
fn half_a_cut_over_leaves_nobody_scaling() {
    let shadow = || direct("a", json!({"shadow": true}));
    let suspended =
        "<SuspendedProcesses><member><ProcessName>AlarmNotification</ProcessName></member></SuspendedProcesses>";
    assert_finds(
        healthy().group("a", &["InService"; 2], suspended),
        "",
        shadow(),
        &["error nobody_scales", "suspended"],
    );
    let disabled = policy("p", "a", 23.0).replace("<Enabled>true", "<Enabled>false");
    assert_finds(healthy().policies(&disabled), "", shadow(), &["error nobody_scales", "disabled"]);
    assert_finds(healthy().policies(""), "", shadow(), &["warning nobody_scales", "no policy"]);

    let beside_a_live_one = config([shadow(), direct("a", json!({"name": "live"}))]);
    assert!(
        !healthy().policies(&disabled).cli("doctor --scaler a", &beside_a_live_one).stdout.contains("nobody_scales")
    );
}

#[test]
fn trouble_that_would_reach_nobody() {
    let (aws, silent) = (healthy(), alarm(json!({"AlarmActions": []})));
    aws.policies("");
    let over = |rule| json!([{"AlarmRule": rule, "AlarmActions": ["topic"], "ActionsEnabled": true}]);
    let query = json!([{"Id": "all", "Expression": "SELECT MAX(Unhealthy) FROM BacklogScaler"}]);
    for (alarms, composites, expected) in [
        (json!([]), json!([]), &["warning no_alarm", "No alarm"][..]),
        (json!([alarm(json!({"Dimensions": [{"Name": "Scaler", "Value": "b"}]}))]), json!([]), &["No alarm"]),
        (json!([silent]), over("ALARM(health-of-b)"), &["warning no_alarm", "has no action"]),
        (json!([alarm(json!({"ActionsEnabled": false}))]), json!([]), &["warning no_alarm", "disabled"]),
        (json!([silent, alarm(json!({}))]), json!([]), &[]),
        (json!([silent]), over("ALARM(x) OR ALARM(\"health\")"), &[]),
        (json!([alarm(json!({"MetricName": "", "Metrics": query}))]), json!([]), &[]),
    ] {
        with_alarms(&aws, json!({"MetricAlarms": alarms, "CompositeAlarms": composites}));
        assert_finds(&aws, "", direct("a", json!({})), expected);
    }
    aws.on("DescribeAlarms", |call| Some(call.refuse("AccessDenied")));
    assert_finds(&aws, "", direct("a", json!({})), &["warning alarms_unread", "cloudwatch:DescribeAlarms"]);
    assert_finds(&aws, "", direct("a", json!({"health": false})), &[]);
}

#[test]
fn the_file_alone() {
    let celery = |url| json!({"redis": {"url": url, "layout": "celery", "queue": "q"}});
    let aws = Aws::start();
    for (scaler, expected) in [
        (tracked(json!({"startup": null})), &["warning no_startup"][..]),
        (tracked(json!({"sources": {"sqs": {"queue": "a.fifo"}}})), &["warning fifo_without_max"]),
        (tracked(json!({"sources": {"sqs": {"queue": "a.fifo"}}, "max": 4})), &[]),
        (direct("a", json!({"startup": null})), &["warning no_startup", "120 s is assumed"]),
        (tracked(json!({"target": 36})), &["error promise_cannot_be_met", "allows 23 at most"]),
        (tracked(json!({"longest": "20m", "scale_in": "when-idle"})), &["error promise_cannot_be_met", "1200 s"]),
        (direct("a", json!({"startup": "4m"})), &["error promise_cannot_be_met", "325 s"]),
        (tracked(json!({"latency": 3600, "duration": 600})), &["warning scale_in_assumed"]),
        (tracked(json!({"sources": celery("env:URL"), "scale_in": "when-idle"})), &["warning running_unseen"]),
        (tracked(json!({"sources": celery("redis://:pw@host")})), &["warning password_in_config"]),
    ] {
        assert_finds(&aws, "--offline", scaler, expected);
    }
    assert!(aws.actions_called().is_empty());
}

#[test]
fn what_cannot_be_read() {
    let redis = json!({"redis": {"url": "ssm:/gone", "layout": "list", "queue": "q"}});
    for (more, resource) in [
        (json!({"sources": {"sqs": {"queue": "gone"}}}), "queue \"gone\""),
        (json!({"fleet": {"asg": {"name": "gone"}}}), "group \"gone\""),
        (json!({"sources": redis}), "parameter \"/gone\""),
    ] {
        assert_finds(&healthy(), "", tracked(more), &["error unreadable", resource]);
    }
}

#[test]
fn a_policy_that_differs_is_shown_with_both_sides() {
    for (from, to, expected) in [
        (
            ">BacklogScaler<",
            ">Backlogscaler<",
            "namespace of the policy \"p\" is \"Backlogscaler\", but the scaler's is \"BacklogScaler\"",
        ),
        (">BacklogPerInstance<", ">Backlog<", "metric name of the policy \"p\" is \"Backlog\""),
        (">Scaler<", ">scaler<", "is {\"scaler\": \"a\"}, but the scaler's is {\"Scaler\": \"a\"}"),
        ("<Statistic>", "<Unit>None</Unit><Statistic>", "is \"None\", but the scaler's is \"Count\""),
        ("<Statistic>", "<Period>10</Period><Statistic>", "period of the policy \"p\" is 10, but the scaler's is 60"),
        (">Average<", ">Sum<", "statistic"),
        (">23<", ">36<", "is 36, but the scaler's is 23"),
        (">true<", ">false<", "policy_disabled"),
    ] {
        assert_finds(
            healthy().policies(&policy("p", "a", 23.0).replace(from, to)),
            "",
            tracked(json!({})),
            &["error policy_", expected],
        );
    }
    assert_finds(healthy().policies(""), "", tracked(json!({})), &["error no_policy"]);
    assert_finds(&healthy(), "", direct("a", json!({})), &["error rival_policy", "\"p\""]);
}

#[test]
fn a_group_that_cannot_follow() {
    let suspended = "<SuspendedProcesses><member><ProcessName>Launch</ProcessName></member></SuspendedProcesses>";
    assert_finds(healthy().group("a", &[], suspended), "", tracked(json!({})), &["error suspended", "Launch"]);
    assert_finds(healthy().group("a", &[], "<MinSize>100</MinSize>"), "", tracked(json!({})), &["error no_room"]);
    assert_finds(&healthy(), "", tracked(json!({"max": 10})), &["warning soft_max", "100"]);
}

#[test]
fn long_jobs_at_risk() {
    let (aws, long) = (healthy(), || tracked(json!({"longest": "4m", "scale_in": "gradual"})));
    assert_finds(
        &aws,
        "",
        tracked(json!({"longest": "6m", "scale_in": "when-idle"})),
        &["warning short_visibility", "300 s", "360 s"],
    );
    assert_finds(&aws, "", long(), &["warning unprotected_jobs"]);
    let hook = "<LifecycleHooks><member><LifecycleTransition>autoscaling:EC2_INSTANCE_TERMINATING</LifecycleTransition></member></LifecycleHooks>";
    assert_finds(
        aws.on("DescribeLifecycleHooks", move |call| Some(call.xml(hook))),
        "",
        long(),
        &["warning unprotected_jobs"],
    );
    assert_finds(&aws, "", tracked(json!({"longest": "4m", "scale_in": "gradual", "grace": "4m"})), &[]);
}

#[test]
fn long_jobs_at_risk_on_ecs() {
    let aws = healthy();
    let answer = |action, reply: Value| _ = aws.on(action, move |_| Some(Reply::ok(&reply)));
    answer("ListTasks", json!({"taskArns": ["t"]}));
    answer("DescribeServices", json!({"services": [{"serviceName": "a", "status": "ACTIVE"}]}));
    for (fleet, action, protected) in [
        (
            json!({"ecs_service": {"cluster": "c", "name": "a"}}),
            "GetTaskProtection",
            json!({"protectedTasks": [{"taskArn": "t", "protectionEnabled": true}]}),
        ),
        (
            json!({"ecs_tasks": {"cluster": "c", "task_definition": "a"}}),
            "DescribeTaskDefinition",
            json!({"taskDefinition": {"containerDefinitions": [{"stopTimeout": 300}]}}),
        ),
    ] {
        let long = direct("a", json!({"fleet": fleet, "max": 5, "latency": "15m", "longest": "4m"}));
        assert_finds(&aws, "", long.clone(), &["warning unprotected_jobs"]);
        answer(action, protected);
        assert_finds(&aws, "", long, &[]);
    }
}

#[test]
fn a_metric_that_has_gone_quiet_and_a_gauge_on_its_fallback() {
    let aws = healthy();
    let gauge = json!({
        "name": "web", "new_relic": {"account": 1, "app": "a", "key": "env:UNSET_KEY", "url": format!("http://127.0.0.1:{}", aws.port)},
        "fallback": {"metric": {"namespace": "Web", "name": "Requests"}, "full_at": 10},
    });
    let findings =
        aws.history("Requests", 5.0).cli("doctor --json", &json!({"gauges": gauge})).json()["findings"].clone();
    assert_eq!(
        items(&findings).iter().map(|finding| &finding["code"]).collect::<Vec<_>>(),
        ["metric_quiet", "on_fallback"]
    );
}

#[test]
fn the_cost_is_stated_by_line() {
    let cost = |interval: u32| {
        let settings = json!({"interval": interval, "scalers": tracked(json!({}))});
        let lines = Aws::start().cli("doctor --offline --json", &settings).ok().json()["cost"]["lines"].clone();
        items(&lines)
            .iter()
            .map(|line| format!("{} {:.2}; ", text(&line["item"]), line["usd"].as_f64().unwrap()))
            .collect::<String>()
    };
    assert_mentions(
        cost(60),
        &["CloudWatch requests 0.52;", "Custom metrics 0.30;", "Alarms 0.40;", "SQS requests 0.02;"],
    );
    assert_mentions(
        cost(10),
        &["CloudWatch requests 2.68;", "High-resolution alarms 0.60;", "GB-seconds (estimate) 4.52;"],
    );
}

#[test]
fn a_quiet_direct_scaler_costs_little() {
    let cost = &Aws::start().cli("doctor --offline --json", &config([direct("a", json!({}))])).ok().json()["cost"];
    assert!((2.4..=2.8).contains(&cost["usd"].as_f64().unwrap()) && cost["busiest_usd"].as_f64() > Some(4.0), "{cost}");
}

#[test]
fn the_file_is_compared_with_what_is_deployed() {
    let aws = healthy();
    let deploy = |settings: Value| aws.policies("").deployed(&[deployed::described("live", &settings.to_string())]);
    let file = || direct("a", json!({"latency": "45m"}));
    deploy(config([direct("a", json!({"latency": "1h", "shadow": true, "startup": "1m 30s"}))]));
    let output = aws.cli("doctor", &config([file()]));
    assert_eq!((output.code, output.stdout.matches("deployed_differs").count()), (1, 2), "{output:?}");
    assert_mentions(output.stdout, &["live", "`latency` is \"1h\" there, and \"45m\" in the file", "`shadow` is"]);

    let with_password = json!({"redis": {"url": "redis://:hunter2@127.0.0.1:1", "layout": "list", "queue": "q"}});
    for (settings, expected) in [
        (config([direct("a", json!({"latency": 2700, "min": 0, "guard": true}))]), &[][..]),
        (config([direct("staging", json!({"name": "a"}))]), &[]),
        (config([file(), direct("b", json!({}))]), &["error deployed_differs", "also runs b"]),
        (json!({"interval": 10, "scalers": file()}), &["error deployed_differs", "`interval`"]),
        (config([direct("a", json!({"latency": "45m", "sources": with_password}))]), &["`sources` is not the same."]),
    ] {
        assert_finds(deploy(settings), "", file(), expected);
    }
    aws.state().parameters.insert("/live".into(), config([direct("a", json!({}))]).to_string());
    aws.deployed(&[deployed::described("live", "ssm:/live")]);
    assert_finds(&aws, "", file(), &["error deployed_differs", "`latency`"]);

    // Messages show only a URL's host and port.
    let on_database = |number: u8| {
        let source = json!({"redis": {"url": format!("redis://127.0.0.1:1/{number}"), "layout": "list", "queue": "q"}});
        config([direct("a", json!({"sources": source}))])
    };
    assert_mentions(deploy(on_database(0)).cli("doctor", &on_database(1)).stdout, &["`sources` is not the same."]);
}

#[test]
fn in_shadow_it_asks_what_else_sizes_the_fleet_and_the_cost_is_one_line() {
    let shown = healthy().policies("").cli("doctor", &config([direct("a", json!({"shadow": true}))])).ok().stdout;
    assert_mentions(&shown, &["Fix: Does anything else size this fleet", "USD in 30 days"]);
    assert!(!shown.contains("QUANTITY"));
}
