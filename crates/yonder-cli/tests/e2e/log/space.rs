//! Full logs, and the cleaner.

use super::stopping::{Gate, Stopping, at};
use super::*;

/// Commits until the log is full, and returns how many fitted.
fn fill(log: &Log, writer: u32, len: usize) -> u32 {
    let hasty = log.with_timeout(Duration::from_millis(5));
    let commit = |number| hasty.commit(Id(writer, number).entries(len));
    let (count, refusal) = (0..).find_map(|it| Some((it, commit(it).err()?))).unwrap();
    refused(Err::<(), _>(refusal), ErrorKind::TimedOut, "full");
    count
}

#[test]
fn entries_take_space_by_their_length() {
    let site = Site::plain();
    for (len, least, most) in [(20, 1024, 1024), (1000, 53, 56), (10_000, 5, 5)] {
        let log = site.create(64 * KIB, LogOptions::new());
        let count = fill(&log, 0, len);
        assert!((least..=most).contains(&count), "{count} of {len} bytes");
        assert_eq!(History::of(log.read()).seen.len(), count as usize);
        Log::free(&site.client, "log").unwrap();
    }
    let (log, mut positions) = (site.create(64 * KIB, LogOptions::new()), vec![]);
    let endless = std::iter::repeat([[7; 16]]);
    let outcome = log.with_timeout(Duration::ZERO).commit_many(endless, &mut positions);
    refused(outcome, ErrorKind::TimedOut, "full");
    assert!(positions.len() > 64 * KIB / 21, "{} fitted", positions.len());
}

#[test]
fn a_writer_waits_for_a_trim() {
    let site = Site::plain();
    let log = site.create(8 * KIB, LogOptions::new());
    let count = fill(&log, 0, 700);
    (0..50).for_each(|_| assert_eq!(fill(&log, 1, 700), 0));
    let (mut behind, end) = (log.read_from(0).unwrap(), log.tail().unwrap());
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| log.commit(Id(2, 0).entries(700)).unwrap());
        assert_eq!(History::of(log.read()).seen.len(), count as usize);
        assert_eq!(log.trim(end).unwrap(), end);
        assert_eq!(waiter.join().unwrap(), end, "the refused commits have left no hole");
    });
    assert_eq!(History::of(log.read()).seen, [(end, Id(2, 0))]);
    refused(behind.next_entry(), ErrorKind::OutOfRange, &format!("oldest that is kept is {end}"));
    refused(log.read_from(0), ErrorKind::OutOfRange, "trimmed");
    assert_eq!(log.trim(0).unwrap(), end);
}

#[test]
fn an_overwritten_reader_is_told() {
    let site = Site::plain();
    let log = site.create(8 * KIB, LogOptions::new().overwrite());
    log.commit(Id(0, 0).entries(9)).unwrap();
    let (mut started, mut unstarted) = (log.read(), log.read());
    History::default().catch_up(&mut started);
    (1..=100).for_each(|number| _ = log.commit(Id(0, number).entries(300)).unwrap());
    refused(started.next_entry(), ErrorKind::OutOfRange, "trimmed");

    let first = unstarted.next_entry().unwrap().unwrap().position;
    assert_eq!(first, log.head().unwrap());
    assert!(log.tail().unwrap() - first > 6 * KIB as u64, "too much was dropped");
}

/// A region's marks count its laps in 16 bits.
#[test]
fn a_small_log_outlives_its_counters() {
    let site = Site::plain();
    let log = site.create(4 * KIB, LogOptions::new().overwrite());
    let (first, mut reader) = (names(&site.client), log.read());
    // Four of these fill a lap, so each cell has the same use in every lap.
    let entry = noise(0, 880);
    while reader.position() < 33_000 * log.size() {
        let position = log.append(&entry).unwrap();
        let found = reader.next_entry().unwrap().unwrap();
        assert!(found.position == position && found.bytes == entry);
    }
    let kept = names(&site.client).into_iter().filter(|name| first.contains(name));
    assert_eq!(kept.collect::<Vec<_>>(), ["log:log"]);
}

#[test]
fn writers_that_die_waiting_do_not_fill_the_log() {
    let site = Site::plain();
    let log = site.create(8 * KIB, LogOptions::new());
    fill(&log, 0, 500);
    let mut actor = site.spawn(|parent| {
        let log = Log::open(&parent.connect(), "log").unwrap();
        for log in vec![log; 12] {
            Stopping::start(Gate::new(), at("reserved"), move || log.append([0; 2000])).step();
        }
        parent.say("reserved three laps");
        parent.expect("never");
    });
    actor.expect("reserved three laps");
    drop(actor);

    let (mut reader, mut history) = (log.read(), History::default());
    history.catch_up(&mut reader);
    log.trim(reader.position()).unwrap();
    let position = log.commit(Id(1, 0).entries(2000)).unwrap();
    assert!(position > 3 * log.size());
    history.catch_up(&mut reader);
    assert_eq!(history.seen.last(), Some(&(position, Id(1, 0))));
}
