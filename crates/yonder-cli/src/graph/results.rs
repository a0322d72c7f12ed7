//! The lines that `yonder graph` prints.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use yonder_graph::algorithms::Bfs;
use yonder_graph::files::{Id, Ids};

use crate::interrupt;
use crate::output::stdout_error;

const BUFFER: usize = 64 << 10;

pub fn print<T: Copy>(ids: &Ids, values: &[T], write: impl Fn(T, &mut Vec<u8>)) -> Result<()> {
    let (mut out, mut lines) = (io::stdout().lock(), Vec::with_capacity(2 * BUFFER));
    let write_id = id_writer();
    for (id, &value) in ids.iter().zip(values) {
        write_id(id, &mut lines);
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

/// Ids go byte for byte to a file or pipe. On a terminal their control bytes are spelled out.
pub fn id_writer() -> impl Fn(Id, &mut Vec<u8>) {
    let is_terminal = io::stdout().is_terminal();
    move |id, line| match is_terminal {
        true => line.extend_from_slice(id.to_string().as_bytes()),
        false => id.write_to(line),
    }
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
