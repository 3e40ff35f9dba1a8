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
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::caller::{Signature, header};
use super::log::warn;
use super::upstream::Queue;
use super::wire::{Call, Reply, TRACE};
use super::{Guard, TICK};
use crate::io::clock;
use crate::model::excerpt;

/// In bytes: SQS's largest batch, with every byte of it escaped.
const LONGEST_REQUEST: usize = 8 * 1024 * 1024;

struct Connection {
    guard: Rc<Guard>,
    peer: SocketAddr,
    /// Whether one of the worker's processes opened it.
    is_workers: OnceCell<bool>,
}

pub async fn serve(guard: Rc<Guard>, listener: TcpListener) {
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            sleep(TICK).await;
            continue;
        };
        _ = stream.set_nodelay(true);
        let connection = Rc::new(Connection { guard: Rc::clone(&guard), peer, is_workers: OnceCell::new() });
        let service = service_fn(move |request| Rc::clone(&connection).respond(request));
        spawn_local(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

fn refuse(call: &Call, why: &str) -> Reply {
    warn(format!("A call is refused: {why}."));
    call.refuse(403, "AccessDenied", why)
}

impl Connection {
    async fn respond(self: Rc<Self>, request: Request<Incoming>) -> hyper::http::Result<Response<Full<Bytes>>> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, LONGEST_REQUEST).collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        let Some(mut call) = Call::parse(header(&head, "x-amz-target"), head.uri.query().unwrap_or_default(), &body)
        else {
            return Response::builder()
                .status(400)
                .body("backlog-scaler guard: this is no SQS call of up to 8 MiB\n".into());
        };
        call.trace = header(&head, TRACE).map(str::to_owned);
        // A worker that hangs up must not break off the call, whose outcome the guard needs to know.
        let (sender, reply) = oneshot::channel();
        spawn_local(async move { self.answer(call, &head, &body, sender).await });
        let Ok(Reply { status, headers, body }) = reply.await else {
            return Response::builder().status(500).body(Full::default());
        };
        headers
            .into_iter()
            .fold(Response::builder().status(status), |all, (name, value)| all.header(name, value))
            .body(body.into())
    }

    async fn answer(&self, call: Call, head: &Parts, body: &[u8], worker: oneshot::Sender<Reply>) {
        let Some(signature) = Signature::of(head) else {
            return drop(worker.send(refuse(&call, "it is not signed")));
        };
        let upstream = &self.guard.upstream;
        let region = signature.region.unwrap_or(upstream.aws.region());
        // These name their queues in other ways, whatever URL they carry.
        let has_url =
            !["MoveTask", "GetQueueUrl", "CreateQueue", "ListQueues"].iter().any(|it| call.action.contains(it));
        let url = if has_url { call.text("QueueUrl").unwrap_or(head.uri.path()) } else { "" }.to_owned();
        let reply = match upstream.guarded(&url, region) {
            Some(queue) if call.action == "ReceiveMessage" => return self.poll(queue, call, worker).await,
            Some(queue) => self.pass_on(queue, call).await,
            None => self.answer_unguarded(call, &url, region, self.is_trusted(&signature, body)).await,
        };
        _ = worker.send(reply);
    }

    /// Whether the caller has the guard's role anyway, or is the worker that the guard was told to run.
    async fn is_trusted(&self, signature: &Signature<'_>, body: &[u8]) -> bool {
        let Guard { upstream, worker, .. } = &*self.guard;
        let is_workers = || worker.as_ref().is_some_and(|worker| worker.owns(self.peer, upstream.address));
        self.is_workers.get() == Some(&true)
            || upstream.has_signed(signature, body).await
            || *self.is_workers.get_or_init(is_workers)
    }

    async fn answer_unguarded(
        &self,
        mut call: Call,
        url: &str,
        region: &str,
        is_trusted: impl Future<Output = bool>,
    ) -> Reply {
        let Guard { driver, upstream, .. } = &*self.guard;
        let (known, is_list) = (upstream.urls_asked_for(&call, region).await, call.action == "ListQueues");
        if (is_list || known.is_empty()) && is_trusted.await {
            // The guard must not end under it.
            driver.tell(Event::CallBegan(Vec::new()));
            let reply = upstream.send_elsewhere(&mut call, url, region).await;
            driver.tell(Event::CallEnded { began: clock::now(), changes: Vec::new() });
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
        let extensions = call.entries().into_iter().filter_map(|entry| Some((entry.receipt, entry.seconds?)));
        driver.tell(Event::CallBegan(extensions.collect()));
        let reply = self.guard.upstream.send(queue, &mut call).await;
        let changes = call.succeeded(&reply).into_iter().map(|entry| (entry.receipt, entry.seconds));
        driver.tell(Event::CallEnded { began, changes: changes.collect() });
        reply
    }

    async fn poll(&self, queue: &Queue, mut call: Call, mut worker: oneshot::Sender<Reply>) {
        let Guard { driver, upstream, tally, .. } = &*self.guard;
        let (id, nothing) = (driver.new_poll(), call.answer(&[]));
        queue.is_used.set(true);
        let may_ask = driver.word_on(id);
        driver.tell(Event::Polled(id, call.number("WaitTimeSeconds").unwrap_or(queue.wait.get())));
        if !may_ask.await {
            return drop(worker.send(nothing));
        }
        if tally.is_some() {
            call.ask_when_sent();
        }
        let (may_deliver, (sender, reply)) = (driver.word_on(id), oneshot::channel());
        let ask = async {
            let reply = upstream.send(queue, &mut call).await;
            let (messages, reply) = match call.received(&reply, queue.index) {
                Some(messages) => (messages, reply),
                None => (Vec::new(), call.refuse(502, "ServiceUnavailable", "SQS's reply cannot be read")),
            };
            _ = sender.send(reply);
            driver.tell(Event::Received(
                id,
                messages,
                call.number("VisibilityTimeout").unwrap_or(queue.visibility.get()),
            ));
        };
        let deliver = async {
            tokio::select! {
                () = worker.closed() => driver.tell(Event::HungUp(id)),
                may = may_deliver => drop(worker.send(if may { reply.await.unwrap_or(nothing) } else { nothing })),
            }
        };
        tokio::join!(biased; deliver, ask);
    }
}
