use super::*;
use crate::simulate::Dice;

/// Desired, serving, and all.
fn sizes(view: &View) -> [u32; 3] {
    [view.fleet.desired, view.fleet.serving, view.fleet.all]
}

#[test]
fn a_leaving_worker_is_counted_and_billed_while_it_holds_a_job() {
    let (score, seen) = watch(&calm(), &messages(1, 200.0), &[(0.0, 1), (150.0, 0)], sizes);
    assert_eq!((seen[299], seen[300], score.instance_minutes), ([0, 0, 1], [0, 0, 0], 5.0));
    let (unfinished, _) = watch(&calm(), &messages(1, 9000.0), &[(0.0, 1), (150.0, 0)], sizes);
    assert_eq!((unfinished.instance_minutes, unfinished.stranded), (2000.0 / 60.0, 1));
}

#[test]
fn a_killed_job_stays_in_flight_until_its_visibility_ends() {
    let conditions = Conditions { grace: Some(30.0), ..calm() };
    let (score, seen) = watch(&conditions, &messages(1, 500.0), &[(0.0, 1), (200.0, 0)], stages);
    assert_eq!(
        ([229, 230, 339, 340].map(|at| seen[at]), score.lost),
        ([[0, 1, 1], [0, 1, 0], [0, 1, 0], [1, 0, 0]], 1)
    );
    assert_eq!(score.killed, 1);
}

#[test]
fn reclaimed_workers_lose_their_jobs_and_are_replaced() {
    for (incident, lost) in [(Incident::HalfReclaimed, 2), (Incident::AllReclaimed, 4)] {
        let (score, seen) = watch(&suffering(110.0, incident), &messages(4, 50.0), &[(0.0, 4)], sizes);
        assert_eq!((score.lost, seen[111], seen[140]), (lost.into(), [4, 4 - lost, 4], [4, 4, 4]));
        assert_eq!(score.killed, 0, "no scale-in did it");
    }
}

#[test]
fn what_is_ordered_comes_only_when_launches_work_again() {
    let conditions = with(Mishaps { no_launches: Some((0.0, 500.0)), ..Mishaps::default() });
    let (score, seen) = watch(&conditions, &messages(1, 10.0), &[(0.0, 3)], sizes);
    assert_eq!((seen[499], seen[500], score.worst_seconds), ([3, 0, 0], [3, 0, 3], 510.0));
}

#[test]
fn a_refresh_replaces_every_worker_once_a_fifth_at_a_time() {
    let (score, seen) = watch(&suffering(200.0, Incident::Refresh), &[], &[(0.0, 10)], sizes);
    assert_eq!((score.launches, seen[30..].iter().map(|[_, serving, _]| *serving).min()), (20, Some(8)));
}

#[test]
fn a_person_can_resize_the_fleet() {
    let (_, seen) = watch(&suffering(200.0, Incident::Resize(9)), &[], &[(0.0, 2)], sizes);
    assert_eq!((seen[199], seen[200]), ([2, 2, 2], [9, 2, 9]));
}

#[test]
fn duds_are_in_service_and_take_nothing() {
    let conditions = with(Mishaps { duds: 0.25, ..Mishaps::default() });
    let (_, seen) = watch(&conditions, &messages(400, 50.0), &[(0.0, 400)], |view| (view.fleet.serving, view.working));
    assert!(seen[101].0 == 400 && (270..330).contains(&seen[101].1), "{:?}", seen[101]);
}

#[test]
fn a_rotten_worker_fails_all_that_it_takes() {
    let totals = |view: &View| (view.queues[0].completed, view.queues[0].failed);
    let (_, seen) = watch(&suffering(0.0, Incident::Rot), &messages(100, 10.0), &[(0.0, 2)], totals);
    assert_eq!(seen[120], (2, 10));
}

#[test]
fn boots_vary_around_their_mean_by_the_dice() {
    let boots = |seed| {
        let conditions = Conditions { dice: Dice(seed), ..with(Mishaps { boot_spread: 0.5, ..Mishaps::default() }) };
        let ready = |view: &View| view.machines.all.iter().map(|machine| machine.ready).collect::<Vec<_>>();
        watch(&conditions, &[], &[(0.0, 400)], ready).1.swap_remove(1)
    };
    let mean = boots(1).iter().sum::<f64>() / 400.0;
    assert!((90.0..110.0).contains(&mean) && boots(1).iter().any(|&boot| boot > 200.0), "{mean}");
    assert!(boots(1) == boots(1) && boots(1) != boots(2));
}

#[test]
fn a_worker_can_be_in_service_early_or_late() {
    for in_service in [15, 80] {
        let conditions = with(Mishaps { in_service: Some(in_service as f64), ..Mishaps::default() });
        let (_, serving) = watch(&conditions, &[], &[(0.0, 1)], |view| view.fleet.serving);
        assert_eq!(serving.iter().position(|&serving| serving == 1), Some(in_service));
    }
}

#[test]
fn outsiders_work_and_are_neither_counted_nor_billed() {
    let conditions = with(Mishaps { outsiders: 2, ..Mishaps::default() });
    let (score, seen) = watch(&conditions, &messages(4, 10.0), &[], sizes);
    assert_eq!((score.worst_seconds, score.instance_minutes, seen[105]), (20.0, 0.0, [0, 0, 0]));
}
