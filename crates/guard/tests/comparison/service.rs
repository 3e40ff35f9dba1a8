//! A whole ECS service of graceful workers, whose guards see no queue and must agree on who leaves.
//!
//! The workers are never idle. ECS stops only unprotected tasks, and protects no more than the desired count.

use backlog_scaler_guard::{Command, Event, Machine, Platform, Service, Settings, Trouble};
use fastrand::Rng;

use crate::draw::{Calls, pick};

/// In seconds, as is the rest.
const BOOT: f64 = 20.0;
const READY_AFTER: f64 = 40.0;
const STOP_TIMEOUT: f64 = 30.0;
const CHANGE_AT: f64 = 400.0;
const MAX_WAIT: f64 = 1000.0;

#[derive(Debug, Clone, Copy)]
struct Scenario {
    seed: u64,
    tasks: u32,
    /// The desired count after the change, which it reaches in two steps.
    desired: u32,
    second_step: f64,
    /// The minimum and the maximum percent, if the change is a deployment too.
    deployment: Option<[u32; 2]>,
    /// The new tasks never become ready.
    is_broken: bool,
    /// Infinite for a worker that never exits.
    job: f64,
    calls: Calls,
}

struct Task {
    is_new: bool,
    runs_from: f64,
    guard: Option<Machine>,
    /// Its clock's fraction of a second.
    phase: f64,
    is_protected: bool,
    /// When the worker exits, once it has been signalled; and when ECS kills it, once it is being stopped.
    exits_at: Option<f64>,
    killed_at: Option<f64>,
}

#[derive(Debug, Default)]
struct Outcome {
    killed: u32,
    stopped: u32,
    /// The most by which the ready tasks that take jobs fell short of what ECS must keep.
    shortfall: u32,
    /// From the change until the service was as it should be.
    took: Option<f64>,
    /// The most calls a second over five minutes: to DescribeServices, to read tasks, and for protection.
    peak_rates: [f64; 3],
}

struct World {
    scenario: Scenario,
    dice: Rng,
    /// ECS's own, so that it picks alike with and without guards that have stepped aside.
    picks: Rng,
    now: f64,
    /// The oldest first.
    tasks: Vec<Task>,
    calls: [f64; 3],
    outcome: Outcome,
}

impl World {
    fn desired_at(&self, time: f64) -> u32 {
        let Scenario { tasks, desired, second_step, .. } = self.scenario;
        match time - CHANGE_AT {
            ..0.0 => tasks,
            since if since < second_step => (tasks + desired) / 2,
            _ => desired,
        }
    }

    fn limits(&self) -> Option<[u32; 2]> {
        self.scenario.deployment.filter(|_| self.now >= CHANGE_AT)
    }

    fn count(&self, is_wanted: impl Fn(&Task) -> bool) -> u32 {
        self.tasks.iter().filter(|task| task.killed_at.is_none() && is_wanted(task)).count() as u32
    }

    fn is_ready(&self, task: &Task, time: f64) -> bool {
        time >= task.runs_from + READY_AFTER && !(task.is_new && self.scenario.is_broken)
    }

    fn launch(&mut self, runs_from: f64, is_guarded: bool) {
        let settings = Settings { platform: Platform::Service, max_wait: MAX_WAIT, ..Settings::default() };
        let (guard, phase) = (is_guarded.then(|| Machine::new(settings)), self.dice.f64());
        let is_new = self.limits().is_some();
        self.tasks.push(Task { is_new, runs_from, guard, phase, is_protected: false, exits_at: None, killed_at: None });
    }

    /// ECS's scheduler.
    fn schedule(&mut self, is_guarded: bool) {
        let (now, desired) = (self.now, self.desired_at(self.now));
        let (is_deploying, [minimum, maximum]) = (self.limits().is_some(), self.limits().unwrap_or([100, 200]));
        let room = (desired * maximum / 100).saturating_sub(self.count(|_| true));
        let missing = desired.saturating_sub(self.count(|task| task.is_new == is_deploying));
        // It starts 500 tasks a minute at most.
        (0..missing.min(room).min(40)).for_each(|_| self.launch(now + BOOT, is_guarded));

        let ready = self.count(|task| task.is_new && self.is_ready(task, now));
        let old_places = if is_deploying { (desired * minimum).div_ceil(100).saturating_sub(ready) } else { desired };
        for (is_new, places) in [(false, old_places), (true, desired)] {
            let surplus = self.count(|task| task.is_new == is_new).saturating_sub(places);
            let may_stop = |task: &Task| task.is_new == is_new && !task.is_protected && task.killed_at.is_none();
            let mut picked: Vec<_> = (0..self.tasks.len()).filter(|&index| may_stop(&self.tasks[index])).collect();
            self.picks.shuffle(&mut picked);
            for index in picked.into_iter().take(surplus as usize) {
                self.tasks[index].killed_at = Some(now + STOP_TIMEOUT);
                match self.tasks[index].guard {
                    Some(_) => self.tell(index, Event::StopSignal),
                    None => self.signal(index),
                }
            }
        }
    }

