//! `hold`, and the function under one.

use crate::support::*;

fn holding(scaler: Value) -> Value {
    json!({"holds": "/holds", "scalers": [scaler]})
}

#[test]
fn a_hold_is_obeyed_at_the_next_tick_through_a_cold_start_and_until_its_end() {
    let (aws, settings) = (Aws::start(), holding(direct("a", json!({"min": 3}))));
    let wanted = |function: &Lambda| function.outcome()["wanted"].clone();
    let start = |seconds_ahead| Lambda::ahead(&aws, &settings.to_string(), seconds_ahead);
    aws.pair("a", [200, 5, 0], 5);
    let function = start(0.0);
    assert!(wanted(&function).as_u64() > Some(20));

    assert_mentions(
        aws.cli("hold --scaler a --size 2 --for 2h --note shedding", &settings).ok().stdout,
        &["busy workers"],
    );
    assert_eq!((wanted(&function), aws.sizes_set().pop()), (json!(2), Some("2".into())));
    assert_mentions(function.log().pop().unwrap(), &["WARN", "held at 2 workers", "shedding"]);
    for command in ["run --dry-run", "doctor", "hold"] {
        assert_mentions(aws.cli(command, &settings).stdout, &["held at 2 workers"]);
    }
    assert_eq!(aws.values("Held", "a"), [1.0]);

    let function = start(7000.0);
    assert_eq!(wanted(&function), 2);
    for action in ["GetParameter", "GetParametersByPath"] {
        aws.on(action, |call| Some(call.refuse("AccessDeniedException")));
    }
    assert_mentions(function.invoke().unwrap_err(), &["\"holds\" failed"]);
    assert_eq!(aws.sizes_set().pop().unwrap(), "2", "the last known hold stands");

    function.set_clock(7300.0);
    function.invoke().unwrap_err();
    assert!(aws.sizes_set().pop().unwrap().parse::<u32>().unwrap() > 20);
}

#[test]
fn a_freeze_keeps_a_size_set_by_hand_until_it_is_released() {
    let (aws, settings) = (Aws::start(), holding(direct("a", json!({"max": 9}))));
    aws.pair("a", [500, 0, 0], 1).cli("hold --freeze --for 30m", &settings).ok();
    for size in [1, 20] {
        aws.group("a", &vec!["InService"; size], "").run(&settings);
    }
    assert!(aws.sizes_set().is_empty());
    aws.cli("hold --release", &settings).ok();
    aws.run(&settings);
    assert_eq!(aws.sizes_set(), ["9"]);
}

#[test]
fn a_hold_warns_if_no_function_runs_that_scaler() {
    let (aws, settings) = (Aws::start(), holding(direct("a", json!({}))));
    let warns = || aws.cli("hold --freeze --for 30m", &settings).ok().stderr.contains("no function may be there");
    assert!(warns());
    aws.pair("a", [0, 0, 0], 1).history("BacklogPerInstance", 0.0);
    assert!(!warns());
}

#[test]
fn under_a_policy_the_value_that_gets_there_is_published() {
    let (aws, settings) = (Aws::start(), holding(scaler("a", json!({"target": 10}))));
    aws.pair("a", [900, 3, 0], 4);
    for size in [0, 2, 4, 30] {
        aws.cli(&format!("hold --size {size} --for 1h"), &settings).ok();
        aws.run(&settings);
        assert_eq!((aws.backlog("a").pop().unwrap() * 4.0 / 10.0).ceil(), f64::from(size));
    }
    aws.state().calls.retain(|call| call.action != "ssm:PutParameter");
    aws.assert_least_privilege(&settings);
}

#[test]
fn a_hold_may_be_typed_and_a_mistake_in_one_loses_no_other() {
    let aws = Aws::start();
    let settings = json!({"holds": "/holds", "scalers": [direct("a", json!({})), direct("b", json!({}))]});
    let typed = "a: {min: 7, until: 2099-01-01 09:00 UTC}\nb: {size: many, until: 2099-01-01T09:00:00Z}";
    aws.pair("a", [0, 0, 0], 1).pair("b", [0, 0, 0], 4).history("WorkersInDemand", 0.0);
    aws.state().parameters.insert("/holds".into(), typed.into());
    assert_mentions(aws.failing(&settings), &["b: ", "line 2", "size"]);
    assert_eq!(aws.sizes_set(), ["7"]);

    aws.cli("hold --scaler a --release", &settings).ok();
    assert_eq!(aws.state().parameters["/holds"], "\"b\": {\"size\": \"many\", \"until\": \"2099-01-01T09:00:00Z\"}\n");
    for (arguments, cause) in
        [("--size 1 --for 1h", "--scaler"), ("--scaler a --size 1 --for 2", "unit"), ("--scaler a --size 1", "--for")]
    {
        assert_mentions(aws.cli(&format!("hold {arguments}"), &settings).stderr, &[cause]);
    }
}

