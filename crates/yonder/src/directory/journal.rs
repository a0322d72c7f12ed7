//! The file to which the first node saves the directory.
//!
//! After a line that names the format, each line is a CRC-32C in hexadecimal, a space, and a JSON
//! list of `[key, value]`. A line is synced before the next is written, so only the last can be torn.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;
use yonder_fabric::{Context, Result, error};

use super::{Change, Saved, Server, Store};
use crate::protocol::random_id;

const MAGIC: &str = "yonder-directory-";
const VERSION: &str = "1";
/// The file is rewritten once it has doubled and grown by this much.
const SLACK: u64 = 1 << 20;

pub struct Journal {
    path: PathBuf,
    /// Absent when the next save must write everything.
    file: Option<File>,
    room: u64,
}

impl Journal {
    /// With what was saved, or else nothing under a new epoch.
    pub fn open(dir: &Path) -> Result<(Self, Saved)> {
        let path = dir.join("directory.journal");
        let saved = match fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Saved::new(random_id())),
            bytes => parse(&bytes.context(format_args!("cannot read {path:?}"))?),
        };
        let saved = saved.context(format_args!(
            "cannot use {path:?} (without it, running members rejoin with their regions, but programs' records are lost)"
        ))?;
        Ok((Self { path, file: None, room: 0 }, saved))
    }

    fn write(&mut self, changes: &[Change], server: &Server) -> io::Result<()> {
        let line = line(changes);
        self.file = Some(match (self.file.take(), self.room.checked_sub(line.len() as u64)) {
            (Some(mut file), Some(room)) => {
                file.write_all(line.as_bytes())?;
                self.room = room;
                file.sync_data().map(|()| file)?
            }
            _ => self.rewrite(server)?,
        });
        Ok(())
    }

    fn rewrite(&mut self, server: &Server) -> io::Result<File> {
        let draft = self.path.with_extension("new");
        let file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        let mut writer = BufWriter::new(file);
        writeln!(writer, "{MAGIC}{VERSION}")?;
        for change in server.everything() {
            writer.write_all(line(&[change]).as_bytes())?;
        }
        // Damage to the line before it then cannot pass for a torn write.
        writer.write_all(line(&[]).as_bytes())?;
        let file = writer.into_inner()?;
        file.sync_data()?;
        fs::rename(&draft, &self.path)?;
        self.path.parent().map_or(Ok(()), |dir| File::open(dir)?.sync_all())?;
        self.room = file.metadata()?.len() + SLACK;
        Ok(file)
    }
}

impl Store for Journal {
    fn save(&mut self, changes: &[Change], server: &Server) -> Result<()> {
        self.write(changes, server).context(format_args!("cannot write {:?}", self.path))
    }

    fn confirm(&mut self) {}

    fn has_ended(&self) -> bool {
        false
    }
}

fn line(changes: &[Change]) -> String {
    let entries = changes.iter().map(Change::encode).map(|(key, value)| vec![key.into(), value]);
    let text = entries.collect::<Value>().to_string();
    format!("{:08x} {text}\n", crc32c::crc32c(text.as_bytes()))
}

pub(super) fn parse(bytes: &[u8]) -> Result<Saved> {
    let mut lines = bytes.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end);
    match lines.next().and_then(|first| first.strip_prefix(MAGIC.as_bytes())) {
        Some(version) if version == VERSION.as_bytes() => {}
        Some(version) => {
            let version = version[..version.len().min(20)].escape_ascii();
            return Err(error!(
                Incompatible,
                "it has version {version}, and this build reads {VERSION}"
            ));
        }
        None => return Err(error!(InvalidInput, "it is damaged in line 1")),
    }
    let (mut saved, mut lines) = (Saved::new(random_id()), lines.zip(2..).peekable());
    while let Some((line, number)) = lines.next() {
        let entries = match parse_line(line) {
            Some(entries) => entries,
            None if lines.peek().is_none() => break,
            None => return Err(error!(InvalidInput, "it is damaged in line {number}")),
        };
        for (key, value) in entries {
            saved.apply(Change::decode(&key, value).context(format_args!("line {number}"))?);
        }
    }
    Ok(saved)
}

fn parse_line(line: &[u8]) -> Option<Vec<(String, Value)>> {
    let (sum, text) = std::str::from_utf8(line).ok()?.split_once(' ')?;
    let is_whole = u32::from_str_radix(sum, 16) == Ok(crc32c::crc32c(text.as_bytes()));
    serde_json::from_str(text).ok().filter(|_| is_whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As version 1 was first written. Every later build must read it.
    const SAMPLE: &str = include_str!("sample.journal");

    #[test]
    fn the_first_format_opens_whole() {
        let saved = parse(SAMPLE.as_bytes()).unwrap();
        assert_eq!((saved.head.epoch, saved.head.stamp_ceiling), (7, 900));
        let member = &saved.members["n1"];
        assert_eq!((member.up, &*member.member.address), (true, "192.0.2.1:7400"));
        assert_eq!(saved.records.keys().map(|name| &**name).collect::<Vec<_>>(), ["t/a/b"]);
        let record = &saved.records["t/a/b"];
        assert_eq!((&record.value[..], record.version, record.lease), (&b"\0hi"[..], 5, Some(26)));
        assert_eq!(saved.leases[&("t".into(), 26)].millis, 2000);
    }

    #[test]
    fn a_torn_last_line_is_dropped_and_other_damage_is_refused() {
        let last = SAMPLE.trim_end().rfind('\n').unwrap() + 1;
        let before = parse(&SAMPLE.as_bytes()[..last]).unwrap();
        assert!(before.records.contains_key("t/gone"));
        for len in last..SAMPLE.len() - 1 {
            assert_eq!(parse(&SAMPLE.as_bytes()[..len]).unwrap(), before);
        }
        // Without its newline, the last line but one would be a part of the last.
        for at in 0..last - 1 {
            let mut bytes = SAMPLE.as_bytes().to_vec();
            bytes[at] ^= 1;
            assert!(parse(&bytes).is_err(), "damage at byte {at} went unseen");
        }
        let refusal = parse(SAMPLE.replace("directory-1", "directory-2").as_bytes()).unwrap_err();
        assert!(refusal.to_string().contains("version 2, and this build reads 1"), "{refusal}");
    }
}
