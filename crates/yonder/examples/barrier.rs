//! Four clients work in steps. In each, all write their own byte, and then all read every byte.
//!
//! Run inside a cluster: `cargo run --release -- up -- cargo run --release --example barrier`

use std::thread;

use yonder::{RegionOptions, Result};

const PARTIES: u32 = 4;
const STEPS: u8 = 10;

fn main() -> Result<()> {
    let options = RegionOptions::named("board").tied_to_client();
    let board = yonder::attach()?.create_with(PARTIES.into(), &options)?;
    let workers: Vec<_> = (0..PARTIES).map(|place| thread::spawn(move || work(place))).collect();
    for worker in workers {
        worker.join().expect("a worker panicked")?;
    }
    println!("{PARTIES} clients kept in step {STEPS} times");
    board.free()
}

/// This could run in any process, on any node.
fn work(place: u32) -> Result<()> {
    let client = yonder::attach()?;
    let (barrier, board) = (client.barrier("step", PARTIES)?, client.open("board")?);
    let mut seen = [0; PARTIES as usize];
    for step in 1..=STEPS {
        board.write(place.into(), &[step])?;
        barrier.wait()?; // All have written.
        board.read(0, &mut seen)?;
        assert_eq!(seen, [step; PARTIES as usize]);
        barrier.wait()?; // All have read.
    }
    Ok(())
}
