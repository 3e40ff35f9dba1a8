use super::*;
use crate::config::Config;

const NOW: Time = 60_000.0;

fn cluster() -> Cluster {
    Config::parse("test", "clusters: {name: web, cluster: web, asg: hosts}").unwrap().clusters.remove(0)
}

fn load(cpu: f64, memory: f64) -> Vec<Utilization> {
    (1..=15).rev().map(|age| Utilization { start: NOW - f64::from(age) * 60.0, cpu, memory }).collect()
}

fn task(owner: Owner, memory: u32) -> Task {
    Task { arn: "task".to_owned(), owner, needs: Resources { cpu: 100, memory }, stopping: false }
}

/// Four idle hosts, h0 the oldest: h0 alone in its zone, the others together.
fn idle() -> ClusterState {
    let host = |n: u32| Host {
        instance: format!("h{n}"),
        arn: format!("h{n}"),
        zone: n.min(1).to_string(),
        weight: 1,
        registered: n.into(),
        in_service: true,
        protected: false,
        connected: true,
        draining: false,
        mark: None,
        free: Resources { cpu: 1000, memory: 1000 },
        tasks: Some(Vec::new()),
    };
    ClusterState { load: load(10.0, 10.0), hosts: (0..4).map(host).collect(), desired: 4, min: 1, settled: true }
}

type Change = fn(&mut ClusterState);

fn step_after(start: fn() -> ClusterState, change: Change) -> Option<Step> {
    let mut state = start();
    change(&mut state);
    decide(&cluster(), &state, NOW).0
}

#[test]
fn zones_of_the_normalized_metric() {
    for (cpu, memory, value) in [(20.0, 25.0, 45.0), (45.0, 10.0, 60.0), (50.0, 50.0, 100.0), (51.0, 0.0, 101.0)] {
        assert_eq!(normalized(&cluster(), Utilization { start: 0.0, cpu, memory }), value);
        assert_eq!(normalized(&cluster(), Utilization { start: 0.0, cpu: memory, memory: cpu }), value);
    }
}

#[test]
fn which_host_is_drained() {
    let cases: [(&str, Change, Option<&str>); 13] = [
        ("the oldest of the fullest zone", |_| {}, Some("h1")),
        (
            "not one with a task that nothing moves",
            |s| s.hosts[1].tasks = Some(vec![task(Owner::Nobody, 1)]),
            Some("h2"),
        ),
        ("our own tasks move", |s| s.hosts[1].tasks = Some(vec![task(Owner::Scaler, 1)]), Some("h1")),
        ("room must be on one host", |s| s.hosts[1].tasks = Some(vec![task(Owner::Service, 1500)]), Some("h2")),
        ("room is used up", |s| s.hosts[1].tasks = Some(vec![task(Owner::Service, 600); 4]), Some("h2")),
        ("not a protected one", |s| s.hosts[1].protected = true, Some("h2")),
        ("not one that just stalled", |s| s.hosts[1].mark = Some(Mark::Undone(NOW - 900.0)), Some("h2")),
        ("at the minimum", |s| s.min = 4, None),
        ("one at a time", |s| s.hosts[3].draining = true, None),
        ("a busy minute", |s| s.load[9].cpu = 35.0, None),
        ("a missing minute", |s| _ = s.load.remove(9), None),
        ("stale load", |s| s.load.truncate(8), None),
        ("an unsettled group", |s| s.settled = false, None),
    ];
    for (case, change, host) in cases {
        assert_eq!(step_after(idle, change), host.map(|host| Step::Drain(host.to_owned())), "{case}");
    }
}

#[test]
fn how_a_drain_ends() {
    fn draining() -> ClusterState {
        let mut state = idle();
        (state.hosts[1].draining, state.hosts[1].mark) = (true, Some(Mark::Draining(NOW - 60.0)));
        state
    }
    let (terminate, undo) = (Some(Step::Terminate("h1".to_owned())), Some(Step::Undo("h1".to_owned())));
    let cases: [(&str, Change, Option<Step>); 10] = [
        ("empty", |_| {}, terminate),
        ("an operator's drain", |s| s.hosts[1].mark = None, None),
        ("already terminating", |s| s.hosts[1].in_service = false, None),
        (
            "a task is still stopping",
            |s| s.hosts[1].tasks = Some(vec![Task { stopping: true, ..task(Owner::Scaler, 1) }]),
            None,
        ),
        ("unknown tasks", |s| s.hosts[1].tasks = None, None),
        ("unknown load", |s| s.load.clear(), None),
        (
            "our worker",
            |s| s.hosts[1].tasks = Some(vec![task(Owner::Scaler, 1)]),
            Some(Step::StopTasks(vec!["task".to_owned()])),
        ),
        ("load returns", |s| s.load = load(70.0, 10.0), undo.clone()),
        ("the minimum was raised", |s| s.min = 4, undo.clone()),
        (
            "stalled",
            |s| (s.hosts[1].tasks, s.hosts[1].mark) = (Some(vec![task(Owner::Service, 1)]), Some(Mark::Draining(0.0))),
            undo,
        ),
    ];
    for (case, change, step) in cases {
        assert_eq!(step_after(draining, change), step, "{case}");
    }
}

