mod drill;
mod spot;

use super::trace::{self, Message, burst};
use super::*;
use crate::config::tests::{scaler_every, scaler_on};

fn conditions() -> Conditions {
    let mishaps = Mishaps { visibility: 120.0, ..Mishaps::default() };
    Conditions {
        queues: vec![("q".into(), 300.0)],
        startup: 90.0,
        concurrency: 1,
        max: 1000,
        mishaps,
        ..Conditions::default()
    }
}

fn trials(scaler: &Scaler, conditions: Conditions, messages: &[Message]) -> [Trial; 3] {
    let duration = scaler.queues[0].duration.unwrap();
    let experiment = Experiment { scaler, conditions, duration, queue_length: Some(6.0), forget_every: None };
    experiment.run(&Trace { messages: messages.to_vec(), origin: None }, |_| {})
}

fn compare(settings: &str, interval: f64, conditions: Conditions, messages: &[Message]) -> [Score; 3] {
    trials(&scaler_every(interval, settings), conditions, messages).map(|trial| trial.score)
}

fn parse(text: &str, usual: Option<f64>) -> anyhow::Result<Vec<Message>> {
    trace::parse(text, &[("q", usual)]).map(|trace| trace.messages)
}

/// One message every so many seconds, for an hour.
fn flow(every: f64, duration: f64) -> Vec<Message> {
    (0..(3600.0 / every) as u32)
        .map(|n| Message { arrival: f64::from(n) * every, duration, ..Message::default() })
        .collect()
}

fn redis(layout: &str) -> String {
    format!("[{{redis: {{url: 'redis://a', layout: {layout}, queue: q}}}}]")
}

fn direct(duration: f64) -> String {
    format!("control: direct; scale_in: gradual; latency: 300; startup: 90; duration: {duration}")
}

#[test]
fn the_recipe_reproduces_the_published_tests() {
    for (duration, instances, seconds) in [(25.0, 4, 519.0), (50.0, 8, 569.0)] {
        let [_, recipe, _] =
            compare(&direct(duration), 60.0, Conditions { min: 1, ..conditions() }, &burst(50, duration).unwrap());
        assert_eq!((recipe.peak, recipe.worst_seconds), (instances, seconds));
    }
}

#[test]
fn direct_finishes_any_burst_in_time_and_returns_to_zero() {
    for (count, duration, interval, concurrency) in
        [(1, 25.0, 60.0, 1), (50, 50.0, 60.0, 1), (900, 2.0, 60.0, 1), (400, 7.0, 10.0, 1), (333, 100.0, 30.0, 4)]
    {
        let settings = format!("{}; concurrency: {concurrency}", direct(duration));
        let [ours, ..] =
            compare(&settings, interval, Conditions { concurrency, ..conditions() }, &burst(count, duration).unwrap());
        assert_eq!((ours.on_time, ours.final_capacity), (1.0, 0), "{count} of {duration} s");
    }
}

#[test]
fn a_rule_that_never_wakes_strands_its_messages() {
    let [ours, recipe, _] = compare("latency: 300; duration: 25", 60.0, conditions(), &burst(3, 25.0).unwrap());
    assert_eq!((ours.stranded, recipe.stranded, recipe.on_time), (0, 3, 0.0));
}

