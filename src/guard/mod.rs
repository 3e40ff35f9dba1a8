//! `guard`: runs beside an SQS worker and passes on its calls, so that its host knows when it is busy.
//!
//! The decisions are the machine's, in `backlog_scaler_guard`. These adapters tell it what happens, and do as it says.

mod caller;
mod driver;
mod ec2;
mod ecs;
mod group;
mod log;
mod metrics;
mod proxy;
mod upstream;
mod watchdog;
mod wire;
mod worker;

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::OsString;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use backlog_scaler_guard::{self as machine, Command, Event, Lifecycle, Machine, Unchanged};
use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use futures_util::stream::LocalBoxStream;
use rustix::process::Signal;
use tokio::net::TcpListener;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{sleep, timeout};

use self::driver::Driver;
use self::ec2::Metadata;
use self::ecs::Task;
use self::group::Group;
use self::log::{failed, say, warn};
pub use self::metrics::Tally;
use self::upstream::{Queue, Upstream};
use self::watchdog::Watchdog;
use self::worker::Worker;
use crate::io::aws::Aws;
use crate::io::{clock, net};
use crate::model::SqsAddress;

/// How often the machine is told the time.
const TICK: Duration = Duration::from_millis(100);

/// In seconds: between looks at the metadata, tries to find the group, and rounds of the lesser chores.
const LOOK_EVERY: f64 = 1.0;
const RETRY_AFTER: f64 = 5.0;
const CHORES_EVERY: f64 = 60.0;

/// The seconds before the first complaint about a queue that is not used. Each further one waits twice as long.
const FIRST_SILENCE: f64 = 20.0;

pub struct Settings {
    pub queues: Vec<SqsAddress>,
    pub listen: SocketAddr,
    /// Empty for a sidecar.
    pub command: Vec<OsString>,
    pub hook: Option<String>,
    /// In seconds, as is `break_every`.
    pub stop_timeout: Option<f64>,
    pub break_every: f64,
    pub tally: Option<Tally>,
}

struct Guard {
    driver: Driver,
    upstream: Upstream,
    worker: Option<Worker>,
    task: Option<Task>,
    group: OnceCell<Group>,
    watchdog: Watchdog,
    tally: Option<RefCell<Tally>>,
    /// The one that the worker is to get.
    stop_signal: Cell<Signal>,
    status: Cell<Option<u8>>,
}

/// Returns the worker's status.
pub async fn run(aws: Rc<Aws>, settings: Settings) -> Result<u8> {
    // The agent and the metadata are on this host, so no proxy may come between.
    let local = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(net::ATTEMPT).build()?;
    if watchdog::is_this_process() {
        return watchdog::keep_watch(&aws, Metadata::find(&local)).await.map(|()| 0);
    }
    LocalSet::new().run_until(guard(aws, local, settings)).await
}

