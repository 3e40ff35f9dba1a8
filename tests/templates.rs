//! `template.yaml` and `stack`, against each other and against what the function really does.

mod guard;
mod parameters;

use std::collections::BTreeSet;

use crate::support::aws::policy;
use crate::support::cloudformation::{actions, grants, resources, role_grants};
use crate::support::process::Output;
use crate::support::*;

fn template(more: Value) -> Value {
    let mut parameters = json!({
        "QueueName": "jobs", "AutoScalingGroupName": "jobs", "TargetMessagesPerInstance": "12", "CreateDashboard": "true",
        "LatencySeconds": "900", "SecondsPerMessage": "25", "WorkerStartupSeconds": "90", "ScaleIn": "gradual",
        "AlarmTopicArn": "topic",
    });
    parameters.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    resources(&std::fs::read_to_string("template.yaml").unwrap(), parameters)
}

fn stack(settings: &Value) -> Value {
    resources(&Aws::start().cli("stack --dashboard", settings).ok().stdout, json!({"AlarmTopicArn": "topic"}))
}

fn deployed_config(resources: &Value) -> &Value {
    &resources["Function"]["Environment"]["Variables"]["CONFIG"]
}

/// One tick of the deployed function, in an account that makes it use every call it may.
fn tick(resources: &Value, policy_id: &str) -> (Aws, Value) {
    let aws = Aws::start();
    aws.queue("jobs", [500, 0, 0]).short_group("jobs", 2);
    aws.traffic(6.0, 10.0).policies(&policy(&format!("{policy_id}.PolicyName"), "jobs", 12.0));
    let report = Lambda::with(&aws, &[("CONFIG", &text(deployed_config(resources)))]).invoke_with("{}", 9.0).unwrap();
    (aws, report)
}

/// CloudFormation takes numbers as text too.
fn loosely(value: &Value) -> Value {
    match value {
        Value::Object(map) => map.iter().map(|(key, value)| (key, loosely(value))).collect(),
        other => text(other).parse::<f64>().map_or_else(|_| other.clone(), Value::from),
    }
}

const MODES: [&str; 3] = ["publish", "retarget", "direct"];

#[test]
fn the_role_allows_exactly_the_calls_made() {
    for mode in MODES {
        let resources = template(json!({"Control": mode}));
        assert_eq!(actions(&role_grants(&resources)), tick(&resources, "Policy").0.actions_called(), "{mode}");
        assert_eq!(resources.get("Policy").is_some(), mode != "direct");
    }
}

#[test]
fn the_policy_and_the_silence_alarm_watch_exactly_what_is_published() {
    for (interval, period, resolution) in [("60", Value::Null, 60), ("10", json!("10"), 1)] {
        let resources = template(json!({"IntervalSeconds": interval, "LatencySeconds": "", "ScaleIn": ""}));
        let (aws, report) = tick(&resources, "Policy");
        let (tracking, datum) = (&resources["Policy"]["TargetTrackingConfiguration"], &aws.data()[0]);
        let published = json!([aws.inputs("PutMetricData")[0]["Namespace"], datum["MetricName"], datum["Dimensions"]]);
        for watcher in [&tracking["CustomizedMetricSpecification"], &resources["SilenceAlarm"]] {
            assert_eq!(json!([watcher["Namespace"], watcher["MetricName"], watcher["Dimensions"]]), published);
        }
        assert_eq!(
            (&tracking["CustomizedMetricSpecification"]["Period"], &datum["StorageResolution"]),
            (&period, &json!(resolution))
        );
        assert_eq!(loosely(&tracking["TargetValue"]), report["scalers"][0]["target"]);
    }
}

