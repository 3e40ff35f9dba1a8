//! A layout's declaration as statements for some queues. Every count is capped, and every time is the server's.

use itertools::Itertools;

use super::declaration::{Declaration, Detour, Rows};
use super::layouts;
use crate::model::{Dialect, LOOK_AHEAD, QueueChoice, Tables};
use crate::source::ReadOptions;

/// Counting this many rows of an index takes some milliseconds.
pub const MOST_COUNTED: u64 = 10_000;

/// Where that many wait and more could matter, they are counted further, but never beyond this.
pub const MOST_WAITING: u64 = 250_000;

/// Rows that are read for the names of queues, and for how long jobs took.
pub const SAMPLE: u64 = 500;

/// How many rows are read, and which are kept if each of several queues gives that many.
struct Take(u64, &'static str);

const COUNTED: Take = Take(MOST_COUNTED, "");
const FIRST: Take = Take(SAMPLE, "");
const OLDEST: Take = Take(1, "order by 1");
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
    pub tables: &'a Tables,
    choices: Vec<QueueChoice<'a>>,
    layout: &'static Declaration,
    pub options: ReadOptions,
    detour: Option<Detour>,
}

impl<'a> Sql<'a> {
    pub fn new(dialect: Dialect, tables: &'a Tables, options: ReadOptions) -> Self {
        Self {
            dialect,
            tables,
            choices: tables.choices(),
            layout: layouts::of(tables.framework),
            options,
            detour: None,
        }
    }

    /// True if the layout's detour is the shorter way: its tables are long, and the chosen queues have few jobs.
    pub fn is_detour_shorter(&self) -> Option<String> {
        let Detour { own, tables } = self.layout.detour.filter(|_| self.named().count() == self.choices.len())?;
        let last = MOST_COUNTED - 1;
        let is_long = |(table, _): &(_, _)| format!("(select 1 from {table} j limit 1 offset {last}) is not null");
        let is_long = tables.iter().map(is_long).join(" or ");
        let own = self.count(own, When::Begun);
        Some(self.whether(&format!("case when {is_long} then {own} < {MOST_COUNTED} else false end")))
    }

    pub fn by_detour(self) -> Self {
        Self { detour: self.layout.detour, ..self }
    }

    /// One row: whether the queue is paused, its running jobs, its orphans, and those of them that were overlooked.
    pub fn counts(&self) -> String {
        let Declaration { running, orphans, overlooked, paused, .. } = *self.layout;
        let paused =
            paused.filter(|_| self.lone().is_some()).map(|paused| format!("case when {paused} then 1 else 0 end"));
        let flag = format!("case when {} then 1 end as overlooked", overlooked.unwrap_or("false"));
        let orphans = orphans.map(|rows| self.rows(&flag, rows, When::Any, COUNTED));
        self.filled(&format!(
            "select {}, {}, count(*), count(overlooked) from ({}) o",
            paused.as_deref().unwrap_or("0"),
            self.count(running, When::Begun),
            orphans.as_deref().unwrap_or("select 1 as overlooked limit 0")
        ))
    }

    /// Rows of a count and of the oldest's age, for each kind of waiting.
    pub fn waiting(&self) -> String {
        let mut selects = Vec::new();
        for (rows, when) in self.takeable() {
            selects.push(self.aged("count(*)", rows, when, COUNTED));
            // The index leads to the oldest of each queue and priority, even beyond those that are counted.
            selects.extend(self.steps(rows, when).map(|_| self.aged("0", rows, when, OLDEST)));
        }
        self.filled(&selects.join(" union all "))
    }

    /// The same for a long backlog, up to `most`. It reads no more than an index where it can, and so few times.
    pub fn further(&self, most: u64) -> Option<String> {
        let count =
            |(rows, when)| format!("select count(*), 0 from ({}) x", self.rows("1", rows, when, Take(most, "")));
        let counts = self.takeable().filter(|_| most > MOST_COUNTED).map(count);
        let oldest = self.layout.oldest_first.zip(self.layout.ready.first());
        let oldest = oldest.map(|((from, order), &Rows(_, filter, time, _))| {
            self.aged("0", Rows(from, filter, time, order), When::Any, FIRST)
        });
        counts.chain(oldest).reduce(|a, b| format!("{a} union all {b}")).map(|selects| self.filled(&selects))
    }

    /// Rows of a count, and of whether more were passed over than may be, for each kind of delayed job.
    pub fn delayed(&self) -> String {
        let mut counts = self.later().map(|rows| {
            let is_cut = self.passed(When::Future).map_or("0".to_owned(), |(_, most)| {
                let Rows(from, filter, time, order) = rows;
                format!(
                    "(select 1 from {from} where {filter} and {time} > :now order by {order} limit 1 offset {most})"
                )
            });
            format!("select {}, {is_cut}", self.count(rows, When::Future))
        });
        self.filled(&counts.join(" union all "))
    }

