//! `scale_in: drain`, case by case. `simulate/tests/drill.rs` plays them all together.

use super::*;

const GROUP: &str = "{asg: {name: g}}";
const SERVICE: &str = "{ecs_service: {cluster: c, name: s}}";
const TASKS: &str = "{ecs_tasks: {cluster: c, task_definition: t}}";

fn member(id: &str) -> Member {
    Member { id: id.into(), weight: 1, lifecycle: Lifecycle::Serving, ..Member::default() }
}

fn worker(host: &str, holds: u32) -> Worker {
    Worker { id: format!("{host}:1"), host: host.into(), holds, ..Worker::default() }
}

/// Hosts named a, b, c and so on, with one process each that holds so many jobs.
fn shop(layout: &str, fleet: &str, settings: &str, holds: &[u32]) -> Story {
    let mut story =
        Story::on_redis(layout, fleet, &format!("duration: 25; scale_in: drain; {settings}"), holds.len() as u32);
    let hosts = || ('a'..).map(String::from).zip(holds);
    story.members = hosts().map(|(id, _)| member(&id)).collect();
    story.reading.workers = hosts().map(|(id, &holds)| worker(&id, holds)).collect();
    story
}

impl Story {
    /// A tick with nothing waiting. Its notes and protections are made; nobody hears, and nobody goes.
    fn idle(&mut self) -> Plan {
        let all = self.members.iter().map(|member| member.weight).sum();
        (self.fleet().serving, self.fleet().all) = (all, all);
        let plan = self.tick(0, self.reading.workers.iter().map(|worker| u64::from(worker.holds)).sum());
        let (departures, now) = (&plan.departures, self.seen.now);
        for worker in &mut self.reading.workers {
            for (ids, kind) in [(&departures.quieten, NoteKind::Told), (&departures.found, NoteKind::Found)] {
                if ids.contains(&worker.id) {
                    worker.note = Some(Note { kind, at: now, fleet: self.scaler.fleet().map(Fleet::to_string) });
                }
            }
        }
        for member in &mut self.members {
            if departures.protect.contains(&member.id) || departures.release.contains(&member.id) {
                member.protected_until = departures.protect.contains(&member.id).then_some(now + Departures::LEASE);
            }
        }
        plan
    }

    /// The second such tick, which is the first that may shrink.
    fn settled(&mut self) -> Plan {
        self.idle();
        self.idle()
    }

    fn hear(&mut self) {
        let told = self.reading.workers.iter_mut().filter(|worker| worker.note.is_some());
        told.for_each(|worker| worker.state = WorkerState::Quiet);
    }

    fn end(&mut self, plan: &Plan) {
        self.members.retain(|member| !plan.departures.remove.contains(&member.id));
        self.reading.workers.retain(|worker| !plan.departures.remove.contains(&worker.host));
    }

    fn protected(&self) -> Vec<&str> {
        self.members.iter().filter(|member| member.protected_until.is_some()).map(|member| &member.id[..]).collect()
    }

    fn hold(&mut self, kind: HoldKind) {
        self.hold = Some(Hold { kind, until: f64::MAX, note: None });
    }

    /// A service of `old` outdated tasks, and then new ones.
    fn deploying(mut self, old: usize) -> Self {
        self.members[..old].iter_mut().for_each(|member| member.is_outdated = true);
        let since = Some(self.seen.now);
        *self.fleet() = FleetState { desired: old as u32, deploying: true, deploying_since: since, ..*self.fleet() };
        self
    }
}

#[test]
fn hosts_are_matched_in_each_of_their_spellings() {
    let task = "arn:aws:ecs:us-east-1:1:task/shop/0123456789abcdef0123456789abcdef";
    let names = vec!["ip-10-0-4-168.ec2.internal".to_owned(), "fedcba9876543210fedcba98".to_owned()];
    let matches =
        |id, host| !Directory::of([&worker(host, 0)]).on(&Member { names: names.clone(), ..member(id) }).is_empty();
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
    for fleet in [GROUP, TASKS] {
        let mut story = shop("resque", fleet, "", &[0, 0, 0, 0]);
        story.reading.workers[0].host = "laptop".into();
        story.reading.workers.push(Worker { id: "b:2".into(), ..worker("b", 1) });
        story.members[3].protected_until = Some(f64::MAX);
        let plan = story.settled();
        assert_eq!((&plan.departures.remove[..], plan.wanted), (&["c".to_owned()][..], Some(3)));
        assert!(says(&plan, Code::Unmatched));
    }
}

