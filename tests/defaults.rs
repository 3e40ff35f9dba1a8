//! What a scaler does with keys left out.

use crate::support::*;

fn outcome(scaler: Value) -> (Aws, Value) {
    let aws = Aws::start();
    let outcome = aws.pair("a", [300, 0, 0], 0).run(&config([scaler]))["scalers"][0].take();
    (aws, outcome)
}

#[test]
fn direct_assumes_the_usual_startup_of_its_fleet_and_says_so() {
    let [assumed, usual, instant] =
        [Value::Null, json!(120), json!(0)].map(|startup| outcome(direct("a", json!({"startup": startup}))).1);
    assert!(assumed["wanted"] == usual["wanted"] && assumed["wanted"].as_u64() > instant["wanted"].as_u64());
    assert_eq!([&assumed, &usual, &instant].map(|outcome| says(outcome, "no_startup")), [true, false, false]);

    let service = json!({"startup": null, "max": 9, "fleet": {"ecs_service": {"cluster": "c", "name": "a"}}});
    assert_mentions(Aws::start().cli("doctor --offline", &config([direct("a", service)])).stdout, &["90 s is assumed"]);
    assert_eq!(outcome(scaler("a", json!({"latency": 300, "duration": 25}))).1["target"], 12.0);
}

#[test]
fn health_is_published_where_a_scaler_resizes_its_fleet() {
    let steps = json!({"steps": {"max": 9, "scale_out_above": 100, "scale_in_below": 10}});
    for (scaler, is_published) in [
        (direct("a", json!({})), true),
        (direct("a", json!({"control": steps})), true),
        (direct("a", json!({"health": false})), false),
        (direct("a", json!({"shadow": true})), false),
        (scaler("a", json!({"target": 5})), false),
    ] {
        let aws = outcome(scaler.clone()).0;
        let has_alarm = aws.cli("stack", &config([scaler])).ok().stdout.contains("HealthOfA");
        assert_eq!([!aws.values("Unhealthy", "a").is_empty(), has_alarm], [is_published; 2]);
    }
}

#[test]
fn the_backlog_cannot_take_the_name_of_another_metric() {
    for name in ["Workers", "Startup", "Held", "Unhealthy", "Ceiling", "Duration"] {
        let refused = Aws::start().cli("doctor --offline", &config([direct("a", json!({"metric": {"name": name}}))]));
        assert_mentions(refused.stderr, &["metric.name", "pick a different one"]);
    }
}
