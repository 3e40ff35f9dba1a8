//! `scale_in: drain` with real workers. AWS is mocked, and ends a worker's process when it removes its host.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::redis::Server;
use crate::support::process::{Background, Output, PYTHON};
use crate::support::*;

const SECONDS: [u32; 5] = [45, 20, 2, 2, 2];

type Hosts = Arc<Mutex<BTreeMap<String, Background>>>;

fn draining(server: &Server, layout: &str, more: Value) -> Value {
    let mut scaler = direct("a", more);
    (scaler["sources"], scaler["scale_in"], scaler["max"]) = (server.source(layout, "jobs"), json!("drain"), json!(4));
    config([scaler])
}

fn mock_group(aws: &Aws, hosts: &Hosts) {
    let [listed, ended] = [(); 2].map(|()| Arc::clone(hosts));
    aws.on("DescribeAutoScalingGroups", move |call| {
        let hosts = listed.lock().unwrap();
        let instance = |id| format!("<member><InstanceId>{id}</InstanceId><LifecycleState>InService</LifecycleState></member>");
        Some(call.xml(&format!(
            "<AutoScalingGroups><member><AutoScalingGroupName>a</AutoScalingGroupName><MinSize>0</MinSize><MaxSize>9</MaxSize>\
             <DesiredCapacity>{}</DesiredCapacity><Instances>{}</Instances></member></AutoScalingGroups>",
            hosts.len(),
            hosts.keys().map(instance).collect::<String>()
        )))
    });
    aws.on("DescribeInstances", |call| {
        let ids = (1..).map_while(|n| call.input.get(format!("Filter.1.Value.{n}")).map(text));
        let item = |id: String| {
            format!(
                "<item><instanceId>{id}</instanceId><privateDnsName>ip-10-0-0-{}.ec2.internal</privateDnsName></item>",
                &id[2..]
            )
        };
        Some(call.xml(&format!(
            "<reservationSet><item><instancesSet>{}</instancesSet></item></reservationSet>",
            ids.map(item).collect::<String>()
        )))
    });
    aws.on("TerminateInstanceInAutoScalingGroup", move |call| {
        assert_eq!(call.input["ShouldDecrementDesiredCapacity"], "true");
        ended.lock().unwrap().remove(&text(&call.input["InstanceId"])).unwrap();
        None
    });
}

fn drains_to_nothing(layout: &str, script: &str) {
    let (server, hosts) = (Server::start(), Hosts::default());
    let seconds = SECONDS.map(|seconds| seconds.to_string()).join(" ");
    Output::of(&mut server.client(&format!("{script} fill {seconds}"))).ok();
    for number in 0..4 {
        let worker =
            Background::quiet(server.client(&format!("{script} work")).env("HOST_NAME", format!("ip-10-0-0-{number}")));
        hosts.lock().unwrap().insert(format!("i-{number}"), worker);
    }
    mock_group(&server.aws, &hosts);
    eventually("every job to start", || (server.send("LLEN started") == "int(5)").then_some(()));

    let settings = draining(&server, layout, json!({}));
    server.aws.history("WorkersInDemand", 0.0);
    let mut sizes = Vec::new();
    eventually("the last worker to go", || {
        // Each tick is a cold start.
        sizes.push(server.aws.run(&settings)["scalers"][0]["fleet"]["desired"].as_u64().unwrap());
        std::thread::sleep(std::time::Duration::from_secs(1));
        hosts.lock().unwrap().is_empty().then_some(())
    });
    assert_eq!([server.send("LLEN started"), server.send("SCARD finished")], ["int(5)", "int(5)"]);
    assert!(sizes[0] == 4 && sizes.contains(&1) && server.aws.sizes_set().is_empty(), "{sizes:?}");
    server.aws.state().calls.retain(|call| !call.action.ends_with("SetDesiredCapacity"));
    let granted =
        cloudformation::actions(&cloudformation::grants(&server.aws.cli("stack --iam", &settings).ok().json()));
    let for_growth = ["autoscaling:DescribeScalingActivities", "autoscaling:SetDesiredCapacity"];
    assert_eq!(Vec::from_iter(granted.difference(&server.aws.actions_called())), for_growth);
}

#[test]
fn sidekiq_workers_go_and_every_job_finishes_once() {
    drains_to_nothing("sidekiq", "ruby tests/clients/drain.rb");
}

#[test]
fn rq_workers_go_and_every_job_finishes_once() {
    drains_to_nothing("rq", &format!("{PYTHON} tests/clients/drain.py"));
}

fn note_as_told(server: &Server, process: &str) {
    let mut connection = redis::Client::open(server.url()).unwrap().get_connection().unwrap();
    redis::cmd("LPUSH").arg(format!("backlog-scaler:note:{process}")).arg("told 1").exec(&mut connection).unwrap();
}

