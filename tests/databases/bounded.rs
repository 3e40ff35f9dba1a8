//! Long tables, of which only so much is read.

use super::layouts::timed;
use super::{Database, counts};
use crate::support::*;

#[test]
fn a_long_backlog_is_counted_as_far_as_could_change_the_size() {
    let database = Database::start("postgres");
    let add = |jobs: u32| {
        database.sql(&format!(
            "insert into oban_jobs (queue, state, scheduled_at) select 'jobs', 'available', now() from generate_series(1, {jobs});
             analyze oban_jobs"
        ))
    };
    database.create("oban");
    add(100_000);
    let outcome = database.outcome(&database.scaler("oban", 1, json!({"max": 50, "duration": 1, "latency": "1h"})));
    assert!(outcome["waiting"] == 100_000 && (28..=30).contains(&outcome["wanted"].as_u64().unwrap()), "{outcome}");

    add(160_000);
    database.sql(&timed(
        "insert into oban_jobs (queue, state, priority, scheduled_at) values ('jobs', 'available', 9, {-10800})",
    ));
    let counted = |more: Value| {
        let outcome = database.outcome(&database.scaler("oban", 1, more));
        assert!(outcome["oldest_seconds"].as_f64().unwrap() >= 10_800.0 && says(&outcome, "capped"), "{outcome}");
        json!([outcome["waiting"], outcome["at_least"][0], outcome["wanted"]])
    };
    assert_eq!(counted(json!({"max": 50})), json!([10_000, "waiting", 50]));
    assert_eq!(counted(json!({"max": 50, "duration": 1})), json!([60_000, "waiting", 50]));
    let published = json!({"sources": database.source(json!({"layout": "oban"})), "target": 100, "max": 50});
    assert_eq!(database.outcome(&config([scaler("a", published)]))["waiting"], 20_000);
    assert_eq!(database.counts("oban", "jobs")[0], 250_000, "with no maximum, any count may matter");

    database.sql(&timed(
        "insert into oban_jobs (queue, state, attempted_at, completed_at) values ('jobs', 'completed', {-7}, {-5})",
    ));
    assert_eq!(counted(json!({"max": 50}))[0], 30_000, "jobs are seen to take 2 s");
}

#[test]
fn an_old_job_behind_fresh_ones_of_higher_priority_is_late() {
    for (kind, numbers) in [("postgres", "generate_series(1, 12000) seq"), ("mariadb", "seq_1_to_12000")] {
        let database = Database::start(kind);
        database.create("solid_queue").sql(&timed(&format!(
            "insert into solid_queue_ready_executions values (0, 'jobs', 9, {{-10800}});
             insert into solid_queue_ready_executions select seq, 'jobs', 0, now() from {numbers}"
        )));
        for (last, waiting) in [(12_000, 10_000), (600, 601)] {
            database.sql(&format!("delete from solid_queue_ready_executions where job_id > {last}"));
            let outcome = database.outcome(&database.scaler("solid_queue", 1, json!({"max": 5})));
            assert!(outcome["oldest_seconds"].as_f64().unwrap() >= 10_800.0 && says(&outcome, "late"), "{outcome}");
            assert_eq!(outcome["waiting"], waiting);
        }
    }
}

impl Database {
    /// How many rows and index entries the server reads while `work` runs.
    fn rows_read(&self, work: impl FnOnce()) -> u64 {
        let total = || -> u64 {
            if self.is_mysql() {
                let sum = "select sum(variable_value) from information_schema.global_status where variable_name like 'handler_read%'";
                return self.sql(sum).parse().unwrap();
            }
            // A session reports its reads as it ends.
            let others = "select count(*) from pg_stat_activity where backend_type = 'client backend' and pid <> pg_backend_pid()";
            eventually("the sessions to end", || (self.sql(others) == "0").then_some(()));
            let sum = "select (select sum(seq_tup_read) from pg_stat_user_tables) + (select sum(idx_tup_read) from pg_stat_user_indexes)";
            self.sql(sum).parse().unwrap()
        };
        let before = total();
        work();
        total() - before
    }
}

#[test]
fn another_solid_queues_scheduled_and_blocked_jobs_are_not_passed_over() {
    for (kind, numbers) in [("postgres", "generate_series(10, 120000) seq"), ("mariadb", "seq_10_to_120000")] {
        let database = Database::start(kind);
        database.create("solid_queue").sql(&timed(&format!(
            "insert into solid_queue_jobs (id, queue_name) select seq, 'other' from {numbers};
             insert into solid_queue_scheduled_executions
                select id, 'other', 0, case when id % 2 = 0 then {{-90}} else {{900}} end from solid_queue_jobs where id % 3 > 0;
             insert into solid_queue_blocked_executions select id, 'other', 'k', {{-90}} from solid_queue_jobs where id % 3 = 0;
             insert into solid_queue_jobs (id, queue_name) values (1, 'jobs'), (2, 'jobs'), (3, 'jobs');
             insert into solid_queue_scheduled_executions values (1, 'jobs', 0, {{-9}}), (2, 'jobs', 0, {{9000}});
             insert into solid_queue_blocked_executions values (3, 'jobs', 'ours', {{-9}})"
        )));
        let tables = "solid_queue_jobs, solid_queue_scheduled_executions, solid_queue_blocked_executions";
        database.sql(&format!("analyze {} {tables}", if database.is_mysql() { "table" } else { "" }));
        let rows = database.rows_read(|| {
            let outcome = database.outcome(&database.scaler("solid_queue", 1, json!({"on_time": "99%"})));
            assert!(counts(&outcome) == json!([2, 0, 1]) && outcome["at_least"][0].is_null(), "{outcome}");
        });
        assert!((10_000..25_000).contains(&rows), "{kind} read {rows}");

        database.sql(&format!(
            "truncate solid_queue_scheduled_executions; truncate solid_queue_blocked_executions;
             insert into solid_queue_ready_executions select id, queue_name, 0, now() from solid_queue_jobs;
             analyze {} solid_queue_ready_executions",
            if database.is_mysql() { "table" } else { "" }
        ));
        let mut settings = database.scaler("solid_queue", 1, json!({"max": 5}));
        settings["scalers"][0]["sources"] = database.source(json!({"layout": "solid_queue"}));
        let rows = database.rows_read(|| assert_eq!(database.outcome(&settings)["waiting"], 10_000));
        assert!(rows < 100_000, "{kind} read {rows} for every queue, as if it had sorted them all");
    }
}

#[test]
fn later_jobs_of_other_queues_are_passed_over_only_so_far() {
    let database = Database::start("mariadb");
    database.create("laravel").sql(
        "insert into jobs (queue, available_at) select 'other', unix_timestamp() + 9000 from seq_1_to_20000;
         insert into jobs (queue, available_at) values ('jobs', unix_timestamp() + 900), ('jobs', unix_timestamp() + 90000)",
    );
    let outcome = database.outcome(&database.scaler("laravel", 0, json!({})));
    assert!(outcome["delayed"] == 1 && outcome["at_least"] == json!(["delayed"]) && !says(&outcome, "partial_read"));
    let outcome = database.outcome(&database.scaler("laravel", 0, json!({"count": ["waiting", "delayed"]})));
    assert!(outcome["delayed"] == 2 && !says(&outcome, "partial_read"), "{outcome}");
}
