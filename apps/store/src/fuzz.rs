//! What the store reads from files, from memory and from its peers.

use yonder_fuzz::Fuzz;

use crate::manifest::Manifest;
use crate::place::Place;
use crate::record::{Draft, Header, ID, Salt};
use crate::wire::{Exchange, Request, Size, decode, encode};

/// The checksum is mended after each mutation, so that the decoder behind it is reached.
#[test]
fn manifests() {
    Fuzz::from([&include_bytes!("../samples/manifest").as_slice()[32..]]).run(|body| {
        let sum = xxhash_rust::xxh3::xxh3_64(body).to_le_bytes();
        let bytes = [b"yonder-store-v:\x01", &sum[..], &(body.len() as u64).to_le_bytes(), body];
        let Ok(manifest) = Manifest::decode(&bytes.concat()) else { return false };
        let on_nodes: u64 = (0..manifest.nodes.len()).map(|it| manifest.bytes_led_by(it)).sum();
        assert_eq!(on_nodes, manifest.capacity());
        assert_eq!(Manifest::decode(&manifest.encode()).unwrap(), manifest);
        true
    });
}

/// A guided fuzzer learns the checksums from their comparisons, so any fields can be accepted.
#[test]
fn records() {
    let (sample, at) = (include_bytes!("../samples/record"), Place::new(3, 128, 128));
    Fuzz::from([&sample[..]]).run(|bytes| {
        let Some((header, key)) = Salt(77).header(at, bytes) else { return false };
        let Some(value) = Salt(77).value(&header, bytes) else { return false };
        let (Header { id, stamp, kind, .. }, mut again) = (header, vec![]);
        Salt(77).encode(&mut again, (at, 0), Draft { id, stamp, kind, key, value });
        assert_eq!(again[ID as usize..], bytes[ID as usize..header.len()]);
        true
    });
}

#[test]
fn requests() {
    let wants = vec![(Size { len: 64, is_for_deletion: false }, 3)];
    let exchange = Request::Exchange(Exchange { wants, ..Exchange::default() });
    let seeds = [encode(&Request::Look, &[b"a", b"bc"]), encode(&exchange, &[b"key"])];
    Fuzz::from(seeds).most_bytes(4 << 20).run(|bytes| {
        let Ok((request, parts)) = decode::<Request>(bytes) else { return false };
        assert_eq!(decode::<Request>(&encode(&request, &parts)).unwrap().1, parts);
        true
    });
}
