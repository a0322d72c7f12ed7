//! The `yonder` program, as scripts use it.

mod bench;
mod examples;
mod forms;
mod namespaces;
mod regions;
mod services;
mod up;
