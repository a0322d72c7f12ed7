//! The RDMA library, devices, ports, GIDs and MTU.

use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv6Addr};

use yonder_fabric::verbs::{self, Choice};

use super::{Finding, Host, Severity};
use crate::{Transport, VerbsOptions};

const DEVICES: &str = "sys/class/infiniband";
/// The most that RoCE's headers add to a packet, as the kernel reckons it.
const ROCE_HEADERS: u32 = 96;

impl Host<'_> {
    pub(super) fn rdma(&self) -> Vec<Finding> {
        let (devices, mut findings) = (self.list(DEVICES), vec![]);
        findings.push(match verbs::load_library() {
            Ok(()) => Finding::new("rdma-library", Severity::Ok, "libibverbs is loaded"),
            Err(cause) => Finding::new("rdma-library", self.without_rdma(), cause.to_string()).fix(
                "on Debian, `apt install ibverbs-providers`; on Red Hat, `dnf install libibverbs`",
            ),
        });
        if devices.is_empty() {
            let fix =
                "if it has an RDMA NIC, load the driver; a container needs the host's network";
            let text = "this host shows no RDMA device, so no link can be verbs";
            findings.push(Finding::new("rdma-device", self.without_rdma(), text).fix(fix));
            return findings;
        }
        for device in &devices {
            findings.extend(self.device_file(device));
            let ports = self.list(&format!("{DEVICES}/{device}/ports"));
            findings.extend(ports.iter().map(|port| self.port(device, port)));
        }
        match &self.choice {
            Ok(choice) => {
                findings.extend([self.chosen(choice), self.gid(choice), self.mtu(choice)])
            }
            Err(cause) => findings.push(
                Finding::new("rdma-device", self.without_rdma(), cause.to_string()).fix(
                    "mend what is found above; else install the NIC's provider, and check --device, \
                     --device-port, --gid-index and --mtu",
                ),
            ),
        }
        // Nothing is amiss with RDMA that is not wanted.
        let worst = self.without_rdma();
        findings.iter_mut().for_each(|finding| finding.severity = finding.severity.min(worst));
        findings
    }

    /// How bad it is if RDMA does not work.
    pub(super) fn without_rdma(&self) -> Severity {
        match self.options.transport {
            Transport::Verbs => Severity::Fault,
            // A node does not start if these cannot be met.
            _ if self.options.verbs != VerbsOptions::default() => Severity::Fault,
            Transport::Auto if !self.list(DEVICES).is_empty() => Severity::Warning,
            _ => Severity::Note,
        }
    }

    /// A device or port that is out of order does no harm while another serves.
    fn unless_spare(&self) -> Severity {
        if self.choice.is_ok() { Severity::Note } else { self.without_rdma() }
    }

    fn device_file(&self, device: &str) -> Option<Finding> {
        let is_its = |file: &String| {
            self.read(&format!("sys/class/infiniband_verbs/{file}/ibdev")).as_deref()
                == Some(device)
        };
        let found = |text| Finding::new("rdma-access", self.unless_spare(), text);
        let Some(file) = self.list("sys/class/infiniband_verbs").into_iter().find(is_its) else {
            let text = format!("the kernel does not offer {device} to programs");
            return Some(found(text).fix("`modprobe ib_uverbs`"));
        };
        let path = format!("dev/infiniband/{file}");
        let cause = File::options().read(true).write(true).open(self.root.join(&path)).err()?;
        let fix = match cause.kind() {
            io::ErrorKind::NotFound => {
                "pass it into the container with `--device /dev/infiniband`, or a device plugin; in a \
                 systemd unit, turn PrivateDevices off"
            }
            _ => {
                "let this user read and write it, and allow it in the container's or unit's device list"
            }
        };
        Some(found(format!("/{path}, the file of {device}, cannot be opened: {cause}")).fix(fix))
    }

    fn port(&self, device: &str, port: &str) -> Finding {
        let read = |file| {
            let text = self.read(&format!("{DEVICES}/{device}/ports/{port}/{file}"));
            // States are written `4: ACTIVE`.
            text.map_or("unknown".into(), |it| it.rsplit(": ").next().unwrap_or(&it).to_owned())
        };
        let [state, physical, layer, rate] =
            ["state", "phys_state", "link_layer", "rate"].map(read);
        let text = format!("{device} port {port} is {state} ({physical}): {layer}, {rate}");
        let fix = match state.as_str() {
            "ACTIVE" => return Finding::new("rdma-port", Severity::Ok, text),
            "INIT" | "ARMED" => "start a subnet manager, such as opensm, on the fabric",
            _ => "check its cable and switch port, and set its interface up",
        };
        Finding::new("rdma-port", self.unless_spare(), text).fix(fix)
    }

    /// A node opens its device once, so it does not follow the host's changes.
    fn chosen(&self, choice: &Choice) -> Finding {
        let show = |Choice { device, port, gid_index, gid, mtu, .. }: &Choice| {
            format!("{device} port {port}, GID {gid_index} ({}), MTU {mtu}", gid.to_canonical())
        };
        let then = match self.running.as_ref().and_then(|node| node.device.as_ref()) {
            Some(Ok(opened)) if opened != choice => format!("it opened {}", show(opened)),
            Some(Err(cause)) => format!("its one try failed: {cause}"),
            _ => {
                return Finding::new(
                    "rdma-device",
                    Severity::Ok,
                    format!("verbs uses {}", show(choice)),
                );
            }
        };
        let text = format!("the node would now use {}, but {then}", show(choice));
        Finding::new("rdma-device", Severity::Warning, text).fix("drain the node and restart it")
    }

    fn gid_attribute(&self, choice: &Choice, kind: &str, index: &str) -> Option<String> {
        let Choice { device, port, .. } = choice;
        self.read(&format!("{DEVICES}/{device}/ports/{port}/{kind}/{index}"))
    }

    fn gid(&self, choice: &Choice) -> Finding {
        let read = |kind, index: &str| self.gid_attribute(choice, kind, index);
        let describe = |index: &str| {
            let gid = read("gids", index)?.parse::<Ipv6Addr>().ok()?;
            let kind = read("gid_attrs/types", index).filter(|_| gid.to_bits() as u64 != 0)?;
            let on = read("gid_attrs/ndevs", index).map_or(String::new(), |it| format!(" on {it}"));
            Some(format!("GID {index} is {}, {kind}{on}", gid.to_canonical()))
        };
        let index = choice.gid_index.to_string();
        let text = describe(&index).unwrap_or_else(|| format!("GID {index} is {}", choice.gid));
        let is_v2 = read("gid_attrs/types", &index).is_some_and(|kind| kind.contains("v2"));
        let is_link_local = match choice.gid.to_canonical() {
            IpAddr::V4(ip) => ip.is_link_local(),
            IpAddr::V6(ip) => ip.is_unicast_link_local(),
        };
        let mut finding = if choice.is_roce && (!is_v2 || is_link_local) {
            Finding::new("rdma-gid", Severity::Warning, format!("{text}, which no router passes"))
                .fix("give the interface an IP address, and leave --gid-index out or pick RoCE v2")
        } else {
            Finding::new("rdma-gid", Severity::Ok, text)
        };
        let table = self.list(&format!("{DEVICES}/{}/ports/{}/gids", choice.device, choice.port));
        let others = table.iter().filter(|other| **other != index).filter_map(|it| describe(it));
        finding.details = others.map(|other| format!("not used: {other}")).collect();
        finding
    }

    fn mtu(&self, choice: &Choice) -> Finding {
        let Choice { mtu, active_mtu, max_mtu, .. } = *choice;
        let text = format!("packets carry {mtu} bytes; the port is at {active_mtu} of {max_mtu}");
        let interface =
            self.gid_attribute(choice, "gid_attrs/ndevs", &choice.gid_index.to_string());
        let frame = |name| self.read(&format!("sys/class/net/{name}/mtu"))?.parse::<u32>().ok();
        let Some((frame, interface)) = interface.as_ref().and_then(frame).zip(interface.as_ref())
        else {
            return Finding::new("rdma-mtu", Severity::Ok, text);
        };
        let text = format!("{text}, and {interface} at {frame}");
        let raise = |to: u32| format!("`ip link set {interface} mtu {}`", to + ROCE_HEADERS);
        if frame < mtu + ROCE_HEADERS {
            let text = format!("{text}, too little for them and {ROCE_HEADERS} bytes of headers");
            Finding::new("rdma-mtu", self.without_rdma(), text)
                .fix(format!("{}, or a lower --mtu", raise(mtu)))
        } else if active_mtu < max_mtu {
            let fix =
                format!("for more bandwidth, {}, as on every host and switch", raise(max_mtu));
            Finding::new("rdma-mtu", Severity::Note, text).fix(fix)
        } else {
            Finding::new("rdma-mtu", Severity::Ok, text)
        }
    }
}
