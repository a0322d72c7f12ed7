//! How a job is run.

/// How to [`run`](crate::run) a job. Only `limit` changes its results.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// Keeps only this many results, from the first on.
    pub limit: Option<u64>,
    /// The bytes of a split, unless a record is longer. The default is 2 MiB. It is cut down where
    /// the master's node has little memory.
    pub split_size: usize,
    /// A worker moves its table to a region, and starts another, when that takes more bytes than
    /// this. Values that own memory are taken to own as much as the input that was mapped. The
    /// default is 256 MiB.
    pub table_size: usize,
    /// The most bytes to keep in a temporary file, of input that cannot be read twice. Past that the
    /// job goes on, but fails if it needs them. The default is half the disk's free space.
    pub spool_size: Option<u64>,
    /// The job fails when more workers than this have died. The default is 16 more than it began with.
    pub max_deaths: Option<usize>,
}

impl Default for Options {
    fn default() -> Self {
        let (split_size, table_size) = (2 << 20, 256 << 20);
        Self { limit: None, split_size, table_size, spool_size: None, max_deaths: None }
    }
}
