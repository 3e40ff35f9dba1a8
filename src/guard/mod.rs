//! `guard`: runs around a worker, and holds AWS off until its jobs are done.
//!
//! The decisions are the machine's, in `backlog_scaler_guard`. These adapters tell it what happens, and do as it says.

mod caller;
mod driver;
mod ec2;
mod ecs;
mod flags;
mod group;
mod log;
mod metrics;
mod proxy;
mod upstream;
mod watchdog;
mod wire;
mod worker;

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use anyhow::Result;
use backlog_scaler_guard::{Command, Event, Lifecycle, Platform, Trouble};
use futures_util::StreamExt;
use rustix::process::Signal;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::timeout;

use self::driver::{Commands, Driver};
use self::ec2::Metadata;
use self::ecs::Task;
pub use self::flags::Flags;
use self::group::Group;
use self::log::{failed, say, warn};
use self::metrics::Tally;
use self::upstream::{Queue, Upstream};
use self::watchdog::Watchdog;
use self::worker::{Signals, Worker};
use crate::io::aws::Aws;
use crate::io::clock::{self, pause};
use crate::io::net;
use crate::model::Failure;

/// In seconds: between the machine's ticks, looks at the metadata, tries to find the group, and the lesser chores.
const TICK: f64 = 0.1;
const LOOK_EVERY: f64 = 1.0;
const RETRY_AFTER: f64 = 5.0;
const CHORES_EVERY: f64 = 60.0;

/// The seconds between checks that the worker can be guarded. It has that long to start.
const CHECK_EVERY: f64 = 20.0;

const NO_HANDLER: &str = "The worker has no handler for its stop signal, and is NOT GUARDED. Give it one, name another \
                          signal with --signal, or have the script that starts it use `exec`.";

const NO_METADATA: &str = "The instance's metadata cannot be read, so jobs are NOT GUARDED from scale-in. In a \
                           container, its hop limit must be 2.";

struct Guard {
    aws: Rc<Aws>,
    flags: Flags,
    driver: Driver,
    /// Absent without queues.
    upstream: Option<Upstream>,
    metadata: Option<Metadata>,
    task: Option<Task>,
    group: OnceCell<Group>,
    worker: OnceCell<Worker>,
    watchdog: Watchdog,
    tally: Tally,
    /// The one that the worker is to get.
    stop_signal: Cell<Signal>,
}

/// Returns the worker's status.
pub async fn run(aws: Result<Rc<Aws>, Failure>, flags: Flags) -> Result<u8> {
    let mut settings = flags.settings()?;
    let aws = match aws {
        Err(failure) if !settings.has_queue => {
            failed(&failure, "The worker runs alone, and is NOT GUARDED.");
            return worker::become_worker(&flags.command);
        }
        aws => aws?,
    };
    let signals = worker::signals()?;
    if let Some(group) = watchdog::assignment(&aws) {
        return watchdog::keep_watch(group).await.map(|()| 0);
    }
    // The agent and the metadata are on this host, so no proxy may come between.
    let local = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(net::ATTEMPT).build()?;
    let upstream = match settings.has_queue {
        true => Some(Upstream::open(&aws, flags.address(), &local, &flags.queues).await?),
        false => None,
    };
    let (task, metadata) = (Task::find(&aws, &local, settings), Metadata::find(local));
    if task.is_some() {
        settings.platform = Platform::Service;
    }
    let (driver, commands) = Driver::new(settings);
    let stop_signal = flags.signal.unwrap_or(Signal::TERM).into();
    let (group, worker, watchdog, tally) = Default::default();
    let guard = Guard { aws, flags, driver, upstream, metadata, task, group, worker, watchdog, tally, stop_signal };
    // It lives as long as the process, and all its tasks share it.
    LocalSet::new().run_until(Box::leak(Box::new(guard)).run(signals, commands)).await
}

impl Guard {
    async fn run(&'static self, signals: Signals, mut commands: Commands) -> Result<u8> {
        // The state comes first, since an instance that is warming must take nothing. Under ECS the host's group is
        // not the guard's business, though a Spot notice is.
        if let (Some(metadata), None) = (&self.metadata, &self.task) {
            match metadata.lifecycle().await {
                Some(lifecycle) => self.driver.tell(Event::Lifecycle(lifecycle)),
                None => warn(NO_METADATA),
            }
            spawn_local(self.find_group(metadata));
        }
        spawn_local(self.watch_instance());
        spawn_local(self.watch_worker(signals));
        spawn_local(self.check_worker());
        spawn_local(self.do_chores());
        spawn_local(proxy::serve(self));
        let Self { aws, flags, upstream, worker, tally, .. } = self;
        while let Some(command) = commands.recv().await {
            match (command, worker.get()) {
                (Command::Say(text), ..) => say(text),
                (Command::Warn(text), ..) => warn(text),
                (Command::Count(message, took), _) => tally.add(message.sent, took, flags),
                (Command::Start, ..) => _ = worker.set(Worker::start(&flags.command, upstream.as_ref())?),
                (Command::Signal, Some(worker)) => worker.signal(self.stop_signal.get()),
                (Command::Kill, Some(worker)) => worker.kill(),
                (Command::Exit { may_be_protected }, ..) => {
                    if !may_be_protected {
                        self.watchdog.dismiss();
                    }
                    break;
                }
                (call, ..) => _ = spawn_local(self.call_aws(call)),
            }
        }
        tally.publish(aws, flags).await;
        Ok(worker.get().and_then(Worker::status).unwrap_or(0))
    }

