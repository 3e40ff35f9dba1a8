//! How the function behaves in someone else's database, and when that misbehaves.

use std::io::{Read, Write};
use std::net::TcpListener;

use super::Database;
use crate::support::process::{Background, Output, free_port};
use crate::support::*;

const KINDS: [&str; 2] = ["postgres", "mariadb"];

fn with_one_job(kind: &'static str) -> Database {
    let database = Database::start(kind);
    database.create("solid_queue").sql("insert into solid_queue_ready_executions values (1, 'jobs', 0, now())");
    database
}

fn solid(mut more: Value) -> Value {
    more["layout"] = "solid_queue".into();
    more
}

#[test]
fn a_query_gives_one_row_and_may_not_write() {
    for database in KINDS.map(with_one_job) {
        let query = |query: &str| database.only(json!({"query": query}));
        let all = "select count(*) as waiting, 2 as running, 3 as `delayed`, 4.5 as oldest_seconds from solid_queue_ready_executions;";
        let outcome =
            database.outcome(&query(&if database.is_mysql() { all.to_owned() } else { all.replace('`', "") }));
        assert_eq!((super::counts(&outcome), &outcome["oldest_seconds"]), (json!([1, 2, 3]), &json!(4.5)));

        for (mistake, cause) in [
            ("select 1 as depth", "no column `waiting`"),
            ("select null as waiting", "NULL"),
            ("select 1 as waiting from solid_queue_pauses", "no row"),
            ("select 1 as waiting union select 2", "more than one row"),
            ("delete from solid_queue_ready_executions returning 1 as waiting", "read-only"),
            ("drop table solid_queue_ready_executions", "read-only"),
        ] {
            assert_mentions(database.aws.failing(&query(mistake)), &[cause]);
        }
        assert_mentions(
            database.aws.cli("run", &query("commit; delete from solid_queue_jobs")).stderr,
            &["one statement"],
        );
        assert_eq!(database.sql("select count(*) from solid_queue_ready_executions"), "1");
        assert!(database.aws.data().is_empty());
    }
}

#[test]
fn names_stay_data_and_a_missing_table_is_no_zero() {
    for database in KINDS.map(with_one_job) {
        database
            .sql("insert into solid_queue_ready_executions values (2, concat('it''s :now @x é', chr(92)), 0, now())");
        for (queue, waiting) in [("it's :now @x é\\", 1), ("' or ''='", 0), ("\\' or 1=1 -- ", 0), ("%", 0)] {
            assert_eq!(database.counts("solid_queue", queue)[0], waiting, "{queue}");
        }

        let tables = std::fs::read_to_string("tests/tables/solid_queue.sql")
            .unwrap()
            .replace("solid_queue_", "old.my_solid_queue_");
        database.sql(&format!("create schema old; {tables}"));
        assert_eq!(database.outcome(&database.only(solid(json!({"schema": "old", "prefix": "my_"}))))["waiting"], 0);
        assert_mentions(
            database.aws.failing(&database.only(json!({"layout": "laravel"}))),
            &["`layout: laravel`", "migrations"],
        );
        database.sql("alter table solid_queue_ready_executions drop column created_at");
        assert_mentions(
            database.aws.failing(&database.only(solid(json!({})))),
            &["created_at", "`layout: solid_queue`"],
        );
    }
}

#[test]
fn a_server_that_is_locked_slow_silent_or_restarted_fails_only_its_own_scalers() {
    for mut database in KINDS.map(with_one_job) {
        let (aws, is_mysql) = (database.aws.clone(), database.is_mysql());
        let sleep = |seconds| format!("{}sleep({seconds})", if is_mysql { "" } else { "pg_" });
        let beside = |keys| config([json!({"name": "a", "sources": database.source(keys)}), scaler("b", json!({}))]);
        aws.pair("b", [6, 0, 0], 2);
        let fails = |function: &Lambda, cause: &str| {
            let before = [aws.values("QueueSize", "a").len(), aws.backlog("b").len() + 1];
            assert_mentions(function.invoke_with("{}", 30.0).unwrap_err(), &["\"a\" failed", cause]);
            assert_eq!([aws.values("QueueSize", "a").len(), aws.backlog("b").len()], before);
        };
        let slow =
            format!("select count(*) as waiting from solid_queue_ready_executions where {} is not null", sleep(20));
        fails(&Lambda::start(&aws, &beside(json!({"query": slow}))), "Look for a lock");

        let function = Lambda::start(&aws, &beside(solid(json!({}))));
        let lock = if is_mysql { "lock tables solid_queue_jobs write" } else { "begin; lock table solid_queue_jobs" };
        let _locker = Background::quiet(&mut database.client(&format!("{lock}; select {}", sleep(600))));
        eventually("the lock", || function.invoke().err());
        fails(&function, "Look for a lock");

        database.restart();
        assert_eq!(function.outcome()["waiting"], 1, "the dead connection is replaced within the tick");

        database.restart();
        function.outcome();
        drop(database);
        fails(&function, "Check that the server is up");
    }
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let source =
        json!({"postgres": {"url": format!("postgres://a@{}/a", silent.local_addr().unwrap()), "layout": "oban"}});
    let function = Lambda::start(&Aws::start(), &config([json!({"name": "a", "sources": source})]));
    assert_mentions(function.invoke_with("{}", 8.0).unwrap_err(), &["no answer"]);
}

