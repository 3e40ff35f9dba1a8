//! What is asked of the fleet.

use crate::model::{Departures, Reason};

#[derive(Debug, Default)]
pub struct Placement {
    pub size: u32,
    pub departures: Departures,
    pub reasons: Vec<Reason>,
}

impl Placement {
    /// AWS chooses who goes.
    pub fn of(size: u32) -> Self {
        Self { size, ..Self::default() }
    }
}
