//! Days whose every message is known, seen only through the minutes that AWS would keep. `SEED=n` draws others.

use std::f64::consts::TAU;

use fastrand::Rng;

use super::*;
use crate::config::tests::scaler_every;
use crate::model::{DAY, Points, Scaler};
use crate::simulate::trace::{Message, Trace};
use crate::simulate::{Conditions, Experiment, Mishaps, Platform};

const LATENCY: f64 = 300.0;
const MINUTES: usize = 1440;

struct Day {
    name: &'static str,
    /// Messages in a minute, by the hour of the day.
    rate: fn(f64) -> f64,
    duration: f64,
    spread: f64,
    /// The real fleet, which is too small at times.
    workers: usize,
    /// The share that fails three times, two minutes apart, and is dead-lettered.
    poison: f64,
}

fn wave(hour: f64) -> f64 {
    1.0 - 0.8 * (hour / 24.0 * TAU).cos()
}

const DAYS: [Day; 5] = [
    Day { name: "office", rate: |hour| 12.0 * wave(hour), duration: 25.0, spread: 0.3, workers: 8, poison: 0.0 },
    Day {
        name: "bursts",
        rate: |hour| if hour % 2.0 < 0.1 { 80.0 } else { 2.0 },
        duration: 20.0,
        spread: 0.5,
        workers: 12,
        poison: 0.0,
    },
    Day { name: "long tail", rate: |hour| 5.0 * wave(hour), duration: 130.0, spread: 0.7, workers: 24, poison: 0.0 },
    Day { name: "sparse", rate: |_| 0.8, duration: 90.0, spread: 0.2, workers: 2, poison: 0.0 },
    Day { name: "poison", rate: |hour| 10.0 * wave(hour), duration: 40.0, spread: 0.4, workers: 12, poison: 0.08 },
];

struct Fate {
    arrival: f64,
    began: f64,
    left: f64,
    is_poison: bool,
}

impl Day {
    fn scaler(&self) -> Scaler {
        let settings = "control: direct; scale_in: gradual; latency: 300; startup: 90; max: 100";
        // Settings are rarely right.
        scaler_every(60.0, &format!("{settings}; duration: {}", self.duration * 0.8))
    }

    /// Its messages, and their fates on the real fleet.
    fn play(&self, seed: u64) -> (Vec<Message>, Vec<Fate>) {
        let (mut luck, mut free) = (Rng::with_seed(seed), vec![0.0f64; self.workers]);
        let (mut messages, mut fates, mut arrival) = (Vec::new(), Vec::new(), 0.0);
        while arrival < DAY - 3600.0 {
            arrival -= (1.0 - luck.f64()).ln() * 60.0 / 100.0;
            if luck.f64() * 100.0 >= (self.rate)(arrival / 3600.0) {
                continue;
            }
            let normal = (0..12).map(|_| luck.f64()).sum::<f64>() - 6.0;
            let duration = self.duration * (self.spread * normal - self.spread.powi(2) / 2.0).exp();
            let (is_poison, worker) =
                (luck.f64() < self.poison, free.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap());
            let began = worker.max(arrival);
            *worker = began + if is_poison { 0.0 } else { duration };
            fates.push(Fate { arrival, began, left: if is_poison { began + 360.0 } else { *worker }, is_poison });
            messages.push(Message { arrival, duration, ..Message::default() });
        }
        (messages, fates)
    }
}

/// Counts are taken at `second` of each minute.
fn record(fates: &[Fate], second: f64, is_sqs: bool) -> Recorded {
    let empty: Points = (0..MINUTES).map(|minute| (minute as f64 * 60.0, 0.0)).collect();
    let [mut arrived, mut received, mut completed, mut waiting, mut running, mut ages] =
        [(); 6].map(|()| empty.clone());
    for fate in fates {
        let minute = |at: f64| ((at / 60.0) as usize).min(MINUTES - 1);
        arrived[minute(fate.arrival)].1 += 1.0;
        received[minute(fate.began)].1 += if fate.is_poison { 3.0 } else { 1.0 };
        completed[minute(fate.left)].1 += f64::from(!fate.is_poison);
        for place in minute(fate.arrival)..=minute(fate.left) {
            let now = place as f64 * 60.0 + second;
            waiting[place].1 += f64::from((fate.arrival..fate.began).contains(&now));
            running[place].1 += f64::from((fate.began..fate.left).contains(&now));
            if now < if is_sqs { fate.left } else { fate.began } {
                ages[place].1 = ages[place].1.max(now - fate.arrival);
            }
        }
    }
    let flow = is_sqs.then_some(Flow { received, completed, waiting, running, delayed: Points::new() });
    Recorded { arrived, ages, flow, ..Recorded::default() }
}

