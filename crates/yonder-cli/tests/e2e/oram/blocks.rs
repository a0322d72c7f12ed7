//! Ordinary use, and bad input.

use std::fs;

use yonder::ErrorKind::*;

use super::*;

cases!(an_oram_keeps_its_blocks_and_notices_tampering);

fn an_oram_keeps_its_blocks_and_notices_tampering(setup: Setup) {
    let rig = setup.start();
    let path = state_path(&rig.cluster);
    let mut oram = create(&rig.client, &path, &on_n2().on(["n2", "n3"]), &share(1.0));
    rig.assert_link(oram.region());
    assert_eq!(values(&mut oram), [0; BLOCKS as usize]);
    let (region, old) = (oram.region().clone(), contents(oram.region()));
    let written = fill(&mut oram, 100);
    assert_eq!(values(&mut oram), written);
    let expected = if rig.link.kind() == yonder::LinkKind::Tcp { 0 } else { 2 * BLOCKS };
    let stats = oram.stats();
    assert_eq!((stats.one_sided_reads, stats.full_accesses), (expected, 3 * BLOCKS - expected));
    drop(oram);

    for options in [share(0.0), share_even_over_tcp(1.0)] {
        let mut oram = Oram::open(&rig.sibling(), &path, &options).unwrap();
        assert_eq!((oram.blocks(), oram.block_size(), oram.was_recovered()), (BLOCKS, SIZE, false));
        let intact = contents(&region);
        let altered = Vec::from_iter(intact.iter().map(|byte| byte ^ 1));
        for forged in [&old, &altered] {
            region.write(0, forged).unwrap();
            // A block may be in the stash, or in a bucket that has never changed.
            let mut reads = (0..BLOCKS).map(|block| get(&mut oram, block));
            refused(reads.find(Result::is_err).unwrap(), Conflict, "tampered");
        }
        region.write(0, &intact).unwrap();
        assert_eq!(values(&mut oram), written);
        assert_eq!(oram.stats().one_sided_reads > 0, options.one_sided_over_tcp);
    }
}

#[test]
fn one_sided_reads_stop_while_any_part_is_behind_tcp() {
    let mut cluster = Cluster::start(2, "");
    cluster.add("far", "--transport tcp");
    let (client, mover) = (cluster.attach("n1"), cluster.attach("n2"));
    let mut oram = create(&client, &state_path(&cluster), &on_n2(), &share(1.0));
    let (written, region) = (fill(&mut oram, 100), mover.open("vault").unwrap());
    let mut one_sided_reads = || {
        let before = oram.stats().one_sided_reads;
        assert_eq!(values(&mut oram), written);
        oram.stats().one_sided_reads - before
    };
    assert_eq!(one_sided_reads(), BLOCKS);
    region.move_range_to(4096, 64, "far").unwrap();
    assert_eq!(one_sided_reads(), 0);
    region.move_to("n1").unwrap();
    until("one-sided reads", &mut one_sided_reads, |&count| count == BLOCKS);
    // It may now be in several pieces, and what is known of their links is trusted this long.
    std::thread::sleep(std::time::Duration::from_millis(100));
    region.move_to("far").unwrap();
    assert_eq!(one_sided_reads(), 0);
}

#[test]
fn bad_input_is_refused_and_leaves_nothing() {
    let cluster = Cluster::start(2, "--memory 16MiB");
    let (client, path, plain) = (cluster.attach("n1"), state_path(&cluster), share(0.0));
    let attempt = |region: &RegionOptions, blocks, size, options: &OramOptions| {
        Oram::create(&client, &path, region, blocks, size, options)
    };
    let mut no_stash = share(0.0);
    no_stash.stash_limit = 0;
    for (blocks, size) in [(0, 1), (u64::MAX, 1), (1, 0), (1, usize::MAX)] {
        refused(attempt(&on_n2(), blocks, size, &plain), InvalidInput, "1 to");
    }
    for options in [share(-0.1), share(50.0), share(f64::NAN), no_stash] {
        refused(attempt(&on_n2(), 1, 1, &options), InvalidInput, "must be");
    }
    refused(attempt(&RegionOptions::new(), 1, 1, &plain), InvalidInput, "needs a name");
    fails(attempt(&on_n2(), 1 << 26, 1 << 20, &plain), OutOfMemory);
    refused(Oram::open(&client, &path, &plain), NotFound, "vault.oram");
    refused(Oram::open(&client, cluster.dir(), &plain), InvalidInput, "not a regular file");
    refused(Oram::open(&client, binary(), &plain), InvalidInput, "not an ORAM's state");
    assert!(names(&client).is_empty());

    let mut oram = create(&client, &path, &on_n2(), &plain);
    refused(attempt(&RegionOptions::named("other"), 1, 1, &plain), AlreadyExists, "vault.oram");
    refused(get(&mut oram, BLOCKS), OutOfRange, "there are 64");
    refused(put(&mut oram, u64::MAX, 1), OutOfRange, "there are 64");
    refused(oram.write(0, b"short"), InvalidInput, "16 bytes, not 5");
    refused(oram.read(0, &mut [0; 17]), InvalidInput, "16 bytes, not 17");
    assert_eq!(oram.stats().full_accesses, 0);

    let (copy, size) = (cluster.path("copy"), oram.region().size());
    let hasty = cluster.attach("n2").with_timeout(std::time::Duration::from_millis(300));
    fs::copy(&path, &copy).unwrap();
    refused(Oram::open(&client, &path, &plain), Busy, "open already");
    let opened = || Oram::open(&hasty, &copy, &plain).unwrap_err().kind();
    until("the lock being found taken", opened, |&kind| kind == Busy);
    drop(oram);
    refused(Oram::open(&client, &copy, &plain), Stale, "out of date");

    for size in [size, size + 1] {
        client.free("vault").unwrap();
        refused(Oram::open(&client, &path, &plain), NotFound, "vault");
        client.create("vault", size).unwrap();
        refused(Oram::open(&client, &path, &plain), Conflict, "not this ORAM's");
    }
}
