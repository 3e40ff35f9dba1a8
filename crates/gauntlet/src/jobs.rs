//! How long a world's jobs take, in seconds.

use fastrand::Rng;

use backlog_scaler_core::simulate::dice::Draws;

#[derive(Clone, Copy)]
pub struct Jobs {
    pub mean: f64,
    pub shape: Shape,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Within a fifth of the mean.
    Even,
    Varied,
    /// Nine short jobs to each that takes eleven times as long.
    TwoKinds,
    HeavyTail,
}

impl Jobs {
    pub fn draw(luck: &mut Rng) -> Self {
        let (low, high) = luck.weighted(&[
            (6, (0.2, 1.0)),
            (18, (1.0, 10.0)),
            (55, (10.0, 60.0)),
            (14, (60.0, 300.0)),
            (7, (300.0, 2400.0)),
        ]);
        let mean = (luck.scale(low, high) * 10.0).round() / 10.0;
        // The tail of longer jobs would outlast the run.
        let tailed = u32::from(mean <= 60.0);
        let shapes =
            [(5, Shape::Even), (10, Shape::Varied), (2 * tailed, Shape::TwoKinds), (3 * tailed, Shape::HeavyTail)];
        Self { mean, shape: luck.weighted(&shapes) }
    }

    pub fn one(self, luck: &mut Rng) -> f64 {
        match self.shape {
            Shape::Even => self.mean * luck.between(0.8, 1.2),
            Shape::Varied => self.mean * luck.lognormal(0.3),
            Shape::TwoKinds => self.mean * luck.between(0.8, 1.2) * if luck.chance(0.1) { 5.5 } else { 0.5 },
            Shape::HeavyTail => (self.mean * luck.lognormal(1.5)).min(self.slowest()),
        }
    }

    /// Hardly one in a hundred takes longer.
    pub fn slowest(self) -> f64 {
        self.mean
            * match self.shape {
                Shape::Even => 1.2,
                Shape::Varied => 2.0,
                Shape::TwoKinds => 6.6,
                Shape::HeavyTail => 24.0,
            }
    }

    pub fn has_tail(self) -> bool {
        matches!(self.shape, Shape::TwoKinds | Shape::HeavyTail)
    }

    pub fn name(self) -> &'static str {
        match self.shape {
            _ if self.mean < 1.0 => "sub-second",
            _ if self.mean > 300.0 => "very-long",
            Shape::Even => "even",
            Shape::Varied => "varied",
            Shape::TwoKinds => "two-kinds",
            Shape::HeavyTail => "heavy-tail",
        }
    }
}
