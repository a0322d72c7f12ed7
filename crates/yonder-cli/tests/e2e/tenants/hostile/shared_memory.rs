//! Clients that damage the memory which they share with their daemon.

use std::fs::{self, File};
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use rustix::fs::{FallocateFlags, MemfdFlags, SealFlags};
use rustix::io::Errno;
use yonder::ErrorKind::{InvalidInput, PermissionDenied, Stale};

use super::*;

links!([shm, tcp]: files_cannot_be_resized_and_holes_harm_nobody);
links!([shm]: only_a_tenants_own_pools_are_handed_out);
links!([shm, tcp, encrypted, verbs]: scribbling_over_every_mapping_harms_nobody);

/// A page in which a process shows what it is accessing, and its lifeline's two ends.
fn presence(seals: SealFlags) -> ([OwnedFd; 2], OwnedFd) {
    let flags = MemfdFlags::ALLOW_SEALING | MemfdFlags::CLOEXEC;
    let page = File::from(rustix::fs::memfd_create("presence", flags).unwrap());
    // It claims to be inside everything, for ever.
    page.write_all_at(&[0xFF; 64 * KIB], 0).unwrap();
    rustix::fs::fcntl_add_seals(&page, seals).unwrap();
    let (reader, writer) = std::io::pipe().unwrap();
    ([page.into(), reader.into()], writer.into())
}

const SEALED: SealFlags = SealFlags::SHRINK.union(SealFlags::GROW).union(SealFlags::SEAL);

fn punch(file: &File) -> rustix::io::Result<()> {
    let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    rustix::fs::fallocate(file, flags, 0, file.metadata().unwrap().len())
}

fn files_cannot_be_resized_and_holes_harm_nobody(link: Link) {
    let (page, _alive) = presence(SEALED);
    withstand(link, |site, crowd| {
        let mut forger = Forger::attach(site, "n2");
        let buffer = forger.ask(&[BUFFER, 4096]).unwrap().0;
        let map = [MAP_POOL, buffer[1], buffer[2]];
        // The daemon would die of SIGBUS if this page shrank.
        assert_denied(forger.ask_with(&map, &presence(SealFlags::empty()).0), &[InvalidInput]);
        let [table, pool] = forger.ask_with(&map, &page).unwrap().1.try_into().unwrap();
        let handle = forger.open("alice/public");
        let open_channel = forger.grant(handle).1;
        let channel = forger.ask(&open_channel).unwrap().1;
        let service = site.client("alice", "n1").callback(drop).unwrap();
        let [node, number] = identity(service.address().to_bytes());
        let pipe = forger.ask(&[DIAL, node, number]).unwrap().1;

        // Opening a file again sheds the limits of its descriptor.
        let reopen = |fd: &OwnedFd| {
            File::options().write(true).open(format!("/proc/self/fd/{}", fd.as_raw_fd())).unwrap()
        };
        let files = [&table, &pool, &channel[0], &pipe[0]].map(reopen);
        for (file, len) in files.iter().flat_map(|file| [(file, 0), (file, 1 << 40)]) {
            assert_eq!(rustix::fs::ftruncate(file, len), Err(Errno::PERM));
        }
        // The table of generations is every tenant's.
        assert_eq!(rustix::io::pwrite(&files[0], &[1], 0), Err(Errno::PERM));
        assert_eq!(punch(&files[0]), Err(Errno::PERM));
        files[1..].iter().for_each(|file| punch(file).unwrap());
        crowd.advance();
    });
}

fn only_a_tenants_own_pools_are_handed_out(link: Link) {
    let (page, _alive) = presence(SEALED);
    withstand(link, |site, _| {
        let mut forger = Forger::attach(site, "n2");
        let buffer = forger.ask(&[BUFFER, 4096]).unwrap().0;
        let (session, own) = (buffer[1], buffer[2]);
        forger.ask_with(&[MAP_POOL, session, own], &page).unwrap();
        // Pools are numbered as they are made, so the earlier ones are Alice's and Carol's.
        assert!(own >= 3);
        for pool in 1..own {
            assert_denied(forger.ask_with(&[MAP_POOL, session, pool], &page), &[PermissionDenied]);
        }
        assert_denied(forger.ask_with(&[MAP_POOL, session, own + 1], &page), &[Stale]);
    });
}

