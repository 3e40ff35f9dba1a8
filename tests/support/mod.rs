pub mod aws;
pub mod cloudformation;
pub mod deployed;
pub mod http;
pub mod lambda;
pub mod moto;
pub mod process;
pub mod service;

use std::time::{Duration, Instant, SystemTime};

pub use serde_json::{Value, json};

pub use self::aws::Aws;
pub use self::http::Reply;
pub use self::lambda::Lambda;
pub use self::moto::Moto;

/// A scaler on the queue and the group of its own name, with the keys in `more`.
pub fn scaler(name: &str, more: Value) -> Value {
    let mut scaler = json!({"name": name, "sources": [{"sqs": {"queue": name}}], "fleet": {"asg": {"name": name}}});
    scaler.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    scaler
}

/// As [`scaler`], under `control: direct`.
pub fn direct(name: &str, more: Value) -> Value {
    let mut keys = json!({"control": "direct", "scale_in": "gradual", "latency": 300, "duration": 25, "startup": 90});
    keys.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    scaler(name, keys)
}

pub fn config(scalers: impl IntoIterator<Item = Value>) -> Value {
    json!({"scalers": scalers.into_iter().collect::<Vec<_>>()})
}

pub fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

pub fn this_minute() -> f64 {
    (now() / 60.0).floor() * 60.0
}

/// Polls until `look` finds something. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let limit = Instant::now() + Duration::from_secs(180);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < limit, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "{word:?} is not in: {text}");
    }
}

/// A list's items; anything else stands for a list of itself, and null for none.
pub fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub fn codes(outcome: &Value) -> Vec<String> {
    items(&outcome["reasons"]).iter().map(|reason| text(&reason["code"])).collect()
}

pub fn says(outcome: &Value, code: &str) -> bool {
    codes(outcome).contains(&code.to_owned())
}
