//! Plays drawn scenarios bare and guarded, and holds the guard to doing no harm.
//!
//! `SEEDS=n` plays so many, and `SEED=n` prints the guard's every step in one.

#![allow(clippy::unwrap_used)]

mod draw;
mod host;
mod queue;
mod service;
mod worker;

use std::collections::BTreeMap;

use self::draw::{Scenario, Strike};
use self::host::{Host, SPOT_NOTICE};
use self::queue::Queue;

/// In seconds, as is the rest.
const STEP: f64 = 0.25;
const HORIZON: f64 = 4.0 * 3600.0;
/// From the strike to the start of a replacement.
const REPLACED_AFTER: f64 = 45.0;

/// A guarded host may stand idle beside waiting work for this long, and for as long as it has held a message.
const LONG_IDLE: f64 = 90.0;

/// How many other timings a bare worker is played in, before the guard is blamed for a seed.
const TIMINGS: usize = 1000;

const HARMS: [&str; 6] =
    ["lost", "dead-lettered", "killed", "run twice after a hand-back", "retried too soon", "run twice after a timeout"];

/// The last harm is the worker's own doing, and who suffers it is pure chance, so only its totals are compared.
const HARMS_BY_SEED: usize = 5;

struct Outcome {
    /// In the order of `HARMS`.
    harms: [u32; 6],
    /// The longest that a struck host ran no job while one waited, before it was told to stop.
    idle: f64,
    /// For each struck host: when AWS began to remove it, and when it went.
    ends: Vec<[f64; 2]>,
}

/// `timing` has, for each host that is struck, when it boots and when it is struck. The others boot at `late`.
fn play(scenario: &Scenario, is_guarded: bool, timing: &[[f64; 2]], late: f64, is_traced: bool) -> Outcome {
    let mut queue = Queue::new(scenario);
    let mut hosts = Vec::new();
    for &[boots_at, struck_at] in timing {
        hosts.push(Host::new(hosts.len(), scenario, is_guarded, boots_at, struck_at));
    }
    hosts.iter_mut().for_each(|host| host.is_traced = is_traced);
    for other in 0..=scenario.other_consumers {
        let boots_at = late + if other == 0 { scenario.struck_at + REPLACED_AFTER } else { 0.0 };
        hosts.push(Host::new(hosts.len(), scenario, false, boots_at, f64::INFINITY));
    }
    let (mut now, mut idle, mut idle_for) = (0.0, 0.0_f64, vec![0.0; scenario.hosts]);
    while now < HORIZON {
        hosts.iter_mut().for_each(|host| host.step(&mut queue, now));
        while let Some((poll, receipts)) = queue.answer(now) {
            hosts[poll.host].take_answer(poll.id, receipts, &mut queue, now);
        }
        let next_visible = queue.next_visible();
        for (host, idle_for) in hosts.iter().zip(&mut idle_for) {
            *idle_for = if host.is_idle() && next_visible <= now { *idle_for + STEP } else { 0.0 };
            idle = idle.max(*idle_for);
        }
        now += STEP;
        if hosts[..scenario.hosts].iter().all(|host| host.gone_at < now)
            && !hosts.iter().any(|host| host.worker.is_busy())
        {
            // Nothing happens until a message comes. The polls that are open then are as old as they would be.
            let quiet = (next_visible.min(HORIZON) - now - 20.0).max(0.0);
            now += (quiet / 20.0).floor() * 20.0;
        }
    }
    hosts.truncate(scenario.hosts);
    Outcome {
        harms: [queue.lost(), queue.dead_lettered(), queue.killed, queue.run_twice, queue.delays_cut, queue.outlasted],
        idle,
        ends: hosts.iter().map(|host| [host.picked_at, host.gone_at]).collect(),
    }
}

fn worse(guarded: &Outcome, bare: [u32; 6]) -> Vec<usize> {
    (0..HARMS_BY_SEED).filter(|&harm| guarded.harms[harm] > bare[harm]).collect()
}

