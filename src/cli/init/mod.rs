mod actions;
mod draft;
mod server;
mod survey;
pub mod today;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};

use self::draft::Drafted;
use self::survey::Pair;
use super::output::{print, progress};
use super::{Account, success_if};
use crate::config::Config;
use crate::io::Services;
use crate::io::clock::each;
use crate::model::{EcsName, EcsService, Failure, Fleet, Seconds, Secret, Server, SqsAddress};

/// Draft a configuration from the account, or from a broker or a database, in shadow
#[derive(Args)]
#[command(after_help = "Examples:
  backlog-scaler init > scalers.yaml          every queue and fleet that a policy or an alarm pairs
  backlog-scaler init --queue jobs --asg workers --latency 5m > scalers.yaml
  backlog-scaler init --queue jobs --ecs-service shop/worker > scalers.yaml
  backlog-scaler init --url env:REDIS_URL --asg workers > scalers.yaml")]
#[command(group(ArgGroup::new("fleet")))]
pub struct Init {
    /// An SQS queue's name, URL or ARN
    #[arg(long)]
    queue: Option<SqsAddress>,
    /// A Redis, RabbitMQ, Postgres or MySQL server whose queues to find: its URL, ssm:/path or env:NAME
    #[arg(long, conflicts_with = "queue")]
    url: Option<String>,
    /// The server's private certificate authority: file:path, ssm:/path or env:NAME
    #[arg(long, value_name = "REFERENCE", requires = "url")]
    ca: Option<String>,
    /// An Auto Scaling group
    #[arg(long, value_name = "NAME", group = "fleet")]
    asg: Option<String>,
    /// The ECS service that works it
    #[arg(long, value_name = "CLUSTER/NAME", group = "fleet", value_parser = service)]
    ecs_service: Option<EcsService>,
    /// The promise: from a message's arrival until it is finished
    #[arg(long, value_name = "TIME")]
    latency: Option<Seconds>,
}

/// What was found, and the fleets that get no scaler.
#[derive(Default)]
struct Findings {
    drafted: Vec<Drafted>,
    left_out: Vec<String>,
    has_failed: bool,
}

impl Init {
    pub async fn execute(self, account: &Account) -> Result<ExitCode> {
        let (services, fleet) =
            (account.services().await?, self.asg.map(Fleet::Asg).or(self.ecs_service.map(Fleet::EcsService)));
        let (read, way_out) = match self.url {
            Some(url) => {
                let server = Server { url: url.into(), username: None, password: None, ca: self.ca.map(Secret::from) };
                let drafted = server::survey(&services, server, fleet.as_ref()).await;
                (
                    drafted.map(|drafted| Findings { drafted, ..Findings::default() }),
                    "no framework's queues were found there; check the database in the URL, or enqueue a job first",
                )
            }
            None => (
                from_account(&services, self.queue, fleet).await,
                "no policy or alarm pairs a queue with a fleet here; name both, with --queue or --url, and --asg or --ecs-service",
            ),
        };
        let Ok(Findings { drafted, left_out, has_failed }) = read.inspect_err(|failure| eprintln!("error: {failure}"))
        else {
            return Ok(ExitCode::FAILURE);
        };
        let latency = self.latency.map(|latency| latency.0);
        let (text, notes) = draft::write(services.aws.account().await, &drafted, &left_out, latency);
        for note in &notes {
            eprintln!("note: {note}");
        }
        if drafted.is_empty() && has_failed {
            return Ok(ExitCode::FAILURE);
        }
        ensure!(!drafted.is_empty(), way_out);
        let checked = Config::parse("the draft", &text).and_then(Config::strict).map_err(|problem| problem.unplaced());
        checked.context("the measurements do not give a valid configuration")?;
        print(text.trim_end())?;
        eprintln!(
            "Scalers drafted: {}. Each is in shadow. Check each `max` and each line marked `guess`, and then run `estimate`.",
            drafted.len()
        );
        Ok(success_if(!has_failed))
    }
}

/// A pair that cannot be read is left out, and the others are drafted.
async fn from_account(
    services: &Services,
    queue: Option<SqsAddress>,
    fleet: Option<Fleet>,
) -> Result<Findings, Failure> {
    let pairs = match (queue, fleet) {
        (Some(queue), Some(fleet)) => vec![Pair { fleet, queues: vec![queue], notes: Vec::new() }],
        (queue, fleet) => survey::pairs(&services.aws, queue.as_ref(), fleet.as_ref()).await?,
    };
    let (pairs, unpaired): (Vec<_>, Vec<_>) = pairs.into_iter().partition(|pair| !pair.queues.is_empty());
    let mut findings = Findings::default();
    let bar = progress("Fleets", pairs.len() as u64);
    let measures = each(&pairs, async |pair| (survey::measure(services, pair).await, bar.inc(1)).0).await;
    bar.finish_and_clear();
    for (pair, measured) in pairs.iter().zip(measures) {
        match measured {
            Ok(drafted) => findings.drafted.push(drafted),
            Err(failure) => {
                eprintln!("error: {failure}");
                findings.left_out.push(format!("Left out, since a read failed: {}.", pair.fleet));
                findings.has_failed = true;
            }
        }
    }
    findings.left_out.extend(unpaired.iter().map(|Pair { fleet, notes, .. }| match &notes[..] {
        [] => format!("Left out, since its policies name no queue: {fleet}."),
        notes => format!("Left out: {fleet}. {}", notes.join(" ")),
    }));
    Ok(findings)
}

/// Also the service's ARN.
fn service(text: &str) -> Result<EcsService, &'static str> {
    let mut parts = text.rsplit('/').map(|part| EcsName::try_from(part.to_owned()));
    let (name, cluster) = parts.next().zip(parts.next()).ok_or("expected CLUSTER/NAME")?;
    Ok(EcsService { cluster: cluster?, name: name? })
}
