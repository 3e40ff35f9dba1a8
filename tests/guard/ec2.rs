//! Termination hooks, Spot notices, warm pools, and an instance's protection.

use super::running::Guard;
use super::*;
use crate::support::now;

const HOOK: &str = "backlog-scaler-guard";

fn completed(host: &Host) -> Vec<String> {
    let inputs = host.aws.inputs("CompleteLifecycleAction");
    inputs.iter().map(|input| crate::support::text(&input["LifecycleHookName"])).collect()
}

fn protected_and_busy(host: &Host, arguments: &str) -> (Guard, String) {
    let guard = host.send(1, "job").guard(arguments);
    let receipt = guard.take();
    host.await_protection(true);
    (guard, receipt)
}

#[test]
fn the_hook_is_kept_alive_until_the_job_and_the_worker_have_ended() {
    let host = Host::ec2(&["backup", HOOK]);
    let mut guard = host.send(2, "job").guard("");
    let receipt = guard.take();
    guard.have_worker_run("trap 'echo worker lingers; again=1' TERM; echo trap is set");
    guard.await_log("trap is set");
    host.state().heading = "Terminated";
    let beats = || host.aws.inputs("RecordLifecycleActionHeartbeat").len();
    eventually("heartbeats", || (beats() >= 2).then_some(()));
    guard.assert_gives_nothing();
    guard.assert_silent_on("worker lingers");
    guard.delete(&receipt);
    guard.await_log("worker lingers");
    let before = beats();
    eventually("more heartbeats", || (beats() > before).then_some(()));
    assert!(completed(&host).is_empty());
    guard.have_worker_run("exit 0");
    assert_eq!((guard.status(), host.counts()), (0, [1, 0]));
    assert_eq!(completed(&host), [HOOK]);
}

#[test]
fn only_a_hook_that_is_meant_for_the_guard_is_completed() {
    for (hooks, flag, expected) in [
        (&["only"][..], "", &["only"][..]),
        (&["backup", "mine", HOOK], "--hook mine", &["mine"]),
        (&["backup", "logs"], "", &[]),
    ] {
        let host = Host::ec2(hooks);
        let mut guard = host.guard(flag);
        eventually("the hooks to be read", || host.aws.inputs("DescribeLifecycleHooks").pop());
        host.state().heading = "Terminated";
        guard.status();
        assert_eq!(completed(&host), expected);
        assert_eq!(guard.log().contains("NOT GUARDED"), expected.is_empty());
    }
}

#[test]
fn after_a_spot_notice_a_job_that_has_time_is_finished() {
    let host = Host::ec2(&[HOOK]);
    let mut guard = host.send(2, "job").guard("");
    let receipt = guard.take();
    host.state().reclaim = Some(now() + 120.0);
    guard.await_log("Spot is taking the instance back");
    guard.assert_worker_is_left_alone();
    guard.delete(&receipt);
    assert_eq!((guard.status(), host.counts()), (7, [1, 0]));
}

#[test]
fn a_job_that_runs_into_a_spot_reclaim_is_ended_and_handed_back() {
    let host = Host::ec2(&[HOOK]);
    let mut guard = host.send(1, "job").guard_sleeper("");
    guard.take();
    host.state().reclaim = Some(now() + 4.0);
    assert_eq!(guard.status(), 137);
    eventually("the message", || (host.counts() == [1, 0]).then_some(()));
}

#[test]
fn after_a_spot_notice_a_long_job_has_time_to_save() {
    let host = Host::ec2(&[HOOK]);
    let mut guard = host.send(1, "job").guard("");
    guard.take();
    guard.have_worker_run("trap 'sleep 2; exit 0' TERM; echo trap is set");
    guard.await_log("trap is set");
    host.state().reclaim = Some(now() + 12.0);
    assert_eq!(guard.status(), 0);
    eventually("the message", || (host.counts() == [1, 0]).then_some(()));
}

#[test]
fn after_a_spot_notice_a_job_that_seems_too_slow_is_left_to_its_worker() {
    let host = Host::ec2(&[HOOK]);
    let mut guard = host.send(6, "job").guard_sleeper("");
    let earlier = guard.call("ReceiveMessage", json!({"MaxNumberOfMessages": 5})).receipts();
    pause(9.0);
    earlier.iter().for_each(|receipt| guard.delete(receipt));
    let receipt = guard.take();
    host.state().reclaim = Some(now() + 9.0);
    guard.await_log("Spot is taking the instance back");
    guard.finish(&receipt);
    guard.status();
    assert_eq!((host.counts(), host.count("ChangeMessageVisibility")), ([0, 0], 0));
}

#[test]
fn a_failed_job_does_not_keep_the_hook_alive() {
    let host = Host::ec2(&[HOOK]);
    host.send(2, "job").state().visibility = 43_200;
    let guard = host.guard("");
    guard.finish(&guard.take());
    guard.take();
    host.state().heading = "Terminated";
    // It asks for more until just after the guard may conclude that the job has failed.
    guard.await_log("The worker holds 1.");
    guard.assert_gives_nothing();
    pause(15.0);
    let _poll = guard.poll();
    eventually("the hook", || completed(&host).pop());
    assert_eq!(host.counts(), [0, 1]);
}

#[test]
fn a_token_that_the_metadata_no_longer_takes_is_replaced() {
    let host = Host::ec2(&[HOOK]);
    let mut guard = host.guard("");
    host.state().token += 1;
    host.state().heading = "Terminated";
    assert_eq!((guard.status(), completed(&host)), (7, vec![HOOK.to_owned()]));
}

