//! Jobs that wait beside the configured queues, in one that no scaler lists.

use itertools::Itertools;

use super::finding::{Finding, Findings};
use crate::config::Config;
use crate::io::Services;
use crate::io::clock::each;
use crate::model::{Database, Redis, Result, Scaler, Selection, Source, Tables};
use crate::source::{ReadOptions, Round, database, redis};

/// Of one framework on one server.
const MOST_QUEUES: usize = 200;

/// The sources that read one framework's queues on one server, and the first scaler among theirs.
struct Store<'a> {
    identity: String,
    scaler: &'a Scaler,
    sources: Vec<&'a Source>,
}

pub async fn check(round: &Round<'_>, services: &Services, config: &Config) -> Vec<Finding> {
    let mut stores: Vec<Store> = Vec::new();
    for scaler in config.every_scaler() {
        for source in scaler.sources() {
            let Some(identity) = identify(services, source).await else { continue };
            match stores.iter_mut().find(|store| store.identity == identity) {
                Some(store) => store.sources.push(source),
                None => stores.push(Store { identity, scaler, sources: vec![source] }),
            }
        }
    }
    stores.retain(|store| config.scalers.contains(store.scaler));
    let found = each(&stores, async |store| {
        let mut findings = Findings::about(&store.scaler.name);
        // If the source itself cannot be read, that has been said.
        if round.read(store.sources[0], ReadOptions::of(store.scaler)).await.is_ok()
            && let Err(failure) = check_store(round, store, &mut findings).await
        {
            findings.note("queues_unread", format!("Whether other queues hold jobs is unknown: {}", failure.what));
        }
        findings.found
    });
    found.await.into_iter().concat()
}

/// Two references may lead to one server.
async fn identify(services: &Services, source: &Source) -> Option<String> {
    let framework = match source {
        Source::Redis(redis) => format!("{:?}", (&redis.layout, &redis.prefix)),
        _ => source.tables().map(|it| format!("{:?}", (it.framework, &it.schema, &it.prefix)))?,
    };
    let url = services.login(source.server()?).await.ok()?.url;
    Some(format!("{} {} {framework}", url.authority(), url.path().trim_start_matches(['/', '0'])))
}

async fn check_store(round: &Round<'_>, store: &Store<'_>, findings: &mut Findings) -> Result<()> {
    let mut others = siblings(round, store.sources[0]).await?;
    others.retain(|other| !store.sources.iter().any(|source| covers(source, other.name())));
    if others.len() > MOST_QUEUES {
        let text = format!("{} queues are listed by no scaler, and only {MOST_QUEUES} were looked into.", others.len());
        findings.note("queues_unread", text);
    }
    for other in others.iter().take(MOST_QUEUES) {
        let waiting = round.read(other, ReadOptions::default()).await?.counts.waiting;
        if waiting.floor() > 0.0 {
            let more = if waiting.may_be_higher() { " or more" } else { "" };
            let text = format!("{}{more} jobs wait in the {other}, which no scaler lists.", waiting.floor());
            findings.warning("unlisted_queue", text, "Add it to the `sources` of the fleet that works it.");
        }
    }
    Ok(())
}

async fn siblings(round: &Round<'_>, source: &Source) -> Result<Vec<Source>> {
    Ok(match source {
        Source::Redis(known) => {
            let names = redis::discover::siblings(round, known).await?;
            names.into_iter().map(|queue| Source::Redis(Redis { queue, ..known.clone() })).collect()
        }
        Source::Database(known @ Database { selection: Selection::Tables(tables), .. }) => {
            let names = database::discover::queues(round, known).await?.into_iter().flatten();
            let selections = names.map(|name| Selection::Tables(Tables { queue: Some(name), ..tables.clone() }));
            selections.map(|selection| Source::Database(Database { selection, ..known.clone() })).collect()
        }
        _ => Vec::new(),
    })
}

fn covers(source: &Source, queue: &str) -> bool {
    let Some(tables) = source.tables() else {
        // On a cluster, Laravel puts the name in braces.
        return source.name().trim_matches(['{', '}']) == queue.trim_matches(['{', '}']);
    };
    tables.choices().iter().any(|choice| choice.has(queue))
}
