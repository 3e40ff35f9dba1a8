mod draft;
mod survey;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};

use self::survey::{Pair, Survey};
use super::output::print;
use super::{Account, Verdict};
use crate::config::Config;
use crate::io::clock::each;
use crate::model::{EcsName, EcsService, Failure, Fleet, Seconds, SqsAddress};

/// Draft a configuration from the account, in shadow
#[derive(Args)]
#[command(after_help = "Examples:
  backlog-scaler init > scalers.yaml          every queue and fleet that a policy or an alarm pairs
  backlog-scaler init --queue jobs --asg workers --latency 5m > scalers.yaml
  backlog-scaler init --queue jobs --ecs-service shop/worker > scalers.yaml")]
#[command(group(ArgGroup::new("fleet")))]
pub struct Init {
    /// An SQS queue's name, URL or ARN
    #[arg(long)]
    queue: Option<SqsAddress>,
    /// An Auto Scaling group
    #[arg(long, value_name = "NAME", group = "fleet")]
    asg: Option<String>,
    #[arg(long, value_name = "CLUSTER/NAME", group = "fleet", value_parser = service)]
    ecs_service: Option<EcsService>,
    /// The promise: from a message's arrival until it is finished
    #[arg(long, value_name = "TIME")]
    latency: Option<Seconds>,
}

impl Init {
    pub async fn execute(self, account: &Account) -> Result<Verdict> {
        let (services, fleet) =
            (account.services().await?, self.asg.map(Fleet::Asg).or(self.ecs_service.map(Fleet::EcsService)));
        let read = async {
            let survey = match (&self.queue, &fleet) {
                (Some(queue), Some(fleet)) => {
                    Survey::of(Pair { fleet: fleet.clone(), queues: vec![queue.clone()], policies: Vec::new() })
                }
                _ => Survey::take(&services.aws).await?.narrowed(self.queue.as_ref(), fleet.as_ref()),
            };
            let measured = each(survey.pairs, |pair| survey::measure(&services, pair)).await;
            Ok::<_, Failure>((measured.into_iter().collect::<Result<Vec<_>, _>>()?, survey.unpaired))
        };
        let Ok((found, unpaired)) = read.await.inspect_err(|failure| eprintln!("error: {failure}")) else {
            return Ok(Verdict::Failed);
        };
        ensure!(
            !found.is_empty(),
            "no policy or alarm pairs a queue with a fleet here; name both, with --queue and --asg or --ecs-service"
        );
        let text = draft::write(&found, &unpaired, self.latency.map(|latency| latency.0));
        let checked = Config::parse("the draft", &text).and_then(Config::strict).map_err(|problem| problem.unplaced());
        checked.context("what was measured makes no valid configuration")?;
        print(text.trim_end())?;
        eprintln!("Drafted {} scalers, in shadow. Check each line marked `guess`, and then run `doctor`.", found.len());
        Ok(Verdict::Fine)
    }
}

/// Also the service's ARN.
fn service(text: &str) -> Result<EcsService, &'static str> {
    let mut parts = text.rsplit('/').map(|part| EcsName::try_from(part.to_owned()));
    let (name, cluster) = parts.next().zip(parts.next()).ok_or("expected CLUSTER/NAME")?;
    Ok(EcsService { cluster: cluster?, name: name? })
}