#[test]
fn an_idle_worker_goes_only_after_a_last_look() {
    let mut story = shop("resque", GROUP, "", &[1, 0]);
    let plan = story.settled();
    let after = |reading: Option<&Reading>| {
        let plan = confirmed(plan.clone(), &story.members, reading.as_ref().map(std::slice::from_ref), 2);
        (plan.action, plan.departures.remove.len())
    };
    let busy = Reading { workers: vec![worker("b", 1)], ..Reading::default() };
    assert_eq!(
        [Some(&story.reading), Some(&busy), None].map(after),
        [(Some(Action::Resize(1)), 1), (None, 0), (None, 0)]
    );
}

#[test]
fn a_host_is_told_in_full_though_a_call_failed_halfway() {
    let mut story = shop("sidekiq", GROUP, "", &[1, 0]);
    story.settled();
    story.reading.workers.push(Worker { id: "b:2".into(), ..worker("b", 0) });
    assert_eq!(story.idle().departures.quieten, ["b:2"]);
}

#[test]
fn zones_stay_even_when_the_idle_tasks_are_all_in_one() {
    let mut story = shop("sidekiq", SERVICE, "", &[0, 0, 0, 1, 1, 1]);
    story.members.iter_mut().zip("111222".chars()).for_each(|(member, zone)| member.zone = zone.into());
    assert_eq!(story.settled().departures.quieten, ["a:1", "d:1", "b:1"]);
    story.hear();
    assert_eq!(story.idle().departures.remove, ["a"], "b waits for d");
}

#[test]
fn a_tick_between_hearing_and_the_next_beat_tells_nobody_else() {
    let mut story = shop("sidekiq", GROUP, "min: 3", &[0, 0, 0, 0]);
    story.reading.workers.reverse();
    assert_eq!(story.settled().departures.quieten.len(), 1);
    story.members.reverse();
    assert_eq!(story.idle().departures, Departures::default());
}

#[test]
fn a_worker_that_ignores_the_order_is_capacity_again_and_goes_while_idle() {
    let mut story = shop("sidekiq", GROUP, "", &[1, 0]);
    story.settled();
    let plans = [(); 3].map(|()| story.idle().departures.idle);
    assert_eq!(plans, [vec![], vec![], vec!["b".to_owned()]]);
}

#[test]
fn workers_that_someone_else_quietened_get_time_to_restart() {
    let mut story = shop("sidekiq", GROUP, "min: 4", &[0, 0, 0, 0]);
    story.reading.workers.iter_mut().for_each(|worker| worker.state = WorkerState::Quiet);
    for _ in 0..16 {
        story.memory = Memory::default();
        let plan = story.idle();
        assert_eq!((plan.action, plan.departures.remove.len()), (None, 0));
    }
    let plan = story.idle();
    assert_eq!((plan.action, plan.departures.remove.len()), (None, 4), "then they are replaced");
}

#[test]
fn a_worker_that_someone_else_quietened_is_no_capacity() {
    let mut story = shop("sidekiq", GROUP, "", &[1]);
    story.reading.workers[0].state = WorkerState::Quiet;
    assert_eq!(story.tick(1, 1).action, Some(Action::Resize(2)));
}

#[test]
fn jobs_of_other_queues_on_a_leaving_host_do_not_pass_for_ours() {
    let mut story = shop("sidekiq", GROUP, "", &[1, 1, 2]);
    story.reading.workers[2].state = WorkerState::Quiet;
    story.tick(0, 2);
    assert_eq!(story.tick(0, 2).departures.quieten, [""; 0]);
}

