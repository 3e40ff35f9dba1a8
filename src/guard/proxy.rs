//! The SQS endpoint that the worker sees.

use std::net::SocketAddr;
use std::rc::Rc;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::ecs::Task;
use super::held::Message;
use super::log::warn;
use super::state::{Closure, GLANCE, State};
use super::upstream::LONGEST_CALL;
use super::wire::{Call, Reply, TRACE};
use crate::io::clock;

/// In bytes: SQS's largest batch, with every byte of it escaped.
const LONGEST_REQUEST: usize = 8 * 1024 * 1024;

/// While it is closed, even a short poll waits this many seconds, or the worker would spin.
const SHORTEST_WAIT: f64 = 1.0;

pub struct Proxy {
    pub state: Rc<State>,
    pub task: Option<Rc<Task>>,
    pub address: SocketAddr,
}

impl Proxy {
    /// Some SDKs call the host in a queue's URL whatever their endpoint, so the worker is given only these.
    pub fn url(&self, place: usize) -> String {
        let queue = &self.state.upstream.queues[place];
        format!("http://{}/{}/{}", self.address, queue.account, queue.name)
    }

    pub async fn serve(self: Rc<Self>, listener: TcpListener) {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(GLANCE).await;
                continue;
            };
            _ = stream.set_nodelay(true);
            let proxy = Rc::clone(&self);
            let service = service_fn(move |request| Rc::clone(&proxy).respond(request));
            spawn_local(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    }

