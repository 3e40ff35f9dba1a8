use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};

use super::output::{print, progress};
use super::{Account, ConfigFlag, success_if};
use crate::config::Config;
use crate::config::holds::{self, Found, HoldLookup};
use crate::io::aws::Aws;
use crate::io::clock;
use crate::model::{Failure, Fleet, Hold, HoldKind, Scaler, Seconds, Time};

/// A parameter holds 4 KB at no charge.
const LONGEST_NOTE: usize = 200;

/// After a line is taken out of the parameter that `holds` names, another writer has this many seconds to put it back.
const SETTLE: f64 = 1.0;
const MOST_REWRITES: usize = 10;

/// Override a scaler from its next tick, for a while
#[derive(Args)]
#[command(after_help = "Examples:
  backlog-scaler hold --config scalers.yaml --scaler jobs --freeze --for 2h --note \"database failover\"
  backlog-scaler hold --config scalers.yaml --scaler jobs --size 5 --for 30m
  backlog-scaler hold --config scalers.yaml --scaler jobs --release
  backlog-scaler hold --config scalers.yaml --all --freeze --for 1h
  backlog-scaler hold --config scalers.yaml                            the holds in force")]
#[command(group(ArgGroup::new("kind").multiple(true).requires("lasts").conflicts_with("release")))]
pub struct HoldCommand {
    #[command(flatten)]
    config: ConfigFlag,
    /// Every scaler that has a fleet
    #[arg(long, conflicts_with = "scaler")]
    all: bool,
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
    /// How long it lasts, such as 2h; every hold needs it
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
    pub async fn execute(self, account: &Account) -> Result<ExitCode> {
        // A mistake in one scaler must not stand in the way of holding the others.
        let config =
            if self.all { self.config.load_whole(account).await?.0 } else { self.config.load(account).await? };
        let mut errors: Vec<_> =
            config.rejected.iter().map(|(name, problem)| format!("{name} was left out: {problem}")).collect();
        let now = clock::now();
        let switched_off =
            "the configuration has `holds: false`; remove that and deploy it again, or stop the function";
        let (path, hold) = (config.own_holds().context(switched_off)?, self.hold(now)?);
        let (is_set, is_change) = (hold.is_some(), hold.is_some() || self.release);
        ensure!(!is_change || self.all || config.scalers.len() == 1, "choose one scaler with --scaler, or give --all");
        if is_set && !self.all {
            check_can_hold(&config, &config.scalers[0])?;
        }
        ensure!(
            !is_set || !errors.is_empty() || config.scalers.iter().any(|it| it.fleet().is_some()),
            "no scaler has a fleet to hold"
        );

        let aws = account.connect().await?;
        let lines = match hold {
            Some(hold) => set(&aws, &config, &hold, &mut errors).await,
            None if self.release => {
                let held = list(&aws, &config, &path, now, &mut Vec::new()).await;
                release(&aws, &config, &held, &mut errors).await
            }
            None => match list(&aws, &config, &path, now, &mut errors).await {
                held if held.is_empty() && errors.is_empty() => vec!["Nothing is held.".to_owned()],
                held => held.iter().map(|(name, how)| format!("{name} is {how}")).collect(),
            },
        };
        for error in &errors {
            eprintln!("error: {error}");
        }
        lines.into_iter().try_for_each(print)?;
        if is_set && !self.all {
            warn_if_not_running(&aws, &config.scalers[0]).await;
        }
        if let Err(error) = clear_ended(&aws, &config, &path, now).await {
            eprintln!("note: holds that have ended were not cleared: {error}");
        }
        Ok(success_if(errors.is_empty()))
    }