#[test]
fn the_template_is_in_step_with_stack() {
    let broker = json!({
        "QueueName": "", "BrokerSource": "redis: {url: ssm:/redis, layout: rq, queue: jobs}", "BrokerSecretParameter": "/redis",
        "IntervalSeconds": "30", "ScaleIn": "never",
    });
    let managed = "/aws/reference/secretsmanager/shop/redis";
    let in_secrets_manager = serde_json::from_str(&broker.to_string().replace("/redis", managed)).unwrap();
    let choices = [
        json!({"Control": "direct", "Shadow": "true"}),
        json!({"Control": "direct", "Shadow": "true", "Health": "true", "Holds": "false"}),
        json!({"Control": "direct", "Health": "false", "Holds": "/shop/holds"}),
        json!({"Shadow": "true"}),
        json!({"Health": "true", "Holds": "/shop/holds", "MinInstances": "1", "MaxInstances": "9"}),
        json!({"BrokerSource": "http: {url: ssm:/api#url, waiting: /n}", "BrokerSecretParameter": "/api"}),
    ];
    let modes = MODES.map(|mode| json!({"Control": mode}));
    for parameters in modes.into_iter().chain([broker, in_secrets_manager]).chain(choices) {
        let mut written = template(parameters.clone());
        let mut generated = stack(deployed_config(&written));
        assert_eq!(role_grants(&written), role_grants(&generated), "{parameters}");
        assert_eq!(loosely(&written["Policy"]), loosely(&generated["PolicyOfJobs"]), "{parameters}");
        assert_eq!(written["HealthAlarm"], generated["HealthOfJobs"], "{parameters}");
        assert_eq!(
            written["HealthAlarm"].is_object(),
            parameters["Health"] == "true" || parameters == json!({"Control": "direct"})
        );
        for resources in [&mut written, &mut generated] {
            resources["Function"]["Environment"].take();
        }
        for id in ["Function", "Log", "ErrorsAlarm", "TroubleAlarm"] {
            assert_eq!(written[id], generated[id], "{parameters}");
        }
    }
}

#[test]
fn the_templates_bounds_and_shadow_reach_the_function() {
    for (parameters, sizes) in [
        (json!({"Control": "direct", "MaxInstances": "13"}), &["13"][..]),
        (json!({"Control": "direct", "MinInstances": "90"}), &["90"]),
        (json!({"Control": "direct", "MinInstances": "90", "Shadow": "true"}), &[]),
    ] {
        assert_eq!(tick(&template(parameters), "Policy").0.sizes_set(), sizes);
    }
}

#[test]
fn every_parameter_is_described() {
    let generated = Aws::start().cli("stack --config examples/ecs/scalers.yaml", &Value::Null).ok().stdout;
    let written =
        ["template.yaml", "examples/playground/template.yaml"].map(|path| std::fs::read_to_string(path).unwrap());
    for template in written.into_iter().chain([generated]) {
        for (name, definition) in cloudformation::parse(&template)["Parameters"].as_object().unwrap() {
            assert!(definition["Description"].is_string(), "{name}");
        }
    }
}

