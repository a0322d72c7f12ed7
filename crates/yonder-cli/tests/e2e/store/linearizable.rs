//! Checks the history of one key whose puts all differ, by Gibbons and Korach's zones.

use std::collections::HashMap;

pub type Time = u64;

/// A put, or a get that found its value. A put that may have happened never ends.
#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub value: u64,
    pub is_put: bool,
    pub start: Time,
    pub end: Time,
}

/// A value is the key's from the first end to the last start among its entries. If it has no such
/// stretch, it needs some moment between the two.
pub fn check(history: &[Entry]) -> Result<(), String> {
    let puts = history.iter().filter(|entry| entry.is_put);
    let mut zones: HashMap<_, _> =
        puts.map(|put| (put.value, (put.start, put.end, put.start))).collect();
    for get in history.iter().filter(|entry| !entry.is_put) {
        let zone = zones.get_mut(&get.value).filter(|zone| zone.0 <= get.end);
        let zone = zone.ok_or_else(|| format!("nobody had put what {get:?} found"))?;
        (zone.1, zone.2) = (zone.1.min(get.end), zone.2.max(get.start));
    }
    let zones = zones.into_iter().map(|(value, zone)| (zone.1, zone.2, value));
    let (mut stretches, moments): (Vec<_>, Vec<_>) = zones.partition(|zone| zone.0 < zone.1);
    stretches.sort_unstable();
    let overlap = stretches.windows(2).find(|pair| pair[1].0 < pair[0].1).map(|it| (it[0], it[1]));
    let smothered = moments.into_iter().find_map(|moment| {
        let around = stretches[..stretches.partition_point(|it| it.0 < moment.1)].last()?;
        (moment.0 < around.1).then_some((*around, moment))
    });
    overlap
        .or(smothered)
        .map_or(Ok(()), |(one, other)| Err(format!("{other:x?} is inside {one:x?}")))
}

#[test]
fn it_rejects_stale_future_and_returning_values() {
    let passes = |entries: &[(bool, u64, Time, Time)]| {
        let entry = |&(is_put, value, start, end)| Entry { value, is_put, start, end };
        check(&entries.iter().map(entry).collect::<Vec<_>>()).is_ok()
    };
    let (put, get, first) = (true, false, (true, 1, 0, 1));
    assert!(passes(&[first, (put, 2, 2, 9), (get, 1, 3, 4), (get, 2, 5, 6)]));
    assert!(passes(&[first, (put, 2, 2, Time::MAX), (get, 1, 50, 60)]));
    assert!(!passes(&[first, (put, 2, 2, 9), (get, 2, 3, 4), (get, 1, 5, 6)]));
    assert!(!passes(&[first, (put, 2, 2, 3), (get, 1, 4, 5)]));
    assert!(!passes(&[first, (get, 2, 2, 3), (put, 2, 4, 5)]));
    assert!(!passes(&[first, (get, 3, 2, 3)]));
}