#[test]
fn a_killed_message_starts_again() {
    // The oldest worker takes the long message, and is the one removed when the others are done.
    let mut messages = burst(4, 100.0).unwrap();
    messages[0].duration = 1000.0;
    let run = |kill: bool| {
        compare(&direct(100.0), 60.0, Conditions { grace: kill.then_some(0.0), ..conditions() }, &messages)
            .map(|o| (o.interrupted, o.worst_seconds))[0]
    };
    let (finished, killed) = (run(false), run(true));
    assert_eq!((finished, killed.0), ((1, 1149.0), 1));
    assert!(killed.1 > 1300.0, "{killed:?}");
}

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    let expected =
        [(1.5, 20.0), (1200.25, 7.5)].map(|(arrival, duration)| Message { arrival, duration, ..Message::default() });
    for text in [
        "arrival,duration\n1.5,20\n1200.25,7.5",
        "\u{feff}Arrival ; Duration (s)\r\n1,5;20\r\n\r\n;\r\n1.200,25;7,5\r\n",
        "Jobs of Monday\n\nid\tDURATION\tarrival_time\nb\t7.5\t1200.25\na\t20s\t1.5\n",
        "arrival,duration,\n\"1,5\",,\n\"1,200.25\",00:00:07.5,\n",
        "arrival,duration\n2026-03-01T09:00:01.5Z,20\n2026-03-01T10:20:00.25+01:00,7.5",
        "arrival,duration\n2026/03/01 09:00:01.5,20\n2026-03-01 09:20:00.25 UTC,7.5",
        "arrival,duration\n14/03/2026 09:00:01.5,20\n14/03/2026 09:20:00.25,7.5",
        "arrival,duration\n3/14/2026 9:00:01.5 AM,20\n3/14/2026 9:20:00.25 AM,7.5",
        "arrival,duration\n01.03.2026 09:00:01.5,20\n1 Mar 2026 09:20:00.25,7.5",
        "arrival,duration\n1772355601.5,20\n1772356800.25,7.5",
    ] {
        assert_eq!(parse(text, Some(20.0)).unwrap(), expected, "{text}");
    }
    assert_eq!(parse("arrival\n1,5\n", Some(20.0)).unwrap(), expected[..1]);
}

#[test]
fn a_number_that_fits_both_notations_follows_the_rest_of_its_file() {
    for (text, arrival) in [
        ("arrival;duration\n1.300;2,5", 1300.0),
        ("arrival;duration\n1,300;2,5", 1.3),
        ("arrival,duration\n\"1,300\",2.5", 1300.0),
        ("arrival;duration\n1.300;0.250", 1.3),
        ("arrival,duration\n# in seconds\n1.300,2", 1.3),
        ("arrival;duration\n1.300.000;2", 1_300_000.0),
    ] {
        assert_eq!(parse(text, None).unwrap()[0].arrival, arrival, "{text}");
    }
    assert_eq!(parse("arrival\n12/03/2026 23:59\n13/03/2026 00:01", Some(1.0)).unwrap()[1].arrival, 120.0);
}

