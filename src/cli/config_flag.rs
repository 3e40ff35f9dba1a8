//! Where a command gets its configuration: a file, parameters, a deployment or the environment.

use anyhow::{Context, Result, bail};
use clap::Args;

use super::Account;
use crate::config::Config;
use crate::io::aws::lambda::Function;
use crate::tick::{Loader, Origin};

#[derive(Args)]
pub struct ConfigFlag {
    /// A YAML or JSON file, ssm:/parameter or ssm:/path/
    #[arg(long, short, value_name = "FILE")]
    pub config: Option<String>,
    /// In place of --config: the configuration that this CloudFormation stack has deployed
    #[arg(long, value_name = "NAME", conflicts_with = "config")]
    stack: Option<String>,
    /// In place of --config: the configuration of this Lambda function, as deployed by Terraform or by hand
    #[arg(long, value_name = "NAME", conflicts_with_all = ["config", "stack"])]
    function: Option<String>,
    /// Only this one of its scalers
    #[arg(long, value_name = "NAME")]
    pub scaler: Option<String>,
}

impl ConfigFlag {
    /// Whether a flag or the environment names a configuration.
    pub fn is_given(&self) -> bool {
        [&self.config, &self.stack, &self.function].iter().any(|flag| flag.is_some())
            || match Origin::from_environment() {
                Origin::Variables(variables) => Config::from_variables(|name| variables.get(name).cloned()).is_ok(),
                _ => true,
            }
    }

    /// Without a flag, reads the environment as the function does.
    pub async fn load(&self, account: &Account) -> Result<Config> {
        let (config, _) = self.load_whole(account).await?;
        Ok(match &self.scaler {
            Some(name) => config.only(name)?,
            None => config.strict()?,
        })
    }

    /// Every entry, refused ones too, and the function if the configuration came from one.
    pub async fn load_whole(&self, account: &Account) -> Result<(Config, Option<Function>)> {
        let function = self.deployed(account).await?;
        let origin = match (&function, &self.config) {
            (Some(function), _) => match Origin::among(function.variables()?) {
                Origin::File(_) => bail!("{} reads a file in its own package; pass a copy as --config", function.name),
                origin => origin,
            },
            (None, Some(text)) => Origin::reference(text).unwrap_or_else(|| Origin::File(text.clone())),
            (None, None) => Origin::from_environment(),
        };
        let loaded = Box::pin(Loader::new(origin).load(async || account.connect().await)).await;
        let config = match &function {
            Some(function) => loaded.with_context(|| format!("in the function {}", function.name))?,
            None => loaded?,
        };
        account.bind_to(&config);
        Ok((config, function))
    }

    async fn deployed(&self, account: &Account) -> Result<Option<Function>> {
        let Some(name) = self.stack.as_ref().or(self.function.as_ref()) else { return Ok(None) };
        let services = account.services().await?;
        let (aws, web) = (&services.aws, &services.web);
        let name = if self.stack.is_some() { aws.function_of_stack(web, name).await? } else { name.clone() };
        Ok(Some(aws.function(web, &name).await?))
    }
}
