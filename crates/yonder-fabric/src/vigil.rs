//! A sleep that a descriptor ends directly. Being woken through the progress thread takes two
//! wake-ups, and each costs as much as a round trip over TCP.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};
use rustix::io::Errno;

use crate::engine::Interest;

const DOORBELL: u64 = 0;
/// A timeout of weeks would need `epoll_pwait2`, which older kernels and sandboxes lack.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// Descriptors that one thread at a time sleeps on, and a doorbell.
pub struct Vigil {
    epoll: OwnedFd,
    doorbell: OwnedFd,
}

impl Vigil {
    /// One that has only its doorbell.
    pub fn new() -> std::io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let doorbell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        epoll::add(&epoll, &doorbell, EventData::new_u64(DOORBELL), EventFlags::IN)?;
        Ok(Self { epoll, doorbell })
    }

    /// Has one sleep end, and report `token`, when `fd` is ready or closed. The token is not 0.
    pub(crate) fn arm(&self, fd: impl AsFd, interest: Interest, token: u64) -> std::io::Result<()> {
        let flags = EventFlags::ONESHOT
            | match interest {
                Interest::Read => EventFlags::IN,
                Interest::Write => EventFlags::OUT,
                Interest::Both => EventFlags::IN | EventFlags::OUT,
            };
        let data = EventData::new_u64(token);
        match epoll::modify(&self.epoll, &fd, data, flags) {
            Err(Errno::NOENT) => Ok(epoll::add(&self.epoll, &fd, data, flags)?),
            result => Ok(result?),
        }
    }

    /// Ends the present sleep, or else the next.
    pub fn ring(&self) {
        // The write fails only if the counter is full, and then the sleep ends anyway.
        let _ = rustix::io::write(&self.doorbell, &1u64.to_ne_bytes());
    }

    /// A waker that rings.
    pub fn waker(self: &Arc<Self>) -> Waker {
        self.clone().into()
    }

    /// Sleeps for up to `timeout`, rounded up to milliseconds, and gives `ready` the tokens of the
    /// descriptors that are. False if only time has passed.
    pub fn sleep(&self, timeout: Option<Duration>, mut ready: impl FnMut(u64)) -> bool {
        let timeout =
            timeout.and_then(|timeout| Timespec::try_from(timeout.min(LONGEST_SLEEP)).ok());
        let mut room = [const { std::mem::MaybeUninit::uninit() }; 256];
        let Ok((events, _)) = epoll::wait(&self.epoll, &mut room, timeout.as_ref()) else {
            return true;
        };
        for event in &*events {
            match event.data.u64() {
                DOORBELL => drop(rustix::io::read(&self.doorbell, &mut [0; 8])),
                token => ready(token),
            }
        }
        !events.is_empty()
    }
}

impl Wake for Vigil {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}
