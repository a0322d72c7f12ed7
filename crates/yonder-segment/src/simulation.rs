//! The hand-over under faults.
