//! Finding the device, port, GID and MTU to use.

use std::ffi::CStr;
use std::net::{IpAddr, Ipv6Addr};
use std::ptr::NonNull;

use zerocopy::FromZeros;

use super::sys::{self, Library};
use crate::{Result, error};

/// Overrides for what is otherwise found automatically.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct VerbsOptions {
    /// The device's name, such as `mlx5_0`. The default is the one with the best GID on an active port.
    pub device: Option<String>,
    /// The device's port, counted from 1.
    pub port: Option<u8>,
    /// The index of the GID. The default prefers RoCE v2 with the node's own IP address.
    pub gid_index: Option<u8>,
    /// The largest packet: 256, 512, 1024, 2048 or 4096. Two peers use the lower of theirs.
    pub mtu: Option<u32>,
    /// The traffic class that a lossless RoCE fabric expects.
    pub traffic_class: u8,
}

/// An open device.
pub(super) struct Opened {
    pub library: &'static Library,
    pub context: NonNull<sys::Context>,
    pub name: String,
    pub limits: sys::DeviceAttr,
}

/// The way out of a device.
pub(super) struct Port {
    pub number: u8,
    pub attributes: sys::PortAttr,
    pub gid_index: u8,
    pub gid: [u8; 16],
    /// In the library's encoding.
    pub mtu: u32,
    pub traffic_class: u8,
    merit: u8,
}

/// What was chosen, for an operator to see.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Choice {
    /// The device's name.
    pub device: String,
    /// Its port.
    pub port: u8,
    /// The GID's place in that port's table.
    pub gid_index: u8,
    /// The GID.
    pub gid: Ipv6Addr,
    /// Whether the port is on Ethernet.
    pub is_roce: bool,
    /// The most bytes in a packet.
    pub mtu: u32,
    /// What the port allows now.
    pub active_mtu: u32,
    /// What it could.
    pub max_mtu: u32,
}

impl Choice {
    pub(super) fn of(device: &Opened, port: &Port) -> Self {
        Self {
            device: device.name.clone(),
            port: port.number,
            gid_index: port.gid_index,
            gid: port.gid.into(),
            is_roce: port.attributes.link_layer == sys::LINK_LAYER_ETHERNET,
            mtu: 128 << port.mtu,
            active_mtu: 128 << port.attributes.active_mtu,
            max_mtu: 128 << port.attributes.max_mtu,
        }
    }
}

/// Loads the system's libibverbs, or says why that fails.
pub fn load_library() -> Result<()> {
    sys::library().map(drop)
}

/// What a node would choose now. It leaves nothing open.
pub fn choice(options: &VerbsOptions, local_ip: Option<IpAddr>) -> Result<Choice> {
    choose(options, local_ip).map(|(device, port)| Choice::of(&device, &port))
}

/// Opens the device that best fits `options`, or says why each was passed over.
pub(super) fn choose(options: &VerbsOptions, local_ip: Option<IpAddr>) -> Result<(Opened, Port)> {
    if let Some(mtu) =
        options.mtu.filter(|mtu| !mtu.is_power_of_two() || !(256..=4096).contains(mtu))
    {
        return Err(error!(
            InvalidInput,
            "the MTU must be 256, 512, 1024, 2048 or 4096, not {mtu}"
        ));
    }
    let wanted = options.device.as_ref().map_or(String::new(), |name| format!(" named {name:?}"));
    let none = |why: &str| error!(Unsupported, "no usable verbs device{wanted}: {why}");
    let library = sys::library().map_err(|cause| none(&cause.to_string()))?;
    let (mut usable, mut reasons) = (vec![], vec![]);
    for_each_device(library, |name, info| {
        let found = match &options.device {
            Some(wanted) if *wanted != name => Err("is another device".into()),
            _ => Opened::open(library, &name, info),
        };
        match found.and_then(|device| Ok((device.best_port(options, local_ip)?, device))) {
            Ok((port, device)) => usable.push((device, port)),
            Err(reason) => reasons.push(format!("{name} {reason}")),
        }
    });
    if reasons.is_empty() {
        reasons.push("this host lists none (a container needs /dev/infiniband)".into());
    }
    usable
        .into_iter()
        .rev()
        .max_by_key(|(_, port)| port.merit)
        .ok_or_else(|| none(&reasons.join("; ")))
}

fn for_each_device(library: &Library, mut visit: impl FnMut(String, &mut sys::DeviceInfo)) {
    let mut count = 0;
    // SAFETY: the list has `count` devices with terminated names, and is freed after its last use.
    unsafe {
        let list = (library.get_device_list)(&mut count);
        if list.is_null() {
            return;
        }
        for &info in std::slice::from_raw_parts(list, count as usize) {
            visit(CStr::from_ptr((*info).name.as_ptr()).to_string_lossy().into(), &mut *info);
        }
        (library.free_device_list)(list);
    }
}

