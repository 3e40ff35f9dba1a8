//! `scale_in: drain` beside everyone else who changes a fleet, with calls that fail and ticks that come twice.
//!
//! `DRILLS=5000` plays that many seeds, and `DRILL=n` shows one tick by tick.

use fastrand::Rng;

use crate::config::tests::scaler_on;
use crate::model::{Departures, Exit, HOUR, Hold, HoldKind, Scaler};
use crate::simulate::configured::Configured;
use crate::simulate::dice::Draws;
use crate::simulate::platform::Platform;

use crate::simulate::trace::Message;
use crate::simulate::world::tests::aws::{Aws, Cause, Incident, Interruption, Settings};
use crate::simulate::world::{Instruction, Rule, View};
use crate::simulate::{Conditions, Mishaps};

/// Work, incidents, holds and faults all begin before the first time, in seconds. By the second, all must be at rest.
const TROUBLED: f64 = HOUR;
const END: f64 = 2.5 * HOUR;

/// A second copy of the function ticks this many seconds after the first.
const STEP: f64 = 5.0;

/// No job takes longer, in seconds.
const LONGEST_JOB: f64 = 400.0;

struct Drill {
    scaler: Scaler,
    conditions: Conditions,
    aws: Settings,
    messages: Vec<Message>,
    holds: Vec<(f64, Hold)>,
    cold_starts: Vec<f64>,
    /// The share of ticks in which a call fails, and of those that come twice.
    faults: f64,
}

/// Under `guard` with no queue, a removed worker takes no more and has time to finish.
fn draw(luck: &mut Rng, is_guarded: bool) -> Drill {
    let (layout, is_service) = (luck.one_of(&["sidekiq", "sidekiq", "rq", "resque"]), luck.bool());
    let fleet = if is_service { "{ecs_service: {cluster: c, name: s}}" } else { "{asg: {name: g}}" };
    let (min, max, slots) = (luck.one_of(&[0, 0, 1, 3]), luck.u32(4..16), luck.one_of(&[1, 1, 3]));
    let slots = if layout == "sidekiq" { slots } else { 1 };
    let control =
        luck.one_of(&["direct", "direct", "{steps: {max: 99, scale_out_above: 8, scale_in_below: 2, cooldown: 60}}"]);
    let safety = if is_guarded { "guard: true" } else { "scale_in: drain" };
    let scaler = scaler_on(
        &format!("[{{redis: {{url: 'redis://a', layout: {layout}, queue: q}}}}]"),
        fleet,
        &format!(
            "control: {control}; {safety}; latency: 15m; duration: 120; longest: {LONGEST_JOB}; startup: 60; \
             concurrency: {slots}; min: {min}; max: {max}"
        ),
    );
    let (is_told, ends) = (scaler.exit() == Some(Exit::Quiet), scaler.exit() == Some(Exit::Shutdown));
    let stops_first = luck.one_of(&[0.0, 0.0, 0.5]);
    let aws = Settings {
        zones: luck.usize(1..4),
        weights: if is_service { vec![] } else { luck.one_of(&[&[1][..], &[1], &[2], &[1, 3]]).to_vec() },
        stops_first,
        has_no_room: is_service && stops_first > 0.0 && min > 1 && luck.bool(),
        hook: if is_service || is_guarded { 0.0 } else { LONGEST_JOB + 600.0 },
        hook_quietens: !is_told,
        incidents: Vec::new(),
    };
    let platform = Platform {
        is_service,
        is_guarded: false,

        beat: if is_told { luck.between(1.0, 10.0) } else { 0.0 },
        ends,
        is_restarted: ends && luck.chance(0.3),
    };
    let mut incidents = vec![Incident::Deployment, Incident::Deployment, Incident::Unhealthy, Incident::ZoneLost];
    incidents.push(Incident::Protection(luck.u32(900..2400)));
    incidents.extend((is_told && !is_guarded).then(|| Incident::Quietening(luck.u32(30..600))));
    let span = |luck: &mut Rng, longest| {
        let from = luck.between(0.0, TROUBLED);
        (from, from + luck.between(60.0, longest))
    };
    let incidents = (0..luck.usize(..5)).map(|_| (luck.between(0.0, TROUBLED), luck.one_of(&incidents))).collect();
    let aws = Settings { incidents, ..aws };
    let mishaps = Mishaps {
        failed_reads: (0..luck.usize(..3)).map(|_| span(luck, 240.0)).collect(),
        visibility: 120.0,
        ..Mishaps::default()
    };
    let hold = |luck: &mut Rng| {
        let ((from, until), size) = (span(luck, 1800.0), Some(luck.u32(..=max)));
        let between = |min, max| HoldKind::Between { min, max };
        let kind = luck.one_of(&[HoldKind::Freeze, between(size, None), between(None, size), between(size, size)]);
        (from, Hold { kind, until, note: None })
    };
    let holds = (0..luck.usize(..3)).map(|_| hold(luck)).collect();
    let mut messages = Vec::new();
    for _ in 0..luck.usize(1..6) {
        let (from, to) = span(luck, 900.0);
        let count = luck.usize(1..8 * slots);
        messages.extend((0..count).map(|_| Message {
            arrival: luck.between(from, to).min(TROUBLED),
            duration: luck.scale(10.0, LONGEST_JOB),
            ..Message::default()
        }));
    }
    messages.sort_by(|a, b| a.arrival.total_cmp(&b.arrival));
    let cold_every = luck.one_of(&[60.0, 420.0, END]);
    let conditions = Conditions {
        queues: vec![("q".into(), 900.0)],
        startup: 60.0,
        concurrency: slots,
        // The group's own maximum is higher, so that it does not keep the scaler's for it.
        max: 100,
        grace: scaler.grace.or(Some(0.0)),
        is_lifelike: true,
        is_rough: true,
        end: Some(END),
        platform,
        mishaps,
        ..Conditions::default()
    };
    let cold_starts = (1..=(END / cold_every) as u32).map(|n| f64::from(n) * cold_every).collect();
    Drill { scaler, conditions, aws, messages, holds, cold_starts, faults: luck.one_of(&[0.0, 0.15]) }
}

