//! Whether a server is a replica whose rows are out of date. Such a one shows an empty queue beside busy workers.

use super::exchange::{Answer, Refusal, Request};
use super::session::Session;

/// The code of a [`Refusal`] that is made here.
pub const STALE: &str = "stale";

/// MySQL's code for a missing privilege, which here is that of seeing how replication stands.
pub const NOT_SHOWN: &str = "1227";

const BAD_SYNTAX: &str = "1064";

/// In seconds: half a tick.
const MOST_LAG: f64 = 30.0;

/// Any user may ask this. Aurora's readers share the writer's storage, and refuse these functions. The last
/// transaction is old on an idle primary too, so its age counts only while something waits to be replayed.
const POSTGRES: &str = "select case \
    when not pg_is_in_recovery() or to_regproc('aurora_version') is not null then '0' \
    when pg_is_wal_replay_paused() then 'paused' \
    when not exists (select 1 from pg_stat_wal_receiver) then 'cut off' \
    when pg_last_wal_receive_lsn() <= pg_last_wal_replay_lsn() then '0' \
    else extract(epoch from now() - coalesce(pg_last_xact_replay_timestamp(), pg_postmaster_start_time()))::text end";

const PAUSED: &str = "whose replay is paused";
const CUT_OFF: &str = "that receives nothing from its primary";

pub async fn check(session: &mut Session) -> Result<(), Refusal> {
    let fault = match session {
        Session::Postgres(_) => match first_row(&ask(session, POSTGRES).await?, 0) {
            "paused" => Some(PAUSED.to_owned()),
            lag => fault_in(lag),
        },
        Session::Mysql(_) => mysql_fault(session).await?,
    };
    fault.map_or(Ok(()), |fault| {
        Err(Refusal { code: Some(STALE.to_owned()), message: format!("the server is a replica {fault}") })
    })
}

/// `lag` is in seconds, unless the replica cannot tell.
fn fault_in(lag: &str) -> Option<String> {
    let Ok(seconds) = lag.parse::<f64>() else { return Some(CUT_OFF.to_owned()) };
    (seconds > MOST_LAG).then(|| format!("that is {seconds:.0} s behind"))
}

async fn ask(session: &mut Session, statement: &str) -> Result<Answer, Refusal> {
    Ok(session.ask(&Request { statements: vec![statement], is_own: false }).await?.pop().unwrap_or_default())
}

fn first_row(answer: &Answer, column: usize) -> &str {
    answer.rows.first().and_then(|row| row.get(column)?.as_deref()).unwrap_or_default()
}

/// The first, of all the primaries that the server follows.
async fn mysql_fault(session: &mut Session) -> Result<Option<String>, Refusal> {
    let server = ask(session, "select version(), @@read_only").await?;
    let is_mariadb = first_row(&server, 0).contains("MariaDB");
    let is_writable = matches!(first_row(&server, 1), "0" | "OFF");
    let status = match ask(session, if is_mariadb { "show all slaves status" } else { "show replica status" }).await {
        // MySQL before 8.0.22.
        Err(refusal) if refusal.code.as_deref() == Some(BAD_SYNTAX) => ask(session, "show slave status").await,
        status => status,
    }
    .or_else(|refusal| match refusal.code.as_deref() {
        // A server that takes writes passes for a primary, so that reading one needs no more than SELECT.
        Some(NOT_SHOWN) if is_writable => Ok(Answer::default()),
        _ => Err(refusal),
    })?;
    Ok(status.rows.iter().find_map(|row| {
        let cell =
            |names: [&str; 2]| row[status.columns.iter().position(|it| names.contains(&it.as_str()))?].as_deref();
        let lag = cell(["Seconds_Behind_Source", "Seconds_Behind_Master"]);
        match (cell(["Replica_SQL_Running", "Slave_SQL_Running"]), cell(["Replica_IO_Running", "Slave_IO_Running"])) {
            (Some("Yes"), Some("Yes")) => fault_in(lag.unwrap_or_default()),
            (Some("Yes"), _) => Some(CUT_OFF.to_owned()),
            // A replica that was promoted keeps its stopped channel.
            (_, Some("No")) if is_writable => None,
            _ => Some(PAUSED.to_owned()),
        }
    }))
}
