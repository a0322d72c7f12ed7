//! What a node reads of a visitor's memory, and what a visitor makes of another's word on a pool.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use yonder_fuzz::{Fuzz, script, steps, to_bytes, words};

use super::presence::{LINE_WORDS, LINES, PAGE_BYTES};
use super::{Extents, Key, Mapping, PoolView, TableView, Visitors, Window};
use crate::engine::Engine;
use crate::fixtures::{Fenced, operation};

/// Each step stores a word in the page. The first one's choice changes the page's size.
#[test]
fn presence_pages() {
    let store = |words: [u64; 2]| (0, to_bytes(&words));
    let seeds =
        [script([[0, 2], [16, 7], [17, 9]].map(store)), script([[1, 1], [0, 5000]].map(store))];
    Fuzz::from(seeds).mutations(300).run(|input| {
        let size =
            PAGE_BYTES - steps(input).next().map_or(0, |step| usize::from(step.0 / 128) * 4096);
        let (page, file) = Mapping::create("presence", size).unwrap();
        let (engine, visitors, (lifeline, _writer)) =
            (Engine::unattended().unwrap(), Visitors::default(), rustix::pipe::pipe().unwrap());
        let is_admitted = visitors.admit(&engine, [file, lifeline], Some("a".into())).is_ok();
        assert_eq!(is_admitted, size == PAGE_BYTES);
        let mut marks = std::collections::BTreeMap::new();
        for [place, value] in steps(input).map(|step| words(step.1)) {
            let place = place as usize % (size / 8);
            page.words()[place].store(value, Relaxed);
            marks.insert(place, value);
        }
        let word = |place| marks.get(&place).copied().unwrap_or(0);
        let shows_seven = |&place: &usize| {
            let (line, start) = (place / LINE_WORDS, place / LINE_WORDS * LINE_WORDS);
            (1..LINES).contains(&line)
                && line as u64 <= word(0)
                && word(start) != 0
                && [word(start), word(start + 1)].contains(&7)
        };
        assert_eq!(
            visitors.any_inside(7, "a"),
            is_admitted && (word(1) != 0 || marks.keys().any(shows_seven))
        );
        assert!(!visitors.any_inside(7, "b"), "a visitor has held up another tenant's memory");
        is_admitted
    });
}

/// The input is a window as a peer describes it, and then an operation through it.
#[test]
fn windows() {
    const POOL: u64 = 4096;
    let extents = Extents::new().unwrap();
    let keys = [(); 2].map(|()| extents.issue_pass().unwrap());
    let (pool, file) = Mapping::create("pool", POOL as usize).unwrap();
    let table = Arc::new(TableView::open(extents.share_table().unwrap()).unwrap());
    let view = Arc::new(PoolView::open(file, table).unwrap());
    let seeds = [[0, 0, 64, 128, 1, 8, 100], [0, 0, 4032, 64, 2, 56, 8], [0, 0, 0, POOL, 0, 1, 8]];
    Fuzz::from(seeds.map(|seed| to_bytes(&seed))).run(|input| {
        let [slot, tag, start, size, kind, offset, len] = words(input);
        let key = Key { slot: slot as u32, tag: keys[0].tag ^ tag };
        let Ok(window) = Window::new(view.clone(), key, keys[1], start, size) else { return false };
        let (op, len) = operation(kind, (len % (2 * POOL)) as usize);
        let local = Fenced::new(len);
        // SAFETY: the local memory has that size, and only this thread uses the pool.
        let (is_done, after) = unsafe {
            pool.base().write_bytes(0, POOL as usize);
            let is_done = window.execute(op, offset, local.base(), len).is_ok();
            (is_done, std::slice::from_raw_parts(pool.base(), POOL as usize))
        };
        window.evict(offset, len as u64);
        let is_live = keys.contains(&key);
        assert!(!is_done || (is_live && offset + len as u64 <= size && start + size <= POOL));
        let changed =
            if is_done { (start + offset) as usize..(start + offset) as usize + len } else { 0..0 };
        let rest = [&after[..changed.start], &after[changed.end..]].concat();
        assert!(rest == vec![0; rest.len()], "memory has changed outside the range");
        is_done
    });
}
