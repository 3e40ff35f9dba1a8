//! The SQS endpoint that the worker sees.

use std::cell::OnceCell;
use std::net::SocketAddr;
use std::rc::Rc;

use backlog_scaler_guard::Event;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot;
use tokio::task::spawn_local;

use super::caller::{self, header};
use super::log::warn;
use super::upstream::{Queue, Upstream};
use super::wire::{Call, Reply, TRACE};
use super::{Guard, TICK};
use crate::io::clock;
use crate::model::excerpt;

/// In bytes: SQS's largest batch, with every byte of it escaped.
const LONGEST_REQUEST: usize = 8 * 1024 * 1024;

struct Connection {
    guard: &'static Guard,
    upstream: &'static Upstream,
    peer: SocketAddr,
    /// Whether one of the worker's processes opened it.
    is_workers: OnceCell<bool>,
}

pub async fn serve(guard: &'static Guard) {
    while let Some(upstream) = &guard.upstream {
        let Ok((stream, peer)) = upstream.listener.accept().await else {
            clock::pause(TICK).await;
            continue;
        };
        _ = stream.set_nodelay(true);
        let connection = Rc::new(Connection { guard, upstream, peer, is_workers: OnceCell::new() });
        let service = service_fn(move |request| Rc::clone(&connection).respond(request));
        spawn_local(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

fn refuse(call: &Call, why: &str) -> Reply {
    warn(format!("A call is refused: {why}."));
    call.refuse(403, "AccessDenied", why)
}

impl Connection {
    async fn respond(self: Rc<Self>, request: Request<Incoming>) -> anyhow::Result<Response<Full<Bytes>>> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, LONGEST_REQUEST).collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        let Some(mut call) = Call::parse(header(&head, "x-amz-target"), head.uri.query().unwrap_or_default(), &body)
        else {
            return Ok(Response::builder()
                .status(400)
                .body("backlog-scaler guard: this is no SQS call of up to 8 MiB\n".into())?);
        };
        call.trace = header(&head, TRACE).map(str::to_owned);
        // A worker that hangs up must not break off the call, whose outcome the guard needs to know.
        let (mut sender, reply) = oneshot::channel();
        spawn_local(async move {
            let reply = self.answer(call, &head, &body, &mut sender).await;
            _ = sender.send(reply);
        });
        let Reply { status, headers, body } = reply.await?;
        let mut response = Response::builder().status(status).body(body.into())?;
        *response.headers_mut() = headers;
        Ok(response)
    }

    async fn answer(&self, call: Call, head: &Parts, body: &[u8], worker: &mut oneshot::Sender<Reply>) -> Reply {
        if caller::authorization(head, "Credential=").is_none() {
            return refuse(&call, "it is not signed");
        }
        let region = caller::region(head).unwrap_or(self.guard.aws.region());
        // These name their queues in other ways, whatever URL they carry.
        let has_url =
            !["MoveTask", "GetQueueUrl", "CreateQueue", "ListQueues"].iter().any(|it| call.action.contains(it));
        let url = if has_url { call.text("QueueUrl").unwrap_or(head.uri.path()) } else { "" }.to_owned();
        match self.upstream.guarded(&url, region) {
            Some(queue) if call.action == "ReceiveMessage" => self.poll(queue, call, worker).await,
            Some(queue) => self.pass_on(queue, call).await,
            None => self.answer_unguarded(call, &url, region, head, body).await,
        }
    }

    /// Whether the caller has the guard's role anyway, or is the worker that the guard was told to run.
    async fn is_trusted(&self, head: &Parts, body: &[u8]) -> bool {
        let is_workers = || self.guard.worker.get().is_some_and(|worker| worker.owns(self.peer, self.upstream.address));
        *self.is_workers.get_or_init(is_workers)
            || self.upstream.has_credentials(|own| caller::is_signed_by(own, head, body) == Some(true)).await
    }

    async fn answer_unguarded(&self, mut call: Call, url: &str, region: &str, head: &Parts, body: &[u8]) -> Reply {
        let (driver, upstream) = (&self.guard.driver, self.upstream);
        let (known, is_list) = (upstream.urls_asked_for(&call, region).await, call.action == "ListQueues");
        if (is_list || known.is_empty()) && self.is_trusted(head, body).await {
            // The guard must not end under it.
            driver.tell(Event::CallBegan);
            let reply = upstream.send_elsewhere(&mut call, url, region).await;
            driver.tell(Event::CallEnded);
            // The workers' policy does not allow ListQueues, by which Celery finds its queues.
            if !is_list || reply.status == 200 {
                return reply;
            }
        }
        if is_list || !known.is_empty() {
            return call.answer(&known);
        }
        let name = call.text("QueueName").or(url.rsplit('/').next()).unwrap_or_default();
        let why = format!(
            "the queue {:?} is not guarded, and the caller is neither the guard's worker nor has its credentials; name \
             the queue with --queue",
            excerpt(name, 80)
        );
        refuse(&call, &why)
    }

    async fn pass_on(&self, queue: &Queue, mut call: Call) -> Reply {
        let (driver, began) = (&self.guard.driver, clock::now());
        queue.is_used.update(|is_used| is_used || call.action.starts_with("Send"));
        driver.tell(Event::CallBegan);
        let reply = self.upstream.send(queue, &mut call).await;
        for (receipt, seconds) in call.changes(&reply) {
            driver.tell(match seconds {
                Some(seconds) => Event::Hidden(receipt, seconds),
                None => Event::Deleted(receipt, began),
            });
        }
        driver.tell(Event::CallEnded);
        reply
    }

    async fn poll(&self, queue: &Queue, mut call: Call, worker: &mut oneshot::Sender<Reply>) -> Reply {
        let driver = &self.guard.driver;
        let (id, nothing) = (driver.new_poll(), call.answer(&[]));
        queue.is_used.set(true);
        if !driver.ask(id, Event::Polled(id, call.number("WaitTimeSeconds").unwrap_or(queue.wait.get()))).await {
            return nothing;
        }
        if self.guard.flags.publish.is_some() {
            call.ask_when_sent();
        }
        let visibility = call.number("VisibilityTimeout").unwrap_or(queue.visibility.get());
        let reply = tokio::select! {
            reply = self.upstream.send(queue, &mut call) => reply,
            // It is seen out, since a poll that is broken off can still take a message.
            never = async { worker.closed().await; driver.tell(Event::HungUp(id)); std::future::pending().await } => never,
        };
        let (messages, reply) = match call.received(&reply, queue.index) {
            Some(messages) => (messages, reply),
            None => (Vec::new(), call.refuse(502, "ServiceUnavailable", "SQS's reply cannot be read")),
        };
        if driver.ask(id, Event::Received(id, messages, visibility)).await { reply } else { nothing }
    }
}