    pub fn has_recurring(&self) -> Option<String> {
        self.layout.recurring.map(|recurring| self.whether(recurring))
    }

    /// Rows of each queue that is read by its name, though the store has no trace of it.
    pub fn unknown(&self) -> Option<String> {
        let known = self.layout.known?;
        let selects = self.named().map(|queue| {
            let select = format!("select :queue from (select 1) x where not coalesce({known}, false)");
            select.replace(":queue", &self.literal(queue))
        });
        selects.reduce(|a, b| format!("{a} union all {b}")).map(|selects| self.filled(&selects))
    }

    /// Rows of seconds from now, in tens, and of the jobs that fall due then.
    pub fn due(&self) -> String {
        let mut steps = self.later().map(|rows| {
            let rows = self.rows(&format!("{} as age", self.since(rows.2)), rows, When::Soon, PLACED_IN_TIME);
            format!("select floor(-age / 10) * 10, count(*) from ({rows}) x group by 1")
        });
        self.filled(&steps.join(" union all "))
    }

    /// Rows of how many seconds ago a job finished, and started.
    pub fn finished(&self) -> Option<String> {
        let (rows, started) = self.layout.finished?;
        let started = if started.is_empty() { "null".to_owned() } else { self.since(started) };
        Some(self.filled(&self.rows(&format!("{}, {started}", self.since(rows.2)), rows, When::Begun, NEWEST)))
    }

