//! Tenants that are real Unix users.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use yonder::Access::{Read, Write};
use yonder::ErrorKind::PermissionDenied;
use yonder::{Limits, LinkKind, ServiceOptions};

use super::*;

/// Users that no system has a name for. The configuration maps the last two.
const STRANGER: u32 = 61_001;
const TEAM: [u32; 2] = [61_002, 61_003];
const SIZE: usize = 100 * KIB;

mod unix_users_are_tenants {
    links!(@test shm Shm unix_users_are_tenants #[ignore = "needs root"]);
    links!(@test tcp Tcp unix_users_are_tenants #[ignore = "needs root"]);
    links!(@test encrypted Encrypted unix_users_are_tenants #[ignore = "needs root"]);
    links!(@test verbs Verbs unix_users_are_tenants #[ignore = "needs root and a verbs device"]);
}

/// Runs `script`, which starts by becoming the user that it hears.
fn spawn_as(cluster: &Cluster, uid: u32, via: &str, script: Script) -> Actor {
    fs::set_permissions(cluster.path(""), Permissions::from_mode(0o755)).unwrap();
    let mut actor = Actor::spawn(cluster, &Door::attached(&cluster.dir(), via), script);
    actor.say(uid);
    actor
}

#[track_caller]
fn assert_forbidden<T>(result: io::Result<T>) {
    assert_eq!(result.err().map(|error| error.kind()), Some(io::ErrorKind::PermissionDenied));
}

fn unix_users_are_tenants(link: Link) {
    let settings = format!(
        "default_limits.memory = \"1MiB\"\ntenants.team.users = [\"{}\", \"{}\"]",
        TEAM[0], TEAM[1]
    );
    let site = Site::with_flags(link, 2, &settings, "--memory 64MiB --shared");
    let mut owner = spawn_as(&site.cluster, TEAM[0], "n1", owner);
    let mut stranger = spawn_as(&site.cluster, STRANGER, "n1", stranger);
    let mut colleague = spawn_as(&site.cluster, TEAM[1], "n2", colleague);
    owner.say(link.kind());
    owner.expect("created");
    stranger.say(site.cluster.dir().join("key").display());
    stranger.say(site.socket("alice", "n1").display());
    stranger.say(if link == Link::Verbs { LinkKind::Verbs } else { LinkKind::Tcp });

    for step in ["refused", "read", "wrote"] {
        stranger.expect(step);
        owner.say("go on");
        owner.expect("done");
        stranger.say("go on");
    }
    stranger.finish();
    colleague.say("go on");
    colleague.finish();
    owner.say("go on");
    owner.finish();

    let log = site.audit("n1", "team", |entry| entry["event"] == "revoke");
    assert!(log.iter().any(|entry| entry["event"] == "grant" && entry["to"] == "61001"), "{log:?}");
    assert!(site.account("61001", "n1").refusals > 0);
    // The default limits spare the operator.
    create(&site.operator, "large", 2 * MIB, &["n2"]);
}

fn owner(parent: &mut Parent) {
    become_user(parent.hear());
    let client = parent.connect();
    assert_eq!(client.tenant(), "team");
    let region = create(&client, "data", SIZE, &["n2"]);
    assert_eq!(region.placement()[0].link, Some(parent.hear()));
    region.write(0, &noise(1, SIZE)).unwrap();
    let _service = client.serve_with(&ServiceOptions::named("desk")).unwrap();
    parent.say("created");
    for access in [Some(Read), Some(Write), None] {
        parent.expect("go on");
        access.map_or_else(|| region.revoke("61001"), |to| region.grant("61001", to)).unwrap();
        parent.say("done");
    }
    parent.expect("go on");
    assert_all_on(&region, "n1");
    assert_same(&contents(&region), &noise(2, SIZE));
}

fn stranger(parent: &mut Parent) {
    become_user(parent.hear());
    let client = parent.connect();
    assert_eq!(client.tenant(), "61001");
    assert_forbidden(fs::read(parent.hear::<PathBuf>()));
    assert_forbidden(UnixStream::connect(parent.hear::<PathBuf>()));
    let link = parent.hear();
    refused(client.open("team/data"), PermissionDenied, "read");
    fails(client.connect("team/desk"), PermissionDenied);
    fails(client.drain("n2"), PermissionDenied);
    fails(client.set_limits("61001", &Limits::default()), PermissionDenied);
    refused(client.buffer(2 * MIB), yonder::ErrorKind::OverQuota, "memory");
    let mut step = |done: &str| {
        parent.say(done);
        parent.expect("go on");
    };

    step("refused");
    let region = client.open("team/data").unwrap();
    assert_eq!(region.placement()[0].link, Some(link));
    assert_same(&contents(&region), &noise(1, SIZE));
    refused(region.write(0, &[0]), PermissionDenied, "write");
    step("read");
    region.write(0, &noise(2, SIZE)).unwrap();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    assert!(maps.contains("yonder-channel") && !maps.contains("yonder-pool"), "{maps}");
    step("wrote");
    refused(region.write(0, &[0]), PermissionDenied, "write");
    refused(region.read(0, &mut [0]), PermissionDenied, "read");
}

fn colleague(parent: &mut Parent) {
    become_user(parent.hear());
    let client = parent.connect();
    assert_eq!(client.tenant(), "team");
    parent.expect("go on");
    let region = client.open("data").unwrap();
    assert_eq!(region.placement()[0].link, Some(LinkKind::Shm));
    assert_same(&contents(&region), &noise(2, SIZE));
    region.move_to("n1").unwrap();
}

#[test]
#[ignore = "needs root"]
fn a_daemon_that_is_not_shared_keeps_other_users_out() {
    let cluster = Cluster::start(1, "");
    let intruder = spawn_as(&cluster, NOBODY, "n1", |parent| {
        become_user(parent.hear());
        fails(yonder::attach(), PermissionDenied);
    });
    intruder.finish();
}

#[test]
#[ignore = "needs root"]
fn a_user_is_known_and_mapped_by_name() {
    let tenant_of_nobody = |settings| {
        let site = Site::with_flags(Link::Shm, 1, settings, "--shared");
        let mut user = spawn_as(&site.cluster, NOBODY, "n1", |parent| {
            become_user(parent.hear());
            let client = parent.connect();
            parent.say(client.tenant());
        });
        user.hear::<String>()
    };
    assert_eq!(tenant_of_nobody(""), "nobody");
    assert_eq!(tenant_of_nobody("tenants.alice.users = [\"nobody\"]"), "alice");
}
