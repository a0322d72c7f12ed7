//! What processes use, as the kernel counts it.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result};
use rustix::process::Pid;

/// The resident bytes of a process, apart from its program and libraries. A page that processes
/// share is split between them, so that their figures can be added.
pub fn memory(pid: Pid) -> Result<f64> {
    memory_fields(pid, &["Pss_Anon:", "Pss_Shmem:"])
}

/// All its resident bytes, as `ps` shows them.
pub fn resident(pid: Pid) -> Result<f64> {
    memory_fields(pid, &["Rss:"])
}

/// The private memory of these processes, and the shared memory that they hold, mapped or not.
/// Those that end meanwhile count for nothing.
pub fn held(pids: &[Pid]) -> f64 {
    let shared = |entry: fs::DirEntry| {
        fs::read_link(entry.path()).ok()?.to_str()?.strip_prefix("/memfd:")?;
        fs::metadata(entry.path()).ok().map(|file| (file.ino(), 512.0 * file.blocks() as f64))
    };
    let folders =
        pids.iter().flat_map(|pid| fs::read_dir(format!("/proc/{}/fd", pid.as_raw_pid())));
    let shared: HashMap<_, _> = folders.flatten().flatten().filter_map(shared).collect();
    let private = pids.iter().flat_map(|pid| memory_fields(*pid, &["Pss_Anon:"]));
    private.chain(shared.into_values()).sum()
}

fn memory_fields(pid: Pid, names: &[&str]) -> Result<f64> {
    let path = format!("/proc/{}/smaps_rollup", pid.as_raw_pid());
    let text = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    let bytes = |name: &&str| {
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"));
        let kibibytes = value.and_then(|value| value.trim().parse::<f64>().ok());
        Ok(1024.0 * kibibytes.with_context(|| format!("{path} has no {name}"))?)
    };
    names.iter().map(bytes).sum()
}

pub fn descriptors(pids: &[Pid]) -> Result<usize> {
    let count = |pid: &Pid| Ok(fs::read_dir(format!("/proc/{}/fd", pid.as_raw_pid()))?.count());
    pids.iter().map(count).sum::<io::Result<_>>().context("cannot count a process's descriptors")
}

pub fn cpu_time(pids: impl Iterator<Item = Pid>) -> Result<Duration> {
    pids.map(cpu_time_of).sum::<io::Result<_>>().context("cannot read a process's CPU time")
}

fn cpu_time_of(pid: Pid) -> io::Result<Duration> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call only fills in the variable that it is given.
    match unsafe { libc::clock_getcpuclockid(pid.as_raw_pid(), &mut clock) } {
        // SAFETY: as above.
        0 if unsafe { libc::clock_gettime(clock, &mut time) } == 0 => {
            Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
        }
        0 => Err(io::Error::last_os_error()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

/// A process and its children.
pub fn family(parent: Pid) -> Result<Vec<Pid>> {
    let child = |entry: fs::DirEntry| {
        let status = fs::read_to_string(entry.path().join("status")).ok()?;
        let its_parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        (its_parent.trim().parse() == Ok(parent.as_raw_pid())).then_some(())?;
        Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)
    };
    Ok(fs::read_dir("/proc")?.flatten().filter_map(child).chain([parent]).collect())
}
