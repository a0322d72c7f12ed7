//! Seeded random programs, against a sequential model.

use fastrand::Rng;
use yonder_dsm::Hold;

use super::*;

cases!(on [shm, tcp, verbs]: interleaved_programs_match_a_model, racing_programs_match_a_model);

/// Mostly short and near the ends of a few pages, so that holders meet.
fn some_range(rng: &mut Rng, size: usize) -> Range<usize> {
    let start = match rng.u8(..4) {
        0 => rng.usize(..size),
        1 => rng.usize(..size / page()) * page(),
        _ => rng.usize(1..6) * page() - 100 + rng.usize(..200),
    };
    let len =
        [rng.usize(1..40), rng.usize(1..40), page(), rng.usize(1..5 * page())][rng.usize(..4)];
    start..size.min(start + len)
}

/// One mapping of the space, and what it must show.
struct View {
    space: Space,
    is_explicit: bool,
    /// Its own writes over what was released. `None` where another has released since it last synchronised.
    expected: Vec<Option<u8>>,
}

struct World {
    released: Vec<u8>,
    views: Vec<View>,
    /// Each with the index of its view.
    guards: Vec<(usize, Hold)>,
    rng: Rng,
}

impl World {
    fn step(&mut self) {
        let at = self.rng.usize(..self.views.len());
        let range = some_range(&mut self.rng, self.released.len());
        let space = self.views[at].space.clone();
        match self.rng.u8(..20) {
            0..5 => self.acquire(at, range),
            5..9 => self.write(),
            9..13 => self.end(),
            13 => {
                space.refresh().unwrap();
                self.synchronise(at);
            }
            14 => space.evict(range).unwrap(),
            15 => {
                let mut bytes = vec![0xEE; range.len()];
                space.read(range.start, &mut bytes).unwrap();
                assert_same(&bytes, &self.released[range]);
            }
            _ => self.check(at, range),
        }
    }

    fn acquire(&mut self, at: usize, first: Range<usize>) {
        let mut ranges = vec![first.clone()];
        ranges
            .extend((0..self.rng.u8(..3)).map(|_| some_range(&mut self.rng, self.released.len())));
        let mut held = self.guards.iter().flat_map(|(_, guard)| guard.ranges());
        if held.any(|held| ranges.iter().any(|it| it.start < held.end && held.start < it.end)) {
            return;
        }
        let (space, is_blank) = (&self.views[at].space, self.rng.u8(..4) == 0);
        let guard =
            if is_blank { space.overwrite(first.clone()) } else { space.acquire_all(&ranges) };
        self.guards.push((at, guard.unwrap()));
        self.synchronise(at);
        if is_blank {
            self.views[at].expected[first.clone()].fill(Some(0));
        }
        self.check(at, first);
    }

    fn write(&mut self) {
        let Some((at, guard)) = self.rng.choice(&mut self.guards) else { return };
        let range = self.rng.choice(guard.ranges()).unwrap().clone();
        let start = if self.rng.bool() { range.start } else { self.rng.usize(range.clone()) };
        let (range, value) = (start..self.rng.usize(start..range.end) + 1, self.rng.u8(..));
        guard.slice_mut(range.clone()).unwrap().fill(value);
        self.views[*at].expected[range].fill(Some(value));
    }

    /// Releases a guard, or drops it.
    fn end(&mut self) {
        let Some(index) = self.rng.choice(0..self.guards.len()) else { return };
        let (at, guard) = self.guards.swap_remove(index);
        let ranges = guard.ranges().to_vec();
        let is_released = self.rng.u8(..4) > 0 && guard.release().map(|()| true).unwrap();
        for offset in ranges.into_iter().flatten() {
            let written = self.views[at].expected[offset].unwrap();
            if is_released && written != self.released[offset] {
                self.released[offset] = written;
                self.views.iter_mut().for_each(|view| view.expected[offset] = None);
            }
            self.views[at].expected[offset] = Some(self.released[offset]);
        }
    }

    fn synchronise(&mut self, at: usize) {
        for (expected, &released) in self.views[at].expected.iter_mut().zip(&self.released) {
            expected.get_or_insert(released);
        }
    }

    fn check(&self, at: usize, range: Range<usize>) {
        let View { space, is_explicit, expected } = &self.views[at];
        if *is_explicit {
            space.pull(range.clone()).unwrap();
        }
        for (offset, byte) in range.clone().zip(load(space, range)) {
            assert_eq!(byte, expected[offset].unwrap_or(byte), "view {at}, offset {offset}");
        }
    }
}