    async fn respond(self: Rc<Self>, request: Request<Incoming>) -> hyper::http::Result<Response<Full<Bytes>>> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, LONGEST_REQUEST).collect().await.map(|body| body.to_bytes());
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        let target = header("x-amz-target");
        let Some(mut call) =
            body.ok().and_then(|body| Call::parse(target, head.uri.query().unwrap_or_default(), &body))
        else {
            return Response::builder()
                .status(400)
                .body("backlog-scaler guard: this is no SQS call of up to 8 MiB\n".into());
        };
        call.trace = header(TRACE).map(str::to_owned);
        // A worker that hangs up must not break off the call, whose outcome the guard needs to know.
        let (sender, reply) = oneshot::channel();
        spawn_local(async move { self.answer(call, head.uri.path(), sender).await });
        let Ok(Reply { status, headers, body }) = reply.await else {
            return Response::builder().status(500).body(Full::default());
        };
        headers
            .into_iter()
            .fold(Response::builder().status(status), |all, (name, value)| all.header(name, value))
            .body(body.into())
    }

    async fn answer(&self, call: Call, path: &str, worker: oneshot::Sender<Reply>) {
        let queues = &self.state.upstream.queues;
        let named = |is: &dyn Fn(&str) -> bool| -> Vec<_> {
            (0..queues.len()).filter(|&place| is(&queues[place].name)).map(|place| self.url(place)).collect()
        };
        let place = self.state.upstream.place_of(call.text("QueueUrl").unwrap_or(path));
        let reply = match (call.action.as_str(), place) {
            ("ListQueues", _) => {
                call.answer(&named(&|name| name.starts_with(call.text("QueueNamePrefix").unwrap_or_default())))
            }
            ("GetQueueUrl" | "CreateQueue", _) => match &named(&|name| call.text("QueueName") == Some(name))[..] {
                [] => self.refuse(&call),
                urls => call.answer(urls),
            },
            ("ReceiveMessage", Some(place)) => return self.receive(place, call, worker).await,
            // Other calls name their queue in other ways, or none.
            (action, Some(place)) if !action.contains("MoveTask") => self.pass_on(place, call).await,
            _ => self.refuse(&call),
        };
        _ = worker.send(reply);
    }

    fn refuse(&self, call: &Call) -> Reply {
        let queue =
            call.text("QueueName").or(call.text("QueueUrl")).and_then(|url| url.rsplit('/').next()).unwrap_or_default();
        let (queue, action) = (format!("{queue:.80}"), format!("{:.40}", call.action));
        let why = format!("the queue {queue:?} is not guarded; name each queue that the worker uses with --queue");
        self.state.suspicion.once("refusal", || warn(format!("{action:?} is refused: {why}.")));
        call.refuse(403, "AccessDenied", &why)
    }

    async fn send(&self, place: usize, call: &mut Call) -> Reply {
        self.state
            .upstream
            .send(place, call)
            .await
            .unwrap_or_else(|cause| call.refuse(503, "ServiceUnavailable", &cause))
    }

    async fn pass_on(&self, place: usize, mut call: Call) -> Reply {
        let state = &self.state;
        let hides = call.action.starts_with("ChangeMessageVisibility");
        if hides && call.entries().iter().any(|entry| state.disowned.borrow().contains(&entry.receipt)) {
            return call.refuse(
                400,
                "MessageNotInflight",
                "the message was handed back, since its job cannot end in time",
            );
        }
        let asked = clock::now();
        // A message whose timeout is being extended must not count as timed out before SQS has answered.
        for entry in if hides { call.entries() } else { Vec::new() } {
            let seconds = entry.seconds.unwrap_or(0.0).min(LONGEST_CALL.as_secs_f64());
            state.held.borrow_mut().keep_until(&entry.receipt, asked + seconds);
        }
        state.calls.update(|calls| calls + 1);
        let reply = self.send(place, &mut call).await;
        state.calls.update(|calls| calls - 1);
        let now = clock::now();
        if hides {
            for entry in call.succeeded(&reply) {
                state.held.borrow_mut().hide_until(&entry.receipt, now + entry.seconds.unwrap_or(0.0));
            }
        } else if call.action.starts_with("DeleteMessage") {
            for entry in call.succeeded(&reply) {
                let finished = state.held.borrow_mut().finish(&entry.receipt, now);
                if !state.disowned.borrow().contains(&entry.receipt) {
                    let was_held = finished.is_some_and(|message| message.visible_again > asked);
                    state.suspicion.note_deletion(&entry.receipt, was_held, asked);
                }
                state.tally.as_ref().zip(finished).inspect(|(tally, message)| tally.borrow_mut().add(message, now));
            }
        }
        reply
    }

    async fn receive(&self, place: usize, mut call: Call, worker: oneshot::Sender<Reply>) {
        let (state, queue, nothing) = (&self.state, &self.state.upstream.queues[place], call.answer(&[]));
        state.suspicion.note_receive();
        state.held.borrow_mut().last_asked = clock::now();
        let mut closures = state.closures.subscribe();
        if !closures.borrow().is_empty() {
            // A worker that is to be stopped must get back to its own loop.
            let wait = call.number("WaitTimeSeconds").unwrap_or(queue.wait.get()).clamp(SHORTEST_WAIT, 20.0);
            let wait = if state.is(Closure::Leaving) { SHORTEST_WAIT } else { wait };
            _ = timeout(clock::span(wait), closures.changed()).await;
            _ = worker.send(nothing);
            return;
        }
        if state.tally.is_some() {
            call.ask_when_sent();
        }
        state.polls.update(|polls| polls + 1);
        let visibility = call.number("VisibilityTimeout").unwrap_or(queue.visibility.get());
        let reply = self.send(place, &mut call).await;
        self.deliver(place, &call, reply, visibility, worker).await;
        state.polls.update(|polls| polls - 1);
    }

    /// What an open poll brings goes to the worker, protected or not: each hand-back would spend a receive.
    async fn deliver(&self, queue: usize, call: &Call, reply: Reply, visibility: f64, worker: oneshot::Sender<Reply>) {
        let (state, now) = (&self.state, clock::now());
        let Some(messages) = (if reply.status == 200 { call.received(&reply) } else { Some(Vec::new()) }) else {
            _ = worker.send(call.refuse(502, "ServiceUnavailable", "SQS's reply cannot be read"));
            return;
        };
        let was_idle = state.idle_for().is_some();
        for message in &messages {
            let held = Message { queue, sent: message.sent, taken: now, visible_again: now + visibility };
            state.held.borrow_mut().take(message.receipt.clone(), held);
        }

        if let Some(task) = self.task.as_ref().filter(|_| !messages.is_empty() && !worker.is_closed()) {
            task.protect().await;
        }
        if worker.send(reply).is_ok() {
            state.suspicion.note_delivery(&messages, was_idle);
        } else {
            let unseen = state.held.borrow_mut().give_up(|receipt, _| messages.iter().any(|it| it.receipt == receipt));
            state.upstream.hand_back(unseen, "the worker has hung up").await;
        }
    }
}
