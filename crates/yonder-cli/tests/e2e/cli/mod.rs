//! The `yonder` program, as scripts use it.

mod bench;
mod config;
mod daemon;
mod examples;
mod forms;
mod namespaces;
mod regions;
mod services;
mod tenant_bench;
mod tenants;
mod up;
