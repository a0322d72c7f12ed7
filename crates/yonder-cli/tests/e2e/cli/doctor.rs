//! `yonder doctor`. Hosts that this machine cannot be are in the library's own tests.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::Value;
use yonder::{AttachOptions, Client, ErrorKind, NodeState};

use crate::harness::*;

/// The findings of one run.
struct Verdict(Value);

impl Verdict {
    #[track_caller]
    fn of(scratch: &Scratch, flags: &str) -> Self {
        Self::from(&mut scratch.command(&format!("doctor --json --timeout 40 {flags}")))
    }

    /// Also asserts that the status tells of faults, and that each complaint has its fix.
    #[track_caller]
    fn from(command: &mut Command) -> Self {
        let outcome = Process::spawn(command).finish();
        let verdict = Self(serde_json::from_slice(&outcome.stdout).expect(&outcome.stderr));
        assert_eq!(outcome.code, Some((verdict.0["faults"] != 0).into()), "{:#}", verdict.0);
        for finding in verdict.all() {
            let is_complaint = finding["severity"] == "warning" || finding["severity"] == "fault";
            assert!(!is_complaint || finding["fix"].is_string(), "{finding}");
        }
        verdict
    }

    fn all(&self) -> &[Value] {
        self.0["findings"].as_array().unwrap()
    }

    #[track_caller]
    fn is_sound(&self) -> &Self {
        assert_eq!(self.0["faults"], 0, "{:#}", self.0);
        self
    }

    /// Asserts a finding whose `NODE SEVERITY CHECK` is `heading`, with `-` for the doctor's own process.
    #[track_caller]
    fn has(&self, heading: &str, words: &[&str]) -> &Self {
        let fits = |it: &Value| {
            let found = ["node", "severity", "check"].map(|key| it[key].as_str().unwrap_or("-"));
            found.join(" ") == heading && words.iter().all(|word| it.to_string().contains(word))
        };
        assert!(self.all().iter().any(fits), "no {heading} with {words:?} in {:#}", self.0);
        self
    }
}

/// `yonder LINE`, started by the words of `wrapper`.
fn wrapped(scratch: &Scratch, wrapper: &str, line: &str) -> Command {
    let (program, arguments) = wrapper.split_once(' ').unwrap();
    let mut command = scratch.program(program.as_ref());
    command.args(arguments.split(' ')).arg(binary()).args(line.split(' '));
    command
}

#[test]
fn with_no_cluster_it_judges_the_host_and_changes_nothing() {
    let scratch = Scratch::new();
    let verdict = Verdict::of(&scratch, "");
    verdict.is_sound().has("- note daemon", &["no daemon is running"]);
    for check in
        ["rdma-library", "locked-memory", "huge-pages", "userfaultfd", "threads", "seccomp"]
    {
        assert!(verdict.all().iter().any(|it| it["check"] == check), "{check}");
    }
    assert!(!scratch.dir().exists());
    assert_mentions(&scratch.run("doctor").text(), "0 faults");
    if verbs_device().is_none() {
        verdict.has("- note rdma-device", &["no RDMA device"]);
        scratch.write("a.toml", b"[node]\nname = 'a'\ntransport = 'verbs'");
        Verdict::of(&scratch, "--config a.toml").has("- fault rdma-device", &[]);
    }
    Verdict::of(&scratch, "--memory 1P").is_sound().has("- warning memory", &["--memory"]);
    Verdict::of(&scratch, "--via n9").has("- fault daemon", &["n9"]);
    let limited = &mut wrapped(&scratch, "prlimit --nofile=512 --fsize=1000000", "doctor --json");
    Verdict::from(limited)
        .has("- warning descriptors", &["of 512", "ulimit -n"])
        .has("- fault shared-memory", &["ulimit -f"]);
}

#[test]
fn a_bad_key_or_folder_is_a_fault() {
    let scratch = Scratch::new();
    let chmod = |name, mode| fs::set_permissions(scratch.path(name), Permissions::from_mode(mode));
    fs::create_dir(scratch.dir()).unwrap();
    scratch.run("key new cluster/key").ok();
    Verdict::of(&scratch, "").is_sound().has("- ok key", &["private"]);
    chmod("cluster/key", 0o644).and(chmod("cluster", 0o777)).unwrap();
    Verdict::of(&scratch, "").has("- fault key", &["chmod 600"]).has("- fault folder", &["o-w"]);
    chmod("cluster/key", 0o600).unwrap();
    scratch.write("cluster/key", b"hunter2");
    Verdict::of(&scratch, "").has("- fault key", &["not a cluster key"]);
}

