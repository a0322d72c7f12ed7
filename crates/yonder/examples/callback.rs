//! A subscriber passes its callback's address to a service, which notifies it later.
//!
//! Run inside a cluster: `cargo run --release -- up -- cargo run --release --example callback`

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use yonder::{Address, Client, Service};

fn main() -> yonder::Result<()> {
    let publisher = yonder::embed()?;
    let service = publisher.serve("countdown")?;
    let publisher = thread::spawn(move || publish(&publisher, &service));

    // The handler runs on a thread of its own, until `callback` is dropped.
    let client = yonder::attach()?;
    let (heard, events) = mpsc::channel();
    let callback = client.callback(move |event| _ = heard.send(event.bytes()[0]))?;
    client.connect("countdown")?.call(&callback.address().to_bytes())?;

    for expected in [3, 2, 1] {
        let event = events.recv_timeout(Duration::from_secs(10)).expect("no notification came");
        println!("{event}");
        assert_eq!(event, expected);
    }
    publisher.join().expect("the publisher panicked")
}

fn publish(client: &Client, service: &Service) -> yonder::Result<()> {
    let request = service.receive()?;
    let Ok(address) = request.bytes().try_into() else {
        return request.refuse("expected an address");
    };
    let subscriber = client.connect_to(Address::from_bytes(address))?;
    request.reply(b"subscribed")?;
    for count in [3, 2, 1] {
        subscriber.send(&[count])?;
    }
    subscriber.flush()
}
