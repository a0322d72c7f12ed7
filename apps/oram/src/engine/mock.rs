//! A holder that notes what it is asked, fails when told to, and can lose power.

use std::cell::RefCell;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use tempfile::TempDir;
use yonder::{Result, error};

use super::Engine;
use crate::file::StateFile;
use crate::holder::Holder;
use crate::shape::Shape;
use crate::state::State;

#[derive(Default)]
pub struct Memory {
    pub bytes: Vec<u8>,
    pub persisted: Vec<u8>,
    /// The kind and offsets of each read and write.
    pub seen: Vec<(&'static str, Vec<u64>)>,
    pub calls: usize,
    /// The calls that fail, by their number.
    pub failing: Range<usize>,
}

#[derive(Clone)]
pub struct Mock(Rc<RefCell<Memory>>);

impl Memory {
    fn call(&mut self) -> Result<()> {
        self.calls += 1;
        match self.failing.contains(&(self.calls - 1)) {
            true => Err(error!(TimedOut, "the holder is silent").uncertain(true)),
            false => Ok(()),
        }
    }
}

impl Holder for Mock {
    fn read(&mut self, offsets: &[u64], into: &mut [u8]) -> Result<()> {
        let mut memory = self.0.borrow_mut();
        memory.seen.push(("read", offsets.into()));
        into.fill(0xEE);
        memory.call()?;
        for (&offset, part) in offsets.iter().zip(into.chunks_mut(into.len() / offsets.len())) {
            part.copy_from_slice(&memory.bytes[offset as usize..][..part.len()]);
        }
        Ok(())
    }

    /// One that fails writes the first half of each part.
    fn write(&mut self, offsets: &[u64], from: &[u8]) -> Result<()> {
        let mut memory = self.0.borrow_mut();
        memory.seen.push(("write", offsets.into()));
        let outcome = memory.call();
        for (&offset, part) in offsets.iter().zip(from.chunks(from.len() / offsets.len())) {
            let part = &part[..if outcome.is_ok() { part.len() } else { part.len() / 2 }];
            memory.bytes[offset as usize..][..part.len()].copy_from_slice(part);
        }
        outcome
    }

    fn persist(&mut self, ranges: &[Range<u64>]) -> Result<()> {
        let memory = &mut *self.0.borrow_mut();
        memory.call()?;
        for range in ranges.iter().map(|range| range.start as usize..range.end as usize) {
            memory.persisted[range.clone()].copy_from_slice(&memory.bytes[range]);
        }
        Ok(())
    }
}

/// A holder and a folder, which outlast engines.
pub struct Site {
    pub shape: Shape,
    pub memory: Rc<RefCell<Memory>>,
    folder: TempDir,
}

impl Site {
    pub fn new(blocks: u64, block_size: usize) -> Self {
        let shape = Shape::new(blocks, block_size).unwrap();
        let bytes = vec![0; shape.region_size() as usize];
        let memory = Memory { persisted: bytes.clone(), bytes, ..Memory::default() };
        // The tests save thousands of times, which takes long on a disk.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        Self { shape, memory: Rc::new(memory.into()), folder }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    pub fn create(&self) -> Engine<Mock> {
        let (state, file) = (State::new(self.shape, "mock"), StateFile::create(&self.path()));
        Engine::create(state.unwrap(), Mock(self.memory.clone()), file.unwrap(), 128).unwrap()
    }

    pub fn open(&self) -> Result<Engine<Mock>> {
        let file = StateFile::open(&self.path())?;
        Engine::open(State::read(file.reader())?, Mock(self.memory.clone()), file, 128)
    }

    /// Has `count` calls fail, after `spared` more.
    pub fn fail(&self, spared: usize, count: usize) {
        let mut memory = self.memory.borrow_mut();
        let first = memory.calls + spared;
        memory.failing = first..first.saturating_add(count);
    }

    pub fn lose_power(&self) {
        let memory = &mut *self.memory.borrow_mut();
        memory.bytes.clone_from(&memory.persisted);
    }

    pub fn snapshot(&self) -> Vec<u8> {
        self.memory.borrow().bytes.clone()
    }

    /// What the holder has seen since this was last called.
    pub fn seen(&self) -> Vec<(&'static str, Vec<u64>)> {
        std::mem::take(&mut self.memory.borrow_mut().seen)
    }
}