/// As [`direct`], on the queue and the group `fleet`.
fn jobs_on(fleet: &str) -> Value {
    direct(fleet, json!({"name": "jobs"}))
}

#[test]
fn with_holds_left_out_a_hold_reaches_only_its_own_deployment_and_outlives_edits() {
    let (aws, live, staging) = (Aws::start(), config([jobs_on("live")]), config([jobs_on("staging")]));
    aws.queue("live", [200, 5, 0]).short_group("live", 5).pair("staging", [200, 5, 0], 5).pair("new", [0, 0, 0], 0);
    let function = Lambda::start(&aws, &live);
    assert!(function.outcome()["wanted"].as_u64() > Some(20));
    aws.assert_least_privilege(&live);

    aws.cli("hold --size 7 --for 1h", &live).ok();
    assert!(aws.state().parameters.contains_key("/backlog-scaler-holds/BacklogScaler/live/jobs"));
    assert_eq!(function.outcome()["wanted"], 7);
    assert_eq!(aws.run(&config([direct("new", json!({})), jobs_on("live")]))["scalers"][1]["wanted"], 7);
    assert!(!says(&aws.run(&staging)["scalers"][0], "hold"));
    assert_mentions(aws.cli("hold", &live).ok().stdout, &["jobs is held at 7"]);
    assert_mentions(aws.cli("hold", &staging).ok().stdout, &["Nothing is held"]);

    for _ in 0..2 {
        aws.cli("hold --release", &live).ok();
    }
    assert!(aws.state().parameters.is_empty() && !says(&function.outcome(), "hold"));
}

#[test]
fn any_name_has_a_parameter_of_its_own_and_a_line_for_another_is_a_mistake() {
    let aws = Aws::start();
    for (name, size) in [("a/b", 3), ("a*b", 4), (&"x".repeat(255), 5)] {
        let settings = json!({"namespace": "Shop: #1", "scalers": direct("a", json!({"name": name}))});
        aws.pair("a", [0, 0, 0], 1).cli(&format!("hold --size {size} --for 1h"), &settings).ok();
        assert_eq!(aws.run(&settings)["scalers"][0]["wanted"], size);
    }
    let names: Vec<_> = aws.state().parameters.keys().cloned().collect();
    assert!(names.len() == 3 && names.concat().chars().all(|c| c.is_ascii_alphanumeric() || "_.-/".contains(c)));

    let typed = "A: {freeze: true, until: 2099-01-01T00:00:00Z}";
    aws.state().parameters.insert("/backlog-scaler-holds/BacklogScaler/a/a".into(), typed.into());
    assert_mentions(aws.failing(&config([direct("a", json!({}))])), &["expected one line"]);
}

#[test]
fn holds_that_nobody_asked_for_and_that_cannot_be_read_stop_only_a_scaler_that_was_held() {
    for refusal in ["AccessDeniedException", "UnknownOperationException"] {
        let (aws, settings) = (Aws::start(), config([direct("a", json!({}))]));
        aws.pair("a", [0, 0, 0], 4).history("WorkersInDemand", 0.0).traffic(0.0, 0.0);
        aws.on("GetParametersByPath", move |call| Some(call.refuse(refusal)));
        let function = Lambda::start(&aws, &settings);
        assert!(says(&function.outcome(), "holds_unread"));
        assert_mentions(function.log().pop().unwrap(), &["WARN", refusal, "ssm:GetParametersByPath", "holds: false"]);
        assert_eq!((aws.sizes_set(), aws.values("Unhealthy", "a")), (vec!["0".to_owned()], vec![0.0]));

        assert_mentions(aws.history("Held", 1.0).failing(&settings), &[refusal]);
        assert_eq!((aws.sizes_set().len(), aws.values("Unhealthy", "a")), (1, vec![0.0, 1.0]));
    }
}

