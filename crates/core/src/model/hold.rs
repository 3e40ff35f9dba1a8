//! An operator's override of one scaler, until a stated time.

use std::fmt;

use super::time::{Time, timestamp};

#[derive(Debug, Clone, PartialEq)]
pub struct Hold {
    pub kind: HoldKind,
    pub until: Time,
    pub note: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum HoldKind {
    /// Keep whatever size the fleet has, or is given by hand.
    Freeze,
    /// A maximum also overrides busy workers.
    Between { min: Option<u32>, max: Option<u32> },
}

impl fmt::Display for Hold {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const SHEDS: &str = "even if that removes busy workers";
        match self.kind {
            HoldKind::Freeze => write!(out, "frozen"),
            HoldKind::Between { min, max: None } => write!(out, "held at {} workers or more", min.unwrap_or(0)),
            HoldKind::Between { min: None, max: Some(max) } => write!(out, "held at {max} workers or fewer, {SHEDS},"),
            HoldKind::Between { min: Some(min), max: Some(max) } if min == max => {
                write!(out, "held at {max} workers, {SHEDS},")
            }
            HoldKind::Between { min: Some(min), max: Some(max) } => {
                write!(out, "held at {min} to {max} workers, {SHEDS},")
            }
        }?;
        write!(out, " until {}", timestamp(self.until))?;
        self.note.iter().try_for_each(|note| write!(out, " ({note:?})"))
    }
}
