use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tempfile::TempDir;

use super::{assert_unreadable, counts, only};
use crate::support::http::serve;
use crate::support::process::{Background, Output, free_port};
use crate::support::*;

const PROMETHEUS: &str = ".tools/prometheus/prometheus";
const VALUE: &str = "/data/result/0/value/1";

/// Over TLS, having scraped an exporter of two queues.
struct Prometheus {
    _process: Background,
    folder: TempDir,
    port: u16,
}

impl Prometheus {
    fn start() -> Self {
        let metrics = "pending{queue=\"a\"} 30\npending{queue=\"b\"} 12\nactive 3\noldest 400.5\n";
        let exporter = serve(move |_| Reply::Http {
            status: 200,
            headers: vec![("content-type", "text/plain; version=0.0.4".to_owned())],
            body: metrics.into(),
        });
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        Output::of(Command::new("scripts/make_certificate.sh").arg(folder.path())).ok();
        let targets = json!([{"targets": [format!("127.0.0.1:{exporter}")]}]);
        let scraping =
            json!({"scrape_configs": [{"job_name": "a", "scrape_interval": "5s", "static_configs": targets}]});
        let web = json!({"tls_server_config": {"cert_file": "server.pem", "key_file": "server.key"}});
        for (name, settings) in [("prometheus.yml", scraping), ("web.yml", web)] {
            std::fs::write(folder.path().join(name), settings.to_string()).unwrap();
        }
        let mut command = Command::new(std::path::absolute(PROMETHEUS).unwrap());
        command.current_dir(&folder).arg(format!("--web.listen-address=127.0.0.1:{port}"));
        command.args(["--config.file=prometheus.yml", "--web.config.file=web.yml", "--storage.tsdb.path=data"]);
        let server = Self { _process: Background::listening(&mut command, port), folder, port };
        let (aws, settings) = (Aws::start(), only(server.source("oldest")));
        eventually("the first scrape", || (aws.cli("run --dry-run", &settings).code == 0).then_some(()));
        server
    }

    fn source(&self, query: &str) -> Value {
        let url = format!("https://127.0.0.1:{}/api/v1/query?query={query}", self.port);
        json!({"http": {"url": url, "waiting": VALUE, "ca": format!("file:{}/ca.pem", self.folder.path().display())}})
    }
}

#[test]
fn prometheus_gives_a_backlog_or_a_failure_and_never_a_false_zero() {
    let (server, aws) = (Prometheus::start(), Aws::start());
    for (query, waiting) in [("sum(pending)", 42), ("pending{queue=\"b\"}", 12), ("active * 0", 0), ("active / 10", 1)]
    {
        assert_eq!(counts(&aws, &server.source(query)), json!([waiting, null, null]), "{query}");
    }

    let mut source = server.source(
        r#"sum(pending) or label_replace(sum(active), "n", "1", "", "") or label_replace(max(oldest), "n", "2", "", "")"#,
    );
    source["http"]["running"] = "/data/result/1/value/1".into();
    source["http"]["oldest_seconds"] = "/data/result/2/value/1".into();
    aws.group("a", &["InService"], "");
    let outcome = Lambda::start(&aws, &config([direct("a", json!({"sources": source}))])).outcome();
    assert_eq!(json!([outcome["waiting"], outcome["running"], outcome["oldest_seconds"]]), json!([42, 3, 400.5]));
    assert!(says(&outcome, "late") && aws.sizes_set()[0].parse::<u32>().unwrap() > 1, "{outcome}");

    for (query, cause) in [
        ("sum(no_such_metric)", "has nothing at"),
        ("active * 0 / 0", "not a number"),
        ("active / 0", "above 1e12"),
        ("-active", "negative"),
        ("pending", "several series"),
        ("sum(", "400 Bad Request"),
    ] {
        assert_unreadable(server.source(query), cause);
    }
    let mut unverified = server.source("active");
    unverified["http"]["ca"].take();
    assert_unreadable(unverified, "certificate");
}

fn answering(status: u16, body: &str, waiting: &str) -> Value {
    let body = body.to_owned();
    let port = serve(move |_| Reply::status(status, &body));
    json!({"http": {"url": format!("http://127.0.0.1:{port}/jsz"), "waiting": waiting}})
}

