use super::trace::{burst, parse};
use super::*;
use crate::config::tests::scaler;

const CONDITIONS: Conditions =
    Conditions { latency: 300.0, startup: 90.0, concurrency: 1, min: 0, max: 1000, kill: false };

fn compare(settings: &str, interval: f64, conditions: Conditions, messages: &[Message]) -> [Score; 3] {
    let scaler = &scaler(settings);
    let duration = scaler.duration.unwrap().0;
    let experiment = Experiment { scaler, interval, conditions, duration, queue_length: None, forget_every: None };
    experiment.run(messages, |_| {}).map(|run| run.outcome)
}

fn direct(duration: f64) -> String {
    format!("control: direct; scale_in: gradual; latency: 300; startup: 90; duration: {duration}")
}

#[test]
fn the_recipe_reproduces_the_published_tests() {
    for (duration, instances, seconds) in [(25.0, 4, 519.0), (50.0, 8, 569.0)] {
        let [_, recipe, _] =
            compare(&direct(duration), 60.0, Conditions { min: 1, ..CONDITIONS }, &burst(50, duration).unwrap());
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
            compare(&settings, interval, Conditions { concurrency, ..CONDITIONS }, &burst(count, duration).unwrap());
        assert_eq!((ours.on_time, ours.final_capacity), (1.0, 0), "{count} of {duration} s");
    }
}

#[test]
fn a_rule_that_never_wakes_strands_its_messages() {
    let [ours, recipe, _] = compare("latency: 300; duration: 25", 60.0, CONDITIONS, &burst(3, 25.0).unwrap());
    assert_eq!((ours.stranded, recipe.stranded, recipe.on_time), (0, 3, 0.0));
}

#[test]
fn a_killed_message_starts_again() {
    // The oldest worker takes the long message, and is the one removed when the others are done.
    let mut messages = burst(4, 100.0).unwrap();
    messages[0].duration = 1000.0;
    let run = |kill| {
        compare(&direct(100.0), 60.0, Conditions { kill, ..CONDITIONS }, &messages)
            .map(|o| (o.interrupted, o.worst_seconds))[0]
    };
    let (finished, killed) = (run(false), run(true));
    assert_eq!((finished, killed.0), ((1, 1149.0), 1));
    assert!(killed.1 > 1300.0, "{killed:?}");
}

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    let expected = [(1.5, 20.0), (1200.25, 7.5)].map(|(arrival, duration)| Message { arrival, duration });
    for text in [
        "arrival,duration\n1.5,20\n1200.25,7.5",
        "\u{feff}Arrival ; Duration (s)\r\n1,5;20\r\n\r\n;\r\n1.200,25;7,5\r\n",
        "Jobs of Monday\n\nid\tDURATION\tarrival_time\nb\t7.5\t1200.25\na\t20s\t1.5\n",
        "arrival,duration,\n\"1,5\",,\n\"1,200.25\",00:00:07.5,\n",
        "arrival,duration\n2026-03-01T09:00:01.5Z,20\n2026-03-01T10:20:00.25+01:00,7.5",
        "arrival,duration\n2026/03/01 09:00:01.5,20\n2026-03-01 09:20:00.25 UTC,7.5",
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
}

#[test]
fn a_bad_trace_is_refused_with_its_cause() {
    for (text, cause) in [
        ("1,2\n3,4", "no header"),
        ("arrival,duration\n", "no messages"),
        ("arrival,duration\n1,2\nsoon,2", "line 3: the arrival \"soon\""),
        ("arrival,duration\n01/02/2026 10:00,2", "such as 2026-03-01T09:30:00Z"),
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
    ] {
        let error = format!("{:#}", parse(text, None).unwrap_err());
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn a_title_stays_text_in_the_page() {
    let page = html::page(&[html::Chapter { title: "<script>", latency: 1.0, runs: &[] }], "");
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
}
