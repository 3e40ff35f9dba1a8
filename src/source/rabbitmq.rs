//! RabbitMQ, through its management API.

use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::Round;
use crate::io::{Login, net, unusable_url};
use crate::model::{Count, Counts, Failure, Limit, Rabbitmq, Reading, Result, Time, Totals};

pub const READ: &str = "GET /api/queues";

/// With its statistics off, a broker gives counts only when asked like this.
const TOTALS_ONLY: &str = "disable_stats=true&enable_queue_totals=true";

#[derive(Default, Deserialize)]
#[serde(default)]
struct QueueReply {
    #[serde(rename = "type")]
    kind: String,
    messages_ready: Option<u64>,
    messages_unacknowledged: Option<u64>,
    /// Absent until there has been traffic.
    message_stats: Option<Traffic>,
    consumer_details: Vec<Consumer>,
    arguments: Value,
    /// A number only if the publisher stamped the message.
    head_message_timestamp: Value,
}

#[derive(Deserialize)]
struct Traffic {
    publish: Option<u64>,
    deliver_get: Option<u64>,
    ack: Option<u64>,
    deliver_no_ack: Option<u64>,
    get_no_ack: Option<u64>,
}

#[derive(Deserialize)]
struct Consumer {
    ack_required: Option<bool>,
    exclusive: Option<bool>,
}

/// Each with its virtual host. A stream, and a queue that lasts only as long as a client, hold no jobs.
pub async fn work_queues(round: &Round<'_>, source: &Rabbitmq) -> Result<Vec<(String, String)>> {
    let (all, _): (Vec<Value>, _) =
        ask(round, source, &[], Some("columns=name,vhost,type,exclusive,auto_delete")).await?;
    let lasting =
        all.iter().filter(|it| it["type"] != "stream" && it["exclusive"] != true && it["auto_delete"] != true);
    Ok(lasting.filter_map(|it| Some((it["vhost"].as_str()?.to_owned(), it["name"].as_str()?.to_owned()))).collect())
}

/// The reply at a `path` below the queues, and its address.
async fn ask<T: DeserializeOwned>(
    round: &Round<'_>,
    source: &Rabbitmq,
    path: &[&str],
    query: Option<&str>,
) -> Result<(T, Url)> {
    let fail = |cause: &str, fix: &str| Failure::new(READ, source, cause, fix);
    let Login { mut url, username, password, authority } = round.services.login(&source.server).await?;
    source.check_url(&url).map_err(|unusable| unusable_url(&source.server, unusable))?;
    let root = url.path().trim_end_matches('/').trim_end_matches("/api").to_owned();
    url.set_path(&root);
    url.set_query(query);
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(["api", "queues"]).extend(path);
    }
    let (client, user) = (round.services.web.client(authority.as_deref()).await?, username.unwrap_or_default());
    let reply = net::fetch(|| client.get(url.clone()).basic_auth(&user, password.as_ref())).await;
    let (status, body) =
        reply.map_err(|cause| fail(&cause, "Check that the broker is up and can be reached, and `ca` for TLS"))?;
    let fix = match status {
        StatusCode::OK => {
            let no_counts =
                |error| fail(&format!("the reply has no counts ({error})"), "Check that `url` is the API's");
            return Ok((serde_json::from_slice(&body).map_err(no_counts)?, url));
        }
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            "Check the password, and that the user is tagged `monitoring`"
        }
        StatusCode::NOT_FOUND => "Check the queue's name and `vhost`",
        _ => "Check the broker and its management plugin",
    };
    Err(fail(&status.to_string(), fix))
}

pub async fn read(round: &Round<'_>, source: &Rabbitmq) -> Result<Reading> {
    let path = [source.vhost.as_str(), &source.queue];
    let (mut queue, url): (QueueReply, _) = ask(round, source, &path, None).await?;
    if queue.messages_ready.is_none() {
        queue = ask(round, source, &path, Some(TOTALS_ONLY)).await?.0;
    }
    if queue.kind == "stream" {
        let fix = "Publish the consumers' lag, and read it with a `cloudwatch` source";
        return Err(Failure::new(
            READ,
            source,
            "it is a stream, whose count includes messages that were already read",
            fix,
        ));
    }
    let fix = "A new queue has none for some seconds; otherwise turn on the broker's statistics or queue totals";
    let reading =
        interpret(queue, round.now).ok_or_else(|| Failure::new(READ, source, "the reply has no counts", fix))?;
    Ok(Reading { identity: url.into(), ..reading })
}

fn interpret(queue: QueueReply, now: Time) -> Option<Reading> {
    let (ready, unacknowledged) = queue.messages_ready.zip(queue.messages_unacknowledged)?;
    let (consumers, traffic) = (&queue.consumer_details, queue.message_stats.as_ref());
    let add = |counts: &[Option<u64>]| counts.iter().flatten().copied().reduce(u64::saturating_add);
    let unasked = traffic.and_then(|traffic| add(&[traffic.deliver_no_ack, traffic.get_no_ack]));
    // What is acknowledged automatically runs unseen.
    let is_automatic = match consumers.is_empty() {
        true => unasked > Some(0) && traffic.is_some_and(|traffic| traffic.ack.unwrap_or(0) == 0),
        false => consumers.iter().all(|consumer| consumer.ack_required == Some(false)),
    };
    let running = if is_automatic && unacknowledged == 0 { Count::NotOffered } else { Count::Exactly(unacknowledged) };
    let has_one_consumer = queue.arguments["x-single-active-consumer"] == true
        || consumers.iter().any(|consumer| consumer.exclusive == Some(true));
    // The protocol says seconds, but some clients stamp milliseconds.
    let stamp = queue.head_message_timestamp.as_f64().map(|stamp| if stamp > 1e11 { stamp / 1000.0 } else { stamp });
    Some(Reading {
        limit: has_one_consumer.then_some(Limit { at_once: Some(1.0), per_second: None }),
        age: stamp.filter(|&stamp| stamp > 0.0 && ready > 0).map(|stamp| (now - stamp).max(0.0)),
        totals: traffic.map(|traffic| Totals {
            arrived: traffic.publish,
            received: traffic.deliver_get,
            completed: add(&[traffic.ack, unasked]),
            ..Totals::default()
        }),
        ..Reading::of(Counts { waiting: Count::Exactly(ready), running, delayed: Count::NotOffered })
    })
}
