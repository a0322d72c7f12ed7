//! Distributed shared memory.

mod basics;
mod caching;
mod command;
mod failures;
mod home_steps;
mod model;
mod release_steps;

use std::ops::Range;
use std::thread;
use std::time::Duration;

use yonder::{Client, ErrorKind};
use yonder_dsm::{Home, OpenOptions, Space, SpaceOptions};

use crate::harness::*;

const NAME: &str = "space";

fn page() -> usize {
    rustix::param::page_size()
}

fn bytes_of(pages: Range<usize>) -> Range<usize> {
    pages.start * page()..pages.end * page()
}

/// A space whose pages go in turn to homes on `n2` and `n3`, which are threads of the test.
struct Site {
    homes: Vec<Home>,
    rig: Rig,
}

impl Site {
    fn start(setup: Setup, pages: usize) -> Self {
        Self::striped(setup, pages, 1)
    }

    fn striped(setup: Setup, pages: usize, stripe: usize) -> Self {
        let rig = setup.start();
        let options = SpaceOptions::new(pages * page()).homes(2).stripe(stripe * page());
        let first = Home::create(&rig.cluster.attach("n2"), NAME, &options).unwrap();
        let second = Home::join(&rig.cluster.attach("n3"), NAME).unwrap();
        Self { homes: vec![first, second], rig }
    }

    fn open(&self) -> Space {
        open(&self.rig.sibling(), NAME)
    }

    fn open_with(&self, options: OpenOptions) -> Space {
        Space::open_with(&self.rig.sibling(), NAME, &options.any_address()).unwrap()
    }
}

/// Tests of several clusters share this process, so only actors map a space at its own address.
fn open(client: &Client, name: &str) -> Space {
    Space::open_with(client, name, &OpenOptions::new().any_address()).unwrap()
}

/// What plain loads see.
fn load(space: &Space, range: Range<usize>) -> Vec<u8> {
    assert!(range.end <= space.size());
    // SAFETY: the bytes are inside the mapping.
    range.map(|offset| unsafe { space.base().add(offset).read_volatile() }).collect()
}

/// A plain store, whether or not it is allowed.
fn store(space: &Space, offset: usize, byte: u8) {
    assert!(offset < space.size());
    // SAFETY: the byte is inside the mapping, and no slice of it is in use.
    unsafe { space.base().add(offset).write_volatile(byte) }
}

#[track_caller]
fn put(space: &Space, offset: usize, bytes: &[u8]) {
    let mut guard = space.acquire(offset..offset + bytes.len()).unwrap();
    guard.as_mut_slice().copy_from_slice(bytes);
    guard.release().unwrap();
}

/// Gives all of some ranges one value, in one release.
fn fill(space: &Space, ranges: &[Range<usize>], value: u8) -> yonder::Result<()> {
    let mut guard = space.acquire_all(ranges)?;
    for range in ranges {
        guard.slice_mut(range.clone())?.fill(value);
    }
    guard.release()
}

/// The value that all bytes of some ranges have, as a release is whole or absent.
#[track_caller]
fn sole_value(space: &Space, ranges: &[Range<usize>]) -> u8 {
    let mut values: Vec<_> = ranges.iter().flat_map(|range| load(space, range.clone())).collect();
    values.dedup();
    assert_eq!(values.len(), 1, "{ranges:?} hold a mixture: {values:?}");
    values[0]
}
