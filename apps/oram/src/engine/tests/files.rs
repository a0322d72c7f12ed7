//! The state's file.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;
use crate::file::StateFile;
use crate::state::State;

/// Format 1, which every later build must open. Its 64 blocks hold their numbers plus 100, and some
/// are in the stash.
const SAMPLE_STATE: &[u8] = include_bytes!("../../../samples/1.state");
const SAMPLE_REGION: &[u8] = include_bytes!("../../../samples/1.region");

#[test]
fn the_sample_opens() {
    let site = Site::new(64, SIZE);
    fs::write(site.path(), SAMPLE_STATE).unwrap();
    site.memory.borrow_mut().bytes = SAMPLE_REGION.into();
    let mut engine = site.open().unwrap();
    assert!(!engine.state.positions.stash().is_empty());
    assert_eq!(contents(&mut engine), Vec::from_iter(100..164));
}

#[test]
fn every_flipped_bit_cut_and_addition_is_refused() {
    let refused = |bytes: &[u8]| {
        let kind = State::read(bytes).err().expect("a damaged file was read").kind();
        assert!(matches!(kind, ErrorKind::InvalidInput | ErrorKind::Incompatible), "{kind:?}");
    };
    for at in 0..SAMPLE_STATE.len() {
        let (before, after) = SAMPLE_STATE.split_at(at);
        (0..8).for_each(|bit| refused(&[before, &[after[0] ^ 1 << bit], &after[1..]].concat()));
        refused(before);
        refused(&[before, &after[1..]].concat());
        refused(&[before, b"\r", after].concat());
    }
    refused(&[SAMPLE_STATE, b"\n"].concat());
}

#[test]
fn a_later_format_is_named() {
    let mut bytes = SAMPLE_STATE.to_vec();
    bytes[8] = 2;
    fails(State::read(&bytes[..]), ErrorKind::Incompatible, "format 2, and this build reads only");
}

#[test]
fn an_old_copy_is_refused_and_harms_nothing() {
    let (site, mut engine, mut values) = filled(16);
    let mut copies = vec![fs::read(site.path()).unwrap()];
    put(&mut engine, 3, 7).unwrap();
    values[3] = 7;
    engine.save(false).unwrap();
    drop(engine);
    copies.push(fs::read(site.path()).unwrap());
    // An opening alone outdates them, since its accesses show leaves.
    drop(site.open().unwrap());
    let (latest, region) = (fs::read(site.path()).unwrap(), site.snapshot());
    for copy in copies {
        fs::write(site.path(), copy).unwrap();
        fails(site.open(), ErrorKind::Stale, "out of date");
        assert_eq!(site.snapshot(), region);
    }
    fs::write(site.path(), latest).unwrap();
    assert_eq!(contents(&mut site.open().unwrap()), values);
}

#[test]
fn a_save_that_cannot_write_keeps_the_last_and_the_blocks() {
    let (site, mut engine, mut values) = filled(16);
    let (saved, draft) = (fs::read(site.path()).unwrap(), site.path().with_extension("saving"));
    fs::create_dir(&draft).unwrap();
    put(&mut engine, 3, 7).unwrap();
    values[3] = 7;
    fails(engine.save(true), ErrorKind::AlreadyExists, "state.saving");
    assert_eq!(fs::read(site.path()).unwrap(), saved);
    assert_eq!(contents(&mut engine), values);

    fs::remove_dir(&draft).unwrap();
    engine.save(true).unwrap();
    drop(engine);
    assert_eq!(contents(&mut site.open().unwrap()), values);
}

#[test]
fn the_file_is_private_and_has_one_opener() {
    let (site, mut engine, _) = filled(4);
    let [link, draft, other] = ["link", "saving", "other"].map(|it| site.path().with_extension(it));
    symlink(site.path(), &link).unwrap();
    fs::write(&other, "not the key").unwrap();
    symlink(&other, &draft).unwrap();
    engine.save(true).unwrap();
    assert_eq!(fs::read(other).unwrap(), b"not the key");
    assert_eq!(site.path().metadata().unwrap().permissions().mode() & 0o777, 0o600);

    fails(StateFile::open(&link), ErrorKind::Busy, "open already");
    drop(engine);
    assert_eq!(StateFile::open(&link).unwrap().path(), site.path().canonicalize().unwrap());
}