/// This process's writable shared mappings of one kind.
fn mappings(kind: &str) -> Vec<Range<usize>> {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let range = |line: &str| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    };
    let is_wanted = |line: &&str| line.contains(" rw-s ") && line.contains(kind);
    maps.lines().filter(is_wanted).filter_map(range).collect()
}

/// Writes noise over the starts of the mappings, or punches them out. Counts the former.
fn scribble(round: u64) -> usize {
    let memory = File::options().write(true).open("/proc/self/mem").unwrap();
    let mut scribbled = 0;
    for range in mappings("memfd:yonder-") {
        let (start, len) = (range.start as *mut libc::c_void, range.len());
        // The library may drop a mapping and reuse its addresses, so this works on a second view.
        // SAFETY: with an old size of 0 nothing is unmapped, and only shared memory is accepted.
        let view = unsafe { libc::mremap(start, 0, len, libc::MREMAP_MAYMOVE) };
        if view == libc::MAP_FAILED {
            continue;
        }
        if round % 3 == 1 {
            // SAFETY: the view is of shared memory, whose bytes may change at any time anyway.
            unsafe { libc::madvise(view, len, libc::MADV_REMOVE) };
        } else {
            let bytes = noise(round, len.min(96 * KIB));
            scribbled += usize::from(memory.write_all_at(&bytes, view as u64).is_ok());
        }
        // SAFETY: nothing else knows of the view.
        unsafe { libc::munmap(view, len) };
    }
    scribbled
}

fn scribbler(parent: &mut Parent) {
    let client = parent.connect();
    let regions =
        [client.open("alice/public").unwrap(), create(&client, "own", SIZE, &["n1", "n2"])];
    let target = client.connect("alice/desk").unwrap();
    target.call(b"hello").unwrap();
    regions.iter().for_each(|region| drop(contents(region)));
    for kind in ["yonder-channel", "yonder-pipe", "yonder-pool", "yonder-presence"] {
        assert!(!mappings(kind).is_empty(), "no {kind} is mapped");
    }
    for round in 0..scaled(30, 6) {
        // The library's state no longer matches the rings, so none of this is waited for.
        let pending = (
            regions.each_ref().map(|region| region.read_async(0, vec![0; SIZE / 4])),
            regions[1].with_timeout(Duration::from_millis(1)).write(0, &[1; 16 * KIB]),
            target.with_timeout(Duration::from_millis(1)).call(&[1; 4096]),
        );
        assert!(scribble(round) > 0 || round % 3 == 1);
        std::mem::forget(pending);
    }
    parent.say("scribbled");
    loop {
        std::thread::park();
    }
}

fn scribbling_over_every_mapping_harms_nobody(link: Link) {
    // It lives on while Alice moves and frees her regions.
    let mut vandal = None;
    withstand(link, |site, _| {
        let options = yonder::ServiceOptions::named("desk").allow_all();
        let desk = site.client("alice", "n2").serve_with(&options).unwrap();
        let bobs = site.client("bob", "n1").connect("alice/desk").unwrap();
        let desk = desk.with_timeout(Duration::from_millis(20));
        let serve: Chore = Box::new(|_| match desk.receive() {
            Ok(request) => drop(request.reply(request.bytes())),
            Err(error) => assert_eq!(error.kind(), yonder::ErrorKind::TimedOut, "{error}"),
        });
        beside([serve], |_| {
            vandal.insert(site.spawn("mallory", "n1", scribbler)).expect("scribbled");
            assert_same(&bobs.call(b"unharmed").unwrap(), b"unharmed");
        });
    });
}