/// The scaler, behind calls that fail and a schedule that stutters.
struct Function<'a> {
    drill: &'a Drill,
    aws: &'a Aws<'a>,
    scaler: Configured<'a>,
    luck: Rng,
    last: Instruction,
    is_shown: bool,
    /// The ticks that saw all, and whose every call went through.
    sound_ticks: Vec<f64>,
    /// When a hold made it remove workers, busy or not.
    shed_at: Vec<f64>,
    /// The ticks at which a deployment was under way.
    deploying_at: Vec<f64>,
    complaints: Vec<String>,
}

impl Rule for Function<'_> {
    fn period(&self) -> f64 {
        STEP
    }

    fn tick(&mut self, view: &View) -> Instruction {
        let faults = if view.now < TROUBLED { self.drill.faults } else { 0.0 };
        if view.now + STEP >= END {
            self.check_rest(view);
        }
        if view.now % 60.0 != 0.0 {
            // The second copy acts on what the first saw, or reads for itself.
            if view.now % 60.0 != STEP || !self.luck.chance(faults) {
                return Instruction::default();
            } else if self.luck.bool() {
                return std::mem::take(&mut self.last);
            }
        }
        let order = self.scaler.tick(view);
        self.check_order(view, &order);
        self.last = order.clone();
        self.deploying_at.extend(view.fleet.deploying.then_some(view.now));
        self.shed_at.extend(order.sheds.then_some(view.now));
        if !self.luck.chance(faults) {
            self.sound_ticks.extend((!view.conditions.mishaps.is_unreadable(view.now)).then_some(view.now));
            return order;
        }
        // Once a call has failed, the fleet may still grow, but only a hold shrinks it.
        let size = order.size.filter(|&size| size > view.fleet.desired || order.sheds);
        match self.luck.u8(..4) {
            0 => Instruction::default(),
            1 => Instruction { size, remove: vec![], protect: vec![], ..order },
            2 => Instruction { size, remove: vec![], quieten: vec![], found: vec![], ..order },
            _ => Instruction { size: None, remove: vec![], ..order },
        }
    }
}

impl Function<'_> {
    fn check_order(&mut self, view: &View, order: &Instruction) {
        let (now, fleet) = (view.now, view.fleet);
        if self.is_shown {
            let reasons: Vec<_> = self.scaler.reasons.iter().skip(1).map(|reason| &reason.text).collect();
            let Instruction { size, protect, release, .. } = order;
            let machine =
                |&id: &usize| format!("{id}/{}:{}", view.machines.all[id].zone, view.machines.all[id].holds());
            let members: Vec<_> = view.machines.fleet.iter().map(machine).collect();
            println!(
                "{now} {} -> {size:?} {members:?} {:?} +{protect:?} -{release:?} {reasons:?}",
                fleet.desired,
                self.aws.change.get()
            );
        }
        let max = self.drill.scaler.bounds.max.unwrap().max(fleet.desired);
        let is_held = self.drill.holds.iter().any(|(from, hold)| (*from..hold.until).contains(&now));
        let size = order.size.unwrap_or(fleet.desired);
        let is_below = size < fleet.desired.min(self.drill.scaler.bounds.min);
        self.complaints.extend((size > max || (is_below && !is_held)).then(|| format!("{size} workers at {now}")));
        let is_theirs = |id: &usize| view.machines.all[*id].protected_until > now + Departures::LEASE + 60.0;
        let mut touched = order.remove.iter().chain(&order.protect).chain(&order.release);
        self.complaints.extend(touched.any(is_theirs).then(|| format!("another's protection is undone at {now}")));
    }

    fn check_rest(&mut self, view: &View) {
        let (machines, min) = (view.machines, self.drill.scaler.bounds.min);
        let any = |is: &dyn Fn(usize) -> bool| machines.fleet.iter().any(|&id| is(id));
        let lightest = machines.fleet.iter().map(|&id| machines.all[id].weight as u32).max().unwrap_or(1);
        let checks = [
            (self.aws.change.get().is_some(), "a deployment or a replacement has not ended"),
            (any(&|id| machines.all[id].protected_until > view.now), "a protection is left behind"),
            (any(&|id| machines.all[id].process.hears.is_some()), "a quiet worker is left behind"),
            (view.waiting() + view.in_flight() > 0.0, "work is left"),
            (!(min..min + lightest).contains(&view.fleet.serving), "the fleet is not at its minimum"),
        ];
        self.complaints.extend(checks.into_iter().filter(|(is_so, _)| *is_so).map(|(_, what)| what.to_owned()));
    }

    /// Whether a lost job is one of those that the manual allows for.
    fn is_excused(&self, &Interruption { in_service, began, at, cause }: &Interruption) -> bool {
        let platform = &self.drill.conditions.platform;
        let was_seen = |from: f64| {
            self.sound_ticks.iter().any(|&tick| from < tick && tick < at - self.drill.aws.hook.min(LONGEST_JOB + 20.0))
        };
        let was_shed = |from: f64| self.shed_at.iter().any(|&tick| (from..=at).contains(&tick));
        let heeds = self.drill.scaler.exit() != Some(Exit::WhileIdle) && !platform.is_restarted;
        match cause {
            Cause::Mishap => true,
            Cause::ScaleIn => was_shed(at - 120.0),
            Cause::Deployment { since } => {
                let is_overdue = platform.is_service && !heeds && at - since > 2.0 * LONGEST_JOB;
                // Where ECS stops a task before a tick sees the deployment, the job itself must have been seen, with room to protect its task.
                let follows_another = self.deploying_at.iter().any(|&tick| (since - 120.0..since).contains(&tick));
                let was_foreseen = platform.is_service && !follows_another && was_seen(began + 60.0);
                !(was_seen(since.max(in_service)) || was_foreseen) || is_overdue || was_shed(since)
            }
            Cause::Rebalancing { since } => !was_seen(since.max(began)) || was_shed(since),
        }
    }
}

