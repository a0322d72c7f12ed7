//! Naming, opening and listing regions.

use std::process::Command;

use yonder::ErrorKind::{AlreadyExists, InvalidInput, NotFound};
use yonder::{Atomics, MAX_NAME_LEN, RegionOptions};

use crate::harness::*;

cases!(
    any_text_is_a_name,
    bad_names_are_refused,
    list_describes_regions,
    one_racing_creator_wins,
    racing_openers_share_one_region
);

fn any_text_is_a_name(setup: Setup) {
    let rig = setup.start();
    let longest = ["x".repeat(MAX_NAME_LEN), "鯨".repeat(MAX_NAME_LEN / 3)];
    // The last four look alike, in pairs, and are all different names.
    let short = [" two  words ", "..", "-n", "🐋\n\"\\%s", "a", "A", "caf\u{e9}", "cafe\u{301}"];
    let mut all: Vec<&str> = longest.iter().map(String::as_str).chain(short).collect();
    for name in &all {
        rig.named(name, name.len()).write(0, name.as_bytes()).unwrap();
    }
    all.sort_unstable();
    assert_eq!(names(&rig.client), all);

    let other = rig.cluster.attach("n3");
    for name in all {
        let region = other.open(name).unwrap();
        assert_eq!(region.name(), Some(name));
        assert_same(&contents(&region), name.as_bytes());
        other.free(name).unwrap();
    }
    assert!(names(&rig.client).is_empty());
}

fn bad_names_are_refused(setup: Setup) {
    let rig = setup.start();
    let client = &rig.client;
    let taken = rig.named("white whale", 4);
    taken.write(0, b"mine").unwrap();
    let before = memory_used(client);

    refused(client.create("white whale", MIB as u64), AlreadyExists, "white whale");
    refused(client.open("西遊記"), NotFound, "西遊記");
    refused(client.free("西遊記"), NotFound, "西遊記");
    for name in ["", "a/b", "a\0b"] {
        refused(client.create(name, 8), InvalidInput, "name");
    }
    // The limit counts bytes, not characters.
    for name in ["x".repeat(MAX_NAME_LEN + 1), "é".repeat(MAX_NAME_LEN / 2 + 1), "x".repeat(MIB)] {
        refused(client.create(&name, 8), InvalidInput, &MAX_NAME_LEN.to_string());
        refused(client.open(&name), InvalidInput, &MAX_NAME_LEN.to_string());
    }
    refused(client.open("ahab/white whale"), NotFound, "ahab");

    assert_eq!(names(client), ["white whale"]);
    assert_same(&contents(&taken), b"mine");
    until("the refusals leaving nothing", || memory_used(client), |&used| used == before);
}

fn list_describes_regions(setup: Setup) {
    let rig = setup.start();
    let tenant = rig.client.tenant();
    // For a user with no name, `id` prints the number.
    let user = Command::new("id").arg("-un").output().unwrap().stdout;
    assert_eq!(tenant, String::from_utf8(user).unwrap().trim());

    let _held = [
        rig.create(MIB, &RegionOptions::named("wide").on(["n2", "n3"])),
        rig.create(9, &RegionOptions::named("tied").on(["n3"]).tied_to_client()),
        rig.region(17),
    ];
    let list = rig.cluster.attach("n3").regions().unwrap();
    assert_eq!(list.len(), 3, "{list:?}");
    assert!(list.iter().all(|info| info.tenant == tenant && info.atomics == Atomics::Cpu));
    let find = |name| list.iter().find(|info| info.name.as_deref() == name).unwrap();
    let (wide, tied, unnamed) = (find(Some("wide")), find(Some("tied")), find(None));
    assert_eq!([wide.size, tied.size, unnamed.size], [MIB as u64, 9, 17]);
    assert_eq!([wide.tied_to_client, tied.tied_to_client], [false, true]);
    assert_eq!(wide.nodes, ["n2", "n3"]);
    assert_eq!(tied.nodes, ["n3"]);

    assert_eq!(rig.client.open(&format!("{tenant}/tied")).unwrap().size(), 9);
}

fn one_racing_creator_wins(setup: Setup) {
    let rig = setup.start();
    let rounds = scaled(20, 3);
    let idle = memory_used(&rig.client);
    let script = |parent: &mut Parent| {
        let client = parent.connect();
        let (node, rounds): (String, u64) = (parent.hear(), parent.hear());
        parent.say("ready");
        for _ in 0..rounds {
            let name: String = parent.hear();
            let created = client.create_with(64, &RegionOptions::named(&name).on([&node]));
            let won = created.is_ok();
            if !won {
                refused(created, AlreadyExists, &name);
            }
            parent.say(won);
        }
    };
    let nodes = ["n1", "n2", "n3"];
    let mut racers = [rig.spawn(script), rig.spawn(script), rig.spawn_at("n3", script)];
    for (racer, node) in racers.iter_mut().zip(nodes) {
        racer.say(node);
        racer.say(rounds);
        racer.expect("ready");
    }
    for round in 0..rounds {
        let name = format!("prize {round}");
        racers.iter_mut().for_each(|racer| racer.say(&name));
        let results = racers.iter_mut().map(|racer| racer.hear::<bool>());
        let winners: Vec<_> =
            results.zip(nodes).filter_map(|(won, on)| won.then_some(on)).collect();
        assert_eq!(winners, [&rig.client.open(&name).unwrap().placement()[0].node]);
    }
    racers.into_iter().for_each(Actor::finish);
    let expected = idle + 64 * rounds;
    until("the losers' memory returning", || memory_used(&rig.client), |&used| used == expected);
}

fn racing_openers_share_one_region(setup: Setup) {
    let rig = setup.start();
    let options = RegionOptions::named("shared").on(["n2"]);
    let clients = [rig.client.clone(), rig.cluster.attach("n1"), rig.cluster.attach("n3")];
    std::thread::scope(|scope| {
        for client in &clients {
            scope.spawn(|| client.open_or_create(64, &options).unwrap().fetch_add(0, 1).unwrap());
        }
    });
    assert_eq!(rig.client.open("shared").unwrap().fetch_add(0, 0).unwrap(), 3);
    refused(rig.client.open_or_create(65, &options), AlreadyExists, "has 64 bytes, not 65");
    refused(rig.client.open_or_create(64, &RegionOptions::new()), InvalidInput, "no name");
}
