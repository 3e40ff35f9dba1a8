//! Real Postgres, MariaDB and PgBouncer servers.

mod bounded;
mod discovery;
mod frameworks;
mod guest;
mod idle;
mod layouts;
mod orphans;
mod replicas;
mod security;

use std::process::Command;

use tempfile::TempDir;

use crate::support::process::{Background, Output, free_port};
use crate::support::*;

pub struct Database {
    kind: &'static str,
    port: u16,
    process: Background,
    folder: TempDir,
    aws: Aws,
}

fn run(kind: &str, folder: &TempDir, ports: &[u16]) -> Background {
    let mut script = Command::new("scripts/run_database.sh");
    Background::listening(script.arg(kind).arg(folder.path()).args(ports.iter().map(u16::to_string)), ports[0])
}

impl Database {
    fn start(kind: &'static str) -> Self {
        Self::on(kind, &[free_port()])
    }

    fn on(kind: &'static str, ports: &[u16]) -> Self {
        Self::in_folder(kind, TempDir::new().unwrap(), ports)
    }

    fn in_folder(kind: &'static str, folder: TempDir, ports: &[u16]) -> Self {
        let database = Self { kind, port: ports[0], process: run(kind, &folder, ports), folder, aws: Aws::start() };
        database.wait();
        database
    }

    fn wait(&self) {
        eventually("the database", || (Output::of(&mut self.client("select 1")).code == 0).then_some(()));
    }

    fn restart(&mut self) {
        self.process.signal(if self.is_mysql() { "TERM" } else { "INT" });
        self.process.child.wait().unwrap();
        self.process = run(self.kind, &self.folder, &[self.port]);
        self.wait();
    }

    fn is_mysql(&self) -> bool {
        self.kind == "mariadb"
    }

    fn url(&self) -> String {
        format!("{}://root@127.0.0.1:{}/shop", if self.is_mysql() { "mysql" } else { "postgres" }, self.port)
    }

    /// In UTC, as the frameworks' own sessions are.
    fn client(&self, sql: &str) -> Command {
        let mut client = Command::new(if self.is_mysql() { "mariadb" } else { "psql" });
        if self.is_mysql() {
            // MySQL's own timestamps have a zone, so the frameworks use the type without one.
            let sql = format!("set time_zone = '+00:00'; {}", sql.replace("timestamp(6)", "datetime(6)"));
            client.args(["--no-defaults", "-Nh127.0.0.1", "-uroot", &format!("-P{}", self.port), "-Dshop", "-e", &sql]);
        } else {
            client.env("PGTZ", "UTC").args([&self.url(), "-XAtqc", sql]);
        }
        client
    }

    #[track_caller]
    fn sql(&self, sql: &str) -> String {
        Output::of(&mut self.client(sql)).ok().stdout.trim().to_owned()
    }

    fn create(&self, layout: &str) -> &Self {
        self.sql(&std::fs::read_to_string(format!("tests/tables/{layout}.sql")).unwrap());
        self
    }

    fn ca(&self) -> String {
        format!("file:{}/ca.pem", self.folder.path().display())
    }

    /// Unless `keys` has a URL, nothing is verified: the authority is private, and PgBouncer has no TLS.
    fn source(&self, mut keys: Value) -> Value {
        keys.as_object_mut().unwrap().entry("url").or_insert((self.url() + "?sslmode=prefer").into());
        json!({if self.is_mysql() { "mysql" } else { "postgres" }: keys})
    }

    fn only(&self, keys: Value) -> Value {
        config([json!({"name": "a", "sources": self.source(keys)})])
    }

    /// A scaler under `direct` on the queue `jobs`, whose group has so many instances.
    fn scaler(&self, layout: &str, instances: usize, mut more: Value) -> Value {
        self.aws.group("a", &vec!["InService"; instances], "");
        more["sources"] = self.source(json!({"layout": layout, "queue": "jobs"}));
        config([direct("a", more)])
    }

    #[track_caller]
    fn outcome(&self, settings: &Value) -> Value {
        self.aws.cli("run --json --dry-run", settings).ok().json()["scalers"][0].take()
    }

    #[track_caller]
    fn counts(&self, layout: &str, queue: &str) -> Value {
        counts(&self.outcome(&self.only(json!({"layout": layout, "queue": queue}))))
    }
}

fn counts(outcome: &Value) -> Value {
    json!([outcome["waiting"], outcome["running"], outcome["delayed"]])
}