#[test]
fn a_locked_table_fails_no_scaler_of_a_free_one() {
    for database in KINDS.map(with_one_job) {
        database
            .sql("create table imports (id int); create table jobs (queue text, reserved_at int, available_at int)");
        // Together these would hold one connection for longer than the tick lasts.
        let locked = (0..30).map(|number| json!({"layout": "laravel", "queue": format!("q{number}")}));
        let locked = locked.chain([json!({"query": "select count(*) as waiting from jobs"})]);
        let free = [solid(json!({})), json!({"query": "select count(*) as waiting from imports"})];
        let scalers = locked.chain(free).enumerate();
        let scalers =
            scalers.map(|(number, keys)| json!({"name": format!("s{number}"), "sources": database.source(keys)}));
        let function = Lambda::start(&database.aws, &config(scalers));

        let (lock, wait) = match database.is_mysql() {
            true => ("lock tables jobs write; select sleep(600)", "set lock_wait_timeout = 1"),
            false => ("begin; lock table jobs; select pg_sleep(600)", "set lock_timeout = 1000"),
        };
        let _locker = Background::quiet(&mut database.client(lock));
        let probe = format!("{wait}; select 1 from jobs");
        eventually("the lock", || (Output::of(&mut database.client(&probe)).code != 0).then_some(()));
        function.invoke_with("{}", 15.0).unwrap_err();
        assert_eq!(["s0", "s30", "s31", "s32"].map(|name| database.aws.values("QueueSize", name).len()), [0, 0, 1, 1]);
    }
}

#[test]
fn many_queues_share_one_connection_and_leave_a_pooled_one_as_it_was() {
    let database = with_one_job("postgres");
    let scalers = |server: &Database| {
        let source = |number| {
            server.source(solid(json!({"queue": if number == 0 { "jobs".into() } else { format!("q{number}") }})))
        };
        config((0..20).map(|number| json!({"name": format!("s{number}"), "sources": source(number)})))
    };
    let function = Lambda::start(&database.aws, &scalers(&database));
    (0..2).for_each(|_| assert_eq!(function.outcome()["waiting"], 1));
    assert_eq!(
        database.sql("select count(*), min(state) from pg_stat_activity where application_name = 'backlog-scaler'"),
        "1|idle"
    );

    let pool = Database::on("pgbouncer", &[free_port(), database.port]);
    assert_eq!(Lambda::start(&pool.aws, &scalers(&pool)).outcome()["waiting"], 1);
    let left = "select count(*), current_setting('statement_timeout'), current_setting('transaction_read_only') from pg_prepared_statements";
    assert_eq!(pool.sql(left), "0|0|off");
}

/// No server here checks a token, so Postgres passes the password that it gets to a mock of LDAP.
#[test]
fn iam_logs_in_with_a_signed_token_and_is_granted() {
    let (database, directory) = (Database::start("postgres"), TcpListener::bind("127.0.0.1:0").unwrap());
    let rule = format!(
        "hostssl all watcher 127.0.0.1/32 ldap ldapserver=127.0.0.1 ldapport={} ldapprefix=cn=\n",
        directory.local_addr().unwrap().port()
    );
    let rules = database.folder.path().join("data/pg_hba.conf");
    std::fs::write(&rules, rule + &std::fs::read_to_string(&rules).unwrap()).unwrap();
    database.sql("create user watcher; select pg_reload_conf()");
    let bind = std::thread::spawn(move || {
        let (mut stream, mut request) = (directory.accept().unwrap().0, [0; 4096]);
        let length = stream.read(&mut request).unwrap();
        // A BindResponse of success, to the first message.
        stream.write_all(&[0x30, 12, 2, 1, 1, 0x61, 7, 0x0a, 1, 0, 4, 0, 4, 0]).unwrap();
        String::from_utf8_lossy(&request[..length]).into_owned()
    });

    let ca = std::fs::read_to_string(database.folder.path().join("ca.pem")).unwrap();
    let settings = database.only(
        json!({"url": database.url(), "query": "select 7 as waiting", "iam": true, "username": "watcher", "ca": ca}),
    );
    assert_eq!(database.outcome(&settings)["waiting"], 7);
    let start = format!("127.0.0.1:{}/?Action=connect&DBUser=watcher&", database.port);
    assert_mentions(
        bind.join().unwrap(),
        &[&start, "%2Fus-east-1%2Frds-db%2Faws4_request", "X-Amz-Expires=900", "X-Amz-Signature="],
    );
    assert_mentions(database.aws.cli("stack --iam", &settings).ok().stdout, &["rds-db:connect", "dbuser:*/watcher"]);
}
