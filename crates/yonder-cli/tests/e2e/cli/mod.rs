//! The `yonder` program, as scripts use it.

mod bench;
mod forms;
mod namespaces;
mod regions;
mod up;
