//! The log on standard error: one line for each event, as text or JSON.

use std::env;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use clap::ValueEnum;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

use crate::output::{escape, is_dangerous};

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Log")]
pub struct LogArgs {
    /// off, error, warn, info, debug or trace, also as MODULE=LEVEL,... [default: $YONDER_LOG, else info]
    #[arg(long, value_name = "LEVEL", value_parser = parse_filter)]
    log_level: Option<Targets>,
    /// How each line is written [default: $YONDER_LOG_FORMAT, else text]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<Format>,
}

impl LogArgs {
    pub fn start(&self, default: LevelFilter) {
        let mut ignored = Vec::new();
        let format = self.log_format.or_else(|| {
            variable("YONDER_LOG_FORMAT", |word| Format::from_str(word, true), &mut ignored)
        });
        let filter =
            self.log_level.clone().or_else(|| variable("YONDER_LOG", parse_filter, &mut ignored));
        let is_json = format == Some(Format::Json);
        IS_JSON.store(is_json, Relaxed);
        let layer = tracing_subscriber::fmt::layer()
            .with_writer(Stderr { is_json, is_journal: is_journal() })
            .with_ansi(false)
            .log_internal_errors(false);
        tracing_subscriber::registry()
            .with(if is_json { layer.json().flatten_event(true).boxed() } else { layer.boxed() })
            .with(filter.unwrap_or_else(|| Targets::new().with_default(default)))
            .init();
        for (variable, cause) in ignored {
            tracing::warn!(variable, cause, "ignoring an environment variable");
        }
    }
}

/// Whether whoever reads standard error expects nothing but JSON.
pub fn is_json() -> bool {
    IS_JSON.load(Relaxed)
}

fn variable<T>(
    name: &'static str,
    parse: impl FnOnce(&str) -> Result<T, String>,
    ignored: &mut Vec<(&str, String)>,
) -> Option<T> {
    let text = env::var(name).ok().filter(|text| !text.is_empty())?;
    parse(&text).map_err(|cause| ignored.push((name, cause))).ok()
}

/// A bare word would otherwise be taken for a module, so that a mistyped level silenced the log.
fn parse_filter(text: &str) -> Result<Targets, String> {
    let is_clear = |part: &str| part.contains('=') || part.parse::<LevelFilter>().is_ok();
    let filter = text.parse().ok().filter(|_| text.split(',').all(is_clear));
    filter.ok_or_else(|| "expected off, error, warn, info, debug or trace".to_owned())
}

/// systemd names the device and inode of the journal's stream, which children may not share.
fn is_journal() -> bool {
    let ours = rustix::fs::fstat(io::stderr()).map(|it| format!("{}:{}", it.st_dev, it.st_ino));
    ours.is_ok_and(|ours| env::var("JOURNAL_STREAM") == Ok(ours))
}

#[derive(Clone, Copy)]
struct Stderr {
    is_json: bool,
    is_journal: bool,
}

/// Takes one whole event in each write.
struct Line(Stderr, Level);

impl MakeWriter<'_> for Stderr {
    type Writer = Line;

    fn make_writer(&self) -> Line {
        Line(*self, Level::INFO)
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> Line {
        Line(*self, *event.level())
    }
}

impl Line {
    /// Escaping here, and not where events are made, leaves no field that could start a line.
    fn render(&self, event: &str) -> String {
        let Self(Stderr { is_json, is_journal }, level) = *self;
        let priority = match level {
            _ if !is_journal => "",
            Level::ERROR => "<3>",
            Level::WARN => "<4>",
            Level::INFO => "<6>",
            _ => "<7>",
        };
        let event = event.strip_suffix('\n').unwrap_or(event);
        format!("{priority}{}\n", if is_json { escape_json(event) } else { escape(event) })
    }
}

impl Write for Line {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(self.render(&String::from_utf8_lossy(event)).as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// JSON lets some characters stand in a string that other readers take for a line's end.
fn escape_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match is_dangerous(c) {
            true => _ = write!(escaped, "\\u{:04x}", c as u32),
            false => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_journal_is_told_each_lines_priority() {
        let line = |is_journal| Line(Stderr { is_json: false, is_journal }, Level::WARN);
        assert_eq!(line(true).render("a\n<0>b\n"), "<4>a\\n<0>b\n");
        assert_eq!(line(false).render("a\n"), "a\n");
    }

    #[test]
    fn a_mistyped_level_is_refused() {
        assert!(parse_filter("warning").is_err());
        assert!(parse_filter("warn,yonder::node=debug").is_ok());
    }
}
