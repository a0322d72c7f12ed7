//! What calls cost, in counts and never in time.

use std::{fs, iter, thread};

use super::*;

cases!(on [verbs]: a_call_takes_two_work_requests);
cases!(on [shm]: a_small_call_does_not_allocate);
cases!(on [shm, tcp, verbs]: idle_callers_cost_little);
cases!(on [shm, tcp]: a_lone_receiver_sleeps_on_its_callers_descriptor);

/// The node of the only service.
fn server_node(rig: &Rig) -> String {
    rig.client.services().unwrap().remove(0).members.remove(0).node
}

fn a_call_takes_two_work_requests(setup: Setup) {
    const CALLS: u64 = 200;
    let rig = setup.start();
    let (_server, target) = echo_apart(&rig);
    let nodes = [rig.client.node_name(), &server_node(&rig)];
    let posted = || nodes.map(|node| usage(&rig.client, node).work_requests);

    for len in [8, 1000] {
        let bytes = noise(1, len);
        let before = posted();
        (0..CALLS).for_each(|_| assert_same(&target.call(&bytes).unwrap(), &bytes));
        for (after, before) in posted().into_iter().zip(before) {
            // The few more return credits.
            let each_way = CALLS..=CALLS + CALLS / 20;
            assert!(each_way.contains(&(after - before)), "{} for {len} bytes", after - before);
        }
    }
}

fn a_small_call_does_not_allocate(setup: Setup) {
    let rig = setup.start();
    let (_server, target) = echo_apart(&rig);
    let calls = || (0..10).for_each(|_| assert_eq!(*target.call(&[7; 8]).unwrap(), [7; 8]));
    // Early runs may grow queues.
    until("calls with no allocation", || allocations(calls), |&count| count == 0);
    let buffer = Arc::new(rig.client.buffer(8).unwrap());
    let calls = || (0..10).for_each(|_| drop(target.call(Message::new().buffer(&buffer)).unwrap()));
    until("calls from a buffer with no allocation", || allocations(calls), |&count| count == 0);

    let service = serve(&rig);
    let actor = caller(&rig, |parent| {
        let (_client, target) = dial(parent);
        while *target.call(&[7; 8]).unwrap() == [7; 8] {}
    });
    let answer = || {
        let mut request = service.receive().unwrap();
        for _ in 0..10 {
            request = service.reply_and_receive(&request, request.bytes()).unwrap();
        }
        request.reply(request.bytes()).unwrap();
    };
    until("replies with no allocation", || allocations(answer), |&count| count == 0);
    service.receive().unwrap().reply(b"enough").unwrap();
    actor.finish();
}

fn a_lone_receiver_sleeps_on_its_callers_descriptor(setup: Setup) {
    let rig = setup.start();
    let service = serve(&rig);
    let _caller = caller(&rig, |parent| {
        let (_client, target) = dial(parent);
        while target.call(b"?").is_ok() {
            thread::sleep(Duration::from_millis(20));
        }
    });
    let answer = || (0..3).for_each(|_| service.receive().unwrap().reply(b"!").unwrap());
    // Not `epoll_pwait2`, which kernels before 5.11 lack.
    let slept = |calls: &Vec<_>| calls.contains(&libc::SYS_epoll_pwait);
    until("a sleep on a descriptor", || system_calls(answer), slept);
}

fn idle_callers_cost_little(setup: Setup) {
    /// A fraction of the 512 KiB that each may have under way.
    const MOST_EACH: usize = 64 * KIB;
    let rig = setup.start();
    let (server, first) = echo_apart(&rig);
    let nodes = [rig.client.node_name(), &server_node(&rig)];
    let link_state = || {
        nodes.map(|node| usage(&rig.client, node)).map(|now| (now.connections, now.registrations))
    };
    let resident = || [server.actor.process(), rig.cluster.process("n2")].map(resident);
    // In all, enough to touch every page of a ring that only ever moves on.
    let bytes = noise(1, 4 * KIB);
    let calls = |target: &Target, count| {
        (0..count).for_each(|_| assert_same(&target.call(&bytes).unwrap(), &bytes));
    };
    // What all callers share is touched first.
    calls(&first, scaled(2000, 300));
    let (state_before, resident_before) = (link_state(), resident());

    let count = scaled(40, 10);
    let newcomer = || {
        let target = rig.sibling().connect("echo").unwrap();
        calls(&target, scaled(150, 20));
        target
    };
    let callers: Vec<_> = iter::repeat_with(newcomer).take(count).collect();
    assert_eq!(link_state(), state_before);
    let pipes = if rig.link == Link::Shm { 0 } else { 1 + count as u64 };
    assert_eq!(nodes.map(|node| usage(&rig.client, node).pipes), [pipes; 2]);
    // Not their sum, which would count a ring between the two twice.
    let each = || [0, 1].map(|at| resident()[at].saturating_sub(resident_before[at]) / count);
    until("idle callers costing little", each, |each| each.iter().all(|&bytes| bytes < MOST_EACH));

    drop(callers);
    await_zero("their pipes ending", &rig.client, |now| now.pipes.saturating_sub(1));
}

/// The bytes of private and shared memory that a process has in use, without its code.
fn resident(process: &Process) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let field = |name| {
        let value = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        value.trim().trim_end_matches(" kB").parse::<usize>().unwrap() * KIB
    };
    field("RssAnon:") + field("RssShmem:")
}
