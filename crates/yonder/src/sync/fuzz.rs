//! A real warden, to which two clients send any pleas.

use std::sync::atomic::Ordering::Relaxed;

use yonder_fabric::Result;
use yonder_fuzz::{Fuzz, script, steps};

use super::pleas::{Plea, Verdict, Wish};
use crate::node::fixture::{Cluster, encode};
use crate::{Address, ErrorKind};

/// Each step is a plea, and its choice the client. Another tenant holds a lock of the same name.
#[test]
fn pleas() {
    let cluster = Cluster::start();
    let (lock, rival) =
        (cluster.operator().lock("l").unwrap(), cluster.operator().lock("l").unwrap());
    let _held = lock.acquire().unwrap();
    let home = cluster.nodes().into_iter().find(|node| *node.node().name == lock.home()).unwrap();
    let clients =
        [(); 2].map(|()| cluster.stranger().connect_to(Address::of_warden(home.id())).unwrap());

    let plea = |(client, wish)| (client, encode(&Plea { seat: 1, wish }));
    let join = |parties| {
        [0, 1].map(|client| (client, Wish::Join { name: "lock/l".into(), stamp: 5, parties }))
    };
    let (acquire, arrive) = (Wish::Acquire { wait: true }, Wish::Arrive { attempt: 1 });
    let locking = [
        (0, acquire.clone()),
        (1, acquire),
        (0, Wish::Waiting),
        (0, Wish::Release),
        (1, Wish::Reset),
    ];
    let meeting =
        [(0, arrive.clone()), (1, arrive), (0, Wish::Withdraw { attempt: 1 }), (1, Wish::Leave)];
    let seeds = [
        script(join(None).into_iter().chain(locking).map(plea)),
        script(join(Some(2)).into_iter().chain(meeting).map(plea)),
    ];

    Fuzz::from(seeds).mutations(200).run(|input| {
        let (mut calls, mut seats) = (vec![], vec![]);
        for (choice, bytes) in steps(input) {
            let client = &clients[usize::from(choice % 2)];
            calls.push(client.call_async(bytes));
            seats.extend(postcard::from_bytes::<Plea>(bytes).map(|plea| (client, plea.seat)));
            // An empty plea is refused in its turn, which keeps the two clients in the input's order.
            assert_eq!(client.call(b"").unwrap_err().kind(), ErrorKind::Refused);
        }
        for (client, seat) in seats {
            client.call(&encode(&Plea { seat, wish: Wish::Leave })[..]).unwrap();
        }
        assert_eq!(home.locks.load(Relaxed), 1, "something has outlived its last seat");
        assert!(rival.try_acquire().unwrap().is_none(), "another tenant's lock has been freed");
        let is_granted = |call: crate::Call| match call.wait() {
            Ok(reply) => postcard::from_bytes::<Result<Verdict>>(&reply).unwrap().is_ok(),
            Err(cause) if cause.kind() == ErrorKind::Refused => false,
            Err(cause) => panic!("a plea was never answered: {cause}"),
        };
        calls.into_iter().map(is_granted).filter(|granted| !granted).count() == 0
    });
}