#[test]
fn a_shutdown_note_that_names_no_fleet_still_frees_its_host() {
    let server = Server::start();
    let mut connection = redis::Client::open(server.url()).unwrap().get_connection().unwrap();
    for (worker, host) in [("ours", "i-0"), ("theirs", "i-9")] {
        let note = format!("{} {host}", now().floor());
        redis::cmd("HSET").arg("rq:backlog-scaler:told").arg(worker).arg(note).exec(&mut connection).unwrap();
    }
    server.aws.group("a", &["InService"], "").history("WorkersInDemand", 0.0);
    server.aws.on("DescribeInstances", |call| Some(call.xml("<reservationSet></reservationSet>")));
    server.aws.run(&draining(&server, "rq", json!({})));
    assert_eq!(server.aws.inputs("TerminateInstanceInAutoScalingGroup")[0]["InstanceId"], "i-0");
    assert_eq!(server.send("HEXISTS rq:backlog-scaler:told theirs"), "int(1)");
}

#[test]
fn an_idle_worker_is_not_removed_on_a_slow_reading() {
    let (server, slow) = (Server::start(), Server::start());
    server.send("SADD resque:workers i-0:1:jobs");
    server.aws.group("a", &["InService"], "").history("WorkersInDemand", 0.0);
    server.aws.on("DescribeInstances", |call| Some(call.xml("<reservationSet></reservationSet>")));
    let mut settings = draining(&server, "resque", json!({}));
    settings["scalers"][0]["sources"] = json!([server.source("resque", "jobs"), slow.source("resque", "other")]);
    // It answers the first reading, and then falls silent.
    let (url, mut pauses) = (slow.url(), 0..1);
    server.aws.on("GetMetricStatistics", move |_| {
        let mut connection = pauses.next().map(|_| redis::Client::open(&url[..]).unwrap().get_connection().unwrap())?;
        redis::cmd("CLIENT").arg("PAUSE").arg(15_000).exec(&mut connection).unwrap();
        None
    });
    assert_mentions(server.aws.run(&settings), &["could not be read again in time"]);
    assert!(server.aws.inputs("TerminateInstanceInAutoScalingGroup").is_empty() && server.aws.sizes_set().is_empty());
    slow.send("PING");
    eventually("it to go", || server.aws.run(&settings)["scalers"][0].get("remove").cloned());
}

#[test]
fn status_names_who_is_draining() {
    let server = Server::start();
    server.send("SADD processes i-0:1\nHSET i-0:1 busy 1 quiet true info {\"hostname\":\"i-0\"}");
    server.send("HSET i-0:1:work 1 {\"queue\":\"jobs\"}");
    note_as_told(&server, "i-0:1");
    let (aws, settings) = (server.aws.group("a", &["InService"], ""), draining(&server, "sidekiq", json!({})));
    aws.on("DescribeInstances", |call| Some(call.xml("<reservationSet></reservationSet>")));
    let function = Lambda::start(aws, &settings);
    function.invoke().unwrap();
    aws.deployed(&[deployed::described("live", &settings.to_string())]).has_kept("live", &function);
    let shown = aws.cli("status --scaler a", &settings).ok().stdout;
    assert_mentions(shown, &["Draining\n  Quiet, and no capacity, but not yet free to go: i-0."]);
}

#[test]
fn an_instance_that_outweighs_the_desired_size_is_not_replaced() {
    let server = Server::start();
    server.send("SADD processes i-0:1\nHSET i-0:1 busy 0 quiet true info {\"hostname\":\"i-0\"}");
    note_as_told(&server, "i-0:1");
    server.aws.group("a", &["InService*4"], "").history("WorkersInDemand", 0.0);
    server.aws.on("DescribeInstances", |call| Some(call.xml("<reservationSet></reservationSet>")));
    server.aws.run(&draining(&server, "sidekiq", json!({})));
    assert_eq!(server.aws.inputs("TerminateInstanceInAutoScalingGroup")[0]["InstanceId"], "i-0");
    assert_eq!(server.aws.inputs("SetDesiredCapacity")[0]["DesiredCapacity"], "0");
}