    async fn call_aws(&self, command: Command) {
        self.driver.tell(match (command, &self.upstream, &self.task, self.group.get()) {
            (Command::Hide(messages, seconds), Some(upstream), ..) => {
                upstream.hide(messages, seconds).await;
                Event::CallEnded
            }
            (Command::Protect(protects), _, Some(task), _) => Event::Protected(task.protect(protects).await),
            (Command::DescribeService { ranks }, _, Some(task), _) => {
                Event::Service(task.describe_service(ranks).await)
            }
            (Command::Protect(protects), .., Some(group)) => Event::Protected(match self.watchdog.post(group) {
                Err(error) if protects => Err(Trouble::Refused(format!("no watchdog can be started: {error}"))),
                _ => group.protect(protects).await,
            }),
            (Command::CallHook { completes }, .., Some(group)) => Event::HookCalled(group.call_hook(completes).await),
            _ => return,
        });
    }

    /// Also keeps the machine's time.
    async fn watch_worker(&self, mut signals: Signals) {
        let named = self.flags.signal;
        loop {
            self.driver.tell(match self.worker.get().and_then(Worker::status) {
                Some(_) => Event::WorkerEnded,
                None => Event::DiesOfSignal(self.worker_dies_of_signal()),
            });
            let Ok(Some(signal)) = timeout(clock::span(TICK), signals.next()).await else { continue };
            if [Some(Signal::TERM), Some(Signal::INT), named].contains(&Some(signal)) {
                self.stop_signal.set(named.unwrap_or(signal));
                self.driver.tell(Event::StopSignal);
            } else if let Some(worker) = self.worker.get() {
                worker.signal(signal);
            }
        }
    }

    async fn watch_instance(&self) {
        while let Some(metadata) = &self.metadata {
            if let Some(end) = metadata.spot_notice().await {
                self.driver.tell(Event::SpotNotice(end));
            }
            if self.task.is_none()
                && let Some(lifecycle) = metadata.lifecycle().await.filter(|it| *it != Lifecycle::Unknown)
            {
                self.driver.tell(Event::Lifecycle(lifecycle));
            }
            pause(LOOK_EVERY).await;
        }
    }

    /// A group may not list a new instance yet, so it is asked again, ever less often.
    async fn find_group(&self, metadata: &Metadata) {
        for tries in 1.. {
            if let Ok(id) = metadata.read("instance-id").await {
                match Group::find(&self.aws, id, self.flags.hook.as_deref()).await {
                    Ok(Some((group, found))) => {
                        _ = self.group.set(group);
                        return self.driver.tell(Event::Group(Some(found)));
                    }
                    Ok(None) => self.driver.tell(Event::Group(None)),
                    Err(failure) => failed(&failure, "Until that works, jobs are NOT GUARDED from scale-in."),
                }
            }
            pause(CHORES_EVERY.min(RETRY_AFTER * f64::from(tries))).await;
        }
    }

    fn worker_dies_of_signal(&self) -> bool {
        self.worker.get().and_then(|worker| worker.dies_of(self.stop_signal.get())) == Some(true)
    }

    async fn check_worker(&self) {
        loop {
            pause(CHECK_EVERY).await;
            match &self.upstream {
                Some(upstream) => upstream.warn_of_unused_queues(),
                None if self.worker_dies_of_signal() => warn(NO_HANDLER),
                None => {}
            }
        }
    }

    async fn do_chores(&self) {
        loop {
            if let Some(task) = &self.task
                && task.is_found_standalone().await
            {
                self.driver.tell(Event::Standalone);
            }
            pause(CHORES_EVERY).await;
            self.tally.publish(&self.aws, &self.flags).await;
            if let Some(upstream) = &self.upstream {
                // A queue's settings may be changed under a running worker. Where they cannot be read, the last stand.
                clock::each(&upstream.queues, Queue::read_settings).await;
                // A role's credentials rotate, and a sidecar knows its worker only by them.
                if self.worker.get().is_none() {
                    _ = upstream.renew_credentials().await;
                }
            }
        }
    }
}
