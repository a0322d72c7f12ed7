//! The lines that `yonder graph` prints.

use std::io::{self, Write};

use anyhow::Result;
use yonder_graph::algorithms::Bfs;
use yonder_graph::files::Ids;

use crate::interrupt;
use crate::output::stdout_error;

const BUFFER: usize = 64 << 10;

pub fn print<T: Copy>(ids: &Ids, values: &[T], write: impl Fn(T, &mut Vec<u8>)) -> Result<()> {
    let (mut out, mut lines) = (io::stdout().lock(), Vec::with_capacity(2 * BUFFER));
    for (id, &value) in ids.iter().zip(values) {
        id.write_to(&mut lines);
        lines.push(b'\t');
        write(value, &mut lines);
        lines.push(b'\n');
        if lines.len() >= BUFFER {
            interrupt::check()?;
            out.write_all(&lines).map_err(stdout_error)?;
            lines.clear();
        }
    }
    out.write_all(&lines).and_then(|()| out.flush()).map_err(stdout_error)
}

/// The fewest digits that read back as the same number.
pub fn real(value: f64, line: &mut Vec<u8>) {
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format(value);
    line.extend_from_slice(text.strip_suffix(".0").unwrap_or(text).as_bytes());
}

pub fn depth(depth: u32, line: &mut Vec<u8>) {
    // A vector takes every write.
    let _ = match depth {
        Bfs::UNREACHABLE => write!(line, "inf"),
        depth => write!(line, "{depth}"),
    };
}
