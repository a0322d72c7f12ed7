//! Operations that start at once and are awaited later.

use futures_lite::future::{block_on, zip};
use yonder::BytesMut;
use yonder::ErrorKind::{Misaligned, OutOfRange};

use crate::harness::*;

cases!(
    futures_wake_their_executor,
    many_can_be_in_flight,
    writes_can_share_their_bytes,
    a_failed_future_returns_its_bytes,
    dropped_futures_still_complete,
);

fn futures_wake_their_executor(setup: Setup) {
    const SIZE: usize = 200 * KIB + 1;

    async fn round_trip<B: BytesMut>(region: &yonder::Region, stream: u64, mut bytes: B) {
        bytes.copy_from_slice(&noise(stream, SIZE));
        let address = bytes.as_ptr().addr();
        let mut bytes = region.write_async(3, bytes).await.unwrap();
        bytes.fill(0);
        let bytes = region.read_async(3, bytes).await.unwrap();
        assert_same(&bytes, &noise(stream, SIZE));
        assert_eq!(bytes.as_ptr().addr(), address, "other memory came back");
    }

    let rig = setup.start();
    let [first, second] = [(); 2].map(|()| rig.striped(SIZE + 3));
    let buffer = rig.client.buffer(SIZE).unwrap();
    let counter = rig.region(8);
    // Started on this thread and polled on another.
    let early = counter.fetch_add_async(0, 5);
    let task = async move {
        zip(round_trip(&first, 1, vec![0; SIZE]), round_trip(&second, 2, buffer)).await;
        assert_eq!(early.await.unwrap(), 0);
        assert_eq!(counter.compare_swap_async(0, 5, 9).await.unwrap(), 5);
        assert_eq!(counter.compare_swap_async(0, 5, 1).await.unwrap(), 9);
    };
    // This executor sleeps until it is woken, so a lost wake-up is a hang.
    within_patience(|| block_on(task));
}

fn many_can_be_in_flight(setup: Setup) {
    let rig = setup.start();
    // More than a link's queue is likely to hold.
    let count = scaled(5000, 300);
    let bytes = noise(1, count * 100);
    let region = rig.striped(bytes.len());
    let offsets = || (0..count as u64).map(|index| index * 100);

    let pieces = offsets().zip(bytes.chunks(100));
    let writes: Vec<_> = pieces.map(|(at, piece)| region.write_async(at, piece.to_vec())).collect();
    // Last first: none depends on an earlier one being waited for.
    for write in writes.into_iter().rev() {
        write.wait().unwrap();
    }
    let reads: Vec<_> = offsets().map(|at| region.read_async(at, vec![0; 100])).collect();
    let back: Vec<u8> = reads.into_iter().flat_map(|read| read.wait().unwrap()).collect();
    assert_same(&back, &bytes);
}

fn a_failed_future_returns_its_bytes(setup: Setup) {
    let rig = setup.start();
    let region = rig.region(16);
    let failure = region.write_async(10, vec![7; 7]).wait().unwrap_err();
    assert_eq!(failure.to_string(), failure.error.to_string());
    assert_eq!((failure.error.kind(), failure.value), (OutOfRange, Some(vec![7; 7])));

    let mut buffer = rig.client.buffer(17).unwrap();
    buffer.fill(7);
    let failure = block_on(region.read_async(0, buffer)).unwrap_err();
    assert_eq!(failure.error.kind(), OutOfRange);
    assert_same(&failure.value.unwrap(), &[7; 17]);

    refused(region.fetch_add_async(3, 1).wait(), Misaligned, "3");
    refused(region.compare_swap_async(16, 0, 1).wait(), OutOfRange, "16");
    assert_same(&contents(&region), &[0; 16]);
}

fn dropped_futures_still_complete(setup: Setup) {
    const PIECE: usize = 32 * KIB;
    let rig = setup.start();
    let client = &rig.client;
    let count = scaled(64, 8);
    let bytes = noise(1, count * PIECE);
    let (region, counter) = (rig.striped(bytes.len()), rig.region(8));
    let source = rig.region(PIECE);
    source.write(0, &[0xFF; PIECE]).unwrap();
    let before = memory_used(client);

    let mut bystanders = Vec::new();
    for (index, piece) in bytes.chunks(PIECE).enumerate() {
        drop(region.write_async((index * PIECE) as u64, piece.to_vec()));
        drop(counter.fetch_add_async(0, 1));
        // Were their memory let go too soon, these would be given it and then overwritten.
        drop(source.read_async(0, vec![0; PIECE]));
        drop(source.read_async(0, client.buffer(PIECE).unwrap()));
        bystanders.push((vec![0; PIECE], client.buffer(PIECE).unwrap()));
    }
    client.settle().unwrap();

    assert_same(&contents(&region), &bytes);
    assert_eq!(counter.fetch_add(0, 0).unwrap(), count as u64);
    for (plain, buffer) in bystanders {
        assert_same(&plain, &[0; PIECE]);
        assert_same(&buffer, &[0; PIECE]);
    }
    until("the buffers' memory returning", || memory_used(client), |&used| used == before);
}

fn writes_can_share_their_bytes(setup: Setup) {
    const SIZE: usize = 100 * KIB;
    let rig = setup.start();
    let mut buffer = rig.client.buffer(SIZE).unwrap();
    buffer.copy_from_slice(&noise(1, SIZE));
    let shared = std::sync::Arc::new(buffer);
    let replicas = [rig.region(SIZE), rig.striped(SIZE)];
    let writes = replicas.each_ref().map(|replica| replica.write_async(0, shared.clone()));
    for (write, replica) in writes.into_iter().zip(&replicas) {
        write.wait().unwrap();
        assert_same(&contents(replica), &noise(1, SIZE));
    }
    assert!(std::sync::Arc::into_inner(shared).is_some(), "a finished write kept the buffer");
}
