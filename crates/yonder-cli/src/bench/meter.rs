//! The loops that drive an operation over one link.

use std::collections::VecDeque;
use std::hint::black_box;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use yonder::{LinkKind, Region, Target, Transport};

use super::rig::Rig;
use super::timing::Timing;
use super::work::Outcome;

pub struct Meter<'a> {
    rig: &'a Rig,
    duration: Duration,
    pub link: LinkKind,
    encrypted: bool,
}

impl<'a> Meter<'a> {
    /// For the link to `region`, which lies on the rig's target.
    pub fn of_region(rig: &'a Rig, region: &Region, duration: Duration) -> Result<Self> {
        // Connects, or says why it can't, so that the placement names the link in use.
        region.read(0, &mut [0])?;
        let extent = region.placement().into_iter().next();
        Self::new(rig, extent.and_then(|extent| Some((extent.link?, extent.encrypted))), duration)
    }

    /// For the link to `service`, which must have been called already.
    pub fn of_service(rig: &'a Rig, service: &Target, duration: Duration) -> Result<Self> {
        Self::new(rig, service.link().map(|link| (link, service.is_encrypted())), duration)
    }

    fn new(rig: &'a Rig, route: Option<(LinkKind, bool)>, duration: Duration) -> Result<Self> {
        let target = &rig.target;
        let (link, encrypted) = route.with_context(|| format!("node {target} is unreachable"))?;
        ensure!(
            rig.transport == Transport::Auto || rig.transport.to_string() == link.to_string(),
            "{} reaches {target} over {link}, not {}; leave out --transport, or choose another --via",
            rig.client.node_name(),
            rig.transport,
        );
        Ok(Self { rig, duration, link, encrypted })
    }

    /// Times one call after another. Also returns how many were made.
    pub fn blocking(&self, call: impl FnMut() -> yonder::Result<()>) -> Result<(Outcome, u64)> {
        let before = self.work_requests();
        let laps = Timing::of(self.duration, call)?;
        let operations = laps.calls;
        Ok((self.outcome(laps, 1, operations, before), operations))
    }

    /// Keeps an operation in flight on each of `slots`, starting the next as the oldest ends.
    /// Also returns how many were made, and the slots.
    pub fn windowed<T, P, E: Into<yonder::Error>>(
        &self,
        slots: Vec<T>,
        start: impl Fn(T) -> P,
        wait: impl Fn(P) -> Result<T, E>,
    ) -> Result<(Outcome, u64, Vec<T>)> {
        let wait = |pending| wait(pending).map_err(E::into);
        let before = self.work_requests();
        let mut window: VecDeque<_> = slots.into_iter().map(&start).collect();
        let depth = window.len();
        let laps = Timing::of(self.duration, || {
            for _ in 0..depth {
                if let Some(oldest) = window.pop_front() {
                    window.push_back(start(black_box(wait(oldest)?)));
                }
            }
            Ok::<_, yonder::Error>(())
        })?;
        let slots = window.into_iter().map(wait).collect::<Result<_, _>>()?;
        let operations = (laps.calls + 1) * depth as u64;
        Ok((self.outcome(laps, depth as u32, operations, before), operations, slots))
    }

    fn work_requests(&self) -> Option<u64> {
        (self.link == LinkKind::Verbs).then(|| self.rig.work_requests())?
    }

    /// `before` is the count of work requests from before the `operations`.
    fn outcome(
        &self,
        laps: Timing,
        in_flight: u32,
        operations: u64,
        before: Option<u64>,
    ) -> Outcome {
        let requests = before.and_then(|before| self.work_requests()?.checked_sub(before));
        Outcome {
            link: self.link,
            encrypted: self.encrypted,
            laps,
            in_flight,
            work_requests_per_op: requests.map(|requests| requests as f64 / operations as f64),
        }
    }
}
