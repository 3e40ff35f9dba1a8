//! Queues that are tables in Postgres or MySQL, read as a guest in someone's production database.

mod layouts;
mod mysql;
mod postgres;
mod replica;
mod session;
mod sql;
mod tls;
mod tls_advice;

pub use self::session::Sessions;
use self::session::{Answer, Refusal, Request};
use self::sql::{MOST_COUNTED, MOST_WAITING, SAMPLE, Sql};
use super::{Round, Wishes};
use crate::io::unusable_url;
use crate::model::{
    Count, Counts, Database, Failure, Framework, HOUR, QueueChoice, Reading, Result, Selection, Source, Tables, Timing,
    Worker,
};

pub const READ: &str = "querying";

const CAPPED: &str = "counting stops at 250,000 waiting jobs, or 10,000 if that is slow, and at 10,000 of other kinds";

pub async fn read(round: &Round<'_>, source: &Database, wishes: Wishes) -> Result<Reading> {
    let reading = match &source.selection {
        Selection::Tables(tables) => read_tables(round, source, tables, wishes).await?,
        Selection::Query(query) => read_query(round, source, query).await?,
    };
    let url = round.services.login(&source.server).await?.url;
    Ok(Reading { identity: format!("{}{} {:?}", url.authority(), url.path(), source.selection), ..reading })
}

async fn read_tables(round: &Round<'_>, source: &Database, tables: &Tables, wishes: Wishes) -> Result<Reading> {
    let sql = Sql::new(source.dialect, tables);
    let workers = sql.workers().filter(|_| wishes.workers);
    let due = wishes.ahead.then(|| sql.due());
    let [counts, waiting, finished, due, workers] =
        ask(round, source, [Some(sql.counts()), Some(sql.waiting(MOST_COUNTED)), sql.finished(), due, workers]).await?;
    let numbers = counts.numbers().next().unwrap_or_default();
    let [Some(paused), Some(running), Some(abandoned)] = numbers[..] else {
        return Err(Failure::nonsense(READ, Source::Database(source.clone()), "the reply has no counts"));
    };
    let count =
        |rows: Option<f64>| rows.map_or(Count::Failed, |rows| Count::of(rows as u64, (rows as u64) < MOST_COUNTED));
    let sum = |counts: &mut dyn Iterator<Item = Option<f64>>| {
        counts.map(count).fold(Count::Exactly(0), |sum, count| sum + count)
    };
    let (mut waiting, mut age) = backlog(&waiting, MOST_COUNTED);

    if waiting == Count::Exactly(0) && running + paused == 0.0 && finished.rows.is_empty() {
        check_name(round, source, tables).await?;
    }

    // Behind a long backlog, finding the delayed jobs may take a scan, and they change nothing.
    let wants_delayed = wishes.ahead || !waiting.may_be_higher();
    let [delayed] = ask(round, source, [wants_delayed.then(|| sql.delayed())]).await?;
    let delayed = delayed.numbers().next().map_or(Count::AtLeast(0), |counts| sum(&mut counts.into_iter()));

    // On its own, so that a server too slow for it still gives "at least" the first count.
    if waiting.may_be_higher()
        && let Ok([further]) = ask(round, source, [Some(sql.waiting(MOST_WAITING))]).await
    {
        (waiting, age) = backlog(&further, MOST_WAITING);
    }

    let mut reading = Reading {
        doubt: [waiting, delayed, count(Some(running))].iter().any(|count| count.may_be_higher()).then_some(CAPPED),
        abandoned: abandoned as u64,
        paused: paused > 0.0,
        age: Some(age),
        workers: workers.rows.iter().filter_map(|row| worker(row)).collect(),
        ..Reading::of(Counts { waiting, running: count(Some(running)), delayed })
    };
    for step in due.numbers() {
        if let [Some(seconds), Some(jobs)] = step[..] {
            reading.due.add(round.now, round.now + seconds, jobs);
        }
    }
    add_finished(&finished, tables.framework, &mut reading);
    Ok(reading)
}

