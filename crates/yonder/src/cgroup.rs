//! The limits that control groups put on this process, as containers and systemd set them.

use std::fs;
use std::path::{Path, PathBuf};

/// This process's groups, of version 1 or 2.
pub struct Cgroups {
    mount: PathBuf,
    /// The text of `/proc/self/cgroup`.
    memberships: String,
}

impl Cgroups {
    /// `root` stands for `/`.
    pub fn under(root: &Path) -> Self {
        let memberships = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
        Self { mount: root.join("sys/fs/cgroup"), memberships }
    }

    /// The most bytes.
    pub fn memory(&self) -> Option<u64> {
        let limit = |group: PathBuf| {
            number(&group, "memory.max", 0).or_else(|| number(&group, "memory.limit_in_bytes", 0))
        };
        // Version 1 writes no limit as a huge number.
        self.groups("memory").filter_map(limit).min().filter(|&bytes| bytes < 1 << 62)
    }

    /// The threads in use and the most, of the group that has least room.
    pub fn threads(&self) -> Option<(u64, u64)> {
        let both = |group: PathBuf| {
            Some((number(&group, "pids.current", 0)?, number(&group, "pids.max", 0)?))
        };
        self.groups("pids").filter_map(both).min_by_key(|&(used, most)| most.saturating_sub(used))
    }

    /// How many cores' worth of time.
    pub fn cores(&self) -> Option<f64> {
        let share = |group: PathBuf| {
            let (quota, period) = (number(&group, "cpu.max", 0).zip(number(&group, "cpu.max", 1)))
                .or_else(|| {
                    number(&group, "cpu.cfs_quota_us", 0).zip(number(
                        &group,
                        "cpu.cfs_period_us",
                        0,
                    ))
                })?;
            Some(quota as f64 / period as f64)
        };
        self.groups("cpu").filter_map(share).min_by(f64::total_cmp)
    }

    /// The folders of the process's group and those above it, all of whose limits bind. A container
    /// may see only the last of them, under the host's name for the first.
    fn groups(&self, controller: &str) -> impl Iterator<Item = PathBuf> {
        let hierarchies = self.memberships.lines().filter_map(move |line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            let mount = match controllers {
                "" => self.mount.clone(),
                _ => self.mount.join(controllers.split(',').find(|it| *it == controller)?),
            };
            Some(Path::new(path).ancestors().map(move |group| mount.join(group)))
        });
        hierarchies.flatten()
    }
}

/// A file's word at `index`, unless it is `max` or -1.
fn number(group: &Path, file: &str, index: usize) -> Option<u64> {
    fs::read_to_string(group.join(file)).ok()?.split_whitespace().nth(index)?.parse().ok()
}

/// The host's memory, or the control group's if that is less.
pub fn memory_ceiling(root: &Path) -> u64 {
    let host = rustix::system::sysinfo();
    Cgroups::under(root)
        .memory()
        .into_iter()
        .fold(host.totalram * u64::from(host.mem_unit), u64::min)
}