#[test]
fn no_hold_is_looked_for_where_they_are_off_or_a_scaler_only_publishes() {
    for (settings, way_out) in [
        (json!({"holds": false, "scalers": direct("a", json!({}))}), "`holds: false`"),
        (json!({"holds": "Off", "scalers": direct("a", json!({}))}), "`holds: false`"),
        (config([scaler("a", json!({"target": 10, "duration": 5}))]), "suspend its policy"),
    ] {
        let aws = Aws::start();
        let stack = cloudformation::resources(&aws.cli("stack", &settings).ok().stdout, json!({}));
        aws.queue("a", [200, 0, 0]).short_group("a", 1).run(&stack["Function"]["Environment"]["Variables"]["CONFIG"]);
        assert_mentions(aws.cli("hold --freeze --for 1h", &settings).stderr, &[way_out]);
        assert!(!aws.actions_called().iter().any(|action| action.starts_with("ssm:")));
        aws.assert_least_privilege(&settings);
    }
}

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];
const FROZEN: &str = "{freeze: true, until: 2099-01-01T00:00:00Z}";

/// Five scalers with five workers each, and work for many more.
fn five_busy(holds: Value) -> (Aws, Value) {
    let aws = Aws::start();
    NAMES.iter().for_each(|name| _ = aws.pair(name, [2000, 5, 0], 5));
    (aws, json!({"holds": holds, "scalers": NAMES.map(|name| direct(name, json!({"max": 50})))}))
}

fn at_once(aws: &Aws, arguments: &str, settings: &Value) {
    std::thread::scope(|scope| {
        for name in NAMES {
            scope.spawn(move || aws.cli(&format!("hold --scaler {name} {arguments}"), settings).ok());
        }
    });
}

fn wanted(aws: &Aws, settings: &Value) -> Vec<Value> {
    items(&aws.cli("run --json", settings).json()["scalers"]).iter().take(5).map(|it| it["wanted"].clone()).collect()
}

#[test]
fn five_holds_at_once_all_stand_and_five_releases_all_count() {
    for holds in [Value::Null, json!("/holds")] {
        let (aws, settings) = five_busy(holds);
        aws.state().parameters.insert("/holds".into(), format!("a: {FROZEN}"));
        at_once(&aws, "--size 7 --for 1h", &settings);
        assert_eq!(wanted(&aws, &settings), [7; 5]);
        assert!(aws.inputs("ssm:PutParameter").iter().all(|input| input["Name"] != "/holds"));
        at_once(&aws, "--release", &settings);
        assert_eq!(wanted(&aws, &settings), [50; 5]);
    }
}

#[test]
fn a_stored_line_is_obeyed_and_a_release_that_is_written_over_is_made_again() {
    let (aws, settings) = five_busy(json!("/holds"));
    let stored = "\"a\": {size: 3, until: \"2099-01-01T00:00:00Z\"}\n\
        \"b\": {freeze: true, until: \"2099-01-01T00:00:00Z\", note: \"\\u007b\\u007bx}}\"}\n";
    aws.state().parameters.insert("/holds".into(), stored.into());
    assert_eq!(wanted(&aws, &settings), [3, 5, 50, 50, 50]);

    let mut writes = 0..;
    aws.on("PutParameter", move |_| (writes.next() == Some(0)).then(|| Reply::ok("{}")));
    aws.cli("hold --scaler a --release", &settings).ok();
    assert_eq!(wanted(&aws, &settings), [50, 5, 50, 50, 50]);
    assert!(!aws.state().parameters["/holds"].contains("{{"));
    assert_mentions(aws.cli("hold", &settings).ok().stdout, &["b is frozen", "{{x}}"]);
}

#[test]
fn all_holds_every_scaler_that_it_can_and_names_the_rest() {
    let (aws, mut settings) = five_busy(Value::Null);
    aws.cli("hold --all --freeze --for 1h", &settings).ok();
    assert_eq!(wanted(&aws, &settings), [5; 5]);
    aws.cli("hold --all --release", &settings).ok();
    assert_eq!(wanted(&aws, &settings), [50; 5]);
    assert_eq!(aws.cli("hold --all --scaler a --release", &settings).code, 2);

    settings["scalers"][0] = scaler("a", json!({}));
    aws.on("PutParameter", |call| {
        text(&call.input["Name"]).ends_with("/b").then(|| call.refuse("AccessDeniedException"))
    });
    let output = aws.cli("hold --all --size 7 --for 1h", &settings);
    assert_mentions(&output.stderr, &["a was not held", "b was not held"]);
    assert_eq!((output.code, output.stdout.lines().count()), (1, 3));
    assert_eq!(wanted(&aws, &settings)[1..], [50, 7, 7, 7]);
}

#[test]
fn a_mistake_in_one_scaler_does_not_stop_the_others_being_held() {
    let (aws, settings) = five_busy(Value::Null);
    let mut mistyped = settings.clone();
    mistyped["scalers"][0]["max"] = json!("x");
    let output = aws.cli("hold --all --freeze --for 1h", &mistyped);
    assert_mentions(&output.stderr, &["a was left out", "max"]);
    assert_eq!(output.code, 1);
    assert_eq!(wanted(&aws, &settings), [50, 5, 5, 5, 5]);
}

