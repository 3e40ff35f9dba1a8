//! When a world's messages arrive, in seconds.

use fastrand::Rng;

use backlog_scaler_core::model::HOUR;
use backlog_scaler_core::simulate::dice::Draws;

/// A flow at its usual rate has at most this many messages, and a burst a fifth of it, so that a world runs quickly.
const MOST_MESSAGES: f64 = 20_000.0;

const BATCHES: u32 = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Pattern {
    Steady,
    /// It climbs to three times the rate, and falls back.
    Wave,
    WaveAndBurst,
    /// The rate jumps between nothing and three times the usual.
    Steps,
    Burst,
    /// Bursts by the clock.
    Batches,
    /// Bursts at any time, of any size.
    Bursts,
    Trickle,
}

#[derive(Clone, Copy)]
pub struct Traffic {
    pub pattern: Pattern,
    /// Messages a second, as a rule.
    pub rate: f64,
    /// Messages arrive for this long.
    span: f64,
    /// The mean time that one takes.
    duration: f64,
}

impl Traffic {
    pub fn draw(luck: &mut Rng, duration: f64, slots: usize) -> Self {
        use Pattern::*;
        let pattern = luck.weighted(&[
            (22, Steady),
            (10, Wave),
            (34, WaveAndBurst),
            (8, Steps),
            (8, Burst),
            (8, Batches),
            (5, Bursts),
            (5, Trickle),
        ]);
        let span = match pattern {
            Batches => f64::from(BATCHES) * luck.one_of(&[20.0, 30.0, 60.0, 90.0]) * 60.0,
            Bursts | Trickle => 5.5 * HOUR,
            _ if duration < 2.0 => HOUR,
            _ => luck.between(1.5 * HOUR, 2.5 * HOUR).max(8.0 * duration),
        };
        let (few, many) = luck.weighted(&[(15, (1.0, 5.0)), (78, (5.0, 30.0)), (7, (30.0, 320.0))]);
        let rate = match pattern {
            Trickle => luck.scale(3.0, 30.0) / HOUR,
            _ => (luck.scale(few, many) * slots as f64 / duration).min(MOST_MESSAGES / span.min(2.5 * HOUR)),
        };
        Self { pattern, rate, span, duration }
    }

    /// The slots that the usual rate keeps busy.
    pub fn load(self) -> f64 {
        self.rate * self.duration
    }

    pub fn is_flow(self) -> bool {
        !matches!(self.pattern, Pattern::Burst | Pattern::Batches | Pattern::Bursts | Pattern::Trickle)
    }

    /// By then, batches have come often enough to be expected.
    pub fn after_three_batches(self) -> f64 {
        3.0 * self.span / f64::from(BATCHES)
    }

    /// In order, and never none.
    pub fn arrivals(self, luck: &mut Rng) -> Vec<f64> {
        let wave = |part: f64| 1.0 + 2.0 * (1.0 - (part - 0.6).abs() / 0.2).max(0.0);
        let mut arrivals = match self.pattern {
            Pattern::Steady | Pattern::Trickle => self.flow(luck, |_| 1.0),
            Pattern::Wave => self.flow(luck, wave),
            Pattern::WaveAndBurst => {
                let at = self.span * luck.between(0.2, 0.35);
                [self.flow(luck, wave), self.burst(luck, at)].concat()
            }
            Pattern::Steps => {
                let levels = [1.0; 6].map(|_| luck.one_of(&[0.0, 0.3, 1.0, 1.0, 2.0, 3.0]));
                self.flow(luck, |part| if part < 1.0 / 6.0 { 1.0 } else { levels[(part * 6.0) as usize] })
            }
            Pattern::Burst => {
                let at = luck.between(0.0, 1200.0);
                self.burst(luck, at)
            }
            Pattern::Batches => {
                let (first, every) = (luck.between(0.0, 600.0), self.span / f64::from(BATCHES));
                let one = self.burst(luck, first);
                (0..BATCHES).flat_map(|n| one.iter().map(move |at| at + f64::from(n) * every)).collect()
            }
            Pattern::Bursts => {
                let times = [0.0; 6].map(|_| luck.between(0.0, self.span));
                times.into_iter().flat_map(|at| self.burst(luck, at)).collect()
            }
        };
        arrivals.sort_by(f64::total_cmp);
        arrivals
    }

    /// Some minutes' worth of the usual rate, or of jobs' lengths if they are long, within half a minute.
    pub fn burst(self, luck: &mut Rng, at: f64) -> Vec<f64> {
        let worth = luck.scale(240.0, 1200.0).max(self.duration * luck.between(1.0, 2.0));
        let (count, over) = ((self.rate * worth).clamp(5.0, MOST_MESSAGES / 5.0).ceil(), luck.between(0.0, 30.0));
        (0..count as u32).map(|n| at + over * f64::from(n) / count).collect()
    }

    /// Poisson arrivals. `level` gives the rate, up to three times the usual, for the part of the span gone by.
    fn flow(self, luck: &mut Rng, level: impl Fn(f64) -> f64) -> Vec<f64> {
        let (mut arrivals, mut at) = (vec![luck.between(0.0, 60.0)], 0.0);
        while at < self.span {
            if at > 0.0 && luck.chance(level(at / self.span) / 3.0) {
                arrivals.push(at);
            }
            at += luck.exponential() / (3.0 * self.rate);
        }
        arrivals
    }

    pub fn name(self) -> &'static str {
        match self.pattern {
            Pattern::Steady => "steady",
            Pattern::Wave => "wave",
            Pattern::WaveAndBurst => "wave-and-burst",
            Pattern::Steps => "steps",
            Pattern::Burst => "one-burst",
            Pattern::Batches => "batches",
            Pattern::Bursts => "bursts",
            Pattern::Trickle => "trickle",
        }
    }
}
