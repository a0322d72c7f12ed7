//! Two network namespaces and a cable between them. Making them takes root.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::process::{self, Command};
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, eth, sockopt};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::{Cleanup, MIB, Process};

/// Hosts 0 and 1, which can reach each other and nothing else.
pub struct Network {
    names: [String; 2],
    _cleanup: [Cleanup; 2],
}

impl Network {
    pub const ADDRESSES: [&str; 2] = ["203.0.113.1", "203.0.113.2"];

    pub fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let names = [0, 1].map(|host| format!("yonder-test-{}-{count}-{host}", process::id()));
        let cleanup = names.each_ref().map(|name| {
            ip(&format!("netns add {name}"));
            Cleanup::new(["ip", "netns", "delete", name])
        });
        let [near, far] = &names;
        ip(&format!("-netns {near} link add cable type veth peer name cable netns {far}"));
        for (name, address) in names.iter().zip(Self::ADDRESSES) {
            ip(&format!("-netns {name} address add {address}/24 dev cable"));
            ip(&format!("-netns {name} link set cable up"));
            ip(&format!("-netns {name} link set lo up"));
        }
        Self { names, _cleanup: cleanup }
    }

    /// The name to give `ip netns exec`.
    pub fn name(&self, host: usize) -> &str {
        &self.names[host]
    }

    /// Pulls the cable out, or puts it back.
    pub fn set_cable(&self, up: bool) {
        ip(&format!("-netns {} link set cable {}", self.name(1), if up { "up" } else { "down" }));
    }

    /// Starts to record what host 0 sends and receives.
    pub fn tap(&self) -> Tap {
        let namespace = File::open(format!("/run/netns/{}", self.name(0))).unwrap();
        // A thread enters a namespace alone, and a socket stays in the one that it was made in.
        let open = move || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
            let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
            rustix::net::socket_with(AddressFamily::PACKET, SocketType::RAW, flags, Some(eth::ALL))
        };
        let socket = thread::spawn(open).join().unwrap().unwrap();
        // Room for every packet, so that nothing need read until the end.
        sockopt::set_socket_recv_buffer_size_force(&socket, 128 * MIB).unwrap();
        Tap(socket)
    }
}

pub struct Tap(OwnedFd);

impl Tap {
    /// The packets so far, end to end.
    pub fn captured(self) -> Vec<u8> {
        let (mut wire, mut packet) = (Vec::new(), vec![0; MIB]);
        loop {
            match rustix::io::read(&self.0, &mut packet) {
                Err(Errno::AGAIN) => return wire,
                len => wire.extend_from_slice(&packet[..len.unwrap()]),
            }
        }
    }
}

#[track_caller]
pub(super) fn ip(line: &str) {
    Process::spawn(Command::new("ip").args(line.split(' '))).finish().ok();
}
