//! A large reply lands in the caller's own buffer, pushed by the server or pulled by the caller.
//!
//! Run inside a cluster:
//! `cargo run --release -- up -- cargo run --release --example return_buffers`

use std::sync::Arc;
use std::thread;

use yonder::{Buffer, Message, Service};

const PAGE_LEN: usize = 1 << 20;

fn main() -> yonder::Result<()> {
    let server = yonder::embed()?;
    let service = server.serve("pages")?;
    let mut page = server.buffer(PAGE_LEN)?;
    page.fill(b'y');
    let server = thread::spawn(move || serve(&service, &Arc::new(page)));

    let client = yonder::attach()?;
    let target = client.connect("pages")?;
    let mut buffer = client.buffer(PAGE_LEN)?;
    for expect_push in [true, false] {
        buffer.fill(0);
        let reply = target.call_into(b"/index.html", buffer).wait()?;
        println!("{} bytes, pushed: {}", reply.len(), reply.was_pushed());
        assert_eq!(reply.was_pushed(), expect_push);
        buffer = reply.into_buffer().expect("the call had a return buffer");
        assert!(buffer.iter().all(|&byte| byte == b'y'));
    }
    server.join().expect("the server panicked")
}

fn serve(service: &Service, page: &Arc<Buffer>) -> yonder::Result<()> {
    // A plain reply is pushed. A busy server leaves the work to the caller with a long one.
    for reply in [Message::new(), Message::long()] {
        let request = service.receive()?;
        assert_eq!(request.return_buffer_len(), Some(PAGE_LEN));
        request.reply_async(reply.buffer(page)).wait()?;
    }
    Ok(())
}
