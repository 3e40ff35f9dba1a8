//! With `scale_in` left out: what the function and `doctor` look at before a busy worker may go.

use crate::support::*;

const HOOK: &str = "<LifecycleHooks><member><LifecycleTransition>autoscaling:EC2_INSTANCE_TERMINATING</LifecycleTransition>\
                    <HeartbeatTimeout>1800</HeartbeatTimeout></member></LifecycleHooks>";

/// The workers that a policy is asked for, with one job running on four; and what the log and `doctor` say.
fn need(aws: &Aws, more: Value) -> (Value, String) {
    let settings = config([scaler("a", more)]);
    aws.enforce(&aws.cli("stack --iam", &settings).ok().json());
    let outcome = &aws.run(&settings)["scalers"][0];
    let said = items(&outcome["reasons"]).iter().find(|reason| reason["code"] == "scale_in_assumed").unwrap();
    let sentence = text(&said["text"]).split(". ").next().unwrap().to_owned();
    assert_mentions(aws.cli("doctor", &settings).stdout, &[&sentence]);
    (outcome["need"].clone(), sentence)
}

fn busy() -> Aws {
    let aws = Aws::start();
    aws.pair("a", [0, 1, 0], 4);
    aws
}

#[test]
fn jobs_of_no_stated_length_are_measured() {
    for (per_minute, workers, words) in [(6.0, 1, "may take 20 s"), (0.4, 4, "may take 300 s"), (0.0, 4, "not known")] {
        let (need, said) = need(busy().traffic(per_minute, 1.0), json!({"target": 10}));
        assert_eq!(need, workers, "{said}");
        assert_mentions(said, &[words]);
    }
}

#[test]
fn someone_elses_hook_is_no_time_to_finish_unless_grace_says_so() {
    let aws = busy();
    aws.on("DescribeLifecycleHooks", |call| Some(call.xml(HOOK)));
    assert_eq!(need(&aws, json!({"target": 10, "duration": 600})).0, 4);
    assert_eq!(need(&aws, json!({"target": 10, "duration": 600, "grace": "30m"})).0, 1);
}

/// Four tasks with one job between them, and the scaler's keys for jobs of up to 100 s.
fn service(container: Value, is_protected: bool) -> (Aws, Value) {
    let aws = busy();
    let answer = |action, reply: Value| _ = aws.on(action, move |_| Some(Reply::ok(&reply)));
    let service =
        json!({"serviceName": "a", "status": "ACTIVE", "desiredCount": 4, "runningCount": 4, "taskDefinition": "d:1"});
    answer("DescribeServices", json!({"services": [service]}));
    answer("DescribeTaskDefinition", json!({"taskDefinition": {"containerDefinitions": [container]}}));
    answer("ListTasks", json!({"taskArns": ["t"]}));
    answer("GetTaskProtection", json!({"protectedTasks": [{"taskArn": "t", "protectionEnabled": is_protected}]}));
    (
        aws,
        json!({"target": 10, "duration": 10, "longest": 100, "fleet": {"ecs_service": {"cluster": "c", "name": "a"}}}),
    )
}

#[test]
fn a_service_shrinks_among_jobs_only_if_they_fit_its_stop_timeout_or_are_protected() {
    for (container, is_protected, workers) in [
        (json!({}), false, 4),
        (json!({"stopTimeout": 99}), false, 4),
        (json!({"stopTimeout": 100}), false, 1),
        (json!({}), true, 1),
    ] {
        let (aws, keys) = service(container, is_protected);
        assert_eq!(need(&aws, keys.clone()).0, workers);
        let found = aws.cli("doctor", &config([scaler("a", keys)])).stdout;
        let is_warned = found.contains("warning: a (scale_in_assumed)") && found.contains("`stopTimeout` to 100 s");
        assert_eq!(is_warned && found.contains("3 spare workers cost"), workers == 4, "{found}");
    }
}

#[test]
fn safeguards_that_may_not_be_read_are_reported_and_not_counted_on() {
    for (refused, is_protected, workers) in [("DescribeTaskDefinition", false, 4), ("DescribeTaskDefinition", true, 1)]
    {
        let (aws, keys) = service(json!({"stopTimeout": 120}), is_protected);
        aws.on(refused, |call| Some(call.refuse("AccessDenied")));
        let outcome = &aws.run(&config([scaler("a", keys)]))["scalers"][0];
        assert!(outcome["need"] == workers && says(outcome, "safeguards_unread"), "{outcome}");
    }
}

#[test]
fn simulate_kills_no_job_that_outlasts_the_grace() {
    let mut trace = tempfile::NamedTempFile::new().unwrap();
    let rows = (0..430).map(|n| format!("{},{}\n", n * n % 7200, 80 + n % 41));
    std::io::Write::write_all(&mut trace, format!("arrival,duration\n{}", rows.collect::<String>()).as_bytes())
        .unwrap();
    let lost = |scale_in: Value| {
        let keys = json!({"control": "direct", "latency": 600, "duration": 100, "startup": 90, "scale_in": scale_in});
        let command = format!("simulate --json --grace 30s --trace {}", trace.path().display());
        Aws::start().cli(&command, &config([scaler("a", keys)])).ok().json()["rules"][0]["lost"].as_u64().unwrap()
    };
    assert!(lost(Value::Null) == 0 && lost(json!("gradual")) > 0);
}

#[test]
fn the_key_guard_keeps_the_hook_in_the_template() {
    let template = |guard: bool| Aws::start().cli("stack", &config([scaler("a", json!({"guard": guard}))])).ok().stdout;
    assert_eq!([true, false].map(|guard| template(guard).contains("backlog-scaler-guard")), [true, false]);
}

#[test]
fn status_and_report_count_the_workers_that_were_removed_among_jobs() {
    let keys = json!({"control": "direct", "latency": 600, "duration": 10, "longest": 100, "scale_in": "gradual"});
    let (aws, settings) = (deployed::account(), config([scaler("a", keys)]));
    let function = Lambda::ahead(aws.pair("a", [0, 1, 0], 4), &settings.to_string(), -400.0);
    for seconds in [-400.0, -340.0] {
        function.set_clock(seconds);
        function.invoke().unwrap();
    }
    aws.deployed(&[deployed::described("live", &settings.to_string())]).has_kept("live", &function);
    for command in ["status", "status --scaler a", "report --since 1h"] {
        assert_mentions(
            aws.cli(command, &settings).stdout,
            &["3 workers were removed while jobs may have been on them"],
        );
    }
}
