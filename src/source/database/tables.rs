//! A framework's tables, read in a few short transactions. Each asks only what the one before has left open.

use super::exchange::Answer;
use super::sql::{MOST_COUNTED, MOST_WAITING, SAMPLE, Sql};
use super::{READ, ask, ask_if_there};
use crate::model::{
    Count, Counts, Database, Failure, Framework, HOUR, QueueChoice, Reading, Result, Scheduler, Stage, Tables, Timing,
    Worker,
};
use crate::source::{ReadOptions, Round};

const CAPPED: &str = "more jobs are in the tables than are counted";

pub async fn read(round: &Round<'_>, source: &Database, tables: &Tables, options: ReadOptions) -> Result<Reading> {
    let sql = Sql::new(source.dialect, tables, options);
    let [detour] = ask(round, source, [sql.is_detour_shorter()]).await?;
    let sql = if detour.rows.is_empty() { sql } else { sql.by_detour() };

    let mut reading = read_present(round, source, &sql).await?;
    let waiting = reading.counts.waiting;

    // Behind a long backlog, finding the delayed jobs may take a scan, and they change nothing.
    if options.ahead || !waiting.may_be_higher() {
        let [kinds] = ask(round, source, [Some(sql.delayed())]).await?;
        let count = |kind: Vec<_>| counted(kind[0], if kind[1] > Some(0.0) { 0 } else { MOST_COUNTED });
        reading.counts.delayed = kinds.numbers().map(count).fold(Count::Exactly(0), |sum, count| sum + count);
    }
    if waiting.may_be_higher() {
        count_further(round, source, &sql, &mut reading).await;
    }
    // Any job that waits wants a worker, and shows that its queue's name is right.
    if waiting == Count::Exactly(0) || reading.paused {
        let wants_schedules = options.recurring && tables.scheduler == Scheduler::Fleet;
        let recurring = ask_if_there(round, source, sql.has_recurring().filter(|_| wants_schedules)).await?;
        reading.needs_scheduler = !recurring.rows.is_empty();
    }
    if waiting == Count::Exactly(0) && !reading.paused {
        let is_used = reading.counts.running.floor() > 0.0 || reading.timing.is_some() || reading.per_minute.is_some();
        let is_list = tables.choices().len() > 1;
        let unknown = ask_if_there(round, source, sql.unknown().filter(|_| is_list || !is_used)).await?;
        reading.unknown_queue = unknown.rows.into_iter().flatten().flatten().next();
        if !is_used || reading.unknown_queue.is_some() {
            refuse_near_miss(round, source, tables).await?;
        }
    }
    let is_cut = Stage::ALL.iter().any(|&stage| reading.counts.of(stage).may_be_higher());
    Ok(Reading { doubt: is_cut.then_some(CAPPED), ..reading })
}

/// In one transaction, so that no job is missed on its way from waiting to running.
async fn read_present(round: &Round<'_>, source: &Database, sql: &Sql<'_>) -> Result<Reading> {
    let (due, workers) = (sql.options.ahead.then(|| sql.due()), sql.workers().filter(|_| sql.options.workers));
    let [counts, waiting, finished, due, workers] =
        ask(round, source, [Some(sql.counts()), Some(sql.waiting()), sql.finished(), due, workers]).await?;
    let numbers = counts.numbers().next().unwrap_or_default();
    let [Some(paused), running @ Some(_), Some(orphans), Some(overlooked)] = numbers[..] else {
        return Err(Failure::nonsense(READ, source, "the reply has no counts"));
    };
    let (waiting, age) = backlog(&waiting, MOST_COUNTED);
    let mut reading = Reading {
        abandoned: (orphans - overlooked) as u64,
        stranded: overlooked as u64,
        paused: paused > 0.0,
        age: Some(age),
        workers: workers.rows.iter().filter_map(|row| worker(row)).collect(),
        ..Reading::of(Counts { waiting, running: counted(running, MOST_COUNTED), delayed: Count::AtLeast(0) })
    };
    for step in due.numbers() {
        if let [Some(seconds), Some(jobs)] = step[..] {
            reading.due.add(round.now, round.now + seconds, jobs);
        }
    }
    add_finished(&finished, sql.tables.framework, &mut reading);
    Ok(reading)
}

/// Counts a long backlog as far as could change the decision. On a server too slow for that, the first count stands.
async fn count_further(round: &Round<'_>, source: &Database, sql: &Sql<'_>, reading: &mut Reading) {
    let timed = reading.timing.map(|timing| timing.total_seconds / timing.messages);
    let paced = reading.per_minute.filter(|&jobs| jobs > 0.0).map(|jobs| 60.0 * reading.counts.running.floor() / jobs);
    let most = if reading.paused { 0 } else { sql.options.enough(timed.or(paced)).min(MOST_WAITING) };
    let Ok([kinds]) = ask(round, source, [sql.further(most)]).await else { return };
    let (waiting, age) = backlog(&kinds, most);
    reading.age = reading.age.map(|first| first.max(age));
    if most > MOST_COUNTED {
        reading.counts.waiting = waiting;
    }
}

fn counted(rows: Option<f64>, most: u64) -> Count {
    rows.map_or(Count::Failed, |rows| Count::of(rows as u64, (rows as u64) < most))
}

/// The jobs that wait, of which each kind was counted up to `most`, and the oldest's age in seconds.
fn backlog(kinds: &Answer, most: u64) -> (Count, f64) {
    kinds.numbers().fold((Count::Exactly(0), 0.0), |(sum, oldest), kind| {
        (sum + counted(kind[0], most), f64::max(oldest, kind[1].unwrap_or_default()))
    })
}

/// Fails if jobs wait under the name that was probably meant.
async fn refuse_near_miss(round: &Round<'_>, source: &Database, tables: &Tables) -> Result<()> {
    if tables.choices().iter().all(|choice| matches!(choice, QueueChoice::AllBut(_))) {
        return Ok(());
    }
    let every_queue = Tables { queue: None, ..tables.clone() };
    let [names] =
        ask(round, source, [Some(Sql::new(source.dialect, &every_queue, ReadOptions::default()).names())]).await?;
    let seen: Vec<_> = names.rows.into_iter().flatten().flatten().collect();
    let Some(meant) = tables.probably_meant(&seen) else { return Ok(()) };
    let cause = format!("unknown_queue: no job is in that queue, but some wait in {meant:?}");
    let fix = "Correct `queue`. Case matters, and only solid_queue has patterns such as mail*";
    Err(Failure::new(READ, source, cause, fix))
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
