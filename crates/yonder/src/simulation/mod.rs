//! A whole cluster on a virtual clock, in which everything follows from one seed.
//!
//! The state machines are the product's own. The threads and sockets around them are modelled, and
//! each file names the code that it stands for: a change of protocol there needs the same here.

mod clients;
mod directory;
mod ending;
mod faults;
mod lives;
mod locks;
mod membership;
mod memory;
mod network;
mod node;
mod oracle;
mod regions;
mod sessions;
mod tests;
mod thread;
mod warden;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use self::thread::Runner;
use self::world::{Counts, World};

struct Outcome {
    /// What a check, or a state machine, panicked with.
    failure: Option<String>,
    counts: Counts,
    trace: Option<String>,
}

fn simulate(seed: u64, is_traced: bool) -> Outcome {
    let mut world = World::new(seed, is_traced);
    (0..world.weather.hosts.len()).for_each(|host| world.start_node(host));
    world.plan_faults();
    let mut runner = Runner::new(world);
    let failure = catch_unwind(AssertUnwindSafe(|| runner.finish())).err().map(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic").into()
    });
    let mut world = runner.world.borrow_mut();
    Outcome { failure, counts: std::mem::take(&mut world.counts), trace: world.trace.take() }
}
