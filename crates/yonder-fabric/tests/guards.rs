//! What keeps one tenant's traffic or curiosity from harming another.

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use yonder_fabric::engine::{Engine, Interest, Source, Ticket, Turn};
use yonder_fabric::memory::{Extents, Pools};

#[test]
fn the_table_of_generations_gives_no_parcel_away() {
    let (pools, extents) = (Pools::new(1 << 20, "node".into()), Extents::new().unwrap());
    let block = Arc::new(pools.allocate(&"a".into(), 64).unwrap());
    let key = extents.install_parcel(block, 0..64, true).unwrap();
    let (table, mut word) = (std::fs::File::from(extents.share_table().unwrap()), [0; 8]);
    table.read_exact_at(&mut word, u64::from(key.slot) * 8).unwrap();
    let read = yonder_fabric::memory::Key { slot: key.slot, tag: u64::from_ne_bytes(word) };
    assert_eq!(read.tag, key.generation());
    assert!(extents.block(read).is_none() && extents.block(key).is_some());
}

#[test]
fn regions_lie_at_random_only_by_option() {
    let offsets = |at_random| {
        let mut pools = Pools::new(2 << 20, "node".into());
        pools.at_random = at_random;
        let offsets = (0..8).map(|_| pools.allocate(&"a".into(), 64).unwrap().offset());
        offsets.collect::<std::collections::BTreeSet<_>>().len()
    };
    assert_eq!(offsets(false), 1);
    assert!(offsets(true) > 4);
}

struct Restless(Ticket);

impl Source for Restless {
    fn drive(&self) -> Turn {
        self.0.kick();
        Turn::Done
    }
}

struct Sleeper(Ticket, mpsc::Sender<()>);

impl Source for Sleeper {
    fn drive(&self) -> Turn {
        self.1.send(()).unwrap();
        Turn::Done
    }
}

#[test]
fn a_source_that_always_wants_a_turn_starves_no_other() {
    let (engine, (told, turns)) = (Engine::start().unwrap(), mpsc::channel());
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let (_restless, sleeper) = (engine.add(Restless), engine.add(|ticket| Sleeper(ticket, told)));
    turns.recv().unwrap();
    sleeper.0.arm(&theirs, Interest::Read).unwrap();
    ours.write_all(b"!").unwrap();
    turns.recv_timeout(Duration::from_secs(30)).expect("the descriptor was never looked at");
}
