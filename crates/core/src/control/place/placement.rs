//! What is asked of the fleet.

use crate::control::members::Members;
use crate::model::{Departures, Fleet, Member, Reason};

/// One fleet, with its share of the size.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub fleet: &'a Fleet,
    pub members: &'a Members<'a>,
    /// The least wanted first.
    pub listed: &'a [Member],
    /// The workers that should take jobs, and the most that may be ordered.
    pub wanted: u32,
    pub max: u32,
    /// What is missing of its order is not about to come.
    pub is_unfilled: bool,
    pub is_being_replaced: bool,
}

#[derive(Default)]
pub struct Placement {
    pub size: u32,
    pub departures: Departures,
    pub reasons: Vec<Reason>,
}
