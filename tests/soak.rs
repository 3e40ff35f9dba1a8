//! Thousands of ticks against an endpoint that throttles, hangs, resets and lies.

use std::sync::{Arc, Mutex};

use crate::support::aws::Call;
use crate::support::*;

const TICKS: u64 = 2000;

fn fault(call: &Call, random: &mut fastrand::Rng, honest: Reply) -> Option<Reply> {
    let Reply::Http { headers, body, .. } = honest else { return None };
    let with_body = |body: Vec<u8>| Reply::Http { status: 200, headers: headers.clone(), body };
    let altered = |from: &str, to: &str| with_body(String::from_utf8_lossy(&body).replace(from, to).into());
    Some(match random.u32(0..4000) {
        0 => Reply::Hang,
        1..20 => Reply::Reset,
        20..40 => call.refuse("Throttling"),
        40..60 => call.refuse("AccessDenied"),
        60..80 => Reply::status(503, "<html>"),
        80..160 => with_body(body[..random.usize(..body.len())].to_vec()),
        160..180 => with_body(random.choice([&b"{}"[..], b"<html></html>", b"null", b"\xff\x00"])?.to_vec()),
        180..240 if call.action.starts_with("sqs") => altered(
            "Messages\":\"",
            random.choice(["Messages\":\"-", "Messages\":\"99999999999999999999", "Other\":\"", "Messages\":\"x"])?,
        ),
        180..240 if call.action.ends_with("Groups") => altered("<DesiredCapacity>", "<DesiredCapacity>-"),
        180..240 if call.action.ends_with("Statistics") => call.datapoints(random.choice([f64::NAN, -1.0, 1e300])),
        _ => return None,
    })
}

fn resident_kib(function: &Lambda) -> f64 {
    let mut ps = std::process::Command::new("ps");
    process::Output::of(ps.args(["-o", "rss=", "-p", &function.process.child.id().to_string()]))
        .stdout
        .trim()
        .parse()
        .unwrap()
}

#[test]
fn faults_cause_no_panic_no_missed_deadline_no_false_zero_and_no_leak() {
    let [aws, honest] = [(); 2].map(|()| Aws::start());
    for account in [&aws, &honest] {
        account.pair("busy", [75, 30, 0], 30).pair("idle", [0, 0, 0], 3).history("WorkersInDemand", 0.0);
    }
    // Seeded by the tick, the call and its attempt, so that the order of concurrent calls changes nothing.
    let attempts = Arc::new(Mutex::new((0, Vec::new(), false)));
    let shared = Arc::clone(&attempts);
    aws.on("", move |call| {
        let (tick, earlier, is_blind) = &mut *shared.lock().unwrap();
        let subject = format!("{} {} {}", call.action, call.queue(), call.input["MetricName"]);
        let attempt = earlier.iter().filter(|earlier| **earlier == subject).count() as u64;
        let seed = subject
            .bytes()
            .fold(*tick * 64 + attempt, |seed: u64, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
        earlier.push(subject);
        let reply = fault(call, &mut fastrand::Rng::with_seed(seed), honest.state().answer(call));
        let is_denied =
            matches!(&reply, Some(Reply::Http { body, .. }) if String::from_utf8_lossy(body).contains("AccessDenied"));
        *is_blind |= is_denied
            && (call.action.ends_with("Groups") || (call.action.starts_with("sqs") && call.queue() == "idle"));
        reply
    });
    let function = Lambda::start(&aws, &config([direct("busy", json!({})), direct("idle", json!({"max": 1}))]));

    let (mut failures, mut shrinks, mut blind_ticks, mut settled_kib) = (0, 0, 0, 0.0);
    for tick in 0..TICKS {
        *attempts.lock().unwrap() = (tick, Vec::new(), false);
        aws.state().calls.clear();
        let error = function.invoke_with("{}", 6.0).err().unwrap_or_default();
        assert!(aws.backlog("busy").iter().all(|&value| value == 3.5), "tick {tick}: {:?}", aws.data());
        let writes = aws.inputs("SetDesiredCapacity");
        assert!(writes.iter().all(|write| write["AutoScalingGroupName"] == "idle"), "tick {tick}: {writes:?}");
        // A call whose every attempt was refused is known here, whatever the function says of it.
        let is_blind = attempts.lock().unwrap().2;
        assert!(!is_blind || (writes.is_empty() && error.contains("\"idle\"")), "tick {tick}: {error}");
        blind_ticks += u64::from(is_blind);
        failures += u64::from(!error.is_empty());
        shrinks += u64::from(!writes.is_empty());
        if tick == TICKS / 2 {
            settled_kib = resident_kib(&function);
        }
    }
    assert!(failures > TICKS / 10 && shrinks > TICKS / 2 && blind_ticks > 5, "{failures} {shrinks} {blind_ticks}");
    assert!(resident_kib(&function) < settled_kib * 1.03, "{settled_kib} KiB became {}", resident_kib(&function));
}
