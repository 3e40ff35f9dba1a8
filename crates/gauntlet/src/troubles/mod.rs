//! What can go wrong in a drawn world.

mod fleet;
mod jobs;
mod queues;
mod settings;
mod workers;

use super::Aspect;
use super::draft::{Draft, Stream};
use backlog_scaler_core::simulate::Span;
use backlog_scaler_core::simulate::dice::Draws;

/// The share of worlds in which a setting is wrong, beside any other troubles.
const MISTAKEN: f64 = 0.25;

/// And in which the fleet is on Spot, and runs short.
const ON_SPOT: f64 = 0.06;

#[derive(Clone, Copy)]
pub struct Trouble {
    pub name: &'static str,
    /// Changes the draft, and says how. `None`, with nothing changed, where it cannot happen in that world.
    cause: fn(&mut Draft) -> Option<String>,
    /// Its tickets in the draw.
    weight: usize,
}

impl Trouble {
    const fn new(name: &'static str, cause: fn(&mut Draft) -> Option<String>) -> Self {
        Self { name, cause, weight: 1 }
    }

    /// For one that few worlds can have, so that it is still seen often.
    const fn weighing(self, weight: usize) -> Self {
        Self { weight, ..self }
    }

    /// False if it cannot happen there, or already does.
    pub fn add_to(self, draft: &mut Draft) -> bool {
        let is_setting = settings::ALL.iter().any(|mistake| mistake.name == self.name);
        let aspect = if is_setting { Aspect::Setting } else { Aspect::Trouble };
        let is_new = draft.features.iter().all(|feature| feature.name != self.name);
        is_new && (self.cause)(draft).map(|detail| draft.note(aspect, self.name, detail)).is_some()
    }
}

fn mishaps() -> impl Iterator<Item = Trouble> {
    [jobs::ALL, workers::ALL, fleet::ALL, queues::ALL].into_iter().flatten().copied()
}

pub fn all() -> impl Iterator<Item = Trouble> {
    mishaps().chain(settings::ALL.iter().copied()).chain([fleet::SPOT_SHORTAGE])
}

/// Up to three, and perhaps a wrong setting and a shortage of Spot.
pub fn add_some(draft: &mut Draft) {
    let count = draft.luck.weighted(&[(12, 0), (48, 1), (25, 2), (15, 3)]);
    add(draft, mishaps(), count);
    let mistakes = draft.luck.chance(MISTAKEN).into();
    add(draft, settings::ALL.iter().copied(), mistakes);
    // With luck of its own, so that it is as likely beside any of the others.
    draft.luck = draft.truth.dice.throw(Stream::Spot.into());
    if draft.luck.chance(ON_SPOT) {
        fleet::SPOT_SHORTAGE.add_to(draft);
    }
}

fn add(draft: &mut Draft, choices: impl Iterator<Item = Trouble>, mut count: usize) {
    let mut tickets: Vec<_> = choices.flat_map(|trouble| std::iter::repeat_n(trouble, trouble.weight)).collect();
    draft.luck.shuffle(&mut tickets);
    while count > 0
        && let Some(trouble) = tickets.pop()
    {
        count -= usize::from(trouble.add_to(draft));
    }
}

fn only_if(can_happen: bool) -> Option<()> {
    can_happen.then_some(())
}

fn minute(at: f64) -> String {
    format!("minute {:.0}", at / 60.0)
}

fn minutes((from, to): Span) -> String {
    format!("minutes {:.0} to {:.0}", from / 60.0, to / 60.0)
}

fn share(share: f64) -> String {
    format!("{:.0} %", 100.0 * share)
}
