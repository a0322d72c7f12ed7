//! What the machine can do with no library in the way.

use std::convert::Infallible;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;

use super::cache_lines;
use super::contender::Contender;
use super::sockets::{SocketFloor, Traffic, Waiting};
use crate::bench::pages::Pages;
use crate::bench::timing::Timing;

#[derive(Debug, Clone, Copy)]
pub enum Floor {
    Load,
    Memcpy,
    LockedAdd,
    /// A cache line to a thread on another core, and another back.
    CacheLines,
    /// A message to another process over loopback TCP, and its echo.
    RoundTrip(Waiting),
    /// One loopback TCP stream to another process.
    Stream,
}

impl Floor {
    /// The floor for operations of `size` bytes. Trials of its settings take `duration` each.
    pub fn contender(self, size: usize, duration: Duration) -> Result<Contender<'static>> {
        let word = AtomicU64::new(0);
        let socket = |traffic, waiting, name: String| {
            Contender::new(name, move |duration| {
                SocketFloor { traffic, waiting, size }.measure(duration)
            })
        };
        Ok(match self {
            Self::Load => Contender::new("a load", move |duration| {
                let word = black_box(&word);
                speed(duration, || word.load(Ordering::Acquire))
            }),
            Self::LockedAdd => Contender::new("a locked add", move |duration| {
                let word = black_box(&word);
                speed(duration, || word.fetch_add(1, Ordering::SeqCst))
            }),
            Self::Memcpy => Contender::new("memcpy", move |duration| {
                let (from, into) = (&*Pages::new(size), &mut *Pages::new(size));
                speed(duration, || black_box(&mut *into).copy_from_slice(black_box(from)))
            }),
            Self::CacheLines => Contender::new("two cache lines", cache_lines::measure),
            Self::RoundTrip(waiting) => socket(Traffic::Echo, waiting, format!("{waiting} socket")),
            Self::Stream => {
                let settings = [Waiting::Blocking, Waiting::Spinning].map(|waiting| {
                    socket(Traffic::Stream, waiting, format!("one TCP stream ({waiting})"))
                });
                Contender::fastest(settings, duration)?
            }
        })
    }
}

fn speed<T>(duration: Duration, mut step: impl FnMut() -> T) -> Result<f64> {
    let timing = Timing::of(duration, || {
        black_box(step());
        Ok::<_, Infallible>(())
    })?;
    Ok(timing.calls_per_s())
}
