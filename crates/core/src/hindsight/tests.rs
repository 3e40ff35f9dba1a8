//! Days whose every message is known, seen only through the minutes that AWS would keep. `SEED=n` draws others.

use std::f64::consts::TAU;

use fastrand::Rng;

use super::*;
use crate::config::tests::scaler_every;
use crate::model::{DAY, Points, Scaler, Statistic};
use crate::simulate::rivals::{Policies, Policy, Signal, Stepping, Tracking};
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

#[expect(clippy::disallowed_methods, reason = "a person may choose the seeds")]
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
            predict(scaler, &[traffic(day, &fates, is_sqs)], (0.0, DAY), None).unwrap().workers * MINUTES as f64 / live
                - 1.0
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

/// A fleet that is too large, CDK's steps, steps on the age, and two tracking policies.
fn rival(kind: usize, day: &Day) -> Rival {
    let step = |threshold, breaches, period, steps: &[(f64, f64, f64)]| {
        let steps = steps.iter().map(|&(from, to, by)| (from..to, by)).collect();
        let (statistic, past, adjust) = (Statistic::Maximum, Vec::new(), |size, by| size + by);
        let (periods, warmup, cooldown) = (1, 5, 5);
        Policy::Stepping(Stepping {
            threshold,
            breaches,
            period,
            periods,
            statistic,
            steps,
            adjust,
            warmup,
            cooldown,
            past,
        })
    };
    let (waiting, age) = (Signal { waiting: true, ..Signal::default() }, Signal::default());
    let each = Signal { per_worker: true, ..waiting };
    let (policies, min) = match kind {
        0 => (Vec::new(), 2 * day.workers as u32),
        1 => {
            let up = step(100.0, f64::ge, 5, &[(0.0, 400.0, 1.0), (400.0, f64::MAX, 5.0)]);
            (vec![(waiting, up), (waiting, step(0.0, f64::le, 5, &[(f64::MIN, 0.0, -1.0)]))], 1)
        }
        2 => {
            let (up, down) =
                (step(400.0, f64::gt, 1, &[(0.0, f64::MAX, 4.0)]), step(200.0, f64::lt, 15, &[(f64::MIN, 0.0, -1.0)]));
            (vec![(age, up), (age, down)], 2)
        }
        3 => (vec![(Signal { running: true, ..each }, Policy::Tracking(Tracking::new(0.6, 60.0)))], 1),
        _ => (vec![(each, Policy::Tracking(Tracking::new(LATENCY / day.duration, 60.0)))], 1),
    };
    Rival { policies, min, max: 60, schedules: Vec::new() }
}

/// Each estate has the five days, each under another rival. The estimate sees only what SQS and AWS would record.
#[test]
fn an_estates_saving_is_within_ten_points_of_the_true_one() {
    for estate in 0..5 {
        // Worker-minutes: today and with the scaler, and then both by replay.
        let mut sums = [0.0; 4];
        for (place, day) in DAYS.iter().enumerate() {
            let (scaler, rival) = (&day.scaler(), rival((estate + place) % 5, day));
            let trace = Trace { messages: day.play(seed() * 5 + estate as u64).0, origin: Some(0.0) };
            let world = Conditions { is_rough: true, end: Some(DAY), ..Conditions::of(scaler).unwrap() };
            let policies = Policies { all: rival.policies.clone(), bundle: 1.0, bounds: Vec::new() };
            let (today, minutes, ages) =
                policies.recorded(&trace, &Conditions { min: rival.min, max: rival.max, ..world.clone() });
            let live = Experiment { scaler, conditions: world, duration: 1.0, queue_length: None, forget_every: None };

            let series = |of: fn(&crate::model::Minute) -> Option<f64>| -> Points {
                minutes.iter().filter_map(|minute| Some((minute.start, of(minute)?))).collect()
            };
            let flow = Flow {
                received: series(|it| it.received),
                completed: series(|it| it.completed),
                waiting: series(|it| it.waiting),
                running: series(|it| it.running),
                delayed: Points::new(),
            };
            let ages = minutes.iter().map(|minute| minute.start).zip(ages).collect();
            let recorded = Recorded { arrived: series(|it| it.arrived), ages, flow: Some(flow), ..Recorded::default() };
            let traffic = [Traffic::of(&scaler.queues[0], &recorded)];
            let replayed = |rival| predict(scaler, &traffic, (0.0, DAY), rival).unwrap().workers * MINUTES as f64;
            let each =
                [today, live.run_one(&trace, None).score.instance_minutes, replayed(Some(&rival)), replayed(None)];
            sums = std::array::from_fn(|at| sums[at] + each[at]);
        }
        let [truth, by_size, by_policy] =
            [(1, 0), (3, 0), (3, 2)].map(|(ours, theirs)| 1.0 - sums[ours] / sums[theirs]);
        println!("estate {estate}: true saving {truth:.3}, by recorded sizes {by_size:.3}, by policies {by_policy:.3}");
        assert!((by_size - truth).abs() <= 0.1 && (by_policy - truth).abs() <= 0.1);
    }
}

#[test]
fn a_day_of_short_jobs_is_replayed_in_bundles_at_the_same_cost() {
    // Thirty slots' worth, in 26 million messages.
    let level = |value: f64| -> Points { (0..MINUTES).map(|minute| (minute as f64 * 60.0, value)).collect() };
    let flow = Flow { received: level(18e3), completed: level(18e3), running: level(30.0), ..Flow::default() };
    let scaler = scaler_every(60.0, "control: direct; latency: 300; startup: 90; duration: 0.1; max: 100");
    let traffic =
        Traffic::of(&scaler.queues[0], &Recorded { arrived: level(18e3), flow: Some(flow), ..Recorded::default() });
    let Prediction { workers, on_time, .. } = predict(&scaler, &[traffic], (0.0, DAY), None).unwrap();
    assert!((30.0..36.0).contains(&workers) && on_time > 0.99, "{workers} {on_time}");
}

#[test]
fn jobs_that_end_after_the_last_count_are_counted_once() {
    let level = |values: [f64; 8]| -> Points { (0..).map(|minute| f64::from(minute) * 60.0).zip(values).collect() };
    let burst = |count| level([count, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    let completed = level([0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 10.0]);
    let flow = Flow { completed, running: level([10.0; 8]), ..Flow::default() };
    let recorded = Recorded { arrived: burst(10.0), ages: level([400.0; 8]), flow: Some(flow), ..Recorded::default() };
    let traffic = Traffic::of(&DAYS[0].scaler().queues[0], &recorded).unwrap();
    assert_eq!(Tally::measured(10.0, 10.0, &[(&traffic, LATENCY)]).unwrap().total, 10.0);
}
