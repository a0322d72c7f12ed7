//! Network namespaces around a router that can lose any pair's packets. Making them takes root.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::process;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::Cleanup;
use super::network::ip;

/// Hosts from 0 on, which can reach each other and nothing else.
pub struct Router {
    name: String,
    _cleanup: Vec<Cleanup>,
}

impl Router {
    pub fn new(hosts: usize) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let name = format!("yonder-router-{}-{count}", process::id());
        let add = |name: &str| {
            ip(&format!("netns add {name}"));
            Cleanup::new(["ip", "netns", "delete", name])
        };
        let mut cleanup = vec![add(&name)];
        within(&name, || fs::write("/proc/sys/net/ipv4/ip_forward", "1").unwrap());
        for host in 0..hosts {
            let (own, port) = (format!("{name}-{host}"), format!("port{host}"));
            let gateway = format!("203.0.113.{}", 4 * host + 1);
            cleanup.push(add(&own));
            ip(&format!("-netns {name} link add {port} type veth peer name cable netns {own}"));
            ip(&format!("-netns {name} address add {gateway}/30 dev {port}"));
            ip(&format!("-netns {name} link set {port} up"));
            ip(&format!("-netns {own} address add {}/30 dev cable", Self::address(host)));
            ip(&format!("-netns {own} link set cable up"));
            ip(&format!("-netns {own} link set lo up"));
            ip(&format!("-netns {own} route add 203.0.113.0/24 via {gateway}"));
        }
        Self { name, _cleanup: cleanup }
    }

    pub fn address(host: usize) -> String {
        format!("203.0.113.{}", 4 * host + 2)
    }

    /// Runs `work` on a host. The processes that it starts stay there.
    pub fn on<T>(&self, host: usize, work: impl FnOnce() -> T) -> T {
        within(&format!("{}-{host}", self.name), work)
    }

    /// Silently drops what `from` sends to `to`, until `mend` is called with the same `tag`.
    pub fn cut(&self, from: usize, to: usize, tag: usize) {
        self.rule("add", from, to, tag);
    }

    pub fn mend(&self, from: usize, to: usize, tag: usize) {
        self.rule("delete", from, to, tag);
    }

    fn rule(&self, verb: &str, from: usize, to: usize, tag: usize) {
        let (name, from, to) = (&self.name, Self::address(from), Self::address(to));
        ip(&format!(
            "-netns {name} rule {verb} priority {} from {from} to {to} blackhole",
            tag + 1
        ));
    }
}

/// Moves this thread alone into a namespace for a while.
fn within<T>(namespace: &str, work: impl FnOnce() -> T) -> T {
    let enter = |file: File| {
        move_into_link_name_space(file.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    };
    let home = File::open("/proc/thread-self/ns/net").unwrap();
    enter(File::open(format!("/run/netns/{namespace}")).unwrap());
    let value = work();
    enter(home);
    value
}