#[test]
fn a_new_instance_waits_for_its_state() {
    for status in [404, 503] {
        let host = Host::ec2(&[HOOK]);
        host.send(1, "job").state().state_status = Some(status);
        host.state().heading = "Warmed:Stopped";
        let guard = host.guard("");
        guard.assert_gives_nothing();
        host.state().state_status = None;
        guard.await_log("is for the warm pool");
        guard.assert_gives_nothing();
        host.state().heading = "InService";
        guard.take();
        assert!(completed(&host).is_empty());
    }
}

#[test]
fn an_instance_in_no_group_has_no_state_and_works() {
    let host = Host::ec2(&[]);
    host.aws.on("DescribeAutoScalingInstances", |call| Some(call.xml("<AutoScalingInstances/>")));
    host.send(1, "job").state().state_status = Some(404);
    let guard = host.guard("");
    guard.take();
    guard.assert_silent_on("WARNING");
}

#[test]
fn an_instance_takes_nothing_in_the_warm_pool_and_finishes_before_it_returns_there() {
    let host = Host::ec2(&[HOOK]);
    host.send(2, "job").state().heading = "Warmed:Stopped";
    let mut guard = host.guard("");
    guard.assert_gives_nothing();
    host.state().heading = "InService";
    let receipt = guard.take();
    host.state().heading = "Warmed:Hibernated";
    eventually("a heartbeat", || host.aws.inputs("RecordLifecycleActionHeartbeat").pop());
    assert!(completed(&host).is_empty());
    guard.finish(&receipt);
    guard.await_log("hook is complete");
    guard.assert_worker_is_left_alone();
    host.state().heading = "InService";
    guard.take();
    assert_eq!(completed(&host), [HOOK]);
}

#[test]
fn an_instance_is_protected_until_its_jobs_are_known_to_be_short() {
    let host = Host::ec2(&[HOOK]);
    let (guard, receipt) = protected_and_busy(&host, "");
    guard.finish(&receipt);
    host.await_protection(false);
    host.send(1, "job");
    guard.take();
    pause(0.5);
    assert_eq!(host.count("protect"), 1);
}

#[test]
fn an_instance_that_is_never_idle_can_still_be_picked() {
    let host = Host::ec2(&[HOOK]);
    let (guard, _) = protected_and_busy(&host, "--break-every 1s");
    pause(1.1);
    host.send(1, "job");
    guard.take();
    host.await_calls("release", 1);
    host.await_protection(true);
}

#[test]
fn a_protection_whose_call_seemed_to_fail_is_lifted() {
    let host = Host::ec2(&[HOOK]);
    host.state().failing = vec!["protect"];
    let (guard, receipt) = protected_and_busy(&host, "");
    guard.finish(&receipt);
    host.await_protection(false);
}

#[test]
fn a_worker_that_crashes_leaves_no_protection() {
    let host = Host::ec2(&[HOOK]);
    let (mut guard, _) = protected_and_busy(&host, "");
    guard.have_worker_run("exit 1");
    assert_eq!((guard.status(), host.counts(), host.is_protected()), (1, [1, 0], false));
}

#[test]
fn the_protection_of_a_killed_guard_is_lifted_even_if_aws_fails_at_first() {
    let host = Host::ec2(&[HOOK]);
    let (guard, _) = protected_and_busy(&host, "");
    let mut failures = 0..1;
    host.aws.on("SetInstanceProtection", move |call| failures.next().map(|_| call.refuse("Unavailable")));
    guard.signal("KILL");
    guard.await_log("protection is lifted");
    assert_eq!((host.is_protected(), host.counts()), (false, [0, 1]));
}

#[test]
#[cfg(target_os = "linux")]
fn the_watchdog_outlasts_a_stop_signal_to_the_whole_service() {
    let host = Host::ec2(&[HOOK]);
    let (guard, _) = protected_and_busy(&host, "");
    let status =
        |entry: std::io::Result<std::fs::DirEntry>| std::fs::read_to_string(entry.ok()?.path().join("status")).ok();
    let watchdog = eventually("the watchdog to catch SIGTERM", || {
        std::fs::read_dir("/proc").unwrap().filter_map(status).find_map(|status| {
            let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
            let catches_term = u64::from_str_radix(field("SigCgt:"), 16).unwrap() & (1 << 14) != 0;
            let is_watchdog = field("PPid:") == guard.pid().to_string() && field("Name:") == "backlog-scaler";
            (is_watchdog && catches_term).then(|| field("Pid:").to_owned())
        })
    });
    guard.have_worker_run(&format!("kill -TERM {watchdog} && kill -KILL $PPID"));
    host.await_protection(false);
}

#[test]
fn a_protection_that_an_earlier_guard_left_is_lifted() {
    let host = Host::ec2(&[HOOK]);
    host.state().is_protected = true;
    let _guard = host.guard("");
    host.await_protection(false);
}

#[test]
fn a_worker_whose_group_cannot_be_read_goes_on_with_a_warning() {
    let host = Host::ec2(&[HOOK]);
    host.aws.on("DescribeAutoScalingInstances", |call| Some(call.refuse("AccessDenied")));
    let guard = host.send(1, "job").guard("");
    guard.delete(&guard.take());
    guard.await_log("NOT GUARDED");
    assert_mentions(guard.log(), &["Allow autoscaling:DescribeAutoScalingInstances"]);
}
