//! The two questions that are put to noisy counts: what is the rate now, and does it follow the fleet's size?

use crate::model::QueueGroup;

/// Fewer messages than this decide nothing.
pub const FEW: f64 = 20.0;

/// This many put the error near a tenth, so no window reaches back for more.
pub const AMPLE: f64 = 100.0;

/// Counts are sampled once a minute, so a mean takes this many minutes, however many messages pass.
pub const WINDOW: usize = 5;

/// A state must be seen in this many minutes running, since one or two may be a wave of jobs.
pub const LASTING: usize = 3;

/// A difference of this many standard errors is a change, even among the many that are looked for at each tick.
pub const SURE: f64 = 3.0;

/// Sizes within this factor are alike: counts cannot tell them apart.
pub const ALIKE: f64 = 1.25;

/// How far a count may be off by chance alone: two standard deviations.
pub fn chance(count: f64) -> f64 {
    2.0 * (count + 1.0).sqrt()
}

/// How many times more messages a measurement needs, where a few jobs take far longer than the rest. Chance
/// arrivals of even jobs already allow for a slowest job of four times the mean.
pub fn spread(group: &QueueGroup, duration: f64) -> f64 {
    (group.slowest(duration) / duration / 4.0).max(1.0)
}

/// So many of something, over so much opportunity for it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tally {
    pub count: f64,
    pub exposure: f64,
    /// The independent observations behind it.
    pub weight: f64,
}

impl Tally {
    pub fn rate(self) -> f64 {
        self.count / self.exposure
    }

    /// With `times` of another added.
    fn plus(self, times: f64, other: Self) -> Self {
        Self {
            count: self.count + times * other.count,
            exposure: self.exposure + times * other.exposure,
            weight: self.weight + times * other.weight,
        }
    }

    /// The square of the standard errors between this part's rate and that of the rest of `whole`.
    fn surprise(self, whole: Self) -> f64 {
        let gain = |part: Self| if part.count > 0.0 { part.count * (part.rate() / whole.rate()).ln() } else { 0.0 };
        2.0 * (gain(self) + gain(whole.plus(-1.0, self))) * whole.weight / whole.count
    }
}

/// Pools minutes back from the newest until they are ample; but where the rate has surely changed among them, only
/// those since. One minute shows no change, and nor do fewer than `settled`.
pub fn pool(newest_first: impl Iterator<Item = Tally>, settled: usize) -> Tally {
    let mut sums: Vec<Tally> = Vec::new();
    for minute in newest_first {
        let sum = sums.last().map_or(minute, |sum| sum.plus(1.0, minute));
        sums.push(sum);
        if sum.weight >= AMPLE && sums.len() >= settled.max(WINDOW) {
            break;
        }
    }
    let Some((&whole, parts)) = sums.split_last() else { return Tally::default() };
    let parts = parts.iter().skip(settled.max(2) - 1).filter(|part| part.count > 0.0);
    let changed =
        parts.map(|&part| (part, part.surprise(whole))).filter(|&(_, it)| (SURE * SURE..f64::MAX).contains(&it));
    changed.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(whole, |(since, _)| since)
}

/// What a change of size did to a count.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Response {
    /// With the smaller of the two, which is so shown to have met no limit.
    Follows(Block),
    Level,
}

/// Some minutes, with their mean size.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Block {
    pub size: f64,
    pub minutes: f64,
    /// The count in a mean minute, and how far that may be off.
    pub rate: f64,
    pub error: f64,
    /// It is long enough for its count not to be one wave.
    pub is_whole: bool,
}

impl Block {
    /// The seconds that a message takes, where the size is in slots and the count is of completions.
    pub fn duration(self) -> f64 {
        60.0 * self.size / self.rate
    }

    /// `None` while the sizes are too alike, or the counts too few, to tell.
    pub fn against(self, other: Self) -> Option<Response> {
        let (small, large) = if self.size < other.size { (self, other) } else { (other, self) };
        let growth = large.size / small.size;
        if !(ALIKE..f64::MAX).contains(&growth) {
            None
        } else if large.rate > small.rate * growth.sqrt() {
            // A fleet that has only just outgrown its bottleneck gains too, but less than in proportion.
            let is_in_step = ALIKE * large.rate > growth * small.rate;
            let has_risen = is_in_step && large.rate - small.rate > large.error.hypot(small.error);
            (has_risen && small.is_whole && large.is_whole).then_some(Response::Follows(small))
        } else {
            (growth * small.rate - large.rate > large.error.hypot(growth * small.error)).then_some(Response::Level)
        }
    }
}

/// Sets the newest minutes against those just before, in the shortest span that tells. Each span is split where the
/// sizes differ most, with two minutes at least on either side.
pub fn response<T>(newest_first: &[T], block: impl Fn(&[T]) -> Block) -> Option<Response> {
    (4..=newest_first.len()).map(|span| &newest_first[..span]).find_map(|span| {
        let halves = (2..=span.len() - 2).map(|split| (block(&span[..split]), block(&span[split..])));
        let contrast = |(a, b): &(Block, Block)| (a.size / b.size).ln().powi(2) * a.minutes * b.minutes;
        let (newer, older) = halves.max_by(|a, b| contrast(a).total_cmp(&contrast(b)))?;
        newer.against(older)
    })
}
