//! A complete SAM template, or only its IAM policy, for one configuration.

use anyhow::{Result, ensure};
use clap::Args;

use super::output::{print, print_json};
use super::{Account, ConfigFlag};
use crate::config::{Config, Fleet};
use crate::deploy::template::{self, Template};
use crate::deploy::{dashboard, function, iam, scaling, settings};

/// Print a SAM template that deploys a configuration
#[derive(Args)]
#[command(after_help = "Examples:
  backlog-scaler stack --config scalers.yaml --code dist/backlog-scaler-lambda.zip > stack.yaml
  sam deploy --guided --template stack.yaml

  backlog-scaler stack --config scalers.yaml --iam --region eu-west-1 --account 123456789012")]
pub struct Stack {
    #[command(flatten)]
    config: ConfigFlag,
    /// The function's code, relative to the template: the zip from `make dist`, an s3:// URL of it,
    /// or a checkout for `sam build` to compile
    #[arg(long, value_name = "PATH", default_value = ".")]
    code: String,
    /// The code is, or is to be, built for arm64
    #[arg(long)]
    arm64: bool,
    /// Add a CloudWatch dashboard
    #[arg(long)]
    dashboard: bool,
    /// Print only the IAM policy, as JSON
    #[arg(long)]
    iam: bool,
    /// Narrow the policy to this account, as --region narrows it to a region
    #[arg(long, value_name = "ID", requires = "iam")]
    account: Option<String>,
}

impl Stack {
    pub async fn execute(self, account: &Account) -> Result<()> {
        let config = self.config.load(account).await?;
        warn_of_missing_roles(&config);
        if self.iam {
            let scope = iam::Scope::Given { region: account.region.as_deref(), account: self.account.as_deref() };
            let parameters = self.config.config.as_deref().and_then(|origin| origin.strip_prefix("ssm:"));
            return print_json(&iam::policy(iam::statements(&config, scope, parameters)));
        }
        let code = function::Package::at(&self.code);
        if matches!(code, function::Package::Source(_)) {
            eprintln!(
                "note: `sam build` will compile the function from a backlog-scaler checkout at {:?}, relative to the \
                 template. Elsewhere, run `make dist` in a checkout and pass its zip as --code.",
                self.code
            );
        }
        let mut template = Template::default();
        let policy_names = scaling::add(&mut template, &config);
        let settings = settings::add(&mut template, &config, &policy_names)?;
        function::add(&mut template, &config, settings, code, self.arm64)?;
        if self.dashboard {
            ensure!(config.entries.len() <= dashboard::MOST_ROWS, "a dashboard holds 100 entries; {}", template::SPLIT);
            dashboard::add(&mut template, &config);
        }
        print(template.render()?.trim_end())
    }
}

fn warn_of_missing_roles(config: &Config) {
    for scaler in &config.scalers {
        if matches!(&scaler.fleet, Some(Fleet::EcsTasks(tasks)) if tasks.roles.is_empty()) {
            eprintln!("note: {}: if its task definition names roles, list their ARNs under `roles`", scaler.name);
        }
    }
}
