//! The one back-off. While any trouble caps the fleet, more workers are tried now and then, ever more rarely.
//!
//! Tries fall on the clock, so that a cold start neither skips one nor begins anew.

use super::history::LAG;
use crate::model::{HOUR, Time};

/// The seconds from one try to the next: at first, and at most. In between they double with the trouble's age.
const SHORTEST: f64 = HOUR / 4.0;
const LONGEST: f64 = HOUR;

/// When the present try began, if one is under way. It lasts until history can show what it brought.
pub fn try_under_way(since: Time, now: Time, startup: f64) -> Option<Time> {
    let length = startup + LAG;
    let doublings = ((now - since).max(2.0 * length).max(SHORTEST) / SHORTEST).log2().floor();
    let began = now - now % (SHORTEST * doublings.exp2()).min(LONGEST);
    (now < began + length && began >= since + length).then_some(began)
}
