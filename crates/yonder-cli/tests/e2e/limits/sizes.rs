//! Single arguments that are far too large.

use yonder::ErrorKind::{InvalidInput, OutOfMemory, OutOfRange, TooLarge};
use yonder::{Access, Limits, Message, RegionOptions, ServiceOptions};

use super::*;

cases!(on [tcp]: huge_names_are_refused, huge_lists_and_sizes_are_refused);

fn huge_names_are_refused(setup: Setup) {
    run(setup, |parent| {
        let (client, huge) = (enter(parent), &"x".repeat(16 * MIB));
        let region = client.create(&huge[..255], 64).unwrap();
        for name in [&huge[..256], huge, &format!("{huge}/name")] {
            over(|| client.create(name, 64), InvalidInput, "255");
            over(|| client.open(name), InvalidInput, "255");
            over(|| client.free(name), InvalidInput, "255");
            over(|| client.serve(name), InvalidInput, "255");
            over(|| client.connect(name), InvalidInput, "255");
            over(|| client.lock(name), InvalidInput, "255");
            over(|| client.barrier(name, 0), InvalidInput, "255");
            over(|| region.grant(name, Access::Read), InvalidInput, "255");
            over(|| region.revoke(name), InvalidInput, "255");
            over(|| client.limits(name), InvalidInput, "255");
            over(|| client.set_limits(name, &Limits::default()), InvalidInput, "255");
        }
        for node in [&huge[..64], huge] {
            over(|| client.create_with(64, &RegionOptions::new().on([node])), InvalidInput, "63");
            over(|| region.move_to(node), InvalidInput, "63");
            over(|| client.drain(node), InvalidInput, "63");
        }
        region.free().unwrap();
    });
}

fn huge_lists_and_sizes_are_refused(setup: Setup) {
    run(setup, |parent| {
        let client = enter(parent);
        let region = client.create_with(64, &RegionOptions::new().on(["n2"])).unwrap();
        let names = |count| (0..count).map(|index: u32| format!("n{index}"));
        let admit = |tenants: Vec<String>| client.serve_with(&ServiceOptions::new().allow(tenants));
        let service = admit(names(256).collect()).unwrap();
        let target = client.connect_to(service.address()).unwrap();
        for excess in [1, 200_000] {
            let striped = RegionOptions::new().on(names(1024 + excess));
            over(|| client.create_with(64, &striped), InvalidInput, "1024");
            over(|| admit(names(256 + excess).collect()), InvalidInput, "256");
            let items = (0..256 + excess).fold(Message::new(), |message, _| message.item(b"x"));
            over(|| target.call(items), TooLarge, "256");
        }
        over(|| admit(vec!["x".repeat(MIB)]), InvalidInput, "4096");
        for size in [1 << 40, u64::MAX] {
            over(|| client.create("huge", size), OutOfMemory, "memory");
            over(|| client.buffer(size as usize), OutOfMemory, "memory");
            over(|| region.fill(0, size, 1), OutOfRange, "64");
            over(|| region.copy_to(0, size, &region, 0), OutOfRange, "64");
            over(|| region.move_range_to(0, size, "n3"), OutOfRange, "64");
        }
        region.free().unwrap();
    });
}

#[test]
fn an_endless_file_is_refused() {
    let scratch = Scratch::new();
    for (flags, cause) in [("--config /dev/zero", "16 MiB"), ("--key-file /dev/zero", "key")] {
        let mut command = scratch.program("prlimit".as_ref());
        command.args([format!("--data={MEMORY}"), format!("--cpu={CPU_SECONDS}")]).arg(binary());
        command.args(["node", "--name", "n1"]).args(flags.split(' '));
        let outcome = Process::spawn(&mut command).finish();
        outcome.fails(1, cause);
        assert!(!outcome.stderr.contains("memory"), "{}", outcome.stderr);
    }
}
