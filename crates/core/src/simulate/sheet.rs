//! A CSV file as people and spreadsheets save one.

use std::io::Read;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{Position, ReaderBuilder, StringRecord, Trim};

use super::cell::{self, Notation};
use super::date;
use crate::model::{DAY, excerpt};

const MOST_BYTES: u64 = 512 * 1024 * 1024;

/// No run is longer, in seconds. So a larger time is a date.
pub const LONGEST_SPAN: f64 = 92.0 * DAY;

/// No queue has a longer name, and no time a longer spelling.
const LONGEST_CELL: usize = 255;

/// Title rows above the header are skipped, up to this many.
const MOST_TITLE_LINES: usize = 50;

/// Spreadsheets count days from 1900. These are the years 1982 to 2091.
const DAY_NUMBERS: std::ops::Range<f64> = 30_000.0..70_000.0;

pub fn read(path: &str) -> Result<String> {
    let file = std::fs::File::open(path).with_context(|| format!("cannot read {path:?}"))?;
    let too_large = || anyhow!("{path:?} is larger than the limit of 512 MiB");
    ensure!(file.metadata()?.len() <= MOST_BYTES, too_large());
    let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).build(file);
    let text = std::io::read_to_string(decoded.take(MOST_BYTES + 1));
    let text = text.with_context(|| format!("cannot read {path:?} as UTF-8 text; save it as CSV UTF-8"))?;
    ensure!(text.len() as u64 <= MOST_BYTES, too_large());
    Ok(text)
}

pub struct Sheet<'a> {
    text: &'a str,
    separator: u8,
    header_row: usize,
    pub header: StringRecord,
    /// The column by which the header was found. It holds times.
    pub times: usize,
}

/// How one file writes its numbers and dates.
#[derive(Clone, Copy)]
pub struct Style {
    pub notation: Notation,
    slashed: Option<&'static str>,
}

impl<'a> Sheet<'a> {
    /// Its header is the first row that has one of these names.
    pub fn find(text: &'a str, names: &[&str]) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let split_by = |&separator| {
            records(text, separator).take(MOST_TITLE_LINES).enumerate().find_map(|(header_row, row)| {
                let header = row.ok()?;
                let times = names.iter().find_map(|name| column(&header, name))?;
                Some(Self { text, separator, header_row, header, times })
            })
        };
        // The separator that splits the header finest is the file's. A single column has none; it is
        // read as if by semicolons, so that a decimal comma stays in its number.
        b",;\t|".iter().filter_map(split_by).max_by_key(|sheet| (sheet.header.len(), sheet.separator == b';'))
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        column(&self.header, name)
    }

    /// Without empty rows and comments. The space tells a comment from a spreadsheet's `#N/A`.
    fn rows(&self) -> impl Iterator<Item = csv::Result<StringRecord>> {
        let is_filler = |row: &StringRecord| row.iter().all(str::is_empty) || row[0].starts_with("# ");
        let below = records(self.text, self.separator).skip(self.header_row + 1);
        below.filter(move |row| !row.as_ref().is_ok_and(is_filler))
    }

    /// As the first cell that shows it has it, among the times and the column of `numbers`.
    pub fn style(&self, numbers: Option<usize>) -> Style {
        let columns = || [self.times].into_iter().chain(numbers);
        let found = self.rows().flatten().find_map(|row| columns().find_map(|at| Notation::of(row.get(at)?)));
        // Spreadsheets separate by semicolons where the comma is the decimal mark.
        let doubts_points = self.separator == b';' && self.header.len() > 1;
        Style {
            notation: found.unwrap_or(Notation::Unknown { doubts_points }),
            slashed: date::slashed_format(self.rows().flatten().filter_map(|row| Some(shown(row.get(self.times)?)))),
        }
    }

    /// What `read` makes of each row, in order of time, and at least one. `heading` names their times in errors, and `what`
    /// the entries.
    pub fn entries<T>(
        &self,
        (heading, what): (&str, &str),
        most: usize,
        read: impl Fn(&StringRecord) -> Result<T>,
        time: impl Fn(&T) -> f64,
    ) -> Result<Vec<T>> {
        let mut entries = Vec::new();
        for row in self.rows() {
            let row = row?;
            ensure!(entries.len() < most, "it has more than the limit of {most} {what}");
            entries.push(read(&row).with_context(|| format!("line {}", row.position().map_or(0, Position::line)))?);
        }
        entries.sort_by(|a, b| time(a).total_cmp(&time(b)));
        ensure!(!entries.is_empty(), "it has no {what} below its header");
        let (first, last) = (time(&entries[0]), time(&entries[entries.len() - 1]));
        let has_fractions = entries.iter().any(|entry| time(entry).fract() > 0.0);
        ensure!(
            !(DAY_NUMBERS.contains(&first) && last - first <= LONGEST_SPAN / DAY && has_fractions),
            "{heading}s such as {first} look like a spreadsheet's day numbers, not seconds. Format the column as dates \
             (2026-03-01 09:30:00), or count seconds from the first {heading}"
        );
        Ok(entries)
    }

    /// A row's cells in these columns, where they are filled.
    pub fn cells<'r, const N: usize>(
        &self,
        row: &'r StringRecord,
        columns: [Option<usize>; N],
    ) -> Result<[Option<&'r str>; N]> {
        ensure!(
            row.iter().skip(self.header.len()).all(str::is_empty),
            "it has more cells than the header; is a comma a decimal mark?"
        );
        let cells = columns.map(|column| row.get(column?).filter(|cell| !cell.is_empty()));
        if let Some(long) = cells.iter().flatten().find(|cell| cell.len() > LONGEST_CELL) {
            bail!("the cell {:?} is {} bytes long; is a quote left open?", shown(long), long.len());
        }
        Ok(cells)
    }
}

impl Style {
    /// Seconds from the start, or since 1970.
    pub fn time(self, heading: &str, cell: &str) -> Result<f64> {
        let seconds = cell::seconds(cell, self.notation)?;
        let time = seconds.map_or_else(|| date::timestamp(cell, self.slashed), |time| Ok(Some(time)))?;
        let time = time.with_context(|| {
            format!("the {heading} {cell:?} is neither seconds from 0 up nor a time such as 2026-03-01T09:30:00Z")
        })?;
        ensure!(time < 1e11, "the {heading} {cell:?} is too large for seconds; is it in milliseconds?");
        Ok(time)
    }
}

pub fn shown(cell: &str) -> String {
    excerpt(cell, 40)
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    builder.from_reader(text.as_bytes()).into_records()
}

fn column(header: &StringRecord, name: &str) -> Option<usize> {
    header.iter().position(|heading| {
        let letters = heading.to_lowercase().replace(|c: char| " _-()[]".contains(c), "");
        letters.strip_prefix(name).is_some_and(|rest| ["", "s", "sec", "seconds", "time", "at", "name"].contains(&rest))
    })
}
