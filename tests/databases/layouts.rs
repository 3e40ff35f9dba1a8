//! Tables written from the frameworks' migrations, with rows as their workers would leave them.

use super::{Database, counts};
use crate::support::*;

/// `{-600}` stands for ten minutes ago.
pub fn timed(sql: &str) -> String {
    let mut parts = sql.split('{');
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |done, part| {
        let (seconds, rest) = part.split_once('}').unwrap();
        format!("{done}now() + interval '{seconds}' second{rest}")
    })
}

/// Each layout has two waiting, the older for ten minutes; one running; and one due in two minutes.
#[track_caller]
fn assert_usual(database: &Database, layout: &str) -> Value {
    let outcome = database.outcome(&database.scaler(layout, 1, json!({"on_time": "99%"})));
    assert_eq!(counts(&outcome), json!([2, 1, 1]), "{layout}");
    assert!(
        (600.0..900.0).contains(&outcome["oldest_seconds"].as_f64().unwrap()) && says(&outcome, "late"),
        "{outcome}"
    );
    assert_eq!(database.counts(layout, "other"), json!([0, 0, 0]));
    outcome
}

#[track_caller]
fn assert_pauses(database: &Database, layout: &str, pause: &str) {
    let every_queue = || counts(&database.outcome(&database.only(json!({"layout": layout}))));
    let (before, own) = (every_queue(), database.counts(layout, "jobs"));
    database.sql(pause);
    let others = |stage: usize| before[stage].as_u64().unwrap() - own[stage].as_u64().unwrap();
    assert_eq!(every_queue(), json!([others(0), 1, others(2)]), "{layout}");
    let outcome = database.outcome(&database.scaler(layout, 1, json!({})));
    assert!(counts(&outcome) == json!([0, 1, 0]) && says(&outcome, "paused"), "{outcome}");
}

const SOLID_QUEUE: &str = "
    insert into solid_queue_jobs (id, queue_name, finished_at) values (3, 'jobs', null), (5, 'jobs', null), (6, 'jobs', {-5});
    insert into solid_queue_ready_executions values (1, 'jobs', 0, {-600});
    insert into solid_queue_scheduled_executions values (2, 'jobs', 0, {-30}), (4, 'jobs', 0, {120});
    insert into solid_queue_processes (id, kind, hostname, last_heartbeat_at) values
        (1, 'Worker', 'i-0', {-5}), (2, 'Worker', 'i-1', {-5}), (3, 'Worker', 'i-2', {-900}), (4, 'Dispatcher', 'i-2', {-5});
    insert into solid_queue_claimed_executions values (3, 1), (5, 3)";

fn solid_queue(kind: &'static str) {
    let database = Database::start(kind);
    database.create("solid_queue").sql(&timed(SOLID_QUEUE));
    assert!(says(&assert_usual(&database, "solid_queue"), "abandoned"));
    assert_pauses(&database, "solid_queue", "insert into solid_queue_pauses values ('jobs')");
    assert_drains_only_the_idle(&database, "solid_queue");
}

/// Of three instances, the first has a busy worker, the second an idle one, and the third none that is alive.
fn assert_drains_only_the_idle(database: &Database, layout: &str) {
    database.aws.history("WorkersInDemand", 0.0).on("DescribeInstances", |call| Some(call.xml("<reservationSet/>")));
    let outcome = database.outcome(&database.scaler(layout, 3, json!({"scale_in": "drain"})));
    assert_eq!(json!([outcome["remove"], outcome["wanted"]]), json!([["i-1"], 2]), "{outcome}");
}

#[test]
fn solid_queue_on_postgres() {
    solid_queue("postgres");
}

#[test]
fn solid_queue_on_mariadb() {
    solid_queue("mariadb");
}

