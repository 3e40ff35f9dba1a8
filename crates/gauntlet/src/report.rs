//! Many worlds, judged and summed up.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::{Aspect, Scenario, Verdict};

/// What a controller must keep to. Costs are in yardsticks.
#[derive(Debug, Clone, Copy)]
pub struct Goals {
    pub percent_lost: f64,
    pub mean_cost: f64,
    pub worst_cost: f64,
    /// The jobs that scale-in may kill, for each that the yardstick's does.
    pub kills: f64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// By seed.
    pub verdicts: BTreeMap<u64, Verdict>,
}

#[derive(Default)]
struct Tally {
    worlds: u32,
    lost: u32,
    late: u32,
    /// Jobs that scale-in cut short: the scaler's, and the yardstick's.
    killed: u64,
    killed_by_yardstick: u64,
    log_costs: f64,
    worst_cost: f64,
}

impl Tally {
    fn add(&mut self, verdict: &Verdict) {
        self.worlds += 1;
        self.lost += u32::from(verdict.is_lost());
        self.late += u32::from(verdict.is_late());
        self.killed += verdict.ours.killed;
        self.killed_by_yardstick += verdict.yardstick.killed;
        self.log_costs += verdict.cost().ln();
        self.worst_cost = self.worst_cost.max(verdict.cost());
    }

    fn share_lost(&self) -> f64 {
        f64::from(self.lost) / f64::from(self.worlds)
    }

    /// Geometric, so that half and double cancel.
    fn mean_cost(&self) -> f64 {
        (self.log_costs / f64::from(self.worlds)).exp()
    }
}

impl Report {
    /// Uses every core. The result does not depend on how many there are. The yardstick is not run again in the worlds
    /// of the `earlier` report.
    pub fn of(seeds: Range<u64>, draw: fn(u64) -> Result<Scenario>, earlier: &Self) -> Result<Self> {
        ensure!(!seeds.is_empty(), "there are no seeds in {seeds:?}");
        let next = AtomicU64::new(seeds.start);
        let judge = |seed| {
            let world = draw(seed)?;
            let score = world.run().score;
            Ok(match earlier.verdicts.get(&seed) {
                Some(before) => (seed, world.judge_as_before(score, before)),
                None => (seed, world.judge(score)),
            })
        };
        let work = || -> Result<Vec<_>> {
            let unclaimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            unclaimed.take_while(|seed| seeds.contains(seed)).map(judge).collect()
        };
        let cores = thread::available_parallelism().map_or(1, usize::from);
        thread::scope(|scope| {
            let mut verdicts = BTreeMap::new();
            for thread in (0..cores).map(|_| scope.spawn(work)).collect::<Vec<_>>() {
                verdicts.extend(thread.join().map_err(|_| anyhow!("a world panicked"))??);
            }
            Ok(Self { verdicts })
        })
    }

    pub fn meets(&self, goals: Goals) -> bool {
        let total = self.total();
        100.0 * total.share_lost() <= goals.percent_lost
            && total.mean_cost() <= goals.mean_cost
            && total.worst_cost <= goals.worst_cost
            && total.killed as f64 <= goals.kills * total.killed_by_yardstick as f64
    }

    /// Its totals in a line, with how many bills differ from those of an `earlier` report.
    pub fn beside(&self, earlier: &Self) -> String {
        let line = |total: Tally| {
            let (Tally { lost, late, worst_cost, killed, .. }, mean) = (&total, total.mean_cost());
            format!("lost {lost}, late {late}, cost {mean:.3}, worst {worst_cost:.1}, killed {killed}")
        };
        let (mut before, mut changed) = (Tally::default(), 0);
        for (now, then) in self.verdicts.iter().filter_map(|(seed, now)| Some((now, earlier.verdicts.get(seed)?))) {
            before.add(then);
            changed += u32::from((now.ours.bill - then.ours.bill).abs() > 1e-6);
        }
        format!("Before: {}\nNow:    {}, worlds changed {changed}", line(before), line(self.total()))
    }

    fn total(&self) -> Tally {
        let mut total = Tally::default();
        self.verdicts.values().for_each(|verdict| total.add(verdict));
        total
    }

    /// A world counts in the row of each feature that it has.
    fn table(&self, out: &mut fmt::Formatter, title: &str, aspect: Aspect) -> fmt::Result {
        let mut rows: BTreeMap<&str, Tally> = BTreeMap::new();
        for verdict in self.verdicts.values() {
            let features = verdict.features.iter().filter(|feature| feature.aspect == aspect);
            let names: Vec<_> = features.map(|feature| feature.name).collect();
            for name in if names.is_empty() { vec!["(none)"] } else { names } {
                rows.entry(name).or_default().add(verdict);
            }
        }
        writeln!(out, "\n{title:24} worlds  lost  late  mean cost  worst cost  jobs killed")?;
        rows.iter().try_for_each(|(name, row @ Tally { worlds, lost, late, worst_cost, killed, .. })| {
            writeln!(
                out,
                "{name:24} {worlds:6} {lost:5} {late:5} {:10.2} {worst_cost:11.2} {killed:12}",
                row.mean_cost()
            )
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (seed, verdict) in self.verdicts.iter().filter(|(_, verdict)| verdict.is_lost()) {
            writeln!(out, "{seed} {verdict}")?;
        }
        for (title, aspect) in [
            ("trouble", Aspect::Trouble),
            ("wrong setting", Aspect::Setting),
            ("source", Aspect::Source),
            ("fleet", Aspect::Fleet),
            ("traffic", Aspect::Traffic),
            ("jobs", Aspect::Jobs),
            ("promise", Aspect::Promise),
            ("cold starts", Aspect::Memory),
        ] {
            self.table(out, title, aspect)?;
        }
        let total @ Tally { worlds, lost, worst_cost, .. } = self.total();
        let (share, mean) = (100.0 * total.share_lost(), total.mean_cost());
        writeln!(
            out,
            "\n{lost} of {worlds} lost ({share:.1} %); cost {mean:.3} in the mean and {worst_cost:.2} at worst"
        )?;
        let count = |is: fn(&Verdict) -> bool| self.verdicts.values().filter(|verdict| is(verdict)).count();
        let to_hindsight = count(|verdict| verdict.is_late() && verdict.has_hindsight);
        writeln!(out, "{} were late, {to_hindsight} of them beside a queue length picked with hindsight", total.late)?;
        let (dear, ahead) = (count(|it| it.cost() > 2.0), count(|it| it.cost() > 2.0 && it.is_ahead()));
        writeln!(out, "{dear} cost over twice the yardstick, {ahead} of them while they were more punctual")?;
        let (ours, theirs) = (count(|it| it.ours.killed > 0), count(|it| it.yardstick.killed > 0));
        let Tally { killed, killed_by_yardstick, .. } = total;
        write!(
            out,
            "Scale-in killed {killed} jobs in {ours} worlds; the yardstick's, {killed_by_yardstick} in {theirs}"
        )
    }
}
