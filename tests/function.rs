//! The function as Lambda sees it: its configuration, its events, its log and its ticks.

use crate::support::process::{Background, Output, command, free_port};
use crate::support::*;

fn account() -> Aws {
    let aws = Aws::start();
    aws.pair("a", [200, 6, 0], 2);
    aws
}

const PLAIN: [(&str, &str); 2] = [("QUEUE_NAME", "a"), ("ASG_NAME", "a")];

#[test]
fn plain_variables_replace_the_python_publisher() {
    let aws = account();
    let more = [("CUSTOM_NAMESPACE", "Shop"), ("METRIC_NAME", "Backlog"), ("CONCURRENCY", "4")];
    Lambda::with(&aws, &[&PLAIN[..], &more].concat()).invoke().unwrap();
    let datum = &aws.data()[0];
    assert_eq!(aws.inputs("PutMetricData")[0]["Namespace"], "Shop");
    assert_eq!(json!([datum["MetricName"], datum["Value"], datum["Unit"]]), json!(["Backlog", 25.0, "Count"]));
    let dimensions = json!([{"Name": "AutoScalingGroupName", "Value": "a"}, {"Name": "QueueName", "Value": "a"}]);
    assert_eq!(datum["Dimensions"], dimensions);
}

#[test]
fn config_is_read_in_each_of_its_forms() {
    let aws = account();
    let (one, yaml) =
        (scaler("a", json!({})), "scalers:\r\n- {name: a, sources: {sqs: {queue: a}}, fleet: {asg: {name: a}}}");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{yaml}")).unwrap();
    let parameters = [("/whole", yaml), ("/each/a", &one.to_string()), ("/each/shared", "namespace: Shop")];
    aws.state().parameters.extend(parameters.map(|(name, value)| (name.to_owned(), value.to_owned())));
    for form in
        [yaml, &config([one]).to_string(), &format!("file:{}", file.path().display()), "ssm:/whole", "ssm:/each/"]
    {
        let function = Lambda::with(&aws, &[("CONFIG", form)]);
        function.invoke().unwrap();
        function.invoke().unwrap();
    }
    assert_eq!(aws.backlog("a"), [103.0; 10]);
    assert_eq!(aws.inputs("PutMetricData")[9]["Namespace"], "Shop");
    assert_eq!(
        (aws.inputs("GetParameter").len(), aws.inputs("GetQueueUrl").len()),
        (1, 5),
        "both are kept between ticks"
    );
}

#[test]
fn an_invalid_scaler_fails_alone() {
    let aws = account();
    let text = format!("scalers:\n- {}\n- name: b\n  sorces: []\n", scaler("a", json!({})));
    let error = Lambda::with(&aws, &[("CONFIG", &text)]).invoke().unwrap_err();
    assert_mentions(error, &["\"b\" failed: CONFIG, line 4", "did you mean `sources`?"]);
    assert_eq!(aws.backlog("a"), [103.0]);
}

#[test]
fn a_missing_configuration_fails_each_invocation_until_it_appears() {
    let aws = account();
    assert_mentions(Lambda::with(&aws, &[]).invoke().unwrap_err(), &["set CONFIG, or both QUEUE_NAME and ASG_NAME"]);
    let function = Lambda::with(&aws, &[("CONFIG", "ssm:/late")]);
    assert_mentions(function.invoke().unwrap_err(), &["\"/late\": ParameterNotFound"]);
    aws.state().parameters.insert("/late".into(), config([scaler("a", json!({}))]).to_string());
    function.invoke().unwrap();
}

#[test]
fn any_event_is_only_a_trigger_and_each_tick_logs_one_line() {
    let aws = account();
    let function = Lambda::start(&aws, &config([scaler("a", json!({"target": 10, "max": 3}))]));
    for event in ["null", "[1]", "\"text\"", r#"{"time": "2001-01-01T00:00:00Z"}"#] {
        function.invoke_with(event, 59.0).unwrap();
    }
    assert!(aws.data().iter().all(|datum| datum["Timestamp"].as_f64().unwrap() > now() - 600.0));
    let log = function.log();
    let line = ["level", "name", "raw", "value", "codes"].map(|field| &log[0][field]);
    assert_eq!((log.len(), json!(line)), (4, json!(["WARN", "a", 103.0, 12.5, "backlog,capped,scale_in_assumed"])));
}

#[test]
fn a_short_interval_ticks_until_the_deadline_at_high_resolution() {
    let aws = account();
    let settings = json!({"interval": "10s", "scalers": [direct("a", json!({}))]});
    Lambda::start(&aws, &settings).invoke_with("{}", 29.0).unwrap();
    assert_eq!(aws.backlog("a").len(), 3);
    assert!(aws.data().iter().all(|datum| datum["StorageResolution"] == 1));
    let reads = aws.inputs("GetMetricStatistics");
    assert_eq!(reads.iter().filter(|read| read["MetricName"] == "NumberOfMessagesSent").count(), 1, "once a minute");
}

