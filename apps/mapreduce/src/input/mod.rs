//! A job's input, and reading it once or twice.

mod splitter;
mod spool;
pub mod text;

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fmt, mem};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use yonder::{Error, ErrorKind, Result};

pub use self::splitter::{Chunk, Place, Splitter};

/// A file or stream that only the master reads.
///
/// It is taken as text in any ASCII-compatible encoding: gzip is unpacked, a leading byte-order mark is
/// dropped, and UTF-16 that has one becomes UTF-8. All other bytes are kept.
pub struct Input {
    name: String,
    source: Source,
    is_raw: bool,
    size: Option<u64>,
}

enum Source {
    /// Opened when its turn comes, so that there can be any number of them.
    Path(PathBuf),
    Open(File),
    Reader(Box<dyn Read + Send>),
}

/// Where a regular file's text starts, and how the file looked when it was read.
struct Mark {
    start: u64,
    stamp: [i64; 4],
}

impl Input {
    /// A file of any kind. This fails if it is missing, a folder, or not readable.
    pub fn file(path: impl AsRef<Path>) -> Result<Self> {
        let (path, name) = (path.as_ref(), path.as_ref().to_string_lossy().into_owned());
        let look = || match fs::metadata(path)? {
            found if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            // Opening a named pipe would let its writer begin.
            found if found.is_file() => File::open(path).map(|_| found),
            found => Ok(found),
        };
        let size = size_of(&look().map_err(|cause| cannot_read(&name, &cause))?);
        Ok(Self { name, source: Source::Path(path.to_owned()), is_raw: false, size })
    }

    /// Standard input, whose name is `-`.
    pub fn stdin() -> Result<Self> {
        let open = || {
            let file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
            let size = size_of(&file.metadata()?);
            Ok(Self { name: "-".into(), source: Source::Open(file), is_raw: false, size })
        };
        open().map_err(|cause| cannot_read("-", &cause))
    }

    /// Any other stream. The job cannot be interrupted while that blocks.
    pub fn reader(name: &str, reader: impl Read + Send + 'static) -> Self {
        let source = Source::Reader(Box::new(reader));
        Self { name: name.to_owned(), source, is_raw: false, size: None }
    }

    /// Keeps its bytes as they are, even if they start like gzip or a byte-order mark.
    pub fn raw(self) -> Self {
        Self { is_raw: true, ..self }
    }

    /// What maps and errors call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn size(&self) -> Option<u64> {
        self.size
    }

    /// Its text, and a mark if that can be [read again](Self::read_again). `progress` counts the bytes
    /// that are read, as they are stored.
    fn open(
        &mut self,
        progress: &Arc<AtomicU64>,
    ) -> io::Result<(Box<dyn Read + Send>, Option<Mark>)> {
        let (reader, mark) = match &mut self.source {
            // Blocking would wait for a named pipe's writer where nothing interrupts it.
            Source::Path(path) => {
                let unblocked = OFlags::NONBLOCK.bits() as i32;
                reader_of(File::options().read(true).custom_flags(unblocked).open(path)?)?
            }
            Source::Open(file) => reader_of(file.try_clone()?)?,
            Source::Reader(reader) => (mem::replace(reader, Box::new(io::empty())), None),
        };
        let reader = Box::new(Counted(reader, progress.clone()));
        if self.is_raw {
            return Ok((reader, mark));
        }
        let (text, skipped) = text::decode(&self.name, reader)?;
        let shift = |(mark, skipped): (Mark, u64)| Mark { start: mark.start + skipped, ..mark };
        Ok((text, mark.zip(skipped).map(shift)))
    }

    fn read_again(&self, mark: &Mark, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let file = match &self.source {
            Source::Path(path) => File::open(path)?,
            Source::Open(file) => file.try_clone()?,
            Source::Reader(_) => return Err(io::ErrorKind::NotSeekable.into()),
        };
        if stamp(&file.metadata()?) != mark.stamp {
            return Err(io::Error::other("it has changed since a worker that died was given it"));
        }
        file.read_exact_at(into, mark.start + offset)
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Input").field("name", &self.name).finish_non_exhaustive()
    }
}

fn reader_of(mut file: File) -> io::Result<(Box<dyn Read + Send>, Option<Mark>)> {
    let found = file.metadata()?;
    // The files of /proc claim to be empty, and differ from one reading to the next.
    if !found.is_file() || found.len() == 0 {
        return Ok((Box::new(Patient(file)), None));
    }
    let mark = Mark { start: file.stream_position()?, stamp: stamp(&found) };
    Ok((Box::new(file), Some(mark)))
}

fn size_of(found: &Metadata) -> Option<u64> {
    found.is_file().then_some(found.len())
}

fn stamp(found: &Metadata) -> [i64; 4] {
    [found.ino() as i64, found.len() as i64, found.mtime(), found.mtime_nsec()]
}

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read(into).inspect(|count| _ = self.1.fetch_add(*count as u64, Relaxed))
    }
}

/// A pipe or terminal, whose silence [`yonder::interruptible`] can cut short.
struct Patient(File);

impl Read for Patient {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
        loop {
            yonder::check_interrupt().map_err(io::Error::other)?;
            let ready = || poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&TICK));
            if rustix::io::retry_on_intr(ready)? > 0 {
                match self.0.read(into) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    outcome => return outcome,
                }
            }
        }
    }
}

fn cannot_read(name: &str, cause: &io::Error) -> Error {
    let inner = cause.get_ref().and_then(|inner| inner.downcast_ref::<Error>());
    let kind = inner.map(Error::kind).unwrap_or(match cause.kind() {
        io::ErrorKind::NotFound => ErrorKind::NotFound,
        io::ErrorKind::PermissionDenied => ErrorKind::PermissionDenied,
        io::ErrorKind::InvalidData | io::ErrorKind::IsADirectory => ErrorKind::InvalidInput,
        io::ErrorKind::FileTooLarge => ErrorKind::TooLarge,
        _ => ErrorKind::Io,
    });
    match name {
        "-" => Error::new(kind, format!("cannot read standard input: {cause}")),
        _ => Error::new(kind, format!("cannot read {name:?}: {cause}")),
    }
}
