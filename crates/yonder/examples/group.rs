//! Three members of a group: a message to all, a call to any, a call to all, and a multicast.
//!
//! Run inside a cluster: `cargo run --release -- up -- cargo run --release --example group`

use std::thread;

use yonder::{Service, ServiceOptions};

fn main() -> yonder::Result<()> {
    for id in 1..=3 {
        let service = yonder::attach()?.serve_with(&ServiceOptions::group("scalers"))?;
        thread::spawn(move || member(&service, id));
    }
    let group = yonder::embed()?.connect("scalers")?;

    for (_, delivered) in group.send_all(&[10])? {
        delivered?;
    }
    let any = group.call(b"?")?[0];
    assert!([10, 20, 30].contains(&any));

    // Each member has its own result, so one failure doesn't hide the others' replies.
    let mut all = Vec::new();
    for (_, reply) in group.call_all(b"?")? {
        all.push(reply?[0]);
    }
    all.sort_unstable();
    assert_eq!(all, [10, 20, 30]);

    // A multicast goes to any list of targets, in a group or not.
    let mut two = Vec::new();
    for reply in yonder::multicast(&group.members()?[..2], b"?") {
        two.push(reply?[0]);
    }
    assert!(two[0] != two[1] && two.iter().all(|answer| all.contains(answer)));
    println!("any: {any}, all: {all:?}, two of them: {two:?}");
    Ok(())
}

/// A message sets the factor, and a call asks for `id` times the factor.
fn member(service: &Service, id: u8) -> yonder::Result<()> {
    let mut factor = 0;
    loop {
        let request = service.receive()?;
        if request.is_call() {
            request.reply(&[id * factor])?;
        } else {
            factor = request.bytes()[0];
        }
    }
}
