//! Stray writes to the regions of a log that is in use.

use yonder::Region;

use super::*;

fn region(site: &Site, end: &str) -> Region {
    site.client.open(names(&site.client).iter().find(|it| it.ends_with(end)).unwrap()).unwrap()
}

#[test]
fn a_wrong_length_moves_neither_tail_nor_head() {
    let site = Site::plain();
    let log = site.create(MIB, LogOptions::new());
    log.append("first").unwrap();
    region(&site, ":0:0").write(8, &100_000_u32.to_le_bytes()).unwrap();
    let mut reader = log.read();
    refused(reader.next_entry(), ErrorKind::Io, "position 0 is damaged");
    assert_eq!(log.trim(0).unwrap(), 0);
    assert_eq!((reader.position(), log.trim(log.tail().unwrap()).unwrap()), (64, 64));
    log.append("second").unwrap();
    assert_eq!(texts(log.read()), ["second"]);
}

#[test]
fn a_commit_avoids_a_mark_that_would_hide_it() {
    let site = Site::plain();
    let log = site.create(4 * KIB, LogOptions::new().overwrite());
    (0..65).for_each(|_| _ = log.append("old").unwrap());
    let tail = log.tail().unwrap();
    region(&site, ":0:0").write(tail % log.size(), &[0; 8]).unwrap();
    log.append("new").unwrap();
    assert_eq!(texts(log.read_from(tail).unwrap()), ["new"]);
}

#[test]
fn an_impossible_tail_or_sweep_is_refused() {
    let site = Site::plain();
    for (offset, change) in [(128, 508), (128, 8), (128, 1 << 62), (264, 1), (264, u64::MAX - 63)] {
        let log = site.create(4 * KIB, LogOptions::new().overwrite());
        region(&site, "log:log").fetch_add(offset, change).unwrap();
        let outcome = (0..100).try_for_each(|_| log.append([7; 100]).map(drop));
        refused(outcome, ErrorKind::Io, "control region is damaged");
        refused(log.read().next_entry(), ErrorKind::Io, "control region is damaged");
        Log::free(&site.client, "log").unwrap();
    }
}
