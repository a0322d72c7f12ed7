//! Durable logs, through restarts and damage.

use std::fs;
use std::path::PathBuf;

use super::stopping::{Gate, Stopping, at};
use super::*;

cases!(on [shm, tcp, verbs]: every_commit_outlasts_a_loss_of_power);

fn every_commit_outlasts_a_loss_of_power(setup: Setup) {
    let (mut site, mut rng, mut model) = (Site::start(setup), rng(2), vec![]);
    let mut log = site.create(16 * KIB, LogOptions::new().durable());
    for life in 0..scaled(3, 1) as u32 {
        for id in (0..scaled(20, 8) as u32).map(|number| Id(life, number)) {
            model.push((log.commit(id.entries(rng.usize(..2000))).unwrap(), id));
            if model.len() > 4 {
                model.drain(..2);
                log.trim(model[0].0).unwrap();
            }
        }
        let tail = log.tail().unwrap();
        site.cut_power_and_start_over();
        log = Log::open(&site.client, "log").unwrap();
        assert_eq!(History::of(log.read()).seen, model);
        assert_eq!((log.head().unwrap(), log.tail().unwrap()), (model[0].0, tail));
    }
}

#[test]
fn a_handle_from_before_a_restart_commits_nothing() {
    let mut site = Site::plain();
    let old = site.create(4 * KIB, LogOptions::new().durable());
    old.append("kept").unwrap();
    let mut actor = site.spawn(|parent| {
        let (client, gate) = (parent.connect(), Gate::new());
        let log = Log::open(&client, "log").unwrap();
        let writer = Stopping::start(gate, at("reserved"), move || log.append("late"));
        parent.say(writer.step());
        parent.expect("open");
        let opener = Stopping::start(gate, at("scanned"), move || Log::open(&client, "log"));
        parent.say(opener.step());
        parent.expect("go on");
        gate.open();
        refused(writer.join(), ErrorKind::Stale, "open it again");
        opener.join().unwrap().append("after a slow recovery").unwrap();
    });
    actor.expect("reserved");
    site.cluster.kill("n2");
    site.cluster.restart("n2");
    actor.say("open");
    actor.expect("scanned");
    let new = Log::open(&site.client, "log").unwrap();
    new.append("new").unwrap();
    actor.say("go on");
    actor.finish();
    refused(old.append("late"), ErrorKind::Stale, "open it again");
    assert_eq!(texts(new.read()), ["kept", "new", "after a slow recovery"]);
}

#[test]
fn a_restart_passes_no_reader_that_has_missed_nothing() {
    let mut site = Site::plain();
    let log = site.create(4 * KIB, LogOptions::new().durable());
    log.append("read").unwrap();
    let head = log.trim(log.tail().unwrap()).unwrap();
    let mut actor = site.spawn(|parent| {
        let log = Log::open(&parent.connect(), "log").unwrap();
        for log in vec![log; 4] {
            Stopping::start(Gate::new(), at("reserved"), move || log.append([0; 880])).step();
        }
        parent.say("reserved a lap");
        parent.expect("never");
    });
    actor.expect("reserved a lap");
    log.append("unread").unwrap();
    site.cut_power_and_start_over();
    assert_eq!(texts(Log::open(&site.client, "log").unwrap().read_from(head).unwrap()), ["unread"]);
}

/// The file of the region whose name ends in `end`.
fn file_of(site: &Site, end: &str) -> PathBuf {
    let mut paths =
        fs::read_dir(site.cluster.path("data/n2")).unwrap().map(|it| it.unwrap().path());
    let is_its =
        |path: &PathBuf| fs::read_to_string(path).is_ok_and(|it| it.contains(&format!("{end}\"")));
    paths.find(is_its).unwrap().with_extension("bytes")
}

fn change_file(site: &mut Site, end: &str, change: impl FnOnce(&mut [u8])) {
    site.cluster.cut_power();
    let path = file_of(site, end);
    let mut bytes = fs::read(&path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
    site.cluster.start_over(2);
    site.client = site.door.open().1;
}

/// One commit for each bit of a mark, a length and a checksum, and for each other byte of an entry.
#[test]
fn damage_is_reported_and_reading_goes_on() {
    let mut site = Site::plain();
    let log = site.create(256 * KIB, LogOptions::new().durable());
    // With its second bit cleared, a mark is that of a writer that never committed.
    let bits: Vec<_> = (0..160).filter(|&bit| bit != 1).chain((160..512).step_by(8)).collect();
    let positions: Vec<_> = bits.iter().map(|_| log.append([7; 43]).unwrap() as usize).collect();
    log.append("whole").unwrap();
    drop(log);
    change_file(&mut site, ":0:0", |bytes| {
        positions.iter().zip(&bits).for_each(|(at, bit)| bytes[at + bit / 8] ^= 1 << (bit % 8));
    });
    let mut reader = Log::open(&site.client, "log").unwrap().read();
    for (position, bit) in positions.into_iter().zip(bits) {
        // The base and the distance mean nothing in the mark of a first cell.
        match (32..56).contains(&bit) {
            true => assert_eq!(reader.next_entry().unwrap().unwrap().bytes, [7; 43]),
            false => refused(reader.next_entry(), ErrorKind::Io, &format!("{position} is damaged")),
        }
    }
    assert_eq!(texts(reader), ["whole"]);
}

/// The disk may have any of the words of a commit that had not returned.
#[test]
fn a_commit_that_a_crash_tore_is_dropped() {
    let mut site = Site::plain();
    let log = site.create(64 * KIB, LogOptions::new().durable());
    log.append("before").unwrap();
    let [first, second] = [[7; 100], [0; 100]].map(|entry| log.append(entry).unwrap() as usize);
    drop(log);
    change_file(&mut site, ":0:0", |bytes| {
        [first, second].into_iter().for_each(|mark| bytes[mark] = 1);
        bytes[first + 32..first + 40].fill(0);
        bytes[second + 64..].fill(0);
    });
    let log = Log::open(&site.client, "log").unwrap();
    log.append("after").unwrap();
    assert_eq!(texts(log.read()), ["before", "after"]);
}

#[test]
fn a_damaged_or_later_control_region_is_refused() {
    let mut site = Site::plain();
    site.create(4 * KIB, LogOptions::new().durable());
    change_file(&mut site, "log:log", |bytes| bytes[263] = 0xff);
    refused(Log::open(&site.client, "log"), ErrorKind::Io, "damaged");
    change_file(&mut site, "log:log", |bytes| bytes[14] = 2);
    refused(Log::open(&site.client, "log"), ErrorKind::Incompatible, "format 2, and this is 1");
}
