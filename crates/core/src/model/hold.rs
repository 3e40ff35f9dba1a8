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
        match self.kind {
            HoldKind::Freeze => write!(out, "frozen"),
            HoldKind::Between { min, max: None } => write!(out, "held at {} workers or more", min.unwrap_or(0)),
            HoldKind::Between { min, max: Some(max) } => {
                let size = match min {
                    None => format!("{max} workers or fewer"),
                    Some(min) if min == max => format!("{max} workers"),
                    Some(min) => format!("{min} to {max} workers"),
                };
                write!(out, "held at {size}, even if that removes busy workers,")
            }
        }?;
        write!(out, " until {}", timestamp(self.until))?;
        self.note.iter().try_for_each(|note| write!(out, " ({note:?})"))
    }
}
