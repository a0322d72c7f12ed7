//! A short message of two items, then a long one whose items land where the receiver wants them.
//!
//! Run inside a cluster: `cargo run --release -- up -- cargo run --release --example messages`

use std::sync::Arc;
use std::thread;

use yonder::Message;

const FRAME_LEN: usize = 4 << 20;

fn main() -> yonder::Result<()> {
    let service = yonder::embed()?.serve("frames")?;
    let sender = thread::spawn(send);

    // One sender's messages arrive in order, each of them whole.
    let short = service.receive()?;
    assert!(short.items().eq([b"camera".as_slice(), b"north gate"]));

    // Item i lands at the start of window i.
    let (mut title, mut frame) = ([0; 64], vec![0; FRAME_LEN]);
    let long = service.receive_into(&mut [&mut title, &mut frame])?;
    let lens: Vec<_> = long.lens().collect();
    assert_eq!(&title[..lens[0]], b"frame 1");
    assert!(frame.iter().all(|&pixel| pixel == 0x7f));
    println!(
        "{} sent a short message, then a long one with items of {lens:?} bytes",
        long.tenant()
    );

    sender.join().expect("the sender panicked")
}

fn send() -> yonder::Result<()> {
    let client = yonder::attach()?;
    let target = client.connect("frames")?;
    target.send(Message::short().item(b"camera").item(b"north gate"))?;

    // The receiver pulls straight from a `Buffer`, which is ours alone again when `send` returns.
    let mut frame = client.buffer(FRAME_LEN)?;
    frame.fill(0x7f);
    let mut frame = Arc::new(frame);
    target.send(Message::long().item(b"frame 1").buffer(&frame))?;
    assert!(Arc::get_mut(&mut frame).is_some());
    Ok(())
}
