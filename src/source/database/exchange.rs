//! What is said to a database server and what it answers, whichever kind it is.

use crate::io::Login;
use crate::model::{ChannelBinding, SslMode};

/// The server's own limits on a statement, and on waiting for a lock, in seconds.
pub const STATEMENT_TIMEOUT: u32 = 3;

pub const LOCK_TIMEOUT: u32 = 1;

pub struct Destination {
    pub host: String,
    pub port: u16,
    pub database: Option<String>,
    pub login: Login,
    pub mode: SslMode,
    pub channel_binding: ChannelBinding,
}

pub struct Request<'a> {
    pub statements: Vec<&'a str>,
    /// The user's, which runs under the server's own settings and must return one row.
    pub is_own: bool,
}

impl Request<'_> {
    /// Reading stops here, and the connection is dropped.
    pub fn is_overfull(&self, answer: &Answer) -> bool {
        self.is_own && answer.rows.len() > 1
    }
}

/// Every value as text.
#[derive(Default)]
pub struct Answer {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
}

impl Answer {
    pub fn numbers(&self) -> impl Iterator<Item = Vec<Option<f64>>> {
        self.rows.iter().map(|row| row.iter().map(|cell| cell.as_ref()?.parse().ok()).collect())
    }
}

pub struct Refusal {
    /// The server's own. Without one, the connection is no use any more.
    pub code: Option<String>,
    pub message: String,
}

impl From<String> for Refusal {
    fn from(message: String) -> Self {
        Self { code: None, message }
    }
}
