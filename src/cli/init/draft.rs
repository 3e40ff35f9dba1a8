//! A commented configuration from what was found. Whatever was not measured or read is marked as a guess.

use std::collections::HashSet;

use super::survey::Measured;
use crate::model::{Fleet, SHORT_JOB, brief};

const USUAL_DURATION: f64 = 30.0;
const USUAL_LATENCY: f64 = 300.0;
const STARTUP: f64 = 90.0;

const HEAD: &str = "\
# Drafted by `backlog-scaler init`. Check each line marked `guess`.
# In shadow a scaler only publishes what it would do. To cut one over, suspend its fleet's
# policies and delete its `shadow` line.
defaults:
  control: direct
";

pub fn write(found: &[Measured], unpaired: &[Fleet], latency: Option<f64>) -> String {
    let mut text =
        HEAD.to_owned() + &line(2, format!("startup: {STARTUP}s"), "guess; learned once it is live") + "scalers:\n";
    let mut names = HashSet::new();
    for measured in found {
        let queue = &measured.pair.queues[0].name;
        let mut candidates = (1..).map(|n| if n == 1 { queue.clone() } else { format!("{queue}-{n}") });
        text += &scaler(&candidates.find(|name| names.insert(name.clone())).unwrap_or_default(), measured, latency);
    }
    text.extend(unpaired.iter().map(|fleet| format!("# Left out, since its policies name no queue: {fleet}.\n")));
    text
}

fn scaler(
    name: &str,
    Measured { pair, durations, bounds, size, is_all_spot }: &Measured,
    latency: Option<f64>,
) -> String {
    let seconds = |place: usize| durations[place].map_or(USUAL_DURATION, |belief| brief(belief.seconds).max(0.01));
    let grounds = |place: usize| {
        durations[place].map_or("guess: too few messages to measure".to_owned(), |belief| {
            format!("measured over {} messages", belief.messages)
        })
    };
    let (is_single, longest) = (pair.queues.len() == 1, (0..pair.queues.len()).map(seconds).fold(0.0, f64::max));

    let mut text = line(2, format!("- name: {}", quoted(name)), "") + "    sources:\n";
    for (place, queue) in pair.queues.iter().enumerate() {
        let address = match (&queue.url, &queue.region, &queue.account) {
            (Some(url), ..) => url.clone(),
            (None, Some(region), Some(account)) => format!("arn:aws:sqs:{region}:{account}:{}", queue.name),
            _ => queue.name.clone(),
        };
        let (own, why) =
            if is_single { Default::default() } else { (format!(", duration: {}s", seconds(place)), grounds(place)) };
        text += &line(6, format!("- sqs: {{queue: {}{own}}}", quoted(&address)), &why);
    }
    let fleet = match &pair.fleet {
        Fleet::Asg(name) => format!("asg: {{name: {}}}", quoted(name)),
        Fleet::EcsService(service) => {
            format!("ecs_service: {{cluster: {}, name: {}}}", quoted(&service.cluster.0), quoted(&service.name.0))
        }
        Fleet::EcsTasks(_) => String::new(),
    };
    let today = if pair.policies.is_empty() { String::new() } else { format!("sized today by {:?}", pair.policies) };
    let from_zero = 60.0 + STARTUP + 2.0 * longest;
    let promise = latency.unwrap_or((from_zero / 60.0).ceil().max(USUAL_LATENCY / 60.0) * 60.0);
    // A slow message takes twice the mean, and one that was not measured may take any time.
    let scale_in =
        if durations.iter().all(Option::is_some) && 2.0 * longest <= SHORT_JOB { "gradual" } else { "when-idle" };
    let keys = [
        Some((format!("fleet: {{{fleet}}}"), today)),
        Some((format!("latency: {promise}s"), latency.map_or("guess: what do you promise?", |_| "").to_owned())),
        (promise < from_zero)
            .then(|| ("on_time: 99%".to_owned(), "guess: a boot takes too long, so spare workers are kept".to_owned())),
        is_single.then(|| (format!("duration: {}s", seconds(0)), grounds(0))),
        Some(("concurrency: 1".to_owned(), "guess: messages that one worker holds at once".to_owned())),
        Some((format!("min: {}", bounds.min), "as it is now".to_owned())),
        Some((
            format!("max: {}", bounds.max.unwrap_or((2 * size).max(10))),
            bounds.max.map_or("guess", |_| "as it is now").to_owned(),
        )),
        Some((format!("scale_in: {scale_in}"), "guess: see \"Keeping jobs alive\" in the manual".to_owned())),
        Some(("shadow: true".to_owned(), String::new())),
    ];
    text.extend(keys.into_iter().flatten().map(|(key, why)| line(4, key, &why)));
    text.extend(is_all_spot.then(|| fallback_offer(&pair.fleet)));
    text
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

/// Bare where YAML could take it for nothing else.
fn quoted(text: &str) -> String {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let is_keyword = ["null", "true", "false", "yes", "no", "on", "off", "y", "n", "nan", "inf"]
        .contains(&text.to_lowercase().as_str());
    if is_word && !is_keyword { text.to_owned() } else { serde_json::json!(text).to_string() }
}