#[test]
fn good_job() {
    let database = Database::start("postgres");
    let [busy, idle] = [1, 2].map(|number| format!("'{number:032}'"));
    database.create("good_job").sql(&timed(&format!(
        "insert into good_job_processes values
            ({busy}, {{-5}}, jsonb_build_object('hostname', 'i-0')), ({idle}, {{-5}}, jsonb_build_object('hostname', 'i-1'));
        insert into good_jobs (queue_name, created_at, scheduled_at, performed_at, finished_at, locked_by_id) values
            ('jobs', {{-600}}, null, null, null, null), ('jobs', {{-5000}}, {{-30}}, null, null, null),
            ('jobs', {{-50}}, {{-50}}, {{-9}}, null, {busy}), ('jobs', {{-50}}, {{120}}, null, null, null);
        insert into good_jobs (queue_name, performed_at, finished_at) select 'jobs', {{-45}}, {{-5}} from generate_series(1, 100)"
    )));
    assert_eq!(assert_usual(&database, "good_job")["duration"]["seconds"], 40.0);
    assert_pauses(&database, "good_job", r#"insert into good_job_settings values ('pauses', '{"queues": ["jobs"]}')"#);
    assert_drains_only_the_idle(&database, "good_job");

    database.sql(&timed("update good_job_settings set updated_at = {-3600}"));
    assert_eq!(database.counts("good_job", "jobs"), json!([2, 1, 1]), "its workers ignore the pause");

    database.sql("delete from good_job_settings; delete from good_job_processes");
    assert_eq!(database.counts("good_job", "jobs"), json!([3, 0, 1]), "any worker would take a dead one's job");
}

#[test]
fn oban_and_river() {
    let database = Database::start("postgres");
    for (layout, table, running, blocked, ended, orphan) in [
        ("oban", "oban_jobs", "executing", "suspended", "completed_at", "stranded"),
        ("river", "river_job", "running", "pending", "finalized_at", "abandoned"),
    ] {
        database.create(layout).sql(&timed(&format!(
            "insert into {table} (queue, state, scheduled_at, attempted_at) values
                ('jobs', 'available', {{-600}}, null), ('jobs', 'retryable', {{-30}}, {{-90}}), ('jobs', 'scheduled', {{120}}, null),
                ('jobs', '{running}', {{-50}}, {{-9}}), ('jobs', '{running}', {{-9000}}, {{-9000}}),
                ('jobs', '{blocked}', {{-5000}}, null), ('jobs', 'discarded', {{-5000}}, null);
            insert into {table} (queue, state, attempted_at, {ended})
                select 'jobs', 'completed', {{-45}}, {{-5}} from generate_series(1, 100)"
        )));
        let outcome = assert_usual(&database, layout);
        assert!(says(&outcome, orphan) && outcome["duration"]["seconds"] == 40.0, "{outcome}");
    }
    for (layout, table, last) in [("oban", "oban_jobs", 9), ("river", "river_job", 4)] {
        database.sql(&timed(&format!(
            "insert into {table} (queue, state, priority, scheduled_at) values
                ('mail', 'scheduled', {last}, {{-30}}), ('mail', 'scheduled', 2, {{-30}}), ('video', 'retryable', {last}, {{120}})"
        )));
        assert_eq!(database.counts(layout, "mail"), json!([2, 0, 0]), "every priority");
        let every_queue = database.outcome(&database.only(json!({"layout": layout})));
        assert_eq!(counts(&every_queue), json!([4, 1, 2]), "{layout}");
    }
    assert_pauses(&database, "river", "insert into river_queue values ('jobs', now())");

    database.sql(&timed("insert into oban_jobs (queue, state, scheduled_at) select 'jobs', 'scheduled', {100} from generate_series(1, 500)"));
    let outcome = database.outcome(&database.scaler("oban", 1, json!({"on_time": "99%"})));
    assert!(says(&outcome, "expected") && outcome["wanted"].as_u64() > Some(50), "{outcome}");
}

#[test]
fn delayed_job_and_laravel_on_mariadb() {
    let database = Database::start("mariadb");
    database.create("delayed_job").create("laravel").sql(&timed(
        "insert into delayed_jobs (queue, run_at, locked_at, failed_at) values
            ('jobs', {-600}, null, null), ('jobs', {-30}, null, null), ('jobs', {-50}, {-9}, null),
            ('jobs', {120}, null, null), ('jobs', {-5000}, null, {-4000}), (null, {-1}, null, null);
        insert into jobs (queue, available_at, reserved_at) values
            ('jobs', unix_timestamp() - 600, null), ('jobs', unix_timestamp() - 400, unix_timestamp() - 300),
            ('jobs', unix_timestamp() - 50, unix_timestamp() + 60), ('jobs', unix_timestamp() + 120, null)",
    ));
    for layout in ["delayed_job", "laravel"] {
        assert_usual(&database, layout);
        assert_index_is_asked_for(&database, layout);
    }
}

/// `doctor` prints a statement, and is content once that has been run.
pub fn assert_index_is_asked_for(database: &Database, layout: &str) {
    let fixes = || {
        let findings =
            database.aws.cli("doctor --json", &database.only(json!({"layout": layout}))).json()["findings"].take();
        let missing = items(&findings).iter().filter(|finding| finding["code"] == "missing_index");
        missing.map(|finding| text(&finding["fix"])).collect::<Vec<_>>()
    };
    database.sql(fixes()[0].trim_start_matches("Run: "));
    assert_eq!(fixes(), [""; 0]);
}

#[test]
fn doctor_names_a_missing_index_even_when_the_read_fails() {
    let database = Database::start("mariadb");
    database.create("delayed_job").sql("alter table delayed_jobs drop column failed_at");
    let doctor = database.aws.cli("doctor --json", &database.only(json!({"layout": "delayed_job"})));
    assert_mentions(doctor.stdout, &["These are not the tables", "missing_index", "create index"]);
}

#[test]
fn msk_reads_a_groups_lag_up_to_its_partitions_and_a_gap_is_unknown() {
    let aws = Aws::start();
    let source = json!({"msk": {"cluster": "events", "group": "billing", "topic": "orders", "partitions": 6}});
    let settings = config([direct("a", json!({"sources": source}))]);
    assert_mentions(aws.short_group("a", 2).failing(&settings), &["SumOffsetLag", "committed an offset"]);
    assert!(aws.sizes_set().is_empty() && aws.backlog("a").is_empty());

    aws.state().recorded.insert("SumOffsetLag events billing orders".into(), vec![(now() - 90.0, 5000.0)]);
    assert!(says(&aws.run(&settings)["scalers"][0], "limited"));
    assert_eq!(aws.sizes_set(), ["6"]);
    aws.assert_least_privilege(&settings);
}

#[test]
fn lists_and_patterns_choose_queues_as_the_framework_does() {
    let jobs = "(1, 'default', 0, {-9}), (2, 'mail_a', 0, {-9}), (3, 'mailer', 0, {-9}), (4, 'video', 0, {-9})";
    let databases = ["postgres", "mariadb"].map(Database::start);
    for database in &databases {
        database.create("solid_queue").sql(&timed(&format!("insert into solid_queue_ready_executions values {jobs}")));
        for (queue, waiting) in
            [("*", 4), ("mail*", 2), ("mail_*", 1), ("default, video", 2), ("mail*,mailer,video", 3)]
        {
            assert_eq!(database.counts("solid_queue", queue)[0], waiting, "{queue}");
        }
        database.sql("insert into solid_queue_pauses values ('mailer')");
        assert_eq!(["mail*", "maile*"].map(|queue| database.counts("solid_queue", queue)[0].take()), [1, 0]);
    }
    let [database, mariadb] = &databases;
    assert_eq!(mariadb.counts("solid_queue", "Default")[0], 1, "its workers ignore case too");

    database.create("good_job").create("oban").sql(
        "insert into good_jobs (queue_name, scheduled_at) select queue_name, created_at from solid_queue_ready_executions;
         insert into oban_jobs (queue, state, scheduled_at) select queue_name, 'available', scheduled_at from good_jobs",
    );
    for (layout, queue, waiting) in [
        ("good_job", "-default,video", 2),
        ("good_job", "+default,video", 2),
        ("good_job", "default:2;-default,video:1", 3),
        ("oban", "default,video", 2),
        ("oban", "*", 4),
    ] {
        assert_eq!(database.counts(layout, queue)[0], waiting, "{queue}");
    }
    for (layout, queue, meant) in
        [("solid_queue", "Default", "default"), ("solid_queue", "Vid*", "video"), ("oban", "maile*", "mailer")]
    {
        let settings = database.only(json!({"layout": layout, "queue": queue}));
        assert_mentions(database.aws.failing(&settings), &["unknown_queue", meant]);
    }
}

#[test]
fn an_expired_block_frees_one_job_of_its_key_and_wakes_a_fleet() {
    for database in ["postgres", "mariadb"].map(Database::start) {
        database.create("solid_queue").sql(&timed(
            "insert into solid_queue_blocked_executions values
                (1, 'jobs', 'lapsed', {-9}), (2, 'jobs', 'lapsed', {-9}), (3, 'jobs', 'held', {-9}), (4, 'jobs', 'new', {900}),
                (5, 'other', 'gone', {-9});
            insert into solid_queue_semaphores values ('lapsed', 0, {-9}), ('held', 0, {900})",
        ));
        let outcome = database.outcome(&database.scaler("solid_queue", 0, json!({})));
        assert_eq!(json!([outcome["waiting"], outcome["wanted"]]), json!([1, 1]), "{outcome}");
        assert_eq!(database.counts("solid_queue", "*")[0], 2);
    }
}
