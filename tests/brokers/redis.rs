use std::process::Command;

use tempfile::TempDir;

use super::{assert_unreadable, counts, only};
use crate::support::process::{Background, Output, PYTHON, command, free_port};
use crate::support::*;

pub struct Server {
    process: Background,
    port: u16,
    pub aws: Aws,
    _folder: TempDir,
}

impl Server {
    pub fn start() -> Self {
        Self::on(free_port(), "")
    }

    pub fn on(port: u16, options: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let mut server = Command::new("redis-server");
        server.current_dir(&folder).args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()]);
        let process = Background::listening(server.args(options.split_whitespace()), port);
        Self { process, port, aws: Aws::start(), _folder: folder }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn source(&self, layout: &str, queue: &str) -> Value {
        json!({"redis": {"url": self.url(), "layout": layout, "queue": queue}})
    }

    pub fn counts(&self, layout: &str, queue: &str) -> Value {
        counts(&self.aws, &self.source(layout, queue))
    }

    /// Sends commands, one a line, and returns the last reply.
    pub fn send(&self, script: &str) -> String {
        let mut connection = redis::Client::open(self.url()).unwrap().get_connection().unwrap();
        let replies = script.lines().map(|line| {
            let words: Vec<_> = line.split_whitespace().collect();
            format!("{:?}", redis::cmd(words[0]).arg(&words[1..]).query::<redis::Value>(&mut connection).unwrap())
        });
        replies.fold(String::new(), |_, reply| reply)
    }

    pub fn client(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut client = command(words.next().unwrap(), self.aws.port);
        client.args(words).env("REDIS_URL", self.url());
        client.envs([("PYTHONPATH", "tests/clients"), ("NODE_PATH", ".tools/node/node_modules")]);
        client
    }

    /// Checks the counts once `fill` has run, and again while a worker holds one job.
    fn fill_and_work(
        &self,
        layout: &str,
        queue: &str,
        fill: &str,
        work: &str,
        [waiting, delayed]: [u64; 2],
    ) -> Background {
        Output::of(&mut self.client(fill)).ok();
        assert_eq!(self.counts(layout, queue), json!([waiting, 0, delayed]));
        let draft = self.aws.cli(&format!("init --url {}", self.url()), &Value::Null).ok().stdout;
        assert_mentions(draft, &[&format!("layout: {layout}, queue: {queue}}}")]);
        let worker = Background::quiet(&mut self.client(work));
        eventually("a running job", || (self.counts(layout, queue) == json!([waiting - 1, 1, delayed])).then_some(()));
        assert_eq!(self.counts(layout, "other")[1], 0, "the job is no other queue's");
        worker
    }
}

#[test]
fn celery_counts_every_priority() {
    let work =
        format!("{PYTHON} -m celery --app jobs worker --pool solo --queues celery --without-mingle --without-gossip");
    Server::start().fill_and_work("celery", "celery", &format!("{PYTHON} tests/clients/jobs.py celery"), &work, [7, 0]);
}

#[test]
fn rq_counts_scheduled_jobs_that_are_due() {
    let server = Server::start();
    let work = format!(".tools/dev/bin/rq worker --url {} --worker-class rq.SimpleWorker jobs", server.url());
    server.fill_and_work("rq", "jobs", &format!("{PYTHON} tests/clients/jobs.py rq"), &work, [4, 2]);
}

#[test]
fn sidekiq_counts_its_own_share_of_the_schedule() {
    let work = "sidekiq --require ./tests/clients/jobs.rb --queue jobs --concurrency 1";
    Server::start().fill_and_work("sidekiq", "jobs", "ruby tests/clients/jobs.rb", work, [4, 2]);
}

#[test]
fn bullmq_counts_prioritized_and_due_jobs_unless_paused() {
    let (server, script) = (Server::start(), "node tests/clients/jobs.js");
    let _worker = server.fill_and_work("bullmq", "jobs", &format!("{script} fill"), &format!("{script} work"), [4, 2]);
    Output::of(&mut server.client(&format!("{script} pause"))).ok();
    assert_eq!(server.counts("bullmq", "jobs"), json!([0, 1, 0]));
}

