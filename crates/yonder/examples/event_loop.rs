//! One thread waits in `poll` for a service and for a pipe, as it could in epoll or any event loop.
//!
//! Run inside a cluster: `cargo run --release -- up -- cargo run --release --example event_loop`

use std::error::Error;
use std::{io, thread};

use rustix::event::{PollFd, PollFlags, poll};

fn main() -> Result<(), Box<dyn Error>> {
    let service = yonder::embed()?.serve("total")?;
    let (quit, keep_going) = io::pipe()?;
    let caller = thread::spawn(move || {
        let _until_the_end = keep_going;
        add_up_to(10)
    });

    let requests = service.fd()?;
    let mut total = 0;
    loop {
        let mut ready = [PollFd::new(&requests, PollFlags::IN), PollFd::new(&quit, PollFlags::IN)];
        poll(&mut ready, None)?;
        if !ready[1].revents().is_empty() {
            break;
        }
        // A readable descriptor is only a hint, so take requests until there are none.
        while let Some(request) = service.try_receive()? {
            total += request.bytes()[0];
            request.reply(&[total])?;
        }
    }

    let last_reply = caller.join().expect("the caller panicked")?;
    println!("the total is {total}");
    assert_eq!((total, last_reply), (55, 55));
    Ok(())
}

fn add_up_to(last: u8) -> yonder::Result<u8> {
    let target = yonder::attach()?.connect("total")?;
    (1..=last).try_fold(0, |_, term| Ok(target.call(&[term])?[0]))
}