#[test]
fn a_hold_for_a_mistyped_name_is_reported_and_not_listed() {
    let own = "/backlog-scaler-holds/BacklogScaler/a/Jobs";
    for (holds, parameter) in [(json!("/holds"), "/holds"), (Value::Null, own)] {
        let (aws, settings) = (Aws::start(), json!({"holds": holds, "scalers": jobs_on("a")}));
        aws.pair("a", [0, 0, 0], 1).state().parameters.insert(parameter.into(), format!("Jobs: {FROZEN}"));
        let listed = aws.cli("hold", &settings);
        assert!(listed.code == 1 && listed.stdout.is_empty() && listed.stderr.contains("Jobs"), "{listed:?}");
        for command in ["run", "doctor"] {
            assert_mentions(aws.cli(command, &settings).stdout, &["A hold is not obeyed", "Jobs"]);
        }
        aws.state().parameters.insert(parameter.into(), format!("Jobs: {}", FROZEN.replace("2099", "2001")));
        assert_mentions(aws.cli("hold", &settings).ok().stdout, &["Nothing is held"]);
    }
}

#[test]
fn a_line_that_is_no_yaml_stops_only_its_own_scaler() {
    let (aws, settings) = five_busy(json!("/holds"));
    let broken = "b: {size: 9, until: \"2099";
    let typed = format!("a:\n  size: 3\n  until: 2099-01-01T00:00:00Z\n{broken}\nc: {FROZEN}");
    aws.state().parameters.insert("/holds".into(), typed);
    aws.cli("hold --scaler d --size 7 --for 1h", &settings).ok();
    assert_eq!(wanted(&aws, &settings), [3, 5, 5, 7, 50]);
    assert_mentions(aws.cli("hold", &settings).stdout, &["a is held at 3", "c is frozen", "d is held at 7"]);
    assert_mentions(aws.cli("hold --scaler a", &settings).ok().stdout, &["a is held at 3"]);

    aws.cli("hold --scaler c --release", &settings).ok();
    assert!(aws.state().parameters["/holds"].contains(broken));
    aws.cli("hold --scaler b --release", &settings).ok();
    assert_eq!(wanted(&aws, &settings), [3, 50, 50, 7, 50]);
}

#[test]
fn a_frozen_fleet_does_not_grow_after_a_cold_start_with_its_hold_unreadable() {
    for holds in [Value::Null, json!("/holds")] {
        let (aws, settings) = five_busy(holds);
        aws.cli("hold --all --freeze --for 1h", &settings).ok();
        aws.history("Held", 1.0);
        for action in ["GetParametersByPath", "GetParameter"] {
            aws.on(action, |call| Some(call.refuse("AccessDeniedException")));
            assert_eq!(wanted(&aws, &settings), [5; 5]);
            assert_mentions(Lambda::start(&aws, &settings).invoke().unwrap_err(), &["AccessDeniedException"]);
        }
        assert!(aws.sizes_set().is_empty());
    }
}

#[test]
fn under_a_policy_an_unreadable_hold_publishes_the_value_that_keeps_the_size() {
    let (aws, settings) = (Aws::start(), holding(scaler("a", json!({"target": 10}))));
    aws.pair("a", [900, 3, 0], 5).on("GetParameter", |call| Some(call.refuse("AccessDeniedException")));
    aws.failing(&settings);
    assert_eq!((aws.backlog("a")[0] * 5.0 / 10.0).ceil(), 5.0);
}

#[test]
fn a_fleet_under_steps_stays_frozen_too() {
    let steps = json!({"steps": {"max": 50, "scale_out_above": 10, "scale_in_below": 1}});
    let (aws, settings) = (Aws::start(), config([scaler("a", json!({"control": steps}))]));
    aws.pair("a", [900, 3, 0], 5).on("GetParametersByPath", |call| Some(call.refuse("AccessDeniedException")));
    aws.run(&settings);
    aws.history("Held", 1.0).failing(&settings);
    assert_eq!(aws.sizes_set(), ["6"]);
}

const OWN: &str = "/backlog-scaler-holds/BacklogScaler";