/// What went wrong, and how many jobs were lost in ways that the manual allows for.
fn play(seed: u64, is_shown: bool) -> (Vec<String>, usize) {
    let mut luck = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let drill = draw(&mut luck, seed % 5 == 4);
    let mut scaler = Configured::new(&drill.scaler, 0.0, None);
    (scaler.cold_starts, scaler.holds) = (&drill.cold_starts, &drill.holds);
    let (last, sound_ticks, shed_at, deploying_at, complaints) = Default::default();
    let aws = Aws::new(&drill.aws);
    let mut function = Function {
        drill: &drill,
        aws: &aws,
        scaler,
        luck,
        last,
        is_shown,
        sound_ticks,
        shed_at,
        deploying_at,
        complaints,
    };
    if is_shown {
        println!(
            "{:?} {:?} {:?}\n{:?}\n{:?}",
            drill.scaler.exit(),
            drill.scaler.bounds,
            drill.conditions.platform,
            drill.aws,
            drill.holds
        );
    }
    let score = aws.run(&drill.messages, &drill.conditions, &mut function);
    let interruptions = aws.interruptions.take();

    // A guarded worker that is removed finishes its jobs.
    let cut_off = interruptions.iter().filter(|it| !drill.scaler.guard || it.cause == Cause::Mishap);
    let (excused, lost): (Vec<_>, Vec<_>) = cut_off.partition(|it| function.is_excused(it));
    let mut complaints = function.complaints;
    let has_lost = drill.scaler.guard && score.lost as usize > excused.len();
    complaints.extend(has_lost.then(|| "a guarded job is lost".to_owned()));
    complaints.extend(lost.first().map(|job: &&Interruption| format!("a job is lost: {job:?}")));
    let is_left_alone = drill.aws.incidents.is_empty() && drill.holds.is_empty();
    let is_sound = is_left_alone && drill.faults == 0.0;
    complaints.extend((is_sound && aws.rebalancings.get() > 0).then(|| "the zones were left uneven".to_owned()));
    let protects = drill.aws.incidents.iter().any(|(_, it)| matches!(it, Incident::Protection(_)));
    let may_be_refused = protects || drill.faults > 0.0;
    complaints.extend((score.refusals > 0 && !may_be_refused).then(|| "more were protected than desired".to_owned()));
    (complaints, excused.iter().filter(|job: &&&Interruption| job.cause != Cause::Mishap).count())
}

#[test]
fn no_job_is_lost_every_deployment_ends_and_nothing_is_left_behind() {
    #[expect(clippy::disallowed_methods, reason = "a person may choose the seeds")]
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds = number("DRILL").map_or(0..number("DRILLS").unwrap_or(500), |seed| seed..seed + 1);
    let (mut failed, mut excused) = (Vec::new(), 0);
    for seed in seeds.clone() {
        let (complaints, lost) = play(seed, number("DRILL").is_some());
        failed.extend(complaints.first().map(|complaint| format!("DRILL={seed}: {complaint}")));
        excused += lost;
    }
    println!("{} seeds; {excused} jobs lost to holds and to the documented races", seeds.count());
    assert!(failed.is_empty(), "{} failed:\n{}", failed.len(), failed[..failed.len().min(40)].join("\n"));
}
