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
    for (per_minute, workers, words) in [(6.0, 1, "only 10 s"), (0.4, 4, "jobs of 150 s"), (0.0, 4, "not known")] {
        let (need, said) = need(busy().traffic(per_minute, 1.0), json!({"target": 10}));
        assert_eq!(need, workers, "{said}");
        assert_mentions(said, &[words]);
    }
}

#[test]
fn a_hook_or_protection_lets_a_fleet_shrink_among_long_jobs() {
    let long = || json!({"target": 10, "duration": 600});
    assert_eq!(need(&busy(), long()).0, 4);
    assert_eq!(need(busy().on("DescribeLifecycleHooks", |call| Some(call.xml(HOOK))), long()).0, 1);

    let service = busy();
    let answer = |action, reply: Value| _ = service.on(action, move |_| Some(Reply::ok(&reply)));
    answer(
        "DescribeServices",
        json!({"services": [{"serviceName": "a", "status": "ACTIVE", "desiredCount": 4, "runningCount": 4}]}),
    );
    answer("ListTasks", json!({"taskArns": ["t"]}));
    answer("GetTaskProtection", json!({"protectedTasks": [{"taskArn": "t", "protectionEnabled": true}]}));
    let fleet = json!({"ecs_service": {"cluster": "c", "name": "a"}});
    assert_eq!(need(&service, json!({"target": 10, "duration": 600, "fleet": fleet})).0, 1);
}

#[test]
fn protection_that_may_not_be_read_is_reported_and_not_counted_on() {
    let aws = busy();
    aws.on("DescribeLifecycleHooks", |call| Some(call.refuse("AccessDenied")));
    let outcome = &aws.run(&config([scaler("a", json!({"target": 10, "duration": 600}))]))["scalers"][0];
    assert!(outcome["need"] == 4 && says(outcome, "safeguards_unread"), "{outcome}");
}
