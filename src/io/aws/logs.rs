//! Reading a log, by FilterLogEvents: unlike a Logs Insights query, it is not billed by the bytes scanned.

use std::ops::Range;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::request::Request;
use crate::io::Services;
use crate::model::{Failure, Result, Time};

const FILTER: &str = "logs:FilterLogEvents";

/// A page holds 1 MB at most, and may be empty.
const MOST_PAGES: usize = 100;

/// A page is sent only when its search ends.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    #[serde(default)]
    events: Vec<Event>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
struct Event {
    /// In milliseconds.
    timestamp: f64,
    message: String,
}

impl Services {
    /// The lines that match `pattern`, each with its time, oldest first.
    pub async fn log_lines(&self, group: &str, pattern: &str, span: Range<Time>) -> Result<Vec<(Time, String)>> {
        let [start, end] = [span.start, span.end].map(|time| (time * 1000.0) as i64);
        let mut input = json!({"logGroupName": group, "filterPattern": pattern, "startTime": start, "endTime": end});
        let (mut lines, resource) = (Vec::new(), format!("log group {group:?}"));
        for _ in 0..MOST_PAGES {
            let mut request = Request::json("logs", "Logs_20140328.FilterLogEvents", &input);
            request.patience = PATIENCE;
            let page: Page = self.ask(&request, FILTER, &resource).await?;
            lines.extend(page.events.into_iter().map(|event| (event.timestamp / 1000.0, event.message)));
            let Some(token) = page.next_token else { return Ok(lines) };
            input["nextToken"] = token.into();
        }
        Err(Failure::new(FILTER, resource, format!("it has over {MOST_PAGES} pages"), "Search it in Logs Insights"))
    }
}
