//! Frameworks that make their own tables, and run real jobs.

use super::Database;
use super::idle::{assert_keeps_a_scheduler, is_unknown};
use crate::support::process::{Background, Output, PYTHON, command};
use crate::support::*;

/// `times_jobs` says whether the framework keeps when a finished job ran.
fn fill_and_work(layout: &str, client: &str, times_jobs: bool) -> Database {
    let database = Database::start("postgres");
    let client = |mode: &str| {
        let mut words = client.split_whitespace();
        let mut client = command(words.next().unwrap(), database.aws.port);
        client.args(words).arg(mode).env("DATABASE_URL", database.url());
        client.env("NODE_PATH", std::fs::canonicalize(".tools/node/node_modules").unwrap());
        client
    };
    Output::of(&mut client("fill")).ok();
    assert_eq!(database.counts(layout, "jobs"), json!([4, 0, 2]));
    let draft = database.aws.cli(&format!("init --url {}?sslmode=prefer", database.url()), &Value::Null).ok().stdout;
    assert_mentions(draft, &[&format!("layout: {layout}, queue: jobs}}"), "queue: other}"]);

    let _worker = Background::quiet(&mut client("work"));
    let settings = database.scaler(layout, 1, json!({"duration": 2}));
    let outcome = eventually("one job to end and the next to run", || {
        let outcome = database.outcome(&settings);
        (super::counts(&outcome) == json!([2, 1, 2]) && (!times_jobs || outcome["duration"]["messages"] == 1.0))
            .then_some(outcome)
    });
    assert!((0.0..600.0).contains(&outcome["oldest_seconds"].as_f64().unwrap()), "{outcome}");
    assert_eq!(database.counts(layout, "other"), json!([1, 0, 0]));
    assert_eq!(super::counts(&database.outcome(&database.only(json!({"layout": layout})))), json!([3, 1, 2]));
    assert_eq!(database.counts(layout, "jobs,other"), json!([3, 1, 2]));
    let miswritten = database.only(json!({"layout": layout, "queue": "Other"}));
    assert_mentions(database.aws.failing(&miswritten), &["unknown_queue"]);
    let keeps_names = !matches!(layout, "delayed_job" | "laravel");
    assert_eq!(is_unknown(&database, layout, "urgent"), keeps_names);
    database
}

/// The worker has been killed with a job. `aging` makes that long ago, and the rest of the jobs disappear.
fn assert_wakes(database: &Database, layout: &str, aging: &str) {
    database.sql(aging);
    let outcome = database.outcome(&database.scaler(layout, 0, json!({})));
    assert_eq!(json!([outcome["running"], outcome["wanted"]]), json!([0, 1]), "{outcome}");
}

#[test]
fn pg_boss() {
    let database = fill_and_work("pg_boss", "node tests/clients/tables.js pg_boss", true);
    database.sql("update pgboss.job set blocked = true where state = 'created'");
    assert_eq!(database.counts("pg_boss", "jobs"), json!([0, 1, 0]));
    assert_wakes(&database, "pg_boss", "update pgboss.job set started_on = now() - interval '1 hour'");
    database
        .sql("update pgboss.job set blocked = false; update pgboss.queue set paused_on = now() where name = 'jobs'");
    assert_eq!([&database.counts("pg_boss", "jobs")[0], &database.counts("pg_boss", "other")[0]], [0, 1]);

    database.sql(
        "insert into pgboss.job (name) select 'jobs' from generate_series(1, 600);
         update pgboss.job set start_after = now() - interval '2 hours' where name = 'other'",
    );
    let every_queue = database.outcome(&database.only(json!({"layout": "pg_boss"})));
    assert_eq!(every_queue["waiting"], 1, "the rest are paused");
    assert!(every_queue["oldest_seconds"].as_f64().unwrap() >= 7200.0, "{every_queue}");

    let outcome = |keys| database.outcome(&database.scaler("pg_boss", 0, keys));
    assert_eq!(outcome(json!({"latency": "9h", "longest": "3h"}))["running"], 1, "it has expired, but may still run");
    database.sql("update pgboss.job set heartbeat_seconds = 30, heartbeat_on = started_on where state = 'active'");
    assert_eq!(outcome(json!({"latency": "9h", "longest": "3h"}))["running"], 0);

    database.sql(
        "insert into pgboss.job (name, policy, singleton_key) select 'other', 'singleton', n % 3 from generate_series(1, 300) n;
         insert into pgboss.job (name, policy, singleton_key, state, started_on) values ('other', 'singleton', '0', 'active', now())",
    );
    assert_eq!(database.counts("pg_boss", "other"), json!([3, 1, 0]), "one of each free key, and one with no policy");
    assert_keeps_a_scheduler(
        &database,
        "pg_boss",
        "insert into pgboss.schedule (name, cron) values ('jobs', '0 * * * *')",
    );

    database.sql("alter table pgboss.job drop column blocked cascade");
    assert_mentions(database.aws.failing(&database.only(json!({"layout": "pg_boss"}))), &["pg-boss 12.19 or later"]);
}

