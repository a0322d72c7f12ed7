//! Whether a node can have, share and lock the memory that it promises.

use std::io;

use rustix::process::{Resource, getrlimit};
use yonder_fabric::memory::Mapping;

use super::{Finding, Host, Severity, size};
use crate::Transport;
use crate::cgroup::{self, Cgroups};

/// What a node locks beside its pools, with a few peers.
const LOCKED_FOR_LINKS: u64 = 4 << 20;
const LARGEST_POOL: u64 = 1 << 30;
const CAP_IPC_LOCK: u64 = 1 << 14;
const UFFD_USER_MODE_ONLY: libc::c_int = 1;

impl Host<'_> {
    pub(super) fn memory(&self) -> Vec<Finding> {
        let ceiling = cgroup::memory_ceiling(self.root);
        let limit = self.options.memory.unwrap_or(ceiling / 4).min(ceiling);
        vec![
            self.limit(limit, ceiling),
            shared_memory(limit),
            self.locked_memory(limit),
            self.huge_pages(),
            self.userfaultfd(),
        ]
    }

    fn limit(&self, limit: u64, ceiling: u64) -> Finding {
        let is_contained = Cgroups::under(self.root).memory() == Some(ceiling);
        let whose = if is_contained { "its control group" } else { "the host" };
        let text = format!("the node may hold {} of {whose}'s {}", size(limit), size(ceiling));
        if limit <= ceiling / 10 * 9 {
            return Finding::new("memory", Severity::Ok, text);
        }
        Finding::new("memory", Severity::Warning, format!("{text}, and may be killed as it fills"))
            .fix("lower --memory, or raise the container's limit or the unit's MemoryMax")
    }

    fn locked_memory(&self, limit: u64) -> Finding {
        let found = |severity, text: &str| Finding::new("locked-memory", severity, text);
        // The capability counts only in the first user namespace, which maps every user.
        let is_privileged =
            self.read("proc/self/uid_map").is_none_or(|it| it.ends_with("4294967295"))
                && (self.status("CapEff").and_then(|bits| u64::from_str_radix(&bits, 16).ok()))
                    .is_some_and(|bits| bits & CAP_IPC_LOCK != 0);
        let most = match getrlimit(Resource::Memlock).current {
            None => return found(Severity::Ok, "there is no limit"),
            Some(_) if is_privileged => return found(Severity::Ok, "CAP_IPC_LOCK lifts the limit"),
            Some(most) => most,
        };
        let needed = limit + LOCKED_FOR_LINKS;
        let text = format!("the limit is {}, and verbs needs {}", size(most), size(needed));
        let severity = match self.options.transport {
            _ if most >= needed => return found(Severity::Ok, &text),
            Transport::Verbs => Severity::Fault,
            Transport::Auto if self.choice.is_ok() => Severity::Warning,
            _ => Severity::Note,
        };
        found(severity, &text).fix(
            "for verbs, set `ulimit -l unlimited`, systemd's LimitMEMLOCK=infinity or Docker's \
             `--ulimit memlock=-1`",
        )
    }

    fn huge_pages(&self) -> Finding {
        let found = |severity, text: &str| Finding::new("huge-pages", severity, text);
        let count = |file| {
            let path = format!("sys/kernel/mm/hugepages/hugepages-2048kB/{file}_hugepages");
            self.read(&path).and_then(|count| count.parse::<u64>().ok()).unwrap_or(0)
        };
        let policy = self.read("sys/kernel/mm/transparent_hugepage/shmem_enabled");
        let allows = |word| policy.as_ref().is_some_and(|it| it.contains(&format!("[{word}]")));
        match count("nr") {
            _ if !self.options.defences.huge_pages => found(Severity::Ok, "they are turned off"),
            all @ 1.. => {
                found(Severity::Ok, &format!("{} of {all} pages of 2 MiB are free", count("free")))
            }
            0 if ["always", "within_size", "advise", "force"].into_iter().any(allows) => {
                found(Severity::Ok, "shared memory can have transparent ones")
            }
            0 => found(Severity::Note, "there are none, so pools have small pages").fix(
                "set `sysctl vm.nr_hugepages`, or write `advise` to \
                 /sys/kernel/mm/transparent_hugepage/shmem_enabled",
            ),
        }
    }

    fn userfaultfd(&self) -> Finding {
        let found = |severity, text: &str| Finding::new("userfaultfd", severity, text);
        if self.running.is_some() && self.has_seccomp() {
            return found(Severity::Note, "not tried, since the seccomp filter might end the node");
        }
        let text = match try_userfaultfd(0) {
            Ok(()) => return found(Severity::Ok, "it is allowed"),
            Err(_) if try_userfaultfd(UFFD_USER_MODE_ONLY).is_ok() => {
                return found(Severity::Ok, "it is allowed for faults in user mode");
            }
            Err(cause) => format!("it is refused ({cause}); segments are then copied before use"),
        };
        found(Severity::Note, &text).fix(
            "allow it in the seccomp profile; before Linux 5.11, set `sysctl vm.unprivileged_userfaultfd=1`",
        )
    }
}

/// Pools are files in memory, so limits on files and on address space bind them.
fn shared_memory(limit: u64) -> Finding {
    let found = |severity, text: String| Finding::new("shared-memory", severity, text);
    for (resource, needed, what, fix) in [
        (Resource::Fsize, limit.min(LARGEST_POOL), "a file's size", "`ulimit -f` or LimitFSIZE"),
        (Resource::As, limit, "address space", "`ulimit -v` or LimitAS"),
    ] {
        if let Some(most) = getrlimit(resource).current.filter(|&most| most < needed) {
            let text =
                format!("{what} is limited to {}, and pools need {}", size(most), size(needed));
            return found(Severity::Fault, text).fix(format!("lift that with {fix}"));
        }
    }
    match Mapping::create("yonder-trial", 4096) {
        Ok(_) => found(Severity::Ok, "pools can be made and sealed".into()),
        Err(cause) => found(Severity::Fault, cause.to_string())
            .fix("allow memfd_create in the seccomp profile, and see that descriptors are left"),
    }
}

fn try_userfaultfd(flags: libc::c_int) -> io::Result<()> {
    // SAFETY: the call takes only flags, and the descriptor that it returns is nobody else's.
    unsafe {
        match libc::syscall(libc::SYS_userfaultfd, libc::O_CLOEXEC | flags) {
            -1 => return Err(io::Error::last_os_error()),
            fd => libc::close(fd as libc::c_int),
        };
    }
    Ok(())
}
