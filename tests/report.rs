//! `report`, and the row for the real fleet in `simulate`.

mod estimate;

use crate::support::*;

/// An hour in which the oldest message of `a` was late for three minutes and later for one, with 4 workers.
fn an_hour(aws: &Aws) {
    let minute = this_minute();
    let record = |key: &str, value: fn(u32) -> f64| {
        aws.state()
            .recorded
            .insert(key.into(), (5..55).map(|age| (minute - f64::from(age) * 60.0, value(age))).collect());
    };
    record("ApproximateAgeOfOldestMessage a", |age| {
        if [40, 41, 42, 10].contains(&age) { 400.0 + f64::from(age) } else { 30.0 }
    });
    record("Workers a", |_| 4.0);
    record("WantedCapacity a", |_| 3.0);
    record("NumberOfMessagesSent a", |_| 6.0);
}

#[test]
fn it_says_when_the_promise_was_broken_and_what_that_cost() {
    let (aws, settings) = (Aws::start(), config([direct("a", json!({"price": 0.6, "shadow": true}))]));
    an_hour(&aws);
    let review = &aws.cli("report --since 1h --json", &settings).ok().json()["scalers"][0];
    let spells: Vec<_> =
        items(&review["late_spells"]).iter().map(|spell| json!([spell["minutes"], spell["worst_seconds"]])).collect();
    assert_eq!(
        json!([review["on_time"], spells, review["worker_minutes"], review["money"]]),
        json!([0.92, [[3, 442.0], [1, 410.0]], 200.0, 2.0])
    );
    assert_eq!(json!([review["shadow"]["wanted_minutes"], review["shadow"]["wanted_money"]]), json!([150.0, 1.5]));
    assert_mentions(&review["unknown"], &["recorded for 10 minutes", "Too little was recorded"]);
    assert_mentions(
        aws.cli("report --since 1h", &settings).ok().stdout,
        &["92.0 % of the minutes", "for 3 min: a, up to 442 s"],
    );
}

#[test]
fn what_was_not_recorded_is_unknown_and_names_stay_text() {
    let (aws, page) = (Aws::start(), tempfile::NamedTempFile::new().unwrap());
    let list = json!({"redis": {"url": "redis://127.0.0.1:1", "layout": "list", "queue": "<script>"}});
    let settings = config([direct("<b>", json!({"sources": list}))]);
    let output = aws.cli(&format!("report --json --html {}", page.path().display()), &settings).ok().json();
    assert_eq!(json!([output["scalers"][0]["on_time"], output["scalers"][0]["worker_minutes"]]), json!([null, null]));
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.contains("shows no age") && !page.contains("<script") && !page.contains("<b>"), "{page}");
    for (flags, words) in [
        ("--since 32d", "31 days or less"),
        ("--until 2999-01-01", "in the future"),
        ("--until 2020-01-01T09:30+02:00", "63 days"),
        ("--until noon", "expected a time"),
    ] {
        assert_mentions(aws.cli(&format!("report {flags}"), &settings).stderr, &[words]);
    }
}

#[test]
fn a_replay_has_a_row_for_what_really_happened() {
    let (aws, settings) = (Aws::start(), config([direct("a", json!({"price": 0.6}))]));
    an_hour(&aws);
    let rules = &aws.cli("simulate --from-cloudwatch 1h --json", &settings).ok().json()["rules"];
    assert_eq!(
        json!([rules[3]["rule"], rules[3]["on_time"], rules[3]["instance_minutes"]]),
        json!(["actual", 0.92, 200.0])
    );
    assert!(
        (rules[0]["money"].as_f64().unwrap() - rules[0]["instance_minutes"].as_f64().unwrap() / 100.0).abs() < 1e-9
    );
}

/// `value` for each minute, by how many minutes ago it began.
fn record(aws: &Aws, key: &str, ago: std::ops::Range<u32>, value: impl Fn(u32) -> f64) {
    let minute = this_minute();
    aws.state().recorded.insert(key.into(), ago.map(|ago| (minute - f64::from(ago) * 60.0, value(ago))).collect());
}

/// What SQS recorded of `a` in the last `minutes`: sent, deleted, waiting and in flight.
fn flow(aws: &Aws, minutes: u32, counts: impl Fn(u32) -> [f64; 4]) {
    for (name, place) in [
        ("NumberOfMessagesSent", 0),
        ("NumberOfMessagesReceived", 0),
        ("NumberOfMessagesDeleted", 1),
        ("ApproximateNumberOfMessagesVisible", 2),
        ("ApproximateNumberOfMessagesNotVisible", 3),
    ] {
        record(aws, &format!("{name} a"), 1..minutes, |ago| counts(ago)[place]);
    }
}

