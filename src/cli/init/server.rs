//! The queues on a broker or in a database: a scaler for each framework, or virtual host, that is found there.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::json;
use url::Url;

use super::draft::{Drafted, Queue, Sample};
use super::today;
use crate::cli::output::quoted;
use crate::config::Config;
use crate::io::Services;
use crate::io::clock::Deadline;
use crate::model::{
    Database, Failure, Fleet, Rabbitmq, Redis, Result, Secret, Selection, Server, Source, UrlParameter,
};
use crate::source::{Connections, ReadOptions, Round, database, rabbitmq, redis};

/// What one scaler may list.
const MOST_QUEUES: usize = 100;

/// What stands in the draft for a password that the URL had.
const PASSWORD: &str = "env:QUEUE_PASSWORD";

/// One framework's queues.
#[derive(Default)]
struct Store {
    /// Empty on RabbitMQ.
    layout: &'static str,
    /// What tells where they are, beside the server.
    keys: Vec<(&'static str, String)>,
    /// `None` is every queue.
    queues: Vec<Option<String>>,
    concurrency: Option<u32>,
    notes: Vec<String>,
}

pub async fn survey(services: &Services, server: Server, fleet: Option<&Fleet>) -> Result<Vec<Drafted>> {
    let connections = Connections::default();
    let round = Round::new(services, &connections, Deadline::after(120.0));
    let (kind, probe) = probe(&server, services.login(&server).await?.url.scheme())?;
    let stores = match &probe {
        Source::Redis(source) => on_redis(&round, source).await?,
        Source::Database(source) => in_database(&round, source).await?,
        Source::Rabbitmq(source) => on_rabbitmq(&round, source).await?,
        _ => Vec::new(),
    };
    let today = match fleet {
        Some(fleet) => Some(today::read(services, fleet).await?),
        None => None,
    };
    let (login, is_one_of_several, mut drafted) = (login_keys(&probe, &server), stores.len() > 1, Vec::new());
    for Store { layout, keys, queues: names, concurrency, mut notes } in stores {
        let title = if layout.is_empty() { kind } else { layout };
        let mut queues = Vec::new();
        for name in names.iter().take(MOST_QUEUES) {
            let mut own = Vec::new();
            if !layout.is_empty() {
                own.push(("layout", layout.to_owned()));
            }
            own.extend(name.clone().map(|name| ("queue", name)));
            own.extend(keys.clone());
            let source = source(kind, &server, &own)?;
            let sample = measure(&round, &source).await.inspect_err(|failure| {
                notes.extend(Some(failure.to_string()).filter(|note| !notes.contains(note)));
            });
            let keys = login.iter().chain(&own).map(|(key, value)| format!("{key}: {}", quoted(value))).join(", ");
            let name = name.as_deref().unwrap_or(layout).to_owned();
            queues.push(Queue {
                name,
                kind,
                keys,
                sample: sample.ok().flatten(),
                can_drain: source.offers().exit.is_some(),
            });
        }
        if names.len() > MOST_QUEUES {
            let rest: Vec<_> = names[MOST_QUEUES..].iter().flatten().collect();
            notes.push(format!("A scaler takes {MOST_QUEUES} sources, so these queues are left out: {rest:?}."));
        }
        if login.iter().any(|(key, _)| *key == "password") {
            notes
                .push(format!("The password is not in the draft. Set the variable of {PASSWORD}, or write ssm:/path."));
        }
        if is_one_of_several && fleet.is_some() {
            notes.push("Several frameworks were found. Keep the scaler of the one that this fleet works.".to_owned());
        }
        drafted.push(Drafted { name: title.to_owned(), queues, today: today.clone(), concurrency, notes });
    }
    Ok(drafted)
}

/// The kind of source, and one to connect by.
fn probe(server: &Server, scheme: &str) -> Result<(&'static str, Source)> {
    let (kind, layout) = match scheme {
        "redis" | "rediss" => ("redis", Some("list")),
        "postgres" | "postgresql" => ("postgres", Some("laravel")),
        "mysql" | "mariadb" | "mysql2" | "trilogy" => ("mysql", Some("laravel")),
        "http" | "https" => ("rabbitmq", None),
        _ => {
            let fix = "Give one that starts with redis://, rediss://, postgres:// or mysql://. For RabbitMQ, give its \
                       management API, as in https://USER:PASSWORD@HOST:15671";
            return Err(Failure::new("reading --url", &server.url, "it names no server that `init` can search", fix));
        }
    };
    let keys = layout.map(|layout| ("layout", layout.to_owned())).into_iter().chain([("queue", "any".to_owned())]);
    Ok((kind, source(kind, server, &Vec::from_iter(keys))?))
}

async fn on_redis(round: &Round<'_>, source: &Redis) -> Result<Vec<Store>> {
    let (found, is_all) = redis::discover::everything(round, source).await?;
    let mut stores = Vec::new();
    for queues in Vec::from_iter(found).chunk_by(|a, b| (a.layout, &a.prefix) == (b.layout, &b.prefix)) {
        let (layout, prefix) = (queues[0].layout, queues[0].prefix.as_str());
        // A framework lists a queue only once a job has been in it, but its workers name all of theirs.
        let (mut names, mut hosts) = (BTreeSet::from_iter(queues.iter().map(|it| it.queue.clone())), BTreeMap::new());
        for process in redis::discover::processes(round, source, layout, prefix).await? {
            names.extend(process.queues.into_iter().filter(|name| !name.contains('*')));
            *hosts.entry(process.hostname).or_default() += process.concurrency;
        }
        let usual = match layout {
            "resque" => "resque:",
            "rq" => "rq:",
            "bullmq" => "bull:",
            _ => "",
        };
        let keys = (prefix != usual).then(|| ("prefix", prefix.to_owned()));
        let cut = (!is_all).then(|| "Only a million keys were searched, so there may be more queues.".to_owned());
        let idle =
            (layout == "laravel").then(|| "Laravel keeps no key for an empty queue, so add any such.".to_owned());
        stores.push(Store {
            layout,
            keys: keys.into_iter().collect(),
            queues: names.into_iter().map(Some).collect(),
            // Too high a figure would leave work waiting.
            concurrency: hosts.into_values().min().filter(|&slots| slots > 0),
            notes: cut.into_iter().chain(idle).collect(),
        });
    }
    Ok(stores)
}

async fn on_rabbitmq(round: &Round<'_>, source: &Rabbitmq) -> Result<Vec<Store>> {
    let mut stores = BTreeMap::<_, Store>::new();
    for (vhost, queue) in rabbitmq::work_queues(round, source).await? {
        let keys = Vec::from_iter((vhost != "/").then(|| ("vhost", vhost.clone())));
        let notes = vec!["Remove the queues that this fleet does not work, such as those for dead letters.".to_owned()];
        stores.entry(vhost).or_insert(Store { keys, notes, ..Store::default() }).queues.push(Some(queue));
    }
    Ok(stores.into_values().collect())
}

async fn in_database(round: &Round<'_>, source: &Database) -> Result<Vec<Store>> {
    let mut stores = Vec::new();
    for tables in database::discover::frameworks(round, source).await? {
        let source = Database { selection: Selection::Tables(tables.clone()), ..source.clone() };
        let (names, note) = match database::discover::queues(round, &source).await {
            Ok(names) => (
                Vec::from_iter(names),
                "A queue with no job in the tables is not seen. Without `queue`, a source reads them all.".to_owned(),
            ),
            Err(failure) => (Vec::new(), format!("Its queues are unknown: {failure}")),
        };
        let can_list = (1..=MOST_QUEUES).contains(&names.len()) && !names.contains(&None);
        let prefix = Some(("prefix", tables.prefix)).filter(|(_, prefix)| !prefix.is_empty());
        stores.push(Store {
            layout: tables.framework.name(),
            keys: tables.schema.map(|schema| ("schema", schema)).into_iter().chain(prefix).collect(),
            queues: if can_list { names } else { vec![None] },
            concurrency: None,
            notes: vec![note],
        });
    }
    Ok(stores)
}

/// As the function would make it, from the keys that are drafted.
fn source(kind: &str, server: &Server, own: &[(&str, String)]) -> Result<Source> {
    let mut keys: serde_json::Value = own.iter().cloned().collect();
    keys["url"] = "env:URL".into();
    let config = Config::parse("the draft", &json!({"scalers": {"name": "any", "sources": {kind: keys}}}).to_string());
    let mut source = config.and_then(Config::strict)?.scalers.remove(0).queues.remove(0).source;
    if let Source::Redis(Redis { server: its, .. })
    | Source::Database(Database { server: its, .. })
    | Source::Rabbitmq(Rabbitmq { server: its, .. }) = &mut source
    {
        *its = server.clone();
    }
    Ok(source)
}

async fn measure(round: &Round<'_>, source: &Source) -> Result<Option<Sample>> {
    let timing = round.read(source, ReadOptions::default()).await?.timing;
    Ok(timing.and_then(|timing| Sample::of(timing.total_seconds / timing.messages, timing.messages)))
}

/// A reference stays as it is. A URL loses its password, and a reference takes the place of that.
fn login_keys(probe: &Source, server: &Server) -> Vec<(&'static str, String)> {
    let mut keys = match server.url.literal_url() {
        Some(url) if probe.holds_password() => {
            vec![("url", without_password(url, probe.is_redis())), ("password", PASSWORD.to_owned())]
        }
        Some(url) => vec![("url", url.to_string())],
        None => vec![("url", server.url.to_string())],
    };
    keys.extend(server.ca.iter().map(|ca| ("ca", Secret::literal(ca).map_or_else(|| ca.to_string(), str::to_owned))));
    keys
}

fn without_password(mut url: Url, is_redis: bool) -> String {
    let is_password = |pair: &str| {
        let mut alone = url.clone();
        alone.set_query(Some(pair));
        UrlParameter::all(&alone).iter().any(UrlParameter::is_password)
    };
    let (secret, rest): (Vec<_>, Vec<_>) =
        url.query().into_iter().flat_map(|it| it.split('&')).partition(|it| is_password(it));
    // redis-cli reads `redis://x@host` as the password x.
    let (is_lone, query) = (is_redis && url.password().is_none() && secret.is_empty(), rest.join("&"));
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    // Neither can fail on a URL with a host.
    _ = (url.set_password(None), is_lone.then(|| url.set_username("")));
    url.to_string()
}
