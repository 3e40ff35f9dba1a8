//! Which frameworks keep tables in a database, and their queues. Only commands look; the function never does.

use std::collections::BTreeSet;

use super::sql::Sql;
use super::{ask, layouts};
use crate::model::{Database, Dialect, Framework, Result, Scheduler, Selection, Tables, is_plain_name};
use crate::source::{ReadOptions, Round};

/// Rows that are read for the names of queues, beside the first in line.
const MOST_ROWS: u32 = 100_000;

/// A framework's table of queues or of jobs, its column of names, and a column that tells it from an application's own.
const MARKS: [(Framework, &str, &str, &str); 9] = [
    (Framework::SolidQueue, "solid_queue_jobs", "queue_name", "queue_name"),
    (Framework::GoodJob, "good_jobs", "queue_name", "queue_name"),
    (Framework::DelayedJob, "delayed_jobs", "queue", "locked_at"),
    (Framework::Oban, "oban_jobs", "queue", "attempted_at"),
    (Framework::River, "river_job", "queue", "attempted_at"),
    (Framework::PgBoss, "queue", "name", "retry_backoff"),
    (Framework::GraphileWorker, "_private_tasks", "identifier", "identifier"),
    (Framework::Procrastinate, "procrastinate_jobs", "queue_name", "queue_name"),
    (Framework::Laravel, "jobs", "queue", "reserved_at"),
];

/// The tables that the user of `source` may see.
pub async fn frameworks(round: &Round<'_>, source: &Database) -> Result<Vec<Tables>> {
    let (current, scope) = match source.dialect {
        Dialect::Postgres => ("current_schema()", "true"),
        Dialect::Mysql => ("database()", "table_schema = database()"),
    };
    let marks = MARKS.map(|(.., mark)| format!("'{mark}'")).join(", ");
    let search = format!(
        "select table_schema, table_name, column_name, {current} from information_schema.columns \
         where {scope} and column_name in ({marks}) order by 1, 2"
    );
    let [columns] = ask(round, source, [Some(search)]).await?;
    let found = columns.rows.iter().filter_map(|row| {
        let [Some(schema), Some(table), Some(column), current] = &row[..] else { return None };
        let (framework, prefix) = MARKS.iter().find_map(|&(framework, name, _, mark)| {
            table.strip_suffix(name).filter(|_| column == mark).map(|prefix| (framework, prefix))
        })?;
        let usual = layouts::of(framework).schema.or(current.as_deref());
        let schema = Some(schema.clone()).filter(|schema| Some(schema.as_str()) != usual);
        let is_plain = schema.as_deref().is_none_or(is_plain_name) && (prefix.is_empty() || is_plain_name(prefix));
        is_plain.then(|| Tables {
            framework,
            queue: None,
            schema,
            prefix: prefix.to_owned(),
            lost_after: None,
            scheduler: Scheduler::Fleet,
        })
    });
    Ok(found.collect())
}

/// The queues in the tables of `source`, whichever it selects. `None` stands for jobs that are in no named queue.
pub async fn queues(round: &Round<'_>, source: &Database) -> Result<BTreeSet<Option<String>>> {
    let Selection::Tables(tables) = &source.selection else { return Ok(BTreeSet::new()) };
    let every_queue = Tables { queue: None, ..tables.clone() };
    let sql = Sql::new(source.dialect, &every_queue, ReadOptions::default());
    let kept = MARKS.iter().find(|(framework, ..)| *framework == tables.framework).map(|(_, table, column, _)| {
        format!("select distinct name from (select {column} as name from {} limit {MOST_ROWS}) x", sql.table(table))
    });
    let answers = ask(round, source, [Some(sql.names()), kept]).await?;
    let names = answers.into_iter().flat_map(|answer| answer.rows).flatten();
    // pg-boss works queues of its own.
    let names = names.filter(|name| !name.as_ref().is_some_and(|name| name.starts_with("__pgboss__")));
    Ok(names.map(|name| name.filter(|name| !name.is_empty())).collect())
}