#[test]
fn a_bad_trace_is_refused_with_its_cause() {
    for (text, cause) in [
        ("1,2\n3,4", "no header"),
        ("arrival,duration\n", "no messages"),
        ("arrival,duration\n1,2\nsoon,2", "line 3: the arrival \"soon\""),
        ("arrival,duration\n01/02/2026 10:00,2", "the day or the month first"),
        ("arrival,duration\n1,-2", "the duration \"-2\""),
        ("arrival,duration\n1,NaN", "the duration \"NaN\""),
        ("arrival;duration\n1,234;2", "decimal mark or a thousands separator"),
        ("arrival;duration\n1.234;2", "decimal mark or a thousands separator"),
        ("arrival,duration\n1,2\n#DIV/0!,2", "line 3: the arrival \"#DIV/0!\""),
        ("arrival,duration\n1,5,2,5", "more cells than the header"),
        ("arrival,duration_ms\n1,2", "\"duration_ms\" is unclear"),
        ("arrival\n1", "no duration"),
        ("arrival,duration\n1772355601500,2", "milliseconds"),
        ("arrival,duration\n0,1\n9000000,1", "limit of 92"),
        ("arrival,duration\n46085.41667,2\n46085.5,2", "a spreadsheet's day numbers"),
        ("arrival,duration,enqueued\n5,2,9", "enqueued after its arrival"),
    ] {
        let error = format!("{:#}", parse(text, None).unwrap_err());
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn a_long_cell_is_not_repeated_whole() {
    let long = "9x".repeat(100_000);
    for text in [
        format!("arrival,duration\n{long},2"),
        format!("arrival,duration\n1,{long}"),
        format!("arrival,duration{long}\n1,2"),
    ] {
        assert!(format!("{:#}", parse(&text, None).unwrap_err()).len() < 300);
    }
}

#[test]
fn a_trace_names_its_queues_and_when_jobs_were_scheduled() {
    let queues = [("fast", Some(1.0)), ("slow", Some(9.0))];
    let messages = trace::parse("Queue;Arrival;Enqueued at\nSLOW;70;10\n;5;", &queues).unwrap().messages;
    let read: Vec<_> = messages.iter().map(|message| (message.queue, message.duration, message.notice)).collect();
    assert_eq!(read, [(0, 1.0, 0.0), (1, 9.0, 60.0)]);
    assert!(format!("{:#}", trace::parse("arrival,queue\n1,other", &queues).unwrap_err()).contains("fast, slow"));
}

#[test]
fn the_scaler_sees_only_what_its_source_shows() {
    let on_time = |layout| {
        let scaler = scaler_on(&redis(layout), "{asg: {name: g}}", &direct(10.0));
        trials(&scaler, conditions(), &flow(4.0, 100.0))[0].score.on_time
    };
    let [counted, timed, blind] = ["sidekiq", "bullmq", "laravel"].map(on_time);
    assert!(counted > 0.5 && timed > 0.5 && blind < 0.1, "{counted} {timed} {blind}");
}

#[test]
fn prefetch_and_the_loss_of_spot_capacity_cost_few_messages() {
    let usual = conditions().mishaps;
    let incidents = vec![(1800.0, Incident::HalfReclaimed)];
    for (mishaps, lost) in [(Mishaps { prefetch: 4, ..usual.clone() }, 0..1), (Mishaps { incidents, ..usual }, 3..9)] {
        let [ours, ..] = compare(&direct(25.0), 60.0, Conditions { mishaps, ..conditions() }, &flow(2.5, 25.0));
        assert!(ours.on_time > 0.97 && ours.peak < 30 && lost.contains(&ours.lost), "{ours:?}");
    }
}

#[test]
fn a_real_slowdown_is_not_taken_for_saturation() {
    for (every, after) in [(2.5, 100.0), (10.0, 100.0), (1.0, 60.0), (5.0, 50.0)] {
        let mut messages = flow(every, 25.0);
        messages.iter_mut().filter(|message| message.arrival > 1500.0).for_each(|message| message.duration = after);
        let [ours, ..] = trials(&scaler_every(60.0, &direct(25.0)), conditions(), &messages);
        assert!(
            ours.score.on_time > 0.8 && !ours.codes.unwrap().contains(&"saturated".into()),
            "{every} {:?}",
            ours.score
        );
    }
}

#[test]
fn a_batch_of_heavier_jobs_is_given_its_workers() {
    let mut messages = flow(2.5, 25.0);
    messages.extend(vec![Message { arrival: 1801.0, duration: 100.0, ..Message::default() }; 2000]);
    messages.sort_by(|a, b| a.arrival.total_cmp(&b.arrival));
    let [ours, ..] = compare(&direct(25.0), 60.0, conditions(), &messages);
    assert!(ours.worst_seconds < 1200.0, "{ours:?}");
}

#[test]
fn a_loose_queues_batch_is_spread_over_its_time() {
    let sources = "[{sqs: {queue: a}}, {sqs: {queue: b, latency: 1h}}]";
    let scaler = scaler_on(sources, "{asg: {name: g}}", &direct(25.0));
    let mut messages = vec![Message { arrival: 0.0, duration: 25.0, queue: 1, ..Message::default() }; 1000];
    messages.extend(flow(10.0, 25.0));
    let queues = vec![("a".into(), 300.0), ("b".into(), 3600.0)];
    let [ours, ..] = trials(&scaler, Conditions { queues, ..conditions() }, &messages).map(|trial| trial.score);
    assert!(ours.on_time == 1.0 && ours.peak <= 16, "{ours:?}");
}

#[test]
fn a_batch_that_stops_coming_costs_nothing_after_three_periods() {
    let batch = |hour: u32| {
        vec![Message { arrival: f64::from(hour) * 3600.0 + 5.0, duration: 10.0, ..Message::default() }; 200]
    };
    let messages = [(1..6).flat_map(batch).collect(), batch(12)[..1].to_vec()].concat();
    let settings = "control: direct; scale_in: gradual; latency: 120; startup: 180; duration: 10; on_time: 99%";
    let conditions = Conditions { queues: vec![("q".into(), 120.0)], startup: 180.0, ..conditions() };
    let [ours, ..] = trials(&scaler_every(60.0, settings), conditions, &messages);
    let is_ready =
        |hour: &u32| ours.samples.iter().any(|sample| sample.at == f64::from(*hour) * 3600.0 && sample.capacity > 10.0);
    assert_eq!((1..=12).filter(is_ready).collect::<Vec<_>>(), [3, 4, 5, 6, 7]);
}
