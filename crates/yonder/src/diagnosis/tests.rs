//! Hosts that the machine under the tests cannot be, as trees of the kernel's files.

use std::path::PathBuf;

use yonder_fabric::error;

use super::*;
use crate::Transport;

const PORT: &str = "sys/class/infiniband/mlx5_0/ports/1";

/// A sound host with one RoCE device, in which `changes` replace files, or with no text remove them.
fn findings(changes: &[(&str, &str)], change: impl FnOnce(&mut Host)) -> Vec<Finding> {
    let sound = [
        ("PORT/state", "4: ACTIVE"),
        ("PORT/gids/0", "fe80:0000:0000:0000:0000:00ff:fe00:0001"),
        ("PORT/gid_attrs/types/0", "IB/RoCE v1"),
        ("PORT/gids/3", "0000:0000:0000:0000:0000:ffff:c000:0201"),
        ("PORT/gid_attrs/types/3", "RoCE v2"),
        ("PORT/gid_attrs/ndevs/3", "eth0.7"),
        ("PORT/gids/4", "0000:0000:0000:0000:0000:0000:0000:0000"),
        ("sys/class/net/eth0.7/mtu", "4192"),
        ("sys/class/infiniband_verbs/uverbs2/ibdev", "mlx5_0"),
        ("dev/infiniband/uverbs2", "-"),
    ];
    let root = tempfile::tempdir().unwrap();
    for (path, text) in sound.iter().chain(changes) {
        let path: PathBuf = root.path().join(path.replace("PORT", PORT));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if text.is_empty() { fs::remove_file(path) } else { fs::write(path, text) }.unwrap();
    }
    let mut options = NodeOptions::daemon("n1");
    (options.transport, options.memory) = (Transport::Verbs, Some(1 << 30));
    let mut host = Host { root: root.path(), options: &options, running: None, choice: Ok(roce()) };
    change(&mut host);
    [host.rdma(), host.memory(), host.container()].concat()
}

fn roce() -> Choice {
    Choice {
        device: "mlx5_0".into(),
        port: 1,
        gid_index: 3,
        gid: "::ffff:192.0.2.1".parse().unwrap(),
        is_roce: true,
        mtu: 4096,
        active_mtu: 4096,
        max_mtu: 4096,
    }
}

#[track_caller]
fn assert_found(findings: &[Finding], check: &str, severity: Severity, words: &str) {
    let found = findings.iter().find(|finding| finding.check == check).expect(check);
    assert_eq!(found.severity, severity, "{found:?}");
    assert!(format!("{found:?}").contains(words), "{found:?}");
    assert!(found.fix.is_some() || severity == Severity::Ok, "{found:?}");
}

#[test]
fn an_unusable_device_is_explained() {
    let unusable = |host: &mut Host| host.choice = Err(error!(Unsupported, "no usable device"));
    for (change, check, fix) in [
        (("PORT/state", "1: DOWN"), "rdma-port", "cable"),
        (("PORT/state", "2: INIT"), "rdma-port", "subnet manager"),
        (("dev/infiniband/uverbs2", ""), "rdma-access", "--device /dev/infiniband"),
        (("sys/class/infiniband_verbs/uverbs2/ibdev", ""), "rdma-access", "modprobe"),
    ] {
        assert_found(&findings(&[change], unusable), check, Severity::Fault, fix);
        // It is no fault while another device serves.
        assert_found(&findings(&[change], |_| {}), check, Severity::Note, fix);
    }
}

#[test]
fn gids_and_mtus_are_judged_against_the_network() {
    let sound = findings(&[], |_| {});
    assert_found(
        &sound,
        "rdma-gid",
        Severity::Ok,
        r#"["not used: GID 0 is fe80::ff:fe00:1, IB/RoCE v1"]"#,
    );
    assert_found(&sound, "rdma-mtu", Severity::Ok, "eth0.7 at 4192");
    let v1 = findings(&[("PORT/gid_attrs/types/3", "IB/RoCE v1")], |_| {});
    assert_found(&v1, "rdma-gid", Severity::Warning, "no router");

    let narrow = [("sys/class/net/eth0.7/mtu", "1500")];
    assert_found(&findings(&narrow, |_| {}), "rdma-mtu", Severity::Fault, "eth0.7 mtu 4192");
    let agreed =
        |host: &mut Host| host.choice = Ok(Choice { mtu: 1024, active_mtu: 1024, ..roce() });
    assert_found(&findings(&narrow, agreed), "rdma-mtu", Severity::Note, "more bandwidth");
}

#[test]
fn a_node_that_has_missed_a_change_is_told_to_restart() {
    for then in [Ok(Choice { gid_index: 0, ..roce() }), Err(error!(Unsupported, "none yet"))] {
        let running = Running { address: [192, 0, 2, 1].into(), device: Some(then) };
        let found = findings(&[], |host| host.running = Some(running));
        assert_found(&found, "rdma-device", Severity::Warning, "restart");
    }
}

#[test]
fn the_tightest_control_group_of_either_version_counts() {
    let unit = [
        ("proc/self/cgroup", "0::/a.slice/b.service"),
        ("sys/fs/cgroup/a.slice/memory.max", "1073741824"),
        ("sys/fs/cgroup/a.slice/b.service/memory.max", "max"),
        ("sys/fs/cgroup/a.slice/cpu.max", "max 100000"),
        ("sys/fs/cgroup/a.slice/b.service/cpu.max", "50000 100000"),
        ("sys/fs/cgroup/a.slice/b.service/pids.max", "100"),
        ("sys/fs/cgroup/a.slice/b.service/pids.current", "95"),
    ];
    let container = [
        ("proc/self/cgroup", "3:pids:/docker/c\n2:cpu,cpuacct:/docker/c\n1:memory:/docker/c\n0::/"),
        ("sys/fs/cgroup/memory/memory.limit_in_bytes", "1073741824"),
        ("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000"),
        ("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"),
        ("sys/fs/cgroup/pids/pids.max", "100"),
        ("sys/fs/cgroup/pids/pids.current", "95"),
    ];
    for files in [&unit[..], &container] {
        let found = findings(files, |_| {});
        assert_found(&found, "memory", Severity::Warning, "1 GiB of its control group's 1 GiB");
        assert_found(&found, "cpu", Severity::Warning, "0.50 cores");
        assert_found(&found, "threads", Severity::Fault, "95 of 100");
    }
}

#[test]
fn huge_pages_and_seccomp_are_remarked_on() {
    let thp = "sys/kernel/mm/transparent_hugepage/shmem_enabled";
    let bare = [(thp, "always advise [never]"), ("proc/self/status", "Seccomp:\t2\n")];
    let running = Running { address: [192, 0, 2, 1].into(), device: None };
    let found = findings(&bare, |host| host.running = Some(running));
    assert_found(&found, "huge-pages", Severity::Note, "vm.nr_hugepages");
    assert_found(&found, "seccomp", Severity::Note, "a filter");
    assert!(found.iter().any(|it| it.check == "userfaultfd" && it.text.contains("not tried")));
    let found = findings(&[(thp, "always [advise] never")], |_| {});
    assert_found(&found, "huge-pages", Severity::Ok, "transparent");
}