    fn signal(&mut self, index: usize) {
        let left = (0.01 + self.dice.f64()) * self.scenario.job;
        assert!(self.tasks[index].exits_at.replace(self.now + left).is_none(), "a worker was signalled twice");
    }

    fn answer(&mut self, call: &str) -> Result<(), Trouble> {
        match self.scenario.calls {
            Calls::Throttled(share) if self.dice.f64() < share => Err(Trouble::Failed("ThrottlingException".into())),
            Calls::Refused(refused) if refused == call => Err(Trouble::Refused("AccessDeniedException".into())),
            _ => Ok(()),
        }
    }

    /// As the adapter reads it, and at that cost.
    fn describe(&mut self, index: usize, ranks: bool) -> Result<Service, Trouble> {
        let then = self.now - if self.scenario.calls == Calls::Stale { 8.0 * self.dice.f64() } else { 0.0 };
        let is_new = self.tasks[index].is_new;
        let is_peer = |task: &Task| task.is_new == is_new && task.runs_from <= then && task.killed_at.is_none();
        let ready = || self.count(|task| task.is_new && self.is_ready(task, then));
        let mut service = Service {
            desired: self.desired_at(then),
            minimum_percent: self.limits().map_or(100, |[minimum, _]| minimum),
            running: self.count(is_peer),
            replacements: self.limits().filter(|_| !is_new).map(|_| ready()),
            younger: None,
        };
        self.calls[0] += 1.0;
        self.calls[1] += service.replacements.map_or(0.0, |_| 2.0);
        if ranks && service.needs_ranking() {
            self.calls[1] += f64::from(2 * service.running.div_ceil(100));
            service.younger = Some(self.tasks[index + 1..].iter().filter(|task| is_peer(task)).count() as u32);
        }
        self.answer("reads").map(|()| service)
    }

    fn protect(&mut self, index: usize, protects: bool) -> Result<(), Trouble> {
        self.calls[2] += 1.0;
        // Even a renewal is refused while there are too many.
        let others = self.count(|task| task.is_protected) - u32::from(self.tasks[index].is_protected);
        let is_blocked = others >= self.desired_at(self.now) || self.tasks[index].killed_at.is_some();
        if protects && is_blocked {
            return Err(Trouble::Refused("DEPLOYMENT_BLOCKED".into()));
        }
        self.answer("protection").map(|()| self.tasks[index].is_protected = protects)
    }

    fn tell(&mut self, index: usize, event: Event) {
        let task = &mut self.tasks[index];
        for command in task.guard.as_mut().map_or(Vec::new(), |guard| guard.handle(event, self.now + task.phase)) {
            let answer = match command {
                Command::Protect(protects) => Event::Protected(self.protect(index, protects)),
                Command::DescribeService { ranks } => Event::Service(self.describe(index, ranks)),
                Command::Signal => return self.signal(index),
                Command::Kill => return self.tasks[index].killed_at = Some(self.now),
                _ => continue,
            };
            self.tell(index, answer);
        }
    }

    fn step(&mut self, is_guarded: bool) {
        let now = self.now;
        if now >= CHANGE_AT && now % 5.0 == 0.0 {
            self.schedule(is_guarded);
        }
        for index in 0..self.tasks.len() {
            if now >= self.tasks[index].runs_from {
                self.tell(index, Event::Tick);
            }
        }
        let has_exited = |task: &Task| task.exits_at.is_some_and(|at| at <= now);
        for task in self.tasks.extract_if(.., |task| has_exited(task) || task.killed_at.is_some_and(|at| at <= now)) {
            self.outcome.stopped += 1;
            self.outcome.killed += u32::from(!has_exited(&task) && task.runs_from <= now);
        }
        if now % 300.0 == 0.0 {
            let calls = std::mem::take(&mut self.calls);
            self.outcome.peak_rates = std::array::from_fn(|it| self.outcome.peak_rates[it].max(calls[it] / 300.0));
        }
        if now >= CHANGE_AT {
            let least = (self.desired_at(now) * self.limits().map_or(100, |[minimum, _]| minimum)).div_ceil(100);
            let working = self.count(|task| task.exits_at.is_none() && self.is_ready(task, now));
            self.outcome.shortfall = self.outcome.shortfall.max(least.saturating_sub(working));
        }
    }
}