    fn hold(&self, now: f64) -> Result<Option<Hold>> {
        let Some(lasts) = self.lasts else { return Ok(None) };
        ensure!(lasts.0 >= 60.0, "a hold of {lasts} may end before the next tick; give --for a unit, as in 2h");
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

/// One at a time, since Parameter Store takes only a few writes a second. One that fails stops no other.
async fn set(aws: &Aws, config: &Config, hold: &Hold, errors: &mut Vec<String>) -> Vec<String> {
    let mut lines = Vec::new();
    for scaler in config.scalers.iter().filter(|scaler| scaler.fleet().is_some()) {
        let name = &scaler.name;
        let written = async {
            let parameter = check_can_hold(config, scaler)?;
            aws.put_parameter(&parameter, &holds::render(name, hold)).await?;
            anyhow::Ok(parameter)
        };
        match written.await {
            Ok(parameter) => {
                eprintln!("note: the hold is kept in {parameter}; `status` shows it once the function has seen it");
                print_caveats(scaler, hold);
                lines.push(format!("{name} is {hold}. The function obeys from its next tick."));
            }
            Err(error) => errors.push(format!("{name} was not held: {error}")),
        }
    }
    lines
}

/// The function lists them all at each tick, ten to a call.
async fn clear_ended(aws: &Aws, config: &Config, path: &str, now: Time) -> Result<()> {
    let lookup = HoldLookup::of(config);
    let ended = |listed: &[_]| {
        let holds = lookup.in_own(listed, now).holds.into_iter().filter(|(_, hold)| holds::has_ended(hold, now));
        holds.map(|(scaler, _)| &lookup.parameters[&scaler]).collect::<Vec<_>>()
    };
    let parameters = ended(&aws.parameters(path, usize::MAX).await?);
    for parameter in progress("Clearing ended holds", parameters.len() as u64).wrap_iter(parameters.into_iter()) {
        // Someone may have set a new one meanwhile.
        let text = aws.parameter_if_any(parameter).await?.unwrap_or_default();
        if !ended(&[(parameter.clone(), text)]).is_empty() {
            aws.delete_parameter(parameter).await?;
        }
    }
    Ok(())
}

async fn release(aws: &Aws, config: &Config, held: &BTreeMap<String, String>, errors: &mut Vec<String>) -> Vec<String> {
    let mut released = Vec::new();
    for scaler in &config.scalers {
        // The function pages through all that are left.
        let deleted = match config.hold_parameter(scaler) {
            Some(parameter) => aws.delete_parameter(&parameter).await,
            None => Ok(()),
        };
        match deleted {
            Ok(()) => released.push(scaler.name.as_str()),
            Err(failure) => errors.push(format!("{} was not released: {failure}", scaler.name)),
        }
    }
    if let Some(parameter) = config.shared_holds()
        && let Err(failure) = remove_lines(aws, parameter, &released).await
    {
        errors.push(format!("a hold in {parameter} may still stand: {failure}"));
        return Vec::new();
    }
    let was = |name| held.get(name).map(|how| format!(" any more. It was {how}")).unwrap_or(".".to_owned());
    released.into_iter().map(|name| format!("{name} is not held{}", was(name))).collect()
}

/// Another release may write back the text that it read before this one, so this looks until the lines stay away.
async fn remove_lines(aws: &Aws, parameter: &str, scalers: &[&str]) -> Result<(), Failure> {
    for _ in 0..MOST_REWRITES {
        let text = aws.parameter_if_any(parameter).await?.unwrap_or_default();
        if !holds::parse(parameter, &text)?.keys().any(|name| scalers.contains(&name.as_str())) {
            return Ok(());
        }
        aws.put_parameter(parameter, &holds::without(parameter, &text, scalers)?).await?;
        clock::pause(SETTLE).await;
    }
    Err(Failure::new("releasing", parameter, "the line keeps coming back", "Find what else writes this parameter"))
}

/// How each scaler is held. Only what the function obeys is listed. The rest is an error.
async fn list(aws: &Aws, config: &Config, path: &str, now: Time, errors: &mut Vec<String>) -> BTreeMap<String, String> {
    let lookup = HoldLookup::of(config);
    let own = aws.parameters(path, usize::MAX).await.map(|listed| lookup.in_own(&listed, now));
    let shared = async {
        let Some(parameter) = config.shared_holds() else { return Ok(Found::default()) };
        let text = aws.parameter_if_any(parameter).await?.unwrap_or_default();
        Ok::<_, Failure>(lookup.in_shared(parameter, &text, now)?)
    };
    let mut lines = BTreeMap::<String, String>::new();
    for found in [own, shared.await] {
        let Found { holds, strays } = found.inspect_err(|failure| errors.push(failure.to_string())).unwrap_or_default();
        errors.extend(strays.iter().map(|(_, problem)| problem.to_string()));
        for (name, hold) in holds.into_iter().filter(|(_, hold)| !holds::has_ended(hold, now)) {
            match (hold, lines.get_mut(&name)) {
                (Err(problem), _) => errors.push(problem.to_string()),
                (Ok(hold), Some(line)) => {
                    *line += &format!(" That overrides a line in the shared parameter, by which it is {hold}.")
                }
                (Ok(hold), None) => _ = lines.insert(name, format!("{hold}.")),
            }
        }
    }
    lines
}

/// Returns its parameter.
fn check_can_hold(config: &Config, scaler: &Scaler) -> Result<String> {
    let name = &scaler.name;
    ensure!(scaler.fleet().is_some(), "{name} has no fleet to hold");
    let no_target = "has no `target`, which a hold needs to steer its policy; suspend the policy instead";
    ensure!(scaler.sets_size() || scaler.metric.target.is_some(), "{name} {no_target}");
    config.hold_parameter(scaler).with_context(|| {
        format!(
            "{name} only publishes, so it looks for no hold unless `holds` names a parameter; suspend its policy for \
             now, or add `holds: /PATH` and deploy it again"
        )
    })
}

/// A hold goes by the scaler's name, so one from a file that was not deployed holds nothing.
async fn warn_if_not_running(aws: &Aws, scaler: &Scaler) {
    if aws.is_quiet(&scaler.metric.series).await.unwrap_or(false) {
        eprintln!(
            "warning: {} has published nothing for ten minutes, so no function may be there to obey. If the deployed \
             scaler has another name, hold that one, with --stack NAME",
            scaler.name
        );
    }
}

fn print_caveats(scaler: &Scaler, hold: &Hold) {
    let name = &scaler.name;
    if !scaler.sets_size() {
        eprintln!(
            "note: the policy follows a hold only roughly. It takes about 3 minutes to add workers, and 15 to remove them"
        );
    } else if scaler.shadow {
        eprintln!("note: {name} is in shadow, so the hold changes the size that it reports, and not the fleet");
    }
    if let (Some(Fleet::Asg(_)), HoldKind::Between { .. }) = (scaler.fleet(), hold.kind) {
        eprintln!("note: the group's own minimum and maximum still apply");
    }
    if scaler.fallback.is_some() {
        eprintln!("note: a size counts the workers of both fleets together, and a freeze keeps each as it is");
    }
    if scaler.budget.is_some() {
        eprintln!(
            "note: the budget caps nothing during a hold. What is spent during the hold still counts against the budget"
        );
    }
}
