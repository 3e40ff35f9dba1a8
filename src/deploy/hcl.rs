//! HCL text, laid out as `terraform fmt` would. The formatter of hcl-rs aligns no equals signs, so `fmt -check` would fail.

use std::fmt;

use itertools::Itertools;

use crate::model::is_word;

/// A block's header, and its attributes and blocks. Values are expressions.
pub struct Block {
    header: String,
    attributes: Vec<(String, String)>,
    blocks: Vec<Block>,
}

impl Block {
    pub fn new(header: impl Into<String>) -> Self {
        Self { header: header.into(), attributes: Vec::new(), blocks: Vec::new() }
    }

    pub fn set(mut self, name: &str, expression: impl ToString) -> Self {
        self.attributes.push((name.to_owned(), expression.to_string()));
        self
    }

    pub fn with(mut self, block: Self) -> Self {
        self.blocks.push(block);
        self
    }
}

impl fmt::Display for Block {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let parts = [pairs(&self.attributes)].into_iter().chain(self.blocks.iter().map(Self::to_string));
        let body = parts.filter(|part| !part.is_empty()).join("\n\n");
        write!(out, "{} {}", self.header, enclosed("{", &body, "}"))
    }
}

fn enclosed(open: &str, body: &str, close: &str) -> String {
    let lines: String = body.lines().map(|line| format!("  {line}").trim_end().to_owned() + "\n").collect();
    format!("{open}\n{lines}{close}")
}

/// The equals signs of neighbouring one-line values are aligned.
fn pairs(pairs: &[(String, String)]) -> String {
    let mut runs = pairs.chunk_by(|a, b| !a.1.contains('\n') && !b.1.contains('\n')).flat_map(|run| {
        let width = run.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        run.iter().map(move |(name, value)| format!("{name:width$} = {value}"))
    });
    runs.join("\n")
}

pub fn object(entries: impl Iterator<Item = (String, String)>) -> String {
    let is_bare = |key: &str| key.starts_with(|c: char| c.is_ascii_uppercase()) && is_word(key, "_");
    let entries = entries.map(|(key, value)| (if is_bare(&key) { key } else { string(&key) }, value));
    enclosed("{", &pairs(&entries.collect_vec()), "}")
}

pub fn list(items: Vec<String>) -> String {
    let line = items.join(", ");
    if line.len() <= 80 && !line.contains('\n') {
        format!("[{line}]")
    } else {
        enclosed("[", &(items.join(",\n") + ","), "]")
    }
}

/// Quoted text that means only itself. A `$` or `%` that could begin a template, or precede a stand-in, is
/// written by its number.
pub fn string(text: &str) -> String {
    let followers = text.chars().skip(1).map(Some).chain([None]);
    let escaped = text.chars().zip(followers).map(|(c, next)| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        '$' | '%' if matches!(next, Some('{' | '$' | '%' | '_') | None) => format!("\\u{:04x}", c as u32),
        _ if c.is_control() => format!("\\u{:04x}", c as u32),
        _ => c.to_string(),
    });
    format!("\"{}\"", String::from_iter(escaped))
}

/// `PolicyOfJobs` as `policy_of_jobs`.
pub fn snake(name: &str) -> String {
    let parts = name.char_indices().map(|(at, c)| {
        format!("{}{}", if at > 0 && c.is_ascii_uppercase() { "_" } else { "" }, c.to_ascii_lowercase())
    });
    parts.collect()
}
