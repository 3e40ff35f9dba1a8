//! Where a command gets its configuration: a file, parameters, a deployment or the environment.

use anyhow::{Context, Result, bail};
use clap::Args;

use super::Account;
use crate::config::Config;
use crate::io::aws::lambda::Function;
use crate::tick::function::variable;
use crate::tick::{Loader, Origin};

#[derive(Args)]
pub struct ConfigFlag {
    /// A YAML or JSON file, ssm:/parameter or ssm:/path/
    #[arg(long, short, value_name = "FILE")]
    config: Option<String>,
    /// In place of --config: the configuration that this CloudFormation stack has deployed
    #[arg(long, value_name = "NAME", conflicts_with = "config")]
    stack: Option<String>,
    /// In place of --config: the configuration of this Lambda function, as deployed by Terraform or by hand
    #[arg(long, value_name = "NAME", conflicts_with_all = ["config", "stack"])]
    function: Option<String>,
    /// Only this one of its scalers
    #[arg(long, value_name = "NAME")]
    pub scaler: Option<String>,
    /// Set by a command that reads no account. A `${Name}` with no value then stands for Name.
    #[arg(skip)]
    pub is_offline: bool,
}

impl ConfigFlag {
    /// Whether a flag or the environment names a configuration.
    pub fn is_given(&self) -> bool {
        [&self.config, &self.stack, &self.function].iter().any(|flag| flag.is_some())
            || variable("CONFIG").is_some()
            || Config::from_variables(variable).is_ok()
    }

    /// Without a flag, reads the environment as the function does.
    pub async fn load(&self, account: &Account) -> Result<Config> {
        self.chosen(self.load_whole(account).await?.0)
    }

    /// The scaler that was asked for, or else all. A mistake in any of those is an error.
    pub fn chosen(&self, config: Config) -> Result<Config> {
        Ok(match &self.scaler {
            Some(name) => config.only(name)?,
            None => config.strict()?,
        })
    }

    /// Every entry, refused ones too, and the function if the configuration came from one.
    pub async fn load_whole(&self, account: &Account) -> Result<(Config, Option<Function>)> {
        let (config, function) = self.load_unfilled(account).await?;
        let deployed = function.as_ref().map(Function::variables).transpose()?.unwrap_or_default();
        let given = |name: &str| deployed.get(name).cloned().or(variable(name));
        Ok((config.filled(&|name| given(name).or(self.is_offline.then(|| name.to_owned()))), function))
    }

    /// As [`Self::load_whole`], with a stand-in for each `${Name}`.
    pub async fn load_unfilled(&self, account: &Account) -> Result<(Config, Option<Function>)> {
        let function = self.deployed(account).await?;
        let loaded = Box::pin(Loader::new(self.origin(&function)?).load(async || account.connect().await)).await;
        let config = match &function {
            Some(function) => loaded.with_context(|| format!("in the function {}", function.name))?,
            None => loaded?,
        };
        account.bind_to(&config);
        Ok((config, function))
    }

    pub fn origin(&self, function: &Option<Function>) -> Result<Origin> {
        Ok(match (function, &self.config) {
            (Some(function), _) => match Origin::among(function.variables()?) {
                Origin::File(_) => bail!("{} reads a file in its own package; pass a copy as --config", function.name),
                origin => origin,
            },
            (None, Some(text)) => Origin::reference(text).unwrap_or_else(|| Origin::File(text.clone())),
            (None, None) => Origin::from_environment(),
        })
    }

    async fn deployed(&self, account: &Account) -> Result<Option<Function>> {
        let Some(name) = self.stack.as_ref().or(self.function.as_ref()) else { return Ok(None) };
        let services = account.services().await?;
        let name = if self.stack.is_some() { services.function_of_stack(name).await? } else { name.clone() };
        Ok(Some(services.function(&name).await?))
    }
}
