//! Lists of queues, and keys of JSON secrets.

use crate::support::cloudformation::{parse, resources};
use crate::support::*;

fn reading(sources: Value) -> Value {
    config([scaler("a", json!({"sources": sources}))])
}

#[test]
fn a_list_of_queues_is_a_source_for_each() {
    let aws = Aws::start();
    aws.pair("a", [5, 1, 0], 1).queue("b", [7, 2, 0]);
    let listed = reading(json!({"sqs": {"queue": ["a", "b", "a"], "latency": 60}}));
    let each = reading(json!(["a", "b", "a"].map(|name| json!({"sqs": {"queue": name, "latency": 60}}))));
    let outcome = &aws.run(&listed)["scalers"][0];
    assert_eq!(json!([outcome["waiting"], outcome["running"]]), json!([12, 3]));
    assert_eq!(aws.cli("stack --iam", &listed).ok().stdout, aws.cli("stack --iam", &each).ok().stdout);

    let many: Vec<_> = (0..101).map(|number| format!("q{number}")).collect();
    for (queue, cause) in [(json!([]), "empty"), (json!(["a", "no such"]), "queue.1"), (json!(many), "100 queues")] {
        assert_mentions(aws.cli("stack", &reading(json!({"sqs": {"queue": queue}}))).stderr, &[cause]);
    }
}

#[test]
fn a_key_that_a_secret_lacks_is_named_and_the_secret_is_not_shown() {
    let settings = reading(json!({"http": {"url": "ssm:/api#url", "waiting": "/n"}}));
    for (secret, cause) in [("hunter2", "not a JSON object"), (r#"{"password": "hunter2"}"#, "no text under that key")]
    {
        let aws = Aws::start();
        aws.pair("a", [0; 3], 1).state().parameters.insert("/api".into(), secret.into());
        let error = aws.failing(&settings);
        assert_mentions(&error, &["ssm:/api#url", cause]);
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_stack_asks_once_for_a_variable_whose_keys_are_used() {
    let source = json!({"postgres": {"url": "env:DB#url", "password": "env:DB#password", "layout": "oban"}});
    let template = Aws::start().cli("stack", &reading(source)).ok().stdout;
    let variables = &resources(&template, json!({}))["Function"]["Environment"]["Variables"];
    assert_eq!(parse(&text(&variables["CONFIG"]))["scalers"][0]["sources"]["postgres"]["password"], "env:DB#password");
    assert_eq!(template.matches("The value of env:").count(), 1);
    assert_mentions(template, &["The value of env:DB"]);
}
