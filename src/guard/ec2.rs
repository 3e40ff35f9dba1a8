//! An instance's metadata: where the instance is heading, and Spot's notice.

use std::cell::Cell;

use backlog_scaler_guard::{Lifecycle, Time};
use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::Value;

use crate::io::clock;

/// In seconds. Off EC2, and in a container with too low a hop limit, nothing answers.
const PATIENCE: f64 = 1.0;

pub struct Metadata {
    client: Client,
    endpoint: String,
    token: Cell<Option<String>>,
}

impl Metadata {
    /// Absent where AWS's variables say that there is none.
    pub fn find(client: Client) -> Option<Self> {
        let is = |name, value: &str| std::env::var(name).is_ok_and(|set| set.eq_ignore_ascii_case(value));
        let is_absent = is("AWS_EC2_METADATA_DISABLED", "true") || is("AWS_EXECUTION_ENV", "AWS_ECS_FARGATE");
        let host =
            if is("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE", "IPv6") { "[fd00:ec2::254]" } else { "169.254.169.254" };
        let endpoint = std::env::var("AWS_EC2_METADATA_SERVICE_ENDPOINT").unwrap_or_else(|_| format!("http://{host}"));
        let endpoint = format!("{}/latest", endpoint.trim_end_matches('/'));
        (!is_absent).then(|| Self { client, endpoint, token: Cell::default() })
    }

    /// The error is absent if nothing answered.
    pub async fn read(&self, path: &str) -> Result<String, Option<StatusCode>> {
        let send = async |request: RequestBuilder| {
            let reply = request.timeout(clock::span(PATIENCE)).send().await.and_then(|it| it.error_for_status());
            reply.map_err(|error| error.status())?.text().await.map_err(|_| None)
        };
        let Self { client, endpoint, token } = self;
        let request =
            client.put(format!("{endpoint}/api/token")).header("x-aws-ec2-metadata-token-ttl-seconds", 21_600);
        let known = match token.take() {
            Some(known) => known,
            None => send(request).await?,
        };
        let answer =
            send(client.get(format!("{endpoint}/meta-data/{path}")).header("x-aws-ec2-metadata-token", &known)).await;
        // A token ends with its time, and when the instance stops or hibernates.
        token.set(matches!(answer, Ok(_) | Err(Some(StatusCode::NOT_FOUND))).then_some(known));
        Ok(answer?.trim().to_owned())
    }

    /// When Spot takes the instance.
    pub async fn spot_notice(&self) -> Option<Time> {
        let notice: Value = serde_json::from_str(&self.read("spot/instance-action").await.ok()?).ok()?;
        Some(notice["time"].as_str()?.parse::<jiff::Timestamp>().ok()?.as_second() as f64)
    }

    /// Absent if nothing answers.
    pub async fn lifecycle(&self) -> Option<Lifecycle> {
        Some(match self.read("autoscaling/target-lifecycle-state").await.as_deref() {
            // It is switched off, or is another cloud's.
            Err(None | Some(StatusCode::FORBIDDEN | StatusCode::METHOD_NOT_ALLOWED)) => return None,
            Err(_) | Ok("") => Lifecycle::Unknown,
            Ok("Terminated" | "Warmed:Terminated") => Lifecycle::Terminated,
            Ok(state) if state.starts_with("Warmed:") => Lifecycle::WarmPool,
            Ok(_) => Lifecycle::InService,
        })
    }
}
