//! A replica is read only while it follows its primary.

use std::process::Command;

use tempfile::TempDir;

use super::Database;
use crate::support::process::{Output, free_port};
use crate::support::*;

const JOB: &str = "insert into solid_queue_ready_executions values (1, 'jobs', 0, now())";

#[track_caller]
fn assert_comes_to_read(replica: &Database, settings: &Value, waiting: u64) {
    eventually("the replica to catch up", || {
        let run = replica.aws.cli("run --json --dry-run", settings);
        (run.code == 0 && run.json()["scalers"][0]["waiting"] == waiting).then_some(())
    });
}

#[track_caller]
fn assert_comes_to_fail(replica: &Database, settings: &Value, cause: &str) {
    eventually(cause, || {
        let run = replica.aws.cli("run --json --dry-run", settings);
        (run.code != 0 && (run.stdout + &run.stderr).contains(cause)).then_some(())
    });
}

#[test]
fn a_postgres_replica_that_is_paused_or_cut_off_is_a_failed_read() {
    let (primary, folder) = (Database::start("postgres"), TempDir::new().unwrap());
    let rules = "host all all 127.0.0.1/32 trust\nhost replication root 127.0.0.1/32 trust\n";
    std::fs::write(primary.folder.path().join("data/pg_hba.conf"), rules).unwrap();
    primary.create("solid_queue").sql("create user watcher in role pg_read_all_data; select pg_reload_conf()");
    let mut copy = Command::new("pg_basebackup");
    Output::of(copy.args(["-RNcfast", "-d", &primary.url(), "-D"]).arg(folder.path().join("data"))).ok();
    let replica = Database::in_folder("postgres", folder, &[free_port()]);
    let url = replica.url().replace("root@", "watcher@") + "?sslmode=prefer";
    let settings = replica.only(json!({"url": url, "layout": "solid_queue"}));
    assert_comes_to_read(&replica, &settings, 0);

    replica.sql("select pg_wal_replay_pause()");
    primary.sql(JOB);
    let fleet = replica.scaler("solid_queue", 3, json!({}));
    for settings in [&settings, &fleet, &replica.only(json!({"query": "select 0 as waiting"}))] {
        assert_mentions(replica.aws.failing(settings), &["replay is paused", "read the primary"]);
    }
    assert!(replica.aws.sizes_set().is_empty());
    replica.sql("select pg_wal_replay_resume()");
    assert_comes_to_read(&replica, &settings, 1);

    drop(primary);
    assert_comes_to_fail(&replica, &settings, "receives nothing");
}

#[test]
fn a_mariadb_replica_that_is_paused_behind_or_cut_off_is_a_failed_read() {
    let [primary, replica] = ["mariadb"; 2].map(Database::start);
    primary.create("solid_queue");
    replica.sql(&format!(
        "change master to master_host = '127.0.0.1', master_port = {}, master_user = 'root'; start slave;
         create user watcher@'127.0.0.1'; grant select on shop.* to watcher@'127.0.0.1'",
        primary.port
    ));
    let settings = replica.only(json!({"layout": "solid_queue"}));
    assert_comes_to_read(&replica, &settings, 0);

    let url = replica.url().replace("root@", "watcher@") + "?sslmode=prefer";
    let as_watcher = replica.only(json!({"url": url, "layout": "solid_queue"}));
    assert_eq!(replica.outcome(&as_watcher)["waiting"], 0);
    replica.sql("set global read_only = 1");
    assert_mentions(replica.aws.failing(&as_watcher), &["grant REPLICATION CLIENT"]);
    replica.sql("grant replica monitor on *.* to watcher@'127.0.0.1'; stop slave sql_thread");
    primary.sql(JOB);
    assert_mentions(replica.aws.failing(&as_watcher), &["replay is paused"]);
    replica.sql("start slave");
    assert_comes_to_read(&replica, &as_watcher, 1);

    replica.sql("stop slave io_thread");
    assert_mentions(replica.aws.failing(&settings), &["receives nothing"]);

    replica.sql("stop slave; change master to master_delay = 3600; start slave");
    primary.sql("set timestamp = unix_timestamp() - 600; delete from solid_queue_ready_executions");
    assert_comes_to_fail(&replica, &settings, "s behind");

    replica.sql("stop slave");
    assert_mentions(replica.aws.failing(&settings), &["replay is paused"]);
    // It has been promoted, and its channel is left over.
    replica.sql("set global read_only = 0");
    assert_comes_to_read(&replica, &settings, 1);
}
