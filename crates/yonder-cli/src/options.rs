//! Options that several commands share.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, str::FromStr};

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, value_parser};
use yonder::{AttachOptions, Client, Encryption, NodeOptions, Transport};

use crate::units::parse_size;

/// Which cluster a command is about.
#[derive(Debug, Args)]
#[command(next_help_heading = "Cluster")]
pub struct Location {
    /// The cluster's local folder [default: $YONDER_DIR, else one per user]
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
    /// The local node to attach to [default: the first live one, by name]
    #[arg(long, global = true, value_name = "NODE")]
    pub via: Option<String>,
}

impl Location {
    pub fn dir(&self) -> PathBuf {
        self.dir.clone().unwrap_or_else(yonder::default_dir)
    }

    /// Whether the user asked for this folder, by option or environment.
    pub fn dir_was_chosen(&self) -> bool {
        self.dir.is_some() || env::var_os("YONDER_DIR").is_some_and(|dir| !dir.is_empty())
    }

    pub fn attach(&self) -> Result<Client> {
        attach(self.dir(), self.via.clone())
    }
}

pub fn attach(dir: PathBuf, via: Option<String>) -> Result<Client> {
    let mut options = AttachOptions::default();
    options.dir = Some(dir);
    options.via = via;
    Ok(Client::attach(&options)?)
}

/// Where a node can be reached.
#[derive(Debug, Default, Args)]
pub struct AddressArgs {
    /// The address to listen on [default: a free loopback port]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// The HOST or HOST:PORT that peers dial; needed when listening on 0.0.0.0
    #[arg(long, value_name = "ADDR")]
    advertise: Option<String>,
}

impl AddressArgs {
    pub fn apply(&self, options: &mut NodeOptions) {
        if let Some(listen) = &self.listen {
            options.listen.clone_from(listen);
        }
        options.advertise.clone_from(&self.advertise);
    }
}

/// How the nodes that a command starts behave.
#[derive(Debug, Clone, PartialEq, Args)]
#[command(next_help_heading = "Node options")]
pub struct NodeArgs {
    /// The link to peers; a named one fails where it can't be had, and only auto falls back
    #[arg(long, default_value = "auto")]
    #[arg(value_parser = one_of::<Transport>(&["auto", "shm", "tcp", "verbs"]))]
    pub transport: Transport,
    /// When to encrypt TCP data; auto does so off loopback
    #[arg(long, default_value = "auto", value_name = "WHEN")]
    #[arg(value_parser = one_of::<Encryption>(&["auto", "always", "never"]))]
    pub encryption: Encryption,
    /// Each node's limit; 0 holds no regions [default: a quarter of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// Lets a node hold durable regions, whose files it keeps in DIR/NAME
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Sockets or queue pairs per peer, 1 to 4 [default: 1]
    #[arg(long, value_name = "K", value_parser = value_parser!(u8).range(1..=4))]
    connections: Option<u8>,
    /// The RDMA device [default: found automatically]
    #[arg(long, value_name = "NAME")]
    pub device: Option<String>,
    /// The RDMA device's port [default: found automatically]
    #[arg(long, value_name = "N")]
    pub device_port: Option<u8>,
    /// The port's GID index [default: found automatically]
    #[arg(long, value_name = "N")]
    pub gid_index: Option<u8>,
    /// The RDMA path MTU [default: found automatically]
    #[arg(long, value_name = "BYTES")]
    #[arg(value_parser = one_of::<u32>(&["256", "512", "1024", "2048", "4096"]))]
    pub mtu: Option<u32>,
    /// The traffic class of RDMA packets
    #[arg(long, value_name = "N", default_value_t = 0)]
    traffic_class: u8,
}

impl NodeArgs {
    pub fn apply(&self, options: &mut NodeOptions) {
        options.transport = self.transport;
        options.encryption = self.encryption;
        options.memory = self.memory.or(options.memory);
        options.data.clone_from(&self.data);
        options.connections = self.connections.map_or(options.connections, usize::from);
        options.verbs.device.clone_from(&self.device);
        options.verbs.port = self.device_port;
        options.verbs.gid_index = self.gid_index;
        options.verbs.mtu = self.mtu;
        options.verbs.traffic_class = self.traffic_class;
    }

    /// The arguments that give another process these options.
    pub fn to_flags(&self) -> impl Iterator<Item = OsString> {
        [
            flag("transport", Some(self.transport)),
            flag("encryption", Some(self.encryption)),
            flag("memory", self.memory),
            flag("connections", self.connections),
            flag("device", self.device.as_ref()),
            flag("device-port", self.device_port),
            flag("gid-index", self.gid_index),
            flag("mtu", self.mtu),
            flag("traffic-class", Some(self.traffic_class)),
        ]
        .into_iter()
        .flatten()
        .map(OsString::from)
        .chain(self.data.as_deref().map(|data| path_flag("data", data)))
    }
}

/// `--name=value`, if there is a value.
pub fn flag(name: &str, value: Option<impl std::fmt::Display>) -> Option<String> {
    value.map(|value| format!("--{name}={value}"))
}

/// `--name=path`, whatever its bytes.
pub fn path_flag(name: &str, path: &Path) -> OsString {
    [OsStr::new(&format!("--{name}=")), path.as_os_str()].into_iter().collect()
}

/// Parses a `T` from one of `words`, which help and errors then list.
pub fn one_of<T>(words: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr + Clone + Send + Sync + 'static,
    T::Err: std::error::Error + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).try_map(|word| word.parse())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        node: NodeArgs,
    }

    #[test]
    fn node_options_survive_being_passed_on() {
        let all = "yonder --transport verbs --encryption never --memory 1.5G --data d --connections 3 \
                   --device rxe0 --device-port 2 --gid-index 1 --mtu 1024 --traffic-class 96";
        for line in ["yonder", all] {
            let given = Line::try_parse_from(line.split(' ')).unwrap().node;
            let passed = ["yonder".into()].into_iter().chain(given.to_flags());
            assert_eq!(Line::try_parse_from(passed).unwrap().node, given);
        }
    }
}
