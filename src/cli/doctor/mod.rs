//! Checks a configuration, and the account behind it, without writing anything.

mod account;
mod alarms;
mod deployed;
mod finding;
mod guard;
pub mod meanings;
mod queues;
mod scale_in;
mod settings;
mod unlisted;
mod wiring;

use std::process::ExitCode;
use std::rc::Rc;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use self::finding::{Finding, Severity};
use super::output::{print, print_json, progress, table};
use super::{Account, ConfigFlag, success_if};
use crate::deploy::cost::{self, Bill};
use crate::fleet::Inspection;
use crate::io::aws::Aws;
use crate::source::Round;

/// Check permissions and wiring, and state the monthly cost
#[derive(Args)]
#[command(after_help = "Examples:
  backlog-scaler doctor --config scalers.yaml --profile production
  backlog-scaler doctor --config scalers.yaml --offline

Exits with 1 if it finds an error; warnings alone give 0.")]
pub struct Doctor {
    #[command(flatten)]
    config: ConfigFlag,
    /// Check the configuration alone, with no account
    #[arg(long)]
    offline: bool,
    /// Also print each line of the monthly cost
    #[arg(long)]
    cost: bool,
    /// Print the findings and the cost as JSON
    #[arg(long)]
    json: bool,
}

/// One look at the account, which the checks share.
struct Reads<'a> {
    aws: &'a Rc<Aws>,
    round: Round<'a>,
    fleets: Inspection<'a>,
}

impl Doctor {
    pub async fn execute(mut self, account: &Account) -> Result<ExitCode> {
        self.config.is_offline = self.offline;
        let (config, function) = self.config.load_whole(account).await?;
        let config = self.config.chosen(config)?;
        let mut findings: Vec<_> = config.scalers.iter().flat_map(settings::check).collect();
        if self.offline {
            findings.extend(config.scalers.iter().flat_map(scale_in::check_offline));
        } else {
            let bar = progress("Checking", config.entries.len() as u64);
            findings.extend(account::check(account.services().await?, &config, function.is_some(), bar).await);
        }
        findings.sort_by_key(|finding| finding.severity);
        // How a fleet shrinks, and what guards it, is worth saying though there is nothing to mend.
        let is_fine = |finding: &mut Finding| {
            finding.severity == Severity::Note
                && [scale_in::ASSUMED, guard::GUARDED, guard::UNGUARDED, deployed::UNREAD].contains(&finding.code)
        };
        let remarks: Vec<_> = findings.extract_if(.., is_fine).collect();
        let bill = cost::monthly(&config);

        if self.json {
            print_json(&json!({"findings": findings, "remarks": remarks, "cost": bill}))?;
        } else {
            findings.iter().chain(&remarks).try_for_each(|finding| print(format!("{finding}\n")))?;
            if findings.is_empty() {
                print("Nothing to mend.\n")?;
            }
            let total =
                format!("It costs about {:.2} USD in 30 days while the queues are empty. --cost shows more.", bill.usd);
            print(if self.cost { describe(&bill) } else { total })?;
        }
        Ok(success_if(findings.iter().all(|finding| finding.severity != Severity::Error)))
    }
}

fn describe(bill: &Bill) -> String {
    let rows = bill
        .lines
        .iter()
        .map(|line| [line.item.to_owned(), format!("{:.0}", line.quantity), format!("{:.2}", line.usd)]);
    let rows = rows.chain([["Total".to_owned(), String::new(), format!("{:.2}", bill.usd)]]);
    let nat = bill
        .nat_usd
        .map(|usd| format!("\nIn a VPC the function needs NAT or endpoints; a new NAT gateway adds {usd:.2}."));
    format!(
        "{}\n\nThat is for queues in which nothing waits; at their busiest it is {:.2}.{}\nPrices of {}.",
        table(["PER 30 DAYS", "QUANTITY", "USD"], rows),
        bill.busiest_usd,
        nat.unwrap_or_default(),
        bill.prices
    )
}
