//! A running node's diagnosis of itself, the directory and its peers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use yonder_fabric::wait::Deadline;
use yonder_fabric::{Error, ErrorKind};

use super::probe::PROBE_BYTES;
use super::shared::Shared;
use super::survey::{ASKERS, ask_each};
use crate::diagnosis::{self, Running};
use crate::protocol::Member;
use crate::{Finding, LinkKind, Severity, Transport};

impl Shared {
    pub fn diagnose(self: &Arc<Self>, deadline: Deadline) -> Vec<Finding> {
        let running = Running { address: self.bound.ip(), device: self.device_choice() };
        let mut findings = diagnosis::of_host(&self.options, Some(running));
        findings.push(self.check_directory(deadline.within(deadline.left() / 3)));

        let (mut up, down): (Vec<_>, Vec<_>) = {
            let roster = self.roster.read();
            (roster.up().cloned().collect(), roster.down().cloned().collect())
        };
        up.retain(|member| !member.guest && member.node.id != self.id());
        up.sort_by(|a, b| a.node.name.cmp(&b.node.name));
        // Silent peers must leave time for those behind them, and for the answer.
        let share = deadline.left().mul_f32(0.9) / up.len().div_ceil(ASKERS).max(1) as u32;
        findings.extend(ask_each(&up, |peer| self.check_peer(peer, share)));
        findings.extend(down.iter().map(is_down));
        findings
    }

    fn check_directory(&self, deadline: Deadline) -> Finding {
        let address = self.directory.lock().address.clone();
        while self.directory().is_ok() && !deadline.passed() {
            let start = Instant::now();
            if self.refresh_roster(deadline) {
                let text = format!("{address} answered in {:.0?}", start.elapsed());
                return Finding::new("directory", Severity::Ok, text);
            }
            std::thread::sleep(super::account::RETRY_INTERVAL);
        }
        let silent = format!("the directory at {address} does not answer");
        let cause = self.directory().err().map_or(silent, |cause| cause.to_string());
        let fix = match self.options.etcd {
            Some(_) => "see `etcdctl endpoint health`, and check the network to that address",
            None => "start it again at that address, and check the network to it",
        };
        Finding::new("directory", Severity::Fault, format!("{cause}, so names cannot be used"))
            .fix(fix)
    }

    fn check_peer(self: &Arc<Self>, peer: &Member, timeout: Duration) -> Finding {
        let name = &peer.node.name;
        let (placement, took) = match self.probe(&peer.node, Deadline::after(timeout)) {
            Ok(success) => success,
            Err(cause) => return failed(peer, cause.uncertain(false)),
        };
        let link =
            placement.link.map_or("a link that has since broken".into(), |it| it.to_string());
        let encrypted = if placement.encrypted { ", encrypted" } else { "" };
        let size = PROBE_BYTES >> 10;
        let text =
            format!("{name} over {link}{encrypted}: wrote {size} KiB, read it in {took:.0?}");
        let mut finding = Finding { link: placement.link, ..about(peer, Severity::Ok, text) };
        finding.details.extend(self.why_not_shm(peer).map(|why| format!("not shm: {why}")));
        if placement.link != Some(LinkKind::Tcp) {
            return finding;
        }
        let refusal =
            self.peers.live(peer.node.id).and_then(|session| session.verbs_refusal.lock().clone());
        let is_unwanted = |transport| transport == Transport::Tcp;
        let why =
            self.whose_transport(peer, is_unwanted).or(refusal.as_ref().map(Error::to_string));
        finding.details.extend(why.map(|why| format!("not verbs: {why}")));
        if refusal.is_some() && self.opened_device().is_some() {
            finding.severity = Severity::Warning;
            return finding.fix(format!(
                "this node has an RDMA device, so see `yonder doctor --on {name}`; once that is \
                 mended, restart either node"
            ));
        }
        finding
    }
}

fn about(peer: &Member, severity: Severity, text: String) -> Finding {
    Finding { peer: Some(peer.node.name.to_string()), ..Finding::new("peer", severity, text) }
}

fn failed(peer: &Member, cause: Error) -> Finding {
    let Member { node, address, pid, .. } = peer;
    let name = &node.name;
    let fix = match cause.kind() {
        ErrorKind::Unsupported => format!(
            "give both nodes a --transport that they can have, or auto; see `yonder doctor --on {name}`"
        ),
        ErrorKind::LockedMemory => "raise the limit on locked memory of that node".into(),
        ErrorKind::WrongKey => "give both nodes the same key".into(),
        ErrorKind::Incompatible => "upgrade the older of the two nodes".into(),
        ErrorKind::TimedOut => format!(
            "see whether its process, {pid}, is paused or starved, and whether a firewall drops {address}"
        ),
        _ => format!(
            "see that it runs, and that {address} reaches it from here; --listen and --advertise set that"
        ),
    };
    about(peer, Severity::Fault, format!("{name} cannot be used: {cause}")).fix(fix)
}

fn is_down(peer: &Member) -> Finding {
    let (name, address) = (&peer.node.name, &peer.address);
    if peer.load.draining {
        return about(peer, Severity::Note, format!("{name} was drained, and has left"));
    }
    about(peer, Severity::Fault, format!("{name} is down; it was at {address}"))
        .fix("see its log, and start it again; to retire a node, drain it before it stops")
}
