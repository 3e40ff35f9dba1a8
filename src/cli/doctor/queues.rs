//! The checks that read a scaler's queues, and the workers that they list.

use itertools::Itertools;

use super::Reads;
use super::finding::Findings;
use crate::config::nearest;
use crate::control::Directory;
use crate::fleet::KnownMembers;
use crate::model::{Lifecycle, Redis, Result, ScaleIn, Scaler, Seconds, Source, Worker};
use crate::source::{ReadOptions, database, redis};

/// Of two names, by Jaro and Winkler.
const ALIKE: f64 = 0.85;

pub async fn check_indexes(reads: &Reads<'_>, scaler: &Scaler, findings: &mut Findings) {
    for source in scaler.sources() {
        if let Source::Database(tables) = source
            && let Some(Some(statement)) = findings.keep(database::missing_index(&reads.round, tables).await)
        {
            let text = format!("A read of the {source} may scan its table.");
            findings.warning("missing_index", text, format!("Run: {statement}"));
        }
    }
}

pub async fn check(reads: &Reads<'_>, scaler: &Scaler, findings: &mut Findings) {
    let (drains, mut workers) = (scaler.scale_in == ScaleIn::Drain, Vec::new());
    for queue in &scaler.queues {
        let source = &queue.source;
        let Some(reading) = findings.keep(reads.round.read(source, ReadOptions::of(scaler)).await) else { continue };
        workers.extend(reading.workers.iter().filter(|worker| !workers.contains(*worker)).cloned().collect_vec());
        if let Some((timeout, slowest)) = reading.retry_after.zip(queue.slowest()).filter(|(a, b)| a < b) {
            let (timeout, slowest) = (Seconds(timeout), Seconds(slowest));
            let text = format!("The {source} hands a message out again after {timeout}, but a job may take {slowest}.");
            findings.warning("short_visibility", text, "Raise its visibility timeout, unless workers extend it.");
        }
        if let (Source::Database(_), Some(name)) = (source, &reading.unknown_queue) {
            let text = format!("The {source} shows no trace of {name:?}.");
            findings.warning("unknown_queue", text, "Unless it is new or rarely used, correct `queue`.");
        }
        if let Source::Redis(queue) = source {
            check_keys(reads, source, queue, findings).await;
            if drains {
                findings.keep(redis::may_tell(&reads.round, queue).await);
            }
        }
    }
    if drains {
        let matched = check_matches(reads, scaler, &workers, findings).await;
        findings.keep(matched);
    }
}

async fn check_keys(reads: &Reads<'_>, source: &Source, queue: &Redis, findings: &mut Findings) {
    let Some((exists, known)) = findings.keep(redis::survey(&reads.round, queue).await) else { return };

    if !exists {
        let text = format!("None of the keys {:?} exists, so the {source} reads as empty.", redis::keys(queue));
        findings.warning("no_keys", text, "Unless it is empty, check `layout`, `queue`, `prefix` and the database.");
    } else if let Some((likeness, nearest)) = nearest(&queue.queue, &known).filter(|_| !known.contains(&queue.queue)) {
        let fix = if likeness > ALIKE {
            format!("Did you mean {nearest:?}?")
        } else {
            "Unless it is new, check its name.".to_owned()
        };
        findings.warning("unknown_queue", format!("The framework has never seen the {source}."), fix);
    }
}

async fn check_matches(reads: &Reads<'_>, scaler: &Scaler, workers: &[Worker], findings: &mut Findings) -> Result<()> {
    let mut members = Vec::new();
    for fleet in scaler.fleets() {
        let mut known_members = KnownMembers::default();
        let reading = reads.fleets.read(fleet, &mut known_members).await?;
        members.extend(reads.fleets.named_members(fleet, &reading, &mut known_members).await?);
    }
    let (directory, mut strangers) = (Directory::of(workers), Vec::from_iter(workers));
    for member in members {
        let (id, processes) = (&member.id, directory.on(&member));
        strangers.retain(|worker| !processes.contains(worker));
        for Worker { id: process, host, holds, .. } in &processes {
            findings
                .note("matched", format!("{process:?} is on {id} by its host name {host:?}, and holds {holds} jobs."));
        }
        if processes.is_empty() && member.lifecycle == Lifecycle::Serving {
            let text = format!(
                "{id} will never be removed, since no worker names it as its host. Its other names are {:?}.",
                member.names
            );
            findings.warning("unmatched", text, "Unless it is booting, leave the worker's host name as AWS sets it.");
        }
    }
    let fleet = scaler.fleets().join(" or the ");
    for Worker { id, host, .. } in strangers {
        findings.note("stranger", format!("{id:?} on {host:?} is on no member of the {fleet}, and is left alone."));
    }
    Ok(())
}
