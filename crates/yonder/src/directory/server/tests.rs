//! The directory on a virtual clock. A member's connection has the number of its id.

use super::*;
use crate::protocol::NodeRef;
use crate::{Address, ClientId, ErrorKind, Transport};

struct Rig {
    server: Server,
    now: Instant,
    saved: Saved,
}

impl Rig {
    fn new(saved: Saved) -> Self {
        let now = Instant::now();
        Self {
            server: Server::new(saved.clone(), now, std::time::SystemTime::UNIX_EPOCH),
            now,
            saved,
        }
    }

    fn answers(&mut self) -> Vec<Result<Reply, ErrorKind>> {
        let mut answers = vec![];
        for action in self.server.take_actions() {
            match action {
                Action::Save(change) => self.saved.apply(change),
                Action::Answer { reply, .. } => answers.push(reply.map_err(|error| error.kind())),
                _ => {}
            }
        }
        answers
    }

    fn join(&mut self, id: u64, name: &str, epoch: Option<u64>) -> Result<(), ErrorKind> {
        let member = Member {
            node: NodeRef { id: NodeId(id), name: name.into() },
            address: String::new(),
            pid: 0,
            guest: false,
            transport: Transport::Auto,
            host: None,
            local_socket: String::new(),
            memory_limit: 0,
            has_data: false,
            load: Load::default(),
        };
        self.server.join(id, 0, member, epoch, self.now);
        self.answers().remove(0).map(drop)
    }

    fn claim(&mut self, id: u64, region: u8) -> Option<Result<(), ErrorKind>> {
        self.server.request(
            id,
            0,
            DirectoryRequest::Claim("t/a".into(), RegionId([region; 16])),
            self.now,
        );
        self.answers().pop().map(|answer| answer.map(drop))
    }

    fn pass(&mut self, time: Duration, beating: &[u64]) {
        let end = self.now + time;
        while self.now < end {
            self.now += Duration::from_millis(250);
            beating
                .iter()
                .for_each(|&id| self.server.request(id, 0, DirectoryRequest::Heartbeat, self.now));
            self.server.tick(self.now);
        }
        self.answers();
    }

    fn up(&self) -> Vec<u64> {
        self.saved.members.values().filter(|it| it.up).map(|it| it.member.node.id.0).collect()
    }
}

fn three_members() -> Rig {
    let mut rig = Rig::new(Saved::new(0));
    (1..=3).for_each(|id| rig.join(id, &format!("n{id}"), None).unwrap());
    rig
}

#[test]
fn a_closed_member_goes_after_the_grace_and_a_silent_one_after_its_lease() {
    let mut rig = three_members();
    rig.server.closed(2, rig.now);
    rig.pass(GRACE, &[1]);
    assert_eq!(rig.up(), [1, 3]);
    rig.pass(LEASE - GRACE, &[1]);
    assert_eq!(rig.up(), [1]);
    assert_eq!(rig.join(3, "n3", Some(0)), Err(ErrorKind::Stale));
    assert_eq!(rig.join(4, "n3", None), Ok(()));
    assert_eq!(rig.join(5, "n3", None), Err(ErrorKind::AlreadyExists));
}

#[test]
fn a_directory_that_stood_still_expels_nobody() {
    let mut rig = three_members();
    rig.now += 10 * LEASE;
    rig.pass(LEASE / 2, &[]);
    assert_eq!(rig.up(), [1, 2, 3]);
}

#[test]
fn a_name_lasts_until_its_last_holder_goes() {
    let mut rig = three_members();
    assert_eq!([rig.claim(2, 7), rig.claim(3, 7)], [Some(Ok(())); 2]);
    rig.pass(LEASE, &[1, 3]);
    assert_eq!(rig.claim(1, 8), Some(Err(ErrorKind::AlreadyExists)));
    rig.pass(LEASE, &[1]);
    assert_eq!(rig.claim(1, 8), Some(Ok(())));
}

