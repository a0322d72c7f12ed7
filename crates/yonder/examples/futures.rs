//! A thousand calls in flight. The caller and the server are futures on one thread.
//!
//! Run inside a cluster: `cargo run --release -- up -- cargo run --release --example futures`

use futures_lite::future::{block_on, try_zip};
use yonder::{Service, Target};

const CALLS: u64 = 1000;

fn main() -> yonder::Result<()> {
    let service = yonder::embed()?.serve("square")?;
    let target = yonder::attach()?.connect("square")?;
    // Any executor will do.
    let ((), sum) = block_on(try_zip(serve(&service), sum_of_squares(&target)))?;
    println!("the squares of 1 to {CALLS} add up to {sum}");
    assert_eq!(sum, CALLS * (CALLS + 1) * (2 * CALLS + 1) / 6);
    Ok(())
}

async fn serve(service: &Service) -> yonder::Result<()> {
    for _ in 0..CALLS {
        let request = service.receive_async().await?;
        request.reply(&number(request.bytes()).pow(2).to_le_bytes())?;
    }
    Ok(())
}

async fn sum_of_squares(target: &Target) -> yonder::Result<u64> {
    // A call is under way from here on, whether or not it is polled.
    let calls: Vec<_> = (1..=CALLS).map(|n| target.call_async(&n.to_le_bytes())).collect();
    let mut sum = 0;
    for call in calls {
        sum += number(&call.await?);
    }
    Ok(sum)
}

fn number(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(bytes.try_into().expect("a number has 8 bytes"))
}