fn review(aws: &Aws, flags: &str, more: Value) -> Value {
    aws.cli(&format!("report --json {flags}"), &config([direct("a", more)])).ok().json()["scalers"][0].clone()
}

#[track_caller]
fn assert_near(value: &Value, right: f64, within: f64) {
    assert!(value.as_f64().is_some_and(|value| (value - right).abs() <= within), "{value} is not {right}");
}

#[test]
fn dead_letters_count_against_the_promise() {
    let aws = Aws::start();
    let of_hour = |total: f64, ago| if (20..80).contains(&ago) { total / 60.0 } else { 0.0 };
    flow(&aws, 100, |ago| [of_hour(1187.0, ago), of_hour(558.0, ago), 0.0, of_hour(240.0, ago)]);
    record(&aws, "ApproximateAgeOfOldestMessage a", 1..100, |_| 30.0);
    let messages = &review(&aws, "--since 2h", json!({}))["messages"];
    assert_near(&messages["on_time"], 558.0 / 1187.0, 0.001);
    assert_eq!(
        json!([messages["total"], messages["failed"], messages["kept"], messages["method"]]),
        json!([1187.0, 629.0, false, "estimated"])
    );
    let text = aws.cli("report --since 2h", &config([direct("a", json!({}))])).ok().stdout;
    assert!(text.contains("47.0 % of 1187 messages") && !text.contains("100.0 %"), "{text}");
}

#[test]
fn what_guard_timed_is_measured_if_it_saw_the_whole_queue() {
    let aws = Aws::start();
    flow(&aws, 51, |_| [100.0, 100.0, 0.0, 40.0]);
    record(&aws, "Late a", 1..51, |_| 14.0);
    record(&aws, "Finished a", 1..51, |_| 100.0);
    assert_eq!(
        review(&aws, "--since 1h", json!({"on_time": 85}))["queues"][0]["messages"],
        json!({"method": "measured", "total": 5000.0, "on_time": 0.86, "failed": 0.0, "promised": 0.85, "kept": true})
    );
    record(&aws, "Finished a", 1..51, |_| 50.0);
    assert_eq!(review(&aws, "--since 1h", json!({}))["messages"]["method"], "estimated");
}

#[test]
fn the_saving_is_against_the_span_before_or_a_fixed_fleet_and_net_of_the_scaler() {
    let aws = Aws::start();
    record(&aws, "GroupInServiceInstances a", 70..110, |_| 10.0);
    record(&aws, "Workers a", 10..40, |_| 4.0);
    for (flags, against, gross) in [("", "before", 3.0), ("--baseline 2", "fixed", -1.0)] {
        let saving = &review(&aws, &format!("--since 1h {flags}"), json!({"price": 1}))["saving"];
        let own = saving["scaler_money"].as_f64().unwrap();
        assert!(saving["against"] == against && (0.001..0.01).contains(&own), "{saving}");
        assert_near(&saving["money"], gross - own, 1e-9);
    }
    let earlier = review(&aws, "--since 1h --until 1h", json!({"price": 1}));
    assert_eq!(json!([earlier["worker_minutes"], earlier["saving"]]), json!([400.0, null]));
}

#[test]
fn a_month_is_read_in_the_periods_that_cloudwatch_keeps() {
    let (aws, minutes) = (Aws::start(), 29 * 1440);
    flow(&aws, minutes, |_| [6.0, 6.0, 0.0, 2.0]);
    record(&aws, "Workers a", 1..minutes, |_| 4.0);
    let review = review(&aws, "--since 30d", json!({}));
    assert_near(&review["worker_minutes"], 4.0 * f64::from(minutes), 20.0);
    assert_near(&review["messages"]["total"], 6.0 * f64::from(minutes), 30.0);
    assert_near(&review["messages"]["on_time"], 1.0, 0.001);
}

