//! How far a job has come.

/// What [`CrewOptions::on_progress`](crate::CrewOptions::on_progress) is told.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What the job is doing, such as `map`.
    pub stage: String,
    /// What the amounts count, such as `bytes` or `steps`.
    pub unit: String,
    /// How much of this stage is done.
    pub done: u64,
    /// How much there is, if that is known.
    pub total: Option<u64>,
}

pub type Observer = Box<dyn FnMut(&Progress) + Send>;