/// The jobs that wait, of which each kind was counted up to `most`, and the oldest's age in seconds.
fn backlog(kinds: &Answer, most: u64) -> (Count, f64) {
    kinds.numbers().fold((Count::Exactly(0), 0.0), |(sum, oldest), kind| {
        let count = kind[0].map_or(Count::Failed, |rows| Count::of(rows as u64, (rows as u64) < most));
        (sum + count, f64::max(oldest, kind[1].unwrap_or_default()))
    })
}

/// Most frameworks list no queues, so a wrong name looks like an empty queue until jobs wait under the right one.
async fn check_name(round: &Round<'_>, source: &Database, tables: &Tables) -> Result<()> {
    if tables.choices().iter().all(|choice| matches!(choice, QueueChoice::AllBut(_))) {
        return Ok(());
    }
    let every_queue = Tables { queue: None, ..tables.clone() };
    let [names] = ask(round, source, [Some(Sql::new(source.dialect, &every_queue).names())]).await?;
    let seen: Vec<_> = names.rows.into_iter().flatten().flatten().collect();
    let Some(meant) = tables.probably_meant(&seen) else { return Ok(()) };
    let cause = format!("unknown_queue: no job is in that queue, but some wait in {meant:?}");
    let fix = "Correct `queue`. Case matters, and only solid_queue has patterns such as mail*";
    Err(Failure::new(READ, Source::Database(source.clone()), cause, fix))
}

fn add_finished(finished: &Answer, framework: Framework, reading: &mut Reading) {
    let jobs: Vec<_> = finished.numbers().filter_map(|job| Some((job[0].filter(|&ago| ago < HOUR)?, job[1]))).collect();
    reading.timing = Timing::of(jobs.iter().take(100).filter_map(|&(ended, started)| Some(started? - ended)));
    // With none kept, nothing is known. Oban's index does not lead to the latest.
    let Some(&(oldest, _)) = jobs.last().filter(|_| framework != Framework::Oban) else { return };
    let in_a_minute = jobs.iter().filter(|&&(ago, _)| ago <= 60.0).count() as f64;
    reading.per_minute =
        Some(if in_a_minute == SAMPLE as f64 { in_a_minute * 60.0 / oldest.max(0.001) } else { in_a_minute });
}

fn worker(row: &[Option<String>]) -> Option<Worker> {
    let [Some(id), Some(host), Some(holds)] = row else { return None };
    Some(Worker { id: id.clone(), host: host.clone(), holds: holds.parse().ok()?, ..Worker::default() })
}

async fn read_query(round: &Round<'_>, source: &Database, query: &str) -> Result<Reading> {
    let fix = "Return one row with `waiting`, and if you like `running`, `delayed` and `oldest_seconds`";
    let fail = |cause: String| Failure::new(READ, Source::Database(source.clone()), cause, fix);
    let [answer] = ask(round, source, [Some(query.to_owned())]).await?;
    let [row] = &answer.rows[..] else {
        return Err(fail(format!(
            "the query returned {}",
            if answer.rows.is_empty() { "no row" } else { "more than one row" }
        )));
    };
    let cell = |name: &str| Some(&row[answer.columns.iter().position(|column| column.eq_ignore_ascii_case(name))?]);
    let number = |name: &str, text: &Option<String>| {
        let number =
            text.as_ref().and_then(|text| text.parse::<f64>().ok()).filter(|number| (0.0..1e15).contains(number));
        number.ok_or_else(|| {
            fail(format!(
                "`{name}` is {}, not a number from 0 up",
                text.as_ref().map_or("NULL".to_owned(), |text| format!("{text:?}"))
            ))
        })
    };
    let count = |name| {
        cell(name)
            .map_or(Ok(Count::NotOffered), |text| number(name, text).map(|rows| Count::Exactly(rows.ceil() as u64)))
    };
    let counts = Counts { waiting: count("waiting")?, running: count("running")?, delayed: count("delayed")? };
    if counts.waiting == Count::NotOffered {
        return Err(fail(format!("the query has no column `waiting`, only {:?}", answer.columns)));
    }
    // The oldest of no rows is NULL, and that of rows not yet due is negative.
    let age = cell("oldest_seconds").map(|text| match text {
        Some(seconds) if !seconds.starts_with('-') => number("oldest_seconds", text),
        _ => Ok(0.0),
    });
    Ok(Reading { age: age.transpose()?, ..Reading::of(counts) })
}