#[test]
fn in_shadow_the_cost_is_predicted_from_arrivals_and_not_from_what_was_wanted() {
    let sidekiq = json!({"redis": {"url": "redis://127.0.0.1:1", "layout": "sidekiq", "queue": "a"}});
    for source in [json!({"sqs": {"queue": "a"}}), sidekiq] {
        // Work for 10, on a fleet of 20.
        let aws = Aws::start();
        flow(&aws, 360, |_| [24.0, 24.0, 0.0, 10.0]);
        for (key, value) in [("Arrivals a", 24.0), ("Workers a", 20.0), ("WantedCapacity a", 28.0)] {
            record(&aws, key, 1..360, |_| value);
        }
        let review = review(&aws, "--since 7h", json!({"shadow": true, "price": 1, "sources": source}));
        assert_near(&review["saving"]["workers"], 12.0, 2.0);
        assert_eq!(json!([review["saving"]["against"], review["saving"]["predicted"]]), json!(["actual", true]));
        assert_near(&review["prediction"]["money"], 72.0, 12.0);
    }
}

#[test]
fn a_promise_is_not_called_kept_while_a_queue_is_unseen() {
    let aws = Aws::start();
    flow(&aws, 50, |_| [6.0, 6.0, 0.0, 2.0]);
    let list = json!({"redis": {"url": "redis://127.0.0.1:1", "layout": "list", "queue": "b"}});
    let review = review(&aws, "--since 1h", json!({"sources": [{"sqs": {"queue": "a"}}, list]}));
    assert_eq!(json!([review["queues"][0]["messages"]["kept"], review["messages"]]), json!([true, null]));
}

#[test]
fn a_span_that_ends_while_messages_are_overdue_is_missed() {
    let aws = Aws::start();
    let oldest = |since: u32| move |ago: u32| 60.0 * f64::from(since.saturating_sub(ago));
    // They came in a burst, after which SQS recorded no arrivals.
    flow(&aws, 50, |ago| if ago > 20 { [6.0, 6.0, 0.0, 2.0] } else { [300.0, 0.0, 300.0, 0.0] });
    aws.state().recorded.get_mut("NumberOfMessagesSent a").unwrap().drain(..19);
    record(&aws, "ApproximateAgeOfOldestMessage a", 1..50, oldest(20));
    let messages = &review(&aws, "--since 1h", json!({}))["messages"];
    assert!(messages["kept"] == false && messages["on_time"].as_f64() < Some(0.4), "{messages}");

    // They came before the span.
    flow(&aws, 50, |_| [0.0, 0.0, 300.0, 0.0]);
    record(&aws, "ApproximateAgeOfOldestMessage a", 1..50, oldest(100));
    let messages = &review(&aws, "--since 1h", json!({}))["messages"];
    assert_eq!(json!([messages["kept"], messages["total"]]), json!([false, 300.0]));
}

#[test]
fn only_workers_that_ran_are_billed() {
    let aws = Aws::start();
    record(&aws, "Workers a", 1..61, |_| 28.0);
    record(&aws, "GroupInServiceInstances a", 1..61, |_| 2.0);
    assert_eq!(review(&aws, "--since 2h", json!({}))["worker_minutes"], 120.0);
    record(&aws, "GroupInServiceCapacity a", 1..61, |_| 8.0);
    assert_eq!(review(&aws, "--since 2h", json!({}))["worker_minutes"], 480.0);
}

#[test]
fn it_shows_on_demand_the_budget_and_the_causes_of_trouble() {
    let aws = Aws::start();
    for (key, value) in [("Workers a", 10.0), ("FallbackWorkers a", 2.0), ("Unhealthy a", 1.0), ("Spent a", 70.0)] {
        record(&aws, key, 1..61, |_| value);
    }
    record(&aws, "Alert f a late a", 1..13, |_| 1.0);
    record(&aws, "Alert f a capped a", 1..61, |_| 1.0);
    let fallback = json!({"fleet": {"asg": {"name": "b"}}, "price": 1});
    let keys = json!({"max": 20, "price": 0.25, "fallback": fallback, "budget": {"per_day": 60}});
    let shown = || aws.cli("report --since 2h --baseline 20", &config([direct("a", keys.clone())])).ok().stdout;
    assert_mentions(
        shown(),
        &["4.00 USD for workers", "against 20.00", "Saved 6.00 USD against the same workers on On-Demand"],
    );
    assert_mentions(shown(), &["cost 70.00 of a budget of 60", "60 minutes: no cause was found"]);

    aws.on("ListMetrics", |call| {
        let alert = |reason| {
            let pairs = [("FunctionName", "f"), ("Queue", "a"), ("Reason", reason), ("Scaler", "a")];
            json!({"Dimensions": pairs.map(|(name, value)| json!({"Name": name, "Value": value}))})
        };
        Some(call.cbor(&json!({"Metrics": (["late", "capped", "failing"].map(alert))})))
    });
    assert_mentions(shown(), &["Unhealthy for 60 minutes: `capped` for 60, `late` for 12."]);
}