#[test]
fn in_a_deployment_old_tasks_finish_their_jobs_and_go() {
    let mut story = shop("sidekiq", SERVICE, "", &[1, 1, 0, 0, 0, 0]).deploying(3);
    let new = story.reading.workers.split_off(3);
    story.members[3..].iter_mut().for_each(|member| member.started = Some(START));
    assert_eq!((story.idle().departures.quieten.len(), story.protected()), (0, vec!["a", "b", "c"]), "none is up");
    story.reading.workers.extend(new);
    assert_eq!(story.idle().departures.quieten, ["c:1", "a:1", "b:1"]);
    story.hear();
    story.hold(HoldKind::Freeze);
    let plan = story.idle();
    assert_eq!(
        (plan.action, &plan.departures.remove[..], story.protected()),
        (None, &["c".to_owned()][..], vec!["a", "b"])
    );
    story.end(&plan);
    for _ in 0..30 {
        story.idle();
        assert!(story.members[0].protected_until > Some(story.seen.now + 600.0));
    }
}

#[test]
fn a_deployment_waits_only_so_long_for_workers_that_cannot_be_told() {
    let mut story = shop("resque", SERVICE, "", &[1, 0]).deploying(1);
    (0..30).for_each(|_| _ = story.idle());
    assert_eq!(story.protected(), ["a"], "with nothing waiting, it is on one long job");
    let plan = story.tick(5, 1);
    assert!(plan.departures.release == ["a"] && says(&plan, Code::NeverIdle));
}

#[test]
fn new_tasks_that_start_no_worker_take_down_no_old_one() {
    let mut story = shop("sidekiq", SERVICE, "", &[0, 0]).deploying(1);
    story.reading.workers.pop();
    let plans: Vec<_> = (0..50).map(|_| story.idle()).collect();
    assert!(!plans.iter().any(Plan::departs) && !says(&plans[40], Code::Stuck) && says(&plans[49], Code::Stuck));
}

#[test]
fn room_to_protect_goes_to_busy_new_tasks_in_case_of_a_rollback() {
    let mut story = shop("sidekiq", SERVICE, "", &[1, 0, 1]).deploying(1);
    story.fleet().desired = 2;
    story.idle();
    assert_eq!(story.protected(), ["a", "c"]);
}

#[test]
fn a_cold_start_on_a_calm_fleet_takes_no_protection_for_its_own() {
    let mut story = shop("sidekiq", SERVICE, "", &[1]);
    story.members[0].protected_until = Some(START + Departures::LEASE);
    let extras = vec![(Extra::Workers, vec![(START - 600.0, 1.0), (START - 60.0, 1.0)])];
    story.memory = story.memory.recalling(&story.scaler, START + 60.0, Recalled { extras, ..Recalled::default() });
    assert_eq!(story.settled().departures, Departures::default());
    assert_eq!(story.protected(), ["a"]);
}

#[test]
fn a_failed_read_in_a_deployment_releases_no_old_task() {
    let mut story = shop("sidekiq", SERVICE, "", &[1, 0]).deploying(1);
    story.idle();
    story.reading.workers.clear();
    let plan = story.see(Counts::FAILED);
    assert_eq!((plan.departures.protect, plan.departures.release.len()), (vec!["a".to_owned()], 0));
    assert_eq!(
        [(); 3].map(|()| story.idle().departures.release.len()),
        [0; 3],
        "nor does a broker that lost its workers"
    );
}

#[test]
fn a_replacement_that_aws_launched_is_left_alone() {
    for (fleet, protected) in [(GROUP, 0), (SERVICE, 4)] {
        let mut story = shop("sidekiq", fleet, "", &[1, 1, 1, 1, 0]);
        *story.fleet() = FleetState { desired: 4, max: Some(4), ..FleetState::default() };
        let plan = story.settled();
        assert_eq!((plan.action, plan.departs(), story.protected().len()), (None, false, protected));
    }
}

#[test]
fn an_instance_that_waits_for_a_hook_is_told_to_finish_unless_that_could_kill() {
    for (layout, told) in [("sidekiq", 1), ("rq", 0)] {
        let mut story = shop(layout, GROUP, "min: 1", &[1, 0]);
        (story.members[0].lifecycle, story.fleet().desired) = (Lifecycle::Departing, 1);
        let plan = story.idle();
        assert_eq!((plan.action, plan.departures.quieten.len()), (None, told));
    }
}

