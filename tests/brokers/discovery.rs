//! `init` and `doctor` find the queues on a Redis.

use super::redis::Server;
use crate::support::process::free_port;
use crate::support::*;

#[test]
fn init_drafts_each_framework_on_a_server_and_every_draft_counts_its_jobs() {
    let server = Server::start();
    server.send(
        "SADD queues mail default\nLPUSH queue:mail {}\n\
         SADD resque:queues files\nLPUSH resque:queue:files {} {}\n\
         SADD rq:queues rq:queue:high\nLPUSH rq:queue:high 1 2 3\n\
         HSET shop:video:meta opts.maxLenEvents 1\nLPUSH shop:video:wait 1 2 3 4\n\
         SADD _kombu.binding.celery celery\x06\x16\x06\x16celery\nLPUSH celery {} {} {} {} {}\n\
         SADD _kombu.binding.celery.pidbox \x06\x16\x06\x16host.celery.pidbox\n\
         LPUSH app_queues:sms {} {} {} {} {} {}\nLPUSH app_queues:sms:notify 1\n\
         SADD user:queues favourites\nHSET user:7:meta name x",
    );
    let draft = server.aws.cli(&format!("init --url {}", server.url()), &Value::Null).ok().stdout;
    let report = server.aws.run(&json!(draft));
    let found: Value = items(&report["scalers"]).iter().map(|it| (text(&it["name"]), it["waiting"].clone())).collect();
    assert_eq!(found, json!({"sidekiq": 1, "resque": 2, "rq": 3, "bullmq": 4, "celery": 5, "laravel": 6}), "{draft}");
    assert_eq!(draft.matches("- redis:").count(), 7, "{draft}");
}

#[test]
fn no_password_goes_into_a_draft() {
    let port = free_port();
    let server = Server::on(port, "");
    server.send("SADD queues mail\nLPUSH queue:mail {}\nCONFIG SET requirepass hunter2");
    server.aws.pair("a", [0, 0, 0], 1);
    server.aws.on("DescribeInstances", |call| Some(call.xml("<reservationSet></reservationSet>")));
    let at = format!("127.0.0.1:{port}");
    for url in [format!(":hunter2@{at}"), format!("default:hunter2@{at}/0"), format!("{at}?pool=5&PassWord=hunter2")] {
        let output = server.aws.cli(&format!("init --asg a --url redis://{url}"), &Value::Null).ok();
        assert!(!format!("{output:?}").contains("hunter2"), "{output:?}");
        assert_mentions(&output.stdout, &["control: direct", "scale_in: drain", "shadow: true"]);
        let function = Lambda::with(&server.aws, &[("CONFIG", &output.stdout), ("QUEUE_PASSWORD", "hunter2")]);
        assert_eq!(function.outcome()["waiting"], 1);
    }
    for url in [format!("redis://:hunter2x@{at}"), format!("redis://:hunter2/@{at}"), format!("amqp://:hunter2@{at}")] {
        let output = server.aws.cli(&format!("init --url {url}"), &Value::Null);
        assert!(output.code == 1 && !format!("{output:?}").contains("hunter2"), "{output:?}");
    }
}

#[test]
fn doctor_names_jobs_in_a_queue_that_no_scaler_lists() {
    let server = Server::start();
    server.send(&format!("SADD queues default mail exports idle\nLPUSH queue:exports{}", " {}".repeat(20_000)));
    server.send("LPUSH queue:mail {}\nHSET bull:video:meta opts.maxLenEvents 1\nLPUSH bull:video:wait 1 2");
    let mut mail = server.source("sidekiq", "mail");
    mail["redis"]["url"] = json!(server.url() + "/0");
    let settings = config([
        json!({"name": "a", "sources": [server.source("sidekiq", "default"), server.source("bullmq", "audio")]}),
        json!({"name": "b", "sources": mail}),
    ]);
    for command in ["doctor --json", "doctor --json --scaler a"] {
        let findings = server.aws.cli(command, &settings).json()["findings"].take();
        let unlisted: Vec<_> = items(&findings).iter().filter(|it| it["code"] == "unlisted_queue").collect();
        assert_eq!(unlisted.len(), 2, "{findings}");
        assert_mentions(text(&unlisted[0]["text"]), &["20000 jobs", "\"exports\""]);
        assert_mentions(text(&unlisted[1]["text"]), &["2 jobs", "\"video\""]);
    }
}

#[test]
fn init_reads_what_workers_say_of_themselves() {
    let queues = Vec::from_iter((0..16).map(|number| format!("q{number}")));
    let info = |host| json!({"hostname": host, "concurrency": 5, "queues": queues});
    let sidekiq = format!(
        "SADD queues q0\nSADD processes a:1 a:2 b:1 b:2 dead:1\nHSET a:1 info {0}\nHSET a:2 info {0}\nHSET b:1 info {1}\nHSET b:2 info {1}",
        info("a"),
        info("b")
    );
    let rq = "SADD rq:queues rq:queue:high\nSADD rq:workers rq:worker:1\nHSET rq:worker:1 hostname a queues high,low";
    let resque = "SADD resque:queues high\nSADD resque:workers a:1:high,low a:2:high,mail* a:3:high";
    for (keys, sources, concurrency) in [(sidekiq.as_str(), 16, 10), (rq, 2, 1), (resque, 2, 3)] {
        let server = Server::start();
        server.send(keys);
        let draft = server
            .aws
            .pair("a", [0; 3], 1)
            .cli(&format!("init --asg a --url {}", server.url()), &Value::Null)
            .ok()
            .stdout;
        assert_eq!(draft.matches("- redis:").count(), sources, "{draft}");
        assert_mentions(draft, &[&format!("concurrency: {concurrency}  # as the live workers say"), "scale_in: drain"]);
    }
}

#[test]
fn init_finds_the_work_queues_of_rabbitmq() {
    let port = http::serve(|request| {
        match (request.path.starts_with("/api/queues?"), request.header("authorization")) {
            (_, login) if login != "Basic bWU6aHVudGVyMg==" => Reply::status(401, ""),
            (true, _) => Reply::ok(json!([
                {"name": "mail", "vhost": "/"}, {"name": "video", "vhost": "shop"}, {"name": "log", "vhost": "/", "type": "stream"},
                {"name": "celeryev.1", "vhost": "/", "auto_delete": true},
            ])),
            _ => Reply::ok(json!({"messages_ready": request.path.len(), "messages_unacknowledged": 0})),
        }
    });
    let aws = Aws::start();
    let output = aws.cli(&format!("init --url http://me:hunter2@127.0.0.1:{port}"), &Value::Null).ok();
    assert!(
        output.stdout.matches("- rabbitmq:").count() == 2 && !format!("{output:?}").contains("hunter2"),
        "{output:?}"
    );
    let report = Lambda::with(&aws, &[("CONFIG", &output.stdout), ("QUEUE_PASSWORD", "hunter2")]).invoke().unwrap();
    let waiting = Value::from_iter(items(&report["scalers"]).iter().map(|it| it["waiting"].clone()));
    assert_eq!(waiting, json!(["/api/queues/%2F/mail".len(), "/api/queues/shop/video".len()]));
}
