//! `yonder top`: live rates and latencies by node, link and tenant.

mod frame;
mod rates;

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use unicode_width::UnicodeWidthChar;
use yonder::{Client, ErrorKind, Report};

use self::frame::Frame;
use crate::options::Location;
use crate::output;
use crate::units::parse_seconds;

#[derive(Debug, clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The time between two frames
    #[arg(long, short = 'd', value_name = "SECONDS", default_value = "1")]
    #[arg(value_parser = parse_seconds)]
    interval: Duration,
    /// Stop after this many frames [default: go on until interrupted]
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Print each frame as one line of JSON
    #[arg(long)]
    json: bool,
}

const AFTER_HELP: &str = "\
Traffic counts at the node where it starts. What goes through shared memory passes no node, and is
not counted. One memory operation in 31 is timed, from its posting on a link until the node sees it
complete. Calls and messages are counted, and not timed.";

pub fn run(args: &Args, location: &Location) -> Result<()> {
    let mut client = location.attach()?;
    let mut earlier = by_node(client.reports()?).collect::<HashMap<_, _>>();
    let (mut last, mut shown) = (Instant::now(), 0);
    while args.count != Some(shown) {
        thread::sleep(args.interval.saturating_sub(last.elapsed()));
        let since = std::mem::replace(&mut last, Instant::now());
        let reports = ask(&mut client, location)?;
        let frame = Frame::new(client.node_name(), &earlier, &reports, since.elapsed());
        if args.json {
            output::print(serde_json::to_string(&frame)?)?;
        } else if io::stdout().is_terminal() {
            redraw(&frame.text()).map_err(output::stdout_error)?;
        } else {
            output::print(format_args!("{}\n", frame.text()))?;
        }
        // A daemon that was silent this time is measured over the gap once it answers.
        earlier.retain(|_, report| !report.guest);
        earlier.extend(by_node(reports));
        shown += 1;
    }
    Ok(())
}

fn by_node(reports: Vec<Report>) -> impl Iterator<Item = (String, Report)> {
    reports.into_iter().map(|report| (report.node.clone(), report))
}

/// The loss of the node that it is attached to is just when an operator wants to go on watching.
fn ask(client: &mut Client, location: &Location) -> Result<Vec<Report>> {
    match client.reports() {
        Err(cause) if cause.kind() != ErrorKind::PermissionDenied => {
            *client = location.attach()?;
            Ok(client.reports()?)
        }
        reports => Ok(reports?),
    }
}

/// Overwrites the screen in place, which does not flicker, and leaves no mode to restore on a signal.
fn redraw(text: &str) -> io::Result<()> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok();
    let size = size.filter(|size| size.ws_row > 1 && size.ws_col > 1);
    let [rows, columns] =
        size.map_or([usize::MAX; 2], |it| [it.ws_row, it.ws_col].map(usize::from));
    let mut screen = "\x1b[H".to_owned();
    for line in text.lines().take(rows - 1) {
        let mut width = 0;
        screen.extend(line.chars().take_while(|c| {
            width += c.width().unwrap_or(0);
            width < columns
        }));
        screen += "\x1b[K\n";
    }
    io::stdout().write_all((screen + "\x1b[J").as_bytes())?;
    io::stdout().flush()
}
