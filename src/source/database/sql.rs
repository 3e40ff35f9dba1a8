//! A layout's declaration as statements for one queue. Every count is capped, and every time is the server's.

use super::layouts::{self, Declaration, Rows};
use crate::model::{Dialect, LOOK_AHEAD, Tables};

/// Counting this many rows of an index takes some milliseconds.
pub const MOST_COUNTED: u64 = 10_000;

/// Rows that are read for the oldest's age, and for how long jobs took.
pub const SAMPLE: u64 = 500;

/// How many rows are read, and which are kept if each of several queues gives that many.
struct Take(u64, &'static str);

const COUNTED: Take = Take(MOST_COUNTED, "");
const OLDEST: Take = Take(SAMPLE, "order by 1 desc");
const NEWEST: Take = Take(SAMPLE, "order by 1");
const PLACED_IN_TIME: Take = Take(100_000, "");

/// Where a row's time lies.
#[derive(Clone, Copy)]
enum When {
    /// Of jobs that have begun, which a pause does not stop.
    Begun,
    Any,
    Past,
    Future,
    Soon,
}

pub struct Sql<'a> {
    dialect: Dialect,
    tables: &'a Tables,
    pub layout: &'static Declaration,
}

impl<'a> Sql<'a> {
    pub fn new(dialect: Dialect, tables: &'a Tables) -> Self {
        Self { dialect, tables, layout: layouts::of(tables.framework) }
    }

    /// One row: whether the queue is paused, running, abandoned, and then a count and an age for each kind of waiting.
    pub fn counts(&self) -> String {
        let Declaration { ready, timed, running, abandoned, paused, .. } = self.layout;
        let paused = paused
            .filter(|_| self.tables.queue.is_some())
            .map(|paused| format!("case when {paused} then 1 else 0 end"));
        let zero = || "0".to_owned();
        let mut columns = vec![paused.unwrap_or_else(zero), self.count(*running, When::Begun)];
        columns.push(abandoned.map_or_else(zero, |rows| self.count(rows, When::Any)));
        let due = timed.iter().map(|&rows| (rows, When::Past));
        for (rows, when) in ready.iter().map(|&rows| (rows, When::Any)).chain(due) {
            let ages = self.rows(&format!("{} as age", self.since(rows.2)), rows, when, OLDEST);
            columns.extend([self.count(rows, when), format!("(select max(age) from ({ages}) x)")]);
        }
        self.filled(&format!("select {}", columns.join(", ")))
    }

    /// One row: a count for each kind of delayed job.
    pub fn delayed(&self) -> String {
        let counts = self.later().map(|rows| self.count(rows, When::Future));
        self.filled(&format!("select {}", counts.collect::<Vec<_>>().join(", ")))
    }

    /// Rows of seconds from now, in tens, and of the jobs that fall due then.
    pub fn due(&self) -> String {
        let steps = self.later().map(|rows| {
            let rows = self.rows(&format!("{} as age", self.since(rows.2)), rows, When::Soon, PLACED_IN_TIME);
            format!("select floor(-age / 10) * 10, count(*) from ({rows}) x group by 1")
        });
        self.filled(&steps.collect::<Vec<_>>().join(" union all "))
    }

    /// Rows of how many seconds ago a job finished, and started.
    pub fn finished(&self) -> Option<String> {
        let (rows, started) = self.layout.finished?;
        let started = if started.is_empty() { "null".to_owned() } else { self.since(started) };
        Some(self.filled(&self.rows(&format!("{}, {started}", self.since(rows.2)), rows, When::Begun, NEWEST)))
    }

    pub fn workers(&self) -> Option<String> {
        Some(self.filled(&format!("{} limit {MOST_COUNTED}", self.layout.workers?)))
    }

    /// A query for indexes that would do, and the statement that makes one.
    pub fn missing_index(&self) -> Option<(String, String)> {
        let (name, columns) = self.layout.missing_index?;
        let (table, first, bare) =
            (self.table(name), columns.split(',').next()?, format!("{}{name}", self.tables.prefix));
        Some(match self.dialect {
            Dialect::Postgres => (
                format!(
                    "select 1 from pg_index where indrelid = '{table}'::regclass and pg_get_indexdef(indexrelid, 1, true) = '{first}'"
                ),
                format!("create index concurrently on {table} ({columns});"),
            ),
            Dialect::Mysql => (
                format!("show index from {table} where column_name = '{first}' and seq_in_index = 1"),
                format!("create index `{bare}_for_scaling` on {table} ({columns});"),
            ),
        })
    }

    fn later(&self) -> impl Iterator<Item = Rows> {
        self.layout.timed.iter().chain(self.layout.postponed).copied()
    }