#[test]
fn after_a_restart_no_name_is_granted_until_all_have_announced() {
    let mut rig = Rig::new(three_members().saved);
    rig.join(4, "n1", None).unwrap();
    assert_eq!(rig.claim(4, 8), None);
    for (id, names) in [(2, vec![]), (3, vec![("t/a".into(), RegionId([7; 16]))])] {
        assert!(rig.answers().is_empty());
        rig.join(id, &format!("n{id}"), Some(0)).unwrap();
        rig.server.notice(id, Notice::Announce { names, last: true }, rig.now);
    }
    assert!(matches!(rig.answers()[..], [Err(ErrorKind::AlreadyExists)]));
}

fn rejoin(rig: &mut Rig, id: u64) {
    rig.join(id, &format!("n{id}"), Some(0)).unwrap();
    rig.server.notice(id, Notice::Announce { names: vec![], last: true }, rig.now);
}

/// Has member `id` use a lock, and returns the nodes that must be fenced first.
fn use_lock(rig: &mut Rig, id: u64) -> Vec<NodeId> {
    let (node, node_name) = (NodeId(id), Arc::<str>::from("n"));
    let (address, client) = (crate::Address { node, number: 1 }, crate::ClientId::of_node(node));
    let home = NodeRef { id: NodeId(1), name: node_name.clone() };
    let kind = Kind::Kept(protocol::Home { node: home, stamp: 0, unfenced: vec![] });
    let entry = protocol::Entry { address, client, node_name, admits: Default::default() };
    let request = DirectoryRequest::Enlist(Box::new(("t/lock/".into(), kind, entry)));
    rig.server.request(id, 0, request, rig.now);
    match rig.answers().pop() {
        Some(Ok(Reply::Kind(Kind::Kept(home)))) => home.unfenced,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_new_lock_fences_only_nodes_that_are_gone() {
    let mut rig = three_members();
    use_lock(&mut rig, 2);
    rejoin(&mut rig, 2);
    assert_eq!(use_lock(&mut rig, 3), []);

    // The next server cannot know that n3 holds it.
    let mut rig = Rig::new(rig.saved);
    [1, 2].into_iter().for_each(|id| rejoin(&mut rig, id));
    rig.pass(LEASE, &[1, 2]);
    assert_eq!(use_lock(&mut rig, 2), [NodeId(3)]);
}

#[test]
fn an_elected_server_resigns_rather_than_expel_most_daemons() {
    for (heard, resigns, left) in [(&[1, 2][..], false, &[1, 2][..]), (&[1], true, &[1, 2, 3])] {
        let mut rig = Rig::new(three_members().saved);
        rig.server.allow_resigning(false);
        rig.server.suspect(NodeId(3), rig.now);
        heard.iter().for_each(|&id| rejoin(&mut rig, id));
        rig.pass(LEASE, heard);
        rig.server.tick(rig.now);
        assert_eq!(matches!(rig.server.take_actions()[..], [Action::Resign]), resigns);
        assert_eq!(rig.up(), left);
    }
}

#[test]
fn a_watch_that_is_too_far_behind_is_told_so() {
    let mut rig = three_members();
    let mut ask = |request| {
        rig.server.request(1, 0, DirectoryRequest::Records("t".into(), request), rig.now);
        rig.answers().pop().unwrap().unwrap()
    };
    let mut write = |name: &str| {
        let (value, expected) = (Some(vec![]), protocol::Expected::Anything);
        let request = RecordRequest::Write { name: name.into(), value, expected, lease: None };
        Option::<u64>::try_from(ask(request)).unwrap().unwrap()
    };
    let versions: Vec<_> = ["a", "b", "c"].into_iter().chain(["d"; 4095]).map(&mut write).collect();
    let mut names_after = |after| {
        let request = RecordRequest::Await { prefix: String::new(), after, wait: Duration::ZERO };
        let changes = protocol::Changes::try_from(ask(request)).unwrap();
        changes.map(|(_, changes)| changes.into_iter().map(|it| it.name).collect::<String>())
    };
    assert_eq!(names_after(versions[0]), None);
    assert_eq!(names_after(versions[1]).unwrap(), "cd");
}

#[test]
fn a_run_of_slow_saves_keeps_the_living_and_not_the_dead() {
    let mut rig = three_members();
    for _ in 0..25 {
        rig.server.request(1, 0, DirectoryRequest::Heartbeat, rig.now);
        rig.now += 2 * LEASE;
        rig.server.tick(rig.now);
    }
    rig.answers();
    assert_eq!(rig.up(), [1]);
}

#[test]
fn a_tenant_writes_only_so_fast() {
    fn write(rig: &mut Rig, tenant: &str) -> Result<(), ErrorKind> {
        let (value, expected) = (Some(vec![0; (64 << 10) - 256]), protocol::Expected::Anything);
        let request = RecordRequest::Write { name: "a".into(), value, expected, lease: None };
        rig.server.request(1, 0, DirectoryRequest::Records(tenant.into(), request), rig.now);
        rig.answers().pop().unwrap().map(drop)
    }
    let mut rig = three_members();
    let accepted = |rig: &mut Rig| (0..2000).take_while(|_| write(rig, "t").is_ok()).count();
    assert_eq!(accepted(&mut rig), 1024);
    assert_eq!((write(&mut rig, "t"), write(&mut rig, "other")), (Err(ErrorKind::Busy), Ok(())));
    rig.pass(Duration::from_secs(1), &[1]);
    assert_eq!(accepted(&mut rig), 16);
}

#[test]
fn what_a_node_kept_from_its_earlier_life_is_not_listed() {
    let mut rig = three_members();
    let service = |life| {
        let (address, client) = (Address::of_warden(NodeId(life)), ClientId::of_node(NodeId(life)));
        let (node_name, admits) = ("n2".into(), Default::default());
        ("t/s".into(), Kind::Sole, protocol::Entry { address, client, node_name, admits })
    };
    rig.server.notice(2, Notice::Enlisted(vec![service(9)]), rig.now);
    for life in [9, 2] {
        rig.server.request(2, 0, DirectoryRequest::Enlist(service(life).into()), rig.now);
    }
    assert!(matches!(rig.answers()[..], [Err(ErrorKind::Fenced), Ok(_)]));
}

#[test]
fn a_roster_that_is_behind_does_not_take_a_newer_life_for_dead() {
    let (rig, mut roster) = (three_members(), super::super::Roster::default());
    let life = |id| NodeRef { id: NodeId(id), name: "n2".into() };
    roster.apply(1, Notice::View(rig.server.view()));
    assert!(!roster.has_outlived(&life(2)) && !roster.has_outlived(&life(9)));
    roster.apply(1, Notice::Down(NodeId(2)));
    assert!(roster.has_outlived(&life(2)) && !roster.has_outlived(&life(9)));
}

#[test]
fn only_a_server_that_is_still_seated_may_say_that_a_node_is_no_member() {
    let mut rig = Rig::new(three_members().saved);
    rig.join(1, "n1", Some(0)).unwrap();
    for (node, is_member) in [(2, true), (9, false)] {
        rig.server.request(1, 0, DirectoryRequest::IsMember(NodeId(node)), rig.now);
        let answer = rig.server.take_actions().remove(0);
        assert!(
            matches!(answer, Action::Answer { reply: Ok(Reply::Flag(it)), .. } if it == is_member)
        );
        assert_eq!(answer.must_be_current(), !is_member);
    }
}

#[test]
fn a_members_nonsense_is_refused_and_not_saved() {
    let mut rig = Rig::new(Saved::new(1));
    rig.join(1, "a", None).unwrap();
    assert_eq!(rig.join(1, "b", None), Err(ErrorKind::AlreadyExists));
    for (tenant, duration) in [("t/u", LEASE), ("t", Duration::MAX)] {
        let request = DirectoryRequest::Records(tenant.into(), RecordRequest::Grant(1, duration));
        rig.server.request(1, 0, request, rig.now);
        assert_eq!(rig.answers().remove(0).err(), Some(ErrorKind::InvalidInput));
    }
    assert!(rig.saved.leases.is_empty());
}

#[test]
fn a_node_that_missed_its_welcome_cannot_return_once_expelled() {
    let mut rig = three_members();
    rig.join(9, "late", None).unwrap();
    rig.pass(2 * LEASE, &[1, 2, 3]);
    assert_eq!(rig.join(9, "late", None), Err(ErrorKind::Stale));
    assert_eq!(Rig::new(rig.saved.clone()).join(9, "late", None), Err(ErrorKind::Stale));
    rig.join(10, "late", None).unwrap();
}