#[test]
fn resque_laravel_and_celerys_countdown_as_their_sources_lay_them_out() {
    let server = Server::start();
    server.send(
        r#"RPUSH resque:queue:jobs {} {}
        SADD resque:workers busy elsewhere idle
        MSET resque:worker:busy {"queue":"jobs"} resque:worker:elsewhere {"queue":"other"}
        ZADD resque:delayed_queue_schedule 5 5 9000000000 9000000000
        RPUSH resque:delayed:5 {"queue":"jobs"} {"queue":"other"}
        RPUSH resque:delayed:9000000000 {"queue":"jobs"} {"queue":"jobs"} {"queue":"other"}
        RPUSH shop-queues:jobs {} {}
        ZADD shop-queues:jobs:reserved 5 expired 9000000000 held
        ZADD shop-queues:jobs:delayed 5 due 9000000000 later
        HSET unacked 1 [{"headers":{"eta":"2200-01-01T00:00:00.5+02:00"}},"","jobs"] 2 [{"headers":{"eta":null}},"","jobs"]"#,
    );
    assert_eq!(server.counts("resque", "jobs"), json!([3, 1, 2]));
    assert_eq!(server.counts("celery", "jobs"), json!([0, 1, 1]));
    let mut laravel = server.source("laravel", "jobs");
    laravel["redis"]["prefix"] = json!("shop-");
    assert_eq!(counts(&server.aws, &laravel), json!([4, 1, 1]));
}

#[test]
fn a_stream_is_counted_even_when_redis_has_lost_its_lag() {
    let server = Server::start();
    let mut stream = server.source("stream", "jobs");
    stream["redis"]["group"] = json!("workers");
    assert_unreadable(stream.clone(), "no such key");
    (1..=6).for_each(|id| _ = server.send(&format!("XADD jobs {id} job x")));
    assert_unreadable(stream.clone(), "no such consumer group");
    server
        .send("XGROUP CREATE jobs workers 0\nXREADGROUP GROUP workers one COUNT 2 STREAMS jobs >\nXACK jobs workers 1");
    assert_eq!(counts(&server.aws, &stream), json!([4, 1, null]));
    server.send("XDEL jobs 5");
    assert_eq!(counts(&server.aws, &stream), json!([3, 1, null]));
}

#[test]
fn tls_with_a_private_authority_a_password_and_a_database() {
    let (folder, tls_port) = (TempDir::new().unwrap(), free_port());
    Output::of(Command::new("scripts/make_certificate.sh").arg(folder.path())).ok();
    let at = folder.path().display();
    let tls = format!(
        "--tls-port {tls_port} --tls-cert-file {at}/server.pem --tls-key-file {at}/server.key --tls-auth-clients no"
    );
    let server = Server::on(free_port(), &tls);
    server.send("RPUSH jobs 1 2 3 4 5 6 7 8 9\nSELECT 7\nRPUSH jobs 1 2 3\nACL SETUSER reader on >hunter2 ~* +@read +select\nCONFIG SET requirepass p@ss");
    let list = |login: &str| json!({"redis": {"url": format!("rediss://{login}localhost:{tls_port}/7"), "layout": "list", "queue": "jobs"}});

    let mut cli = server.aws.command();
    cli.args(["run", "--json"]).env("CONFIG", only(list(":p%40ss@")).to_string());
    let output = Output::of(cli.env("SSL_CERT_FILE", format!("{at}/ca.pem"))).ok();
    assert_eq!(output.json()["scalers"][0]["waiting"], 3);
    assert!(!["p@ss", "p%40ss"].iter().any(|password| format!("{output:?}").contains(password)));

    let mut by_reference = list("");
    by_reference["redis"].as_object_mut().unwrap().extend([
        ("username".into(), json!("reader")),
        ("password".into(), json!("ssm:/password")),
        ("ca".into(), json!(format!("file:{at}/ca.pem"))),
    ]);
    server.aws.state().parameters.insert("/password".into(), "hunter2".into());
    assert_eq!(counts(&server.aws, &by_reference), json!([3, null, null]));
    assert_unreadable(list("reader:hunter2@"), "certificate");

    server.aws.state().parameters.insert("/url".into(), format!("redis://127.0.0.1:{}/7", server.port));
    by_reference["redis"]["url"] = "ssm:/url".into();
    assert_mentions(server.aws.failing(&only(by_reference)), &["`ca` is given", "rediss://"]);
}