#[test]
fn rq_on_a_service_is_never_protected_beyond_the_count_and_is_released() {
    let mut story = shop("rq", SERVICE, "", &[1, 1, 0, 0]);
    let plan = story.settled();
    assert_eq!(
        (plan.action, plan.departures.quieten.len(), story.protected()),
        (Some(Action::Resize(2)), 2, vec!["a", "b"])
    );
    story.hold(HoldKind::Freeze);
    (0..30).for_each(|_| _ = story.idle());
    assert!(story.members[0].protected_until > Some(story.seen.now), "for as long as ECS has too many");
    story.end(&plan);
    story.memory = Memory::default();
    assert_eq!(story.idle().departures.release, ["a", "b"], "even after a cold start");
}

#[test]
fn a_hold_is_obeyed_at_once_whatever_the_scaler_has_protected() {
    let mut story = shop("sidekiq", SERVICE, "", &[1; 10]);
    story.hold(HoldKind::Between { min: None, max: Some(2) });
    let plan = story.idle();
    assert_eq!((plan.action, story.idle().action, story.protected().len()), (Some(Action::Resize(2)), None, 2));
    story.end(&plan);
    story.hold(HoldKind::Between { min: Some(1), max: Some(1) });
    assert_eq!((story.idle().action, story.protected().len()), (Some(Action::Resize(1)), 1));
}

#[test]
fn a_task_that_protects_itself_is_never_cut_short() {
    for lasts in [4.0 * HOUR, 420.0] {
        let mut story = shop("resque", SERVICE, "", &[1, 0]);
        story.members[0].protected_until = Some(START + lasts);
        let plan = story.settled();
        story.end(&plan);
        while story.seen.now < START + lasts - 60.0 {
            assert_eq!((story.members.len(), story.members[0].protected_until), (1, Some(START + lasts)));
            story.idle();
        }
    }
}

#[test]
fn busy_tasks_stay_protected_where_a_deployment_could_catch_them_unawares() {
    for (settings, may_stop) in [("min: 2", 1), ("min: 2; longest: 4m", 0)] {
        let mut story = shop("sidekiq", SERVICE, settings, &[1, 0]);
        story.fleet().may_stop = may_stop;
        story.idle();
        assert_eq!(story.protected(), ["a"]);
        story.reading.workers[0].holds = 0;
        assert_eq!(story.idle().departures.release, ["a"]);
    }
}

#[test]
fn a_group_whose_weights_pass_its_maximum_still_shrinks() {
    let mut story = shop("sidekiq", GROUP, "", &[0, 0, 0]);
    story.members.iter_mut().for_each(|member| member.weight = 4);
    *story.fleet() = FleetState { desired: 10, max: Some(10), overshoot: 3, ..FleetState::default() };
    let plan = story.settled();
    assert_eq!((plan.action, plan.departures.quieten.len()), (None, 3));
    story.hear();
    assert_eq!(story.idle().action, Some(Action::Resize(0)));
}

#[test]
fn a_host_that_starts_its_workers_again_is_not_taken_for_done() {
    let mut story = shop("rq", GROUP, "", &[1, 0]);
    story.settled();
    story.reading.workers[1].state = WorkerState::Ended(story.seen.now + 59.0);
    assert!(!story.idle().departs(), "it ended a second ago");
    story.reading.workers.push(Worker { id: "b:2".into(), ..worker("b", 1) });
    story.reading.workers[0].holds = 0;
    assert_eq!(story.idle().departures.quieten, ["a:1"]);
}

#[test]
fn only_a_fleets_own_notes_are_forgotten() {
    let mut story = shop("rq", GROUP, "", &[]);
    let notes = [
        ("ours", Some("group \"g\""), 0.0),
        ("theirs", Some("group \"h\""), 0.0),
        ("new", None, 0.0),
        ("old", None, 8.0),
    ];
    story.reading.workers = Vec::from(notes.map(|(host, fleet, days)| Worker {
        state: WorkerState::Ended(0.0),
        note: Some(Note { kind: NoteKind::Told, at: START - days * DAY, fleet: fleet.map(str::to_owned) }),
        ..worker(host, 0)
    }));
    assert_eq!(story.idle().departures.forget, ["ours:1", "old:1"]);
}

#[test]
fn in_shadow_it_wants_what_draining_would_leave() {
    let plan = shop("sidekiq", SERVICE, "shadow: true", &[1, 0, 0, 0, 0, 0]).settled();
    assert_eq!((plan.wanted, plan.departures), (Some(1), Departures::default()));
}
