//! Why a number is what it is: a stable code for programs, and a sentence for people.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Reason {
    pub code: Code,
    pub text: String,
}

/// `explain` prints each one's comment: what it means, and in a second paragraph what to do.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// The backlog was divided among the workers to give the published metric.
    Backlog,
    /// A queue is paused, so its jobs are left out of the backlog.
    ///
    /// Resume the queue, if its jobs should run.
    Paused,
    /// The source does not show which jobs are running.
    RunningUnknown,
    /// A read failed or was cut short. The fleet may grow, but it does not shrink.
    PartialRead,
    /// `startup` is left out. Under `direct` a usual time is assumed, and other modes allow no time for a worker to
    /// start.
    ///
    /// Set `startup` to the time from a worker's launch until it takes its first message.
    NoStartup,
    /// The published value was raised, so that the policy starts an empty fleet.
    Wake,
    /// Spare workers stay because messages are still running.
    Busy,
    /// Spare workers stay because of `scale_in: never`.
    ScaleInNever,
    /// The fleet is kept at its minimum, though fewer workers would do.
    Minimum,
    /// The work needs more workers than the maximum allows.
    ///
    /// Raise the maximum, or accept late messages. `hold --min` overrides `max` at once, but not a group's own maximum.
    Capped,
    /// A new worker cannot start and finish a message within the promise.
    ///
    /// Set `on_time` to keep spare workers, or raise `latency` or `min`.
    OutOfTime,
    /// This is how long the scaler believes a message takes, and why.
    Duration,
    /// The measured time for a message is over 20 times more or less than `duration`.
    ///
    /// Correct `duration`. If it is right, pin it with `duration_from: config`.
    WildDuration,
    /// More workers are needed to keep the promise.
    Grow,
    /// The fleet is the right size.
    Keep,
    /// Fewer workers can keep the promise.
    Shrink,
    /// The queue looks empty, but new messages keep the workers busy.
    SteadyArrivals,
    /// The fleet keeps its size because there was more work a moment ago, or because workers are still starting.
    RecentDemand,
    /// The fleet shrinks only after two good readings in a row, and this is the first.
    FirstReading,
    /// Workers are up and work waits, but no message is finished. The fleet is sized for new messages only, and one
    /// more worker is tried now and then.
    ///
    /// Look at the workers, and replace dead ones.
    Stalled,
    /// The service does not shrink during a deployment.
    Deploying,
    /// The fleet keeps its size until its cooldown has passed.
    Cooldown,
    /// The scaler changed the policy's target to follow the measured duration.
    Retarget,
    /// The scaler left the policy's target as it is.
    TargetKept,
    /// The scaler is in shadow. It publishes its metrics, and changes no fleet or policy.
    Shadow,
    /// Workers that were ordered are still missing after twice their start-up time. The scaler allows at least 2
    /// minutes, or 10 if `startup` is left out.
    ///
    /// Look at the fleet's launch failures, and at the account's quotas.
    NotDelivered,
    /// A cluster's CPU and memory were combined to give the published metric.
    Load,
    /// A host of the cluster was set to DRAINING.
    Drain,
    /// A host or a worker is on its way out, and the scaler waits for its work to end.
    Draining,
    /// A host that was draining was put back to work.
    ///
    /// If the drain timed out, find the task that would not move.
    DrainUndone,
    /// A drained host was terminated.
    Terminate,
    /// No host of the cluster is drained at this tick.
    HostsKept,
    /// The gauge's value came from New Relic.
    NewRelic,
    /// A scaler's fallback fleet has workers. For a gauge, New Relic gave no value, so the fallback metric was
    /// published.
    ///
    /// If it lasts, find out why the first fleet or New Relic does not deliver.
    Fallback,
    /// A message is older than its promise, and is not just waiting for a retry.
    ///
    /// If the fleet is growing, wait for its workers to start. If not, look for one stuck job. If bursts often cause
    /// this, set `on_time`.
    Late,
    /// Most messages that workers take come back unfinished. The fleet is sized for new messages only.
    ///
    /// Read the workers' logs, and roll back or mend what they call. Growth resumes by itself.
    Failing,
    /// More workers finished no more messages, so something else limits them. The fleet is cut to the workers that are
    /// of use, as far as `scale_in` allows.
    ///
    /// Look at the database or API that jobs wait for. Once it is mended, `hold --min` hurries growth.
    Saturated,
    /// Tasks exit as they start. Standalone tasks are launched again ever more slowly.
    ///
    /// Read the stopped tasks' reasons and logs.
    Crashing,
    /// Some messages in flight are waiting for a retry, and need no worker.
    Parked,
    /// Some jobs were taken by workers that have died. One worker is kept, so that the framework can rescue them.
    ///
    /// Requeue those jobs, if they stay.
    Abandoned,
    /// Some jobs were taken by workers that have died, and nothing will rescue them. No worker is kept for them.
    ///
    /// Requeue those jobs, and turn on the framework's rescue. If they are in fact still running, set `longest`.
    Stranded,
    /// One worker stays to enqueue recurring jobs. `scheduler: elsewhere` lets it go.
    Scheduler,
    /// The queue reads as empty, and the server shows no trace of it.
    ///
    /// Check the spelling of `queue`, unless the queue is new or rarely used.
    UnknownQueue,
    /// The framework lets only so many jobs run at once, so more workers would be idle.
    Limited,
    /// This is how long the scaler has seen a worker take to start.
    Startup,
    /// Work waits, but a new worker would start too late to help. The fleet keeps its size.
    TooLate,
    /// Work is not moving, so one more worker is tried.
    ///
    /// Check the workers' logs, since they may be taking no messages.
    Probe,
    /// The queue's history waits its turn within CloudWatch's quota. Until it is read, the fleet may grow, but it does
    /// not shrink.
    Deferred,
    /// No scaling policy can size standalone tasks, so nothing acts on the metric.
    ///
    /// Set `control` to `direct` or `steps`.
    NoPolicy,
    /// Spare workers are kept so that the share in `on_time` is met.
    Reserve,
    /// No sensible number of spare workers would have met `on_time`.
    ///
    /// Raise `min` or `latency`, or make workers start sooner.
    Unreachable,
    /// Workers are ordered ahead of work that is expected soon.
    Expected,
    /// A schedule's bounds apply.
    Schedule,
    /// Someone has put a hold on the fleet.
    ///
    /// Let the hold end, or end it now with `hold --release`, naming the scaler as you did to hold it.
    Hold,
    /// A hold cannot be read, or names no scaler. A fleet that may be held keeps its size.
    ///
    /// Correct the hold, or let the function read Parameter Store by deploying a new template. `holds: false` turns
    /// holds off.
    HoldsUnread,
    /// These workers are told to take no more jobs.
    Quieten,
    /// These workers hold no job, and are removed.
    Remove,
    /// A host that could be removed shows no worker, so the scaler cannot tell whether it is idle.
    ///
    /// Run `doctor`, which shows how workers are matched to hosts.
    Unmatched,
    /// The fleet grows no further until a larger fleet is seen to finish more messages.
    Unearned,
    /// Work waits beside idle workers, so those workers are let go.
    ///
    /// Look for a FIFO group with a long line, a lock or a pause.
    Untaken,
    /// Long jobs came back to the queue after workers were removed. The fleet now shrinks only when it is idle.
    ///
    /// Run the workers under `guard`, or set `scale_in` to `drain` or `when-idle`.
    KillingJobs,
    /// A worker takes far more or fewer messages at once than `concurrency` says. The scaler goes by what it sees.
    ///
    /// Correct `concurrency`.
    WrongConcurrency,
    /// A deployment is still under way, or the fleet is over half as large again as it needs to be and cannot shrink.
    /// This has lasted 45 minutes, or two of the longest jobs.
    ///
    /// Where jobs outlast `grace`, raise `stopTimeout`, or use `guard` or `drain`. The reason in `status --scaler` gives
    /// the cause, the cost and the cure.
    Stuck,
    /// `scale_in` is left out, so a busy worker may go only if it is protected or has time to finish a slow job.
    ScaleInAssumed,
    /// An ECS fleet's task protection or `stopTimeout` cannot be read. The scaler assumes no protection, and 30 s.
    ///
    /// Deploy a new template, or grant the call that the reason names.
    SafeguardsUnread,
    /// An old task always has work and cannot be told to finish, so the deployment stops waiting for it.
    ///
    /// Set `longest`, or have the worker finish its job on the stop signal.
    NeverIdle,
    /// AWS did not launch the workers that were ordered. The reason quotes AWS's words.
    ///
    /// Add zones or instance types, raise the quota, free addresses or mend the image.
    Refused,
    /// The day's budget keeps the fleet smaller than the work needs.
    ///
    /// Raise `budget`, override it for a while with `hold --min`, or accept late messages.
    OverBudget,
    /// The day's budget will not last at the fleet's present size.
    ///
    /// Raise `budget` before it limits the fleet.
    BudgetLow,
    /// `scale_in` is left out, and spare workers stay because removing one could kill a job. After 45 minutes this
    /// becomes `stuck`.
    ///
    /// Let the spare workers go. The reason in `status --scaler` gives the cause, the cost and the cure.
    CannotShrink,
    /// Workers were removed while jobs may have been on them, by the scaler, a policy, a person or a deployment.
    ///
    /// Check for jobs that were cut short. `doctor` names the way to keep them safe.
    UnsafeRemoval,
}

