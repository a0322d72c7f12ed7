//! The commands that are about the server itself, above all `stats`.

use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::Shared;
use super::listener::BACKLOG;
use crate::clock::Now;
use crate::protocol::binary::{NOT_FOUND, Responder, UNAVAILABLE};
use crate::protocol::{Command, Voice};

/// Counts of what this server has no part for. They stay 0, so that monitoring finds them.
const ABSENT: &str = "reserved_fds get_flushed auth_cmds auth_errors time_in_listen_disabled_us \
    conn_yields hash_is_expanding slab_reassign_running slabs_moved slab_global_page_pool \
    lru_crawler_running lru_crawler_starts malloc_fails evicted_active crawler_items_checked \
    lrutail_reflocked moves_to_cold moves_to_warm moves_within_lru direct_reclaims";

#[derive(Default)]
#[repr(align(128))]
pub struct Traffic {
    pub read: AtomicU64,
    pub written: AtomicU64,
}

pub struct Stats {
    start: Instant,
    port: u16,
    /// Of each worker.
    pub traffic: Vec<Traffic>,
    pub connections: AtomicU64,
    pub accepted: AtomicU64,
    pub rejected: AtomicU64,
    pub pauses: AtomicU64,
    pub forwarded: AtomicU64,
    pub unavailable: AtomicU64,
    flushes: AtomicU64,
    verbosity: AtomicU64,
}

impl Stats {
    pub fn new(workers: usize, port: u16) -> Self {
        let (connections, accepted, rejected, pauses) = Default::default();
        let (forwarded, unavailable, flushes, verbosity) = Default::default();
        Self {
            start: Instant::now(),
            port,
            traffic: (0..workers).map(|_| Traffic::default()).collect(),
            connections,
            accepted,
            rejected,
            pauses,
            forwarded,
            unavailable,
            flushes,
            verbosity,
        }
    }

    fn reset(&self) {
        let traffic = self.traffic.iter().flat_map(|it| [&it.read, &it.written]);
        let others =
            [&self.accepted, &self.rejected, &self.forwarded, &self.unavailable, &self.flushes];
        traffic.chain(others).for_each(|count| count.store(0, Relaxed));
    }
}

#[derive(Default)]
struct Lines(Vec<(String, String)>);

impl Lines {
    fn add(&mut self, name: impl Display, value: impl Display) -> &mut Self {
        self.0.push((name.to_string(), value.to_string()));
        self
    }
}

pub fn answer(shared: &Shared, command: &Command, has_failed: bool, out: &mut Vec<u8>) {
    let stats = &shared.stats;
    match *command {
        Command::Flush { voice, .. } => {
            stats.flushes.fetch_add(1, Relaxed);
            let failure = ("SERVER_ERROR some partitions could not be flushed", UNAVAILABLE);
            say(voice, if has_failed { Err(failure) } else { Ok("OK") }, out);
        }
        Command::Verbosity { level, voice } => {
            stats.verbosity.store(level.min(2).into(), Relaxed);
            say(voice, Ok("OK"), out);
        }
        Command::Stats { ref group, voice } if group == b"reset" => {
            stats.reset();
            shared.member.shelf.reset_counters();
            say(voice, Ok("RESET"), out);
        }
        Command::Stats { ref group, voice } => match lines(shared, group) {
            Some(lines) => list(voice, &lines, out),
            None => say(voice, Err(("ERROR", NOT_FOUND)), out),
        },
    }
}

