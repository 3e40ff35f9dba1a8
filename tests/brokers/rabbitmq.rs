use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{assert_unreadable, counts, only};
use crate::support::process::{Background, Output, PYTHON, free_port};
use crate::support::*;

/// Debian's script on the PATH insists on its own user and folders; this one does not.
const SERVER: &str = "/usr/lib/rabbitmq/bin/rabbitmq-server";

struct Broker {
    folder: TempDir,
    amqp: u16,
    http: u16,
    https: u16,
}

impl Broker {
    fn new() -> Self {
        let (folder, [amqp, http, https]) = (TempDir::new().unwrap(), [(); 3].map(|()| free_port()));
        Output::of(Command::new("scripts/make_certificate.sh").arg(folder.path())).ok();
        let at = folder.path().display();
        // Left to the plugin, statistics may be turned on only after a restart has recovered the queues, which then give none.
        let settings = format!(
            "listeners.tcp.1 = 127.0.0.1:{amqp}\ndistribution.listener.interface = 127.0.0.1\n\
             management.tcp.ip = 127.0.0.1\nmanagement.tcp.port = {http}\n\
             collect_statistics = fine\ncollect_statistics_interval = 500\n\
             management.ssl.ip = 127.0.0.1\nmanagement.ssl.port = {https}\n\
             management.ssl.certfile = {at}/server.pem\nmanagement.ssl.keyfile = {at}/server.key\n"
        );
        std::fs::write(folder.path().join("rabbitmq.conf"), settings).unwrap();
        std::fs::write(folder.path().join("plugins"), "[rabbitmq_management].").unwrap();
        Self { folder, amqp, http, https }
    }

    /// The broker, and Erlang's name server, which would otherwise outlive it.
    fn start(&self) -> [Background; 2] {
        let (names, at) = (free_port(), self.folder.path());
        let epmd = Background::listening(
            Command::new("epmd").args(["-address", "127.0.0.1", "-port", &names.to_string()]),
            names,
        );
        let mut server = Command::new(if Path::new(SERVER).exists() { SERVER } else { "rabbitmq-server" });
        server
            .current_dir(at)
            .env("HOME", at)
            .env("RABBITMQ_NODENAME", "test@localhost")
            .env("ERL_EPMD_PORT", names.to_string());
        server.env("RABBITMQ_DIST_PORT", free_port().to_string()).env("ERL_EPMD_ADDRESS", "127.0.0.1");
        for (name, file) in [
            ("CONFIG_FILE", "rabbitmq.conf"),
            ("ENABLED_PLUGINS_FILE", "plugins"),
            ("MNESIA_BASE", "data"),
            ("LOG_BASE", "log"),
        ] {
            server.env(format!("RABBITMQ_{name}"), at.join(file));
        }
        [Background::listening(&mut server, self.amqp), epmd]
    }

    fn source(&self, login: &str, queue: &str) -> Value {
        json!({"rabbitmq": {"url": format!("http://{login}@127.0.0.1:{}", self.http), "queue": queue}})
    }
}

/// Statistics come some seconds late.
#[track_caller]
fn shows(function: &Lambda, expected: [u64; 2]) {
    let mut seen = Vec::new();
    eventually("the broker's statistics", || {
        let counts =
            function.invoke().map(|report| ["waiting", "running"].map(|key| report["scalers"][0][key].as_u64()));
        if !seen.contains(&counts) {
            eprintln!("Waiting for {expected:?}, and saw {counts:?}");
            seen.push(counts.clone());
        }
        (counts == Ok(expected.map(Some))).then_some(())
    });
}