/// What a code means, and what to do about it.
pub struct Explanation {
    pub code: String,
    pub meaning: String,
    /// Empty where nothing needs doing.
    pub advice: String,
}

impl Explanation {
    /// From the comments on the variants of [`Code`].
    pub fn all() -> Vec<Self> {
        let schema = schemars::schema_for!(Code).to_value();
        let explained = schema["oneOf"].as_array().into_iter().flatten().filter_map(|variant| {
            let mut paragraphs = variant["description"].as_str()?.split("\n\n").map(|text| text.replace('\n', " "));
            let code = variant["const"].as_str()?.to_owned();
            Some(Self { code, meaning: paragraphs.next()?, advice: paragraphs.collect() })
        });
        explained.collect()
    }
}

impl Code {
    pub fn because(self, text: impl Into<String>) -> Reason {
        Reason { code: self, text: text.into() }
    }

    pub fn shadow() -> Reason {
        Self::Shadow.because("In shadow, so nothing is changed.")
    }

    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }

    /// Raises `Unhealthy`.
    pub fn is_trouble(self) -> bool {
        use Code::*;
        matches!(
            self,
            Capped
                | Stalled
                | NotDelivered
                | Late
                | Failing
                | Saturated
                | Crashing
                | Untaken
                | KillingJobs
                | Stuck
                | OverBudget
        )
    }

    /// Worth an operator's attention, though no call failed.
    pub fn is_warning(self) -> bool {
        use Code::*;
        self.is_trouble()
            || matches!(self, NoStartup | OutOfTime | WildDuration | DrainUndone | Fallback | SafeguardsUnread)
            || matches!(self, Abandoned | NoPolicy | Unreachable | Hold | HoldsUnread | Unmatched | WrongConcurrency)
            || matches!(self, Stranded | UnknownQueue | NeverIdle | Refused | BudgetLow | UnsafeRemoval)
    }
}

/// A number for a sentence: at most two decimals, and no trailing zeros.
pub fn brief(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_is_explained_and_every_warning_says_what_to_do() {
        let explained = Explanation::all();
        // Variants without a comment would share one more entry here.
        assert_eq!(schemars::schema_for!(Code).to_value()["oneOf"].as_array().unwrap().len(), explained.len());
        for Explanation { code, meaning, advice } in explained {
            let is_warning = serde_json::from_value::<Code>(code.clone().into()).unwrap().is_warning();
            assert!(meaning.ends_with('.') && (advice.ends_with('.') || !is_warning), "{code}");
        }
    }
}
