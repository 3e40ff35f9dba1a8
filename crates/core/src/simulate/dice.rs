//! Luck that depends on what is asked, not on the order of asking, so that two rules meet the same.

use std::f64::consts::TAU;

use fastrand::Rng;

#[derive(Debug, Clone, Copy, Default)]
pub struct Dice(pub u64);

/// What a throw decides.
#[derive(Clone, Copy)]
pub enum Throw {
    Boot {
        machine: usize,
    },
    Attempt {
        message: usize,
        receipts: u8,
    },
    Offspring {
        message: usize,
    },
    Count {
        queue: usize,
        beat: u64,
    },
    Spot,
    /// For whoever draws the world itself: one stream for each number.
    World(u64),
}

impl Dice {
    pub fn throw(self, throw: Throw) -> Rng {
        let key = match throw {
            Throw::Boot { machine } => [1, machine as u64, 0],
            Throw::Attempt { message, receipts } => [2, message as u64, receipts.into()],
            Throw::Offspring { message } => [3, message as u64, 0],
            Throw::Count { queue, beat } => [4, queue as u64, beat],
            Throw::Spot => [7, 0, 0],
            Throw::World(stream) => [5 + stream, 0, 0],
        };
        Rng::with_seed(key.into_iter().fold(self.0, |seed, part| scramble(scramble(seed) ^ part)))
    }
}

/// SplitMix64's step. Generators with neighbouring seeds would start with related numbers.
fn scramble(number: u64) -> u64 {
    let number = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let number = (number ^ (number >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let number = (number ^ (number >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    number ^ (number >> 31)
}

pub trait Draws {
    fn chance(&mut self, share: f64) -> bool;
    fn between(&mut self, low: f64, high: f64) -> f64;

    /// As likely to fall in any one doubling as in another.
    fn scale(&mut self, low: f64, high: f64) -> f64 {
        self.between(low.ln(), high.ln()).exp()
    }

    /// With a mean of 1.
    fn exponential(&mut self) -> f64 {
        -self.between(1.0, 0.0).ln()
    }

    /// With a mean of 1. `spread` is the standard deviation of its logarithm.
    fn lognormal(&mut self, spread: f64) -> f64 {
        let normal = (2.0 * self.exponential()).sqrt() * self.between(0.0, TAU).cos();
        (spread * normal - spread * spread / 2.0).exp()
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.between(0.0, choices.len() as f64) as usize]
    }

    /// Each choice comes after its weight.
    fn weighted<T: Copy>(&mut self, choices: &[(u32, T)]) -> T {
        let tickets = choices.iter().flat_map(|&(weight, choice)| std::iter::repeat_n(choice, weight as usize));
        self.one_of(&tickets.collect::<Vec<_>>())
    }
}

impl Draws for Rng {
    fn chance(&mut self, share: f64) -> bool {
        self.f64() < share
    }

    fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.f64()
    }
}
