//! Judges the controller in worlds drawn from seeds. Exits with 1 if it misses a goal.

use std::io::{Write, stdout};
use std::ops::Range;
use std::process::ExitCode;

use anyhow::{Context, Result};
use backlog_scaler_core::simulate::gauntlet::{Report, Scenario};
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
}

fn seeds(text: &str) -> Result<Range<u64>> {
    let (from, to) = text.split_once("..").context("expected two numbers, as in 0..200")?;
    Ok(from.parse()?..to.parse()?)
}

fn main() -> Result<ExitCode> {
    let (flags, mut out) = (Flags::parse(), stdout().lock());
    if let Some(seed) = flags.replay {
        let world = Scenario::draw(seed)?;
        let run = world.run();
        run.ticks.iter().try_for_each(|tick| writeln!(out, "{tick}"))?;
        writeln!(out, "\n{seed} {}", world.judge(run.score))?;
        return Ok(ExitCode::SUCCESS);
    }
    let report = Report::of(flags.seeds)?;
    writeln!(out, "{report}")?;
    Ok(if report.meets_goals() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
