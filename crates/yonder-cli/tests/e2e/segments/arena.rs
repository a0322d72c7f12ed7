//! Names, addresses and room.

use yonder::ErrorKind::*;

use super::*;

const BASE: u64 = 0x3100_0000_0000;
const GRAIN: u64 = 2 << 20;

fn start() -> Rig {
    Setup::new(Link::Shm, Kind::Attached).start()
}

#[test]
fn segments_overlap_nowhere_and_freeing_makes_room() {
    let rig = start();
    let mut puppets = ["n1", "n2", "n3", "n1"].map(|via| Puppet::at(&rig, via));
    for (index, puppet) in puppets.iter_mut().enumerate() {
        puppet.does(format!("arena {BASE} {}", 3 * GRAIN));
        puppet.order(format!("allocate s{index} 100"));
    }
    let (mut bases, mut losers) = (vec![], vec![]);
    for mut puppet in puppets {
        match puppet.answer() {
            Ok(base) => bases.push((base, puppet)),
            full => losers.push((refused(full, OutOfMemory, "the arena has no room"), puppet).1),
        }
    }
    bases.sort_by_key(|(base, _)| *base);
    assert!(bases.iter().map(|(base, _)| *base).eq((0..3).map(|index| BASE + index * GRAIN)));

    bases[1].1.does("poke 0 7");
    bases[1].1.does("drop");
    assert_eq!(losers[0].does("allocate again 100"), BASE + GRAIN);
    assert_eq!(losers[0].does("peek 0"), 0);
    bases.remove(1).1.faults("peek 0");
    drop(bases.remove(0));
    assert_eq!(eventually("a dead owner's room", || losers[0].tries("create third 100")), BASE);
}

#[test]
fn bad_arenas_names_and_sizes_are_refused() {
    let rig = start();
    let (mut a, mut b) = (Puppet::at(&rig, "n1"), Puppet::at(&rig, "n2"));
    let stack = a.does("own-address") / GRAIN * GRAIN;
    let arenas = [
        (stack, GRAIN, AlreadyExists, "already mapped"),
        (BASE + 4096, GRAIN, InvalidInput, "multiples of 2 MiB"),
        (BASE, 0, InvalidInput, "multiples of 2 MiB"),
        (u64::MAX / GRAIN * GRAIN, GRAIN, InvalidInput, "multiples of 2 MiB"),
        (1 << 62, GRAIN, OutOfMemory, "YONDER_ARENA"),
    ];
    for (base, size, kind, cause) in arenas {
        a.does(format!("arena {base} {size}"));
        refused(a.tries("allocate s 1"), kind, cause);
    }
    a.does(format!("arena {BASE} {}", 1u64 << 32));
    refused(a.tries("allocate s 0"), InvalidInput, "not 0");
    refused(a.tries(format!("allocate s {}", u64::MAX)), InvalidInput, "1099511627776");
    refused(a.tries("allocate a/b 1"), InvalidInput, "`/`");
    refused(a.tries(format!("allocate {} 1", "x".repeat(256))), InvalidInput, "255");
    a.does("create s 1");
    refused(b.tries("allocate s 1"), AlreadyExists, "such a segment");

    b.does("inbox b Demand");
    refused(a.tries("connect b"), Incompatible, "outside the arena");
    a.does("inbox a Demand");
    refused(a.tries("connect a"), AlreadyExists, "this process has a segment");
    a.does(format!("arena {BASE} {GRAIN}"));
    refused(a.tries("allocate t 1"), InvalidInput, "already");

    let mut c = Puppet::at(&rig, "n1");
    c.does(format!("limit-addresses {}", 64u64 << 30));
    refused(c.tries("allocate c 1"), OutOfMemory, "ulimit -v");
    c.does(format!("arena {BASE} {}", 8u64 << 30));
    c.does("allocate c 1");
    c.does("poke 0 5");
    refused(c.tries("used"), Incompatible, "something else");
}

#[test]
fn a_full_segment_keeps_its_entries_and_the_next_owner_reuses_its_space() {
    let rig = start();
    let (mut a, mut b) = (Puppet::at(&rig, "n1"), Puppet::at(&rig, "n2"));
    a.does(format!("create map {MIB}"));
    refused(a.tries("put 0 1000000"), OutOfMemory, "the segment is full");
    let (count, used) = (a.does("check 1"), a.does("used"));
    assert!(used > 2 * MIB as u64 / 3, "{used}");
    b.does("inbox b Demand");
    hand(&mut a, &mut b, "b");
    assert_eq!(b.does("used"), used);
    for _ in 0..3 {
        b.does("clear");
        b.does(format!("put 0 {}", count / 2));
    }
    assert_eq!(b.does("check 1"), count / 2);
}
