//! The handle of a log.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use yonder::{Atomics, Backoff, Client, Error, ErrorKind, Result, error};

use crate::control::HEAD;
use crate::record::{Draft, ENTRY_OVERHEAD};
use crate::ring::Ring;
use crate::writer::Writer;
use crate::{Reader, life, reader, search};

/// The most that transactions share a record for. More would save little, and keep readers waiting.
const GROUP_LEN: usize = 64 << 10;

/// How to create a log.
#[derive(Debug, Clone, Default)]
pub struct LogOptions {
    pub(crate) node: Option<String>,
    pub(crate) durable: bool,
    pub(crate) overwrite: bool,
    pub(crate) atomics: Atomics,
}

impl LogOptions {
    /// A log in memory, on the node with most room, whose writers wait when it is full.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts it on this node.
    #[must_use]
    pub fn on(self, node: &str) -> Self {
        Self { node: Some(node.into()), ..self }
    }

    /// Has each commit on the node's disk before anyone can read it, or it returns.
    #[must_use]
    pub fn durable(self) -> Self {
        Self { durable: true, ..self }
    }

    /// Trims the oldest entries when space runs out, so that no writer waits for a trim.
    #[must_use]
    pub fn overwrite(self) -> Self {
        Self { overwrite: true, ..self }
    }

    /// What runs its atomics. With [`Atomics::Nic`], no processor of its node takes part over verbs.
    #[must_use]
    pub fn atomics(self, atomics: Atomics) -> Self {
        Self { atomics, ..self }
    }
}

/// A handle of a log. Clones are the same handle, and any thread may use one.
///
/// A commit that starts after another has returned comes later in the log. One that fails with an
/// error that [may have happened](Error::may_have_happened) appears whole or not at all, and
/// before any that starts afterwards.
#[derive(Clone)]
pub struct Log {
    ring: Arc<Ring>,
    writers: Arc<Writers>,
    timeout: Duration,
}

/// Threads never wait for each other: one that finds the first writer in use takes a spare.
#[derive(Default)]
struct Writers {
    first: Mutex<Writer>,
    spares: Mutex<Vec<Writer>>,
}

impl Log {
    /// Creates a log that takes `size` bytes of memory, from 4 KiB up.
    pub fn create(client: &Client, name: &str, size: u64) -> Result<Self> {
        Self::create_with(client, name, size, &LogOptions::new())
    }

    /// The same with options.
    pub fn create_with(
        client: &Client,
        name: &str,
        size: u64,
        options: &LogOptions,
    ) -> Result<Self> {
        life::create(client, name, size, options).map(Self::new).map_err(cannot("create", name))
    }

    /// Opens one of the tenant's logs. The first to open a durable log after a restart reads its free space.
    pub fn open(client: &Client, name: &str) -> Result<Self> {
        life::open(client, name).map(Self::new).map_err(cannot("open", name))
    }

    /// Frees a log. Its handles then fail with [`Stale`](ErrorKind::Stale).
    pub fn free(client: &Client, name: &str) -> Result<()> {
        life::free(client, name).map_err(cannot("free", name))
    }

    /// The names of the tenant's logs, in order.
    pub fn list(client: &Client) -> Result<Vec<String>> {
        life::list(client)
    }

    fn new(ring: Ring) -> Self {
        Self { timeout: ring.client.timeout(), ring: Arc::new(ring), writers: Arc::default() }
    }

