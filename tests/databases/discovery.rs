//! `init` and `doctor` find the queues in a database.

use super::Database;
use crate::support::*;

#[test]
fn init_finds_the_frameworks_and_doctor_a_queue_that_no_scaler_lists() {
    for kind in ["postgres", "mariadb"] {
        let database = Database::start(kind);
        database.create("solid_queue").sql(
            "create table app_jobs (id serial primary key, queue varchar(255), reserved_at int, available_at int); \
             create table print_jobs (id serial primary key, queue varchar(255)); \
             insert into app_jobs (queue, available_at) values ('mail', 1), ('exports', 1), ('exports', 1)",
        );
        let url = database.url() + "?sslmode=prefer";
        let draft = database.aws.cli(&format!("init --url {url}"), &Value::Null).ok().stdout;
        assert_mentions(&draft, &["queue: mail, prefix: app_}", "layout: solid_queue}"]);
        let report = database.aws.run(&json!(draft));
        let found: Value =
            items(&report["scalers"]).iter().map(|it| (text(&it["name"]), it["waiting"].clone())).collect();
        assert_eq!(found, json!({"laravel": 3, "solid_queue": 0}), "{draft}");

        let doctor = |queue: Value| {
            let settings = database.only(json!({"layout": "laravel", "prefix": "app_", "queue": queue}));
            database.aws.cli("doctor", &settings).stdout
        };
        assert_mentions(doctor(json!("mail")), &["unlisted_queue", "2 jobs wait", "\"exports\""]);
        assert!(!doctor(Value::Null).contains("unlisted_queue"));
    }
}
