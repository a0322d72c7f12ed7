//! `yonder bench qos`: no QoS and both of LITE's schemes, side by side.

mod load;
mod report;
mod stage;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use yonder::{Qos, Transport};

pub use self::load::Load;
use self::report::Report;
use self::stage::{Round, Stage};
use crate::options::NodeArgs;
use crate::output::{self, note};
use crate::{WrongCall, interrupt, units};

/// The first is what the others are compared with.
const SCHEMES: [Qos; 3] = [Qos::Off, Qos::Reserved, Qos::Software];

const NOTES: &str = "\
Each scheme gets two daemons, linked by TCP unless --transport is verbs. Each tenant is a process
attached to one daemon through the tenant's own socket, and works on a region of the other.
A missed target is not a failure: the exit status is still 0.";

#[derive(Debug, clap::Args)]
#[command(after_help = NOTES)]
pub struct Args {
    /// How many times to go through the schemes
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// How long each run takes; a round has 18
    #[arg(long, value_name = "N", default_value = "1", value_parser = units::parse_seconds)]
    seconds: Duration,
    /// Print JSON, not Markdown
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let node = through_the_node(&args.node)?;
    super::warn_if_unoptimised();
    interrupt::catch()?;
    let stages = SCHEMES.iter().map(|&qos| Stage::start(qos, &node, args.seconds));
    let mut stages = stages.collect::<Result<Vec<_>>>()?;
    let mut rounds: [Vec<Round>; SCHEMES.len()] = Default::default();
    for round in 0..usize::from(args.rounds) {
        note(format_args!("[{}/{}]", round + 1, args.rounds));
        // The machine's speed drifts, so the schemes take turns to go first.
        for index in (0..SCHEMES.len()).map(|turn| (round + turn) % SCHEMES.len()) {
            let failure = || format!("cannot measure with qos = {}", SCHEMES[index]);
            rounds[index].push(stages[index].round().with_context(failure)?);
        }
    }
    let report = Report::new(node.transport, args.seconds, &rounds);
    if args.json { output::print_json(&report) } else { output::print(report.markdown()) }
}

/// The options for daemons whose clients' traffic passes through them.
pub fn through_the_node(given: &NodeArgs) -> Result<NodeArgs> {
    let mut node = given.clone();
    match node.transport {
        Transport::Auto => node.transport = Transport::Tcp,
        Transport::Shm => bail!(WrongCall(
            "over shm no traffic passes through a node; use --transport tcp or verbs".into()
        )),
        _ => {}
    }
    Ok(node)
}