/// A cluster that ECS, an operator and chance act on between ticks.
struct History {
    state: ClusterState,
    random: fastrand::Rng,
    now: Time,
    /// Hosts that an operator is draining.
    operators: Vec<String>,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut state = idle();
        let host = state.hosts[0].clone();
        let another = |n| Host {
            instance: format!("h{n}"),
            arn: format!("h{n}"),
            zone: random.u8(0..3).to_string(),
            ..host.clone()
        };
        state.hosts = (0..8).map(another).collect();
        (state.desired, state.min) = (8, random.u32(0..5));
        Self { state, random, now: NOW, operators: Vec::new() }
    }

    fn minute_passes(&mut self, calm: bool) {
        let cpu = if calm || self.random.f64() < 0.97 { 5.0 } else { 80.0 };
        self.state.load.push(Utilization { start: self.now, cpu, memory: 5.0 });
        self.now += 60.0;
        for host in &mut self.state.hosts {
            let tasks = host.tasks.get_or_insert_default();
            tasks.retain(|task| self.random.f64() > if task.stopping || calm { 0.3 } else { 0.02 });
            tasks
                .iter_mut()
                .filter(|task| host.draining && task.owner == Owner::Service)
                .for_each(|task| task.stopping = true);
            if !calm && !host.draining && self.random.f64() < 0.05 {
                tasks.push(task([Owner::Service, Owner::Scaler, Owner::Nobody][self.random.usize(0..3)], 100));
            }
            if self.operators.contains(&host.arn) && (calm || self.random.f64() < 0.05) {
                self.operators.retain(|arn| *arn != host.arn);
                host.draining = false;
            } else if !calm && !host.draining && host.drained_since().is_none() && self.random.f64() < 0.002 {
                self.operators.push(host.arn.clone());
                host.draining = true;
            }
        }
    }

    /// Decisions carry no memory, so every tick is a cold start. Any read may fail, and a write may stop half way.
    fn tick(&mut self, failure_rate: f64) {
        let mut fails = || self.random.f64() < failure_rate;
        let mut seen = self.state.clone();
        if fails() {
            seen.load.clear();
        }
        seen.hosts.iter_mut().filter(|_| fails()).for_each(|host| host.tasks = None);
        let Some(step) = decide(&cluster(), &seen, self.now).0.filter(|_| !fails()) else { return };
        let hosts = &mut self.state.hosts;
        let place = |hosts: &[Host], id: &str| hosts.iter().position(|host| host.arn == id).unwrap();
        match step {
            Step::Drain(id) => {
                assert!(hosts.iter().all(|host| !host.draining), "two drains at once");
                let place = place(hosts, &id);
                (hosts[place].mark, hosts[place].draining) = (Some(Mark::Draining(self.now)), !fails());
            }
            Step::Undo(id) => {
                assert!(!self.operators.contains(&id), "an operator's drain was undone");
                let place = place(hosts, &id);
                hosts[place].draining = false;
                hosts[place].mark = if fails() { hosts[place].mark } else { Some(Mark::Undone(self.now)) };
            }
            Step::StopTasks(_) => {
                let tasks = hosts
                    .iter_mut()
                    .filter(|host| host.drained_since().is_some())
                    .flat_map(|h| h.tasks.iter_mut().flatten());
                tasks.filter(|task| task.owner == Owner::Scaler).for_each(|task| task.stopping = true);
            }
            Step::Terminate(id) => {
                let host = hosts.remove(place(hosts, &id));
                assert!(host.draining && host.tasks.unwrap().is_empty(), "a live task was killed");
                assert!(!self.operators.contains(&id), "an operator's host was terminated");
                self.state.desired -= 1;
                assert!(self.state.desired >= self.state.min, "the group fell below its minimum");
            }
        }
    }
}

#[test]
fn random_histories_kill_nothing_and_an_idle_cluster_shrinks() {
    for seed in 0..60 {
        let mut history = History::new(seed);
        for minute in 0..400 {
            let calm = minute >= 150;
            history.minute_passes(calm);
            for _duplicate in 0..history.random.u8(0..3) {
                history.tick(if calm { 0.0 } else { 0.15 });
            }
        }
        assert_eq!(history.state.desired, history.state.min, "seed {seed}");
    }
}
