//! Many writers on several nodes, which are stopped and killed at any instruction.

use rustix::process::Signal;

use super::*;

cases!(on [shm, tcp, verbs]: all_readers_see_one_order);

/// Commits from two threads until it is killed, and says which commits have returned.
fn commit_for_ever(parent: &mut Parent) {
    let (client, first) = (parent.connect(), parent.hear::<u32>());
    std::thread::scope(|scope| {
        scope.spawn(|| keep_committing(client.clone(), first + 1, |_, _| {}));
        keep_committing(client.clone(), first, |at, id| println!("{at} {} {}", id.0, id.1));
    });
}

/// A long pause breaks a verbs link, or expels an embedded node. The commit is then in doubt, so the
/// writer goes on under another name.
fn keep_committing(mut client: Client, writer: u32, on_commit: impl Fn(u64, Id)) {
    for writer in (writer..).step_by(100).take(5) {
        let outcome = Log::open(&client, "log").and_then(|log| {
            (0..u32::MAX).map(|number| Id(writer, number)).try_for_each(|id| {
                let mut rng = rng(u64::from(id.0) << 32 | u64::from(id.1));
                let len = if rng.u8(..20) == 0 { rng.usize(..60 * KIB) } else { rng.usize(..200) };
                log.commit(id.entries(len)).map(|position| on_commit(position, id))
            })
        });
        match outcome.unwrap_err() {
            cause if cause.kind() == ErrorKind::Fenced => client = client.reconnect().unwrap(),
            cause if cause.to_string().contains("the link to node") => {}
            cause => panic!("{cause}"),
        }
    }
    panic!("its link keeps breaking");
}

struct Crowd {
    log: Log,
    readers: [(Reader, History); 2],
}

impl Crowd {
    /// Reads and trims until the log has gone round once more.
    fn lap(&mut self) {
        let goal = self.log.tail().unwrap() + self.log.size();
        let step = || {
            self.readers.iter_mut().for_each(|(reader, history)| history.catch_up(reader));
            self.log.trim(self.readers[0].0.position()).unwrap()
        };
        until("a lap", step, |&head| head > goal);
    }
}

fn all_readers_see_one_order(setup: Setup) {
    let site = Site::start(setup);
    let log = site.create(256 * KIB, LogOptions::new());
    let beside = Log::open(&site.cluster.attach("n2"), "log").unwrap();
    let readers = [&log, &beside].map(|log| (log.read(), History::default()));
    let (mut crowd, local) = (Crowd { log, readers }, Door::attached(&site.cluster.dir(), "n2"));
    let mut writers: Vec<_> = [&site.door, &site.door, &local]
        .map(|door| Actor::spawn(&site.cluster, door, commit_for_ever))
        .into();
    (0..).zip(&mut writers).for_each(|(index, writer)| writer.say(2 * index));
    while crowd.readers[0].1.last.len() < 6 {
        crowd.lap();
    }
    for writer in &writers[..scaled(3, 1) as usize] {
        writer.process().pause();
        crowd.lap();
        crowd.lap();
        writer.process().signal(Signal::CONT);
        crowd.lap();
    }
    let mut acknowledged = String::new();
    while let Some(writer) = writers.pop() {
        crowd.lap();
        writer.process().signal(Signal::KILL);
        assert_eq!(writer.process().finish().code, None, "a writer has failed");
        acknowledged += &writer.process().output();
    }

    // What the dead had sent may still land, so the readers are compared up to a last commit.
    crowd.readers.iter_mut().for_each(|(reader, history)| history.catch_up(reader));
    crowd.log.trim(crowd.readers[0].0.position()).unwrap();
    let end = crowd.log.commit(Id(9, 0).entries(0)).unwrap();
    let [one, other] = crowd.readers.map(|(mut reader, mut history)| {
        history.catch_up(&mut reader);
        history.seen.retain(|it| it.0 <= end);
        history.seen
    });
    assert!(one == other, "the readers disagree");
    let mut next = HashMap::new();
    for (_, Id(writer, number)) in &one {
        assert_eq!(next.insert(writer, number + 1).unwrap_or(0), *number, "a gap of {writer}");
    }
    let numbers =
        |line: &str| line.split(' ').map(str::parse).collect::<Result<Vec<u64>, _>>().ok();
    let commits: Vec<_> = acknowledged.lines().filter_map(numbers).collect();
    assert!(!commits.is_empty());
    for commit in commits {
        let found = one.binary_search_by_key(&commit[0], |it| it.0).map(|index| one[index].1);
        assert_eq!(found, Ok(Id(commit[1] as u32, commit[2] as u32)));
    }
}

/// Each lap of a durable log replaces its regions, and the writers that wait for one race to make it.
#[test]
fn writers_race_to_replace_regions() {
    let site = Site::plain();
    site.create(4 * KIB, LogOptions::new().overwrite().durable());
    std::thread::scope(|scope| {
        for (writer, node) in (0..).zip(["n1", "n2", "n1", "n2"]) {
            let log = Log::open(&site.cluster.attach(node), "log").unwrap();
            let hasty = move |number| loop {
                // A short timeout shortens the deference to the first of them.
                let log = log.with_timeout(Duration::ZERO);
                match log.commit(Id(writer, number).entries(900)) {
                    Err(cause) if cause.kind() == ErrorKind::TimedOut => {}
                    other => break other.map(drop).unwrap(),
                }
            };
            scope.spawn(move || (0..10).for_each(hasty));
        }
    });
    assert!(!History::of(Log::open(&site.client, "log").unwrap().read()).seen.is_empty());
    until("no region being left over", || names(&site.client).len(), |&it| it <= 9);
}
