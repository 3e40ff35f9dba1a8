//! A commented configuration from what was found. Whatever was not measured or read is marked as a guess.

use std::collections::HashSet;

use super::today::{Today, signal};
use crate::cli::output::quoted;
use crate::model::{Fleet, Seconds, brief};

const USUAL_DURATION: f64 = 30.0;
const USUAL_LATENCY: f64 = 300.0;
const STARTUP: f64 = 90.0;

/// Fewer messages than this measure nothing.
const LEAST_SAMPLE: f64 = 20.0;

const HEAD: &str = "\
# Drafted by `backlog-scaler init`. Check each line marked `guess`.
# In shadow a scaler only publishes what it would do. To cut one over, stop the policies or
# whatever else sizes its fleet, and then delete its `shadow` line.
";

/// What one scaler is drafted from.
pub struct Drafted {
    pub name: String,
    pub queues: Vec<Queue>,
    /// Absent if no fleet is known.
    pub today: Option<Today>,
    /// As the live workers give it.
    pub concurrency: Option<u32>,
    pub notes: Vec<String>,
}

pub struct Queue {
    pub name: String,
    /// The source's kind, and its keys as they stand between braces.
    pub kind: &'static str,
    pub keys: String,
    pub sample: Option<Sample>,
    pub can_drain: bool,
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub seconds: f64,
    pub messages: f64,
    pub has_retries: bool,
}

impl Sample {
    pub fn of(seconds: f64, messages: f64) -> Option<Self> {
        (messages >= LEAST_SAMPLE).then(|| Self { seconds: brief(seconds).max(0.01), messages, has_retries: false })
    }
}

impl Queue {
    fn seconds(&self) -> f64 {
        self.sample.map_or(USUAL_DURATION, |sample| sample.seconds)
    }

    fn grounds(&self) -> String {
        match self.sample {
            Some(Sample { has_retries: true, .. }) => {
                "guess: this includes waits for a retry, so jobs may be shorter".to_owned()
            }
            Some(Sample { messages, .. }) => format!("measured over {messages} messages"),
            None => "guess: too few messages to measure".to_owned(),
        }
    }
}

/// The draft, and the notes in it. `left_out` says why fleets have no scaler.
pub fn write(
    account: Option<&str>,
    found: &[Drafted],
    left_out: &[String],
    latency: Option<f64>,
) -> (String, Vec<String>) {
    let account = account.map(|id| line(0, format!("account: {}", quoted(id)), "commands refuse other credentials"));
    let head = format!("{HEAD}{}scalers:\n", account.unwrap_or_default());
    let (mut text, mut all_notes, mut names) = (head, Vec::new(), HashSet::new());
    for drafted in found {
        let wanted = &drafted.name;
        let mut candidates = (1..).map(|n| if n == 1 { wanted.clone() } else { format!("{wanted}-{n}") });
        let name = candidates.find(|name| names.insert(name.clone())).unwrap_or_default();
        let mut notes = drafted.notes.clone();
        text += &line(2, format!("- name: {}", quoted(&name)), "");
        text += &match &drafted.today {
            Some(today) => scaler(drafted, today, latency, &mut notes),
            None => {
                notes.push(
                    "With no fleet it only publishes the backlog. Run `init` again with --asg or --ecs-service.".into(),
                );
                sources(&drafted.queues, |_| Default::default())
            }
        };
        text.extend(notes.iter().map(|note| comment(4, note)));
        all_notes.extend(notes.iter().map(|note| format!("{name}: {note}")));
    }
    text.extend(left_out.iter().map(|note| comment(0, note)));
    (text, [&all_notes, left_out].concat())
}

/// `own` gives a queue's further keys, and their comment.
fn sources(queues: &[Queue], own: impl Fn(&Queue) -> (String, String)) -> String {
    let lines = queues.iter().map(|queue| {
        let (more, why) = own(queue);
        line(6, format!("- {}: {{{}{more}}}", queue.kind, queue.keys), &why)
    });
    "    sources:\n".to_owned() + &lines.collect::<String>()
}

