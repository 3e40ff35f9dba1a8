use super::*;
use crate::model::{Mode, Starts};

const HEAD: &str = "scalers:\n  - name: a\n    sources: [{sqs: {queue: q}}]\n    fleet: {asg: {name: g}}\n";

/// A configuration with one scaler on a queue and a group, and the keys in `more`, separated by `; `.
fn document(more: &str) -> String {
    more.split("; ").fold(HEAD.to_owned(), |text, line| format!("{text}    {line}\n"))
}

pub fn scaler(more: &str) -> Scaler {
    scaler_every(60.0, more)
}

pub fn scaler_every(interval: f64, more: &str) -> Scaler {
    read(&format!("interval: {interval}\n{}", document(more))).unwrap().scalers.remove(0)
}

/// As [`scaler`], with other `sources` and another `fleet`.
pub fn scaler_on(sources: &str, fleet: &str, more: &str) -> Scaler {
    let text = document(more).replace("[{sqs: {queue: q}}]", sources).replace("{asg: {name: g}}", fleet);
    read(&text).unwrap().scalers.remove(0)
}

fn read(text: &str) -> Result<Config, String> {
    Config::parse("test", text).and_then(Config::strict).map_err(|problem| problem.to_string())
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = document("latency: 5m; duration: 10s; max: 7; scale_in: when-idle; shadow: true");
    let json = r#"{"scalers": [{"name": "a", "sources": [{"sqs": {"queue": "q"}}], "fleet": {"asg": {"name": "g"}},
        "latency": 300, "duration": "10", "max": "7", "scale_in": "when-idle", "shadow": true, "min": null}]}"#;
    for saved in [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}# é\n---\n{clean}\n\n"),
        clean.replace("5m", "300s").replace('7', "'7'").replace("true", "\"True\""),
        clean.replace("5m", "300").replace("when-idle", "When_Idle").replace("true", "yes"),
        clean.replace("5m", "5M").replace("10s", "10 seconds").replace("sqs", "SQS"),
        json.to_owned(),
        json.replace("\"7\"", "7.0"),
        format!("\u{feff}{}", json.replace("        ", "\t")),
    ] {
        assert_eq!(read(&saved).map(|c| c.scalers), read(&clean).map(|c| c.scalers), "{saved}");
    }
}

#[test]
fn a_name_that_looks_like_a_number_keeps_its_spelling() {
    for name in ["007", "1.10", "1e3", "0x10", "no"] {
        assert_eq!(read(&HEAD.replace("name: a", &format!("name: {name}"))).unwrap().scalers[0].name, name);
    }
}

#[test]
fn a_mistake_is_named_with_its_line_key_and_fix() {
    for (more, expected) in [
        ("latancy: 5m", "line 5: `latancy`: unknown key; did you mean `latency`?"),
        ("max: 3; latency: soon", "line 6: `latency`: expected a length of time"),
        ("duration: -5", "`duration`: expected a length of time"),
        ("max: 2.5", "`max`: expected a whole number"),
        ("target: 1,5", "`target`: expected a number such as 12 or 2.5"),
        ("target: 0", "`target`: must be above 0"),
        ("min: 3; max: 2", "line 5: `min`: cannot be above `max`"),
        ("control: diretc", "did you mean `direct`?"),
        ("control: retarget", "`control.retarget`: expected keys and values"),
        ("metric: {dimensions: {Team: ''}}", "`metric.dimensions.Team`: CloudWatch takes 1 to 1024"),
        ("control: {steps: {max: 3}}; scale_in: never", "`control.steps.scale_out_above`: missing"),
        ("latency: 5m; duration: 25s; startup: 90s", "210 s for the policy to react leaves no time"),
        ("latency: 5m; duration: 25s; startup: 90s", "`control: direct`, `interval: 10s`"),
        ("max: 1; max: 2", "line 6"),
        ("on_time: 99%", "`on_time`: it needs spare workers"),
        ("on_time: most", "expected a share from 50% to 100%"),
        ("scale_in: drain", "`drain` needs `direct` or `steps`"),
        ("control: direct; latency: 5m; duration: 9s; scale_in: drain", "does not show which hosts hold a job"),
        ("schedules: {cron: 0 9 * * ? *, for: 1h, min: 2}", "`schedules.0.cron`: expected five fields"),
        ("schedules: {cron: 0 9 * * *, for: 1h, min: 20}", "`schedules`: a schedule needs a target"),
        ("schedules: {cron: 0 9 30 2 *, for: 1h, min: 2}", "matches no date"),
        ("schedules: {cron: 0 9 * * *, zone: Paris, for: 1h, min: 2}", "such as Europe/Paris"),
        ("schedules: {from: '2027-01-05 09:00', for: 1h, min: 2}", "is in no zone"),
        ("max: 5; schedules: {cron: 0 9 * * *, for: 1h, min: 6}", "a schedule may have its own"),
    ] {
        let error = read(&document(more)).unwrap_err();
        assert!(error.contains(expected), "{more}: {error}");
    }
}

