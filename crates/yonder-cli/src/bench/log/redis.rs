//! Adding to a Redis stream, in pipelines.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Context, Result, ensure};

use crate::bench::cache::connect;

/// About as many small entries as the log keeps. Redis trims whole nodes of its tree, which is its fast way.
const KEPT: &str = "500000";

pub struct Stream {
    socket: BufReader<TcpStream>,
    /// A command up to its value.
    head: Vec<u8>,
    output: Vec<u8>,
    line: Vec<u8>,
}

impl Stream {
    pub fn connect(server: SocketAddr, name: &str) -> Result<Self> {
        let mut head = b"*8\r\n".to_vec();
        for word in ["XADD", name, "MAXLEN", "~", KEPT, "*", "e"] {
            add_word(&mut head, word.as_bytes())?;
        }
        Ok(Self { socket: BufReader::new(connect(server)?), head, output: vec![], line: vec![] })
    }

    pub fn add<'a>(&mut self, entries: impl ExactSizeIterator<Item = &'a [u8]>) -> Result<()> {
        let count = entries.len();
        self.output.clear();
        for entry in entries {
            self.output.extend_from_slice(&self.head);
            add_word(&mut self.output, entry)?;
        }
        self.socket.get_mut().write_all(&self.output).context("cannot send to Redis")?;
        for _ in 0..count {
            // A length and an id. An error has one line.
            self.line.clear();
            self.socket.read_until(b'\n', &mut self.line).context("Redis did not answer")?;
            ensure!(self.line.starts_with(b"$"), "Redis said \"{}\"", self.line.escape_ascii());
            self.socket.skip_until(b'\n').context("Redis did not answer")?;
        }
        Ok(())
    }
}

fn add_word(command: &mut Vec<u8>, word: &[u8]) -> Result<()> {
    write!(command, "${}\r\n", word.len())?;
    command.extend_from_slice(word);
    command.extend_from_slice(b"\r\n");
    Ok(())
}
