//! RabbitMQ, through its management API.

use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::Round;
use crate::io::{net, unusable_url};
use crate::model::{Count, Counts, Failure, Limit, Rabbitmq, Reading, Result, Source, Time, Totals};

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

pub async fn read(round: &Round<'_>, source: &Rabbitmq) -> Result<Reading> {
    let fail = |cause: &str, fix: &str| Failure::new(READ, Source::Rabbitmq(source.clone()), cause, fix);
    let login = round.services.login(&source.server).await?;
    source.check_url(&login.url).map_err(|unusable| unusable_url(&source.server, unusable))?;
    let url = queue_url(login.url.clone(), source);
    let client = round.services.web.client(login.authority.as_deref())?;
    let ask = async |query| {
        let mut url = url.clone();
        url.set_query(query);
        let user = login.username.as_deref().unwrap_or_default();
        let reply = net::fetch(|| client.get(url.clone()).basic_auth(user, login.password.as_ref())).await;
        match reply.map_err(|cause| fail(&cause, "Check that the broker is up and can be reached, and `ca` for TLS"))? {
            (StatusCode::OK, body) => serde_json::from_slice::<QueueReply>(&body)
                .map_err(|error| fail(&format!("the reply has no counts ({error})"), "Check that `url` is the API's")),
            (status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN), _) => {
                Err(fail(&status.to_string(), "Check the password, and that the user is tagged `monitoring`"))
            }
            (StatusCode::NOT_FOUND, _) => Err(fail("404 Not Found", "Check the queue's name and `vhost`")),
            (status, _) => Err(fail(&status.to_string(), "Check the broker and its management plugin")),
        }
    };
    let mut queue = ask(None).await?;
    if queue.messages_ready.is_none() {
        queue = ask(Some(TOTALS_ONLY)).await?;
    }
    if queue.kind == "stream" {
        let fix = "Publish the consumers' lag, and read it with a `cloudwatch` source";
        return Err(fail("it is a stream, which counts all that it retains, read or not", fix));
    }
    let fix = "A new queue has none for some seconds; otherwise turn on the broker's statistics or queue totals";
    let reading = interpret(queue, round.now).ok_or_else(|| fail("the reply has no counts", fix))?;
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

fn queue_url(mut url: Url, source: &Rabbitmq) -> Url {
    let root = url.path().trim_end_matches('/').trim_end_matches("/api").to_owned();
    url.set_path(&root);
    url.set_query(None);
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(["api", "queues", &source.vhost, &source.queue]);
    }
    url
}
