//! Results on standard output, progress on standard error.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use anyhow::Result;
use comfy_table::{CellAlignment, Row, Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::model::is_word;

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: impl Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)?)
}

/// The first column is text, and the others are aligned as numbers.
pub fn table(header: impl Into<Row>, rows: impl IntoIterator<Item: Into<Row>>) -> String {
    table_with_text(header, rows, 0)
}

/// As [`table`], where the last `text_columns` are text too.
pub fn table_with_text(
    header: impl Into<Row>,
    rows: impl IntoIterator<Item: Into<Row>>,
    text_columns: usize,
) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    let numbers = 1..table.column_count() - text_columns;
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { 0 } else { 2 }, 0));
        column.set_cell_alignment(if numbers.contains(&index) { CellAlignment::Right } else { CellAlignment::Left });
    }
    table.trim_fmt()
}

/// Drawn only on a terminal.
pub fn progress(label: &'static str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} [{bar:30}] {pos}/{len}").expect("the template is valid");
    ProgressBar::new(length).with_style(style.progress_chars("=> ")).with_message(label)
}

/// Bare where YAML could take it for nothing else.
pub fn quoted(text: &str) -> String {
    let is_bare = text.starts_with(|c: char| c.is_ascii_alphabetic()) && is_word(text, "-_.");
    let is_keyword = ["null", "true", "false", "yes", "no", "on", "off", "y", "n", "nan", "inf"]
        .contains(&text.to_lowercase().as_str());
    if is_bare && !is_keyword { text.to_owned() } else { serde_json::json!(text).to_string() }
}
