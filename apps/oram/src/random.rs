//! The system's randomness. The holder sees leaves, so they must not follow from each other.

use ring::rand::{SecureRandom, SystemRandom};
use yonder::{Result, error};

use crate::shape::Shape;

const FETCHED_LEN: usize = 1024;

pub fn bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    let filled = SystemRandom::new().fill(&mut bytes);
    filled.map(|()| bytes).map_err(|_| error!(Io, "the system gives no random numbers"))
}

/// Fetches ahead, since a system call would cost as much as a one-sided read.
#[derive(Default)]
pub struct Random(Vec<u32>);

impl Random {
    pub fn leaf(&mut self, shape: Shape) -> Result<u32> {
        // The count is a power of two, so this has no bias.
        Ok(self.word()? % shape.leaves())
    }

    pub fn chance(&mut self, share: f64) -> Result<bool> {
        Ok(f64::from(self.word()?) < share * (f64::from(u32::MAX) + 1.0))
    }

    fn word(&mut self) -> Result<u32> {
        loop {
            if let Some(word) = self.0.pop() {
                return Ok(word);
            }
            let fetched = bytes::<FETCHED_LEN>()?;
            self.0.extend(fetched.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)));
        }
    }
}
