use std::process::ExitCode;

use anyhow::Result;
use aws_sdk_sqs::types::SendMessageBatchRequestEntry as Entry;
use clap::Args;
use serde_json::json;

use super::output::{print, progress};
use super::{Account, success_if};
use crate::io::aws::Explain;
use crate::io::clock::{self, each};
use crate::model::{Failure, Seconds, Sqs, SqsAddress};
use crate::source::sqs;

const CALL: &str = "sqs:SendMessage";

/// The most messages that one call takes.
const BATCH: usize = 10;

/// Send test messages, each naming how long the playground's worker should take over it
#[derive(Args)]
#[command(after_help = "Example:\n  backlog-scaler load --queue playground-jobs --count 50 --duration 25s")]
pub struct Load {
    /// The queue's name, URL or ARN
    #[arg(long)]
    queue: SqsAddress,
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    count: u32,
    #[arg(long, default_value = "25s")]
    duration: Seconds,
}

impl Load {
    pub async fn execute(self, account: &Account) -> Result<ExitCode> {
        let services = account.services().await?;
        let source = Sqs { queue: self.queue.clone(), ..Sqs::default() };
        let aws = services.aws.for_queue(&source).await;
        let started = clock::now();
        let entries: Vec<_> =
            (0..self.count).map(|number| self.entry(format!("{started}-{number}"), number)).collect::<Result<_>>()?;
        let bar = progress("Sending", self.count.into());

        let sent = async {
            let url = sqs::locate(&aws, &source).await?.url;
            let batches = each(entries.chunks(BATCH), async |batch| {
                let request =
                    aws.sqs().send_message_batch().set_queue_url(url.clone()).set_entries(Some(batch.to_vec()));
                let reply = request.send().await.explain(CALL, &self.queue.name)?;
                bar.inc(reply.successful().len() as u64);
                match reply.failed().first() {
                    Some(failed) => Err(Failure::new(CALL, &self.queue.name, failed.code(), "Send the rest again")),
                    None => Ok(()),
                }
            });
            batches.await.into_iter().collect::<Result<(), _>>()
        };
        let sent = sent.await;
        bar.finish_and_clear();
        print(format!(
            "Sent {} of {} messages of {} to {}.",
            bar.position(),
            self.count,
            self.duration,
            self.queue.name
        ))?;
        Ok(success_if(sent.inspect_err(|failure| eprintln!("error: {failure}")).is_ok()))
    }

    /// On a FIFO queue each message is its own group, so that all can run at once.
    fn entry(&self, unique: String, number: u32) -> Result<Entry> {
        let unique = self.queue.is_fifo().then_some(unique);
        let entry =
            Entry::builder().id(number.to_string()).message_body(json!({"duration": self.duration.0}).to_string());
        Ok(entry.set_message_group_id(unique.clone()).set_message_deduplication_id(unique).build()?)
    }
}
