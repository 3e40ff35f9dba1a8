//! A belief about `output = rate × min(input, ceiling)`: a table of chances over the two numbers, kept by Bayes's rule.
//!
//! The rate is a multiple of a first guess, so a new curve believes in a rate of 1 and no ceiling.

/// The rates reach this many steps to either side of 1, which is a factor of 21.
const REACH: usize = 27;
const RATES: usize = 2 * REACH + 1;

/// The factor from one rate in the table to the next, and from one ceiling to the next.
const RATE_STEP: f32 = 1.12;
const CEILING_STEP: f64 = 1.2;

/// The table tells a rate only to within this share.
pub const HALF_STEP: f64 = 0.06;

/// The chance that a first guess is wrong, and that a rate which was read back is.
const WRONG_GUESS: f32 = 0.4;
const WRONG_MEMORY: f32 = 0.1;

/// When a rate changes, the chance of each further step, as a share of that of the step before.
const FURTHER_STEP: f32 = 0.82;

/// Before any evidence: the chance of a ceiling of 0, and that of each other ceiling.
const OUTAGE: f32 = 0.04;
const BOTTLENECK: f32 = 0.0025;

/// The chance in a minute that things are as unknown as that again: where there was no ceiling, where one holds up a
/// backlog, and where nothing waits. So a ceiling fades, slowly while it matters and faster afterwards.
const CEILING_COMES: f32 = 0.03;
const CEILING_GOES: f32 = 0.005;
const CEILING_ENDS: f32 = 0.04;

/// No count fits the model more closely than this share of itself.
const MODEL_ERROR: f64 = 0.08;

/// The chance that an observation is a freak, which says nothing.
const FREAK_COUNT: f64 = 0.001;

/// A belief is acted on once it has this chance.
pub const SURE: f64 = 0.8;

#[derive(Debug, Clone)]
pub struct Curve {
    /// One for each ceiling from 0 up. The last stands for all that are above any input so far.
    rows: Vec<[f32; RATES]>,
}

impl Default for Curve {
    fn default() -> Self {
        Self::about(1.0, WRONG_GUESS)
    }
}

impl Curve {
    /// For a rate that was learned before memory was lost.
    pub fn recalled(rate: f64) -> Self {
        Self::about(rate, WRONG_MEMORY)
    }

    fn about(rate: f64, doubt: f32) -> Self {
        let centre = ((rate as f32).log(RATE_STEP) + REACH as f32).clamp(0.0, 2.0 * REACH as f32);
        let mut curve = Self { rows: vec![std::array::from_fn(|step| (1.0 - (step as f32 - centre).abs()).max(0.0))] };
        curve.blur(doubt);
        curve
    }

    /// The rate is this or lower, with a chance of `share`. The first guess stands until it is a whole step off.
    pub fn rate(&self, share: f64) -> f64 {
        let step = percentile(self.by_rate(), share);
        if step as usize == REACH { 1.0 } else { rate_at(step - 0.5) }
    }

    /// The ceiling is this or lower, with a chance of `share`. `None` if there may well be none.
    pub fn ceiling(&self, share: f64) -> Option<f64> {
        let row = percentile(self.rows.iter().map(|row| row.iter().sum()), share) as usize;
        (row + 1 < self.rows.len()).then(|| ceiling_at(row))
    }

    /// Becomes sure of a ceiling that was seen before memory was lost.
    pub fn assume(&mut self, ceiling: f64) {
        self.reach(ceiling * CEILING_STEP + 0.1);
        self.weigh(0.0, |_, other| if other <= ceiling && ceiling <= other * CEILING_STEP { 1.0 } else { 1e-4 });
    }

    /// Adds rows, until the last is a ceiling that this input would not meet.
    pub fn reach(&mut self, input: f64) {
        while ceiling_at(self.rows.len() - 1) < input
            && let Some(above) = self.rows.pop()
        {
            let share = prior(self.rows.len());
            self.rows.extend([share, 1.0 - share].map(|share| above.map(|chance| share * chance)));
        }
    }

