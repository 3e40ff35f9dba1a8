//! What the days are built from.

use backlog_scaler_core::config::Config;
use backlog_scaler_core::model::{Code, HOUR, ScaleIn, Scaler};
use backlog_scaler_core::simulate::trace::Message;
use backlog_scaler_core::simulate::{Conditions, Mishaps};
use backlog_scaler_gauntlet::{Run, Scenario, Tick};
use proptest::test_runner::{Config as Cases, RngSeed};

pub const SQS: &str = "[{sqs: {queue: q}}]";

pub fn seeded(cases: u32) -> Cases {
    Cases { rng_seed: RngSeed::Fixed(1), cases, failure_persistence: None, max_shrink_iters: 0, ..Default::default() }
}

/// Its `keys` are separated by `; `.
pub fn scaler_on(sources: &str, fleet: &str, keys: &str) -> Scaler {
    let keys = keys.replace("; ", "\n  ");
    let text = format!("scalers:\n  name: a\n  sources: {sources}\n  fleet: {fleet}\n  {keys}");
    Config::parse("a day", &text).unwrap().strict().unwrap().scalers.remove(0)
}

/// A `direct` scaler on a group. Unless `settings` say otherwise: 5 minutes, jobs of 25 s, and boots of 90 s.
pub fn direct(sources: &str, settings: &str) -> Scaler {
    let usual = ["control: direct", "scale_in: gradual", "latency: 300", "duration: 25", "startup: 90"];
    let is_unset = |line: &&str| !settings.contains(line.split(' ').next().unwrap());
    let lines: Vec<_> = usual.into_iter().filter(is_unset).chain([settings]).collect();
    scaler_on(sources, "{asg: {name: g}}", &lines.join("; "))
}

/// The same, with `scale_in` left out.
pub fn by_default(sources: &str, settings: &str) -> Scaler {
    Scaler { scale_in: ScaleIn::WhenSafe, ..direct(sources, settings) }
}

/// Three hours in which all is as the scaler is told, but for the mishaps.
pub fn world(scaler: Scaler, mut messages: Vec<Message>, mishaps: Mishaps) -> Scenario {
    messages.sort_by(|a, b| a.arrival.total_cmp(&b.arrival));
    let conditions = Conditions {
        queues: scaler.queues.iter().map(|queue| (queue.label.clone(), queue.latency.unwrap())).collect(),
        startup: scaler.startup.unwrap(),
        concurrency: scaler.slots as usize,
        max: scaler.bounds.max.unwrap_or(1000),
        is_lifelike: true,
        end: Some(3.0 * HOUR),
        phase: 23.0,
        mishaps: Mishaps { visibility: mishaps.visibility.max(120.0), ..mishaps },
        ..Conditions::default()
    };
    Scenario::new(scaler, conditions, messages)
}

/// Chance arrivals for two and a half hours, whose durations vary by a fifth.
pub fn flow(seed: u64, a_minute: f64, duration: f64) -> Vec<Message> {
    let (mut dice, mut arrival) = (fastrand::Rng::with_seed(seed), 0.0);
    let messages = std::iter::repeat_with(|| {
        arrival -= 60.0 / a_minute * (1.0 - dice.f64()).ln();
        Message { arrival, duration: duration * (0.8 + 0.4 * dice.f64()), ..Message::default() }
    });
    messages.take_while(|message| message.arrival < 2.5 * HOUR).collect()
}

pub fn batch(minute: f64, count: usize, duration: f64) -> Vec<Message> {
    vec![Message { arrival: 60.0 * minute, duration, ..Message::default() }; count]
}

pub fn bottleneck(slots: f64) -> Mishaps {
    Mishaps { ceiling: Some(slots), ..Mishaps::default() }
}

pub fn sidekiq(queues: &[&str]) -> String {
    let source = |queue: &&str| format!("{{redis: {{url: 'redis://a', layout: sidekiq, queue: {queue}}}}}");
    format!("[{}]", queues.iter().map(source).collect::<Vec<_>>().join(", "))
}

pub fn on_queue(queue: u16, messages: Vec<Message>) -> Vec<Message> {
    messages.into_iter().map(|message| Message { queue, ..message }).collect()
}

pub fn between(run: &Run, from_minute: f64, to_minute: f64) -> impl Iterator<Item = &Tick> + Clone {
    run.ticks.iter().filter(move |tick| (from_minute..to_minute).contains(&(tick.at / 60.0)))
}

pub fn peak<'a>(ticks: impl IntoIterator<Item = &'a Tick>) -> u32 {
    ticks.into_iter().map(|tick| tick.size).max().unwrap()
}

pub fn said(tick: &Tick, code: Code) -> Option<&str> {
    tick.reasons.iter().find(|reason| reason.code == code).map(|reason| reason.text.as_str())
}

pub fn ever(run: &Run, code: Code) -> bool {
    run.ticks.iter().any(|tick| said(tick, code).is_some())
}

/// The seconds that one message is believed to take.
pub fn duration(tick: &Tick) -> f64 {
    let text = said(tick, Code::Duration).unwrap();
    text.split(' ').find_map(|word| word.parse().ok()).unwrap()
}
