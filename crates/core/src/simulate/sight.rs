//! What the function would be shown of the model world, given its kind of source, and no more.

use super::machines::Machines;
use super::world::View;
use crate::model::{Count, Counts, Due, LOOK_AHEAD, Layout, Member, Minute, Reading, Record, Redis, Scaler, Source};
use crate::model::{FleetState, Lifecycle, Note, Refusal, Safeguards, Side, Time, Timing, Totals, Worker, WorkerState};

/// How late CloudWatch shows a minute once it has ended.
pub const METRIC_LAG: f64 = 120.0;

/// The function forgets an age this long after the start of its minute, in seconds.
const AGE_KEPT: f64 = 420.0;

/// `origin` is the date at which the run starts.
pub fn reading(scaler: &Scaler, place: usize, view: &View, origin: Time) -> Reading {
    let (source, queue) = (&scaler.queues[place].source, &view.queues[place]);
    let (offers, mut reading) = (source.offers(), Reading::of(counts(source, place, view)));
    if reading.counts == Counts::FAILED {
        return reading;
    }
    if offers.due && scaler.on_time().is_some() {
        reading.due = due(place, view, origin);
    }
    match offers.record {
        Record::Metrics => reading.retry_after = Some(view.conditions.mishaps.visibility),
        Record::Totals | Record::Timings => reading.totals = Some(totals(source, place, view)),
        Record::Nothing => {}
    }
    if matches!(source, Source::Redis(Redis { layout: Layout::Sidekiq, .. })) {
        reading.retrying = queue.parked;
    }
    if offers.record == Record::Timings {
        reading.timing = Timing::of(queue.durations.iter().copied());
    }
    // RabbitMQ has an age only if publishers stamp their messages.
    if offers.age && !source.is_sqs() && !source.is_rabbitmq() {
        let first_attempt = queue.takeable.front().filter(|_| queue.failed == 0 || !offers.due);
        let age = first_attempt.map(|&message| view.now - view.messages[message].arrival);
        reading.age = age.or(queue.takeable.is_empty().then_some(0.0));
    }
    if scaler.exit().is_some() && place == 0 {
        reading.workers = workers(scaler, view, origin);
    }
    reading
}

pub fn counts(source: &Source, place: usize, view: &View) -> Counts {
    if view.conditions.mishaps.is_unreadable(view.now) {
        return Counts::FAILED;
    }
    let (offers, queue) = (source.offers(), &view.queues[place]);
    let (waiting, in_flight) = queue.approximate(view.now, view.conditions);
    // Frameworks with a schedule put a failed job there. Elsewhere it stays in flight.
    let retrying = if offers.due { queue.parked } else { 0 };
    let if_offered = |is_offered, number| if is_offered { Count::Exactly(number) } else { Count::NotOffered };
    Counts {
        waiting: Count::Exactly(waiting),
        running: if_offered(offers.running, in_flight.saturating_sub(retrying)),
        delayed: if_offered(offers.due || offers.record == Record::Metrics, queue.delayed + retrying),
    }
}

pub fn seems_empty(view: &View, place: usize) -> bool {
    !view.conditions.mishaps.is_unreadable(view.now)
        && view.queues[place].approximate(view.now, view.conditions) == (0, 0)
}

fn totals(source: &Source, place: usize, view: &View) -> Totals {
    let layout = if let Source::Redis(Redis { layout, .. }) = source { Some(layout) } else { None };
    let counts_by_server = matches!(layout, Some(Layout::Sidekiq | Layout::Resque | Layout::Rq));
    let is_shared = view.queues.len() > 1 && counts_by_server;
    let own = &view.queues[place];
    let covered = if is_shared { view.queues } else { &view.queues[place..=place] };
    let (completed, failed, held) =
        covered.iter().fold((0, 0, 0), |sum, q| (sum.0 + q.completed, sum.1 + q.failed, sum.2 + q.held + q.orphaned));
    let counts_arrivals = source.is_rabbitmq() || matches!(layout, Some(Layout::Stream { .. }));
    Totals {
        arrived: counts_arrivals.then_some(own.arrived),
        received: counts_arrivals.then_some(own.received),
        failed: counts_by_server.then_some(failed),
        completed: Some(completed),
        shared_with: is_shared.then(|| held - own.held - own.orphaned),
        epoch: if layout == Some(&Layout::Rq) {
            view.machines.everyone().fold(0, |hash: u64, id| hash.wrapping_mul(31).wrapping_add(id as u64 + 1))
        } else {
            0
        },
    }
}

fn due(place: usize, view: &View, origin: Time) -> Due {
    let mut due = Due::default();
    for message in view.messages[view.next..].iter().take_while(|message| message.arrival <= view.now + LOOK_AHEAD) {
        if message.notice > 0.0
            && usize::from(message.queue) == place
            && message.arrival - f64::from(message.notice) <= view.now
        {
            due.add(origin + view.now, origin + message.arrival, 1.0);
        }
    }
    due
}