#[test]
fn graphile_worker() {
    let database = fill_and_work("graphile_worker", "node tests/clients/tables.js graphile_worker", false);
    database.sql("select graphile_worker.add_job('serial', queue_name => 'q' || n % 2) from generate_series(1, 300) n");
    assert_eq!(database.counts("graphile_worker", "serial")[0], 2, "one of each named queue");
    database.sql("update graphile_worker._private_jobs set attempts = max_attempts where locked_at is null");
    assert_eq!(database.counts("graphile_worker", "jobs"), json!([0, 1, 0]));
    assert_wakes(
        &database,
        "graphile_worker",
        "update graphile_worker._private_jobs set locked_at = locked_at - interval '5 hours'",
    );
    let crontab = "insert into graphile_worker._private_known_crontabs values ('nightly', now())";
    assert_keeps_a_scheduler(&database, "graphile_worker", crontab);
}

#[test]
fn procrastinate() {
    let database = fill_and_work("procrastinate", &format!("{PYTHON} tests/clients/tables.py"), true);
    database.sql("update procrastinate_jobs set lock = 'one' where status in ('todo', 'doing')");
    assert_eq!(database.counts("procrastinate", "jobs"), json!([0, 1, 2]));
    database.sql("update procrastinate_workers set last_heartbeat = now() - interval '2 minutes'");
    let outcome = database.outcome(&database.scaler("procrastinate", 0, json!({})));
    assert!(outcome["running"] == 0 && outcome["wanted"] == 0 && says(&outcome, "stranded"), "{outcome}");
    let defer = "insert into procrastinate_periodic_defers (task_name) values ('nap')";
    assert_keeps_a_scheduler(&database, "procrastinate", defer);
    super::layouts::assert_index_is_asked_for(&database, "procrastinate");

    database.sql(
        "insert into procrastinate_jobs (queue_name, task_name, lock, scheduled_at) values ('first', 'nap', 'two', now() + interval '6 hours');
         insert into procrastinate_jobs (queue_name, task_name, lock) select 'rest', 'nap', 'two' from generate_series(1, 300)",
    );
    assert_eq!(database.counts("procrastinate", "rest")[0], 0, "all stand behind one that is not due");
    database.sql("update procrastinate_jobs set priority = 1 where queue_name = 'rest'");
    assert_eq!(database.counts("procrastinate", "rest")[0], 1);

    database.sql(
        "insert into procrastinate_jobs (queue_name, task_name, scheduled_at) values ('jobs', 'nap', now() - interval '3 hours');
         insert into procrastinate_jobs (queue_name, task_name, priority) select 'jobs', 'nap', 5 from generate_series(1, 11000)",
    );
    let outcome = database.outcome(&database.scaler("procrastinate", 1, json!({"max": 5})));
    assert!(outcome["waiting"] == 10_000 && outcome["oldest_seconds"].as_f64() >= Some(10_800.0), "{outcome}");

    database.sql("drop table procrastinate_workers cascade");
    let settings = database.only(json!({"layout": "procrastinate"}));
    assert_mentions(database.aws.failing(&settings), &["Procrastinate 3.1 or later"]);
}

#[test]
fn delayed_job() {
    let database = fill_and_work("delayed_job", "ruby tests/clients/tables.rb", false);
    database.sql("update delayed_jobs set failed_at = now() where locked_at is null");
    assert_eq!(database.counts("delayed_job", "jobs"), json!([0, 1, 0]));
    super::layouts::assert_index_is_asked_for(&database, "delayed_job");
    assert_wakes(&database, "delayed_job", "update delayed_jobs set locked_at = locked_at - interval '5 hours'");
}

#[test]
fn laravel() {
    let database = fill_and_work("laravel", "php tests/clients/tables.php", false);
    assert_wakes(
        &database,
        "laravel",
        "delete from jobs where reserved_at is null; update jobs set reserved_at = reserved_at - 3600",
    );
}
