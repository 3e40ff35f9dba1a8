//! The commands, and the configuration's errors, where there are two fleets or a budget.

use super::{NO_SPOT, fargate_behind_spot, group, shortage, two_groups};
use crate::support::aws::policy;
use crate::support::cloudformation::{grants, parse, resources};
use crate::support::*;

#[test]
fn a_wrong_key_is_named_with_its_cause() {
    let fallback = |key: &str, value: Value| json!({"fallback": {"fleet": {"asg": {"name": "b"}}, key: value}});
    let mut unpriced = fallback("price", Value::Null);
    unpriced["budget"] = json!({"per_day": 5});
    let spot = fargate_behind_spot()["scalers"][0]["fleet"].take();
    let no_subnets = json!({"ecs_tasks": {"cluster": "c", "task_definition": "t", "launch_type": "fargate_spot"}});
    for (more, words) in [
        (json!({"fallback": {"price": 1}}), ["fallback", "fleet"]),
        (json!({"fallback": {"asg": {"name": "b"}}}), ["asg", "fleet"]),
        (fallback("fleet", json!({"asg": {"name": "a"}})), ["fallback.fleet", "must differ"]),
        (json!({"fleet": spot, "fallback": {"fleet": spot}}), ["fallback.fleet", "must differ"]),
        (fallback("fleet", no_subnets), ["fallback.fleet.ecs_tasks.subnets", "at least one subnet"]),
        (fallback("max", json!(0)), ["fallback.max", "1 or more"]),
        (fallback("price", json!(-1)), ["fallback.price", "from 0"]),
        (fallback("startup", json!("soon")), ["fallback.startup", "soon"]),
        (json!({"control": "publish", "latency": "1h"}), ["fallback", "only `control: direct`"]),
        (json!({"budget": {"zone": "UTC"}}), ["budget", "per_day"]),
        (json!({"budget": 400}), ["budget", "per_day"]),
        (json!({"budget": {"per_day": 0}}), ["budget.per_day", "above 0"]),
        (json!({"budget": {"per_day": 5, "zone": "Paris"}}), ["budget.zone", "Paris"]),
        (json!({"budget": {"per_day": 5}, "price": null}), ["price", "a `budget` needs"]),
        (unpriced, ["fallback.price", "a `budget` needs"]),
        (json!({"fleet": spot, "warm_startup": 30}), ["warm_startup", "Auto Scaling group"]),
    ] {
        let output = Aws::start().cli("doctor --offline", &two_groups(more));
        assert_eq!(output.code, 2, "{output:?}");
        assert_mentions(output.stderr, &words);
    }
}

#[test]
fn doctor_warns_of_a_minimum_that_the_budget_cannot_pay_for() {
    let findings = |per_day: f64| {
        let settings = two_groups(json!({"min": 2, "budget": {"per_day": per_day}}));
        Aws::start().cli("doctor --offline", &settings).stdout
    };
    assert_mentions(findings(14.0), &["`min: 2` costs 14.4 a day"]);
    assert!(!findings(15.0).contains("a day"));
}

#[test]
fn doctor_checks_the_fallback_as_it_does_the_first_fleet() {
    let (aws, settings) = (shortage(NO_SPOT), two_groups(json!({"latency": "1h", "duration": "5m"})));
    let said = |part: &str| {
        let found = aws.history("BacklogPerInstance", 1.0).cli("doctor --json", &settings).json()[part].take();
        items(&found).iter().map(|it| format!("{} {}\n", text(&it["code"]), text(&it["text"]))).collect::<String>()
    };
    let hook = "<LifecycleHooks><member><LifecycleHookName>backlog-scaler-guard</LifecycleHookName><LifecycleTransition>\
                autoscaling:EC2_INSTANCE_TERMINATING</LifecycleTransition></member></LifecycleHooks>";
    aws.on("DescribeLifecycleHooks", move |call| (call.input["AutoScalingGroupName"] == "a").then(|| call.xml(hook)));
    let rival = format!("<ScalingPolicies>{}</ScalingPolicies>", policy("p", "b", 5.0));
    aws.on("DescribePolicies", move |call| (call.input["AutoScalingGroupName"] == "b").then(|| call.xml(&rival)));
    aws.group("b", &["InService"], "<MinSize>1</MinSize>");
    let findings = said("findings");
    assert_mentions(
        &findings,
        &[
            "refused AWS has no capacity",
            "fallback_in_use The first fleet delivers only",
            "rival_policy In the fallback: The policy \"p\"",
            "fallback_minimum The fallback's own minimum is 1",
            "unprotected_jobs In the fallback:",
        ],
    );
    assert!(!findings.contains("on_fallback") && findings.matches("rival_policy").count() == 1, "{findings}");
    assert_mentions(said("remarks"), &["unguarded In the fallback: The group lacks the hook"]);

    let missing = aws.cli("doctor", &two_groups(json!({"fallback": {"fleet": {"asg": {"name": "c"}}}})));
    assert!(missing.code == 1 && missing.stdout.contains("group \"c\": it does not exist"), "{missing:?}");
}