#[test]
fn more_holds_than_a_tick_can_list_are_obeyed_and_then_stop_nobody() {
    let (aws, settings) = five_busy(Value::Null);
    let function = Lambda::start(aws.pair("a", [5, 5, 0], 5), &settings);
    function.invoke().unwrap();
    let wanted =
        || Value::from_iter(items(&function.invoke().unwrap()["scalers"]).iter().map(|it| it["wanted"].clone()));
    // Each listing stalls once, before it comes to `d`. Only `e` is not held.
    let mut attempts = 0..;
    aws.on("GetParametersByPath", move |call| {
        (call.input["NextToken"] == "4" && attempts.next().unwrap() % 2 == 0).then_some(Reply::Hang)
    });
    for name in &NAMES[..4] {
        aws.state().parameters.insert(format!("{OWN}/{name}/{name}"), format!("{name}: {FROZEN}"));
    }
    assert_eq!(wanted(), json!([5, 5, 5, 5, 5]));
    for _ in 0..2 {
        assert_eq!(wanted(), json!([5, 5, 5, 5, 50]));
    }
}

#[test]
fn a_freeze_on_seven_hundred_scalers_reaches_the_last() {
    let aws = Aws::start();
    let settings = config([direct("q699", json!({"max": 50}))]);
    let function = Lambda::start(aws.pair("q699", [5, 5, 0], 5), &settings);
    function.invoke().unwrap();
    aws.on("GetParametersByPath", |call| {
        let first: usize = call.input["NextToken"].as_str().map_or(0, |token| token.parse().unwrap());
        let page = (first..first + 10)
            .map(|n| json!({"Name": format!("{OWN}/q{n}/q{n}"), "Value": format!("q{n}: {FROZEN}")}));
        let next = (first < 690).then(|| (first + 10).to_string());
        Some(Reply::ok(json!({"Parameters": Value::from_iter(page), "NextToken": next})))
    });
    aws.queue("q699", [2000, 5, 0]);
    assert!(says(&function.outcome(), "hold") && aws.sizes_set().is_empty());
}

#[test]
fn ended_holds_are_cleared_and_a_release_says_what_it_ended() {
    let (aws, settings) = five_busy(Value::Null);
    for name in ["a", "b", "theirs"] {
        let ended = format!("{name}: {}", FROZEN.replace("2099", "2001"));
        aws.state().parameters.insert(format!("{OWN}/{name}/{name}"), ended);
    }
    // More throttling than the SDK tries again for.
    let mut writes = 0..;
    aws.on("PutParameter", move |call| (writes.next() < Some(7)).then(|| call.refuse("ThrottlingException")));
    aws.cli("hold --all --size 3 --for 1h", &config([settings["scalers"][1].clone()])).ok();
    aws.cli("hold", &settings).ok();
    assert_eq!(
        Vec::from_iter(aws.state().parameters.keys().map(|name| name[OWN.len()..].to_owned())),
        ["/b/b", "/theirs/theirs"]
    );
    assert_mentions(aws.cli("hold --all --release", &settings).ok().stdout, &["a is not held.", "It was held at 3"]);
}

#[test]
fn with_a_role_that_cannot_list_a_freeze_in_the_named_parameter_ends() {
    let (aws, settings) = (Aws::start(), holding(direct("a", json!({"max": 50}))));
    let until = jiff::Timestamp::from_second(now() as i64 + 100).unwrap();
    aws.state().parameters.insert("/holds".into(), format!("a: {{freeze: true, until: {until}}}"));
    aws.state().keeps_metrics = true;
    aws.pair("a", [2000, 5, 0], 5).on("GetParametersByPath", |call| Some(call.refuse("AccessDeniedException")));
    let start = |ahead| Lambda::ahead(&aws, &settings.to_string(), ahead);
    let function = start(0.0);
    assert_eq!(function.outcome()["wanted"], 5);
    function.set_clock(120.0);
    assert_eq!([function.outcome()["wanted"].clone(), start(120.0).outcome()["wanted"].clone()], [50, 50]);

    // With the line gone, a cold start cannot tell whose `Held` it sees. That doubt ends too.
    aws.state().parameters.clear();
    let function = start(180.0);
    function.invoke().unwrap_err();
    function.set_clock(720.0);
    assert_eq!(function.outcome()["wanted"], 50);
}

#[test]
fn a_freeze_outlasts_cold_starts_while_parameter_store_is_down() {
    let (aws, settings) = (Aws::start(), config([direct("a", json!({"max": 50}))]));
    aws.state().keeps_metrics = true;
    aws.pair("a", [2000, 5, 0], 5).cli("hold --freeze --for 2h", &settings).ok();
    aws.run(&settings);
    aws.on("GetParametersByPath", |call| Some(call.refuse("InternalServerError")));
    for minute in [8.0, 16.0, 24.0] {
        Lambda::ahead(&aws, &settings.to_string(), 60.0 * minute).invoke().unwrap_err();
    }
    assert!(aws.sizes_set().is_empty());
}