fn seed() -> u64 {
    std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap())
}

fn true_share(fates: &[Fate]) -> f64 {
    fates.iter().filter(|it| !it.is_poison && it.left - it.arrival <= LATENCY).count() as f64 / fates.len() as f64
}

/// As a day of SQS's, or of a broker's, with the duration that the scaler would have learned.
fn traffic(day: &Day, fates: &[Fate], is_sqs: bool) -> Option<Traffic> {
    let recorded = record(fates, if is_sqs { (seed() * 17 % 60) as f64 } else { 30.0 }, is_sqs);
    let is_needed = !is_sqs || day.poison > 0.0;
    let duration = if is_needed { vec![(0.0, day.duration)] } else { Points::new() };
    Traffic::of(&day.scaler().queues[0], &Recorded { duration, ..recorded })
}

#[test]
fn the_share_is_within_two_points_of_the_true_one() {
    let errors = DAYS.each_ref().map(|day| {
        let fates = day.play(seed()).1;
        let [sqs, broker] =
            [true, false].map(|is_sqs| Tally::estimated(&traffic(day, &fates, is_sqs).unwrap(), LATENCY).unwrap());
        let truth = true_share(&fates);
        println!(
            "share {}: true {truth:.3} sqs {:+.3} broker {:+.3}",
            day.name,
            sqs.on_time - truth,
            broker.on_time - truth
        );
        let dead = fates.iter().filter(|fate| fate.is_poison).count() as f64;
        assert!((sqs.failed.unwrap() - dead).abs() <= 0.02 * dead, "{}: {sqs:?} for {dead}", day.name);
        (sqs.on_time - truth).abs()
    });
    assert!(errors.iter().all(|&error| error <= 0.02), "{errors:?}");
}

#[test]
fn the_prediction_is_within_a_tenth_of_the_live_cost() {
    let errors = DAYS.each_ref().map(|day| {
        let ((messages, fates), scaler) = (day.play(seed()), &day.scaler());
        let conditions = Conditions {
            queues: vec![("q".into(), LATENCY)],
            startup: 90.0,
            concurrency: 1,
            max: 100,
            is_rough: true,
            mishaps: Mishaps { poison: day.poison, visibility: 120.0, dead_letter: Some(3), ..Mishaps::default() },
            end: Some(DAY),
            platform: Platform::of(scaler),
            ..Conditions::default()
        };
        let live = Experiment { scaler, conditions, duration: 1.0, queue_length: Some(1.0), forget_every: None };
        let live = live.run(&Trace { messages, origin: Some(0.0) }, |_| {})[0].score.instance_minutes;
        let [sqs, broker] = [true, false].map(|is_sqs| {
            predict(scaler, &[traffic(day, &fates, is_sqs)], 0.0, DAY).unwrap().workers * MINUTES as f64 / live - 1.0
        });
        println!("cost {}: live {live:.0} sqs {sqs:+.3} broker {broker:+.3}", day.name);
        sqs.abs()
    });
    assert!(errors.iter().all(|&error| error <= 0.1), "{errors:?}");
}

/// One message every 10 s for two hours, each taken and finished as `fate` says.
fn steady(is_sqs: bool, fate: impl Fn(f64) -> (f64, f64)) -> (f64, f64) {
    let fate = |arrival| Fate { arrival, began: fate(arrival).0, left: fate(arrival).1, is_poison: false };
    let fates: Vec<_> = (0..720).map(|n| fate(600.0 + f64::from(n) * 10.0)).collect();
    let day = Day { duration: 200.0, ..DAYS[0] };
    (Tally::estimated(&traffic(&day, &fates, is_sqs).unwrap(), LATENCY).unwrap().on_time, true_share(&fates))
}

#[test]
fn a_job_counts_as_well_as_its_wait() {
    for is_sqs in [true, false] {
        let (share, truth) = steady(is_sqs, |arrival| (arrival + 290.0, arrival + 490.0));
        assert!(truth == 0.0 && share <= 0.02, "{share}");
    }
}

#[test]
fn messages_are_late_while_no_job_succeeds_though_none_waits() {
    let (share, truth) =
        steady(true, |arrival| (arrival, if (2400.0..4500.0).contains(&arrival) { 4525.0 } else { arrival + 25.0 }));
    assert!(truth < 0.76 && (share - truth).abs() <= 0.02, "{share} for {truth}");
}