    fn count(&self, rows: Rows, when: When) -> String {
        format!("(select count(*) from ({}) x)", self.rows("1", rows, when, COUNTED))
    }

    fn rows(&self, columns: &str, rows: Rows, when: When, Take(limit, kept): Take) -> String {
        let Rows(from, filter, time, order) = rows;
        let span = match when {
            When::Begun | When::Any => "true".to_owned(),
            When::Past => format!("{time} <= :now"),
            When::Future => format!("{time} > :now"),
            When::Soon => format!("{time} > :now and {time} <= {}", self.offset("+", LOOK_AHEAD as u64)),
        };
        let select = |only: &str| {
            format!("select {columns} from {from} where {only} and {filter} and {span} order by {order} limit {limit}")
        };
        match self.steps(rows, when) {
            None => select(&self.selected(self.layout.name, when)),
            Some((steps, step)) => {
                let queues =
                    if self.tables.queue.is_some() { "true".to_owned() } else { self.selected("q.name", when) };
                format!("select x.* from {steps}, lateral ({}) x where {queues} {kept} limit {limit}", select(step))
            }
        }
    }

    /// A condition on a queue's name. The pause of a lone queue is reported instead, by [`Self::counts`].
    fn selected(&self, name: &str, when: When) -> String {
        match self.layout.paused.filter(|_| !matches!(when, When::Begun)) {
            _ if self.tables.queue.is_some() => self.layout.queue.to_owned(),
            Some(paused) => format!("not {}", paused.replace(":queue", name)),
            None => "true".to_owned(),
        }
    }

    /// Postgres before 18 cannot skip along an index. This lists the values of its first columns, and selects by one.
    fn steps(&self, Rows(from, filter, ..): Rows, when: When) -> Option<(String, &'static str)> {
        if let Some((queues, step)) = self.layout.queues.filter(|_| self.tables.queue.is_none()) {
            return Some((queues.to_owned(), step));
        }
        let (first, last) = self.layout.priorities.filter(|_| !matches!(when, When::Begun))?;
        let least = format!("select min(j.queue) from {from} where {filter}");
        let queues = match self.tables.queue {
            Some(_) => "select :queue".to_owned(),
            None => format!("{least} union all select ({least} and j.queue > q.name) from q where q.name is not null"),
        };
        let steps = format!("(with recursive q(name) as ({queues}) table q) q, generate_series({first}, {last}) p");
        Some((steps, "j.queue = q.name and j.priority = p"))
    }

    /// In seconds.
    fn since(&self, time: &str) -> String {
        match self.dialect {
            _ if self.layout.is_unix => format!("(:now - cast({time} as decimal(20)))"),
            Dialect::Postgres => format!("extract(epoch from :now - {time})"),
            Dialect::Mysql => format!("timestampdiff(microsecond, {time}, :now) / 1000000"),
        }
    }

    fn offset(&self, sign: &str, seconds: u64) -> String {
        if self.layout.is_unix {
            format!("(:now {sign} {seconds})")
        } else {
            format!("(:now {sign} interval '{seconds}' second)")
        }
    }

    /// The configuration admits only plain names here.
    fn table(&self, name: &str) -> String {
        let quote = if self.dialect == Dialect::Postgres { '"' } else { '`' };
        let schema =
            self.tables.schema.as_deref().or(self.layout.schema).map(|schema| format!("{quote}{schema}{quote}."));
        format!("{}{quote}{}{name}{quote}", schema.unwrap_or_default(), self.tables.prefix)
    }

    /// The queue's name goes in last, as a literal that no setting of the server reads differently.
    fn filled(&self, template: &str) -> String {
        let queue = self.tables.queue.as_deref().unwrap_or_default();
        let (now, queue) = match (self.dialect, self.layout.is_unix) {
            (Dialect::Postgres, is_unix) => (
                if is_unix { "(select floor(extract(epoch from now()))::bigint)" } else { "now()" },
                format!("E'{}'", queue.replace('\\', "\\\\").replace('\'', "''")),
            ),
            (Dialect::Mysql, is_unix) => (
                if is_unix { "unix_timestamp()" } else { "utc_timestamp(6)" },
                format!("_utf8mb4 x'{}'", queue.bytes().map(|byte| format!("{byte:02x}")).collect::<String>()),
            ),
        };
        let mut parts = template.split('@');
        let mut text = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (name, rest) = part.split_once(' ').unwrap_or((part, ""));
            text += &format!("{} {rest}", self.table(name));
        }
        let lost = self.offset("-", self.tables.lost_after.unwrap_or(self.layout.lost_after));
        text.replace(":lost", &lost).replace(":now", now).replace(":queue", &queue)
    }
}