#[test]
fn a_cluster_is_read_across_its_slots() {
    let nodes = ["0 8191", "8192 16383"].map(|slots| {
        let bus = free_port();
        let node = Server::on(free_port(), &format!("--cluster-enabled yes --cluster-port {bus}"));
        node.send(&format!("CLUSTER ADDSLOTSRANGE {slots}"));
        (node, bus)
    });
    let [(first, _), (second, bus)] = &nodes;
    first.send(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", second.port));
    eventually("the cluster", || {
        nodes.iter().all(|(node, _)| node.send("CLUSTER INFO").contains("cluster_state:ok")).then_some(())
    });
    let mut cluster = redis::cluster::ClusterClient::new([first.url()]).unwrap().get_connection().unwrap();
    for priority in ["", "\x06\x163", "\x06\x166", "\x06\x169"] {
        redis::cmd("LPUSH").arg(format!("jobs{priority}")).arg("job").exec(&mut cluster).unwrap();
    }
    assert!(nodes.iter().all(|(node, _)| node.send("DBSIZE") != "int(0)"));

    let mut source = first.source("celery", "jobs");
    assert_unreadable(source.clone(), "Set `cluster: true`");
    source["redis"]["cluster"] = json!(true);
    assert_eq!(counts(&first.aws, &source), json!([4, 0, 0]));
}

#[test]
fn every_fault_is_a_named_error_and_never_a_zero() {
    let server = Server::start();
    server.send("SET jobs text\nCONFIG SET requirepass right");
    let with = |password: &str| json!({"redis": {"url": server.url().replace("//", &format!("//:{password}@")), "layout": "list", "queue": "jobs"}});
    assert_unreadable(with("hunter2"), "Check the user and the password");
    assert_unreadable(server.source("list", "jobs"), "Check the user and the password");
    assert_unreadable(with("right"), "A key has the wrong type");
    server.process.signal("STOP");
    assert_unreadable(with("hunter2"), "no answer before the deadline");
    let source = with("hunter2");
    drop(server);
    assert_unreadable(source, "Check that the server is up");
}

#[test]
fn the_connection_is_kept_and_replaced_within_the_tick_after_a_restart() {
    let server = Server::start();
    let (aws, port) = (server.aws.clone(), server.port);
    let function = Lambda::start(
        aws.group("a", &[], ""),
        &config([direct("a", json!({"sources": server.source("list", "jobs")}))]),
    );
    (0..3).for_each(|_| _ = function.invoke().unwrap());
    assert_mentions(server.send("INFO stats"), &["total_connections_received:3\\r"]);

    drop(server);
    let server = Server::on(port, "");
    server.send("RPUSH jobs 1 2");
    assert_mentions(function.invoke().unwrap(), &["as configured: no completed messages are known", "running_unknown"]);
    assert_eq!(aws.sizes_set(), ["1"]);
}

#[test]
fn doctor_sees_when_no_key_of_the_layout_exists() {
    let server = Server::start();
    let findings = || {
        server.aws.history("QueueSize", 0.0).cli("doctor --json", &only(server.source("rq", "jobs"))).json()["findings"]
            .clone()
    };
    assert_eq!(findings()[0]["code"], "no_keys");
    server.send("SADD rq:queues rq:queue:jobs");
    assert_eq!(findings(), json!([]));
}
