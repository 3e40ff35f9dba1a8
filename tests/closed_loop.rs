//! The real function, with its clock moved a minute at a time, in front of a queue and a group that obey it.

use std::collections::VecDeque;

use crate::support::*;

const ARRIVAL_EVERY: u32 = 3;
const DURATION: u32 = 25;
const STARTUP: u32 = 90;
const VISIBILITY: u32 = 120;
const OUTAGE: std::ops::Range<u32> = 1800..3000;
const LAST_ARRIVAL: u32 = 5400;
const END: u32 = 7200;

/// Written apart from the simulator, second by second. A message is the time of its arrival.
#[derive(Default)]
struct Site {
    waiting: VecDeque<u32>,
    /// When each is free again, oldest first.
    workers: VecDeque<u32>,
    /// When each ends, and whether it then comes back.
    in_flight: Vec<(u32, u32, bool)>,
    /// Sent, received and deleted in this minute.
    counted: [f64; 3],
    in_time: u32,
    worker_seconds: usize,
}

impl Site {
    fn pass(&mut self, second: u32) {
        for (_, message, fails) in self.in_flight.extract_if(.., |&mut (end, ..)| end <= second) {
            self.waiting.extend(fails.then_some(message));
            self.counted[2] += f64::from(!fails);
            self.in_time += u32::from(!fails && second - message <= 300);
        }
        if second.is_multiple_of(ARRIVAL_EVERY) && second < LAST_ARRIVAL {
            self.waiting.push_back(second);
            self.counted[0] += 1.0;
        }
        for free_at in self.workers.iter_mut().filter(|free_at| **free_at <= second) {
            let (Some(message), fails) = (self.waiting.pop_front(), OUTAGE.contains(&second)) else { break };
            *free_at = second + if fails { 1 } else { DURATION };
            self.in_flight.push((second + if fails { VISIBILITY } else { DURATION }, message, fails));
            self.counted[1] += 1.0;
        }
        self.worker_seconds += self.workers.len();
    }

    fn minute(&mut self) -> [(&'static str, f64); 5] {
        let [sent, received, deleted] = std::mem::take(&mut self.counted);
        [
            ("NumberOfMessagesSent", sent),
            ("NumberOfMessagesReceived", received),
            ("NumberOfMessagesDeleted", deleted),
            ("ApproximateNumberOfMessagesVisible", self.waiting.len() as f64),
            ("ApproximateNumberOfMessagesNotVisible", self.in_flight.len() as f64),
        ]
    }
}

#[test]
fn the_function_agrees_with_the_simulator_on_an_outage() {
    let (aws, settings) = (Aws::start(), config([direct("a", json!({"health": true}))]));
    aws.state().keeps_metrics = true;
    let (origin, function) = (this_minute() + 60.0, Lambda::ahead(&aws, &settings.to_string(), 0.0));
    let (mut site, mut late_minutes, mut peak, mut alarms) = (Site::default(), VecDeque::new(), 0, Vec::new());
    for second in 0..=END {
        site.pass(second);
        if !second.is_multiple_of(60) {
            continue;
        }
        late_minutes.push_back((origin + f64::from(second) - 60.0, site.minute()));
        if let Some((start, values)) = (late_minutes.len() > 2).then(|| late_minutes.pop_front().unwrap()) {
            values.iter().for_each(|(name, value)| {
                aws.state().recorded.entry(format!("{name} a")).or_default().push((start, *value))
            });
        }
        let states: Vec<_> =
            site.workers.iter().map(|&free_at| if free_at > second + 60 { "Pending" } else { "InService" }).collect();
        aws.queue("a", [site.waiting.len() as u64, site.in_flight.len() as u64, 0]).group("a", &states, "");
        function.set_clock(origin + f64::from(second) + 1.0 - now());
        let outcome = function.outcome();
        let size = outcome["wanted"].as_u64().unwrap() as usize;
        site.workers.drain(..site.workers.len().saturating_sub(size));
        site.workers.resize(size, second + STARTUP);
        peak = peak.max(size);
        alarms.extend(says(&outcome, "failing").then_some(second));
    }

    let trace = tempfile::NamedTempFile::new().unwrap();
    let arrivals = (0..LAST_ARRIVAL).step_by(ARRIVAL_EVERY as usize).map(|arrival| format!("{arrival}\n"));
    std::fs::write(&trace, format!("arrival\n{}", arrivals.collect::<String>())).unwrap();
    let arguments = format!("simulate --json --queue-length 6 --outage 1800..3000 --trace {}", trace.path().display());
    let simulated = &aws.cli(&arguments, &settings).ok().json()["rules"][0];

    let on_time = f64::from(site.in_time * ARRIVAL_EVERY) / f64::from(LAST_ARRIVAL);
    for (field, real, tolerance) in [
        ("on_time", on_time, 0.03),
        ("instance_minutes", site.worker_seconds as f64 / 60.0, 0.1),
        ("peak", peak as f64, 0.2),
    ] {
        assert!((real / simulated[field].as_f64().unwrap() - 1.0).abs() < tolerance, "{field} is {real}: {simulated}");
    }
    assert!(items(&simulated["codes"]).contains(&json!("failing")));
    assert!(
        alarms.len() >= 12 && alarms.iter().all(|second| (OUTAGE.start..OUTAGE.end + 240).contains(second)),
        "{alarms:?}"
    );
    assert!(aws.values("Unhealthy", "a")[..30].iter().all(|&value| value == 0.0));
}
