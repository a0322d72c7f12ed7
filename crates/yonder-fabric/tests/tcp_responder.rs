//! The holder's side of the TCP link, against a peer that writes frames by hand.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use yonder_fabric::engine::Engine;
use yonder_fabric::link::Fault;
use yonder_fabric::memory::{Block, Extents, Key, Pools};
use yonder_fabric::net::Stream;
use yonder_fabric::tcp::Responder;

const SIZE: u64 = 64 << 10;
const WRITE: u8 = 2;

/// An extent between two blocks that no key leads to.
struct Holder {
    blocks: [Arc<Block>; 3],
    extents: Arc<Extents>,
    key: Key,
    peer: UnixStream,
    _running: (Arc<Responder>, Engine),
}

impl Holder {
    fn start() -> Self {
        let (pools, extents) =
            (Pools::new(1 << 20, "node".into()), Arc::new(Extents::new().unwrap()));
        let blocks = [(); 3].map(|()| Arc::new(pools.allocate(&"a".into(), SIZE).unwrap()));
        let key = extents.install(blocks[1].clone(), None).unwrap();
        let ((peer, ours), engine) = (UnixStream::pair().unwrap(), Engine::start().unwrap());
        peer.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        let responder = Responder::start(&engine, Stream::new(ours.into(), 0), extents.clone());
        Self { blocks, extents, key, peer, _running: (responder, engine) }
    }

    fn frame(&self, op: u8, flags: u8, offset: u64, operand: u64) -> Vec<u8> {
        let head = u64::from(op) | u64::from(flags) << 8 | u64::from(self.key.slot) << 32;
        [head, self.key.tag, offset, operand, 1].map(u64::to_le_bytes).concat()
    }

    fn byte(&self, block: usize, offset: u64) -> u8 {
        // SAFETY: the offset is inside a block that this holds.
        unsafe { self.blocks[block].base().add(offset as usize).read_volatile() }
    }
}

#[test]
fn a_write_that_is_freed_half_way_says_that_it_began() {
    let mut holder = Holder::start();
    let half = vec![1; SIZE as usize / 2];
    holder.peer.write_all(&[holder.frame(WRITE, 0, 0, SIZE), half.clone()].concat()).unwrap();
    let start = std::time::Instant::now();
    while holder.byte(1, SIZE / 2 - 1) == 0 {
        assert!(start.elapsed().as_secs() < 30, "the first half never arrived");
        std::thread::yield_now();
    }
    holder.extents.retire(holder.key).unwrap();
    holder.peer.write_all(&half).unwrap();

    let mut reply = [0; 16];
    holder.peer.read_exact(&mut reply).unwrap();
    assert_eq!(reply[1], Fault::Interrupted as u8);
    assert_eq!(reply[8..], (SIZE / 2).to_le_bytes(), "it must say where to go on");
    assert!((SIZE / 2..SIZE).all(|offset| holder.byte(1, offset) == 0));
}

fn number() -> impl Strategy<Value = u64> {
    prop_oneof![4 => 0..100u64, 4 => SIZE - 40..SIZE + 40, 2 => 0..SIZE, 1 => u64::MAX - 40..]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_request_reaches_outside_its_extent(
        requests in prop::collection::vec((prop_oneof![20 => 1..5u8, 1 => any::<u8>()], 0..2u8, number(), number()), 1..20),
    ) {
        let holder = Holder::start();
        let mut bytes = vec![];
        for (op, flags, offset, operand) in requests {
            bytes.extend(holder.frame(op, flags, offset, operand));
            bytes.resize(bytes.len() + if op == WRITE { operand.min(2 * SIZE) as usize } else { 0 }, 0xff);
        }
        let mut peer = &holder.peer;
        let ended = std::thread::scope(|scope| {
            // Nonsense makes the holder hang up, so sending may fail.
            scope.spawn(move || peer.write_all(&bytes).and(peer.shutdown(Shutdown::Write)));
            std::io::copy(&mut peer, &mut std::io::sink()).map_err(|error| error.kind())
        });
        prop_assert!(matches!(ended, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)), "{ended:?}");
        prop_assert!((0..SIZE).all(|offset| holder.byte(0, offset) | holder.byte(2, offset) == 0));
    }
}
