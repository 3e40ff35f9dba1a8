//! Real Redis, RabbitMQ and Prometheus servers, with queues filled by the frameworks' own clients.

mod deployment;
mod discovery;
mod drain;
mod http;
mod layouts;
mod rabbitmq;
mod redis;

use crate::support::*;

fn only(source: Value) -> Value {
    config([json!({"name": "a", "sources": [source]})])
}

/// Waiting, running and delayed.
#[track_caller]
fn counts(aws: &Aws, source: &Value) -> Value {
    let outcome = &aws.run(&only(source.clone()))["scalers"][0];
    json!([outcome["waiting"], outcome["running"], outcome["delayed"]])
}

/// The source must fail with `cause`, and publish nothing.
#[track_caller]
fn assert_unreadable(source: Value, cause: &str) {
    let aws = Aws::start();
    let function = Lambda::start(&aws, &only(source));
    let error = function.invoke_with("{}", 8.0).unwrap_err();
    assert_mentions(&error, &[cause]);
    assert!(aws.data().is_empty() && !format!("{error}{:?}", function.log()).contains("hunter2"), "{error}");
}
