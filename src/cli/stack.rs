//! A complete SAM or Terraform template, or only its IAM policy, for one configuration.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};

use super::output::{print, print_json};
use super::{Account, ConfigFlag};
use crate::config::Config;
use crate::config::reference::as_typed;
use crate::deploy::template::{self, Template};
use crate::deploy::{dashboard, function, guard, health, iam, scaling, settings, terraform};
use crate::fleet::policy;
use crate::io::clock::Deadline;
use crate::model::{Failure, Fleet};
use crate::tick::Origin;

/// Seconds for the account to say which services already have a scalable target.
const PATIENCE: f64 = 8.0;

/// Print a SAM or Terraform template that deploys a configuration
#[derive(Args)]
#[command(after_help = "Examples:
  backlog-scaler stack --config scalers.yaml --code dist/backlog-scaler-lambda.zip > stack.yaml
  sam deploy --guided --template stack.yaml

  backlog-scaler stack --config scalers.yaml --format terraform > backlog-scaler.tf
  backlog-scaler stack --config scalers.yaml --guard > stack.yaml
  backlog-scaler stack --config scalers.yaml --iam --region eu-west-1 --account 123456789012

Each ${Name} in the name of a queue or a fleet becomes a parameter, or a Terraform variable.
With --iam, and in other commands, it is read from the environment variable Name.")]
pub struct Stack {
    #[command(flatten)]
    config: ConfigFlag,
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Sam)]
    format: Format,
    /// The function's code, relative to the template: its zip, an s3:// URL of it, or a checkout for `sam build` to
    /// compile [default: the zip beside this program, or else .]
    #[arg(long, value_name = "PATH")]
    code: Option<String>,
    /// The code is, or is to be, built for arm64
    #[arg(long)]
    arm64: bool,
    /// Add a CloudWatch dashboard
    #[arg(long)]
    dashboard: bool,
    /// Add what SQS workers under `guard` need: a policy for their role, and a group's termination hook. With --iam,
    /// print that policy in place of the function's
    #[arg(long)]
    guard: bool,
    /// Whether the template registers the ECS services that it gives policies to
    #[arg(long, value_enum, value_name = "HOW", default_value_t = Registration::Detect)]
    scalable_targets: Registration,
    /// Print only the IAM policy, as JSON
    #[arg(long)]
    iam: bool,
    /// Narrow the policy to this account, as --region narrows it to a region
    #[arg(long, value_name = "ID", requires = "iam")]
    account: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Sam,
    Terraform,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Registration {
    /// Ask the account, and use a target that is already there
    Detect,
    Create,
    Existing,
}

impl Stack {
    pub async fn execute(self, account: &Account) -> Result<()> {
        let (config, deployed) = match self.iam {
            true => self.config.load_whole(account).await?,
            false => self.config.load_unfilled(account).await?,
        };
        let mut config = self.config.chosen(config)?;
        if deployed.is_some() {
            eprintln!(
                "note: pass --dashboard and --arm64 again if the deployment has them. Pass --guard again too, if the \
                 deployed configuration lacks `guard: true`, as one from 0.3.0 or in your own parameters may."
            );
        }
        if self.guard {
            guard::mark_all(&mut config)?;
        }
        for scaler in &config.scalers {
            if scaler.fleets().any(|fleet| matches!(fleet, Fleet::EcsTasks(tasks) if tasks.roles.is_empty())) {
                eprintln!("note: {}: if its task definition names roles, list their ARNs under `roles`", scaler.name);
            }
        }
        let origin = self.config.origin(&deployed)?;
        let parameters = match &origin {
            // Those that a stack made for itself are made again.
            Origin::Parameters(path) if deployed.is_none() || !path.starts_with(settings::OWN_PATH) => Some(&path[..]),
            _ => None,
        };
        let scope = iam::Scope::Given { region: account.region.as_deref(), account: self.account.as_deref() };
        let policy = iam::policy(match self.iam && self.guard {
            true => iam::of_guard(&config, &guard::scalers(&config), scope),
            false => iam::statements(&config, scope, parameters),
        });
        if policy.to_string().contains("ecs:StopTask") {
            eprintln!(
                "note: the function gets ecs:StopTask on every task of its clusters, since a task's ARN names no \
                 service. It stops only tasks of the fleets and hosts that it scales."
            );
        }
        if self.iam {
            return print_json(&policy);
        }
        let whole = "the function would read every scaler in the parameters, so leave --scaler out";
        ensure!(parameters.is_none() || self.config.scaler.is_none(), whole);

        let mut template = Template::default();
        health::add(&mut template, &config);
        scaling::add(&mut template, &config, self.borrowed_targets(&config, account).await?);
        if self.format == Format::Sam {
            for scaler in template.unnamed_policies.keys() {
                let then = parameters.map_or(
                    "the function is given that name",
                    |_| "copy it from the stack's outputs to `retarget.policy`",
                );
                eprintln!("note: {scaler}: CloudFormation names a group's policy itself, so {then}");
            }
        }
        let settings = settings::add(&mut template, &config, parameters)?;
        function::add(&mut template, &config, settings, &self.code()?, self.arm64)?;
        if !guard::scalers(&config).is_empty() {
            guard::add(&mut template, &config)?;
            eprintln!("note: attach each guard policy among the outputs to its workers' role");
        }
        if self.dashboard {
            ensure!(config.entries.len() <= dashboard::MOST_ROWS, "a dashboard holds 100 entries; {}", template::SPLIT);
            dashboard::add(&mut template, &config);
        }
        settings::referred_to(&config).iter().try_for_each(|name| template.name_parameter(name))?;
        match self.format {
            Format::Sam => print(template.render()?.trim_end()),
            Format::Terraform => {
                eprintln!(
                    "note: give fleets that Terraform manages `ignore_changes` on desired_capacity or desired_count"
                );
                print(terraform::render(&template)?)
            }
        }
    }