#[test]
fn each_peer_is_tried_and_its_link_explained() {
    let mut cluster = Cluster::start(1, "");
    cluster.add("near", "--memory 0");
    cluster.add("wired", "--memory 0 --transport tcp --encryption always");
    Verdict::of(&cluster, "--all")
        .is_sound()
        .has("n1 ok directory", &[&cluster.address("n1")])
        .has("n1 ok peer", &[r#""link":"shm""#, r#""peer":"near""#, r#""details":[]"#])
        .has("n1 ok peer", &[r#""link":"tcp""#, "wired over tcp, encrypted"])
        .has("n1 ok peer", &["not shm: node wired has --transport tcp", "not verbs: node wired"])
        .has("wired ok peer", &["near over tcp", "not shm: node wired"]);
    // The bytes really went, and nothing of it counts as used.
    let reports = cluster.attach("n1").reports().unwrap();
    let traffic = reports[0].links[0].traffic;
    assert_eq!([traffic.operations, traffic.bytes_read, traffic.bytes_written], [2, 8192, 8192]);
    assert!(reports.iter().all(|it| it.usage.memory_used + it.usage.loans == 0), "{reports:?}");

    cluster.add("mapped", "--transport shm");
    Verdict::of(&cluster, "--via n1 --on wired")
        .has("wired fault peer", &["node mapped has --transport shm, and wired has tcp"]);
    Verdict::of(&cluster, "--on absent").has("absent fault daemon", &["no node is named"]);
}

#[test]
fn the_daemons_limits_count_and_not_the_doctors() {
    let cluster = Cluster::start(1, "");
    let mut doctor = wrapped(&cluster, "prlimit --fsize=1000000", "doctor --json");
    Verdict::from(&mut doctor).is_sound().has("- warning shared-memory", &[]);

    let (daemon, few) = (Pid::from_raw(cluster.process("n1").id() as i32), Some(300));
    prlimit(daemon, Resource::Nofile, Rlimit { current: few, maximum: few }).unwrap();
    let verdict = Verdict::of(&cluster, "");
    verdict.is_sound().has("n1 warning descriptors", &["of 300", "LimitNOFILE"]);
    assert_eq!(verdict.all().iter().filter(|it| it.to_string().contains("of 300")).count(), 1);
}

#[test]
fn a_paused_peer_a_dead_one_and_a_lost_directory_are_faults() {
    let mut cluster = Cluster::start(4, "");
    let observer = cluster.attach("n2");
    observer.drain("n4").unwrap();
    until("word of the drain", || observer.status().unwrap(), |it| it.nodes[3].draining);
    cluster.stop("n4").ok();
    Verdict::of(&cluster, "").is_sound().has("n1 note peer", &["n4 was drained"]);

    cluster.pause("n3");
    // On a slow machine it may be expelled first.
    Verdict::from(&mut cluster.command("doctor --json --timeout 3"))
        .has("n1 fault peer", &[r#""peer":"n3""#]);
    cluster.kill("n3");
    cluster.await_state(&observer, "n3", NodeState::Down);
    Verdict::of(&cluster, "").has("n1 fault peer", &["n3 is down"]).has("n1 ok peer", &["n2"]);
    cluster.kill("n1");
    Verdict::of(&cluster, "").has("n2 fault directory", &[&cluster.address("n1")]);
}

#[test]
fn a_host_can_be_tried_before_its_node_joins() {
    let (cluster, host) = (Cluster::start(1, "--transport tcp"), Scratch::new());
    let (join, key) = (format!("--join {}", cluster.address("n1")), cluster.dir().join("key"));
    Verdict::of(&host, &format!("{join} --key-file {}", key.display()))
        .is_sound()
        .has("- ok directory", &[])
        .has("- ok peer", &["n1 over tcp"]);
    Verdict::of(&host, &join).has("- fault key", &["cannot read"]);
    host.run("key new other").ok();
    Verdict::of(&host, &format!("{join} --key-file other"))
        .has("- fault directory", &["copy the key"]);

    cluster.pause("n1");
    let _stuck =
        Process::spawn(&mut host.command(&format!("node --name b {join} --key-file other")));
    until("b's start", || fs::read_dir(host.dir()).map(Iterator::count).ok(), |it| *it > Some(0));
    let text = || String::from_utf8(host.run("doctor").stdout).unwrap();
    until("the fault", text, |text| text.contains("node b is running, but has not joined"));
}

#[test]
fn a_cluster_that_is_named_is_tried_also_beside_a_running_daemon() {
    let etcd = Etcd::secure(1, "");
    let flags = etcd.flags();
    Verdict::of(&Scratch::new(), &flags).has("- fault directory", &["first node must be running"]);

    let cluster = Cluster::start_in_etcd(1, &flags);
    Verdict::of(&cluster, &flags).is_sound().has("- ok peer", &["n1"]).has("n1 ok directory", &[]);
    Verdict::of(&cluster, &flags.replace("user yonder", "user nobody"))
        .has("- fault directory", &["authentication failed"]);

    let other = Cluster::start(1, "");
    Verdict::of(&cluster, &format!("--join {}", other.address("n1")))
        .has("- fault directory", &["copy the key"]);
}

#[test]
fn only_the_operator_sees_findings_reports_and_latencies() {
    let mut cluster = Cluster::empty();
    cluster.write("a.toml", b"tenants.web.socket_dir = 'web'");
    cluster.launch("n1", "--config a.toml --transport tcp");
    cluster.await_ready("n1");
    cluster.add("n2", "");
    let mut door = AttachOptions::default();
    door.dir = Some(cluster.path("web"));
    let web = Client::attach(&door).unwrap();
    refused(web.diagnose("n1"), ErrorKind::PermissionDenied, "operator");
    refused(web.reports(), ErrorKind::PermissionDenied, "operator");
    Verdict::of(&cluster, "--dir web").is_sound().has("n1 warning daemon", &["operator"]);
    cluster.run("top -n 1 --dir web").fails(1, "operator");

    // Its own times would tell a tenant what the noise of `defences` hides.
    let region = web.create_with(8, &yonder::RegionOptions::new().on(["n2"])).unwrap();
    region.write(0, b"x").unwrap();
    let is_timed =
        |client: &Client| client.tenants().unwrap().iter().any(|it| !it.latency.sum.is_zero());
    until("a time", || is_timed(&cluster.attach("n1")), |timed| *timed);
    assert!(!is_timed(&web));
}

#[test]
#[ignore = "needs root"]
fn root_sees_why_a_peer_in_another_namespace_gets_tcp() {
    let (network, scratch) = (Network::new(), Scratch::new());
    let [near, far] = Network::ADDRESSES;
    let start = |host, name: &str, flags: &str| {
        let line = format!("node --name {name} {flags}");
        let wrapper = format!("ip netns exec {}", network.name(host));
        let node = Process::spawn(&mut wrapped(&scratch, &wrapper, &line));
        node.line_after(&format!("{name} ready"));
        node
    };
    let a = start(0, "a", &format!("--listen {near}:7400"));
    let _b = start(1, "b", &format!("--listen {far}:7400 --join {near}:7400"));
    let why = ["b over tcp, encrypted", "another network namespace", "not verbs: no usable verbs"];
    if verbs_device().is_none() {
        Verdict::of(&scratch, "").is_sound().has("a ok peer", &why);
        assert_mentions(&a.log(), r#"made a link peer="b" link=tcp encrypted=true"#);
    }
    let _c = start(1, "c", &format!("--listen 127.0.0.1:7401 --join {near}:7400"));
    Verdict::of(&scratch, "").has("a fault peer", &["127.0.0.1:7401", "--advertise"]);
}

#[test]
#[ignore = "needs a verbs device and root"]
fn root_sees_verbs_chosen_and_what_a_container_lacks() {
    let device = verbs_device().unwrap();
    let mut cluster = Cluster::start(1, "--transport verbs --memory 64M");
    cluster.add("n2", "--memory 0");
    Verdict::of(&cluster, "")
        .is_sound()
        .has("n1 ok rdma-port", &[&device, "ACTIVE"])
        .has("n1 ok peer", &["n2 over verbs", "not shm: node n1 has --transport verbs"]);
    if !in_guest() {
        return notice("the doctor's test of containers runs only in the guest");
    }
    Verdict::of(&cluster, "--on n2")
        .has("n2 ok rdma-gid", &["198.51.100.1, RoCE v2 on wire0"])
        .has("n2 ok rdma-mtu", &["4096", "wire0 at 9000"]);

    let host = Scratch::new();
    let script = "mount -t tmpfs none /dev/infiniband
        mount -t cgroup2 none /sys/fs/cgroup && cd /sys/fs/cgroup
        echo +memory +pids >cgroup.subtree_control && mkdir -p doctor && echo $$ >doctor/cgroup.procs
        echo 256M >doctor/memory.max && echo 64 >doctor/pids.max
        exec prlimit --memlock=65536 setpriv --bounding-set=-ipc_lock \"$@\"";
    host.write("contain.sh", script.as_bytes());
    let line = "doctor --json --transport verbs --memory 1G";
    Verdict::from(&mut wrapped(&host, "unshare --mount sh -e contain.sh", line))
        .has("- fault rdma-access", &["--device /dev/infiniband"])
        .has("- fault locked-memory", &["64 KiB", "LimitMEMLOCK"])
        .has("- warning memory", &["control group's 256 MiB"])
        .has("- warning threads", &["of 64"]);
}
