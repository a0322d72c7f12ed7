//! Enough of a client for memcached's text protocol.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use super::{key, value};
use crate::harness::PATIENCE;

pub struct Memcache(pub BufReader<TcpStream>);

impl Memcache {
    #[track_caller]
    pub fn connect(address: &str) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(socket))
    }

    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// Empty once the server has closed.
    #[track_caller]
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    /// The first line of the reply.
    #[track_caller]
    pub fn ask(&mut self, command: &str) -> String {
        self.send(format!("{command}\r\n"));
        self.line()
    }

    #[track_caller]
    pub fn set(&mut self, key: &str, value: &[u8]) -> String {
        self.send(
            [format!("set {key} 0 0 {}\r\n", value.len()).as_bytes(), value, b"\r\n"].concat(),
        );
        self.line()
    }

    #[track_caller]
    pub fn get(&mut self, key: &str) -> Option<Vec<u8>> {
        self.send(format!("get {key}\r\n"));
        self.values().pop().map(|(_, value)| value)
    }

    /// Reads the reply to a get.
    #[track_caller]
    pub fn values(&mut self) -> Vec<(String, Vec<u8>)> {
        let mut values = vec![];
        loop {
            let line = self.line();
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["END"] => return values,
                ["VALUE", key, _, len] => {
                    let mut value = vec![0; len.parse().unwrap()];
                    self.0.read_exact(&mut value).unwrap();
                    assert_eq!(self.line(), "");
                    values.push((key.into(), value));
                }
                _ => panic!("a get was answered with {line:?}"),
            }
        }
    }

    /// Stores the usual values of some keys.
    #[track_caller]
    pub fn fill(&mut self, numbers: impl IntoIterator<Item = usize>, len: usize) {
        let set = |it| {
            [format!("set {} 0 0 {len}\r\n", key(it)).into_bytes(), value(it, len), b"\r\n".into()]
        };
        for chunk in numbers.into_iter().collect::<Vec<_>>().chunks(500) {
            self.send(chunk.iter().copied().flat_map(set).collect::<Vec<_>>().concat());
            chunk.iter().for_each(|_| assert_eq!(self.line(), "STORED"));
        }
    }

    /// How many of some keys are there. Each must have its usual value.
    #[track_caller]
    pub fn hits(&mut self, numbers: impl IntoIterator<Item = usize>, len: usize) -> usize {
        let keys: Vec<_> = numbers.into_iter().map(key).collect();
        self.send(format!("get {}\r\n", keys.join(" ")));
        let (values, mut asked) = (self.values(), keys.iter());
        for (key, found) in &values {
            assert!(asked.any(|asked| asked == key), "{key} came out of order");
            assert!(*found == value(key[4..].parse().unwrap(), len), "{key} is wrong");
        }
        values.len()
    }

    pub fn stats(&mut self, group: &str) -> HashMap<String, String> {
        self.send(format!("stats {group}\r\n"));
        let pair = |line: String| {
            let (name, value) = line.strip_prefix("STAT ")?.split_once(' ')?;
            Some((name.into(), value.into()))
        };
        std::iter::from_fn(|| pair(self.line())).collect()
    }

    pub fn stat(&mut self, name: &str) -> usize {
        self.stats("")[name].parse().unwrap()
    }
}