#[test]
fn a_pointer_finds_a_number_in_any_json() {
    for (body, pointer) in [
        ("7", ""),
        ("\u{feff}{\"n\": 7}", "/n"),
        (r#"{"a/b": {"~": [1, " 7 ", 2]}, "z": 1}"#, "/a~1b/~0/1"),
        (r#"{"0": 6.5e0, "1": {"0": 1}}"#, "/0"),
    ] {
        assert_eq!(counts(&Aws::start(), &answering(200, body, pointer))[0], 7, "{body}");
    }
}

#[test]
fn what_is_not_a_count_is_a_failed_read_that_quotes_nothing() {
    let huge = format!(r#"{{"n": 1, "more": "{}"}}"#, "x".repeat(1 << 20));
    for (status, body, cause) in [
        (200, r#"{"n": null}"#, "has nothing"),
        (200, "5", "has nothing"),
        (200, r#"{"n": 0, "n": 9}"#, "twice"),
        (200, r#"{"n": ""}"#, "not a number"),
        (200, r#"{"n": false}"#, "not a number"),
        (200, r#"{"n": []}"#, "not a number"),
        (200, r#"{"n": "hunter2"}"#, "not a number"),
        (200, r#"{"n": -0.5}"#, "negative"),
        (200, r#"{"n": 1, "cut"#, "not JSON"),
        (200, "", "not JSON"),
        (200, &huge, "larger than 1 MiB"),
        (206, r#"{"n": 0}"#, "206"),
        (401, "hunter2", "Check `headers`"),
    ] {
        assert_unreadable(answering(status, body, "/n"), cause);
    }
    let mut source = answering(200, r#"{"n": 1}"#, "/n");
    source["http"]["running"] = "/busy".into();
    assert_unreadable(source, "`running`");
}

#[test]
fn a_secret_header_goes_to_its_server_and_along_no_redirect() {
    let visits = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&visits);
    let elsewhere = serve(move |_| Reply::ok(counter.fetch_add(1, Ordering::SeqCst)));
    let port = serve(move |request| match (request.path.as_str(), request.header("authorization")) {
        ("/moved", _) => Reply::Http {
            status: 302,
            headers: vec![("location", format!("http://127.0.0.1:{elsewhere}/"))],
            body: vec![],
        },
        (_, "Bearer hunter2") => Reply::ok(request.header("x-tenant")),
        _ => Reply::status(401, ""),
    });
    let source = |path: &str, tenant: &str| {
        let headers = json!({"Authorization": "ssm:/api#header", "X-Tenant": tenant});
        json!({"http": {"url": format!("http://127.0.0.1:{port}{path}"), "waiting": "", "headers": headers}})
    };
    let aws = Aws::start();
    aws.state().parameters.insert("/api".into(), r#"{"header": "Bearer hunter2"}"#.into());
    let tenants = config([json!({"name": "a", "sources": [source("/", "3"), source("/", "4"), source("/", "4")]})]);
    let report = aws.run(&tenants);
    assert_eq!(report["scalers"][0]["waiting"], 7);
    aws.assert_least_privilege(&tenants);

    let moved = aws.failing(&only(source("/moved", "3")));
    assert_mentions(&moved, &["302", "No redirect"]);
    assert_eq!(visits.load(Ordering::SeqCst), 0);
    aws.state().parameters.insert("/api".into(), r#"{"header": "Bearer\nhunter2"}"#.into());
    let broken = aws.failing(&tenants);
    assert_mentions(&broken, &["Authorization", "one line"]);
    assert!(!format!("{report}{moved}{broken}").contains("hunter2"));
}

#[test]
fn a_result_that_could_mean_several_things_is_a_failed_read() {
    let one = json!({"metric": {}, "value": [1, "3"]});
    let range = json!({"metric": {}, "values": [[1, "3"], [2, "9"]]});
    for (reply, pointer, cause) in [
        (json!({"data": {"result": [one, one]}}), VALUE, "several series"),
        (json!({"data": {"result": [range]}}), "/data/result/0/values/0/1", "several times"),
        (json!({"data": {"result": [one]}, "warnings": ["a store is down"]}), VALUE, "partial"),
        (json!({"data": {"result": [one]}, "isPartial": true}), VALUE, "partial"),
    ] {
        assert_unreadable(answering(200, &reply.to_string(), pointer), cause);
    }
}

#[test]
fn a_hundred_large_replies_that_end_slowly_fit_the_function() {
    use std::io::{Read, Write};

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            std::thread::spawn(move || {
                let body = format!(r#"{{"n": 1, "more": "{}"}}"#, "x".repeat((1 << 20) - 30));
                let _ = stream.read(&mut [0; 4096])?;
                write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len() + 1)?;
                std::thread::sleep(std::time::Duration::from_secs(3));
                stream.write_all(b" ")?;
                stream.read(&mut [0])
            });
        }
    });
    let peak = |count: usize| {
        let source = |n| json!({"http": {"url": format!("http://127.0.0.1:{port}/{n}"), "waiting": "/n"}});
        let function = Lambda::start(
            &Aws::start(),
            &config([json!({"name": "a", "sources": Value::from_iter((0..count).map(source))})]),
        );
        assert_eq!(function.outcome()["waiting"], count);
        function.peak_mib()
    };
    let [one, hundred] = [1, 100].map(peak);
    println!("peak: {one} MiB for one, {hundred} for a hundred");
    assert!(hundred - one < 80.0, "{one} {hundred}");
}
