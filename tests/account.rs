//! Which configuration a command takes, and whose credentials.

use crate::support::process::Output;
use crate::support::*;

fn in_account(account: &str) -> Value {
    json!(format!("account: {account}\nscalers: [{}]", direct("a", json!({}))))
}

const COMMANDS: [&str; 7] =
    ["hold --freeze --for 1h", "hold --release", "run", "doctor", "report", "status", "simulate --from-cloudwatch 1h"];

#[test]
fn credentials_for_another_account_are_refused_before_any_other_call() {
    let aws = Aws::start();
    for command in COMMANDS {
        let output = aws.cli(command, &in_account("012345678901"));
        assert_eq!((output.code, output.stdout.as_str()), (2, ""), "{command}");
        assert_mentions(output.stderr, &["for account 123456789012", "`account` is 012345678901", "--profile"]);
    }
    let service = scaler("a", json!({"target": 5, "fleet": {"ecs_service": {"cluster": "c", "name": "s"}}}));
    let output = aws.cli("stack", &json!({"account": "012345678901", "scalers": [service]}));
    assert!(output.code == 2 && output.stderr.contains("for account 123456789012"), "{output:?}");
    assert_eq!(aws.inputs("GetCallerIdentity").len(), aws.inputs("").len());
}

#[test]
fn credentials_that_cannot_be_identified_are_refused() {
    let aws = Aws::start();
    aws.on("GetCallerIdentity", |call| Some(call.refuse("ExpiredToken")));
    assert_mentions(aws.cli(COMMANDS[0], &in_account("123456789012")).stderr, &["ExpiredToken", "Renew"]);
    assert!(aws.state().parameters.is_empty());
}

#[test]
fn the_right_account_passes_however_it_is_spelled_and_offline_commands_do_not_ask() {
    let aws = Aws::start();
    for command in ["doctor --offline", "stack", "simulate --burst 3"] {
        aws.cli(command, &in_account("012345678901")).ok();
    }
    assert!(aws.inputs("").is_empty());
    for account in ["123456789012", "'123456789012'", "1234-5678-9012"] {
        aws.pair("a", [0, 0, 0], 1).cli(COMMANDS[0], &in_account(account)).ok();
    }
    for account in ["12345678901", "production", "[1]"] {
        assert_mentions(aws.cli("doctor --offline", &in_account(account)).stderr, &["line 1", "`account`"]);
    }
}

#[test]
fn simulate_takes_its_configuration_from_the_environment_too() {
    let settings = config([direct("a", json!({"latency": 777}))]).to_string();
    let output = Output::of(Aws::start().command().env("CONFIG", settings).args(["simulate", "--burst", "3"]));
    assert_mentions(output.ok().stdout, &["promise 777 s"]);
}

#[test]
fn files_saved_as_utf_16_are_read() {
    let settings = format!("# café\r\n{}\r\n", config([direct("a", json!({"latency": 777}))]));
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let [config, trace] = [settings.as_str(), "arrival,duration\r\n0,5\r\n1,5\r\n"].map(|text| {
            let file = tempfile::NamedTempFile::new().unwrap();
            let bytes: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(order).collect();
            std::fs::write(&file, bytes).unwrap();
            file
        });
        let mut command = Aws::start().command();
        command.args(["simulate", "--config"]).arg(config.path()).arg("--trace").arg(trace.path());
        assert_mentions(Output::of(&mut command).ok().stdout, &["promise 777 s"]);
    }
}
