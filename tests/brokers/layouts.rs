//! What each Redis layout shows on a bad day, written as the frameworks' sources lay it out.

use super::redis::Server;
use super::{assert_unreadable, only};
use crate::support::process::free_port;
use crate::support::*;

impl Server {
    /// The first tick of a `direct` scaler with no workers.
    fn outcome(&self, source: Value, more: Value) -> Value {
        let mut scaler = direct("a", more);
        scaler["sources"] = source;
        self.aws.group("a", &[], "").run(&config([scaler]))["scalers"][0].take()
    }

    fn stream(&self) -> Value {
        let mut stream = self.source("stream", "jobs");
        stream["redis"]["group"] = json!("g");
        stream
    }

    fn commands(&self) -> u64 {
        let stats = self.send("INFO stats");
        stats.split("total_commands_processed:").nth(1).unwrap().split('\\').next().unwrap().parse().unwrap()
    }
}

fn many(count: u32, each: impl Fn(u32) -> String) -> String {
    (0..count).map(each).collect()
}

#[test]
fn celerys_one_task_among_thousands_is_always_seen_by_its_binding() {
    let server = Server::start();
    server.send(&format!("HSET unacked{}", many(3000, |n| format!(r#" {n} [{{}},"","other"]"#))));
    server.send("HSET unacked ours [{},\"media\",\"media.video\"] topic [{},\"all\",\"a.b.c\"]");
    server.send(
        "SADD _kombu.binding.media media.video\x06\x16\x06\x16video\nSADD _kombu.binding.all a.#\x06\x16^a\x06\x16wide",
    );
    for queue in ["video", "wide"] {
        assert_eq!(server.counts("celery", queue), json!([0, 1, 0]));
    }
    server.send("ZADD unacked_index 5 ours");
    let outcome = server.outcome(server.source("celery", "video"), json!({}));
    assert!(outcome["running"] == 0 && outcome["wanted"] == 1 && says(&outcome, "abandoned"), "{outcome}");
}

#[test]
fn a_celery_task_that_was_handed_back_before_its_time_wakes_nobody() {
    let server = Server::start();
    server.send(r#"RPUSH jobs {"headers":{"eta":"2200-01-01T00:00:00+00:00"}}"#);
    let outcome = server.outcome(server.source("celery", "jobs"), json!({}));
    assert_eq!(json!([outcome["waiting"], outcome["delayed"], outcome["wanted"]]), json!([0, 1, 0]));
}

#[test]
fn entries_that_were_trimmed_away_do_not_wait() {
    let server = Server::start();
    server.send(&format!(
        "XGROUP CREATE jobs g 0 MKSTREAM{}",
        many(500, |n| format!("\nXADD jobs MAXLEN 100 {} a b", n + 1))
    ));
    assert_eq!(super::counts(&server.aws, &server.stream()), json!([100, 0, null]));
    server.send("XREADGROUP GROUP g one NOACK STREAMS jobs >");
    assert_eq!(super::counts(&server.aws, &server.stream()), json!([0, 0, null]));
    server.send("XADD jobs MAXLEN 100 * a b");
    assert_eq!(super::counts(&server.aws, &server.stream()), json!([1, 0, null]));
}

#[test]
fn what_a_dead_worker_holds_calls_for_one_worker_until_that_has_had_its_chance() {
    let server = Server::start();
    server.send(&format!("XGROUP CREATE jobs g 0 MKSTREAM{}", many(300, |n| format!("\nXADD jobs {} a b", n + 1))));
    server.send(
        r#"XREADGROUP GROUP g dead STREAMS jobs >
        ZADD rq:wip:jobs 5 expired
        LPUSH bull:jobs:active 1 2 3
        SADD resque:workers h:1:jobs
        SET resque:worker:h:1:jobs {"queue":"jobs"}"#,
    );
    for (seconds, (wanted, code)) in [(700, (1, "abandoned")), (7200, (0, "stranded"))] {
        let (ids, beat) = (many(300, |n| format!(" {}", n + 1)), jiff::Timestamp::from_second(now() as i64 - seconds));
        server.send(&format!("XCLAIM jobs g dead 0{ids} IDLE {seconds}000"));
        server.send(&format!("HSET resque:workers:heartbeat h:1:jobs {}", beat.unwrap()));
        for (source, wanted, code) in [
            (server.stream(), wanted, code),
            (server.source("resque", "jobs"), wanted, code),
            (server.source("rq", "jobs"), 1, "abandoned"),
            (server.source("bullmq", "jobs"), 1, "abandoned"),
        ] {
            let outcome = server.outcome(source, json!({}));
            assert!(outcome["wanted"] == wanted && outcome["running"] == 0 && says(&outcome, code), "{outcome}");
        }
    }
    server.send("SET bull:jobs:2:lock token");
    assert_eq!(server.counts("bullmq", "jobs"), json!([0, 1, 0]));
}

#[test]
fn a_laravel_job_outlives_its_reservation_for_as_long_as_a_job_may_take() {
    let server = Server::start();
    server.send(&format!("ZADD queues:jobs:reserved {} job", now() - 4200.0));
    let counts = [json!({"latency": "9h", "longest": "3h"}), json!({})].map(|keys| {
        let outcome = server.outcome(server.source("laravel", "jobs"), keys);
        json!([outcome["waiting"], outcome["running"]])
    });
    assert_eq!(counts, [json!([0, 1]), json!([1, 0])]);
}

#[test]
fn recurring_jobs_keep_a_worker_unless_their_scheduler_runs_elsewhere() {
    let server = Server::start();
    for (layout, schedule) in [
        ("sidekiq", "SADD cron_jobs:default cron_job:default:nightly"),
        ("sidekiq", "SADD cron_jobs cron_job:nightly"),
        ("sidekiq", "HSET schedules nightly {}"),
        ("sidekiq", "SET periodic-version 1"),
        ("resque", "HSET resque:persistent_schedules nightly {}"),
        ("rq", "ZADD rq:cron_schedulers 1 name"),
    ] {
        let mut source = server.source(layout, "jobs");
        server.send("FLUSHALL");
        assert_eq!(server.outcome(source.clone(), json!({}))["wanted"], 0);
        server.send(schedule);
        let outcome = server.outcome(source.clone(), json!({}));
        assert!(outcome["wanted"] == 1 && outcome["bound_by"] == "scheduler", "{outcome}");
        source["redis"]["scheduler"] = json!("elsewhere");
        assert_eq!(server.outcome(source, json!({}))["wanted"], 0);
    }
}

#[test]
fn a_name_that_the_framework_has_never_noted_is_no_silent_zero() {
    let server = Server::start();
    server.send("SADD queues jobs\nSADD resque:queues jobs\nSADD rq:queues rq:queue:jobs\nSET bull:jobs:id 7");
    for layout in ["sidekiq", "resque", "rq", "bullmq"] {
        let is_unknown = |queue| says(&server.outcome(server.source(layout, queue), json!({})), "unknown_queue");
        assert_eq!(["jobs", "Jobs"].map(is_unknown), [false, true], "{layout}");
    }
}

#[test]
fn a_replica_that_has_not_synced_is_a_failed_read() {
    let replica = Server::on(free_port(), &format!("--replicaof 127.0.0.1 {}", free_port()));
    assert_unreadable(replica.source("list", "jobs"), "not in step with its primary");
    replica.send("ACL SETUSER default -@all +@read");
    assert_unreadable(replica.source("list", "jobs"), "not in step with its primary");
}

#[test]
fn laravels_keys_are_read_in_both_forms() {
    let server = Server::start();
    server.send("RPUSH queues:{default} 1 2 3 4 5");
    assert_eq!(
        [server.counts("laravel", "default"), server.counts("laravel", "{default}")],
        [json!([5, 0, 0]), json!([5, 0, 0])]
    );
}

#[test]
fn a_repointed_url_is_followed_and_its_last_value_serves_meanwhile() {
    let (old, new) = (Server::start(), Server::start());
    let (aws, point_at) =
        (&old.aws, |server: &Server| old.aws.state().parameters.insert("/redis".into(), server.url()));
    new.send("RPUSH jobs 1 2 3");
    point_at(&old);
    let function = Lambda::ahead(
        aws,
        &only(json!({"redis": {"url": "ssm:/redis", "layout": "list", "queue": "jobs"}})).to_string(),
        0.0,
    );
    assert_eq!(function.outcome()["waiting"], 0);
    point_at(&new);
    function.set_clock(200.0);
    assert_eq!(function.outcome()["waiting"], 3);
    aws.on("GetParameter", |call| Some(call.refuse("ThrottlingException")));
    function.set_clock(400.0);
    assert_eq!(function.outcome()["waiting"], 3);
}

#[test]
fn the_frameworks_limits_and_pauses_are_kept() {
    let server = Server::start();
    server.send(&format!("LPUSH bull:jobs:wait{0}\nRPUSH resque:queue:jobs{0}", many(300, |n| format!(" {n}"))));
    for (limit, wanted) in [("max 12 duration 60000", 5), ("concurrency 3", 3)] {
        server.send(&format!("HSET bull:jobs:meta {limit}"));
        assert_eq!(server.outcome(server.source("bullmq", "jobs"), json!({}))["wanted"], wanted);
    }
    server.send("SET resque:pause-all-workers true");
    assert_eq!(server.counts("resque", "jobs"), json!([0, 0, 0]));
}

#[test]
fn sidekiqs_shared_keys_are_read_once_and_within_bounds() {
    let server = Server::start();
    server.send(&format!("SADD processes live{}", many(24_000, |n| format!(" dead:{n}"))));
    server.send("HSET live busy 1\nHSET live:work 1 {\"queue\":\"q1\"}\nLPUSH queue:q1 {} {}");
    let padding = "x".repeat(100_000);
    (0..10).for_each(|part| {
        _ = server.send(&format!(
            "ZADD retry{}",
            many(100, |n| format!(r#" 9000000000 {{"queue":"other","args":"{part}-{n}{padding}"}}"#))
        ))
    });
    let sources: Value = (0..4).map(|n| server.source("sidekiq", &format!("q{n}"))).collect();
    let (before, function) =
        (server.commands(), Lambda::start(&server.aws, &config([json!({"name": "a", "sources": sources})])));
    let outcome = function.outcome();
    assert_eq!(
        json!([outcome["waiting"], outcome["running"], outcome["value"], outcome["at_least"]]),
        json!([2, 1, 3.0, ["delayed"]])
    );
    assert!(server.commands() - before < 1000 && function.peak_mib() < 64.0, "{} MiB", function.peak_mib());
}

#[test]
fn a_huge_schedule_is_counted_or_said_to_be_cut_short() {
    let server = Server::start();
    let add = |from: u32| {
        server.send(&format!("ZADD schedule{}", many(20_000, |n| format!(r#" {0} {{"queue":"a","n":{0}}}"#, from + n))))
    };
    let three =
        config([json!({"name": "a", "sources": (["a", "b", "c"].map(|queue| server.source("sidekiq", queue)))})]);
    add(0);
    assert_eq!(server.aws.run(&three)["scalers"][0]["waiting"], 20_000);
    add(20_000);
    let outcome = &server.aws.run(&three)["scalers"][0];
    assert!(outcome["waiting"].as_u64() > Some(20_000) && outcome["at_least"] == json!(["waiting"]), "{outcome}");
    assert_unreadable(server.source("sidekiq", "rare"), "may be uncounted");
}

#[test]
fn workers_are_ordered_for_scheduled_jobs_only_once_they_are_near() {
    let server = Server::start();
    let due = now() + 50.0 * 60.0;
    server.send(&format!("ZADD schedule{}", many(20_000, |n| format!(r#" {due} {{"queue":"jobs","n":{n}}}"#))));
    let keys = json!({"sources": server.source("sidekiq", "jobs"), "on_time": "99%", "duration": 1, "concurrency": 5});
    let function = Lambda::ahead(server.aws.group("a", &[], ""), &config([direct("a", keys)]).to_string(), 0.0);
    let wanted = [0.0, 30.0, 46.0, 47.5].map(|minutes| {
        function.set_clock(minutes * 60.0);
        function.outcome()["wanted"].as_u64().unwrap()
    });
    assert_eq!(wanted, [0, 0, 0, 16]);
    assert_mentions(function.outcome(), &["20000 messages are expected from", "since they are scheduled"]);
}

#[test]
fn ages_are_read_where_they_are_sound() {
    let (server, then) = (Server::start(), now().floor() - 400.0);
    let (milliseconds, date) = (then * 1000.0, jiff::Timestamp::from_second(then as i64).unwrap());
    server.send(&format!(
        r#"LPUSH queue:seconds {{"enqueued_at":{then}.5}} {{}}
        LPUSH queue:milliseconds {{"enqueued_at":{milliseconds}}}
        RPUSH rq:queue:jobs 7
        HSET rq:job:7 enqueued_at {date}
        LPUSH bull:jobs:wait 1
        HSET bull:jobs:1 timestamp {milliseconds} opts {{}}
        LPUSH bull:retried:wait 1
        HSET bull:retried:1 timestamp {milliseconds} processedOn {milliseconds}
        RPUSH queues:jobs {{"createdAt":{then},"attempts":0,"delay":null}}
        RPUSH queues:retried {{"createdAt":{then},"attempts":1}}
        XGROUP CREATE jobs g 0 MKSTREAM
        XADD jobs {milliseconds} a b"#
    ));
    let sound =
        [("sidekiq", "seconds"), ("sidekiq", "milliseconds"), ("rq", "jobs"), ("bullmq", "jobs"), ("laravel", "jobs")];
    for source in sound.map(|(layout, queue)| server.source(layout, queue)).into_iter().chain([server.stream()]) {
        let outcome = server.outcome(source, json!({"health": true}));
        assert!(
            (399.0..600.0).contains(&outcome["oldest_seconds"].as_f64().unwrap()) && says(&outcome, "late"),
            "{outcome}"
        );
    }
    assert_eq!(
        (server.aws.values("AgeOfOldestMessage", "a").len(), server.aws.values("Unhealthy", "a")),
        (6, vec![1.0; 6])
    );
    for layout in ["bullmq", "laravel"] {
        assert_eq!(server.outcome(server.source(layout, "retried"), json!({}))["oldest_seconds"], Value::Null);
    }
}

#[test]
fn the_duration_is_learned_from_whatever_a_layout_offers_and_recalled() {
    let server = Server::start();
    let ended = now().floor() * 1000.0;
    server.send(&many(100, |n| {
        format!(
            "ZADD bull:jobs:completed {ended} {n}\nHSET bull:jobs:{n} processedOn {} finishedOn {ended}\n",
            ended - 60_000.0
        )
    }));
    server.send("SADD rq:workers:jobs rq:worker:w\nHSET rq:worker:w queues jobs successful_job_count 200 total_working_time 12000");
    for layout in ["bullmq", "rq"] {
        assert_eq!(server.outcome(server.source(layout, "jobs"), json!({}))["duration"]["seconds"], 60.0);
    }

    server.send(&format!("SADD processes p\nHSET p:work{}", many(10, |n| format!(r#" {n} {{"queue":"jobs"}}"#))));
    server.aws.group("a", &["InService"; 10], "").state().keeps_metrics = true;
    let settings = config([direct("a", json!({"sources": server.source("sidekiq", "jobs")}))]).to_string();
    let function = Lambda::ahead(&server.aws, &settings, 0.0);
    for minute in 0..6 {
        server.send("INCRBY stat:processed 5");
        function.set_clock(f64::from(minute) * 60.0);
        function.outcome();
    }
    let recalled = &Lambda::ahead(&server.aws, &settings, 360.0).outcome()["duration"];
    assert!(
        recalled["basis"] == "remembered" && (recalled["seconds"].as_f64().unwrap() - 120.0).abs() < 12.0,
        "{recalled}"
    );
}

#[test]
fn doctor_offers_the_name_of_a_queue_that_exists() {
    let server = Server::start();
    server.send("SADD queues within_5_minutes mailers");
    let findings = server
        .aws
        .history("QueueSize", 0.0)
        .cli("doctor --json", &only(server.source("sidekiq", "within_5_mins")))
        .json();
    assert_eq!(findings["findings"][0]["fix"], "Did you mean \"within_5_minutes\"?");
}
