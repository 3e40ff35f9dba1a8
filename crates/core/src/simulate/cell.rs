//! Numbers and lengths of time as spreadsheets write them.

use anyhow::{Result, bail};
use itertools::Itertools;

use crate::model::Seconds;

/// Thousands separators that are never decimal marks.
const SPACERS: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\''];

#[derive(Clone, Copy)]
pub enum Notation {
    DecimalPoint,
    DecimalComma,
    /// `1,250` could be either; so could `1.250`, where there is cause for doubt.
    Unknown {
        doubts_points: bool,
    },
}

impl Notation {
    /// `None` if the cell is no number, or fits both.
    pub fn of(cell: &str) -> Option<Self> {
        let digits = cell.replace(SPACERS, "");
        let (whole, fraction) = digits.rsplit_once([',', '.']).filter(|_| is_number(&digits))?;
        let ends_in_point = digits[whole.len()..].starts_with('.');
        let could_be_thousands = fraction.len() == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0');
        let repeats = whole.contains(if ends_in_point { '.' } else { ',' });
        (!could_be_thousands).then_some(if ends_in_point != repeats { Self::DecimalPoint } else { Self::DecimalComma })
    }
}

fn is_number(digits: &str) -> bool {
    digits.bytes().all(|byte| byte.is_ascii_digit() || b",.".contains(&byte))
}

/// A number of seconds, or one with a unit, or hours:minutes:seconds. `usual` is the file's notation.
pub fn seconds(cell: &str, usual: Notation) -> Result<Option<f64>> {
    let plain =
        |text: &str| text.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0).map(f64::abs);
    if let Some([hours, minutes, rest]) = cell.split(':').collect_array() {
        let clock = || Some(plain(hours)? * 3600.0 + plain(minutes)? * 60.0 + plain(&rest.replace(',', "."))?);
        return Ok(clock());
    }
    let digits = cell.replace(SPACERS, "");
    if !is_number(&digits) {
        return Ok(plain(&cell.replace(',', ".")).or_else(|| cell.parse::<Seconds>().ok().map(|time| time.0)));
    }
    Ok(match Notation::of(cell).unwrap_or(usual) {
        Notation::DecimalComma => plain(&digits.replace('.', "").replace(',', ".")),
        Notation::Unknown { doubts_points } if digits.contains(',') || (doubts_points && digits.contains('.')) => {
            bail!(
                "{cell:?} could have a decimal mark or a thousands separator; give it one more decimal, or drop the separator"
            )
        }
        _ => plain(&digits.replace(',', "")),
    })
}