    /// The same handle with another limit on a call's wait for room, or for a slow writer. That
    /// starts as the client's timeout, which goes on limiting each operation on a node.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.ring.name
    }

    /// The bytes that it has for entries and their framing.
    pub fn size(&self) -> u64 {
        self.ring.shape.size()
    }

    /// The longest entry: a quarter of the size, and at most 16 MiB. It also limits a transaction,
    /// in which each entry after the first counts 4 bytes more.
    pub fn max_entry_len(&self) -> usize {
        self.ring.shape.max_entry_len()
    }

    /// Whether it was created [durable](LogOptions::durable).
    pub fn is_durable(&self) -> bool {
        self.ring.is_durable()
    }

    /// Whether it was created to [overwrite](LogOptions::overwrite).
    pub fn overwrites(&self) -> bool {
        self.ring.shape.overwrites
    }

    /// The position up to which it has been trimmed.
    pub fn head(&self) -> Result<u64> {
        self.ring.head().map_err(|cause| self.ring.explain(cause))
    }

    /// The position after the last entry. A reader that starts there gets every commit that starts
    /// afterwards, and perhaps not one that is under way.
    pub fn tail(&self) -> Result<u64> {
        search::end(&self.ring).map_err(|cause| self.ring.explain(cause.uncertain(false)))
    }

    /// Commits one entry, and returns its position.
    #[inline]
    pub fn append(&self, entry: impl AsRef<[u8]>) -> Result<u64> {
        self.commit([entry])
    }

    /// Commits a transaction, whose entries appear together, and returns the position of the first.
    #[inline]
    pub fn commit(&self, entries: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<u64> {
        self.with_writer(|writer| {
            writer.draft.truncate(0);
            self.add(&mut writer.draft, entries)?;
            writer.commit(&self.ring, &mut Backoff::new(self.timeout))
        })
    }

    /// Commits transactions in their order, in shared round trips, and adds the position of each to
    /// `positions`. Other writers' may come between them.
    ///
    /// After an error, those that have a position are committed, and the error speaks of the rest.
    pub fn commit_many(
        &self,
        transactions: impl IntoIterator<Item: IntoIterator<Item: AsRef<[u8]>>>,
        positions: &mut Vec<u64>,
    ) -> Result<()> {
        // Small groups let a small log fill up, and one wait covers each.
        let most = GROUP_LEN.min(self.ring.shape.chunk_len as usize / 4);
        self.with_writer(|writer| {
            let (mut next, mut first) = (Draft::default(), positions.len());
            let mut flush = |writer: &mut Writer, positions: &mut Vec<u64>| {
                if writer.draft.len() > 0 {
                    let start = writer.commit(&self.ring, &mut Backoff::new(self.timeout));
                    let start = start.inspect_err(|_| positions.truncate(first))?;
                    positions[first..].iter_mut().for_each(|offset| *offset += start);
                    first = positions.len();
                }
                Ok(())
            };
            writer.draft.truncate(0);
            for entries in transactions {
                let mut offset = writer.draft.len();
                if let Err(refusal) = self.add(&mut writer.draft, entries) {
                    return flush(writer, positions).and(Err(refusal));
                }
                if offset > 0 && writer.draft.len() > most {
                    writer.draft.move_rest(offset, &mut next);
                    flush(writer, positions)?;
                    std::mem::swap(&mut writer.draft, &mut next);
                    offset = 0;
                }
                positions.push(offset as u64);
            }
            flush(writer, positions)
        })
    }

    /// Adds a transaction to a draft, or leaves that as it was.
    #[inline]
    fn add(&self, draft: &mut Draft, entries: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<()> {
        let (before, mut len, mut last) = (draft.len(), 0, None);
        for entry in entries {
            let entry = entry.as_ref();
            len += entry.len() + last.map_or(0, |_| ENTRY_OVERHEAD);
            if len > self.max_entry_len() {
                draft.truncate(before);
                return Err(self.too_large(len, last.is_none()));
            }
            last = Some(draft.push(entry));
        }
        draft.end_transaction(
            last.ok_or_else(|| error!(InvalidInput, "a transaction needs an entry"))?,
        );
        Ok(())
    }

    #[cold]
    fn too_large(&self, len: usize, is_one_entry: bool) -> Error {
        let what = if is_one_entry { "an entry of" } else { "a transaction of at least" };
        error!(TooLarge, "{what} {len} bytes is too large: the limit is {}", self.max_entry_len())
    }

    #[inline]
    fn with_writer<T>(&self, work: impl FnOnce(&mut Writer) -> Result<T>) -> Result<T> {
        let outcome = match self.writers.first.try_lock() {
            Some(mut writer) => work(&mut writer),
            None => {
                let mut writer = self.writers.spares.lock().pop().unwrap_or_default();
                let outcome = work(&mut writer);
                self.writers.spares.lock().push(writer);
                outcome
            }
        };
        outcome.map_err(|cause| self.ring.explain(cause))
    }

    /// A reader that starts at the oldest entry that is kept.
    pub fn read(&self) -> Reader {
        Reader::new(self.ring.clone(), self.timeout, None)
    }

    /// A reader that starts at `position`: that of an entry, a reader, the head or the tail.
    pub fn read_from(&self, position: u64) -> Result<Reader> {
        let check = || match self.ring.head()? {
            head if position < head => Err(reader::passed(position, head)),
            _ => self.check_reached(position),
        };
        check().map_err(|cause| self.ring.explain(cause))?;
        Ok(Reader::new(self.ring.clone(), self.timeout, Some(position)))
    }

    fn check_reached(&self, position: u64) -> Result<()> {
        match search::end(&self.ring)? {
            end if position <= end => Ok(()),
            end => Err(error!(InvalidInput, "position {position} is past the tail, at {end}")),
        }
    }

    /// Drops the transactions that lie wholly before `position`, and returns the head.
    /// Their space comes free in chunks, of an eighth of the log at most.
    pub fn trim(&self, position: u64) -> Result<u64> {
        self.check_reached(position).map_err(|cause| self.ring.explain(cause))?;
        let head = self.transaction_at(position)?;
        self.with_writer(|writer| {
            let (ring, head) = (&*self.ring, self.ring.raise(HEAD, head)?);
            step!("trimmed");
            ring.save().map_err(|cause| cause.uncertain(true))?;
            // This only spares the writers the cleaning. They take it up if it stops short.
            let _ = writer.cleaner.reclaim(ring, head);
            Ok(head)
        })
    }

    /// The start of the transaction that `position` is inside of, or else `position`.
    fn transaction_at(&self, position: u64) -> Result<u64> {
        // A dead writer's hole is skipped only by a reader that waits long enough.
        let timeout = self.timeout.max(self.ring.client.timeout());
        let mut reader = Reader::new(self.ring.clone(), timeout, Some(position));
        match reader.next_entry().map(|first| first.map(|entry| entry.transaction)) {
            Ok(start) => Ok(start.unwrap_or(position).min(position)),
            Err(cause) if cause.kind() == ErrorKind::OutOfRange => Ok(0),
            // What is there is damaged.
            Err(_) if reader.position() > position => Ok(position),
            Err(cause) => Err(cause),
        }
    }
}

fn cannot(verb: &str, name: &str) -> impl FnOnce(Error) -> Error {
    move |cause| {
        // The name may be refused for its length.
        let name: String = name.chars().take(256).collect();
        cause.context(format_args!("cannot {verb} log {name:?}"))
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Log").field("name", &self.name()).field("size", &self.size()).finish()
    }
}
