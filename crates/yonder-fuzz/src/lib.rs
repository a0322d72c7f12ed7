//! Runs Yonder's fuzz targets, which are unit tests in modules named `fuzz`.
//!
//! In an ordinary build a target gets its seeds and a fixed series of mutations of them, so it cannot
//! rot. In the build that `scripts/fuzz` makes, libFuzzer drives the same test by coverage.

#[cfg(fuzzing)]
mod guided;
mod heap;
mod input;
mod mutation;

use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub use input::{Aliases, script, steps, to_bytes, words};

/// One target's inputs and limits.
pub struct Fuzz {
    seeds: Vec<Vec<u8>>,
    mutations: usize,
    most_bytes: usize,
}

impl Fuzz {
    /// Starts from inputs that the target must accept.
    pub fn from<S: Into<Vec<u8>>>(seeds: impl IntoIterator<Item = S>) -> Self {
        let seeds = seeds.into_iter().map(Into::into).collect();
        Self { seeds, mutations: 1000, most_bytes: 1 << 20 }
    }

    /// How many mutations an ordinary run tries. The default is 1000.
    pub fn mutations(self, mutations: usize) -> Self {
        Self { mutations, ..self }
    }

    /// How much heap the target's thread may hold for one input. The default is 1 MiB.
    pub fn most_bytes(self, most_bytes: usize) -> Self {
        Self { most_bytes, ..self }
    }

    /// Panics if `target` does, if a thread of Yonder's does, or if it allocates too much.
    ///
    /// It returns whether the input made sense. Each seed must, or else a change of format would
    /// leave the target testing nothing but refusals.
    pub fn run(self, mut target: impl FnMut(&[u8]) -> bool) {
        count_panics_elsewhere();
        let mut check = |input: &[u8]| {
            let (_witness, panics) = (Witness(input), PANICS.load(SeqCst));
            let (accepted, bytes) = heap::peak_of(|| target(input));
            assert!(bytes <= self.most_bytes, "it held {bytes} bytes, over {}", self.most_bytes);
            assert_eq!(PANICS.load(SeqCst), panics, "another thread has panicked");
            accepted
        };
        if let Some(path) = std::env::var_os("YONDER_FUZZ_INPUT") {
            check(&std::fs::read(path).expect("YONDER_FUZZ_INPUT must name a file"));
            return;
        }
        for seed in &self.seeds {
            assert!(check(seed), "a seed was refused: {}", seed.escape_ascii());
        }
        #[cfg(fuzzing)]
        guided::run_if_asked(&self.seeds, &mut check);
        // Mutations seldom cut an input short of its first field.
        for seed in self.seeds.iter().take(1) {
            for len in 0..seed.len().min(16) {
                check(&seed[..len]);
            }
        }
        let mut random = fastrand::Rng::with_seed(1);
        let rounds = std::env::var("YONDER_FUZZ_ROUNDS").map_or(1, |text| text.parse().unwrap());
        for _ in 0..rounds * self.mutations / if cfg!(miri) { 50 } else { 1 } {
            check(&mutation::of(&self.seeds, &mut random));
        }
    }
}

/// Shows the input that a target has panicked over.
struct Witness<'a>(&'a [u8]);

impl Drop for Witness<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the input was b\"{}\"", self.0.escape_ascii());
        }
    }
}

static PANICS: AtomicUsize = AtomicUsize::new(0);

fn count_panics_elsewhere() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let is_ours = std::thread::current().name().is_some_and(|it| it.starts_with("yonder-"));
            PANICS.fetch_add(is_ours.into(), SeqCst);
            report(panic);
        }));
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic = "found"]
    fn mutations_reach_the_edges_of_numbers() {
        Fuzz::from([to_bytes(&[5, 6])]).run(|input| {
            assert_ne!(words::<2>(input)[1], u64::MAX, "found");
            true
        });
    }

    #[test]
    #[should_panic = "it held"]
    fn a_length_that_is_believed_is_caught() {
        Fuzz::from([[0]]).run(|input| {
            std::hint::black_box(Vec::<u8>::with_capacity(
                (words::<1>(input)[0] as u8 as usize) << 16,
            ));
            true
        });
    }

    #[cfg(fuzzing)]
    #[test]
    #[ignore = "scripts/sanitize runs it to see that the sanitizer is at work"]
    fn a_planted_overflow() {
        let mut bytes = std::hint::black_box(vec![0_u8; 8]);
        // SAFETY: it is not, and AddressSanitizer must end the process before the write.
        unsafe { bytes.as_mut_ptr().add(8).write_volatile(1) };
    }

    #[test]
    #[should_panic = "a seed was refused"]
    fn a_seed_that_has_rotted_is_caught() {
        Fuzz::from(["old"]).run(|input| input == b"new");
    }
}