#[test]
fn cargo_lambda_watch_and_invoke_work_as_the_manual_says() {
    let (aws, port) = (account(), free_port());
    let cargo_lambda = |verb: &str| {
        let mut command = command(".tools/sam/bin/cargo-lambda", aws.port);
        command.args(["lambda", verb, "--invoke-address", "127.0.0.1", "--invoke-port", &port.to_string()]);
        // Inherited from `cargo test`, these would make the inner build start over.
        for (name, _) in
            std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST"))
        {
            command.env_remove(name);
        }
        command
    };
    let watcher = Background::listening(cargo_lambda("watch").envs(PLAIN), port);
    let events: Vec<_> = std::fs::read_dir("events").unwrap().map(|entry| entry.unwrap().path()).collect();
    for event in &events {
        let output = Output::of(cargo_lambda("invoke").arg("backlog-scaler-lambda").arg("--data-file").arg(event));
        assert_eq!(output.ok().json()["scalers"][0]["value"], 103.0);
    }
    assert_eq!(aws.backlog("a").len(), events.len());
    // It runs the function in a process group of its own, and ends that only if asked politely.
    watcher.signal("INT");
    eventually("the watcher to stop", || std::net::TcpStream::connect(("127.0.0.1", port)).err());
}

/// `run --loop`, and the file that takes its log.
fn looping(aws: &Aws, settings: &Value, flags: &[&str]) -> (Background, tempfile::NamedTempFile) {
    let (mut command, log) = (aws.command(), tempfile::NamedTempFile::new().unwrap());
    command.args(["run", "--loop"]).args(flags).env("CONFIG", text(settings)).stdout(log.reopen().unwrap());
    (Background::start(&mut command), log)
}

fn lines(log: &tempfile::NamedTempFile) -> Vec<Value> {
    std::fs::read_to_string(log).unwrap().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

#[test]
fn a_loop_remembers_obeys_holds_and_outlasts_failures() {
    let (aws, good) = (account(), json!({"interval": "10s", "scalers": [direct("a", json!({}))]}));
    let mut settings = good.clone();
    let others = [scaler("missing", json!({})), json!({"name": "typo", "sorces": []})];
    settings["scalers"].as_array_mut().unwrap().extend(others);
    let (mut process, log) = looping(&aws, &settings, &[]);
    eventually("the first tick", || (lines(&log).len() == 3).then_some(()));
    aws.cli("hold --size 1 --for 1h", &good).ok();
    eventually("the hold", || aws.sizes_set().contains(&"1".to_owned()).then_some(()));
    process.signal("TERM");
    assert_eq!(process.child.wait().unwrap().code(), Some(0));

    let failed =
        |name: &str| lines(&log).iter().filter(|line| line["name"] == name && line["level"] == "ERROR").count();
    let ticks = aws.backlog("a").len();
    assert_eq!([failed("a"), failed("missing"), failed("typo")], [0, ticks, ticks]);
    let lookups = aws.inputs("GetQueueUrl").iter().filter(|input| input["QueueName"] == "a").count();
    assert!(ticks >= 2 && lookups == 1, "{ticks} {lookups}");
}

#[test]
fn a_loop_ends_the_tick_in_hand_before_it_stops() {
    for name in ["TERM", "INT"] {
        let (aws, (release, released)) = (account(), std::sync::mpsc::channel::<()>());
        let (arrive, arrived) = std::sync::mpsc::channel();
        aws.on("GetQueueAttributes", move |_| arrive.send(()).ok().and(released.recv().ok()).and(None));
        let (mut process, log) = looping(&aws, &config([scaler("a", json!({}))]), &[]);
        arrived.recv().unwrap();
        process.signal(name);
        drop(release);
        assert_eq!((process.child.wait().unwrap().code(), lines(&log).len()), (Some(0), 1));
        assert_eq!(aws.backlog("a"), [103.0]);
    }
}

#[test]
fn a_loop_can_be_dry_and_for_one_scaler_and_refuses_bad_usage() {
    let (aws, settings) = (account(), config([direct("a", json!({})), scaler("b", json!({}))]));
    let (mut process, log) = looping(&aws, &settings, &["--dry-run", "--scaler", "a"]);
    eventually("the first tick", || lines(&log).pop());
    process.signal("TERM");
    assert!(process.child.wait().unwrap().success() && lines(&log).len() == 1);
    assert!(aws.data().is_empty() && aws.sizes_set().is_empty());
    for (flags, settings) in [("--scaler c", &settings), ("", &json!("[")), ("--stack deployed", &Value::Null)] {
        assert_eq!(aws.cli(&format!("run --loop {flags}"), settings).code, 2, "{flags}");
    }
}