/// The statement that would make the index that the framework lacks, unless there is one like it.
pub async fn missing_index(round: &Round<'_>, source: &Database) -> Result<Option<String>> {
    let Selection::Tables(tables) = &source.selection else { return Ok(None) };
    let Some((search, statement)) = Sql::new(source.dialect, tables).missing_index() else { return Ok(None) };
    let asked = ask(round, source, [Some(search)]);
    let [found] = round.deadline.limit(READ, Source::Database(source.clone()), asked).await?;
    Ok(found.rows.is_empty().then_some(statement))
}

/// In one read-only transaction. A statement that is absent has an empty answer.
async fn ask<const N: usize>(
    round: &Round<'_>,
    source: &Database,
    statements: [Option<String>; N],
) -> Result<[Answer; N]> {
    let is_own = matches!(source.selection, Selection::Query(_));
    let request = Request { statements: statements.iter().flatten().map(String::as_str).collect(), is_own };
    let mut answers = Vec::new().into_iter();
    if !request.statements.is_empty() {
        let login = round.services.login(&source.server).await?;
        let security = source.security(&login.url).map_err(|unusable| unusable_url(&source.server, unusable))?;
        let asked =
            round.connections.databases.ask(&round.services.aws, source, login.clone(), security, &request).await;
        answers =
            asked.map_err(|refusal| explain(source, login.url.host_str().unwrap_or_default(), &refusal))?.into_iter();
    }
    Ok(statements.each_ref().map(|statement| statement.as_ref().and_then(|_| answers.next()).unwrap_or_default()))
}

/// Postgres's codes have five characters, and MySQL's four digits.
fn explain(source: &Database, host: &str, refusal: &Refusal) -> Failure {
    let fix = match (refusal.code.as_deref(), &source.selection) {
        (Some("42P01" | "42703" | "3F000" | "22P02" | "1146" | "1054"), Selection::Tables(tables)) => format!(
            "These are not the tables of `layout: {}`{}: check it, the database, `schema` and `prefix`, and run the \
             framework's migrations; or give a `query`",
            tables.framework.name(),
            layouts::of(tables.framework)
                .least_version
                .map(|it| format!(", which needs {it} or later"))
                .unwrap_or_default()
        ),
        (Some(replica::STALE), _) => {
            "Mend its replication, or read the primary. On a promoted MySQL replica, run RESET REPLICA ALL".to_owned()
        }
        (Some(replica::NOT_SHOWN), _) => {
            "To show that a read-only server is up to date, grant REPLICATION CLIENT, or on MariaDB REPLICA MONITOR"
                .to_owned()
        }
        (Some("25006" | "1792"), _) => "The transaction is read-only; give a `query` that only reads".to_owned(),
        (Some("42501" | "1142" | "1044"), _) => {
            "Grant this user SELECT on the tables, and BYPASSRLS if they have row security".to_owned()
        }
        (Some("28P01" | "28000" | "1045"), _) => "Check the user, the password or `iam`, and `sslmode`".to_owned(),
        (Some("57014" | "55P03" | "1205" | "1969" | "3024"), _) => {
            "Look for a lock on the table; `doctor` names any missing index".to_owned()
        }
        (Some(_), _) => "Check the database's name, and the `layout` or the `query`".to_owned(),
        (None, _) => tls_advice::fix(source, host, &refusal.message).unwrap_or_else(|| {
            "Check that the server is up and can be reached from the function's VPC, and `sslmode` and `ca`".to_owned()
        }),
    };
    Failure::new(READ, Source::Database(source.clone()), &refusal.message, fix)
}
