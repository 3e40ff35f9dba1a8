//! `report`, and the row for the real fleet in `simulate`.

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
    assert_mentions(&review["unknown"], &["recorded for 10 minutes", "of minutes, not of messages"]);
    assert_mentions(
        aws.cli("report --since 1h", &settings).ok().stdout,
        &["92.0 %", "for 3 min: a, up to 442 s", "wanted 150"],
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
    assert_mentions(aws.cli("report --since 15d", &settings).stderr, &["14 days or less"]);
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
