//! RabbitMQ, through its management API.

use percent_encoding::percent_decode_str;
use reqwest::StatusCode;
use secrecy::ExposeSecret;
use serde::Deserialize;
use url::Url;

use super::Reading;
use crate::config::{Rabbitmq, Source};
use crate::control::history::Totals;
use crate::io::net;
use crate::model::failure::{Failure, Result};
use crate::model::observation::Counts;
use crate::tick::services::Services;

pub const READ: &str = "GET /api/queues";

#[derive(Deserialize)]
struct QueueReply {
    messages_ready: u64,
    messages_unacknowledged: u64,
    /// Absent until there has been traffic.
    message_stats: Option<Traffic>,
}

#[derive(Deserialize)]
struct Traffic {
    publish: Option<u64>,
    ack: Option<u64>,
}

pub async fn read(services: &Services, source: &Rabbitmq) -> Result<Reading> {
    let fail = |cause: &str, fix: &str| Failure::new(READ, Source::Rabbitmq(source.clone()), cause, fix);
    let Services { aws, secrets, web, .. } = services;
    let base = Url::parse(secrets.reveal(aws, &source.url).await?.expose_secret()).ok();
    let (url, user_in_url, password_in_url) = base
        .and_then(|base| queue_url(base, source))
        .ok_or_else(|| fail("`url` is not a URL", "Give the management API's, such as https://broker:15671"))?;
    let user = source.username.as_ref().unwrap_or(&user_in_url);
    let password = secrets.reveal_if_set(aws, &source.password).await?.unwrap_or(password_in_url.into());
    let authority = secrets.reveal_if_set(aws, &source.ca).await?;
    let client = web.client(authority.as_ref().map(ExposeSecret::expose_secret))?;

    let reply = net::fetch(|| client.get(url.clone()).basic_auth(user, Some(password.expose_secret()))).await;
    let (status, body) = reply.map_err(|cause| fail(&cause, "Check that the broker is up and can be reached"))?;
    match status {
        StatusCode::OK => {}
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            return Err(fail(&status.to_string(), "Check the password, and that the user is tagged `monitoring`"));
        }
        StatusCode::NOT_FOUND => return Err(fail("404 Not Found", "Check the queue's name and `vhost`")),
        _ => return Err(fail(&status.to_string(), "Check the broker and its management plugin")),
    }
    let queue: QueueReply = serde_json::from_slice(&body).map_err(|error| {
        let fix = "A new queue has none for some seconds; otherwise turn on the broker's statistics or queue totals";
        fail(&format!("the reply has no counts ({error})"), fix)
    })?;
    Ok(Reading {
        identity: url.into(),
        counts: Counts { waiting: queue.messages_ready, running: Some(queue.messages_unacknowledged), delayed: None },
        totals: queue.message_stats.map(|traffic| Totals { arrived: traffic.publish, completed: traffic.ack }),
        ..Reading::default()
    })
}

/// The queue's URL, and the user and password taken out of it.
fn queue_url(mut url: Url, source: &Rabbitmq) -> Option<(Url, String, String)> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (user, password) = (decode(url.username()), decode(url.password().unwrap_or_default()));
    url.set_username("").and(url.set_password(None)).ok()?;
    let root = url.path().trim_end_matches('/').trim_end_matches("/api").to_owned();
    url.set_path(&root);
    let vhost = source.vhost.as_deref().unwrap_or("/");
    url.path_segments_mut().ok()?.pop_if_empty().extend(["api", "queues", vhost, &source.queue]);
    Some((url, user, password))
}
