//! Queues that are tables in Postgres or MySQL, read as a guest in someone's production database.

mod declaration;
pub mod discover;
mod exchange;
mod layouts;
mod mysql;
mod pool;
mod postgres;
mod replica;
mod session;
mod sql;
mod tables;
mod tls;
mod tls_advice;

use self::exchange::{Answer, Refusal, Request};
pub use self::pool::Sessions;
use self::sql::Sql;
use super::{ReadOptions, Round};
use crate::io::unusable_url;
use crate::model::{Count, Counts, Database, Failure, Reading, Result, Selection};

pub const READ: &str = "querying";

/// A table or a column is missing. Postgres's codes have five characters, and MySQL's four digits.
const MISSING: [&str; 4] = ["42P01", "42703", "1146", "1054"];

pub async fn read(round: &Round<'_>, source: &Database, options: ReadOptions) -> Result<Reading> {
    let reading = match &source.selection {
        Selection::Tables(tables) => tables::read(round, source, tables, options).await?,
        Selection::Query(query) => read_query(round, source, query).await?,
    };
    let url = round.services.login(&source.server).await?.url;
    Ok(Reading { identity: format!("{}{} {:?}", url.authority(), url.path(), source.selection), ..reading })
}

async fn read_query(round: &Round<'_>, source: &Database, query: &str) -> Result<Reading> {
    let fix = "Return one row with `waiting`, and if you like `running`, `delayed` and `oldest_seconds`";
    let fail = |cause: String| Failure::new(READ, source, cause, fix);
    let [answer] = ask(round, source, [Some(query.to_owned())]).await?;
    let [row] = &answer.rows[..] else {
        return Err(fail(format!(
            "the query returned {}",
            if answer.rows.is_empty() { "no row" } else { "more than one row" }
        )));
    };
    let cell = |name: &str| Some(&row[answer.columns.iter().position(|column| column.eq_ignore_ascii_case(name))?]);
    let number = |name: &str, text: &Option<String>| {
        let Some(text) = text else { return Err(fail(format!("`{name}` is NULL, not a number from 0 up"))) };
        let number = text.parse::<f64>().ok().filter(|number| (0.0..1e15).contains(number));
        number.ok_or_else(|| fail(format!("`{name}` is {text:?}, not a number from 0 up")))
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
    let Some((search, statement)) = Sql::new(source.dialect, tables, ReadOptions::default()).missing_index() else {
        return Ok(None);
    };
    let asked = ask(round, source, [Some(search)]);
    let [found] = round.deadline.limit(READ, source, asked).await?;
    Ok(found.rows.is_empty().then_some(statement))
}

/// In one read-only transaction. A statement that is absent has an empty answer.
async fn ask<const N: usize>(
    round: &Round<'_>,
    source: &Database,
    statements: [Option<String>; N],
) -> Result<[Answer; N]> {
    ask_unless(round, source, statements, &[]).await
}

/// For what a framework's older releases do not keep: there, the answer is empty.
async fn ask_if_there(round: &Round<'_>, source: &Database, statement: Option<String>) -> Result<Answer> {
    ask_unless(round, source, [statement], &MISSING).await.map(|[answer]| answer)
}

/// A refusal with one of the `harmless` codes gives empty answers.
async fn ask_unless<const N: usize>(
    round: &Round<'_>,
    source: &Database,
    statements: [Option<String>; N],
    harmless: &[&str],
) -> Result<[Answer; N]> {
    let is_own = matches!(source.selection, Selection::Query(_));
    let request = Request { statements: statements.iter().flatten().map(String::as_str).collect(), is_own };
    let mut answers = Vec::new().into_iter();
    if !request.statements.is_empty() {
        let login = round.services.login(&source.server).await?;
        let security = source.security(&login.url).map_err(|unusable| unusable_url(&source.server, unusable))?;
        match round.connections.databases.ask(&round.services.aws, source, login.clone(), security, &request).await {
            Ok(given) => answers = given.into_iter(),
            Err(refusal) if refusal.code.as_deref().is_some_and(|code| harmless.contains(&code)) => {}
            Err(refusal) => return Err(explain(source, login.url.host_str().unwrap_or_default(), &refusal)),
        }
    }
    Ok(statements.each_ref().map(|statement| statement.as_ref().and_then(|_| answers.next()).unwrap_or_default()))
}

fn explain(source: &Database, host: &str, refusal: &Refusal) -> Failure {
    let fix = match (refusal.code.as_deref(), &source.selection) {
        (Some(code), Selection::Tables(tables)) if MISSING.contains(&code) || matches!(code, "3F000" | "22P02") => {
            let least = layouts::of(tables.framework).least_version.map(|it| format!(", which needs {it} or later"));
            &format!(
                "These are not the tables of `layout: {}`{}: check it, the database, `schema` and `prefix`, and run the \
                 framework's migrations; or give a `query`",
                tables.framework.name(),
                least.unwrap_or_default()
            )
        }
        (Some(replica::STALE), _) => {
            "Mend its replication, or read the primary. On a promoted MySQL replica, run RESET REPLICA ALL"
        }
        (Some(replica::NOT_SHOWN), _) => {
            "To show that a read-only server is up to date, grant REPLICATION CLIENT, or on MariaDB REPLICA MONITOR"
        }
        (Some("25006" | "1792"), _) => "The transaction is read-only; give a `query` that only reads",
        (Some("42501" | "1142" | "1044"), _) => {
            "Grant this user SELECT on the tables, and BYPASSRLS if they have row security"
        }
        (Some("28P01" | "28000" | "1045"), _) => "Check the user, the password or `iam`, and `sslmode`",
        (Some("57014" | "55P03" | "1205" | "1969" | "3024"), _) => {
            "Look for a lock on the table; `doctor` names any missing index"
        }
        (Some(_), _) => "Check the database's name, and the `layout` or the `query`",
        (None, _) => &tls_advice::fix(source, host, &refusal.message).unwrap_or(
            "Check that the server is up and can be reached from the function's VPC, and `sslmode` and `ca`".to_owned(),
        ),
    };
    Failure::new(READ, source, &refusal.message, fix)
}
