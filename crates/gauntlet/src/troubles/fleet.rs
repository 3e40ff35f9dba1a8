//! A fleet that is slow to deliver, or that others change.

use super::{Draft, Trouble, minute, minutes, only_if, share};
use backlog_scaler_core::simulate::Incident;
use backlog_scaler_core::simulate::dice::Draws;

pub const ALL: &[Trouble] = &[
    Trouble::new("slow-boot", slow_boot),
    Trouble::new("varying-boot", varying_boot),
    Trouble::new("duds", duds),
    Trouble::new("no-launches", no_launches),
    Trouble::new("spot-half", |draft| repeat(draft, Incident::HalfReclaimed, 3)),
    Trouble::new("spot-all", spot_all),
    Trouble::new("refresh", |draft| repeat(draft, Incident::Refresh, 2)),
    Trouble::new("resized-by-hand", resized_by_hand),
    Trouble::new("low-max", low_max),
];

pub const SPOT_SHORTAGE: Trouble = Trouble::new("spot-shortage", spot_shortage);

/// The fleet has a fallback. For a while Spot has nothing, or only part of what the usual traffic needs.
fn spot_shortage(draft: &mut Draft) -> Option<String> {
    let span = draft.span(10.0, 90.0);
    let left = (draft.workers() * draft.luck.one_of(&[0.0, 0.0, 0.3, 0.7])) as u32;
    draft.truth.spot = vec![(0.0, u32::MAX), (span.0, left), (span.1, u32::MAX)];
    draft.told.has_fallback = true;
    Some(format!("{left} workers in {}", minutes(span)))
}

/// The group may call a worker in service long before it is ready, or only just before.
fn slow_boot(draft: &mut Draft) -> Option<String> {
    let startup = draft.luck.between(240.0, 540.0).round();
    let in_service = draft.luck.one_of(&[15.0, 30.0, startup - 60.0]);
    draft.truth.startup = startup;
    draft.mishaps().in_service = Some(in_service);
    if draft.luck.bool() {
        draft.told.startup = startup;
    }
    Some(format!("{startup} s, in service after {in_service} s"))
}

fn varying_boot(draft: &mut Draft) -> Option<String> {
    let spread = draft.luck.between(0.2, 0.7);
    draft.mishaps().boot_spread = spread;
    Some(format!("by {}", share(spread)))
}

fn duds(draft: &mut Draft) -> Option<String> {
    let duds = draft.luck.between(0.1, 0.35);
    draft.mishaps().duds = duds;
    Some(share(duds))
}

fn no_launches(draft: &mut Draft) -> Option<String> {
    only_if(draft.mishaps().no_launches.is_none())?;
    let span = draft.span(15.0, 60.0);
    draft.mishaps().no_launches = Some(span);
    Some(minutes(span))
}

/// Up to `most` times.
fn repeat(draft: &mut Draft, incident: Incident, most: usize) -> Option<String> {
    let mut times: Vec<_> = (0..draft.luck.usize(1..=most)).map(|_| draft.moment()).collect();
    times.sort_by(f64::total_cmp);
    draft.mishaps().incidents.extend(times.iter().map(|&at| (at, incident)));
    Some(times.into_iter().map(minute).collect::<Vec<_>>().join(", "))
}

/// Half of the time, there is then none to be had for a while.
fn spot_all(draft: &mut Draft) -> Option<String> {
    if draft.mishaps().no_launches.is_some() || draft.luck.bool() {
        return repeat(draft, Incident::AllReclaimed, 1);
    }
    let span = draft.span(5.0, 30.0);
    draft.mishaps().no_launches = Some(span);
    draft.mishaps().incidents.push((span.0, Incident::AllReclaimed));
    Some(format!("none in {}", minutes(span)))
}

fn resized_by_hand(draft: &mut Draft) -> Option<String> {
    let (at, factor) = (draft.moment(), draft.luck.one_of(&[0.0, 0.3, 3.0, 5.0]));
    let size = (draft.workers() * factor).ceil() as u32;
    draft.mishaps().incidents.push((at, Incident::Resize(size)));
    Some(format!("to {size} at {}", minute(at)))
}

fn low_max(draft: &mut Draft) -> Option<String> {
    only_if(draft.told.max.is_none())?;
    draft.told.max = Some(((draft.workers() * draft.luck.between(1.5, 3.0)).ceil() as u32).max(2));
    Some(String::new())
}