fn play(scenario: Scenario, is_guarded: bool) -> Outcome {
    let (dice, outcome) = (Rng::with_seed(scenario.seed), Outcome::default());
    let mut world =
        World { scenario, picks: dice.clone(), dice, now: 0.0, tasks: Vec::new(), calls: [0.0; 3], outcome };
    (0..scenario.tasks).for_each(|number| world.launch(f64::from(300 * number / scenario.tasks), is_guarded));
    let mut end = CHANGE_AT + if scenario.is_broken { 2.0 * MAX_WAIT } else { 40.0 * MAX_WAIT };
    while world.now < end {
        world.now += 1.0;
        world.step(is_guarded);
        let is_right = |task: &Task| task.is_new == scenario.deployment.is_some() && task.exits_at.is_none();
        let is_settled = world.tasks.len() == scenario.desired as usize && world.tasks.iter().all(is_right);
        if is_settled && world.now > CHANGE_AT + scenario.second_step && world.outcome.took.is_none() {
            // It must also stay so.
            (world.outcome.took, end) = (Some(world.now - CHANGE_AT), world.now + 300.0);
        }
    }
    world.outcome
}

fn draw(seed: u64) -> Scenario {
    let dice = &mut Rng::with_seed(seed);
    let tasks = pick(dice, &[1, 2, 3, 5, 10, 20]);
    let limits = pick(dice, &[[100, 200], [100, 200], [100, 150], [50, 200], [50, 100], [0, 100]]);
    // With one task, two of these leave ECS itself no room.
    let desired = if dice.bool() { tasks } else { dice.u32(0..tasks) };
    let deployment = (desired == tasks || dice.bool()).then_some(if desired < 2 { [100, 200] } else { limits });
    let faults = [Calls::Stale, Calls::Throttled(0.3), Calls::Refused("reads"), Calls::Refused("protection")];
    Scenario {
        seed,
        tasks,
        desired,
        second_step: pick(dice, &[0.0, 15.0, 100.0]),
        deployment,
        is_broken: deployment.is_some() && dice.f64() < 0.15,
        job: pick(dice, &[10.0, 150.0, 150.0, 900.0, f64::INFINITY]),
        calls: if dice.bool() { Calls::Prompt } else { pick(dice, &faults) },
    }
}

#[test]
fn every_deployment_ends_and_just_the_surplus_leaves() {
    let (mut killed, mut faults) = ([0; 2], Vec::new());
    // These take longer than a single host's, so there are a tenth as many.
    let seeds = crate::seeds(10);
    for scenario in seeds.clone().map(draw) {
        let [bare, guarded] = [false, true].map(|is_guarded| play(scenario, is_guarded));
        killed = [killed[0] + bare.killed, killed[1] + guarded.killed];
        // Otherwise some tasks are not protected, and ECS stops them as it would bare ones.
        let is_sound = matches!(scenario.calls, Calls::Prompt | Calls::Stale);
        let is_mixed = scenario.deployment.is_some() && scenario.desired < scenario.tasks;
        let checks = [
            ("it never ended", guarded.took.is_some() || scenario.is_broken),
            ("too many stopped", guarded.stopped <= bare.stopped),
            ("too few worked", guarded.shortfall <= bare.shortfall),
            ("a job was killed", guarded.killed == 0 || !is_sound || is_mixed || scenario.job > MAX_WAIT),
        ];
        let failed = checks.into_iter().filter(|(_, holds)| !holds);
        faults.extend(failed.map(|(what, _)| format!("{what}: {scenario:?}\n  bare {bare:?}\n  guarded {guarded:?}")));
    }
    println!("In {} services, {} jobs were killed bare and {} guarded.", seeds.count(), killed[0], killed[1]);
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}

#[test]
fn a_thousand_tasks_stay_within_the_accounts_quotas() {
    for (desired, deployment) in [(900, None), (100, None), (1000, Some([100, 200]))] {
        let (calls, is_broken) = (Calls::Prompt, false);
        let scenario =
            Scenario { seed: 0, tasks: 1000, desired, second_step: 0.0, deployment, is_broken, job: 150.0, calls };
        let outcome = play(scenario, true);
        println!("From 1000 tasks to {desired}, deployment {deployment:?}: {outcome:?}");
        let surplus = if deployment.is_some() { 1000 } else { 1000 - desired };
        assert_eq!((outcome.stopped, outcome.killed, outcome.shortfall), (surplus, 0, 0));
        assert!(outcome.peak_rates.into_iter().zip([20.0, 20.0, 80.0]).all(|(rate, quota)| rate < quota));
    }
}