    fn code(&self) -> Result<String> {
        let zip = if self.arm64 { "backlog-scaler-lambda-arm64.zip" } else { "backlog-scaler-lambda-x86_64.zip" };
        let packed = std::env::current_exe()?.with_file_name(zip);
        let usual = if self.format == Format::Terraform { "backlog-scaler-lambda.zip" } else { "." };
        let code = self.code.clone().or(packed.exists().then(|| packed.display().to_string())).unwrap_or(usual.into());
        if function::is_source(&code) {
            ensure!(self.format == Format::Sam, "Terraform compiles nothing; pass the zip from `make dist` as --code");
            eprintln!(
                "note: `sam build` will compile the function from a backlog-scaler checkout at {code:?}, relative to the \
                 template. Elsewhere, run `make dist` in a checkout and pass its zip as --code."
            );
        }
        Ok(code)
    }

    /// The services whose scalable target is someone else's. A second one would fail the stack.
    async fn borrowed_targets(&self, config: &Config, account: &Account) -> Result<BTreeSet<String>> {
        let services = scaling::services(config);
        if self.scalable_targets != Registration::Detect || services.is_empty() {
            let borrowed = services.iter().filter(|_| self.scalable_targets == Registration::Existing);
            return Ok(borrowed.map(|(service, _)| service.resource_id()).collect());
        }
        // An account that cannot be reached is no obstacle to a template, but the wrong one is.
        if let Err(refusal @ Failure { denied: true, .. }) = account.connect().await {
            return Err(refusal.into());
        }
        let detect = async {
            let (aws, mut borrowed) = (account.connect().await?, BTreeSet::new());
            for (service, our_policy) in &services {
                let (id, fleet) = (service.resource_id(), Fleet::EcsService((*service).clone()));
                if as_typed(&id) != id {
                    eprintln!(
                        "note: if {} has a scalable target already, pass --scalable-targets existing",
                        as_typed(&id)
                    );
                } else if policy::scalable_target(&aws, service).await?.is_none() {
                    continue;
                } else if policy::list(&aws, &fleet, None).await?.iter().any(|policy| policy.name == *our_policy) {
                    eprintln!(
                        "note: {id}: its scalable target is assumed to belong to this stack; if it does not, pass --scalable-targets existing"
                    );
                } else {
                    eprintln!("note: {id}: its existing scalable target is used, and keeps its own bounds");
                    borrowed.insert(id);
                }
            }
            Ok(borrowed)
        };
        let found = Deadline::after(PATIENCE).limit("looking for scalable targets", "the account", detect).await;
        if let Err(Failure { what, .. }) = &found {
            eprintln!("note: {what} If a service already has one, pass --scalable-targets existing.");
        }
        Ok(found.unwrap_or_default())
    }
}
