//! The input of `put`, with its size made known.

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::transfer::CHUNK;

pub struct Source {
    reader: Box<dyn Read>,
    size: u64,
    name: String,
}

impl Source {
    /// Opens `path`, or standard input for `-`. Long input of unknown size is spooled to a
    /// temporary file, up to `room` bytes, so that endless input does not fill the disk.
    pub fn open(path: &Path, room: impl FnOnce() -> u64) -> Result<Self> {
        let is_stdin = path.as_os_str() == "-";
        let name = if is_stdin { "standard input".to_owned() } else { format!("{path:?}") };
        let opened = if is_stdin { spool(io::stdin(), room) } else { open_file(path, room) };
        let (reader, size) = opened.with_context(|| format!("cannot read {name}"))?;
        Ok(Self { reader, size, name })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn fill(&mut self, chunk: &mut [u8]) -> Result<()> {
        match self.reader.read_exact(chunk) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                bail!("{} shrank while it was being read", self.name)
            }
            result => result.with_context(|| format!("cannot read {}", self.name)),
        }
    }

    /// Checks that nothing is left once `size` bytes have been read.
    pub fn finish(mut self) -> Result<()> {
        let more = self.reader.read(&mut [0]).with_context(|| format!("cannot read {}", self.name));
        ensure!(more? == 0, "{} grew while it was being read", self.name);
        Ok(())
    }
}

fn open_file(path: &Path, room: impl FnOnce() -> u64) -> Result<(Box<dyn Read>, u64)> {
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    // Files in /proc and /sys claim to be empty or a page long, so small sizes aren't believed.
    if metadata.is_file() && metadata.len() >= CHUNK as u64
        || metadata.file_type().is_block_device()
    {
        let size = file.seek(SeekFrom::End(0))?;
        file.rewind()?;
        return Ok((Box::new(file), size));
    }
    spool(file, room)
}

fn spool(mut input: impl Read, room: impl FnOnce() -> u64) -> Result<(Box<dyn Read>, u64)> {
    let mut head = Vec::new();
    let size = input.by_ref().take(CHUNK as u64).read_to_end(&mut head)?;
    let head = Cursor::new(head);
    if size < CHUNK {
        return Ok((Box::new(head), size as u64));
    }
    let room = room();
    let failed = || format!("cannot spool it to a temporary file in {:?}", std::env::temp_dir());
    let mut file = tempfile::tempfile().with_context(failed)?;
    let mut bounded = head.chain(input).take(room.saturating_add(1));
    let size = io::copy(&mut bounded, &mut file).with_context(failed)?;
    ensure!(size <= room, "it does not fit in the {room} bytes of memory that there are for it");
    file.rewind()?;
    Ok((Box::new(file), size))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spooling_keeps_every_byte() {
        for len in [0, 1, CHUNK - 1, CHUNK, 2 * CHUNK + 1] {
            let input: Vec<u8> = (0..len).map(|i| (i % 251) as u8).collect();
            let (mut reader, size) = spool(&input[..], || len as u64).unwrap();
            let mut output = Vec::new();
            reader.read_to_end(&mut output).unwrap();
            assert!(size == len as u64 && output == input, "{len} bytes");
        }
    }

    #[test]
    fn endless_input_is_refused() {
        let error = spool(io::repeat(1), || 3 << 20).err().unwrap();
        assert!(error.to_string().contains("does not fit"));
    }

    #[test]
    fn a_file_that_changes_size_is_an_error() {
        for (len, complaint) in [(CHUNK - 1, "shrank"), (CHUNK + 1, "grew")] {
            let file = tempfile::NamedTempFile::new().unwrap();
            file.as_file().set_len(CHUNK as u64).unwrap();
            let mut source = Source::open(file.path(), || u64::MAX).unwrap();
            file.as_file().set_len(len as u64).unwrap();
            let error = source.fill(&mut vec![0; CHUNK]).and_then(|()| source.finish());
            assert!(error.unwrap_err().to_string().contains(complaint));
        }
    }
}
