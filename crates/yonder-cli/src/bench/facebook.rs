//! Requests shaped like those of Facebook's ETC cache pool.
//!
//! The model is from Atikoglu et al., "Workload Analysis of a Large-Scale Key-Value Store"
//! (SIGMETRICS 2012), which LITE uses too. The parameters are those that the mutilate load generator
//! gives for it, as `fb_key`, `fb_value` and `fb_ia`.

use std::iter;
use std::time::Duration;

use fastrand::Rng;

use crate::bench::service::{MAX_KEY_LEN, MAX_VALUE_LEN, MIN_KEY_LEN};

/// The shares of values of 0 to 14 bytes.
const TINY_VALUES: [f64; 15] = [
    0.00536, 0.00047, 0.17820, 0.09239, 0.00018, 0.02740, 0.00065, 0.00606, 0.00023, 0.00837,
    0.00837, 0.08989, 0.00092, 0.00326, 0.01980,
];
const GAP_SCALE_US: f64 = 16.0292;
const GAP_SHAPE: f64 = 0.154971;
pub const MEAN_GAP_US: f64 = GAP_SCALE_US / (1.0 - GAP_SHAPE);

#[derive(Clone, Copy)]
pub struct Get {
    pub key_len: usize,
    pub value_len: usize,
    /// Since the one before.
    pub gap: Duration,
}

/// The same endless series every time.
pub fn gets() -> impl Iterator<Item = Get> {
    let mut random = Rng::with_seed(1);
    let mut uniform = move || random.f64().max(f64::MIN_POSITIVE);
    iter::repeat_with(move || {
        // A generalised extreme value distribution.
        let key_len = 30.7984 + pareto(-uniform().ln(), 8.20449, 0.078688);
        let mut share = uniform();
        let tiny = TINY_VALUES.iter().position(|tiny| {
            share -= tiny;
            share < 0.0
        });
        let value_len = tiny.unwrap_or_else(|| pareto(uniform(), 214.476, 0.348238) as usize);
        Get {
            key_len: (key_len.round() as usize).clamp(MIN_KEY_LEN, MAX_KEY_LEN),
            value_len: value_len.min(MAX_VALUE_LEN),
            gap: Duration::from_secs_f64(pareto(uniform(), GAP_SCALE_US, GAP_SHAPE) / 1e6),
        }
    })
}

/// The value that this share of a generalised Pareto distribution lies above.
fn pareto(share: f64, scale: f64, shape: f64) -> f64 {
    scale * (share.powf(-shape) - 1.0) / shape
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn means_are_those_of_the_distributions() {
        let mean = |of: fn(Get) -> f64| gets().take(50_000).map(of).sum::<f64>() / 50_000.0;
        for (found, expected) in [
            (mean(|get| get.key_len as f64), 36.2),
            (mean(|get| get.value_len as f64), 186.0),
            (mean(|get| get.gap.as_secs_f64() * 1e6), MEAN_GAP_US),
        ] {
            assert!((found / expected - 1.0).abs() < 0.05, "{found} is not near {expected}");
        }
    }
}
