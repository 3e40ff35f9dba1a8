//! The command line's output, exit codes and options.

use crate::support::process::Output;
use crate::support::*;

fn cli(arguments: &str) -> Output {
    Aws::start().cli(arguments, &Value::Null)
}

#[test]
fn run_prints_a_table_and_the_reasons() {
    let output =
        Aws::start().pair("jobs", [200, 0, 0], 2).cli("run", &config([scaler("jobs", json!({"target": 30}))])).ok();
    let expected = "\
NAME  WAITING  RUNNING  WORKERS  VALUE  TARGET  WANTED   ACTION
jobs      200        0        2    100      30       7  publish

jobs
  backlog: A backlog of 200 on 2 workers is 100.
";
    assert_eq!((output.stdout.as_str(), output.stderr.as_str()), (expected, ""));
}

#[test]
fn bad_usage_configuration_and_traces_exit_with_2() {
    for (arguments, cause) in [
        ("run --config missing.yaml", "cannot read \"missing.yaml\""),
        ("run --config Cargo.toml", "Cargo.toml"),
        ("run", "set CONFIG"),
        ("simulate --trace Cargo.toml", "no header"),
        ("simulate --config examples/three-scalers.yaml", "thumbnails, exports, dead-letters"),
        ("simulate --burst 99999999999", "a burst has 1 to"),
        ("target --latency 5m --duration 25s --startup 90s", "leaves no time"),
        ("explain satruated", "did you mean `saturated`?"),
        ("load --queue a --count 0", "--count"),
    ] {
        let output = cli(arguments);
        assert_mentions(&output.stderr, &[cause]);
        assert_eq!((output.code, output.stdout.as_str()), (2, ""), "{arguments}");
    }
}

#[test]
fn the_region_and_the_profile_can_be_chosen() {
    let (aws, file) = (Aws::start(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(
        &file,
        "[profile shop]\nregion = eu-west-1\naws_access_key_id = of-shop\naws_secret_access_key = made-up",
    )
    .unwrap();
    aws.pair("a", [1, 0, 0], 1);
    for (flags, region) in [("--profile shop", "eu-west-1"), ("--profile shop --region eu-north-1", "eu-north-1")] {
        let mut command = aws.command();
        command
            .arg("run")
            .args(flags.split(' '))
            .envs([("QUEUE_NAME", "a"), ("ASG_NAME", "a")])
            .env("AWS_CONFIG_FILE", file.path());
        Output::of(command.env_remove("AWS_REGION").env_remove("AWS_DEFAULT_REGION")).ok();
        let call = aws.state().calls.pop().unwrap();
        assert_eq!((call.region.as_str(), call.key.as_str()), (region, "of-shop"));
    }
}

#[test]
fn target_and_completions() {
    assert_eq!(cli("target --latency 300 --duration 10s").ok().stdout, "30\n");
    assert_eq!(cli("target --latency 15m --duration 25s --startup 90s").ok().stdout, "23\n");
    assert_mentions(cli("completions bash").ok().stdout, &["--from-cloudwatch"]);
}

#[test]
fn simulate_with_no_arguments_runs_the_published_tests() {
    let rules = cli("simulate --json").ok().json()["rules"].clone();
    let of = |rule: &str, field: &str| {
        items(&rules).iter().filter(|r| r["rule"] == rule).map(|r| r[field].clone()).collect::<Value>()
    };
    assert_eq!(
        (of("recipe", "worst_seconds"), of("configured", "on_time")),
        (json!([519.0, 569.0]), json!([1.0, 1.0]))
    );
}

#[test]
fn a_worse_world_is_worse_and_steps_overshoot() {
    let ours =
        |arguments: &str| cli(&format!("simulate --json --burst 500 {arguments}")).ok().json()["rules"][0].clone();
    assert_eq!(ours("--forget-every 1m")["on_time"], 1.0);
    assert!(ours("--real-startup 5m")["on_time"] == 0.0);
    assert_eq!(ours("--config examples/steps.yaml")["peak"], 80);
}

#[test]
fn simulate_replays_a_queue_from_its_metrics() {
    let (aws, page) = (Aws::start(), tempfile::NamedTempFile::new().unwrap());
    let arguments = format!("simulate --json --from-cloudwatch 30h --queue-length 4 --html {}", page.path().display());
    let settings = config([direct("a", json!({}))]);
    assert_mentions(aws.cli(&arguments, &settings).stderr, &["no messages"]);
    let ours = aws.traffic(6.0, 5.0).cli(&arguments, &settings).ok().json()["rules"][0].clone();
    // Five workers' worth of 50 s messages, whatever the guess of 25 s says.
    assert_eq!((ours["instance_minutes"].as_f64().unwrap() / (30.0 * 60.0)).floor(), 5.0);
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.matches("<svg").count() == 9 && !page.contains("http"));
}

#[test]
fn explain_says_what_a_code_means_and_what_to_do() {
    let one = cli("explain Cannot-Shrink").ok().stdout;
    assert_mentions(&one, &["cannot_shrink: a reason", "could kill a job", "What to do: Let the spare"]);
    assert_mentions(
        cli("explain").ok().stdout,
        &[&one, "\nkeep: ", "What to do: Nothing.", "\npolicy_mismatch: a finding"],
    );
    assert_mentions(cli("explain refused").ok().stdout, &["refused: a reason", "refused: a finding"]);
}

#[test]
fn help_wraps_no_example() {
    let help = |command: &str, columns| {
        Output::of(Aws::start().command().args(command.split_whitespace()).arg("--help").env("COLUMNS", columns))
            .ok()
            .stdout
    };
    let examples = |help: &str| help.split_once("\nExample").map(|(_, rest)| rest.to_owned());
    for command in ["", "stack", "guard", "report", "simulate", "hold"] {
        let (narrow, wide) = (help(command, "50"), help(command, "500"));
        assert!(narrow != wide && examples(&wide).is_some() && examples(&narrow) == examples(&wide), "{narrow}");
    }
}
