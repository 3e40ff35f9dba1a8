use super::*;

const HEAD: &str = "scalers:\n  - name: a\n    sources: [{sqs: {queue: q}}]\n    fleet: {asg: {name: g}}\n";

/// A configuration with one scaler on a queue and a group, and the keys in `more`, separated by `; `.
fn document(more: &str) -> String {
    more.split("; ").fold(HEAD.to_owned(), |text, line| format!("{text}    {line}\n"))
}

pub fn scaler(more: &str) -> Scaler {
    read(&document(more)).unwrap().scalers.remove(0)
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
        ("control: direct; latency: 5m; duration: 9s", "`scale_in`: missing. AWS picks the worker"),
        ("control: {steps: {max: 3}}; scale_in: never", "`control.steps.scale_out_above`: missing"),
        ("latency: 5m; duration: 25s; startup: 90s", "210 s for the policy to react leaves no time"),
        ("latency: 5m; duration: 25s; startup: 90s", "`control: direct`, `interval: 10s`"),
        ("max: 1; max: 2", "line 6"),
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
fn parts_are_scalers_or_documents() {
    let parts = [("/p/a", "{name: a, sources: [{sqs: {queue: q}}]}"), ("/p/all", "interval: 10s"), ("/p/b", "{")];
    let config = Config::from_parts(&parts.map(|(name, text)| (name.to_owned(), text.to_owned()))).unwrap();
    assert_eq!((config.scalers.len(), config.interval, config.rejected[0].0.as_str()), (1, 10.0, "/p/b"));
}
