//! Random operations, compared with the same ones on a plain vector.

use std::ops::Range;

use fastrand::Rng;
use yonder::{Batch, Client, Region, RegionOptions};

use crate::harness::*;

cases!(random_operations_match_a_model);

/// A region and what it should hold.
struct Pair {
    region: Region,
    model: Vec<u8>,
}

impl Pair {
    fn new(rig: &Rig, rng: &mut Rng) -> Self {
        let size = 8 + length(rng, 300 * KIB);
        let mut nodes = ["n1", "n2", "n3"];
        rng.shuffle(&mut nodes);
        let options = RegionOptions::new().on(nodes.into_iter().take(rng.usize(1..=3)));
        Self { region: rig.create(size, &options), model: vec![0; size] }
    }

    fn range(&self, rng: &mut Rng) -> Range<usize> {
        let len = length(rng, self.model.len());
        let start = rng.usize(..=self.model.len() - len);
        start..start + len
    }

    fn write(&mut self, client: &Client, rng: &mut Rng) {
        let range = self.range(rng);
        let (region, offset) = (&self.region, range.start as u64);
        let bytes = &mut self.model[range];
        rng.fill(bytes);
        match rng.u8(..4) {
            0 => region.write(offset, bytes).unwrap(),
            1 => Batch::new().write(region, offset, bytes).run().unwrap(),
            2 => drop(region.write_async(offset, bytes.to_vec()).wait().unwrap()),
            _ => {
                let mut buffer = client.buffer(bytes.len()).unwrap();
                buffer.copy_from_slice(bytes);
                region.write_async(offset, buffer).wait().unwrap();
            }
        }
    }

    fn read(&self, client: &Client, rng: &mut Rng) {
        let range = self.range(rng);
        let (region, offset) = (&self.region, range.start as u64);
        let mut bytes = vec![0xEE; range.len()];
        match rng.u8(..4) {
            0 => region.read(offset, &mut bytes).unwrap(),
            1 => Batch::new().read(region, offset, &mut bytes).run().unwrap(),
            2 => bytes = region.read_async(offset, bytes).wait().unwrap(),
            _ => {
                let buffer = client.buffer(range.len()).unwrap();
                bytes = region.read_async(offset, buffer).wait().unwrap().to_vec();
            }
        }
        assert_same(&bytes, &self.model[range]);
    }

    fn atomic(&mut self, rng: &mut Rng) {
        let at = rng.usize(..self.model.len() / 8) * 8;
        let (old, operand) = (word(&self.model, at), rng.u64(..));
        let (former, new) = match rng.u8(..3) {
            0 => (self.region.fetch_add(at as u64, operand), old.wrapping_add(operand)),
            1 => (self.region.compare_swap(at as u64, old, operand), operand),
            _ => (self.region.compare_swap(at as u64, !old, operand), old),
        };
        assert_eq!(former.unwrap(), old);
        self.model[at..at + 8].copy_from_slice(&new.to_ne_bytes());
    }
}

/// Up to `most`, with every order of magnitude about as likely as the next.
fn length(rng: &mut Rng, most: usize) -> usize {
    let bits = rng.u32(..=most.ilog2() + 1);
    rng.usize(..=most.min(1 << bits))
}

fn random_operations_match_a_model(setup: Setup) {
    let rig = setup.start();
    let rng = &mut rng(setup.link as u64 * 2 + setup.kind as u64);
    let mut pairs: Vec<_> = (0..6).map(|_| Pair::new(&rig, rng)).collect();
    for _ in 0..scaled(4000, 200) {
        let pair = rng.choice(&mut pairs).unwrap();
        match rng.u8(..40) {
            0..16 => pair.write(&rig.client, rng),
            16..30 => pair.read(&rig.client, rng),
            30..39 => pair.atomic(rng),
            _ => {
                assert_same(&contents(&pair.region), &pair.model);
                *pair = Pair::new(&rig, rng);
            }
        }
    }
    pairs.iter().for_each(|pair| assert_same(&contents(&pair.region), &pair.model));
}