#[test]
fn ready_and_unacknowledged_messages_and_every_fault() {
    let (broker, aws) = (Broker::new(), Aws::start());
    let running = broker.start();
    let mut client = Command::new(PYTHON);
    let client = Background::quiet(client.args([
        "tests/clients/rabbitmq.py",
        &broker.amqp.to_string(),
        &broker.http.to_string(),
    ]));
    let function = Lambda::start(&aws, &only(broker.source("guest:guest", "jobs")));
    shows(&function, [2, 1]);

    let elsewhere = json!({"rabbitmq": {
        "url": format!("https://watcher:p%40ss@localhost:{}/api/", broker.https), "vhost": "shop/eu", "queue": "a b#c",
        "ca": std::fs::read_to_string(broker.folder.path().join("ca.pem")).unwrap(),
    }});
    shows(&Lambda::start(&aws, &only(elsewhere.clone())), [2, 1]);
    assert_eq!(counts(&aws, &elsewhere), json!([2, 1, null]));

    assert_unreadable(broker.source("guest:guest", "missing"), "404");
    assert_unreadable(broker.source("guest:hunter2", "jobs"), "401");
    running[0].signal("STOP");
    assert_unreadable(broker.source("guest:hunter2", "jobs"), "no answer before the deadline");
    running[0].signal("CONT");

    drop((client, running));
    assert_unreadable(broker.source("guest:hunter2", "jobs"), "Check that the broker is up");
    let _restarted = broker.start();
    shows(&function, [3, 0]);
}

#[test]
fn a_reply_without_counts_is_not_zero() {
    let port = http::serve(|_| Reply::ok(json!({"name": "jobs", "vhost": "/"})));
    assert_unreadable(json!({"rabbitmq": {"url": format!("http://127.0.0.1:{port}"), "queue": "jobs"}}), "no counts");
}

#[test]
fn the_duration_is_learned_from_the_brokers_acknowledgements() {
    let (aws, acknowledged) = (Aws::start(), std::sync::atomic::AtomicU64::new(0));
    let source = replying(move |_| {
        let acknowledged = acknowledged.fetch_add(1200, std::sync::atomic::Ordering::Relaxed);
        json!({"messages_ready": 0, "messages_unacknowledged": 100, "message_stats": {"ack": acknowledged}})
    });
    let settings = config([direct("a", json!({"sources": source, "concurrency": 50}))]).to_string();
    let function = Lambda::ahead(aws.group("a", &["InService"; 2], ""), &settings, 0.0);
    function.outcome();
    function.set_clock(60.0);
    assert_eq!(function.outcome()["duration"]["seconds"].as_f64().unwrap().round(), 5.0);
}

fn replying(reply: impl Fn(&str) -> Value + Send + Sync + 'static) -> Value {
    let port = http::serve(move |request| Reply::ok(reply(&request.path)));
    json!({"rabbitmq": {"url": format!("http://127.0.0.1:{port}"), "queue": "jobs"}})
}

#[test]
fn a_stream_is_refused_and_totals_are_asked_for() {
    assert_unreadable(
        replying(|_| json!({"type": "stream", "messages_ready": 9, "messages_unacknowledged": 0})),
        "it is a stream",
    );
    let counts_if_asked = |path: &str| match path.contains("enable_queue_totals=true") {
        true => json!({"messages_ready": 4, "messages_unacknowledged": 1}),
        false => json!({"name": "jobs"}),
    };
    assert_eq!(counts(&Aws::start(), &replying(counts_if_asked)), json!([4, 1, null]));
}

#[test]
fn a_consumer_that_acknowledges_automatically_is_not_a_stall() {
    let (aws, delivered) = (Aws::start(), std::sync::atomic::AtomicU64::new(0));
    let source = replying(move |_| {
        let delivered = delivered.fetch_add(12, std::sync::atomic::Ordering::Relaxed);
        json!({
            "messages_ready": 20, "messages_unacknowledged": 0, "consumer_details": [{"ack_required": false}],
            "message_stats": {"ack": 0, "deliver_no_ack": delivered, "deliver_get": delivered},
        })
    });
    let settings = config([direct("a", json!({"sources": source}))]).to_string();
    let function = Lambda::ahead(aws.group("a", &["InService"; 5], ""), &settings, 0.0);
    for minute in 0..12 {
        function.set_clock(f64::from(minute) * 60.0);
        let outcome = function.outcome();
        assert!(outcome["running"].is_null() && outcome["unhealthy"] == false && outcome["wanted"] == 5, "{outcome}");
    }
}

#[test]
fn a_single_active_consumer_is_one_worker() {
    let source = replying(
        |_| json!({"messages_ready": 300, "messages_unacknowledged": 0, "arguments": {"x-single-active-consumer": true}}),
    );
    assert_eq!(
        Aws::start().group("a", &[], "").run(&config([direct("a", json!({"sources": source}))]))["scalers"][0]["wanted"],
        1
    );
}
