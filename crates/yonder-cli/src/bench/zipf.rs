//! Skewed popularity.

use std::iter;

use fastrand::Rng;

const ZIPF_EXPONENT: f64 = 0.99;

/// Numbers below `keys`, of which 0 is the most popular. The same endless series every time.
pub fn zipf(keys: u32) -> impl Iterator<Item = u32> {
    let mut total = 0.0;
    let add = |rank| {
        total += f64::from(rank).powf(-ZIPF_EXPONENT);
        total
    };
    let sums: Vec<_> = (1..=keys).map(add).collect();
    let mut random = Rng::with_seed(3);
    iter::repeat_with(move || {
        let drawn = random.f64() * total;
        sums.partition_point(|sum| *sum < drawn) as u32
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn popularity_falls_with_rank() {
        let mut counts = [0.0; 100];
        zipf(100).take(200_000).for_each(|number| counts[number as usize] += 1.0);
        let ratio = counts[0] / counts[9] / 10f64.powf(ZIPF_EXPONENT);
        assert!((0.95..1.05).contains(&ratio) && counts[99] > 0.0, "{counts:?}");
    }
}
