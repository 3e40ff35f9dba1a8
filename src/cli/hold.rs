use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Args};

use super::output::print;
use super::{Account, ConfigFlag, Verdict};
use crate::config::{Config, holds};
use crate::io::aws::Aws;
use crate::io::clock;
use crate::model::{Failure, Hold, HoldKind, Scaler, Seconds, Time};

/// A parameter holds 4 KB at no charge.
const LONGEST_NOTE: usize = 200;

/// Override a scaler from its next tick, for a while
#[derive(Args)]
#[command(after_help = "Examples:
  backlog-scaler hold --config scalers.yaml --scaler jobs --freeze --for 2h --note \"database failover\"
  backlog-scaler hold --config scalers.yaml --scaler jobs --size 5 --for 30m
  backlog-scaler hold --config scalers.yaml --scaler jobs --release
  backlog-scaler hold --config scalers.yaml                            the holds in force")]
#[command(group(ArgGroup::new("kind").multiple(true).requires("lasts").conflicts_with("release")))]
pub struct HoldCommand {
    #[command(flatten)]
    config: ConfigFlag,
    /// Exactly this many workers, even if that removes busy ones
    #[arg(long, value_name = "N", group = "kind", conflicts_with_all = ["min", "max", "freeze"])]
    size: Option<u32>,
    /// At least this many
    #[arg(long, value_name = "N", group = "kind")]
    min: Option<u32>,
    /// At most this many, even if that removes busy ones
    #[arg(long, value_name = "N", group = "kind")]
    max: Option<u32>,
    /// Keep the size, so that one set by hand stays
    #[arg(long, group = "kind", conflicts_with_all = ["min", "max"])]
    freeze: bool,
    /// How long it lasts
    #[arg(long = "for", value_name = "TIME", requires = "kind")]
    lasts: Option<Seconds>,
    /// Why; shown wherever the hold is
    #[arg(long, value_name = "TEXT", requires = "kind")]
    note: Option<String>,
    /// End the scaler's hold now
    #[arg(long)]
    release: bool,
}

impl HoldCommand {
    pub async fn execute(self, account: &Account) -> Result<Verdict> {
        let (config, now) = (self.config.load(account).await?, clock::now());
        let switched_off =
            "the configuration has `holds: false`; remove that and deploy it again, or stop the function";
        let (place, hold) = (config.holds.as_deref().context(switched_off)?, self.hold(now)?);
        let changed = match &config.scalers[..] {
            _ if hold.is_none() && !self.release => None,
            [scaler] => Some(scaler),
            _ => bail!("choose one scaler with --scaler"),
        };
        changed.filter(|_| hold.is_some()).map(|scaler| check_can_hold(&config, scaler)).transpose()?;

        let aws = account.connect().await?;
        let change = changed.map(|scaler| (scaler, hold.clone()));
        let holds = match config.holds_path() {
            Some(path) => update_own(&aws, &config, path, change).await,
            None => update_shared(&aws, place, change, now).await,
        };
        let Ok(mut holds) = holds.inspect_err(|failure| eprintln!("error: {failure}")) else {
            return Ok(Verdict::Failed);
        };
        holds.retain(|_, hold| hold.until > now);
        let shown = holds.iter().filter(|(name, _)| changed.is_none_or(|scaler| scaler.name == **name));
        let lines: Vec<_> = shown.map(|(name, hold)| format!("{name} is {hold}.")).collect();
        match changed {
            Some(_) if hold.is_some() => print(format!("{} The function obeys from its next tick.", lines.concat())),
            Some(scaler) => print(format!("{} is not held.", scaler.name)),
            None => print(if lines.is_empty() { "Nothing is held.".to_owned() } else { lines.join("\n") }),
        }?;
        Ok(Verdict::Fine)
    }