async fn guard(aws: Rc<Aws>, local: reqwest::Client, settings: Settings) -> Result<u8> {
    let Settings { queues, listen, command, hook, stop_timeout, break_every, tally } = settings;
    ensure!(
        !aws.wants_endpoint_variant(),
        "FIPS or dual-stack endpoints are switched on, and AWS's SDKs then refuse the guard's endpoint. Switch off \
         AWS_USE_FIPS_ENDPOINT and AWS_USE_DUALSTACK_ENDPOINT, in the profile too, and give the guard SQS's FIPS or \
         dual-stack address in AWS_ENDPOINT_URL_SQS"
    );
    let signals = worker::signals()?;
    let listener = TcpListener::bind(listen).await.with_context(|| format!("listening on {listen}"))?;
    let address = listener.local_addr()?;
    let is_own = |endpoint: url::Url| endpoint.socket_addrs(|| None).is_ok_and(|all| all.contains(&address));
    ensure!(
        !upstream::endpoint().is_some_and(is_own),
        "the guard's own SQS endpoint is {address}; set that for the worker alone"
    );

    let upstream = Upstream::find(&aws, address, &local, &queues).await?;
    let (task, metadata) = (Task::find(&aws, &local), Metadata::find(&local));
    let (is_sidecar, is_on_ecs) = (command.is_empty(), task.is_some());
    let has_dead_letter_queue = upstream.queues.iter().any(|queue| queue.has_dead_letter_queue.get());
    let settings = machine::Settings { is_sidecar, is_on_ecs, has_dead_letter_queue, stop_timeout, break_every };
    let (driver, mut commands) = Driver::new(Machine::new(settings));
    // Before the worker starts, since an instance that is warming must take nothing. Under ECS the host's group is not
    // the guard's business, though a Spot notice is.
    match OptionFuture::from(metadata.as_ref().filter(|_| !is_on_ecs).map(Metadata::lifecycle)).await {
        Some(Some(lifecycle)) => driver.tell(Event::Lifecycle(lifecycle)),
        Some(None) => warn(
            "The instance's metadata cannot be read, so only stop signals are guarded. In a container, its hop limit must be 2.",
        ),
        None => {}
    }
    upstream.queues.iter().for_each(|queue| say(format!("Guarding {}", queue.own_url)));
    let start = |(program, arguments): (&OsString, _)| {
        Worker::start(program, arguments, &upstream).with_context(|| format!("starting {}", program.display()))
    };
    let worker = command.split_first().map(start).transpose()?;
    let (group, watchdog, status) = Default::default();
    let (tally, stop_signal) = (tally.map(RefCell::new), Signal::TERM.into());
    let guard = Rc::new(Guard { driver, upstream, worker, task, group, watchdog, tally, stop_signal, status });

    spawn_local(proxy::serve(Rc::clone(&guard), listener));
    let watcher = Rc::clone(&guard);
    spawn_local(async move {
        let has_state = Cell::new(false);
        tokio::join!(
            watcher.watch_worker(signals),
            watcher.watch_silence(),
            watcher.do_chores(),
            OptionFuture::from(metadata.as_ref().map(|it| watcher.watch_instance(it, &has_state))),
            OptionFuture::from(
                metadata.as_ref().filter(|_| !is_on_ecs).map(|it| watcher.find_group(it, hook, &has_state))
            ),
        )
    });
    while let Some(command) = commands.recv().await {
        match command {
            Command::Say(text) => say(text),
            Command::Warn(text) => warn(text),
            Command::Count(message, took) => guard.tally.iter().for_each(|it| it.borrow_mut().add(message.sent, took)),
            Command::Signal => _ = guard.living_worker().inspect(|worker| worker.signal(guard.stop_signal.get())),
            Command::Kill => guard.worker.iter().for_each(Worker::kill),
            Command::Exit { may_be_protected } => {
                (!may_be_protected).then(|| guard.watchdog.dismiss());
                break;
            }
            call => _ = spawn_local(Rc::clone(&guard).call_aws(call)),
        }
    }
    guard.publish().await;
    Ok(guard.status.get().unwrap_or(0))
}

impl Guard {
    fn living_worker(&self) -> Option<&Worker> {
        self.worker.as_ref().filter(|_| self.status.get().is_none())
    }

    async fn call_aws(self: Rc<Self>, command: Command) {
        let answer = match (command, &self.task, self.group.get()) {
            (Command::Hide(messages, seconds), ..) => {
                self.upstream.hide(messages, seconds).await;
                Event::CallEnded { began: clock::now(), changes: Vec::new() }
            }
            (Command::Protect(protects), Some(task), _) => Event::Protected(task.protect(protects).await),
            (Command::DescribeService, Some(task), _) => Event::Service(task.may_be_wanted_gone().await),
            (Command::Protect(protects), _, Some(group)) => Event::Protected(match self.watchdog.post() {
                Err(error) if protects => Err(Unchanged::Refused(format!("no watchdog can be started: {error}"))),
                _ => group.protect(protects).await.map_err(|failure| match failure.denied {
                    true => Unchanged::Refused(failure.to_string()),
                    false => Unchanged::Failed(failure.what),
                }),
            }),
            (command, _, Some(group)) => Event::HookCalled(group.call_hook(command == Command::CompleteHook).await),
            _ => return,
        };
        self.driver.tell(answer);
    }

