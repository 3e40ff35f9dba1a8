//! What the guard says of its worker: warnings, and metrics.

use super::*;

#[test]
fn celery_that_deletes_before_it_works_is_told_what_to_set_however_slow_aws_is() {
    let host = Host::ecs();
    // On a slow machine a quick deletion may look like work.
    eventually("the warning", || {
        let guard = host.send(1, CELERY).guard("");
        host.state().stalled = vec!["protect"];
        let poll = guard.poll();
        pause(0.7);
        host.state().stalled.clear();
        guard.delete(&poll.receipts()[0]);
        guard.log().contains("task_acks_late = True").then_some(())
    });
}

#[test]
fn other_workers_and_celery_that_deletes_afterwards_get_no_warning() {
    let host = Host::plain();
    let guard = host.send(1, "job").send(2, CELERY).guard("");
    for seconds in [0.0, 0.6, 0.0] {
        let receipt = guard.take();
        pause(seconds);
        guard.delete(&receipt);
    }
    guard.assert_silent_on("WARNING");
}

#[test]
fn a_job_that_outlasts_its_visibility_timeout_is_warned_of() {
    let host = Host::plain();
    host.state().visibility = 1;
    let guard = host.send(1, "job").guard("");
    let receipt = guard.take();
    pause(1.1);
    guard.delete(&receipt);
    assert_mentions(guard.log(), &["outlasted", "may run twice"]);
}

#[test]
fn what_finished_is_published_only_if_asked_for() {
    for (arguments, finished, late) in
        [("", &[][..], &[][..]), ("--publish shop", &[3.0], &[]), ("--publish shop --latency 1h", &[3.0], &[2.0])]
    {
        let host = Host::plain();
        let mut guard = host.send_aged(2, "job", 4000.0).send(2, "job").guard(arguments);
        let receipts = [guard.form("ReceiveMessage", &[]).receipts().remove(0), guard.take(), guard.take()];
        guard.take();
        pause(0.2);
        receipts.iter().for_each(|receipt| guard.delete(receipt));
        guard.have_worker_run("exit 0");
        guard.status();
        assert_eq!(["Finished", "Late"].map(|metric| host.aws.values(metric, "shop")), [finished, late]);
        let data = host.aws.data();
        let seconds = data.iter().filter(|it| it["MetricName"] == "JobSeconds").map(|it| &it["StatisticValues"]);
        let sound = seconds.filter(|it| (0.2..1000.0).contains(&it["Minimum"].as_f64().unwrap()));
        assert_eq!(sound.map(|it| it["SampleCount"].as_f64().unwrap()).collect::<Vec<_>>(), finished);
    }
}

#[test]
fn a_queue_that_is_called_directly_beside_a_guarded_one_is_warned_of() {
    let host = Host::plain();
    let guard = host.guard("--queue reports --queue results");
    guard.assert_gives_nothing();
    guard.call("SendMessage", json!({"QueueUrl": QUEUE.replace("jobs", "results"), "MessageBody": "result"})).ok();
    guard.await_log("from \"reports\". Unless it is still starting, it calls SQS directly and is NOT GUARDED");
    guard.assert_silent_on("\"jobs\"");
    guard.assert_silent_on("\"results\"");
}

/// These share one test because each must wait.
#[test]
fn within_a_minute_a_bypass_is_warned_of_metrics_are_published_and_a_new_timeout_is_known() {
    let host = Host::plain();
    host.state().visibility = 1;
    let (bypassed, used) = (host.guard(""), host.send(2, "job").guard("--publish shop"));
    used.delete(&used.call("ReceiveMessage", json!({"VisibilityTimeout": 900})).receipts()[0]);
    host.state().visibility = 900;
    bypassed.await_log(&format!("NOT GUARDED. Give it the queue URL http://{}/", bypassed.address));
    eventually("the metrics", || (host.aws.values("Finished", "shop") == [1.0]).then_some(()));
    host.await_calls("GetQueueAttributes", 4);
    used.call("GetQueueAttributes", json!({})).ok();
    pause(0.5);
    used.take();
    used.assert_gives_nothing();
    pause(1.1);
    used.stop();
    used.await_log("The worker holds 1.");
}
