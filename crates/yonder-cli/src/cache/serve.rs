//! `yonder cache serve`, which takes memcached's usual flags too.

use std::net::Ipv6Addr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Resource, getrlimit, setrlimit};
use signal_hook::iterator::Signals;
use tracing_subscriber::filter::LevelFilter;
use yonder::ErrorKind;
use yonder_cache::{Server, ServerOptions};

use crate::options::Location;
use crate::units::{parse_seconds, parse_size};
use crate::{WrongCall, interrupt, output, systemd};

/// Descriptors for the partitions, the threads and the links to other servers.
const OTHER_FILES: u64 = 2048;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Each HOST or HOST:PORT to listen on [default: 127.0.0.1]
    #[arg(short, long, value_name = "ADDR", value_delimiter = ',')]
    listen: Vec<String>,
    /// The port of those that name none
    #[arg(short, long, default_value_t = 11211)]
    port: u16,
    /// Listen on this Unix socket, and on TCP only if --listen is given
    #[arg(short = 's', long, value_name = "FILE")]
    unix_socket: Option<PathBuf>,
    /// That socket's permissions, in octal
    #[arg(short = 'a', long, value_name = "MODE", default_value = "700", value_parser = parse_mode)]
    unix_mask: u32,
    /// This server's HOST:PORT in the partition map [default: the first that it listens on]
    #[arg(long, value_name = "ADDR")]
    advertise: Option<String>,
    /// The memory for items
    #[arg(long, value_name = "SIZE", default_value = "64M", value_parser = parse_size)]
    memory: u64,
    /// The same in MiB
    #[arg(short, long, value_name = "MIB", conflicts_with = "memory")]
    memory_limit: Option<u32>,
    /// The largest item [default: 1M, or half of the memory]
    #[arg(short = 'I', long, value_name = "SIZE", value_parser = parse_size)]
    max_item_size: Option<u64>,
    /// Threads that serve clients [default: one for each core, up to 4]
    #[arg(short, long, value_name = "N")]
    threads: Option<usize>,
    /// The most clients at once
    #[arg(short, long, value_name = "N", default_value_t = 1024)]
    conn_limit: usize,
    /// The cache's partitions; all its servers must agree [default: as they do, else 128]
    #[arg(long, value_name = "N")]
    partitions: Option<usize>,
    /// How long it serves without the directory, and others wait if it falls silent
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = parse_seconds)]
    lease: Duration,
    /// Only 0, for no UDP
    #[arg(short = 'U', long, value_name = "PORT", value_parser = ["0"], hide = true)]
    udp_port: Option<String>,
    /// Log more
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
}

impl Args {
    pub fn log_level(&self) -> LevelFilter {
        if self.verbose > 0 { LevelFilter::DEBUG } else { LevelFilter::INFO }
    }

    fn options(&self, name: &str) -> ServerOptions {
        let mut options = ServerOptions::default();
        let usual = self.listen.is_empty() && self.unix_socket.is_none();
        let hosts = self.listen.iter().map(String::as_str).chain(usual.then_some("127.0.0.1"));
        options.name = name.into();
        options.listen = hosts.map(|host| with_port(host, self.port)).collect();
        options.socket.clone_from(&self.unix_socket);
        options.socket_mode = self.unix_mask;
        options.advertise.clone_from(&self.advertise);
        options.memory = self.memory_limit.map_or(self.memory, |mib| u64::from(mib) << 20);
        options.largest_item = self.max_item_size;
        options.threads = self.threads.unwrap_or(options.threads);
        options.connections = self.conn_limit;
        options.partitions = self.partitions;
        options.lease = self.lease;
        options
    }
}

fn with_port(host: &str, port: u16) -> String {
    if host.parse::<Ipv6Addr>().is_ok() {
        format!("[{host}]:{port}")
    } else if host.contains(':') && !host.ends_with(']') {
        host.into()
    } else {
        format!("{host}:{port}")
    }
}

fn parse_mode(text: &str) -> Result<u32, &'static str> {
    let mode = u32::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o777);
    mode.ok_or("permissions are written in octal, as in 770")
}

pub fn run(args: &Args, name: &str, location: &Location) -> Result<()> {
    allow_files(args.conn_limit as u64);
    let mut signals = Signals::new(interrupt::signals())?;
    let server = match Server::start(&location.attach()?, &args.options(name)) {
        Err(cause) if cause.kind() == ErrorKind::InvalidInput => Err(WrongCall(cause.to_string()))?,
        started => started?,
    };
    // It serves whether or not anyone reads this.
    let _ = output::print(format_args!("cache ready at {}", server.address()));
    systemd::notify("READY=1");
    signals.forever().next();
    systemd::notify("STOPPING=1");
    tracing::info!("handing the partitions over; another signal stops at once");
    std::thread::spawn(move || {
        signals.forever().next().map(signal_hook::low_level::emulate_default_handler)
    });
    server.leave().context("some partitions were not handed over, and restart empty")
}

fn allow_files(connections: u64) {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
    let files = getrlimit(Resource::Nofile).current;
    if let Some(files) = files.filter(|&files| files < connections.saturating_add(OTHER_FILES)) {
        tracing::warn!(
            "{files} open files may be too few for {connections} connections; raise `ulimit -n`"
        );
    }
}