type Failure = (&'static str, crate::protocol::binary::Status);

fn say(voice: Voice, outcome: Result<&str, Failure>, out: &mut Vec<u8>) {
    match (voice, outcome) {
        (Voice::Text { is_silent: true }, _) => {}
        (Voice::Text { .. }, Ok(line) | Err((line, _))) => {
            out.extend([line, "\r\n"].concat().bytes())
        }
        (Voice::Binary { opcode, opaque }, Ok(_)) => {
            Responder { opcode, opaque }.succeed(out, 0, b"")
        }
        (Voice::Binary { opcode, opaque }, Err((_, status))) => {
            Responder { opcode, opaque }.fail(out, status);
        }
    }
}

fn list(voice: Voice, Lines(lines): &Lines, out: &mut Vec<u8>) {
    for (name, value) in lines {
        match voice {
            Voice::Text { .. } => out.extend(format!("STAT {name} {value}\r\n").bytes()),
            Voice::Binary { opcode, opaque } => {
                Responder { opcode, opaque }.write(
                    out,
                    0,
                    0,
                    [b"", name.as_bytes(), value.as_bytes()],
                );
            }
        }
    }
    say(voice, Ok("END"), out);
}

fn lines(shared: &Shared, group: &[u8]) -> Option<Lines> {
    let write = match group {
        b"" => general,
        b"settings" => settings,
        b"items" => items,
        b"slabs" => slabs,
        b"partitions" => partitions,
        _ => return None,
    };
    let mut lines = Lines::default();
    write(shared, &mut lines);
    Some(lines)
}

/// The partitions here, and their items, items' bytes and indexes' bytes.
fn holdings(shared: &Shared) -> [usize; 4] {
    let each =
        shared.member.shelf.survey(|_, it| [1, it.items(), it.live_bytes(), it.index_bytes()]);
    std::array::from_fn(|column| each.iter().map(|row| row[column]).sum())
}

/// The process's seconds in user and in system mode.
fn cpu_time() -> Option<[f64; 2]> {
    let text = std::fs::read_to_string("/proc/self/stat").ok()?;
    let mut ticks = text.rsplit_once(')')?.1.split_whitespace().skip(11).map(str::parse::<f64>);
    let per_second = rustix::param::clock_ticks_per_second() as f64;
    Some([ticks.next()?.ok()?, ticks.next()?.ok()?].map(|ticks| ticks / per_second))
}

fn general(shared: &Shared, lines: &mut Lines) {
    let (stats, shelf, options) = (&shared.stats, &shared.member.shelf, &shared.options);
    let ([partitions, items, bytes, index], [user, system]) =
        (holdings(shared), cpu_time().unwrap_or_default());
    let traffic = |count: fn(&Traffic) -> &AtomicU64| -> u64 {
        stats.traffic.iter().map(|it| count(it).load(Relaxed)).sum()
    };
    lines
        .add("pid", std::process::id())
        .add("uptime", stats.start.elapsed().as_secs())
        .add("time", Now::read().seconds)
        .add("version", version!())
        .add("libevent", "none")
        .add("pointer_size", usize::BITS)
        .add("rusage_user", format_args!("{user:.6}"))
        .add("rusage_system", format_args!("{system:.6}"))
        .add("max_connections", options.connections)
        .add("curr_connections", stats.connections.load(Relaxed))
        .add("total_connections", stats.accepted.load(Relaxed))
        .add("rejected_connections", stats.rejected.load(Relaxed))
        .add("connection_structures", stats.connections.load(Relaxed))
        .add("cmd_flush", stats.flushes.load(Relaxed))
        .add("bytes_read", traffic(|it| &it.read))
        .add("bytes_written", traffic(|it| &it.written))
        .add("limit_maxbytes", shelf.limit)
        .add("accepting_conns", 1)
        .add("listen_disabled_num", stats.pauses.load(Relaxed))
        .add("threads", options.threads)
        .add("hash_power_level", (index / 8).checked_ilog2().unwrap_or(0))
        .add("hash_bytes", index)
        .add("bytes", bytes)
        .add("curr_items", items);
    for (name, count) in shelf.counters().named().chain(ABSENT.split(' ').map(|name| (name, 0))) {
        lines.add(name, count);
    }
    lines
        .add("yonder_version", env!("CARGO_PKG_VERSION"))
        .add("yonder_partitions", partitions)
        .add("yonder_serving", u8::from(shared.member.may_serve()))
        .add("yonder_forwarded", stats.forwarded.load(Relaxed))
        .add("yonder_unavailable", stats.unavailable.load(Relaxed));
}

fn settings(shared: &Shared, lines: &mut Lines) {
    let (options, shelf) = (&shared.options, &shared.member.shelf);
    let or_null = |text: String| {
        if text.is_empty() { "NULL".into() } else { text.escape_debug().to_string() }
    };
    let socket = options.socket.as_ref().map(|path| path.to_string_lossy().into_owned());
    let hosts =
        options.listen.iter().map(|it| it.rsplit_once(':').map_or(&it[..], |(host, _)| host));
    lines
        .add("maxbytes", shelf.limit)
        .add("maxconns", options.connections)
        .add("tcpport", shared.stats.port)
        .add("udpport", 0)
        .add("inter", or_null(hosts.collect::<Vec<_>>().join(",")))
        .add("verbosity", shared.stats.verbosity.load(Relaxed))
        .add("oldest", 0)
        .add("evictions", "on")
        .add("domain_socket", or_null(socket.unwrap_or_default()))
        .add("umask", format_args!("{:o}", options.socket_mode))
        .add("growth_factor", "1.00")
        .add("chunk_size", 8)
        .add("num_threads", options.threads)
        .add("tcp_backlog", BACKLOG)
        .add("binding_protocol", "auto-negotiate")
        .add("item_size_max", shelf.rules.largest_item)
        .add("hash_algorithm", "xxh3")
        .add("idle_timeout", 0);
    for name in ["cas_enabled", "flush_enabled", "maxconns_fast"] {
        lines.add(name, "yes");
    }
    let absent = "shutdown_command detail_enabled auth_enabled_sasl auth_enabled_ascii slab_reassign \
        lru_crawler dump_enabled lru_maintainer_thread lru_segmented temp_lru ssl_enabled";
    for name in absent.split(' ') {
        lines.add(name, "no");
    }
}

/// There are no slabs, so all items are shown as one class.
fn items(shared: &Shared, lines: &mut Lines) {
    let (shelf, [_, items, bytes, _]) = (&shared.member.shelf, holdings(shared));
    let seen = shelf.counters();
    if items == 0 {
        return;
    }
    for (name, count) in [
        ("number", items as u64),
        ("age", shelf.age(Now::read())),
        ("mem_requested", bytes as u64),
        ("evicted", seen.evictions),
        ("evicted_nonzero", seen.evicted_nonzero),
        ("evicted_time", if seen.evictions > 0 { shelf.age(Now::read()) } else { 0 }),
        ("outofmemory", seen.store_no_memory),
        ("tailrepairs", 0),
        ("reclaimed", seen.reclaimed),
        ("expired_unfetched", seen.expired_unfetched),
        ("evicted_unfetched", seen.evicted_unfetched),
        ("crawler_reclaimed", seen.crawler_reclaimed),
    ] {
        lines.add(format_args!("items:1:{name}"), count);
    }
}

/// A chunk is an item of the mean size.
fn slabs(shared: &Shared, lines: &mut Lines) {
    const PAGE: usize = 1 << 20;
    let (shelf, [_, items, bytes, _]) = (&shared.member.shelf, holdings(shared));
    if let Some(mean) = bytes.checked_div(items) {
        lines
            .add("1:chunk_size", mean)
            .add("1:chunks_per_page", (PAGE / mean.max(1)).max(1))
            .add("1:total_pages", shelf.used().div_ceil(PAGE))
            .add("1:total_chunks", items)
            .add("1:used_chunks", items)
            .add("1:free_chunks", 0)
            .add("1:free_chunks_end", 0);
        let is_shown =
            |name: &str| name.ends_with("_hits") || ["cmd_set", "cas_badval"].contains(&name);
        for (name, count) in shelf.counters().named().filter(|(name, _)| is_shown(name)) {
            lines.add(format_args!("1:{name}"), count);
        }
    }
    lines.add("active_slabs", items.min(1)).add("total_malloced", shelf.used());
}

/// The map, for clients that go straight to a key's owner.
fn partitions(shared: &Shared, lines: &mut Lines) {
    let view = shared.member.view();
    lines.add("count", shared.member.shelf.count()).add("hash", "crc32");
    for (number, entry) in view.roster.map.iter().enumerate() {
        // This server will find whoever takes over from a dead one.
        let owner = view.roster.server(entry.owner).map(|server| &server.address);
        lines.add(number, owner.unwrap_or(&shared.member.settings.address));
    }
}
