//! Bounds that apply at set times.

use croner::Cron;
use jiff::tz::TimeZone;

use super::time::{Time, timestamp};

#[derive(Debug, Clone, PartialEq)]
pub struct Schedule {
    pub starts: Starts,
    /// In seconds of elapsed time, whatever the clocks do meanwhile.
    pub lasts: f64,
    pub min: Option<u32>,
    pub max: Option<u32>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Starts {
    Once(Time),
    Each(Box<Cron>, TimeZone),
}

impl Schedule {
    /// The start of a spell that is under way at `now`, or begins within `lead` seconds.
    pub fn spell(&self, now: Time, lead: f64) -> Option<Time> {
        let ended = now - self.lasts;
        let start = match &self.starts {
            Starts::Once(start) => Some(*start).filter(|&start| start > ended)?,
            Starts::Each(cron, zone) => {
                let next = cron.find_next_occurrence(&timestamp(ended).to_zoned(zone.clone()), false).ok()?;
                next.timestamp().as_second() as f64
            }
        };
        (start <= now + lead).then_some(start)
    }
}
