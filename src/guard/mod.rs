//! `guard`: runs beside an SQS worker and passes on its calls, so that its host knows when it is busy.

mod ec2;
mod ecs;
mod group;
mod held;
mod log;
mod metrics;
mod proxy;
mod state;
mod suspicion;
mod upstream;
mod watchdog;
mod wire;
mod worker;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use futures_util::stream::LocalBoxStream;
use rustix::process::Signal;
use tokio::net::TcpListener;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::sleep;

use self::ec2::Instance;
use self::ecs::Task;
use self::log::say;
pub use self::metrics::Tally;
use self::proxy::Proxy;
use self::state::{Closure, GLANCE, State};
use self::upstream::Upstream;
use self::worker::Worker;
use crate::io::aws::Aws;
use crate::io::clock;
use crate::model::SqsAddress;

/// The seconds that are kept before a deadline, to end the worker and hand its messages back.
const LAST_MOMENT: f64 = 3.0;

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

/// Returns the worker's status.
pub async fn run(aws: Rc<Aws>, settings: Settings) -> Result<u8> {
    if watchdog::is_this_process() {
        return watchdog::keep_watch(&aws).await.map(|()| 0);
    }
    LocalSet::new().run_until(guard(aws, settings)).await
}

async fn guard(aws: Rc<Aws>, settings: Settings) -> Result<u8> {
    let Settings { queues, listen, command, hook, stop_timeout, break_every, tally } = settings;
    let signals = worker::signals()?;
    let listener = TcpListener::bind(listen).await.with_context(|| format!("listening on {listen}"))?;
    let address = listener.local_addr()?;
    let is_own = |endpoint: url::Url| endpoint.socket_addrs(|| None).is_ok_and(|all| all.contains(&address));
    ensure!(
        !upstream::endpoint().is_some_and(is_own),
        "the guard's own SQS endpoint is {address}; set that for the worker alone"
    );

    let state = Rc::new(State::new(Upstream::find(&aws, &queues).await?, tally));
    let (task, instance) = (Task::find(&state, &aws).await?.map(Rc::new), Instance::find(&state, &aws, hook).await);
    let proxy = Rc::new(Proxy { state: Rc::clone(&state), task: task.clone(), address });
    (0..queues.len()).for_each(|place| say(format!("Guarding {}", proxy.url(place))));
    spawn_local(Rc::clone(&proxy).serve(listener));
    let start = |(program, arguments): (&OsString, _)| {
        Worker::start(program, arguments, &proxy).with_context(|| format!("starting {}", program.display()))
    };
    let worker = command.split_first().map(start).transpose()?;

    let publish = || OptionFuture::from(state.tally.as_ref().map(|tally| metrics::publish(&aws, tally)));
    let first_url = proxy.url(0);
    let chores = async {
        tokio::join!(
            state.suspicion.await_first_receive(&first_url),
            OptionFuture::from(
                task.as_ref().map(async |task| tokio::join!(task.tend(), task.take_breaks(break_every)))
            ),
            OptionFuture::from(instance.as_ref().map(async |it| tokio::join!(it.watch(), it.tend(break_every)))),
            async {
                loop {
                    sleep(Duration::from_secs(60)).await;
                    tokio::join!(publish(), state.upstream.read_timeouts());
                }
            },
        )
    };
    let status = tokio::select! {
        status = supervise(&state, worker.as_ref(), signals, stop_timeout) => status,
        _ = chores => unreachable!("the chores never end"),
    };
    tokio::join!(
        publish(),
        OptionFuture::from(task.as_ref().map(|task| task.release())),
        OptionFuture::from(instance.as_ref().map(Instance::let_go)),
    );
    Ok(status)
}

/// Until the worker has ended, and every message is finished or handed back.
async fn supervise(
    state: &State,
    worker: Option<&Worker>,
    mut signals: LocalBoxStream<'_, Signal>,
    stop_timeout: Option<f64>,
) -> u8 {
    let (mut stop, mut is_told) = (None, false);
    let tell = |signal| _ = worker.inspect(|worker| worker.signal(signal));
    let status = loop {
        match tokio::time::timeout(GLANCE, signals.next()).await {
            Ok(Some(signal)) if worker::STOPS.contains(&signal) && stop.is_none() => {
                stop = Some(signal);
                state.leave("A stop signal came", stop_timeout.map(|seconds| clock::now() + seconds));
            }
            Ok(Some(signal)) if worker::STOPS.contains(&signal) && worker.is_none() => break 0,
            Ok(Some(signal)) => tell(signal),
            _ => {}
        }
        let deadline = state.deadline.get().map(|deadline| deadline - LAST_MOMENT);
        if let Some(deadline) = deadline {
            let doomed = state.held.borrow_mut().give_up_before(deadline);
            state.disowned.borrow_mut().extend(doomed.iter().map(|(receipt, _)| receipt.clone()));
            state.upstream.hand_back(doomed, "their jobs cannot end in the time that is left").await;
        }
        let is_too_late = deadline.is_some_and(|deadline| clock::now() >= deadline);
        let is_idle = state.idle_for().is_some();
        let may_stop = state.is(Closure::Leaving) && (state.is_at_rest() || (is_idle && is_too_late));
        match worker.map(|worker| (worker, worker.status())) {
            Some((_, Some(status))) => break status,
            Some(_) if may_stop && !std::mem::replace(&mut is_told, true) => tell(stop.unwrap_or(Signal::TERM)),
            Some((worker, _)) if is_too_late && !is_idle => worker.kill(),
            None if may_stop || is_too_late => break 0,
            _ => {}
        }
    };
    // Nothing that the worker started may go on with a message that another is about to get.
    state.set(Closure::Leaving, true);
    worker.inspect(|worker| worker.kill());
    // Its last call may delete a message, which must not then be handed back.
    sleep(GLANCE).await;
    while state.calls.get() > 0 && state.deadline.get().is_none_or(|at| clock::now() < at - LAST_MOMENT / 2.0) {
        sleep(GLANCE).await;
    }
    if state.idle_for().is_none() && (worker.is_some() || state.deadline.get().is_some()) {
        let unfinished = state.held.borrow_mut().give_up(|_, _| true);
        state.upstream.hand_back(unfinished, "the worker has ended").await;
    }
    while state.polls.get() > 0 {
        sleep(GLANCE).await;
    }
    status
}
