//! One side of a comparison.

use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::interrupt;

/// Something whose speed can be measured again and again.
pub struct Contender<'a> {
    pub name: String,
    run: Box<dyn FnMut(Duration) -> Result<f64> + 'a>,
}

impl<'a> Contender<'a> {
    /// `run` works for about the time given and returns operations per second.
    pub fn new(name: impl Into<String>, run: impl FnMut(Duration) -> Result<f64> + 'a) -> Self {
        Self { name: name.into(), run: Box::new(run) }
    }

    pub fn ops_per_s(&mut self, duration: Duration) -> Result<f64> {
        (self.run)(duration)
    }

    /// Tries each of a rival's settings once and keeps the fastest. Fails only if all do.
    pub fn fastest(settings: impl IntoIterator<Item = Self>, duration: Duration) -> Result<Self> {
        let mut best = Err(anyhow!("there is no setting to try"));
        for mut setting in settings {
            let trial = setting.ops_per_s(duration);
            interrupt::check()?;
            match (trial, &best) {
                (Ok(speed), Ok((record, _))) if speed <= *record => {}
                (Err(_), Ok(_)) => {}
                (trial, _) => best = trial.map(|speed| (speed, setting)),
            }
        }
        best.map(|(_, setting)| setting)
    }
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;

    fn fastest(speeds: &[Option<f64>]) -> Result<String> {
        let settings = speeds.iter().enumerate();
        let settings =
            settings.map(|(i, speed)| Contender::new(i.to_string(), |_| speed.context("broken")));
        Ok(Contender::fastest(settings, Duration::ZERO)?.name)
    }

    #[test]
    fn the_fastest_setting_that_works_is_kept() {
        assert_eq!(fastest(&[None, Some(1.0), Some(3.0), Some(2.0), None]).unwrap(), "2");
        assert_eq!(fastest(&[None, None]).unwrap_err().to_string(), "broken");
    }
}
