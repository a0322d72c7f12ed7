//! Four clients add to a counter with plain reads and writes, under a lock.
//!
//! Run inside a cluster: `cargo run --release -- up -- cargo run --release --example lock`

use std::thread;

use yonder::{Region, RegionOptions, Result};

const CLIENTS: u64 = 4;
const TURNS: u64 = 250;

fn main() -> Result<()> {
    let options = RegionOptions::named("total").tied_to_client();
    let total = yonder::attach()?.create_with(8, &options)?;
    let workers: Vec<_> = (0..CLIENTS).map(|_| thread::spawn(work)).collect();
    for worker in workers {
        worker.join().expect("a worker panicked")?;
    }
    assert_eq!(value(&total)?, CLIENTS * TURNS);
    println!("{CLIENTS} clients counted to {}", CLIENTS * TURNS);
    total.free()
}

/// This could run in any process, on any node.
fn work() -> Result<()> {
    let client = yonder::attach()?;
    let (lock, total) = (client.lock("total")?, client.open("total")?);
    for _ in 0..TURNS {
        let guard = lock.acquire()?;
        if let Some(dead) = guard.dead_holder() {
            // It can write no more, so this is the place to mend what it left half done.
            eprintln!("client {dead} died with the lock");
        }
        total.write(0, &(value(&total)? + 1).to_le_bytes())?;
        guard.release()?;
    }
    Ok(())
}

fn value(total: &Region) -> Result<u64> {
    let mut bytes = [0; 8];
    total.read(0, &mut bytes)?;
    Ok(u64::from_le_bytes(bytes))
}