#[test]
fn a_fallbacks_idle_worker_goes_first_and_its_busy_one_stays() {
    let server = Server::start();
    for (host, busy) in [("i-0", 0), ("i-7", 1), ("i-8", 0)] {
        server.send(&format!(
            "SADD processes {host}:1\nHSET {host}:1 busy {busy} quiet false info {{\"hostname\":\"{host}\"}}"
        ));
    }
    server.send("HSET i-7:1:work 1 {\"queue\":\"jobs\"}");
    let instance =
        |id| format!("<member><InstanceId>{id}</InstanceId><LifecycleState>InService</LifecycleState></member>");
    let aws =
        server.aws.group("a", &["InService"], "").history("WorkersInDemand", 0.0).history("BacklogPerInstance", 0.0);
    aws.group("b", &["InService"; 2], &format!("<Instances>{}</Instances>", ["i-7", "i-8"].map(instance).concat()));
    aws.on("DescribeInstances", |call| Some(call.xml("<reservationSet></reservationSet>")));
    let settings = draining(&server, "sidekiq", json!({"min": 1, "fallback": {"fleet": {"asg": {"name": "b"}}}}));
    assert_eq!(aws.cli("doctor", &settings).stdout.matches("(matched)").count(), 3);

    let report = aws.run(&settings);
    let told = ["i-0", "i-8"].map(|host| server.send(&format!("LLEN {host}:1-signals")));
    assert_eq!(told, ["int(0)", "int(1)"], "{report}");
    server.send("DEL i-8:1-signals\nHSET i-8:1 quiet true");
    let report = aws.run(&settings);
    let ended: Value =
        aws.inputs("TerminateInstanceInAutoScalingGroup").iter().map(|it| it["InstanceId"].clone()).collect();
    assert_eq!(ended, json!(["i-8"]), "{report}");
}

/// A service of two Fargate tasks with a Sidekiq process each, of which the first is busy.
fn service(server: &Server, more: Value) -> Value {
    let ids = ["a", "b"].map(|digit| digit.repeat(32));
    for (id, busy) in ids.iter().zip([1, 0]) {
        server.send(&format!(
            "SADD processes {id}:1\nHSET {id}:1 busy {busy} quiet false info {{\"hostname\":\"{id}-123\"}}"
        ));
    }
    server.send(&format!("HSET {}:1:work 1 {{\"queue\":\"jobs\"}}", ids[0]));
    let arns = ids.map(|id| format!("arn:aws:ecs:us-east-1:1:task/shop/{id}"));
    let tasks = arns.clone().map(|arn| json!({"taskArn": arn, "lastStatus": "RUNNING"}));
    server.aws.history("WorkersInDemand", 0.0).on("ListTasks", move |_| Some(Reply::ok(json!({"taskArns": arns}))));
    server.aws.on("DescribeTasks", move |_| Some(Reply::ok(json!({"tasks": tasks}))));
    server.aws.on("DescribeServices", |_| {
        Some(Reply::ok(
            json!({"services": [{"serviceName": "a", "status": "ACTIVE", "desiredCount": 2, "runningCount": 2}]}),
        ))
    });
    let mut settings = draining(server, "sidekiq", more);
    settings["scalers"][0]["fleet"] = json!({"ecs_service": {"cluster": "shop", "name": "a"}});
    settings
}

#[test]
fn a_service_is_left_only_the_quiet_task_to_stop() {
    let (server, idle) = (Server::start(), "b".repeat(32));
    let (settings, aws) = (service(&server, json!({})), &server.aws);
    let signals = || server.send(&format!("LLEN {idle}:1-signals"));
    aws.cli("run --dry-run", &settings).ok();
    aws.run(&service(&server, json!({"shadow": true})));
    assert_eq!(signals(), "int(0)");
    aws.run(&settings);
    aws.run(&settings);
    assert_eq!((signals(), aws.inputs("UpdateService").len()), ("int(1)".to_owned(), 0));

    server.send(&format!("DEL {idle}:1-signals\nHSET {idle}:1 quiet true"));
    let mut refusals = 0..1;
    aws.on("UpdateTaskProtection", move |_| {
        refusals.next().map(|_| Reply::ok(json!({"failures": [{"reason": "TASK_NOT_VALID"}]})))
    });
    assert_mentions(aws.failing(&settings), &["TASK_NOT_VALID"]);
    assert!(aws.inputs("UpdateService").is_empty());
    aws.run(&settings);
    let protections = aws.inputs("UpdateTaskProtection").split_off(1);
    let protection = |input: &Value| {
        json!([text(&input["tasks"][0]).ends_with(&idle), input["protectionEnabled"], input["expiresInMinutes"]])
    };
    assert_eq!(protections.iter().map(protection).collect::<Value>(), json!([[false, true, 13]]));
    assert_eq!(aws.inputs("UpdateService")[0]["desiredCount"], 1);
}

#[test]
fn doctor_shows_each_match_and_tries_the_brokers_permission_without_writing() {
    let server = Server::start();
    let settings = service(&server, json!({"health": false}));
    let findings =
        || server.aws.history("BacklogPerInstance", 0.0).cli("doctor --json", &settings).json()["findings"].take();
    assert_eq!(items(&findings()).iter().map(|finding| text(&finding["code"])).collect::<Vec<_>>(), ["matched"; 2]);
    assert_eq!(server.send("KEYS *-signals"), "array([])");
    server.send("ACL SETUSER default -lpush");
    assert_mentions(&findings()[0], &["unreadable", "the writes that `scale_in: drain` needs"]);
}