#[test]
fn the_stated_cost_has_the_two_further_metrics() {
    let metrics = |more| {
        let lines = Aws::start().cli("doctor --offline --json", &two_groups(more)).ok().json()["cost"]["lines"].take();
        items(&lines).iter().find(|line| line["item"] == "Custom metrics").unwrap()["quantity"].as_f64().unwrap()
    };
    assert_eq!(metrics(json!({"budget": {"per_day": 5}})), metrics(json!({"fallback": null})) + 2.0);
}

#[test]
fn the_report_prices_each_fleets_minutes() {
    let (aws, minute) = (Aws::start(), this_minute());
    for (metric, workers) in [("Workers a", 4.0), ("FallbackWorkers a", 1.0)] {
        aws.state()
            .recorded
            .insert(metric.into(), (5..35).map(|age| (minute - f64::from(age) * 60.0, workers)).collect());
    }
    let report = |more| aws.cli("report --since 1h", &two_groups(more)).ok().stdout;
    assert_mentions(report(json!({})), &["0.95", "The fallback ran 30 of"]);
    assert_mentions(report(json!({"fallback": {"fleet": {"asg": {"name": "b"}}}})), &["The fallback has no `price`"]);
}

#[test]
fn init_offers_a_fallback_to_a_fleet_that_is_all_spot() {
    let aws = Aws::start();
    let draft = |fleet| aws.queue("a", [0; 3]).cli(&format!("init --queue a {fleet}"), &Value::Null).ok().stdout;
    for (base, percent, is_offered) in [(0, 0, true), (2, 0, false), (0, 50, false)] {
        let mix = format!(
            "<MixedInstancesPolicy><InstancesDistribution><OnDemandBaseCapacity>{base}</OnDemandBaseCapacity>\
             <OnDemandPercentageAboveBaseCapacity>{percent}</OnDemandPercentageAboveBaseCapacity>\
             </InstancesDistribution></MixedInstancesPolicy>"
        );
        aws.group("a", &[], &mix);
        assert_eq!(draft("--asg a").contains("# fallback:"), is_offered);
    }
    group(&aws, "a", 0, 0);
    assert!(!draft("--asg a").contains("fallback"));

    aws.on("DescribeServices", |_| {
        let strategy = json!([{"capacityProvider": "FARGATE"}, {"capacityProvider": "FARGATE_SPOT", "weight": 1}]);
        Some(Reply::ok(
            json!({"services": [{"serviceName": "a", "status": "ACTIVE", "capacityProviderStrategy": strategy}]}),
        ))
    });
    let taken_up = draft("--ecs-service shop/a").replace("# fallback:", "fallback:");
    assert_mentions(aws.cli("stack --iam", &json!(taken_up)).ok().stdout, &["service/shop/NAME"]);
}

#[test]
fn the_gpu_example_deploys_and_runs_with_both_groups_guarded() {
    let (aws, example) = (shortage(NO_SPOT), parse(&std::fs::read_to_string("examples/gpu-spot.yaml").unwrap()));
    let created = resources(&aws.cli("stack --guard --dashboard", &example).ok().stdout, json!({}));
    let module = aws.cli("stack --guard --dashboard --format terraform", &example).ok().stdout;
    assert_eq!(module.matches("resource \"aws_autoscaling_lifecycle_hook\"").count(), 2);
    for group in ["render-spot", "render-on-demand"] {
        let is_hook = |it: &Value| it["AutoScalingGroupName"] == group && it["DefaultResult"].is_string();
        assert!(created.as_object().unwrap().values().any(is_hook), "{group}");
        let granted = grants(&created["GuardPolicyOfRenders"]["PolicyDocument"]);
        assert!(
            granted.iter().any(|[action, arn, _]| action.ends_with("SetInstanceProtection") && arn.ends_with(group))
        );
        assert_mentions(&created["Dashboard"]["DashboardBody"], &[group, "FallbackWorkers", "Spent", "budget"]);
    }

    group(aws.queue("renders", [900, 2, 0]), "render-spot", 2, 40);
    group(&aws, "render-on-demand", 0, 0);
    aws.enforce(&aws.cli("stack --iam", &example).ok().json());
    let deployed = text(&created["Function"]["Environment"]["Variables"]["CONFIG"]);
    Lambda::with(&aws, &[("CONFIG", &deployed)]).invoke().unwrap();
    // A day on which the clocks go back is an hour longer, and pays for one fewer.
    let sizes = super::sizes(&aws);
    assert!(matches!(sizes["render-on-demand"].as_u64(), Some(19 | 20)), "{sizes}");
}
