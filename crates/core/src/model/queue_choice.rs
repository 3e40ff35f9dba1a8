//! Which of a database's queues a `queue` stands for, written as the framework's workers are told it.

use super::database::{Framework, Tables};

/// A job is chosen if any of a source's choices has its queue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum QueueChoice<'a> {
    Named(&'a str),
    StartingWith(&'a str),
    AllBut(Vec<&'a str>),
}

impl Tables {
    pub fn choices(&self) -> Vec<QueueChoice<'_>> {
        let text = self.queue.as_deref().unwrap_or("*");
        let choices: Vec<_> = match self.framework {
            Framework::GoodJob => text.split(';').flat_map(good_job_pool).collect(),
            framework => names(text).map(|name| choice(name, framework)).collect(),
        };
        if choices.is_empty() { vec![QueueChoice::Named(text)] } else { choices }
    }

    /// One of the queues `seen` that was probably meant, but is not chosen: it differs by case, or would match a
    /// pattern that the framework does not have.
    pub fn probably_meant<'a>(&self, seen: &'a [String]) -> Option<&'a str> {
        let choices = self.choices();
        if seen.iter().any(|queue| choices.iter().any(|choice| choice.has(queue))) {
            return None;
        }
        seen.iter().map(String::as_str).find(|queue| choices.iter().any(|choice| choice.nearly_has(queue)))
    }
}

impl QueueChoice<'_> {
    pub fn has(&self, queue: &str) -> bool {
        match self {
            Self::Named(name) => queue == *name,
            Self::StartingWith(start) => queue.starts_with(start),
            Self::AllBut(names) => !names.contains(&queue),
        }
    }

    fn nearly_has(&self, queue: &str) -> bool {
        let queue = queue.to_lowercase();
        match self {
            Self::Named(name) => match name.to_lowercase().split_once('*') {
                Some((start, end)) => queue.starts_with(start) && queue.contains(end.trim_matches('*')),
                None => queue == name.to_lowercase(),
            },
            Self::StartingWith(start) => queue.starts_with(&start.to_lowercase()),
            Self::AllBut(_) => false,
        }
    }
}

fn names(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|name| !name.is_empty())
}

fn choice(name: &str, framework: Framework) -> QueueChoice<'_> {
    match name.strip_suffix('*') {
        Some("") => QueueChoice::AllBut(Vec::new()),
        Some(start) if framework == Framework::SolidQueue && !start.contains('*') => QueueChoice::StartingWith(start),
        _ => QueueChoice::Named(name),
    }
}

/// Such as `-a,b:2`. The number is of threads, `-` leaves queues out, and `+` only orders them.
fn good_job_pool(pool: &str) -> Vec<QueueChoice<'_>> {
    let pool = pool.trim();
    let list = pool.rsplit_once(':').filter(|(_, threads)| threads.parse::<u32>().is_ok()).map_or(pool, |it| it.0);
    match list.strip_prefix('-') {
        Some(left_out) => vec![QueueChoice::AllBut(names(left_out).collect())],
        None => names(list.trim_start_matches('+')).map(|name| choice(name, Framework::GoodJob)).collect(),
    }
}