#[test]
fn ecs_is_not_offered_a_faster_interval() {
    let on_ecs = document("latency: 5m; duration: 25s; startup: 90s").replace("asg: {", "ecs_service: {cluster: c, ");
    let error = read(&format!("interval: 10s\n{on_ecs}")).unwrap_err();
    assert!(error.contains("210 s") && !error.contains("interval"), "{error}");
}

#[test]
fn an_invalid_scaler_is_rejected_alone() {
    let config = Config::parse("test", &format!("{HEAD}  - {{name: b, sources: 3}}\n")).unwrap();
    assert_eq!((config.scalers.len(), config.rejected[0].0.as_str()), (1, "b"));
}

#[test]
fn a_name_a_metric_and_a_fleet_have_one_owner() {
    let twice = |more: &str, second: &str| {
        let first = document(more);
        read(&format!("{first}{}", first.replace("scalers:\n", "").replace("name: a", second)))
    };
    assert!(twice("", "name: a").unwrap_err().contains("already is named"));
    assert!(twice("metric: {dimensions: {A: b}}", "name: b").unwrap_err().contains("already publishes"));
    let direct = "control: direct; latency: 5m; duration: 9s; scale_in: never";
    assert!(twice(direct, "name: b").unwrap_err().contains("already controls group \"g\""));
    assert_eq!(twice(direct, "name: b\n    shadow: true").unwrap().scalers.len(), 2);
}

#[test]
fn limits_are_stated_and_enforced() {
    let many: String =
        (0..=MOST_ENTRIES).map(|n| format!("- {{name: s{n}, sources: {{sqs: {{queue: q}}}}}}\n")).collect();
    assert!(read(&format!("scalers:\n{many}")).unwrap_err().contains("limit of 1000"));
    assert!(read(&"#".repeat(MOST_BYTES + 1)).unwrap_err().contains("limit of 1 MiB"));
}

