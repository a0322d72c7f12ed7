//! The API of a store's clients.

mod handle;
mod queue;
mod session;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use yonder::{Client, Result, error};

use self::handle::Handle;
pub use self::handle::check;
pub use self::queue::Pending;
use self::queue::Queue;
pub use self::session::{Engine, Found, Ground};
use crate::record::Kind;

/// How to open a [`Store`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct StoreOptions {
    /// How long a call keeps trying while the store recovers, and the limit on each wait in it. The
    /// default is 10 s.
    pub timeout: Duration,
    /// How many keys' places to remember, at 32 bytes each. The default is 262,144.
    pub cursors: usize,
}

impl Default for StoreOptions {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(10), cursors: 1 << 18 }
    }
}

/// A handle of one of this tenant's stores. Clones are the same handle, and any thread may use one.
///
/// A change is atomic, and is on every replica, and in a durable store on their disks, before anyone
/// can read it. Calls wait out the failures of nodes and servers, up to their timeout. An error says
/// whether the change [may have happened](yonder::Error::may_have_happened).
#[derive(Clone)]
pub struct Store {
    handle: Arc<Handle>,
    queue: Arc<Queue>,
}

impl Store {
    /// Opens a store that a [`Server`](crate::Server) has created. The handle makes clients of its own,
    /// of the same kind as `client`.
    pub fn open(client: &Client, name: &str) -> Result<Self> {
        Self::open_with(client, name, &StoreOptions::default())
    }

    /// The same with options.
    pub fn open_with(client: &Client, name: &str, options: &StoreOptions) -> Result<Self> {
        if options.cursors > 1 << 28 {
            return Err(error!(InvalidInput, "a handle keeps at most {} cursors", 1 << 28));
        }
        let handle = Arc::new(Handle::open(client, name, options)?);
        Ok(Self { queue: Arc::new(Queue::new(handle.clone())), handle })
    }

    /// The store's name.
    pub fn name(&self) -> &str {
        self.handle.name()
    }

    /// The value of a key, if it has one.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        let mut value = vec![];
        Ok(self.get_into(key, &mut value)?.then_some(value))
    }

    /// Puts the value of a key in place of what `value` holds, and says whether it has one.
    #[inline]
    pub fn get_into(&self, key: impl AsRef<[u8]>, value: &mut Vec<u8>) -> Result<bool> {
        self.handle.get_into(key.as_ref(), value)
    }

    /// Gives a key a value, whether or not it has one.
    pub fn put(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.change_one(Kind::Put, key.as_ref(), value.as_ref()).map(drop)
    }

    /// The same, but fails with [`AlreadyExists`](yonder::ErrorKind::AlreadyExists) if it has one.
    pub fn create(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.change_one(Kind::Create, key.as_ref(), value.as_ref()).and_then(created)
    }

    /// Takes a key's value away, and says whether it had one.
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.change_one(Kind::Delete, key.as_ref(), &[])
    }

    /// Gets many keys in shared round trips. The values are not those of one moment.
    pub fn get_many(&self, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Option<Vec<u8>>>> {
        let mut values = vec![None; keys.len()];
        self.get_each(keys, |index, value| values[index] = value.map(<[u8]>::to_vec))?;
        Ok(values)
    }

    /// The same with no copy: `found` is lent each value, with its key's index, in any order.
    pub fn get_each(
        &self,
        keys: &[impl AsRef<[u8]>],
        mut found: impl FnMut(usize, Option<&[u8]>),
    ) -> Result<()> {
        self.handle.get(&keys.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &mut found)
    }

    /// Makes many puts in shared round trips and waits for the disk. Each is atomic by itself, and of
    /// two for one key the later wins. Nothing happens if a key or value is too long.
    pub fn put_many(&self, pairs: &[(impl AsRef<[u8]>, impl AsRef<[u8]>)]) -> Result<()> {
        let pairs = pairs.iter().map(|(key, value)| (key.as_ref(), value.as_ref()));
        self.change_many(Kind::Put, &mut pairs.into_iter()).map(drop)
    }

    /// The same for deletions. It says how many keys had a value.
    pub fn delete_many(&self, keys: &[impl AsRef<[u8]>]) -> Result<usize> {
        self.change_many(Kind::Delete, &mut keys.iter().map(|key| (key.as_ref(), &[][..])))
    }

    /// Starts a [`get`](Self::get).
    ///
    /// The operations that a handle has started take effect in that order for each key, and those
    /// that wait together share round trips. Blocking calls do not wait for them.
    pub fn get_async(&self, key: impl Into<Vec<u8>>) -> Pending<Option<Vec<u8>>> {
        self.queue.start(None, key.into(), vec![], |(exists, value)| Ok(exists.then_some(value)))
    }

    /// Starts a [`put`](Self::put).
    pub fn put_async(&self, key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Pending<()> {
        self.queue.start(Some(Kind::Put), key.into(), value.into(), |_| Ok(()))
    }

    /// Starts a [`create`](Self::create).
    pub fn create_async(&self, key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Pending<()> {
        self.queue.start(Some(Kind::Create), key.into(), value.into(), |done| created(done.0))
    }

    /// Starts a [`delete`](Self::delete).
    pub fn delete_async(&self, key: impl Into<Vec<u8>>) -> Pending<bool> {
        self.queue.start(Some(Kind::Delete), key.into(), vec![], |done| Ok(done.0))
    }

    fn change_one(&self, kind: Kind, key: &[u8], value: &[u8]) -> Result<bool> {
        let mut changes = [self.handle.prepare(kind, key, value)?];
        let call = self.handle.change(&mut changes);
        self.handle.verdict(&changes[0], &call)
    }

    fn change_many(
        &self,
        kind: Kind,
        pairs: &mut dyn Iterator<Item = (&[u8], &[u8])>,
    ) -> Result<usize> {
        let changes = pairs.map(|(key, value)| self.handle.prepare(kind, key, value));
        let mut changes = changes.collect::<Result<Vec<_>>>()?;
        if changes.len() > 1 {
            // Only the last for each key matters, and each repeat would cost round trips.
            let mut keys = HashSet::with_capacity(changes.len());
            changes.reverse();
            changes.retain(|change| keys.insert(change.key));
            changes.reverse();
        }
        let call = self.handle.change(&mut changes);
        let has_begun = changes.iter().any(|it| !it.is_open() || it.progress.attempt.is_some());
        let counts = changes.iter().map(|it| self.handle.verdict(it, &call).map(usize::from));
        counts.sum::<Result<usize>>().map_err(|cause| cause.uncertain(has_begun))
    }
}

fn created(is_done: bool) -> Result<()> {
    is_done.then_some(()).ok_or_else(|| error!(AlreadyExists, "the key has a value already"))
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("name", &self.name()).finish()
    }
}