impl Opened {
    fn open(
        library: &'static Library,
        name: &str,
        info: &mut sys::DeviceInfo,
    ) -> Result<Self, String> {
        if info.transport_type != sys::TRANSPORT_IB {
            return Err("is neither InfiniBand nor RoCE (iWARP and EFA need TCP)".into());
        }
        // SAFETY: the device is from a list that has not been freed.
        let context = NonNull::new(unsafe { (library.open_device)(info) });
        let context = context
            .ok_or_else(|| format!("cannot be opened ({})", std::io::Error::last_os_error()))?;
        let mut device =
            Self { library, context, name: name.into(), limits: FromZeros::new_zeroed() };
        // SAFETY: the context is open, and the struct has the library's layout.
        match unsafe { (library.query_device)(context.as_ptr(), &mut device.limits) } {
            0 => Ok(device),
            _ => Err("cannot be queried".into()),
        }
    }

    fn best_port(&self, options: &VerbsOptions, local_ip: Option<IpAddr>) -> Result<Port, String> {
        let numbers = options.port.map_or(1..=self.limits.phys_port_cnt, |port| port..=port);
        let (mut ports, mut reasons) = (vec![], vec![]);
        for number in numbers.rev() {
            match self.port(number, options, local_ip) {
                Ok(port) => ports.push(port),
                Err(reason) => reasons.push(format!("port {number} {reason}")),
            }
        }
        ports.into_iter().max_by_key(|port| port.merit).ok_or_else(|| reasons.join(", "))
    }

    fn port(
        &self,
        number: u8,
        options: &VerbsOptions,
        local_ip: Option<IpAddr>,
    ) -> Result<Port, String> {
        // Newer libraries know a longer struct, so there is room behind it.
        #[repr(C)]
        #[derive(FromZeros)]
        struct Padded(sys::PortAttr, [u64; 8]);
        let mut padded = Padded::new_zeroed();
        // SAFETY: the context is open, and the struct starts with the library's layout.
        if unsafe {
            (self.library.query_port)(self.context.as_ptr(), number, (&raw mut padded).cast())
        } != 0
        {
            return Err("does not exist".into());
        }
        let attributes = padded.0;
        if attributes.state != sys::PORT_ACTIVE {
            return Err("is not active".into());
        }
        let mtu =
            options.mtu.map_or(attributes.active_mtu, |bytes| (bytes / 256).ilog2() + sys::MTU_256);
        if mtu > attributes.active_mtu {
            return Err(format!("has an MTU of only {}", 128 << attributes.active_mtu));
        }
        let last = attributes.gid_tbl_len.saturating_sub(1).clamp(0, 255) as u8;
        let indices = options.gid_index.map_or(0..=last, |index| index..=index);
        let gids = indices.rev().filter_map(|index| {
            let gid = self.gid(number, index)?;
            let ethernet = attributes.link_layer == sys::LINK_LAYER_ETHERNET;
            let merit = if ethernet {
                merit(gid, self.is_roce_v2(number, index), local_ip)
            } else {
                INFINIBAND
            };
            Some((merit, index, gid.octets()))
        });
        let (merit, gid_index, gid) =
            gids.max_by_key(|gid| gid.0).ok_or_else(|| match options.gid_index {
                Some(index) => format!("has no GID at index {index}"),
                None => "has no GID (is its interface in this network namespace, with an address?)"
                    .into(),
            })?;
        Ok(Port {
            number,
            attributes,
            gid_index,
            gid,
            mtu,
            traffic_class: options.traffic_class,
            merit,
        })
    }

    fn gid(&self, port: u8, index: u8) -> Option<Ipv6Addr> {
        let mut gid = 0;
        // SAFETY: the context is open, and a GID is 16 bytes.
        let status = unsafe {
            (self.library.query_gid)(self.context.as_ptr(), port, index.into(), &mut gid)
        };
        let gid = Ipv6Addr::from(gid.to_ne_bytes());
        // Some drivers fill unused entries with the bare link-local prefix.
        (status == 0 && gid.to_bits() as u64 != 0).then_some(gid)
    }

    fn is_roce_v2(&self, port: u8, index: u8) -> bool {
        let path =
            format!("/sys/class/infiniband/{}/ports/{port}/gid_attrs/types/{index}", self.name);
        std::fs::read_to_string(path).is_ok_and(|kind| kind.contains("v2"))
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        // SAFETY: everything made from the context keeps its owner alive, and so is gone by now.
        unsafe { (self.library.close_device)(self.context.as_ptr()) };
    }
}

const INFINIBAND: u8 = 7;

/// Ranks a RoCE GID. Only version 2 is routed, and only a global address leaves the link.
fn merit(gid: Ipv6Addr, v2: bool, local_ip: Option<IpAddr>) -> u8 {
    let reach = match gid.to_canonical() {
        ip if Some(ip) == local_ip => 3,
        IpAddr::V4(ip) if !ip.is_link_local() => 2,
        IpAddr::V6(ip) if !ip.is_unicast_link_local() => 1,
        _ => 0,
    };
    reach + if v2 { 5 } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routable_gids_with_the_nodes_own_address_come_first() {
        let best_first = [
            ("2001:db8::7", true),
            ("::ffff:192.0.2.9", true),
            ("2001:db8::1", true),
            ("fe80::1", true),
            ("2001:db8::7", false),
            ("fe80::1", false),
        ];
        let merits =
            best_first.map(|(gid, v2)| merit(gid.parse().unwrap(), v2, "2001:db8::7".parse().ok()));
        assert!(merits.is_sorted_by(|a, b| a > b), "{merits:?}");
    }
}
