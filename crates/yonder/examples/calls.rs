//! A service that answers calls, and a caller that finds it by name.
//!
//! Run inside a cluster: `cargo run --release -- up -- cargo run --release --example calls`

use std::thread;

use yonder::{ErrorKind, Service};

fn main() -> yonder::Result<()> {
    let service = yonder::embed()?.serve("shout")?;
    let server = thread::spawn({
        let service = service.clone();
        move || shout(&service)
    });

    // Any client of the same user, on any node, can do this.
    let target = yonder::attach()?.connect("shout")?;
    for (word, expected) in [("hello", "HELLO"), ("yonder", "YONDER")] {
        let reply = target.call(word)?;
        println!("{word} -> {}", String::from_utf8_lossy(&reply));
        assert_eq!(reply.bytes(), expected.as_bytes());
    }

    service.interrupt();
    let end = server.join().expect("the server panicked");
    assert_eq!(end.unwrap_err().kind(), ErrorKind::Interrupted);
    Ok(())
}

fn shout(service: &Service) -> yonder::Result<()> {
    let mut request = service.receive()?;
    loop {
        let louder = request.bytes().to_ascii_uppercase();
        request = service.reply_and_receive(&request, &louder)?;
    }
}
