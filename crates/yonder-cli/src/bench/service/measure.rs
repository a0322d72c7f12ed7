//! The near end of the benchmarks of calls and messages.

use std::hint::black_box;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use yonder::{Buffer, Delivery, MAX_SHORT_LEN, Message};

use super::{Server, cpu_time};
use crate::bench::meter::Meter;
use crate::bench::pages::{Pages, pattern};
use crate::bench::rig::Rig;
use crate::bench::work::{Outcome, Work};
use crate::interrupt;

pub fn rpc(work: &Work, rig: &Rig, duration: Duration) -> Result<Outcome> {
    let (echo, payload) = (&rig.server()?.echo, Payload::new(rig, work.size)?);
    payload.check_echo(&echo.call(payload.message())?)?;
    let meter = Meter::of_service(rig, echo, duration)?;
    if work.depth == 1 {
        let call = || echo.call(payload.message()).map(|reply| _ = black_box(&reply));
        let (outcome, _) = meter.blocking(call)?;
        payload.check_echo(&echo.call(payload.message())?)?;
        return Ok(outcome);
    }
    let slots = (0..work.depth).map(|_| None).collect();
    let start = |_| echo.call_async(payload.message());
    let (outcome, _, replies) = meter.windowed(slots, start, |call| call.wait().map(Some))?;
    replies.iter().flatten().try_for_each(|reply| payload.check_echo(reply))?;
    Ok(outcome)
}

pub fn message(work: &Work, rig: &Rig, duration: Duration) -> Result<Outcome> {
    let (server, payload) = (rig.server()?, Payload::new(rig, work.size)?);
    server.tally()?;
    let meter = Meter::of_service(rig, &server.sink, duration)?;
    let start = |()| server.sink.send_async(payload.message());
    let (outcome, sent, _) =
        meter.windowed(vec![(); work.depth as usize], start, Delivery::wait)?;
    let tally = server.tally()?;
    ensure!(
        tally.messages == sent,
        "the server counted {} messages, not the {sent} sent; is another benchmark using it?",
        tally.messages
    );
    ensure!(tally.intact, "the bytes in the server's window are not those sent");
    Ok(outcome)
}

/// The share of one core that each side's process used, its embedded node included.
pub struct CpuShares {
    pub calls_per_s: f64,
    pub caller: f64,
    pub server: f64,
}

/// Calls the echo `rate` times a second, and sleeps in between.
pub fn cpu_shares(work: &Work, rig: &Rig, rate: u32, duration: Duration) -> Result<CpuShares> {
    let (server, payload) = (rig.server()?, Payload::new(rig, work.size)?);
    payload.check_echo(&server.echo.call(payload.message())?)?;
    let calls = (duration.as_secs_f64() * f64::from(rate)).ceil().max(1.0) as u32;
    let schedule = (0..calls).map(|_| (Duration::from_secs(1) / rate, ()));
    paced(server, schedule, |()| Ok(server.echo.call(payload.message()).map(drop)?))
}

/// Makes each call of `schedule` that long after the one before was due, and sleeps in between.
pub fn paced<T>(
    server: &Server,
    schedule: impl ExactSizeIterator<Item = (Duration, T)>,
    call: impl Fn(T) -> Result<()>,
) -> Result<CpuShares> {
    let (calls, mut due) = (schedule.len(), Duration::ZERO);
    let (theirs, ours, start) = (server.tally()?.cpu_time, cpu_time(), Instant::now());
    for (gap, request) in schedule {
        due += gap;
        thread::sleep(due.saturating_sub(start.elapsed()));
        call(request)?;
        interrupt::check()?;
    }
    let (ours, elapsed) = (cpu_time() - ours, start.elapsed());
    let theirs = server.tally()?.cpu_time.saturating_sub(theirs);
    Ok(CpuShares {
        calls_per_s: calls as f64 / elapsed.as_secs_f64(),
        caller: ours.div_duration_f64(elapsed),
        server: theirs.div_duration_f64(elapsed),
    })
}

/// The pattern, in the memory from which it is cheapest to send.
enum Payload {
    Short(Pages),
    Long(Arc<Buffer>),
}

impl Payload {
    fn new(rig: &Rig, size: usize) -> Result<Self> {
        let bytes = pattern(size);
        if size <= MAX_SHORT_LEN {
            return Ok(Self::Short(bytes));
        }
        Ok(Self::Long(Arc::new(rig.buffer(&bytes)?)))
    }

    #[inline]
    fn message(&self) -> Message<'_> {
        match self {
            Self::Short(bytes) => Message::from(&**bytes),
            Self::Long(buffer) => Message::long().buffer(buffer),
        }
    }

    fn check_echo(&self, reply: &[u8]) -> Result<()> {
        let sent: &[u8] = match self {
            Self::Short(bytes) => bytes,
            Self::Long(buffer) => buffer,
        };
        ensure!(reply == sent, "the reply is not the bytes of the call");
        Ok(())
    }
}
