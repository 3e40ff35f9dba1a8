//! What else a store shows while no job waits: recurring jobs, and a name that it has never known.

use super::Database;
use crate::support::*;

/// Once `schedule` has run, an empty fleet gets a worker, unless the scheduler is said to run elsewhere.
#[track_caller]
pub fn assert_keeps_a_scheduler(database: &Database, layout: &str, schedule: &str) {
    let mut settings = database.scaler(layout, 0, json!({}));
    let mut outcome = |scheduler: Value| {
        settings["scalers"][0]["sources"] =
            database.source(json!({"layout": layout, "queue": "idle", "scheduler": scheduler}));
        let outcome = database.outcome(&settings);
        json!([outcome["wanted"], says(&outcome, "scheduler")])
    };
    assert_eq!(outcome(Value::Null), json!([0, false]), "{layout}");
    database.sql(schedule);
    assert_eq!([outcome(Value::Null), outcome("elsewhere".into())], [json!([1, true]), json!([0, false])], "{layout}");
}

#[track_caller]
pub fn is_unknown(database: &Database, layout: &str, queue: &str) -> bool {
    let settings = database.only(json!({"layout": layout, "queue": queue}));
    let is_unknown = says(&database.outcome(&settings), "unknown_queue");
    assert_eq!(
        database.aws.cli("doctor", &settings).stdout.contains("(unknown_queue)"),
        is_unknown,
        "{layout}: {queue}"
    );
    is_unknown
}

#[test]
fn recurring_jobs_keep_a_worker_for_their_scheduler() {
    let databases = ["postgres", "mariadb"].map(Database::start);
    for database in &databases {
        let task = "insert into solid_queue_recurring_tasks values ('every hour')";
        assert_keeps_a_scheduler(database.create("solid_queue"), "solid_queue", task);
        database.sql("insert into solid_queue_pauses values ('jobs')");
        let wanted = || database.outcome(&database.scaler("solid_queue", 0, json!({})))["wanted"].take();
        assert_eq!(wanted(), 1, "a pause does not stop the scheduler");
        database.sql("drop table solid_queue_recurring_tasks");
        assert_eq!(wanted(), 0, "early releases have no such table");
    }
    let database = &databases[0];
    for (layout, schedule) in [
        ("good_job", "insert into good_jobs (queue_name, finished_at, cron_key) values ('jobs', now(), 'nightly')"),
        ("oban", r#"insert into oban_jobs (queue, state, meta) values ('jobs', 'completed', '{"cron": true}')"#),
        (
            "river",
            r#"insert into river_job (queue, state, metadata) values ('jobs', 'completed', '{"periodic": true}')"#,
        ),
    ] {
        assert_keeps_a_scheduler(database.create(layout), layout, schedule);
    }
    database.sql("delete from good_jobs");
    let process = r#"insert into good_job_processes values (gen_random_uuid(), now(), '{"cron_enabled": true}')"#;
    assert_keeps_a_scheduler(database, "good_job", process);
}

#[test]
fn a_name_that_no_job_process_or_pause_has_had_is_no_silent_zero() {
    let databases = ["postgres", "mariadb"].map(Database::start);
    for database in &databases {
        assert!(!is_unknown(database.create("solid_queue"), "solid_queue", "new"), "an empty store shows nothing");
        database.sql(
            r#"insert into solid_queue_jobs (id, queue_name, finished_at) values (1, 'default', now());
            insert into solid_queue_pauses values ('paused');
            insert into solid_queue_processes (id, metadata) values (1, '{"queues":"rare,rarer"}')"#,
        );
        let unknown = ["default", "rare", "default,paused,rarer", "*", "rar", "default,mialers"]
            .map(|queue| is_unknown(database, "solid_queue", queue));
        assert_eq!(unknown, [false, false, false, false, true, true]);
    }
    let database = &databases[0];
    database.create("good_job").create("oban").create("river").sql(
        "insert into good_jobs (queue_name, finished_at) values ('default', now() - interval '1 day');
         insert into oban_jobs (queue, state) values ('default', 'discarded'), ('mail', 'completed');
         insert into river_queue values ('default', null)",
    );
    for layout in ["solid_queue", "good_job", "oban", "river"] {
        let unknown = ["default", "Default", "urgent"].map(|queue| is_unknown(database, layout, queue));
        assert_eq!(unknown, [false, true, true], "{layout}");
    }
}
