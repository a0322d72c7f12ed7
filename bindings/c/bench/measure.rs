//! `measure read|call SIZE COUNT NAME` prints the nanoseconds that one operation takes on the region or
//! service NAME. The programs beside this one do the same in C and C++.

use std::hint::black_box;
use std::time::Instant;

fn time(count: u32, mut step: impl FnMut() -> yonder::Result<()>) -> yonder::Result<()> {
    let mut start = Instant::now();
    // The first round warms up.
    for round in [count / 10, count] {
        start = Instant::now();
        for _ in 0..round {
            step()?;
        }
    }
    println!("{}", start.elapsed().as_secs_f64() * 1e9 / f64::from(count));
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [work, size, count, name] = &arguments[..] else {
        return Err("usage: measure read|call SIZE COUNT NAME".into());
    };
    let (client, size, count) = (yonder::attach()?, size.parse()?, count.parse()?);
    // Pool memory is aligned alike in every language.
    let mut buffer = client.buffer(size)?;
    let bytes = &mut buffer[..];
    if work == "read" {
        let region = client.open(name)?;
        time(count, || region.read(black_box(0), bytes))?;
        assert!(bytes.iter().all(|&byte| byte == b'y'), "the bytes are wrong");
    } else {
        let target = client.connect(name)?;
        time(count, || target.call(&*bytes).map(|reply| assert_eq!(reply.len(), size)))?;
    }
    Ok(())
}
