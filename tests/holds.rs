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
    aws.on("GetParameter", |call| Some(call.refuse("AccessDeniedException")));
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

    assert_eq!(aws.cli("hold --scaler a --release", &settings).code, 1);
    assert_eq!(aws.state().parameters["/holds"], typed);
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