    /// Bayes's rule. `fit` says how well a rate and a ceiling explain what was seen, from 0 to 1. The rate has first
    /// changed with a chance of `change`.
    pub fn weigh(&mut self, change: f64, fit: impl Fn(f64, f64) -> f64) {
        self.blur(change as f32);
        let rates: [_; RATES] = std::array::from_fn(|step| rate_at(step as f32));
        for (row, ceiling) in self.rows.iter_mut().zip((0..).map(ceiling_at)) {
            for (chance, rate) in row.iter_mut().zip(rates) {
                *chance *= (FREAK_COUNT + fit(rate, ceiling)) as f32;
            }
        }
        let total: f32 = self.by_rate().iter().sum();
        self.rows.iter_mut().flatten().for_each(|chance| *chance /= total);
    }

    /// Lets time pass, in which a ceiling may have come or gone.
    pub fn age(&mut self, minutes: f64, has_backlog: bool) {
        let (last, goes) = (self.rows.len() - 1, if has_backlog { CEILING_GOES } else { CEILING_ENDS });
        let mut unknown = [0.0; RATES];
        for (index, row) in self.rows.iter_mut().enumerate() {
            let stays = (1.0 - if index == last { CEILING_COMES } else { goes }).powf(minutes as f32);
            for (chance, unknown) in row.iter_mut().zip(&mut unknown) {
                *unknown += (1.0 - stays) * *chance;
                *chance *= stays;
            }
        }
        for (index, row) in self.rows.iter_mut().enumerate() {
            let share = if index == last { 1.0 } else { prior(index) };
            for (chance, unknown) in row.iter_mut().zip(&mut unknown) {
                *chance += share * *unknown;
                *unknown *= 1.0 - share;
            }
        }
    }

    /// Moves a share of each chance to other rates, most of it to the nearest.
    fn blur(&mut self, share: f32) {
        for row in &mut self.rows {
            let (before, mut from_below, mut from_above) = (*row, 0.0, 0.0);
            *row = before.map(|chance| (1.0 - share) * chance);
            for (up, down) in (0..RATES).zip((0..RATES).rev()) {
                row[up] += from_below;
                row[down] += from_above;
                from_below += (1.0 - FURTHER_STEP) * (share / 2.0 * before[up] - from_below);
                from_above += (1.0 - FURTHER_STEP) * (share / 2.0 * before[down] - from_above);
            }
        }
    }

    fn by_rate(&self) -> [f32; RATES] {
        std::array::from_fn(|step| self.rows.iter().map(|row| row[step]).sum())
    }
}

/// How well `expected` explains `seen`, from 0 to 1, where chance alone gives that `variance`. It is Student's t with
/// five degrees of freedom, whose heavy tails keep one odd minute from deciding anything.
pub fn fit(expected: f64, seen: f64, variance: f64) -> f64 {
    (1.0 + (seen - expected).powi(2) / (variance + (MODEL_ERROR * expected).powi(2)) / 5.0).powi(-3)
}

fn rate_at(step: f32) -> f64 {
    RATE_STEP.powf(step - REACH as f32).into()
}

fn ceiling_at(row: usize) -> f64 {
    if row == 0 { 0.0 } else { CEILING_STEP.powi(row as i32 - 1) }
}

/// The chance of a row's ceiling, if it is none of those below.
fn prior(row: usize) -> f32 {
    if row == 0 { OUTAGE } else { BOTTLENECK }
}

/// The index, with a fraction, by which a `share` of the chances has been passed.
fn percentile(chances: impl IntoIterator<Item = f32>, share: f64) -> f32 {
    let (mut left, mut index) = (share as f32, 0.0);
    for chance in chances {
        if chance > left {
            return index + left / chance;
        }
        (left, index) = (left - chance, index + 1.0);
    }
    index
}