    /// Rows of the queues that the first jobs in line are in.
    pub fn names(&self) -> String {
        let name = format!("{} as name", self.layout.name);
        let mut kinds = self
            .takeable()
            .map(|(rows, when)| format!("select distinct name from ({}) x", self.rows(&name, rows, when, FIRST)));
        self.filled(&kinds.join(" union "))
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

    /// Each kind of waiting job.
    fn takeable(&self) -> impl Iterator<Item = (Rows, When)> {
        let due = self.layout.timed.iter().map(|&rows| (rows, When::Past));
        self.layout.ready.iter().map(|&rows| (rows, When::Any)).chain(due)
    }

    fn later(&self) -> impl Iterator<Item = Rows> {
        self.layout.timed.iter().chain(self.layout.postponed).copied()
    }

    fn named(&self) -> impl Iterator<Item = &str> {
        self.choices
            .iter()
            .filter_map(|choice| if let QueueChoice::Named(queue) = choice { Some(*queue) } else { None })
    }

    /// One row if `condition` holds, and otherwise none.
    fn whether(&self, condition: &str) -> String {
        self.filled(&format!("select 1 from (select 1) x where {condition}"))
    }

    /// One row of `count`, and of the oldest's age.
    fn aged(&self, count: &str, rows: Rows, when: When, take: Take) -> String {
        let times = self.rows(&format!("{} as waits_from", rows.2), rows, when, take);
        format!("select {count}, {} from ({times}) x", self.since("min(waits_from)"))
    }

    /// Where the later jobs of other queues lie in the way: the columns to read, and of how many rows at most.
    fn passed(&self, when: When) -> Option<(&'static str, u64)> {
        let most = match when {
            When::Future if self.options.counts_delayed => MOST_WAITING,
            When::Future => MOST_COUNTED,
            When::Soon => PLACED_IN_TIME.0,
            When::Begun | When::Any | When::Past => return None,
        };
        Some((self.layout.mixed?, most))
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
        // MySQL finds an index that starts with the queue unaided, and given its order may sort every row.
        let is_unaided = self.dialect == Dialect::Mysql && order.starts_with(self.layout.name);
        let order = if is_unaided { String::new() } else { format!("order by {order}") };
        let select = |only: &str| {
            format!("select {columns} from {from} where {only} and {filter} and {span} {order} limit {limit}")
        };
        if let Some((read, most)) = self.passed(when) {
            let first = format!("select {read} from {from} where {filter} and {span} {order} limit {most}");
            return format!(
                "select {columns} from ({first}) j where {} limit {limit}",
                self.selected(self.layout.name, when)
            );
        }
        match self.steps(rows, when) {
            None => select(&self.selected(self.layout.name, when)),
            Some((steps, step)) => {
                let queues = if self.lone().is_some() { "true".to_owned() } else { self.selected("q.name", when) };
                format!("select x.* from {steps}, lateral ({}) x where {queues} {kept} limit {limit}", select(step))
            }
        }
    }

    /// A condition on a queue's name. The pause of a lone queue is reported instead, by [`Self::counts`].
    fn selected(&self, name: &str, when: When) -> String {
        match self.layout.paused.filter(|_| !matches!(when, When::Begun)) {
            _ if self.lone().is_some() => self.layout.queue.to_owned(),
            Some(paused) => format!("{} and not {}", self.chosen(name), paused.replace(":queue", name)),
            None => self.chosen(name),
        }
    }

    fn chosen(&self, name: &str) -> String {
        let mut conditions = self.choices.iter().map(|choice| match choice {
            QueueChoice::Named(queue) => format!("{name} = {}", self.literal(queue)),
            QueueChoice::StartingWith(start) => {
                let pattern = start.replace('!', "!!").replace('%', "!%").replace('_', "!_") + "%";
                format!("{name} like {} escape '!'", self.literal(&pattern))
            }
            QueueChoice::AllBut(queues) if queues.is_empty() => "true".to_owned(),
            QueueChoice::AllBut(queues) => {
                format!("{name} is null or {name} not in ({})", queues.iter().map(|it| self.literal(it)).join(", "))
            }
        });
        format!("({})", conditions.join(" or "))
    }

    /// The queue, if just one is read.
    fn lone(&self) -> Option<&str> {
        match self.choices[..] {
            [QueueChoice::Named(queue)] => Some(queue),
            _ => None,
        }
    }

    /// Postgres before 18 cannot skip along an index. This lists the values of its first columns, and selects by one.
    fn steps(&self, Rows(from, filter, ..): Rows, when: When) -> Option<(String, &'static str)> {
        if let Some((queues, step)) = self.layout.queues.filter(|_| self.lone().is_none()) {
            return Some((queues.to_owned(), step));
        }
        let (first, last) = self.layout.priorities.filter(|_| !matches!(when, When::Begun))?;
        let least = format!("select min(j.queue) from {from} where {filter}");
        let queues = match self.lone() {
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
    pub fn table(&self, name: &str) -> String {
        let quote = if self.dialect == Dialect::Postgres { '"' } else { '`' };
        let schema =
            self.tables.schema.as_deref().or(self.layout.schema).map(|schema| format!("{quote}{schema}{quote}."));
        format!("{}{quote}{}{name}{quote}", schema.unwrap_or_default(), self.tables.prefix)
    }

    /// No setting of the server reads it differently, and it has nothing that [`Self::filled`] would replace.
    fn literal(&self, text: &str) -> String {
        match self.dialect {
            Dialect::Postgres => {
                let text = text.replace('\\', "\\\\").replace('\'', "''");
                format!("E'{}'", text.replace(':', "\\x3a").replace('@', "\\x40"))
            }
            Dialect::Mysql => {
                format!("_utf8mb4 x'{:02x}'", text.bytes().format(""))
            }
        }
    }

    /// A subquery for each column, since a join might be planned as a scan of the long table.
    fn detoured(&self, template: &str) -> String {
        let Some(Detour { own, tables }) = self.detour else { return template.to_owned() };
        tables.iter().fold(template.to_owned(), |text, (table, columns)| {
            let looked_up = |column| format!(", (select d.{column} from {table} d where d.job_id = j.id) as {column}");
            let columns = self.layout.name.to_owned() + &columns.iter().map(looked_up).collect::<String>();
            text.replace(&format!("{table} j"), &format!("({}) j", self.rows(&columns, own, When::Begun, COUNTED)))
        })
    }

    fn filled(&self, template: &str) -> String {
        let queue = self.literal(self.lone().unwrap_or_default());
        let now = match (self.dialect, self.layout.is_unix) {
            (Dialect::Postgres, true) => "(select floor(extract(epoch from now()))::bigint)",
            (Dialect::Postgres, false) => "now()",
            (Dialect::Mysql, true) => "unix_timestamp()",
            (Dialect::Mysql, false) => "utc_timestamp(6)",
        };
        let template = self.detoured(template).replace(":chosen", &self.chosen(self.layout.name));
        let mut parts = template.split('@');
        let mut text = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (name, rest) = part.split_once(' ').unwrap_or((part, ""));
            text += &format!("{} {rest}", self.table(name));
        }
        let longest_job = if self.layout.has_heartbeat { 0 } else { self.options.longest_job };
        let lost_after = self.tables.lost_after.unwrap_or(self.layout.lost_after).max(longest_job);
        let text = text.replace(":overlooked", &self.offset("-", lost_after + self.options.rescue_within));
        text.replace(":lost", &self.offset("-", lost_after)).replace(":now", now).replace(":queue", &queue)
    }
}
