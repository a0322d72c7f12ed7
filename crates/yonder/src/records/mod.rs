//! Small records that programs keep in the directory, to elect owners and share settings.

mod lease;
mod watch;

use std::time::Duration;

pub use lease::Lease;
pub(crate) use lease::lease_ended;
use serde::{Deserialize, Serialize};
pub use watch::{Change, Watch};
use yonder_fabric::{Context, Error, Result, error};

use crate::protocol::{Errand, Expected, RecordPage, RecordRequest, Reply};
use crate::{Client, MAX_NAME_LEN};

/// The most bytes in the value of a [`Record`].
pub const MAX_RECORD_LEN: usize = 64 << 10;

/// A name and its value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// Up to [`MAX_NAME_LEN`] bytes. It may hold `/`.
    pub name: String,
    /// Up to [`MAX_RECORD_LEN`] bytes.
    pub value: Vec<u8>,
    /// Higher than that of any earlier write of the tenant, so it serves as a fencing number.
    pub version: u64,
}

/// A tenant's records. Reads and writes of one record are linearizable, and a write is on disk, or
/// in etcd, when it returns.
///
/// ```no_run
/// use std::time::Duration;
/// use yonder::RecordOptions;
///
/// let records = yonder::attach()?.records();
/// let lease = records.lease(Duration::from_secs(5))?;
/// // Fails with `Conflict` while another is the owner.
/// records.put_with("owner", b"me", &RecordOptions::new().if_absent().lease(&lease))?;
/// while lease.is_live() {
///     // Act as the owner.
/// }
/// # Ok::<(), yonder::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Records(Client);

/// The terms of a write.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct RecordOptions {
    expected: Expected,
    lease: Option<u64>,
}

impl RecordOptions {
    /// A write that replaces whatever is there, and lasts.
    pub fn new() -> Self {
        Self::default()
    }

    /// Fails with [`Conflict`](crate::ErrorKind::Conflict) if the record exists.
    pub fn if_absent(self) -> Self {
        Self { expected: Expected::Absent, ..self }
    }

    /// Fails with [`Conflict`](crate::ErrorKind::Conflict) unless the record is at this version.
    pub fn if_version(self, version: u64) -> Self {
        Self { expected: Expected::Version(version), ..self }
    }

    /// Has the record deleted when the lease ends, unless it is written again before.
    pub fn lease(self, lease: &Lease) -> Self {
        Self { lease: Some(lease.id()), ..self }
    }
}

impl Client {
    /// This tenant's records in the directory, with this client's timeout.
    pub fn records(&self) -> Records {
        Records(self.clone())
    }
}

impl Records {
    /// The record, if there is one.
    pub fn get(&self, name: &str) -> Result<Option<Record>> {
        let page = self.ask::<RecordPage>(RecordRequest::Get(name.into()));
        Ok(page.context(format_args!("cannot read record {}", Short(name)))?.records.pop())
    }

    /// Writes a record, and returns its new version.
    pub fn put(&self, name: &str, value: &[u8]) -> Result<u64> {
        self.put_with(name, value, &RecordOptions::new())
    }

    /// The same on terms: this is compare-and-set.
    pub fn put_with(&self, name: &str, value: &[u8], options: &RecordOptions) -> Result<u64> {
        let written =
            check_value(value).and_then(|()| self.write(name, Some(value.into()), options));
        written
            .map(Option::unwrap_or_default)
            .context(format_args!("cannot write record {}", Short(name)))
    }

    /// Deletes a record, and says whether there was one.
    pub fn delete(&self, name: &str) -> Result<bool> {
        self.delete_with(name, &RecordOptions::new())
    }

    /// The same on terms. With a lease, it fails if that has ended.
    pub fn delete_with(&self, name: &str, options: &RecordOptions) -> Result<bool> {
        let deleted = self.write(name, None, options).map(|version| version.is_some());
        deleted.context(format_args!("cannot delete record {}", Short(name)))
    }