    /// Also keeps the machine's time.
    async fn watch_worker(&self, mut signals: LocalBoxStream<'_, Signal>) {
        loop {
            let signal = timeout(TICK, signals.next()).await.ok().flatten();
            let stop = signal.filter(|signal| worker::STOPS.contains(signal));
            self.stop_signal.update(|last| stop.unwrap_or(last));
            if let Some(worker) = self.living_worker() {
                signal.filter(|_| stop.is_none()).inspect(|&signal| worker.signal(signal));
                self.status.set(worker.status());
                self.driver.tell(match self.status.get() {
                    Some(_) => Event::WorkerEnded,
                    None => Event::Process(worker.describe(self.stop_signal.get()).unwrap_or_default()),
                });
            }
            self.driver.tell(stop.map_or(Event::Tick, |_| Event::StopSignal));
        }
    }

    async fn watch_instance(&self, metadata: &Metadata, has_state: &Cell<bool>) {
        loop {
            metadata.spot_notice().await.into_iter().for_each(|notice| self.driver.tell(notice));
            if self.task.is_none()
                && let Some(lifecycle) = metadata.lifecycle().await.filter(|it| *it != Lifecycle::Unknown)
            {
                has_state.set(true);
                self.driver.tell(Event::Lifecycle(lifecycle));
            }
            sleep(clock::span(LOOK_EVERY)).await;
        }
    }

    /// A group may not list a new instance yet, so "in none" stands only while the metadata gives no state either.
    async fn find_group(&self, metadata: &Metadata, hook: Option<String>, has_state: &Cell<bool>) {
        let mut is_alone = false;
        loop {
            if (!is_alone || has_state.get())
                && let Ok(id) = metadata.read("instance-id").await
            {
                match Group::with_hook(&self.upstream.aws, &id, hook.as_deref()).await {
                    Ok(Some(group)) => return self.driver.tell(self.group.get_or_init(|| group).describe()),
                    Ok(None) => {
                        is_alone = true;
                        self.driver.tell(Event::Group(None));
                    }
                    Err(failure) => failed(&failure, "Until that works, jobs are NOT GUARDED from scale-in."),
                }
            }
            sleep(clock::span(RETRY_AFTER)).await;
        }
    }

    async fn watch_silence(&self) {
        let (mut waited, mut pause) = (0.0, FIRST_SILENCE);
        loop {
            sleep(clock::span(pause)).await;
            (waited, pause) = (waited + pause, 2.0 * pause);
            for Queue { name, own_url, .. } in self.upstream.queues.iter().filter(|queue| !queue.is_used.get()) {
                warn(format!(
                    "The worker has not asked the guard for a message from {name:?} in {waited} s. Unless it is still \
                     starting, it calls SQS directly and is NOT GUARDED. Give it the queue URL {own_url}, or set its SQS \
                     client's endpoint to that host. If it only sends to that queue, leave it out of --queue."
                ));
            }
        }
    }

    async fn do_chores(&self) {
        let mut task = self.task.as_ref();
        loop {
            if let Some(Some(standalone)) = OptionFuture::from(task.map(Task::check_service)).await {
                self.driver.tell(standalone);
                task = None;
            }
            // A role's credentials rotate, and a sidecar knows its worker only by them.
            if self.worker.is_none() {
                _ = self.upstream.renew_credentials().await;
            }
            sleep(clock::span(CHORES_EVERY)).await;
            // A queue's settings may be changed under a running worker. Where they cannot be read, the last ones stand.
            tokio::join!(self.publish(), clock::each(&self.upstream.queues, Queue::read_settings));
        }
    }

    async fn publish(&self) {
        OptionFuture::from(self.tally.as_ref().map(|tally| metrics::publish(&self.upstream.aws, tally))).await;
    }
}
