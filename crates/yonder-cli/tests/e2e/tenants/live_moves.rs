//! A region that moves while every kind of client uses it.

use futures_lite::future::block_on;
use yonder::Access::Write;
use yonder::Batch;

use super::*;

links!([shm, tcp, encrypted, verbs]: no_write_or_addition_is_lost_in_moves_back_and_forth);
links!([shm, tcp]: two_masters_move_at_once);

/// A client with a lane of the region to itself. Each lane starts with a counter that all share.
struct Worker {
    region: Region,
    /// Where its own bytes start, and what they must be.
    start: u64,
    model: Vec<u8>,
    /// For each lane, what its additions to that counter returned.
    formers: Vec<Vec<u64>>,
    lane_len: u64,
    rng: fastrand::Rng,
}

impl Worker {
    fn new(region: Region, lane: usize, lanes: usize) -> Self {
        let lane_len = region.size() / lanes as u64;
        Self {
            region,
            start: lane as u64 * lane_len + 8,
            model: vec![0; lane_len as usize - 8],
            formers: vec![vec![]; lanes],
            lane_len,
            rng: rng(lane as u64),
        }
    }

    fn round(&mut self) {
        self.blocking();
        self.ordered();
        self.futures();
    }

    /// Picks a range, and gives its offset, the bytes that it must hold, and those it is to get.
    fn change(&mut self) -> (u64, Vec<u8>, Vec<u8>) {
        let at = self.rng.usize(..self.model.len());
        let most = [16, 4 * KIB, scaled(400 * KIB, 16 * KIB)][self.rng.usize(..3)];
        let len = self.rng.usize(1..=most.min(self.model.len() - at));
        let (old, new) = (self.model[at..][..len].to_vec(), noise(self.rng.u64(..), len));
        self.model[at..][..len].copy_from_slice(&new);
        (self.start + at as u64, old, new)
    }

    fn counter(&mut self) -> (usize, u64) {
        let lane = self.rng.usize(..self.formers.len());
        (lane, lane as u64 * self.lane_len)
    }

    fn blocking(&mut self) {
        let ((offset, old, new), (lane, counter)) = (self.change(), self.counter());
        let mut back = vec![0xEE; old.len()];
        self.region.read(offset, &mut back).unwrap();
        assert_same(&back, &old);
        self.region.write(offset, &new).unwrap();
        self.formers[lane].push(self.region.fetch_add(counter, 1).unwrap());
    }

    /// A part that a move turned back must be sent again in its place, and only that part.
    fn ordered(&mut self) {
        let ((offset, old, new), (lane, counter)) = (self.change(), self.counter());
        let (region, scrap) = (&self.region, vec![0x55; new.len()]);
        let (mut before, mut after, mut former) = (scrap.clone(), scrap.clone(), 0);
        Batch::ordered()
            .read(region, offset, &mut before)
            .write(region, offset, &scrap)
            .fetch_add(region, counter, 1, &mut former)
            .write(region, offset, &new)
            .read(region, offset, &mut after)
            .run()
            .unwrap();
        assert_same(&before, &old);
        assert_same(&after, &new);
        self.formers[lane].push(former);
    }

    fn futures(&mut self) {
        let (offset, old, new) = self.change();
        assert_same(
            &block_on(self.region.read_async(offset, vec![0xEE; old.len()])).unwrap(),
            &old,
        );
        let step = new.len().div_ceil(4);
        let mut pending = vec![];
        for (index, part) in new.chunks(step).enumerate() {
            let (lane, counter) = self.counter();
            let write = self.region.write_async(offset + (index * step) as u64, part.to_vec());
            pending.push((write, lane, self.region.fetch_add_async(counter, 1)));
        }
        for (write, lane, add) in pending {
            self.formers[lane].push(block_on(add).unwrap());
            block_on(write).unwrap();
        }
    }
}

/// Runs `moves` under a worker for each handle, and asserts that the region ends as they left it.
fn under_load(handles: Vec<Region>, moves: impl FnOnce(&crowd::Crowd)) {
    let lanes = handles.len();
    let workers = handles.into_iter().enumerate();
    let mut workers: Vec<_> =
        workers.map(|(lane, handle)| Worker::new(handle, lane, lanes)).collect();
    beside(workers.iter_mut().map(|worker| Box::new(|_| worker.round()) as Chore), moves);

    let mut expected = vec![];
    for (lane, worker) in workers.iter().enumerate() {
        let mut formers: Vec<_> = workers.iter().flat_map(|one| &one.formers[lane]).collect();
        formers.sort();
        let wrong = formers.iter().zip(0..).find(|(former, count)| **former != count);
        assert_eq!(wrong, None, "an addition to counter {lane} was lost or repeated");
        expected.extend((formers.len() as u64).to_le_bytes());
        expected.extend(&worker.model);
    }
    workers.iter().for_each(|worker| assert_same(&contents(&worker.region), &expected));
}

fn no_write_or_addition_is_lost_in_moves_back_and_forth(link: Link) {
    let size = 5 * (scaled(MIB, 40 * KIB) + 24);
    let site = Site::start(link);
    let (_node, guest) = site.guest();
    let region = create(&site.operator, "data", size, &["n2"]);
    let name = format!("{}/data", region.owner());
    region.grant("bob", Write).unwrap();
    let clients = [
        guest,
        site.cluster.attach("n1"),
        site.cluster.attach("n2"),
        site.client("bob", "n1"),
        site.client("bob", "n3"),
    ];

    under_load(clients.iter().map(|client| client.open(&name).unwrap()).collect(), |crowd| {
        let mut rng = rng(99);
        for _ in 0..scaled(4, 1) {
            region.move_to("n3").unwrap();
            assert_all_on(&region, "n3");
            let (offset, len) = (rng.u64(..size as u64 / 2), rng.u64(1..size as u64 / 2));
            region.move_range_to(offset, len, "n1").unwrap();
            crowd.advance();
            region.move_to("n2").unwrap();
        }
    });
    assert_all_on(&region, "n2");
    await_memory(&site.operator, "n3", 0);
    await_memory(&site.operator, "n2", size.next_multiple_of(64));
}

fn two_masters_move_at_once(link: Link) {
    const SIZE: usize = 512 * KIB;
    let site = Site::start(link);
    let region = create(&site.client("alice", "n1"), "data", SIZE, &["n2"]);
    region.grant("bob", yonder::Access::Master).unwrap();
    let open = |tenant, via| site.client(tenant, via).open("alice/data").unwrap();
    let mover = |handle: Region, nodes: [&'static str; 2]| -> Chore {
        Box::new(move |round| {
            let what = "the other move ending";
            let outcome = || handle.move_to(nodes[round as usize % 2]);
            let is_busy = |error: &yonder::Error| error.kind() == yonder::ErrorKind::Busy;
            until(what, outcome, |outcome| !outcome.as_ref().is_err_and(is_busy)).unwrap();
        })
    };
    let movers = [mover(open("alice", "n2"), ["n3", "n1"]), mover(open("bob", "n3"), ["n1", "n2"])];

    under_load(vec![open("alice", "n3"), open("bob", "n1")], |_| beside(movers, |_| {}));
    until("the old copies going", || memory_used(&site.operator), |&used| used == SIZE as u64);
}