    /// The records whose names start with `prefix`, by name. A long list is read in pages, and so is
    /// not of one moment.
    pub fn list(&self, prefix: &str) -> Result<Vec<Record>> {
        Ok(self.read_all(prefix).context("cannot list records")?.records)
    }

    /// Follows the records whose names start with `prefix`, beginning with those that there are.
    pub fn watch(&self, prefix: &str) -> Result<Watch> {
        Watch::start(self.clone(), prefix).context("cannot watch records")
    }

    /// Takes a lease, which a thread renews until it is dropped. It ends `duration` after its last
    /// renewal, which is from a second to an hour.
    pub fn lease(&self, duration: Duration) -> Result<Lease> {
        Lease::take(self, duration).context("cannot take a lease")
    }

    fn write(
        &self,
        name: &str,
        value: Option<Vec<u8>>,
        options: &RecordOptions,
    ) -> Result<Option<u64>> {
        let RecordOptions { expected, lease } = *options;
        self.ask(RecordRequest::Write { name: name.into(), value, expected, lease })
    }

    /// With the version of its first page.
    fn read_all(&self, prefix: &str) -> Result<RecordPage> {
        let page =
            |after| self.ask::<RecordPage>(RecordRequest::List { prefix: prefix.into(), after });
        let mut all = page(None)?;
        while all.more {
            let next = page(all.records.last().map(|last| last.name.clone()))?;
            all.more = next.more;
            all.records.extend(next.records);
        }
        Ok(all)
    }

    fn within(&self, timeout: Duration) -> Self {
        Self(self.0.with_timeout(timeout))
    }

    fn ask<T: TryFrom<Reply, Error = Error>>(&self, request: RecordRequest) -> Result<T> {
        check(&request)?;
        let changes = request.changes_something();
        self.0.core.run(Errand::Records(request), self.0.deadline()).map_err(|cause| {
            let uncertain = changes && cause.may_have_happened();
            cause.uncertain(uncertain)
        })
    }
}

/// The node repeats this for its attached clients.
pub(crate) fn check(request: &RecordRequest) -> Result<()> {
    match request {
        RecordRequest::Get(name) => check_name(name),
        RecordRequest::Write { name, value, .. } => {
            check_name(name).and(value.as_deref().map_or(Ok(()), check_value))
        }
        RecordRequest::List { prefix, after } => {
            check_prefix(prefix).and(after.as_deref().map_or(Ok(()), check_name))
        }
        RecordRequest::Await { prefix, .. } => check_prefix(prefix),
        RecordRequest::Grant(_, duration) => lease::check_duration(*duration),
        RecordRequest::Renew(_) | RecordRequest::Revoke(_) => Ok(()),
    }
}

fn check_name(name: &str) -> Result<()> {
    if name.is_empty() {
        Err(error!(InvalidInput, "a name cannot be empty"))
    } else {
        check_prefix(name)
    }
}

fn check_prefix(prefix: &str) -> Result<()> {
    match prefix.len() {
        len if len > MAX_NAME_LEN => Err(error!(
            InvalidInput,
            "a name of {len} bytes is too long; the limit is {MAX_NAME_LEN}"
        )),
        _ if prefix.contains('\0') => Err(error!(InvalidInput, "a name cannot hold a NUL")),
        _ => Ok(()),
    }
}

fn check_value(value: &[u8]) -> Result<()> {
    match value.len() {
        ..=MAX_RECORD_LEN => Ok(()),
        len => Err(error!(
            TooLarge,
            "a value of {len} bytes is over the limit of {MAX_RECORD_LEN}; keep it in a region"
        )),
    }
}

/// Quotes a name that has yet to be checked.
struct Short<'a>(&'a str);

impl std::fmt::Display for Short<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", &self.0[..self.0.floor_char_boundary(MAX_NAME_LEN)])
    }
}
