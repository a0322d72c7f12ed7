//! `yonder wordcount`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use yonder_mapreduce::{Input, Options, WordCount};

use crate::job::{self, JobArgs};
use crate::options::Location;
use crate::output::{escape, stdout_error};
use crate::{interrupt, units};

const RULES: &str = "\
A word is a run of bytes between white space (bytes 9 to 13 and 32), with its case kept. Gzip is
unpacked, a leading byte-order mark is dropped, and UTF-16 that has one becomes UTF-8. Each line is
a word, a tab and a count, by falling count and then by word. On a terminal, control bytes are
spelled out. If no cluster is running, the command starts one of its own.";

#[derive(Debug, clap::Args)]
#[command(after_help = RULES)]
pub struct Args {
    /// The text; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print only the N most frequent words
    #[arg(long, value_name = "N")]
    top: Option<u64>,
    /// The most piped, gzipped or UTF-16 input to keep on disk, in case a worker dies
    /// [default: half the free space of $TMPDIR or /var/tmp]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    spool: Option<u64>,
    #[command(flatten)]
    job: JobArgs,
}

pub fn run(args: &Args, location: &Location) -> Result<()> {
    let inputs = args.files.iter().map(|path| input(path)).collect::<Result<_, _>>()?;
    let mut options = Options::default();
    (options.limit, options.spool_size) = (args.top, args.spool);
    job::run(&args.job, location, |crew| {
        let mut results = yonder_mapreduce::run(crew, WordCount, inputs, &options)?;
        let mut printer = Printer::new();
        while let Some((word, count)) = results.next_row()? {
            printer.line(word, *count)?;
        }
        printer.flush()
    })
}

fn input(path: &Path) -> yonder::Result<Input> {
    if path.as_os_str() == "-" { Input::stdin() } else { Input::file(path) }
}

/// Writes counts to standard output.
pub struct Printer {
    lines: Vec<u8>,
    is_terminal: bool,
    /// The last count, and the end of its line. Most lines have the count of the one before.
    ending: (u64, String),
}

impl Printer {
    pub fn new() -> Self {
        let is_terminal = io::stdout().is_terminal();
        Self { lines: Vec::new(), is_terminal, ending: (0, "\t0\n".into()) }
    }

    #[inline]
    pub fn line(&mut self, word: &[u8], count: u64) -> Result<()> {
        if self.is_terminal {
            for chunk in word.utf8_chunks() {
                write!(self.lines, "{}{}", escape(chunk.valid()), chunk.invalid().escape_ascii())?;
            }
        } else {
            self.lines.extend_from_slice(word);
        }
        if count != self.ending.0 {
            self.ending = (count, format!("\t{count}\n"));
        }
        self.lines.extend_from_slice(self.ending.1.as_bytes());
        if self.lines.len() >= 64 << 10 { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        interrupt::check()?;
        io::stdout().write_all(&self.lines).map_err(stdout_error)?;
        self.lines.clear();
        Ok(())
    }
}
