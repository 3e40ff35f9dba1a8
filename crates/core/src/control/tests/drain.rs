//! `scale_in: drain` against a fleet whose calls may fail, and whose processes hear late.

use proptest::prelude::*;

use super::properties::seeded;
use super::*;

const FLEETS: [&str; 3] =
    ["{asg: {name: g}}", "{ecs_service: {cluster: c, name: s}}", "{ecs_tasks: {cluster: c, task_definition: t}}"];

fn member(id: &str, zone: &str) -> Member {
    Member { id: id.into(), zone: zone.into(), weight: 1, serving: true, ..Member::default() }
}

fn worker(host: &str, holds: u32) -> Worker {
    Worker { id: format!("{host}:{holds}"), host: host.into(), holds, state: WorkerState::Taking }
}

/// The plan at the second reading of a queue with nothing waiting.
fn parting(layout: &str, members: Vec<Member>, workers: Vec<Worker>, running: u64) -> Plan {
    let mut story = Story::on_redis(layout, FLEETS[0], "duration: 25; scale_in: drain", members.len() as u32);
    (story.members, story.reading.workers) = (members, workers);
    story.tick(0, running);
    story.tick(0, running)
}

#[test]
fn hosts_are_matched_in_each_of_their_spellings() {
    let task = "arn:aws:ecs:us-east-1:1:task/shop/0123456789abcdef0123456789abcdef";
    let names = vec!["ip-10-0-4-168.ec2.internal".to_owned(), "fedcba9876543210fedcba98".to_owned()];
    let matches = |id: &str, host: &str| {
        !processes_on(&Member { names: names.clone(), ..member(id, "") }, [&worker(host, 0)].into_iter()).is_empty()
    };
    for host in
        ["i-0abc", "i-0abc.eu-west-1.compute.internal", "IP-10-0-4-168", "10.0.4.168", "ip-10-0-4-168.corp.example"]
    {
        assert!(matches("i-0abc", host), "{host}");
    }
    assert!(matches(task, "0123456789abcdef0123456789abcdef-2470140894") && matches(task, "fedcba987654"));
    assert!(["ip-10-0-4-16", "i-0abcd", "laptop", ""].iter().all(|host| !matches("i-0abc", host)));
}

#[test]
fn only_a_host_whose_every_process_is_known_and_idle_is_removed() {
    let members = ["silent", "mixed", "idle", "kept"].map(|id| Member { protected: id == "kept", ..member(id, "") });
    let workers =
        vec![worker("mixed", 0), worker("mixed", 1), worker("idle", 0), worker("kept", 0), worker("laptop", 0)];
    let plan = parting("resque", members.into(), workers, 0);
    assert_eq!((&plan.departures.remove[..], plan.wanted), (&["idle".to_owned()][..], Some(3)));
    assert!(says(&plan, Code::Unmatched));
}

#[test]
fn the_least_busy_of_the_fullest_zone_is_quietened() {
    let members = vec![member("a", "east"), member("b", "west"), member("c", "west")];
    let plan = parting("sidekiq", members, vec![worker("a", 0), worker("b", 2), worker("c", 1)], 2);
    assert_eq!((&plan.departures.quieten[..], plan.action), (&["c:1".to_owned()][..], None));
}

#[test]
fn a_worker_that_someone_else_quietened_is_no_capacity() {
    let quiet = Worker { state: WorkerState::Quiet, ..worker("a", 1) };
    let mut story = Story::on_redis("sidekiq", FLEETS[0], "duration: 25; scale_in: drain", 1);
    (story.members, story.reading.workers) = (vec![member("a", "")], vec![quiet]);
    assert_eq!(story.tick(1, 1).action, Some(Action::Resize(2)));
}

/// The plan at the second reading of Sidekiq hosts of one weight, with nothing waiting.
fn among(fleet: &str, state: FleetState, weight: u32, holds: &[u32]) -> Plan {
    let mut story = Story::on_redis("sidekiq", fleet, "duration: 25; scale_in: drain", state.desired);
    let hosts = || holds.iter().enumerate().map(|(place, &holds)| (format!("host{place}"), holds));
    story.members = hosts().map(|(id, _)| Member { weight, ..member(&id, "") }).collect();
    story.reading.workers = hosts().map(|(id, holds)| worker(&id, holds)).collect();
    let (all, running) = (weight * holds.len() as u32, holds.iter().sum::<u32>().into());
    let mut tick = || {
        *story.fleet() = FleetState { serving: all, all, ..state };
        story.tick(0, running)
    };
    tick();
    tick()
}

#[test]
fn a_deployment_is_not_held_up_by_protection() {
    let plan =
        among(FLEETS[1], FleetState { desired: 3, deploying: true, ..FleetState::default() }, 1, &[1, 1, 1, 0, 0, 0]);
    assert_eq!((plan.action, plan.departures), (None, Departures::default()));
}

#[test]
fn a_replacement_that_aws_launched_is_left_alone() {
    let plan = among(FLEETS[0], FleetState { desired: 4, max: Some(4), ..FleetState::default() }, 1, &[1, 1, 1, 1, 0]);
    assert_eq!((plan.action, plan.departures), (None, Departures::default()));
}

#[test]
fn a_group_whose_weights_pass_its_maximum_still_shrinks() {
    let plan = among(FLEETS[0], FleetState { desired: 10, max: Some(10), ..FleetState::default() }, 4, &[0, 0, 0]);
    assert_eq!((plan.action, plan.departures.quieten.len()), (None, 3));
}