/// How many of a queue's minutes CloudWatch shows by now.
fn minutes_shown(view: &View, place: usize) -> usize {
    let lag = METRIC_LAG + view.conditions.mishaps.extra_lag;
    view.queues[place].minutes.partition_point(|minute| minute.start + 60.0 + lag <= view.now)
}

/// Of the oldest message, by CloudWatch's newest minute, unless the queue has been seen empty since.
pub fn recorded_age(view: &View, place: usize, last_empty: Option<f64>) -> Option<f64> {
    let (queue, newest) = (&view.queues[place], minutes_shown(view, place).checked_sub(1)?);
    let recorded = (queue.minutes[newest].start, queue.ages[newest]);
    let (at, age) = last_empty.filter(|&at| at > recorded.0).map_or(recorded, |at| (at, 0.0));
    (view.now - at <= AGE_KEPT).then_some(age)
}

/// Those of the last `span` seconds.
pub fn history(view: &View, place: usize, span: f64, origin: Time) -> Vec<Minute> {
    let shown = &view.queues[place].minutes[..minutes_shown(view, place)];
    let recent = &shown[shown.partition_point(|minute| minute.start < view.now - span)..];
    recent.iter().map(|minute| Minute { start: origin + minute.start, ..*minute }).collect()
}

pub fn fleet(view: &View, origin: Time) -> FleetState {
    FleetState { deploying_since: view.fleet.deploying_since.map(|since| origin + since), ..view.fleet }
}

pub fn refusal(view: &View, origin: Time) -> Option<Refusal> {
    let at = view.machines.refused_at.filter(|_| view.fleet.serving < view.fleet.desired)?;
    Some(Refusal { at: origin + at, text: "Could not launch Spot Instances. UnfulfillableCapacity".to_owned() })
}

pub fn safeguards(scaler: &Scaler, view: &View) -> Safeguards {
    let busy = view.machines.everyone().map(|id| &view.machines.all[id]).filter(|machine| machine.holds() > 0);
    Safeguards {
        protected: if view.conditions.platform.is_guarded {
            busy.map(|machine| machine.weight as u32).sum()
        } else {
            0
        },
        stop_timeout: Some(scaler.usual_grace()),
    }
}

pub fn members(side: Side, view: &View, origin: Time) -> Vec<Member> {
    let (machines, is_service) = (view.machines, view.conditions.platform.is_service);
    let member = |&id: &usize| {
        let machine = &machines.all[id];
        let until = Some(machine.protected_until).filter(|&until| until > view.now);
        Member {
            id: id.to_string(),
            names: Vec::new(),
            zone: machine.zone.to_string(),
            weight: machine.weight as u32,
            lifecycle: match (machines.hooked.contains(&id), machines.is_serving(id, view.now)) {
                (true, _) => Lifecycle::Departing,
                (false, true) => Lifecycle::Serving,
                (false, false) => Lifecycle::Starting,
            },
            started: Some(origin + machine.in_service),
            protected_until: until.map(|until| if is_service { origin + until } else { Time::MAX }),
            is_outdated: id < machines.rollout.before,
        }
    };
    let hooked = machines.hooked.iter().filter(|&&id| machines.all[id].side == side);
    machines.members(side).iter().chain(hooked).map(member).collect()
}

fn workers(scaler: &Scaler, view: &View, origin: Time) -> Vec<Worker> {
    let (Machines { all, fleet, fallback, leaving, hooked, ended, .. }, now) = (view.machines, view.now);
    let ids = (0..view.conditions.mishaps.outsiders).chain(fleet.union(leaving).chain(fallback).chain(hooked).copied());
    let up = ids.filter(|&id| all[id].ready <= now && !all[id].is_dead && !all[id].process.has_ended);
    let live = up.map(|id| {
        let state = match all[id].process.hears {
            _ if leaving.contains(&id) => WorkerState::Quiet,
            Some(at) if now < at => WorkerState::Signalled,
            Some(at) if now >= at + view.conditions.platform.beat => WorkerState::Quiet,
            _ => WorkerState::Taking,
        };
        view.machines.worker(id, state)
    });
    let names: Vec<_> = scaler.fleets().map(ToString::to_string).collect();
    let fleet_of = |host: &str| names.get(all[host.parse::<usize>().ok()?].side as usize).cloned();
    let dated = |worker: Worker| Worker {
        state: if let WorkerState::Ended(at) = worker.state { WorkerState::Ended(origin + at) } else { worker.state },
        note: worker.note.map(|note| Note { at: origin + note.at, fleet: fleet_of(&worker.host), ..note }),
        ..worker
    };
    live.chain(ended.iter().cloned()).map(dated).collect()
}
