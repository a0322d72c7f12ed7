//! What processes use, as the kernel counts it.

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
