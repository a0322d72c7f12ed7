//! The limits on descriptors, threads, processor time and system calls.

use rustix::process::{Resource, getrlimit};

use super::{Finding, Host, Severity};
use crate::cgroup::Cgroups;

/// With fewer, a tenant's quarter of them is under a thousand clients.
const ENOUGH_DESCRIPTORS: u64 = 4096;
/// One tenant alone can keep 160 workers busy.
const ENOUGH_THREADS: u64 = 256;
/// With less room than this, the next few clients or requests fail.
const LEAST_ROOM: u64 = 16;

impl Host<'_> {
    pub(super) fn container(&self) -> Vec<Finding> {
        let cgroups = Cgroups::under(self.root);
        vec![self.descriptors(), threads(&cgroups), cpu(&cgroups), self.seccomp()]
    }

    fn descriptors(&self) -> Finding {
        let limit = getrlimit(Resource::Nofile);
        // `yonder node` raises its limit as far as it may.
        let most = if self.running.is_some() { limit.current } else { limit.maximum };
        let counts = most.map(|most| (self.list("proc/self/fd").len() as u64, most));
        let fix = "raise `ulimit -n`, systemd's LimitNOFILE or Docker's `--ulimit nofile`";
        judge("descriptors", counts, ENOUGH_DESCRIPTORS, fix)
    }

    pub(super) fn has_seccomp(&self) -> bool {
        self.status("Seccomp").is_some_and(|mode| mode != "0")
    }

    fn seccomp(&self) -> Finding {
        match self.has_seccomp() {
            true => Finding::new("seccomp", Severity::Note, "a filter limits system calls").fix(
                "if a call is refused, allow systemd's @system-service set, which has all of them",
            ),
            false => Finding::new("seccomp", Severity::Ok, "there is no filter"),
        }
    }
}

fn threads(cgroups: &Cgroups) -> Finding {
    let fix = "raise systemd's TasksMax or Docker's `--pids-limit`";
    judge("threads", cgroups.threads(), ENOUGH_THREADS, fix)
}

/// Judges how many of something are in use, and the most that may be.
fn judge(what: &str, counts: Option<(u64, u64)>, enough: u64, fix: &str) -> Finding {
    let Some((used, most)) = counts else {
        return Finding::new(what, Severity::Ok, "no limit is set");
    };
    let text = format!("{used} of {most} are in use");
    if most.saturating_sub(used) < LEAST_ROOM {
        Finding::new(what, Severity::Fault, format!("{text}, so new clients will fail")).fix(fix)
    } else if most < enough || used > most / 10 * 9 {
        let text = format!("{text}, which leaves too few for many clients");
        Finding::new(what, Severity::Warning, text).fix(fix)
    } else {
        Finding::new(what, Severity::Ok, text)
    }
}

/// A node spins while it is busy, and a group that has used its quota up is stopped until the next period.
fn cpu(cgroups: &Cgroups) -> Finding {
    let Some(cores) = cgroups.cores() else {
        return Finding::new("cpu", Severity::Ok, "no quota is set");
    };
    let text = format!("the quota is {cores:.2} cores");
    if cores >= 2.0 {
        return Finding::new("cpu", Severity::Ok, text);
    }
    Finding::new("cpu", Severity::Warning, format!("{text}, so a busy node will be stalled")).fix(
        "raise CPUQuota or `--cpus` to 2 cores, or pin cores with AllowedCPUs or `--cpuset-cpus`",
    )
}
