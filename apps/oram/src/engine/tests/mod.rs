//! The engine on a mock holder. The end-to-end tests have real ones.

mod accesses;
mod failures;
mod files;
mod tampering;

use yonder::{ErrorKind, Result};

use super::Engine;
use super::mock::{Mock, Site};

const SIZE: usize = 8;

fn put(engine: &mut Engine<Mock>, block: usize, value: u64) -> Result<()> {
    engine.write(block, &value.to_le_bytes())
}

fn get(engine: &mut Engine<Mock>, block: usize) -> Result<u64> {
    let mut bytes = [0xEE; SIZE];
    engine.read(block, &mut bytes).map(|()| u64::from_le_bytes(bytes))
}

fn peek(engine: &mut Engine<Mock>, block: usize) -> Result<u64> {
    let mut bytes = [0xEE; SIZE];
    engine.read_one_sided(block, &mut bytes).map(|()| u64::from_le_bytes(bytes))
}

/// Every block, on which both kinds of read must agree.
#[track_caller]
fn contents(engine: &mut Engine<Mock>) -> Vec<u64> {
    let blocks = 0..engine.state.shape.blocks;
    let peeked: Vec<_> = blocks.clone().map(|block| peek(engine, block).unwrap()).collect();
    assert_eq!(peeked, Vec::from_iter(blocks.map(|block| get(engine, block).unwrap())));
    peeked
}

/// A saved engine whose blocks hold their numbers plus 100, and those values.
fn filled(blocks: u64) -> (Site, Engine<Mock>, Vec<u64>) {
    let (site, values) = (Site::new(blocks, SIZE), Vec::from_iter(100..100 + blocks));
    let mut engine = site.create();
    values.iter().enumerate().for_each(|(block, &value)| put(&mut engine, block, value).unwrap());
    engine.save(true).unwrap();
    (site, engine, values)
}

#[track_caller]
fn fails<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let Err(error) = result else { panic!("it did not fail with {kind:?}") };
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}