#[test]
fn no_error_repeats_a_password() {
    for source in [
        "redis: {url: 'redis://:hunter2/x@host', layout: list, queue: q}",
        "redis: 'redis://:hunter2@host'",
        "redis: {url: 'redis://host', password: hunter2, layout: list, queue: q}",
        "redis: {url: 'redis://:hunter2@host, layout: list, queue: q}",
        "'redis://:hunter2@host'",
    ] {
        let error = read(&format!("scalers:\n- name: a\n  sources:\n  - {source}\n")).unwrap_err();
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_url_that_cannot_be_obeyed_is_refused_before_it_is_deployed() {
    for (source, cause) in [
        ("postgres: {url: 'postgres://h/db?require_auth=md5', layout: oban}", "`require_auth`"),
        ("postgres: {url: 'postgres://a@h/db?sslmode=require', iam: true, layout: oban}", "`iam` sends"),
        ("mysql: {url: 'env:URL', sslmode: prefer, ca: 'env:CA', layout: laravel}", "`ca` means"),
        ("redis: {url: 'redis://h?ssl=true', layout: list, queue: q}", "rediss://"),
        ("rabbitmq: {url: 'http://h', ca: 'env:CA', queue: q}", "https://"),
    ] {
        let error = read(&format!("scalers:\n- name: a\n  sources:\n  - {source}\n")).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn parts_are_scalers_or_documents() {
    let parts = [("/p/a", "{name: a, sources: [{sqs: {queue: q}}]}"), ("/p/all", "interval: 10s"), ("/p/b", "{")];
    let config = Config::from_parts(&parts.map(|(name, text)| (name.to_owned(), text.to_owned()))).unwrap();
    assert_eq!((config.scalers.len(), config.interval, config.rejected[0].0.as_str()), (1, 10.0, "/p/b"));
}

#[test]
fn a_policy_and_a_scaler_never_size_one_fleet() {
    let (policy, direct) = ("target: 10", "control: direct; latency: 5m; duration: 9s; scale_in: never");
    let both = |first: &str, second: &str| {
        read(&format!(
            "{}{}",
            document(first),
            document(second).replace("scalers:\n", "").replace("name: a", "name: b")
        ))
    };
    assert!(both(policy, direct).unwrap_err().contains("\"a\" already has a policy size group \"g\""));
    assert!(both(direct, policy).unwrap_err().contains("\"a\" already sets the size of group \"g\""));
    for (first, second) in [(policy, policy), ("", direct), (policy, &format!("{direct}; shadow: true"))] {
        assert_eq!(both(first, second).unwrap().scalers.len(), 2);
    }
}

#[test]
fn hundreds_of_scalers_may_merge_one_anchor() {
    let merging = (1..300).map(|n| format!("- {{<<: *usual, name: s{n}}}\n")).collect::<String>();
    let text = format!("scalers:\n- &usual {{name: s0, sources: {{sqs: {{queue: q}}}}, concurrency: 4}}\n{merging}");
    assert_eq!(read(&text).unwrap().scalers[299].slots, 4.0);
}

#[test]
fn defaults_fill_only_what_is_left_out() {
    let config = read(&format!("defaults: {{startup: 90s, max: 9}}\n{}", document("max: 3; startup:"))).unwrap();
    assert_eq!((config.scalers[0].startup, config.scalers[0].bounds.max), (Some(90.0), Some(3)));
    assert!(read(&format!("defaults: {{statup: 90s}}\n{HEAD}")).unwrap_err().contains("line 1: `statup`"));
}

#[test]
fn a_mistake_in_a_shared_part_refuses_the_whole() {
    for shared in ["namespace: [Shop", "namespce: Shop", "namespace: Shop\nintervall: 10s"] {
        let parts = [("/p/a", "{name: a, sources: [{sqs: {queue: q}}]}"), ("/p/all", shared)];
        let refusal = Config::from_parts(&parts.map(|(name, text)| (name.to_owned(), text.to_owned()))).unwrap_err();
        assert_eq!(refusal.origin(), Some("/p/all"));
    }
}

#[test]
fn queues_with_one_promise_are_one_line_and_a_policy_gets_the_strictest() {
    let sources =
        "[{sqs: {queue: low, latency: 1h}}, {sqs: {queue: a}}, {sqs: {queue: b}}, {sqs: {queue: fast, duration: 2}}]";
    let on =
        |more| scaler_on(sources, "{asg: {name: g}}", &format!("latency: 10m; duration: 20; scale_in: never; {more}"));
    let places: Vec<_> = on("control: direct").groups().iter().map(|group| group.places.clone()).collect();
    assert_eq!(places, [vec![3], vec![1, 2], vec![0]]);
    assert!(matches!(on("").mode, Mode::Publish { .. }) && on("").metric.target == Some(30.0));
}

#[test]
fn shares_and_times_read_the_same_however_they_are_typed() {
    for share in ["99.5%", "'99,5 %'", "99.5", "0.995"] {
        let scaler = scaler(&format!("control: direct; latency: 5m; duration: 9s; scale_in: never; on_time: {share}"));
        assert_eq!(scaler.on_time(), Some(0.995));
    }
    for from in [
        "'2027-01-05T09:00:00+01:00'",
        "2027-01-05T08:00Z",
        "2027-01-05 08:00:00 UTC",
        "2027/01/05 09:00, zone: europe/paris",
        "'2027-01-05T09:00[Europe/Paris]'",
    ] {
        let scaler = scaler(&format!("target: 5; schedules: {{from: {from}, for: 1h, min: 2}}"));
        assert_eq!(scaler.schedules[0].starts, Starts::Once(1_799_136_000.0), "{from}");
    }
}

#[test]
fn a_schedule_keeps_to_local_time_across_daylight_saving() {
    let start = |cron: &str, after: &str| {
        let scaler = scaler(&format!("target: 5; schedules: {{cron: '{cron}', zone: Europe/Paris, for: 1m, min: 2}}"));
        let now = after.parse::<jiff::Timestamp>().unwrap().as_second() as f64;
        crate::model::timestamp(scaler.schedules[0].spell(now, 4e5).unwrap()).to_string()
    };
    assert_eq!(start("0 9 * * MON-FRI", "2027-03-26T00:00Z"), "2027-03-26T08:00:00Z");
    assert_eq!(start("0 9 * * mon-fri", "2027-03-27T00:00Z"), "2027-03-29T07:00:00Z");
    assert_eq!(start("30 2 * * *", "2027-03-28T00:00Z"), "2027-03-28T01:00:00Z", "a time that is skipped still comes");
    assert_eq!(start("30 2 * * *", "2027-10-31T00:00Z"), "2027-10-31T00:30:00Z");
    assert_eq!(start("30 2 * * *", "2027-10-31T00:45Z"), "2027-11-01T01:30:00Z", "and one that repeats comes once");
}

#[test]
fn holds_are_read_back_as_written_and_a_mistake_spoils_only_its_own() {
    let typed = "a: {size: 5, until: 2027-01-05T08:00Z}\n'b: {{c}}':\n  freeze: yes\n  until: 2027-01-05 09:00+01:00\n  note: \"{{x}}\\n\"\n\
                 c: {min: 2, until: tomorrow}";
    let mut read = holds::parse("/holds", typed).unwrap();
    assert!(read.remove("c").unwrap().unwrap_err().to_string().starts_with("/holds, line 6: `c.until`"));
    let text: String = read.iter().map(|(name, hold)| holds::render(name, hold.as_ref().unwrap())).collect();
    assert!(!text.contains("{{"), "{text}");
    assert_eq!(holds::parse("/holds", &text).unwrap(), read);
}

#[test]
fn two_unnamed_http_sources_have_different_names_in_messages() {
    let source = |path| format!("{{http: {{url: 'https://example.com/{path}', waiting: /n}}}}");
    let text = format!("scalers: [{{name: a, sources: [{}, {}]}}]", source("one"), source("two"));
    let config = Config::parse("", &text).and_then(Config::strict).unwrap();
    let names = Vec::from_iter(config.sources().map(ToString::to_string));
    assert_eq!(names, [r#"HTTP source "http" at example.com"#, r#"HTTP source "http#2" at example.com"#]);
}
