//! The queues on a Redis or in a database: a scaler for each framework that is found there.

use serde_json::json;
use url::Url;

use super::draft::{Drafted, Queue, Sample, quoted};
use super::today;
use crate::config::Config;
use crate::io::Services;
use crate::io::clock::Deadline;
use crate::model::{Database, Dialect, Failure, Fleet, Framework, Layout, Redis, Result, Scheduler, Secret, Selection};
use crate::model::{Server, Source, UrlParameter};
use crate::source::{Connections, Round, Wishes, database, redis};

/// What one scaler may list.
const MOST_QUEUES: usize = 100;

/// What stands in the draft for a password that the URL had.
const PASSWORD: &str = "env:QUEUE_PASSWORD";

/// One framework's queues.
struct Store {
    layout: &'static str,
    /// What tells where they are, beside the server.
    keys: Vec<(&'static str, String)>,
    /// `None` is every queue.
    queues: Vec<Option<String>>,
    notes: Vec<String>,
}

pub async fn survey(services: &Services, server: Server, fleet: Option<&Fleet>) -> Result<Vec<Drafted>> {
    let connections = Connections::default();
    let round = Round::new(services, &connections, Deadline::after(120.0));
    let (kind, probe) = probe(&server, services.login(&server).await?.url.scheme())?;
    let stores = match &probe {
        Source::Redis(source) => on_redis(&round, source).await?,
        Source::Database(source) => in_database(&round, source).await?,
        _ => Vec::new(),
    };
    let today = match fleet {
        Some(fleet) => Some(today::read(services, fleet).await?),
        None => None,
    };
    let (login, is_one_of_several, mut drafted) = (login_keys(&probe, &server), stores.len() > 1, Vec::new());
    for Store { layout, keys, queues: names, mut notes } in stores {
        let mut queues = Vec::new();
        for name in names.iter().take(MOST_QUEUES) {
            let own = [("layout", layout.to_owned())].into_iter().chain(name.clone().map(|name| ("queue", name)));
            let own: Vec<_> = own.chain(keys.iter().cloned()).collect();
            let source = source(kind, &server, &own)?;
            let sample = measure(&round, &source).await.inspect_err(|failure| {
                notes.extend(Some(failure.to_string()).filter(|note| !notes.contains(note)));
            });
            let keys: Vec<_> =
                login.iter().chain(&own).map(|(key, value)| format!("{key}: {}", quoted(value))).collect();
            let name = name.as_deref().unwrap_or(layout).to_owned();
            queues.push(Queue {
                name,
                kind,
                keys: keys.join(", "),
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
        drafted.push(Drafted { name: layout.to_owned(), queues, today: today.clone(), notes });
    }
    Ok(drafted)
}

/// The kind of source, and one to connect by.
fn probe(server: &Server, scheme: &str) -> Result<(&'static str, Source)> {
    let server = server.clone();
    let (kind, dialect) = match scheme {
        "redis" | "rediss" => {
            let (queue, prefix, scheduler) = ("*".to_owned(), String::new(), Scheduler::Fleet);
            let redis = Redis { server, cluster: false, layout: Layout::List, queue, prefix, scheduler };
            return Ok(("redis", Source::Redis(redis)));
        }
        "postgres" | "postgresql" => ("postgres", Dialect::Postgres),
        "mysql" | "mariadb" | "mysql2" | "trilogy" => ("mysql", Dialect::Mysql),
        _ => {
            let fix = "Give one that starts with redis://, rediss://, postgres:// or mysql://";
            return Err(Failure::new("reading --url", &server.url, "it names no server that `init` can search", fix));
        }
    };
    let mut tables = database::discover::usual_tables(Framework::Laravel);
    tables.queue = Some("*".to_owned());
    let selection = Selection::Tables(tables);
    Ok((kind, Source::Database(Database { dialect, server, sslmode: None, iam: false, selection })))
}

async fn on_redis(round: &Round<'_>, source: &Redis) -> Result<Vec<Store>> {
    let (found, is_all) = redis::discover::everything(round, source).await?;
    let found = Vec::from_iter(found);
    let stores = found.chunk_by(|a, b| (a.layout, &a.prefix) == (b.layout, &b.prefix)).map(|queues| {
        let (layout, prefix) = (queues[0].layout, queues[0].prefix.as_str());
        let usual = [("resque", "resque:"), ("rq", "rq:"), ("bullmq", "bull:")].into_iter().find(|it| it.0 == layout);
        let keys = (prefix != usual.map_or("", |it| it.1)).then(|| ("prefix", prefix.to_owned()));
        let cut = (!is_all).then(|| "Only a million keys were searched, so there may be more queues.".to_owned());
        let idle =
            (layout == "laravel").then(|| "Laravel keeps no key for an empty queue, so add any such.".to_owned());
        Store {
            layout,
            keys: keys.into_iter().collect(),
            queues: queues.iter().map(|it| Some(it.queue.clone())).collect(),
            notes: cut.into_iter().chain(idle).collect(),
        }
    });
    Ok(stores.collect())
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
    if let Source::Redis(Redis { server: its, .. }) | Source::Database(Database { server: its, .. }) = &mut source {
        *its = server.clone();
    }
    Ok(source)
}

async fn measure(round: &Round<'_>, source: &Source) -> Result<Option<Sample>> {
    let timing = round.read(source, Wishes::default()).await?.timing;
    Ok(timing.and_then(|timing| Sample::of(timing.total_seconds / timing.messages, timing.messages)))
}

/// A reference stays as it is. A URL loses its password, and a reference takes the place of that.
fn login_keys(probe: &Source, server: &Server) -> Vec<(&'static str, String)> {
    let mut keys = match server.url.literal_url() {
        Some(url) if probe.holds_password() => {
            vec![("url", without_password(url, matches!(probe, Source::Redis(_)))), ("password", PASSWORD.to_owned())]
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
