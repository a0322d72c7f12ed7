//! Hands an index of words to a second process, which uses it at once.
//!
//! `yonder up -- cargo run --example migrate`

use std::error::Error;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use yonder_segment::{Arena, ByteString, HashMap, Vector};

/// From each word to the places where it occurs.
type Index = HashMap<ByteString, Vector<u32>>;

fn main() -> Result<(), Box<dyn Error>> {
    let arena = Arena::open(&yonder::attach()?)?;
    if std::env::args().len() > 1 { receive(&arena) } else { send(&arena) }
}

fn send(arena: &Arena) -> Result<(), Box<dyn Error>> {
    let mut index = arena.create::<Index>("index", 1 << 30)?;
    for (place, word) in (0..).zip("to be or not to be".split(' ')) {
        index.edit().entry(word.as_bytes())?.push(place)?;
    }

    let mut reader =
        Command::new(std::env::current_exe()?).arg("receive").stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(reader.stdout.take().ok_or("no pipe")?).lines();
    lines.next().ok_or("the reader did not start")??;

    index.connect("reader")?;
    let departure = index.transfer()?;
    // The pages are still here, so this process must stay until they have been pulled.
    departure.wait()?;

    println!("{}", lines.next().ok_or("the reader failed")??);
    assert!(reader.wait()?.success());
    Ok(())
}

fn receive(arena: &Arena) -> Result<(), Box<dyn Error>> {
    let inbox = arena.inbox("reader")?;
    println!("ready");
    let index = inbox.receive_as::<Index>()?;
    let places = index.get(b"be").ok_or("the word is missing")?;
    assert_eq!(places[..], [1, 5]);
    println!("{} words, and \"be\" is at {places:?}", index.len());
    Ok(index.finish_migration()?)
}
