//! What each of `doctor`'s findings means, whichever scaler it is about.

/// A code, what it means, and what to do.
pub type Meaning = (&'static str, &'static str, &'static str);

pub const MATCH_BOUNDS: &str =
    "Change one of the two. A group's own bounds overrule the scaler. A service's scalable target does not.";

pub const FINDINGS: &[Meaning] = &[
    (
        "alarms_unread",
        "CloudWatch's alarms could not be read, so it is unknown whether trouble reaches anyone.",
        "Run `doctor` with credentials that allow cloudwatch:DescribeAlarms.",
    ),
    (
        "budget_below_minimum",
        "The scaler's `min` costs more than its budget. The minimum wins.",
        "Raise `budget.per_day`, or lower `min`.",
    ),
    ("budget_low", "Today's budget is running out.", "Raise `budget.per_day`, or lower `max`."),
    (
        "deployed_differs",
        "The deployed function has other settings than this file.",
        "Deploy this file, or correct it. To check the deployment itself, give --stack or --function.",
    ),
    (
        "deployed_unread",
        "The file was not compared with the deployment, since the functions could not be listed.",
        "Run `doctor` with credentials that allow lambda:ListFunctions.",
    ),
    (
        "fallback_in_use",
        "The first fleet delivers too few workers, and the fallback covers the rest.",
        "Nothing, unless it lasts. More zones or instance types may help the first fleet.",
    ),
    (
        "fallback_minimum",
        "The fallback fleet has a minimum of its own, which is always paid for.",
        "Set it to 0, and use the scaler's `min`.",
    ),
    (
        "fifo_without_max",
        "A FIFO queue feeds one worker for each message group, and the scaler has no `max`.",
        "Set `max` to the number of groups that are active at once.",
    ),
    (
        "guard_not_working",
        "The fleet is set up for `guard`, but long jobs run and no worker is protected.",
        "Read the lines of `guard` in a worker's log.",
    ),
    (
        "guard_unread",
        "It is unknown whether the workers run under `guard`.",
        "Run `doctor` with credentials that may read the hooks or the task definition.",
    ),
    ("guarded", "The workers run under `guard`.", "Nothing."),
    ("hold", "A hold overrides the scaler.", "It ends by itself; `hold --release` ends it sooner."),
    ("holds_unread", "A hold could not be read, or names no scaler.", "Check the function's log for the same."),
    ("matched", "A worker process was matched to its host, so `drain` can remove that host.", "Nothing."),
    (
        "metric_quiet",
        "The main metric has had no value for ten minutes.",
        "Deploy the function with this configuration, or read its log.",
    ),
    ("missing_index", "Counting the jobs may scan their whole table.", "Create the index that `doctor` prints."),
    (
        "no_alarm",
        "No alarm with an action watches the scaler's `Unhealthy`.",
        "Deploy the output of `stack`, with an SNS topic.",
    ),
    (
        "no_keys",
        "Redis has none of the queue's keys, so the queue reads as empty.",
        "Unless it is empty, check `layout`, `queue`, `prefix` and the database.",
    ),
    (
        "no_policy",
        "No target-tracking policy watches the scaler's metric.",
        "Deploy the output of `stack`, which has one.",
    ),
    ("no_policy_possible", "No policy can size standalone tasks.", "Use `control: direct` or `steps`."),
    (
        "no_room",
        "The minimum is not below the maximum, so the fleet cannot scale.",
        "Raise the maximum, or lower the minimum.",
    ),
    (
        "no_startup",
        "The configuration does not say how long a worker takes to start.",
        "Set `startup` to the time from a worker's launch to its first message.",
    ),
    (
        "nobody_scales",
        "The scaler is in shadow, and no policy sizes the fleet.",
        "Find out what else sizes the fleet, and stop that before you take the scaler out of shadow.",
    ),
    ("on_fallback", "A gauge cannot read New Relic, and publishes its fallback.", "Mend the reading from New Relic."),
    ("over_budget", "Today's budget is spent.", "Raise `budget.per_day`, or override it with `hold`."),
    ("passes_bounds", "The scaler's bounds are wider than the fleet's own.", MATCH_BOUNDS),
    (
        "password_in_config",
        "A URL in the configuration holds a password.",
        "Write the URL, or `password`, as ssm:/path or env:NAME.",
    ),
    ("policy_disabled", "The policy that follows the scaler's metric is disabled.", "Enable it."),
    ("policy_mismatch", "The policy's metric or target is not the scaler's.", "Change one to match the other."),
    (
        "promise_cannot_be_met",
        "A tick, a start-up and a job together take longer than `latency`.",
        "Raise `latency`, or set `on_time` to keep spare workers.",
    ),
    (
        "queues_unread",
        "Some of the server's other queues were not looked into.",
        "Check by hand that a scaler lists each queue that holds jobs.",
    ),
    ("refused", "AWS refuses to launch the fleet's workers.", "The fleet's activities or events say more."),
    (
        "rival_policy",
        "A scaling policy also sizes the fleet, and will undo what the scaler sets.",
        "Suspend, disable or delete the policy, or set `shadow: true`.",
    ),
    (
        "running_unseen",
        "The queue may not show running jobs, so scale-in can miss one.",
        "Have workers protect themselves while busy; in Celery, use acks_late.",
    ),
    (
        "scale_in_assumed",
        "`scale_in` is left out, so a busy worker goes only if its job is safe.",
        "If the fleet cannot shrink, raise `stopTimeout` or `grace`, or use `drain` or `guard`.",
    ),
    (
        "short_stop_timeout",
        "A stopped task has less time than a job may take.",
        "Raise `stopTimeout`, or use a service, whose tasks `guard` protects.",
    ),
    (
        "short_visibility",
        "A job may outlast the queue's visibility timeout, and then runs twice.",
        "Raise the visibility timeout, unless workers extend it.",
    ),
    (
        "soft_max",
        "The policy can pass the scaler's `max`, since the fleet's own maximum is higher.",
        "Lower the fleet's own maximum.",
    ),
    ("stranger", "A worker process is on no member of the fleet, and is left alone.", "Nothing, if it runs elsewhere."),
    ("suspended", "Launches, terminations or the policies are suspended on the fleet.", "Resume them."),
    (
        "unguarded",
        "The workers are not seen to run under `guard`.",
        "Nothing, unless the scaler has `guard: true`. Then run the workers under `guard`, and deploy a new template.",
    ),
    (
        "unknown_queue",
        "The framework shows no trace of a queue of this name.",
        "Unless it is new or rarely used, correct `queue`.",
    ),
    (
        "unlisted_queue",
        "Jobs wait in a queue that no scaler lists.",
        "Add it to the `sources` of the fleet that works it.",
    ),
    (
        "unmatched",
        "No worker process names this member as its host, so `drain` never removes it.",
        "Unless it is booting, leave the worker's host name as AWS sets it.",
    ),
    (
        "unprotected_jobs",
        "`scale_in: gradual` can remove a worker before its job is done.",
        "Raise `stopTimeout` or `grace`, or use `drain` or `guard`.",
    ),
    ("unreadable", "A read that the function makes has failed.", "Follow the fix that is printed with it."),
];

pub fn find(code: &str) -> Option<&'static Meaning> {
    FINDINGS.iter().find(|meaning| meaning.0 == code)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_finding_has_a_meaning() {
        let files = std::fs::read_dir("src/cli/doctor").unwrap().map(|entry| entry.unwrap().path());
        let text: String = files.filter_map(|path| std::fs::read_to_string(path).ok()).collect();
        let starts = [".error(", ".warning(", ".note(", ": &str = "];
        let literals = starts.iter().flat_map(|start| text.split(start).skip(1));
        let literals = literals.filter_map(|rest| rest.trim_start().strip_prefix('"')?.split('"').next());
        let codes: Vec<_> = literals.filter(|it| it.chars().all(|c| c.is_ascii_lowercase() || c == '_')).collect();
        assert!(codes.contains(&"no_alarm") && codes.contains(&"nobody_scales"));
        for code in codes {
            assert!(super::find(code).is_some(), "{code}");
        }
    }
}
