//! Standalone tasks. ECS keeps no desired count for them and replaces none, so that is done here.

use super::memory::Memory;
use crate::model::{Code, FleetState, HOUR, Plan, Scaler, Seconds, Snapshot, Time};

/// A task that ends within this many seconds of its start-up has died as it started.
const INFANCY: f64 = 180.0;

/// Launches that died once may have been unlucky.
const CRASHING_AFTER: u32 = 2;

const LONGEST_PAUSE: f64 = HOUR / 2.0;

#[derive(Debug, Clone, Copy, Default)]
pub struct Launches {
    pub ordered: u32,
    last: Option<Launch>,
    /// Launches in a row that died.
    strikes: u32,
    paused_until: Time,
    waiting: f64,
}

#[derive(Debug, Clone, Copy)]
struct Launch {
    at: Time,
    /// With no more tasks than this, most of the launch has gone.
    failed_at: u32,
}

/// While work waits, a task that is gone has died, and does not pass for a scale-in. Otherwise it has finished.
pub fn as_ordered(scaler: &Scaler, seen: &Snapshot, fleet: FleetState, memory: &Memory) -> FleetState {
    let is_owed = scaler.runs_tasks() && scaler.exit().is_none() && seen.counts().waiting.floor() > 0.0;
    FleetState { desired: fleet.desired.max(if is_owed { memory.launches.ordered } else { 0 }), ..fleet }
}

/// Chooses the tasks to stop, or slows launches that die. Returns the size that is left.
pub fn carry_out(scaler: &Scaler, seen: &Snapshot, live: u32, size: u32, memory: &mut Memory, plan: &mut Plan) -> u32 {
    let infancy = memory.startup.seconds(scaler) + INFANCY;
    let (launches, now, waiting) = (&mut memory.launches, seen.now, seen.counts().waiting.floor());
    // Tasks that end by design are told apart by the backlog: it falls, or there was none.
    let is_moving = waiting < launches.waiting || (launches.waiting == 0.0 && waiting > 0.0);
    match launches.last {
        _ if is_moving => *launches = Launches::default(),
        Some(launch) if now - launch.at > infancy => *launches = Launches::default(),
        Some(launch) if live <= launch.failed_at && now > launch.at => {
            (launches.last, launches.strikes) = (None, launches.strikes + 1);
            let pause = 60.0 * (2f64.powf(f64::from(launches.strikes - 1)) - 1.0);
            launches.paused_until = now + pause.min(LONGEST_PAUSE);
        }
        _ => {}
    }
    (launches.ordered, launches.waiting) = (size, waiting);

    let mut size = size;
    if launches.strikes >= CRASHING_AFTER && size > live {
        let is_due = now >= launches.paused_until && launches.last.is_none();
        let next = if is_due {
            "one is tried now".to_owned()
        } else {
            format!("the next is tried in {}", Seconds((launches.paused_until - now).max(0.0)))
        };
        let text = format!("Tasks die as they start, so {next}. Check their logs and why they stopped.");
        plan.reasons.push(Code::Crashing.because(text));
        size = live + u32::from(is_due);
    }
    if size > live {
        launches.last = Some(Launch { at: now, failed_at: live + (size - live - 1) / 2 });
    } else if size < live {
        launches.last = None;
        if plan.departures.remove.is_empty() {
            plan.departures.remove =
                seen.members.iter().take((live - size) as usize).map(|task| task.id.clone()).collect();
        }
    }
    size
}