#[test]
fn every_metric_on_a_dashboard_is_one_that_something_publishes() {
    let by_aws = [
        "AWS/SQS ApproximateNumberOfMessagesVisible QueueName jobs",
        "AWS/SQS ApproximateNumberOfMessagesNotVisible QueueName jobs",
        "AWS/SQS ApproximateAgeOfOldestMessage QueueName jobs",
        "AWS/AutoScaling GroupInServiceInstances AutoScalingGroupName jobs",
    ];
    for mode in MODES {
        let written = template(json!({"Control": mode}));
        for (resources, policy_id) in [(&written, "Policy"), (&stack(deployed_config(&written)), "PolicyOfJobs")] {
            let data = tick(resources, policy_id).0.data();
            let by_us = data.iter().map(|datum| {
                format!(
                    "BacklogScaler {} Scaler {}",
                    text(&datum["MetricName"]),
                    text(&datum["Dimensions"][0]["Value"])
                )
            });
            let published: BTreeSet<_> = by_us.chain(by_aws.map(str::to_owned)).collect();
            let dashboard: Value = serde_json::from_str(&text(&resources["Dashboard"]["DashboardBody"])).unwrap();
            let lines = items(&dashboard["widgets"]).iter().flat_map(|widget| items(&widget["properties"]["metrics"]));
            let named: BTreeSet<_> =
                lines.map(|line| items(line).iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")).collect();
            assert!(named.len() >= 5 && named.is_subset(&published), "{mode}: {named:?}");
        }
    }
}

#[test]
fn names_stay_text() {
    let (name, group) = ("${AWS::Region} \"x\": #y", "a*b ${Secret} 'c'\\");
    let control = json!({"retarget": {"policy": "p"}});
    let more =
        json!({"name": name, "fleet": {"asg": {"name": group}}, "control": control, "latency": 300, "duration": 25});
    let resources = stack(&config([scaler("jobs", more)]));
    let deployed = &cloudformation::parse(&text(deployed_config(&resources)))["scalers"][0];
    assert_eq!([&deployed["name"], &deployed["fleet"]["asg"]["name"]], [name, group]);
    assert_mentions(json!(role_grants(&resources)), &["autoScalingGroupName/a${*}b ${$}{Secret} 'c'"]);
    let title = |resources: &Value, pointer| {
        serde_json::from_str::<Value>(&text(&resources["Dashboard"]["DashboardBody"]))
            .unwrap()
            .pointer(pointer)
            .map(text)
            .unwrap()
    };
    assert_eq!(title(&resources, "/widgets/0/properties/title"), format!("{name}: messages"));
    assert_eq!(
        title(&template(json!({"AutoScalingGroupName": "a\"b\\"})), "/widgets/2/properties/metrics/0/3"),
        "a\"b\\"
    );
}

#[test]
fn sixty_queues_fit_one_stack_and_its_roles_limits() {
    let settings = config(
        (0..60).map(|number| direct(&format!("a-queue-with-quite-a-long-name-{number}"), json!({"health": true}))),
    );
    let resources = stack(&settings);
    let all = || resources.as_object().unwrap().iter();
    assert_eq!(deployed_config(&resources), "ssm:/backlog-scaler/jobs/");
    assert_eq!(all().filter(|(id, _)| id.starts_with("ScalerSettings")).count(), 60);
    let documents = all()
        .filter_map(|(_, resource)| resource.get("PolicyDocument").or(resource.pointer("/Policies/0/PolicyDocument")));
    let granted = documents.inspect(|document| assert!(document.to_string().len() <= 6144)).flat_map(grants);
    let writes = granted
        .filter(|[action, ..]| action == "autoscaling:SetDesiredCapacity" || action == "ssm:GetParametersByPath");
    assert_eq!(writes.count(), 60 + 4);
}

#[test]
fn hundreds_of_scalers_share_parameters_that_the_function_reads_whole() {
    let name = |number| format!("queue-{number}");
    let publishing = config((0..400).map(|number| scaler(&name(number), json!({"target": 5}))));
    for settings in [publishing, config((0..300).map(|number| direct(&name(number), json!({}))))] {
        let aws = Aws::start();
        let resources = resources(&aws.cli("stack", &settings).ok().stdout, json!({}));
        for resource in resources.as_object().unwrap().values() {
            aws.state()
                .parameters
                .extend(resource.get("Tier").map(|_| (text(&resource["Name"]), text(&resource["Value"]))));
            assert!(resource["PolicyDocument"].to_string().len() <= 6144);
        }
        let granted = |origin: &str, settings| grants(&aws.cli(&format!("stack --iam {origin}"), settings).ok().json());
        let read_back = granted(&format!("--config {}", text(deployed_config(&resources))), &Value::Null);
        assert!(granted("", &settings).is_subset(&read_back));
    }
}

#[test]
fn grants_name_what_iam_checks() {
    let database = |url| json!({"postgres": {"url": url, "username": "me", "iam": true, "layout": "oban"}});
    let redis = |url| json!({"redis": {"url": url, "layout": "list", "queue": "q"}});
    for (source, arn) in [
        (redis("ssm:/x:3"), "ssm:eu-west-1:1:parameter/x"),
        (redis("ssm:x:live"), "ssm:eu-west-1:1:parameter/x"),
        (redis("ssm:arn:aws:ssm:us-east-2:2:parameter/x"), "ssm:us-east-2:2:parameter/x"),
        (redis("ssm:arn:aws:ssm:us-east-2:2:parameter/x:3"), "ssm:us-east-2:2:parameter/x"),
        (redis("ssm:/aws/reference/secretsmanager/x:AWSPREVIOUS"), "secretsmanager:eu-west-1:1:secret:x-??????"),
        (redis("ssm:/x:3#url"), "ssm:eu-west-1:1:parameter/x"),
        (redis("ssm:/aws/reference/secretsmanager/x#url"), "secretsmanager:eu-west-1:1:secret:x-??????"),
        (database("postgres://a.b.us-east-2.rds.amazonaws.com/db"), "rds-db:us-east-2:1:dbuser:*/me"),
        (database("ssm:/url"), "rds-db:*:1:dbuser:*/me"),
    ] {
        let settings = config([scaler("a", json!({"sources": source}))]);
        let policy = Aws::start().cli("stack --iam --region eu-west-1 --account 1", &settings).ok().stdout;
        assert_mentions(policy, &[&format!("\"arn:aws:{arn}\"")]);
    }
}

#[test]
fn terraform_logs_as_sam_does_and_can_be_applied_in_each_region() {
    let terraform = |settings| Aws::start().cli("stack --format terraform --dashboard", &settings);
    let module = terraform(config([direct("a", json!({}))])).ok().stdout;
    let module = module.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_mentions(
        module,
        &[
            "logging_config { log_group = aws_cloudwatch_log_group.log.name log_format = \"JSON\" }",
            "\"role\" { name = \"${var.name}-${local.region}\"",
            "dashboard_name = \"${var.name}-${local.region}\"",
            "parameter/backlog-scaler-holds/BacklogScaler/*",
            "\"health_of_a\"",
        ],
    );
    let refused = terraform(config(
        (0..40).map(|number| direct(&format!("q{number}"), json!({"name": format!("{{{{{number}")}))),
    ));
    assert_mentions(refused.stderr, &["Parameter Store refuses `{{`"]);
}

#[test]
fn what_cannot_be_deployed_is_refused_with_the_way_out() {
    let redis = json!({"redis": {"url": "redis://:hunter2@host", "layout": "list", "queue": "q"}});
    for (settings, cause) in [
        (
            config((0..600).map(|number| scaler(&format!("q{number}"), json!({"target": 5})))),
            "split the scalers over several stacks",
        ),
        (config([scaler("a", json!({"sources": redis}))]), "holds a password"),
        (config([scaler("a", json!({"name": "{{resolve:ssm:x}}"}))]), "rename"),
    ] {
        let output = Aws::start().cli("stack", &settings);
        assert_mentions(&output.stderr, &[cause]);
        assert!(output.code == 2 && output.stdout.is_empty() && !output.stderr.contains("hunter2"));
    }
}

#[test]
fn no_template_shows_a_password_wherever_the_url_holds_it() {
    let stack = |source| Aws::start().cli("stack", &config([scaler("a", json!({"sources": source}))]));
    let redis = |url| json!({"redis": {"url": url, "layout": "list", "queue": "q"}});
    let postgres = |url| json!({"postgres": {"url": url, "layout": "oban"}});
    for (source, cause) in [
        (postgres("postgres://h/db?password=hunter2"), "holds a password"),
        (postgres("postgres://h/db?PASSWORD=a@hunter2"), "holds a password"),
        (postgres("postgres://h/db?sslpassword=hunter2"), "`sslpassword`"),
        (postgres("postgres://me:1/hunter2@h/db"), "Percent-encode"),
        (json!({"http": {"url": "https://h?access_token=hunter2", "waiting": "/n"}}), "holds a password"),
        (json!({"http": {"url": "https://h", "waiting": "/n", "headers": {"X-Api-Key": "hunter2"}}}), "ssm:/path"),
        (json!({"http": {"url": "http://h", "waiting": "/n", "headers": {"X": "env:A"}}}), "in clear"),
        (
            json!({"http": {"url": "https://h", "waiting": "/n", "headers": {"Cookie:hunter2": null}}}),
            "names and values",
        ),
        (redis("redis://hunter2@h"), "holds a password"),
        (redis("rediss://h?password=hunter2"), "holds a password"),
        (json!({"rabbitmq": {"url": "https://hunter2@h", "queue": "q"}}), "holds a password"),
    ] {
        let output = stack(source);
        assert_mentions(&output.stderr, &[cause]);
        assert!(output.code == 2 && !format!("{output:?}").contains("hunter2"), "{output:?}");
    }
    let mut with_user = redis("redis://reader@h");
    with_user["redis"]["password"] = "ssm:/password".into();
    for source in [with_user, postgres("postgres://reader@h/db")] {
        assert_mentions(stack(source).ok().stdout, &["reader@h"]);
    }
}

#[test]
fn the_policy_alone_names_the_given_partition_and_account() {
    let policy =
        Aws::start().cli("stack --iam --region cn-north-1 --account 123456789012", &config([scaler("a", json!({}))]));
    assert_mentions(policy.ok().stdout, &["\"arn:aws-cn:sqs:cn-north-1:123456789012:a\""]);
}

#[test]
fn generated_files_are_up_to_date() {
    let read = |path| std::fs::read_to_string(path).unwrap();
    let printed = |arguments| Aws::start().cli(arguments, &Value::Null).ok().stdout;
    let ecs = printed("stack --config examples/ecs/scalers.yaml --code ../.. --dashboard --guard");
    assert!(
        ecs == read("examples/ecs/template.yaml") && printed("schema") == read("docs/schema.json"),
        "run `make examples`"
    );
    let playground = cloudformation::parse(&read("examples/playground/template.yaml"));
    let script =
        &playground["Resources"]["LaunchTemplate"]["Properties"]["LaunchTemplateData"]["UserData"]["Fn::Base64"]["Sub"];
    assert!(text(script).contains(&read("examples/playground/worker.py")), "run `make examples`");
}

#[test]
fn the_local_try_out_publishes_what_the_template_does() {
    let aws = Aws::start();
    aws.pair("jobs", [200, 5, 3], 5);
    let deployed = template(json!({"LatencySeconds": "", "SecondsPerMessage": "", "ScaleIn": ""}));
    aws.run(deployed_config(&deployed));
    Output::of(aws.command().arg("run").envs([("QUEUE_NAME", "jobs"), ("ASG_NAME", "jobs")])).ok();
    let published = aws.data().into_iter().filter(|datum| datum["MetricName"] == "BacklogPerInstance");
    assert_eq!(published.map(|datum| datum["Value"].clone()).collect::<Vec<_>>(), [41.0, 41.0]);
}

#[test]
fn the_templates_example_of_a_target_is_true() {
    let template = cloudformation::parse(&std::fs::read_to_string("template.yaml").unwrap());
    let about = text(&template["Parameters"]["TargetMessagesPerInstance"]["Description"]);
    let (command, result) = about.split_once("`backlog-scaler ").unwrap().1.split_once("` gives ").unwrap();
    assert_eq!(Aws::start().cli(command, &Value::Null).ok().stdout.trim(), result.trim_end_matches('.'));
}

#[test]
fn an_alarm_that_fires_on_missing_data_waits_for_the_first_ticks() {
    let example = std::fs::read_to_string("examples/ecs/scalers.yaml").unwrap();
    for resources in [template(json!({"Control": "direct"})), stack(&example.into())] {
        let all = resources.as_object().unwrap().values();
        let alarms: Vec<_> = all.filter(|resource| resource["TreatMissingData"] == "breaching").collect();
        assert!(alarms.len() >= 2);
        assert!(alarms.iter().all(|alarm| alarm["WarmUpConfiguration"]["WarmUpPeriodDurationInMinutes"] == 10));
    }
}

#[test]
fn a_grant_to_stop_tasks_is_pointed_out() {
    let tasks = json!({"fleet": {"ecs_tasks": {"cluster": "c", "task_definition": "d"}}, "max": 9});
    for (more, stops) in [(tasks, true), (json!({}), false)] {
        for flags in ["", "--iam", "--format terraform"] {
            let output = Aws::start().cli(&format!("stack {flags}"), &config([direct("a", more.clone())])).ok();
            assert_eq!([output.stdout, output.stderr].map(|text| text.contains("ecs:StopTask")), [stops; 2]);
        }
    }
}

#[test]
fn a_template_written_from_a_deployment_keeps_its_hooks_and_its_parameters() {
    let (aws, settings) = (Aws::start(), config([direct("a", json!({})), direct("b", json!({}))]));
    aws.state().parameters.insert("/mine".into(), config([direct("a", json!({"guard": true}))]).to_string());
    for (flags, settings) in [("--guard", &settings), ("--config ssm:/mine", &Value::Null)] {
        let first = aws.cli(&format!("stack {flags}"), settings).ok().stdout;
        let created = resources(&first, json!({}));
        assert!(created["GuardHookOfA"].is_object());
        aws.deployed(&[deployed::described("s", &text(deployed_config(&created)))]);
        assert_eq!(aws.cli("stack --stack s", &Value::Null).ok().stdout, first);
    }
}
