//! `${Name}` in a configuration.

use super::deployed_config;
use crate::support::cloudformation::{grants, parse, resources};
use crate::support::process::Output;
use crate::support::*;

/// A name in each place that takes one, as `name` spells it.
fn estate(name: impl Fn(&str) -> String) -> Value {
    let service = json!({"ecs_service": {"cluster": name("Cluster"), "name": name("Service")}});
    let queues = json!({"sqs": {"queue": [name("Queue"), format!("{}-b.fifo", name("Stage"))]}});
    let role = format!("arn:aws:iam::1:role/{}", name("Stage"));
    let tasks = json!({"ecs_tasks": {"cluster": name("Cluster"), "task_definition": name("Stage"), "roles": [role]}});
    let retarget = json!({"retarget": {"policy": "p"}});
    json!({
        "scalers": [
            scaler("a", json!({"sources": queues, "fleet": service, "target": 5, "max": 9, "guard": true})),
            direct("b", json!({"fleet": {"asg": {"name": name("Group")}}, "control": retarget, "latency": 900, "guard": true})),
            direct("c", json!({"fleet": tasks, "max": 9})),
        ],
        "clusters": {"name": "d", "cluster": name("Cluster"), "asg": name("Hosts")},
    })
}

fn values() -> Value {
    ["Cluster", "Service", "Queue", "Stage", "Group", "Hosts"]
        .map(|name| (name, name.to_lowercase()))
        .into_iter()
        .collect()
}

fn referring() -> Value {
    config([direct("a", json!({"sources": {"sqs": {"queue": "${Jobs}"}}, "fleet": {"asg": {"name": "${Workers}"}}}))])
}

#[test]
fn a_stack_with_parameters_deploys_what_one_with_their_values_does() {
    let stack = |settings| Aws::start().cli("stack --dashboard --scalable-targets create", &settings).ok().stdout;
    let (open, closed) = (stack(estate(|name| format!("${{{name}}}"))), stack(estate(str::to_lowercase)));
    for name in values().as_object().unwrap().keys() {
        assert!(parse(&open)["Parameters"][name]["AllowedPattern"].is_string(), "{name}");
    }
    // Some logical ids come from names, and statements are sorted by them.
    let [open, closed] = [open, closed].map(|template| {
        let mut created = resources(&template, values());
        let each = created.as_object_mut().unwrap().values_mut().map(|resource| {
            resource["ScalingTargetId"].take();
            let policy = resource.get("PolicyDocument").or(resource.pointer("/Policies/0/PolicyDocument"));
            policy.map_or(resource.clone(), |policy| json!(grants(policy)))
        });
        each.collect::<Vec<_>>()
    });
    assert_eq!(open, closed);
}

#[test]
fn terraform_gets_variables() {
    let module = Aws::start().cli("stack --format terraform", &referring()).ok().stdout;
    assert_mentions(module, &["variable \"jobs\"", ":${var.jobs}\"", "queue: ${var.jobs}\\n", "Name/${var.workers}\""]);
}

#[test]
fn commands_and_the_function_take_the_values_from_the_environment() {
    let (aws, settings) = (Aws::start(), referring().to_string());
    aws.pair("q", [200, 0, 0], 2);
    let given = [("CONFIG", settings.as_str()), ("Jobs", "q"), ("Workers", "q")];
    Lambda::with(&aws, &given).invoke().unwrap();
    Output::of(aws.command().arg("run").envs(given)).ok();
    assert_eq!(aws.backlog("a"), [100.0; 2]);
    assert_mentions(Output::of(aws.command().args(["stack", "--iam"]).envs(given)).ok().stdout, &["*:q\""]);

    aws.state().calls.clear();
    let unset = ["line 1", "`${Workers}` has no value; set the environment variable Workers"];
    assert_mentions(Lambda::with(&aws, &given[..2]).invoke().unwrap_err(), &unset);
    for command in ["run", "stack --iam", "doctor", "report"] {
        let output = Output::of(aws.command().args(command.split(' ')).envs(given).env("Workers", ""));
        assert_mentions(&output.stderr, &unset);
        assert_eq!(output.code, 2);
    }
    for command in ["doctor --offline", "simulate --burst 5"] {
        aws.cli(command, &referring()).ok();
    }
    assert!(aws.inputs("GetQueueUrl").is_empty());
}

#[test]
fn a_configuration_in_parameter_store_gets_its_values_from_the_stack() {
    let aws = Aws::start();
    aws.pair("q", [200, 0, 0], 2).state().parameters.insert("/mine".into(), referring().to_string());
    let template = aws.cli("stack --config ssm:/mine", &Value::Null).ok().stdout;
    let variables = resources(&template, json!({"Jobs": "q", "Workers": "q"}))["Function"]["Environment"].take();
    assert_eq!(variables["Variables"], json!({"CONFIG": "ssm:/mine", "Jobs": "q", "Workers": "q"}));
    aws.deployed(&[json!({"FunctionName": "s", "Environment": variables})]).cli("run --stack s", &Value::Null).ok();
    assert_eq!(aws.backlog("a"), [100.0]);
}

#[test]
fn the_longest_values_fit_every_limit() {
    let each = |n| json!({"sources": {"sqs": {"queue": format!("${{Q{n}}}")}}, "fleet": {"asg": {"name": format!("${{G{n}}}")}}});
    for count in [9, 60] {
        let settings = config((0..count).map(|n| direct(&format!("s{n}"), each(n))));
        let names = (0..count).flat_map(|n| [format!("Q{n}"), format!("G{n}")]);
        let values = names.map(|name| (name.clone(), format!("{name:x<128}"))).collect();
        let created = resources(&Aws::start().cli("stack", &settings).ok().stdout, values);
        assert!(text(deployed_config(&created)).len() <= 4000);
        assert!(created.as_object().unwrap().values().all(|it| it["PolicyDocument"].to_string().len() <= 6144));
    }
}

#[test]
fn other_text_stays_text() {
    let source = json!({"postgres": {"url": "ssm:/url", "query": "SELECT/**/'${Text}'"}});
    let more = json!({"name": "${Text}", "sources": [source, {"sqs": {"queue": "${Jobs}"}}], "fleet": {"asg": {"name": "${AWS::Region}"}}});
    let template = Aws::start().cli("stack --dashboard", &config([scaler("a", more)])).ok().stdout;
    assert!(parse(&template)["Parameters"]["Text"].is_null());
    let created = resources(&template, json!({"Jobs": "q", "Text": "wrong"}));
    assert_mentions(text(deployed_config(&created)), &["name: ${Text}", "'${Text}'", "${AWS::Region}", "queue: q\n"]);
}

#[test]
fn a_name_that_cannot_be_a_parameter_is_refused() {
    for (name, format, cause) in [
        ("${Role}", "sam", "has its own Role"),
        ("${SubnetIds}", "sam", "has its own SubnetIds"),
        ("${Name}", "terraform", "has its own Name"),
        ("${job_queue}", "sam", "letters and digits"),
        ("${Jobs", "sam", "expected a queue's name"),
    ] {
        let settings = config([scaler("a", json!({"sources": {"sqs": {"queue": name}}}))]);
        let output = Aws::start().cli(&format!("stack --format {format}"), &settings);
        assert!(output.code == 2 && output.stderr.contains(cause), "{output:?}");
    }
    let twice = ["a", "b"].map(|name| direct(name, json!({"fleet": {"asg": {"name": "${Workers}"}}})));
    assert_mentions(Aws::start().cli("stack", &config(twice)).stderr, &["group \"${Workers}\""]);
}
