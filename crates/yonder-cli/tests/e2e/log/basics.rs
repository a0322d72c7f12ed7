//! Committing, reading and trimming, with nobody failing.

use super::*;

cases!(on [shm, tcp, verbs]: a_log_matches_a_model_as_it_wraps);

fn a_log_matches_a_model_as_it_wraps(setup: Setup) {
    let (site, mut rng) = (Site::start(setup), rng(1));
    let log = site.create(16 * KIB, LogOptions::new());
    let other = Log::open(&site.cluster.attach("n2"), "log").unwrap();
    let (mut reader, mut history, mut model) = (other.read(), History::default(), vec![]);
    for round in 0..scaled(400, 60) as u32 {
        let count = rng.u32(1..=3);
        let most = [20, 200, log.max_entry_len() / count as usize - 30][rng.usize(..3)];
        let ids: Vec<_> = (0..count).map(|index| Id(0, 3 * round + index)).collect();
        let mut positions = vec![];
        let transactions = ids.iter().map(|id| id.entries(rng.usize(1..=most)));
        log.commit_many(transactions, &mut positions).unwrap();
        model.extend(positions.into_iter().zip(ids));
        history.catch_up(&mut reader);
        assert_eq!(reader.position(), log.tail().unwrap());

        // Inside a transaction, which is then kept.
        let kept = &model[model.len() - rng.usize(1..=count as usize)..];
        assert_eq!(other.trim(kept[0].0 + rng.u64(..2)).unwrap(), kept[0].0);
        assert_eq!(History::of(log.read()).seen, kept);
    }
    assert_eq!(history.seen, model);
    assert!(log.tail().unwrap() > 2 * log.size());
}

#[test]
fn an_entry_is_any_bytes_up_to_the_limit() {
    let site = Site::plain();
    let log = site.create(64 * MIB, LogOptions::new());
    assert_eq!(log.max_entry_len(), 16 * MIB);
    let lens = (0..130).chain([8191, 8192, MIB, 16 * MIB]);
    let mut entries: Vec<_> = lens.map(|len| noise(len as u64, len)).collect();
    entries.extend([vec![0; 500], vec![0xff; 500]]);
    let positions: Vec<_> = entries.iter().map(|entry| log.append(entry).unwrap()).collect();

    refused(log.append(vec![0; 16 * MIB + 1]), ErrorKind::TooLarge, "16777216");
    refused(log.commit([vec![0; 16 * MIB - 3], vec![]]), ErrorKind::TooLarge, "16777216");
    refused(log.commit([""; 0]), ErrorKind::InvalidInput, "needs an entry");
    let mut reader = log.read();
    for (position, bytes) in positions.into_iter().zip(entries) {
        let entry = reader.next_entry().unwrap().unwrap();
        assert_eq!((entry.position, entry.ends_transaction), (position, true));
        assert_same(entry.bytes, &bytes);
    }
    assert_eq!(reader.next_entry().unwrap(), None);
}

#[test]
fn a_reader_starts_at_any_entry() {
    let site = Site::plain();
    let log = site.create(4 * KIB, LogOptions::new());
    let all = ["a".repeat(300), "b".repeat(400), String::new(), "d".into(), "e".into()];
    log.commit(&all[..4]).unwrap();
    log.append(&all[4]).unwrap();
    let mut reader = log.read();
    for index in 0..all.len() {
        assert_eq!(texts(log.read_from(reader.position()).unwrap()), all[index..]);
        let position = reader.next_entry().unwrap().unwrap().position;
        assert_eq!(texts(log.read_from(position).unwrap()), all[index..]);
        assert_eq!(texts(log.read_from(position + 1).unwrap()), all[index + 1..]);
    }
    let tail = log.tail().unwrap();
    refused(log.read_from(tail + 1), ErrorKind::InvalidInput, &format!("tail, at {tail}"));
    refused(log.trim(u64::MAX), ErrorKind::InvalidInput, "past the tail");

    let mut follower = log.read_from(tail).unwrap();
    assert_eq!(follower.wait(Duration::from_millis(5)).unwrap(), None);
    std::thread::scope(|scope| {
        scope.spawn(|| log.append("new").unwrap());
        assert_eq!(follower.wait(PATIENCE).unwrap().unwrap().bytes, b"new");
    });
}

#[test]
fn a_refused_transaction_ends_a_series_after_those_before_it() {
    let site = Site::plain();
    let (log, mut positions) = (site.create(4 * KIB, LogOptions::new()), vec![]);
    let series = [vec!["a".to_owned()], vec!["b".into(), "c".repeat(1024)], vec!["d".into()]];
    refused(log.commit_many(series, &mut positions), ErrorKind::TooLarge, "1024");
    assert_eq!((positions.len(), texts(log.read())), (1, vec!["a".into()]));
}

#[test]
fn the_holder_takes_no_part() {
    let site = Site::plain();
    let log = site.create(64 * KIB, LogOptions::new().overwrite());
    let wrap =
        |from| (from..from + 200).for_each(|it| _ = log.commit(Id(0, it).entries(900)).unwrap());
    wrap(0);
    site.cluster.pause("n2");
    wrap(200);
    let last = History::of(log.read()).seen.pop();
    site.cluster.resume("n2");
    assert_eq!(last.unwrap().1, Id(0, 399));
}

#[test]
fn a_log_moves_with_its_regions() {
    let site = Site::plain();
    let log = site.create(8 * KIB, LogOptions::new().overwrite());
    log.append("before").unwrap();
    site.client.drain("n2").unwrap();
    log.append("after").unwrap();
    assert_eq!(texts(log.read()), ["before", "after"]);
}

#[test]
#[ignore = "needs a verbs device"]
fn a_log_works_with_nic_atomics_over_verbs() {
    let site = Site::start(Setup::new(Link::Verbs, Kind::Embedded));
    let log = site.create(4 * KIB, LogOptions::new().overwrite().atomics(yonder::Atomics::Nic));
    (0..20).for_each(|number| _ = log.commit(Id(0, number).entries(600)).unwrap());
    assert_eq!(History::of(log.read()).seen.last().unwrap().1, Id(0, 19));
}