fn scaler(
    Drafted { queues, concurrency, .. }: &Drafted,
    today: &Today,
    latency: Option<f64>,
    notes: &mut Vec<String>,
) -> String {
    let (is_single, longest) = (queues.len() == 1, queues.iter().map(Queue::seconds).fold(0.0, f64::max));
    let startup = today.warmup.unwrap_or(STARTUP);
    let from_zero = |seconds: f64| 60.0 + startup + 2.0 * seconds;
    let roomy = |seconds: f64| (from_zero(seconds) / 60.0).ceil().max(USUAL_LATENCY / 60.0) * 60.0;
    let is_too_slow = |queue: &Queue| latency.is_some_and(|latency| queue.seconds() >= latency);
    for queue in queues.iter().filter(|queue| is_too_slow(queue)) {
        let (name, takes, instead) = (&queue.name, Seconds(queue.seconds()), Seconds(roomy(queue.seconds())));
        let verb = if queue.sample.is_some() { "takes" } else { "is guessed to take" };
        notes.push(format!(
            "A job in {name:?} {verb} {takes}, which --latency has no room for. Its promise is drafted as {instead}."
        ));
    }
    let latency = latency.filter(|_| !queues.iter().all(is_too_slow));
    let promise = latency.unwrap_or(roomy(longest));
    let text = sources(queues, |queue| {
        let own_promise =
            (is_too_slow(queue) && latency.is_some()).then(|| format!(", latency: {}s", roomy(queue.seconds())));
        let keys = format!(", duration: {}s{}", queue.seconds(), own_promise.unwrap_or_default());
        if is_single { Default::default() } else { (keys, queue.grounds()) }
    });
    // Nearly every fleet has one, and on the terminal they would bury the notes.
    let targets = today.policies.iter().filter_map(|policy| {
        let (name, target, metric) = (&policy.name, policy.target?, &policy.metrics.series.first()?.name);
        let why =
            format!("The target of {name:?}, {target}, is not carried over, since `direct` sizes from `latency`.");
        let meaning = match signal(&policy.metrics) {
            Some(signal) if signal.per_worker => {
                format!("That target means a wait of about {}.", Seconds(target * longest))
            }
            _ => format!("It is a target for {metric}."),
        };
        Some(comment(4, &why) + &comment(4, &meaning))
    });
    notes.extend(today.notes.iter().cloned());

    let fleet = match &today.fleet {
        Fleet::Asg(name) => format!("asg: {{name: {}}}", quoted(name)),
        Fleet::EcsService(service) => {
            format!("ecs_service: {{cluster: {}, name: {}}}", quoted(&service.cluster.0), quoted(&service.name.0))
        }
        Fleet::EcsTasks(_) => String::new(),
    };
    let names = Vec::from_iter(today.policies.iter().map(|policy| &policy.name));
    let sized_by = if names.is_empty() { String::new() } else { format!("sized today by {names:?}") };
    let needs_spares = queues.iter().any(|queue| !is_too_slow(queue) && promise < from_zero(queue.seconds()));
    let has_schedules = !today.schedules.is_empty();
    let as_now = match (today.has_moving_bounds, has_schedules) {
        (true, _) => "guess: scheduled actions change it",
        (_, true) => "outside the schedules",
        _ => "as it is now",
    };
    // A maximum of 0 only switches the fleet off for a while.
    let max = today.bounds.max.filter(|&max| max > 0 || has_schedules);
    let mut keys = String::new();
    let mut add = |key: String, why: &str| keys += &line(4, key, why);
    add(format!("fleet: {{{fleet}}}"), &sized_by);
    add("control: direct".into(), "");
    add(format!("latency: {promise}s"), latency.map_or("guess: what do you promise?", |_| ""));
    if needs_spares {
        add("on_time: 99%".into(), "guess: a boot and a slow job would break the promise, so keep spare workers");
    }
    if is_single {
        add(format!("duration: {longest}s"), &queues[0].grounds());
    }
    add(
        format!("startup: {startup}s"),
        today.warmup.map_or("guess; learned once it is live", |_| "today's instance warm-up"),
    );
    let why = concurrency.map_or("guess: messages that one worker works on at once", |_| "as the live workers say");
    add(format!("concurrency: {}", concurrency.unwrap_or(1)), why);
    add(format!("min: {}", today.bounds.min), as_now);
    add(format!("max: {}", max.unwrap_or((2 * today.size).max(10))), max.map_or("guess", |_| as_now));
    safe_scale_in(queues, today, longest, notes).inspect(|(key, why)| add(key.clone(), why));
    add("shadow: true".into(), "");
    if has_schedules {
        add("schedules:".into(), "from the scheduled actions");
    }
    let schedules = today.schedules.iter().map(|keys| line(6, format!("- {{{keys}}}"), ""));
    text + &keys
        + &String::from_iter(schedules.chain(targets).chain(today.is_all_spot.then(|| fallback_offer(&today.fleet))))
}

/// The key that lets the fleet shrink while jobs run, where a removed worker has no time to finish them.
fn safe_scale_in(queues: &[Queue], today: &Today, mean_job: f64, notes: &mut Vec<String>) -> Option<(String, String)> {
    // A slow job takes twice the mean, and one that was not measured may take any time.
    let slow_job = queues.iter().all(|queue| queue.sample.is_some()).then_some((2.0 * mean_job).ceil());
    let grace = Seconds(today.grace);
    let key =
        |key: &str, what: &str| Some((key.to_owned(), format!("guess: a removed worker gets only {grace}, so {what}")));
    let advice = match slow_job.map(Seconds) {
        Some(job) if job.0 <= grace.0 => return None,
        _ if queues.iter().all(|queue| queue.can_drain) => {
            return key("scale_in: drain", "workers finish their jobs first");
        }
        Some(job) if Some(job.0) <= today.fleet.abilities().longest_grace => {
            format!("set `stopTimeout` to {job} in the task definition")
        }
        _ if queues.iter().all(|queue| queue.kind == "sqs") => {
            return key("guard: true", "run the workers under `guard`");
        }
        // Only the team knows whether its workers stop gracefully, so this is not drafted.
        _ => "run workers that finish their jobs on a signal under `guard`, and set `guard: true`".to_owned(),
    };
    notes.push(format!("A removed worker gets only {grace}. For the fleet to shrink while jobs run, {advice}."));
    None
}

/// On one line, whatever the names in it hold.
fn comment(indent: usize, text: &str) -> String {
    line(indent, format!("# {}", text.replace(char::is_control, " ")), "")
}

fn fallback_offer(fleet: &Fleet) -> String {
    let twin = match fleet {
        Fleet::EcsService(service) => format!("ecs_service: {{cluster: {}, name: NAME}}", quoted(&service.cluster.0)),
        _ => "asg: {name: NAME}".to_owned(),
    };
    let why = "# This fleet is all Spot, and AWS buys nothing else when that runs out. Name an On-Demand twin:";
    line(4, why.to_owned(), "") + &line(4, format!("# fallback: {{fleet: {{{twin}}}}}"), "")
}

fn line(indent: usize, text: String, comment: &str) -> String {
    let comment = if comment.is_empty() { String::new() } else { format!("  # {comment}") };
    format!("{:indent$}{text}{comment}\n", "")
}
