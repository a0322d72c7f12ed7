//! The containers against the standard library's, in a heap that is often full. Miri runs these too.

use std::collections::BTreeMap;

use yonder::ErrorKind::OutOfMemory;

use super::*;
use crate::heap::tests::with_heap;
use crate::{plain, portable};

const STEPS: usize = if cfg!(miri) { 1500 } else { 100_000 };

fn with<T: Portable>(size: usize, work: impl FnOnce(Mut<'_, T>)) {
    with_heap(size, |heap| {
        // SAFETY: nothing else has the heap.
        let heap = unsafe { heap.alone() };
        // SAFETY: the value stays with this heap, and is emptied.
        let mut value: T = unsafe { Empty.build(heap) }.unwrap();
        work(Mut { value: &mut value, heap });
        Mut { value: &mut value, heap }.set(Empty).unwrap();
    });
}

/// Whether it was done. Only a full segment may refuse.
fn done<T>(result: Result<T>, refusals: &mut usize) -> bool {
    result
        .inspect_err(|error| assert_eq!(error.kind(), OutOfMemory))
        .inspect_err(|_| *refusals += 1)
        .is_ok()
}

#[test]
fn a_map_of_vectors_matches_its_model() {
    with::<HashMap<ByteString, Vector<u32>>>(24 << 10, |mut map| {
        let (mut rng, mut model, mut refusals) = (fastrand::Rng::with_seed(1), BTreeMap::new(), 0);
        for step in 0..STEPS as u32 {
            let key = "k".repeat(rng.usize(..4)) + &rng.u8(..40).to_string();
            let (key, values) = (key.as_bytes(), vec![step; rng.usize(..150)]);
            match rng.u8(..100) {
                0 => {
                    map.retain(|key, mut value| value.pop().is_some() && key.len() > 2);
                    model.retain(|key: &Vec<u8>, value: &mut Vec<u32>| {
                        value.pop().is_some() && key.len() > 2
                    });
                }
                1..35 => assert_eq!(map.remove(key), model.remove(key).is_some()),
                35..70 => {
                    let inserted = map.insert(key, &values);
                    if done(inserted.clone(), &mut refusals) {
                        assert_eq!(inserted.unwrap(), model.insert(key.to_vec(), values).is_none());
                    }
                }
                _ => {
                    let Ok(mut entry) = map.entry(key) else { continue };
                    let known = model.entry(key.to_vec()).or_default();
                    known.extend(done(entry.push(step), &mut refusals).then_some(step));
                }
            }
            assert_eq!(
                (map.len(), map.get(key).map(|it| &it[..])),
                (model.len(), model.get(key).map(|it| &it[..]))
            );
        }
        assert_eq!(
            map.iter()
                .map(|(key, value)| (key.to_vec(), value.to_vec()))
                .collect::<BTreeMap<_, _>>(),
            model
        );
        assert!(refusals > 0);
    });
}

#[test]
fn a_map_whose_keys_come_and_go_does_not_grow() {
    with::<HashMap<u64, u64>>(16 << 10, |mut map| {
        for key in 0..STEPS as u64 {
            assert!(map.insert(&key, !key).unwrap());
            assert_eq!(map.remove(&key.wrapping_sub(100)), key >= 100);
            assert_eq!(map[&key.saturating_sub(99)], !key.saturating_sub(99));
        }
    });
}

#[test]
fn a_vector_can_fill_its_segment() {
    with::<Vector<u64>>(16 << 10, |mut vector| {
        let count = (0..).take_while(|&number| vector.push(number).is_ok()).count() as u64;
        assert!(vector.iter().copied().eq(0..count));
        assert!(count as usize * 8 > (16 << 10) - size_of::<crate::Heap>() - 32);
        assert_eq!(vector.reserve(usize::MAX).unwrap_err().kind(), OutOfMemory);
    });
}

plain! {
    #[derive(Debug, PartialEq)]
    #[repr(align(64))]
    struct Point { x: f32, seen: bool }
}

portable! {
    struct Tree { label: ByteString, points: Vector<Point>, children: [Vector<Tree>; 2], marks: HashMap<[u8; 2], ()> }
}

#[test]
fn structs_nest_and_are_freed_with_all_that_they_hold() {
    with::<Tree>(16 << 10, |mut tree| {
        let mut children = tree.field(Tree::children);
        let mut right = children.at(1).unwrap();
        let mut child = right.push(Empty).unwrap();
        child.field(Tree::label).set("le").unwrap();
        child.field(Tree::label).bytes().extend_from_slice(b"af").unwrap();
        child.field(Tree::marks).insert(b"ok", ()).unwrap();
        child.field(Tree::points).push(Point { x: 1.0, seen: false }).unwrap().seen = true;
        let child = &tree.children[1][0];
        assert_eq!(
            (&child.label[..], &child.points[..]),
            (&b"leaf"[..], &[Point { x: 1.0, seen: true }][..])
        );
        assert!(child.marks.contains_key(b"ok") && child.points.as_ptr().is_aligned());
    });
}

/// Programs of different builds rely on both, so a change needs a new version in the description.
#[test]
fn layouts_and_hashes_are_fixed() {
    assert_eq!(
        Description::of::<Tree>(),
        "rust-1 Tree(144/8) { label: ByteString; points: Vector<Point(64/64) { x: f32; seen: bool; }>; \
         children: [Vector<Tree#0>; 2]; marks: HashMap<[u8; 2], ()>; }"
    );
    // The first of SipHash-1-3's published vectors.
    let seed = [0x0706_0504_0302_0100, 0x0f0e_0d0c_0b0a_0908];
    assert_eq!(<ByteString as Key>::hash(b"", seed), 0xabac_0158_050f_c4dc);
    assert_eq!(<u16 as Key>::hash(&0x0201, seed), <ByteString as Key>::hash(&[1, 2], seed));
}
