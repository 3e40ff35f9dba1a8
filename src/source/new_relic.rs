//! "App instance busy" from New Relic's NerdGraph, in percent.

use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::io::{Services, net};
use crate::model::{Failure, NewRelic, Result};

pub const READ: &str = "NerdGraph query";

const MOST_MEBIBYTES: u32 = 1;
const QUERY: &str =
    "query($account: Int!, $nrql: Nrql!) { actor { account(id: $account) { nrql(query: $nrql) { results } } } }";

pub async fn read(services: &Services, source: &NewRelic) -> Result<f64> {
    let key = services.reveal(&source.key).await?;
    let key = key.expose_secret();
    // An error may quote the request.
    let fail = |cause: &str, fix: &str| Failure::new(READ, source, cause.replace(key, "(hidden)"), fix);
    let app = source.app.replace('\\', "\\\\").replace('\'', "\\'");
    let nrql = format!(
        "SELECT average(newrelic.timeslice.value) * 100 AS busy FROM Metric \
         WHERE appName = '{app}' AND metricTimesliceName = 'Instance/Busy' SINCE 5 minutes ago"
    );
    let body = json!({"query": QUERY, "variables": {"account": source.account, "nrql": nrql}});
    let client = services.web.client(None).await?;
    // An outage is not waited out here, since the fallback needs the time.
    let reply = net::fetch_within(MOST_MEBIBYTES, || client.post(&source.url).header("Api-Key", key).json(&body)).await;
    let (status, body) = reply.map_err(|cause| fail(&cause, "Check New Relic's status and the route to it"))?;

    let check_access = "Check the key, the account and the region";
    if !status.is_success() {
        return Err(fail(&status.to_string(), check_access));
    }
    let reply: Value = serde_json::from_slice(&body).map_err(|error| fail(&error.to_string(), check_access))?;
    if let Some(error) = reply.pointer("/errors/0") {
        return Err(fail(error["message"].as_str().unwrap_or("an error without a message"), check_access));
    }
    let busy = reply.pointer("/data/actor/account/nrql/results/0/busy").and_then(Value::as_f64);
    busy.filter(|busy| (0.0..1e6).contains(busy))
        .ok_or_else(|| fail("it has no data for the last 5 minutes", "Check the app's name and its agents"))
}
