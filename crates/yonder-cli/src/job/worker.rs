//! `yonder worker`.

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use yonder_workers::Worker;

use crate::options::Location;
use crate::{interrupt, output, systemd};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The group to join, which a job names with its own --group
    #[arg(long, value_name = "NAME", default_value = "workers")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    group: String,
}

/// Every kind of job that this program's commands run.
fn kinds() -> Worker {
    let mut worker = Worker::new();
    yonder_mapreduce::register::<yonder_mapreduce::WordCount>(&mut worker);
    yonder_graph::algorithms::register(&mut worker);
    worker
}

pub fn run(args: &Args, location: &Location) -> Result<()> {
    let client = location.attach()?;
    if let Some(group) = yonder_workers::assigned_group() {
        return Ok(kinds().serve(&client, &group)?);
    }
    interrupt::catch()?;
    let ready = || {
        systemd::notify("READY=1");
        // It serves whether or not anyone reads this.
        let _ = output::print(format_args!("worker ready in the group {:?}", args.group));
    };
    let serve = || kinds().serve_with(&client, &args.group, ready);
    match yonder::interruptible(|| interrupt::check().is_err(), serve) {
        Err(_) if interrupt::check().is_err() => Ok(()),
        outcome => Ok(outcome?),
    }
}
