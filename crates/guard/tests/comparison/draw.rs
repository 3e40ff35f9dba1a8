//! What one seed draws: a worker, a queue with its jobs, and hosts with what befalls them. Times are in seconds.

use fastrand::Rng;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum OnSignal {
    /// It has no handler.
    Dies,
    /// Its runtime has a handler, which exits.
    Exits,
    /// It finishes the jobs that run, and exits.
    Finishes,
    /// It also sees its poll out, and runs all that it has received.
    Drains,
    /// It saves its jobs' progress, gives them back, and exits.
    Saves,
    Ignores,
}

#[derive(Debug, Clone, Copy)]
pub struct Worker {
    pub threads: usize,
    /// Messages for each thread.
    pub prefetch: usize,
    /// One thread polls for all the others. Otherwise each polls for itself.
    pub is_pool: bool,
    pub is_celery: bool,
    pub deletes_early: bool,
    pub extends_visibility: bool,
    pub wait: f64,
    pub on_signal: OnSignal,
    pub saving_takes: f64,
    /// It hands back what it has not begun when it stops.
    pub restores: bool,
    /// What it sets a failed job's visibility to, if anything.
    pub retry_delay: Option<f64>,
}

#[derive(Debug, Clone, Copy)]
pub struct Job {
    pub sent: f64,
    pub length: f64,
    /// Its first so many runs fail, after this share of its length.
    pub failures: u32,
    pub fails_after: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strike {
    /// ECS stops each task once it is not protected: in a scale-in, or a deployment.
    Service,
    /// A signal that no protection delays, as on Fargate Spot.
    Signal,
    /// The group ends each instance once it is not protected.
    Group,
    Spot,
    ToWarmPool,
    /// The instance boots for the warm pool, and is then stopped.
    Warming,
    /// The worker's process ends.
    Crash,
}

/// How AWS answers the guard.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Calls {
    Prompt,
    Slow,
    /// This share of them.
    Throttled(f64),
    Refused(&'static str),
    /// What is read is some seconds old.
    Stale,
}

#[derive(Debug, Clone)]
pub struct Scenario {
    pub seed: u64,
    pub worker: Worker,
    pub visibility: f64,
    /// A hundred stands for a queue with no dead-letter queue.
    pub max_receives: u32,
    pub jobs: Vec<Job>,
    /// Those that are struck.
    pub hosts: usize,
    pub other_consumers: usize,
    pub is_on_ecs: bool,
    pub is_sidecar: bool,
    /// Otherwise the guard hears nothing of the queue, and relies on the worker's graceful stop.
    pub has_queue: bool,
    pub stop_timeout: f64,
    pub is_timeout_given: bool,
    pub calls: Calls,
    pub strike: Strike,
    pub struck_at: f64,
}

pub fn pick<T: Copy>(dice: &mut Rng, choices: &[T]) -> T {
    choices[dice.usize(..choices.len())]
}

impl Worker {
    fn draw(dice: &mut Rng, stop_timeout: f64) -> Self {
        use OnSignal::*;
        let is_celery = dice.f64() < 0.2;
        let (threads, is_pool) = (pick(dice, &[1, 1, 2, 4, 8]), is_celery || dice.f64() < 0.3);
        Self {
            threads,
            prefetch: pick(dice, &[1, 1, 4]),
            is_pool,
            is_celery,
            deletes_early: dice.f64() < 0.15,
            extends_visibility: dice.f64() < 0.2,
            wait: pick(dice, &[1.0, 10.0, 20.0, 20.0]),
            on_signal: if is_celery {
                Finishes
            } else {
                pick(dice, &[Dies, Dies, Exits, Finishes, Drains, Saves, Ignores])
            },
            saving_takes: 0.45 * dice.f64() * stop_timeout.min(120.0),
            restores: dice.bool(),
            retry_delay: pick(dice, &[None, None, Some(0.0), Some(60.0), Some(3600.0)]),
        }
    }
}

impl Scenario {
    pub fn draw(seed: u64) -> Self {
        use Strike::*;
        let dice = &mut Rng::with_seed(seed);
        let strike =
            pick(dice, &[Service, Service, Service, Signal, Signal, Group, Group, Spot, ToWarmPool, Warming, Crash]);
        let is_on_ecs = strike == Service || (matches!(strike, Signal | Crash) && dice.bool());
        let is_timeout_given = dice.bool();
        let usual = if is_on_ecs { 30.0 } else { 90.0 };
        let stop_timeout = if is_timeout_given { pick(dice, &[8.0, 20.0, 30.0, 120.0]) } else { usual };
        let worker = Worker::draw(dice, stop_timeout);

        let typical = pick(dice, &[1.0, 3.0, 8.0, 20.0, 60.0, 200.0]);
        let struck_at = if strike == Warming { 30.0 } else { (dice.f64() * 400.0).round() };
        let (failing, outliers) = (pick(dice, &[0.0, 0.0, 0.1, 0.3]), pick(dice, &[0.0, 0.0, 0.05]));
        let (mut jobs, mut sent) = (Vec::new(), 0.0);
        for _ in 0..dice.usize(1..40) {
            // In bursts, and often just after the strike.
            if dice.bool() {
                sent = if dice.f64() < 0.2 { struck_at + 25.0 * dice.f64() } else { 600.0 * dice.f64() };
            }
            jobs.push(Job {
                sent,
                length: typical * (0.5 + dice.f64()) * if dice.f64() < outliers { 5.0 } else { 1.0 },
                failures: if dice.f64() < failing { pick(dice, &[1, 1, 2, 100]) } else { 0 },
                fails_after: pick(dice, &[0.0, 0.5, 1.0]),
            });
        }
        let ample = 10.0 * typical * worker.prefetch as f64;
        let refusal =
            if is_on_ecs { pick(dice, &["DEPLOYMENT_BLOCKED", "AccessDeniedException"]) } else { "AccessDenied" };
        // One that saves would give up at a Spot notice what it could have finished.
        let is_graceful = matches!(worker.on_signal, OnSignal::Finishes | OnSignal::Drains)
            || (worker.on_signal == OnSignal::Saves && strike != Spot);
        let has_queue = !is_graceful || dice.f64() < 0.6;
        let throttled = Calls::Throttled(pick(dice, &[0.3, 0.9]));
        Self {
            seed,
            worker,
            visibility: pick(dice, &[(0.8 * typical).ceil().max(5.0), ample, ample, ample, 43_200.0, 43_200.0]),
            max_receives: pick(dice, &[1, 2, 3, 5, 100]),
            jobs,
            hosts: pick(dice, &[1, 1, 3, 4]),
            other_consumers: pick(dice, &[0, 0, 1, 2]),
            is_on_ecs,
            is_sidecar: is_on_ecs && has_queue && dice.f64() < 0.2,
            has_queue,
            stop_timeout,
            is_timeout_given,
            calls: pick(
                dice,
                &[Calls::Prompt, Calls::Prompt, Calls::Slow, throttled, Calls::Refused(refusal), Calls::Stale],
            ),
            strike,
            struck_at,
        }
    }
}