struct Site {
    story: Story,
    dice: fastrand::Rng,
    waiting: u64,
    launched: u32,
    /// The share of calls that fail, and of ticks that are repeated or start cold.
    faults: f64,
    /// A service's tasks that may not be stopped.
    protected: Vec<String>,
}

impl Site {
    fn happens(&mut self, share: f64) -> bool {
        self.dice.f64() < share
    }

    /// A minute's work. A process that has been told may still take a job before it hears.
    fn work(&mut self, arrivals: u64) {
        self.waiting += arrivals;
        let exits = self.story.scaler.exit() == Some(Exit::Shutdown);
        for place in 0..self.story.reading.workers.len() {
            let [finishes, hears] = [0.4, 0.7].map(|share| self.happens(share));
            let worker = &mut self.story.reading.workers[place];
            worker.holds -= u32::from(finishes).min(worker.holds);
            if matches!(worker.state, WorkerState::Taking | WorkerState::Told) && worker.holds == 0 && self.waiting > 0
            {
                (worker.holds, self.waiting) = (1, self.waiting - 1);
            }
            worker.state = match worker.state {
                WorkerState::Told if hears => WorkerState::Quiet,
                WorkerState::Quiet if exits && worker.holds == 0 => WorkerState::Ended,
                state => state,
            };
        }
        for member in self.story.members.iter_mut().filter(|member| !member.serving) {
            member.serving = true;
            let processes =
                (0..self.dice.u32(1..3)).map(|n| Worker { id: format!("{}/{n}", member.id), ..worker(&member.id, 0) });
            self.story.reading.workers.extend(processes);
        }
    }

    fn end(&mut self, id: &str) -> Result<(), TestCaseError> {
        let workers = &mut self.story.reading.workers;
        prop_assert!(workers.iter().all(|worker| worker.host != id || worker.holds == 0), "{id} held a job");
        workers.retain(|worker| worker.host != id || worker.state == WorkerState::Ended);
        self.story.members.retain(|member| member.id != id);
        Ok(())
    }

    fn tick(&mut self) -> Result<(), TestCaseError> {
        if self.happens(self.faults) {
            self.story.memory = Memory::default();
        }
        let (members, workers) = (&self.story.members, &self.story.reading.workers);
        let (all, serving) = (members.len() as u32, members.iter().filter(|member| member.serving).count() as u32);
        let counts = Counts::exactly([self.waiting, workers.iter().map(|worker| u64::from(worker.holds)).sum(), 0]);
        let desired = if self.story.scaler.runs_tasks() { all } else { self.story.fleet().desired };
        *self.story.fleet() = FleetState { desired, serving, all, ..FleetState::default() };
        let counts = if self.happens(self.faults) { Counts::FAILED } else { counts };
        let plan = self.story.see(counts);
        self.story.fleet().desired = desired;
        if !self.happens(self.faults) {
            self.carry_out(&plan)?;
        }
        self.reconcile()
    }

    fn carry_out(&mut self, plan: &Plan) -> Result<(), TestCaseError> {
        let (departures, mut size) = (&plan.departures, plan.wanted.unwrap());
        match &departures.protect {
            Some((staying, _)) => self.protected.clone_from(staying),
            None => {
                for id in &departures.remove {
                    if self.happens(self.faults) { size += 1 } else { self.end(id)? }
                }
            }
        }
        self.story.fleet().desired = size;
        for id in &departures.quieten {
            let is_heard = !self.happens(self.faults);
            self.story
                .reading
                .workers
                .iter_mut()
                .filter(|w| w.id == *id && is_heard)
                .for_each(|w| w.state = WorkerState::Told);
        }
        self.story.reading.workers.retain(|worker| !departures.forget.contains(&worker.id));
        Ok(())
    }

    /// AWS brings the fleet to its desired size, by the members of its own choice.
    fn reconcile(&mut self) -> Result<(), TestCaseError> {
        let desired = self.story.fleet().desired as usize;
        let unprotected =
            self.story.members.iter().map(|member| member.id.clone()).filter(|id| !self.protected.contains(id));
        for id in unprotected.take(self.story.members.len().saturating_sub(desired)).collect::<Vec<_>>() {
            self.end(&id)?;
        }
        while self.story.members.len() < desired {
            self.launched += 1;
            let zone = (self.launched % 2).to_string();
            self.story.members.push(Member { serving: false, ..member(&format!("host{}", self.launched), &zone) });
        }
        Ok(())
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_worker_is_removed_with_a_job_and_none_is_left_quiet(
        layout in prop::sample::select(vec!["sidekiq", "rq", "resque"]), fleet in prop::sample::select(FLEETS.to_vec()),
        min in 0..3u32, seed: u64, arrivals in prop::collection::vec(prop_oneof![3 => Just(0u64), 2 => 0..4u64, 1 => 0..40u64], 1..60),
    ) {
        let story = Story::on_redis(layout, fleet, &format!("duration: 120; scale_in: drain; min: {min}"), 0);
        let mut site = Site { story, dice: fastrand::Rng::with_seed(seed), waiting: 0, launched: 0, faults: 0.15, protected: Vec::new() };
        for arrived in arrivals {
            site.work(arrived);
            site.tick()?;
            if site.happens(site.faults) {
                site.story.seen.now -= 59.0;
                site.tick()?;
            }
        }
        site.faults = 0.0;
        for _ in 0..80 {
            site.work(0);
            site.tick()?;
        }
        prop_assert!(site.story.reading.workers.iter().all(|worker| worker.state == WorkerState::Taking));
        prop_assert_eq!((site.waiting, site.story.members.len() as u32), (0, min));
    }
}
