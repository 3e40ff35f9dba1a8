//! `status`, on what the real function logged and published; and commands that take a deployment's configuration.

use crate::support::deployed::{account, described};
use crate::support::*;

/// Deploys the function `live`, and has it tick once, so many seconds ago.
fn ticked(aws: &Aws, settings: &Value, ago: f64) -> Result<Value, String> {
    let function = Lambda::ahead(aws, &settings.to_string(), -ago);
    let report = function.invoke();
    aws.deployed(&[described("live", &settings.to_string())]).has_kept("live", &function).state().calls.clear();
    report
}

fn actions(aws: &Aws) -> Vec<String> {
    std::mem::take(&mut aws.state().calls).into_iter().map(|call| call.action).collect()
}

fn line_of(output: &str, name: &str) -> String {
    let line = output.lines().find(|line| line.starts_with(&format!("{name} "))).unwrap();
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_hundred_scalers_take_a_few_calls_and_show_what_the_function_decided() {
    let (aws, names) = (account(), (0..100).map(|number| format!("q{number}")));
    let settings = config(names.clone().map(|name| direct(&name, json!({}))));
    names.clone().zip(0..).for_each(|(name, waiting)| _ = aws.pair(&name, [waiting, 2, 0], 2));
    let report = ticked(&aws, &settings, 0.0).unwrap();
    // A dry run would now say otherwise.
    names.for_each(|name| _ = aws.queue(&name, [9999, 0, 0]));

    let status = aws.cli("status --json", &settings).ok().json();
    assert_eq!(items(&status["scalers"]).len(), 100);
    for (shown, decided) in items(&status["scalers"]).iter().zip(items(&report["scalers"])) {
        for key in ["name", "waiting", "running", "wanted", "bound_by"] {
            assert!(shown[key] == decided[key] && !shown[key].is_null(), "{key}: {shown} {decided}");
        }
    }
    assert_eq!(
        actions(&aws),
        [&["lambda:ListFunctions"; 2][..], &["logs:FilterLogEvents"; 2], &["cloudwatch:GetMetricData"]].concat()
    );
    assert_eq!(aws.cli("status", &settings).ok().stdout.lines().take_while(|line| !line.is_empty()).count(), 101);

    aws.on("FilterLogEvents", |call| Some(call.refuse("AccessDeniedException"))).state().calls.clear();
    let status = aws.cli("status --json", &settings).ok().json();
    for shown in items(&status["scalers"]) {
        assert_eq!(
            shown["workers"].as_f64(),
            Some(aws.state().recorded[&format!("Workers {}", text(&shown["name"]))][0].1)
        );
    }
    assert_eq!(actions(&aws)[3..], ["cloudwatch:GetMetricData"; 3]);
}

#[test]
fn it_says_when_the_function_has_stopped_ticking() {
    let settings = config([direct("a", json!({"max": 7}))]);
    for (ago, words) in [(1200.0, ["its last tick was 20m", "capped"]), (7200.0, ["or never ran", "us-east-1"])] {
        let aws = account();
        ticked(aws.pair("a", [500, 2, 0], 2), &settings, ago).unwrap();
        for command in ["status", "status --scaler a"] {
            let output = aws.cli(command, &settings);
            assert_eq!(output.code, 1);
            assert_mentions(&output.stdout, &["STOPPED", "has stopped ticking", "reserved concurrency"]);
            assert_mentions(&output.stdout, &words);
        }
    }
}

#[test]
fn a_scaler_that_fails_or_was_never_deployed_is_told_from_a_function_that_stopped() {
    let (aws, [a, b, c]) = (account(), ["a", "b", "c"].map(|name| scaler(name, json!({}))));
    let secret = json!({"name": "d", "sources": {"redis": {"url": "ssm:/url", "layout": "sidekiq", "queue": "d"}}});
    ticked(aws.pair("a", [6, 0, 0], 2), &config([a.clone(), b.clone(), secret.clone()]), 0.0).unwrap_err();
    let settings = config([a, b, c, secret]);
    let output = aws.cli("status", &settings);
    assert_eq!(output.code, 1);
    assert_mentions(line_of(&output.stdout, "a"), &["a 6 0 - 2 - ", "ok published 3"]);
    assert_mentions(line_of(&output.stdout, "b"), &["FAILED"]);
    assert_mentions(line_of(&output.stdout, "c"), &["STOPPED"]);
    assert_mentions(&output.stdout, &["Ticks have stopped for 1 of these"]);
    assert_mentions(aws.cli("status --scaler d", &settings).stdout, &["ParameterNotFound", "Mend the call"]);
    assert!(!actions(&aws).iter().any(|action| action.starts_with("ssm:") || action.starts_with("sqs:")));
}

#[test]
fn one_scaler_has_its_changes_its_late_queue_its_hold_and_what_to_do() {
    let (aws, settings) = (account(), config([direct("a", json!({"max": 9}))]));
    let function = Lambda::ahead(&aws, &settings.to_string(), -600.0);
    aws.history("ApproximateAgeOfOldestMessage", 400.0);
    for (ago, workers) in [(600.0, 2), (540.0, 9), (480.0, 9)] {
        function.set_clock(-ago);
        aws.pair("a", [500, workers as u64, 0], workers);
        function.invoke().unwrap();
    }
    aws.cli("hold --size 4 --for 1h --note failover", &settings).ok();
    function.set_clock(0.0);
    function.invoke().unwrap();
    aws.deployed(&[described("live", &settings.to_string())]).has_kept("live", &function);

    let status = aws.cli("status --scaler a --json", &settings).ok().json();
    let changes = items(&status["scalers"][0]["changes"]).iter().map(|it| json!([it["workers"], it["wanted"]]));
    assert_eq!(changes.collect::<Value>(), json!([[2, 9], [9, 9], [9, 4]]));
    let shown = aws.cli("status --scaler a", &settings).ok().stdout;
    println!("{shown}");
    assert_mentions(line_of(&shown, "a"), &["/5m 9 4", "TROUBLE hold", "late (a)", "held at 4 workers", "failover"]);
    assert_mentions(shown, &["Changes in the last hour", "capped", "hold --release"]);
}

#[test]
fn it_says_when_an_edit_is_being_ignored() {
    let (aws, settings) = (account(), config([direct("a", json!({}))]));
    aws.pair("a", [5, 1, 0], 1).state().parameters.insert("/live".into(), settings.to_string());
    let function = Lambda::ahead(&aws, "ssm:/live", -900.0);
    function.invoke().unwrap();
    aws.state().parameters.insert("/live".into(), "scalers: [".into());
    function.set_clock(0.0);
    function.invoke().unwrap_err();
    aws.deployed(&[described("live", "ssm:/live")]).has_kept("live", &function);
    assert_mentions(aws.cli("status", &settings).stdout, &["could not read its configuration", "not valid YAML"]);
}

#[test]
fn a_fallback_and_a_budget_show_from_the_log_and_from_the_metrics_alone() {
    let fallback = json!({"fleet": {"asg": {"name": "b"}}, "price": 1});
    let keys = json!({"max": 20, "price": 0.3, "fallback": fallback, "budget": {"per_day": 400}});
    let (aws, settings) = (account(), config([direct("a", keys)]));
    aws.pair("a", [50, 5, 0], 2).group("b", &["InService"; 3], "");
    aws.state().recorded.insert("ApproximateNumberOfMessagesVisible a".into(), vec![(now() - 120.0, 48.0)]);
    ticked(&aws, &settings, 0.0).unwrap();
    assert_mentions(line_of(&aws.cli("status", &settings).ok().stdout, "a"), &["a 50 5", " 2+3 ", "spent", "of 400"]);

    aws.on("ListFunctions", |_| Some(Reply::status(403, json!({"Message": "not authorized"}))));
    let shown = aws.cli("status", &settings).ok().stdout;
    println!("{shown}");
    assert_mentions(line_of(&shown, "a"), &["a 48 -", " 2+3 ", "?", "of 400"]);
    assert_mentions(shown, &["Allow lambda:ListFunctions", "--stack", "Only the log has the reasons"]);

    aws.on("GetMetricData", |call| Some(call.refuse("AccessDenied")));
    let output = aws.cli("status", &settings);
    assert!(output.code == 1 && !output.stdout.contains("stopped"));
    assert_mentions(output.stdout, &["UNKNOWN", "Allow cloudwatch:GetMetricData"]);
}

#[test]
fn another_deployment_with_the_same_names_is_not_mistaken_for_this_one() {
    let aws = account();
    let [live, staging] = ["live", "staging"].map(|fleet| config([direct(fleet, json!({"name": "jobs"}))]));
    aws.pair("live", [11, 0, 0], 1).pair("staging", [22, 0, 0], 1);
    for (name, settings) in [("live", &live), ("staging", &staging)] {
        let function = Lambda::start(&aws, settings);
        function.invoke().unwrap();
        aws.has_kept(name, &function);
    }
    aws.deployed(&[described("live", "ssm:/live"), described("staging", "ssm:/staging")]);
    for (settings, waiting) in [(live, 11), (staging, 22)] {
        assert_eq!(aws.cli("status --json", &settings).ok().json()["scalers"][0]["waiting"], waiting);
    }
}

#[test]
fn commands_take_the_configuration_of_a_stack_from_either_template() {
    let aws = account();
    let parameters = json!({
        "QueueName": "jobs", "AutoScalingGroupName": "jobs", "Control": "direct", "LatencySeconds": "300",
        "SecondsPerMessage": "25",
    });
    let written = |count: usize| {
        let others = (1..count).map(|number| direct(&format!("q{number}"), json!({})));
        let settings = config(others.chain([direct("jobs", json!({}))]));
        cloudformation::resources(&aws.cli("stack", &settings).ok().stdout, json!({}))
    };
    let shipped = cloudformation::resources(&std::fs::read_to_string("template.yaml").unwrap(), parameters);
    for (stack, is_in_parameters) in [(shipped, false), (written(1), false), (written(20), true)] {
        let config = text(&stack["Function"]["Environment"]["Variables"]["CONFIG"]);
        assert_eq!(config.starts_with("ssm:"), is_in_parameters);
        let kept = stack.as_object().unwrap().values().filter(|resource| resource["Tier"].is_string());
        aws.state().parameters = kept.map(|it| (text(&it["Name"]), text(&it["Value"]))).collect();
        let function = Lambda::with(aws.pair("jobs", [40, 2, 0], 2), &[("CONFIG", &config)]);
        assert_eq!(function.invoke().is_ok(), !is_in_parameters, "the other queues do not exist");
        aws.deployed(&[described("live", &config)]).has_kept("live", &function);

        let run = |command: &str| aws.cli(&format!("{command} --scaler jobs"), &Value::Null);
        for command in ["status --stack live", "status --function live", "run --dry-run --stack live"] {
            assert_mentions(line_of(&run(command).ok().stdout, "jobs"), &["jobs 40 2"]);
        }
        assert_mentions(run("doctor --cost --stack live").stdout, &["jobs", "PER 30 DAYS"]);
        assert_mentions(run("report --stack live").ok().stdout, &["jobs"]);
        run("hold --stack live --size 3 --for 1h").ok();
        assert_eq!(run("run --dry-run --json --stack live").json()["scalers"][0]["wanted"], 3);
    }
    assert!(aws.inputs("ListFunctions").is_empty());
}

#[test]
fn a_deployment_that_cannot_be_used_is_named() {
    let aws = account();
    aws.deployed(&[described("packed", "file:Cargo.toml"), described("other", "")]);
    for (flags, cause) in [
        ("--stack gone", "Stack does not exist"),
        ("--function gone", "Function not found"),
        ("--stack packed", "in its own package"),
        ("--stack other", "in the function other: no configuration"),
        ("--stack other --config a.yaml", "cannot be used with"),
    ] {
        let output = aws.cli(&format!("status {flags}"), &Value::Null);
        assert!(output.code == 2 && !output.stderr.contains("hunter2"));
        assert_mentions(output.stderr, &[cause]);
    }
}

#[test]
fn an_age_from_before_the_messages_came_is_not_shown() {
    let (aws, settings) = (account(), config([direct("a", json!({}))]));
    let function = Lambda::ahead(&aws, &settings.to_string(), -120.0);
    for (ago, counts, shown) in
        [(120.0, [0, 0, 0], "a 0 0 0s/5m"), (60.0, [500, 1, 0], "a 500 1 - "), (0.0, [0, 1, 0], "a 0 1 - ")]
    {
        function.set_clock(-ago);
        aws.pair("a", counts, 1);
        function.invoke().unwrap();
        aws.deployed(&[described("live", &settings.to_string())]).has_kept("live", &function);
        assert_mentions(line_of(&aws.cli("status", &settings).stdout, "a"), &[shown]);
    }
}
