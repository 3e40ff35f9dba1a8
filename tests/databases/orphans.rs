//! When a job's worker is taken for dead, and whether another is then kept.

use super::Database;
use super::layouts::timed;
use crate::support::*;

#[test]
fn no_job_is_dead_on_its_age_alone_while_it_may_still_run() {
    let (postgres, mariadb) = (Database::start("postgres"), Database::start("mariadb"));
    for (database, layout, row) in [
        (&postgres, "oban", "oban_jobs (queue, state, attempted_at) values ('jobs', 'executing', {-4200})"),
        (&postgres, "river", "river_job (queue, state, attempted_at) values ('jobs', 'running', {-4200})"),
        (&mariadb, "delayed_job", "delayed_jobs (queue, run_at, locked_at) values ('jobs', {-16000}, {-16000})"),
        (&mariadb, "laravel", "jobs (queue, available_at, reserved_at) values ('jobs', 1, unix_timestamp() - 4200)"),
    ] {
        database.create(layout).sql(&timed(&format!("insert into {row};").repeat(6)));
        database.aws.history("WorkersInDemand", 0.0);
        let outcome = |keys| database.outcome(&database.scaler(layout, 6, keys));
        for keys in [
            json!({"scale_in": "when-idle", "latency": "9h", "longest": "5h"}),
            json!({"scale_in": "when-idle", "latency": "9h", "duration": "150m"}),
        ] {
            let outcome = outcome(keys);
            assert_eq!(json!([outcome["running"], outcome["wanted"]]), json!([6, 6]), "{layout}: {outcome}");
        }
        assert_eq!(outcome(json!({}))["running"], 0, "{layout}");
    }
}

#[test]
fn a_missed_heartbeat_is_death_however_long_a_job_may_take() {
    let database = Database::start("postgres");
    database.create("solid_queue").sql(&timed(
        "insert into solid_queue_jobs (id, queue_name) values (1, 'jobs');
         insert into solid_queue_processes (id, kind, last_heartbeat_at) values (1, 'Worker', {-9000});
         insert into solid_queue_claimed_executions values (1, 1)",
    ));
    let outcome = || database.outcome(&database.scaler("solid_queue", 0, json!({"latency": "9h", "longest": "5h"})));
    assert!(outcome()["wanted"] == 1 && says(&outcome(), "abandoned"));

    database.sql("delete from solid_queue_processes");
    assert_eq!(outcome()["wanted"], 1, "a supervisor clears the claim as it starts");
    database.sql("insert into solid_queue_processes (id, kind, last_heartbeat_at) values (2, 'Supervisor', now())");
    assert!(outcome()["wanted"] == 0 && says(&outcome(), "stranded"));
}

#[test]
fn an_orphan_that_lifeline_would_have_rescued_keeps_no_worker() {
    let database = Database::start("postgres");
    database.create("oban").sql("insert into oban_jobs (queue, state) values ('jobs', 'executing')");
    for (minutes, wanted, code) in [(62, 1, "abandoned"), (75, 0, "stranded"), (9000, 0, "stranded")] {
        database.sql(&format!("update oban_jobs set attempted_at = now() - interval '{minutes}' minute"));
        let outcome = database.outcome(&database.scaler("oban", 0, json!({})));
        assert!(outcome["wanted"] == wanted && says(&outcome, code), "{outcome}");
    }
}