/// The most of each harm that a bare worker comes to in up to `TIMINGS` plays, which end once `guarded` is matched.
///
/// The guard shifts who gets which message, and when AWS strikes, so one pair of plays can differ by luck. Here each
/// host boots up to 20 s later. It is struck within 30 s of when it was bare, or of when the guarded host was picked,
/// or so that it goes within 30 s of when that went.
fn worst_luck(scenario: &Scenario, guarded: &Outcome, mut worst: [u32; 6]) -> [u32; 6] {
    let mut dice = fastrand::Rng::with_seed(scenario.seed);
    let mut up_to = |most: f64| (dice.f64() * most / STEP).floor() * STEP;
    let notice = if scenario.strike == Strike::Spot { SPOT_NOTICE } else { 0.0 };
    for turn in 0..TIMINGS {
        if worse(guarded, worst).is_empty() {
            break;
        }
        let (shift, late) = (up_to(60.0) - 30.0, up_to(20.0));
        let time =
            |&[picked, gone]: &[f64; 2]| [up_to(20.0), shift + [scenario.struck_at, picked, gone - notice][turn % 3]];
        let bare = play(scenario, false, &guarded.ends.iter().map(time).collect::<Vec<_>>(), late, false);
        worst = std::array::from_fn(|harm| worst[harm].max(bare.harms[harm]));
    }
    worst
}

/// Of one harm, over some seeds.
#[derive(Default, Clone, Copy)]
struct Total {
    bare: f64,
    guarded: f64,
    squared_differences: f64,
}

impl Total {
    fn add(&mut self, bare: u32, guarded: u32) {
        let (bare, guarded) = (f64::from(bare), f64::from(guarded));
        (self.bare, self.guarded) = (self.bare + bare, self.guarded + guarded);
        self.squared_differences += (guarded - bare).powi(2);
    }

    /// By three standard errors.
    fn is_worse(&self) -> bool {
        self.guarded - self.bare > 3.0 * self.squared_differences.sqrt()
    }
}

fn number(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

/// One in so many of those that were asked for.
fn seeds(share: u64) -> std::ops::Range<u64> {
    number("SEED").map_or(0..number("SEEDS").unwrap_or(400) / share, |seed| seed..seed + 1)
}

#[test]
fn a_guarded_worker_fares_no_worse_than_a_bare_one() {
    let (seeds, is_traced) = (seeds(1), number("SEED").is_some());
    let (mut totals, mut kinds) = ([Total::default(); 6], BTreeMap::<_, [Total; 6]>::new());
    let (mut replayed, mut improved, mut faults) = (0, 0, Vec::new());
    for seed in seeds.clone() {
        let scenario = Scenario::draw(seed);
        if is_traced {
            println!("{scenario:?}");
        }
        let timing = vec![[0.0, scenario.struck_at]; scenario.hosts];
        let [bare, guarded] = [false, true].map(|is_guarded| play(&scenario, is_guarded, &timing, 0.0, is_traced));
        let kind = kinds.entry((scenario.strike, scenario.worker.on_signal, scenario.has_queue)).or_default();
        for (harm, (total, of_kind)) in totals.iter_mut().zip(kind).enumerate() {
            total.add(bare.harms[harm], guarded.harms[harm]);
            of_kind.add(bare.harms[harm], guarded.harms[harm]);
        }
        replayed += u32::from(!worse(&guarded, bare.harms).is_empty());
        improved += u32::from(!worse(&bare, guarded.harms).is_empty());
        let worst = worst_luck(&scenario, &guarded, bare.harms);
        let worse = worse(&guarded, worst).into_iter();
        let mut found: Vec<_> =
            worse.map(|it| format!("{} {}, against {}", guarded.harms[it], HARMS[it], worst[it])).collect();
        let longest = scenario.jobs.iter().fold(0.0, |longest, job| job.length.max(longest));
        if guarded.idle > LONG_IDLE + longest * scenario.worker.prefetch as f64 {
            found.push(format!("idle for {} s", guarded.idle));
        }
        found.extend(guarded.ends.iter().any(|[_, gone]| gone.is_infinite()).then(|| "a host never went".to_owned()));
        if !found.is_empty() {
            let (strike, on_signal) = (scenario.strike, scenario.worker.on_signal);
            let queue = if scenario.has_queue { "a queue" } else { "no queue" };
            faults.push(format!("Seed {seed} ({strike:?}, {on_signal:?}, {queue}): {}", found.join("; ")));
        }
    }
    let spoiled = faults.len();
    for (kind, totals) in kinds {
        let worse = totals.iter().zip(HARMS).filter(|(total, _)| total.is_worse());
        faults.extend(
            worse.map(|(total, harm)| format!("{kind:?}: {} {harm} in all, against {}", total.guarded, total.bare)),
        );
    }
    println!("Of {} seeds, the first pair of plays had less of a harm guarded in {improved}.", seeds.count());
    println!("It had more in {replayed}, which were played bare in other timings; {spoiled} seeds failed.");
    totals
        .iter()
        .zip(HARMS)
        .for_each(|(total, harm)| println!("{harm}: {} bare, {} guarded", total.bare, total.guarded));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
