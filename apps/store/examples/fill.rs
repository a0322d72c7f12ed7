//! Puts COUNT values of 1 KiB in the default store, and reads them back.
//!
//! ```sh
//! cargo run --release --example fill -- 100000
//! ```

use yonder_store::{DEFAULT_NAME, Store};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let count: u64 = std::env::args().nth(1).map_or(Ok(1000), |count| count.parse())?;
    let store = Store::open(&yonder::attach()?, DEFAULT_NAME)?;
    for first in (0..count).step_by(256) {
        let keys: Vec<_> = (first..count.min(first + 256)).map(u64::to_le_bytes).collect();
        // A batch waits for the disks once.
        store.put_many(&keys.iter().map(|key| (key, key.repeat(128))).collect::<Vec<_>>())?;
        store.get_each(&keys, |index, value| assert_eq!(value, Some(&*keys[index].repeat(128))))?;
    }
    println!("stored and read back {count} values");
    Ok(())
}
