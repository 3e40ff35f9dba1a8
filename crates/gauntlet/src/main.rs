//! Judges the controller in worlds drawn from seeds. Exits with 1 if it misses a goal.

use std::io::{Write, stdout};
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use backlog_scaler_gauntlet::{Goals, Report, Scenario};
use clap::Parser;

/// Runs the controller beside KEDA's rule in worlds drawn from seeds
#[derive(Parser)]
struct Flags {
    /// One world for each, without the last
    #[arg(long, value_name = "FROM..TO", default_value = "0..200", value_parser = seeds)]
    seeds: Range<u64>,
    /// Show this one world, tick by tick
    #[arg(long, value_name = "SEED", conflicts_with = "seeds")]
    replay: Option<u64>,
    /// Leave `scale_in` out, where it would be `gradual`
    #[arg(long)]
    by_default: bool,
    /// Keep each world's figures in this file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Compare with the figures in this file, and take the yardstick's from it
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// The goal for the percentage of worlds that are lost
    #[arg(long, default_value_t = 4.5)]
    percent_lost: f64,
    /// The goal for the mean cost, in yardsticks
    #[arg(long, default_value_t = 0.92)]
    mean_cost: f64,
    /// The goal for the dearest world
    #[arg(long, default_value_t = 2.0)]
    worst_cost: f64,
    /// The goal for the jobs that scale-in kills, for each that the yardstick's does [default: 0.1 by default, or else 2.5]
    #[arg(long)]
    kills: Option<f64>,
}

fn seeds(text: &str) -> Result<Range<u64>> {
    let (from, to) = text.split_once("..").context("expected two numbers, as in 0..200")?;
    Ok(from.parse()?..to.parse()?)
}

fn main() -> Result<ExitCode> {
    let (flags, mut out) = (Flags::parse(), stdout().lock());
    let draw = if flags.by_default { Scenario::draw_by_default } else { Scenario::draw };
    if let Some(seed) = flags.replay {
        let world = draw(seed)?;
        let run = world.run();
        run.ticks.iter().try_for_each(|tick| writeln!(out, "{tick}"))?;
        writeln!(out, "\n{seed} {}", world.judge(run.score))?;
        return Ok(ExitCode::SUCCESS);
    }
    let Flags { seeds, percent_lost, mean_cost, worst_cost, .. } = flags;
    let kills = flags.kills.unwrap_or(if flags.by_default { 0.1 } else { 2.5 });
    let earlier = match &flags.against {
        Some(file) => serde_json::from_slice(&std::fs::read(file).with_context(|| file.display().to_string())?)?,
        None => Report::default(),
    };
    let report = Report::of(seeds, draw, &earlier)?;
    if let Some(file) = flags.save {
        std::fs::write(file, serde_json::to_vec(&report)?)?;
    }
    let is_met = report.meets(Goals { percent_lost, mean_cost, worst_cost, kills });
    let outcome = if is_met { "met" } else { "MISSED" };
    writeln!(
        out,
        "{report}\nGoals {outcome}: at most {percent_lost} % lost, {mean_cost} in the mean, {worst_cost} at worst, \
         and {kills} of the yardstick's kills"
    )?;
    if flags.against.is_some() {
        writeln!(out, "{}", report.beside(&earlier))?;
    }
    Ok(if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