    fn hold(&self, now: f64) -> Result<Option<Hold>> {
        let Some(lasts) = self.lasts else { return Ok(None) };
        ensure!(lasts.0 >= 60.0, "{lasts} may end before the next tick; give --for a unit, as in 2h");
        ensure!(self.max.is_none() || self.min <= self.max, "--min cannot be above --max");
        ensure!(
            self.note.as_ref().is_none_or(|note| note.len() <= LONGEST_NOTE),
            "--note takes {LONGEST_NOTE} bytes at most"
        );
        let kind = if self.freeze {
            HoldKind::Freeze
        } else {
            HoldKind::Between { min: self.size.or(self.min), max: self.size.or(self.max) }
        };
        Ok(Some(Hold { kind, until: (now + lasts.0).ceil(), note: self.note.clone() }))
    }
}

/// A scaler, and its new hold; none releases it.
type Change<'a> = Option<(&'a Scaler, Option<Hold>)>;

/// Where each scaler has its own parameter. Returns the hold that was set, or with no change all that are there.
async fn update_own(
    aws: &Aws,
    config: &Config,
    path: &str,
    change: Change<'_>,
) -> Result<BTreeMap<String, Hold>, Failure> {
    let Some((scaler, hold)) = change else {
        let own =
            config.scalers.iter().filter_map(|scaler| Some((scaler.name.as_str(), config.hold_parameter(scaler)?)));
        let typed = holds::among(aws.parameters(path, usize::MAX).await?, own);
        return typed.into_iter().map(|(name, hold)| Ok((name, hold?))).collect();
    };
    let holds = BTreeMap::from_iter(hold.map(|hold| (scaler.name.clone(), hold)));
    match config.hold_parameter(scaler) {
        // The function pages through all that are left.
        Some(parameter) if holds.is_empty() => aws.delete_parameter(&parameter).await?,
        Some(parameter) => {
            aws.put_parameter(&parameter, &holds::render(&holds)).await?;
            eprintln!("note: it is kept in {parameter}; a function that cannot read that logs `holds_unread`");
        }
        None => {}
    }
    Ok(holds)
}

/// Where `holds` names one parameter for all. Returns the holds that are in it afterwards.
async fn update_shared(
    aws: &Aws,
    parameter: &str,
    change: Change<'_>,
    now: Time,
) -> Result<BTreeMap<String, Hold>, Failure> {
    let mut typed = holds::parse(parameter, aws.parameter_if_any(parameter).await?.as_deref().unwrap_or("{}"))?;
    let before = change.as_ref().and_then(|(scaler, _)| typed.remove(&scaler.name));
    // Writing back what cannot be read would lose it.
    let others = typed.into_iter().map(|(name, hold)| Ok((name, hold?)));
    let mut holds: BTreeMap<_, _> = others.collect::<Result<_, Failure>>()?;
    holds.retain(|_, hold| hold.until > now);
    let added = change.and_then(|(scaler, hold)| Some((scaler.name.clone(), hold?)));
    if added.is_some() || before.is_some() {
        holds.extend(added);
        aws.put_parameter(parameter, &holds::render(&holds)).await?;
    }
    Ok(holds)
}

fn check_can_hold(config: &Config, scaler: &Scaler) -> Result<()> {
    let name = &scaler.name;
    ensure!(scaler.fleet().is_some(), "{name} has no fleet to hold");
    let no_target = "has no `target`, so no value is known that would hold its policy; suspend the policy instead";
    ensure!(scaler.sets_size() || scaler.metric.target.is_some(), "{name} {no_target}");
    ensure!(
        config.hold_parameter(scaler).is_some(),
        "{name} only publishes, so it looks for no hold unless `holds` names a parameter; suspend its policy for now, \
         or add `holds: /PATH` and deploy it again"
    );
    if !scaler.sets_size() {
        eprintln!("note: a policy follows in its own time, some 3 minutes up and 15 down, and only roughly");
    } else if scaler.shadow {
        eprintln!("note: {name} is in shadow, so this changes only what it says that it wants");
    }
    if scaler.fallback.is_some() {
        eprintln!("note: a size counts the workers of both fleets together, and a freeze keeps each as it is");
    }
    if scaler.budget.is_some() {
        eprintln!("note: the budget caps nothing during a hold, but what is spent meanwhile counts against it");
    }
    Ok(())
}
