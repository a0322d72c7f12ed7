//! Knowing for certain that a process on this host has ended, so that nobody need wait out its lease.

use std::os::unix::fs::MetadataExt;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// The boot and the namespace in which the id has its meaning.
    realm: Option<(String, u64)>,
}

impl Process {
    pub fn this() -> Self {
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
        let namespace = std::fs::metadata("/proc/self/ns/pid").ok().map(|found| found.ino());
        Self { pid: std::process::id(), realm: boot.zip(namespace) }
    }

    pub fn sees_ended(&self, other: &Self) -> bool {
        let pid = i32::try_from(other.pid).ok().and_then(Pid::from_raw);
        let Some(pid) = pid.filter(|_| self.realm.is_some() && self.realm == other.realm) else {
            return false;
        };
        match pidfd_open(pid, PidfdFlags::empty()) {
            // It is readable from the end of the process until its parent has noticed.
            Ok(fd) => {
                poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
            }
            Err(cause) => cause == Errno::SRCH,
        }
    }
}
