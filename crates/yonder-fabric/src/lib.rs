//! Yonder's data path: pools of memory, the links that move bytes between them, and the thread that
//! keeps the links going.
//!
//! This crate serves the `yonder` crate and makes no promise of stability to anyone else.

pub mod alarm;
pub mod channel;
pub mod engine;
mod error;
#[cfg(test)]
mod fixtures;
pub mod fork;
pub mod interrupt;
pub mod link;
pub mod memory;
pub mod net;
pub mod pipe;
mod ring;
mod ring_pair;
pub mod tcp;
pub mod traffic;
pub mod verbs;
pub mod vigil;
pub mod wait;

pub use error::{Context, Error, ErrorKind, Result};

/// Fills an array from the kernel's random source.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    let fill = || rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty());
    // The kernel gives up to 256 bytes whole.
    const { assert!(N <= 256) };
    rustix::io::retry_on_intr(fill).expect("Linux always has a random source");
    bytes
}
