//! Whose credentials a command uses, and whether they are the right ones.

use std::cell::OnceCell;
use std::rc::Rc;

use anyhow::Result;
use aws_config::Region;
use aws_config::default_provider::region::DefaultRegionChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use clap::Args;

use crate::config::Config;
use crate::io::Services;
use crate::io::aws::Aws;
use crate::model::Failure;

#[derive(Args)]
#[command(next_help_heading = "AWS")]
pub struct Account {
    /// The region, in place of the environment's or the profile's
    #[arg(long, global = true)]
    pub region: Option<String>,
    /// A profile from your AWS configuration; it may use SSO
    #[arg(long, global = true)]
    profile: Option<String>,
    /// The configuration's `account`, once that is loaded.
    #[arg(skip)]
    required: OnceCell<String>,
    #[arg(skip)]
    clients: tokio::sync::OnceCell<Rc<Aws>>,
}

impl Account {
    /// From now on, [`Self::connect`] refuses credentials for an account other than the configuration's.
    pub fn bind_to(&self, config: &Config) {
        if let Some(account) = &config.account {
            self.required.get_or_init(|| account.clone());
        }
    }

    /// The only way from a command to AWS.
    pub async fn connect(&self) -> Result<Rc<Aws>, Failure> {
        let aws = self.clients.get_or_try_init(|| Box::pin(self.new_clients())).await?;
        if let Some(required) = self.required.get()
            && let found = aws.identify().await?
            && found != required
        {
            let what =
                format!("the credentials are for account {found}, but the configuration's `account` is {required}.");
            return Err(Failure { what, fix: "Choose others with --profile or AWS_PROFILE.".to_owned(), denied: true });
        }
        Ok(Rc::clone(aws))
    }

    pub async fn services(&self) -> Result<Services> {
        Ok(Services::new(self.connect().await?))
    }

    async fn new_clients(&self) -> Result<Rc<Aws>, Failure> {
        let mut loader = aws_config::from_env();
        let mut region = self.region.clone().map(Region::new);
        if let Some(profile) = &self.profile {
            region = region.or(DefaultRegionChain::builder().profile_name(profile).build().region().await);
            // As in AWS's own CLI, a named profile wins over keys in the environment, which may be another account's.
            let settings = ProviderConfig::without_region().with_region(region.clone());
            let credentials = ProfileFileCredentialsProvider::builder().configure(&settings).profile_name(profile);
            loader = loader.profile_name(profile).credentials_provider(credentials.build());
        }
        if let Some(region) = region {
            loader = loader.region(region);
        }
        Aws::connect(loader).await
    }
}
