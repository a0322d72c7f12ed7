//! `yonder log read`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::time::Duration;

use anyhow::Result;
use yonder::Client;
use yonder_log::{Entry, Log, Reader};

use crate::output::{ClosedPipe, escape, stdout_error};

/// How often a follower with nothing to print looks whether anyone still reads its output.
const IDLE: Duration = Duration::from_millis(200);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The log
    name: String,
    /// Go on printing entries as they are committed
    #[arg(long, short)]
    follow: bool,
    /// Start at this position, or with "tail" after the last entry
    #[arg(long, value_name = "POSITION", value_parser = parse_start)]
    from: Option<Start>,
    /// Put each entry's position and a tab before it
    #[arg(long)]
    positions: bool,
    /// End entries with a NUL byte, not a newline
    #[arg(long, short = 'z')]
    null: bool,
}

#[derive(Debug, Clone, Copy)]
enum Start {
    At(u64),
    Tail,
}

fn parse_start(text: &str) -> Result<Start, &'static str> {
    match text {
        "tail" => Ok(Start::Tail),
        _ => text.parse().map(Start::At).or(Err("expected a position, or \"tail\"")),
    }
}

pub fn run(args: &Args, client: &Client) -> Result<()> {
    let log = Log::open(client, &args.name)?;
    // Busy writers must not keep it going for ever.
    let tail = log.tail()?;
    let mut reader = match args.from {
        None => log.read(),
        Some(Start::At(position)) => log.read_from(position)?,
        Some(Start::Tail) => log.read_from(tail)?,
    };
    let out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let mut printer = Printer { out, args, is_terminal: io::stdout().is_terminal() };
    let outcome = match args.follow {
        true => follow(&mut reader, &mut printer),
        false => print_until(&mut reader, tail, &mut printer),
    };
    // What came before a failure is good.
    printer.flush().and(outcome)
}

fn print_until(reader: &mut Reader, tail: u64, printer: &mut Printer) -> Result<()> {
    let mut is_inside = false;
    while (is_inside || reader.position() < tail)
        && let Some(entry) = reader.next_entry()?
    {
        printer.print(&entry).map_err(stdout_error)?;
        is_inside = !entry.ends_transaction;
    }
    Ok(())
}

fn follow(reader: &mut Reader, printer: &mut Printer) -> Result<()> {
    let mut patience = Duration::ZERO;
    loop {
        patience = match reader.wait(patience)? {
            Some(entry) => printer.print(&entry).map(|()| Duration::ZERO).map_err(stdout_error)?,
            None if !patience.is_zero() && is_stdout_closed() => return Err(ClosedPipe.into()),
            None => printer.flush().map(|()| IDLE)?,
        };
    }
}

fn is_stdout_closed() -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let stdout = io::stdout();
    let mut fds = [PollFd::new(&stdout, PollFlags::empty())];
    poll(&mut fds, Some(&Timespec::default())).is_ok_and(|count| count > 0)
}

struct Printer<'a> {
    out: BufWriter<io::StdoutLock<'static>>,
    args: &'a Args,
    is_terminal: bool,
}

impl Printer<'_> {
    fn print(&mut self, entry: &Entry) -> io::Result<()> {
        if self.args.positions {
            write!(self.out, "{}\t", entry.position)?;
        }
        match self.is_terminal {
            true => self.out.write_all(escape(&String::from_utf8_lossy(entry.bytes)).as_bytes())?,
            false => self.out.write_all(entry.bytes)?,
        }
        self.out.write_all(if self.args.null { b"\0" } else { b"\n" })
    }

    fn flush(&mut self) -> Result<()> {
        self.out.flush().map_err(stdout_error)
    }
}