/// One thread works through several mappings, so the model knows what each load must give.
fn interleaved_programs_match_a_model(setup: Setup) {
    let (site, size) = (Site::striped(setup, 24, 2), 24 * page());
    let view = |is_explicit| {
        let options =
            if is_explicit { OpenOptions::new().explicit_pull() } else { OpenOptions::new() };
        View { space: site.open_with(options), is_explicit, expected: vec![Some(0); size] }
    };
    let views = [false, false, true].map(view).into();
    let rng = rng(setup.link as u64 * 2 + setup.kind as u64);
    let mut world = World { released: vec![0; size], views, guards: vec![], rng };
    (0..scaled(2500, 200)).for_each(|_| world.step());
    for at in 0..3 {
        world.views[at].space.refresh().unwrap();
        world.synchronise(at);
        world.check(at, 0..size);
    }
}

/// More than the smallest cache, which the racers have.
const PAGES: usize = 400;
const PROCESSES: usize = 3;
const THREADS: usize = 2;

fn digest(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |sum: u64, &byte| sum.wrapping_mul(1_000_003).wrapping_add(byte.into()))
}

fn ranges_of(seed: u64) -> Vec<Range<usize>> {
    let mut rng = rng(seed);
    (0..rng.u8(1..4)).map(|_| some_range(&mut rng, PAGES * page())).collect()
}

/// What a transaction does to each of its ranges. That depends on all that it has read.
fn stir(state: u64, bytes: &mut [u8]) -> u64 {
    let state = state.rotate_left(7) ^ digest(bytes);
    let mut rng = Rng::with_seed(state);
    let start = rng.usize(..bytes.len());
    let end = rng.usize(start..=bytes.len());
    rng.fill(&mut bytes[start..end]);
    state
}

/// Says of each transaction its place in the order, its seed and its last state, and then what it sees.
fn race(parent: &mut Parent) {
    let (client, process) = (parent.connect(), parent.hear::<usize>());
    let space = Space::open_with(&client, NAME, &OpenOptions::new().cache(256 * page())).unwrap();
    let (order, barrier) =
        (client.open("order").unwrap(), client.barrier("race", PROCESSES as u32).unwrap());
    let transact = |seed: u64| {
        let (ranges, mut state) = (ranges_of(seed), seed);
        let mut guard = space.acquire_all(&ranges).unwrap();
        // Of two that overlap, the one that came first gets the lower number.
        let place = order.fetch_add(0, 1).unwrap();
        for range in &ranges {
            state = stir(state, guard.slice_mut(range.clone()).unwrap());
        }
        guard.release().unwrap();
        // Loads that race with releases keep faults, reading ahead and eviction going.
        let first = seed as usize * 37 % (PAGES - 30);
        (first..first + 30 * usize::from(seed.is_multiple_of(8)))
            .for_each(|it| _ = load(&space, it * page()..it * page() + 1));
        format!("{place} {seed} {state}")
    };
    barrier.wait().unwrap();
    let lines = thread::scope(|scope| {
        let run = |thread| {
            let first = 10_000 * (process * THREADS + thread) as u64;
            scope.spawn(move || (first..first + scaled(200, 10)).map(transact).collect::<Vec<_>>())
        };
        let threads: Vec<_> = (0..THREADS).map(run).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
    });
    space.barrier(&barrier).unwrap();
    parent.say(lines.join(","));
    parent.say(digest(&load(&space, 0..space.size())));
    parent.expect("leave");
}

fn racing_programs_match_a_model(setup: Setup) {
    let site = Site::striped(setup, PAGES, 2);
    site.rig.named("order", 8);
    let mut racers: [_; PROCESSES] = ["n1", "n2", "n3"].map(|via| site.rig.spawn_apart(via, race));
    racers.iter_mut().enumerate().for_each(|(process, racer)| racer.say(process));
    let lines = racers.each_mut().map(|racer| racer.hear::<String>()).join(",");
    let parse = |line: &str| line.split(' ').map(|it| it.parse().unwrap()).collect::<Vec<u64>>();
    let mut history: Vec<_> = lines.split(',').map(parse).collect();
    history.sort();
    assert_eq!(history.len(), PROCESSES * THREADS * scaled(200, 10));

    let mut model = vec![0; PAGES * page()];
    for entry in history {
        let stir = |state, range: Range<usize>| stir(state, &mut model[range]);
        assert_eq!(ranges_of(entry[1]).into_iter().fold(entry[1], stir), entry[2], "{entry:?}");
    }
    racers.iter_mut().for_each(|racer| assert_eq!(racer.hear::<u64>(), digest(&model)));
    for mut racer in racers {
        racer.say("leave");
        racer.finish();
    }
}
